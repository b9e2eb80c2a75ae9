//! Writing runs from a stage with non-temporal stores, which bypass the cache.
//!
//! Only whole cache lines can stream, and runs begin and end anywhere. So the end of each run is
//! *held*, and if a later run starts there, the line is put together from both. What is never
//! completed takes an ordinary store, some time after its line has been prefetched.
//!
//! This is right for runs in any order. The planner only makes it likely that they meet.

use std::ptr::null_mut;

use super::prefetch::PrefetchList;
use super::runs::copy_line;
use super::scratch::Line;
use crate::hardware::LINE;
use crate::host::simd::{Routine, Vector, fence, prefetch};

/// How many ordinary stores wait for their lines.
const WAITING: usize = 32;

/// From byte `LINE - n` on, a mask of the first `n` bytes of a line.
static FIRST: [[u8; LINE]; 2] = [[0xff; LINE], [0; LINE]];

/// Stores of less than a line, which wait for their lines to arrive.
pub struct Queue {
    lines: Box<[Line]>,
    /// Where each goes, and its length.
    places: [(*mut u8, usize); WAITING],
    oldest: usize,
}

impl Queue {
    /// Adds a store, and makes the oldest.
    ///
    /// # Safety
    /// C2. `from` has a whole line, and `to` stays writable for `len` bytes.
    #[inline(always)]
    unsafe fn push<V: Vector>(&mut self, from: *const u8, to: *mut u8, len: usize) {
        if len == 0 {
            return;
        }
        prefetch::<1>(to);
        self.oldest = (self.oldest + 1) % WAITING;
        let (old, old_len) = std::mem::replace(&mut self.places[self.oldest], (to, len));
        let line = self.lines[self.oldest].0.as_mut_ptr();
        // SAFETY: the caller's contract, now and when the old store was added.
        unsafe {
            if old_len > 0 {
                V::copy_short(line, old, old_len);
            }
            copy_line::<V>(from, line);
        }
    }

    /// Adds the store of a held line, which is valid up to `end`.
    #[inline(always)]
    unsafe fn push_held<V: Vector>(&mut self, line: &Line, end: *mut u8) {
        let len = end.addr() % LINE;
        // SAFETY: a held line is the last `len` bytes of a run that was vouched for.
        unsafe { self.push::<V>(line.0.as_ptr(), end.wrapping_sub(len), len) }
    }
}

/// The slots that hold the ends of runs: the last line of each, and where in it the run ends.
pub struct Streamer {
    pub lines: Box<[Line]>,
    pub ends: Box<[*mut u8]>,
    pub queue: Queue,
}

impl Streamer {
    /// One with no slots costs nothing.
    pub fn new(slots: usize) -> Self {
        let lines = |count| vec![Line([0; LINE]); count].into_boxed_slice();
        Self {
            lines: lines(slots),
            ends: vec![null_mut(); slots].into_boxed_slice(),
            queue: Queue {
                lines: lines(if slots > 0 { WAITING } else { 0 }),
                places: [(null_mut(), 0); WAITING],
                oldest: 0,
            },
        }
    }
}

/// Writes all that is held or waiting, and fences. The places of all runs must still be writable.
pub struct Finish;

impl Routine for Finish {
    type Args<'a> = Streamer;

    #[inline(always)]
    unsafe fn run<V: Vector>(Streamer { lines, ends, mut queue }: Streamer) {
        // SAFETY: the routine's contract.
        unsafe {
            for (line, &end) in lines.iter().zip(&ends) {
                queue.push_held::<V>(line, end);
            }
            for (line, &(to, len)) in queue.lines.iter().zip(&queue.places) {
                if len > 0 {
                    V::copy_short(line.0.as_ptr(), to, len);
                }
            }
        }
        fence();
    }
}

/// Streams whole lines, and prefetches one with each. Memory overlaps reads and writes best
/// when they come strictly in turn.
///
/// # Safety
/// C2. Both runs are valid, `to` starts a line, and a fence follows.
#[inline(always)]
pub unsafe fn stream_lines<V: Vector>(
    from: *const u8,
    to: *mut u8,
    len: usize,
    upcoming: &mut PrefetchList<'_>,
) {
    debug_assert!(len == 0 || to.addr().is_multiple_of(LINE) && len.is_multiple_of(LINE));
    let mut done = 0;
    while done < len {
        upcoming.prefetch_one();
        for at in (0..LINE).step_by(V::BYTES) {
            // SAFETY: the caller's contract.
            unsafe { V::load(from.add(done + at)).stream(to.add(done + at)) };
        }
        done += LINE;
    }
}

/// Writes a run with the help of a slot, though not all of it before [`Finish`].
///
/// # Safety
/// C2. `to` stays writable for `len` bytes, and is written by nothing else. `from` is initialised
/// from a line before the run to a line after it.
#[inline(always)]
pub unsafe fn stream_run<V: Vector>(
    from: *const u8,
    to: *mut u8,
    len: usize,
    (held, end): (&mut Line, &mut *mut u8),
    queue: &mut Queue,
    upcoming: &mut PrefetchList<'_>,
) {
    let phase = to.addr() % LINE;
    let mut done = LINE - phase;
    // SAFETY: the caller's contract. A line that streams is aligned, and its bytes are all of this
    // run, or of one that ended where this begins.
    unsafe {
        if *end == to && done <= len {
            upcoming.prefetch_one();
            let first = FIRST.as_ptr().cast::<u8>().add(done);
            for at in (0..LINE).step_by(V::BYTES) {
                let own = V::load(from.sub(phase).add(at));
                let line = V::load(first.add(at)).select(V::load(held.0.as_ptr().add(at)), own);
                line.stream(to.sub(phase).add(at));
            }
        } else {
            queue.push_held::<V>(held, std::mem::take(end));
            done = len.min(done % LINE);
            queue.push::<V>(from, to, done);
            if done == len {
                return;
            }
        }
        let whole = (len - done) / LINE * LINE;
        stream_lines::<V>(from.add(done), to.add(done), whole, upcoming);
        copy_line::<V>(from.add(done + whole), held.0.as_mut_ptr());
        *end = to.add(len);
    }
}
