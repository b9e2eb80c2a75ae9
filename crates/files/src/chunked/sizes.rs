//! Choosing the shape of the boxes, and whether the copy takes one pass or two.

use restride_tensor::{Error, Result};

use super::side::{Side, gcd};

/// A call to read or write takes about as long as moving this many bytes does.
const CALL_COST: f64 = 4096.0;
/// The share of a pass that is lost if moving does not overlap reading and writing.
const WAITING_COST: f64 = 0.25;
/// Longer runs of a file are no quicker.
const LONG_RUN: usize = 256 << 10;
/// Larger boxes are no quicker, if their runs are long, and they take longer to start and to stop.
const LARGE_BOX: usize = 16 << 20;

/// The boxes of one pass.
#[derive(Clone, Debug)]
pub struct Boxes {
    pub shape: Vec<usize>,
    /// The box grows by multiples of this shape, so that it cuts no chunk.
    unit: Vec<usize>,
    /// The bytes of an element as it is read, and as it is written.
    pub sizes: [usize; 2],
    /// How many buffers there are for reading, and as many for writing. With 2, moving overlaps both.
    pub depth: usize,
    budget: usize,
}

impl Boxes {
    /// The least box, or else the memory that it would need.
    fn new(unit: Vec<usize>, sizes: [usize; 2], budget: usize) -> Result<Self, usize> {
        let least = Self { shape: unit.clone(), unit, sizes, depth: 1, budget };
        match budget / least.memory().max(1) {
            0 => Err(least.memory()),
            times => Ok(Self { depth: times.min(2), ..least }),
        }
    }

    pub fn volume(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn memory(&self) -> usize {
        self.volume().saturating_mul(self.depth * (self.sizes[0] + self.sizes[1]))
    }

    fn is_large(&self) -> bool {
        self.volume() * self.sizes[0].max(self.sizes[1]) >= LARGE_BOX
    }

    /// Lengthens the first of these axes that can be, by up to double, and says whether one could.
    fn grow(&mut self, axes: impl IntoIterator<Item = usize>, lens: &[usize]) -> bool {
        axes.into_iter().any(|axis| {
            let old = self.shape[axis];
            let most = self.budget / (self.memory() / old).max(1);
            let wanted = old.saturating_mul(2).min(lens[axis]);
            let new =
                if wanted <= most { wanted } else { most / self.unit[axis] * self.unit[axis] };
            self.shape[axis] = new.max(old);
            new > old
        })
    }
}

/// What the choice needs to know of one array.
struct Runs<'a> {
    side: &'a Side,
    lens: &'a [usize],
    /// Innermost first. Axes that repeat a source come before all, since they cost no reading.
    order: Vec<usize>,
}

impl<'a> Runs<'a> {
    fn new(side: &'a Side, lens: &'a [usize]) -> Self {
        let repeats = (0..lens.len()).filter(|&axis| side.order().all(|own| own != axis));
        Self { side, lens, order: repeats.chain(side.order()).collect() }
    }

    /// The bytes that lie together in the array, if boxes have this shape. Chunks count as long.
    fn length(&self, shape: &[usize]) -> usize {
        let partial = self.order.iter().position(|&axis| shape[axis] < self.lens[axis]);
        let axes = &self.order[..partial.map_or(self.order.len(), |at| at + 1)];
        let run = axes
            .iter()
            .fold(self.side.element.size(), |bytes, &axis| bytes.saturating_mul(shape[axis]));
        if self.side.is_chunked || partial.is_none() { run.max(LONG_RUN) } else { run.max(1) }
    }

    fn lengthen(&self, boxes: &mut Boxes) -> bool {
        boxes.grow(self.order.iter().copied(), self.lens)
    }

    /// The time of its calls, as a share of the time of moving its bytes.
    fn cost(&self, boxes: &Boxes) -> f64 {
        CALL_COST / self.length(&boxes.shape) as f64
    }
}

/// The boxes of each pass, and whether they leave every chunk whole.
pub struct Choice {
    pub passes: Vec<Boxes>,
    pub is_aligned: bool,
}

