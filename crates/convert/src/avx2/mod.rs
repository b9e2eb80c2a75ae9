//! Loaders and storers in AVX2 and F16C, for what the compiler would vectorise badly or not at all.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `kernel` covers each intrinsic")]

use std::arch::x86_64::*;

use restride_dtype::{Bool, DType, Element, Kind, NarrowFormat, Specials, bf16, f16};

use crate::kernel::{Arithmetic, Block, WIDEST_INT8_SCALE, loader, storer};
use crate::recipe::Recipe;
use crate::rules::{Float, Real};
use crate::scalar::{Code, Raw, Whole, format_of};

/// Sixteen `f32`s, which is the shortest block of scales in common use.
#[derive(Clone, Copy)]
pub struct F32x16(__m256, __m256);

impl Block for F32x16 {
    const LEN: usize = 16;
}

/// Evaluates an expression for the first eight values, and for the last eight.
macro_rules! both {
    ($($name:ident = $first:expr, $last:expr);+ => $body:expr) => {
        ({ $(let $name = $first;)+ $body }, { $(let $name = $last;)+ $body })
    };
}

mod four_bits;
mod reduce;

pub use reduce::greatest_of_eight_runs;

impl From<(__m256, __m256)> for F32x16 {
    #[inline(always)]
    fn from((first, last): (__m256, __m256)) -> Self {
        Self(first, last)
    }
}

impl Arithmetic for F32x16 {
    type Factor = f32;

    #[inline(always)]
    unsafe fn splat(from: *const f32) -> Self {
        let all = _mm256_set1_ps(from.read_unaligned());
        Self(all, all)
    }

    #[inline(always)]
    unsafe fn factors(from: *const f32) -> Self {
        Self(_mm256_loadu_ps(from), _mm256_loadu_ps(from.add(8)))
    }

    #[inline(always)]
    unsafe fn affine(self, scale: Self, bias: Self) -> Self {
        Self(
            _mm256_add_ps(_mm256_mul_ps(self.0, scale.0), bias.0),
            _mm256_add_ps(_mm256_mul_ps(self.1, scale.1), bias.1),
        )
    }

    #[inline(always)]
    unsafe fn divide(self, scale: Self) -> Self {
        Self(_mm256_div_ps(self.0, scale.0), _mm256_div_ps(self.1, scale.1))
    }

    #[inline(always)]
    unsafe fn stop_int8(self, scale: Self) -> Self {
        both!(x = self.0, self.1; scale = scale.0, scale.1 => {
            let stops = _mm256_cmp_ps::<_CMP_EQ_OQ>(scale, _mm256_set1_ps(WIDEST_INT8_SCALE));
            let no_limit = _mm256_set1_ps(f32::NEG_INFINITY);
            let least = _mm256_blendv_ps(no_limit, _mm256_set1_ps(-127.0), stops);
            _mm256_max_ps(least, x)
        })
        .into()
    }
}

impl F32x16 {
    #[inline(always)]
    unsafe fn has_nan(self) -> bool {
        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.1)) != 0
    }

    #[inline(always)]
    unsafe fn bits(self) -> (__m256i, __m256i) {
        (_mm256_castps_si256(self.0), _mm256_castps_si256(self.1))
    }

    /// `others`, but with `nans` wherever this block has a NaN.
    #[inline(always)]
    unsafe fn where_nan(
        self,
        nans: (__m256i, __m256i),
        others: (__m256i, __m256i),
    ) -> (__m256i, __m256i) {
        both!(x = self.0, self.1; nan = nans.0, nans.1; other = others.0, others.1 => {
            _mm256_blendv_epi8(other, nan, _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(x, x)))
        })
    }

    /// The values as `i32`s of at most `greatest`. What is too negative, or NaN, gives `i32::MIN`,
    /// and the pack that follows saturates it.
    #[inline(always)]
    unsafe fn integers(self, greatest: f32, rounds: bool) -> (__m256i, __m256i) {
        // Of a number and a NaN, `min` gives its second operand.
        let capped = both!(x = self.0, self.1 => _mm256_min_ps(_mm256_set1_ps(greatest), x));
        if rounds {
            (_mm256_cvtps_epi32(capped.0), _mm256_cvtps_epi32(capped.1))
        } else {
            (_mm256_cvttps_epi32(capped.0), _mm256_cvttps_epi32(capped.1))
        }
    }

    #[inline(always)]
    unsafe fn nan_to_zero(self) -> Self {
        both!(x = self.0, self.1 => _mm256_and_ps(x, _mm256_cmp_ps::<_CMP_ORD_Q>(x, x))).into()
    }
}

