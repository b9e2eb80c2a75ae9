//! Scaled conversions whose right results are known, on every tier and device.

#![cfg(not(miri))]

use crate::support::engines::{Engine, engines};
use restride_copy::dtype::float8::{F8E4M3Fn, F8E8M0Fnu};
use restride_copy::dtype::{Bool, DType, Element, Value};
use restride_copy::layout::Layout;
use restride_copy::view::View;
use restride_copy::{Conversion, CopyError, Plan, RawDestination, RawSource, Rounding, join_raw};

#[test]
fn wide_integers_are_scaled_in_f64() {
    for engine in engines() {
        let since = Conversion::affine(1.0, -1.7e9);
        assert_eq!(engine.convert(&[1_700_000_060i64], &since), Ok(vec![60f32]), "{engine}");
        assert_eq!(engine.convert(&[1_700_000_060u32], &since), Ok(vec![60u8]), "{engine}");
        let back = Conversion::affine(1.0, 1.7e9);
        assert_eq!(engine.convert(&[60f32], &back), Ok(vec![1_700_000_060i32]), "{engine}");
    }
}

/// Each value with each scale and each bias, against 128-bit arithmetic.
fn check_exact<S, D>(engine: &Engine, values: &[S], [least, greatest]: [i128; 2])
where
    S: Element + Into<i128>,
    D: Element + Into<i128>,
{
    let top = 2f64.powi(63);
    let scales = [1.0, -1.0, 0.0, 2.0, -3.0, 1e9, 4_294_967_297.0, top.next_down()];
    let biases = [0.0, 1.0, -7.0, -1.7e18, top, -top, -(2.0 * top).next_down()];
    let shape = [scales.len(), biases.len(), values.len()];
    let by_plane = View::new(&scales, [scales.len(), 1, 1]).unwrap();
    let by_row = View::new(&biases, [biases.len(), 1]).unwrap();
    let conversion = Conversion::affine_broadcast(&by_plane, &by_row).unwrap();
    let src = values.repeat(scales.len() * biases.len());
    let actual = engine.convert_shaped::<S, D>(&src, &shape, &conversion).unwrap();
    for (at, actual) in Layout::row_major(shape).unwrap().indices().zip(actual) {
        let exact = values[at[2]].into() * scales[at[0]] as i128 + biases[at[1]] as i128;
        assert_eq!(actual.into(), exact.clamp(least, greatest), "{at:?} on {engine}");
    }
}

#[test]
fn whole_factors_are_exact_between_integers() {
    let stamp = 1_700_000_000_123_456_789;
    let signed = [0, 1, -1, (1 << 53) + 1, stamp, -stamp, i64::MAX, i64::MIN, i64::MIN + 1];
    let unsigned = signed.map(|x| x as u64);
    let seconds = [1_700_000_001, -5, i32::MAX, i32::MIN];
    let i64_range = [i64::MIN.into(), i64::MAX.into()];
    for engine in engines() {
        check_exact::<_, i64>(&engine, &signed, i64_range);
        check_exact::<_, i32>(&engine, &signed, [i32::MIN.into(), i32::MAX.into()]);
        check_exact::<_, u64>(&engine, &unsigned, [0, u64::MAX.into()]);
        check_exact::<_, i64>(&engine, &seconds, i64_range);

        let to_nanoseconds = Conversion::affine(1e9, 1.0);
        let actual = engine.convert(&[1_700_000_001i32], &to_nanoseconds);
        assert_eq!(actual, Ok(vec![1_700_000_001_000_000_001i64]), "{engine}");
        let actual = engine.convert(&[Bool::from(true)], &Conversion::affine(1.0, 1e18));
        assert_eq!(actual, Ok(vec![1_000_000_000_000_000_001i64]), "{engine}");
    }
}

fn inexact(index: usize, value: Value) -> CopyError {
    CopyError::InexactScaling { index: vec![index], value }
}

