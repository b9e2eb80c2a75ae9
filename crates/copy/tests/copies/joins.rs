//! Joins whose parts share cache lines, each part between its own fences, against the oracle.

use crate::support::check::noise;
use crate::support::fenced::{Against, Fenced};
use crate::support::{oracle, seeds, tunings};
use fastrand::Rng;
use restride_copy::dtype::DType::{self, F32, F64, I16, U8};
use restride_copy::layout::{Layout, LayoutOps, RepeatOps, s};
use restride_copy::{Conversion, RawDestination, RawSource, join_raw};

/// Joins along the last axis.
fn check(rng: &mut Rng, parts: &[(Layout, DType)], dst: &Layout, to: DType) {
    let axis = dst.rank() - 1;
    let fenced = |rng: &mut Rng, bytes| {
        Fenced::new(&noise(rng, bytes), if rng.bool() { Against::Start } else { Against::End })
    };
    let mut out = fenced(rng, dst.span().end * to.size());
    let before = out.to_vec();
    let mut expected = before.clone();
    let mut buffers = Vec::new();
    let mut start = 0;
    for (layout, from) in parts {
        let buffer = fenced(rng, layout.span().end * from.size());
        let end = start + layout.shape()[axis];
        let place = dst.clone().slice_axis(axis, start..end).unwrap();
        oracle::convert((&buffer, layout, *from), (&mut expected, &place, to), None);
        buffers.push(buffer);
        start = end;
    }
    let sources = buffers.iter().zip(parts);
    let sources = Vec::from_iter(
        sources.map(|(bytes, part)| RawSource::new(bytes.as_ptr(), &part.0, part.1)),
    );
    for tuning in tunings() {
        out.copy_from_slice(&before);
        let destination = RawDestination::new(out.as_mut_ptr(), dst, to);
        // SAFETY: each buffer covers its layout.
        let join = || unsafe { join_raw(&sources, axis, destination, &Conversion::plain()) };
        tuning.scope(join).unwrap();
        oracle::assert_same(to, &out, &expected, || {
            format!("{parts:?} to {dst:?} with {tuning:?}")
        });
    }
}

/// A layout of rank 3 whose rows may be cropped, and whose axes may each be flipped.
fn disturbed(rng: &mut Rng, shape: [usize; 3]) -> Layout {
    let parent = Layout::row_major([shape[0], shape[1] + 3 * rng.usize(..2), shape[2]]).unwrap();
    let layout = parent.slice(s![.., ..shape[1]]).unwrap();
    (0..3).filter(|_| rng.usize(..4) == 0).try_fold(layout, Layout::flip).unwrap()
}

#[test]
#[cfg_attr(miri, ignore = "only tiers that shuffle interleave in registers")]
fn a_few_planes_are_interleaved() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let dtype = rng.choice([U8, I16, F32, F64]).unwrap();
        let count = rng.usize(2..=5);
        let channels = 1 + usize::from(rng.usize(..4) == 0);
        // The longest rows are cut into pieces.
        let [rows, len] =
            if seed == 0 { [1, 300_001] } else { [rng.usize(2..5), rng.usize(1100..2200)] };
        let part = disturbed(rng, [rows, len, channels]);
        // Alike parts may start at different offsets.
        let moved = |i| Layout::new(part.shape(), part.strides(), part.offset() + 5 * i).unwrap();
        let parts = Vec::from_iter((0..count).map(|i| (moved(i), dtype)));
        let dst = disturbed(rng, [rows, len, count * channels]);
        check(rng, &parts, &dst, dtype);
    }
}

#[test]
fn narrow_borders_go_with_a_wide_middle() {
    for seed in seeds(24) {
        let rng = &mut Rng::with_seed(seed);
        let [from, to] = [(); 2].map(|()| rng.choice([U8, F32, F64]).unwrap());
        let [planes, rows] = if cfg!(miri) { [1, 2] } else { [rng.usize(1..3), rng.usize(1..300)] };
        let widths = [rng.usize(1..6), rng.usize(200..300), rng.usize(1..6)];
        let middle = match rng.bool() {
            true => disturbed(rng, [planes, rows, widths[1]]),
            false => Layout::row_major([widths[1], rows, planes]).unwrap().transpose(),
        };
        let parts = [
            (disturbed(rng, [planes, rows, widths[0]]), from),
            (middle, from),
            (Layout::default().broadcast_to([planes, rows, widths[2]]).unwrap(), to),
        ];
        let dst = disturbed(rng, [planes, rows, widths.iter().sum()]);
        check(rng, &parts, &dst, to);
    }
}
