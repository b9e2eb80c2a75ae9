use crate::cpu::candidate::Candidate;
use crate::cpu::machine::Machine;
use crate::nest::Nest;

/// All that the planner is told.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    pub nest: &'a Nest,
    pub terms: Terms,
    pub candidate: Candidate,
}

/// What all the slabs of a copy have in common.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Whether the bytes between the source's cells may be read.
    pub gaps_readable: bool,
    pub converts: bool,
    /// Whether the conversion has several steps, and so takes only contiguous runs.
    pub has_steps: bool,
    /// Whether the conversion must see the elements in the destination's order.
    pub in_order: bool,
    pub machine: Machine,
}
