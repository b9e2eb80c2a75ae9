//! Cutting a copy that converts into boxes, each of which passes through the cache once.

use std::fmt;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::grid::{Cutter, TileBudget};
use super::passes::Passes;
use super::rows::{ConversionTask, DST, SRC};
use super::shuffle::MOST_EVEN;
use crate::candidate::Candidate;
use crate::hardware::{LINE, SCRATCH};
use crate::request::loops::{Loop, Loops, trips};
use crate::request::nest::{Axis, Nest, Offset, Sizes, show};

/// The bytes of a box whose two sides run the same way, on its wider side. Its passes are then so
/// short that one computes while the loads and stores of another are still in flight.
const SEQUENTIAL_BOX: usize = 4 << 10;
/// The bytes that a box should read or write in one run, where the sides cross.
const RUN: usize = 16 * LINE;
/// The most elements of a box. This bounds its stages, which may hold scales and biases in `f64`.
const MOST_ELEMENTS: usize = SCRATCH / 8;

/// A loop of the task that is cut, and whose last box is shorter than the others.
#[derive(Debug)]
struct Edge {
    axis: usize,
    /// Its loop in the walk.
    walk: usize,
    last_len: usize,
}

#[derive(Debug)]
pub struct ConversionPlan {
    pub task: ConversionTask,
    /// The loops of most boxes.
    shape: Loops<4>,
    edges: SmallVec<[Edge; 2]>,
    /// The loops over boxes, in the destination's order.
    pub walk: Loops<4>,
    /// For each shape of box, and each of [`Self::CANDIDATES`]. Each is planned when first needed.
    passes: Vec<OnceLock<Passes>>,
}

impl ConversionPlan {
    pub const CANDIDATES: &[Candidate; 3] =
        &[Candidate::Direct, Candidate::Prefetched, Candidate::Staged];

    /// `is_cached` promises that it will run whole, and as `Direct`.
    pub fn new(task: ConversionTask, is_cached: bool) -> Self {
        let mut shape = task.loops.clone();
        let mut edges = SmallVec::new();
        let mut walk = Loops::new();
        let chunks = match is_cached && !task.needs_stages() {
            true => shape.iter().map(|each| each.len).collect(),
            false => chunks(&task),
        };
        for (axis, (each, chunk)) in shape.iter_mut().zip(chunks).enumerate() {
            if !each.len.is_multiple_of(chunk) {
                edges.push(Edge { axis, walk: walk.len(), last_len: each.len % chunk });
            }
            if chunk < each.len {
                let steps = each.steps.map(|step| step * chunk as isize);
                walk.push(Loop { len: each.len.div_ceil(chunk), steps });
                each.len = chunk;
            }
        }
        let passes = (0..Self::CANDIDATES.len() << edges.len()).map(|_| OnceLock::new()).collect();
        Self { task, shape, edges, walk, passes }
    }

    pub fn box_count(&self) -> usize {
        trips(&self.walk)
    }

    /// How many boxes of one shape follow each other in the walk's first loop, from this index on.
    pub fn series_len(&self, index: &[usize]) -> usize {
        let has_edge = self.edges.iter().any(|edge| edge.walk == 0);
        self.walk.first().map_or(1, |first| (first.len - usize::from(has_edge) - index[0]).max(1))
    }

    /// The passes of the box at this index of the walk.
    #[inline]
    pub fn passes(&self, index: &[usize], candidate: Candidate) -> &Passes {
        let is_last = |edge: &&Edge| index[edge.walk] + 1 == self.walk[edge.walk].len;
        let number =
            self.edges.iter().fold(0, |number, edge| 2 * number + usize::from(is_last(&edge)));
        let way = (candidate as usize).min(Self::CANDIDATES.len() - 1);
        self.passes[number * Self::CANDIDATES.len() + way].get_or_init(|| {
            let mut shape = self.shape.clone();
            self.edges.iter().filter(is_last).for_each(|edge| shape[edge.axis].len = edge.last_len);
            shape.retain(|each| each.len > 1);
            Passes::new(&self.task, shape, Self::CANDIDATES[way], !self.walk.is_empty())
        })
    }
}

/// The trips of each loop that a box has.
fn chunks(task: &ConversionTask) -> SmallVec<[usize; 5]> {
    let sizes = Sizes { src: task.size(SRC), dst: task.size(DST) };
    let axes = task.loops.iter().map(as_axis).collect();
    let nest = Nest { axes, cell: sizes.src, sizes, start: Offset::default() };
    let most = (SCRATCH / 2).min(MOST_ELEMENTS * sizes.src.max(sizes.dst));
    let mut cutter = Cutter::new(&nest);
    cutter.grow(TileBudget { dst: RUN, src: RUN, most });
    // A move costs more to start on each box, unless it only reorders channels.
    let is_innermost =
        |each: &Loop<4>| [SRC, DST].iter().any(|&i| each.steps[i].unsigned_abs() == task.size(i));
    let is_channels = |each: &Loop<4>| each.len <= MOST_EVEN && is_innermost(each);
    let has_channels = task.tier.shuffles() && task.loops.iter().any(is_channels);
    let bytes =
        if has_channels || !task.needs_stages() { SEQUENTIAL_BOX } else { 2 * SEQUENTIAL_BOX };
    cutter.grow(TileBudget { dst: bytes, src: 0, most: bytes });
    (0..task.loops.len()).map(|axis| cutter.chunk(axis)).collect()
}

fn as_axis(each: &Loop<4>) -> Axis {
    Axis { len: each.len, src: each.steps[SRC], dst: each.steps[DST] }
}

impl ConversionPlan {
    /// Prints the first box as this candidate runs it.
    pub fn show(&self, candidate: Candidate, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = |loops: &Loops<4>| Vec::from_iter(loops.iter().map(as_axis));
        if !self.walk.is_empty() {
            writeln!(f, "boxes    {}", show(&axes(&self.walk)))?;
            writeln!(f, "box      {}", show(&axes(&self.shape)))?;
        }
        write!(f, "{}", self.passes(&vec![0; self.walk.len()], candidate))
    }
}
