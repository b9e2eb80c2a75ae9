//! Floats of eight bits or fewer. One pair of rules serves every format, with no branches that
//! depend on a value, so that loops vectorise.

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xff << MANTISSA_BITS;
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const BIAS: u32 = 127;

/// Which codes of a [`NarrowFormat`] are not numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Specials {
    /// As in IEEE 754, the greatest exponent is infinity or NaN.
    Ieee,
    /// The greatest magnitude is NaN.
    GreatestIsNan,
    /// What would be negative zero is NaN.
    NegativeZeroIsNan,
    /// Every code is a number.
    None,
}

/// The layout of a float of eight bits or fewer: a sign, an exponent and a mantissa.
///
/// A format with no mantissa holds powers of two alone: no sign, no zero and no subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NarrowFormat {
    pub(crate) exponent_bits: u8,
    pub(crate) mantissa_bits: u8,
    pub(crate) bias: u8,
    pub(crate) specials: Specials,
}

impl NarrowFormat {
    /// The bits of the exponent.
    #[inline(always)]
    pub const fn exponent_bits(self) -> u32 {
        self.exponent_bits as u32
    }

    /// The bits of the mantissa.
    #[inline(always)]
    pub const fn mantissa_bits(self) -> u32 {
        self.mantissa_bits as u32
    }

    /// The stored exponent of 1.0.
    #[inline(always)]
    pub const fn bias(self) -> u32 {
        self.bias as u32
    }

    /// Which codes are not numbers.
    #[inline(always)]
    pub const fn specials(self) -> Specials {
        self.specials
    }

    /// The bit above the magnitude.
    #[inline(always)]
    const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the greatest finite value. The next is what an overflow gives, if anything does.
    #[inline(always)]
    pub const fn greatest_code(self) -> u8 {
        let taken = match self.specials {
            Specials::Ieee => 1 << self.mantissa_bits,
            Specials::GreatestIsNan => 1,
            Specials::NegativeZeroIsNan | Specials::None => 0,
        };
        (self.sign() - 1 - taken) as u8
    }

    /// The greatest finite value.
    ///
    /// ```
    /// use restride_dtype::DType;
    ///
    /// assert_eq!(DType::F8E4M3Fn.narrow_format().unwrap().greatest(), 448.0);
    /// ```
    pub fn greatest(self) -> f32 {
        self.decode(self.greatest_code())
    }

    /// The code that a positive NaN becomes. It is 0 in a format that has none.
    #[inline(always)]
    pub const fn nan_code(self) -> u8 {
        match self.specials {
            Specials::Ieee => self.greatest_code() + 1 + (1 << (self.mantissa_bits - 1)),
            Specials::GreatestIsNan | Specials::NegativeZeroIsNan => self.greatest_code() + 1,
            Specials::None => 0,
        }
    }

    /// The exact value of a code. Bits above the format's own are ignored.
    ///
    /// ```
    /// use restride_dtype::DType;
    ///
    /// assert_eq!(DType::F8E4M3Fn.narrow_format().unwrap().decode(0x38), 1.0);
    /// ```
    #[inline(always)]
    pub fn decode(self, code: u8) -> f32 {
        let code = u32::from(code);
        if self.mantissa_bits == 0 {
            let power = if code == 0 { 1 << (MANTISSA_BITS - 1) } else { code << MANTISSA_BITS };
            return if code == 0xff { f32::NAN } else { f32::from_bits(power) };
        }
        let width = self.mantissa_bits();
        let magnitude = code & (self.sign() - 1);
        let normal =
            (magnitude << (MANTISSA_BITS - width)) + ((BIAS - self.bias()) << MANTISSA_BITS);
        let least = f32::from_bits((BIAS + 1 - self.bias() - width) << MANTISSA_BITS);
        let finite = if magnitude < 1 << width {
            (magnitude as i32 as f32 * least).to_bits()
        } else {
            normal
        };
        let beyond = u32::from(self.greatest_code()) + 1;
        let is_infinite = (self.specials == Specials::Ieee) & (magnitude == beyond);
        let special = if is_infinite { f32::INFINITY } else { f32::NAN }.to_bits();
        let unsigned =
            if (magnitude >= beyond) | (code == beyond) & (self.specials != Specials::None) {
                special
            } else {
                finite
            };
        f32::from_bits(unsigned | if code & self.sign() == 0 { 0 } else { SIGN })
    }

    /// Whether the format has codes for infinity.
    #[inline(always)]
    pub const fn has_infinity(self) -> bool {
        matches!(self.specials, Specials::Ieee)
    }

    /// The code that a plain [`cast`](crate::cast) gives. It saturates unless the format has an
    /// infinity, but a negative value is NaN in a format that has no sign.
    #[inline(always)]
    pub fn encode_plain(self, x: f32) -> u8 {
        let loses_sign = (self.mantissa_bits == 0) & (x < 0.0);
        if loses_sign { self.nan_code() } else { self.encode(x, !self.has_infinity()) }
    }

    /// The nearest code, or the even one of two.
    ///
    /// A value beyond the finite range is clamped to it if `saturates`, or if the format has
    /// nothing else. Otherwise it gives infinity, or NaN in a format that has none.
    ///
    /// ```
    /// use restride_dtype::DType;
    ///
    /// let format = DType::F8E4M3Fn.narrow_format().unwrap();
    /// assert_eq!(format.decode(format.encode(1000.0, true)), 448.0);
    /// ```
    #[inline(always)]
    pub fn encode(self, x: f32, saturates: bool) -> u8 {
        let overflows = !saturates && self.specials != Specials::None;
        let most = u32::from(self.greatest_code()) + u32::from(overflows);
        let magnitude = x.to_bits() & !SIGN;
        if self.mantissa_bits == 0 {
            // With no mantissa to be even, a tie goes up. Code 0 is an `f32` subnormal.
            let nearest = (magnitude + (1 << (MANTISSA_BITS - 1))) >> MANTISSA_BITS;
            let positive = if magnitude < 3 << (MANTISSA_BITS - 2) { 0 } else { nearest.min(most) };
            let other = if x.is_nan() | overflows { 0xff } else { 0 };
            return if x > 0.0 { positive } else { other } as u8;
        }
        // Added to a power of two whose last place is the format's own, the value is rounded by
        // the adder, and leaves its significand in the low bits.
        let dropped = MANTISSA_BITS - self.mantissa_bits();
        let least_normal = (BIAS + 1 - self.bias()) << MANTISSA_BITS;
        let bounded = magnitude.min((BIAS + 64) << MANTISSA_BITS);
        let binade = (bounded & EXPONENT).max(least_normal);
        let power = binade + (dropped << MANTISSA_BITS);
        let significand = (f32::from_bits(bounded) + f32::from_bits(power)).to_bits() - power;
        let nearest = (significand + ((binade - least_normal) >> dropped)).min(most);
        let code = if magnitude > EXPONENT { self.nan_code().into() } else { nearest };
        let is_unsigned = (self.specials == Specials::NegativeZeroIsNan) & (code == 0);
        (code | if x.is_sign_negative() & !is_unsigned { self.sign() } else { 0 }) as u8
    }
}
