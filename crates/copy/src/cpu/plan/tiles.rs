//! A slab as tiles: their order, their tables, and how they are stored.

use super::choose;
use super::footprint::Footprint;
use super::grid::{Grid, Order};
use super::kernel::{Form, Kernel, Proposal, Transpose};
use super::shape::{MOST_ENTRIES, assign_roles, grow};
use super::tables::{Roles, Tables};
use super::task::Task;
use crate::cpu::candidate::Candidate;
use crate::cpu::machine::{
    CACHED_TRAFFIC, CONVERTED_RUN, FIRST_LEVEL_TILE, LEAD, LINE, LONG_CELL, PACKED_PITCH, STRIP,
};
use crate::nest::{Axis, Offset, Sizes, count};
use crate::tier::Tier;

/// The most lines that may be held for the tiles that complete them.
const MOST_HELD: usize = 6144;
/// The most rows that are packed, which keeps their scratch under 1 MiB.
const MOST_PACKED: usize = 768;

/// How finished bytes reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// The kernel writes them itself, or else the conversion does.
    Direct,
    /// The kernel writes them itself, as whole cache lines that bypass the cache.
    Through,
    /// From a stage, run by run.
    Cached,
    /// From a stage, as whole cache lines that bypass the cache, which spares reading them first.
    Streamed {
        /// How many runs may end inside a line that a later one completes.
        slots: usize,
        /// How far apart the slots are of tiles that follow each other in the walk's first loop.
        slots_apart: usize,
    },
    /// From a stage, cell by cell.
    Scattered,
}

#[derive(Clone, Debug)]
pub struct Tiles {
    pub tier: Tier,
    pub kernel: Kernel,
    pub cell: usize,
    pub sizes: Sizes,
    pub grid: Grid,
    pub roles: Roles,
    /// The source bytes of one row of one column.
    pub unit: usize,
    /// One for each shape of the grid.
    pub tables: Vec<Tables>,
    pub stores: Stores,
    /// Whether the kernel's output is converted afterwards, from a stage of its own.
    pub converts_after: bool,
    /// Whether the kernel copies its rows together before it reads them.
    pub packs: bool,
    /// The source bytes of the largest strip.
    pub strip_bytes: usize,
    /// Whether the two sides run across each other, so that the shape of a tile matters.
    pub crosses: bool,
    /// The cache lines of a tile that are asked for ahead of time, on each side.
    pub ahead: [Vec<isize>; 2],
    /// Whether lines are prefetched into the first-level cache, and not the second.
    pub first_level: bool,
    /// Whether the kernel asks for its own lines as it goes, and needs no list.
    pub hints_itself: bool,
    /// How far ahead it asks, if not by one tile.
    pub lead: Option<Offset>,
}

impl Tiles {
    pub fn new(task: &Task<'_>) -> Self {
        let nest = task.nest;
        let is_run = match task.terms.converts {
            true => nest.sizes.elements(nest.cell) >= CONVERTED_RUN || nest.cell >= 2 * LINE,
            false => nest.cell >= LINE,
        };
        if is_run || nest.axes.is_empty() {
            let mut run = Proposal::plain(Kernel::Run, 0.0, 1);
            run.block[0] = if nest.cell <= LONG_CELL { nest.cell } else { LINE };
            Self::cut(&Task { nest: &nest.by_elements(), ..*task }, run)
        } else {
            Self::cut(task, choose::kernel(task))
        }
    }

