//! The greatest integer of each of eight runs, by a transpose that halves them at every step.

use std::arch::x86_64::*;

/// Compares integers of the size of `B`, which is 2 or 4 bytes.
#[inline(always)]
unsafe fn max<B>(a: __m256i, b: __m256i) -> __m256i {
    if size_of::<B>() == 2 { _mm256_max_epi16(a, b) } else { _mm256_max_epi32(a, b) }
}

#[inline(always)]
unsafe fn splat<B>(bits: i32) -> __m256i {
    if size_of::<B>() == 2 { _mm256_set1_epi16(bits as i16) } else { _mm256_set1_epi32(bits) }
}

/// The greatest `(x & kept) ^ flipped` of each run of signed integers, or 0 if that is greater.
///
/// # Safety
/// The processor has AVX2. Eight runs of `bytes`, a multiple of 32, are readable, `step` integers apart.
#[inline(always)]
pub unsafe fn greatest_of_eight_runs<B>(
    first: *const B,
    step: isize,
    bytes: usize,
    [kept, flipped]: [i32; 2],
) -> [i32; 8] {
    let mut runs = [_mm256_setzero_si256(); 8];
    for at in 0..bytes / 32 {
        for (number, run) in runs.iter_mut().enumerate() {
            let x = first.offset(number as isize * step).cast::<__m256i>().add(at).read_unaligned();
            let x = _mm256_xor_si256(_mm256_and_si256(x, splat::<B>(kept)), splat::<B>(flipped));
            *run = max::<B>(*run, x);
        }
    }
    for i in 0..4 {
        let [a, b] = [runs[2 * i], runs[2 * i + 1]];
        runs[i] = max::<B>(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    }
    for i in 0..2 {
        let [a, b] = [runs[2 * i], runs[2 * i + 1]];
        runs[i] = max::<B>(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    }
    let [a, b, ..] = runs;
    let mut all =
        max::<B>(_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b));
    if size_of::<B>() == 2 {
        all = _mm256_srli_epi32::<16>(max::<B>(all, _mm256_slli_epi32::<16>(all)));
    }
    std::mem::transmute(all)
}
