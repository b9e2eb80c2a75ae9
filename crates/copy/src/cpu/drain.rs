//! Emptying the stage into the destination, a little at a time.

use std::mem::MaybeUninit;

use super::carry::Carried;
use super::cells::{store_run, stream_lines, stream_run};
use super::convert::Chunk;
use super::output::Output;
use super::simd::{Compiled, LINE, Routine, Vector, prefetch};
use crate::Tier;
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
        /// Whether the runs of most tiles are whole lines, given the alignment that the task said.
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
    pub runs: &'a [Offset],
    /// The bytes of each run.
    pub run: usize,
    /// What the runs count from, on each side.
    pub from: *const u8,
    pub position: isize,
    pub carried: Carried,
    /// Whether each run is whole cache lines even with nothing carried.
    pub aligned: bool,
}

impl Backlog<'_> {
    /// Whether the next run continues run number `run`, so that the line between them can be put
    /// together from both.
    #[inline(always)]
    fn adjoins(&self, run: usize) -> bool {
        let continues = |next: &Offset| next.dst == self.runs[run].dst + self.run as isize;
        let carried = self.carried.start || self.carried.end;
        self.run >= 2 * LINE && !carried && self.runs.get(run + 1).is_some_and(continues)
    }

    /// Asks for the lines that runs share with their neighbours, and so cannot stream.
    #[inline(always)]
    pub fn prefetch_edges(&self, output: Output<'_>) {
        let ask = |edge: isize, byte: isize| {
            for (i, run) in self.runs.iter().enumerate() {
                let seam = if edge == 0 { i.checked_sub(1) } else { Some(i) };
                let joined =
                    output.converter.is_none() && seam.is_some_and(|run| self.adjoins(run));
                let edge = output.at(self.position + run.dst + edge);
                if !joined && !edge.addr().is_multiple_of(LINE) {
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
}

/// How many runs have been written, how much of the next, and how much more may be for now.
#[derive(Clone, Copy, Default)]
struct Progress {
    finished: usize,
    done: usize,
    credit: isize,
}

/// A part of a run.
#[derive(Clone, Copy)]
struct Piece {
    src: *const u8,
    position: isize,
    len: usize,
}

impl Piece {
    #[inline(always)]
    fn without_first(self, bytes: usize) -> Self {
        let (src, position) = (self.src.wrapping_add(bytes), self.position + bytes as isize);
        Self { src, position, len: self.len - bytes }
    }

    /// Moves the start back by `before` bytes, and the end by `after`.
    #[inline(always)]
    fn moved_back(self, before: usize, after: usize) -> Self {
        let (src, position) = (self.src.wrapping_sub(before), self.position - before as isize);
        Self { src, position, len: self.len + before - after }
    }
}

impl Progress {
    /// The next `size` bytes of a run, or all that is left of it if that is under twice as much.
    #[inline(always)]
    fn next(&mut self, backlog: &Backlog<'_>, size: usize) -> Option<Piece> {
        let run = backlog.runs.get(self.finished).filter(|_| self.credit > 0)?;
        let (done, mut len) = (self.done as isize, backlog.run - self.done);
        if len < 2 * size {
            (self.finished, self.done) = (self.finished + 1, 0);
        } else {
            (len, self.done) = (size, self.done + size);
        }
        self.credit -= len as isize;
        let src = backlog.from.wrapping_offset(run.src + done);
        Some(Piece { src, position: backlog.position + run.dst + done, len })
    }

    /// As [`next`](Self::next), with both ends moved back to the start of a line where they can
    /// be. `slack` gives the source bytes from the start of a position's line up to it.
    #[inline(always)]
    fn next_lines(
        &mut self,
        backlog: &Backlog<'_>,
        size: usize,
        slack: impl Fn(isize) -> usize,
    ) -> Option<Piece> {
        let moves_start = self.done != 0 || backlog.carried.start;
        let piece = self.next(backlog, size)?;
        let moves_end = self.done != 0 || backlog.carried.end;
        let before = if moves_start { slack(piece.position) } else { 0 };
        let after = if moves_end { slack(piece.position + piece.len as isize) } else { 0 };
        Some(piece.moved_back(before, after))
    }
}

pub struct Drain<'a> {
    output: Output<'a>,
    stores: Stores,
    general: Compiled<General>,
    backlog: Backlog<'a>,
    /// Whether the backlog is whole lines, which stream as they are.
    whole_lines: bool,
    progress: Progress,
}

impl<'a> Drain<'a> {
    #[inline(always)]
    pub fn new(output: Output<'a>, stores: Stores, tier: Tier) -> Self {
        let (carried, progress) = Default::default();
        let backlog = Backlog {
            runs: &[],
            run: 0,
            from: std::ptr::null(),
            position: 0,
            carried,
            aligned: false,
        };
        Self {
            output,
            stores,
            general: tier.compile::<General>(),
            backlog,
            whole_lines: false,
            progress,
        }
    }

    /// Takes on a strip. The one before must have been written.
    #[inline(always)]
    pub fn accept(&mut self, backlog: Backlog<'a>) {
        let carried = backlog.carried.start && backlog.carried.end;
        self.whole_lines = self.output.converter.is_none() && (backlog.aligned || carried);
        (self.backlog, self.progress) = (backlog, Progress::default());
    }

    /// How many bytes are still to be written.
    #[inline(always)]
    pub fn left(&self) -> usize {
        (self.backlog.runs.len() - self.progress.finished) * self.backlog.run - self.progress.done
    }

    /// Writes about `bytes` more.
    ///
    /// # Safety
    /// C1 and C2 hold, and the bytes of the runs are ready and still in place.
    #[inline(always)]
    pub unsafe fn advance<V: Vector>(&mut self, bytes: usize) {
        let mut progress =
            Progress { credit: self.progress.credit + bytes as isize, ..self.progress };
        if self.whole_lines {
            // The usual case has no call, whose spills would queue up behind the streaming stores.
            while let Some(Piece { src, position, len }) = progress.next(&self.backlog, PIECE) {
                let dst = self.output.base.wrapping_offset(position);
                let before = dst.addr() % LINE;
                // SAFETY: the caller's contract. What lies before a piece in its line is the end of
                // the last piece, or has been carried.
                unsafe {
                    stream_lines::<V>(src.sub(before), dst.sub(before), (before + len) / LINE)
                };
            }
            self.progress = progress;
        } else if bytes > 0 {
            self.progress = progress;
            // SAFETY: the caller's contract.
            unsafe { (self.general)((&self.backlog, &mut self.progress, self.output, self.stores)) }
        }
    }
}

/// Drains any backlog.
struct General;

impl Routine for General {
    type Args<'a> = (&'a Backlog<'a>, &'a mut Progress, Output<'a>, Stores);

    #[inline(always)]
    unsafe fn run<V: Vector>((backlog, progress, output, stores): Self::Args<'_>) {
        let (backlog, mut work) = (&{ *backlog }, *progress);
        // SAFETY: the contract of `advance`, and a converted piece fits a chunk. Each arm is its
        // own loop, which keeps its state in registers.
        unsafe {
            match (stores, output.converter) {
                (Stores::Streaming { .. }, None) => stream::<V>(backlog, &mut work, output.base),
                (Stores::Streaming { .. }, Some(converter)) => {
                    let size = converter.unconverted(2 * PIECE).min(2 * PIECE);
                    let slack = |position| converter.unconverted(output.at(position).addr() % LINE);
                    let mut converted = Chunk::new();
                    while let Some(Piece { src, position, len }) =
                        work.next_lines(backlog, size, slack)
                    {
                        converter.run(src, converted.as_mut_ptr(), len, position);
                        let len = converter.converted(len as isize) as usize;
                        stream_run::<V>(converted.as_mut_ptr(), output.at(position), len);
                    }
                }
                (Stores::Scattered { cell, spacing }, _) => {
                    while let Some(Piece { src, position, len }) =
                        work.next(backlog, usize::MAX / 2)
                    {
                        let cells = Axis { len: len / cell, src: cell as isize, dst: spacing };
                        output.write_cells(src, position, cell, cells);
                    }
                }
                (_, Some(converter)) => {
                    while let Some(Piece { src, position, len }) = work.next(backlog, 8 * PIECE) {
                        converter.run(src, output.at(position), len, position);
                    }
                }
                (_, None) => {
                    while let Some(Piece { src, position, len }) = work.next(backlog, 4 * PIECE) {
                        store_run::<V>(src, output.base.offset(position), len);
                    }
                }
            }
        }
        *progress = work;
    }
}

/// Streams runs that may begin and end inside lines. The line between two that adjoin is a *seam*,
/// which is put together from both.
#[inline(always)]
unsafe fn stream<V: Vector>(backlog: &Backlog<'_>, work: &mut Progress, base: *mut u8) {
    let at = |position| base.wrapping_offset(position);
    let slack = |position| at(position).addr() % LINE;
    loop {
        let (run, starts) = (work.finished, work.done == 0);
        let Some(mut piece) = work.next_lines(backlog, PIECE, slack) else { return };
        if starts && run > 0 && backlog.adjoins(run - 1) {
            piece = piece.without_first(slack(piece.position).wrapping_neg() % LINE);
        }
        let end = piece.position + piece.len as isize;
        let shared = if work.done == 0 && backlog.adjoins(run) { slack(end) } else { 0 };
        let mut seam = MaybeUninit::<[[u8; LINE]; 2]>::uninit();
        // SAFETY: the contract of `advance`. Runs that adjoin are longer than a line each.
        unsafe {
            if shared > 0 {
                let next = backlog.from.offset(backlog.runs[run + 1].src);
                let halves = [piece.src.add(piece.len).sub(LINE), next];
                seam.write(halves.map(|half| half.cast::<[u8; LINE]>().read()));
            }
            stream_run::<V>(piece.src, at(piece.position), piece.len - shared);
            // Last, since this load spans two stores and must wait for them.
            if shared > 0 {
                let line = seam.as_ptr().cast::<u8>().add(LINE - shared);
                stream_lines::<V>(line, at(end).sub(shared), 1);
            }
        }
    }
}
