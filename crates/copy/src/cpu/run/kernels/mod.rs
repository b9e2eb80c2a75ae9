//! The kernels, each of which fills one strip of a tile.

mod columns;
mod even;
mod packed;
mod shuffle;
mod step;
mod through;
mod transpose;

pub use self::columns::convert_after;
pub use self::step::{Fill, Step};
pub use self::transpose::compile_matrix;
use super::cells::with_mover;
use crate::cpu::plan::{Kernel, Stores, Tiles};

/// The kernel of tiles of which one starts at `dst`.
#[inline]
pub fn compile(tiles: &Tiles, converts: bool, dst: *const u8) -> Fill {
    match &tiles.kernel {
        Kernel::Run if converts => columns::convert,
        Kernel::Run => tiles.tier.compile::<columns::Run>(),
        Kernel::Splat => tiles.tier.compile::<columns::Splat>(),
        Kernel::Gather => with_mover::<columns::Gather>(tiles.cell),
        Kernel::Shuffle(kernel) if kernel.even => even::compile(kernel, tiles.tier),
        Kernel::Shuffle(kernel) => shuffle::compile(kernel, tiles.tier),
        // Where cells straddle cache lines, no line is made of whole cells.
        Kernel::Transpose(kernel)
            if tiles.stores == Stores::Through && dst.addr().is_multiple_of(kernel.cell) =>
        {
            if tiles.packs { packed::compile(*kernel) } else { through::compile(*kernel) }
        }
        Kernel::Transpose(kernel) => transpose::compile(*kernel),
    }
}
