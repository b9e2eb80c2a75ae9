//! NumPy's `.npy` files, as the ends of a [copy within a budget](crate::chunked).
//!
//! ```
//! use std::ops::ControlFlow::Continue;
//!
//! use restride_files::chunked::{Options, Plan};
//! use restride_files::npy::{Draft, Reader};
//! use restride_files::tensor::layout::Rearrangement;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("volume.npy");
//! # Draft::create(&path, &[2, 3, 4], "int16".parse()?)?.finish()?;
//! let mut input = Reader::open(&path)?;
//! let reversal = Rearrangement::new("z y x -> x y z", &[], input.shape())?;
//! let mut output = Draft::like(&path, reversal.shape(), &input)?;
//! let plan = Plan::new(input.description(), output.description(), &reversal, &Options::new(256 << 20))?;
//! plan.run(&mut input, &mut output, &mut |_, _| Continue(()))?;
//! output.finish()?; // only now is the input replaced
//!
//! assert_eq!(Reader::open(&path)?.shape(), [4, 3, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use npyz::{Endianness, NpyHeader, TypeChar};
use restride_tensor::Result;
use restride_tensor::copy::ByteOrder;
use restride_tensor::dtype::{DType, Kind};
use restride_tensor::layout::{Layout, Order};

use crate::chunked::{BoxBytes, Description, Destination, Element, Source};
use crate::disk::errors::{in_file, invalid};
use crate::disk::input::Input;
use crate::disk::positioned::{reserve, write_all_at};
use crate::disk::replacement::Replacement;

/// The data starts at a multiple of this, so that whole rows are often whole pages of the file.
const ALIGNMENT: usize = 4096;

/// NumPy's letter for a type, if it has the type.
fn type_char(dtype: DType) -> Option<TypeChar> {
    Some(match dtype.kind() {
        Kind::Bool => TypeChar::Bool,
        Kind::Signed => TypeChar::Int,
        Kind::Unsigned => TypeChar::Uint,
        Kind::Float if dtype != DType::Bf16 => TypeChar::Float,
        Kind::Complex => TypeChar::Complex,
        _ => return None,
    })
}

/// What a header says.
#[derive(Debug)]
struct Array {
    description: Description,
    /// The type, as the header spells it.
    descr: String,
    data_start: u64,
}

impl Array {
    fn read(mut file: &File, len: u64, path: &Path) -> Result<Self> {
        let header = NpyHeader::from_reader(file).map_err(|error| {
            invalid(path, format!("it has no .npy header that restride can read: {error}"))
        })?;
        let data_start = file.stream_position().map_err(in_file(path))?;
        let stored = header.dtype();
        let size = stored.num_bytes().filter(|_| !header.uses_pickled_array());
        let size = size.ok_or_else(|| invalid(path, "it holds Python objects"))?;
        let mut element = Element::Opaque(size);
        if let npyz::DType::Plain(name) = &stored
            && let Some(&dtype) = DType::ALL
                .iter()
                .find(|&&dtype| type_char(dtype) == Some(name.type_char()) && dtype.size() == size)
        {
            let is_big = name.endianness() == Endianness::Big;
            element =
                Element::Number(dtype, if is_big { ByteOrder::Big } else { ByteOrder::Little });
        }
        let order = if header.order() == npyz::Order::Fortran {
            Order::ColumnMajor
        } else {
            Order::RowMajor
        };
        let layout =
            Layout::contiguous(header.shape(), order).map_err(|error| invalid(path, error))?;
        let needed = u128::from(data_start) + layout.len() as u128 * size as u128;
        if needed > len.into() {
            return Err(invalid(
                path,
                format!("it is cut off: it has {len} bytes, and its header needs {needed}"),
            ));
        }
        Ok(Self {
            description: Description::new(layout, element),
            descr: stored.descr(),
            data_start,
        })
    }

    /// Calls `work` with the place of each run of a box, among the box's bytes and in the file.
    fn each_run(
        &self,
        ranges: &[Range<usize>],
        mut work: impl FnMut(Range<usize>, u64) -> Result<()>,
    ) -> Result<()> {
        let layout = self.description.layout();
        let size = self.description.element().size();
        let mut axes = Vec::from_iter((0..layout.rank()).filter(|&axis| layout.shape()[axis] > 1));
        axes.sort_by_key(|&axis| -layout.strides()[axis]);
        let partial = axes.iter().rposition(|&axis| ranges[axis].len() < layout.shape()[axis]);
        let (outer, inner) = axes.split_at(partial.unwrap_or(0));
        let run = inner.iter().fold(size, |bytes, &axis| bytes * ranges[axis].len());
        let first = layout.offset_of(Vec::from_iter(ranges.iter().map(|range| range.start)))?;
        let counts = Vec::from_iter(outer.iter().map(|&axis| ranges[axis].len()));
        let strides = Vec::from_iter(outer.iter().map(|&axis| layout.strides()[axis]));
        for (number, offset) in Layout::new(counts, strides, first)?.offsets().enumerate() {
            work(number * run..(number + 1) * run, self.data_start + offset as u64 * size as u64)?;
        }
        Ok(())
    }
}

