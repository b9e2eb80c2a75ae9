//! The route with no tables, scratch or heap: for small copies, for matrices in the cache, and
//! for anything that the pipeline has no kernel for.

use std::fmt;

use super::cache::aliases;
use super::cells::move_block;
use super::convert::Converter;
use super::matrix::{self, Matrix};
use super::output::Output;
use super::simd::{LANE, LINE};
use crate::Tier;
use crate::nest::{Axes, Axis, Cursor, Nest, count};

/// Up to this many moves take less time than building the pipeline's tables.
const FEW_CELLS: usize = 2048;
/// Up to this many bytes a transpose needs no stage, even if its pitches crowd a few cache sets.
const ALIASED: usize = 64 << 10;
/// A loop with fewer trips than this is better off outside a longer one.
const SHORT: usize = 8;

/// Which two axes of the nest are innermost, and how they are moved.
#[derive(Clone, Copy, Debug)]
pub struct Loops {
    inner: usize,
    second: usize,
    /// Set if they form a matrix that vectors can transpose.
    vectors: Option<Tier>,
}

impl Loops {
    #[inline]
    pub fn new(nest: &Nest, converter: Option<&Converter>, tier: Tier) -> Self {
        let (axes, cell) = (&nest.axes[..], nest.cell);
        let [first, second, ..] = axes else { return Self { inner: 0, second: 1, vectors: None } };
        if converter.is_none() && matches!(cell, 1 | 2 | 4 | 8 | 16) && first.dst == cell as isize {
            let across = |axis: &Axis| axis.src.unsigned_abs() == cell && axis.len * cell >= LANE;
            let lanes = first.len * cell / LANE;
            if lanes > 0
                && let Some(second) = axes[1..].iter().position(across)
            {
                return Self { inner: 0, second: second + 1, vectors: Some(tier.at_most(lanes)) };
            }
        }
        let swap = first.len < SHORT && second.len > first.len && cell < LANE;
        let swap = swap && !converter.is_some_and(Converter::is_positional);
        Self { inner: swap.into(), second: (!swap).into(), vectors: None }
    }

    /// Whether the matrix is large enough to pay for the call that transposes it.
    fn fills_vectors(&self, nest: &Nest) -> bool {
        self.vectors.is_some()
            && nest.axes[self.inner].len * nest.axes[self.second].len * nest.cell >= 16 * LINE
    }

    /// Whether a copy that fits the cache has nothing to gain from the pipeline.
    #[inline]
    pub fn suffices(&self, nest: &Nest) -> bool {
        let aliased = || aliases(nest.axes[self.inner].src) || aliases(nest.axes[self.second].dst);
        count(&nest.axes) <= FEW_CELLS
            || nest.cell >= 4 * LINE
            || self.fills_vectors(nest) && (nest.bytes() <= ALIASED || !aliased())
    }

    /// An estimate in cycles for each byte, to compare with the kernels' own.
    pub fn cost(&self, nest: &Nest, far: bool) -> f32 {
        let inner = nest.axes.get(self.inner).copied().unwrap_or(Axis::ONCE);
        let in_order = inner.len >= 4 * SHORT
            && nest.axes.iter().all(|axis| axis.nearness() >= inner.nearness());
        match nest.cell {
            // Both sides are one stream, and tables have nothing to add.
            ..LANE if in_order => 1.0 / nest.cell as f32 + if far { 0.2 } else { 0.0 },
            cell if inner.src.unsigned_abs() < LINE => 0.3 + 1.5 / cell as f32,
            cell => 0.3 + 8.0 / cell as f32,
        }
    }

    /// # Safety
    /// C1, for the nest that the loops were chosen for.
    #[inline]
    pub unsafe fn run(&self, nest: &Nest, src: *const u8, output: Output<'_>) {
        if nest.cell == 0 {
            return;
        }
        let [inner, mut second] =
            [self.inner, self.second].map(|i| nest.axes.get(i).copied().unwrap_or(Axis::ONCE));
        let mut start = nest.start;
        if self.vectors.is_some() && second.src < 0 {
            second.flip(&mut start);
        }
        let others =
            nest.axes.iter().enumerate().filter(|&(i, _)| i != self.inner && i != self.second);
        let mut outer = Axes::new();
        others.for_each(|(_, &axis)| outer.push(axis));
        let mut cursor = Cursor::new(&outer, start, 0);
        loop {
            // SAFETY: C1 and C2. `new` checked what the matrix and a positional conversion need.
            unsafe {
                let (src, position) = (src.offset(cursor.at.src), cursor.at.dst);
                if let Some(tier) = self.vectors {
                    let matrix =
                        Matrix { src, dst: output.at(position), rows: inner, columns: second };
                    matrix::transposer(tier, nest.cell)(&matrix);
                } else if output.converter.is_none() {
                    move_block(src, output.at(position), nest.cell, inner, second);
                } else {
                    for i in 0..second.len as isize {
                        output.write_cells(
                            src.offset(i * second.src),
                            position + i * second.dst,
                            nest.cell,
                            inner,
                        );
                    }
                }
            }
            if !cursor.advance() {
                return;
            }
        }
    }
}

impl fmt::Display for Loops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vectors {
            Some(tier) => write!(f, "kernel   transpose in cache, on {tier}"),
            None => write!(f, "kernel   plain loops"),
        }
    }
}
