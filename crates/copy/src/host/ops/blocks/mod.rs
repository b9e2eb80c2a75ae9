//! Quantising and dequantising, a box at a time, so that what is read twice is read from the cache.
//!
//! ```text
//! quantise:    measure the box's blocks, work out their scales, convert the box by them
//! dequantise:  read the scales of the box's blocks, convert the box by them
//! ```
//!
//! Contiguous rows are converted as they lie, in [`rows`], and any other box in [`strided`].

mod measure;
mod partition;
mod rows;
mod strided;

use std::ops::Range;

use restride_convert::Step;
use restride_dtype::DType;
use restride_layout::Layout;

use self::measure::{Magnitudes, with_floats};
pub use self::measure::{extent, locate, read_per_block};
use self::partition::{Partition, ROOM};
use self::rows::Rows;
use self::strided::StridedBox;
use super::share::Shared;
use crate::boxes::{memory_order, part};
use crate::candidate::Candidate;
use crate::error::Result;
use crate::hardware::LONG_RUN;
use crate::host::ops::convert::cast;
use crate::request::blocks::{Blocks, packed_part};
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::{PerBlock, ScaleRule};
use crate::tuning::Tuning;

/// The most values of a box that is not staged or read twice. It is only a share for a thread.
const SHARE: usize = 1 << 20;

/// The values, the scales and any zero points of some blocks.
type Parts<T> = (T, T, Option<T>);

/// # Safety
/// C1 holds for the source and each destination, and [`Blocks::check`] has passed them.
pub unsafe fn quantize(
    blocks: &Blocks,
    rule: ScaleRule,
    src: RawSource<'_>,
    parts: Parts<RawDestination<'_>>,
) -> Result<()> {
    if src.layout.is_empty() {
        return Ok(());
    }
    let values = parts.0;
    let has_zero_points = parts.2.is_some();
    let partition = Partition::new(blocks, ROOM, [src.layout, values.layout]);
    let traffic = src.layout.len().saturating_mul(src.dtype.size() + 1);
    // To multiply is quicker than to divide, but only the division keeps an `int8` from -128.
    let multiplies = rule.is_power && values.dtype != DType::I8;
    let step = if multiplies { Step::Affine } else { Step::Divide };
    let rows = Rows::new(blocks, src, values, true, step).filter(|_| !has_zero_points);
    // SAFETY: the caller's contract. Different boxes write different values, and if they have whole
    // blocks, different scales and zero points.
    unsafe {
        let operands = Shared::new((src, parts));
        // Stores the scales and zero points of some blocks, and gives them as they apply.
        let settle = |mut magnitudes: Magnitudes, touched: &[Range<usize>], tuning| -> Result<_> {
            let (_, all_scales, all_zero_points) = operands.get().1;
            let scales = rule.scales(&magnitudes.extents(), &packed_part(touched))?;
            write_per_block(&scales, all_scales, touched, tuning)?;
            let scales = scales.with_global_scale(blocks);
            let Some(all) = all_zero_points else { return Ok((scales, None)) };
            let zero_points = rule.zero_points(&scales, &magnitudes.negative);
            write_per_block(&zero_points, all, touched, tuning)?;
            Ok((scales, Some(zero_points)))
        };
        let store = |floats: RawSource<'_>, ranges: &[Range<usize>], numbers, tuning| {
            let (scales, zero_points): (PerBlock, _) = numbers;
            let (src, (values, ..)) = *operands.get();
            let dst =
                RawDestination { layout: &part(values.layout, &blocks.storing(ranges)), ..values };
            let Some(rows) = &rows else {
                let scales = &scales;
                StridedBox { blocks, ranges, scales, zero_points, tuning }.encode(floats, dst);
                return Ok(());
            };
            // Memory would be idle now, so it fetches what will be measured next.
            let distance = to_next_box(src.layout, ranges);
            let src = RawSource { layout: &part(src.layout, ranges), ..src };
            // The reciprocal of a power of two is exact.
            let scales = if multiplies { scales.map(f32::recip) } else { scales };
            rows.convert(ranges, &scales, (src, distance), (dst, Candidate::Prefetched));
            Ok(())
        };
        let in_one_pass = |ranges: &[Range<usize>], tuning| {
            with_floats(operands.get().0, ranges, tuning, |floats| {
                let magnitudes =
                    Magnitudes::of_box(blocks, floats, ranges, has_zero_points, tuning);
                store(floats, ranges, settle(magnitudes, &blocks.touched(ranges), tuning)?, tuning)
            })
        };
        let in_two_passes = || {
            let magnitudes = Magnitudes::of_all(blocks, &partition, src, has_zero_points)?;
            let (scales, zero_points) =
                settle(magnitudes, &blocks.touched(&blocks.whole()), Tuning::current())?;
            partition.each(traffic, |ranges, tuning| {
                let src = operands.get().0;
                let src = RawSource { layout: &part(src.layout, ranges), ..src };
                let own = |all: &PerBlock| all.part(&blocks.touched(ranges));
                store(src, ranges, (own(&scales), zero_points.as_ref().map(own)), tuning)
            })
        };
        let done = match partition.has_whole_blocks {
            true => partition.each(traffic, in_one_pass),
            false => in_two_passes(),
        };
        done.map_err(|error| locate(error, src))
    }
}

