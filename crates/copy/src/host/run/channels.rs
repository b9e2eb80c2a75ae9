//! Splitting, merging, reversing or dropping channels, with every shuffle and address in a register.
//!
//! ```text
//! for each block, which has a group of pixels for each lane:
//!     load its windows
//!     make each window of output as the union of one shuffle of each
//!     store them, as whole vectors if they touch
//! ```

use std::array::from_fn;
use std::hint::black_box;

use crate::candidate::Candidate;
use crate::hardware::LANE;
use crate::host::plan::{MOST_EVEN, Shuffle, Window};
use crate::host::simd::{Compiled, Routine, Vector, prefetch};
use crate::request::nest::{Axis, Offset};
use crate::tier::Tier;

/// One row of pixels, for an even shuffle.
pub struct Channels<'a> {
    pub shuffle: &'a Shuffle,
    /// Where each window of the first group is loaded from. They may lie in different arrays.
    pub windows: [*const u8; MOST_EVEN],
    pub dst: *mut u8,
    /// The loop over pixels, which touch each other in the destination. It has a group for each
    /// lane of the narrow tier.
    pub pixels: Axis,
    /// The bytes from one plane of the destination to the next.
    pub plane_pitch: isize,
    pub candidate: Candidate,
    /// How far ahead to prefetch, unless the candidate is `Direct`.
    pub distance: Offset,
}

impl Channels<'_> {
    /// The windows of a row whose first cell is at `src`.
    #[inline]
    pub fn windows(shuffle: &Shuffle, src: *const u8) -> [*const u8; MOST_EVEN] {
        from_fn(|i| shuffle.loads.get(i).map_or(src, |load| src.wrapping_offset(load.at)))
    }

    /// # Safety
    /// C1 and C2. If the candidate streams, a fence follows.
    pub unsafe fn copy(&self, tier: Tier) {
        // SAFETY: the caller's contract.
        unsafe { self.copy_moved(&self.blocks(tier), Offset::default()) }
    }

    /// Copies a row like this one, which lies `moved` further on.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy), for that row. The blocks are this row's. If they stream, it is not moved.
    #[inline]
    pub unsafe fn copy_moved(&self, blocks: &Blocks, moved: Offset) {
        // SAFETY: the caller's contract, and the blocks have as many lanes as their kernel.
        unsafe { (blocks.kernel)((self, blocks, moved)) }
    }

    #[inline]
    pub fn blocks(&self, tier: Tier) -> Blocks {
        fn with_loads<const LOADS: usize>(stores: usize, tier: Tier) -> Kernel {
            match stores {
                1 => tier.dispatch_shuffling::<Even<LOADS, 1>>(),
                2 => tier.dispatch_shuffling::<Even<LOADS, 2>>(),
                3 => tier.dispatch_shuffling::<Even<LOADS, 3>>(),
                _ => tier.dispatch_shuffling::<Even<LOADS, 4>>(),
            }
        }
        let Self { shuffle, dst, pixels, .. } = *self;
        let tier = if pixels.len >= shuffle.group * tier.lanes() { tier } else { tier.narrow() };
        let all = [with_loads::<1>, with_loads::<2>, with_loads::<3>, with_loads::<4>];
        let kernel = all[shuffle.loads.len() - 1](shuffle.stores.len(), tier);
        let lanes = tier.lanes();
        let unit = pixels.dst as usize;
        let vector = lanes * LANE;
        let len = shuffle.group * lanes;
        let place = |store: &Window| store.at + store.plane as isize * self.plane_pitch;
        let mut stores = from_fn(|i| shuffle.stores.get(i).map_or(0, place));
        let output = match unit * shuffle.group {
            LANE => Output::Planar,
            bytes if shuffle.planes == 1 && bytes == shuffle.stores.len() * LANE => {
                stores = from_fn(|i| (i * vector) as isize);
                Output::Interleaved
            }
            _ => Output::Scattered,
        };
        let aligns = |pixel: &usize| (dst.addr() + pixel * unit) & (vector - 1) == 0;
        let aligned = if pixels.len > 16 * len { (1..=len).find(aligns) } else { None };
        let streams = self.candidate.streams()
            && aligned.is_some()
            && output != Output::Scattered
            && stores.iter().all(|&at| at as usize & (vector - 1) == 0);
        Blocks { kernel, stores, output, second: aligned.unwrap_or(len), streams }
    }
}

/// How the windows of a block lie in the destination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    /// Each window has a plane of its own, in which the lanes follow each other.
    Planar,
    /// All the windows of one lane follow each other, and then come those of the next.
    Interleaved,
    /// They overlap, or several lie in each of several planes.
    Scattered,
}

