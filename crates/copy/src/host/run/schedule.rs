use super::buffers::Buffers;
use super::channels::{Blocks, Channels};
use super::{loops, tiles};
use crate::candidate::Candidate;
use crate::host::plan::Schedule;
use crate::request::nest::Offset;

/// Runs a schedule. Tiles store as they were planned to, and loops as `candidate` says.
///
/// # Safety
/// C1 and C2 hold for the schedule's task.
#[inline]
pub unsafe fn run(schedule: &Schedule, buffers: Buffers, candidate: Candidate) {
    // SAFETY: the caller's contract.
    unsafe {
        match schedule {
            Schedule::Loops(plan) => loops::run(plan, buffers, candidate),
            Schedule::Tiles(plan) => tiles::run(plan, buffers),
        }
    }
}

/// A schedule that runs in many places. What those have in common is worked out once.
pub enum Repeated<'a> {
    Row(Channels<'a>, Blocks),
    Other(&'a Schedule, Buffers, Candidate),
}

impl<'a> Repeated<'a> {
    pub fn new(schedule: &'a Schedule, buffers: Buffers, candidate: Candidate) -> Self {
        if let Schedule::Loops(plan) = schedule
            && !candidate.streams()
            && let Some(row) = loops::only_row(plan, buffers, candidate)
        {
            let blocks = row.blocks(plan.tier);
            return Self::Row(row, blocks);
        }
        Self::Other(schedule, buffers, candidate)
    }

    /// # Safety
    /// As for [`run`], on buffers that lie `moved` further on.
    #[inline]
    pub unsafe fn run(&self, moved: Offset) {
        // SAFETY: the caller's contract, and a row does not stream.
        unsafe {
            match self {
                Self::Row(row, blocks) => row.copy_moved(blocks, moved),
                Self::Other(schedule, buffers, candidate) => {
                    run(schedule, buffers.moved(moved), *candidate)
                }
            }
        }
    }
}
