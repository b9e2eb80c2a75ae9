//! Cutting a nest into tiles.
//!
//! A tile holds the innermost axes of the destination and the innermost of the source, so that it
//! is made of long runs on both sides. That is how many tiny axes add up to whole cache lines. The
//! outermost axis of each side may be cut short, which gives tiles of up to four sizes.

use smallvec::SmallVec;

use super::simd::LINE;
use super::tile::Tile;
use crate::nest::{Axes, Axis, Nest, Offset, count};

/// How long a tile's runs should be on one side, in cells.
#[derive(Clone, Copy)]
pub struct Run {
    pub len: usize,
    /// Multiples of this are best, and no cut leaves less.
    pub block: usize,
}

#[derive(Clone, Copy)]
pub struct Goal {
    pub dst: Run,
    pub src: Run,
    /// If set, both runs are scaled to give a tile of about this size. They can share axes, so it
    /// is not their product.
    pub bytes: Option<usize>,
}

/// How an axis is shared out between tiles.
#[derive(Clone, Copy)]
struct Cut {
    /// The trips in each part but the last, which takes whatever the others leave.
    chunk: usize,
    least: usize,
}

impl Cut {
    fn parts(self, len: usize) -> usize {
        len.saturating_sub(self.least) / self.chunk + 1
    }

    fn last(self, len: usize) -> usize {
        len - (self.parts(len) - 1) * self.chunk
    }
}

type Cuts = SmallVec<[Cut; 8]>;

/// Chooses how much of each axis goes into a tile.
pub struct Tiler<'a> {
    nest: &'a Nest,
    cuts: Cuts,
}

impl<'a> Tiler<'a> {
    pub fn new(nest: &'a Nest, mut goal: Goal) -> Self {
        let mut by_source: SmallVec<[usize; 8]> = (0..nest.axes.len()).collect();
        by_source.sort_by_key(|&i| nest.axes[i].nearness());
        let dense = nest.unbroken();
        let fit = |goal: Goal| {
            let cuts = Cuts::from_elem(Cut { chunk: 1, least: 1 }, nest.axes.len());
            let mut tiler = Self { nest, cuts };
            tiler.cover(by_source.iter().copied(), goal.src);
            tiler.cover(0..dense, goal.dst);
            tiler
        };
        let (mut tiler, mut may_grow) = (fit(goal), 2);
        while let Some(bytes) = goal.bytes {
            let excess = tiler.bytes() as f32 / bytes as f32;
            let may_shrink = goal.dst.len > goal.dst.block || goal.src.len > goal.src.block;
            may_grow = match excess {
                1.6.. if may_shrink => 0,
                ..0.5 if may_grow > 0 => may_grow - 1,
                _ => break,
            };
            for run in [&mut goal.dst, &mut goal.src] {
                run.len = ((run.len as f32 / excess.sqrt()) as usize).max(run.block);
            }
            tiler = fit(goal);
        }
        tiler
    }

    /// Takes axes in the given order, until they make up the run.
    fn cover(&mut self, order: impl Iterator<Item = usize>, run: Run) {
        let mut inner = 1;
        for i in order {
            if inner >= run.block && 3 * inner >= 2 * run.len {
                break;
            }
            let (len, cut) = (self.nest.axes[i].len, &mut self.cuts[i]);
            let wanted = run.len.div_ceil(inner).max(cut.chunk);
            cut.least = run.block.div_ceil(inner).max(cut.least);
            // Rounding to nearest lets a part stretch by half, rather than leave a sliver.
            cut.chunk = len.div_ceil(((len + wanted / 2) / wanted).max(1)).max(cut.least);
            let multiple = run.block / gcd(run.block, inner);
            if multiple <= wanted {
                cut.chunk = cut.chunk.next_multiple_of(multiple);
            }
            if cut.parts(len) > 1 {
                break;
            }
            cut.chunk = len;
            inner *= len;
        }
    }

    /// Puts all of `axis` into each tile, if it is one of the nest's.
    pub fn with_whole(mut self, axis: Axis) -> Self {
        if let Some(i) = self.nest.axes.iter().position(|&other| other == axis) {
            self.cuts[i].chunk = axis.len;
        }
        self
    }

    fn bytes(&self) -> usize {
        let longest = |(axis, cut): (&Axis, &Cut)| cut.chunk.max(cut.last(axis.len));
        self.nest.axes.iter().zip(&self.cuts).map(longest).product::<usize>() * self.nest.cell
    }

    /// The most axes that can be a tile's pixel and rows together.
    pub fn most_rows(&self) -> usize {
        let axes = self.nest.axes[..self.nest.unbroken()].iter().zip(&self.cuts);
        let whole = axes.clone().take_while(|(axis, cut)| cut.chunk == axis.len).count();
        whole + axes.skip(whole).take(1).filter(|(_, cut)| cut.chunk > 1).count()
    }

