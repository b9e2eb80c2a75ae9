//! Conversion loops for AVX2. They keep up with memory, so the AVX-512 tier uses them too.

use std::arch::x86_64::*;

use restride_dtype::{DType, Element, f16};

use super::loops::{self, Loop};
use crate::Tier;

#[target_feature(enable = "avx2")]
pub unsafe fn by_rule<S: Element, D: Element>(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { loops::by_rule::<S, D>(src, dst, len) }
}

/// Loops for the pairs where the compiler falls short.
pub fn tuned(from: DType, to: DType, tier: Tier) -> Option<Loop> {
    if !matches!(tier, Tier::Avx2 | Tier::Avx512) {
        return None;
    }
    Some(match (from, to) {
        (DType::F32, DType::F16) => narrow_f16,
        (DType::F16, DType::F32) => widen_f16,
        (DType::F32, DType::U8) => saturate::<u8, 0, 255>,
        (DType::F32, DType::I8) => saturate::<i8, -128, 127>,
        (DType::F32, DType::U16) => saturate::<u16, 0, 65535>,
        (DType::F32, DType::I16) => saturate::<i16, -32768, 32767>,
        _ => return None,
    })
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn narrow_f16(src: *const u8, dst: *mut u8, len: usize) {
    let whole = len / 8 * 8;
    // SAFETY: the contract of `Loop`. Eight elements at a time stay within `whole`.
    unsafe {
        for i in (0..whole).step_by(8) {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(
                src.add(4 * i).cast(),
            ));
            _mm_storeu_si128(dst.add(2 * i).cast(), halves);
        }
        loops::by_rule::<f32, f16>(src.add(4 * whole), dst.add(2 * whole), len % 8);
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn widen_f16(src: *const u8, dst: *mut u8, len: usize) {
    let whole = len / 8 * 8;
    // SAFETY: the contract of `Loop`. Eight elements at a time stay within `whole`.
    unsafe {
        for i in (0..whole).step_by(8) {
            _mm256_storeu_ps(
                dst.add(4 * i).cast(),
                _mm256_cvtph_ps(_mm_loadu_si128(src.add(2 * i).cast())),
            );
        }
        loops::by_rule::<f16, f32>(src.add(2 * whole), dst.add(4 * whole), len % 8);
    }
}

/// `as` from a float is compiled one element at a time. Clamping first lets it vectorise.
#[target_feature(enable = "avx2")]
unsafe fn saturate<D: Element, const MIN: i32, const MAX: i32>(
    src: *const u8,
    dst: *mut u8,
    len: usize,
) {
    let convert = |x: f32| {
        let clamped = if x.is_nan() { 0.0 } else { x.clamp(MIN as f32, MAX as f32) };
        // SAFETY: the value is finite, and in the range of an `i32`.
        restride_dtype::cast::<i32, D>(unsafe { clamped.to_int_unchecked() }).unwrap_or_default()
    };
    // SAFETY: passed on from the caller.
    unsafe { loops::map(src, dst, len, convert) }
}
