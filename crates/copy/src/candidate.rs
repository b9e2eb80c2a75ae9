//! The ways to store a copy that does not fit the cache. Each is the fastest on some processor, for
//! some copies, so they are timed where they run.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Candidate {
    /// Ordinary stores, with fetching left to the processor. A copy in the cache always runs so.
    Direct,
    /// Ordinary stores, with the lines of both sides prefetched.
    Prefetched,
    /// Non-temporal stores from a stage. It fits any pitch, kernel and conversion.
    Staged,
    /// Staged, in tiles of a transpose that are nearly square. The others are wide and low.
    StagedSquares,
    /// Non-temporal stores straight from the kernel's registers.
    Streamed,
}

impl Candidate {
    pub const ALL: [Self; 5] =
        [Self::Direct, Self::Prefetched, Self::Staged, Self::StagedSquares, Self::Streamed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Prefetched => "prefetched",
            Self::Staged => "staged",
            Self::StagedSquares => "staged squares",
            Self::Streamed => "streamed",
        }
    }

    /// Whether its stores are non-temporal: they bypass the cache, and so need not read a line first.
    #[inline]
    pub fn streams(self) -> bool {
        !matches!(self, Self::Direct | Self::Prefetched)
    }
}
