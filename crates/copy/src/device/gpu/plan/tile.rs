//! Tiles that a work-group moves through local memory, for `text/tile.h`.
//!
//! A tile is a box of indices. On each side it is *rows* of one *run*: the axes that lie close
//! together there, and are loaded or stored in aligned vectors. Local memory holds the source's
//! runs as they are, so an element's place in it is linear in its indices.
//!
//! The tile's shape is compiled in, and the lengths and steps outside it are arguments. An extent
//! is a power of two, or the whole of a short axis, so that changing shapes share a few programs.
//! An axis that is not whole is *cut*, and its last tile may end early. A side is *ragged* if its
//! runs can start or end inside a vector.
//!
//! | constants | say, in elements |
//! |---|---|
//! | `EXTENTS`, `LOCAL_STEPS`, `PAIR_STEPS` | each axis's length, and its steps in local memory and among the scales |
//! | `*_WEIGHTS` | what a row's number is divided by to give its index on each axis, or 0 |
//! | `LOAD`, `WORD`, `STORE` | what is loaded, laid in local memory, and stored at once |
//! | `LOADS`, `STORES`, `*_ROWS` | how many of those a run takes, and how many runs there are |
//! | `SPAN`, `LOWEST` | the length of a source run with its gaps, and where it starts, from the corner |
//! | `*_LAST`, `*_LAST_STEP` | the last axis of a run, which alone may be cut, and its step |
//! | `PERIOD`, `PAIR_PERIOD` | after how many a destination run steps along that axis, and repeats its scales |
//! | `LANES` | how many neighbouring work-items store to one row |
//! | `ROOM` | the local memory, in vectors |

use smallvec::SmallVec;

use super::launch::{Launch, Limits};
use super::loops::{Loop, Loops, Offset};
use super::program::{Constant, Element, Kernel};

pub const TILE: Kernel = Kernel { name: c"tile", text: include_str!("../text/tile.h") };

/// The bytes of the widest load and store.
const VECTOR: usize = 16;
/// The bytes of a bank of local memory.
const BANK: usize = 4;
/// The most vectors that a work-item loads, or stores. Four of each make a tile of 16 KiB, and this
/// leaves room for ragged rows and for axes of 3.
const ROUNDS: usize = 6;
/// An axis of at most this length, or of at most `SHORT_BYTES`, may be whole at any length.
const SHORT: usize = 16;
const SHORT_BYTES: usize = 64;

/// Numbers of axes, or a number for each.
type List<T = usize> = SmallVec<[T; 8]>;

/// How one side is read or written.
struct Side {
    size: usize,
    /// The axes that move on this side, from the one that moves least.
    order: List,
    /// How many of the first of them lie close enough together to be a run.
    close: usize,
    /// The elements of one load or store.
    vector: usize,
}

impl Side {
    /// A run may have gaps of `gap` elements, and is of use only if it spans `least` bytes.
    fn new(steps: &[(usize, usize)], size: usize, gap: usize, least: usize) -> Self {
        let mut order = List::from_iter((0..steps.len()).filter(|&axis| steps[axis].1 != 0));
        order.sort_by_key(|&axis| steps[axis].1);
        let mut span = 1;
        let joins = |&&axis: &&usize| {
            let (len, step) = steps[axis];
            (step <= span + gap).then(|| span += (len - 1) * step).is_some()
        };
        let close = order.iter().take_while(joins).count();
        match span * size >= least && size < VECTOR {
            true => Self { size, order, close, vector: VECTOR / size },
            false => Self { size, order, close: 0, vector: 1 },
        }
    }
}

struct Tile<'a> {
    axes: &'a [Loop],
    extents: List,
    src: Side,
    dst: Side,
}

