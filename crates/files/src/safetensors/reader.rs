//! Reading tensors into memory of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use restride_tensor::layout::LayoutOps;
use restride_tensor::storage::Buffer;
use restride_tensor::{DynTensor, Error, Result};

use super::header::{Header, TensorInfo};
use super::index::{find_model, is_index, read_weight_map};
use crate::disk::cancel::Cancel;
use crate::disk::errors::{in_file, invalid};
use crate::disk::headroom::{check_headroom, try_push, try_with_capacity};
use crate::disk::input::Input;

/// The most bytes that a thread reads at a time.
const PIECE: usize = 2 << 20;
/// Fewer bytes than this do not repay the start of a thread.
const BYTES_PER_THREAD: usize = 8 << 20;
const THREAD_STACK: usize = 256 << 10;

#[derive(Debug)]
struct Shard {
    input: Input,
    metadata: BTreeMap<String, String>,
}

/// An open file or sharded model, whose tensors are read when they are asked for.
///
/// Each tensor is a writable copy, which nothing that later happens to the file can harm. If the
/// file's size or times show that it has changed since it was opened, a read is an error.
#[derive(Debug)]
pub struct Reader {
    path: Box<Path>,
    shards: Vec<Shard>,
    tensors: BTreeMap<String, TensorInfo>,
    /// The shard of each of the other tensors, and why restride cannot open it.
    unsupported: BTreeMap<String, (usize, String)>,
}

