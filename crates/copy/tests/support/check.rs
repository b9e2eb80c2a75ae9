//! One copy on every tier and tuning, between fences, against the oracle.

use fastrand::Rng;
use restride_copy::dtype::DType;
use restride_copy::layout::Layout;
use restride_copy::view::{View, ViewMut};
use restride_copy::{Conversion, CopyFrom, Plan, RawDestination, RawSource, copy_raw};

use super::fenced::{Against, Fenced};
use super::oracle::{self, Factors};
use super::tunings;

pub fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Source bytes against a fence, and a destination with guard bytes or a fence round it.
struct Buffers {
    src: Fenced,
    dst: Fenced,
    before: Vec<u8>,
    guard: usize,
}

impl Buffers {
    fn new(rng: &mut Rng, src_bytes: usize, dst_bytes: usize, size: usize) -> Self {
        let against = |rng: &mut Rng| if rng.bool() { Against::Start } else { Against::End };
        let guard = if rng.bool() { size * rng.usize(1..70) } else { 0 };
        let before = noise(rng, dst_bytes + 2 * guard);
        let src = Fenced::new(&noise(rng, src_bytes), against(rng));
        Self { src, dst: Fenced::new(&before, against(rng)), before, guard }
    }
}

pub fn check_move<const N: usize>(rng: &mut Rng, src: &Layout, dst: &Layout) {
    let mut buffers = Buffers::new(rng, src.span().end * N, dst.span().end * N, N);
    let guard = buffers.guard;
    let mut expected = buffers.before.clone();
    oracle::copy(N, (&buffers.src, src), (&mut expected[guard..], dst));

    let elements: &[[u8; N]] = bytemuck::cast_slice(&buffers.src);
    let view = match rng.bool() {
        true => View::with_layout(elements, src.clone()).unwrap(),
        // SAFETY: the slice covers the layout. Made this way, the view's gaps are off limits.
        false => unsafe { View::from_raw_parts(elements.as_ptr(), src.clone()) },
    };
    for tuning in tunings() {
        buffers.dst.copy_from_slice(&buffers.before);
        let mut out =
            ViewMut::with_layout(bytemuck::cast_slice_mut(&mut buffers.dst[guard..]), dst.clone())
                .unwrap();
        tuning.scope(|| out.copy_from(&view)).unwrap();
        let plan = || tuning.scope(|| Plan::<[u8; N]>::copy(src, dst)).unwrap();
        oracle::assert_same(DType::U8, &buffers.dst, &expected, || {
            format!("{src:?} to {dst:?}\n{}", plan())
        });
    }
}

pub fn check_conversion(
    rng: &mut Rng,
    (src, from): (&Layout, DType),
    (dst, to): (&Layout, DType),
    conversion: &Conversion,
    factors: Option<Factors<'_>>,
) {
    // An odd byte before the source or after it leaves its elements unaligned.
    let skew = rng.usize(..2);
    let mut buffers = Buffers::new(
        rng,
        src.span().end * from.size() + skew,
        dst.span().end * to.size(),
        to.size(),
    );
    let guard = buffers.guard;
    let mut expected = buffers.before.clone();
    let source = &mut buffers.src[rng.usize(..=skew)..];
    if factors.is_some() {
        source.chunks_exact_mut(from.size()).for_each(|x| oracle::make_scalable(from, to, x));
    }
    oracle::convert((source, src, from), (&mut expected[guard..], dst, to), factors);
    let source = RawSource::new(source.as_ptr(), src, from).with_gaps_readable(rng.bool());
    for tuning in tunings() {
        buffers.dst.copy_from_slice(&buffers.before);
        let destination = RawDestination::new(buffers.dst[guard..].as_mut_ptr(), dst, to);
        // SAFETY: both buffers cover their layouts.
        tuning.scope(|| unsafe { copy_raw(source, destination, conversion) }).unwrap();
        oracle::assert_same(to, &buffers.dst, &expected, || {
            format!("{from} {src:?} to {to} {dst:?} with {tuning:?}")
        });
    }
}
