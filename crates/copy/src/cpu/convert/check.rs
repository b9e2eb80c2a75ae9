//! The first pass of a checked cast.

use std::cmp::Reverse;

use restride_dtype::{DType, Element, Kind, Value, Visitor};
use restride_layout::{Layout, LayoutOps};

use super::loops::{Loop, cast_loop};
use super::{CHUNK, Chunk};
use crate::cpu::cells::move_block;
use crate::nest::Axis;
use crate::{CopyError, RawSource, Result, Tuning};

/// Checks that every element of a non-empty `src` keeps its value as a `to`.
///
/// # Safety
/// The elements of `src` are valid for reads.
pub unsafe fn check_values(src: RawSource<'_>, to: DType) -> Result<()> {
    let tier = Tuning::current().tier;
    let Some(cast) = cast_loop(src.dtype, to, tier) else { return Ok(()) };
    let widen = [src.dtype, to].map(|dtype| cast_loop(dtype, DType::F64, tier));
    let scan = Scan { src, to, cast, widen };

    // Memory order is the fast way to find nothing. Only a failure is looked up in index order.
    let mut axes: Vec<_> = (0..src.layout.rank()).collect();
    axes.sort_by_key(|&axis| Reverse(src.layout.strides()[axis].unsigned_abs()));
    // SAFETY: both layouts reach the caller's elements, and the tier is available.
    let found = unsafe {
        match scan.first_change(&src.layout.clone().permute(axes)?)? {
            Some(_) => scan.first_change(src.layout)?,
            None => None,
        }
    };
    let Some((mut number, value)) = found else { return Ok(()) };
    let mut index = src.layout.shape().to_vec();
    for len in index.iter_mut().rev() {
        (*len, number) = (number % *len, number / *len);
    }
    Err(CopyError::ValueChanged { index, value, to })
}

struct Scan<'a> {
    src: RawSource<'a>,
    to: DType,
    cast: Loop,
    widen: [Option<Loop>; 2],
}

impl Scan<'_> {
    /// The number and value of the first element of `layout` that changes.
    unsafe fn first_change(&self, layout: &Layout) -> Result<Option<(usize, Value)>> {
        let rows = if layout.len() == 1 { layout.fused().unsqueeze(0)? } else { layout.fused() };
        let size = self.src.dtype.size();
        let (len, stride) = (rows.shape()[rows.rank() - 1], rows.strides()[rows.rank() - 1]);
        let mut chunk = Chunk::new();
        for (row, start) in rows.slice_axis(-1, 0)?.offsets().enumerate() {
            for done in (0..len).step_by(CHUNK) {
                let take = Axis {
                    len: CHUNK.min(len - done),
                    src: stride * size as isize,
                    dst: size as isize,
                };
                // SAFETY: these are elements of the layout, and a chunk has room for them.
                let found = unsafe {
                    let first = self.src.base.add(start * size).offset(done as isize * take.src);
                    move_block(first, chunk.as_mut_ptr(), size, take, Axis::ONCE);
                    self.first_in_chunk(chunk.as_mut_ptr(), take.len)
                };
                if let Some((i, value)) = found {
                    return Ok(Some((row * len + done + i, value)));
                }
            }
        }
        Ok(None)
    }

    /// `before` holds `len` source elements, at most a chunk.
    unsafe fn first_in_chunk(&self, before: *const u8, len: usize) -> Option<(usize, Value)> {
        let (mut after, mut wide) = (Chunk::new(), [Chunk::new(), Chunk::new()]);
        let sides = [(self.src.dtype, before), (self.to, after.as_mut_ptr().cast_const())];
        // SAFETY: every chunk is aligned, has room for `len` elements, and is written before it is read.
        unsafe {
            (self.cast)(before, sides[1].1.cast_mut(), len);
            if sides.iter().all(|side| side.0.kind() != Kind::Complex) {
                // Equal as `f64` settles it, up to where `f64` stops holding every integer.
                let [a, b] = [0, 1].map(|side| {
                    let doubles = self.widen[side].map_or(sides[side].1, |widen| {
                        widen(sides[side].1, wide[side].as_mut_ptr(), len);
                        wide[side].as_mut_ptr()
                    });
                    std::slice::from_raw_parts(doubles.cast::<f64>(), len)
                });
                let exact = (1u64 << f64::MANTISSA_DIGITS) as f64;
                if a.iter().zip(b).fold(true, |same, (a, b)| same & (a == b) & (a.abs() < exact)) {
                    return None;
                }
            }
            (0..len).find_map(|i| {
                let [a, b] = sides.map(|(dtype, run)| dtype.visit(Read(run.add(i * dtype.size()))));
                a.zip(b).filter(|&(a, b)| !a.is_same(b)).map(|(a, _)| (i, a))
            })
        }
    }
}

/// Reads the element that it points to. Only made from pointers to initialised chunks.
struct Read(*const u8);

impl Visitor for Read {
    type Output = Option<Value>;

    fn visit<T: Element>(self) -> Option<Value> {
        // SAFETY: the type's invariant.
        unsafe { self.0.cast::<T>().read_unaligned() }.to_value()
    }
}
