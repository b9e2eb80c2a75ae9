//! Cutting a nest into boxes: a copy into slabs, and a slab into tiles.
//!
//! A box holds the innermost axes of the destination and the innermost of the source, so that it
//! is long runs on both sides. That is how many tiny axes add up to whole cache lines. The
//! outermost axis of each side may be cut, and then the last box along it may have another length.

use smallvec::SmallVec;

use crate::hardware::LINE;
use crate::request::nest::{Axes, Axis, Nest, Offset};
use crate::sort::sort_axes;

/// Positions in a nest's list of axes.
pub type Order = SmallVec<[usize; 8]>;

/// The size that a box should grow to, in bytes: of its runs on each side, and the most of the whole.
#[derive(Clone, Copy, Debug)]
pub struct TileBudget {
    pub dst: usize,
    pub src: usize,
    pub most: usize,
}

/// How an axis is shared out between boxes.
#[derive(Clone, Copy)]
struct Cut {
    /// The trips in each box but the last, which takes whatever the others leave.
    chunk: usize,
    /// No box has fewer trips than this.
    least: usize,
    /// A multiple of this many trips fills whole blocks of a kernel, and of this many whole lines.
    block: usize,
    line: usize,
}

impl Cut {
    fn parts(self, len: usize) -> usize {
        if self.chunk >= len { 1 } else { (len - self.least) / self.chunk + 1 }
    }

    /// Cuts `len` trips evenly into parts of about `wanted`, and leaves no sliver.
    fn resize(&mut self, len: usize, wanted: usize) {
        if 3 * wanted < 2 * len {
            let even = len.div_ceil((len + wanted / 2) / wanted).max(self.chunk).max(self.least);
            // Lines give way to blocks, and those to the budget.
            let mut multiples = [self.line, self.block].into_iter();
            let multiple = multiples.find(|&m| m.is_multiple_of(self.block) && m <= 2 * even);
            self.chunk = even.next_multiple_of(multiple.unwrap_or(1));
        } else {
            self.chunk = len;
        }
        if self.parts(len) == 1 {
            self.chunk = len;
        }
    }
}

/// Chooses how much of each axis goes into a box. It starts with one cell, and only grows.
#[derive(Clone)]
pub struct Cutter<'a> {
    nest: &'a Nest,
    cuts: SmallVec<[Cut; 8]>,
    by_source: Order,
}

impl<'a> Cutter<'a> {
    pub fn new(nest: &'a Nest) -> Self {
        let mut by_source = Order::from_iter(0..nest.axes.len());
        sort_axes(&mut by_source, |&i| nest.axes[i].nearness());
        let per_line = |step: isize| match step.unsigned_abs() {
            step @ 1..LINE => LINE >> step.trailing_zeros(),
            _ => 1,
        };
        let mut cuts = SmallVec::new();
        for axis in &nest.axes {
            let line = per_line(axis.src).max(per_line(axis.dst));
            cuts.push(Cut { chunk: 1, least: 1, block: 1, line });
        }
        Self { nest, cuts, by_source }
    }

    /// The trips of axis `i` in most boxes.
    pub fn chunk(&self, i: usize) -> usize {
        self.cuts[i].chunk
    }

    pub fn is_whole(&self, i: usize) -> bool {
        self.cuts[i].chunk == self.nest.axes[i].len
    }

