//! A slab as tiles: their kernel, their shape, their order, and how they are stored.

use super::footprint::Footprint;
use super::grid::{Cutter, Grid, Order};
use super::kernel::{Kernel, Proposal};
use super::tables::{Roles, Tables};
use super::task::Task;
use super::{shuffle, transpose};
use crate::cpu::candidate::{Candidate, Goal};
use crate::cpu::machine::*;
use crate::nest::{Axis, Nest, Sizes, count};
use crate::tier::Tier;

/// The most columns of a tile, and the most cache lines on a side. That bounds its tables.
const MOST_ENTRIES: usize = 2048;
/// The most lines that may be held for the tiles that complete them.
const MOST_HELD: usize = 6144;

/// How finished bytes reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// The kernel writes them itself, or else the conversion does.
    Direct,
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
    /// The source bytes of the largest strip.
    pub strip_bytes: usize,
    /// Whether the two sides run across each other, so that the shape of a tile matters.
    pub crosses: bool,
    /// The cache lines of a tile that are asked for ahead of time, on each side.
    pub ahead: [Vec<isize>; 2],
    /// Whether lines are prefetched into the first-level cache, and not the second.
    pub first_level: bool,
    /// Whether the kernel asks for its own lines of the next tile as it goes, and needs no list.
    pub hints_itself: bool,
}

