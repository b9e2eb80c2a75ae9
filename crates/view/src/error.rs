use restride_layout::LayoutError;

/// Why a view could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum ViewError {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error("address {address:#x} is not aligned to {alignment} bytes")]
    Misaligned { address: usize, alignment: usize },
    #[error("shape {shape:?} with strides {strides:?} is not {wanted}")]
    Inexpressible {
        shape: alloc::vec::Vec<usize>,
        strides: alloc::vec::Vec<isize>,
        wanted: &'static str,
    },
}

#[cfg(any(feature = "image", feature = "ndarray"))]
impl ViewError {
    pub(crate) fn inexpressible(layout: &crate::Layout, wanted: &'static str) -> Self {
        Self::Inexpressible {
            shape: layout.shape().into(),
            strides: layout.strides().into(),
            wanted,
        }
    }
}
