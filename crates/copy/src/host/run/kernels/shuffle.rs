//! Groups of rows from a table, put in order by byte shuffles.
//!
//! ```text
//! for each group:
//!     load its windows
//!     for each window of output:  store the union of one shuffle of each
//! ```

use super::strip::{Strip, StripKernel};
use crate::candidate::Candidate;
use crate::hardware::{LANE, LINE};
use crate::host::plan::Shuffle;
use crate::host::run::channels::Channels;
use crate::host::run::registers::blocks;
use crate::host::simd::{Routine, Vector};
use crate::request::nest::{Axis, Offset};
use crate::tier::Tier;

pub fn dispatch(kernel: &Shuffle, tier: Tier) -> StripKernel {
    match kernel.loads.len() {
        _ if kernel.even => evenly,
        1 => tier.dispatch_narrow_shuffling::<ByLanes<1>>(),
        2 => tier.dispatch_narrow_shuffling::<ByLanes<2>>(),
        3 => tier.dispatch_narrow_shuffling::<ByLanes<3>>(),
        4 => tier.dispatch_narrow_shuffling::<ByLanes<4>>(),
        5 => tier.dispatch_narrow_shuffling::<ByLanes<5>>(),
        6 => tier.dispatch_narrow_shuffling::<ByLanes<6>>(),
        7 => tier.dispatch_narrow_shuffling::<ByLanes<7>>(),
        _ => tier.dispatch_narrow_shuffling::<ByLanes<8>>(),
    }
}

/// Hands each segment of an even shuffle to the kernel that needs no table.
unsafe fn evenly(strip: &Strip<'_>) {
    let Strip { tiles, tables, .. } = *strip;
    let shuffle = strip.shuffle();
    let pixels = Axis { len: tables.height, ..tiles.grid.shape[tiles.roles.pixel] };
    let mut prefetcher = strip.prefetcher();
    for (src, targets) in strip.segments() {
        prefetcher.prefetch_bytes_apart(tables.height * tiles.unit * shuffle.planes);
        let dst = strip.out.wrapping_offset(targets[0]);
        let plane_pitch = targets.get(1).map_or(0, |second| second - targets[0]);
        let row = Channels {
            shuffle,
            windows: Channels::windows(shuffle, src),
            dst,
            pixels,
            plane_pitch,
            candidate: Candidate::Direct,
            distance: Offset::default(),
        };
        // SAFETY: the contract of `Strip`. The planes are one axis, and so evenly spaced.
        unsafe { row.copy(tiles.tier) };
    }
    prefetcher.prefetch_rest();
}

/// Each lane takes one group.
struct ByLanes<const LOADS: usize>;

impl<const LOADS: usize> Routine for ByLanes<LOADS> {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        let kernel = strip.shuffle();
        let rows = &strip.tables.rows[..];
        let group = kernel.group;
        let unit = strip.tiles.unit;
        let out = strip.out;
        let loads = *kernel.loads.first_chunk::<LOADS>().expect("the kernel has these loads");
        let stores = &kernel.stores[..];
        let picks = kernel.picks.as_chunks::<LOADS>().0;
        let bytes = group * unit;
        let last_segment = kernel
            .overhang
            .map(|end| strip.src_end.wrapping_offset(-strip.tables.farthest_row - end));
        debug_assert!(strip.tables.height >= group * V::LANES);
        let mut prefetcher = strip.prefetcher();

        for (src, targets) in strip.segments() {
            prefetcher.prefetch_bytes_apart(rows.len() * unit * kernel.planes);
            let may_leave = last_segment.is_some_and(|last| src > last);
            for top in blocks(0..strip.tables.height, group * V::LANES) {
                // SAFETY: a block lies inside the rows.
                let start = |lane: usize| unsafe {
                    src.offset(*rows.get_unchecked(top + lane % V::LANES * group))
                };
                let starts = [start(0), start(1), start(2), start(3)];
                let out = out.wrapping_add(top * unit);
                // SAFETY: the contract of `Strip`. Each window lies inside its group, or else gaps
                // are readable, and here it is kept inside the span.
                unsafe {
                    if may_leave && byte_by_byte(strip, src, top, V::LANES, out, targets) {
                        continue;
                    }
                    let mut windows = [V::splat(&[0; LANE]); LOADS];
                    for (window, load) in windows.iter_mut().zip(&loads) {
                        *window = V::load_lanes(|lane| starts[lane].offset(load.at));
                    }
                    for (store, picks) in stores.iter().zip(picks) {
                        let mut result = V::splat(&[0; LANE]);
                        for (window, pick) in windows.iter().zip(picks) {
                            result = result.or(window.shuffle(V::splat(pick)));
                        }
                        let to = out.offset(*targets.get_unchecked(store.plane) + store.at);
                        store_groups(result, to, bytes, store.len);
                    }
                }
            }
        }
        prefetcher.prefetch_rest();
    }
}

/// Stores the first `len` bytes of each lane, `pitch` apart.
#[inline(always)]
unsafe fn store_groups<V: Vector>(lanes: V, to: *mut u8, pitch: usize, len: usize) {
    // SAFETY: the caller vouches for those bytes.
    unsafe {
        if len < LANE {
            let mut bytes = [0; LINE];
            lanes.store(bytes.as_mut_ptr());
            for lane in 0..V::LANES {
                V::copy_in_lane(bytes.as_ptr().add(lane * LANE), to.add(lane * pitch), len);
            }
        } else {
            lanes.store_lanes(|lane| to.add(lane * pitch));
        }
    }
}

/// Moves some groups without vectors if a window would leave the source, and says whether it did.
#[cold]
unsafe fn byte_by_byte(
    strip: &Strip<'_>,
    src: *const u8,
    top: usize,
    groups: usize,
    out: *mut u8,
    targets: &[isize],
) -> bool {
    let kernel = strip.shuffle();
    let rows = strip.tables.rows[top..].iter().step_by(kernel.group).take(groups);
    let starts = rows.map(|&row| src.wrapping_offset(row));
    let end = kernel.overhang.unwrap_or(0);
    if starts.clone().all(|start| start.wrapping_offset(end) <= strip.src_end) {
        return false;
    }
    for (lane, start) in starts.enumerate() {
        for (number, store) in kernel.stores.iter().enumerate() {
            let to = out.wrapping_offset(targets[store.plane] + store.at);
            for byte in 0..store.len {
                let origin = kernel.origin(number, byte).expect("each byte has one origin");
                // SAFETY: the caller vouches for the bytes of the groups.
                unsafe {
                    let to = to.add(lane * kernel.group * strip.tiles.unit + byte);
                    to.write(start.offset(origin).read());
                }
            }
        }
    }
    true
}
