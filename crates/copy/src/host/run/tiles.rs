//! Running tiles. Three things take turns, so that memory is always both reading and writing:
//!
//! ```text
//! for each tile, and each strip of its columns:
//!     let the kernel fill the strip, in the destination or in a stage
//!     drain the strip before, and prefetch some lines of the next tile
//! ```

use super::buffers::Buffers;
use super::drain::Backlog;
use super::kernels::{self, Strip};
use super::prefetch::PrefetchList;
use super::scratch::with_scratch;
use super::stream::{Finish, Streamer};
use crate::hardware::LINE;
use crate::host::plan::{Stores, Tiles};
use crate::host::simd::fence;
use crate::request::nest::Cursor;

/// # Safety
/// C1 and C2, for the task that the tiles were planned for.
pub unsafe fn run(tiles: &Tiles, buffers: Buffers) {
    // One stage fills while the other drains, and each has a spare line on both sides.
    let stage_bytes = tiles.strip_bytes.next_multiple_of(LINE) + LINE;
    let bytes = if tiles.is_staged() { LINE + 2 * stage_bytes } else { 0 };
    with_scratch(bytes, |scratch| {
        let stages = [LINE, LINE + stage_bytes].map(|at| scratch.wrapping_add(at));
        // SAFETY: the caller's contract, and scratch has room for what the tiles use.
        unsafe { run_in(tiles, buffers, stages) }
    });
    if tiles.stores == Stores::Streamed {
        fence();
    }
}

unsafe fn run_in(tiles: &Tiles, buffers: Buffers, mut stages: [*mut u8; 2]) {
    let kernel = kernels::dispatch(tiles, buffers.moved(tiles.grid.start).dst);
    let (slots, slots_apart) = match tiles.stores {
        Stores::Staged { slots, slots_apart } => (slots, slots_apart),
        _ => (0, 0),
    };
    let mut streamer = tiles.is_staged().then(|| Streamer::new(slots));
    let mut pending: Option<Backlog<'_>> = None;
    let mut cursor = Cursor::new(&tiles.grid.walk, tiles.grid.start, 0);
    loop {
        let tables = &tiles.tables[tiles.grid.shape_at(&cursor.index)];
        let tile = buffers.moved(cursor.at);
        let first_slot = slots_apart * cursor.index.first().unwrap_or(&0);
        let goes_on = cursor.advance();
        let next = buffers.moved(cursor.at);
        let mut upcoming = [(0, next.src), (1, next.dst.cast_const())].map(|(side, base)| {
            let lines = if goes_on { &tiles.prefetch[side][..] } else { &[] };
            PrefetchList { base, lines, first_level: tiles.first_level }
        });
        let mut strip = Strip::new(tiles, tables, tile);
        for part in &tables.strips {
            strip.columns = part.columns.clone();
            strip.prefetch =
                [0, 1].map(|side| upcoming[side].take(tables.prefetches_per_strip[side]));
            // SAFETY: C1 and C2, and the planner's check: the tables are of this tile, each strip
            // is as large as the kernel needs, and a stage has room for it. A stage has drained
            // before it is filled again.
            unsafe {
                let Some(streamer) = &mut streamer else {
                    kernel(&strip);
                    continue;
                };
                // The drain prefetches the source, a line for each that it stores.
                if let Some(backlog) = &mut pending {
                    backlog.upcoming = strip.prefetch[0].take(usize::MAX);
                }
                strip.out = stages[0];
                kernel(&strip);
                if let Some(backlog) = &pending {
                    backlog.drain(streamer, tiles.tier);
                }
            }
            pending = Some(Backlog {
                stage: stages[0],
                padding: 0,
                runs: &tables.runs[part.runs.clone()],
                dst: tile.dst,
                first_slot,
                has_whole_lines: tables.whole_lines && tile.dst.addr().is_multiple_of(LINE),
                upcoming: PrefetchList::NOTHING,
            });
            stages.reverse();
        }
        if !goes_on {
            break;
        }
    }
    if let Some((backlog, mut streamer)) = pending.zip(streamer) {
        // SAFETY: as above.
        unsafe {
            backlog.drain(&mut streamer, tiles.tier);
            tiles.tier.dispatch::<Finish>()(streamer);
        }
    }
}
