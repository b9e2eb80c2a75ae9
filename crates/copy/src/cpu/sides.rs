//! Running requests on memory, and on temporaries between.

use std::mem::MaybeUninit;

use super::job::Job;
use crate::error::Result;
use crate::operand::RawSource;
use crate::request::Request;
use crate::spare::spare_vec;
use crate::tuning::Tuning;

/// Where the layouts of a request count from.
#[derive(Clone, Copy)]
pub struct Sides {
    pub src: *const u8,
    pub gaps_readable: bool,
    pub dst: *mut u8,
}

impl Sides {
    #[inline]
    pub fn new(src: RawSource<'_>, dst: *mut u8) -> Self {
        Self { src: src.base, gaps_readable: src.gaps_readable, dst }
    }

    /// Plans a request and runs it.
    ///
    /// # Safety
    /// C1, and the request is as [`Job::new`] needs it.
    #[inline]
    pub unsafe fn run(self, request: &Request<'_>, tuning: Tuning) {
        let addresses = Some([self.src.addr(), self.dst.addr()]);
        // SAFETY: the caller's contract.
        unsafe {
            Job::placed(request, self.gaps_readable, tuning, addresses).run(self.src, self.dst)
        }
    }
}

/// Uninitialised bytes that one job writes and another reads.
pub struct Temporary(Vec<MaybeUninit<u8>>);

impl Temporary {
    pub fn new(bytes: usize) -> Result<Self> {
        spare_vec(bytes).map(Self)
    }

    /// One of a bounded size, which is allocated like any other scratch.
    pub fn scratch(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn base(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    /// The sides of a copy as two: into the temporary, and out of it. It must be filled with no gaps.
    pub fn between(&mut self, sides: Sides) -> [Sides; 2] {
        let base = self.base();
        [Sides { dst: base, ..sides }, Sides { src: base, gaps_readable: true, ..sides }]
    }
}
