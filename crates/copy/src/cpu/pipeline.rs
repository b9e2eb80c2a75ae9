//! The route for large copies. Three things take turns, a few cache lines at a time, so that
//! memory is always reading and writing: the next tile is prefetched, a kernel rearranges a strip
//! of this tile into a small stage, and the strip before drains into the destination.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::carry::{Carried, Carries};
use super::drain::{Backlog, Drain, Stores};
use super::kernels::{self, Kernel, Proposal, Step};
use super::loops::Loops;
use super::output::Output;
use super::pieces::Pieces;
use super::prefetch::Prefetcher;
use super::simd::{LINE, Routine, Vector, fence};
use super::tables::Tables;
use super::task::Task;
use super::threads;
use super::tile::Tile;
use super::tiling::Tiling;
use crate::Tier;
use crate::nest::{Cursor, Nest, Offset, count, show};

#[derive(Clone, Debug)]
pub struct Pipeline {
    tiling: Tiling,
    kernel: Kernel,
    /// One for each size of tile.
    sizes: Vec<Tables>,
    /// Where the source's span ends.
    end: isize,
    /// Whether one stage drains while another fills. In the cache, one is faster.
    overlaps: bool,
    tier: Tier,
    threads: usize,
}

impl Pipeline {
    /// Plans with the cheapest kernel, if any is under the task's limit.
    pub fn new(task: &Task<'_>, threads: usize) -> Option<Box<Self>> {
        let Proposal { mut tiling, kernel, .. } = kernels::cheapest(task)?;
        if kernel.stores.carry() > 0 {
            tiling.follow_destination();
        }
        let sizes =
            tiling.sizes().map(|tile| Tables::new(tile, &kernel, task)).collect::<Option<_>>()?;
        let end = task.nest.start.src + Pieces::span(&task.nest.axes, task.nest.cell).end;
        Some(Box::new(Self {
            tiling,
            kernel,
            sizes,
            end,
            overlaps: task.far,
            tier: task.tier,
            threads,
        }))
    }

    /// Whether it may have made use of an aligned task.
    pub fn needs_alignment(&self) -> bool {
        self.kernel.stores.need_alignment()
    }

    /// # Safety
    /// C1, for the task that the pipeline was planned for. If that was aligned, and it
    /// [needs to be](Self::needs_alignment), the nest starts on a cache line of `output`.
    pub unsafe fn run(&self, src: *const u8, output: Output<'_>) {
        let (run, buffers) = (self.tier.compile::<Tiles>(), &Buffers { src, output });
        // SAFETY: C1 to C3.
        threads::share(count(&self.tiling.walk), self.threads, &|tiles| unsafe {
            run((self, buffers, tiles))
        });
    }

    /// Moves a tile without its kernel, whose last window would leave the source.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the tile is one of the tiling's.
    #[cold]
    unsafe fn run_by_loops(&self, tile: &Tile, start: Offset, &Buffers { src, output }: &Buffers) {
        let nest = Nest { axes: tile.axes.clone(), cell: tile.cell, start };
        // SAFETY: the tile is a part of the nest, and its first axis is the nest's.
        unsafe { Loops::new(&nest, output.converter, self.tier).run(&nest, src, output) }
    }
}

struct Buffers<'a> {
    src: *const u8,
    output: Output<'a>,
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
    unsafe fn run<V: Vector>((plan, buffers, tiles): Self::Args<'_>) {
        let (Pipeline { tiling, kernel, sizes, .. }, &Buffers { src, output }) = (plan, buffers);
        let lines = sizes.iter().map(|tables| tables.stage_bytes.div_ceil(LINE)).max();
        let mut scratch = Vec::<Line>::with_capacity(2 * lines.unwrap_or(0));
        let mut stages = [0, lines.unwrap_or(0)]
            .map(|line| scratch.as_mut_ptr().wrapping_add(line).cast::<u8>());
        let mut carries = Carries::new(kernel.stores.carry(), sizes);
        let mut drain = Drain::new(output, kernel.stores, plan.tier);
        let mut cursor = Cursor::new(&tiling.walk, tiling.start, tiles.start);
        let mut next = (cursor.at, &sizes[tiling.size_at(&cursor.index)]);
        let fits = |(at, tables): (Offset, &Tables)| {
            tables.overhang.is_none_or(|end| at.src + end <= plan.end)
        };
        let mut carried = Carried::default();

        for left in (0..tiles.len()).rev() {
            let (at, tables) = next;
            cursor.advance();
            next = (cursor.at, &sizes[tiling.size_at(&cursor.index)]);
            if !fits((at, tables)) {
                // SAFETY: the routine's contract, which is that of `run`.
                unsafe { plan.run_by_loops(&tables.tile, at, buffers) };
                continue;
            }
            let onward = left > 0 && fits(next) && carries.link((at, tables), next);
            carried = Carried { start: carried.end, end: onward };
            let [reading, writing] = &next.1.ahead;
            let mut reading =
                Prefetcher::new(src.wrapping_offset(next.0.src), reading, tables.turns.len());
            let mut writing = Prefetcher::new(output.at(next.0.dst), writing, tables.turns.len());
            let tile = src.wrapping_offset(at.src);

            for strip in &tables.strips {
                let out = if kernel.is_staged() { stages[0] } else { output.at(at.dst) };
                let from = if kernel.is_staged() { out } else { tile };
                let (runs, position, aligned) =
                    (&tables.runs[strip.runs.clone()], at.dst, tables.whole_lines);
                let backlog = Backlog { runs, run: tables.run, from, position, carried, aligned };
                if kernel.stores.stream() && !aligned {
                    backlog.prefetch_edges(output);
                }
                let share = drain.left().div_ceil(strip.turns.len());
                let mut step = Step { kernel, tables, tile, out, rows: 0..0, reads: 0..0 };
                // SAFETY: C1 and C2. Each step is as the kernel asked for. The shares add up to
                // the whole backlog, so a stage has drained before it is filled again.
                unsafe {
                    for turn in &tables.turns[strip.turns.clone()] {
                        reading.advance();
                        writing.advance();
                        if let Some(fill) = kernel.fill {
                            [step.rows, step.reads] = turn.clone();
                            fill(&step);
                        }
                        drain.advance::<V>(share);
                    }
                    if carried.start || carried.end {
                        carries.exchange(tables, strip.runs.clone(), out);
                    }
                    drain.accept(backlog);
                    match plan.overlaps {
                        true => stages.swap(0, 1),
                        false => drain.advance::<V>(drain.left()),
                    }
                }
            }
        }
        // SAFETY: as above.
        unsafe { drain.advance::<V>(drain.left()) };
        if kernel.stores.stream() {
            fence();
        }
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tiling { tile, walk, .. } = &self.tiling;
        writeln!(f, "kernel   {}, on {}", self.kernel.name, self.tier)?;
        writeln!(f, "rows     {}", show(tile.rows()))?;
        writeln!(f, "columns  {}", show(tile.columns()))?;
        writeln!(f, "tiles    {}", show(walk))?;
        let stores = match self.kernel.stores {
            Stores::Direct { streaming: true } => "direct, streaming",
            Stores::Direct { streaming: false } => "direct",
            Stores::Cached => "cached",
            Stores::Streaming { .. } => "streaming",
            Stores::Scattered { .. } => "scattered",
        };
        write!(f, "stores   {stores}")?;
        if self.threads > 1 { write!(f, ", on up to {} threads", self.threads) } else { Ok(()) }
    }
}
