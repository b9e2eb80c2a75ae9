//! Cutting a large copy into slabs, each of which one thread runs with one candidate.

use super::check;
use super::grid::{Cutter, Grid, Order, TileBudget};
use crate::hardware::{LINE, LONG_RUN};
use crate::request::nest::{Cursor, Nest, Offset, count};

#[derive(Clone, Debug)]
pub struct Slabs {
    /// The copy, with cells of one byte.
    elements: Nest,
    pub grid: Grid,
}

impl Slabs {
    /// Slabs that read and write about `traffic` bytes each.
    pub fn new(nest: &Nest, traffic: usize) -> Self {
        let elements = nest.by_elements();
        let most = (traffic / 2).max(4 * LINE);
        let mut cutter = Cutter::new(&elements);
        // Short cells stay whole, and a slab's innermost axis is the destination's.
        cutter.cover(0..elements.axes.len(), LINE);
        // Runs that are long on both sides come first, and the rest goes to the destination.
        cutter.grow(TileBudget { dst: LONG_RUN / 2, src: 4 * LONG_RUN, most });
        cutter.grow(TileBudget { dst: most, src: 0, most });
        let grid = cutter.finish(&Order::from_iter(0..elements.axes.len()), &[]);
        debug_assert_eq!(check::grid(&grid, elements.cell, nest), Ok(()));
        Self { elements, grid }
    }

    pub fn count(&self) -> usize {
        count(&self.grid.walk)
    }

    /// The shape of slab `number`, and how far it lies from the first.
    pub fn locate(&self, number: usize) -> (usize, Offset) {
        let cursor = Cursor::new(&self.grid.walk, Offset::default(), number);
        (self.grid.shape_at(&cursor.index), cursor.at)
    }

    /// The bytes that slab `number` reads and writes. One at an edge can be far smaller than the rest.
    pub fn traffic(&self, number: usize) -> usize {
        self.nest(self.locate(number).0).traffic()
    }

    /// A slab of this shape, in the place of the first.
    pub fn nest(&self, shape: usize) -> Nest {
        self.elements.with_loops(self.grid.start, self.grid.shape(shape))
    }
}
