//! Emptying the stage into the destination, a little at a time.

use super::carry::Carried;
use super::cells::{store_run, stream_run};
use super::convert::Chunk;
use super::output::Output;
use super::simd::{LINE, Vector, prefetch};
use crate::nest::{Axis, Offset};

/// How many bytes are written at a time. A conversion does twice as many, to pay for its call.
const PIECE: usize = 512;

/// How finished bytes reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// The kernel writes them itself, and there is no stage. If it streams, it may count on
    /// the destination being as [aligned](super::task::Task::aligned) as its task said.
    Direct {
        streaming: bool,
    },
    Cached,
    /// As whole cache lines that bypass the cache, which spares reading them first.
    Streaming {
        /// The bytes that are carried, and that the stage has room for before each run.
        carry: usize,
        /// Whether the plan counts on runs that are whole lines, which only speed depends on.
        aligned: bool,
    },
    /// Cell by cell, this far apart.
    Scattered {
        cell: usize,
        spacing: isize,
    },
}

impl Stores {
    pub fn stream(self) -> bool {
        matches!(self, Self::Direct { streaming: true } | Self::Streaming { .. })
    }

    pub fn need_alignment(self) -> bool {
        matches!(self, Self::Direct { streaming: true } | Self::Streaming { aligned: true, .. })
    }

    pub fn carry(self) -> usize {
        if let Self::Streaming { carry, .. } = self { carry } else { 0 }
    }
}

/// A strip that waits to be written.
#[derive(Clone, Copy)]
pub struct Backlog<'a> {
    runs: &'a [Offset],
    /// The bytes of each run.
    run: usize,
    /// What the runs count from, on each side.
    from: *const u8,
    position: isize,
    carried: Carried,
    /// How many runs have been written, and how much of the next.
    finished: usize,
    done: usize,
    /// How many more bytes may be written for now.
    credit: isize,
}

/// A part of a run.
struct Piece {
    src: *const u8,
    position: isize,
    len: usize,
}

impl<'a> Backlog<'a> {
    pub const NONE: Self =
        Self::new(&[], 0, std::ptr::null(), 0, Carried { start: false, end: false });

    #[inline(always)]
    pub const fn new(
        runs: &'a [Offset],
        run: usize,
        from: *const u8,
        position: isize,
        carried: Carried,
    ) -> Self {
        Self { runs, run, from, position, carried, finished: 0, done: 0, credit: 0 }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.runs.len() * self.run
    }

    /// The next `size` bytes of a run, or all that is left of it if that is under twice as much.
    #[inline(always)]
    fn next(&mut self, size: usize) -> Option<Piece> {
        let run = self.runs.get(self.finished).filter(|_| self.credit > 0)?;
        let (done, mut len) = (self.done as isize, self.run - self.done);
        if len < 2 * size {
            (self.finished, self.done) = (self.finished + 1, 0);
        } else {
            (len, self.done) = (size, self.done + size);
        }
        self.credit -= len as isize;
        let src = self.from.wrapping_offset(run.src + done);
        Some(Piece { src, position: self.position + run.dst + done, len })
    }

    /// As [`next`](Self::next), with both ends moved back to the start of a line where they can
    /// be. `slack` gives the source bytes from the start of a position's line up to it.
    #[inline(always)]
    fn next_lines(&mut self, size: usize, slack: impl Fn(isize) -> usize) -> Option<Piece> {
        let moves_start = self.done != 0 || self.carried.start;
        let Piece { src, position, len } = self.next(size)?;
        let moves_end = self.done != 0 || self.carried.end;
        let before = if moves_start { slack(position) } else { 0 };
        let after = if moves_end { slack(position + len as isize) } else { 0 };
        let position = position - before as isize;
        Some(Piece { src: src.wrapping_sub(before), position, len: len + before - after })
    }

    /// Asks for the lines that runs share with their neighbours, and so cannot stream.
    #[inline(always)]
    pub fn prefetch_edges(&self, output: Output<'_>) {
        let ask = |edge: isize, byte: isize| {
            for run in self.runs {
                let edge = output.at(self.position + run.dst + edge);
                if !edge.addr().is_multiple_of(LINE) {
                    prefetch::<2>(edge.wrapping_offset(byte));
                }
            }
        };
        if !self.carried.start {
            ask(0, 0);
        }
        if !self.carried.end {
            ask(self.run as isize, -1);
        }
    }

    /// Writes about `bytes` more.
    ///
    /// # Safety
    /// C1 and C2 hold, and the bytes of the runs are ready and still in place.
    #[inline(always)]
    pub unsafe fn drain<V: Vector>(&mut self, output: Output<'_>, stores: Stores, bytes: usize) {
        let mut work = *self;
        work.credit += bytes as isize;
        // SAFETY: the caller's contract, and a converted piece fits a chunk. Each arm is its own
        // loop, which keeps its state in registers.
        unsafe {
            match (stores, output.converter) {
                (Stores::Streaming { .. }, None) => {
                    let at = |position| output.base.wrapping_offset(position);
                    let slack = |position| at(position).addr() % LINE;
                    while let Some(piece) = work.next_lines(PIECE, slack) {
                        stream_run::<V>(piece.src, at(piece.position), piece.len);
                    }
                }
                (Stores::Streaming { .. }, Some(converter)) => {
                    let size = converter.unconverted(2 * PIECE).min(2 * PIECE);
                    let at = |position| output.at(position);
                    let slack = |position| converter.unconverted(at(position).addr() % LINE);
                    let mut converted = Chunk::new();
                    while let Some(Piece { src, position, len }) = work.next_lines(size, slack) {
                        converter.run(src, converted.as_mut_ptr(), len, position);
                        let len = converter.converted(len as isize) as usize;
                        stream_run::<V>(converted.as_mut_ptr(), at(position), len);
                    }
                }
                (Stores::Scattered { cell, spacing }, _) => {
                    while let Some(Piece { src, position, len }) = work.next(usize::MAX / 2) {
                        let cells = Axis { len: len / cell, src: cell as isize, dst: spacing };
                        output.write_cells(src, position, cell, cells);
                    }
                }
                (_, Some(converter)) => {
                    while let Some(Piece { src, position, len }) = work.next(8 * PIECE) {
                        converter.run(src, output.at(position), len, position);
                    }
                }
                (_, None) => {
                    while let Some(Piece { src, position, len }) = work.next(4 * PIECE) {
                        store_run::<V>(src, output.base.offset(position), len);
                    }
                }
            }
        }
        (self.finished, self.done, self.credit) = (work.finished, work.done, work.credit);
    }
}