    /// Finishes with rows that stop short of the source's innermost axis outside the pixel, so
    /// that going across the columns reads in streams.
    pub fn across_source(&self, pixel: usize) -> Tiling {
        let (axes, most) =
            (&self.nest.axes[pixel..], self.most_rows().saturating_sub(pixel).max(1));
        let nearest = (0..axes.len()).min_by_key(|&i| axes[i].nearness()).unwrap_or(0);
        let enough = |&rows: &usize| rows >= nearest && count(&axes[..rows]) >= 4;
        self.finish(pixel, (1..most).find(enough).unwrap_or(most))
    }

    /// Makes the first `pixel` axes the pixel, the next `rows` the rows, and the rest the columns.
    pub fn finish(&self, pixel: usize, rows: usize) -> Tiling {
        let (mut start, mut axes, mut walk) = (self.nest.start, Axes::new(), Axes::new());
        let mut edges = SmallVec::<[_; 2]>::new();
        let mut order: SmallVec<[usize; 8]> = (0..self.cuts.len()).collect();
        order[pixel + rows..].sort_by_key(|&i| self.nest.axes[i].nearness());
        for i in order {
            let (mut axis, cut) = (self.nest.axes[i], self.cuts[i]);
            if i >= pixel + rows && (1 - LINE as isize..0).contains(&axis.src) && cut.chunk > 1 {
                axis.flip(&mut start);
            }
            let (parts, steps) = (cut.parts(axis.len), cut.chunk as isize);
            if parts > 1 {
                walk.push(Axis { len: parts, src: axis.src * steps, dst: axis.dst * steps });
            }
            if cut.chunk > 1 || i < pixel + rows {
                if cut.last(axis.len) != cut.chunk {
                    edges.push((axes.len(), cut.last(axis.len), axis.dst * steps));
                }
                axes.push(Axis { len: cut.chunk, ..axis });
            }
        }
        let spacing = self.nest.axes.first().map_or(self.nest.cell as isize, |axis| axis.dst);
        walk.sort_unstable_by_key(|axis| axis.nearness());
        let edge = |(axis, len, step)| {
            let walk = walk.iter().position(|axis| axis.dst == step).expect("a cut axis is walked");
            Edge { axis, len, walk }
        };
        let edges = edges.into_iter().map(edge).collect();
        let tile = Tile { cell: self.nest.cell, spacing, axes, pixel_axes: pixel, row_axes: rows };
        Tiling { tile, edges, walk, start }
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// An axis of the tile that has another length at the last trip of one loop of the walk.
#[derive(Clone, Copy, Debug)]
struct Edge {
    axis: usize,
    len: usize,
    walk: usize,
}

/// The tiles of a nest, and the order in which they are visited.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// The size of most tiles.
    pub tile: Tile,
    edges: SmallVec<[Edge; 2]>,
    /// The loops over tiles.
    pub walk: Axes,
    pub start: Offset,
}

impl Tiling {
    /// A tile of each size.
    pub fn sizes(&self) -> impl Iterator<Item = Tile> {
        (0..1 << self.edges.len()).map(|size| {
            let mut tile = Tile { axes: Axes::from_slice(&self.tile.axes), ..self.tile };
            for (_, edge) in self.edges.iter().enumerate().filter(|(bit, _)| size >> bit & 1 == 1) {
                tile.axes[edge.axis].len = edge.len;
            }
            tile
        })
    }

    /// Which of the [`sizes`](Self::sizes) the tile at this index of the walk has.
    #[inline(always)]
    pub fn size_at(&self, index: &[usize]) -> usize {
        let is_last = |edge: &Edge| index[edge.walk] + 1 == self.walk[edge.walk].len;
        self.edges.iter().rev().fold(0, |size, edge| 2 * size + usize::from(is_last(edge)))
    }

    /// Visits the tiles in the order of the destination, not the source.
    pub fn follow_destination(&mut self) {
        let before = self.walk.clone();
        self.walk.sort_unstable_by_key(|axis| axis.dst.unsigned_abs());
        for edge in &mut self.edges {
            edge.walk = self.walk.iter().take_while(|&&axis| axis != before[edge.walk]).count();
        }
    }

    /// The rows of the lowest tile.
    pub fn least_height(&self) -> usize {
        let Tile { ref axes, pixel_axes, row_axes, .. } = self.tile;
        let least = |i| {
            let edges = self.edges.iter().filter(|edge| edge.axis == i);
            edges.fold(axes[i].len, |len, edge| len.min(edge.len))
        };
        (pixel_axes..pixel_axes + row_axes).map(least).product()
    }
}
