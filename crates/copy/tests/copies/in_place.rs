//! Shifts and symmetries of an array onto itself, in boxes of every size.

use crate::support::check::noise;
use crate::support::fenced::{Against, Fenced};
use crate::support::{layouts, oracle, seeds, tunings};
use fastrand::Rng;
use restride_copy::dtype::DType;
use restride_copy::layout::{Layout, LayoutOps};
use restride_copy::view::ViewMut;
use restride_copy::{Conversion, CopyError, CopyFrom, RawDestination, RawSource, Tuning, copy_raw};

/// Copies within one buffer of `len` elements, plainly, with a cast, and with a scale for each index.
fn check(rng: &mut Rng, len: usize, src: &Layout, dst: &Layout) {
    let before = noise(rng, 4 * len);
    let axis = rng.usize(..dst.rank());
    let scales: Vec<_> = (0..dst.shape()[axis]).map(|_| rng.f64()).collect();
    let factors = |index: &[usize]| (scales[index[axis]], 0.0);
    let scaled = Conversion::affine_along(axis, &scales[..], [0.0]);
    let cases: [(_, _, Option<oracle::Factors<'_>>); 3] = [
        (DType::I32, Conversion::plain(), None),
        (DType::F32, Conversion::plain(), None),
        (DType::I32, scaled, Some(&factors)),
    ];
    for (to, conversion, factors) in cases {
        let mut expected = before.clone();
        oracle::convert((&before, src, DType::I32), (&mut expected, dst, to), factors);
        for scratch in [rng.usize(1..200), rng.usize(200..5000), 8 << 20] {
            let mut bytes = Fenced::new(&before, Against::End);
            let base = bytes.as_mut_ptr();
            let source = RawSource::new(base, src, DType::I32).with_gaps_readable(true);
            // SAFETY: the buffer covers both layouts.
            let copy =
                || unsafe { copy_raw(source, RawDestination::new(base, dst, to), &conversion) };
            Tuning::default().with_bytes_per_thread(scratch).scope(copy).unwrap();
            assert!(*bytes == expected, "{src:?} to {dst:?} as {to}, in {scratch} bytes");
        }
    }
}

#[test]
fn symmetries_read_each_element_first() {
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let rank = rng.usize(1..6);
        let most = [0, 3000, 70, 18, 9, 6][rank];
        let lens = [rng.usize(1..most), rng.usize(1..most)];
        let shape: Vec<_> = (0..rank).map(|_| lens[usize::from(rng.u8(..4) == 0)]).collect();
        let dst = layouts::arranged(rng, &shape, 0.3);
        let mut src = dst.clone();
        for _ in 0..rng.usize(1..5) {
            let a = rng.usize(..rank);
            let b = rng.usize(..rank);
            let swaps = shape[a] == shape[b] && a != b;
            src = if swaps { src.swap_axes(a, b) } else { src.flip(a) }.unwrap();
        }
        check(rng, dst.span().end, &src, &dst);
    }
}

#[test]
#[cfg(not(miri))]
fn large_squares_exchange_their_tiles() {
    let types = [DType::U8, DType::I16, DType::I32, DType::I64];
    for (seed, dtype) in seeds(12).zip(types.into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let size = dtype.size();
        let side = if size == 1 { 512 } else { 256 } + rng.usize(..70);
        let pitch = if rng.bool() { side.next_multiple_of(64) } else { side + rng.usize(..3) };
        let batch = rng.usize(1..3);
        let start = rng.usize(..64);
        let strides = [side * pitch + 5, pitch, 1].map(|stride| stride as isize);
        let mut dst = Layout::new([batch, side, side], strides, start).unwrap();
        // A flip of both axes leaves the exchange as it is, and a flip of one makes it another.
        for axis in (0..3).filter(|_| rng.u8(..4) == 0) {
            dst = dst.flip(axis).unwrap();
        }
        let mut src = dst.clone().swap_axes(1, 2).unwrap();
        if seed % 5 == 4 {
            src = src.flip(rng.usize(..3)).unwrap();
        }
        let before = noise(rng, dst.span().end * size);
        let mut expected = before.clone();
        oracle::copy(size, (&before, &src), (&mut expected, &dst));
        // Boxes of one element take seconds here, and the smaller symmetries have them.
        for tuning in tunings().into_iter().filter(|&t| t != t.with_bytes_per_thread(1)) {
            let mut bytes = Fenced::new(&before, Against::End);
            let base = bytes.as_mut_ptr();
            let sides = (RawSource::new(base, &src, dtype), RawDestination::new(base, &dst, dtype));
            // SAFETY: the buffer covers both layouts.
            tuning.scope(|| unsafe { copy_raw(sides.0, sides.1, &Conversion::plain()) }).unwrap();
            assert!(*bytes == expected, "{src:?} to {dst:?} as {dtype}, with {tuning:?}");
        }
    }
}

#[test]
fn shifts_read_each_element_first() {
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let mut shape = layouts::shape(rng, 4000);
        shape.push(rng.usize(1..4));
        let low = layouts::arranged(rng, &shape, 0.3);
        let by = if rng.bool() { rng.usize(..4) } else { rng.usize(..low.span().end) };
        let high = Layout::new(low.shape(), low.strides(), low.offset() + by).unwrap();
        check(rng, high.span().end, &low, &high);
        check(rng, high.span().end, &high, &low);
    }
}

#[test]
fn views_move_their_own_elements() -> Result<(), CopyError> {
    let mut data = [1, 2, 3, 4, 5, 6, 7, 8, 9].map(|value: u8| [value; 3]);
    let mut view = ViewMut::new(&mut data, [3, 3])?;
    view.swap_axes_in_place(0, -1)?;
    view.flip_in_place(1)?;
    assert_eq!(
        view.view().iter().map(|pixel| pixel[2]).collect::<Vec<_>>(),
        [7, 4, 1, 8, 5, 2, 9, 6, 3]
    );
    view.shift_in_place(1, 1)?;
    view.shift_in_place(0, -2)?;
    view.shift_in_place(0, isize::MIN)?;
    assert!(view.flip_in_place(2).is_err());
    let error = view.slice_axis(0, ..1)?.swap_axes_in_place(0, 1).unwrap_err();
    assert!(error.to_string().contains("[3, 1]"), "{error}");
    assert_eq!(data.map(|pixel| pixel[0]), [9, 9, 6, 8, 8, 5, 9, 9, 6]);
    Ok(())
}
