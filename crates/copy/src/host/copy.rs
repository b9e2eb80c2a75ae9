//! Planning one copy and running it, between sides that share no element. No values are checked.

use super::job::{Job, Usage};
use super::pointers::BasePointers;
use crate::request::copy::Request;
use crate::tuning::Tuning;

/// # Safety
/// C1.
pub unsafe fn run_request(request: &Request<'_>, pointers: BasePointers, tuning: Tuning) {
    let BasePointers { src, dst, gaps_readable } = pointers;
    // SAFETY: the caller's contract.
    unsafe {
        // A short contiguous copy is over before its nest is made.
        if let Some((start, bytes)) = request.as_run().filter(|run| tuning.is_cached(2 * run.1)) {
            return dst.offset(start.dst).copy_from_nonoverlapping(src.offset(start.src), bytes);
        }
        let usage = Usage::At([src.addr(), dst.addr()]);
        Job::for_usage(request, gaps_readable, tuning, usage).run(src, dst);
    }
}
