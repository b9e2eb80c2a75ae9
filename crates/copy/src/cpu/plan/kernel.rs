//! What a kernel is, and what it needs of a tile.
//!
//! A tile is a matrix. Going down its *rows* walks the destination evenly. Its *columns* are all
//! its other axes. A row of one column is one cell, or a *pixel*: a few short axes.

use std::fmt;

use super::grid::Order;
use crate::cpu::machine::{LANE, LINE};
use crate::tier::Tier;

#[derive(Clone, Debug)]
pub enum Kernel {
    /// Each column is contiguous on both sides.
    Run,
    /// Each column repeats one cell of 1, 2, 4, 8 or 16 bytes.
    Splat,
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
        let (narrow, wide) = (self.lane_cells(), self.lane_cells() * self.tier.lanes());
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

/// A *group* of rows, put in order by shuffles: each window that is stored is the union of one
/// shuffle of each window that is loaded.
#[derive(Clone, Debug)]
pub struct Shuffle {
    /// `None` if a window is a lane, and each lane takes a group. Otherwise a window is a whole
    /// vector with a mask, and this is the size of the words that are permuted.
    pub word: Option<usize>,
    /// The rows of a group.
    pub group: usize,
    /// The columns of a segment.
    pub planes: usize,
    /// From the group's first cell in the source.
    pub loads: Vec<Window>,
    /// From the group's first cell in the column of a plane.
    pub stores: Vec<Window>,
    /// For each store, what each load gives it.
    pub picks: Vec<Pick>,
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
    /// A bit for each of its bytes.
    pub mask: u64,
    /// An offset from the window. Together these fall on every line that a block touches.
    pub hint: isize,
}

/// The operands of a shuffle or of a permute.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Pick {
    /// For a shuffle, the same in each lane. `0x80` takes nothing.
    pub indices: [u8; LINE],
    /// For a permute, the words that are taken.
    pub mask: u64,
}

impl Shuffle {
    /// Whether it is even and each store is one whole vector, given the bytes of a row.
    pub fn stores_vectors(&self, unit: usize) -> bool {
        let bytes = self.group * unit;
        self.even && if self.word.is_some() { bytes.is_multiple_of(LINE) } else { bytes == LANE }
    }

    /// The byte of the source, from the group's first cell, that ends up at `byte` of a store.
    pub fn origin(&self, store: usize, byte: usize) -> Option<isize> {
        let picks = &self.picks[store * self.loads.len()..][..self.loads.len()];
        let mut origins = picks.iter().zip(&self.loads).filter_map(|(pick, load)| {
            let word = self.word.unwrap_or(1);
            let index = pick.indices[byte / word * word];
            let taken = self.word.map_or(index != 0x80, |_| pick.mask >> (byte / word) & 1 == 1);
            let place = usize::from(index) * word + byte % word;
            taken.then(|| (place < load.len).then_some(load.at + place as isize))
        });
        origins.next().flatten().filter(|_| origins.next().is_none())
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run => f.write_str("run"),
            Self::Splat => f.write_str("splat"),
            Self::Gather => f.write_str("gather"),
            Self::Shuffle(Shuffle { word, loads, stores, .. }) => {
                let name = if word.is_some() { "permute" } else { "shuffle" };
                write!(f, "{name} {} to {}", loads.len(), stores.len())
            }
            Self::Transpose(Transpose { form, .. }) => f.write_str(match form {
                Form::Square => "transpose",
                Form::Tall => "transpose tall",
                Form::Wide => "transpose wide",
            }),
        }
    }
}
