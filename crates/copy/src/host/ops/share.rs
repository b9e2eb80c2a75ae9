//! Sharing out an operation that is made of many jobs.

use std::ops::Range;
use std::sync::OnceLock;

use crate::candidate::Candidate;
use crate::error::Result;
use crate::host::workload::Workload;
use crate::threads;
use crate::tuning::Tuning;

/// Calls `work` for each of `0..count`, sharing them out if they read and write enough in all.
pub fn share(
    count: usize,
    traffic: usize,
    work: impl Fn(usize, Tuning) -> Result<()> + Sync,
) -> Result<()> {
    let tuning = Tuning::current();
    let failure = OnceLock::new();
    threads::share(count, tuning.threads_for(traffic), &|number| {
        if failure.get().is_none()
            && let Err(error) = work(number, tuning.with_max_threads(1))
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Runs a workload whose pieces can fail, and gives the first failure.
pub fn try_workload(
    workload: &Workload,
    work: impl Fn(Range<usize>, Candidate) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    workload.run(&|pieces, candidate| {
        if failure.get().is_none()
            && let Err(error) = work(pieces, candidate)
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Operands that threads share.
pub struct Shared<T>(T);

// SAFETY: the contract of `new`.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// # Safety
    /// `operands` is plain data and pointers, through which no two threads write the same byte.
    pub unsafe fn new(operands: T) -> Self {
        Self(operands)
    }

    pub fn get(&self) -> &T {
        &self.0
    }
}