/// Puts in order the sixteen words of a pack, which works on each 128-bit lane by itself.
#[inline(always)]
unsafe fn in_order(packed: __m256i) -> __m256i {
    _mm256_permute4x64_epi64::<0xd8>(packed)
}

#[inline(always)]
unsafe fn lanes(vector: __m256i) -> (__m128i, __m128i) {
    (_mm256_castsi256_si128(vector), _mm256_extracti128_si256::<1>(vector))
}

/// The unsigned bytes of the words of a pack, saturated and in order.
#[inline(always)]
unsafe fn unsigned_bytes(packed: __m256i) -> __m128i {
    let (low, high) = lanes(packed);
    _mm_shuffle_epi32::<0xd8>(_mm_packus_epi16(low, high))
}

/// Keeps the compiler from merging a conversion with its store. The merged instruction costs Zen 3
/// a quarter of its speed.
#[inline(always)]
#[cfg_attr(miri, allow(unused_mut))]
unsafe fn in_register(mut vector: __m128i) -> __m128i {
    #[cfg(not(miri))]
    std::arch::asm!("/* {} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags));
    vector
}

/// Defines a loader by an expression for the eight elements at a pointer.
macro_rules! loaders_by_eight {
    ($($element:ty, |$at:ident| $eight:expr;)*) => {$(
        loader!([] $element => F32x16, 8 * size_of::<$element>(), |from| {
            both!($at = from, from.add(8 * size_of::<$element>()) => $eight).into()
        });
    )*};
}

loaders_by_eight! {
    u8, |at| _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(at.cast())));
    i8, |at| _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(at.cast())));
    u16, |at| _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(at.cast())));
    i16, |at| _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(at.cast())));
    Bool, |at| {
        let bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64(at.cast()));
        _mm256_cvtepi32_ps(_mm256_min_epi32(bytes, _mm256_set1_epi32(1)))
    };
    f16, |at| _mm256_cvtph_ps(_mm_loadu_si128(at.cast()));
    bf16, |at| {
        let halves = _mm256_cvtepu16_epi32(_mm_loadu_si128(at.cast()));
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(halves))
    };
    f32, |at| _mm256_loadu_ps(at.cast());
}

storer!([] F32x16 => f32, 32, |F32x16(first, last), to| {
    _mm256_storeu_ps(to.cast(), first);
    _mm256_storeu_ps(to.add(32).cast(), last);
});
storer!([] F32x16 => f16, 16, |F32x16(first, last), to| {
    let halves = both!(x = first, last => in_register(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x)));
    _mm_storeu_si128(to.cast(), halves.0);
    _mm_storeu_si128(to.add(16).cast(), halves.1);
});
storer!([] F32x16 => bf16, 16, |values, to| {
    let bits = values.bits();
    let mut rounded = both!(bits = bits.0, bits.1 => {
        let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        _mm256_add_epi32(bits, _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff)))
    });
    if values.has_nan() {
        let quiet = both!(bits = bits.0, bits.1 => _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22)));
        rounded = values.where_nan(quiet, rounded);
    }
    let (first, last) = both!(bits = rounded.0, rounded.1 => _mm256_srli_epi32::<16>(bits));
    _mm256_storeu_si256(to.cast(), in_order(_mm256_packus_epi32(first, last)));
});