/// An open `.npy` file, of either order and byte order. The [module](self) has an example.
#[derive(Debug)]
pub struct Reader {
    input: Input,
    array: Array,
}

impl Reader {
    /// Opens a file, and reads its header.
    ///
    /// # Errors
    /// If the file cannot be read, is invalid or cut off, or holds Python objects.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (input, array) = Input::open(path, |file, len| Array::read(file, len, path))?;
        Ok(Self { input, array })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.description.layout().shape()
    }

    /// What a [`Plan`](crate::chunked::Plan) needs to know of it.
    pub fn description(&self) -> &Description {
        &self.array.description
    }
}

impl Source for Reader {
    fn read(&mut self, ranges: &[Range<usize>], bytes: &mut BoxBytes<'_>) -> Result<()> {
        self.array
            .each_run(ranges, |run, position| self.input.read_at(&mut bytes[run], position))?;
        self.input.check_unchanged()
    }
}

/// A new row-major `.npy` file, which appears whole when it is finished, or not at all. It may be
/// the file that is being read. The [module](self) has an example.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    output: Replacement,
    array: Array,
}

impl Draft {
    /// Starts a file of zeros of this shape and type.
    ///
    /// # Errors
    /// If NumPy has no such type, or the file cannot be made or has no room.
    pub fn create(path: impl AsRef<Path>, shape: &[usize], dtype: DType) -> Result<Self> {
        let path = path.as_ref();
        let letter = type_char(dtype)
            .ok_or_else(|| invalid(path, format!("a .npy file cannot hold {dtype}")))?;
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let descr = format!("'{order}{letter}{}'", dtype.size());
        Self::start(path, shape, Element::Number(dtype, ByteOrder::Little), descr)
    }

    /// Starts a file of this shape with the elements of another, whatever they are.
    ///
    /// # Errors
    /// If the file cannot be made, or has no room.
    pub fn like(path: impl AsRef<Path>, shape: &[usize], other: &Reader) -> Result<Self> {
        Self::start(path.as_ref(), shape, other.description().element(), other.array.descr.clone())
    }

    fn start(path: &Path, shape: &[usize], element: Element, descr: String) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        let lens = String::from_iter(shape.iter().map(|len| format!("{len}, ")));
        let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({lens}), }}");
        // Version 1 has two bytes for the header's length. Version 3 has four, and takes UTF-8.
        let (version, width) = if text.is_ascii() && text.len() < 60_000 { (1, 2) } else { (3, 4) };
        let start = [b"\x93NUMPY", &[version, 0][..]].concat();
        let bytes = (layout.len() as u64).saturating_mul(element.size() as u64);
        let alignment = if bytes < 1 << 20 { 64 } else { ALIGNMENT };
        let data_start = (start.len() + width + text.len() + 1).next_multiple_of(alignment);
        let len = data_start - start.len() - width;
        let text = text.clone() + &" ".repeat(len - text.len() - 1) + "\n";
        let header = [&start, &(len as u32).to_le_bytes()[..width], text.as_bytes()].concat();
        let open = || {
            let output = Replacement::create(path)?;
            reserve(output.file(), bytes.saturating_add(data_start as u64))?;
            output.file().write_all(&header).map(|()| output)
        };
        let array = Array {
            description: Description::new(layout, element),
            descr,
            data_start: data_start as u64,
        };
        Ok(Self { path: path.into(), output: open().map_err(in_file(path))?, array })
    }

    /// What a [`Plan`](crate::chunked::Plan) needs to know of it.
    pub fn description(&self) -> &Description {
        &self.array.description
    }

    /// Waits until what has been written is on the disk, which can take long. [`finish`](Self::finish)
    /// is then quick.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn sync(&self) -> Result<()> {
        self.output.file().sync_all().map_err(in_file(&self.path))
    }

    /// Waits until the file is on the disk, and only then puts it in the place of any other.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn finish(self) -> Result<()> {
        self.sync()?;
        self.output.commit().map_err(in_file(&self.path))
    }
}

impl Destination for Draft {
    fn write(&mut self, ranges: &[Range<usize>], bytes: &BoxBytes<'_>) -> Result<()> {
        self.array.each_run(ranges, |run, position| {
            write_all_at(self.output.file(), &bytes[run], position).map_err(in_file(&self.path))
        })
    }
}