/// `staged` is the size of an element in a temporary file, which is used in any case if `must_stage`.
pub fn choose(
    sides: [&Side; 2],
    lens: &[usize],
    staged: usize,
    must_stage: bool,
    budget: usize,
) -> Result<Choice> {
    let runs = sides.map(|side| Runs::new(side, lens));
    let mut needed = 0;
    for is_aligned in [true, false] {
        let depths = if must_stage { &[][..] } else { &[2, 1] };
        let one = depths.iter().filter_map(|&depth| one_pass(&runs, is_aligned, depth, budget));
        let two = two_passes(&runs, is_aligned, staged, budget).map_err(|least| needed = least);
        let cheapest = one.chain(two).min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((passes, _)) = cheapest {
            return Ok(Choice { passes, is_aligned });
        }
    }
    Err(Error::Budget { budget, needed })
}

/// Boxes of whole chunks of both arrays, and what they cost.
fn one_pass(
    runs: &[Runs<'_>; 2],
    is_aligned: bool,
    depth: usize,
    budget: usize,
) -> Option<(Vec<Boxes>, f64)> {
    let [from, to] = runs.each_ref().map(|runs| runs.side.unit(is_aligned));
    let common =
        |((a, b), &len): ((usize, usize), &usize)| (a / gcd(a, b)).saturating_mul(b).min(len);
    let unit = from.into_iter().zip(to).zip(runs[0].lens).map(common).collect();
    let mut boxes =
        Boxes::new(unit, runs.each_ref().map(|runs| runs.side.element.size()), budget).ok()?;
    boxes.depth = boxes.depth.min(depth);
    loop {
        let shorter =
            runs.iter().min_by_key(|runs| runs.length(&boxes.shape)).expect("there are two");
        let is_enough = boxes.is_large() && shorter.length(&boxes.shape) >= LONG_RUN;
        if is_enough || !shorter.lengthen(&mut boxes) {
            let waiting = if boxes.depth == 1 { WAITING_COST } else { 0.0 };
            let cost = 1.0 + waiting + runs[0].cost(&boxes) + runs[1].cost(&boxes);
            return Some((vec![boxes], cost));
        }
    }
}

/// Boxes of the source's chunks, then of the destination's, and what they cost. The temporary file is
/// read in the pieces that two such boxes have in common, so each grows towards the other's shape.
fn two_passes(
    runs: &[Runs<'_>; 2],
    is_aligned: bool,
    staged: usize,
    budget: usize,
) -> Result<(Vec<Boxes>, f64), usize> {
    let [from, to] = runs.each_ref().map(|runs| runs.side);
    let first = Boxes::new(from.unit(is_aligned), [from.element.size(), staged], budget);
    let second = Boxes::new(to.unit(is_aligned), [staged, to.element.size()], budget);
    let needed = first.as_ref().err().max(second.as_ref().err()).copied();
    let [Ok(first), Ok(second)] = [first, second] else { return Err(needed.unwrap_or_default()) };
    let mut passes = vec![first, second];
    for (boxes, runs) in passes.iter_mut().zip(runs) {
        let wanted = (LONG_RUN / 4).min(budget / 64);
        while runs.length(&boxes.shape) < wanted && runs.lengthen(boxes) {}
    }
    let piece = |passes: &[Boxes]| {
        let shared = passes[0].shape.iter().zip(&passes[1].shape).map(|(a, b)| a.min(b));
        shared.product::<usize>() * staged.max(1)
    };
    while piece(&passes) < LONG_RUN || !passes.iter().all(Boxes::is_large) {
        let grown = [0, 1].map(|own| {
            let is_shorter = |&axis: &usize| passes[own].shape[axis] < passes[1 - own].shape[axis];
            let axes = Vec::from_iter(runs[own].order.iter().copied().filter(is_shorter));
            passes[own].grow(axes, runs[own].lens) || runs[own].lengthen(&mut passes[own])
        });
        if grown == [false; 2] {
            break;
        }
    }
    let cost = 2.0
        + runs[0].cost(&passes[0])
        + runs[1].cost(&passes[1])
        + CALL_COST / piece(&passes) as f64;
    Ok((passes, cost))
}
