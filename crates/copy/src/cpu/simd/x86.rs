//! SSE2, AVX2 and AVX-512 vectors.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each body is the intrinsic that the trait's contract covers"
)]

use std::arch::asm;
use std::arch::x86_64::*;

use super::portable::Lanes;
use super::{Compiled, LANE, Routine, Vector};

#[target_feature(enable = "avx2")]
pub unsafe fn with_avx2<R: Routine>(args: R::Args<'_>) {
    R::run::<Avx2>(args);
}

/// `--cfg restride_model_avx512` lets a processor without AVX-512 test the kernels at its width.
pub fn avx512<R: Routine>() -> Compiled<R> {
    if const { cfg!(restride_model_avx512) } {
        super::baseline::<R, Lanes<4>>
    } else {
        with_avx512::<R>
    }
}

#[target_feature(enable = "avx2,avx512f,avx512bw")]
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
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        Self::load(from(0))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8) {
        self.store(to(0));
    }

    #[inline(always)]
    unsafe fn splat(lane: &[u8; LANE]) -> Self {
        Self::load(lane.as_ptr())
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
}

/// `_mm_stream_si128` keeps its SSE encoding, which Intel processors are slow to mix with AVX.
#[inline]
#[target_feature(enable = "avx")]
unsafe fn stream_lane(lane: __m128i, to: *mut u8) {
    asm!("vmovntdq [{}], {}", in(reg) to, in(xmm_reg) lane, options(nostack, preserves_flags));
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
    unsafe fn stream_lanes(self, to: impl Fn(usize) -> *mut u8) {
        stream_lane(_mm256_castsi256_si128(self.0), to(0));
        stream_lane(_mm256_extracti128_si256::<1>(self.0), to(1));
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
}

#[derive(Clone, Copy)]
pub struct Avx512(__m512i);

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
    unsafe fn stream_lanes(self, to: impl Fn(usize) -> *mut u8) {
        stream_lane(_mm512_castsi512_si128(self.0), to(0));
        stream_lane(_mm512_extracti32x4_epi32::<1>(self.0), to(1));
        stream_lane(_mm512_extracti32x4_epi32::<2>(self.0), to(2));
        stream_lane(_mm512_extracti32x4_epi32::<3>(self.0), to(3));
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
}
