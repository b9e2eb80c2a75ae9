//! Emptying a stage into the destination.
//!
//! Each way is a function of its own, so that its state fits the registers: a spill would queue up
//! behind the streaming stores.

use super::ahead::Ahead;
use super::cells::{copy_run, move_block};
use super::stream::{Streamer, stream_lines, stream_run};
use crate::cpu::machine::LINE;
use crate::cpu::plan::{Run, Stores, Tables, Tiles};
use crate::cpu::simd::{Routine, Vector};
use crate::nest::{Axis, Offset};

/// Runs that wait to be written, and lie end to end in a stage.
///
/// Whoever drains them promises C1 and C2. If they are streamed, the stage is initialised from a
/// line before them to a line after them.
pub struct Backlog<'a> {
    pub tiles: &'a Tiles,
    pub from: *const u8,
    pub runs: &'a [Run],
    /// What the runs count from, in the destination and among the slots.
    pub dst: *mut u8,
    pub first_slot: usize,
    /// Lines to ask for meanwhile.
    pub ahead: Ahead<'a>,
}

pub type Drain = for<'a> unsafe fn((&'a Backlog<'a>, &'a mut Streamer));

/// The way to drain a tile that starts at `dst`.
#[inline(always)]
pub fn compile(tiles: &Tiles, tables: &Tables, dst: *mut u8) -> Drain {
    match tiles.stores {
        Stores::Streamed { .. } if tables.whole_lines && dst.addr().is_multiple_of(LINE) => {
            tiles.tier.compile::<WholeLines>()
        }
        Stores::Streamed { .. } => tiles.tier.compile::<Streamed>(),
        Stores::Scattered => scattered,
        Stores::Direct | Stores::Through | Stores::Cached => tiles.tier.compile::<Cached>(),
    }
}

impl Backlog<'_> {
    /// Each run, with where it is and where it goes.
    #[inline(always)]
    fn each(&self) -> impl Iterator<Item = (*const u8, *mut u8, Run)> {
        let (mut next, dst) = (self.from, self.dst);
        self.runs.iter().map(move |&run| {
            let from = next;
            next = from.wrapping_add(run.len as usize);
            (from, dst.wrapping_offset(run.at), run)
        })
    }
}

struct WholeLines;

impl Routine for WholeLines {
    type Args<'a> = (&'a Backlog<'a>, &'a mut Streamer);

    #[inline(always)]
    unsafe fn run<V: Vector>((backlog, _): Self::Args<'_>) {
        let mut ahead = backlog.ahead;
        for (from, to, run) in backlog.each() {
            // SAFETY: the contract of `Backlog`, and `compile` found that the runs are whole lines.
            unsafe { stream_lines::<V>(from, to, run.len as usize, &mut ahead) };
        }
        ahead.ask_all();
    }
}

struct Streamed;

impl Routine for Streamed {
    type Args<'a> = (&'a Backlog<'a>, &'a mut Streamer);

    #[inline(always)]
    unsafe fn run<V: Vector>((backlog, streamer): Self::Args<'_>) {
        let mut ahead = backlog.ahead;
        let lines = &mut streamer.lines[backlog.first_slot..];
        let ends = &mut streamer.ends[backlog.first_slot..][..lines.len()];
        for (from, to, run) in backlog.each() {
            let slot = (&mut lines[run.slot as usize], &mut ends[run.slot as usize]);
            // SAFETY: the contract of `Backlog`.
            unsafe {
                stream_run::<V>(from, to, run.len as usize, slot, &mut streamer.queue, &mut ahead)
            };
        }
        ahead.ask_all();
    }
}

struct Cached;

impl Routine for Cached {
    type Args<'a> = (&'a Backlog<'a>, &'a mut Streamer);

    #[inline(always)]
    unsafe fn run<V: Vector>((backlog, _): Self::Args<'_>) {
        let mut ahead = backlog.ahead;
        for (from, to, run) in backlog.each() {
            ahead.ask_for(run.len as usize);
            // SAFETY: the contract of `Backlog`.
            unsafe { copy_run::<V, false>(from, to, run.len as usize, Offset::default()) };
        }
        ahead.ask_all();
    }
}

unsafe fn scattered<'a>((backlog, _): (&'a Backlog<'a>, &'a mut Streamer)) {
    backlog.ahead.ask_all();
    let cell = backlog.tiles.sizes.converted(backlog.tiles.cell);
    for (from, to, run) in backlog.each() {
        let len = run.len as usize / cell;
        let cells = Axis { len, src: cell as isize, dst: backlog.tiles.cell_spacing() };
        // SAFETY: the contract of `Backlog`.
        unsafe { move_block(from, to, cell, cells, Axis::ONCE) };
    }
}
