//! Reading what quantising must know: the extent of each block, and any value that has none.

use std::ops::Range;
use std::sync::Mutex;

use restride_convert::{MeasureLoop, Signs, raise_greatest};
use restride_dtype::{DType, bf16, cast as cast_value, f16};

use super::partition::{Partition, ROOM};
use crate::boxes::{Boxes, PerAxis, memory_order, packed, part};
use crate::error::{CopyError, Result};
use crate::host::ops::convert::cast;
use crate::host::ops::share::Shared;
use crate::host::run::with_scratch;
use crate::request::blocks::{Blocks, packed_part};
use crate::request::encoding::Encoding;
use crate::request::nest::{Axes, Axis, Cursor, Nest};
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::PerBlock;
use crate::spare::collect;
use crate::tuning::Tuning;

/// For each of some blocks, in row-major order, the bits of a greatest magnitude as an `f32`.
pub struct Magnitudes {
    /// Of the positive values if the blocks have zero points, and otherwise of all.
    greatest: Vec<u32>,
    /// Of the negative values. It is empty unless the blocks have zero points.
    pub negative: Vec<u32>,
}

impl Magnitudes {
    /// Of the blocks that a box of floats touches.
    pub unsafe fn of_box(
        blocks: &Blocks,
        floats: RawSource<'_>,
        ranges: &[Range<usize>],
        has_zero_points: bool,
        tuning: Tuning,
    ) -> Self {
        // SAFETY: the caller vouches for the floats.
        let of = |signs| unsafe { magnitudes(blocks, floats, ranges, signs, tuning) };
        match has_zero_points {
            true => Self { greatest: of(Signs::Positive), negative: of(Signs::Negative) },
            false => Self { greatest: of(Signs::Both), negative: Vec::new() },
        }
    }

    /// Of all the blocks of a source that is as C1 says, however the boxes cut them.
    pub unsafe fn of_all(
        blocks: &Blocks,
        partition: &Partition<'_>,
        src: RawSource<'_>,
        has_zero_points: bool,
    ) -> Result<Self> {
        let grid = packed_part(&blocks.touched(&blocks.whole()));
        let zeros = |count| vec![0; count];
        let negative = zeros(if has_zero_points { grid.len() } else { 0 });
        let all = Mutex::new(Self { greatest: zeros(grid.len()), negative });
        let traffic = src.layout.len().saturating_mul(src.dtype.size());
        // SAFETY: the caller's contract, and the threads only read the source.
        unsafe {
            let src = Shared::new(src);
            partition.each(traffic, |ranges, tuning| {
                with_floats(*src.get(), ranges, tuning, |floats| {
                    let own = Self::of_box(blocks, floats, ranges, has_zero_points, tuning);
                    let Self { greatest, negative } =
                        &mut *all.lock().expect("none panics with it");
                    for (all, own) in [(greatest, own.greatest), (negative, own.negative)] {
                        let places = part(&grid, &blocks.touched(ranges)).offsets();
                        places.zip(own).for_each(|(place, own)| all[place] = own.max(all[place]));
                    }
                    Ok(())
                })
            })?;
        }
        Ok(all.into_inner().expect("none panics with it"))
    }

    /// The bits of each block's extent.
    pub fn extents(&mut self) -> Vec<u32> {
        let mut extents = std::mem::take(&mut self.greatest);
        for (bits, &negative) in extents.iter_mut().zip(&self.negative) {
            let ends = [*bits, negative].map(f32::from_bits);
            // Finite values keep a finite extent, so that the error names the right cause.
            let most = if ends.iter().all(|end| end.is_finite()) { f32::MAX } else { f32::NAN };
            *bits = if ends[0] + ends[1] <= most { ends[0] + ends[1] } else { most }.to_bits();
        }
        extents
    }
}

/// The extent of a source that is one block.
///
/// # Safety
/// The source is as C1 says.
pub unsafe fn extent(whole: &Blocks, src: RawSource<'_>, has_zero_points: bool) -> Result<f32> {
    if src.layout.is_empty() {
        return Ok(0.0);
    }
    let partition = Partition::new(whole, ROOM, [src.layout; 2]);
    // SAFETY: the caller's contract.
    unsafe {
        let extent = Magnitudes::of_all(whole, &partition, src, has_zero_points)?.extents()[0];
        let extent = f32::from_bits(extent);
        if extent.is_finite() {
            return Ok(extent);
        }
        Err(locate(CopyError::NotFinite { index: Vec::new(), value: extent }, src))
    }
}

