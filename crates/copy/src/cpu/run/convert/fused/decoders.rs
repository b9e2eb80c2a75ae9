//! From codes to wider floats: by arithmetic, and by looking them up where that is exact.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use restride_dtype::{NarrowFormat, Specials, bf16};

use super::coder::Coder;
use super::vectors::{Wide, affine, bytes, load_codes, store, words};

/// [`NarrowFormat::decode`]. Laid into an `f16` so that the mantissas start together, a code is
/// its value but for a power of two, subnormals too.
#[derive(Debug)]
pub struct Decoder<W, const PAIRED: bool> {
    /// The shift that takes the sign to the top, and that which takes the exponent back down.
    up: __m128i,
    down: __m128i,
    kept: __m256i,
    /// A code that is not finite has `special` in the bits of `telling`, and then takes `marks`.
    telling: __m256i,
    special: __m256i,
    marks: __m256i,
    power: __m256,
    wide: PhantomData<W>,
}

impl<W: Wide, const PAIRED: bool> Decoder<W, PAIRED> {
    #[inline(always)]
    pub unsafe fn new(format: NarrowFormat) -> Self {
        let (exponent, width) = (format.exponent_bits(), format.mantissa_bits());
        let exponents = 0x7fff & !(0x7fff >> exponent);
        let [telling, special, marks] = match format.specials() {
            Specials::Ieee => [exponents, exponents, 0x7c00],
            Specials::GreatestIsNan => [0x7f00, 0x7f00, 0x7c00],
            Specials::NegativeZeroIsNan => [0xff00, 0x8000, 0x7e00],
            _ => [0; 3],
        };
        Self {
            up: _mm_cvtsi32_si128((15 - exponent - width) as i32),
            down: _mm_cvtsi32_si128(5 - exponent as i32),
            kept: words(0x8000 | 0x7fff >> (5 - exponent)),
            telling: words(telling),
            special: words(special),
            marks: words(marks),
            power: _mm256_set1_ps((1 << (15 - format.bias())) as f32),
            wide: PhantomData,
        }
    }

    #[inline(always)]
    unsafe fn half(&self, codes: __m128i, by: [__m256; 2]) -> [__m256; 2] {
        let codes = _mm256_sll_epi16(_mm256_cvtepu8_epi16(codes), self.up);
        let is_special = _mm256_cmpeq_epi16(_mm256_and_si256(codes, self.telling), self.special);
        let halves = _mm256_and_si256(_mm256_sra_epi16(codes, self.down), self.kept);
        let halves = _mm256_or_si256(halves, _mm256_and_si256(is_special, self.marks));
        let first = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
        let last = _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(halves));
        [affine(_mm256_mul_ps(first, self.power), by), affine(_mm256_mul_ps(last, self.power), by)]
    }
}

impl<W: Wide, const PAIRED: bool> Coder for Decoder<W, PAIRED> {
    const BITS: [usize; 2] = [if PAIRED { 4 } else { 8 }, 8 * size_of::<W>()];
    type Scale = [__m256; 2];

    #[inline(always)]
    unsafe fn scale(&self, scale: f32, bias: f32) -> Self::Scale {
        [_mm256_set1_ps(scale), _mm256_set1_ps(bias)]
    }

    #[inline(always)]
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, by: &Self::Scale) {
        let codes = load_codes::<PAIRED>(src);
        W::store::<STREAMS>(self.half(_mm256_castsi256_si128(codes), *by), dst);
        let last = self.half(_mm256_extracti128_si256::<1>(codes), *by);
        W::store::<STREAMS>(last, dst.add(16 * size_of::<W>()));
    }
}

/// The values of the first sixteen codes of a format. Float4 has no others.
#[derive(Debug)]
pub struct Sixteen<W>([__m256; 2], PhantomData<W>);

/// Sixteen words, as a table of their low bytes and one of their high bytes, in each lane.
pub struct Words([__m256i; 2]);

impl<W: Wide> Sixteen<W> {
    #[inline(always)]
    pub unsafe fn new(format: NarrowFormat) -> Self {
        const { assert!(size_of::<W>() == 2) };
        let values: [f32; 16] = std::array::from_fn(|code| format.decode(code as u8));
        Self([_mm256_loadu_ps(values.as_ptr()), _mm256_loadu_ps(values[8..].as_ptr())], PhantomData)
    }
}

