//! Mapping and saving `.safetensors` files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use ::safetensors::tensor::{Dtype, SafeTensors, TensorInfo};
use memmap2::Mmap;
use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps};
use restride_storage::Buffer;

use crate::memory::byte_len;
use crate::{DynTensor, DynView, Error, Result};

const TYPES: [(DType, Dtype); 19] = [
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
];

/// The header's key for the metadata, which no tensor may be called.
const METADATA: &str = "__metadata__";

fn in_file(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

fn invalid(path: &Path, message: impl ToString) -> Error {
    in_file(path)(io::Error::new(ErrorKind::InvalidData, message.to_string()))
}

struct SharedMap(Arc<Mmap>, std::ops::Range<usize>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

/// The contents of a mapped file.
#[derive(Clone, Debug)]
pub struct Archive {
    tensors: BTreeMap<String, DynTensor>,
    metadata: BTreeMap<String, String>,
}

impl Archive {
    /// Maps a file. Its tensors are read-only, and each keeps the map alive.
    ///
    /// # Errors
    /// If the file cannot be read, is cut off or invalid, or has a type that restride lacks.
    ///
    /// # Safety
    /// Nobody may change or shorten the file while any of its tensors lives.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller's contract.
        let map = Arc::new(
            std::fs::File::open(path)
                .and_then(|file| unsafe { Mmap::map(&file) })
                .map_err(in_file(path))?,
        );
        let (header_len, header) =
            SafeTensors::read_metadata(&map).map_err(|error| invalid(path, error))?;
        let tensor = |(name, info): (String, &TensorInfo)| {
            let dtype = TYPES.iter().find(|pair| pair.1 == info.dtype);
            let dtype = dtype
                .ok_or_else(|| {
                    invalid(path, format!("{name} has the unsupported type {}", info.dtype))
                })?
                .0;
            let [start, end] =
                [info.data_offsets.0, info.data_offsets.1].map(|offset| 8 + header_len + offset);
            let buffer = Buffer::from_owner(SharedMap(map.clone(), start..end));
            Ok((name, DynTensor::from_buffer(buffer, Layout::row_major(&info.shape)?, dtype)?))
        };
        let tensors = header.tensors().into_iter().map(tensor).collect::<Result<_>>()?;
        Ok(Self { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() })
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Option<&DynTensor> {
        self.tensors.get(name)
    }

    /// Every tensor with its name, in order of the names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &DynTensor)> {
        self.tensors.iter().map(|(name, tensor)| (&name[..], tensor))
    }

    /// The free-form text that the file carries.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }
}

/// Collects views, and saves them as one file, copying one at a time.
#[derive(Clone, Debug, Default)]
pub struct Writer<'a> {
    entries: BTreeMap<String, (DynView<'a>, DType)>,
    metadata: BTreeMap<String, String>,
}

impl<'a> Writer<'a> {
    /// A writer with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a view, to be converted to `dtype` by the plain rules. It replaces one of the same name.
    pub fn insert(&mut self, name: impl Into<String>, view: impl Into<DynView<'a>>, dtype: DType) {
        self.entries.insert(name.into(), (view.into(), dtype));
    }

    /// Adds free-form text.
    pub fn insert_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Writes the file. It appears whole or not at all, and an existing one is replaced only then.
    ///
    /// # Errors
    /// If a type cannot be stored or converted, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_progress(path, |_| {})
    }

    /// As [`save`](Self::save), calling `progress` with the name of each tensor that is written.
    ///
    /// # Errors
    /// As for [`save`](Self::save).
    pub fn save_with_progress(
        &self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(&str),
    ) -> Result<()> {
        let path = path.as_ref();
        // Widest first, which keeps every tensor aligned.
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, (_, dtype))| Reverse(dtype.size()));

        let (mut header, mut end) = (serde_json::Map::new(), 0usize);
        if !self.metadata.is_empty() {
            header.insert(METADATA.into(), serde_json::json!(self.metadata));
        }
        for &(name, (view, dtype)) in &entries {
            let stored = TYPES.iter().find(|pair| pair.0 == *dtype && name != METADATA);
            let stored = stored
                .ok_or_else(|| {
                    invalid(path, format!("cannot store a {dtype} tensor named {name}"))
                })?
                .1;
            let data_offsets = (end, end.saturating_add(byte_len(view.layout(), *dtype)?));
            header.insert(
                name.clone(),
                serde_json::json!(TensorInfo {
                    dtype: stored,
                    shape: view.shape().into(),
                    data_offsets
                }),
            );
            end = data_offsets.1;
        }
        let mut header = serde_json::Value::from(header).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');

        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::Builder::new()
            .make_in(folder, |name| std::fs::File::create_new(name))
            .map_err(in_file(path))?;
        file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())
            .map_err(in_file(path))?;
        for (name, (view, dtype)) in entries {
            let bytes = view.to_le_bytes(*dtype)?;
            file.write_all(bytes.view().as_slice().expect("the bytes are contiguous"))
                .map_err(in_file(path))?;
            progress(name);
        }
        file.persist(path).map(drop).map_err(|error| in_file(path)(error.error))
    }
}