impl Tile<'_> {
    fn is_cut(&self, axis: usize) -> bool {
        self.extents[axis] != self.axes[axis].len
    }

    fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.extents[axis]).product()
    }

    /// The axes of a side's run, of which only the last may be cut, and those of its rows.
    fn run_and_rows(&self, side: &Side) -> [List; 2] {
        let close = &side.order[..side.close];
        let end = close.iter().position(|&axis| self.is_cut(axis)).map_or(side.close, |i| i + 1);
        let (run, rows) = side.order.split_at(end);
        [run, rows]
            .map(|axes| axes.iter().copied().filter(|&axis| self.extents[axis] > 1).collect())
    }

    /// How far each of these axes moves in the source within a tile.
    fn reaches<'a>(&'a self, axes: &'a [usize]) -> impl Iterator<Item = isize> + 'a {
        axes.iter().map(|&axis| (self.extents[axis] as isize - 1) * self.axes[axis].step.src)
    }

    /// The elements of a source run, with its gaps.
    fn span(&self, run: &[usize]) -> usize {
        1 + self.reaches(run).map(isize::unsigned_abs).sum::<usize>()
    }

    /// Whether a group could move it even with ragged rows, and with the padding that those need.
    fn fits(&self, limits: Limits) -> bool {
        let slots = |len: usize, vector: usize| (len + 2 * vector - 2) / vector;
        let [run, rows] = self.run_and_rows(&self.src);
        let loads = slots(self.span(&run), self.src.vector) * self.count(&rows);
        let [run, rows] = self.run_and_rows(&self.dst);
        let stores = slots(self.count(&run), self.dst.vector) * self.count(&rows);
        let room = self.local_steps(true).room * self.src.size;
        loads.max(stores) <= ROUNDS * limits.items && room + VECTOR <= limits.local
    }

    /// Doubles the next axis of the side that has the fewer bytes in a row, while the tile fits.
    fn grow(&mut self, limits: Limits) {
        let next = |tile: &Self, side: &Side| {
            let open = side.order.iter().position(|&i| tile.extents[i] < tile.axes[i].len)?;
            Some((tile.count(&side.order[..=open]) * side.size, side.order[open]))
        };
        let short = SHORT.max(SHORT_BYTES / self.src.size.max(self.dst.size));
        while let Some((_, axis)) = [&self.dst, &self.src]
            .into_iter()
            .flat_map(|side| next(self, side))
            .min_by_key(|next| next.0)
        {
            let extent = self.extents[axis];
            let len = self.axes[axis].len;
            self.extents[axis] = if len <= short { len.min(2 * extent) } else { 2 * extent };
            if !self.fits(limits) {
                self.extents[axis] = extent;
                break;
            }
        }
    }

    /// Lays the source's rows out in local memory, in the order in which they are collected.
    ///
    /// Rows lie an odd number of words apart, which spreads a column over the banks. A ragged row
    /// has room for a vector's overhang at each end, and keeps its misalignment within a word.
    fn local_steps(&self, ragged: bool) -> Local {
        let [run, mut rows] = self.run_and_rows(&self.src);
        rows.sort_unstable();
        let vector = self.src.vector;
        let word = if rows.is_empty() { vector } else { (BANK / self.src.size).clamp(1, vector) };
        let mut steps = List::from_elem(0, self.axes.len());
        run.iter().for_each(|&axis| steps[axis] = self.axes[axis].step.src);
        let mut room = self.span(&run) + if ragged { 2 * (vector - 1) } else { 0 };
        for axis in rows {
            let skew = if ragged { self.axes[axis].step.src as usize % word } else { 0 };
            let step = (room.div_ceil(word) | 1) * word + skew;
            steps[axis] = step as isize;
            room += step * (self.extents[axis] - 1);
        }
        Local { steps, word, room: room + if ragged { word } else { 0 } }
    }

    /// Whether a run can start or end inside a vector. The first tile's first run starts at `first`.
    fn is_ragged(&self, side: &Side, step: fn(Offset) -> isize, first: isize, len: usize) -> bool {
        let [run, _] = self.run_and_rows(side);
        let moves = self.axes.iter().enumerate().flat_map(|(axis, each)| {
            let counts = match (run.contains(&axis), self.is_cut(axis)) {
                (false, _) => [1, 1],
                (true, true) => [self.extents[axis], each.len],
                (true, false) => [0, 0],
            };
            counts.map(|count| count as isize * step(each.step))
        });
        moves.chain([first, len as isize]).any(|count| count % side.vector as isize != 0)
    }

    /// For each axis, what a number is divided by to give its index. It is 0 for all but these.
    fn weights(&self, axes: &[usize]) -> List<isize> {
        let mut weights = List::from_elem(0, self.axes.len());
        (0..axes.len()).for_each(|i| weights[axes[i]] = self.count(&axes[..i]) as isize);
        weights
    }

    /// The constants of the first half of the kernel, and the steps in local memory.
    fn loading(&self, start: isize, aligned: bool, out: &mut Constants<'_>) -> List<isize> {
        let Side { size, vector, .. } = self.src;
        let [run, rows] = self.run_and_rows(&self.src);
        let span = self.span(&run);
        let lowest: isize = self.reaches(&run).map(|reach| reach.min(0)).sum();
        let ragged = vector > 1
            && (!aligned || self.is_ragged(&self.src, |at| at.src, start + lowest, span));
        let Local { steps, word, room } = self.local_steps(ragged);
        out.define("ROOM", (room * size).div_ceil(VECTOR));
        out.list("LOCAL_STEPS", &steps);
        out.define("LOAD", vector);
        out.define("LOAD_TYPE", Constant::Word(vector * size));
        out.define("WORD", word);
        out.define("WORD_TYPE", Constant::Word(word * size));
        out.define("SRC_RAGGED", usize::from(ragged));
        out.define("SPAN", span);
        out.define("LOWEST", lowest);
        out.last("SRC_LAST", &run);
        out.define("SRC_LAST_STEP", run.last().map_or(0, |&axis| steps[axis]));
        out.define("LOADS", (span + if ragged { vector - 1 } else { 0 }).div_ceil(vector));
        out.define("LOAD_ROWS", self.count(&rows));
        out.list("LOAD_WEIGHTS", &self.weights(&rows));
        steps
    }

    /// The constants of the second half of the kernel.
    fn storing(&self, start: isize, aligned: bool, local: &[isize], out: &mut Constants<'_>) {
        let Side { size, vector, .. } = self.dst;
        let [run, mut rows] = self.run_and_rows(&self.dst);
        let len = self.count(&run);
        let ragged = vector > 1 && (!aligned || self.is_ragged(&self.dst, |at| at.dst, start, len));
        let stores = (len / vector).max(1);
        // A few neighbouring items store a stretch of one row. The next few take the row whose
        // elements lie beside theirs in local memory, and so share their banks without conflict.
        if vector > 1 {
            rows.sort_by_key(|&axis| self.axes[axis].nearness());
        }
        let few = if size == 1 { 4 } else { 8 };
        let lanes = if stores.is_multiple_of(few) || stores > 8 * few { few } else { stores };
        let (last, period) = run.split_last().map_or((None, &[][..]), |(&a, b)| (Some(a), b));
        out.define("STORE", vector);
        out.define("STORE_TYPE", Constant::Word(vector * size));
        out.define("DST_RAGGED", usize::from(ragged));
        out.define("PERIOD", self.count(period));
        let scaled = run.iter().rposition(|&axis| self.axes[axis].step.table != 0);
        out.define("PAIR_PERIOD", scaled.map_or(1, |i| self.count(&run[..=i])));
        out.list("RUN_WEIGHTS", &self.weights(period));
        out.last("DST_LAST", &run);
        out.define("DST_LAST_STEP", last.map_or(0, |axis| local[axis]));
        out.define("DST_LAST_PAIR_STEP", last.map_or(0, |axis| self.axes[axis].step.table));
        out.define("STORES", stores);
        out.define("LANES", lanes);
        out.define("STORE_ROWS", self.count(&rows));
        out.list("STORE_WEIGHTS", &self.weights(&rows));
    }
}

