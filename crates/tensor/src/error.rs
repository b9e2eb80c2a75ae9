use restride_copy::CopyError;
use restride_dlpack::DlpackError;
use restride_dtype::{DType, DTypeError};
use restride_layout::LayoutError;
use restride_storage::AllocError;
use restride_view::ViewError;

#[cfg(feature = "cuda")]
use restride_storage::cuda::CudaError;
#[cfg(feature = "opencl")]
use restride_storage::opencl::OpenClError;
#[cfg(not(feature = "cuda"))]
use std::convert::Infallible as CudaError;
#[cfg(not(feature = "opencl"))]
use std::convert::Infallible as OpenClError;

/// Any error of restride. Those of every other crate convert to it with `?`.
///
/// A cause has one variant however it arose: a layout error inside a copy is a
/// [`Layout`](Self::Layout), and running out of host memory is always an [`Alloc`](Self::Alloc).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    DType(#[from] DTypeError),
    #[error(transparent)]
    Alloc(#[from] AllocError),
    #[error(transparent)]
    View(ViewError),
    #[error(transparent)]
    Copy(CopyError),
    #[error(transparent)]
    Dlpack(DlpackError),
    #[error(transparent)]
    OpenCl(OpenClError),
    #[error(transparent)]
    Cuda(CudaError),
    #[error("expected elements of type {expected}, got {actual}")]
    DTypeMismatch { expected: DType, actual: DType },
    #[error("expected shape {expected:?}, got {actual:?}")]
    ShapeMismatch { expected: Vec<usize>, actual: Vec<usize> },
    #[error("item {index} of the list has the shape {actual:?}, which does not fit {expected:?}")]
    PartMismatch { index: usize, expected: Vec<usize>, actual: Vec<usize> },
    #[error("expected a tensor on {expected}, got one on {actual}")]
    DeviceMismatch { expected: String, actual: String },
    #[error("unknown device {name:?}: expected cpu, opencl, opencl:N, cuda or cuda:N")]
    UnknownDevice { name: String },
    #[error("this build has no OpenCL: turn on the `opencl` feature")]
    NoOpenCl,
    #[error("this build has no CUDA: turn on the `cuda` feature")]
    NoCuda,
    #[error("the tensor is read-only")]
    ReadOnly,
    #[error("there are no tensors to join")]
    NothingToJoin,
    #[error("indices must be integers, not {dtype}")]
    NotIndices { dtype: DType },
    #[error("axis {axis} is empty, so it has no edge to pad with")]
    NoEdge { axis: usize },
    #[error("{}: {cause}", path.display())]
    File { path: std::path::PathBuf, cause: std::io::Error },
    #[error("cancelled")]
    Cancelled,
    #[error("a budget of {budget} bytes is too small: to read and write one chunk takes {needed}")]
    Budget { budget: usize, needed: usize },
    #[error("cannot convert elements of {from} to {to}")]
    Opaque { from: String, to: String },
    #[error("cannot count from {start} to {stop} in steps of {step}")]
    BadRange { start: String, stop: String, step: String },
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Layout(error) => error.into(),
            error => Self::View(error),
        }
    }
}

impl From<DlpackError> for Error {
    fn from(error: DlpackError) -> Self {
        match error {
            DlpackError::Layout(error) => error.into(),
            error => Self::Dlpack(error),
        }
    }
}

impl From<CopyError> for Error {
    fn from(error: CopyError) -> Self {
        match error {
            CopyError::Layout(error) => error.into(),
            CopyError::View(error) => error.into(),
            CopyError::DType(error) => error.into(),
            CopyError::DTypeMismatch { expected, actual } => {
                Self::DTypeMismatch { expected, actual }
            }
            CopyError::OutOfMemory { bytes } => AllocError::new(bytes).into(),
            error => lift(error),
        }
    }
}

pub(crate) fn check_shape(expected: &[usize], actual: &[usize]) -> Result<(), Error> {
    if expected == actual {
        Ok(())
    } else {
        Err(Error::ShapeMismatch { expected: expected.into(), actual: actual.into() })
    }
}

/// Checks the shape of the item of a list that has this index.
pub(crate) fn check_part(index: usize, expected: &[usize], actual: &[usize]) -> Result<(), Error> {
    if expected == actual {
        Ok(())
    } else {
        Err(Error::PartMismatch { index, expected: expected.into(), actual: actual.into() })
    }
}

pub(crate) fn check_dtype(expected: DType, actual: DType) -> Result<(), Error> {
    if expected == actual { Ok(()) } else { Err(Error::DTypeMismatch { expected, actual }) }
}

/// An error of the copy engine that is not one of another crate's, unless it is a device's.
fn lift(error: CopyError) -> Error {
    match error {
        #[cfg(feature = "opencl")]
        CopyError::OpenCl(error) => Error::OpenCl(error),
        #[cfg(feature = "cuda")]
        CopyError::Cuda(error) => Error::Cuda(error),
        error => Error::Copy(error),
    }
}
