//! The memory of a request, and temporaries that are too large for scratch.

use std::mem::MaybeUninit;

use crate::error::Result;
#[cfg(feature = "convert")]
use crate::request::operand::RawSource;
use crate::spare::spare_vec;

/// Where the layouts of a request count from.
#[derive(Clone, Copy)]
pub struct BasePointers {
    pub src: *const u8,
    pub gaps_readable: bool,
    pub dst: *mut u8,
}

impl BasePointers {
    #[cfg(feature = "convert")]
    #[inline]
    pub fn new(src: RawSource<'_>, dst: *mut u8) -> Self {
        Self { src: src.base, gaps_readable: src.gaps_readable, dst }
    }

    /// The pointers of a copy as two: into a temporary, and out of it. It must be filled with no gaps.
    pub fn through(self, temporary: *mut u8) -> [Self; 2] {
        [Self { dst: temporary, ..self }, Self { src: temporary, gaps_readable: true, ..self }]
    }
}

/// Uninitialised bytes that one job writes and another reads.
pub struct Temporary(Vec<MaybeUninit<u8>>);

impl Temporary {
    pub fn new(bytes: usize) -> Result<Self> {
        spare_vec(bytes).map(Self)
    }

    pub fn base(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
