use restride_dtype::{DType, DTypeError, Value};
use restride_layout::LayoutError;
use restride_view::ViewError;

use crate::tier::Tier;

pub type Result<T, E = CopyError> = std::result::Result<T, E>;

/// Why a copy did not happen. The destination is untouched.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum CopyError {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    View(ViewError),
    #[error(transparent)]
    DType(#[from] DTypeError),
    #[cfg(feature = "opencl")]
    #[error(transparent)]
    OpenCl(#[from] restride_storage::opencl::OpenClError),
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(#[from] restride_storage::cuda::CudaError),
    #[error("expected elements of type {expected}, got {actual}")]
    DTypeMismatch { expected: DType, actual: DType },
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: u128 },
    #[error("{elements} elements of {size} bytes are more than an address space holds")]
    TooLarge { elements: usize, size: usize },
    #[error("the value {value} at index {index:?} would change as {to}")]
    ValueChanged { index: Vec<usize>, value: Value, to: DType },
    #[error("a scale and bias cannot be applied to {dtype}")]
    NotScalable { dtype: DType },
    #[error("{scales} scales and {biases} biases do not fit axis {axis} of length {len}")]
    ScaleCount { scales: usize, biases: usize, axis: usize, len: usize },
    #[error("a planned scale for each index cannot write the interleaved strides {strides:?}")]
    InterleavedAxes { strides: Vec<isize> },
    #[error("this processor cannot run the {tier} tier")]
    UnavailableTier { tier: Tier },
}

impl From<ViewError> for CopyError {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Layout(error) => Self::Layout(error),
            error => Self::View(error),
        }
    }
}
