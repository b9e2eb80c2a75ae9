//! Which bytes some loops touch, on one side.

use crate::hardware::{LINE, LONG_RUN, PREFETCH_STREAMS};
use crate::request::nest::{Axes, Axis, count, offsets};
use crate::sort::sort_axes;

const MOST_LINES: usize = 8 << 10;

/// Runs of equal length, and the loops that step from one to the next.
pub struct Footprint {
    /// Where the first run begins, relative to the loops' first cell.
    pub start: isize,
    pub run: usize,
    /// Their steps are in `src`, whichever side this is.
    pub rest: Axes,
}

impl Footprint {
    /// In the source. Cells join into one run wherever at most `gap` bytes lie between them.
    pub fn source(axes: impl IntoIterator<Item = Axis>, cell: usize, gap: usize) -> Self {
        let mut footprint = Self { start: 0, run: cell, rest: Axes::new() };
        for axis in axes.into_iter().filter(|axis| axis.len > 1 && axis.src != 0) {
            footprint.rest.push(axis);
        }
        let rest = &mut footprint.rest[..];
        sort_axes(rest, |axis| axis.nearness());
        let mut joined = 0;
        while let Some(axis) = rest.get(joined)
            && axis.nearness() < footprint.run.saturating_add(gap)
        {
            let reach = axis.src * (axis.len as isize - 1);
            footprint.start += reach.min(0);
            footprint.run += reach.unsigned_abs();
            joined += 1;
        }
        let apart = rest.len() - joined;
        rest.copy_within(joined.., 0);
        footprint.rest.truncate(apart);
        footprint
    }

    /// In the destination, with cells joined in the same way.
    pub fn destination(axes: &[Axis], cell: usize, gap: usize) -> Self {
        Self::source(axes.iter().map(|axis| Axis { src: axis.dst, ..*axis }), cell, gap)
    }

    /// Where each run begins.
    pub fn starts(&self) -> impl Iterator<Item = isize> {
        offsets(&self.rest, |axis| axis.src).into_iter().map(|offset| self.start + offset)
    }

    /// The most cache lines that the runs touch.
    pub fn line_count(&self) -> usize {
        count(&self.rest) * (self.run.div_ceil(LINE) + 1)
    }

    /// An offset in each of those lines, in a good order to prefetch them. None if they are too many
    /// to stay in the cache.
    pub fn lines(&self) -> Vec<isize> {
        if self.line_count() > MOST_LINES {
            return Vec::new();
        }
        // Runs that nearly continue each other are one stream to memory, if they stay in order.
        let close = self.rest.first().is_none_or(|axis| axis.src.unsigned_abs() < LONG_RUN / 2);
        let starts: Vec<_> = self.starts().collect();
        let per_run = self.run.div_ceil(LINE) + 1;
        let at = |line: usize| (line * LINE).min(self.run - 1) as isize;
        let mut lines = vec![0; starts.len() * per_run];
        let interleaved =
            if close { 0 } else { starts.len() / PREFETCH_STREAMS * PREFETCH_STREAMS };
        let (together, alone) = lines.split_at_mut(interleaved * per_run);
        let groups = together.as_chunks_mut::<PREFETCH_STREAMS>().0.chunks_exact_mut(per_run);
        for (lines, starts) in groups.zip(starts.as_chunks::<PREFETCH_STREAMS>().0) {
            lines
                .iter_mut()
                .enumerate()
                .for_each(|(i, lines)| *lines = starts.map(|start| start + at(i)));
        }
        for (lines, start) in alone.chunks_exact_mut(per_run).zip(&starts[interleaved..]) {
            lines.iter_mut().enumerate().for_each(|(i, line)| *line = start + at(i));
        }
        lines
    }
}
