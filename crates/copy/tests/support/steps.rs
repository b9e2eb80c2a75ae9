//! Random conversions with every step, and what each should make of a value.

use fastrand::Rng;
use restride_copy::dtype::{DType, Element, Kind, Value, bf16, f16};
use restride_copy::layout::{Layout, RepeatOps};
use restride_copy::view::View;
use restride_copy::{Conversion, Rounding};

#[derive(Debug)]
pub struct Steps {
    pub from: DType,
    pub to: DType,
    /// Scales and biases, each with its layout broadcast to the destination.
    factors: Option<[(Vec<f64>, Layout); 2]>,
    rounds: bool,
    saturates: Option<bool>,
    pub conversion: Conversion,
}

impl Steps {
    pub fn random(rng: &mut Rng, shape: &[usize]) -> Self {
        let common = [DType::F32, DType::Bf16, DType::F16, DType::U8, DType::F8E4M3Fn];
        let mut pick = || {
            *rng.choice(common.iter().cycle().take(15).chain(DType::ALL).collect::<Vec<_>>())
                .unwrap()
        };
        let from = pick();
        let to = pick();
        let to = if from.can_cast(to) && rng.u8(..4) > 0 { to } else { from };
        let is_real = from.is_real() && to.is_real();
        let mut conversion = Conversion::plain();
        // Random 64-bit integers are beyond 2^53, and so cannot take these scales into an integer.
        let is_refused = matches!(from, DType::I64 | DType::U64)
            && matches!(to.kind(), Kind::Signed | Kind::Unsigned);
        let factors = (is_real && !is_refused && rng.bool()).then(|| {
            let each = [(); 2].map(|()| {
                let varies = rng.f32();
                let own = shape.iter().map(|&len| if rng.f32() < varies { len } else { 1 });
                let layout = Layout::row_major(Vec::from_iter(own)).unwrap();
                (Vec::from_iter((0..layout.len()).map(|_| rng.f64() * 4.0 - 2.0)), layout)
            });
            let [scales, biases] =
                each.each_ref().map(|(all, at)| View::new(all, at.shape()).unwrap());
            conversion = Conversion::affine_broadcast(&scales, &biases).unwrap();
            each.map(|(all, at)| (all, at.broadcast_to(shape).unwrap()))
        });
        let rounding = [Some(Rounding::Nearest), Some(Rounding::Truncate), None][rng.usize(..3)];
        let saturates = [Some(is_real), Some(false), None][rng.usize(..3)];
        if let Some(rounding) = rounding {
            conversion = conversion.with_rounding(rounding);
        }
        if let Some(saturates) = saturates {
            conversion = conversion.with_saturation(saturates);
        }
        let rounds = rounding.map_or(factors.is_some(), |rounding| rounding == Rounding::Nearest);
        Self { from, to, factors, rounds, saturates, conversion }
    }

    /// The bytes that those of the element for this index become.
    pub fn apply(&self, index: &[usize], src: &[u8], dst: &mut [u8]) {
        let Self { from, to, .. } = *self;
        let saturates = self.saturates == Some(true);
        if from == to && self.factors.is_none() && (!saturates || to == DType::Bool) {
            return dst.copy_from_slice(src);
        }
        let mut value = super::oracle::read(from, src, 0);
        if let Some(factors) = &self.factors {
            let [scale, bias] =
                factors.each_ref().map(|(all, at)| all[at.offset_of(index).unwrap()]);
            value = super::oracle::affine(value, [from, to], scale, bias);
        }
        if let (Some(format), Some(false)) = (to.narrow_format(), self.saturates) {
            // Halving is exact here, and brings the values that overflow into the format's range.
            let x = f64::from_value(value).unwrap();
            let mut half = [0];
            super::oracle::write(to, &mut half, 0, Value::Float(x / 2.0));
            let overflows = format.decode(half[0]).abs() > format.greatest() / 2.0;
            if !format.has_infinity() && overflows || to == DType::F8E8M0Fnu && x == 0.0 {
                value = Value::Float(f64::NAN);
            }
        }
        let bits = 8 * to.size().min(8) as u32;
        let integers = match to.kind() {
            Kind::Unsigned => Some((0, (1i128 << bits) - 1)),
            Kind::Signed => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            _ => None,
        };
        let clamped = |x: i128, (least, most)| Value::Signed(x.clamp(least, most) as i64);
        let value = match (value, integers) {
            (Value::Float(x), Some(_)) if self.rounds => Value::Float(x.round_ties_even()),
            _ if !saturates || to == DType::Bool => value,
            (Value::Signed(x), Some(range)) => clamped(x.into(), range),
            (Value::Unsigned(x), Some(range)) => clamped(x.into(), range),
            (_, Some(_)) => value,
            (_, None) => {
                let most = match to {
                    DType::F16 => f16::MAX.into(),
                    DType::Bf16 => bf16::MAX.into(),
                    DType::F32 => f32::MAX.into(),
                    _ => to.narrow_format().map_or(f64::MAX, |format| format.greatest().into()),
                };
                let least = if to == DType::F8E8M0Fnu { 1.0 / most } else { -most };
                let x = f64::from_value(value).unwrap();
                if x < least || x > most { Value::Float(x.clamp(least, most)) } else { value }
            }
        };
        super::oracle::write(to, dst, 0, value);
    }
}
