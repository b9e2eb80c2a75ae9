use core::fmt::{Debug, Display};

use bytemuck::{NoUninit, Pod};

use crate::value::Convert;
use crate::{Bool, DType, Value};

/// A type that a tensor can store. There is one for each [`DType`], and the trait is sealed.
pub trait Element: Pod + Convert + Default + PartialEq + Debug + Display + Send + Sync {
    /// The run-time tag of this type.
    const DTYPE: DType;

    /// The type that `to_vec` and `item` give: `bool` for [`Bool`], and otherwise `Self`.
    type Native: Scalar<Element = Self>;

    /// The exact value, or `None` for a float4 pair.
    #[inline]
    fn to_value(self) -> Option<Value> {
        self.widen()
    }

    /// Converts a value by the crate's rules, or gives `None` where they forbid it.
    #[inline]
    fn from_value(value: Value) -> Option<Self> {
        Self::narrow(value)
    }
}

/// A type that goes into or comes out of a tensor: any [`Element`], or `bool`. Sealed.
///
/// A scalar has the size and alignment of its element, and its bytes are a valid element.
pub trait Scalar: NoUninit + PartialEq + Debug + Send + Sync + Sealed {
    /// How the scalar is stored.
    type Element: Element;

    /// The stored form.
    fn into_element(self) -> Self::Element;

    /// The inverse of [`into_element`](Self::into_element).
    fn from_element(element: Self::Element) -> Self;
}

pub trait Sealed {}

impl<T: Element> Sealed for T {}

impl<T: Element> Scalar for T {
    type Element = T;

    #[inline]
    fn into_element(self) -> T {
        self
    }

    #[inline]
    fn from_element(element: T) -> T {
        element
    }
}

impl Sealed for bool {}

impl Scalar for bool {
    type Element = Bool;

    #[inline]
    fn into_element(self) -> Bool {
        self.into()
    }

    #[inline]
    fn from_element(element: Bool) -> bool {
        element.get()
    }
}

/// Code that is generic over the element type, for [`DType::visit`] to call.
pub trait Visitor {
    /// What the code returns.
    type Output;

    /// Runs with `T` set to the visited type.
    fn visit<T: Element>(self) -> Self::Output;
}
