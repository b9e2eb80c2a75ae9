//! The one list of element types.

use core::fmt;

use crate::{Bool, Complex, NarrowFormat, Specials, bf16, f16};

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
    /// 8-bit floats.
    Float8,
    /// Two 4-bit floats in a byte. They move like any byte, and only block scaling converts them.
    Float4,
}

/// A type that is one byte of bits.
macro_rules! byte {
    ($ty:ident $name:literal) => {
        #[doc = concat!("The bits of a `", $name, "`. Compares and prints as its bits.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $ty(u8);

        impl $ty {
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
        unsafe impl bytemuck::Zeroable for $ty {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $ty {}

        impl core::fmt::Display for $ty {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, "{:#04x}", self.0)
            }
        }
    };
}

macro_rules! dtypes {
    (
        numbers { $($variant:ident $name:literal $kind:ident $ty:ty => $native:ty;)* }
        float8 { $($f8:ident $f8_name:literal $f8_format:expr;)* }
        float4 { $f4:ident $f4_name:literal $f4_format:expr; }
    ) => {
        dtypes! {
            $($variant $name $kind $ty => $native;)*
            $($f8 $f8_name Float8 float8::$f8 => Self;)*
            $f4 $f4_name Float4 float4::$f4 => Self;
        }

        impl DType {
            /// The format of a float8 type, or of each half of a float4 type.
            ///
            /// ```
            /// use restride_dtype::DType;
            ///
            /// assert_eq!(DType::F8E5M2.narrow_format().unwrap().mantissa_bits(), 2);
            /// ```
            #[inline(always)]
            pub const fn narrow_format(self) -> Option<NarrowFormat> {
                match self {
                    $(Self::$f8 => Some($f8_format),)*
                    Self::$f4 => Some($f4_format),
                    _ => None,
                }
            }
        }

        /// The 8-bit floats of DLPack. [`cast`](crate::cast) gives their values.
        pub mod float8 {
            $(byte!($f8 $f8_name);)*
        }

        /// Calls a macro with the name of each float8 type.
        macro_rules! with_float8_types {
            ($callback:ident) => { $callback! { $($f8)* } };
        }
        pub(crate) use with_float8_types;

        /// Pairs of 4-bit floats. The first is in the low four bits.
        pub mod float4 {
            byte!($f4 $f4_name);
        }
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
            ///
            /// ```
            /// use restride_dtype::DType;
            ///
            /// assert_eq!(DType::Bf16.name(), "bfloat16");
            /// assert_eq!("bfloat16".parse::<DType>()?, DType::Bf16);
            /// # Ok::<(), restride_dtype::DTypeError>(())
            /// ```
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of one element in bytes, always a power of two.
            ///
            /// ```
            /// use restride_dtype::DType;
            ///
            /// assert_eq!(DType::Complex64.size(), 8);
            /// ```
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$ty>(),)* }
            }

            /// The alignment that a reference to one element needs, in bytes.
            ///
            /// ```
            /// use restride_dtype::DType;
            ///
            /// assert_eq!(DType::Complex64.alignment(), 4);
            /// ```
            #[inline]
            pub const fn alignment(self) -> usize {
                match self { $(Self::$variant => align_of::<$ty>(),)* }
            }

            /// The family of the type.
            ///
            /// ```
            /// use restride_dtype::{DType, Kind};
            ///
            /// assert_eq!(DType::I16.kind(), Kind::Signed);
            /// ```
            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }

        /// Calls a macro with each variant of [`DType`], its Rust type, and the native form of that.
        macro_rules! with_all_types {
            ($callback:ident) => { $callback! { $($variant $ty => $native;)* } };
        }
        pub(crate) use with_all_types;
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
        F8E3M4 "float8_e3m4" format(3, 4, 3, Specials::Ieee);
        F8E4M3 "float8_e4m3" format(4, 3, 7, Specials::Ieee);
        F8E4M3B11Fnuz "float8_e4m3b11fnuz" format(4, 3, 11, Specials::NegativeZeroIsNan);
        F8E4M3Fn "float8_e4m3fn" format(4, 3, 7, Specials::GreatestIsNan);
        F8E4M3Fnuz "float8_e4m3fnuz" format(4, 3, 8, Specials::NegativeZeroIsNan);
        F8E5M2 "float8_e5m2" format(5, 2, 15, Specials::Ieee);
        F8E5M2Fnuz "float8_e5m2fnuz" format(5, 2, 16, Specials::NegativeZeroIsNan);
        F8E8M0Fnu "float8_e8m0fnu" format(8, 0, 127, Specials::GreatestIsNan);
    }
    float4 {
        F4E2M1FnX2 "float4_e2m1fn_x2" format(2, 1, 1, Specials::None);
    }
}

const fn format(
    exponent_bits: u8,
    mantissa_bits: u8,
    bias: u8,
    specials: Specials,
) -> NarrowFormat {
    NarrowFormat { exponent_bits, mantissa_bits, bias, specials }
}

impl DType {
    /// Whether an element is one real number: it is neither complex nor a pair.
    ///
    /// ```
    /// use restride_dtype::DType;
    ///
    /// assert!(DType::U8.is_real() && !DType::Complex64.is_real());
    /// ```
    #[inline]
    pub const fn is_real(self) -> bool {
        !matches!(self.kind(), Kind::Complex | Kind::Float4)
    }

    /// Whether the rules convert this type to `to`.
    ///
    /// ```
    /// use restride_dtype::DType;
    ///
    /// assert!(DType::F32.can_cast(DType::U8) && !DType::Complex64.can_cast(DType::F32));
    /// ```
    #[inline]
    pub const fn can_cast(self, to: DType) -> bool {
        match (self.kind(), to.kind()) {
            (Kind::Float4, _) | (_, Kind::Float4) => self as u8 == to as u8,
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
