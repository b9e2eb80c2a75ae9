//! The serial form, version 1: `version`, `dtype`, `shape` and `data`.
//!
//! `data` holds the elements in row-major order, little-endian: as bytes, or as base64 in a format
//! that is human-readable. That keeps every bit, which decimal floats would not.

use ::serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use restride_dtype::{DType, Element};
use restride_layout::{Layout, LayoutOps};
use serde_bytes::{ByteBuf, Bytes};

use crate::{DynTensor, Result, Tensor, TensorOps};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor")]
struct Form<Data> {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    dtype: String,
    shape: Vec<usize>,
    data: Data,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "this restride reads tensors of version {VERSION}, not {other}"
        ))),
    }
}

impl Serialize for DynTensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.view().to_le_bytes(self.dtype).map_err(ser::Error::custom)?;
        let bytes = bytes.view().as_slice().expect("the bytes are contiguous");
        let version = VERSION;
        let dtype = self.dtype.name().into();
        let shape = self.shape().into();
        match serializer.is_human_readable() {
            true => {
                Form { version, dtype, shape, data: STANDARD.encode(bytes) }.serialize(serializer)
            }
            false => Form { version, dtype, shape, data: Bytes::new(bytes) }.serialize(serializer),
        }
    }
}

/// The shape is trusted with nothing until it has been checked against the data.
fn assemble(dtype: &str, shape: &[usize], data: Vec<u8>) -> Result<DynTensor> {
    let dtype = dtype.parse::<DType>()?;
    let len = data.len();
    let elements = DynTensor::from_vec(data, [len])?.reinterpret(dtype)?;
    Layout::row_major(shape)?.check_len(elements.len())?;
    elements.reshape(shape)?.to_tensor()
}

/// The tensor comes back on the host, in row-major order.
impl<'de> Deserialize<'de> for DynTensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tensor = if deserializer.is_human_readable() {
            let Form::<String> { dtype, shape, data, .. } = Form::deserialize(deserializer)?;
            assemble(&dtype, &shape, STANDARD.decode(data).map_err(de::Error::custom)?)
        } else {
            let Form::<ByteBuf> { dtype, shape, data, .. } = Form::deserialize(deserializer)?;
            assemble(&dtype, &shape, data.into_vec())
        };
        tensor.map_err(de::Error::custom)
    }
}

impl<T> Serialize for Tensor<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, T: Element> Deserialize<'de> for Tensor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DynTensor::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}
