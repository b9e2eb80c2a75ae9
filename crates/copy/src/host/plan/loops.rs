//! Loops around a kernel that takes strides, with no tables and no stage.
//!
//! In the cache these are the static rule, and tiles are left with the copies whose short axes must
//! be merged. Out of the cache they take the copies whose two sides run the same way.

use std::fmt;

use super::kernel::{Kernel, Proposal, Shuffle};
use super::task::Task;
use crate::candidate::Candidate;
use crate::hardware::{
    CACHED_TRAFFIC, FEW_CELLS, FIRST_LEVEL, LANE, LINE, LONG_CELL, PREFETCH_DISTANCE, SCRATCH,
    cached_rows,
};
use crate::request::nest::{Axes, Axis, Nest, Offset, count};
use crate::tier::Tier;

/// A loop with fewer trips than this is better off outside a longer one.
const SHORT: usize = 8;
/// The longest cell that a fill repeats. Longer ones are runs.
pub const LONGEST_PATTERN: usize = 2 * LINE;

#[derive(Clone, Debug)]
pub struct Loops {
    pub kernel: StridedKernel,
    pub tier: Tier,
    /// Innermost first. Each call of the kernel runs the first two.
    pub axes: Axes,
    pub cell: usize,
    pub start: Offset,
}

#[derive(Clone, Debug)]
pub enum StridedKernel {
    /// Moves cells one at a time.
    Cells,
    /// Copies cells of a cache line or more, in vectors.
    Runs,
    /// Repeats one cell along the first loop.
    Fill,
    /// Transposes a matrix. Its first loop is contiguous in the destination, and its second in the source.
    Matrix {
        /// The rows that are moved before the next are begun.
        strip: usize,
        band: Band,
        prefetches: bool,
    },
    /// Reorders channels. The first loop runs over pixels of `cell` bytes, and the second over planes.
    Channels(Box<Shuffle>),
}

/// The columns of a matrix that are moved together, as bytes of a row of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Band {
    /// It writes few rows at once, and comes back to each line of the source four times.
    Lane,
    /// It is done with each line of the source at once, so the pitch of those does not matter.
    Line,
}

impl Loops {
    /// The loops of a task, unless it needs a shuffle or tiles. This takes no heap.
    #[inline]
    pub fn new(task: &Task<'_>) -> Option<Self> {
        let Nest { ref axes, cell, start, .. } = *task.nest;
        let with =
            |kernel| Self { kernel, tier: task.tier, axes: Axes::from_slice(axes), cell, start };
        let Some(&first) = axes.first() else { return Some(with(StridedKernel::Runs)) };
        let is_direct = task.candidate == Candidate::Direct;
        let is_in_order = axes.iter().all(|axis| axis.nearness() >= first.nearness());

        let least_fill = if LANE.is_multiple_of(cell) { 2 * LANE } else { 2 * LINE };
        let is_fill = first.src == 0 && task.nest.is_dense() && cell <= LONGEST_PATTERN;
        if is_fill && first.len * cell >= least_fill.max(4 * cell) {
            return Some(with(StridedKernel::Fill));
        }
        if cell >= 4 * LINE {
            let is_sequential = cell >= 2 * LONG_CELL || is_in_order && cell >= LONG_CELL;
            return (is_direct || is_sequential).then(|| with(StridedKernel::Runs));
        }
        if !is_direct {
            return None;
        }
        if let Some((across, tier, band)) = matrix(task) {
            let mut loops = Self { tier, ..with(matrix_kernel(task, band)) };
            loops.axes[1..=across].rotate_right(1);
            if loops.axes[1].src < 0 {
                loops.axes[1].flip(&mut loops.start);
            }
            return Some(loops);
        }

        // Vectors hold too few wide cells to gain much, and cannot skip gaps as they store.
        let is_scalar = cell >= LANE / 2 || !task.nest.is_dense();
        let is_small =
            task.nest.traffic() < SCRATCH / 2 || cell >= LINE && task.nest.traffic() < 4 * SCRATCH;
        let most_cells = match (is_scalar, is_in_order && first.len >= 4 * SHORT) {
            (true, true) => usize::MAX,
            (true, false) if is_small && (first.len >= 2 * SHORT || cell >= LINE) => usize::MAX,
            _ if task.is_reused => LINE,
            (false, false) => FEW_CELLS / 2,
            _ => FEW_CELLS,
        };
        (count(axes) <= most_cells).then(|| with(StridedKernel::Cells).with_long_loops_inside())
    }

    /// One call of a kernel runs two loops, so those should not be short.
    fn with_long_loops_inside(mut self) -> Self {
        for place in 0..if self.cell >= LINE { 0 } else { 2 } {
            let rest = &mut self.axes[place..];
            if rest.first().is_some_and(|axis| axis.len < SHORT) {
                let longest = (0..rest.len()).rev().max_by_key(|&i| rest[i].len.min(4 * SHORT));
                let longest = longest.unwrap_or(0);
                // The short loop would come back to each line, which must then still be cached.
                let Axis { len, src, dst } = rest[longest];
                let is_cached =
                    |step: isize| step.unsigned_abs() < LINE || len <= cached_rows(step);
                if place > 0 || is_cached(src) && is_cached(dst) {
                    rest[..=longest].rotate_right(1);
                }
            }
        }
        self
    }

