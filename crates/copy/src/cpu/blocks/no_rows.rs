//! What stands for `rows.rs` where the processor has no loops for it.

use std::ops::Range;

use crate::blocks::{Blocks, Scales};
use crate::operand::{RawDestination, RawSource};

pub enum Rows {}

impl Rows {
    pub fn new(_: &Blocks, _: RawSource<'_>, _: RawDestination<'_>, _: bool) -> Option<Self> {
        None
    }

    pub unsafe fn convert(
        &self,
        _: &[Range<usize>],
        _: &Scales,
        _: (RawSource<'_>, isize),
        _: (RawDestination<'_>, bool),
    ) {
        match *self {}
    }
}