/// A row, cut into blocks for vectors of some width.
pub struct Blocks {
    kernel: Kernel,
    /// Where each vector of a block is stored, from the block's first pixel.
    stores: [isize; MOST_EVEN],
    output: Output,
    /// The first pixel of the second block. It may step back, so that the rest are aligned.
    second: usize,
    /// Whether all blocks but the first and the last are aligned, and take non-temporal stores.
    streams: bool,
}

type Kernel = Compiled<Even<1, 1>>;

struct Even<const LOADS: usize, const STORES: usize>;

impl<const LOADS: usize, const STORES: usize> Routine for Even<LOADS, STORES> {
    type Args<'a> = (&'a Channels<'a>, &'a Blocks, Offset);

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "each index is that of a register")]
    unsafe fn run<V: Vector>((row, blocks, moved): Self::Args<'_>) {
        let Blocks { stores, output, second, streams, .. } = *blocks;
        let Channels { shuffle, windows, dst, pixels, candidate, distance, .. } = *row;
        let dst = dst.wrapping_offset(moved.dst);
        let src_pitch = pixels.src * shuffle.group as isize;
        let dst_pitch = pixels.dst * shuffle.group as isize;
        let len = shuffle.group * V::LANES;
        let last = pixels.len - len;
        let prefetches = candidate != Candidate::Direct;

        // SAFETY: the contract of `copy`. Each window lies inside its group, and each block inside
        // the row.
        unsafe {
            let zero = V::splat(&[0; LANE]);
            let mut picks = [[zero; LOADS]; STORES];
            for (i, pick) in shuffle.picks[..LOADS * STORES].iter().enumerate() {
                picks[i / LOADS][i % LOADS] = V::splat(pick);
            }
            // The first block, those that follow each other from the second on, and the last.
            let middle = last.saturating_sub(second).div_ceil(len);
            let parts = [(0, 1, false), (second, middle, streams), (last, last.min(1), false)];
            for (pixel, count, is_streamed) in parts {
                let mut src_at = (pixel as isize).wrapping_mul(pixels.src).wrapping_add(moved.src);
                let mut dst = dst.wrapping_offset((pixel as isize).wrapping_mul(pixels.dst));
                for _ in 0..count {
                    // Hidden, or the compiler steps a pointer for each lane, and runs out of registers.
                    let at = black_box(src_at);
                    let lane = |j: usize, lane: usize| {
                        windows[j].wrapping_offset(at + lane as isize * src_pitch)
                    };
                    let to = |i: usize| dst.offset(stores[i]);
                    if prefetches {
                        // The lanes take turns, which then misses no line of a block.
                        for j in 0..LOADS {
                            prefetch::<1>(lane(j, j % V::LANES).wrapping_offset(distance.src));
                        }
                        for i in 0..if streams { 0 } else { STORES } {
                            prefetch::<1>(to(i).wrapping_offset(distance.dst));
                        }
                    }
                    let mut results = [zero; STORES];
                    for j in 0..LOADS {
                        let loaded = V::load_lanes(|number| lane(j, number));
                        for i in 0..STORES {
                            results[i] = results[i].or(loaded.shuffle(picks[i][j]));
                        }
                    }
                    if output == Output::Interleaved {
                        results = interleave_lanes(results);
                    }
                    if is_streamed {
                        for i in 0..STORES {
                            results[i].stream(to(i));
                        }
                    } else if output == Output::Scattered {
                        for i in 0..STORES {
                            results[i].store_lanes(|lane| to(i).offset(lane as isize * dst_pitch));
                        }
                    } else {
                        for i in 0..STORES {
                            results[i].store(to(i));
                        }
                    }
                    src_at = src_at.wrapping_add(src_pitch.wrapping_mul(V::LANES as isize));
                    dst = dst.wrapping_offset(dst_pitch.wrapping_mul(V::LANES as isize));
                }
            }
        }
    }
}

/// The first lanes of all the vectors, then their second lanes, and so on.
#[inline(always)]
unsafe fn interleave_lanes<V: Vector, const N: usize>(vectors: [V; N]) -> [V; N] {
    let mut result = vectors;
    for (i, vector) in result.iter_mut().enumerate() {
        let lane = |own: usize| {
            let number = i * V::LANES + own;
            (&raw const vectors[number % N]).cast::<u8>().wrapping_add(number / N * LANE)
        };
        // SAFETY: the caller vouches for the tier, and each lane lies in one of the vectors.
        *vector = unsafe { V::load_lanes(lane) };
    }
    result
}
