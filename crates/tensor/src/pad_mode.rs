use restride_copy::Conversion;
use restride_dtype::{Complex, DType, Element, Kind, Scalar, Value, bf16, f16};
use restride_view::View;

use crate::{DynTensor, DynView, Result, TensorOps};

/// What fills the borders of a [`pad`](crate::pad). The examples pad `1 2 3` with two elements on each side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PadMode<'a> {
    /// One number: `0 0 1 2 3 0 0`. A pad takes the number itself as its mode.
    ///
    /// If the elements are integers or booleans, it must be one of their values.
    Number(Value),
    /// A value for each side, or for each side of each axis: any shape that broadcasts to
    /// `[rank, 2]`. The corners take the values of later axes.
    Constant(DynView<'a>),
    /// The nearest element: `1 1 1 2 3 3 3`.
    Edge,
    /// The mirror image about the nearest element, repeated as far as it takes: `3 2 1 2 3 2 1`.
    Reflect,
    /// The mirror image about the edge itself, likewise: `2 1 1 2 3 3 2`.
    Symmetric,
    /// The elements of the other end: `2 3 1 2 3 1 2`.
    Wrap,
    /// What lies behind the source: any values that broadcast to the result, such as one for each
    /// channel of an image.
    Background(DynView<'a>),
}

impl<'a> From<&PadMode<'a>> for PadMode<'a> {
    fn from(mode: &Self) -> Self {
        mode.clone()
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for PadMode<'_> {
            fn from(number: $number) -> Self {
                Self::Number(number.into_element().to_value().expect("it is one value"))
            }
        }
    )*};
}

numbers!(
    bool,
    u8,
    u16,
    u32,
    u64,
    i8,
    i16,
    i32,
    i64,
    f16,
    bf16,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>
);

/// A number as a tensor of rank 0. A float type rounds it, and any other must hold it.
pub(crate) fn number_as(number: Value, dtype: DType) -> Result<DynTensor> {
    let is_whole = matches!(dtype.kind(), Kind::Bool | Kind::Signed | Kind::Unsigned);
    let conversion = &if is_whole { Conversion::checked() } else { Conversion::plain() };
    match number {
        Value::Bool(x) => View::scalar(&x).convert_to(dtype, conversion),
        Value::Signed(x) => View::scalar(&x).convert_to(dtype, conversion),
        Value::Unsigned(x) => View::scalar(&x).convert_to(dtype, conversion),
        Value::Float(x) => View::scalar(&x).convert_to(dtype, conversion),
        Value::Complex(x) => View::scalar(&x).convert_to(dtype, conversion),
        _ => unreachable!("there are no other numbers"),
    }
}
