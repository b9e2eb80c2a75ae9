//! What converts a group of values, and the two loops that run it.

use std::fmt::Debug;

use super::super::table::{Piece, Place, Table};
use crate::cpu::machine::LINE;
use crate::cpu::simd::prefetch;

/// The values that are converted at once. They have one scale.
pub const GROUP: usize = 32;

pub trait Coder: Debug + Send + Sync + 'static {
    /// The bits of a value, before and after.
    const BITS: [usize; 2];
    /// What is worked out once for all the groups that have one scale.
    type Scale;

    unsafe fn scale(&self, scale: f32, bias: f32) -> Self::Scale;
    unsafe fn group<const STREAMS: bool>(&self, src: *const u8, dst: *mut u8, by: &Self::Scale);
}

/// A contiguous run of blocks. All its counts are of groups.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub src: *const u8,
    pub dst: *mut u8,
    pub len: usize,
    /// From that of the first block. No NaN among them has a payload.
    pub scales: &'a [f32],
    /// The length of a block, and how much of the first lies before the row.
    pub block: usize,
    pub skipped: usize,
    /// How many bytes ahead the source is asked for.
    pub lead: isize,
    /// Whether wider floats are to be written past the cache. The caller fences them.
    pub streams: bool,
}

/// Both runs of each method are valid and do not overlap, and the processor has AVX2 and F16C.
pub trait Loops: Debug + Send + Sync {
    /// Converts `len` values that are not paired, by a table.
    unsafe fn pieces(
        &self,
        table: &Table<f32>,
        sides: (*const u8, *mut u8),
        len: usize,
        place: &mut Place,
    );
    unsafe fn row(&self, row: Row<'_>);
}

impl<C: Coder> Loops for C {
    #[target_feature(enable = "avx2,f16c")]
    unsafe fn pieces(
        &self,
        table: &Table<f32>,
        (mut src, mut dst): (*const u8, *mut u8),
        mut left: usize,
        end: &mut Place,
    ) {
        let [before, after] = C::BITS.map(|bits| bits / 8);
        assert!(before > 0 && after > 0);
        let mut place = *end;
        while left > 0 {
            let Piece { len, index } = table.next(&mut place, left);
            let scale = &self.scale(table.scales[index], table.biases[index]);
            if let Some(last) = len.checked_sub(GROUP) {
                // The last group overlaps the one before.
                let mut at = 0;
                loop {
                    self.group::<false>(src.add(at * before), dst.add(at * after), scale);
                    if at == last {
                        break;
                    }
                    at = last.min(at + GROUP);
                }
            } else {
                part_of_group(self, src, dst, len, [table.scales[index], table.biases[index]]);
            }
            src = src.add(len * before);
            dst = dst.add(len * after);
            left -= len;
        }
        *end = place;
    }

    #[target_feature(enable = "avx2,f16c")]
    unsafe fn row(&self, row: Row<'_>) {
        match C::BITS[1] > 8 && row.streams && row.dst.addr().is_multiple_of(16) {
            true => blocks::<C, true>(self, row),
            false => blocks::<C, false>(self, row),
        }
    }
}

#[inline(always)]
unsafe fn blocks<C: Coder, const STREAMS: bool>(coder: &C, row: Row<'_>) {
    let [before, after] = C::BITS.map(|bits| GROUP * bits / 8);
    let Row { mut src, mut dst, len: mut left, .. } = row;
    let mut room = row.block - row.skipped;
    for &scale in row.scales {
        let (scale, take) = (&coder.scale(scale, -0.0), room.min(left));
        for _ in 0..take {
            for at in (0..before).step_by(LINE) {
                prefetch::<2>(src.wrapping_add(at).wrapping_offset(row.lead));
            }
            coder.group::<STREAMS>(src, dst, scale);
            (src, dst) = (src.add(before), dst.add(after));
        }
        (left, room) = (left - take, row.block);
    }
    debug_assert_eq!(left, 0);
}

#[target_feature(enable = "avx2,f16c")]
#[cold]
unsafe fn part_of_group<C: Coder>(
    coder: &C,
    src: *const u8,
    dst: *mut u8,
    len: usize,
    [scale, bias]: [f32; 2],
) {
    let [mut before, mut after] = [[0u8; GROUP * size_of::<f32>()]; 2];
    before.as_mut_ptr().copy_from_nonoverlapping(src, len * C::BITS[0] / 8);
    coder.group::<false>(before.as_ptr(), after.as_mut_ptr(), &coder.scale(scale, bias));
    dst.copy_from_nonoverlapping(after.as_ptr(), len * C::BITS[1] / 8);
}
