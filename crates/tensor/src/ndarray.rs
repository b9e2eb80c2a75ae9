//! The arrays of `ndarray` as sources, and owned ones to and from tensors. Views convert in `restride-view`.

use ::ndarray::{Array, ArrayBase, ArrayRef, Data, Dimension, IxDyn, ShapeBuilder};
use restride_dtype::{Element, Scalar};
use restride_layout::{Layout, LayoutError, LayoutOps, Order};
use restride_view::AsView;

use crate::ops::Sealed;
use crate::{DynView, Error, Result, Tensor, TensorOps};

impl<T, D> Sealed for ArrayRef<T, D> {}

impl<T: Scalar, D: Dimension> TensorOps for ArrayRef<T, D> {
    type Owned = Tensor<T::Element>;

    fn as_dyn(&self) -> DynView<'_> {
        self.as_view().into()
    }
}

impl<S: Data, D> Sealed for ArrayBase<S, D> {}

impl<S: Data<Elem: Scalar>, D: Dimension> TensorOps for ArrayBase<S, D> {
    type Owned = Tensor<<S::Elem as Scalar>::Element>;

    fn as_dyn(&self) -> DynView<'_> {
        self.as_view().into()
    }
}

impl<S: Scalar, D: Dimension> TryFrom<Array<S, D>> for Tensor<S::Element> {
    type Error = Error;

    /// Adopts the array's `Vec`, with any strides. Fails only beyond 64 axes.
    fn try_from(array: Array<S, D>) -> Result<Self> {
        let shape = array.shape().to_vec();
        let strides = array.strides().to_vec();
        let (vec, offset) = array.into_raw_vec_and_offset();
        let layout = Layout::new(shape, strides, offset.unwrap_or(0))?;
        let len = vec.len();
        layout.check_fits(len)?;
        let mut tensor = Self::from_vec(vec, [len])?;
        tensor.0.layout = layout;
        Ok(tensor)
    }
}

impl<T: Element<Native = S>, S, D: Dimension> TryFrom<Tensor<T>> for Array<S, D> {
    type Error = Error;

    /// Goes through [`Tensor::into_vec`], in either order. Fails if `D` has another rank.
    fn try_from(tensor: Tensor<T>) -> Result<Self> {
        let mismatch =
            LayoutError::RankMismatch { expected: D::NDIM.unwrap_or(0), actual: tensor.rank() };
        let columns =
            !tensor.is_contiguous(Order::RowMajor) && tensor.is_contiguous(Order::ColumnMajor);
        let shape = IxDyn(tensor.shape()).set_f(columns);
        let vec = if columns { tensor.transpose() } else { tensor }.into_vec()?;
        Ok(Array::from_shape_vec(shape, vec)
            .and_then(Array::into_dimensionality)
            .map_err(|_| mismatch)?)
    }
}
