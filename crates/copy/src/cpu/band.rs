//! The columns of a tile, as tables: what a kernel reads, and where its results go.
//!
//! Each *read* of a kernel fills a fixed number of *slots* in the stage, one column each. A
//! *strip* is the few reads that fill the stage once. Tiles of one shape share their tables.

use std::ops::Range;

use super::kernels::{Kernel, Reads};
use super::simd::LANE;
use super::tiling::Tiling;
use crate::nest::{Axis, Offset, offsets};

/// The target of a slot that is no column's.
pub const UNWANTED: isize = isize::MIN;

/// Columns whose bytes are contiguous both in the stage and in the destination.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Where they start in the stage, or in the source for a kernel that needs no stage.
    pub from: isize,
    pub dst: isize,
    pub columns: usize,
    /// Segments that continue each other in the destination share a carry.
    pub carry: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub src: isize,
    /// How many bytes of a window come before its first slot.
    pub lead: usize,
}

#[derive(Clone, Debug)]
pub struct Strip {
    pub reads: Range<usize>,
    pub segments: Range<usize>,
    pub columns: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Band {
    pub reads: Vec<Read>,
    /// For a direct kernel, the destination of each slot of each read.
    pub targets: Vec<isize>,
    pub segments: Vec<Segment>,
    pub strips: Vec<Strip>,
    pub carries: usize,
}

impl Band {
    /// The tables for `columns`, or `None` if the kernel would have to read what it may not.
    pub fn new(
        tiling: &Tiling,
        columns: &[Axis],
        kernel: &Kernel,
        pitch: isize,
        gaps_readable: bool,
    ) -> Option<Self> {
        let carries = if kernel.direct { Vec::new() } else { carries(tiling, columns) };
        let columns = offsets(columns);
        let mut band = Self {
            carries: carries.last().map_or(0, |last| last.src as usize + 1),
            ..Self::default()
        };
        band.reads.reserve(columns.len());
        if kernel.direct {
            band.targets.reserve(2 * columns.len())
        } else {
            band.segments.reserve(columns.len())
        }
        let mut windows = Windows::new(&columns, tiling.cell, gaps_readable);
        // Segments can join only if slots are packed, and every tile fills them.
        let joins = tiling.rows.parts == 1 && tiling.is_dense();

        for (i, column) in columns.iter().enumerate() {
            let whole = Read { src: column.src, lead: 0 };
            let (read, slot) = match kernel.reads {
                Reads::Windows(slots) => windows.place(i, slots)?,
                Reads::Groups(slots) => ((i % slots == 0).then_some(whole), i % slots),
                Reads::InPlace => (Some(whole), 0),
            };
            if let Some(read) = read {
                if band
                    .strips
                    .last()
                    .is_none_or(|strip| strip.reads.len() == kernel.reads_per_strip)
                {
                    let (reads, segments) = (band.reads.len(), band.segments.len());
                    band.strips.push(Strip {
                        reads: reads..reads,
                        segments: segments..segments,
                        columns: 0,
                    });
                }
                band.reads.push(read);
                if kernel.direct {
                    band.targets.extend(std::iter::repeat_n(UNWANTED, kernel.reads.slots()));
                }
            }
            let strip = band.strips.last_mut()?;
            strip.reads.end = band.reads.len();
            strip.columns += 1;
            if kernel.direct {
                band.targets[(band.reads.len() - 1) * kernel.reads.slots() + slot] = column.dst;
                continue;
            }
            let slot = (band.reads.len() - 1 - strip.reads.start) * kernel.reads.slots() + slot;
            let from =
                if kernel.reads == Reads::InPlace { column.src } else { slot as isize * pitch };
            let follows = |last: &&mut Segment| {
                let bytes = last.columns as isize * tiling.next_row;
                joins
                    && strip.columns > 1
                    && (last.from + bytes, last.dst + bytes) == (from, column.dst)
            };
            match band.segments.last_mut().filter(follows) {
                Some(last) => last.columns += 1,
                None => band.segments.push(Segment {
                    from,
                    dst: column.dst,
                    columns: 1,
                    carry: carries[i].src as usize,
                }),
            }
            strip.segments.end = band.segments.len();
        }
        Some(band)
    }
}

/// The carry of each column, in the `src` field. Axes that continue the rows stay on one carry.
fn carries(tiling: &Tiling, columns: &[Axis]) -> Vec<Offset> {
    let (mut next_row, mut used) = (tiling.next_row, 1);
    let number = |axis: &Axis| {
        if tiling.rows.parts == 1 && axis.dst == next_row {
            next_row = axis.dst_end();
            return Axis { src: 0, dst: 0, ..*axis };
        }
        used *= axis.len as isize;
        Axis { src: used / axis.len as isize, dst: 0, ..*axis }
    };
    offsets(&columns.iter().map(number).collect::<crate::nest::Axes>())
}

/// Covers columns with lane-sized windows, each as far forward as it may legally be.
struct Windows<'a> {
    columns: &'a [Offset],
    cell: isize,
    /// The bytes that a window may touch: all between the outermost columns if gaps are readable,
    /// and otherwise the current run of adjacent columns.
    legal: Range<isize>,
    gaps_readable: bool,
    /// The current window, and the last slot taken in it.
    current: Option<(isize, isize)>,
}

impl<'a> Windows<'a> {
    fn new(columns: &'a [Offset], cell: usize, gaps_readable: bool) -> Self {
        let (low, high) =
            columns.iter().fold((0, 0), |(low, high), c| (c.src.min(low), c.src.max(high)));
        let legal = if gaps_readable { low..high + cell as isize } else { 0..0 };
        Self { columns, cell: cell as isize, legal, gaps_readable, current: None }
    }

    /// The slot of column `i`, and the window that it opens, if it does not fit the current one.
    fn place(&mut self, i: usize, slots: usize) -> Option<(Option<Read>, usize)> {
        let (src, cell) = (self.columns[i].src, self.cell);
        if let Some((start, taken)) = &mut self.current
            && let Some(slot) =
                (*taken + 1..slots as isize).find(|slot| *start + slot * cell == src)
        {
            *taken = slot;
            return Some((None, slot as usize));
        }
        if !self.gaps_readable && (src < self.legal.start || src + cell > self.legal.end) {
            let adjacent =
                self.columns[i..].iter().zip(0..).take_while(|(c, k)| c.src == src + k * cell);
            self.legal = src..src + adjacent.count() as isize * cell;
        }
        let beyond = |start: isize, len: isize| (start + len - self.legal.end).max(0);
        let slot = (beyond(src, slots as isize * cell) + cell - 1) / cell;
        let first = src - slot * cell;
        let lead = beyond(first, LANE as isize);
        self.current = Some((first, slot));
        let read = Read { src: first - lead, lead: lead as usize };
        (read.src >= self.legal.start).then_some((Some(read), slot as usize))
    }
}
