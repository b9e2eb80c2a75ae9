//! Mapping a file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use restride_tensor::storage::Buffer;
use restride_tensor::{DynTensor, Error, Result};

use super::header::{Header, TensorInfo};
use crate::disk::errors::{in_file, invalid};
use crate::disk::headroom::check_headroom;
use crate::disk::input::open_regular;

struct SharedMap(Arc<Mmap>, Range<usize>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

/// The contents of a mapped file. [`Reader`](super::Reader) is the safe way, which copies.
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
    /// ```
    /// use restride_files::safetensors::Archive;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// // SAFETY: nothing changes the file while it is mapped.
    /// let archive = unsafe { Archive::open(&path) }?;
    /// assert_eq!(archive.get("w").unwrap().to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, or is cut off or invalid.
    ///
    /// # Safety
    /// Nobody may change or shorten the file while any of its tensors lives. Saving over it is
    /// safe, as that makes a new file, but Windows refuses it.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = open_regular(path).map_err(in_file(path))?;
        // SAFETY: B1, as the caller keeps the file's bytes as they are.
        let map = Arc::new(unsafe { Mmap::map(&file) }.map_err(in_file(path))?);
        let Header { tensors: stored, unsupported, metadata } =
            Header::read(&map[..], map.len() as u64, path)?;

        let mut tensors = BTreeMap::new();
        for (name, TensorInfo { layout, dtype, bytes, .. }) in stored {
            check_headroom(0)?;
            let bytes = SharedMap(map.clone(), bytes.start as usize..bytes.end as usize);
            tensors.insert(name, DynTensor::from_buffer(Buffer::from_owner(bytes), layout, dtype)?);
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