    /// The loops of a shuffle that needs no table, if its rows are long enough to need no tiles.
    pub fn of_channels(task: &Task<'_>, proposal: &Proposal) -> Option<Self> {
        let Kernel::Shuffle(shuffle) = &proposal.kernel else { return None };
        let nest = task.nest;
        let rows = nest.axes[proposal.pixel];
        let cell = nest.cell * count(&nest.axes[..proposal.pixel]);
        let is_sequential =
            rows.src.unsigned_abs() <= LINE && rows.len * cell * shuffle.planes >= 2 * LONG_CELL;
        let suits = match task.candidate {
            Candidate::Direct => is_sequential || nest.traffic() < SCRATCH,
            Candidate::Staged => false,
            _ => is_sequential,
        };
        if !shuffle.even || !suits {
            return None;
        }
        let planes = proposal.segment.first().copied();
        let others = (proposal.pixel + 1..nest.axes.len()).filter(|&i| Some(i) != planes);
        let mut axes = Axes::from_slice(&[rows, planes.map_or(Axis::ONCE, |i| nest.axes[i])]);
        axes.extend(others.map(|i| nest.axes[i]));
        let kernel = StridedKernel::Channels(shuffle.clone().into());
        Some(Self { kernel, tier: task.tier, axes, cell, start: nest.start })
    }

    /// How far ahead of its own accesses a kernel prefetches, on each side: along its row if that is
    /// long, or if there is no other, and otherwise in a later row.
    pub fn prefetch_distance(&self) -> Offset {
        let (row, planes, rows) = match self.kernel {
            StridedKernel::Channels(_) => (self.axes[0], self.axes[1].len, self.axes.get(2)),
            _ => (Axis { len: self.cell, src: 1, dst: 1 }, 1, self.axes.first()),
        };
        let trips_ahead = PREFETCH_DISTANCE / (row.dst as usize * planes);
        let (axis, trips) = match rows {
            Some(&rows) if row.len <= 2 * trips_ahead => (rows, trips_ahead.div_ceil(row.len)),
            _ => (row, trips_ahead),
        };
        // It may lead far outside the operands, which does a prefetch no harm.
        let ahead = |step: isize| step.wrapping_mul(trips as isize);
        Offset { src: ahead(axis.src), dst: ahead(axis.dst) }
    }
}

/// The axis that makes a matrix with the first, and the widest tier whose vectors that fills.
#[inline]
fn matrix(task: &Task<'_>) -> Option<(usize, Tier, Band)> {
    let Nest { ref axes, cell, .. } = *task.nest;
    if !matches!(cell, 1 | 2 | 4 | 8) || !task.nest.is_dense() {
        return None;
    }
    let across = (1..axes.len()).find(|&i| axes[i].src.unsigned_abs() == cell)?;
    let height = axes[0].len * cell;
    let width = axes[across].len * cell;
    // Each matrix takes a call, so among many they must not be tiny.
    let pays = axes.len() == 2 || axes[0].len * axes[across].len >= LINE;
    let is_small = task.nest.traffic() < SCRATCH / 2;
    // The last band steps back, and so moves some columns again. That should be a tenth at most.
    let fits_lines = width >= LINE && width.wrapping_neg() % LINE <= width / 10;
    // Lines are up to twice as fast on Zen 3. The other tiers were tuned with lanes.
    let band = if fits_lines && task.tier == Tier::Avx2 { Band::Line } else { Band::Lane };
    let keeps_lines = band == Band::Line || cached_rows(axes[0].src) * cell >= 4 * LINE;
    let is_regular = height.min(width) >= 2 * LINE && keeps_lines;
    let tier = task.tier.narrow().and_narrower().find(|tier| tier.lanes() * LANE <= height)?;
    (pays && width >= LANE && (is_small || is_regular)).then_some((across, tier, band))
}

/// The strips of a matrix, and whether to prefetch.
#[inline]
fn matrix_kernel(task: &Task<'_>, band: Band) -> StridedKernel {
    let rows = task.nest.axes[0];
    let traffic = task.nest.traffic();
    let is_slab = task.is_reused && traffic >= CACHED_TRAFFIC;
    let (most_rows, prefetches) = match band {
        // The lines of a strip's rows must stay in the first-level cache, and lower strips do better
        // once the source comes from beyond the second.
        Band::Lane if traffic >= CACHED_TRAFFIC => (cached_rows(rows.src).min(64), true),
        Band::Lane => (cached_rows(rows.src).min(192), traffic > FIRST_LEVEL),
        // Prefetches only cost time, until the matrix comes from memory.
        Band::Line if is_slab || traffic >= 8 * CACHED_TRAFFIC => (320, true),
        Band::Line => (128, false),
    };
    let per_line = LINE / task.nest.cell;
    let strips = rows.len.div_ceil(most_rows.max(per_line));
    let strip = rows.len.div_ceil(strips).next_multiple_of(per_line);
    StridedKernel::Matrix { strip, band, prefetches }
}

impl fmt::Display for Loops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kernel {
            StridedKernel::Cells => f.write_str("cells"),
            StridedKernel::Runs => f.write_str("runs"),
            StridedKernel::Fill => f.write_str("fill"),
            StridedKernel::Matrix { .. } => write!(f, "matrix, on {}", self.tier),
            StridedKernel::Channels(shuffle) => write!(f, "{shuffle}, on {}", self.tier),
        }
    }
}