#[test]
fn other_factors_refuse_an_integer_beyond_2_to_the_53() {
    let limit = 1i64 << 53;
    let halve = Conversion::affine(0.5, 0.0);
    let beyond = [2, -limit - 1, limit + 1];
    let first = Value::Signed(-limit - 1);
    for engine in engines() {
        let actual = engine.convert(&[limit, -limit], &halve);
        assert_eq!(actual, Ok(vec![limit / 2, -limit / 2]), "{engine}");
        assert_eq!(engine.convert::<_, i64>(&beyond, &halve), Err(inexact(1, first)), "{engine}");
        let actual = engine.convert::<_, u8>(&[u64::MAX], &halve);
        assert_eq!(actual, Err(inexact(0, Value::Unsigned(u64::MAX))), "{engine}");
        assert_eq!(engine.convert(&[4 * limit], &halve), Ok(vec![2f64.powi(54)]), "{engine}");
    }

    let mut out = [7i64; 4];
    let [one, three, four] = [1, 3, 4].map(|len| Layout::row_major([len]).unwrap());
    let plan = Plan::convert(&three, &three, &halve).unwrap();
    assert_eq!(plan.run(&beyond, &mut out), Err(inexact(1, first)));
    let parts = [&one, &three].map(|part| RawSource::new(beyond.as_ptr().cast(), part, DType::I64));
    let dst = RawDestination::new(out.as_mut_ptr().cast(), &four, DType::I64);
    // SAFETY: both arrays cover their layouts.
    assert_eq!(unsafe { join_raw(&parts, 0, dst, &halve) }, Err(inexact(2, first)));
    assert_eq!(out, [7; 4]);
}

#[test]
fn normalising_bytes_can_be_undone() {
    let bytes = Vec::from_iter(0..=u8::MAX);
    for engine in engines() {
        for (mean, deviation) in [(0.0, 255.0), (127.5, 127.5), (123.675, 58.395)] {
            let normalise = Conversion::affine(1.0 / deviation, -mean / deviation);
            let floats: Vec<f32> = engine.convert(&bytes, &normalise).unwrap();
            let back = engine.convert(&floats, &Conversion::affine(deviation, mean));
            assert_eq!(back.as_ref(), Ok(&bytes), "{engine}");
        }
    }
}

#[test]
fn only_a_scaled_conversion_rounds_by_default() {
    let cases = [
        (Conversion::plain(), [1i8, 2, -1]),
        (Conversion::plain().with_rounding(Rounding::Nearest), [2, 2, -2]),
        (Conversion::affine(1.0, 0.0), [2, 2, -2]),
        (Conversion::affine(1.0, 0.0).with_rounding(Rounding::Truncate), [1, 2, -1]),
    ];
    for engine in engines() {
        for (conversion, expected) in &cases {
            let actual = engine.convert(&[1.5f32, 2.5, -1.75], conversion);
            assert_eq!(actual, Ok(expected.to_vec()), "{conversion:?} on {engine}");
        }
    }
}

#[test]
fn a_float8_without_infinity_saturates_by_default() {
    let src = [500f32, -500.0, f32::INFINITY, 0.0];
    let plain = Conversion::plain;
    let cases = [
        (plain(), [0x7e, 0xfe, 0x7e, 0], [136, 0xff, 0xfe, 0]),
        (Conversion::affine(1.0, 0.0), [0x7e, 0xfe, 0x7e, 0], [136, 0xff, 0xfe, 0]),
        (plain().with_saturation(true), [0x7e, 0xfe, 0x7e, 0], [136, 0, 0xfe, 0]),
        (plain().with_saturation(false), [0x7f, 0xff, 0x7f, 0], [136, 0xff, 0xff, 0xff]),
    ];
    for engine in engines() {
        for (conversion, e4m3, e8m0) in &cases {
            let actual = engine.convert(&src, conversion);
            assert_eq!(actual, Ok(e4m3.map(F8E4M3Fn::from_bits).to_vec()), "{engine}");
            let actual = engine.convert(&src, conversion);
            assert_eq!(actual, Ok(e8m0.map(F8E8M0Fnu::from_bits).to_vec()), "{engine}");
        }
        let refusal = engine.convert::<_, F8E4M3Fn>(&[448f32, 500.0], &Conversion::checked());
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains("500.0 at index [1]"), "{message} on {engine}");
    }
}
