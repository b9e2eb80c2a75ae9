//! Groups of rows from a table, put in order by shuffles or permutes.
//!
//! ```text
//! for each group:
//!     load its windows
//!     for each window of output:  store the union of one shuffle of each
//! ```

use super::step::{Fill, Step, blocks};
use crate::cpu::machine::{LANE, LINE};
use crate::cpu::plan::Shuffle;
use crate::cpu::simd::{Routine, Vector};
use crate::tier::Tier;

pub fn compile(kernel: &Shuffle, tier: Tier) -> Fill {
    fn with_loads<const LOADS: usize>(word: Option<usize>, tier: Tier) -> Fill {
        match word {
            None => tier.compile_shuffling::<ByLanes<LOADS>>(),
            Some(1) => tier.compile_permuting::<ByWords<LOADS, 1>, true>(),
            Some(2) => tier.compile_permuting::<ByWords<LOADS, 2>, false>(),
            Some(_) => tier.compile_permuting::<ByWords<LOADS, 4>, false>(),
        }
    }
    let all = [
        with_loads::<1>,
        with_loads::<2>,
        with_loads::<3>,
        with_loads::<4>,
        with_loads::<5>,
        with_loads::<6>,
        with_loads::<7>,
        with_loads::<8>,
    ];
    all[kernel.loads.len() - 1](kernel.word, tier)
}

/// Each lane takes one group.
struct ByLanes<const LOADS: usize>;

impl<const LOADS: usize> Routine for ByLanes<LOADS> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (kernel, rows) = (step.shuffle(), &step.tables.rows[..]);
        let (group, unit, out) = (kernel.group, step.tiles.unit, step.out);
        let loads = *kernel.loads.first_chunk::<LOADS>().expect("the kernel has these loads");
        let (stores, picks) = (&kernel.stores[..], kernel.picks.as_chunks::<LOADS>().0);
        let bytes = group * unit;
        let last_segment = kernel
            .overhang
            .map(|end| step.buffers.src_end.wrapping_offset(-step.tables.farthest_row - end));
        debug_assert!(step.tables.height >= group * V::LANES);
        let mut pacer = step.pacer();

        for (src, targets) in step.segments() {
            pacer.ask_for(rows.len() * unit * kernel.planes);
            let may_leave = last_segment.is_some_and(|last| src > last);
            for top in blocks(0..step.tables.height, group * V::LANES) {
                // SAFETY: a block lies inside the rows.
                let start = |lane: usize| unsafe {
                    src.offset(*rows.get_unchecked(top + lane % V::LANES * group))
                };
                let starts = [start(0), start(1), start(2), start(3)];
                let out = out.wrapping_add(top * unit);
                // SAFETY: the contract of `Step`. Each window lies inside its group, or else gaps
                // are readable, and here it is kept inside the span.
                unsafe {
                    if may_leave && byte_by_byte(step, src, top, V::LANES, out, targets) {
                        continue;
                    }
                    let mut windows = [V::splat(&[0; LANE]); LOADS];
                    for (window, load) in windows.iter_mut().zip(&loads) {
                        *window = V::load_lanes(|lane| starts[lane].offset(load.at));
                    }
                    for (store, picks) in stores.iter().zip(picks) {
                        let mut result = V::splat(&[0; LANE]);
                        for (window, pick) in windows.iter().zip(picks) {
                            result = result.or(window.shuffle(V::load(pick.indices.as_ptr())));
                        }
                        let to = out.offset(*targets.get_unchecked(store.plane) + store.at);
                        store_groups(result, to, bytes, store.len);
                    }
                }
            }
        }
        pacer.ask_all();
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
    step: &Step<'_>,
    src: *const u8,
    top: usize,
    groups: usize,
    out: *mut u8,
    targets: &[isize],
) -> bool {
    let kernel = step.shuffle();
    let rows = step.tables.rows[top..].iter().step_by(kernel.group).take(groups);
    let starts = rows.map(|&row| src.wrapping_offset(row));
    let end = kernel.overhang.unwrap_or(0);
    if starts.clone().all(|start| start.wrapping_offset(end) <= step.buffers.src_end) {
        return false;
    }
    for (lane, start) in starts.enumerate() {
        for (number, store) in kernel.stores.iter().enumerate() {
            let to = out.wrapping_offset(targets[store.plane] + store.at);
            for byte in 0..store.len {
                let origin = kernel.origin(number, byte).expect("each byte has one origin");
                // SAFETY: the caller vouches for the bytes of the groups.
                unsafe {
                    let to = to.add(lane * kernel.group * step.tiles.unit + byte);
                    to.write(start.offset(origin).read());
                }
            }
        }
    }
    true
}

/// A whole vector takes one group, and masks keep it to the group's bytes.
struct ByWords<const LOADS: usize, const WORD: usize>;

impl<const LOADS: usize, const WORD: usize> Routine for ByWords<LOADS, WORD> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (kernel, rows) = (step.shuffle(), &step.tables.rows[..]);
        let (unit, out) = (step.tiles.unit, step.out);
        let loads = *kernel.loads.first_chunk::<LOADS>().expect("the kernel has these loads");
        let (stores, picks) = (&kernel.stores[..], kernel.picks.as_chunks::<LOADS>().0);
        debug_assert!(V::BYTES == LINE && step.tables.height >= kernel.group);
        let mut pacer = step.pacer();

        for (src, targets) in step.segments() {
            pacer.ask_for(rows.len() * unit * kernel.planes);
            for top in blocks(0..step.tables.height, kernel.group) {
                // SAFETY: the contract of `Step`. The masks keep each window inside its group.
                unsafe {
                    let (start, out) = (src.offset(rows[top]), out.wrapping_add(top * unit));
                    let mut windows = [V::splat(&[0; LANE]); LOADS];
                    for (window, load) in windows.iter_mut().zip(&loads) {
                        *window = V::load_masked(start.offset(load.at), load.mask);
                    }
                    for (store, picks) in stores.iter().zip(picks) {
                        let mut result = V::splat(&[0; LANE]);
                        for (&window, pick) in windows.iter().zip(picks) {
                            let indices = V::load(pick.indices.as_ptr());
                            result = result.permute::<WORD>(pick.mask, window, indices);
                        }
                        let to = out.offset(*targets.get_unchecked(store.plane) + store.at);
                        result.store_masked(to, store.mask);
                    }
                }
            }
        }
        pacer.ask_all();
    }
}
