//! What the kernels are asked to do, and the choices that all of them make alike.

use super::cache::{WAYS, aliases};
use super::convert::Converter;
use super::drain::Stores;
use super::kernels::{Kernel, Proposal};
use super::simd::LINE;
use super::stage::Image;
use super::tile::Tile;
use super::tiling::{Goal, Run, Tiler, Tiling};
use crate::Tier;
use crate::nest::{Axis, Nest, count};

/// How many bytes a tile holds, if its kernel reads the source in order.
pub const SHORT_TILE: usize = 8 << 10;
/// The most rows and columns of a tile, and the most cache lines. That bounds its tables.
pub const MOST_ENTRIES: usize = 3072;

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub nest: &'a Nest,
    pub gaps_readable: bool,
    pub tier: Tier,
    pub converter: Option<&'a Converter>,
    /// Whether the copy is too large for the cache.
    pub far: bool,
    /// Whether the destination may be taken to start on a cache line.
    pub aligned: bool,
    /// The cost that a kernel must beat.
    pub limit: f32,
}

/// The proportions of a tile, for a kernel that reads and writes in many places.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Equal runs on both sides.
    Square,
    /// A few lines of the destination, and as much of the source as is worth prefetching.
    Wide,
    /// One block of rows, each long enough for the processor to follow by itself.
    Streams,
}

