//! A request, planned.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

#[cfg(feature = "convert")]
use super::conversions::Converting;
use super::moves::MovePlan;
use super::plan::{Footprint, Schedule, Task, alignment_peel};
use super::run::{self, Buffers};
use crate::candidate::Candidate;
use crate::request::copy::Request;
use crate::request::nest::{Nest, Offset};
use crate::tuning::Tuning;

/// A planned copy between sides that are apart. It holds no addresses, and checks no values.
#[derive(Clone, Debug)]
pub struct Job {
    route: Route,
    /// Where the source's span ends, in bytes, if a kernel may need to know.
    src_end: usize,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a small copy must not need the heap")]
enum Route {
    /// A copy in the cache whose loops are quicker to make than to look up.
    Loops(Schedule),
    /// Any other copy of bytes: what alignment has peeled off it, and then the rest, each with its start.
    Moves(SmallVec<[(Arc<MovePlan>, Offset); 1]>),
    #[cfg(feature = "convert")]
    Converting(Converting),
}

/// What is known of how a job will be run.
#[derive(Clone, Copy)]
pub enum Usage {
    /// By itself, on any memory.
    Anywhere,
    /// By itself, with sides that count from these addresses.
    At([usize; 2]),
    /// As a part of a larger operation, which chooses the candidate.
    Part,
}

impl Job {
    /// Both layouts must fit in memory.
    pub fn new(request: &Request<'_>, gaps_readable: bool, tuning: Tuning) -> Self {
        Self::for_usage(request, gaps_readable, tuning, Usage::Anywhere)
    }

    /// Plans a job that is right wherever it runs, and fastest in this usage.
    pub fn for_usage(
        request: &Request<'_>,
        gaps_readable: bool,
        tuning: Tuning,
        usage: Usage,
    ) -> Self {
        let nest = request.nest();
        let is_cached = nest.cell == 0 || tuning.is_cached(nest.traffic());
        let cast = request.cast.as_ref().filter(|_| nest.cell != 0);
        let task = Task {
            nest: &nest,
            tier: tuning.tier,
            gaps_readable,
            is_reused: false,
            candidate: Candidate::Direct,
        };
        if cast.is_none()
            && is_cached
            && let Some(loops) = Schedule::without_heap(&task)
        {
            return Self { route: Route::Loops(loops), src_end: 0 };
        }
        let gaps_readable = gaps_readable
            || Footprint::source(nest.axes.iter().copied(), nest.cell, 0).rest.is_empty();
        let route = match cast {
            None => Route::moves(
                &nest,
                gaps_readable,
                tuning,
                if is_cached { Usage::Anywhere } else { usage },
            ),
            #[cfg(feature = "convert")]
            Some(cast) => {
                let is_part = matches!(usage, Usage::Part);
                Route::Converting(Converting::new(
                    request,
                    cast,
                    &nest,
                    gaps_readable,
                    is_part,
                    tuning,
                ))
            }
            #[cfg(not(feature = "convert"))]
            Some(cast) => match *cast {},
        };
        Self { route, src_end: request.encodings[0].bytes(request.src, request.sizes.src).end }
    }

    /// Runs the copy in whatever way is fastest.
    ///
    /// # Safety
    /// C1, for the request that the job was planned for.
    pub unsafe fn run(&self, src: *const u8, dst: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.run_as(src, dst, None) }
    }

    /// Runs the copy on this thread as a candidate, if one is given.
    ///
    /// # Safety
    /// C1, for the request that the job was planned for.
    pub unsafe fn run_as(&self, src: *const u8, dst: *mut u8, candidate: Option<Candidate>) {
        let buffers = Buffers { src, dst, src_end: src.wrapping_add(self.src_end) };
        // SAFETY: C1 is passed on, and a `Tuning` vouches for C2.
        unsafe {
            match &self.route {
                Route::Loops(loops) => {
                    run::run(loops, buffers, candidate.unwrap_or(Candidate::Direct))
                }
                Route::Moves(parts) => {
                    for (number, (plan, start)) in parts.iter().enumerate() {
                        let is_peel = number + 1 < parts.len();
                        plan.run(
                            buffers.moved(*start),
                            if is_peel { Some(Candidate::Prefetched) } else { candidate },
                        );
                    }
                }
                #[cfg(feature = "convert")]
                Route::Converting(converting) => converting.run(buffers, candidate),
            }
        }
    }
}

impl Route {
    fn moves(nest: &Nest, gaps_readable: bool, tuning: Tuning, usage: Usage) -> Self {
        let plan = |nest: &Nest| (MovePlan::of(nest, gaps_readable, tuning), nest.start);
        let Usage::At(addresses) = usage else { return Self::Moves([plan(nest)].into()) };
        let (body, peels) = alignment_peel::split(nest, addresses);
        Self::Moves(peels.iter().chain([&body]).map(plan).collect())
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.route {
            Route::Loops(schedule) => schedule.fmt(f),
            Route::Moves(parts) => parts.last().map_or(Ok(()), |(body, _)| body.fmt(f)),
            #[cfg(feature = "convert")]
            Route::Converting(converting) => converting.fmt(f),
        }
    }
}
