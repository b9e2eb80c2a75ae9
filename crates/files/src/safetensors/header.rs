//! The start of a file: a length, and then JSON that says where each tensor lies in the rest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use restride_tensor::Result;
use restride_tensor::dtype::DType;
use restride_tensor::layout::Layout;
use serde::ser::{SerializeMap, Serializer};

use super::entry::{Entry, byte_len};
use super::json::{for_each_member, parse};
use crate::disk::errors::{in_file, invalid};
use crate::disk::headroom::{check_headroom, try_push, try_with_capacity};

/// The key for the metadata, which no tensor may be called.
pub const METADATA: &str = "__metadata__";
/// The format's limit on the JSON, in bytes.
pub const LONGEST: u64 = 100_000_000;
/// The bytes that hold the length of the JSON.
const PREFIX: u64 = 8;

/// What is known of a stored tensor without reading it.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    pub(super) layout: Layout,
    pub(super) dtype: DType,
    /// From the start of the file.
    pub(super) bytes: Range<u64>,
    pub(super) shard: usize,
}

impl TensorInfo {
    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of the elements, in bytes.
    pub fn byte_len(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    /// Which of the reader's [`shards`](super::Reader::shards) holds it.
    pub fn shard(&self) -> usize {
        self.shard
    }
}

#[derive(Debug, Default)]
pub struct Header {
    pub tensors: BTreeMap<String, TensorInfo>,
    /// Why restride cannot open each of the other tensors.
    pub unsupported: BTreeMap<String, String>,
    pub metadata: BTreeMap<String, String>,
}

impl Header {
    /// Reads the header of a file of `file_len` bytes. The tensors must fill the rest exactly.
    pub fn read(file: impl Read, file_len: u64, path: &Path) -> Result<Self> {
        let json = read_json(file, file_len, path)?;
        let mut header = Self::default();
        let mut entries = BTreeMap::new();
        for_each_member(&json, path, "header", |name, value| {
            if name != METADATA {
                let entry = parse(value, path, format_args!("header for {name}"))?;
                entries.insert(name, entry);
            } else if value.get() != "null" {
                for_each_member(value.get().as_bytes(), path, METADATA, |key, text| {
                    header.metadata.insert(key, parse(text, path, METADATA)?);
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        let data_start = PREFIX + json.len() as u64;
        drop(json);

        check_covers(&entries, file_len - data_start, path)?;
        for (name, entry) in entries {
            check_headroom(entry.heap_bytes())?;
            header.insert(name, &entry, data_start, path)?;
        }
        Ok(header)
    }

    fn insert(&mut self, name: String, entry: &Entry, data_start: u64, path: &Path) -> Result<()> {
        let (dtype, shape) = match entry.elements() {
            Ok(elements) => elements,
            Err(why) => {
                self.unsupported.insert(name, why);
                return Ok(());
            }
        };
        let layout =
            Layout::row_major(&shape).map_err(|why| invalid(path, format!("{name}: {why}")))?;
        let [start, end] = entry.data_offsets.map(|offset| data_start + offset);
        let len = end - start;
        if byte_len(&layout, dtype) != Some(len) {
            return Err(invalid(path, format!("{name}, {dtype} {shape:?}, is not {len} bytes")));
        }
        self.tensors.insert(name, TensorInfo { layout, dtype, bytes: start..end, shard: 0 });
        Ok(())
    }
}

fn read_json(mut file: impl Read, file_len: u64, path: &Path) -> Result<Vec<u8>> {
    let cut_off =
        || invalid(path, format!("the header does not fit in the file's {file_len} bytes"));
    let rest = file_len.checked_sub(PREFIX).ok_or_else(cut_off)?;
    let mut prefix = [0; PREFIX as usize];
    file.read_exact(&mut prefix).map_err(in_file(path))?;
    let len = u64::from_le_bytes(prefix);
    check_len(len)
        .map_err(|why| invalid(path, format!("this is not a safetensors file, or {why}")))?;
    if len > rest {
        return Err(cut_off());
    }
    let mut json = try_with_capacity(len as usize)?;
    json.resize(len as usize, 0);
    file.read_exact(&mut json).map_err(in_file(path))?;
    Ok(json)
}

/// Checks that the tensors fill `len` bytes, with no gap and no overlap.
fn check_covers(entries: &BTreeMap<String, Entry>, len: u64, path: &Path) -> Result<()> {
    let mut places = Vec::new();
    entries
        .iter()
        .try_for_each(|(name, entry)| try_push(&mut places, (entry.data_offsets, name)))?;
    places.sort_unstable();
    let mut reached = 0;
    for ([start, end], name) in places {
        if start != reached || end < start {
            let message = format!("{name} lies at {start}..{end}, and should start at {reached}");
            return Err(invalid(path, message));
        }
        reached = end;
    }
    if reached != len {
        let message =
            format!("the header describes {reached} bytes of data, but the file has {len}");
        return Err(invalid(path, message));
    }
    Ok(())
}

/// Writes the header of a new file, padded so that the data is aligned. Returns where that starts.
pub fn write_header(
    file: &File,
    entries: &BTreeMap<String, Entry>,
    metadata: &BTreeMap<String, String>,
) -> io::Result<u64> {
    let mut file = BufWriter::new(file);
    file.write_all(&[0; PREFIX as usize])?;
    let mut serializer = serde_json::Serializer::new(&mut file);
    let mut object = serializer.serialize_map(None)?;
    if !metadata.is_empty() {
        object.serialize_entry(METADATA, metadata)?;
    }
    entries.iter().try_for_each(|(name, entry)| object.serialize_entry(name, entry))?;
    object.end()?;

    let json_end = file.stream_position()?;
    let data_start = json_end.next_multiple_of(8);
    let len = data_start - PREFIX;
    check_len(len).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?;
    file.write_all(&[b' '; 8][..(data_start - json_end) as usize])?;
    file.rewind()?;
    file.write_all(&len.to_le_bytes())?;
    file.flush()?;
    Ok(data_start)
}

fn check_len(len: u64) -> Result<(), String> {
    if len <= LONGEST {
        Ok(())
    } else {
        Err(format!("its header of {len} bytes is over the format's limit of {LONGEST}"))
    }
}