    /// The axes of most boxes.
    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        self.nest.axes.iter().zip(&self.cuts).map(|(axis, cut)| Axis { len: cut.chunk, ..*axis })
    }

    /// The bytes of most boxes, on the side where they are more.
    pub fn bytes(&self) -> usize {
        let cell = self.nest.cell.max(self.nest.dst_cell());
        self.cuts.iter().fold(cell, |bytes, cut| bytes.saturating_mul(cut.chunk))
    }

    /// Takes axes in this order until every box has `block` trips along them, or they run out.
    pub fn cover(&mut self, order: impl IntoIterator<Item = usize>, block: usize) {
        let mut inner = 1;
        for i in order {
            let cut = &mut self.cuts[i];
            let len = self.nest.axes[i].len;
            if inner >= block {
                break;
            }
            cut.least = if inner == 1 { block } else { block.div_ceil(inner) }.min(len);
            cut.block = block >> block.trailing_zeros().min(inner.trailing_zeros());
            cut.chunk = cut.chunk.max(cut.least);
            if len < 2 * cut.chunk {
                cut.chunk = len;
            }
            inner *= len;
        }
    }

    /// The bytes of the run along these axes, and the axis that ends it.
    fn run(&self, order: impl Iterator<Item = usize>, cell: usize) -> Option<(usize, usize)> {
        let mut bytes = cell;
        for i in order {
            bytes = bytes.saturating_mul(self.cuts[i].chunk);
            if !self.is_whole(i) {
                return Some((bytes, i));
            }
        }
        None
    }

    /// Lengthens the runs of both sides, the shorter first, until they or the box meet the budget.
    pub fn grow(&mut self, budget: TileBudget) {
        let mut open = [true; 2];
        loop {
            let runs = [
                self.run(0..self.cuts.len(), self.nest.dst_cell()),
                self.run(self.by_source.iter().copied(), self.nest.cell),
            ];
            // The destination goes first until it has its run: a short one costs whole lines.
            let short = |side: usize, budget: usize| {
                let (bytes, i) =
                    runs[side].filter(|run| open[side] && run.0 < budget - budget / 4)?;
                Some((side, i, bytes, budget))
            };
            let sides = [short(0, budget.dst), short(1, budget.src)];
            let Some((side, i, run, wanted)) = sides.into_iter().flatten().min_by_key(|s| s.2)
            else {
                return;
            };
            // Leave the other side room to become as long, if it wants to.
            let mut room = budget.most as f32 / self.bytes() as f32;
            if let Some((_, _, other, other_wanted)) = sides[1 - side] {
                let even = (room * other as f32 / run as f32).sqrt();
                room = even.max(room * other as f32 / other_wanted as f32).min(room);
            }
            let factor = (wanted as f32 / run as f32).min(room);
            let wanted = (self.cuts[i].chunk as f32 * factor + 0.5) as usize;
            if wanted > self.cuts[i].chunk {
                self.cuts[i].resize(self.nest.axes[i].len, wanted);
            }
            open[side] = self.is_whole(i);
        }
    }

    /// The boxes, with the axes of `order` in that order. Those of `flipped` run backwards.
    ///
    /// Every axis that is left out must have a chunk of one.
    pub fn finish(&self, order: &[usize], flipped: &[usize]) -> Grid {
        let mut grid = Grid { start: self.nest.start, ..Grid::default() };
        let mut axes = self.nest.axes.clone();
        flipped.iter().for_each(|&i| axes[i].flip(&mut grid.start));
        grid.shape.extend(order.iter().map(|&i| Axis { len: self.cuts[i].chunk, ..axes[i] }));
        for (i, (axis, cut)) in axes.iter().zip(&self.cuts).enumerate() {
            if self.is_whole(i) {
                continue;
            }
            let parts = cut.parts(axis.len);
            let last = axis.len - (parts - 1) * cut.chunk;
            if last != cut.chunk {
                let axis = order.iter().position(|&own| own == i).expect("a cut axis is listed");
                grid.edges.push(Edge { axis, len: last, walk: grid.walk.len() });
            }
            let steps = cut.chunk as isize;
            grid.walk.push(Axis { len: parts, src: axis.src * steps, dst: axis.dst * steps });
        }
        grid
    }
}

/// An axis of the box that has another length at the last trip of one loop of the walk.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub axis: usize,
    pub len: usize,
    pub walk: usize,
}

/// The boxes of a nest, and the order in which they are visited.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub start: Offset,
    /// The axes of most boxes.
    pub shape: Axes,
    pub edges: SmallVec<[Edge; 2]>,
    /// The loops over boxes. They start in the destination's order of axes.
    pub walk: Axes,
}

impl Grid {
    /// How many shapes the boxes have. The first is that of most.
    pub fn shape_count(&self) -> usize {
        1 << self.edges.len()
    }

    pub fn shape(&self, number: usize) -> Axes {
        let mut shape = Axes::from_slice(&self.shape);
        for (_, edge) in self.edges.iter().enumerate().filter(|(bit, _)| number >> bit & 1 == 1) {
            shape[edge.axis].len = edge.len;
        }
        shape
    }

    /// The number of the shape that the box at this index of the walk has.
    #[inline(always)]
    pub fn shape_at(&self, index: &[usize]) -> usize {
        let is_last = |edge: &Edge| index[edge.walk] + 1 == self.walk[edge.walk].len;
        self.edges.iter().rev().fold(0, |number, edge| 2 * number + usize::from(is_last(edge)))
    }

    /// Sorts the loops of the walk.
    pub fn sort_walk<K: Ord>(&mut self, key: impl Fn(&Axis) -> K) {
        let before = self.walk.clone();
        sort_axes(&mut self.walk, key);
        for edge in &mut self.edges {
            edge.walk = self.walk.iter().take_while(|&&axis| axis != before[edge.walk]).count();
        }
    }
}
