//! A copy of bytes that is worth planning once, and keeping.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::cache::PlanCache;
use super::plan::{Schedule, Slabs, Task};
use super::run::{self, Buffers};
use super::workload::{SHARES_PER_THREAD, Workload, roughly};
use crate::candidate::Candidate;
use crate::request::nest::{Nest, Offset, show};
use crate::tuning::Tuning;

#[derive(Debug)]
pub struct MovePlan {
    /// It starts at offset 0 on both sides.
    nest: Nest,
    gaps_readable: bool,
    tuning: Tuning,
    /// `None` if the copy is one slab.
    slabs: Option<Slabs>,
    /// For each shape of slab and each candidate. Each is planned when it is first needed.
    schedules: Vec<OnceLock<Schedule>>,
    workload: OnceLock<Workload>,
}

thread_local!(static PLANS: PlanCache<MovePlan> = const { PlanCache::new() });

impl MovePlan {
    /// The plan of a nest, wherever that starts.
    pub fn of(nest: &Nest, gaps_readable: bool, tuning: Tuning) -> Arc<Self> {
        let fits = |plan: &Self| {
            (plan.nest.cell, plan.gaps_readable) == (nest.cell, gaps_readable)
                && plan.nest.axes == nest.axes
                && plan.tuning == tuning
        };
        PlanCache::find_or_make(&PLANS, fits, || {
            Self::new(Nest { start: Offset::default(), ..nest.clone() }, gaps_readable, tuning)
        })
    }

    fn new(nest: Nest, gaps_readable: bool, tuning: Tuning) -> Self {
        let traffic = nest.traffic();
        let slab = match tuning.threads_for(traffic) {
            1 => tuning.sample_traffic(),
            threads => (tuning.sample_traffic() / 4).min(traffic / SHARES_PER_THREAD / threads),
        };
        let slabs = (traffic / 2 >= slab).then(|| Slabs::new(&nest, slab));
        let shapes = slabs.as_ref().map_or(1, |slabs| slabs.grid.shape_count());
        let schedules = (0..shapes * Candidate::ALL.len()).map(|_| OnceLock::new()).collect();
        Self { nest, gaps_readable, tuning, slabs, schedules, workload: OnceLock::new() }
    }

    fn schedule(&self, shape: usize, candidate: Candidate) -> &Schedule {
        let slot = &self.schedules[shape * Candidate::ALL.len() + candidate as usize];
        slot.get_or_init(|| self.plan(shape, candidate))
    }

    fn plan(&self, shape: usize, candidate: Candidate) -> Schedule {
        let slab = self.slabs.as_ref().map(|slabs| slabs.nest(shape));
        Schedule::new(&Task {
            nest: slab.as_ref().unwrap_or(&self.nest),
            tier: self.tuning.tier,
            gaps_readable: self.gaps_readable,
            is_reused: slab.is_some(),
            candidate,
        })
    }

    fn slab_count(&self) -> usize {
        self.slabs.as_ref().map_or(1, Slabs::count)
    }

    /// `None` if the copy fits the cache.
    fn workload(&self) -> Option<&Workload> {
        let traffic = self.nest.traffic();
        let make = || {
            let axes = self
                .nest
                .axes
                .iter()
                .map(|axis| [axis.len as isize, axis.src, axis.dst].map(roughly));
            let shape =
                (roughly(self.nest.cell as isize), Vec::from_iter(axes), self.gaps_readable);
            let offered = self.plan(0, Candidate::Prefetched).candidates();
            Workload::new(self.slab_count(), traffic, offered, shape, self.tuning)
        };
        (!self.tuning.is_cached(traffic)).then(|| self.workload.get_or_init(make))
    }

    /// Runs the whole copy: as `candidate` on this thread, or else in whatever way is fastest.
    ///
    /// # Safety
    /// C1 and C2, for the nest that this was planned for.
    pub unsafe fn run(&self, buffers: Buffers, candidate: Option<Candidate>) {
        let buffers = &buffers;
        let run_slabs = |slabs: Range<usize>, candidate| {
            for number in slabs {
                let (shape, at) =
                    self.slabs.as_ref().map_or(Default::default(), |all| all.locate(number));
                // SAFETY: the caller's contract. The slabs partition the copy, which is C3.
                unsafe { run::run(self.schedule(shape, candidate), buffers.moved(at), candidate) };
            }
        };
        let traffic_of = |numbers: Range<usize>| match &self.slabs {
            Some(slabs) => numbers.map(|number| slabs.traffic(number)).sum(),
            None => self.nest.traffic(),
        };
        match candidate.is_none().then(|| self.workload()).flatten() {
            Some(workload) => workload.run_uneven(&run_slabs, &traffic_of),
            None => run_slabs(0..self.slab_count(), candidate.unwrap_or(Candidate::Direct)),
        }
    }
}

impl fmt::Display for MovePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(slabs) = &self.slabs {
            writeln!(f, "slabs    {}", show(&slabs.grid.walk))?;
        }
        let workload = self.workload();
        workload.map(|workload| workload.fmt(f)).transpose()?;
        self.schedule(0, workload.map_or(Candidate::Direct, Workload::likeliest)).fmt(f)
    }
}
