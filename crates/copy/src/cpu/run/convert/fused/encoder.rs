//! From wider floats to codes.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use restride_dtype::{NarrowFormat, Specials, bf16};

use super::coder::Coder;
use super::vectors::{Wide, affine, bytes, split, store_codes, words};

/// Any value is multiplied by its scale, and takes a bias.
pub const AFFINE: u8 = 0;
/// A finite value is divided by its scale.
pub const DIVIDE: u8 = 1;
/// Likewise, by a power of two, whose reciprocal is exact.
pub const DIVIDE_BY_POWER: u8 = 2;

/// [`NarrowFormat::encode`]. Only its one addition needs 32 bits: all else looks at the high half.
#[derive(Debug)]
pub struct Encoder<W, const STEP: u8, const PAIRED: bool> {
    least_normal: __m256i,
    least_power: __m256i,
    dropped: __m128i,
    most: __m256i,
    nan: __m256i,
    /// In bytes: the sign's bit, and the code that takes no sign, or one that never comes.
    sign: __m256i,
    unsigned: __m256i,
    wide: PhantomData<W>,
}

impl<W: Wide, const STEP: u8, const PAIRED: bool> Encoder<W, STEP, PAIRED> {
    #[inline(always)]
    pub unsafe fn new(format: NarrowFormat, saturates: bool) -> Self {
        let (width, specials) = (format.mantissa_bits(), format.specials());
        let overflows = !saturates && specials != Specials::None;
        Self {
            least_normal: words((128 - format.bias()) << 7),
            least_power: words((128 - format.bias() + 23 - width) << 7),
            dropped: _mm_cvtsi32_si128(7 - width as i32),
            most: words(u32::from(format.greatest_code()) + u32::from(overflows)),
            nan: words(format.nan_code().into()),
            sign: _mm256_set1_epi8(1 << (format.exponent_bits() + width)),
            unsigned: bytes(if specials == Specials::NegativeZeroIsNan { 0 } else { 0xff }),
            wide: PhantomData,
        }
    }

    /// The codes of sixteen values, with no sign, and the high halves of the values.
    #[inline(always)]
    unsafe fn half(&self, src: *const u8, factors: [__m256; 2]) -> [__m256i; 2] {
        let [even, odd] = W::load(src);
        let [even, odd] = match STEP {
            AFFINE => [affine(even, factors), affine(odd, factors)],
            DIVIDE => [_mm256_div_ps(even, factors[0]), _mm256_div_ps(odd, factors[0])],
            _ => [_mm256_mul_ps(even, factors[0]), _mm256_mul_ps(odd, factors[0])],
        };
        let high = _mm256_srli_epi32::<16>(_mm256_castps_si256(even));
        let high = _mm256_blend_epi16::<0xaa>(high, _mm256_castps_si256(odd));
        let binades = _mm256_subs_epu16(_mm256_and_si256(high, words(0x7f80)), self.least_normal);
        // The power takes the value's sign. If it wraps, the binades alone are over the most.
        let sign = _mm256_and_si256(high, words(0x8000));
        let [even_power, odd_power] =
            split(_mm256_or_si256(_mm256_add_epi16(binades, self.least_power), sign));
        let even = _mm256_castps_si256(_mm256_add_ps(even, even_power));
        let odd = _mm256_slli_epi32::<16>(_mm256_castps_si256(_mm256_add_ps(odd, odd_power)));
        let significands = _mm256_blend_epi16::<0xaa>(even, odd);
        let codes = _mm256_adds_epu16(significands, _mm256_srl_epi16(binades, self.dropped));
        let codes = _mm256_min_epu16(codes, self.most);
        if STEP != AFFINE {
            return [codes, high];
        }
        // Arithmetic has made any NaN quiet, so its high half shows it.
        let is_nan = _mm256_cmpgt_epi16(_mm256_xor_si256(high, sign), words(0x7f80));
        [_mm256_blendv_epi8(codes, self.nan, is_nan), high]
    }
}

impl<W: Wide, const STEP: u8, const PAIRED: bool> Coder for Encoder<W, STEP, PAIRED> {
    const BITS: [usize; 2] = [8 * size_of::<W>(), if PAIRED { 4 } else { 8 }];
    type Scale = [__m256; 2];

