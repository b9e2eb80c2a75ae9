//! The arguments that give each join, take and pad its `_into` and `_to` forms.

use restride_copy::Conversion;
use restride_dtype::{DType, Element};
use restride_view::ViewMut;

use crate::DynViewMut;

const PLAIN: &Conversion = &Conversion::plain();

/// Where an `_into` function writes: a mutable view, or a pair of one and a [`Conversion`].
///
/// A view by itself takes any other element type by the plain rules. Scales follow the view's axes.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::view::ViewMut;
/// use restride_tensor::{Tensor, stack_into};
///
/// let rows = [Tensor::from_nested([0u8, 2])?, Tensor::from_nested([4, 6])?];
/// let mut out = [0.0f32; 4];
/// stack_into((ViewMut::new(&mut out, [2, 2])?, &Conversion::affine(0.5, 1)), &rows, 0)?;
/// assert_eq!(out, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
#[derive(Debug)]
pub struct Destination<'a> {
    pub(crate) view: DynViewMut<'a>,
    pub(crate) conversion: &'a Conversion,
}

impl<'a> From<DynViewMut<'a>> for Destination<'a> {
    fn from(view: DynViewMut<'a>) -> Self {
        Self { view, conversion: PLAIN }
    }
}

impl<'a, T: Element> From<ViewMut<'a, T>> for Destination<'a> {
    fn from(view: ViewMut<'a, T>) -> Self {
        DynViewMut::from(view).into()
    }
}

impl<'a, V: Into<DynViewMut<'a>>> From<(V, &'a Conversion)> for Destination<'a> {
    fn from((view, conversion): (V, &'a Conversion)) -> Self {
        Self { view: view.into(), conversion }
    }
}

/// What a `_to` function makes: a [`DType`], or a pair of one and a [`Conversion`].
///
/// A type by itself is reached by the plain rules. Scales follow the result's axes.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, take_to};
///
/// let table = Tensor::from_nested([10u8, 20, 30])?;
/// let tenths = take_to(&table, &[2, 0], 0, (DType::F64, &Conversion::affine(0.1, 0)))?;
/// assert_eq!(tenths.to_vec_as::<f64>()?, [3.0, 1.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub(crate) dtype: DType,
    pub(crate) conversion: &'a Conversion,
}

impl From<DType> for Target<'_> {
    fn from(dtype: DType) -> Self {
        Self { dtype, conversion: PLAIN }
    }
}

impl<'a> From<(DType, &'a Conversion)> for Target<'a> {
    fn from((dtype, conversion): (DType, &'a Conversion)) -> Self {
        Self { dtype, conversion }
    }
}
