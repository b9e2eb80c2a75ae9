//! The kernels of tiles, each of which fills one strip.

mod columns;
mod shuffle;
mod streamed;
mod strip;
mod transpose;

pub use self::strip::{Strip, StripKernel};
use super::cells::with_mover;
use crate::host::plan::{Kernel, Stores, Tiles};

/// The kernel of tiles of which one starts at `dst`.
pub fn dispatch(tiles: &Tiles, dst: *const u8) -> StripKernel {
    match &tiles.kernel {
        Kernel::Run => tiles.tier.dispatch_narrow::<columns::Run>(),
        Kernel::Gather => with_mover::<columns::Gather>(tiles.cell),
        Kernel::Shuffle(kernel) => shuffle::dispatch(kernel, tiles.tier),
        // Where cells straddle cache lines, no line is made of whole cells.
        Kernel::Transpose(kernel)
            if tiles.stores == Stores::Streamed && dst.addr().is_multiple_of(kernel.cell) =>
        {
            streamed::dispatch(*kernel)
        }
        Kernel::Transpose(kernel) => transpose::dispatch(*kernel),
    }
}