/// A tile in local memory, in elements.
struct Local {
    steps: List<isize>,
    /// What a loaded vector is laid down in.
    word: usize,
    room: usize,
}

/// Definitions for a kernel that knows the tile's axes alone, in this order.
struct Constants<'a> {
    order: &'a [usize],
    all: Vec<(&'static str, Constant)>,
}

impl Constants<'_> {
    fn define(&mut self, name: &'static str, value: impl Into<Constant>) {
        self.all.push((name, value.into()));
    }

    fn list(&mut self, name: &'static str, values: &[isize]) {
        self.define(name, Constant::List(self.order.iter().map(|&axis| values[axis]).collect()));
    }

    /// The kernel's number for the last of these axes. With none, its step is 0, and any will do.
    fn last(&mut self, name: &'static str, axes: &[usize]) {
        self.define(
            name,
            self.order.iter().position(|axis| Some(axis) == axes.last()).unwrap_or(0),
        );
    }
}

/// The launch for loops that are sorted by their steps in the destination, if they make a tile.
/// `aligned` says of each side whether its buffer is known to start on a vector.
pub fn plan(loops: &Loops, element: Element, aligned: [bool; 2], limits: Limits) -> Option<Launch> {
    let axes = &loops.each[..];
    let steps = |step: fn(Offset) -> isize| {
        List::from_iter(axes.iter().map(|each| (each.len, step(each.step).unsigned_abs())))
    };
    let [src_size, dst_size] = element.sizes();
    let mut tile = Tile {
        axes,
        extents: List::from_elem(1, axes.len()),
        src: Side::new(&steps(|at| at.src), src_size, VECTOR / src_size, VECTOR),
        dst: Side::new(&steps(|at| at.dst), dst_size, 0, 2 * VECTOR),
    };
    tile.grow(limits);
    if tile.run_and_rows(&tile.dst)[0].is_empty() {
        (tile.dst.close, tile.dst.vector) = (0, 1);
    }

    // The kernel's loops are the cut axes of the tile, its whole axes, and then the rest.
    let mut order = List::from_iter(0..axes.len());
    order.sort_by_key(|&axis| (tile.extents[axis] == 1, !tile.is_cut(axis)));
    let within = &order[..order.partition_point(|&axis| tile.extents[axis] > 1)];
    let cut = &within[..within.partition_point(|&axis| tile.is_cut(axis))];
    if within.is_empty() {
        return None;
    }
    let mut constants = Constants { order: within, all: Vec::with_capacity(32) };
    constants.define("AXES", within.len());
    constants.define("CUT", cut.len());
    constants.list("EXTENTS", &List::from_iter(tile.extents.iter().map(|&len| len as isize)));
    constants.list("PAIR_STEPS", &List::from_iter(axes.iter().map(|each| each.step.table)));
    let local = tile.loading(loops.start.src, aligned[0], &mut constants);
    tile.storing(loops.start.dst, aligned[1], &local, &mut constants);

    let tiles =
        |&axis: &usize| Loop { len: axes[axis].len.div_ceil(tile.extents[axis]), ..axes[axis] };
    let grid = Loops { start: loops.start, each: order.iter().map(tiles).collect() };
    let mut program = limits.program(TILE, element);
    program.constants = constants.all;
    let lens = cut.iter().map(|&axis| axes[axis].len as isize);
    let own = loops.src_span().into_iter().chain(lens).collect();
    Some(Launch { program, groups: grid.trips(), loops: grid, own })
}
