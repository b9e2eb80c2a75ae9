//! Timing the candidates of a kind of copy, and remembering the winner.
//!
//! Some megabytes of a copy, or the whole of a smaller one, are a *sample*. The first samples of a kind go
//! to each candidate in turn, and the rest to the fastest. The trial is repeated now and then, in
//! case it met page faults or a busy machine.
//!
//! The table takes no locks, so a fork cannot leave it locked. A race only spoils a timing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use crate::candidate::Candidate;

/// A candidate gets each of its samples only if it takes less than this many times the best so far.
const PRUNE_RATIO: [f32; 3] = [f32::INFINITY, 1.4, 1.1];
const ROUNDS: usize = PRUNE_RATIO.len();
/// The samples at which a trial starts. The last is also its period from then on.
const STARTS: [usize; 4] = [0, 128, 1024, 8192];
const UNTIMED: u32 = u32::MAX;

/// What is known of one kind of copy.
pub struct Trial {
    kind: AtomicUsize,
    samples: AtomicUsize,
    times: [Times; Candidate::ALL.len()],
}

/// A candidate's seconds for each byte, as the bits of an `f32`, which sort alike.
struct Times {
    /// The first sample pays for what a rival left in the cache, or gains from it, by up to a quarter.
    first: AtomicU32,
    /// The least of the others.
    later: AtomicU32,
}

impl Times {
    const fn new() -> Self {
        Self { first: AtomicU32::new(UNTIMED), later: AtomicU32::new(UNTIMED) }
    }

    /// The recorded times, with the later samples before the first.
    fn all(&self) -> impl Iterator<Item = f32> {
        let bits = [self.later.load(Relaxed), self.first.load(Relaxed)];
        bits.into_iter().filter(|&bits| bits != UNTIMED).map(f32::from_bits)
    }
}

static TABLE: [Trial; 256] = [const { Trial::new() }; _];

impl Trial {
    const fn new() -> Self {
        let times = [const { Times::new() }; _];
        Self { kind: AtomicUsize::new(0), samples: AtomicUsize::new(0), times }
    }

    /// The trial of a kind. A new one takes the place of an old one.
    pub fn of(kind: usize) -> &'static Self {
        let trial = &TABLE[kind % TABLE.len()];
        if trial.kind.load(Relaxed) != kind {
            trial.kind.store(kind, Relaxed);
            trial.samples.store(0, Relaxed);
            trial.forget();
        }
        trial
    }

    /// The trial of a kind, if it is in the table.
    pub fn known(kind: usize) -> Option<&'static Self> {
        Some(&TABLE[kind % TABLE.len()]).filter(|trial| trial.kind.load(Relaxed) == kind)
    }

    fn forget(&self) {
        for Times { first, later } in &self.times {
            first.store(UNTIMED, Relaxed);
            later.store(UNTIMED, Relaxed);
        }
    }

    fn time(&self, candidate: Candidate) -> Option<f32> {
        self.times[candidate as usize].all().next()
    }

    /// The fastest so far.
    pub fn winner(&self) -> Option<Candidate> {
        let timed = Candidate::ALL.into_iter().filter_map(|c| Some((self.time(c)?.to_bits(), c)));
        timed.min_by_key(|&(time, _)| time).map(|(_, candidate)| candidate)
    }

    /// The candidate that the next sample should time, unless the trial is over.
    pub fn next(&self, entrants: &[Candidate]) -> Option<Candidate> {
        loop {
            let sample = self.samples.fetch_add(1, Relaxed);
            let start = STARTS.into_iter().rfind(|&start| start <= sample).unwrap_or(0);
            let turn = (sample - start) % STARTS[STARTS.len() - 1];
            if turn >= ROUNDS * Candidate::ALL.len() {
                return None;
            }
            if turn == 0 {
                self.forget();
            }
            let candidate = *entrants.get(turn / ROUNDS)?;
            let best = self.winner().and_then(|winner| self.time(winner));
            let own = self.times[candidate as usize].all().reduce(f32::min);
            if own.zip(best).is_none_or(|(own, best)| own < PRUNE_RATIO[turn % ROUNDS] * best) {
                return Some(candidate);
            }
        }
    }

    pub fn report(&self, candidate: Candidate, time: Duration, bytes: usize) {
        let rate = time.as_secs_f32() / bytes.max(1) as f32;
        let Times { first, later } = &self.times[candidate as usize];
        let slot = if first.load(Relaxed) == UNTIMED { first } else { later };
        slot.fetch_min(rate.to_bits(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::candidate::Candidate::{Direct, Prefetched, Streamed};

    /// Runs samples whose times are made up, and gives those that were timed.
    fn timed(
        trial: &Trial,
        samples: usize,
        mut micros: impl FnMut(Candidate) -> u64,
    ) -> Vec<Candidate> {
        let sample = |_| {
            let candidate = trial.next(&[Prefetched, Direct, Streamed])?;
            trial.report(candidate, Duration::from_micros(micros(candidate)), 1 << 20);
            Some(candidate)
        };
        (0..samples).filter_map(sample).collect()
    }

    #[test]
    fn the_fastest_wins_and_the_hopeless_are_dropped() {
        let trial = Trial::new();
        let order = timed(&trial, 100, |c| [500, 100, 0, 0, 90][c as usize]);
        assert_eq!(
            order,
            [Prefetched, Prefetched, Prefetched, Direct, Streamed, Streamed, Streamed]
        );
        assert_eq!(trial.winner(), Some(Streamed));

        assert_eq!(timed(&trial, 100, |c| [95, 100, 0, 0, 120][c as usize]).len(), 8);
        assert_eq!(trial.winner(), Some(Direct));
    }

    #[test]
    fn neither_a_lucky_first_sample_nor_a_disturbed_one_decides() {
        for (direct, winner) in [([70, 120, 120], Prefetched), ([90, 300, 90], Direct)] {
            let trial = Trial::new();
            let mut direct = direct.into_iter();
            timed(&trial, 100, |c| if c == Direct { direct.next().unwrap() } else { 100 });
            assert_eq!(trial.winner(), Some(winner));
        }
    }
}
