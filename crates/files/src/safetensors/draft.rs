//! Writing a file, one tensor at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::ErrorKind::Interrupted;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use restride_tensor::dtype::DType;
use restride_tensor::layout::{Layout, LayoutOps};
use restride_tensor::{DynView, Error, Result, TensorOps};

use super::entry::Entry;
use super::header::{METADATA, write_header};
use crate::disk::cancel::Cancel;
use crate::disk::errors::{in_file, invalid};
use crate::disk::headroom::{check_headroom, try_push};
use crate::disk::replacement::Replacement;

/// The most bytes that are converted before they are written, so that they are still in the cache.
const PIECE: usize = 2 << 20;
/// The most scratch that the copy engine allocates on one thread.
const COPY_SCRATCH: usize = 1 << 20;
/// A sync cannot be cancelled, so a write that can be leaves no more than this for one to do.
const MOST_UNSYNCED: u64 = 32 << 20;

/// A file whose tensors are declared first, and can then be made and written one at a time.
///
/// It appears whole, when it is finished, or not at all. On Linux it has no name until then, so a
/// process that is killed leaves nothing behind. A file that it replaces passes on its mode, and a
/// symbolic link is followed. [`Writer`](super::Writer) is simpler, for tensors that exist already.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    output: Replacement,
    data_start: u64,
    /// The tensors yet to be written.
    awaited: BTreeMap<String, Entry>,
    unsynced: u64,
}

