//! Running loops around a kernel that takes strides.

use super::buffers::Buffers;
use super::cells::move_block;
use super::channels::Channels;
use super::fill::Fill;
use super::matrix::Matrix;
use super::runs::Runs;
use crate::candidate::Candidate;
use crate::host::plan::{Loops, StridedKernel};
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
    let distance =
        if candidate == Candidate::Direct { Offset::default() } else { loops.prefetch_distance() };
    let mut cursor = Cursor::new(loops.axes.get(2..).unwrap_or_default(), loops.start, 0);
    loop {
        let Buffers { src, dst, .. } = buffers.moved(cursor.at);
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
                    let windows = Channels::windows(shuffle, src);
                    let plane_pitch = second.dst;
                    Channels {
                        shuffle,
                        windows,
                        dst,
                        pixels: inner,
                        plane_pitch,
                        candidate,
                        distance,
                    }
                    .copy(tier);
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
