//! Copies between the host and a device.
//!
//! Only a view's own elements cross, and one of each that is broadcast. They go in pieces, packed
//! in the order in which the host holds them, so the host does little more than `memcpy`, and it
//! does that to one piece while another travels. The device changes the layout.

use std::ptr;

use restride_dtype::DType;
use restride_layout::Layout;

use super::driver::Arrival;
use super::operand::{DeviceBuffer, Operand};
use super::run::run;
use crate::boxes::{Boxes, PerAxis, Ranges, memory_order, packed, part, without_repeats};
use crate::error::Result;
use crate::host::{self, BasePointers, Temporary};
use crate::raw::copy_raw;
use crate::request::cast::Cast;
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::encoding::Encoding;
use crate::request::nest::{Sizes, broadcast_strides};
use crate::request::operand::{RawDestination, RawSource};

/// The most bytes of a piece.
const PIECE: usize = 8 << 20;
/// Up to this many elements are converted before they are sent, which saves compiling a program.
const FEW: usize = 256;

/// One piece of a request.
struct Piece {
    src: Layout,
    /// How it is packed on its way.
    wire: Layout,
    dst: Layout,
    ranges: Ranges,
}

/// The source with the destination's rank, and one index of each axis that it is broadcast along.
fn distinct(request: &Request<'_>) -> Result<Layout> {
    let mut strides = PerAxis::from_iter(broadcast_strides(request.src).take(request.dst.rank()));
    strides.reverse();
    Ok(without_repeats(&Layout::new(request.dst.shape(), strides, request.src.offset())?))
}

/// Cuts a request into pieces whose elements take `size` bytes, along the axes of `host`.
fn pieces<'a>(
    src: &'a Layout,
    dst: &'a Layout,
    host: &Layout,
    size: usize,
) -> impl Iterator<Item = Piece> + 'a {
    let order = memory_order(host);
    let boxes = Boxes::new(src.shape(), &order).grown(&order, PIECE / size);
    (0..boxes.count()).map(move |number| {
        let mut ranges = boxes.ranges(number);
        let part_of_src = part(src, &ranges);
        for axis in (0..src.rank()).filter(|&axis| src.shape()[axis] == 1) {
            ranges[axis] = 0..dst.shape()[axis];
        }
        let wire = packed(part_of_src.shape(), &order);
        Piece { src: part_of_src, wire, dst: part(dst, &ranges), ranges }
    })
}

impl Piece {
    /// Its way onto the wire, which is native, and its way off. One of the two converts.
    fn halves(
        &self,
        whole: &Request<'_>,
        types: [DType; 2],
        converts_first: bool,
    ) -> [Request<'_>; 2] {
        let [from, to] = types;
        let cast = match &whole.cast {
            Some(cast) => Cast {
                from,
                to,
                swaps_source: false,
                swaps_result: false,
                ..cast.part(&self.ranges)
            },
            None => Cast::plain(from, to),
        };
        let [first, second] = match converts_first {
            true => [cast, Cast::plain(to, to)],
            false => [Cast::plain(from, from), cast],
        };
        let [src, dst] = whole.encodings;
        [
            Request::casting(&self.src, &self.wire, [src, Encoding::NATIVE], first),
            Request::casting(&self.wire, &self.dst, [Encoding::NATIVE, dst], second),
        ]
    }
}

/// Where the one run of bytes that a request moves starts on each side, and its length.
fn as_bytes(request: &Request<'_>) -> Option<[usize; 3]> {
    let nest = request.cast.is_none().then(|| request.nest())?;
    nest.axes.is_empty().then_some([nest.start.src as usize, nest.start.dst as usize, nest.cell])
}

