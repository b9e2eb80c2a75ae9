//! Between narrow floats and `bf16`, `f16` or `f32`, scale and all, in AVX2's registers.
//!
//! These give the bits of [`NarrowFormat`]'s rules. They do in lanes of 16 or 8 bits whatever can be
//! done there, which the compiler does not see.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract of `Fused::run` covers each body")]

use std::arch::x86_64::*;
use std::marker::PhantomData;

use restride_dtype::{DType, NarrowFormat, Specials, bf16, f16};
use restride_layout::Layout;

use super::table::{Piece, Place, Table};
use crate::cast::Cast;
use crate::tier::Tier;

/// The elements that are converted at once. They have one scale.
const GROUP: usize = 32;

#[derive(Clone, Debug)]
pub struct Fused {
    table: Table<f32>,
    format: NarrowFormat,
    saturates: bool,
    run: unsafe fn(&Self, *const u8, *mut u8, usize, &mut Place),
}

impl Fused {
    /// `None` for any cast that it would not do faster.
    pub fn new(cast: &Cast, dst: &Layout, tier: Tier) -> Option<Self> {
        let divides = cast.scaling.as_ref().is_some_and(|scaling| scaling.divides);
        let format = cast.from.narrow_format().xor(cast.to.narrow_format())?;
        // Decoding goes through `f16`, whose greatest exponent must be free for what is not finite.
        let decodes = format.exponent_bits() < 5 || format.specials() == Specials::Ieee;
        let run = match (cast.from, cast.to, divides) {
            _ if !matches!(tier, Tier::Avx2 | Tier::Avx512) || format.mantissa_bits() == 0 => None?,
            (DType::Bf16, _, false) => run::<Encoder<bf16, false>>,
            (DType::Bf16, _, true) => run::<Encoder<bf16, true>>,
            (DType::F16, _, false) => run::<Encoder<f16, false>>,
            (DType::F16, _, true) => run::<Encoder<f16, true>>,
            (DType::F32, _, false) => run::<Encoder<f32, false>>,
            (DType::F32, _, true) => run::<Encoder<f32, true>>,
            _ if !decodes || divides || cast.saturates => None?,
            (_, DType::Bf16, _) => run::<Decoder<bf16>>,
            (_, DType::F16, _) => run::<Decoder<f16>>,
            (_, DType::F32, _) => run::<Decoder<f32>>,
            _ => None?,
        };
        let table = match &cast.scaling {
            Some(scaling) if scaling.apart().is_some() => None?,
            Some(scaling) => Table::new(scaling, dst, |x| x as f32),
            None => Table::uniform(1.0, -0.0),
        };
        (table.stretch >= GROUP).then_some(Self { table, format, saturates: cast.saturates, run })
    }

    /// # Safety
    /// Both runs are valid and do not overlap, and C2.
    #[inline(always)]
    pub unsafe fn run(&self, src: *const u8, dst: *mut u8, len: usize, place: &mut Place) {
        (self.run)(self, src, dst, len, place);
    }
}

trait Coder {
    /// The bytes of an element, before and after.
    const SIZES: [usize; 2];

    unsafe fn new(fused: &Fused) -> Self;
    unsafe fn group(&self, src: *const u8, dst: *mut u8, scale: __m256, bias: __m256);
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn run<C: Coder>(
    fused: &Fused,
    mut src: *const u8,
    mut dst: *mut u8,
    mut left: usize,
    end: &mut Place,
) {
    let [before, after] = C::SIZES;
    let coder = C::new(fused);
    let mut place = *end;
    while left > 0 {
        let Piece { len, index } = fused.table.next(&mut place, left);
        let scale = _mm256_set1_ps(fused.table.scales[index]);
        let bias = _mm256_set1_ps(fused.table.biases[index]);
        if let Some(last) = len.checked_sub(GROUP) {
            // The last group overlaps the one before.
            let mut at = 0;
            loop {
                coder.group(src.add(at * before), dst.add(at * after), scale, bias);
                if at == last {
                    break;
                }
                at = last.min(at + GROUP);
            }
        } else {
            part_of_group(&coder, src, dst, len, scale, bias);
        }
        src = src.add(len * before);
        dst = dst.add(len * after);
        left -= len;
    }
    *end = place;
}

#[target_feature(enable = "avx2,f16c")]
#[cold]
unsafe fn part_of_group<C: Coder>(
    coder: &C,
    src: *const u8,
    dst: *mut u8,
    len: usize,
    scale: __m256,
    bias: __m256,
) {
    let [mut before, mut after] = [[0u8; GROUP * size_of::<f32>()]; 2];
    before.as_mut_ptr().copy_from_nonoverlapping(src, len * C::SIZES[0]);
    coder.group(before.as_ptr(), after.as_mut_ptr(), scale, bias);
    dst.copy_from_nonoverlapping(after.as_ptr(), len * C::SIZES[1]);
}

#[inline(always)]
unsafe fn words(bits: u32) -> __m256i {
    _mm256_set1_epi16(bits as i16)
}

/// Sixteen values of a wider float, as two vectors of `f32`.
trait Wide {
    /// Those at even places, and those at odd ones.
    unsafe fn load(from: *const u8) -> [__m256; 2];
    /// The first eight, and the last. No NaN has more of a payload than a `bf16` holds.
    unsafe fn store(values: [__m256; 2], to: *mut u8);
}

/// The `f32`s of sixteen `bf16`s, by even and odd places.
#[inline(always)]
unsafe fn split(halves: __m256i) -> [__m256; 2] {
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
    unsafe fn store([first, last]: [__m256; 2], to: *mut u8) {
        #[inline(always)]
        unsafe fn round(x: __m256) -> __m256i {
            let bits = _mm256_castps_si256(x);
            let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let half = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
            _mm256_srli_epi32::<16>(_mm256_add_epi32(bits, half))
        }
        let packed = _mm256_packus_epi32(round(first), round(last));
        _mm256_storeu_si256(to.cast(), _mm256_permute4x64_epi64::<0xd8>(packed));
    }
}

impl Wide for f16 {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [__m256; 2] {
        let [first, last] = [_mm_loadu_si128(from.cast()), _mm_loadu_si128(from.add(16).cast())];
        deal(_mm256_cvtph_ps(first), _mm256_cvtph_ps(last))
    }