    fn cut(task: &Task<'_>, proposal: Proposal) -> Self {
        let nest = task.nest;
        let (cutter, goal, crosses) = grow(task, &proposal);
        let (order, roles) = assign_roles(task, &proposal, &cutter, goal);
        // Segments are read forwards.
        let backwards =
            |i: &&usize| nest.axes[**i].src < 0 && matches!(proposal.kernel, Kernel::Transpose(_));
        let segment = &order[roles.pixel + roles.rows..][..roles.segment];
        let grid =
            cutter.finish(&order, &segment.iter().filter(backwards).copied().collect::<Order>());

        let mut tiles = Self {
            tier: task.terms.machine.tier,
            converts_after: task.terms.converts && !matches!(proposal.kernel, Kernel::Run),
            kernel: proposal.kernel,
            cell: nest.cell,
            sizes: nest.sizes,
            unit: nest.cell * count(roles.pixel(&grid.shape)),
            grid,
            roles,
            tables: Vec::new(),
            stores: Stores::Direct,
            packs: false,
            strip_bytes: 0,
            crosses,
            ahead: Default::default(),
            hints_itself: false,
            lead: None,
            first_level: cutter.bytes() <= FIRST_LEVEL_TILE,
        };
        tiles.stores = tiles.choose_stores(task);
        let fits = count(roles.rows(&tiles.grid.shape)) <= MOST_PACKED;
        tiles.packs = task.candidate == Candidate::Packed && fits && tiles.may_pack();
        tiles.order_walk();
        if (tiles.is_paced(task) || tiles.packs) && !tiles.grid.walk.is_empty() {
            tiles.plan_prefetch();
        } else if !tiles.is_staged() && nest.traffic() >= CACHED_TRAFFIC {
            tiles.plan_hints();
        }
        let shapes = (0..tiles.grid.shape_count()).map(|number| tiles.grid.shape(number));
        tiles.tables = shapes.map(|shape| tiles.tables(task, &shape, proposal.block)).collect();
        tiles.count_slots();
        let strip = |tables: &Tables| tables.strip_width() * tables.height * tiles.unit;
        tiles.strip_bytes = tiles.tables.iter().map(strip).max().unwrap_or(0);
        tiles
    }

    /// How far apart the cells of a column are in the destination.
    #[inline(always)]
    pub fn cell_spacing(&self) -> isize {
        self.grid.shape[0].dst
    }

    /// How far apart its rows are.
    #[inline(always)]
    pub fn spacing(&self) -> isize {
        self.grid.shape[self.roles.pixel].dst
    }

    pub fn is_dense(&self) -> bool {
        self.spacing() == self.sizes.converted(self.unit) as isize
    }

    #[inline(always)]
    pub fn streams(&self) -> bool {
        matches!(self.stores, Stores::Streamed { .. })
    }

    fn bypasses_cache(&self) -> bool {
        self.streams() || self.stores == Stores::Through
    }

    /// Whether finished bytes wait in a stage.
    #[inline(always)]
    pub fn drains(&self) -> bool {
        !matches!(self.stores, Stores::Direct | Stores::Through)
    }

    /// Whether the kernel stores whole vectors, into columns that are whole lines apart.
    pub fn may_stream_through(&self) -> bool {
        let suits = match &self.kernel {
            Kernel::Transpose(Transpose { form: Form::Square, tier, .. }) => {
                let mut walk = self.grid.walk.iter();
                tier.lanes() > 1 && walk.all(|axis| axis.dst % self.cell as isize == 0)
            }
            Kernel::Shuffle(shuffle) => shuffle.stores_vectors(self.unit) && self.tier.streams(),
            _ => false,
        };
        let mut columns = self.roles.columns(&self.grid.shape).iter();
        let is_even = columns.all(|axis| axis.dst % LINE as isize == 0);
        suits && is_even && self.is_dense() && !self.converts_after
    }

    /// Whether the lines of the next tile are asked for, strip by strip.
    fn is_paced(&self, task: &Task<'_>) -> bool {
        task.candidate != Candidate::Direct && self.stores != Stores::Through
    }

    pub fn may_pack(&self) -> bool {
        matches!(self.kernel, Kernel::Transpose(_)) && self.may_stream_through()
    }

    /// The room for packed rows. Up to a line's worth are repeated above a tile's, and below.
    pub fn packed_bytes(&self) -> usize {
        let room = |tables: &Tables| (tables.height + 2 * LINE / self.cell) * PACKED_PITCH;
        if self.packs { self.tables.iter().map(room).max().unwrap_or(0) } else { 0 }
    }

    /// Whether the kernel writes a stage, and not the destination.
    #[inline(always)]
    pub fn is_staged(&self) -> bool {
        self.converts_after || self.drains()
    }

