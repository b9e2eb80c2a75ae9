//! One tensor's entry in a header, and the format's types.

use restride_tensor::dtype::{DType, Kind};
use restride_tensor::layout::Layout;
use safetensors::Dtype;
use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;
use serde::{Deserialize, Serialize};

const TYPES: [(DType, Dtype); 20] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::Bf16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
    (DType::F8E4M3Fn, Dtype::F8_E4M3),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0Fnu, Dtype::F8_E8M0),
    (DType::F4E2M1FnX2, Dtype::F4),
];

/// The bytes of a tensor, unless they are more than memory can hold.
pub fn byte_len(layout: &Layout, dtype: DType) -> Option<u64> {
    let bytes = layout.len().checked_mul(dtype.size())?;
    (bytes <= isize::MAX as usize).then_some(bytes as u64)
}

/// What the header says of a tensor. Its shape counts values, of which a float4 element holds two.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Text, so that a type which nobody knows yet spoils only its own tensor.
    dtype: String,
    shape: Vec<usize>,
    /// From the end of the header.
    pub data_offsets: [u64; 2],
}

impl Entry {
    /// A tensor that lies at `start`. `None` if the format cannot hold it.
    pub fn new(layout: &Layout, dtype: DType, start: u64) -> Option<Self> {
        let stored = TYPES.iter().find(|pair| pair.0 == dtype)?.1;
        let mut shape = layout.shape().to_vec();
        if dtype.kind() == Kind::Float4 {
            *shape.last_mut()? *= 2;
        }
        let end = start.checked_add(byte_len(layout, dtype)?)?;
        Some(Self { dtype: stored.to_string(), shape, data_offsets: [start, end] })
    }

    /// About how much memory a copy of the entry takes.
    pub fn heap_bytes(&self) -> usize {
        self.dtype.len() + size_of_val(&self.shape[..])
    }

    /// The type and the shape of the elements, or why restride has none for them.
    pub fn elements(&self) -> Result<(DType, Vec<usize>), String> {
        let stored: Result<_, NameError> =
            Dtype::deserialize(self.dtype.as_str().into_deserializer());
        let known = stored.ok().and_then(|stored| TYPES.iter().find(|pair| pair.1 == stored));
        let dtype = known.ok_or_else(|| format!("has the unsupported type {}", self.dtype))?.0;
        let mut shape = self.shape.clone();
        if dtype.kind() == Kind::Float4 {
            let len = shape.last_mut().filter(|len| len.is_multiple_of(2));
            let unpaired = || format!("has F4 values that do not pair up: {:?}", self.shape);
            *len.ok_or_else(unpaired)? /= 2;
        }
        Ok((dtype, shape))
    }
}
