//! Block scaling on a device. The values stay there, and the scales pass through the host, which
//! has their rule and words any error.

use restride_dtype::DType;
use restride_layout::{Layout, Order};

use super::driver::Arrival;
use super::operand::{DeviceBuffer, Operand};
use super::plan::launch::{self, Launch};
use super::plan::loops::{Cut, Loop, Loops, Offset};
use super::plan::program::{Element, Kernel};
use super::run::run;
use super::transfer::{download, upload};
use crate::error::{CopyError, Result};
use crate::host::{self, Temporary};
use crate::request::blocks::{Blocks, Role, Stored};
use crate::request::cast::Cast;
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::factors::Factors;
use crate::request::nest::{Axis, Nest};
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::{ScaleRule, check_float_scales};
use crate::tuning::Tuning;
use restride_convert::with_default_float_mode;

pub(super) const MEASURE: Kernel =
    Kernel { name: c"measure", text: include_str!("text/measure.h") };
/// The most values that a work-item measures.
const SHARE: usize = 32;

/// Gives each block a scale and stores its values divided by that, on a device.
///
/// It waits for the scales, and reads the source twice. The source may overlap the two
/// destinations, but they must not overlap each other.
///
/// # Errors
/// If a type or a shape does not fit the blocks, a value is not finite, or the device fails.
pub fn quantize<B: DeviceBuffer>(
    blocks: &Blocks,
    src: Operand<'_, B>,
    values: Operand<'_, B>,
    scales: Operand<'_, B>,
) -> Result<()> {
    let grid = &blocks.check([src, values, scales].map(|each| (each.layout, each.dtype)))?;
    check_supported(blocks)?;
    let rule = with_default_float_mode(|| ScaleRule::new(blocks, scales.dtype, false))?;
    [values, scales].iter().try_for_each(|dst| dst.check_destination(&[src]))?;
    if src.layout.is_empty() {
        return Ok(());
    }
    let needs_copy = !src.is_aligned() || src.meets(values) || src.meets(scales);
    let scales = Operand { layout: grid, ..scales };
    src.or_copy(needs_copy, |src| {
        with_default_float_mode(|| quantize_apart(blocks, rule, src, values, scales))
    })
}

fn check_supported(blocks: &Blocks) -> Result<()> {
    match blocks.values {
        Stored::Int4 => Err(CopyError::HostOnly { what: "convert int4" }),
        Stored::As(_) => Ok(()),
    }
}

/// Quantises a source that is aligned, not empty, and clear of the destinations.
fn quantize_apart<B: DeviceBuffer>(
    blocks: &Blocks,
    rule: ScaleRule,
    src: Operand<'_, B>,
    values: Operand<'_, B>,
    scales: Operand<'_, B>,
) -> Result<()> {
    let greatest = magnitudes(blocks, src, scales.layout)?;
    let made = rule.scales(&greatest, scales.layout).or_else(|error| {
        // SAFETY: `on_host` lends readable elements.
        on_host(src, |src| Err(unsafe { host::locate(error, src) }))
    })?;
    let singles = RawSource::new(made.values.as_ptr().cast(), &made.layout, DType::F32);
    // SAFETY: the scales hold their layout.
    unsafe { upload(singles, scales, &Conversion::plain()) }?;
    let mut made = made.with_global_scale(blocks);
    // The least E8M0 scale is subnormal, and some devices take it for 0. Zeros do not need it.
    let of_zeros = made.values.iter_mut().zip(&greatest).filter(|&(_, &greatest)| greatest == 0);
    of_zeros.for_each(|(scale, _)| *scale = 1.0);
    if made.values.iter().any(|scale| scale.is_subnormal()) {
        src.buffer.check_subnormals()?;
    }
    let factors = made.factors();
    if !blocks.is_paired() {
        return apply(blocks, (&factors, Role::Divisor), src, values);
    }
    with_codes(values, src.layout, |codes, pairs| {
        apply(blocks, (&factors, Role::Divisor), src, codes)?;
        repack(pairs, values)
    })
}

/// Multiplies each value by the scale of its block, on a device.
///
/// It waits for the scales. `dst` may overlap the others.
///
/// # Errors
/// If a type or a shape does not fit the blocks, or the device fails.
pub fn dequantize<B: DeviceBuffer>(
    blocks: &Blocks,
    values: Operand<'_, B>,
    scales: Operand<'_, B>,
    dst: Operand<'_, B>,
) -> Result<()> {
    let grid = &blocks.check([dst, values, scales].map(|each| (each.layout, each.dtype)))?;
    check_supported(blocks)?;
    check_float_scales(scales.dtype)?;
    dst.check_destination(&[values])?;
    if dst.layout.is_empty() {
        return Ok(());
    }
    // SAFETY: `on_host` lends readable elements.
    let read = |scales: RawSource<'_>| unsafe { host::read_per_block(scales, Tuning::current()) };
    let scales = on_host(Operand { layout: grid, ..scales }, read)?;
    let factors = with_default_float_mode(|| scales.with_global_scale(blocks).factors());
    if !blocks.is_paired() {
        return values.or_copy(values.meets(dst), |values| {
            apply(blocks, (&factors, Role::Multiplier), values, dst)
        });
    }
    with_codes(values, dst.layout, |codes, pairs| {
        repack(values, pairs)?;
        apply(blocks, (&factors, Role::Multiplier), codes, dst)
    })
}

