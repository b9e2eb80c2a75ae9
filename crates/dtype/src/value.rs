//! The scalar conversion rules. Every type widens exactly to a [`Value`] and narrows from one, so
//! a conversion rounds once. Inlined, the detour compiles away.

use core::fmt;

use crate::rounding::{self, odd_from_f64, odd_from_i64, odd_from_u64};
use crate::table::with_float8_types;
use crate::{Bool, Complex, DType, bf16, f16, float4, float8};

/// The exact value of an element of any type but float4.
///
/// Two values are equal when they are the same number, whatever their variants.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value {
    /// A boolean, which counts as 0 or 1.
    Bool(bool),
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A float.
    Float(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

impl Value {
    /// The real and imaginary parts, and the real part as an integer if it is one.
    fn parts(self) -> (Complex<f64>, Option<i128>) {
        let whole = |x: f64| Some(x as i128).filter(|&i| i as f64 == x && i != i128::MAX);
        match self {
            Self::Bool(b) => (f64::from(b).into(), Some(b.into())),
            Self::Unsigned(u) => ((u as f64).into(), Some(u.into())),
            Self::Signed(i) => ((i as f64).into(), Some(i.into())),
            Self::Float(x) => (x.into(), whole(x)),
            Self::Complex(z) => (z, whole(z.re)),
        }
    }

    /// Whether two values are equal, or are both NaN.
    ///
    /// ```
    /// use restride_dtype::Value;
    ///
    /// assert!(Value::Float(f64::NAN).is_same(Value::Float(f64::NAN)));
    /// ```
    pub fn is_same(self, other: Self) -> bool {
        let (a, a_whole) = self.parts();
        let (b, b_whole) = other.parts();
        let same = |x: f64, y: f64| x == y || (x.is_nan() && y.is_nan());
        a_whole == b_whole && same(a.re, b.re) && same(a.im, b.im)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(b) => b.fmt(f),
            Self::Unsigned(u) => u.fmt(f),
            Self::Signed(i) => i.fmt(f),
            Self::Float(x) => fmt::Debug::fmt(x, f),
            Self::Complex(z) => z.fmt(f),
        }
    }
}

/// The two halves of a conversion. It is private, and so seals [`Element`](crate::Element).
pub trait Convert: Sized {
    fn widen(self) -> Option<Value> {
        None
    }

    fn narrow(_: Value) -> Option<Self> {
        None
    }
}

macro_rules! primitives {
    ($($variant:ident: $($ty:ty)*;)*) => {$($(
        impl Convert for $ty {
            #[inline(always)]
            fn widen(self) -> Option<Value> {
                Some(Value::$variant(self.into()))
            }

            #[inline(always)]
            fn narrow(value: Value) -> Option<Self> {
                match value {
                    Value::Bool(b) => Some(u8::from(b) as Self),
                    Value::Unsigned(u) => Some(u as Self),
                    Value::Signed(i) => Some(i as Self),
                    Value::Float(x) => Some(x as Self),
                    Value::Complex(_) => None,
                }
            }
        }
    )*)*};
}

primitives! {
    Unsigned: u8 u16 u32 u64;
    Signed: i8 i16 i32 i64;
    Float: f32 f64;
}

impl Convert for Bool {
    #[inline(always)]
    fn widen(self) -> Option<Value> {
        Some(Value::Bool(self.get()))
    }

    #[inline(always)]
    fn narrow(value: Value) -> Option<Self> {
        Some(Self::from(match value {
            Value::Bool(b) => b,
            Value::Unsigned(u) => u != 0,
            Value::Signed(i) => i != 0,
            Value::Float(x) => x != 0.0,
            Value::Complex(z) => z.re != 0.0 || z.im != 0.0,
        }))
    }
}

/// An `f32` that rounds to 16 bits or fewer as the value itself would.
#[inline(always)]
fn rounded_to_odd(value: Value) -> Option<f32> {
    match value {
        Value::Bool(b) => Some(b.into()),
        Value::Unsigned(u) => Some(odd_from_u64(u)),
        Value::Signed(i) => Some(odd_from_i64(i)),
        Value::Float(x) => Some(odd_from_f64(x)),
        Value::Complex(_) => None,
    }
}

impl Convert for f16 {
    #[inline(always)]
    fn widen(self) -> Option<Value> {
        rounding::f32_from_f16(self).widen()
    }

    #[inline(always)]
    fn narrow(value: Value) -> Option<Self> {
        rounded_to_odd(value).map(rounding::f16_from_f32)
    }
}

impl Convert for bf16 {
    #[inline(always)]
    fn widen(self) -> Option<Value> {
        f32::from_bits(u32::from(self.to_bits()) << 16).widen()
    }

    #[inline(always)]
    fn narrow(value: Value) -> Option<Self> {
        rounded_to_odd(value).map(rounding::bf16_from_f32)
    }
}

macro_rules! float8_types {
    ($($name:ident)*) => {$(
        impl Convert for float8::$name {
            #[inline(always)]
            fn widen(self) -> Option<Value> {
                DType::$name.narrow_format()?.decode(self.to_bits()).widen()
            }

            #[inline(always)]
            fn narrow(value: Value) -> Option<Self> {
                let format = DType::$name.narrow_format()?;
                Some(Self::from_bits(format.encode_plain(rounded_to_odd(value)?)))
            }
        }
    )*};
}

with_float8_types!(float8_types);

/// A pair has no single value.
impl Convert for float4::F4E2M1FnX2 {}

impl<F: Convert + Default + Into<f64>> Convert for Complex<F> {
    #[inline(always)]
    fn widen(self) -> Option<Value> {
        Some(Value::Complex(Complex::new(self.re.into(), self.im.into())))
    }

    #[inline(always)]
    fn narrow(value: Value) -> Option<Self> {
        Some(match value {
            Value::Complex(z) => {
                Self::new(F::narrow(Value::Float(z.re))?, F::narrow(Value::Float(z.im))?)
            }
            real => Self::new(F::narrow(real)?, F::default()),
        })
    }
}