/// The cheapest kernel for cells that are not runs.
fn choose_kernel(task: &Task<'_>) -> Proposal {
    let Nest { ref axes, cell, .. } = *task.nest;
    // A kernel whose output is converted writes a stage, which has no gaps.
    let dense = task.nest.is_dense() || task.terms.converts;
    if task.terms.converts
        && cell == task.nest.sizes.src
        && axes[0].src == cell as isize
        && axes[0].len >= CONVERTED_RUN / 2
    {
        return Proposal::plain(Kernel::Run, 0.0, 1);
    }
    if dense && axes[0].src == 0 && cell.is_power_of_two() && cell <= LANE {
        let bytes = axes[0].len * cell;
        if bytes >= LINE || bytes >= LANE && count(axes) < FEW_CELLS {
            return Proposal::plain(Kernel::Splat, 0.0, 1);
        }
    }
    let accesses = if cell.is_power_of_two() { 0.0 } else { 2.0 * cost::ACCESS };
    let moves = cost::LOOKUP + cost::ACCESS + accesses;
    let mut best = Proposal::plain(Kernel::Gather, moves / cell as f32, task.nest.unbroken());
    if dense && let Some(transpose) = transpose::propose(task) {
        best = if transpose.cost < best.cost { transpose } else { best };
    }
    // What planning a shuffle costs must be won back.
    let outlay = cost::PLANNING / (count(axes) as f32 * cell as f32);
    if dense && best.cost > 1.3 * outlay {
        best = shuffle::propose(task, best.cost - outlay).unwrap_or(best);
    }
    best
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
            Self::cut(task, choose_kernel(task))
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
            strip_bytes: 0,
            crosses,
            ahead: Default::default(),
            hints_itself: false,
            first_level: cutter.bytes() <= FIRST_LEVEL_TILE,
        };
        tiles.stores = tiles.choose_stores(task);
        tiles.order_walk();
        if task.candidate != Candidate::Direct && !tiles.grid.walk.is_empty() {
            tiles.plan_prefetch();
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

    /// Whether the kernel writes a stage, and not the destination.
    #[inline(always)]
    pub fn is_staged(&self) -> bool {
        self.converts_after || self.stores != Stores::Direct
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
        let streams = self.streams();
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
        if task.candidate.streams() && self.tier.streams() && run >= 2 * LINE {
            return Stores::Streamed { slots: 0, slots_apart: 0 };
        }
        let staged = task.candidate == Candidate::Staged && !self.converts_after;
        match staged || self.converts_after && column < CONVERTED_RUN {
            true => Stores::Cached,
            false => Stores::Direct,
        }
    }

    /// Gives the runs of each tile their slots, until the walk comes back to continue them.
    fn count_slots(&mut self) {
        let Stores::Streamed { slots, slots_apart } = &mut self.stores else { return };
        let last_runs = self.tables.iter().filter_map(|tables| tables.runs.last());
        *slots = last_runs.map(|run| run.slot as usize + 1).max().unwrap_or(0);
        let onward = self.grid.walk.iter().map(|axis| axis.dst.unsigned_abs()).min();
        if let Some(sweep) = self.grid.walk.first()
            && Some(sweep.dst.unsigned_abs()) != onward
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
        let is_paced = task.candidate != Candidate::Direct;
        if !is_paced && !self.is_staged() {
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
        if self.stores != Stores::Direct {
            tables.list_runs(height * self.sizes.converted(self.unit), self.is_dense());
        }
        tables.pace = self.ahead.each_ref().map(|lines| lines.len().div_ceil(tables.strips.len()));
        tables
    }

    /// Decides who asks for the lines of the next tile, and lists those that need a list.
    fn plan_prefetch(&mut self) {
        let (shape, streams) = (&self.grid.shape, self.streams());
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

/// Grows a tile from the kernel's block to its candidate's goal, and says whether the sides cross.
fn grow<'a>(task: &Task<'a>, proposal: &Proposal) -> (Cutter<'a>, Goal, bool) {
    let nest = task.nest;
    let mut seed = Cutter::new(nest);
    seed.cover(0..proposal.pixel, usize::MAX);
    seed.cover(proposal.pixel..proposal.pixel + proposal.most_rows, proposal.block[0]);
    seed.cover(proposal.segment.iter().copied(), proposal.block[1]);

    let cell = nest.cell.max(nest.dst_cell());
    let column = &nest.axes[..proposal.pixel + proposal.most_rows];
    let column = column.iter().fold(cell, |bytes, axis| bytes.saturating_mul(axis.len));
    let is_direct = task.candidate == Candidate::Direct;
    // Tables are not worth building for much of a small copy.
    let entries = if is_direct { MOST_ENTRIES / 8 } else { MOST_ENTRIES };
    let most = column.saturating_mul(entries);

    if !matches!(proposal.kernel, Kernel::Transpose(_)) {
        let has_rows = matches!(&proposal.kernel, Kernel::Gather)
            || matches!(&proposal.kernel, Kernel::Shuffle(shuffle) if !shuffle.even);
        let bytes = match is_direct {
            true if has_rows => (entries * cell).max(LEAD),
            true if task.terms.converts => LEAD,
            true => 16 * LEAD,
            false if task.terms.converts && !task.candidate.streams() => 2 * LEAD,
            false => LEAD,
        };
        let goal = Goal { dst: bytes, src: 0, most: most.min(bytes) };
        let mut along = seed.clone();
        along.grow(goal);
        // The sides run together if the tile skips no cells between those that it reads, and reads
        // long runs or all that there is of short ones.
        let nearest = (0..nest.axes.len()).min_by_key(|&i| nest.axes[i].nearness());
        let skips = nearest.is_some_and(|i| along.chunk(i) == 1 && nest.axes[i].nearness() < LINE);
        let all = Footprint::source(nest.axes.iter().copied(), nest.cell, LINE).run;
        if !skips && Footprint::source(along.axes(), nest.cell, LINE).run >= all.min(LONG_CELL) {
            return (along, goal, false);
        }
    }

    let mut goal = task.candidate.goal();
    if column <= LONG_CELL {
        // Whole columns can join into longer runs.
        goal.dst = goal.dst.max(column);
    }
    // However long the rows or the runs are, a few of them go together.
    let is_run = matches!(proposal.kernel, Kernel::Run);
    let row = nest.dst_cell() * count(&nest.axes[..proposal.pixel + usize::from(is_run)]);
    goal.dst = goal.dst.max(4 * row.min(LONG_CELL));
    goal.most = goal.most.min(most);
    loop {
        let mut cutter = seed.clone();
        cutter.grow(goal);
        // A sparse tile takes more of the cache than its bytes.
        let lines = || Footprint::source(cutter.axes(), nest.cell, LINE).line_count();
        if is_direct || goal.most <= LEAD || lines() <= 2 * MOST_ENTRIES {
            return (cutter, goal, true);
        }
        goal.most /= 2;
    }
}

/// The axes of the tile in order: pixel, rows, segment, and the other columns.
fn assign_roles(
    task: &Task<'_>,
    proposal: &Proposal,
    cutter: &Cutter<'_>,
    goal: Goal,
) -> (Order, Roles) {
    let pixel = proposal.pixel;
    let mut order = Order::from_iter(0..=pixel);
    let mut height = cutter.chunk(pixel);
    let unit = task.nest.dst_cell() * count(&task.nest.axes[..pixel]);
    // An axis that is in the tile for the source's sake would make the strips too tall.
    for i in pixel + 1..pixel + proposal.most_rows {
        let fits = height * cutter.chunk(i) * unit <= 4 * goal.dst || height < proposal.block[0];
        if !cutter.is_whole(i - 1) || cutter.chunk(i) == 1 || !fits {
            break;
        }
        order.push(i);
        height *= cutter.chunk(i);
    }
    let rows = order.len() - pixel;
    for &i in proposal.segment.iter().take_while(|&&i| cutter.chunk(i) > 1) {
        order.push(i);
        if !cutter.is_whole(i) {
            break;
        }
    }
    let segment = order.len() - pixel - rows;
    for i in pixel + rows..task.nest.axes.len() {
        if cutter.chunk(i) > 1 && !order.contains(&i) {
            order.push(i);
        }
    }
    (order, Roles { pixel, rows, segment })
}