/// Calls `work` with a box of the source, as floats that [`raise_greatest`] takes at speed.
pub unsafe fn with_floats(
    src: RawSource<'_>,
    ranges: &[Range<usize>],
    tuning: Tuning,
    work: impl FnOnce(RawSource<'_>) -> Result<()>,
) -> Result<()> {
    let src = RawSource { layout: &part(src.layout, ranges), ..src };
    let dtype = if matches!(src.dtype, DType::F16 | DType::Bf16) { src.dtype } else { DType::F32 };
    let order = memory_order(src.layout);
    let has_runs = order.first().is_none_or(|&axis| src.layout.strides()[axis].unsigned_abs() == 1);
    if dtype == src.dtype && src.encoding == Encoding::NATIVE && has_runs {
        return work(src);
    }
    let layout = &packed(src.layout.shape(), &order);
    with_scratch(layout.len() * dtype.size(), |stage| {
        let staged = RawDestination::new(stage, layout, dtype);
        // SAFETY: the caller vouches for the source, and the stage has room.
        unsafe { cast(src, staged, tuning) }?;
        work(staged.written().with_gaps_readable(true))
    })
}

/// The bits of the greatest magnitude, as an `f32`, of each block that a box touches.
unsafe fn magnitudes(
    blocks: &Blocks,
    floats: RawSource<'_>,
    ranges: &[Range<usize>],
    signs: Signs,
    tuning: Tuning,
) -> Vec<u32> {
    let grid = packed_part(&blocks.touched(ranges));
    let mut greatest = vec![0; grid.len()];
    for region in blocks.regions(ranges) {
        let nest = Nest::of_elements(&region.scales(&grid), &region.values(floats.layout));
        let cell = (nest.cell > 1).then_some(Axis { len: nest.cell, src: 1, dst: 1 });
        let mut axes = cell.into_iter().chain(nest.axes.iter().copied());
        let loops = [(); 2].map(|()| {
            let Axis { len, src, dst } = axes.next().unwrap_or(Axis::ONCE);
            MeasureLoop { len, float_step: dst, entry_step: src }
        });
        let outer = Axes::from_iter(axes);
        let size = floats.dtype.size();
        let mut cursor = Cursor::new(&outer, nest.start, 0);
        loop {
            let first = floats.base.wrapping_offset(cursor.at.dst * size as isize);
            let entry = cursor.at.src as usize;
            // SAFETY: the caller vouches for the floats.
            unsafe {
                raise_greatest(
                    (first, size),
                    signs,
                    loops,
                    (&mut greatest, entry),
                    tuning.tier.instructions(),
                )
            };
            if !cursor.advance() {
                break;
            }
        }
    }
    let widened = |value: Result<f32, _>| value.unwrap_or(f32::NAN).to_bits();
    match floats.dtype {
        DType::F16 => greatest
            .iter_mut()
            .for_each(|bits| *bits = widened(cast_value(f16::from_bits(*bits as u16)))),
        DType::Bf16 => greatest.iter_mut().for_each(|bits| *bits <<= 8 * size_of::<bf16>()),
        _ => {}
    }
    greatest
}

/// The elements of a source in row-major order.
unsafe fn read_floats(src: RawSource<'_>, tuning: Tuning) -> Result<Vec<f32>> {
    // SAFETY: the caller vouches for the source, and the copy fills the `Vec`.
    unsafe {
        collect(src.layout, |base: *mut f32, layout| {
            cast(src, RawDestination::new(base.cast(), layout, DType::F32), tuning)
        })
    }
}

/// # Safety
/// The source is as C1 says.
pub unsafe fn read_per_block(src: RawSource<'_>, tuning: Tuning) -> Result<PerBlock> {
    // SAFETY: the caller's contract.
    let values = unsafe { read_floats(src, tuning) }?;
    Ok(PerBlock { values, layout: src.layout.packed(Default::default()) })
}

/// If an error is of a value that is not finite, this finds the first such value, and names it.
///
/// # Safety
/// The source is as C1 says, and not empty.
pub unsafe fn locate(error: CopyError, src: RawSource<'_>) -> CopyError {
    if !matches!(error, CopyError::NotFinite { .. }) {
        return error;
    }
    // SAFETY: the caller's contract.
    unsafe { first_not_finite(src) }.unwrap_or_else(Some).unwrap_or(error)
}

unsafe fn first_not_finite(src: RawSource<'_>) -> Result<Option<CopyError>> {
    let by_index = PerAxis::from_iter((0..src.layout.rank()).rev());
    let boxes = Boxes::new(src.layout.shape(), &by_index).grown(&by_index, ROOM);
    for ranges in (0..boxes.count()).map(|number| boxes.ranges(number)) {
        let src = RawSource { layout: &part(src.layout, &ranges), ..src };
        // SAFETY: the caller's contract.
        let values = unsafe { read_floats(src, Tuning::current()) }?;
        if let Some(number) = values.iter().position(|value| !value.is_finite()) {
            let within = packed_part(&ranges).index_of(number)?;
            let index = ranges.iter().zip(&*within).map(|(range, i)| range.start + i).collect();
            return Ok(Some(CopyError::NotFinite { index, value: values[number] }));
        }
    }
    Ok(None)
}
