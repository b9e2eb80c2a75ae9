//! The planner. It takes a nest and a machine, holds no pointers, and gives plain data.
//!
//! Nothing here can corrupt memory by itself: [`check`] holds each schedule to its nest.

#![forbid(unsafe_code)]

mod check;
mod choose;
mod footprint;
mod grid;
mod kernel;
mod loops;
pub mod rims;
mod shape;
mod shuffle;
mod slabs;
mod squares;
mod tables;
mod task;
mod tiles;
mod transpose;

use std::fmt;

pub use self::footprint::Footprint;
pub use self::kernel::{Form, Kernel, Pick, Shuffle, Transpose};
pub use self::loops::Loops;
pub use self::slabs::Slabs;
pub use self::squares::Squares;
pub use self::tables::{Run, Tables};
pub use self::task::{Task, Terms};
pub use self::tiles::{Stores, Tiles};
use crate::nest::show;

/// Which bytes a copy or a slab reads and writes, in what order, and with what code.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a small copy must not need the heap")]
pub enum Schedule {
    Loops(Loops),
    Tiles(Box<Tiles>),
}

impl Schedule {
    #[inline]
    pub fn new(task: &Task<'_>) -> Self {
        let schedule = match Loops::new(task) {
            Some(loops) => Self::Loops(loops),
            None => Self::Tiles(Box::new(Tiles::new(task))),
        };
        if cfg!(debug_assertions) {
            let verdict = match &schedule {
                Self::Loops(loops) => check::loops(loops, task),
                Self::Tiles(tiles) => check::tiles(tiles, task),
            };
            assert_eq!(verdict, Ok(()), "{}\n{schedule}", task.nest);
        }
        schedule
    }

    pub fn streams_through(&self) -> bool {
        matches!(self, Self::Tiles(tiles) if tiles.may_stream_through())
    }

    pub fn may_pack(&self) -> bool {
        matches!(self, Self::Tiles(tiles) if tiles.may_pack())
    }

    /// Whether the two sides run across each other, so that the shape of a tile matters.
    pub fn crosses(&self) -> bool {
        matches!(self, Self::Tiles(tiles) if tiles.crosses)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiles = match self {
            Self::Loops(Loops { transpose: Some(tier), .. }) => {
                return write!(f, "kernel   transposing loops, on {tier}");
            }
            Self::Loops(_) => return write!(f, "kernel   plain loops"),
            Self::Tiles(tiles) => tiles,
        };
        let (shape, roles) = (&tiles.grid.shape, tiles.roles);
        let tier = match tiles.kernel {
            Kernel::Transpose(transpose) => transpose.tier,
            _ => tiles.tier,
        };
        writeln!(f, "kernel   {}, on {tier}", tiles.kernel)?;
        if roles.pixel > 0 {
            writeln!(f, "pixel    {}", show(roles.pixel(shape)))?;
        }
        writeln!(f, "rows     {}", show(roles.rows(shape)))?;
        writeln!(f, "columns  {}", show(roles.columns(shape)))?;
        writeln!(f, "tiles    {}", show(&tiles.grid.walk))?;
        let stores = match tiles.stores {
            Stores::Direct => "direct",
            Stores::Through if tiles.packs => "packed, and streamed from registers",
            Stores::Through => "streamed from registers",
            Stores::Cached => "cached",
            Stores::Streamed { .. } => "streamed",
            Stores::Scattered => "scattered",
        };
        write!(f, "stores   {stores}")
    }
}
