use core::fmt::{Debug, Display};

use bytemuck::{NoUninit, Pod};

use crate::table::with_all_types;
use crate::value::Convert;
use crate::{Bool, Complex, DType, DTypeError, Value, bf16, f16, float4, float8};

/// A type that a tensor can store. There is one for each [`DType`], and the trait is sealed.
pub trait Element: Pod + Convert + Default + PartialEq + Debug + Display + Send + Sync {
    /// The run-time tag of this type.
    const DTYPE: DType;

    /// The type that `to_vec` and `item` give: `bool` for [`Bool`], and otherwise `Self`.
    type Native: Scalar<Element = Self>;

    /// The exact value, or `None` for a float4 pair.
    ///
    /// ```
    /// use restride_dtype::{Element, Value};
    ///
    /// assert_eq!(7u8.to_value(), Some(Value::Unsigned(7)));
    /// ```
    #[inline]
    fn to_value(self) -> Option<Value> {
        self.widen()
    }

    /// Converts a value by the crate's rules, or gives `None` where they forbid it.
    ///
    /// ```
    /// use restride_dtype::{Element, Value};
    ///
    /// assert_eq!(u8::from_value(Value::Float(300.0)), Some(255));
    /// ```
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

macro_rules! elements {
    ($($variant:ident $ty:ty => $native:ty;)*) => {
        $(impl Element for $ty {
            const DTYPE: DType = DType::$variant;
            type Native = $native;
        })*

        impl DType {
            /// Runs generic code with the Rust type that this tag stands for.
            ///
            /// ```
            /// use restride_dtype::{DType, Element, Visitor};
            ///
            /// struct Zero;
            /// impl Visitor for Zero {
            ///     type Output = String;
            ///     fn visit<T: Element>(self) -> String {
            ///         T::default().to_string()
            ///     }
            /// }
            /// assert_eq!(DType::Bool.visit(Zero), "false");
            /// ```
            #[inline]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$variant => visitor.visit::<$ty>(),)* }
            }
        }
    };
}

with_all_types!(elements);

/// Converts one scalar by the crate's rules.
///
/// Like Rust's own `as`, it assumes that the thread is in the default floating-point mode.
///
/// ```
/// use restride_dtype::{Complex, cast};
///
/// assert_eq!(cast::<f32, u8>(-1.5)?, 0);
/// assert!(cast::<Complex<f32>, f32>(Complex::new(1.0, 0.0)).is_err());
/// # Ok::<(), restride_dtype::DTypeError>(())
/// ```
///
/// # Errors
/// [`DTypeError::Unconvertible`] where the rules forbid the pair of types.
#[inline(always)]
pub fn cast<S: Scalar, D: Scalar>(scalar: S) -> Result<D, DTypeError> {
    let from = S::Element::DTYPE;
    let to = D::Element::DTYPE;
    let element = scalar.into_element();
    let converted = if const { S::Element::DTYPE as u8 == D::Element::DTYPE as u8 } {
        Some(bytemuck::cast(element))
    } else {
        element.widen().and_then(D::Element::narrow)
    };
    converted.map(D::from_element).ok_or(DTypeError::Unconvertible { from, to })
}
