//! A copy that converts, planned.

use std::fmt;
use std::sync::Arc;

use restride_convert::{Converter, Rows, with_default_float_mode};
use restride_dtype::DType;
use restride_layout::Order;

use super::cache::PlanCache;
use super::moves::MovePlan;
use super::plan::{BIAS, ConversionPlan, ConversionTask, DST, SCALE, SRC};
use super::run::{Buffers, run_boxes, with_scratch};
use super::workload::{Workload, roughly};
use crate::boxes::without_repeats;
use crate::candidate::Candidate;
use crate::hardware::{FEW_CELLS, SCRATCH};
use crate::request::cast::Cast;
use crate::request::copy::Request;
use crate::request::factors::Factors;
use crate::request::loops::{Loop, Loops, merge, trips};
use crate::request::nest::{Nest, Offset, broadcast_strides};
use crate::sort::sort_axes;
use crate::tuning::Tuning;

#[derive(Clone, Debug)]
pub enum Converting {
    /// A plain cast of one contiguous run in the cache: where that starts, and its elements.
    Run(Converter, Offset, usize),
    Boxed(Boxed),
    /// A source that repeats is converted once, into scratch, and broadcast from there.
    Broadcast {
        convert: Boxed,
        bytes: usize,
        spread: (Arc<MovePlan>, Offset),
    },
}

impl Converting {
    /// Takes the request's own cast and nest. Its destination must not be empty. `is_part` says
    /// whether it may be run as any candidate, whatever its size.
    #[inline]
    pub fn new(
        request: &Request<'_>,
        cast: &Cast,
        nest: &Nest,
        gaps_readable: bool,
        is_part: bool,
        tuning: Tuning,
    ) -> Self {
        let len = request.dst.len();
        if nest.axes.is_empty()
            && cast.scaling.is_none()
            && !is_part
            && tuning.is_cached(nest.traffic())
        {
            let converter = Converter::new(cast.recipe(), tuning.tier.instructions());
            return Self::Run(converter.expect("a cast changes bytes"), nest.start, len);
        }
        let repeats = nest.axes.iter().any(|axis| axis.src == 0);
        if repeats && len > FEW_CELLS / 2 && !cast.is_per_index() {
            let src = &without_repeats(request.src);
            let bytes = src.len().saturating_mul(request.sizes.dst);
            if bytes <= SCRATCH {
                let temporary = src.packed(Order::RowMajor);
                let request = Request { src, ..request.clone() };
                let [convert, spread] = request.through(&temporary);
                let convert = Boxed::new(&convert, cast, gaps_readable, false, tuning);
                let spread = spread.nest();
                let spread = (MovePlan::of(&spread, true, tuning), spread.start);
                return Self::Broadcast { convert, bytes, spread };
            }
        }
        Self::Boxed(Boxed::new(request, cast, gaps_readable, is_part, tuning))
    }

    /// Runs the whole copy: as `candidate` on this thread, or else in whatever way is fastest.
    ///
    /// # Safety
    /// C1 and C2, for the request that this was planned for.
    #[inline]
    pub unsafe fn run(&self, buffers: Buffers, candidate: Option<Candidate>) {
        // SAFETY: the caller's contract. A broadcast fills its scratch before it reads that.
        unsafe {
            match self {
                Self::Run(converter, start, len) => {
                    let Buffers { src, dst, .. } = buffers.moved(*start);
                    with_default_float_mode(|| converter.run(&Rows::single(src, dst, *len)));
                }
                Self::Boxed(boxed) => boxed.run(buffers, candidate),
                Self::Broadcast { convert, bytes, spread: (spread, start) } => {
                    with_scratch(*bytes, |scratch| {
                        convert.run(Buffers { dst: scratch, ..buffers }, None);
                        let converted =
                            Buffers { src: scratch, src_end: scratch.add(*bytes), ..buffers };
                        spread.run(converted.moved(*start), candidate);
                    })
                }
            }
        }
    }
}

impl fmt::Display for Converting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(converter, ..) => {
                write!(f, "convert  {} to {}", converter.recipe().from, converter.recipe().to)
            }
            Self::Boxed(boxed) => boxed.fmt(f),
            Self::Broadcast { convert, spread, .. } => write!(f, "{convert}\nthen\n{}", spread.0),
        }
    }
}

#[derive(Debug)]
struct Planned {
    plan: ConversionPlan,
    tuning: Tuning,
    /// `None` if the copy fits the cache, and is no part of a larger operation.
    workload: Option<Workload>,
}

thread_local!(static PLANS: PlanCache<Planned> = const { PlanCache::new() });

