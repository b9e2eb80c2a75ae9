//! Where a tile lies in the stage: as it will in the destination, with the runs moved together.

use smallvec::SmallVec;

use super::simd::LINE;
use super::tile::Tile;
use crate::nest::{Axes, Axis, Offset, offsets};

/// The distance between runs of `bytes`. An odd number of lines spreads them over the cache.
pub fn pitch(bytes: usize) -> usize {
    if bytes < LINE { bytes } else { (bytes.div_ceil(LINE) | 1) * LINE }
}

pub struct Image {
    /// The tile's columns, from the source to the stage, and where the first one lies there.
    columns: Axes,
    first_column: isize,
    /// The loops over runs, from the stage to the destination.
    pub loops: Axes,
    pub first_run: Offset,
    /// The bytes of each run.
    pub run: usize,
    /// The bytes of the stage.
    pub bytes: usize,
}

impl Image {
    /// If `join`, columns that continue each other in the destination make one run. Each run has
    /// room for a `carry` before it.
    pub fn new(tile: &Tile, join: bool, carry: usize) -> Self {
        let (mut columns, mut loops) = (Axes::from_slice(tile.columns()), Axes::new());
        let (mut first_column, mut first_run) =
            (carry as isize, Offset { src: carry as isize, dst: 0 });
        let (mut run, mut bytes) = (tile.depth(), tile.depth());
        let mut by_destination: SmallVec<[_; 6]> = columns.iter_mut().collect();
        by_destination.sort_unstable_by_key(|axis| axis.dst.unsigned_abs());
        for axis in by_destination {
            let step = axis.dst.abs();
            if join && loops.is_empty() && step == (run / tile.cell) as isize * tile.spacing {
                run *= axis.len;
            } else {
                bytes = if loops.is_empty() { pitch(bytes + carry) } else { bytes };
                loops.push(Axis { len: axis.len, src: bytes as isize, dst: step });
            }
            let backwards = if axis.dst < 0 { axis.len as isize - 1 } else { 0 };
            first_column += backwards * bytes as isize;
            first_run.dst -= backwards * step;
            axis.dst = axis.dst.signum() * bytes as isize;
            bytes *= axis.len;
        }
        Self { columns, first_column, loops, first_run, run, bytes: bytes + carry }
    }

    /// Each column, in the source and in the stage.
    pub fn columns(&self) -> Vec<Offset> {
        offsets_from(Offset { src: 0, dst: self.first_column }, &self.columns)
    }

    /// Each run, in the stage and in the destination.
    pub fn runs(&self) -> Vec<Offset> {
        offsets_from(self.first_run, &self.loops)
    }
}

fn offsets_from(start: Offset, axes: &[Axis]) -> Vec<Offset> {
    let moved = |at: Offset| Offset { src: start.src + at.src, dst: start.dst + at.dst };
    offsets(axes).into_iter().map(moved).collect()
}
