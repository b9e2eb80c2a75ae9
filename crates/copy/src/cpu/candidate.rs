//! The ways to tile and store a copy. Each is the fastest on some processor, for some copies.

use super::machine::LINE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidate {
    /// Straight to the destination, leaving memory to the processor.
    Direct,
    /// Straight to the destination, with the lines of both sides asked for ahead of time.
    Prefetched,
    /// As `Prefetched`, but through a stage, so that the destination is written in order.
    Staged,
    /// Past the cache, in runs of 2 lines, which leaves long runs to the source.
    StreamLow,
    /// Past the cache, in runs of 4 lines.
    Stream,
    /// Past the cache, in runs of 16 lines.
    StreamTall,
}

/// The size of a tile in bytes: of its runs on each side, and the most of the whole.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub dst: usize,
    pub src: usize,
    pub most: usize,
}

impl Candidate {
    pub const ALL: [Self; 6] = [
        Self::Direct,
        Self::Prefetched,
        Self::Staged,
        Self::Stream,
        Self::StreamLow,
        Self::StreamTall,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Prefetched => "prefetched",
            Self::Staged => "staged",
            Self::StreamLow => "stream low",
            Self::Stream => "stream",
            Self::StreamTall => "stream tall",
        }
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::StreamLow | Self::Stream | Self::StreamTall)
    }

    /// Whether it has anything to add where both sides run the same way.
    pub fn suits_parallel_sides(self) -> bool {
        matches!(self, Self::Direct | Self::Prefetched | Self::Stream)
    }

    /// Its tile, where the two sides run across each other.
    pub fn goal(self) -> Goal {
        let (lines, most) = match self {
            Self::Direct => return Goal { dst: 16 * LINE, src: 8 * LINE, most: 128 << 10 },
            Self::Prefetched => (16, 48 << 10),
            Self::Staged => (8, 64 << 10),
            Self::StreamLow => (2, 128 << 10),
            Self::Stream => (4, 128 << 10),
            Self::StreamTall => (16, 128 << 10),
        };
        Goal { dst: lines * LINE, src: 64 * LINE, most }
    }
}