impl Words {
    /// The words of bytes 0 to 7 and 16 to 23, and those of the others, with `flips` in their high bytes.
    #[inline(always)]
    unsafe fn at(&self, indices: __m256i, flips: __m256i) -> [__m256i; 2] {
        let low = _mm256_shuffle_epi8(self.0[0], indices);
        let high = _mm256_xor_si256(_mm256_shuffle_epi8(self.0[1], indices), flips);
        [_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)]
    }

    #[inline(always)]
    unsafe fn store<const STREAMS: bool>([a, b]: [__m256i; 2], to: *mut u8) {
        store::<STREAMS>(_mm256_permute2x128_si256::<0x20>(a, b), to);
        store::<STREAMS>(_mm256_permute2x128_si256::<0x31>(a, b), to.add(32));
    }
}

/// Pairs of float4. It takes no bias.
impl<W: Wide> Coder for Sixteen<W> {
    const BITS: [usize; 2] = [4, 16];
    type Scale = Words;

    #[inline(always)]
    unsafe fn scale(&self, scale: f32, _: f32) -> Words {
        let (scale, mut all) = (_mm256_set1_ps(scale), _mm256_setzero_si256());
        let values = [_mm256_mul_ps(self.0[0], scale), _mm256_mul_ps(self.0[1], scale)];
        W::store::<false>(values, (&raw mut all).cast());
        let low_then_high = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
        let all = _mm256_shuffle_epi8(all, _mm256_broadcastsi128_si256(low_then_high));
        Words([_mm256_permute4x64_epi64::<0x88>(all), _mm256_permute4x64_epi64::<0xdd>(all)])
    }

    #[inline(always)]
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, table: &Words) {
        Words::store::<STREAMS>(table.at(load_codes::<true>(src), _mm256_setzero_si256()), dst);
    }
}

/// From float8 with up to three bits of mantissa, to `bf16`.
///
/// The subnormals and the first binade are looked up, scaled and rounded. Every other value is one
/// of those times a power of two, which only adds to the exponent while the results are normal.
#[derive(Debug)]
pub struct Binades {
    first: Sixteen<bf16>,
    /// In bytes: the bits of the exponent, the lowest of them, and two codes.
    exponent: __m256i,
    one: __m256i,
    greatest: __m256i,
    nan: __m256i,
    /// From the exponent of a code to that of a `bf16`.
    up: __m128i,
    /// For what is not finite, for a bias, and for extreme scales.
    otherwise: Decoder<bf16, false>,
}

impl Binades {
    #[inline(always)]
    pub unsafe fn new(format: NarrowFormat) -> Self {
        let width = format.mantissa_bits();
        debug_assert!(width <= 3 && format.exponent_bits() + width == 7);
        Self {
            first: Sixteen::new(format),
            exponent: bytes(0x7f >> width << width),
            one: bytes(1 << width),
            greatest: bytes(format.greatest_code()),
            nan: bytes(format.nan_code()),
            up: _mm_cvtsi32_si128(7 - width as i32),
            otherwise: Decoder::new(format),
        }
    }
}

impl Coder for Binades {
    const BITS: [usize; 2] = [8, 16];
    /// The table, the scale and the bias, and -1 if the table will not do.
    type Scale = (Words, [f32; 2], i32);

    #[inline(always)]
    unsafe fn scale(&self, scale: f32, bias: f32) -> Self::Scale {
        // No float8 value is beyond 2^17 or its reciprocal, so each product is normal.
        let fits = (1e-30..1e30).contains(&scale.abs()) && bias.to_bits() == (-0f32).to_bits();
        (self.first.scale(scale, bias), [scale, bias], if fits { 0 } else { -1 })
    }

    #[inline(always)]
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, by: &Self::Scale) {
        let &(ref table, [scale, bias], misfits) = by;
        let codes = load_codes::<false>(src);
        let magnitudes = _mm256_and_si256(codes, bytes(0x7f));
        let is_over = _mm256_cmpgt_epi8(magnitudes, self.greatest);
        let is_special = _mm256_or_si256(is_over, _mm256_cmpeq_epi8(codes, self.nan));
        if _mm256_movemask_epi8(is_special) | misfits != 0 {
            return self.otherwise.group::<STREAMS>(src, dst, &self.otherwise.scale(scale, bias));
        }
        let powers = _mm256_subs_epu8(_mm256_and_si256(codes, self.exponent), self.one);
        let signs = _mm256_xor_si256(codes, magnitudes);
        let [a, b] = table.at(_mm256_sub_epi8(magnitudes, powers), signs);
        let zero = _mm256_setzero_si256();
        let a = _mm256_add_epi16(a, _mm256_sll_epi16(_mm256_unpacklo_epi8(powers, zero), self.up));
        let b = _mm256_add_epi16(b, _mm256_sll_epi16(_mm256_unpackhi_epi8(powers, zero), self.up));
        Words::store::<STREAMS>([a, b], dst);
    }
}
