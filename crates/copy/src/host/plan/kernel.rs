//! What a kernel is, and what it needs of a tile.
//!
//! A tile is a matrix. Going down its *rows* walks the destination evenly. Its *columns* are all
//! its other axes. A row of one column is one cell, or a *pixel*: a few short axes.

use std::fmt;

use super::grid::Order;
use crate::hardware::LANE;
use crate::tier::Tier;

#[derive(Clone, Debug)]
pub enum Kernel {
    /// Each column is contiguous on both sides.
    Run,
    /// Cell by cell, from a table of offsets.
    Gather,
    Shuffle(Shuffle),
    Transpose(Transpose),
}

/// A kernel that fits a nest, and the tiles that it must be given.
pub struct Proposal {
    pub kernel: Kernel,
    /// In instructions for each byte.
    pub cost: f32,
    /// How many of the nest's first axes are the pixel, and how many of the next may be rows.
    pub pixel: usize,
    pub most_rows: usize,
    /// The axes of a *segment*: columns that the kernel reads together.
    pub segment: Order,
    /// The least rows of a tile, and the least columns of a segment.
    pub block: [usize; 2],
}

impl Proposal {
    /// A kernel that takes one column at a time, of any height.
    pub fn plain(kernel: Kernel, cost: f32, most_rows: usize) -> Self {
        Self { kernel, cost, pixel: 0, most_rows, segment: Order::new(), block: [1, 1] }
    }
}

/// Blocks of cells, transposed in registers. One lane holds `N` cells.
#[derive(Clone, Copy, Debug)]
pub struct Transpose {
    pub form: Form,
    /// It may be narrower than the copy's.
    pub tier: Tier,
    pub cell: usize,
    /// How many cells apart the columns of a segment are.
    pub step: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Loads and stores whole vectors.
    Square,
    /// Loads single lanes, so a segment may be short. They may stick out past it.
    Tall,
    /// Stores single lanes or less, so there may be few rows.
    Wide,
}

impl Transpose {
    /// The cells in a lane. Those of 3 and 6 bytes travel as 4 and 8.
    pub fn lane_cells(self) -> usize {
        LANE >> self.cell.next_power_of_two().ilog2()
    }

    /// The rows of a block, and the columns.
    pub fn block(self) -> [usize; 2] {
        let narrow = self.lane_cells();
        let wide = self.lane_cells() * self.tier.lanes();
        let columns = |cells: usize| if self.step == 1 { cells } else { cells.div_ceil(self.step) };
        match self.form {
            Form::Square => [wide, wide],
            Form::Tall => [wide, columns(narrow)],
            Form::Wide => [narrow, columns(wide)],
        }
    }

    /// The least rows of a tile, and the least columns of a segment.
    pub fn least(self, gaps_readable: bool) -> [usize; 2] {
        let [rows, columns] = self.block();
        match self.form {
            Form::Square => [rows, columns],
            Form::Tall => [rows, if gaps_readable { 1 } else { columns }],
            Form::Wide => [1, (rows * self.tier.lanes() - 1).div_ceil(self.step) + 1],
        }
    }
}

/// A *group* of rows, put in order by byte shuffles.
///
/// A *window* is 16 bytes of memory. Each window that is stored is the union of one shuffle of each
/// window that is loaded. Each lane of a vector takes a group of its own.
#[derive(Clone, Debug)]
pub struct Shuffle {
    /// The rows of a group.
    pub group: usize,
    /// The columns of a segment.
    pub planes: usize,
    /// From the group's first cell in the source.
    pub loads: Vec<Window>,
    /// From the group's first cell in the column of a plane.
    pub stores: Vec<Window>,
    /// For each store, the byte indices into each load. [`NO_BYTE`] takes nothing.
    pub picks: Vec<[u8; LANE]>,
    /// Where the loads end, if that is past the group's last byte.
    pub overhang: Option<isize>,
    /// Whether the groups are evenly spaced, and have few enough windows, all of them full, for the
    /// whole loop to stay in registers. Otherwise each row comes from a table.
    pub even: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub plane: usize,
    pub at: isize,
    pub len: usize,
}

pub const NO_BYTE: u8 = 0x80;

impl Shuffle {
    /// The byte of the source, from the group's first cell, that ends up at `byte` of a store.
    pub fn origin(&self, store: usize, byte: usize) -> Option<isize> {
        let picks = &self.picks[store * self.loads.len()..][..self.loads.len()];
        let taken = picks.iter().zip(&self.loads).filter(|(pick, _)| pick[byte] != NO_BYTE);
        let mut origins = taken.map(|(pick, load)| {
            let place = usize::from(pick[byte]);
            (place < load.len).then_some(load.at + place as isize)
        });
        origins.next().flatten().filter(|_| origins.next().is_none())
    }
}

impl fmt::Display for Shuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shuffle {} to {}", self.loads.len(), self.stores.len())
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run => f.write_str("run"),
            Self::Gather => f.write_str("gather"),
            Self::Shuffle(shuffle) => shuffle.fmt(f),
            Self::Transpose(Transpose { form, .. }) => f.write_str(match form {
                Form::Square => "transpose",
                Form::Tall => "transpose tall",
                Form::Wide => "transpose wide",
            }),
        }
    }
}
