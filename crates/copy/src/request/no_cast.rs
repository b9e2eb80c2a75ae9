//! What stands in for `cast.rs` without the `convert` feature.

use std::ops::Range;

/// It has no values, so a request never has a cast.
#[derive(Clone, Debug)]
pub enum Cast {}

impl Cast {
    pub fn part(&self, _: &[Range<usize>]) -> Self {
        match *self {}
    }
}
