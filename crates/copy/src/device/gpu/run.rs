//! Copies within one device.

use restride_layout::{Layout, Order};

use super::operand::{DeviceBuffer, Operand};
use super::plan::copy::{Terms, factor_bits};
use super::plan::launch::Factors;
use super::plan::loops::Cut;
use super::plan::program::{Element, PAIRS_IN_ARGUMENTS};
use crate::boxes::{PerAxis, Ranges, memory_order, packed, part, without_repeats};
use crate::error::Result;
use crate::request::cast::Cast;
use crate::request::copy::Request;
use crate::request::nest::broadcast_strides;
use crate::request::overlap::Overlap;

/// Queues a request that is not empty, whether or not its sides overlap or are aligned.
///
/// # Safety
/// The buffers are on one device, and hold the request's layouts.
pub unsafe fn run<B: DeviceBuffer>(request: &Request<'_>, src: &B, dst: &B) -> Result<()> {
    let [(src_space, src_base), (dst_space, dst_base)] = [src, dst].map(B::address_space);
    let overlap = match src_space == dst_space {
        true => Overlap::of(request, src_base, dst_base),
        false => Overlap::Apart,
    };
    let suits = |buffer: &B, size| request.cast.is_none() || buffer.place().suits(size);
    // SAFETY: the caller's contract. Each temporary is filled before it is read.
    unsafe {
        match overlap {
            Overlap::Unchanged => Ok(()),
            _ if !suits(src, request.sizes.src) => {
                let (aligned, layout) = set_aside(src, request.src, request.sizes.src)?;
                run(&Request { src: &layout, ..request.clone() }, &aligned, dst)
            }
            Overlap::Apart if suits(dst, request.sizes.dst) => run_apart(request, src, dst),
            _ => {
                let layout = request.dst.packed(Order::RowMajor);
                let temporary = dst.uninit_beside(layout.len() * request.sizes.dst)?;
                let [there, back] = request.through(&layout);
                run_apart(&there, src, &temporary)?;
                run_apart(&back, &temporary, dst)
            }
        }
    }
}

/// A copy of some elements in a new buffer, which is aligned, and their layout there.
///
/// # Safety
/// The layout is not empty, and the buffer holds it.
unsafe fn set_aside<B: DeviceBuffer>(src: &B, layout: &Layout, size: usize) -> Result<(B, Layout)> {
    let distinct = without_repeats(layout);
    let copy = packed(distinct.shape(), &memory_order(&distinct));
    // SAFETY: the caller's contract, and the copy fills the buffer.
    unsafe {
        let buffer = src.uninit_beside(copy.len().saturating_mul(size))?;
        run_apart(&Request::moving(&distinct, &copy, size)?, src, &buffer)?;
        Ok((buffer, restride_layout::RepeatOps::broadcast_to(copy, layout.shape())?))
    }
}

impl<B: DeviceBuffer> Operand<'_, B> {
    /// Calls `f` with the elements, which are not none, or with an aligned copy if `copied`.
    pub(super) fn or_copy<R>(
        self,
        copied: bool,
        f: impl FnOnce(Operand<'_, B>) -> Result<R>,
    ) -> Result<R> {
        if !copied {
            return f(self);
        }
        // SAFETY: an operand's buffer holds its layout.
        let (buffer, layout) = &unsafe { set_aside(self.buffer, self.layout, self.dtype.size()) }?;
        f(Operand { buffer, layout, dtype: self.dtype })
    }
}

/// Half of a request that has too many scales for one table. With a scale for each row and a bias
/// for each column, that would be larger than the copy.
struct Half {
    from: Layout,
    to: Layout,
    cast: Cast,
}

impl Half {
    const MOST_PAIRS: usize = 1 << 16;

    fn both(request: &Request<'_>) -> Option<[Self; 2]> {
        let cast = request.cast.as_ref()?;
        let scaling = cast.scaling.as_ref().filter(|scaling| scaling.count() > Self::MOST_PAIRS)?;
        let axis = scaling.axes().next()?;
        let shape = request.dst.shape();
        let mut strides = PerAxis::from_iter(broadcast_strides(request.src).take(shape.len()));
        strides.reverse();
        let src = Layout::new(shape, strides, request.src.offset()).expect("it broadcasts");
        Some([0..shape[axis] / 2, shape[axis] / 2..shape[axis]].map(|half| {
            let mut ranges = Ranges::from_iter(shape.iter().map(|&len| 0..len));
            ranges[axis] = half;
            let cast = Cast { scaling: Some(Box::new(scaling.part(&ranges))), ..*cast };
            Self { from: part(&src, &ranges), to: part(request.dst, &ranges), cast }
        }))
    }
}

/// # Safety
/// As for [`run`]. The sides are apart, and aligned if the request converts.
unsafe fn run_apart<B: DeviceBuffer>(request: &Request<'_>, src: &B, dst: &B) -> Result<()> {
    if let Some(halves) = Half::both(request) {
        return halves.into_iter().try_for_each(|Half { from, to, cast }| {
            let half = Request { src: &from, dst: &to, cast: Some(cast), ..request.clone() };
            // SAFETY: the caller's contract, and each half is a part of the request.
            unsafe { run_apart(&half, src, dst) }
        });
    }
    let places = [src.place(), dst.place()];
    let (terms, loops) = Terms::new(request, places, dst.limits());
    if let Element::Word(size) = terms.element
        && loops.each.iter().all(|each| each.is_cell())
    {
        let from = loops.start.src as usize * size - places[0].shift;
        let to = loops.start.dst as usize * size - places[1].shift;
        return dst.copy_bytes(to, src, from..from + loops.trips() * size);
    }
    let mut factors = Factors::default();
    let mut table = None;
    if let Some(Cast { scaling: Some(scaling), working, .. }) = &request.cast {
        let bits = factor_bits(scaling, *working);
        factors.iter_mut().zip(&bits).for_each(|(factor, bits)| *factor = *bits);
        if bits.len() > 2 * PAIRS_IN_ARGUMENTS {
            table = Some(dst.send(size_of_val(&bits[..]), |bytes| {
                bytes.copy_from_slice(bytemuck::cast_slice(&bits));
                Ok(())
            })?);
        }
    }
    loops.split(Cut::Anywhere, &mut |loops| {
        let launch = dst.plan(terms, loops)?;
        let buffers = [Some(src), Some(dst), table.as_ref(), None];
        // SAFETY: the caller's contract, and the launch is of a part of the request.
        unsafe { dst.launch(&launch, &launch.arguments(&factors), buffers) }
    })
}