/// Stores sixteen `i32`s as an integer of 8 or 16 bits, saturated.
#[inline(always)]
unsafe fn store_packed<T: Element>((first, last): (__m256i, __m256i), to: *mut u8) {
    let words = _mm256_packs_epi32(first, last);
    match T::DTYPE {
        DType::U8 => _mm_storeu_si128(to.cast(), unsigned_bytes(words)),
        DType::I8 => {
            let (low, high) = lanes(words);
            _mm_storeu_si128(to.cast(), _mm_shuffle_epi32::<0xd8>(_mm_packs_epi16(low, high)));
        }
        DType::U16 => _mm256_storeu_si256(to.cast(), in_order(_mm256_packus_epi32(first, last))),
        _ => _mm256_storeu_si256(to.cast(), in_order(words)),
    }
}

// For integers of 8 or 16 bits. An unsigned one takes NaN to 0 by itself.
storer!([T: Element] F32x16 => Whole<T>, 8 * size_of::<T>(),
    |recipe| -> bool { recipe.rounds },
    |&rounds, values, to| {
        const { assert!(size_of::<T>() <= 2) };
        let values = if T::DTYPE.kind() == Kind::Signed { values.nan_to_zero() } else { values };
        store_packed::<T>(values.integers(u16::MAX.into(), rounds), to)
    }
);

/// Whether [`Decoder`] and [`Encoder`] take a format: it has a mantissa, and fits inside an `f16`.
pub fn has_coders(format: NarrowFormat) -> bool {
    format.mantissa_bits() > 0 && format.bias() <= 15
}

/// [`NarrowFormat::decode`] in vectors. Laid into an `f16` so that the two mantissas start together,
/// a code has its own value but for a power of two. That holds for subnormals too.
pub struct Decoder {
    /// The shift that takes the sign to the top bit, and that which takes the exponent back down.
    up: __m128i,
    down: __m128i,
    kept_bits: __m256i,
    /// A code is not finite if its `special_mask` bits equal `special`. It then gains `marks`, the
    /// bits that make an `f16` infinite or NaN.
    special_mask: __m256i,
    special: __m256i,
    marks: __m256i,
    power: __m256,
}

impl Decoder {
    #[inline(always)]
    unsafe fn new(format: NarrowFormat) -> Self {
        let exponent = format.exponent_bits() as i32;
        let exponent_mask = 0x7fff & !(0x7fff >> exponent);
        let [special_mask, special, marks]: [u16; 3] = match format.specials() {
            Specials::Ieee => [exponent_mask, exponent_mask, 0x7c00],
            Specials::GreatestIsNan => [0x7f00, 0x7f00, 0x7c00],
            Specials::NegativeZeroIsNan => [0xff00, 0x8000, 0x7e00],
            _ => [0; 3],
        };
        Self {
            up: _mm_cvtsi32_si128(15 - exponent - format.mantissa_bits() as i32),
            down: _mm_cvtsi32_si128(5 - exponent),
            kept_bits: _mm256_set1_epi16(i16::MIN | 0x7fff >> (5 - exponent)),
            special_mask: _mm256_set1_epi16(special_mask as i16),
            special: _mm256_set1_epi16(special as i16),
            marks: _mm256_set1_epi16(marks as i16),
            power: _mm256_set1_ps((1 << (15 - format.bias())) as f32),
        }
    }

    #[inline(always)]
    unsafe fn decode(&self, codes: __m128i) -> F32x16 {
        let codes = _mm256_sll_epi16(_mm256_cvtepu8_epi16(codes), self.up);
        let is_special =
            _mm256_cmpeq_epi16(_mm256_and_si256(codes, self.special_mask), self.special);
        let halves = _mm256_and_si256(_mm256_sra_epi16(codes, self.down), self.kept_bits);
        let halves = lanes(_mm256_or_si256(halves, _mm256_and_si256(is_special, self.marks)));
        both!(half = halves.0, halves.1 => _mm256_mul_ps(_mm256_cvtph_ps(half), self.power)).into()
    }
}