    /// The bytes of one row of one column, in the stage that the kernel writes.
    #[inline(always)]
    pub fn staged_unit(&self) -> usize {
        if self.converts_after { self.unit } else { self.sizes.converted(self.unit) }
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
        let streams = self.bypasses_cache();
        let (Some(&onward), true) = (self.grid.walk.first(), self.crosses) else { return };
        let nearest = self.grid.walk.iter().copied().min_by_key(|axis| axis.nearness());
        let sweep = nearest.filter(|axis| axis.len.saturating_mul(self.runs().1) <= MOST_HELD);
        let later = |axis: &Axis| if streams { axis.dst.unsigned_abs() } else { axis.nearness() };
        self.grid.sort_walk(|axis| (Some(*axis) != sweep, *axis != onward, later(axis)));
    }

    fn choose_stores(&self, task: &Task<'_>) -> Stores {
        let (run, _) = self.runs();
        let column = self.sizes.elements(self.unit) * count(self.roles.rows(&self.grid.shape));
        if !self.is_dense() {
            return if task.terms.converts { Stores::Scattered } else { Stores::Direct };
        }
        let is_through = matches!(task.candidate, Candidate::Through | Candidate::Packed);
        if is_through && self.may_stream_through() {
            return Stores::Through;
        }
        if task.candidate.streams() && self.tier.streams() && 2 * run >= 3 * LINE {
            return Stores::Streamed { slots: 0, slots_apart: 0 };
        }
        if self.converts_after && column < CONVERTED_RUN { Stores::Cached } else { Stores::Direct }
    }

    /// Gives the runs of each tile their slots, until the walk comes back to continue them.
    fn count_slots(&mut self) {
        let Stores::Streamed { slots, slots_apart } = &mut self.stores else { return };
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
            Kernel::Run | Kernel::Splat => false,
            Kernel::Shuffle(shuffle) => !shuffle.even,
            Kernel::Gather | Kernel::Transpose(_) => true,
        };
        let mut tables = Tables::new(shape, self.roles, row_table);
        if !self.is_paced(task) && !self.is_staged() {
            tables.pace[0] = self.ahead[0].len();
            return tables;
        }

        let height = tables.height;
        let mut strip = STRIP / (height * self.unit.max(self.sizes.converted(self.unit)));
        if let Kernel::Transpose(transpose) = self.kernel {
            // A strip uses up the lines that it reads.
            strip = strip.max(LINE / (self.cell * transpose.step));
        }
        tables.cut_strips(strip.max(1).next_multiple_of(block[1]), block[1]);
        if self.is_staged() {
            let pitch = (height * self.staged_unit()) as isize;
            tables.staged = (0..tables.strip_width() as isize).map(|i| i * pitch).collect();
        }
        if self.drains() {
            tables.list_runs(height * self.sizes.converted(self.unit), self.is_dense());
        }
        tables.pace = self.ahead.each_ref().map(|lines| lines.len().div_ceil(tables.strips.len()));
        tables
    }

    /// Lets a kernel that can do so ask for lines a little further along its own rows.
    fn plan_hints(&mut self) {
        match &self.kernel {
            Kernel::Transpose(Transpose { form: Form::Square, tier, .. }) => {
                self.hints_itself = tier.lanes() > 1;
            }
            Kernel::Shuffle(shuffle) if shuffle.even => {
                let rows = self.grid.shape[self.roles.pixel];
                let trips = LEAD / (self.unit * shuffle.planes);
                self.lead = Some(Offset::default().moved(rows, trips as isize));
            }
            _ => {}
        }
    }

    /// Decides who asks for the lines of the next tile, and lists those that need a list.
    fn plan_prefetch(&mut self) {
        let (shape, streams) = (&self.grid.shape, self.bypasses_cache());
        let can_hint = match &self.kernel {
            Kernel::Shuffle(shuffle) => shuffle.even,
            Kernel::Run => true,
            _ => false,
        };
        self.hints_itself = can_hint && self.is_dense() && !self.crosses && !streams;
        let list = |footprint: Footprint| match footprint.line_count() <= 4 * MOST_ENTRIES {
            true => footprint.lines(),
            false => Vec::new(),
        };
        if !self.hints_itself {
            self.ahead[0] = list(Footprint::source(shape.iter().copied(), self.cell, LINE));
        }
        if !streams && (self.stores != Stores::Direct || !self.hints_itself) {
            self.ahead[1] =
                list(Footprint::destination(shape, self.sizes.converted(self.cell), LINE));
        }
    }
}
