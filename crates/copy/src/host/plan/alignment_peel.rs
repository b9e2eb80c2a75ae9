//! Peeling the first few rows or columns off a copy, so that the rest starts on cache lines.
//!
//! `malloc` places large blocks 16 bytes past a line. If the rows of a side are whole lines apart,
//! every vector then straddles two, and no run can stream by itself.

use smallvec::SmallVec;

use super::check;
use crate::hardware::{LINE, LONG_RUN};
use crate::request::nest::{Axis, Nest};

/// The aligned body of the nest, and what was peeled off it. Its offsets count from these addresses.
pub fn split(nest: &Nest, [src, dst]: [usize; 2]) -> (Nest, SmallVec<[Nest; 2]>) {
    let mut body = nest.clone();
    let mut peels = SmallVec::new();
    let mut align = |base: usize, cell: usize, step: fn(&Axis) -> isize| {
        let start = Axis { len: 1, src: body.start.src, dst: body.start.dst };
        let misfit = base.wrapping_add_signed(step(&start)).wrapping_neg() % LINE;
        let own = body.axes.iter().position(|axis| step(axis) == cell as isize)?;
        let axis = body.axes[own];
        let mut others = body.axes.iter().filter(|&&other| other != axis);
        // A peel touches a line of every run once more, so the runs must be long.
        let suits = misfit > 0
            && misfit.is_multiple_of(cell)
            && axis.len * cell >= LONG_RUN / 2
            && others.all(|other| step(other) % LINE as isize == 0);
        let len = suits.then(|| misfit / cell)?;
        let whole = body.clone();
        let mut axes = body.axes.clone();
        axes[own].len = len;
        let peel = body.with_loops(body.start, axes);
        body.axes[own].len -= len;
        body.start = body.start.moved(axis, len as isize);
        debug_assert_eq!(check::peel(&peel, &body, &whole), Ok(()));
        peels.push(peel);
        Some(())
    };
    // Where rows follow each other on both sides, so do the halves of each line.
    if nest.axes.first().is_some_and(|axis| axis.src.unsigned_abs() >= 2 * LINE) {
        align(dst, nest.cell, |axis| axis.dst);
        align(src, nest.cell, |axis| axis.src);
    }
    (body, peels)
}