loader!([] Code => F32x16, 8,
    |recipe| -> Decoder { Decoder::new(format_of(recipe.from)) },
    |decoder, from| decoder.decode(_mm_loadu_si128(from.cast()))
);

/// [`NarrowFormat::encode`] in vectors.
///
/// A magnitude is added to a power of two whose last place is worth the format's own last place, so
/// the adder rounds it. That power already has the code's exponent in its low bits, which leaves the
/// whole code in the low byte of the sum.
pub struct Encoder {
    /// The bits of the magnitude that has the greatest code to be given.
    limit: __m256i,
    least_normal: __m256i,
    /// How many more mantissa bits an `f32` has than the format.
    dropped: __m256i,
    power_offset: __m256i,
    nan: __m256i,
    /// In words: the sign's bit, and the code that takes no sign, or else one that never comes.
    sign: __m256i,
    signless: __m256i,
}

impl Encoder {
    #[inline(always)]
    unsafe fn new(recipe: &Recipe) -> Self {
        let format = format_of(recipe.to);
        let saturates = recipe.saturates.unwrap_or(!format.has_infinity());
        let overflows = !saturates && format.specials() != Specials::None;
        let greatest = i32::from(format.greatest_code()) + i32::from(overflows);
        let dropped = 23 - format.mantissa_bits() as i32;
        let least_normal = (128 - format.bias() as i32) << 23;
        let has_negative_zero = format.specials() != Specials::NegativeZeroIsNan;
        Self {
            limit: _mm256_set1_epi32((greatest << dropped) + least_normal - (1 << 23)),
            least_normal: _mm256_set1_epi32(least_normal),
            dropped: _mm256_set1_epi32(dropped),
            power_offset: _mm256_set1_epi32((dropped << 23) - (least_normal >> dropped)),
            nan: _mm256_set1_epi32(format.nan_code().into()),
            sign: _mm256_set1_epi16(1 << (format.exponent_bits() + format.mantissa_bits())),
            signless: _mm256_set1_epi16(if has_negative_zero { -1 } else { 0 }),
        }
    }

    /// Sixteen codes, one in each byte.
    #[inline(always)]
    unsafe fn encode(&self, values: F32x16) -> __m128i {
        let bits = values.bits();
        let mut codes = both!(bits = bits.0, bits.1 => {
            let magnitude = _mm256_and_si256(bits, _mm256_set1_epi32(i32::MAX));
            let magnitude = _mm256_min_epi32(magnitude, self.limit);
            let binade = _mm256_and_si256(magnitude, _mm256_set1_epi32(0xff << 23));
            let binade = _mm256_max_epi32(binade, self.least_normal);
            let exponent = _mm256_srlv_epi32(binade, self.dropped);
            let power = _mm256_add_epi32(_mm256_add_epi32(binade, self.power_offset), exponent);
            let sum = _mm256_add_ps(_mm256_castsi256_ps(magnitude), _mm256_castsi256_ps(power));
            _mm256_and_si256(_mm256_castps_si256(sum), _mm256_set1_epi32(0xff))
        });
        if values.has_nan() {
            codes = values.where_nan((self.nan, self.nan), codes);
        }
        let codes = _mm256_packus_epi32(codes.0, codes.1);
        let is_negative = _mm256_srai_epi16::<15>(_mm256_packs_epi32(bits.0, bits.1));
        let signs = _mm256_andnot_si256(_mm256_cmpeq_epi16(codes, self.signless), self.sign);
        unsigned_bytes(_mm256_or_si256(codes, _mm256_and_si256(signs, is_negative)))
    }
}

storer!([] F32x16 => Code, 8, |recipe| -> Encoder { Encoder::new(recipe) }, |encoder, values, to| {
    _mm_storeu_si128(to.cast(), encoder.encode(values));
});

/// Sixteen working floats on their way to any integer type, by way of `i32`. AVX2 converts to nothing
/// else, so a block that an `i32` does not hold, which is rare, goes one by one to a wider type.
#[derive(Clone, Copy)]
pub struct ByI32<W>(*const W);

