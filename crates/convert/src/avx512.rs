//! The float4 storer in AVX-512, with the loaders that it needs. It is the one loop that is bound by
//! its arithmetic and gains from a block in one register.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `kernel` covers each intrinsic")]

use std::arch::x86_64::*;

use restride_dtype::{bf16, f16};

use crate::kernel::{Arithmetic, Block, loader, storer};
use crate::scalar::Nibbles;

/// Sixteen `f32`s in one register.
#[derive(Clone, Copy)]
pub struct Zmm(__m512);

impl Block for Zmm {
    const LEN: usize = 16;
}

impl Arithmetic for Zmm {
    type Factor = f32;

    #[inline(always)]
    unsafe fn splat(from: *const f32) -> Self {
        Self(_mm512_set1_ps(from.read_unaligned()))
    }

    #[inline(always)]
    unsafe fn factors(from: *const f32) -> Self {
        Self(_mm512_loadu_ps(from))
    }

    #[inline(always)]
    unsafe fn affine(self, scale: Self, bias: Self) -> Self {
        Self(_mm512_add_ps(_mm512_mul_ps(self.0, scale.0), bias.0))
    }

    #[inline(always)]
    unsafe fn divide(self, scale: Self) -> Self {
        Self(_mm512_div_ps(self.0, scale.0))
    }

    /// Float4 saturates long before -127, so there is nothing to stop.
    #[inline(always)]
    unsafe fn stop_int8(self, _: Self) -> Self {
        self
    }
}

loader!([] f32 => Zmm, 32, |from| Zmm(_mm512_loadu_ps(from.cast())));
loader!([] f16 => Zmm, 16, |from| Zmm(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))));
loader!([] bf16 => Zmm, 16, |from| {
    let halves = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
    Zmm(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(halves)))
});

#[inline(always)]
unsafe fn sum_bits(x: __m512, addend: f32) -> __m512i {
    _mm512_castps_si512(_mm512_add_ps(x, _mm512_set1_ps(addend)))
}

// It rounds as the AVX2 storer does, which says how.
storer!([] Zmm => Nibbles, 4, |Zmm(x), to| {
    const ONES: f32 = (1 << 23) as f32;
    // In the truth table of a ternary instruction: the first operand picks the second or the third.
    const SELECT: i32 = 0xca;
    let magnitude = _mm512_max_ps(_mm512_abs_ps(x), _mm512_setzero_ps());
    let magnitude = _mm512_min_ps(magnitude, _mm512_set1_ps(6.0));
    let least = _mm512_min_epu16(sum_bits(magnitude, ONES / 2.0), sum_bits(magnitude, ONES + 2.0));
    let least = _mm512_min_epu16(least, sum_bits(magnitude, 2.0 * ONES + 8.0));
    let signs = _mm512_srli_epi32::<28>(_mm512_castps_si512(x));
    let codes = _mm512_ternarylogic_epi32::<SELECT>(_mm512_set1_epi32(7), least, signs);
    let pairs = _mm512_or_si512(codes, _mm512_srli_epi64::<28>(codes));
    _mm_storel_epi64(to.cast(), _mm512_cvtepi64_epi8(pairs));
});
