//! The direct loop for channels: evenly spaced groups, with every shuffle and address in a register.
//!
//! ```text
//! for each block of groups:
//!     ask for its lines in the next tile, and load its windows
//!     for each window of output:  store the union of one shuffle of each
//! ```

use super::step::{Fill, Step};
use crate::cpu::machine::LANE;
use crate::cpu::plan::Shuffle;
use crate::cpu::simd::{Routine, Vector, prefetch};
use crate::tier::Tier;

pub fn compile(kernel: &Shuffle, tier: Tier) -> Fill {
    fn with_both<const L: usize, const S: usize>(word: Option<usize>, tier: Tier) -> Fill {
        match word {
            None => tier.compile_shuffling::<Even<L, S, 0>>(),
            Some(1) => tier.compile_permuting::<Even<L, S, 1>, true>(),
            Some(2) => tier.compile_permuting::<Even<L, S, 2>, false>(),
            Some(_) => tier.compile_permuting::<Even<L, S, 4>, false>(),
        }
    }
    fn with_loads<const L: usize>(kernel: &Shuffle, tier: Tier) -> Fill {
        let all = [with_both::<L, 1>, with_both::<L, 2>, with_both::<L, 3>, with_both::<L, 4>];
        all[kernel.stores.len() - 1](kernel.word, tier)
    }
    let all = [with_loads::<1>, with_loads::<2>, with_loads::<3>, with_loads::<4>];
    all[kernel.loads.len() - 1](kernel, tier)
}

/// With a `WORD` of 0 each lane takes a group. Otherwise the whole vector does, with masks.
struct Even<const LOADS: usize, const STORES: usize, const WORD: usize>;

impl<const LOADS: usize, const STORES: usize, const WORD: usize> Routine
    for Even<LOADS, STORES, WORD>
{
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let kernel = step.shuffle();
        let (height, unit) = (step.tables.height, step.tiles.unit);
        let stride = step.tiles.grid.shape[step.tiles.roles.pixel].src;
        let block = kernel.group * if WORD == 0 { V::LANES } else { 1 };
        let (src_pitch, dst_pitch) = (stride * kernel.group as isize, unit * kernel.group);
        debug_assert!(height >= block);

        let mut loads = *kernel.loads.first_chunk::<LOADS>().expect("the kernel has these loads");
        let mut stores =
            *kernel.stores.first_chunk::<STORES>().expect("the kernel has these stores");
        loads.iter_mut().for_each(|load| load.hint = load.hint.wrapping_add(step.lead.src));
        stores.iter_mut().for_each(|store| store.hint = store.hint.wrapping_add(step.lead.dst));
        let picks = &kernel.picks.as_chunks::<LOADS>().0[..STORES];
        let mut pacer = step.pacer();
        // SAFETY: the contract of `Step`. Each window lies inside its group, and each block inside
        // the rows.
        unsafe {
            let zero = V::splat(&[0; LANE]);
            let (mut indices, mut masks) = ([[zero; LOADS]; STORES], [[0; LOADS]; STORES]);
            for i in 0..STORES {
                for j in 0..LOADS {
                    indices[i][j] = V::load(picks[i][j].indices.as_ptr());
                    masks[i][j] = picks[i][j].mask;
                }
            }
            for (src, targets) in step.segments() {
                pacer.ask_for(height * unit * kernel.planes);
                let mut outs = [step.out; STORES];
                for (out, store) in outs.iter_mut().zip(&stores) {
                    *out = out.wrapping_offset(targets[store.plane] + store.at);
                }
                let mut top = 0;
                loop {
                    let (src, at) = (src.offset(top as isize * stride), top * unit);
                    let mut windows = [zero; LOADS];
                    for (window, load) in windows.iter_mut().zip(&loads) {
                        let from = src.offset(load.at);
                        prefetch::<1>(from.wrapping_offset(load.hint));
                        *window = match WORD {
                            0 => V::load_lanes(|lane| from.offset(lane as isize * src_pitch)),
                            _ => V::load_masked(from, load.mask),
                        };
                    }
                    for i in 0..STORES {
                        let mut result = zero;
                        for j in 0..LOADS {
                            result = match WORD {
                                0 => result.or(windows[j].shuffle(indices[i][j])),
                                _ => result.permute::<WORD>(masks[i][j], windows[j], indices[i][j]),
                            };
                        }
                        let to = outs[i].add(at);
                        prefetch::<1>(to.wrapping_offset(stores[i].hint));
                        match WORD {
                            0 if dst_pitch == LANE => result.store(to),
                            0 => result.store_lanes(|lane| to.add(lane * dst_pitch)),
                            _ => result.store_masked(to, stores[i].mask),
                        }
                    }
                    // The last block steps back, and overlaps the one before.
                    if top + block == height {
                        break;
                    }
                    top = (top + block).min(height - block);
                }
            }
        }
        pacer.ask_all();
    }
}
