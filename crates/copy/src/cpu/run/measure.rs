//! The greatest magnitude of each block. Without their signs, floats order as their bits do, and
//! whatever is not finite comes last.

use std::marker::PhantomData;

use crate::cpu::machine::{LINE, LONG_RUN};
use crate::cpu::simd::{Routine, Vector, prefetch};
use crate::nest::{Axis, Cursor, Nest};
use crate::tier::Tier;

/// The values that are taken at once. The shortest blocks in common use have as many.
const GROUP: usize = 32;

trait Bits: Copy + Ord + Default + Into<u32> {
    fn magnitude(self) -> Self;
}

impl Bits for u16 {
    #[inline(always)]
    fn magnitude(self) -> Self {
        self & Self::MAX >> 1
    }
}

impl Bits for u32 {
    #[inline(always)]
    fn magnitude(self) -> Self {
        self & Self::MAX >> 1
    }
}

/// Raises each entry of `greatest` to the bits of the magnitudes of its floats, of 2 or 4 bytes.
///
/// The nest counts elements. Its destination is the floats, and its source the entries.
///
/// # Safety
/// The floats are readable, and C2.
pub unsafe fn measure(
    nest: &Nest,
    floats: *const u8,
    size: usize,
    greatest: &mut [u32],
    tier: Tier,
) {
    let run =
        if size == 2 { tier.compile::<Measure<u16>>() } else { tier.compile::<Measure<u32>>() };
    // SAFETY: the caller's contract.
    unsafe { run((nest, floats, greatest)) }
}

struct Measure<B>(PhantomData<B>);

impl<B: Bits> Routine for Measure<B> {
    type Args<'a> = (&'a Nest, *const u8, &'a mut [u32]);

    #[inline(always)]
    unsafe fn run<V: Vector>((nest, floats, greatest): Self::Args<'_>) {
        let cell = (nest.cell > 1).then_some(Axis { len: nest.cell, src: 1, dst: 1 });
        let mut axes = cell.into_iter().chain(nest.axes.iter().copied());
        let [inner, second] = [(); 2].map(|()| axes.next().unwrap_or(Axis::ONCE));
        let outer = Vec::from_iter(axes);
        // The processor finds the rest of a long run by itself, but not the start of the next.
        let lead = match (inner.len * second.len * size_of::<B>(), outer.first()) {
            (..=LONG_RUN, Some(next)) if second.dst == inner.dst_end() => next.dst,
            _ => (LONG_RUN / size_of::<B>()) as isize,
        };
        let is_row_of_groups = (inner.len, inner.src, inner.dst) == (GROUP, 0, 1)
            && (second.src, second.dst) == (1, GROUP as isize);
        let mut cursor = Cursor::new(&outer, nest.start, 0);
        loop {
            if is_row_of_groups {
                // The shortest blocks leave no room for any overhead.
                let first = floats.cast::<B>().wrapping_offset(cursor.at.dst);
                let entries = &mut greatest[cursor.at.src as usize..][..second.len];
                for (number, entry) in entries.iter_mut().enumerate() {
                    // SAFETY: the caller's contract.
                    let most = unsafe { of_run(first.add(number * GROUP), GROUP, lead) };
                    *entry = most.into().max(*entry);
                }
            } else {
                for trip in 0..second.len as isize {
                    let at = cursor.at.moved(second, trip);
                    let first = floats.cast::<B>().wrapping_offset(at.dst);
                    // SAFETY: the caller's contract.
                    unsafe { along(inner, first, greatest, at.src, lead) };
                }
            }
            if !cursor.advance() {
                return;
            }
        }
    }
}

/// Raises the entries from `entry` on by one axis of readable floats.
#[inline(always)]
unsafe fn along<B: Bits>(
    axis: Axis,
    first: *const B,
    greatest: &mut [u32],
    entry: isize,
    lead: isize,
) {
    // SAFETY: the caller's contract.
    let read = |at: isize| unsafe { first.offset(at).read_unaligned() }.magnitude();
    let raise = |entry: &mut u32, bits: B| *entry = bits.into().max(*entry);
    match (axis.src, axis.dst) {
        // SAFETY: the caller's contract.
        (0, 1) => raise(&mut greatest[entry as usize], unsafe { of_run(first, axis.len, lead) }),
        (1, 1) => {
            for (i, entry) in greatest[entry as usize..][..axis.len].iter_mut().enumerate() {
                raise(entry, read(i as isize));
            }
        }
        _ => {
            for i in 0..axis.len as isize {
                raise(&mut greatest[(entry + i * axis.src) as usize], read(i * axis.dst));
            }
        }
    }
}

/// The greatest magnitude of `len` readable floats. It asks for those that lie `lead` further on.
#[inline(always)]
unsafe fn of_run<B: Bits>(first: *const B, len: usize, lead: isize) -> B {
    // SAFETY: the caller's contract.
    let read = |i: usize| unsafe { first.add(i).read_unaligned() }.magnitude();
    let mut most = B::default();
    let mut done = 0;
    while len - done >= GROUP {
        for at in (0..GROUP).step_by(LINE / size_of::<B>()) {
            prefetch::<2>(first.wrapping_add(done + at).wrapping_offset(lead).cast());
        }
        for i in 0..GROUP {
            most = most.max(read(done + i));
        }
        done += GROUP;
    }
    for i in done..len {
        most = most.max(read(i));
    }
    most
}