impl Task<'_> {
    /// Whether to write past the cache.
    pub fn streams(&self) -> bool {
        self.far && self.tier.streams()
    }

    /// What `bytes` of the nest's destination really are.
    pub fn real(&self, bytes: isize) -> isize {
        self.converter.map_or(bytes, |converter| converter.converted(bytes))
    }

    /// Tiles for a kernel that works in blocks of these many cells, down and across.
    pub fn tiling(
        &self,
        shape: Shape,
        blocks: [usize; 2],
        finish: impl Fn(Tiler<'_>) -> Option<Tiling>,
    ) -> Option<Tiling> {
        let mut goal = self.goal(shape, blocks);
        loop {
            let tiling = finish(Tiler::new(self.nest, goal))?;
            // A lopsided tile has long tables, and a sparse one takes more cache than its bytes.
            let tile = &tiling.tile;
            let entries = (count(tile.rows()) + count(tile.columns())).max(tile.lines());
            let smaller =
                goal.bytes.map(|bytes| bytes.min(tile.bytes()) * (MOST_ENTRIES / 2) / entries);
            if entries <= MOST_ENTRIES || smaller <= Some(self.nest.cell) {
                return Some(tiling);
            }
            goal.bytes = smaller;
        }
    }

    fn goal(&self, shape: Shape, [dst, src]: [usize; 2]) -> Goal {
        let cell = self.nest.cell;
        // Two prefetched tiles fit any second-level cache. Otherwise one fits the first level.
        let bytes = match shape {
            Shape::Square if !self.far => 24 << 10,
            Shape::Square => 64 << 10,
            Shape::Wide => 96 << 10,
            Shape::Streams => 128 << 10,
        };
        let rows = match shape {
            // Runs that a conversion narrows have to start out longer.
            Shape::Square if self.real(LINE as isize) < LINE as isize => 2 * (bytes / cell).isqrt(),
            Shape::Square => (bytes / cell).isqrt(),
            Shape::Wide => 2 * LINE / cell,
            Shape::Streams => 1,
        };
        let dst = Run { len: rows.next_multiple_of(dst).max(dst), block: dst };
        Goal {
            dst,
            src: Run { len: (bytes / cell / dst.len).max(src), block: src },
            bytes: Some(bytes),
        }
    }

    /// Whether all these distances in the destination keep to the starts of cache lines.
    pub fn on_lines(&self, distances: impl IntoIterator<Item = isize>) -> bool {
        self.aligned && distances.into_iter().all(|bytes| self.real(bytes) % LINE as isize == 0)
    }

    /// Whether a kernel could stream its results with no stage, given the right tiles.
    pub fn may_stream_directly(&self) -> bool {
        self.streams() && self.aligned && self.converter.is_none()
    }

    /// Whether to stream with no stage, `pass` bytes of each column at a time.
    pub fn streams_columns(&self, tiling: &Tiling, pass: usize) -> bool {
        let steps = tiling.tile.columns().iter().chain(&tiling.walk).map(|axis| axis.dst);
        self.may_stream_directly()
            && tiling.tile.is_dense()
            && self.on_lines(steps.chain(tiling.sizes().map(|tile| tile.depth() as isize)))
            && spreads_writes(&tiling.tile, pass)
    }

    /// How these tiles are best written, by a kernel that can do without the stage.
    pub fn stores(&self, tiling: &Tiling) -> Stores {
        // Half-written lines must stay in cache until the next rows, and so must not alias.
        let crowded = |column: &Axis| column.len > WAYS && aliases(column.dst);
        let crowded = tiling.tile.unit() < LINE && tiling.tile.columns().iter().any(crowded);
        match self.staged_stores(tiling, true) {
            Stores::Cached if self.converter.is_none() && !crowded => {
                Stores::Direct { streaming: false }
            }
            stores => stores,
        }
    }

    /// How these tiles are best drained, with columns that may be joined or not.
    pub fn staged_stores(&self, tiling: &Tiling, join: bool) -> Stores {
        let tile = &tiling.tile;
        if !tile.is_dense() {
            return Stores::Scattered { cell: tile.cell, spacing: tile.spacing };
        } else if !self.streams() {
            return Stores::Cached;
        }
        let image = Image::new(tile, join, 0);
        let steps = image.loops.iter().chain(&tiling.walk).map(|axis| axis.dst);
        if self.on_lines(steps.chain([image.first_run.dst, image.run as isize])) {
            return Stores::Streaming { carry: 0, aligned: true };
        }
        let line = self.converter.map_or(LINE, |converter| converter.unconverted(LINE));
        match image.run / line {
            ..2 => Stores::Cached,
            2..32 => Stores::Streaming { carry: line.next_multiple_of(LINE), aligned: false },
            _ => Stores::Streaming { carry: 0, aligned: false },
        }
    }

    /// Adds the pipeline's own work to a kernel's `cost`, and holds the sum to the limit.
    pub fn proposal(&self, cost: f32, tiling: Tiling, kernel: Kernel) -> Option<Proposal> {
        let tile = &tiling.tile;
        let draining = match kernel.stores {
            Stores::Direct { .. } => 0.0,
            _ => 0.05 + 20.0 / Image::new(tile, kernel.joins_columns(), 0).run as f32,
        };
        let refills = if self.streams() && !kernel.stores.stream() { 0.2 } else { 0.0 };
        let tables = 10.0 * count(tile.columns()) as f32 / self.nest.bytes() as f32;
        let cost = cost + 60.0 / tile.bytes() as f32 + tables + draining + refills;
        (cost < self.limit).then_some(Proposal { cost, tiling, kernel })
    }
}

/// Whether a few hundred successive writes, `pass` bytes to each column, fall on at least four of
/// the eight lines in every 512 bytes.
///
/// Zen 3 chooses the way to memory by that, and each way takes about a quarter of what a core can
/// stream. Columns that are a multiple of 512 bytes apart all take the same one.
pub fn spreads_writes(tile: &Tile, pass: usize) -> bool {
    let (mut columns, mut steps) = (1, 8 * LINE as isize);
    for axis in tile.columns() {
        steps |= if columns < 64 { axis.dst } else { 0 };
        columns *= axis.len;
    }
    let lines = tile.depth().min(pass * 384usize.div_ceil(columns)) / LINE;
    ((8 * LINE) >> steps.trailing_zeros().max(LINE.ilog2())) * lines >= 4
}
