//! A gather of whole cache lines, for cells of 8 and 16 bytes whose columns start anywhere.
//!
//! Each column skips to its own first line boundary, and so takes its rows a little later than its
//! neighbours do. Every line can then stream as soon as it is gathered, with no stage. Narrower
//! cells would keep more rows in flight than a processor can follow.

use std::array::from_fn;

use super::{Kernel, Proposal, Step};
use crate::cpu::drain::Stores;
use crate::cpu::simd::{LINE, Routine, Vector};
use crate::cpu::task::{MOST_ENTRIES, Task, spreads_writes};
use crate::cpu::tiling::{Goal, Run, Tiler};
use crate::nest::count;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let cell = task.nest.cell;
    if !task.streams() || task.converter.is_some() || task.nest.axes.len() < 2 {
        return None;
    }
    let fill = match cell {
        8 => task.tier.compile::<Lines<8, 8>>(),
        16 => task.tier.compile::<Lines<16, 4>>(),
        _ => return None,
    };
    // Nothing has to stay in the cache, so only the tables limit a tile.
    let [dst, src] = [4 << 10, 8 << 10].map(|bytes| Run { len: bytes / cell, block: LINE / cell });
    let tiler = Tiler::new(task.nest, Goal { dst, src, bytes: None });
    let mut tallest_first = (1..=tiler.most_rows()).rev().map(|rows| tiler.finish(0, rows));
    let tiling = tallest_first.find(|tiling| tiling.tile.has_long_streams())?;
    let tile = &tiling.tile;
    let steps = tile.columns().iter().chain(&tiling.walk);
    let suits = tile.is_dense()
        && steps.map(|axis| axis.dst).all(|step| step % cell as isize == 0)
        && tile.depth() >= 12 * LINE
        && count(tile.rows()) + count(tile.columns()) <= MOST_ENTRIES
        && spreads_writes(tile, LINE);
    let kernel = Kernel::new("lines", Some(fill), Stores::Direct { streaming: true });
    let kernel = Kernel { row_table: true, prefetch: false, ..kernel };
    task.proposal(0.8 / cell as f32, suits.then_some(tiling)?, kernel)
}

/// `N` cells make a line.
struct Lines<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Lines<CELL, N> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (rows, (reads, targets)) = (&step.tables.rows[step.rows.clone()], step.reads());
        let (tile, out) = (step.tile, step.out.wrapping_add(step.rows.start * CELL));
        let skip = |to: *mut u8| to.addr().wrapping_neg() % LINE / CELL;
        // The rows that every column can stream after its skip, if cells keep inside lines.
        let streamed = match out.addr() % CELL {
            0 => rows.len().saturating_sub(N - 1) / N * N,
            _ => 0,
        };
        // SAFETY: the contract of `Step`. Targets are whole cells apart, so a skip ends on a line.
        unsafe {
            let cell = |read, row| tile.offset(read + row).cast::<[u8; CELL]>().read();
            for top in (0..streamed).step_by(N) {
                let rows = &rows[top..][..2 * N - 1];
                for (&read, &[target]) in reads.iter().zip(targets) {
                    let to = out.offset(target).add(top * CELL);
                    let line: [_; N] = from_fn(|i| cell(read, rows[skip(to) + i]));
                    let (from, to) = (line.as_ptr().cast::<u8>(), to.add(skip(to) * CELL));
                    for at in (0..LINE).step_by(V::BYTES) {
                        V::load(from.add(at)).stream(to.add(at));
                    }
                }
            }
            for (&read, &[target]) in reads.iter().zip(targets) {
                let to = out.offset(target);
                let skip = skip(to).min(rows.len());
                for i in (0..skip).chain(skip + streamed..rows.len()) {
                    to.cast::<[u8; CELL]>().add(i).write(cell(read, rows[i]));
                }
            }
        }
    }
}
