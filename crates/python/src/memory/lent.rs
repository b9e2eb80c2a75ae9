//! The bytes of a box of a chunked copy, as a `Tensor` that Python may keep.

use std::ptr::NonNull;

use pyo3::prelude::*;
use restride::chunked::BoxBytes;
use restride::prelude::*;
use restride::storage::Buffer;

use crate::memory::tensor::Tensor;

pub fn lent_bytes(bytes: &BoxBytes<'_>, writable: bool) -> PyResult<Tensor> {
    let len = bytes.len();
    let (start, owner) = bytes.lend();
    let start = NonNull::new(start).expect("a box has memory");
    // SAFETY: B1, as the owner keeps the bytes allocated, and they are initialised.
    let buffer = unsafe { Buffer::from_raw_parts(start, len, writable, owner) };
    let layout = Layout::row_major([len]).map_err(restride::Error::from)?;
    Tensor::new(DynTensor::from_buffer(buffer, layout, DType::U8)?)
}
