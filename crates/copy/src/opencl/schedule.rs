//! Choosing a kernel for a nest, and launching it.

use restride_storage::opencl::Argument;

use super::program::{Program, longs, source};
use super::{Buffer, Device, Family};
use crate::error::Result;
use crate::nest::{Axes, Axis, Nest, Offset, count};

/// An axis of at most this length is unrolled, and a stride of at most this size is a constant.
const SHORT: usize = 8;
/// About how many elements a work-item of the CPU family moves.
const CPU_SHARE: usize = 16 << 10;
/// The size of a work-group of the GPU family, unless the device or the kernel allows less.
pub const GPU_GROUP: usize = 256;

/// The widest word, up to 16 bytes, that all of these byte counts are multiples of.
pub fn word_size(bytes: impl IntoIterator<Item = isize>) -> usize {
    1 << bytes.into_iter().fold(16, |bits, bytes| bits | bytes).trailing_zeros()
}

/// Turns a nest of bytes into one of words.
pub fn in_words(mut nest: Nest, device: &Device) -> (Nest, Program<'_>) {
    let strides = nest.axes.iter().flat_map(|axis| [axis.src, axis.dst]);
    let word =
        word_size(strides.chain([nest.cell as isize, nest.start.src, nest.start.dst])) as isize;
    nest.axes.iter_mut().for_each(|axis| (axis.src, axis.dst) = (axis.src / word, axis.dst / word));
    (nest.cell, nest.start) = (
        nest.cell / word as usize,
        Offset { src: nest.start.src / word, dst: nest.start.dst / word },
    );
    (nest, Program::moving(device, word as usize))
}

pub struct Schedule {
    family: Family,
    start: Offset,
    axes: Axes,
    shape: Shape,
}

enum Shape {
    /// For `loops.cl`: how many trips of the first two axes one work-item makes.
    Loops { parts: [usize; 2] },
    /// For `transpose.cl`: how many of the first axes are rows, and how many of the next columns.
    Transpose { cell: usize, ranks: [usize; 2] },
}

impl Schedule {
    pub fn new(nest: Nest, family: Family) -> Self {
        Self::transpose(&nest, family).unwrap_or_else(|| Self::loops(nest, family))
    }

    /// Grows rows that are evenly spaced in the destination, and columns that are in the source.
    fn transpose(nest: &Nest, family: Family) -> Option<Self> {
        let (mut free, mut start) = (nest.axes.clone(), nest.start);
        let nearest =
            (0..free.len()).min_by_key(|&i| free[i].src.unsigned_abs().wrapping_sub(1))?;
        if nearest == 0 || nest.cell > 4 {
            return None;
        }
        let (mut columns, mut rows) =
            (Axes::from_slice(&[free.remove(nearest)]), Axes::from_slice(&[free.remove(0)]));
        loop {
            let row = free.iter().position(|axis| axis.dst == rows[0].dst * count(&rows) as isize);
            let column = free
                .iter()
                .position(|axis| axis.src.abs() == columns[0].src.abs() * count(&columns) as isize);
            match (row, column) {
                (Some(row), _) if column.is_none() || count(&rows) <= count(&columns) => {
                    rows.push(free.remove(row))
                }
                (_, Some(column)) => columns.push(free.remove(column)),
                _ => break,
            }
        }
        columns.iter_mut().filter(|axis| axis.src < 0).for_each(|axis| axis.flip(&mut start));
        let shape = Shape::Transpose { cell: nest.cell, ranks: [rows.len(), columns.len()] };
        let worthwhile = count(&rows) > SHORT && count(&columns) > SHORT;
        worthwhile.then(|| Self {
            family,
            start,
            shape,
            axes: [rows, columns, free].into_iter().flatten().collect(),
        })
    }

