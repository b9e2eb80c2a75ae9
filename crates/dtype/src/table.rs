//! The one list of element types.

use core::fmt;
use core::str::FromStr;

use crate::{Bool, Complex, DTypeError, Element, Visitor, bf16, f16};

/// The family that a [`DType`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// True or false.
    Bool,
    /// Unsigned integers.
    Unsigned,
    /// Signed integers.
    Signed,
    /// Floats of 16 bits or more.
    Float,
    /// Pairs of floats.
    Complex,
    /// 8-bit floats, which are moved and exchanged but never converted.
    Float8,
}

macro_rules! dtypes {
    (
        numbers { $($variant:ident $name:literal $kind:ident $ty:ty => $native:ty;)* }
        float8 { $($f8:ident $f8_name:literal;)* }
    ) => {
        dtypes! {
            $($variant $name $kind $ty => $native;)*
            $($f8 $f8_name Float8 float8::$f8 => Self;)*
        }

        /// The 8-bit floats of DLPack, as opaque bits.
        pub mod float8 {$(
            #[doc = concat!("The bits of a `", $f8_name, "`. Compares and prints as its bits.")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct $f8(u8);

            impl $f8 {
                /// Wraps the bits.
                pub const fn from_bits(bits: u8) -> Self {
                    Self(bits)
                }

                /// The bits.
                pub const fn to_bits(self) -> u8 {
                    self.0
                }
            }

            // SAFETY: a transparent `u8` that accepts every bit pattern.
            unsafe impl bytemuck::Zeroable for $f8 {}
            // SAFETY: as above.
            unsafe impl bytemuck::Pod for $f8 {}

            impl crate::value::Convert for $f8 {}

            impl core::fmt::Display for $f8 {
                fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                    write!(f, "{:#04x}", self.0)
                }
            }
        )*}
    };
    ($($variant:ident $name:literal $kind:ident $ty:ty => $native:ty;)*) => {
        /// An element type as a run-time value. It prints and parses as its NumPy name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &'static [DType] = &[$(Self::$variant),*];

            /// The NumPy name, such as `"float32"`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of one element in bytes, always a power of two.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$ty>(),)* }
            }

            /// The alignment that a reference to one element needs, in bytes.
            #[inline]
            pub const fn alignment(self) -> usize {
                match self { $(Self::$variant => align_of::<$ty>(),)* }
            }

            /// The family of the type.
            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }

            /// Runs generic code with the Rust type that this tag stands for.
            #[inline]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$variant => visitor.visit::<$ty>(),)* }
            }
        }

        $(impl Element for $ty {
            const DTYPE: DType = DType::$variant;
            type Native = $native;
        })*
    };
}

dtypes! {
    numbers {
        Bool "bool" Bool Bool => bool;
        U8 "uint8" Unsigned u8 => Self;
        U16 "uint16" Unsigned u16 => Self;
        U32 "uint32" Unsigned u32 => Self;
        U64 "uint64" Unsigned u64 => Self;
        I8 "int8" Signed i8 => Self;
        I16 "int16" Signed i16 => Self;
        I32 "int32" Signed i32 => Self;
        I64 "int64" Signed i64 => Self;
        F16 "float16" Float f16 => Self;
        Bf16 "bfloat16" Float bf16 => Self;
        F32 "float32" Float f32 => Self;
        F64 "float64" Float f64 => Self;
        Complex64 "complex64" Complex Complex<f32> => Self;
        Complex128 "complex128" Complex Complex<f64> => Self;
    }
    float8 {
        F8E3M4 "float8_e3m4";
        F8E4M3 "float8_e4m3";
        F8E4M3B11Fnuz "float8_e4m3b11fnuz";
        F8E4M3Fn "float8_e4m3fn";
        F8E4M3Fnuz "float8_e4m3fnuz";
        F8E5M2 "float8_e5m2";
        F8E5M2Fnuz "float8_e5m2fnuz";
        F8E8M0Fnu "float8_e8m0fnu";
    }
}

impl DType {
    /// Whether the rules convert this type to `to`.
    #[inline]
    pub const fn can_cast(self, to: DType) -> bool {
        match (self.kind(), to.kind()) {
            (Kind::Float8, _) | (_, Kind::Float8) => self as u8 == to as u8,
            (Kind::Complex, to) => matches!(to, Kind::Complex | Kind::Bool),
            _ => true,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = DTypeError;

    fn from_str(name: &str) -> Result<Self, DTypeError> {
        let found = Self::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| DTypeError::UnknownName { name: name.into() })
    }
}