impl Draft {
    /// Starts a file of tensors with these names, shapes and types.
    ///
    /// ```
    /// use restride_files::safetensors::Draft;
    /// use restride_files::tensor::Tensor;
    /// use restride_files::tensor::dtype::DType;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let names = ["first", "second"];
    /// let declared = names.map(|name| (name, &[1000][..], DType::F16));
    /// let mut draft = Draft::create(&path, declared, &Default::default())?;
    /// for name in names {
    ///     draft.write(name, &Tensor::full([1000], 0.5f32)?)?; // only one is in memory
    /// }
    /// assert!(!path.exists());
    /// draft.finish()?;
    /// assert!(path.exists());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a name is repeated, a type cannot be stored, the header would be over the format's 100 MB,
    /// the path is a folder, a pipe or a device, or the file cannot be written.
    pub fn create<'a>(
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (&'a str, &'a [usize], DType)>,
        metadata: &BTreeMap<String, String>,
    ) -> Result<Self> {
        Self::start(path.as_ref(), Replacement::create, tensors, metadata)
    }

    /// `open` makes the file, once the tensors have been checked. Errors name `path`.
    pub(crate) fn start<'a>(
        path: &Path,
        open: impl FnOnce(&Path) -> std::io::Result<Replacement>,
        tensors: impl IntoIterator<Item = (&'a str, &'a [usize], DType)>,
        metadata: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut declared = Vec::new();
        tensors.into_iter().try_for_each(|tensor| try_push(&mut declared, tensor))?;
        // Widest first, which keeps every tensor aligned.
        declared.sort_unstable_by_key(|&(name, _, dtype)| (Reverse(dtype.size()), name));

        let mut awaited = BTreeMap::new();
        let mut end = 0;
        for (name, shape, dtype) in declared {
            check_headroom(name.len())?;
            let entry = Entry::new(&Layout::row_major(shape)?, dtype, end);
            let Some(entry) = entry.filter(|_| name != METADATA) else {
                let message = format!("cannot store {name}, a {dtype} tensor of shape {shape:?}");
                return Err(invalid(path, message));
            };
            end = entry.data_offsets[1];
            if awaited.insert(name.into(), entry).is_some() {
                return Err(invalid(path, format!("two tensors are called {name}")));
            }
        }
        check_headroom(0)?;
        let output = open(path).map_err(in_file(path))?;
        let data_start = write_header(output.file(), &awaited, metadata).map_err(in_file(path))?;
        Ok(Self { path: path.into(), output, data_start, awaited, unsynced: data_start })
    }

    /// Writes a tensor, in any order, converting it to its declared type by the plain rules.
    ///
    /// # Errors
    /// If no such tensor is awaited, its shape is not as declared, the rules forbid the pair of
    /// types, or the file cannot be written.
    pub fn write(&mut self, name: &str, tensor: &impl TensorOps) -> Result<()> {
        self.write_view(name, tensor.as_dyn(), &mut Cancel::never())
    }

    fn write_view(&mut self, name: &str, src: DynView<'_>, cancel: &mut Cancel<'_>) -> Result<()> {
        let Some(entry) = self.awaited.get(name) else {
            let message = format!("{name} was not declared, or is written already");
            return Err(invalid(&self.path, message));
        };
        let (dtype, shape) = entry.elements().expect("the entry was made from a type of ours");
        if shape != src.shape() {
            return Err(Error::ShapeMismatch { expected: shape, actual: src.shape().into() });
        }
        self.write_at(entry.data_offsets[0], src, dtype, cancel)?;
        self.awaited.remove(name);
        Ok(())
    }

    /// Writes the next few elements of an awaited tensor, which have its type.
    pub(crate) fn append(&mut self, name: &str, part: DynView<'_>) -> Result<()> {
        let [next, end] = &mut self.awaited.get_mut(name).expect("it was declared").data_offsets;
        let start = *next;
        *next += (part.len() * part.dtype().size()) as u64;
        assert!(next <= end, "{name} is longer than was declared");
        if next == end {
            self.awaited.remove(name);
        }
        let dtype = part.dtype();
        self.write_at(start, part, dtype, &mut Cancel::never())
    }

    /// The whole file, on the disk but not yet in its place.
    pub(crate) fn into_synced(self) -> Result<Replacement> {
        self.sync(&mut Cancel::never()).map(|()| self.output)
    }

    fn write_at(
        &mut self,
        offset: u64,
        src: DynView<'_>,
        dtype: DType,
        cancel: &mut Cancel<'_>,
    ) -> Result<()> {
        let mut file = self.output.file();
        file.seek(SeekFrom::Start(self.data_start + offset)).map_err(in_file(&self.path))?;
        let mut write = |bytes: &[u8]| {
            cancel.poll()?;
            file.write_all(bytes)?;
            self.unsynced += bytes.len() as u64;
            if cancel.is_possible() && self.unsynced >= MOST_UNSYNCED {
                file.sync_data()?;
                self.unsynced = 0;
            }
            Ok(())
        };
        in_pieces(src, dtype, &mut |bytes| write(bytes).map_err(in_file(&self.path)))
    }

    /// Waits until the file is on the disk, and only then puts it in the place of any other.
    ///
    /// # Errors
    /// If a tensor has not been written, or the file cannot be.
    pub fn finish(self) -> Result<()> {
        self.finish_with([], &mut Cancel::never())
    }

    /// Writes the tensors that are still awaited and finishes, unless it is cancelled first.
    ///
    /// `cancel` is always asked once more just before any old file is replaced.
    ///
    /// # Errors
    /// As for [`write`](Self::write) and [`finish`](Self::finish), and if it is cancelled.
    pub fn finish_with<'a>(
        mut self,
        tensors: impl IntoIterator<Item = (&'a str, DynView<'a>)>,
        cancel: &mut Cancel<'_>,
    ) -> Result<()> {
        let written = (tensors.into_iter())
            .try_for_each(|(name, view)| self.write_view(name, view, cancel))
            .and_then(|()| self.sync(cancel));
        match written {
            Ok(()) => self.output.commit().map_err(in_file(&self.path)),
            Err(error) => {
                if matches!(&error, Error::File { cause, .. } if cause.kind() == Interrupted) {
                    self.output.discard_in_background();
                }
                Err(error)
            }
        }
    }

    fn sync(&self, cancel: &mut Cancel<'_>) -> Result<()> {
        if let Some(name) = self.awaited.keys().next() {
            return Err(invalid(&self.path, format!("{name} was declared, but not written")));
        }
        self.output.file().sync_all().and_then(|()| cancel.ask()).map_err(in_file(&self.path))
    }
}

fn in_pieces(
    src: DynView<'_>,
    dtype: DType,
    write: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    match src.shape().iter().position(|&len| len > 1).filter(|_| src.len() > PIECE / dtype.size()) {
        Some(axis) => {
            let half = src.shape()[axis] / 2;
            in_pieces(src.clone().slice_axis(axis, ..half)?, dtype, write)?;
            in_pieces(src.slice_axis(axis, half..)?, dtype, write)
        }
        None => {
            check_headroom(src.len() * dtype.size() + COPY_SCRATCH)?;
            write(src.to_le_bytes(dtype)?.view().as_slice().expect("the bytes are contiguous"))
        }
    }
}
