//! Loaders and storers of float4 and int4, which lie two to a byte.

use std::arch::x86_64::*;

use super::{F32x16, lanes};
use crate::kernel::{loader, storer};
use crate::scalar::{Int4Pair, Nibbles};

/// The eight 4-bit codes at a pointer, each at the bottom of an `i32`, under the codes that follow it.
#[inline(always)]
unsafe fn spread_nibbles(from: *const u8) -> __m256i {
    let all = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
    _mm256_srlv_epi32(all, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28))
}

/// Stores the sixteen words of a pack, which are 4-bit codes, two to a byte and in order.
#[inline(always)]
unsafe fn store_nibbles(packed: __m256i, to: *mut u8) {
    let pairs = _mm256_or_si256(packed, _mm256_srli_epi32::<12>(packed));
    let places = _mm256_set_m128i(
        _mm_setr_epi8(-1, -1, 0, 4, -1, -1, 8, 12, -1, -1, -1, -1, -1, -1, -1, -1),
        _mm_setr_epi8(0, 4, -1, -1, 8, 12, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1),
    );
    let (low, high) = lanes(_mm256_shuffle_epi8(pairs, places));
    _mm_storel_epi64(to.cast(), _mm_or_si128(low, high));
}

loader!([] Int4Pair => F32x16, 4, |from| both!(at = from, from.add(4) => {
    let codes = _mm256_and_si256(spread_nibbles(at), _mm256_set1_epi32(0xf));
    _mm256_cvtepi32_ps(_mm256_sub_epi32(codes, _mm256_set1_epi32(8)))
})
.into());
storer!([] F32x16 => Int4Pair, 4, |recipe| -> bool { recipe.rounds }, |&rounds, values, to| {
    let values = if values.has_nan() { values.nan_to_zero() } else { values };
    let (first, last) = values.integers(7.0, rounds);
    let words = _mm256_max_epi16(_mm256_packs_epi32(first, last), _mm256_set1_epi16(-8));
    store_nibbles(_mm256_add_epi16(words, _mm256_set1_epi16(8)), to)
});

// The low three bits of a code pick its magnitude from a table. Shifted to the top, the code then
// gives the sign, and flips three more bits, which the table has flipped beforehand.
loader!([] Nibbles => F32x16, 4,
    |_| -> __m256i {
        let magnitudes = _mm256_setr_ps(0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0);
        let codes = _mm256_slli_epi32::<28>(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        _mm256_xor_si256(_mm256_castps_si256(magnitudes), codes)
    },
    |&table, from| both!(at = from, from.add(4) => {
        let codes = spread_nibbles(at);
        let magnitudes = _mm256_permutevar8x32_epi32(table, codes);
        _mm256_castsi256_ps(_mm256_xor_si256(magnitudes, _mm256_slli_epi32::<28>(codes)))
    })
    .into()
);

#[inline(always)]
unsafe fn sum_bits(bits: __m256i, addend: f32) -> __m256i {
    _mm256_castps_si256(_mm256_add_ps(_mm256_castsi256_ps(bits), _mm256_set1_ps(addend)))
}

// Float4 counts in halves up to 2, in ones up to 4, and in twos up to 6. Adding a power of two whose
// last place is each of those steps rounds a magnitude to it. The three sums are offset so that their
// low bits are codes, and the least of them is the right one.
storer!([] F32x16 => Nibbles, 4, |values, to| {
    const ONES: f32 = (1 << 23) as f32;
    let bits = values.bits();
    let codes = both!(x = values.0, values.1 => {
        // Of a NaN and a number, `max` gives its second operand.
        let magnitude = _mm256_max_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0), x), _mm256_setzero_ps());
        let magnitude = _mm256_min_epi32(_mm256_castps_si256(magnitude), _mm256_set1_epi32(6f32.to_bits() as i32));
        let least = _mm256_min_epu16(sum_bits(magnitude, ONES / 2.0), sum_bits(magnitude, ONES + 2.0));
        let least = _mm256_min_epu16(least, sum_bits(magnitude, 2.0 * ONES + 8.0));
        _mm256_and_si256(least, _mm256_set1_epi32(7))
    });
    let signs = _mm256_srli_epi16::<12>(_mm256_packs_epi32(bits.0, bits.1));
    let signs = _mm256_and_si256(signs, _mm256_set1_epi16(8));
    store_nibbles(_mm256_or_si256(_mm256_packus_epi32(codes.0, codes.1), signs), to)
});
