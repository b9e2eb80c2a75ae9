//! The route for large copies. Three things take turns, a few cache lines at a time, so that
//! memory is always reading and writing: the next tile is prefetched, a kernel rearranges a strip
//! of this tile into a small stage, and the strip before it drains into the destination.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::band::Band;
use super::convert::Converter;
use super::drain::{Backlog, Drain, Stores};
use super::kernels::{self, Kernel, Proposal, Reads, Step, Task};
use super::output::Output;
use super::prefetch::{Footprint, Prefetcher};
use super::simd::{LINE, Routine, Vector, fence};
use super::threads;
use super::tiling::{Pieces, Tiling, Walk};
use crate::nest::{Cursor, Nest, count, offsets, show};
use crate::{Tier, Tuning};

/// About how many bytes each of the three handles in its turn. A direct kernel takes longer turns.
const TURN: usize = 1024;
/// Below this much traffic the source is near enough without prefetching.
const PREFETCH_FROM: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Pipeline {
    tiling: Tiling,
    kernel: Kernel,
    /// The source offset of each row, if the kernel wants them, padded to a whole block.
    rows: Vec<isize>,
    /// The height and the columns of most tiles, then of those at the far edge.
    heights: [usize; 2],
    bands: [Option<Band>; 2],
    /// The distance between slots of the stage.
    pitch: isize,
    rows_per_turn: usize,
    footprint: Footprint,
    lines_per_turn: usize,
    stores: Stores,
    /// Whether every column starts at the same place in a cache line.
    whole_lines: bool,
    tier: Tier,
    threads: usize,
}

impl Pipeline {
    /// Plans with the cheapest kernel that fits, unless all cost more than `limit`.
    pub fn new(
        nest: &Nest,
        gaps_readable: bool,
        converter: Option<&Converter>,
        traffic: usize,
        tuning: Tuning,
        limit: f32,
    ) -> Option<Box<Self>> {
        // A source with no gaps has none to keep out of.
        let gaps_readable =
            gaps_readable || Pieces::new(nest.axes.clone(), nest.cell, 0).rest.is_empty();
        let streams = traffic >= tuning.stream_threshold && tuning.tier.streams();
        let task = Task { nest, gaps_readable, tier: tuning.tier, streams, converter };
        let mut proposals = kernels::propose(&task);
        proposals.retain(|proposal| proposal.cost < limit);
        proposals.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let threads = (traffic / tuning.bytes_per_thread).clamp(1, tuning.max_threads);
        proposals.into_iter().find_map(|proposal| Self::build(proposal, &task, traffic, threads))
    }

    fn build(
        proposal: Proposal,
        task: &Task<'_>,
        traffic: usize,
        threads: usize,
    ) -> Option<Box<Self>> {
        let Proposal { tiling, mut kernel, .. } = proposal;
        let heights = [false, true].map(|last| count(&tiling.rows.part(last)));
        let column_bytes = heights[0].max(heights[1]) * tiling.unit;
        let pitch = (column_bytes + kernel.overrun) as isize;
        let band = |last| {
            Band::new(&tiling, &tiling.columns.part(last), &kernel, pitch, task.gaps_readable)
        };
        let ragged =
            tiling.columns.parts > 1 && tiling.columns.part(false) != tiling.columns.part(true);
        let (edge, most) = (band(true)?, if ragged { Some(band(false)?) } else { None });

        let stores = match () {
            () if kernel.direct => Stores::Direct,
            () if !tiling.is_dense() => {
                Stores::Scattered { cell: tiling.cell, spacing: tiling.spacing }
            }
            () if task.streams(&tiling) => Stores::Streaming,
            () => Stores::Cached,
        };
        let steps = tiling.columns.part(true).into_iter().chain(tiling.down.axes.clone());
        let real =
            |bytes: isize| task.converter.map_or(bytes, |converter| converter.converted(bytes));
        let whole_lines =
            steps.filter(|axis| axis.len > 1).all(|axis| real(axis.dst) % LINE as isize == 0);

        let mut rows = Vec::new();
        if kernel.row_table {
            rows.extend(offsets(&tiling.rows.longest()).iter().map(|row| row.src));
            rows.resize(rows.len().max(kernel.block), 0);
        }
        let block_bytes = kernel.block * tiling.unit * edge.strips[0].columns;
        let rows_per_turn =
            kernel.block * (if kernel.direct { 4 * TURN } else { TURN } / block_bytes).max(1);
        let footprint = (traffic >= PREFETCH_FROM).then(|| Footprint::new(&tiling));
        let footprint = footprint
            .filter(|footprint| task.streams && !kernel.streams || !footprint.is_sequential())
            .unwrap_or_default();
        let turns =
            most.as_ref().unwrap_or(&edge).strips.len() * (heights[0] / rows_per_turn).max(1);
        kernel.prepare(&tiling);
        Some(Box::new(Self {
            lines_per_turn: footprint.lines().div_ceil(turns),
            threads,
            whole_lines,
            tier: task.tier,
            bands: [most, Some(edge)],
            tiling,
            kernel,
            rows,
            heights,
            pitch,
            rows_per_turn,
            footprint,
            stores,
        }))
    }

