//! Cell by cell from a table of offsets. It fits every nest, and is the best for wide cells.

use super::{Fill, Kernel, Proposal, Step};
use crate::cpu::cells::{ForMover, Mover, store_run, stream_run, with_mover};
use crate::cpu::drain::Stores;
use crate::cpu::simd::{LANE, LINE, Routine, Vector};
use crate::cpu::task::{Shape, Task};

/// The rows that are taken across the columns together.
pub const PASS: usize = 4;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let cell = task.nest.cell;
    let moves = if cell.is_power_of_two() { 1.25 } else { 2.0 };
    let cost = if cell < LINE { moves / cell as f32 } else { 0.0 };
    if cost >= task.limit || task.nest.axes.is_empty() {
        return None;
    }
    let tiling = |shape| task.tiling(shape, [PASS, 1], |tiler| Some(tiler.across_source(0)));
    let kernel = |fill, stores| Kernel {
        grain: [PASS, 1],
        row_table: true,
        ..Kernel::new("gather", Some(fill), stores)
    };
    if task.may_stream_directly() && cell.is_multiple_of(LINE) && cell <= 256 * LINE {
        let tiling = tiling(Shape::Streams)?;
        // Long cells that follow each other in the source are better left to `runs`.
        let gains = cell < 8 * LINE || tiling.tile.has_long_streams();
        if gains && task.streams_columns(&tiling, PASS * cell) {
            let kernel =
                kernel(task.tier.compile::<Wide<true>>(), Stores::Direct { streaming: true });
            let kernel = Kernel { prefetch: !tiling.tile.has_long_streams(), ..kernel };
            return task.proposal(cost, tiling, kernel);
        }
    }
    let fill = match cell / LANE {
        ..2 => with_mover::<Narrow>(cell),
        2..32 => task.tier.compile::<Wide<false>>(),
        _ => return None,
    };
    let tiling = tiling(Shape::Square)?;
    let stores = task.stores(&tiling);
    task.proposal(cost, tiling, kernel(fill, stores))
}

/// Calls `work` with the sources of a few rows of one column, and the destination of the first.
#[inline(always)]
pub fn each_pass(step: &Step<'_>, unit: usize, work: impl Fn(&[*const u8], *mut u8)) {
    #[inline(always)]
    fn across<const ROWS: usize>(
        step: &Step<'_>,
        rows: [isize; ROWS],
        out: *mut u8,
        work: impl Fn(&[*const u8], *mut u8),
    ) {
        let (rows, (reads, targets)) =
            (rows.map(|row| step.tile.wrapping_offset(row)), step.reads());
        for (&read, &[target]) in reads.iter().zip(targets) {
            work(&rows.map(|row| row.wrapping_offset(read)), out.wrapping_offset(target));
        }
    }

    let (passes, rest) = step.tables.rows[step.rows.clone()].as_chunks::<PASS>();
    let mut out = step.out.wrapping_add(step.rows.start * unit);
    for &rows in passes {
        across(
            step,
            rows,
            out,
            #[inline(always)]
            |rows, to| work(rows, to),
        );
        out = out.wrapping_add(PASS * unit);
    }
    for &row in rest {
        across(
            step,
            [row],
            out,
            #[inline(always)]
            |rows, to| work(rows, to),
        );
        out = out.wrapping_add(unit);
    }
}

struct Narrow;

impl ForMover for Narrow {
    type Output = Fill;

    fn compile<M: Mover>() -> Fill {
        |step| {
            let cell = M::size(step.tables.tile.cell);
            each_pass(step, cell, |rows, to| {
                for (i, &from) in rows.iter().enumerate() {
                    // SAFETY: the contract of `Step`.
                    unsafe { M::move_cell(from, to.add(i * cell), cell) };
                }
            });
        }
    }
}

/// `STREAMING` is for cells that are whole cache lines.
struct Wide<const STREAMING: bool>;

impl<const STREAMING: bool> Routine for Wide<STREAMING> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let cell = step.tables.tile.cell;
        each_pass(
            step,
            cell,
            #[inline(always)]
            |rows, to| {
                for (i, &from) in rows.iter().enumerate() {
                    // SAFETY: the contract of `Step`.
                    unsafe {
                        match STREAMING {
                            true => stream_run::<V>(from, to.add(i * cell), cell),
                            false => store_run::<V>(from, to.add(i * cell), cell),
                        }
                    }
                }
            },
        );
    }
}