    #[inline(always)]
    unsafe fn store([first, last]: [__m256; 2], to: *mut u8) {
        _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(first));
        _mm_storeu_si128(to.add(16).cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(last));
    }
}

impl Wide for f32 {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [__m256; 2] {
        deal(_mm256_loadu_ps(from.cast()), _mm256_loadu_ps(from.add(32).cast()))
    }

    #[inline(always)]
    unsafe fn store([first, last]: [__m256; 2], to: *mut u8) {
        _mm256_storeu_ps(to.cast(), first);
        _mm256_storeu_ps(to.add(32).cast(), last);
    }
}

/// [`NarrowFormat::encode`]. Only its one addition needs 32 bits: all else looks at the high half.
struct Encoder<W, const DIVIDES: bool> {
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

impl<W: Wide, const DIVIDES: bool> Encoder<W, DIVIDES> {
    /// The codes of sixteen values, with no sign, and the high halves of the values.
    #[inline(always)]
    unsafe fn half(&self, src: *const u8, scale: __m256, bias: __m256) -> [__m256i; 2] {
        let [even, odd] = W::load(src);
        let [even, odd] = match DIVIDES {
            true => [_mm256_div_ps(even, scale), _mm256_div_ps(odd, scale)],
            false => [affine(even, scale, bias), affine(odd, scale, bias)],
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
        // Arithmetic has made any NaN quiet, so its high half shows it.
        let is_nan = _mm256_cmpgt_epi16(_mm256_xor_si256(high, sign), words(0x7f80));
        [_mm256_blendv_epi8(_mm256_min_epu16(codes, self.most), self.nan, is_nan), high]
    }
}

#[inline(always)]
unsafe fn affine(x: __m256, scale: __m256, bias: __m256) -> __m256 {
    _mm256_add_ps(_mm256_mul_ps(x, scale), bias)
}

impl<W: Wide, const DIVIDES: bool> Coder for Encoder<W, DIVIDES> {
    const SIZES: [usize; 2] = [size_of::<W>(), 1];

    #[inline(always)]
    unsafe fn new(&Fused { format, saturates, .. }: &Fused) -> Self {
        let (width, specials) = (format.mantissa_bits(), format.specials());
        let overflows = !saturates && specials != Specials::None;
        Self {
            least_normal: words((128 - format.bias()) << 7),
            least_power: words((128 - format.bias() + 23 - width) << 7),
            dropped: _mm_cvtsi32_si128(7 - width as i32),
            most: words(u32::from(format.greatest_code()) + u32::from(overflows)),
            nan: words(format.nan_code().into()),
            sign: _mm256_set1_epi8(1 << (format.exponent_bits() + width)),
            unsigned: _mm256_set1_epi8(if specials == Specials::NegativeZeroIsNan {
                0
            } else {
                -1
            }),
            wide: PhantomData,
        }
    }

    #[inline(always)]
    unsafe fn group(&self, src: *const u8, dst: *mut u8, scale: __m256, bias: __m256) {
        let first = self.half(src, scale, bias);
        let last = self.half(src.add(16 * size_of::<W>()), scale, bias);
        let codes = _mm256_packus_epi16(first[0], last[0]);
        let is_negative =
            _mm256_cmpgt_epi8(_mm256_setzero_si256(), _mm256_packs_epi16(first[1], last[1]));
        let signs = _mm256_andnot_si256(_mm256_cmpeq_epi8(codes, self.unsigned), self.sign);
        let signed = _mm256_or_si256(codes, _mm256_and_si256(signs, is_negative));
        _mm256_storeu_si256(dst.cast(), _mm256_permute4x64_epi64::<0xd8>(signed));
    }
}

/// [`NarrowFormat::decode`]. Laid into an `f16` so that the mantissas start together, a code is
/// its value but for a power of two, subnormals too.
struct Decoder<W> {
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

impl<W: Wide> Coder for Decoder<W> {
    const SIZES: [usize; 2] = [1, size_of::<W>()];

    #[inline(always)]
    unsafe fn new(&Fused { format, .. }: &Fused) -> Self {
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
    unsafe fn group(&self, src: *const u8, dst: *mut u8, scale: __m256, bias: __m256) {
        for at in [0, 16] {
            let codes = _mm256_cvtepu8_epi16(_mm_loadu_si128(src.add(at).cast()));
            let codes = _mm256_sll_epi16(codes, self.up);
            let is_special =
                _mm256_cmpeq_epi16(_mm256_and_si256(codes, self.telling), self.special);
            let halves = _mm256_and_si256(_mm256_sra_epi16(codes, self.down), self.kept);
            let halves = _mm256_or_si256(halves, _mm256_and_si256(is_special, self.marks));
            let first = _mm256_mul_ps(_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), self.power);
            let last =
                _mm256_mul_ps(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(halves)), self.power);
            W::store(
                [affine(first, scale, bias), affine(last, scale, bias)],
                dst.add(at * size_of::<W>()),
            );
        }
    }
}
