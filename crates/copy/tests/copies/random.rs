//! Random copies on every tier and tuning, against the oracle.

use crate::support::check::{check_conversion, check_move, noise};
use crate::support::{layouts, oracle, seeds};
use fastrand::Rng;
use restride_copy::dtype::DType;
use restride_copy::layout::{Layout, LayoutOps, RepeatOps};
use restride_copy::{Conversion, RawDestination, RawSource, copy_raw};

#[test]
fn moves_of_every_width() {
    for seed in seeds(2500) {
        let rng = &mut Rng::with_seed(seed);
        let most = if seed % 16 == 0 { 300_000 } else { 12_000 };
        let (src, dst) = layouts::pair(rng, most);
        let checks = [
            check_move::<1>,
            check_move::<1>,
            check_move::<2>,
            check_move::<3>,
            check_move::<4>,
            check_move::<6>,
            check_move::<8>,
            check_move::<12>,
            check_move::<16>,
            check_move::<41>,
        ];
        checks[rng.usize(..checks.len())](rng, &src, &dst);
    }
}

#[test]
fn short_axes_of_every_count() {
    let rng = &mut Rng::with_seed(0);
    for channels in seeds(9).map(|count| count as usize + 2) {
        let width = if channels < 5 && !cfg!(miri) { 4096 } else { rng.usize(200..1500) };
        let pixels = Layout::row_major([3, width, channels]).unwrap();
        let planes = Layout::row_major([channels, 3, pixels.shape()[1]]).unwrap();
        let step = restride_copy::layout::SliceRange::from(..).with_step(2);
        let sources = [
            pixels.clone().permute([2, 0, 1]),
            planes.permute([1, 2, 0]),
            pixels.clone().flip(2),
            pixels.clone().flip(1),
            pixels.clone().slice_axis(2, ..-1),
            pixels.clone().slice_axis(1, step),
        ];
        for src in sources.map(|src| src.unwrap().rebased()) {
            for check in [check_move::<1>, check_move::<2>, check_move::<4>, check_move::<8>] {
                check(rng, &src, &Layout::row_major(src.shape()).unwrap());
            }
        }
    }
}

#[test]
fn transposes_with_power_of_two_pitches() {
    for seed in seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let src =
            Layout::pitched([rng.usize(60..500), rng.usize(60..500)], 0, 1024).unwrap().transpose();
        let dst = Layout::pitched(src.shape(), 0, 512).unwrap();
        [check_move::<1>, check_move::<2>, check_move::<4>, check_move::<8>][seed as usize % 4](
            rng, &src, &dst,
        );
    }
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn cells_of_overlapping_windows() {
    for (size, step) in [(48, 45), (32, 29), (24, 7)] {
        let windows =
            Layout::pitched([3000, size + step], 0, 100).unwrap().windows(1, size, step).unwrap();
        let src = windows.tiles([4]).unwrap().permute([1, 2, 0, 3]).unwrap();
        for seed in 0..4 {
            check_move::<1>(
                &mut Rng::with_seed(seed),
                &src,
                &Layout::row_major(src.shape()).unwrap(),
            );
        }
    }
}

fn type_pairs() -> impl Iterator<Item = (DType, DType)> {
    let all = || DType::ALL.iter().copied();
    all().flat_map(move |from| all().filter(move |&to| from.can_cast(to)).map(move |to| (from, to)))
}

#[test]
fn casts_between_every_pair_of_types() {
    let rng = &mut Rng::with_seed(1);
    for (from, to) in type_pairs().step_by(if cfg!(miri) { 60 } else { 1 }) {
        let line = Layout::row_major([rng.usize(300..700)]).unwrap();
        check_conversion(rng, (&line, from), (&line, to), &Conversion::plain(), None);
        for _ in seeds(5) {
            let (src, dst) = layouts::pair(rng, 8000);
            check_conversion(rng, (&src, from), (&dst, to), &Conversion::plain(), None);
        }
    }
}

#[test]
fn scales_and_biases_follow_their_axis() {
    let pairs: Vec<_> = type_pairs().filter(|&(from, to)| from.is_real() && to.is_real()).collect();
    for seed in seeds(700) {
        let rng = &mut Rng::with_seed(seed);
        let (from, to) =
            if seed % 2 == 0 { (DType::U8, DType::F32) } else { pairs[rng.usize(..pairs.len())] };
        let (src, dst) = layouts::pair(rng, 20_000);
        let axis = rng.choice(0..dst.rank()).filter(|_| seed % 5 != 0);
        let count = axis.map_or(1, |axis| dst.shape()[axis]);
        let [scales, biases] =
            [(); 2].map(|()| (0..count).map(|_| rng.f64() * 4.0 - 2.0).collect::<Vec<_>>());
        let conversion = match axis {
            Some(axis) => Conversion::affine_along(axis, &scales[..], &biases[..]),
            None => Conversion::affine(scales[0], biases[0]),
        };
        let factors = |index: &[usize]| {
            let i = axis.map_or(0, |axis| index[axis]);
            (scales[i], biases[i])
        };
        check_conversion(rng, (&src, from), (&dst, to), &conversion, Some(&factors));
    }
}

#[test]
fn overlapping_copies_read_the_source_first() {
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let (src, dst) = layouts::pair(rng, 3000);
        let from = DType::I16;
        let to = [DType::I16, DType::I32, DType::U8][rng.usize(..3)];
        let shift = rng.usize(..9);
        let mut bytes = noise(rng, shift + (src.span().end * 2).max(dst.span().end * 4));
        let mut expected = bytes.clone();
        oracle::convert((&bytes, &src, from), (&mut expected[shift..], &dst, to), None);
        let base = bytes.as_mut_ptr();
        let destination = RawDestination::new(base.wrapping_add(shift), &dst, to);
        // SAFETY: the buffer covers both layouts.
        unsafe { copy_raw(RawSource::new(base, &src, from), destination, &Conversion::plain()) }
            .unwrap();
        assert_eq!(bytes, expected, "seed {seed}");
    }
}