    #[inline(always)]
    unsafe fn scale(&self, scale: f32, bias: f32) -> Self::Scale {
        let scale = if STEP == DIVIDE_BY_POWER { scale.recip() } else { scale };
        [_mm256_set1_ps(scale), _mm256_set1_ps(bias)]
    }

    #[inline(always)]
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, by: &Self::Scale) {
        let first = self.half(src, *by);
        let last = self.half(src.add(16 * size_of::<W>()), *by);
        let codes = _mm256_packus_epi16(first[0], last[0]);
        let is_negative =
            _mm256_cmpgt_epi8(_mm256_setzero_si256(), _mm256_packs_epi16(first[1], last[1]));
        let signs = _mm256_andnot_si256(_mm256_cmpeq_epi8(codes, self.unsigned), self.sign);
        let signed = _mm256_or_si256(codes, _mm256_and_si256(signs, is_negative));
        store_codes::<PAIRED>(_mm256_permute4x64_epi64::<0xd8>(signed), dst);
    }
}

/// From `bf16` to pairs of float4, by powers of two, in words and bytes alone.
///
/// Such a scale only moves the exponent. Counted in quarters of a binade from an eighth of the
/// scale, each halfway point between two codes is a whole number, and a code is how many of those a
/// magnitude has passed:
///
/// ```text
/// halfway   0.25  0.75  1.25  1.75  2.5   3.5   5
/// quarters  4     10    13    15    17    19    21
/// tie goes  down  up    down  up    down  up    down
/// ```
#[derive(Debug)]
pub struct Halfways {
    /// For a scale whose eighth is subnormal.
    otherwise: Encoder<bf16, DIVIDE_BY_POWER, true>,
}

impl Halfways {
    #[inline(always)]
    pub unsafe fn new(format: NarrowFormat) -> Self {
        debug_assert_eq!((format.exponent_bits(), format.mantissa_bits()), (2, 1));
        Self { otherwise: Encoder::new(format, true) }
    }

    /// The whole quarters by which each magnitude is over `start`, in bytes.
    #[inline(always)]
    unsafe fn quarters([first, last]: [__m256i; 2], start: __m256i) -> __m256i {
        let first = _mm256_srli_epi16::<5>(_mm256_subs_epu16(first, start));
        _mm256_packus_epi16(first, _mm256_srli_epi16::<5>(_mm256_subs_epu16(last, start)))
    }
}

impl Coder for Halfways {
    const BITS: [usize; 2] = [16, 4];
    /// The scale, and half of it as a `bf16`, which is 8 quarters.
    type Scale = (f32, __m256i);

    #[inline(always)]
    unsafe fn scale(&self, scale: f32, _: f32) -> Self::Scale {
        (scale, words((scale.to_bits() >> 16).wrapping_sub(0x80)))
    }

    #[inline(always)]
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, by: &Self::Scale) {
        let &(scale, half) = by;
        if scale < 8.0 * f32::MIN_POSITIVE {
            return self.otherwise.group::<STREAMS>(src, dst, &self.otherwise.scale(scale, 0.0));
        }
        let [first, last] =
            [_mm256_loadu_si256(src.cast()), _mm256_loadu_si256(src.add(32).cast())];
        let magnitudes =
            [_mm256_and_si256(first, words(0x7fff)), _mm256_and_si256(last, words(0x7fff))];
        // From 8 quarters on, the ties that go up, and those that go down.
        let ups = _mm_setr_epi8(0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3);
        let downs = _mm_setr_epi8(0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3);
        let reached = Self::quarters(magnitudes, half);
        let passed = Self::quarters(magnitudes, _mm256_sub_epi16(half, words(0xff)));
        let ups = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(ups), reached);
        let downs = _mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(downs),
            _mm256_subs_epu8(passed, bytes(8)),
        );
        let codes =
            _mm256_sub_epi8(_mm256_add_epi8(ups, downs), _mm256_cmpgt_epi8(passed, bytes(3)));
        let signs = _mm256_srli_epi16::<4>(_mm256_packs_epi16(first, last));
        let signed = _mm256_or_si256(codes, _mm256_and_si256(signs, bytes(8)));
        store_codes::<true>(_mm256_permute4x64_epi64::<0xd8>(signed), dst);
    }
}
