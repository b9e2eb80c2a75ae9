#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "safetensors")]
pub use restride_files::safetensors;
#[cfg(feature = "files")]
pub use restride_files::{Progress, chunked, model, npy};
pub use restride_tensor::copy::{
    ByteOrder, BytePlan, Conversion, CopyFrom, Encoding, InitFrom, Plan, Rounding, Stored, Tier,
    ToVec, Tuning, copy_bytes,
};
pub use restride_tensor::dtype::{Bool, Complex, DType, Element, Scalar, bf16, f16};
pub use restride_tensor::layout::{
    Layout, LayoutOps, Order, RepeatOps, SliceItem, SliceRange, s, shape,
};
pub use restride_tensor::view::{AsView, SplitOps, View, ViewMut};
pub use restride_tensor::*;

/// The types that most programs use, and the traits that give them their methods.
pub mod prelude {
    pub use crate::{
        Conversion, CopyFrom, DType, Device, DynTensor, InitFrom, Layout, LayoutOps, Order,
        RepeatOps, SplitOps, Tensor, TensorOps, ToVec, View, ViewMut, s, shape,
    };
}

/// The manual's Rust snippets, as tests. It lies outside the package, so only the checkout opts in.
#[cfg(all(doctest, restride_docs))]
mod docs {
    #[doc = include_str!("../../../README.md")]
    mod readme {}
    #[doc = include_str!("../../../docs/guide.md")]
    mod guide {}
    #[doc = include_str!("../../../docs/copy.md")]
    mod copy {}
    #[doc = include_str!("../../../docs/dlpack.md")]
    mod dlpack {}
    #[cfg(all(feature = "cuda", feature = "opencl"))]
    #[doc = include_str!("../../../docs/devices.md")]
    mod devices {}
}