/// Writes the numbers of some blocks among those of all, whose type holds them exactly.
unsafe fn write_per_block(
    own: &PerBlock,
    all: RawDestination<'_>,
    touched: &[Range<usize>],
    tuning: Tuning,
) -> Result<()> {
    let exponents = (all.dtype == DType::F8E8M0Fnu).then(|| own.exponents());
    let from = match &exponents {
        Some(codes) => RawSource::new(codes.as_ptr(), &own.layout, all.dtype),
        None => RawSource::new(own.values.as_ptr().cast(), &own.layout, DType::F32),
    };
    // SAFETY: the numbers hold their layout, and the caller vouches for the destination.
    unsafe { cast(from, RawDestination { layout: &part(all.layout, touched), ..all }, tuning) }
}

/// The elements from a box to the one that follows it in memory.
fn to_next_box(layout: &Layout, ranges: &[Range<usize>]) -> isize {
    let mut distance = 0isize;
    for axis in memory_order(layout) {
        let range = &ranges[axis];
        let stride = layout.strides()[axis];
        if range.end < layout.shape()[axis] {
            return distance + range.len() as isize * stride;
        }
        distance -= range.start as isize * stride;
    }
    0
}

/// # Safety
/// C1 holds for each source and the destination, and [`Blocks::check`] has passed them.
pub unsafe fn dequantize(
    blocks: &Blocks,
    parts: Parts<RawSource<'_>>,
    dst: RawDestination<'_>,
) -> Result<()> {
    if dst.layout.is_empty() {
        return Ok(());
    }
    let values = parts.0;
    let has_zero_points = parts.2.is_some();
    let rows = Rows::new(blocks, values, dst, false, Step::Affine).filter(|_| !has_zero_points);
    let room = match &rows {
        Some(_) => SHARE,
        None if blocks.is_paired() || has_zero_points => ROOM,
        None => usize::MAX,
    };
    let partition = Partition::new(blocks, room, [values.layout, dst.layout]);
    let traffic = dst.layout.len().saturating_mul(dst.dtype.size() + 1);
    // SAFETY: the caller's contract, and different boxes write different elements.
    unsafe {
        let operands = Shared::new((parts, dst));
        let kind = (values.dtype, dst.dtype, rows.is_some());
        partition.each_on_trial(traffic, kind, |ranges, tuning, candidate| {
            let ((values, scales, zero_points), dst) = *operands.get();
            let src = RawSource { layout: &part(values.layout, &blocks.storing(ranges)), ..values };
            let dst = RawDestination { layout: &part(dst.layout, ranges), ..dst };
            let own = |all: RawSource<'_>| {
                let layout = &part(all.layout, &blocks.touched(ranges));
                read_per_block(RawSource { layout, ..all }, tuning)
            };
            let scales = &own(scales)?.with_global_scale(blocks);
            if let Some(rows) = &rows {
                rows.convert(ranges, scales, (src, LONG_RUN as isize), (dst, candidate));
                return Ok(());
            }
            let writing =
                if candidate.streams() { tuning.with_stream_threshold(0) } else { tuning };
            let zero_points = zero_points.map(own).transpose()?;
            StridedBox { blocks, ranges, scales, zero_points, tuning }.decode(src, dst, writing);
            Ok(())
        })
    }
}
