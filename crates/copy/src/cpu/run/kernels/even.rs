//! The direct loop for channels: evenly spaced groups, with every shuffle and address in a register.
//!
//! ```text
//! for each block of groups:
//!     ask for its lines in the next tile, and load its windows
//!     for each window of output:  store the union of one shuffle of each
//! ```

use super::step::{Fill, Step};
use crate::cpu::machine::{LANE, LINE};
use crate::cpu::plan::{Pick, Shuffle, Stores};
use crate::cpu::simd::{Routine, Vector, prefetch, unroll};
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
        let (is_full, streams) =
            (kernel.stores_vectors(unit), step.tiles.stores == Stores::Through);
        debug_assert!(height >= block && (is_full || !streams));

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
            let mut recipes = [[zero; LOADS]; STORES];
            for (recipe, picks) in recipes.iter_mut().zip(picks) {
                *recipe = Self::recipe(picks);
            }
            for (src, targets) in step.segments() {
                pacer.ask_for(height * unit * kernel.planes);
                let mut outs = [step.out; STORES];
                for (out, store) in outs.iter_mut().zip(&stores) {
                    *out = out.wrapping_offset(targets[store.plane] + store.at);
                }
                // The last block steps back, and overlaps the one before.
                let last = (height - block) * unit;
                let (mut src, last_src) = (src, src.offset((height - block) as isize * stride));
                let mut at = 0;
                // The second block steps back too, so that those after it store aligned vectors.
                let aligns = |rows: &usize| (outs[0].addr() + rows * unit).is_multiple_of(V::BYTES);
                let most = if is_full && height >= 16 * block { block } else { 0 };
                let mut rows = (1..most).find(aligns).unwrap_or(block);
                loop {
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
                        let (result, to) = (Self::mix(windows, recipes[i]), outs[i].add(at));
                        if !streams {
                            prefetch::<1>(to.wrapping_offset(stores[i].hint));
                        }
                        match WORD {
                            _ if streams && to.addr().is_multiple_of(V::BYTES) => result.stream(to),
                            0 if dst_pitch == LANE => result.store(to),
                            0 => result.store_lanes(|lane| to.add(lane * dst_pitch)),
                            _ => result.store_masked(to, stores[i].mask),
                        }
                    }
                    (src, at) = (src.wrapping_offset(rows as isize * stride), at + rows * unit);
                    rows = block;
                    if at > last {
                        if at == height * unit {
                            break;
                        }
                        (src, at) = (last_src, last);
                    }
                }
            }
        }
        pacer.ask_all();
    }
}

impl<const LOADS: usize, const STORES: usize, const WORD: usize> Even<LOADS, STORES, WORD> {
    /// What [`mix`](Self::mix) needs for one store. Lanes take the indices into each window. Whole
    /// vectors take indices into a pair of windows, and then which bytes are of the second pair.
    #[inline(always)]
    unsafe fn recipe<V: Vector>(picks: &[Pick; LOADS]) -> [V; LOADS] {
        // SAFETY: the caller vouches for the tier, and a pick has a whole vector of indices.
        unsafe {
            let zero = V::splat(&[0; LANE]);
            let mut recipe = [zero; LOADS];
            for (j, pick) in picks.iter().enumerate() {
                let indices = V::load(pick.indices.as_ptr());
                if WORD == 0 {
                    recipe[j] = indices;
                    continue;
                }
                let own = zero.permute::<WORD>(pick.mask, V::splat(&[0xff; LANE]), zero);
                let window = V::splat(&[(j % 2 * LINE / WORD) as u8; LANE]);
                recipe[0] = own.select(indices.or(window), recipe[0]);
                if j >= 2 {
                    recipe[1] = recipe[1].or(own);
                }
            }
            recipe
        }
    }

    #[inline(always)]
    unsafe fn mix<V: Vector>(windows: [V; LOADS], recipe: [V; LOADS]) -> V {
        // SAFETY: the caller vouches for the tier.
        unsafe {
            if WORD == 0 {
                let mut result = windows[0].shuffle(recipe[0]);
                unroll!(j < LOADS - 1, {
                    result = result.or(windows[j + 1].shuffle(recipe[j + 1]))
                });
                return result;
            }
            let mut pairs = [windows[0]; 2];
            for (pair, windows) in pairs.iter_mut().zip(windows.chunks(2)) {
                *pair = match *windows {
                    [first, second] => first.permute_pair::<WORD>(second, recipe[0]),
                    _ => pair.permute::<WORD>(
                        u64::MAX >> (LINE - LINE / WORD),
                        windows[0],
                        recipe[0],
                    ),
                };
            }
            if LOADS > 2 { recipe[1].select(pairs[1], pairs[0]) } else { pairs[0] }
        }
    }
}