/// A conversion that is cut into boxes.
#[derive(Clone, Debug)]
pub struct Boxed {
    planned: Arc<Planned>,
    /// The offset of each operand's first element, in bytes.
    start: [isize; 4],
    /// The scales and the biases, which this keeps alive.
    factors: Option<[Factors; 2]>,
}

/// Pointers that the threads of a conversion share.
struct Operands([*const u8; 4], *const u8);

// SAFETY: by C3, the threads of one copy write different bytes. All else is only read.
unsafe impl Sync for Operands {}

impl Boxed {
    fn new(
        request: &Request<'_>,
        cast: &Cast,
        gaps_readable: bool,
        is_part: bool,
        tuning: Tuning,
    ) -> Self {
        let factors = cast.scaling.as_ref().map(|scaling| scaling.factors.clone());
        let factor_type = |i: usize| factors.as_ref().map_or(DType::F32, |both| both[i].memory().1);
        let types = [cast.from, cast.to, factor_type(0), factor_type(1)];
        let (loops, start) = loops_of(request, factors.as_ref());
        let task = ConversionTask {
            loops,
            recipe: cast.recipe(),
            types,
            tier: tuning.tier,
            gaps_readable,
        };
        let traffic = request.dst.len().saturating_mul(request.sizes.src + request.sizes.dst);
        let is_cached = !is_part && tuning.is_cached(traffic);
        let fits = |own: &Planned| {
            own.plan.task == task && own.workload.is_none() == is_cached && own.tuning == tuning
        };
        let planned = PlanCache::find_or_make(&PLANS, fits, || {
            let plan = ConversionPlan::new(task.clone(), is_cached);
            let workload = (!is_cached).then(|| {
                let loops = task
                    .loops
                    .iter()
                    .map(|each| (roughly(each.len as isize), each.steps.map(roughly)));
                let shape = (task.recipe, Vec::from_iter(loops));
                Workload::new(plan.box_count(), traffic, ConversionPlan::CANDIDATES, shape, tuning)
            });
            Planned { plan, tuning, workload }
        });
        Self { planned, start, factors }
    }

    unsafe fn run(&self, Buffers { src, dst, src_end }: Buffers, candidate: Option<Candidate>) {
        let Planned { plan, workload, tuning } = &*self.planned;
        let factors =
            |i: usize| self.factors.as_ref().map_or(std::ptr::null(), |both| both[i].memory().0);
        let bases = [src, dst, factors(0), factors(1)];
        let operands =
            &Operands([0, 1, 2, 3].map(|i| bases[i].wrapping_offset(self.start[i])), src_end);
        let run = |boxes, candidate| {
            let &Operands(starts, src_end) = operands;
            // SAFETY: the caller's contract. `Factors` are readable, and the boxes partition the copy.
            unsafe { run_boxes(plan, starts, src_end, boxes, candidate) }
        };
        let traffic = || trips(&plan.task.loops) * (plan.task.size(SRC) + plan.task.size(DST));
        match (workload, candidate) {
            (Some(_), Some(candidate)) => run(0..plan.box_count(), candidate),
            (Some(workload), None) if !tuning.is_cached(traffic()) => workload.run(&run),
            _ => run(0..plan.box_count(), Candidate::Direct),
        }
    }
}

/// The loops of all four operands in the destination's order, and where each operand starts.
fn loops_of(request: &Request<'_>, factors: Option<&[Factors; 2]>) -> (Loops<4>, [isize; 4]) {
    let units = request.units();
    let mut loops =
        Loops::from_iter(request.dst.shape().iter().rev().map(|&len| Loop { len, ..Loop::ONCE }));
    let mut start = [0; 4];
    let sides = [(SRC, request.src, units.src), (DST, request.dst, units.dst)];
    let factors = factors.into_iter().flatten().zip([SCALE, BIAS]);
    let factors = factors.map(|(own, operand)| (operand, &own.layout, own.memory().1.size()));
    for (operand, layout, unit) in sides.into_iter().chain(factors) {
        start[operand] = (layout.offset() * unit) as isize;
        for (each, stride) in loops.iter_mut().zip(broadcast_strides(layout)) {
            each.steps[operand] = stride * unit as isize;
        }
    }
    loops.retain(|each| each.len > 1);
    loops.iter_mut().filter(|each| each.steps[DST] < 0).for_each(|each| each.flip(&mut start));
    sort_axes(&mut loops, |each| each.steps[DST]);
    merge(&mut loops);
    (loops, start)
}

impl fmt::Display for Boxed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Planned { plan, workload, .. } = &*self.planned;
        workload.as_ref().map(|workload| workload.fmt(f)).transpose()?;
        plan.show(workload.as_ref().map_or(Candidate::Direct, Workload::likeliest), f)
    }
}
