//! Running loops around a kernel that takes strides.

use super::buffers::Buffers;
use super::cells::move_block;
use super::channels::Channels;
use super::fill::Fill;
use super::matrix::Matrix;
use super::runs::Runs;
use crate::candidate::Candidate;
use crate::host::plan::{Loops, Shuffle, StridedKernel};
use crate::host::simd::fence;
use crate::request::nest::{Axis, Cursor, Offset};

/// # Safety
/// C1 and C2, for the task that the loops were planned for.
pub unsafe fn run(loops: &Loops, buffers: Buffers, candidate: Candidate) {
    let Loops { tier, cell, .. } = *loops;
    if cell == 0 {
        return;
    }
    let [inner, second] = [0, 1].map(|i| loops.axes.get(i).copied().unwrap_or(Axis::ONCE));
    let distance = distance(loops, candidate);
    let mut cursor = Cursor::new(loops.axes.get(2..).unwrap_or_default(), loops.start, 0);
    loop {
        let here @ Buffers { src, dst, .. } = buffers.moved(cursor.at);
        // SAFETY: the caller's contract, and the planner's check: the first two loops suit the kernel.
        unsafe {
            match &loops.kernel {
                StridedKernel::Cells => move_block(src, dst, cell, inner, second),
                StridedKernel::Runs => {
                    Runs { src, dst, len: cell, loops: [inner, second], candidate, distance }
                        .copy(tier);
                }
                StridedKernel::Fill => {
                    let len = inner.len * cell;
                    tier.dispatch_narrow::<Fill>()(&Fill {
                        src,
                        dst,
                        cell,
                        len,
                        rows: second,
                        candidate,
                    });
                }
                &StridedKernel::Matrix { strip, band, prefetches } => {
                    Matrix { src, dst, down: inner, across: second, strip, band, prefetches }
                        .transpose(cell, tier);
                }
                StridedKernel::Channels(shuffle) => {
                    row_of(loops, shuffle, here, candidate, distance).copy(tier);
                }
            }
        }
        if !cursor.advance() {
            break;
        }
    }
    if candidate.streams() {
        fence();
    }
}

#[inline]
fn distance(loops: &Loops, candidate: Candidate) -> Offset {
    if candidate == Candidate::Direct { Offset::default() } else { loops.prefetch_distance() }
}

/// The row of pixels that starts at these buffers.
#[inline]
fn row_of<'a>(
    loops: &Loops,
    shuffle: &'a Shuffle,
    Buffers { src, dst, .. }: Buffers,
    candidate: Candidate,
    distance: Offset,
) -> Channels<'a> {
    let windows = Channels::windows(shuffle, src);
    let (pixels, plane_pitch) = (loops.axes[0], loops.axes[1].dst);
    Channels { shuffle, windows, dst, pixels, plane_pitch, candidate, distance }
}

/// The row of pixels that is all of some loops, if they have no more.
pub fn only_row(loops: &Loops, buffers: Buffers, candidate: Candidate) -> Option<Channels<'_>> {
    let StridedKernel::Channels(shuffle) = &loops.kernel else { return None };
    let buffers = buffers.moved(loops.start);
    (loops.axes.len() == 2)
        .then(|| row_of(loops, shuffle, buffers, candidate, distance(loops, candidate)))
}