    fn loops(Nest { mut axes, cell, start, .. }: Nest, family: Family) -> Self {
        if cell > 1 {
            axes.insert(0, Axis { len: cell, src: 1, dst: 1 });
        }
        axes.resize(axes.len().max(2), Axis::ONCE);
        // A short axis that lies within the source's pixels goes inside, so that they are read once.
        let within =
            |axis: &Axis| axis.len <= SHORT && axis.src != 0 && axis.src.abs() < axes[0].src.abs();
        if axes[0].len > SHORT
            && let Some(planes) = axes.iter().position(within)
        {
            axes[..=planes].rotate_right(1);
        }
        let parts = match (family, axes[0].len) {
            (Family::Gpu, len) => [if len <= SHORT / 2 { len } else { 1 }, 1],
            (Family::Cpu, len) => [len.min(CPU_SHARE), (CPU_SHARE / len).max(1)],
        };
        Self { family, start, axes, shape: Shape::Loops { parts } }
    }

    /// # Safety
    /// The nest stays inside both buffers, in units of the program's types.
    pub unsafe fn launch(self, mut program: Program<'_>, src: &Buffer, dst: &Buffer) -> Result<()> {
        let Self { family, start, axes, shape } = self;
        let group_of = |most: usize| if family == Family::Gpu { most.min(GPU_GROUP) } else { 1 };
        let (kernel, own, groups, group) = match shape {
            Shape::Loops { parts } => {
                let strides = [
                    ("INNER_SRC", axes[0].src),
                    ("INNER_DST", axes[0].dst),
                    ("OUTER_SRC", axes[1].src),
                    ("OUTER_DST", axes[1].dst),
                ];
                let unrolled = axes[0].len <= SHORT && parts[0] == axes[0].len;
                if unrolled {
                    program.define("INNER_LEN", axes[0].len);
                }
                // Each set of constants is another program, so there are some only where they pay.
                if family == Family::Cpu && count(&axes) >= CPU_SHARE {
                    let small = strides
                        .into_iter()
                        .take(if unrolled { 4 } else { 2 })
                        .filter(|(_, stride)| stride.unsigned_abs() <= SHORT);
                    small.for_each(|(name, stride)| program.define(name, stride));
                }
                let items = axes[0].len.div_ceil(parts[0])
                    * axes[1].len.div_ceil(parts[1])
                    * count(&axes[2..]);
                let kernel = program.kernel(source!("loops.cl"), c"loops")?;
                let group = group_of(kernel.max_work_group()?);
                (
                    kernel,
                    longs([axes.len(), items, parts[0], parts[1]]).to_vec(),
                    items.div_ceil(group),
                    group,
                )
            }
            Shape::Transpose { cell, ranks } => {
                let (rows, rest) = axes.split_at(ranks[0]);
                let (columns, outer) = rest.split_at(ranks[1]);
                let (element, size) = program.element;
                let side = if family == Family::Gpu {
                    program.define("LOCAL_TILES", 1);
                    let fits = |side: &usize| {
                        (side * (side + 1) * cell * size + 16 * side) as u64
                            <= program.device.info().local_memory
                    };
                    [32, 16, 8].into_iter().find(fits).unwrap_or(2)
                } else {
                    if (cell, rows[0].dst, columns[0].src) == (1, 1, 1)
                        && !element.ends_with(char::is_numeric)
                    {
                        program.define("S16", format!("{element}16"));
                    }
                    (256 / size).clamp(64, 128)
                };
                program.define("SIDE", side);
                program.define("CELL", cell);
                let tiles =
                    count(rows).div_ceil(side) * count(columns).div_ceil(side) * count(outer);
                let own = [
                    ranks[0],
                    ranks[1],
                    outer.len(),
                    count(rows),
                    count(columns),
                    rows[0].dst as usize,
                    columns[0].src as usize,
                ];
                let kernel = program.kernel(source!("transpose.cl"), c"transpose")?;
                let group = group_of(kernel.max_work_group()?);
                (kernel, longs(own).to_vec(), tiles, group)
            }
        };
        let table = program.table(axes)?;
        let operands = [
            Argument::Buffer(src),
            Argument::Long(start.src as i64),
            Argument::Buffer(dst),
            Argument::Long(start.dst as i64),
            Argument::Buffer(&table),
        ];
        let arguments: Vec<_> = operands.into_iter().chain(program.factors()).chain(own).collect();
        // SAFETY: the caller's contract. The arguments are `OPERANDS`, then the kernel's own.
        Ok(unsafe { kernel.launch(&arguments, groups, group) }?)
    }
}
