//! The start of a file: a length, and then JSON that says where each tensor lies in the rest.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use restride_dtype::{DType, Kind};
use restride_layout::Layout;
use serde::{Deserialize, Serialize};

use crate::memory::byte_len;
use crate::{Error, Result};

const TYPES: [(DType, &str); 20] = [
    (DType::Bool, "BOOL"),
    (DType::U8, "U8"),
    (DType::U16, "U16"),
    (DType::U32, "U32"),
    (DType::U64, "U64"),
    (DType::I8, "I8"),
    (DType::I16, "I16"),
    (DType::I32, "I32"),
    (DType::I64, "I64"),
    (DType::F16, "F16"),
    (DType::Bf16, "BF16"),
    (DType::F32, "F32"),
    (DType::F64, "F64"),
    (DType::Complex64, "C64"),
    (DType::F8E4M3Fn, "F8_E4M3"),
    (DType::F8E4M3Fnuz, "F8_E4M3FNUZ"),
    (DType::F8E5M2, "F8_E5M2"),
    (DType::F8E5M2Fnuz, "F8_E5M2FNUZ"),
    (DType::F8E8M0Fnu, "F8_E8M0"),
    (DType::F4E2M1FnX2, "F4"),
];

/// The key for the metadata, which no tensor may be called.
const METADATA: &str = "__metadata__";
/// The format's limit on the JSON, in bytes.
const LONGEST: usize = 100_000_000;

pub fn in_file(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

pub fn invalid(path: &Path, message: impl ToString) -> Error {
    in_file(path)(io::Error::new(ErrorKind::InvalidData, message.to_string()))
}

/// What the header says of a tensor. Its shape counts values, of which a float4 element holds two.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    dtype: String,
    shape: Vec<usize>,
    /// From the end of the header.
    pub data_offsets: [usize; 2],
}

impl Entry {
    /// A tensor that lies at `start`. `None` if the format cannot hold it.
    pub fn new(name: &str, layout: &Layout, dtype: DType, start: usize) -> Option<Self> {
        let stored = TYPES.iter().find(|pair| pair.0 == dtype && name != METADATA)?.1;
        let mut shape = layout.shape().to_vec();
        if dtype.kind() == Kind::Float4 {
            *shape.last_mut()? *= 2;
        }
        let end = start.checked_add(byte_len(layout, dtype).ok()?)?;
        Some(Self { dtype: stored.into(), shape, data_offsets: [start, end] })
    }

    /// The type and the shape of the elements, or why restride has none for them.
    pub fn elements(&self) -> Result<(DType, Vec<usize>), String> {
        let known = TYPES.iter().find(|pair| pair.1 == self.dtype);
        let dtype = known.ok_or_else(|| format!("has the unsupported type {}", self.dtype))?.0;
        let mut shape = self.shape.clone();
        if dtype.kind() == Kind::Float4 {
            let len = shape.last_mut().filter(|len| len.is_multiple_of(2));
            *len.ok_or_else(|| format!("has F4 values that do not pair up: {:?}", self.shape))? /=
                2;
        }
        Ok((dtype, shape))
    }
}

#[derive(Debug, Default)]
pub struct Header {
    pub entries: BTreeMap<String, Entry>,
    pub metadata: BTreeMap<String, String>,
}

impl Header {
    /// The header of a whole file, and its length in bytes. The tensors fill the rest exactly.
    pub fn read(file: &[u8]) -> Result<(Self, usize), String> {
        let cut_off = || format!("the header does not fit in the file's {} bytes", file.len());
        let (len, rest) = file.split_first_chunk().ok_or_else(cut_off)?;
        let len = usize::try_from(u64::from_le_bytes(*len)).unwrap_or(usize::MAX);
        check_len(len).map_err(|why| format!("this is not a safetensors file, or {why}"))?;
        let (json, data) = rest.split_at_checked(len).ok_or_else(cut_off)?;
        let items: BTreeMap<String, &serde_json::value::RawValue> =
            serde_json::from_slice(json).map_err(|error| format!("invalid header: {error}"))?;

        let mut header = Self::default();
        for (name, item) in items {
            let bad = |error| format!("invalid header for {name}: {error}");
            if name == METADATA {
                let metadata: Option<_> = serde_json::from_str(item.get()).map_err(bad)?;
                header.metadata = metadata.unwrap_or_default();
            } else {
                let entry = serde_json::from_str(item.get()).map_err(bad)?;
                header.entries.insert(name, entry);
            }
        }
        header.check_covers(data.len())?;
        Ok((header, 8 + len))
    }

    fn check_covers(&self, len: usize) -> Result<(), String> {
        let mut places =
            Vec::from_iter(self.entries.iter().map(|(name, e)| (e.data_offsets, name)));
        places.sort();
        let mut reached = 0;
        for ([start, end], name) in places {
            if start != reached || end < start {
                return Err(format!(
                    "{name} lies at {start}..{end}, and should start at {reached}"
                ));
            }
            reached = end;
        }
        if reached == len {
            Ok(())
        } else {
            Err(format!("the header describes {reached} bytes of data, but the file has {len}"))
        }
    }

    /// The header as it is stored, padded so that the data is aligned.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let entries =
            self.entries.iter().map(|(name, entry)| (name.clone(), serde_json::json!(entry)));
        let mut items = serde_json::Map::from_iter(entries);
        if !self.metadata.is_empty() {
            items.insert(METADATA.into(), serde_json::json!(self.metadata));
        }
        let mut json = serde_json::Value::from(items).to_string().into_bytes();
        json.resize(json.len().next_multiple_of(8), b' ');
        check_len(json.len())?;
        Ok([&(json.len() as u64).to_le_bytes()[..], &json].concat())
    }
}

fn check_len(len: usize) -> Result<(), String> {
    if len <= LONGEST {
        Ok(())
    } else {
        Err(format!("its header of {len} bytes is over the format's limit of {LONGEST}"))
    }
}
