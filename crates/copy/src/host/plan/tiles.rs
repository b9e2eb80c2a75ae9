//! A slab as tiles: their order, their tables, and how they are stored.

use super::footprint::Footprint;
use super::grid::{Grid, Order};
use super::kernel::{Form, Kernel, Proposal, Transpose};
use super::shape::{assign_roles, grow};
use super::tables::{Roles, Tables};
use super::task::Task;
use crate::candidate::Candidate;
use crate::hardware::{CACHED_TRAFFIC, FIRST_LEVEL_TILE, LINE, LONG_CELL, STRIP};
use crate::request::nest::{Axis, count};
use crate::tier::Tier;

/// The most lines that may be held for the tiles that complete them.
const MOST_HELD: usize = 6144;

/// How finished bytes reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// The kernel writes them itself.
    Direct,
    /// The kernel writes them itself, as whole cache lines with non-temporal stores.
    Streamed,
    /// The kernel fills a stage, which then drains with non-temporal stores.
    Staged {
        /// How many runs may end inside a line that a later one completes.
        slots: usize,
        /// How far apart the slots are of tiles that follow each other in the walk's first loop.
        slots_apart: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Tiles {
    pub tier: Tier,
    pub kernel: Kernel,
    pub cell: usize,
    pub grid: Grid,
    pub roles: Roles,
    /// The source bytes of one row of one column.
    pub unit: usize,
    /// One for each shape of the grid.
    pub tables: Vec<Tables>,
    pub stores: Stores,
    /// The source bytes of the largest strip.
    pub strip_bytes: usize,
    /// Whether the two sides run across each other, so that the shape of a tile matters.
    pub crosses: bool,
    /// The cache lines of a tile, on each side. They are prefetched while the tile before it moves.
    pub prefetch: [Vec<isize>; 2],
    /// Whether lines are prefetched into the first-level cache, and not the second.
    pub first_level: bool,
    /// Whether the kernel prefetches along its own rows, and needs no list.
    pub kernel_prefetches: bool,
}

impl Tiles {
    /// Tiles for runs: cells of a cache line or more, or the one cell of a contiguous copy.
    pub fn of_runs(task: &Task<'_>) -> Self {
        let mut run = Proposal::plain(Kernel::Run, 0.0, 1);
        run.block[0] = if task.nest.cell <= LONG_CELL { task.nest.cell } else { LINE };
        Self::new(&Task { nest: &task.nest.by_elements(), ..*task }, run)
    }

    pub fn new(task: &Task<'_>, proposal: Proposal) -> Self {
        let nest = task.nest;
        let (cutter, budget, crosses) = grow(task, &proposal);
        let (order, roles) = assign_roles(task, &proposal, &cutter, budget);
        // Segments are read forwards.
        let backwards =
            |i: &&usize| nest.axes[**i].src < 0 && matches!(proposal.kernel, Kernel::Transpose(_));
        let segment = &order[roles.pixel + roles.rows..][..roles.segment];
        let grid =
            cutter.finish(&order, &segment.iter().filter(backwards).copied().collect::<Order>());

        let mut tiles = Self {
            tier: task.tier,
            kernel: proposal.kernel,
            cell: nest.cell,
            unit: nest.cell * count(roles.pixel(&grid.shape)),
            grid,
            roles,
            tables: Vec::new(),
            stores: Stores::Direct,
            strip_bytes: 0,
            crosses,
            prefetch: Default::default(),
            kernel_prefetches: false,
            first_level: cutter.bytes() <= FIRST_LEVEL_TILE,
        };
        tiles.stores = tiles.choose_stores(task);
        tiles.order_walk();
        if tiles.is_paced(task) && !tiles.grid.walk.is_empty() {
            tiles.plan_prefetch();
        } else if !tiles.is_staged() && nest.traffic() >= CACHED_TRAFFIC {
            tiles.kernel_prefetches = tiles.has_wide_squares();
        }
        let shapes = (0..tiles.grid.shape_count()).map(|number| tiles.grid.shape(number));
        tiles.tables = shapes.map(|shape| tiles.tables(task, &shape, proposal.block)).collect();
        tiles.count_slots();
        let strip = |tables: &Tables| tables.strip_width() * tables.height * tiles.unit;
        tiles.strip_bytes = tiles.tables.iter().map(strip).max().unwrap_or(0);
        tiles
    }

    /// How far apart the rows of a column are in the destination.
    #[inline(always)]
    pub fn spacing(&self) -> isize {
        self.grid.shape[self.roles.pixel].dst
    }

    pub fn is_dense(&self) -> bool {
        self.spacing() == self.unit as isize
    }

    /// Whether the kernel writes a stage, and not the destination.
    #[inline(always)]
    pub fn is_staged(&self) -> bool {
        matches!(self.stores, Stores::Staged { .. })
    }

    /// Whether the kernel transposes square blocks, in vectors of several lanes.
    fn has_wide_squares(&self) -> bool {
        matches!(self.kernel, Kernel::Transpose(Transpose { form: Form::Square, tier, .. }) if tier.lanes() > 1)
    }

    /// Whether the kernel stores whole vectors, into columns that are whole lines apart.
    pub fn may_stream_from_registers(&self) -> bool {
        let mut columns = self.roles.columns(&self.grid.shape).iter();
        self.has_wide_squares()
            && self.is_dense()
            && self.grid.walk.iter().all(|axis| axis.dst % self.cell as isize == 0)
            && columns.all(|axis| axis.dst % LINE as isize == 0)
    }

    /// Whether the lines of the next tile are prefetched, strip by strip.
    fn is_paced(&self, task: &Task<'_>) -> bool {
        task.candidate != Candidate::Direct && self.stores != Stores::Streamed
    }

    /// The bytes of most runs in the destination, and how many runs a tile has.
    fn runs(&self) -> (usize, usize) {
        let shape = &self.grid.shape;
        let mut run = self.spacing() as usize * count(self.roles.rows(shape));
        let mut columns = self.roles.columns(shape);
        while let [next, rest @ ..] = columns
            && next.dst == run as isize
        {
            (run, columns) = (run * next.len, rest);
        }
        (run, count(columns))
    }

    /// Where the sides cross, goes along the source first, and then on along the destination.
    fn order_walk(&mut self) {
        let streams = self.stores != Stores::Direct;
        let (Some(&onward), true) = (self.grid.walk.first(), self.crosses) else { return };
        let nearest = self.grid.walk.iter().copied().min_by_key(|axis| axis.nearness());
        let sweep = nearest.filter(|axis| axis.len.saturating_mul(self.runs().1) <= MOST_HELD);
        let later = |axis: &Axis| if streams { axis.dst.unsigned_abs() } else { axis.nearness() };
        self.grid.sort_walk(|axis| (Some(*axis) != sweep, *axis != onward, later(axis)));
    }

    fn choose_stores(&self, task: &Task<'_>) -> Stores {
        let (run, _) = self.runs();
        match task.candidate {
            Candidate::Streamed if self.may_stream_from_registers() => Stores::Streamed,
            candidate
                if candidate.streams()
                    && self.tier.streams()
                    && self.is_dense()
                    && 2 * run >= 3 * LINE =>
            {
                Stores::Staged { slots: 0, slots_apart: 0 }
            }
            _ => Stores::Direct,
        }
    }

    /// Gives the runs of each tile their slots, until the walk comes back to continue them.
    fn count_slots(&mut self) {
        let Stores::Staged { slots, slots_apart } = &mut self.stores else { return };
        let last_runs = self.tables.iter().filter_map(|tables| tables.runs.last());
        *slots = last_runs.map(|run| run.slot as usize + 1).max().unwrap_or(0);
        let onward = self.grid.walk.iter().map(|axis| axis.dst.unsigned_abs()).min();
        if let Some(sweep) = self.grid.walk.first()
            && Some(sweep.dst.unsigned_abs()) != onward
            && slots.saturating_mul(sweep.len) <= MOST_HELD + MOST_HELD / 2
        {
            *slots_apart = *slots;
            *slots *= sweep.len;
        }
    }

    fn tables(&self, task: &Task<'_>, shape: &[Axis], block: [usize; 2]) -> Tables {
        let row_table = match &self.kernel {
            Kernel::Run => false,
            Kernel::Shuffle(shuffle) => !shuffle.even,
            Kernel::Gather | Kernel::Transpose(_) => true,
        };
        let mut tables = Tables::new(shape, self.roles, row_table);
        if !self.is_paced(task) {
            return tables;
        }

        let height = tables.height;
        let mut strip = STRIP / (height * self.unit);
        if let Kernel::Transpose(transpose) = self.kernel {
            // A strip uses up the lines that it reads.
            strip = strip.max(LINE / (self.cell * transpose.step));
        }
        tables.cut_strips(strip.max(1).next_multiple_of(block[1]), block[1]);
        if self.is_staged() {
            let pitch = height * self.unit;
            tables.staged = (0..tables.strip_width()).map(|i| (i * pitch) as isize).collect();
            tables.list_runs(pitch);
        }
        let strips = tables.strips.len();
        tables.prefetches_per_strip =
            self.prefetch.each_ref().map(|all| all.len().div_ceil(strips));
        tables
    }

    /// Lists the lines of a tile. Non-temporal stores need none of the destination's.
    fn plan_prefetch(&mut self) {
        let shape = &self.grid.shape;
        self.prefetch[0] = Footprint::source(shape.iter().copied(), self.cell, LINE).lines();
        if self.stores == Stores::Direct {
            self.prefetch[1] = Footprint::destination(shape, self.cell, LINE).lines();
        }
    }
}
