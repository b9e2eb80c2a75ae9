#[cfg(feature = "convert")]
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
    #[cfg(feature = "convert")]
    #[error(transparent)]
    DType(#[from] DTypeError),
    #[cfg(feature = "opencl")]
    #[error(transparent)]
    OpenCl(#[from] restride_storage::opencl::OpenClError),
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(#[from] restride_storage::cuda::CudaError),
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: u128 },
    #[error("{elements} elements of {size} bytes are more than an address space holds")]
    TooLarge { elements: usize, size: usize },
    #[error(
        "indices must be native, and scattered values must have their destination's byte order"
    )]
    NotNative,
    #[error("a gather cannot check values: gather first, and convert the result")]
    ChecksValues,
    #[error("4-bit values come in pairs, but the last axis has length {len}")]
    Unpaired { len: usize },
    #[error("blocks of {block:?} do not cut the shape {shape:?}")]
    BadBlock { block: Vec<usize>, shape: Vec<usize> },
    #[error("the blocks need scales of shape {expected:?}, not {actual:?}")]
    ScalesShape { expected: Vec<usize>, actual: Vec<usize> },
    #[error("the value at index {index:?} is {value} as a float32, so its block has no scale")]
    NotFinite { index: Vec<usize>, value: f32 },
    #[error("{scales} scales and {biases} biases do not fit axis {axis} of length {len}")]
    ScaleCount { scales: usize, biases: usize, axis: usize, len: usize },
    #[error("this processor cannot run the {tier} tier")]
    UnavailableTier { tier: Tier },
    #[cfg(feature = "convert")]
    #[error("expected elements of type {expected}, got {actual}")]
    DTypeMismatch { expected: DType, actual: DType },
    #[cfg(feature = "convert")]
    #[error("the value {value} at index {index:?} would change as {to}")]
    ValueChanged { index: Vec<usize>, value: Value, to: DType },
    #[cfg(feature = "convert")]
    #[error(
        "the value {value} at index {index:?} is beyond 2^53, so scaling it in float64 would lose \
         digits: use a whole scale and bias, or cast it to float64 first"
    )]
    InexactScaling { index: Vec<usize>, value: Value },
    #[cfg(feature = "convert")]
    #[error("a scale and bias cannot be applied to {dtype}")]
    NotScalable { dtype: DType },
    #[cfg(feature = "convert")]
    #[error("{dtype} has no range to saturate to")]
    NoRange { dtype: DType },
    #[cfg(feature = "convert")]
    #[error(
        "blocks are stored as int8, int4, float4_e2m1fn_x2 or a float8 type with a mantissa, not \
         {dtype}. Bytes that hold int4 must be named as int4"
    )]
    NotQuantized { dtype: DType },
    #[cfg(feature = "convert")]
    #[error("scales are made as floats of 8, 16 or 32 bits, not {dtype}")]
    NotScales { dtype: DType },
    #[error("float8_e8m0fnu scales are not made for int4, or with zero points or a global scale")]
    PowerScales,
    #[cfg(feature = "convert")]
    #[error("a block that reaches {extent:e} is too large for {dtype} scales")]
    ScaleOverflow { extent: f32, dtype: DType },
    #[error("{value:e} is no global scale: it must be positive, and keep the scales in range")]
    BadGlobalScale { value: f32 },
    #[cfg(feature = "convert")]
    #[error("only integers have zero points, not {dtype}")]
    NoZeroPoints { dtype: DType },
    #[error("a device cannot {what}: move the tensors to the host")]
    HostOnly { what: &'static str },
    #[cfg(feature = "convert")]
    #[error(
        "scales must be floats, not {dtype}: view exponent bytes as float8_e8m0fnu, or cast \
         factors to float32"
    )]
    IntegerScales { dtype: DType },
}

impl From<ViewError> for CopyError {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Layout(error) => Self::Layout(error),
            error => Self::View(error),
        }
    }
}
