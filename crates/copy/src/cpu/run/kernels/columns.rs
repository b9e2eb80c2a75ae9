//! The kernels that take one column at a time.

use super::step::{Fill, Step};
use crate::cpu::machine::{LANE, LINE};
use crate::cpu::run::ahead::Ahead;
use crate::cpu::run::cells::{ForMover, Mover, copy_run};
use crate::cpu::simd::{Routine, Vector};
use crate::nest::Offset;

/// Copies columns that are contiguous on both sides.
pub struct Run;

impl Routine for Run {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        debug_assert!(step.tiles.cell == 1 && step.spacing == 1);
        let (len, mut pacer) = (step.tables.height, step.pacer());
        for (from, to) in step.columns() {
            pacer.ask_evenly(len);
            // SAFETY: the contract of `Step`.
            unsafe {
                match step.tiles.hints_itself {
                    true => copy_run::<V, true>(from, to, len, step.lead),
                    false => copy_run::<V, false>(from, to, len, step.lead),
                }
            }
        }
        pacer.ask_all();
    }
}

/// Converts such columns, from register to register.
pub unsafe fn convert(step: &Step<'_>) {
    let (bytes, mut pacer) = (step.tables.height * step.tiles.cell, step.pacer());
    for ((from, to), place) in step.columns().zip(step.places()) {
        pacer.src.ask_for(bytes);
        pacer.dst.ask_for(step.tiles.sizes.converted(bytes));
        // SAFETY: the contract of `Step`.
        unsafe { step.buffers.convert_led(from, to, bytes, place, step.lead) };
    }
    pacer.ask_all();
}

/// Converts the strip that another kernel has left in its stage: into the destination, or else end
/// to end into a second `stage`. It asks for the destination's lines, by `lead` or by the list.
///
/// # Safety
/// As for a kernel, and the second stage has room.
pub unsafe fn convert_after(
    step: &Step<'_>,
    stage: Option<*mut u8>,
    lead: isize,
    mut lines: Ahead<'_>,
) {
    let bytes = step.tables.height * step.tiles.unit;
    let converted = step.tiles.sizes.converted(bytes);
    // SAFETY: the caller's contract. Columns lie end to end in the kernel's stage.
    unsafe {
        if let Some(stage) =
            stage.filter(|_| !step.buffers.converter.is_some_and(|c| c.is_per_index()))
        {
            return step.buffers.convert(step.out, stage, bytes * step.columns.len(), step.dst);
        }
        for (i, place) in step.places().enumerate() {
            lines.ask_for(converted);
            let out = stage.map_or(place, |stage| stage.add(i * converted));
            step.buffers.convert_led(
                step.out.add(i * bytes),
                out,
                bytes,
                place,
                Offset { src: 0, dst: lead },
            );
        }
    }
    lines.ask_all();
}

/// Fills each column with its one cell.
pub struct Splat;

impl Routine for Splat {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let cell = step.tiles.cell;
        let len = step.tables.height * cell;
        debug_assert!(LANE.is_multiple_of(cell) && step.spacing == cell as isize);
        let mut pacer = step.pacer();
        for (from, to) in step.columns() {
            // SAFETY: the contract of `Step`. Each store starts on a cell, and stays in the column.
            unsafe {
                let pattern = V::splat(&match cell {
                    1 => repeated::<1>(from),
                    2 => repeated::<2>(from),
                    4 => repeated::<4>(from),
                    8 => repeated::<8>(from),
                    _ => repeated::<16>(from),
                });
                let Some(last) = len.checked_sub(V::BYTES) else {
                    let mut bytes = [0; LINE];
                    pattern.store(bytes.as_mut_ptr());
                    V::copy_short(bytes.as_ptr(), to, len);
                    continue;
                };
                pattern.store(to);
                let mut done = (V::BYTES - to.addr() % V::BYTES) & !(cell - 1);
                while done < last {
                    pacer.dst.ask_one();
                    pattern.store(to.add(done));
                    done += V::BYTES;
                }
                pattern.store(to.add(last));
            }
        }
        pacer.ask_all();
    }
}

#[inline(always)]
unsafe fn repeated<const CELL: usize>(from: *const u8) -> [u8; LANE] {
    // SAFETY: the caller vouches for the cell.
    let cell = unsafe { from.cast::<[u8; CELL]>().read() };
    let mut lane = [0; LANE];
    lane.as_chunks_mut().0.fill(cell);
    lane
}

/// How many cells are gathered between requests for lines.
const BURST: usize = 64;

/// Moves cells one by one. It fits every tile.
pub struct Gather;

impl ForMover for Gather {
    type Output = Fill;

    fn compile<M: Mover>() -> Fill {
        |step| {
            let (cell, spacing) = (step.tiles.cell, step.spacing);
            let (rows, mut pacer) = (&step.tables.rows[..], step.pacer());
            // SAFETY: the contract of `Step`.
            unsafe {
                // The longer side is the inner loop.
                if rows.len() < step.columns.len().min(8) {
                    for (&row, i) in rows.iter().zip(0..) {
                        pacer.ask_for(step.columns.len() * cell);
                        for (from, to) in step.columns() {
                            M::move_cell(from.offset(row), to.offset(i * spacing), cell);
                        }
                    }
                    return pacer.ask_all();
                }
                for (from, mut to) in step.columns() {
                    for rows in rows.chunks(BURST) {
                        pacer.ask_for(rows.len() * spacing as usize);
                        let mut gather = |&row: &isize| {
                            M::move_cell(from.offset(row), to, cell);
                            to = to.wrapping_offset(spacing);
                        };
                        let (fours, rest) = rows.as_chunks::<4>();
                        fours.iter().for_each(|four| four.iter().for_each(&mut gather));
                        rest.iter().take(3).for_each(gather);
                    }
                }
            }
            pacer.ask_all();
        }
    }
}