    /// # Safety
    /// C1, for the nest that the pipeline was planned for.
    pub unsafe fn run(&self, src: *const u8, output: Output<'_>) {
        let aligned =
            self.whole_lines && output.at(self.tiling.start.dst).addr().is_multiple_of(LINE);
        let carries = self.stores == Stores::Streaming && !aligned;
        let walk = if carries { &self.tiling.down } else { &self.tiling.across };
        let (run, buffers) = (self.tier.compile::<Tiles>(), &Buffers { src, output, walk });
        // SAFETY: C1 to C3.
        threads::share(count(&walk.axes), self.threads, &|tiles| unsafe {
            run((self, buffers, tiles))
        });
    }
}

struct Buffers<'a> {
    src: *const u8,
    output: Output<'a>,
    walk: &'a Walk,
}

// SAFETY: by C3, the threads of one job write different bytes. All else is only read.
unsafe impl Sync for Buffers<'_> {}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([MaybeUninit<u8>; LINE]);

/// Runs a range of tiles on this thread.
struct Tiles;

impl Routine for Tiles {
    type Args<'a> = (&'a Pipeline, &'a Buffers<'a>, Range<usize>);

    #[inline(always)]
    unsafe fn run<V: Vector>((plan, &Buffers { src, output, walk }, tiles): Self::Args<'_>) {
        let Pipeline { tiling, kernel, .. } = plan;
        // A kernel may overrun its last slot by a vector, and the halves should not alias in cache.
        let staged = !kernel.direct && kernel.reads != Reads::InPlace;
        let half = if staged {
            (kernel.reads_per_strip * kernel.reads.slots() * plan.pitch as usize).div_ceil(LINE) + 3
        } else {
            0
        };
        let mut scratch = Vec::<Line>::with_capacity(2 * half);
        let mut stages = [0, half].map(|line| scratch.as_mut_ptr().wrapping_add(line).cast::<u8>());

        let carries = plan.bands.iter().flatten().map(|band| band.carries).max();
        let mut drain = Drain::new(output, plan.stores, carries.unwrap_or(0));
        let mut cursor = Cursor::new(&walk.axes, tiling.start, tiles.start);
        for _ in tiles {
            let at_edge = |axis: usize| usize::from(cursor.index[axis] + 1 == walk.axes[axis].len);
            let height = plan.heights[at_edge(walk.rows)];
            let Some(band) = plan.bands[at_edge(walk.columns)..].iter().flatten().next() else {
                break;
            };
            let (tile, position) = (src.wrapping_offset(cursor.at.src), cursor.at.dst);
            cursor.advance();
            let mut prefetcher =
                Prefetcher::new(&plan.footprint, src.wrapping_offset(cursor.at.src));

            for strip in &band.strips {
                let segments = &band.segments[strip.segments.clone()];
                let reads = &band.reads[strip.reads.clone()];
                let slots = kernel.reads.slots();
                let targets = band
                    .targets
                    .get(strip.reads.start * slots..strip.reads.end * slots)
                    .unwrap_or_default();
                let (row_table, stage, pitch, dst) =
                    (&plan.rows[..], stages[0], plan.pitch, output.at(position));
                let mut step =
                    Step { kernel, tile, reads, row_table, rows: 0..0, stage, pitch, dst, targets };
                while step.rows.end < height {
                    let end = step.rows.end + plan.rows_per_turn;
                    step.rows =
                        step.rows.end..if end + kernel.block > height { height } else { end };
                    prefetcher.advance(plan.lines_per_turn);
                    let turn = step.rows.len() * strip.columns * tiling.unit;
                    // SAFETY: C1 and C2. The step is as the kernel asked for, and fills one half
                    // of the stage while the drain empties the other.
                    unsafe {
                        if let Some(fill) = kernel.fill {
                            fill(&step);
                        }
                        drain.advance::<V>((step.rows.end < height).then_some(turn));
                    }
                }
                if plan.stores != Stores::Direct {
                    let from = if staged { stages[0].cast_const() } else { tile };
                    drain.accept(Backlog {
                        segments,
                        from,
                        position,
                        column_bytes: height * tiling.unit,
                    });
                    stages.swap(0, 1);
                }
            }
        }
        // SAFETY: as above.
        unsafe {
            drain.advance::<V>(None);
            drain.finish();
        }
        if plan.stores == Stores::Streaming || kernel.streams {
            fence();
        }
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tiling { rows, columns, across, .. } = &self.tiling;
        writeln!(f, "kernel   {}, on {}", self.kernel, self.tier)?;
        writeln!(f, "rows     {}", show(&rows.part(false)))?;
        writeln!(f, "columns  {}", show(&columns.part(false)))?;
        writeln!(f, "tiles    {}", show(&across.axes))?;
        let stores = match self.stores {
            Stores::Direct if self.kernel.streams => "direct, streaming",
            Stores::Direct => "direct",
            Stores::Cached => "cached",
            Stores::Streaming => "streaming",
            Stores::Scattered { .. } => "scattered",
        };
        write!(f, "stores   {stores}")?;
        if self.threads > 1 { write!(f, ", on up to {} threads", self.threads) } else { Ok(()) }
    }
}