impl<W: Copy> Block for ByI32<W> {
    const LEN: usize = 16;
}

impl<W: Float> ByI32<W> {
    /// The eight values from `first` on, saturated, with 0 for NaN.
    #[inline(always)]
    unsafe fn eight(self, first: usize, rounds: bool) -> __m256i {
        let at = self.0.add(first);
        if size_of::<W>() == size_of::<f32>() {
            let x = _mm256_loadu_ps(at.cast());
            let x = _mm256_and_ps(x, _mm256_cmp_ps::<_CMP_ORD_Q>(x, x));
            let whole = if rounds { _mm256_cvtps_epi32(x) } else { _mm256_cvttps_epi32(x) };
            // What is too large has become `i32::MIN`, whose complement is `i32::MAX`.
            let overflows = _mm256_cmp_ps::<_CMP_GE_OQ>(x, _mm256_set1_ps(-(i32::MIN as f32)));
            return _mm256_xor_si256(whole, _mm256_castps_si256(overflows));
        }
        let (low, high) = both!(four = at, at.add(4) => {
            let x = _mm256_loadu_pd(four.cast());
            let x = _mm256_and_pd(x, _mm256_cmp_pd::<_CMP_ORD_Q>(x, x));
            let x = _mm256_min_pd(x, _mm256_set1_pd(i32::MAX.into()));
            if rounds { _mm256_cvtpd_epi32(x) } else { _mm256_cvttpd_epi32(x) }
        });
        _mm256_set_m128i(high, low)
    }

    /// Stores a type that has values which an `i32` lacks.
    #[inline(always)]
    unsafe fn store_wider<T: Real + Element>(
        self,
        values: (__m256i, __m256i),
        rounds: bool,
        to: *mut u8,
    ) {
        let saturated = both!(x = values.0, values.1 => {
            let is_least = _mm256_cmpeq_epi32(x, _mm256_set1_epi32(i32::MIN));
            _mm256_or_si256(is_least, _mm256_cmpeq_epi32(x, _mm256_set1_epi32(i32::MAX)))
        });
        if _mm256_movemask_epi8(_mm256_or_si256(saturated.0, saturated.1)) != 0 {
            return self.store_one_by_one::<T>(rounds, to);
        }
        let least = _mm256_set1_epi32(if T::DTYPE.kind() == Kind::Unsigned { 0 } else { i32::MIN });
        both!(x = values.0, values.1; at = to, to.add(8 * size_of::<T>()) => {
            let x = _mm256_max_epi32(x, least);
            if size_of::<T>() == size_of::<i32>() {
                _mm256_storeu_si256(at.cast(), x);
            } else {
                _mm256_storeu_si256(at.cast(), _mm256_cvtepi32_epi64(lanes(x).0));
                _mm256_storeu_si256(at.add(32).cast(), _mm256_cvtepi32_epi64(lanes(x).1));
            }
        });
    }

    #[inline(never)]
    unsafe fn store_one_by_one<T: Real>(self, rounds: bool, to: *mut u8) {
        for i in 0..Self::LEN {
            let x = self.0.add(i).read_unaligned().rounded(W::rounder(rounds));
            to.cast::<T>().add(i).write_unaligned(x.to());
        }
    }
}

loader!([W: Copy] Raw => ByI32<W>, 8 * size_of::<W>(), |from| ByI32(from.cast()));
storer!([W: Float, T: Real + Element] ByI32<W> => Whole<T>, 8 * size_of::<T>(),
    |recipe| -> bool { recipe.rounds },
    |&rounds, block, to| {
        let values = (block.eight(0, rounds), block.eight(8, rounds));
        match T::DTYPE {
            DType::U8 | DType::I8 | DType::U16 | DType::I16 => store_packed::<T>(values, to),
            DType::I32 => to.cast::<[__m256i; 2]>().write_unaligned(values.into()),
            _ => block.store_wider::<T>(values, rounds, to),
        }
    }
);
