//! The choice between loops and tiles.

use std::fmt;

use super::kernel::Kernel;
use super::loops::{Loops, StridedKernel};
use super::task::Task;
use super::tiles::{Stores, Tiles};
use super::{check, choose};
use crate::candidate::Candidate;
use crate::hardware::LINE;
use crate::request::nest::show;

/// Which bytes a copy or a slab reads and writes, in what order, and with what code.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a small copy must not need the heap")]
pub enum Schedule {
    Loops(Loops),
    Tiles(Box<Tiles>),
}

impl Schedule {
    pub fn new(task: &Task<'_>) -> Self {
        Self::without_heap(task).unwrap_or_else(|| Self::choose(task).checked(task))
    }

    /// The schedule of a task, if it is so quick to make that it is not worth keeping.
    #[inline]
    pub fn without_heap(task: &Task<'_>) -> Option<Self> {
        Some(Self::Loops(Loops::new(task)?).checked(task))
    }

    /// The loops of a task, if they only reorder channels.
    pub fn of_channels(task: &Task<'_>) -> Option<Loops> {
        let proposal = (task.nest.cell < LINE).then(|| choose::kernel(task))?;
        let loops = Loops::of_channels(task, &proposal)?;
        debug_assert_eq!(check::loops(&loops, task), Ok(()), "{}", task.nest);
        Some(loops)
    }

    fn choose(task: &Task<'_>) -> Self {
        if task.nest.cell >= LINE {
            return Self::Tiles(Tiles::of_runs(task).into());
        }
        let proposal = choose::kernel(task);
        match Loops::of_channels(task, &proposal) {
            Some(loops) => Self::Loops(loops),
            None => Self::Tiles(Tiles::new(task, proposal).into()),
        }
    }

    #[inline]
    fn checked(self, task: &Task<'_>) -> Self {
        if cfg!(debug_assertions) {
            let verdict = match &self {
                Self::Loops(loops) => check::loops(loops, task),
                Self::Tiles(tiles) => check::tiles(tiles, task),
            };
            assert_eq!(verdict, Ok(()), "{}\n{self}", task.nest);
        }
        self
    }

    /// The candidates that differ for a copy, given its schedule as `Prefetched`.
    pub fn candidates(&self) -> &'static [Candidate] {
        use Candidate::{Direct, Prefetched, Staged, StagedSquares, Streamed};
        match self {
            Self::Loops(Loops { kernel: StridedKernel::Channels(_), .. }) => {
                &[Direct, Prefetched, Streamed, Staged]
            }
            Self::Loops(_) => &[Direct, Prefetched, Streamed],
            Self::Tiles(tiles) if tiles.may_stream_from_registers() => &Candidate::ALL,
            Self::Tiles(tiles) if tiles.crosses => &[Direct, Prefetched, Staged, StagedSquares],
            Self::Tiles(_) => &[Direct, Prefetched, Staged],
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiles = match self {
            Self::Loops(loops) => return write!(f, "kernel   {loops}"),
            Self::Tiles(tiles) => tiles,
        };
        let shape = &tiles.grid.shape;
        let tier = match tiles.kernel {
            Kernel::Transpose(transpose) => transpose.tier,
            Kernel::Shuffle(_) => tiles.tier.narrow(),
            _ => tiles.tier,
        };
        writeln!(f, "kernel   {}, on {tier}", tiles.kernel)?;
        if tiles.roles.pixel > 0 {
            writeln!(f, "pixel    {}", show(tiles.roles.pixel(shape)))?;
        }
        writeln!(f, "rows     {}", show(tiles.roles.rows(shape)))?;
        writeln!(f, "columns  {}", show(tiles.roles.columns(shape)))?;
        writeln!(f, "tiles    {}", show(&tiles.grid.walk))?;
        let stores = match tiles.stores {
            Stores::Direct => "direct",
            Stores::Streamed => "streamed from registers",
            Stores::Staged { .. } => "streamed from a stage",
        };
        write!(f, "stores   {stores}")
    }
}