impl Reader {
    /// Opens one file, and reads its header.
    ///
    /// A tensor of a type that restride lacks is left out, and is [`unsupported`](Self::unsupported).
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// assert_eq!(Reader::open(&path)?.read("w")?.to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the path is not a regular file, or the file cannot be read, or is cut off or invalid.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut reader = Self::empty(path.as_ref())?;
        reader.add_shard(path.as_ref())?;
        Ok(reader)
    }

    /// Opens a file, the `.json` index of a sharded model, or a folder that has either.
    ///
    /// In a folder it takes `model.safetensors`, `model.safetensors.index.json`, the only index or
    /// the only safetensors file: the first of those that it finds.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// assert!(Reader::open_model(path.parent().unwrap())?.get("w").is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`open`](Self::open), and if a folder has no model or several, or an index does not
    /// agree with its shards.
    pub fn open_model(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        check_headroom(0)?;
        let path = if path.is_dir() { &find_model(path)? } else { path };
        if !is_index(path) {
            return Self::open(path);
        }
        let weight_map = read_weight_map(path)?;
        let mut reader = Self::empty(path)?;
        let mut files = BTreeSet::new();
        for file in weight_map.values() {
            check_headroom(0)?;
            files.insert(file);
        }
        files.into_iter().try_for_each(|file| reader.add_shard(&path.with_file_name(file)))?;
        match weight_map.iter().find(|(name, _)| !reader.has(name)) {
            Some((name, file)) => {
                Err(invalid(path, format!("the index lists {name}, which is not in {file:?}")))
            }
            None => Ok(reader),
        }
    }

    fn empty(path: &Path) -> Result<Self> {
        check_headroom(0)?;
        Ok(Self {
            path: path.into(),
            shards: Vec::new(),
            tensors: BTreeMap::new(),
            unsupported: BTreeMap::new(),
        })
    }

    fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name) || self.unsupported.contains_key(name)
    }

    fn add_shard(&mut self, path: &Path) -> Result<()> {
        let (input, header) = Input::open(path, |file, len| Header::read(file, len, path))?;
        let mut names = header.tensors.keys().chain(header.unsupported.keys());
        if let Some(name) = names.find(|name| self.has(name)) {
            return Err(invalid(path, format!("{name} is in two shards")));
        }
        let shard = self.shards.len();
        for (name, info) in header.tensors {
            check_headroom(0)?;
            self.tensors.insert(name, TensorInfo { shard, ..info });
        }
        for (name, why) in header.unsupported {
            check_headroom(0)?;
            self.unsupported.insert(name, (shard, why));
        }
        try_push(&mut self.shards, Shard { input, metadata: header.metadata })
    }

    /// The path and the free-form text of each file, in order of their names.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// assert_eq!(Reader::open(&path)?.shards().next().unwrap().0, path);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (&Path, &BTreeMap<String, String>)> {
        self.shards.iter().map(|shard| (&*shard.input.path, &shard.metadata))
    }

    /// The shape and type of the tensor of this name.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    /// use restride_files::tensor::dtype::DType;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// let reader = Reader::open(&path)?;
    /// let info = reader.get("w").unwrap();
    /// assert_eq!((info.shape(), info.dtype(), info.byte_len()), (&[2][..], DType::F32, 8));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get(&self, name: &str) -> Option<&TensorInfo> {
        self.tensors.get(name)
    }

    /// The name, shape and type of every tensor, in order of the names.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// assert!(Reader::open(&path)?.iter().map(|(name, _)| name).eq(["w"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &TensorInfo)> {
        self.tensors.iter().map(|(name, info)| (&name[..], info))
    }

    /// The name of each tensor that was left out, and the error that says why.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// for (name, why) in Reader::open(&path)?.unsupported() {
    ///     eprintln!("skipping {name}: {why}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn unsupported(&self) -> impl ExactSizeIterator<Item = (&str, Error)> {
        self.unsupported.keys().map(|name| (&name[..], self.why_missing(name)))
    }

    fn why_missing(&self, name: &str) -> Error {
        match self.unsupported.get(name) {
            Some((shard, why)) => invalid(&self.shards[*shard].input.path, format!("{name} {why}")),
            None => invalid(&self.path, format!("no tensor is called {name}")),
        }
    }

    /// Reads one tensor, on the calling thread.
    ///
    /// ```
    /// use restride_files::safetensors::Reader;
    /// use restride_files::tensor::dtype::DType;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// let reader = Reader::open(&path)?;
    /// assert_eq!(reader.read("w")?.dtype(), DType::F32);
    /// assert!(reader.read("missing").is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such tensor or no memory for it, or the file cannot be read or has changed.
    pub fn read(&self, name: &str) -> Result<DynTensor> {
        Ok(self.read_many(&[name], 1, &mut Cancel::never())?.remove(0))
    }

    /// The file or the index that was opened.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The index that was opened, if one was.
    pub(crate) fn index(&self) -> Option<&Path> {
        Some(self.path()).filter(|path| is_index(path))
    }

    /// Reads some indices of a tensor's first axis. A tensor of rank 0 is read whole.
    pub(crate) fn read_rows(&self, name: &str, rows: Range<usize>) -> Result<DynTensor> {
        let info = self.get(name).ok_or_else(|| self.why_missing(name))?;
        if info.layout.len() <= 1 && rows.len() == 1 {
            return self.read(name);
        }
        let layout = info.layout.clone().slice_axis(0, rows)?;
        let size = info.dtype.size();
        let mut buffer = Buffer::zeroed(layout.len() * size, None)?;
        let input = &self.shards[info.shard].input;
        let start = info.bytes.start + (layout.offset() * size) as u64;
        input.read_at(buffer.as_bytes_mut().expect("the buffer is new"), start)?;
        input.check_unchanged()?;
        DynTensor::from_buffer(buffer, layout.rebased(), info.dtype)
    }

    /// Reads tensors on up to `max_threads` threads, the caller's included.
    ///
    /// ```
    /// use restride_files::safetensors::{Cancel, Reader};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// let reader = Reader::open(&path)?;
    /// let names = Vec::from_iter(reader.iter().map(|(name, _)| name));
    /// assert_eq!(reader.read_many(&names, 4, &mut Cancel::never())?.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`read`](Self::read), and if it is cancelled.
    pub fn read_many(
        &self,
        names: &[impl AsRef<str>],
        max_threads: usize,
        cancel: &mut Cancel<'_>,
    ) -> Result<Vec<DynTensor>> {
        let mut buffers = try_with_capacity(names.len())?;
        let mut shards_read = try_with_capacity(self.shards.len())?;
        shards_read.resize(self.shards.len(), false);
        for name in names.iter().map(AsRef::as_ref) {
            cancel.poll().map_err(in_file(&self.path))?;
            let info = self.get(name).ok_or_else(|| self.why_missing(name))?;
            buffers.push((info, Buffer::zeroed(info.byte_len(), None)?));
            shards_read[info.shard] = true;
        }
        self.fill(&mut buffers, max_threads, cancel)?;
        for (shard, _) in self.shards.iter().zip(shards_read).filter(|(_, is_read)| *is_read) {
            shard.input.check_unchanged()?;
        }

        let mut tensors = try_with_capacity(buffers.len())?;
        for (info, buffer) in buffers {
            check_headroom(0)?;
            tensors.push(DynTensor::from_buffer(buffer, info.layout.clone(), info.dtype)?);
        }
        Ok(tensors)
    }

    fn fill(
        &self,
        buffers: &mut [(&TensorInfo, Buffer)],
        max_threads: usize,
        cancel: &mut Cancel<'_>,
    ) -> Result<()> {
        let total: usize = buffers.iter().map(|(_, buffer)| buffer.len()).sum();
        let helpers = (total / BYTES_PER_THREAD).min(max_threads).saturating_sub(1);
        check_headroom(helpers * 2 * THREAD_STACK)?;

        let pieces = buffers.iter_mut().flat_map(|(info, buffer)| {
            let input = &self.shards[info.shard].input;
            let bytes = buffer.as_bytes_mut().expect("the buffer is new");
            let offsets = info.bytes.clone().step_by(PIECE);
            bytes.chunks_mut(PIECE).zip(offsets).map(move |(piece, offset)| (input, piece, offset))
        });
        // The first error takes the place of the pieces that are left, which stops every thread.
        let queue = Mutex::new(Ok(pieces));
        let lock = || queue.lock().expect("no thread panics with the lock");
        let work = |cancel: &mut Cancel<'_>| {
            let next = || lock().as_mut().ok()?.next();
            let result = std::iter::from_fn(next).try_for_each(|(input, piece, offset)| {
                cancel.poll().map_err(in_file(&input.path))?;
                input.read_at(piece, offset)
            });
            if let Err(error) = result
                && let mut queue = lock()
                && queue.is_ok()
            {
                *queue = Err(error);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..helpers {
                let helper = std::thread::Builder::new().stack_size(THREAD_STACK);
                // If it cannot start, the other threads do its share.
                drop(helper.spawn_scoped(scope, || work(&mut Cancel::never())));
            }
            work(cancel);
        });
        queue.into_inner().expect("no thread panics with the lock").map(drop)
    }
}
