//! SSE2, AVX2 and AVX-512 vectors.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each body is the intrinsic that the trait's contract covers"
)]

use std::arch::x86_64::*;

use super::portable::Lanes;
use super::vector::{Compiled, Routine, Vector, baseline};
use crate::hardware::{LANE, LINE};

#[target_feature(enable = "avx2")]
pub unsafe fn with_avx2<R: Routine>(args: R::Args<'_>) {
    R::run::<Avx2>(args);
}

/// `--cfg restride_model_avx512` lets any processor test the kernels of AVX-512.
pub fn avx512<R: Routine>() -> Compiled<R> {
    if const { cfg!(restride_model_avx512) } { baseline::<R, Lanes<4>> } else { with_avx512::<R> }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn with_avx512<R: Routine>(args: R::Args<'_>) {
    R::run::<Avx512>(args);
}

#[derive(Clone, Copy)]
pub struct Sse2(__m128i);

impl Vector for Sse2 {
    const LANES: usize = 1;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(_mm_loadu_si128(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm_storeu_si128(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm_stream_si128(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, Self(b): Self) -> (Self, Self) {
        let a = self.0;
        match WIDTH {
            1 => (Self(_mm_unpacklo_epi8(a, b)), Self(_mm_unpackhi_epi8(a, b))),
            2 => (Self(_mm_unpacklo_epi16(a, b)), Self(_mm_unpackhi_epi16(a, b))),
            4 => (Self(_mm_unpacklo_epi32(a, b)), Self(_mm_unpackhi_epi32(a, b))),
            _ => (Self(_mm_unpacklo_epi64(a, b)), Self(_mm_unpackhi_epi64(a, b))),
        }
    }

    /// SSE2 has no byte shuffle, so the planner never asks for one.
    #[inline(always)]
    unsafe fn shuffle(self, indices: Self) -> Self {
        let lanes = |vector: &Self| Lanes::<1>::load((&raw const *vector).cast());
        let picked = lanes(&self).shuffle(lanes(&indices));
        Self::load((&raw const picked).cast())
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        Self(_mm_or_si128(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(_mm_or_si128(_mm_and_si128(self.0, set.0), _mm_andnot_si128(self.0, clear.0)))
    }
}

#[derive(Clone, Copy)]
pub struct Avx2(__m256i);

impl Vector for Avx2 {
    const LANES: usize = 2;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(_mm256_loadu_si256(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm256_storeu_si256(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm256_stream_si256(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        Self(_mm256_loadu2_m128i(from(1).cast(), from(0).cast()))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8) {
        Sse2(_mm256_castsi256_si128(self.0)).store(to(0));
        Sse2(_mm256_extracti128_si256::<1>(self.0)).store(to(1));
    }

    #[inline(always)]
    unsafe fn splat(lane: &[u8; LANE]) -> Self {
        Self(_mm256_broadcastsi128_si256(Sse2::splat(lane).0))
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, Self(b): Self) -> (Self, Self) {
        let a = self.0;
        match WIDTH {
            1 => (Self(_mm256_unpacklo_epi8(a, b)), Self(_mm256_unpackhi_epi8(a, b))),
            2 => (Self(_mm256_unpacklo_epi16(a, b)), Self(_mm256_unpackhi_epi16(a, b))),
            4 => (Self(_mm256_unpacklo_epi32(a, b)), Self(_mm256_unpackhi_epi32(a, b))),
            _ => (Self(_mm256_unpacklo_epi64(a, b)), Self(_mm256_unpackhi_epi64(a, b))),
        }
    }

    #[inline(always)]
    unsafe fn shuffle(self, indices: Self) -> Self {
        Self(_mm256_shuffle_epi8(self.0, indices.0))
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        Self(_mm256_or_si256(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(_mm256_blendv_epi8(clear.0, set.0, self.0))
    }

    #[inline(always)]
    unsafe fn transpose_lanes([Self(a), Self(b), c, d]: [Self; 4]) -> [Self; 4] {
        let low = _mm256_permute2x128_si256::<0x20>(a, b);
        let high = _mm256_permute2x128_si256::<0x31>(a, b);
        [Self(low), Self(high), c, d]
    }
}

#[derive(Clone, Copy)]
pub struct Avx512(__m512i);

impl Avx512 {
    /// The even lanes of both vectors, and their odd lanes.
    #[inline(always)]
    unsafe fn unzip_lanes(self, other: Self) -> (Self, Self) {
        let even = _mm512_shuffle_i32x4::<0x88>(self.0, other.0);
        let odd = _mm512_shuffle_i32x4::<0xdd>(self.0, other.0);
        (Self(even), Self(odd))
    }
}

impl Vector for Avx512 {
    const LANES: usize = 4;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(_mm512_loadu_si512(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm512_storeu_si512(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm512_stream_si512(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        let vector = _mm512_castsi128_si512(Sse2::load(from(0)).0);
        let vector = _mm512_inserti32x4::<1>(vector, Sse2::load(from(1)).0);
        let vector = _mm512_inserti32x4::<2>(vector, Sse2::load(from(2)).0);
        Self(_mm512_inserti32x4::<3>(vector, Sse2::load(from(3)).0))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8) {
        Sse2(_mm512_castsi512_si128(self.0)).store(to(0));
        Sse2(_mm512_extracti32x4_epi32::<1>(self.0)).store(to(1));
        Sse2(_mm512_extracti32x4_epi32::<2>(self.0)).store(to(2));
        Sse2(_mm512_extracti32x4_epi32::<3>(self.0)).store(to(3));
    }

    #[inline(always)]
    unsafe fn splat(lane: &[u8; LANE]) -> Self {
        Self(_mm512_broadcast_i32x4(Sse2::splat(lane).0))
    }

    #[inline(always)]
    unsafe fn zip<const WIDTH: usize>(self, Self(b): Self) -> (Self, Self) {
        let a = self.0;
        match WIDTH {
            1 => (Self(_mm512_unpacklo_epi8(a, b)), Self(_mm512_unpackhi_epi8(a, b))),
            2 => (Self(_mm512_unpacklo_epi16(a, b)), Self(_mm512_unpackhi_epi16(a, b))),
            4 => (Self(_mm512_unpacklo_epi32(a, b)), Self(_mm512_unpackhi_epi32(a, b))),
            _ => (Self(_mm512_unpacklo_epi64(a, b)), Self(_mm512_unpackhi_epi64(a, b))),
        }
    }

    #[inline(always)]
    unsafe fn shuffle(self, indices: Self) -> Self {
        Self(_mm512_shuffle_epi8(self.0, indices.0))
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        Self(_mm512_or_si512(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(_mm512_ternarylogic_epi32::<0xca>(self.0, set.0, clear.0))
    }

    #[inline(always)]
    unsafe fn transpose_lanes([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        let (ab_even, ab_odd) = a.unzip_lanes(b);
        let (cd_even, cd_odd) = c.unzip_lanes(d);
        let (first, third) = ab_even.unzip_lanes(cd_even);
        let (second, fourth) = ab_odd.unzip_lanes(cd_odd);
        [first, second, third, fourth]
    }

    #[inline(always)]
    unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
        let mask = u64::MAX.unbounded_shr((LINE - len) as u32);
        _mm512_mask_storeu_epi8(to.cast(), mask, _mm512_maskz_loadu_epi8(mask, from.cast()));
    }

    #[inline(always)]
    unsafe fn copy_in_lane(from: *const u8, to: *mut u8, len: usize) {
        let mask = ((1u32 << len) - 1) as u16;
        _mm_mask_storeu_epi8(to.cast(), mask, _mm_maskz_loadu_epi8(mask, from.cast()));
    }
}
