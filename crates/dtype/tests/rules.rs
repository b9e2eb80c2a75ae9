//! The conversion rules, checked against what the formats define rather than another converter.

use restride_dtype::float4::F4E2M1FnX2;
use restride_dtype::float8::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E8M0Fnu};
use restride_dtype::{Bool, Complex, DType, Element, Scalar, Value, bf16, cast, f16};

fn to<D: Scalar>(scalar: impl Scalar) -> D {
    cast(scalar).unwrap()
}

/// The value of a non-negative 16-bit float, with infinity standing at the next power of two.
fn decode(bits: u16, fraction_bits: i32, bias: i32) -> f64 {
    let exponent = i32::from(bits) >> fraction_bits;
    let fraction = bits % (1 << fraction_bits);
    let leading = if exponent == 0 { 0 } else { 1 << fraction_bits };
    f64::from(fraction + leading) * 2f64.powi(exponent.max(1) - bias - fraction_bits)
}

fn check_every_boundary<H: Element>(fraction_bits: i32, bias: i32, infinity: u16) {
    let bits = |half: H| bytemuck::cast::<H, u16>(half);
    for low in 0..infinity {
        let [a, b] = [low, low + 1].map(|bits| decode(bits, fraction_bits, bias));
        assert_eq!(to::<f64>(bytemuck::cast::<u16, H>(low)), a);
        assert_eq!(to::<f64>(bytemuck::cast::<u16, H>(low | 0x8000)).to_bits(), (-a).to_bits());

        let tie = (a + b) / 2.0;
        let even = low + low % 2;
        let doubles = [a, tie.next_down(), tie, tie.next_up()];
        let singles = [a as f32, (tie as f32).next_down(), tie as f32, (tie as f32).next_up()];
        for (i, expected) in [low, low, even, low + 1].into_iter().enumerate() {
            assert_eq!(bits(to(doubles[i])), expected);
            assert_eq!(bits(to(-doubles[i])), expected | 0x8000);
            assert_eq!(bits(to(singles[i])), expected);
        }
        if b - a >= 2.0 && tie < 2f64.powi(63) {
            for (integer, expected) in (tie as i64 - 1..).zip([low, even, low + 1]) {
                assert_eq!(bits(to(integer as u64)), expected);
                assert_eq!(bits(to(-integer)), expected | 0x8000);
            }
        }
    }
    assert_eq!(bits(to(f64::MAX)), infinity);
    assert_eq!(to::<f32>(bytemuck::cast::<u16, H>(infinity)), f32::INFINITY);
    assert!((infinity + 1..0x8000).all(|nan| to::<f32>(bytemuck::cast::<u16, H>(nan)).is_nan()));
}

#[test]
#[cfg_attr(miri, ignore = "slow, and has no unsafe code")]
fn halves_round_once_at_every_boundary() {
    check_every_boundary::<f16>(10, 15, 0x7c00);
    check_every_boundary::<bf16>(7, 127, 0x7f80);
}

#[test]
fn values_that_break_other_libraries() {
    assert_eq!(to::<f16>(2047.4999999850988).to_f32(), 2047.0);
    assert!(to::<bf16>(f32::from_bits(0x7f80_0001)).is_nan());
    assert!(to::<f16>(f32::from_bits(0x7f80_0001)).is_nan());
    assert_eq!([f32::NAN, 1e30, -1.5].map(to::<u8>), [0, 255, 0]);
    assert_eq!(to::<bf16>(f32::from_bits(0x0001_8000)).to_bits(), 2);
}

#[test]
fn a_float8_without_infinity_saturates() {
    fn through<F: Scalar>(x: f64) -> f64 {
        to(to::<F>(x))
    }
    let beyond = [500.0, -1e300, f64::INFINITY];
    assert_eq!(beyond.map(through::<F8E4M3Fn>), [448.0, -448.0, 448.0]);
    assert_eq!(beyond.map(through::<F8E4M3Fnuz>), [240.0, -240.0, 240.0]);
    assert_eq!(through::<F8E5M2>(1e6), f64::INFINITY);
    assert!(through::<F8E4M3Fn>(f64::NAN).is_nan());

    let codes = [1e300, 0.0, -0.0, -1e-300, -2.0].map(|x| to::<F8E8M0Fnu>(x).to_bits());
    assert_eq!(codes, [0xfe, 0, 0, 0xff, 0xff]);
}

#[test]
fn integers_wrap_and_bools_compare_with_zero() {
    assert_eq!(to::<u8>(-1i64), 255);
    assert_eq!(to::<i8>(200u8), -56);
    assert_eq!(to::<u8>(bytemuck::cast::<u8, Bool>(7)), 1);
    assert!(to::<bool>(f32::NAN) && to::<bool>(256u16) && to::<bool>(Complex::new(0.0, 1.0f32)));
    assert!(!to::<bool>(-0.0));
}

#[test]
fn forbidden_pairs_are_errors() {
    let error = cast::<_, f32>(Complex::new(1.0f32, 0.0)).unwrap_err();
    assert_eq!(error.to_string(), "cannot convert complex64 to float32");
    assert!(
        cast::<_, f32>(F4E2M1FnX2::from_bits(1)).is_err() && cast::<_, F4E2M1FnX2>(1u8).is_err()
    );
    assert_eq!(to::<F8E5M2>(F8E5M2::from_bits(9)).to_bits(), 9);
}

#[test]
fn values_compare_exactly() {
    assert_eq!(Value::Signed(3), Value::Float(3.0));
    assert_ne!(Value::Signed(i64::MAX), Value::Float(i64::MAX as f64));
    assert_ne!(Value::Float(f64::NAN), Value::Float(f64::NAN));
    assert!(Value::Float(f64::NAN).is_same(Value::Complex(f64::NAN.into())));
}

#[test]
fn names_round_trip() {
    for &dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse(), Ok(dtype));
    }
    assert_eq!("f32".parse::<DType>().unwrap_err().to_string(), r#"unknown dtype "f32""#);
}
