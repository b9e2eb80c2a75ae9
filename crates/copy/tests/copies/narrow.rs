//! Float8 on every tier, against a search among each format's values in exact arithmetic.

#![cfg(not(miri))]

use crate::support::oracle;
use restride_copy::dtype::{DType, Value};
use restride_copy::layout::Layout;
use restride_copy::{Conversion, RawDestination, RawSource, Tier, Tuning, copy_raw};

/// A format as its specification gives it, and not as the crate's own table does.
struct Format {
    dtype: DType,
    mantissa: i32,
    bias: i32,
    greatest: f64,
    has_infinity: bool,
    has_negative_zero: bool,
}

fn formats() -> [Format; 8] {
    let format = |(dtype, mantissa, bias, greatest): (DType, _, _, _)| Format {
        dtype,
        mantissa,
        bias,
        greatest,
        has_infinity: !dtype.name().contains("fn"),
        has_negative_zero: !dtype.name().contains("fnu"),
    };
    [
        (DType::F8E3M4, 4, 3, 15.5),
        (DType::F8E4M3, 3, 7, 240.0),
        (DType::F8E4M3B11Fnuz, 3, 11, 30.0),
        (DType::F8E4M3Fn, 3, 7, 448.0),
        (DType::F8E4M3Fnuz, 3, 8, 240.0),
        (DType::F8E5M2, 2, 15, 57344.0),
        (DType::F8E5M2Fnuz, 2, 16, 57344.0),
        (DType::F8E8M0Fnu, 0, 127, 2f64.powi(127)),
    ]
    .map(format)
}

impl Format {
    /// The magnitude of a code, as if the format went on for ever.
    fn magnitude(&self, code: i32) -> f64 {
        let exponent = code >> self.mantissa;
        let fraction = code % (1 << self.mantissa);
        let is_normal = exponent > 0 || self.mantissa == 0;
        let significand = fraction + (i32::from(is_normal) << self.mantissa);
        f64::from(significand)
            * 2f64.powi(exponent + i32::from(!is_normal) - self.bias - self.mantissa)
    }

    /// Every finite magnitude, and the next one.
    fn ladder(&self) -> Vec<f64> {
        let count = (0..).position(|code| self.magnitude(code) > self.greatest).unwrap();
        (0..=count as i32).map(|code| self.magnitude(code)).collect()
    }

    fn decode(&self, code: u8) -> f64 {
        let is_negative = self.mantissa > 0 && code >= 128;
        let magnitude = self.magnitude(i32::from(code) - 128 * i32::from(is_negative));
        let magnitude = match magnitude {
            0.0 if is_negative && !self.has_negative_zero => f64::NAN,
            _ if magnitude <= self.greatest => magnitude,
            _ if self.has_infinity && self.ladder().last() == Some(&magnitude) => f64::INFINITY,
            _ => f64::NAN,
        };
        if is_negative { -magnitude } else { magnitude }
    }

    fn round(&self, ladder: &[f64], x: f64, saturates: Option<bool>) -> f64 {
        let loses_sign = self.mantissa == 0 && x < 0.0;
        let saturates = saturates.unwrap_or(!self.has_infinity && !loses_sign);
        if x.is_nan() || self.mantissa == 0 && x <= 0.0 {
            return if saturates && !x.is_nan() { ladder[0] } else { f64::NAN };
        }
        let goes_past = |code: usize| {
            let tie = (ladder[code] + ladder[code + 1]) / 2.0;
            x.abs() > tie || x.abs() == tie && (code % 2 == 1 || self.mantissa == 0)
        };
        let code = (0..ladder.len() - 1).take_while(|&code| goes_past(code)).count();
        match ladder[code] {
            0.0 if !self.has_negative_zero => 0.0,
            near if near <= self.greatest || saturates => near.min(self.greatest).copysign(x),
            _ if self.has_infinity => f64::INFINITY.copysign(x),
            _ => f64::NAN,
        }
    }
}

fn convert(tier: Tier, src: &[u8], from: DType, to: DType, conversion: &Conversion) -> Vec<u8> {
    let layout = &Layout::row_major([src.len() / from.size()]).unwrap();
    let mut out = vec![0; layout.len() * to.size()];
    let dst = RawDestination::new(out.as_mut_ptr(), layout, to);
    // SAFETY: both buffers cover the layout.
    let copy = || unsafe { copy_raw(RawSource::new(src.as_ptr(), layout, from), dst, conversion) };
    Tuning::default().with_tier(tier).unwrap().scope(copy).unwrap();
    out
}

fn floats(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    let read = |i| match oracle::read(dtype, bytes, i) {
        Value::Float(x) => x,
        other => unreachable!("{other} is not a float"),
    };
    (0..bytes.len() / dtype.size()).map(read).collect()
}

fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

#[test]
fn every_code_has_its_value() {
    let codes = Vec::from_iter(0..=255);
    for (format, tier) in formats().iter().flat_map(|f| Tier::available().map(move |t| (f, t))) {
        for to in [DType::Bf16, DType::F32, DType::F64] {
            let values = floats(to, &convert(tier, &codes, format.dtype, to, &Conversion::plain()));
            for (&code, value) in codes.iter().zip(values) {
                assert!(
                    is_same(value, format.decode(code)),
                    "{} {code} to {to} on {tier}",
                    format.dtype
                );
            }
        }
    }
}

#[test]
fn every_half_and_each_side_of_every_tie_rounds_once() {
    let halves = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_ne_bytes));
    for format in formats() {
        let ladder = format.ladder();
        let values = Vec::from_iter((0..=255).map(|code| format.decode(code)));
        let ties = ladder.windows(2).flat_map(|pair| [pair[0], (pair[0] + pair[1]) / 2.0]);
        let ties = Vec::from_iter(ties.chain([1e-300, 1e300, f64::INFINITY]).flat_map(|x| [x, -x]));
        let singles = ties.iter().map(|&x| x as f32).flat_map(|x| [x.next_down(), x, x.next_up()]);
        let singles = Vec::from_iter(singles.flat_map(f32::to_ne_bytes));
        let doubles = ties.iter().flat_map(|x| [x.next_down(), *x, x.next_up()]);
        let doubles = Vec::from_iter(doubles.flat_map(f64::to_ne_bytes));
        let sources = [
            (DType::F16, &halves),
            (DType::Bf16, &halves),
            (DType::F32, &singles),
            (DType::F64, &doubles),
        ];

        let choices = |source| [None, Some(false), Some(true)].map(|choice| (source, choice));
        for ((from, src), saturates) in sources.into_iter().flat_map(choices) {
            let inputs = floats(from, src);
            let expected =
                Vec::from_iter(inputs.iter().map(|&x| format.round(&ladder, x, saturates)));
            for tier in Tier::available() {
                let conversion = saturates.map_or(Conversion::plain(), |choice| {
                    Conversion::plain().with_saturation(choice)
                });
                let codes = convert(tier, src, from, format.dtype, &conversion);
                for ((x, code), expected) in inputs.iter().zip(codes).zip(&expected) {
                    let actual = values[usize::from(code)];
                    let to = format.dtype;
                    assert!(
                        is_same(actual, *expected),
                        "{from} {x:e} is {to} {actual:e}, not {expected:e}, on {tier} with {conversion:?}"
                    );
                }
            }
        }
    }
}
