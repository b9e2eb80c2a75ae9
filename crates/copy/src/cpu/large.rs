//! A copy that is large enough for candidates and threads to matter.

use std::fmt;
use std::sync::OnceLock;
use std::time::Instant;

use smallvec::SmallVec;

use super::candidate::Candidate;
use super::machine::CACHED_TRAFFIC;
use super::plan::{Schedule, Slabs, Task, Terms, rims};
use super::run::{self, Buffers};
use super::trials::{self, Trial};
use crate::nest::{Nest, show};
use crate::threads;
use crate::tuning::{Choice, Tuning};

/// Each thread has several slabs, so that one that starts late or runs slowly just takes fewer.
const SLABS_PER_THREAD: usize = 4;

#[derive(Clone, Debug)]
pub struct Large {
    /// All but the rims.
    nest: Nest,
    rims: Vec<Schedule>,
    terms: Terms,
    /// The one that is forced, or else that the copy's size suggests.
    candidate: Candidate,
    tuning: Tuning,
    threads: usize,
    /// `None` if the copy is one slab.
    slabs: Option<Slabs>,
    /// For each shape of slab and each candidate. Each is planned when it is first needed.
    schedules: Vec<OnceLock<(Schedule, usize)>>,
}

impl Large {
    /// It runs anywhere, and fastest where the two sides count from `addresses`.
    pub fn new(nest: &Nest, terms: Terms, tuning: Tuning, addresses: Option<[usize; 2]>) -> Self {
        let has_rims =
            nest.traffic() >= CACHED_TRAFFIC.min(tuning.bytes_per_thread) && !terms.in_order;
        let (nest, rims) = &match addresses.filter(|_| has_rims) {
            Some(addresses) => rims::split(nest, addresses),
            None => (nest.clone(), SmallVec::new()),
        };
        let rim = |nest| Schedule::new(&Task { nest, terms, candidate: Candidate::Prefetched });
        let traffic = nest.traffic();
        let threads = tuning.threads_for(traffic);
        let slab = match threads {
            1 => tuning.bytes_per_thread.saturating_mul(2),
            _ => tuning.bytes_per_thread.min(traffic / SLABS_PER_THREAD / threads),
        };
        let slabs = (traffic / 2 >= slab).then(|| Slabs::new(nest, slab));
        let shapes = slabs.as_ref().map_or(1, |slabs| slabs.grid.shape_count());
        let candidate = match tuning.choice {
            Choice::Forced(candidate) => candidate,
            _ if traffic >= tuning.stream_threshold => Candidate::Stream,
            _ if traffic >= CACHED_TRAFFIC / 2 => Candidate::Prefetched,
            _ => Candidate::Direct,
        };
        Self {
            nest: nest.clone(),
            rims: rims.iter().map(rim).collect(),
            terms,
            candidate,
            tuning,
            threads,
            slabs,
            schedules: vec![OnceLock::new(); shapes * Candidate::ALL.len()],
        }
    }

    /// The schedule of a slab, and the bytes that it reads and writes.
    fn schedule(&self, shape: usize, candidate: Candidate) -> &(Schedule, usize) {
        self.schedules[shape * Candidate::ALL.len() + candidate as usize].get_or_init(|| {
            let slab = self.slabs.as_ref().map(|slabs| slabs.nest(shape));
            let nest = slab.as_ref().unwrap_or(&self.nest);
            let terms = Terms { machine: candidate.machine(self.terms.machine), ..self.terms };
            (Schedule::new(&Task { nest, terms, candidate }), nest.traffic())
        })
    }

    /// The candidates that are worth timing, starting with the likeliest.
    fn entrants(&self) -> SmallVec<[Candidate; Candidate::ALL.len()]> {
        let Terms { machine, converts, .. } = self.terms;
        let first = self.candidate;
        let schedule = &self.schedule(0, first).0;
        let is_large = self.nest.traffic() >= CACHED_TRAFFIC.min(self.tuning.bytes_per_thread);
        let may_stream = is_large && machine.tier.streams();
        let is_worthy = |candidate: &Candidate| {
            let allowed = match self.tuning.choice {
                Choice::TrialByThreshold => candidate.streams() == first.streams(),
                _ => may_stream || !candidate.streams(),
            };
            let differs = match candidate {
                // A conversion keeps its tier, and with it the slower clock.
                Candidate::Narrow => !converts && candidate.machine(machine) != machine,
                Candidate::StreamTall => schedule.crosses(),
                Candidate::Through => schedule.streams_through(),
                Candidate::Packed => schedule.may_pack(),
                _ => true,
            };
            *candidate != first && allowed && differs
        };
        [first].into_iter().chain(Candidate::ALL.into_iter().filter(is_worthy)).collect()
    }

    fn trial(&self) -> Option<&'static Trial> {
        let Terms { machine, converts, gaps_readable, .. } = self.terms;
        let is_open = match self.tuning.choice {
            Choice::Trial => true,
            Choice::TrialByThreshold => false,
            Choice::Rule | Choice::Forced(_) => return None,
        };
        let flags = [is_open, converts, gaps_readable, self.threads > 1];
        Some(Trial::of(trials::kind(&self.nest, (machine.tier as u8, self.candidate as u8, flags))))
    }

    /// # Safety
    /// C1 and C2, for the task that this was planned for.
    pub unsafe fn run(&self, buffers: &Buffers<'_>) {
        let trial = self.trial();
        let run_slab = |number: usize| {
            let (shape, at) = self.slabs.as_ref().map_or(Default::default(), |s| s.locate(number));
            let on_trial = trial.and_then(|trial| Some((trial, trial.next(|| self.entrants())?)));
            let candidate = on_trial.map(|(_, candidate)| candidate).or_else(|| trial?.winner());
            let candidate = candidate.unwrap_or(self.candidate);
            let start = on_trial.map(|_| Instant::now());
            let (schedule, traffic) = self.schedule(shape, candidate);
            // SAFETY: the caller's contract. The slabs partition the copy, which is C3.
            unsafe { run::run(schedule, &buffers.moved(at)) };
            if let Some(((trial, _), start)) = on_trial.zip(start) {
                trial.report(candidate, start.elapsed(), *traffic);
            }
        };
        // SAFETY: the caller's contract.
        self.rims.iter().for_each(|rim| unsafe { run::run(rim, buffers) });
        threads::share(self.slabs.as_ref().map_or(1, Slabs::count), self.threads, &run_slab);
    }
}

impl fmt::Display for Large {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(slabs) = &self.slabs {
            write!(f, "slabs    {}", show(&slabs.grid.walk))?;
            match self.threads {
                1 => writeln!(f)?,
                threads => writeln!(f, ", on up to {threads} threads")?,
            }
        }
        let trial = self.trial();
        if trial.is_some() {
            let names: Vec<_> = self.entrants().iter().map(|entrant| entrant.name()).collect();
            writeln!(f, "trial    {}", names.join(", "))?;
        }
        let candidate = trial.and_then(Trial::winner).unwrap_or(self.candidate);
        write!(f, "as       {}\n{}", candidate.name(), self.schedule(0, candidate).0)
    }
}
