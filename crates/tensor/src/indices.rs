//! What can stand as the indices of a selection.

use restride_copy::Encoding;
use restride_dtype::DType;
use restride_layout::Layout;

use crate::{DynView, TensorOps};

pub trait Sealed {}

/// Any tensor or view of integers, or a slice, array or `Vec` of `usize`. Sealed.
pub trait AsIndices: Sealed {
    /// Borrows the indices.
    fn as_indices(&self) -> DynView<'_>;
}

impl<S: TensorOps> Sealed for S {}

impl<S: TensorOps> AsIndices for S {
    fn as_indices(&self) -> DynView<'_> {
        self.as_dyn()
    }
}

fn view_of(indices: &[usize]) -> DynView<'_> {
    let dtype = if usize::BITS == 64 { DType::U64 } else { DType::U32 };
    let view = Layout::row_major([indices.len()]).map_err(Into::into).and_then(|layout| {
        DynView::from_bytes(bytemuck::cast_slice(indices), layout, dtype, Encoding::NATIVE)
    });
    view.expect("a slice holds its own elements")
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<$($generics)*> Sealed for $list {}

        impl<$($generics)*> AsIndices for $list {
            fn as_indices(&self) -> DynView<'_> {
                view_of(self)
            }
        }
    )*};
}

lists! {
    [] [usize];
    [const N: usize] [usize; N];
    [] Vec<usize>;
}
