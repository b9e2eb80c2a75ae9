//! The ways to tile and store a copy. Each is the fastest on some processor, for some copies.

use super::machine::{LINE, Machine, PACKED_ROW};
use crate::tier::Tier;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidate {
    /// Straight to the destination, leaving memory to the processor.
    Direct,
    /// Straight to the destination, with the lines of both sides asked for ahead of time.
    Prefetched,
    /// As `Prefetched`, in vectors of 32 bytes. Those of 64 cost Skylake a quarter of its clock.
    Narrow,
    /// Past the cache, in runs of 2 lines, which leaves long runs to the source.
    Stream,
    /// Past the cache, in runs of 8 lines.
    StreamTall,
    /// Past the cache, straight from the registers of a transpose or a shuffle.
    Through,
    /// As `Through`, from a copy of the tile whose rows cannot crowd each other out of the cache.
    Packed,
}

/// The size of a tile in bytes: of its runs on each side, and the most of the whole.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub dst: usize,
    pub src: usize,
    pub most: usize,
}

impl Candidate {
    pub const ALL: [Self; 7] = [
        Self::Direct,
        Self::Prefetched,
        Self::Narrow,
        Self::Stream,
        Self::StreamTall,
        Self::Through,
        Self::Packed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Prefetched => "prefetched",
            Self::Narrow => "narrow",
            Self::Stream => "stream",
            Self::StreamTall => "stream tall",
            Self::Through => "through",
            Self::Packed => "packed",
        }
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::StreamTall | Self::Through | Self::Packed)
    }

    /// As much of a machine as it uses.
    pub fn machine(self, machine: Machine) -> Machine {
        match (self, machine.tier) {
            (Self::Narrow, Tier::Avx512) => Machine::new(Tier::Avx2),
            _ => machine,
        }
    }

    /// Its tile, where the two sides run across each other.
    pub fn goal(self) -> Goal {
        let (lines, most) = match self {
            Self::Direct => return Goal { dst: 16 * LINE, src: 8 * LINE, most: 128 << 10 },
            Self::Prefetched | Self::Narrow => (16, 48 << 10),
            Self::Stream => (2, 128 << 10),
            Self::StreamTall => (8, 128 << 10),
            Self::Through => (16, 512 << 10),
            Self::Packed => return Goal { dst: 8 * LINE, src: PACKED_ROW, most: 128 << 10 },
        };
        Goal { dst: lines * LINE, src: 64 * LINE, most }
    }
}
