//! Running tiles. Three things take turns, so that memory is always both reading and writing:
//!
//! ```text
//! for each tile, and each strip of its columns:
//!     let the kernel fill the strip, in the destination or in a stage
//!     drain the strip before, and ask for some lines of the next tile
//! ```

use std::mem::MaybeUninit;

use super::ahead::Ahead;
use super::buffers::Buffers;
use super::drain::{self, Backlog, Drain};
use super::kernels::{self, Step};
use super::stream::{Finish, Line, Streamer};
use crate::cpu::machine::LINE;
use crate::cpu::plan::{Stores, Tiles};
use crate::cpu::simd::fence;
use crate::nest::Cursor;

/// Where the kernel packs its input, where its output waits to be converted, and two places where
/// strips wait to drain.
struct Stages {
    packed: *mut u8,
    unconverted: *mut u8,
    filling: *mut u8,
    draining: *mut u8,
}

impl Stages {
    #[inline(always)]
    fn new(tiles: &Tiles, memory: &mut Vec<MaybeUninit<Line>>) -> Self {
        let lines = |needed: bool, bytes: usize| if needed { bytes.div_ceil(LINE) + 1 } else { 0 };
        let packed = tiles.packed_bytes() / LINE;
        let before = packed + lines(tiles.converts_after, tiles.strip_bytes);
        let after = lines(tiles.drains(), tiles.sizes.converted(tiles.strip_bytes));
        memory.reserve_exact(before + 2 * after + usize::from(after > 0));
        if let Stores::Streamed { .. } = tiles.stores {
            memory.resize(memory.capacity(), MaybeUninit::zeroed());
        }
        // Each of the last two has a spare line on both sides.
        let [packed, unconverted, filling, draining] = [0, packed, before + 1, before + 1 + after]
            .map(|line| memory.as_mut_ptr().wrapping_add(line).cast());
        Self { packed, unconverted, filling, draining }
    }
}

/// # Safety
/// C1 and C2, for the task that the tiles were planned for.
pub unsafe fn run(tiles: &Tiles, buffers: &Buffers<'_>) {
    let fill = kernels::compile(
        tiles,
        buffers.converter.is_some(),
        buffers.dst.wrapping_offset(tiles.grid.start.dst),
    );
    let mut memory = Vec::new();
    let mut stages = Stages::new(tiles, &mut memory);
    let (slots, slots_apart) = match tiles.stores {
        Stores::Streamed { slots, slots_apart } => (slots, slots_apart),
        _ => (0, 0),
    };
    let mut streamer = Streamer::new(slots);
    let is_drained = tiles.drains();
    let mut pending: Option<(Drain, Backlog<'_>)> = None;

    let mut cursor = Cursor::new(&tiles.grid.walk, tiles.grid.start, 0);
    loop {
        let tables = &tiles.tables[tiles.grid.shape_at(&cursor.index)];
        let src = buffers.src.wrapping_offset(cursor.at.src);
        let dst = buffers.dst.wrapping_offset(cursor.at.dst);
        let first_slot = slots_apart * cursor.index.first().unwrap_or(&0);
        let goes_on = cursor.advance();
        let ahead = |side: usize, base: *const u8, offset: isize| Ahead {
            base: base.wrapping_offset(offset),
            lines: if goes_on { &tiles.ahead[side] } else { &[] },
            first_level: tiles.first_level,
        };
        let mut reading = ahead(0, buffers.src, cursor.at.src);
        let mut writing = ahead(1, buffers.dst, cursor.at.dst);
        let drain = drain::compile(tiles, tables, dst);
        let mut step = Step::new(tiles, tables, buffers, src, dst);
        step.packed = stages.packed;
        let mut lead = 0;
        if let Some(lead) = tiles.lead {
            step.lead = lead;
        } else if tiles.hints_itself {
            lead = writing.base.addr().wrapping_sub(dst.addr()) as isize;
            step.lead.src = reading.base.addr().wrapping_sub(src.addr()) as isize;
            step.lead.dst = if tiles.is_staged() { 0 } else { lead };
        }

        for strip in &tables.strips {
            // Lines of the destination are asked for by whatever writes it. A drain that streams
            // asks for those of the source instead.
            let mut reads = reading.take(tables.pace[0]);
            let writes = match tiles.stores {
                Stores::Streamed { .. } if pending.is_some() => reads.take(usize::MAX),
                _ => writing.take(tables.pace[1]),
            };
            step.ahead = [reads, if tiles.is_staged() { Ahead::NOTHING } else { writes }];
            step.columns = strip.columns.clone();
            if tiles.is_staged() {
                step.out = if tiles.converts_after { stages.unconverted } else { stages.filling };
            }
            // SAFETY: C1 and C2, and the planner's check: the tables are of this tile, each strip
            // is as large as the kernel needs, and a stage has room for it. A stage has drained
            // before it is filled again.
            unsafe {
                fill(&step);
                if !is_drained {
                    if tiles.converts_after {
                        kernels::convert_after(&step, None, lead, writes);
                    }
                    continue;
                }
                if tiles.converts_after {
                    kernels::convert_after(&step, Some(stages.filling), 0, Ahead::NOTHING);
                }
                if let Some((drain, backlog)) = &mut pending {
                    backlog.ahead = writes;
                    drain((backlog, &mut streamer));
                }
            }
            let (from, runs) = (stages.filling, &tables.runs[strip.runs.clone()]);
            let ahead = Ahead::NOTHING;
            pending = Some((drain, Backlog { tiles, from, runs, dst, first_slot, ahead }));
            std::mem::swap(&mut stages.filling, &mut stages.draining);
        }
        if !goes_on {
            break;
        }
    }
    // SAFETY: as above.
    unsafe {
        if let Some((drain, backlog)) = &pending {
            drain((backlog, &mut streamer));
        }
        if slots > 0 {
            tiles.tier.compile::<Finish>()(streamer);
        }
    }
    if tiles.stores == Stores::Through {
        fence();
    }
}
