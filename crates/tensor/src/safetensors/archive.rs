//! Reading a file where it lies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use restride_layout::Layout;
use restride_storage::Buffer;

use super::header::{Header, in_file, invalid};
use crate::memory::byte_len;
use crate::{DynTensor, Error, Result};

struct SharedMap(Arc<Mmap>, Range<usize>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

/// The contents of a mapped file.
#[derive(Clone, Debug)]
pub struct Archive {
    path: PathBuf,
    tensors: BTreeMap<String, DynTensor>,
    /// Why each of the others cannot be opened.
    unsupported: BTreeMap<String, String>,
    metadata: BTreeMap<String, String>,
}

impl Archive {
    /// Maps a file. Its tensors are read-only, and each keeps the map alive.
    ///
    /// A tensor of a type that restride lacks is left out, and is [`unsupported`](Self::unsupported).
    ///
    /// # Errors
    /// If the file cannot be read, or is cut off or invalid.
    ///
    /// # Safety
    /// Nobody may change or shorten the file while any of its tensors lives. Saving over it is
    /// safe, as that makes a new file, but Windows refuses it.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = std::fs::File::open(path).map_err(in_file(path))?;
        // SAFETY: the caller's contract.
        let map = Arc::new(unsafe { Mmap::map(&file) }.map_err(in_file(path))?);
        let (Header { entries, metadata }, skipped) =
            Header::read(&map).map_err(|why| invalid(path, why))?;

        let mut tensors = BTreeMap::new();
        let mut unsupported = BTreeMap::new();
        for (name, entry) in entries {
            let (dtype, shape) = match entry.elements() {
                Ok(elements) => elements,
                Err(why) => {
                    unsupported.insert(name, why);
                    continue;
                }
            };
            let [start, end] = entry.data_offsets.map(|offset| skipped + offset);
            let layout =
                Layout::row_major(&shape).map_err(|why| invalid(path, format!("{name}: {why}")))?;
            if byte_len(&layout, dtype).ok() != Some(end - start) {
                let len = end - start;
                return Err(invalid(
                    path,
                    format!("{name}, {dtype} {shape:?}, is not {len} bytes"),
                ));
            }
            let buffer = Buffer::from_owner(SharedMap(map.clone(), start..end));
            tensors.insert(name, DynTensor::from_buffer(buffer, layout, dtype)?);
        }
        Ok(Self { path: path.into(), tensors, unsupported, metadata })
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Option<&DynTensor> {
        self.tensors.get(name)
    }

    /// Every tensor with its name, in order of the names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &DynTensor)> {
        self.tensors.iter().map(|(name, tensor)| (&name[..], tensor))
    }

    /// The name of each tensor that was left out, and the error that says why.
    pub fn unsupported(&self) -> impl ExactSizeIterator<Item = (&str, Error)> {
        let error = |name, why| invalid(&self.path, format!("{name} {why}"));
        self.unsupported.iter().map(move |(name, why)| (&name[..], error(name, why)))
    }

    /// The free-form text that the file carries.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }
}
