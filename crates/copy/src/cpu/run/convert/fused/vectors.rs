//! Loading and storing a group: its codes, and its wider floats.

use std::arch::x86_64::*;

use restride_dtype::{bf16, f16};

#[inline(always)]
pub unsafe fn words(bits: u32) -> __m256i {
    _mm256_set1_epi16(bits as i16)
}

#[inline(always)]
pub unsafe fn bytes(bits: u8) -> __m256i {
    _mm256_set1_epi8(bits as i8)
}

#[inline(always)]
pub unsafe fn affine(x: __m256, [scale, bias]: [__m256; 2]) -> __m256 {
    _mm256_add_ps(_mm256_mul_ps(x, scale), bias)
}

/// Thirty-two codes, one in each byte. In memory, two share a byte if they are `PAIRED`.
#[inline(always)]
pub unsafe fn load_codes<const PAIRED: bool>(from: *const u8) -> __m256i {
    if !PAIRED {
        return _mm256_loadu_si256(from.cast());
    }
    let pairs = _mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast()));
    _mm256_and_si256(_mm256_or_si256(pairs, _mm256_slli_epi16::<4>(pairs)), bytes(0xf))
}

#[inline(always)]
pub unsafe fn store_codes<const PAIRED: bool>(codes: __m256i, to: *mut u8) {
    if !PAIRED {
        return _mm256_storeu_si256(to.cast(), codes);
    }
    let pairs = _mm256_maddubs_epi16(codes, words(0x1001));
    let last = _mm256_extracti128_si256::<1>(pairs);
    _mm_storeu_si128(to.cast(), _mm_packus_epi16(_mm256_castsi256_si128(pairs), last));
}

/// If it `STREAMS`, `to` is a multiple of 16. A large `malloc` gives no more.
#[inline(always)]
pub unsafe fn store<const STREAMS: bool>(vector: __m256i, to: *mut u8) {
    if !STREAMS {
        return _mm256_storeu_si256(to.cast(), vector);
    }
    _mm_stream_si128(to.cast(), _mm256_castsi256_si128(vector));
    _mm_stream_si128(to.add(16).cast(), _mm256_extracti128_si256::<1>(vector));
}

/// Sixteen values of a wider float, as two vectors of `f32`.
pub trait Wide: std::fmt::Debug + Send + Sync + 'static {
    /// Those at even places, and those at odd ones.
    unsafe fn load(from: *const u8) -> [__m256; 2];
    /// The first eight, and the last. No NaN has more of a payload than a `bf16` holds.
    unsafe fn store<const STREAMS: bool>(values: [__m256; 2], to: *mut u8);
}

/// The `f32`s of sixteen `bf16`s, by even and odd places.
#[inline(always)]
pub unsafe fn split(halves: __m256i) -> [__m256; 2] {
    let odd = _mm256_and_si256(halves, _mm256_set1_epi32(-1 << 16));
    [_mm256_castsi256_ps(_mm256_slli_epi32::<16>(halves)), _mm256_castsi256_ps(odd)]
}

#[inline(always)]
unsafe fn deal(first: __m256, last: __m256) -> [__m256; 2] {
    let low = _mm256_permute2f128_ps::<0x20>(first, last);
    let high = _mm256_permute2f128_ps::<0x31>(first, last);
    [_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high)]
}

impl Wide for bf16 {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [__m256; 2] {
        split(_mm256_loadu_si256(from.cast()))
    }

    #[inline(always)]
    unsafe fn store<const STREAMS: bool>([first, last]: [__m256; 2], to: *mut u8) {
        #[inline(always)]
        unsafe fn round(x: __m256) -> __m256i {
            let bits = _mm256_castps_si256(x);
            let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let half = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
            _mm256_srli_epi32::<16>(_mm256_add_epi32(bits, half))
        }
        let packed = _mm256_packus_epi32(round(first), round(last));
        store::<STREAMS>(_mm256_permute4x64_epi64::<0xd8>(packed), to);
    }
}

impl Wide for f16 {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [__m256; 2] {
        let [first, last] = [_mm_loadu_si128(from.cast()), _mm_loadu_si128(from.add(16).cast())];
        deal(_mm256_cvtph_ps(first), _mm256_cvtph_ps(last))
    }

    #[inline(always)]
    unsafe fn store<const STREAMS: bool>([first, last]: [__m256; 2], to: *mut u8) {
        let first = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(first);
        let last = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(last);
        store::<STREAMS>(_mm256_set_m128i(last, first), to);
    }
}

impl Wide for f32 {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [__m256; 2] {
        deal(_mm256_loadu_ps(from.cast()), _mm256_loadu_ps(from.add(32).cast()))
    }

    #[inline(always)]
    unsafe fn store<const STREAMS: bool>([first, last]: [__m256; 2], to: *mut u8) {
        store::<STREAMS>(_mm256_castps_si256(first), to);
        store::<STREAMS>(_mm256_castps_si256(last), to.add(32));
    }
}