fn on_host<B: DeviceBuffer, R>(
    src: Operand<'_, B>,
    work: impl FnOnce(RawSource<'_>) -> Result<R>,
) -> Result<R> {
    let layout = &src.layout.packed(Order::RowMajor);
    let mut temporary = Temporary::new(layout.len().saturating_mul(src.dtype.size()))?;
    let landing = RawDestination::new(temporary.base(), layout, src.dtype);
    // SAFETY: the temporary has room for the layout.
    unsafe { download(src, landing, &Conversion::plain()) }?;
    work(landing.written())
}

/// Lends a temporary for float4 values, one in each byte: as those codes, and as their pairs.
/// `work` must write it before it reads it.
fn with_codes<B: DeviceBuffer>(
    stored: Operand<'_, B>,
    wide: &Layout,
    work: impl FnOnce(Operand<'_, B>, Operand<'_, B>) -> Result<()>,
) -> Result<()> {
    // SAFETY: both callers fill it first.
    let buffer = &unsafe { stored.buffer.uninit_beside(wide.len()) }?;
    let [codes, pairs] = [wide, stored.layout].map(|layout| layout.packed(Order::RowMajor));
    work(Operand::new(buffer, &codes, stored.dtype)?, Operand::new(buffer, &pairs, DType::U16)?)
}

/// Packs or unpacks float4 values, between operands of one shape on one device.
fn repack<B: DeviceBuffer>(src: Operand<'_, B>, dst: Operand<'_, B>) -> Result<()> {
    let request = Request::casting(
        src.layout,
        dst.layout,
        Default::default(),
        Cast::plain(src.dtype, dst.dtype),
    );
    // SAFETY: an operand's buffer holds its layout.
    unsafe { run(&request, src.buffer, dst.buffer) }
}

/// Converts between operands that have the blocks' shape, on one device.
fn apply<B: DeviceBuffer>(
    blocks: &Blocks,
    (scales, role): (&Factors, Role),
    src: Operand<'_, B>,
    dst: Operand<'_, B>,
) -> Result<()> {
    blocks.regions(&blocks.whole()).iter().try_for_each(|region| {
        let cast = region.cast(src.dtype, dst.dtype, scales, role);
        let [from, to] = [src.layout, dst.layout].map(|layout| region.values(layout));
        // SAFETY: an operand's buffer holds its layout, of which these are parts.
        unsafe {
            run(&Request::casting(&from, &to, Default::default(), cast), src.buffer, dst.buffer)
        }
    })
}

/// The bits of the greatest magnitude of each block, as an `f32`, in row-major order.
fn magnitudes<B: DeviceBuffer>(
    blocks: &Blocks,
    src: Operand<'_, B>,
    grid: &Layout,
) -> Result<Vec<u32>> {
    let Operand { buffer, layout, dtype } = src;
    let grid = grid.packed(Order::RowMajor);
    let bytes = grid.len().saturating_mul(size_of::<u32>());
    let marks = buffer.zeroed_beside(bytes)?;
    let program = buffer.limits().program(MEASURE, Element::cast(&Cast::plain(dtype, DType::F32)));
    for region in blocks.regions(&blocks.whole()) {
        let nest = Nest::of_elements(&region.scales(&grid), &region.values(layout));
        let mut axes =
            Vec::from_iter([Axis { len: nest.cell, src: 1, dst: 1 }].into_iter().chain(nest.axes));
        let run =
            axes.iter().position(|axis| axis.src == 0).map_or(Axis::ONCE, |at| axes.remove(at));
        let parts =
            Loop { len: run.len.div_ceil(SHARE), step: Offset { dst: 1, ..Offset::default() } };
        let others = axes.iter().map(|axis| Loop {
            len: axis.len,
            step: Offset { src: axis.dst, dst: 0, table: axis.src },
        });
        let mut each = Vec::from_iter(others);
        each.insert(each.partition_point(|each| each.step.src < run.dst), parts);
        let first = nest.start.dst + (buffer.place().shift / dtype.size()) as isize;
        let start = Offset { src: first, dst: 0, table: nest.start.src };
        Loops::new(start, each).split(Cut::InOrder, &mut |loops| {
            let own = [run.len as isize, run.dst, parts.len as isize].into_iter().collect();
            let launch = Launch { own, ..Launch::per_trip(program.clone(), loops) };
            let arguments = launch.arguments(&launch::Factors::default());
            // SAFETY: the loops and the run are of an operand's layout, and of the marks.
            unsafe { buffer.launch(&launch, &arguments, [Some(buffer), None, None, Some(&marks)]) }
        })?;
    }
    let mut arrival = marks.fetch(0..bytes)?;
    Ok(arrival.wait()?.as_chunks().0.iter().map(|&mark| u32::from_ne_bytes(mark)).collect())
}