/// Copies and converts from the host to a device. It is done with `src` when it returns.
///
/// # Errors
/// If the shapes do not broadcast, the conversion is refused, `dst` is read-only or can reach one
/// element twice, or the device fails.
///
/// # Safety
/// `src` must be as [`copy_raw`](crate::copy_raw) needs a source.
pub unsafe fn upload<B: DeviceBuffer>(
    src: RawSource<'_>,
    dst: Operand<'_, B>,
    conversion: &Conversion,
) -> Result<()> {
    dst.check_destination(&[])?;
    let encodings = [src.encoding, Encoding::NATIVE];
    let request =
        Request::encoded((src.layout, src.dtype), (dst.layout, dst.dtype), encodings, conversion)?;
    if dst.layout.is_empty() {
        return Ok(());
    }
    if let Some((_, check)) = request.checked {
        // SAFETY: the caller's contract.
        unsafe { host::check_values(src, check) }?;
    }
    // SAFETY: the caller's contract, and these bytes are the source's elements.
    let directly = |[from, to, len]: [usize; 3]| unsafe {
        dst.buffer.write_directly(to, ptr::slice_from_raw_parts(src.base.add(from), len))
    };
    if let Some(result) = as_bytes(&request).and_then(directly) {
        return result;
    }
    let distinct = distinct(&request)?;
    let Sizes { src: before, dst: after } = request.sizes;
    let converts_first = (after < before || distinct.len() <= FEW)
        && request.cast.as_ref().is_some_and(|cast| !cast.is_per_index());
    let size = if converts_first { after } else { before };
    for piece in pieces(&distinct, dst.layout, &distinct, size) {
        let [packing, unpacking] = piece.halves(&request, [src.dtype, dst.dtype], converts_first);
        // SAFETY: the piece is of the caller's elements and of `dst`, and the buffer holds its wire.
        unsafe {
            let pack =
                |wire: &mut [u8]| host::copy(&packing, BasePointers::new(src, wire.as_mut_ptr()));
            run(&unpacking, &dst.buffer.send(piece.wire.len() * size, pack)?, dst.buffer)?;
        }
    }
    Ok(())
}

/// Copies and converts from a device to the host. It waits for the work that is queued on `src`.
///
/// # Errors
/// If the shapes do not broadcast, the conversion is refused, `dst` can reach one element twice, or
/// the device fails.
///
/// # Safety
/// `dst` must be as [`copy_raw`](crate::copy_raw) needs a destination.
pub unsafe fn download<B: DeviceBuffer>(
    src: Operand<'_, B>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    dst.check_disjoint()?;
    src.buffer.check_source(src.buffer)?;
    let encodings = [Encoding::NATIVE, dst.encoding];
    let request =
        Request::encoded((src.layout, src.dtype), (dst.layout, dst.dtype), encodings, conversion)?;
    if dst.layout.is_empty() {
        return Ok(());
    }
    let size = src.dtype.size();
    let distinct = distinct(&request)?;
    if request.checked.is_some() {
        // Every value must pass before any is written.
        let whole = &packed(distinct.shape(), &memory_order(dst.layout));
        let mut temporary = Temporary::new(whole.len().saturating_mul(size))?;
        let base = temporary.base();
        // SAFETY: the caller's contract, and the first copy fills the temporary.
        return unsafe {
            let landing = RawDestination::new(base, whole, src.dtype);
            download(Operand { layout: &distinct, ..src }, landing, &Conversion::plain())?;
            copy_raw(RawSource::new(base, whole, src.dtype), dst, conversion)
        };
    }
    // SAFETY: the caller's contract, and these bytes are the destination's elements.
    let directly = |[from, to, len]: [usize; 3]| unsafe {
        src.buffer.read_directly(from, ptr::slice_from_raw_parts_mut(dst.base.add(to), len))
    };
    if let Some(result) = as_bytes(&request).and_then(directly) {
        return result;
    }
    let start = |piece: Piece| -> Result<_> {
        let [packing, _] = piece.halves(&request, [src.dtype, dst.dtype], false);
        let len = piece.wire.len() * size;
        let arrival = match as_bytes(&packing) {
            Some([from, ..]) => src.buffer.fetch(from..from + len)?,
            // SAFETY: the piece is of `src`, and the copy fills the buffer.
            None => unsafe {
                let wire = src.buffer.uninit_beside(len)?;
                run(&packing, src.buffer, &wire)?;
                wire.fetch(0..len)?
            },
        };
        Ok((piece, arrival))
    };
    // Looking at the next piece starts it on its way.
    let mut started = pieces(&distinct, dst.layout, dst.layout, size).map(start).peekable();
    while let Some((piece, mut arrival)) = started.next().transpose()? {
        started.peek();
        let [_, unpacking] = piece.halves(&request, [src.dtype, dst.dtype], false);
        let wire = RawSource::new(arrival.wait()?.as_ptr(), &piece.wire, src.dtype);
        // SAFETY: the bytes that arrived hold the wire, and the piece is of the caller's elements.
        unsafe {
            host::copy(&unpacking, BasePointers::new(wire.with_gaps_readable(true), dst.base))
        }?;
    }
    Ok(())
}
