//! Running work that is too large for the cache: sharing it between threads, and timing candidates.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Instant;

use smallvec::SmallVec;

use super::trials::Trial;
use crate::candidate::Candidate;
use crate::hardware::aliases;
use crate::threads;
use crate::tuning::{Choice, Tuning};

/// Each thread has several shares, so that one that starts late or runs slowly just takes fewer.
pub const SHARES_PER_THREAD: usize = 4;

/// Work in pieces of about one size, each of which can run on any thread, as any candidate.
#[derive(Clone, Debug)]
pub struct Workload {
    pieces: usize,
    /// The bytes that all the pieces read and write.
    traffic: usize,
    tuning: Tuning,
    /// Those that are worth timing, starting with the one that the size suggests.
    candidates: SmallVec<[Candidate; Candidate::ALL.len()]>,
    /// Tells its trial from those of work that may have another winner.
    kind: usize,
}

/// A length or a stride, blurred so that copies of like shape share a trial.
pub fn roughly(bytes: isize) -> impl Hash {
    (bytes.unsigned_abs().checked_ilog2(), aliases(bytes), bytes < 0)
}

impl Workload {
    /// `offered` has the candidates that differ for this work, from `Direct` on. `shape` is
    /// whatever else decides which of them is fastest.
    pub fn new(
        pieces: usize,
        traffic: usize,
        offered: &[Candidate],
        shape: impl Hash,
        tuning: Tuning,
    ) -> Self {
        let streaming =
            offered.iter().find(|candidate| candidate.streams() && tuning.tier.streams());
        let first = match (tuning.choice, streaming) {
            (Choice::Forced(candidate), _) => candidate,
            (_, Some(&streaming)) if traffic >= tuning.stream_threshold => streaming,
            _ => Candidate::Prefetched,
        };
        let is_rival = |candidate: &Candidate| {
            tuning.choice == Choice::Trial
                && *candidate != first
                && (streaming.is_some() || !candidate.streams())
        };
        let rivals = offered.iter().copied().filter(is_rival);
        let candidates = SmallVec::from_iter([first].into_iter().chain(rivals));
        let mut hasher = DefaultHasher::new();
        (shape, &candidates, tuning.tier, traffic.checked_ilog2()).hash(&mut hasher);
        Self { pieces, traffic, tuning, candidates, kind: hasher.finish() as usize }
    }

    fn trial_kind(&self, threads: usize) -> Option<usize> {
        (self.candidates.len() > 1).then_some(self.kind ^ usize::from(threads > 1))
    }

    /// Calls `work` with ranges that cover the pieces once.
    pub fn run(&self, work: &(dyn Fn(Range<usize>, Candidate) + Sync)) {
        self.run_uneven(work, &|pieces| self.traffic / self.pieces * pieces.len());
    }

    /// Runs pieces that may differ in size. `traffic_of` gives the bytes that some read and write.
    pub fn run_uneven(
        &self,
        work: &(dyn Fn(Range<usize>, Candidate) + Sync),
        traffic_of: &dyn Fn(Range<usize>) -> usize,
    ) {
        let threads = self.tuning.threads_for(self.traffic);
        let mut left = 0..self.pieces;
        let mut candidate = self.candidates[0];
        if let Some(trial) = self.trial_kind(threads).map(Trial::of) {
            // Work that a cache may hold is timed whole, as the next call will find it there.
            let samples = self.traffic / self.tuning.sample_traffic().saturating_mul(threads);
            let per_sample = self.pieces.div_ceil(samples.max(1));
            while !left.is_empty()
                && let Some(entrant) = trial.next(&self.candidates)
            {
                let sample = left.start..left.end.min(left.start + per_sample);
                let start = Instant::now();
                self.share(sample.clone(), threads, entrant, work);
                trial.report(entrant, start.elapsed(), traffic_of(sample.clone()));
                left.start = sample.end;
            }
            candidate = trial
                .winner()
                .filter(|winner| self.candidates.contains(winner))
                .unwrap_or(candidate);
        }
        self.share(left, threads, candidate, work);
    }

    fn share(
        &self,
        pieces: Range<usize>,
        threads: usize,
        candidate: Candidate,
        work: &(dyn Fn(Range<usize>, Candidate) + Sync),
    ) {
        if pieces.is_empty() {
            return;
        }
        let shares = match threads {
            1 => 1,
            _ => (SHARES_PER_THREAD * threads).max(self.traffic / self.tuning.sample_traffic()),
        };
        let per_share = pieces.len().div_ceil(shares);
        threads::share(pieces.len().div_ceil(per_share), threads, &|number| {
            let start = pieces.start + number * per_share;
            work(start..pieces.end.min(start + per_share), candidate);
        });
    }

    /// The candidate that would run now, if no more were timed. Asking changes nothing.
    pub fn likeliest(&self) -> Candidate {
        let kind = self.trial_kind(self.tuning.threads_for(self.traffic));
        kind.and_then(Trial::known).and_then(Trial::winner).unwrap_or(self.candidates[0])
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.candidates.len() > 1 {
            let names = Vec::from_iter(self.candidates.iter().map(|candidate| candidate.name()));
            writeln!(f, "trial    {}", names.join(", "))?;
        }
        match self.tuning.threads_for(self.traffic).min(self.pieces) {
            ..=1 => writeln!(f, "as       {}", self.likeliest().name()),
            threads => writeln!(f, "as       {}, on {threads} threads", self.likeliest().name()),
        }
    }
}
