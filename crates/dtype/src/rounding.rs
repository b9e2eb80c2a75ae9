//! Rounding to 16-bit floats, written without branches or table look-ups so that loops vectorise.
//!
//! Wide values go through `f32` *rounded to odd*: an inexact result keeps its last bit set, which
//! remembers that something lay beyond it. The second rounding then lands where a single one would.

use crate::{bf16, f16};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0xff << 23;
/// The difference between the exponent biases of `f32` and `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;
/// 2^-14, the smallest normal `f16`.
const F16_NORMAL: u32 = REBIAS + (1 << 23);

#[inline(always)]
pub fn odd_from_f64(x: f64) -> f32 {
    let nearest = x as f32;
    let back = f64::from(nearest);
    let inexact = back != x && !x.is_nan();
    let toward_zero = nearest.to_bits() - u32::from(back.abs() > x.abs());
    if inexact { f32::from_bits(toward_zero | 1) } else { nearest }
}

#[inline(always)]
pub fn odd_from_u64(x: u64) -> f32 {
    if x < 1 << f32::MANTISSA_DIGITS {
        return x as f32;
    }
    let dropped = u64::BITS - x.leading_zeros() - f32::MANTISSA_DIGITS;
    let kept = x >> dropped;
    ((kept | u64::from(kept << dropped != x)) << dropped) as f32
}

#[inline(always)]
pub fn odd_from_i64(x: i64) -> f32 {
    odd_from_u64(x.unsigned_abs()).copysign(x as f32)
}

/// Drops the low `count` bits, to nearest even.
#[inline(always)]
fn shift_rounding(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + ((bits >> count) & 1)) >> count
}

#[inline(always)]
pub fn bf16_from_f32(x: f32) -> bf16 {
    let bits = x.to_bits();
    bf16::from_bits(if x.is_nan() { (bits >> 16) | 0x40 } else { shift_rounding(bits, 16) } as u16)
}

#[inline(always)]
pub fn f16_from_f32(x: f32) -> f16 {
    let magnitude = x.to_bits() & !SIGN;
    // The last place of 0.5 is 2^-24, the step between f16 subnormals, so the adder rounds for us.
    let subnormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = shift_rounding(magnitude.wrapping_sub(REBIAS), 13).min(0x7c00);
    let finite = if magnitude < F16_NORMAL { subnormal } else { normal };
    let unsigned = if magnitude > INFINITY { 0x7e00 } else { finite };
    f16::from_bits(((x.to_bits() & SIGN) >> 16 | unsigned) as u16)
}

#[inline(always)]
pub fn f32_from_f16(x: f16) -> f32 {
    let bits = u32::from(x.to_bits());
    let magnitude = bits & 0x7fff;
    let subnormal = (magnitude as f32 / (1 << 24) as f32).to_bits();
    let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits((bits << 16) & SIGN | if magnitude < 0x400 { subnormal } else { normal })
}
