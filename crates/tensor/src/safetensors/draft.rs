//! Writing a file, one tensor at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps};
use tempfile::NamedTempFile;

use super::header::{Entry, Header, in_file, invalid};
use crate::error::check_shape;
use crate::{DynView, Result, TensorOps};

/// The most bytes that are converted before they are written, so that they are still in the cache.
const PIECE: usize = 2 << 20;

/// A file whose tensors are declared first, and can then be made and written one at a time.
///
/// It appears whole, when it is finished, or not at all. [`Writer`](super::Writer) is simpler, for
/// tensors that exist already.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
    /// The tensors yet to be written, and where each goes.
    awaited: BTreeMap<String, (Vec<usize>, DType, u64)>,
}

impl Draft {
    /// Starts a file of tensors with these names, shapes and types.
    ///
    /// # Errors
    /// If a name is repeated, a type cannot be stored, the header would be over the format's 100 MB,
    /// or the file cannot be written.
    pub fn create<'a>(
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (&'a str, &'a [usize], DType)>,
        metadata: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let path = path.as_ref();
        // Widest first, which keeps every tensor aligned.
        let mut tensors = Vec::from_iter(tensors);
        tensors.sort_by_key(|&(name, _, dtype)| (Reverse(dtype.size()), name));

        let mut header = Header { metadata: metadata.clone(), ..Header::default() };
        let mut end = 0;
        for &(name, shape, dtype) in &tensors {
            let entry =
                Entry::new(name, &Layout::row_major(shape)?, dtype, end).ok_or_else(|| {
                    invalid(
                        path,
                        format!("cannot store {name}, a {dtype} tensor of shape {shape:?}"),
                    )
                })?;
            end = entry.data_offsets[1];
            if header.entries.insert(name.into(), entry).is_some() {
                return Err(invalid(path, format!("two tensors are called {name}")));
            }
        }
        let bytes = header.to_bytes().map_err(|why| invalid(path, why))?;
        let place = |name| bytes.len() as u64 + header.entries[name].data_offsets[0] as u64;
        let awaited = tensors
            .iter()
            .map(|&(name, shape, dtype)| (name.into(), (shape.into(), dtype, place(name))));

        let folder = path.parent().unwrap_or(path);
        let file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name));
        let mut file = file.map_err(in_file(path))?;
        file.write_all(&bytes).map_err(in_file(path))?;
        Ok(Self { path: path.into(), file, awaited: awaited.collect() })
    }

    /// Writes a tensor, in any order, converting it to its declared type by the plain rules.
    ///
    /// # Errors
    /// If no such tensor is awaited, its shape is not as declared, the rules forbid the pair of
    /// types, or the file cannot be written.
    pub fn write(&mut self, name: &str, tensor: &impl TensorOps) -> Result<()> {
        let Some((shape, dtype, place)) = self.awaited.get(name) else {
            return Err(invalid(
                &self.path,
                format!("{name} was not declared, or is written already"),
            ));
        };
        let src = tensor.as_dyn();
        check_shape(shape, src.shape())?;
        let mut file = self.file.as_file();
        file.seek(SeekFrom::Start(*place)).map_err(in_file(&self.path))?;
        in_pieces(src, *dtype, &mut |bytes| file.write_all(bytes).map_err(in_file(&self.path)))?;
        self.awaited.remove(name);
        Ok(())
    }

    /// Waits until the file is on the disk, and only then puts it in the place of any other.
    ///
    /// # Errors
    /// If a tensor has not been written, or the file cannot be.
    pub fn finish(self) -> Result<()> {
        if let Some(name) = self.awaited.keys().next() {
            return Err(invalid(&self.path, format!("{name} was declared, but not written")));
        }
        self.file.as_file().sync_all().map_err(in_file(&self.path))?;
        self.file.persist(&self.path).map(drop).map_err(|error| in_file(&self.path)(error.error))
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
        None => write(src.to_le_bytes(dtype)?.view().as_slice().expect("the bytes are contiguous")),
    }
}
