//! Every hardware fact and cost that the planner uses.
//!
//! Only what holds on all processors belongs here. What differs between them by more than a few
//! percent is a candidate, and is timed where it runs.

/// The bytes in one lane of a vector. Most shuffles stay inside their lanes.
pub const LANE: usize = 16;
/// The bytes in a cache line of x86-64 and of most Arm cores. Only x86-64's streaming stores need
/// whole lines. Where a line has 128, as on Apple silicon, it is merely prefetched twice.
pub const LINE: usize = 64;
/// The lines in a set of the first-level cache: 8 or 12 on x86-64, by the vendors' manuals.
pub const WAYS: usize = 8;
/// The sets of that cache.
const SETS: usize = 64;
/// The bytes of that cache: 32 or 48 KiB.
pub const FIRST_LEVEL: usize = 48 << 10;
/// Lines that lie a multiple of this many bytes apart share at most four of that cache's sets.
const ALIASING: isize = 1 << 10;

/// The most bytes that are prefetched at once. Bursts of 2 KiB cost Skylake a quarter of its speed.
pub const BURST: usize = 512;
/// The bytes in a strip, where the kernel leaves a choice. Three must fit the first-level cache.
pub const STRIP: usize = 4 << 10;
/// How far ahead a sequential copy prefetches, and so the bytes of a tile whose two sides run the
/// same way. From 2 to 8 KiB are equally fast, and a longer tile has less overhead.
pub const PREFETCH_DISTANCE: usize = 4 << 10;
/// Tiles of up to this many bytes are prefetched into the first-level cache, and others into the
/// second.
pub const FIRST_LEVEL_TILE: usize = 10 << 10;
/// Memory serves this many runs side by side faster than one after the other: by 3 to 25% in
/// transposes on Skylake, with no more gain from eight.
pub const PREFETCH_STREAMS: usize = 4;
/// The bytes of a run that the processor's own prefetcher follows, which is the least of any page.
pub const LONG_RUN: usize = 4 << 10;
/// The bytes of a temporary that should stay in the second-level cache, which has 512 KiB or more.
pub const SCRATCH: usize = 256 << 10;

/// Up to this many cells take less time to move one by one than a tile takes to plan.
pub const FEW_CELLS: usize = 4096;
/// A cell of this many bytes is a run, which gains nothing from being collected with others.
pub const LONG_CELL: usize = 8 * LINE;
/// Copies that read and write fewer bytes than this stay in some cache of every processor.
pub const CACHED_TRAFFIC: usize = 2 << 20;

/// Costs in instructions, counted in the kernels' assembly. They only choose between kernels,
/// whose costs differ by whole factors.
pub mod cost {
    /// A shuffle, with its share of merging the results.
    pub const SHUFFLE: f32 = 1.5;
    /// A load or a store whose address is in a register.
    pub const ACCESS: f32 = 1.5;
    /// One whose address comes from a table.
    pub const LOOKUP: f32 = 2.5;
    /// One trip of a loop over blocks that follows tables.
    pub const BLOCK: f32 = 24.0;
    /// Planning a shuffle.
    pub const PLANNING: f32 = 9000.0;
}

/// Whether lines this far apart compete for a few sets of the first-level cache.
#[inline]
pub fn aliases(step: isize) -> bool {
    step != 0 && step % ALIASING == 0
}

/// How many lines that lie `step` bytes apart the first-level cache is sure to hold. Each factor of
/// two in the step halves the sets that they share.
#[inline]
pub fn cached_rows(step: isize) -> usize {
    (WAYS * SETS) >> step.trailing_zeros().saturating_sub(LINE.ilog2()).min(SETS.ilog2())
}

/// The size of the largest cache in bytes, as far as one thread can count on it.
///
/// Server processors report hundreds of megabytes that dozens of cores share, hence the cap.
/// Virtual machines report anything, so this only says which candidate is tried first.
pub fn last_level_cache() -> usize {
    crate::caches::largest().unwrap_or(16 << 20).clamp(2 * CACHED_TRAFFIC, 32 << 20)
}
