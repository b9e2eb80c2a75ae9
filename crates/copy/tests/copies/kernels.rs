//! Copies of several tiles that are shaped for each kernel and each way to store. Random layouts
//! seldom have whole cache lines, or enough tiles to hold lines between.

#![cfg(not(miri))]

use crate::support::check::{check_conversion, check_move};
use crate::support::seeds;
use fastrand::Rng;
use restride_copy::dtype::DType::{Bf16, Complex128, F16, F32, F64, I64, U8};
use restride_copy::layout::{Layout, LayoutOps, RepeatOps, SliceItem, s};
use restride_copy::{Conversion, Plan, Tier, Tuning};

fn view(shape: &[usize], index: &[SliceItem], axes: &[usize]) -> Layout {
    Layout::row_major(shape).unwrap().slice(index).unwrap().permute(axes).unwrap().rebased()
}

/// The plan of a copy on one tier, with one candidate forced. `None` if the processor lacks the tier.
fn plan_of<const N: usize>(
    src: &Layout,
    dst: &Layout,
    tier: Tier,
    candidate: &str,
) -> Option<String> {
    let tuning = Tuning::default().with_max_threads(1).with_tier(tier).ok()?;
    let (_, tuning) = tuning.candidates().find(|(name, _)| *name == candidate).unwrap();
    Some(tuning.scope(|| Plan::<[u8; N]>::copy(src, dst)).unwrap().to_string())
}

/// Checks the copy at several alignments, and that `tier` streams it from a stage with this kernel.
#[track_caller]
fn check_on<const N: usize>(tier: Tier, src: Layout, kernel: &str) {
    let dst = Layout::row_major(src.shape()).unwrap();
    if let Some(plan) = plan_of::<N>(&src, &dst, tier, "staged") {
        let chosen = plan.contains(&format!("kernel   {kernel},"));
        assert!(chosen && plan.ends_with("streamed from a stage"), "{plan}");
    }
    for seed in seeds(4) {
        check_move::<N>(&mut Rng::with_seed(seed), &src, &dst);
    }
}

/// Checks the copy at several alignments, and that it streams with this kernel and no tiles.
#[track_caller]
fn check_strided<const N: usize>(src: Layout, kernel: &str) {
    let dst = Layout::row_major(src.shape()).unwrap();
    if let Some(plan) = plan_of::<N>(&src, &dst, Tier::Avx2, "streamed") {
        assert!(plan.lines().last().unwrap().starts_with(&format!("kernel   {kernel}")), "{plan}");
    }
    for seed in seeds(4) {
        check_move::<N>(&mut Rng::with_seed(seed), &src, &dst);
    }
}

#[track_caller]
fn check<const N: usize>(src: Layout, kernel: &str) {
    check_on::<N>(Tier::Avx2, src, kernel);
}

#[test]
fn rows_that_are_whole_lines_apart_are_peeled_to_alignment() {
    check::<2>(view(&[1056, 1088], &[], &[1, 0]), "transpose");
    check::<4>(view(&[48, 5008], &s![..;-1], &[1, 0]), "transpose");
    check::<4>(view(&[7, 48, 11, 36], &[], &[2, 0, 3, 1]), "transpose");
    check::<8>(view(&[264, 320], &s![.., ..;-1], &[1, 0]), "transpose");
    check_on::<16>(Tier::Avx512, view(&[132, 140], &[], &[1, 0]), "gather");
}

#[test]
fn columns_that_are_whole_lines_apart_stream_from_registers() {
    fn check<const N: usize>(src: Layout) {
        let mut shape = src.shape().to_vec();
        let height = std::mem::replace(shape.last_mut().unwrap(), 320);
        let dst = view(&shape, &s![..., ..height], &Vec::from_iter(0..shape.len()));
        let plan = plan_of::<N>(&src, &dst, Tier::Avx2, "streamed");
        assert!(plan.as_ref().is_none_or(|plan| plan.ends_with("from registers")), "{plan:?}");
        for seed in seeds(6) {
            check_move::<N>(&mut Rng::with_seed(seed), &src, &dst);
        }
    }
    check::<1>(view(&[320, 131], &[], &[1, 0]));
    check::<2>(view(&[75, 3, 67], &s![..;-1], &[1, 2, 0]));
    check::<4>(view(&[301, 45], &s![.., ..;-1], &[1, 0]));
    check::<8>(view(&[19, 1101], &[], &[1, 0]));
    // Columns of one line.
    check::<1>(view(&[64, 1300], &[], &[1, 0]));
    check::<4>(view(&[16, 300], &[], &[1, 0]));
}

#[test]
fn streamed_tiles_may_be_tall_or_shorter_than_a_line() {
    check::<1>(view(&[2, 256, 8, 128], &s![..., ..64], &[0, 3, 2, 1]), "transpose");
    // Eight tiles of 72 rows, and one of 5.
    let src = view(&[581, 24], &[], &[1, 0]);
    let dst = view(&[24, 584], &s![.., ..581], &[0, 1]);
    for seed in seeds(8) {
        check_move::<8>(&mut Rng::with_seed(seed), &src, &dst);
    }
}

#[test]
fn overlapping_rows_of_any_size_are_planned() {
    let shape = [1usize << (usize::BITS / 3 - 1); 3];
    let far = 1usize << (usize::BITS / 3 + 6);
    let src = Layout::from_strides(shape, [far + 1, far, 64]).unwrap();
    let plan = Plan::<u8>::copy(&src, &Layout::row_major(shape).unwrap()).unwrap();
    assert!(plan.to_string().contains("kernel"));
    assert!(plan.run(&[0], &mut [0]).is_err());
}

#[test]
fn ragged_lines_are_held_from_tile_to_tile() {
    check::<1>(view(&[901, 555], &[], &[1, 0]), "transpose");
    check::<3>(view(&[401, 333], &s![..;-1], &[1, 0]), "transpose tall");
    check::<4>(view(&[41, 13, 7, 45], &s![.., .., ..;-1], &[3, 0, 2, 1]), "transpose");
    check::<8>(view(&[131, 701], &s![..;-1], &[1, 0]), "transpose");
    check::<41>(view(&[203, 77], &[], &[1, 0]), "gather");
}

#[test]
fn long_cells_share_the_lines_between_them() {
    check_strided::<1>(view(&[100_003], &[], &[0]), "runs");
    check::<4>(view(&[23, 210, 48], &[], &[1, 0, 2]), "run");
    check_strided::<1>(view(&[301, 700], &s![.., 1..518], &[0, 1]), "runs");
    check_strided::<3>(view(&[101, 700], &s![..;-1, 1..690], &[0, 1]), "runs");
}

#[test]
fn held_lines_are_converted_with_their_own_factors() {
    let src = view(&[701, 3, 97], &[], &[2, 0, 1]);
    let dst = Layout::row_major(src.shape()).unwrap();
    let scales: Vec<_> = (0..701).map(|i| f64::from(i) / 64.0).collect();
    let conversion = Conversion::affine_along(1, &scales[..], &scales[..]);
    for seed in seeds(3) {
        let rng = &mut Rng::with_seed(seed);
        for (from, to) in [(U8, F32), (F32, Bf16), (F64, U8), (U8, Complex128)] {
            check_conversion(rng, (&src, from), (&dst, to), &Conversion::plain(), None);
        }
        let factors = |index: &[usize]| (scales[index[1]], scales[index[1]]);
        check_conversion(rng, (&src, F32), (&dst, Bf16), &conversion, Some(&factors));
    }
}

#[test]
fn windows_that_stick_out_stay_inside_the_source() {
    check::<1>(view(&[30_001, 13], &[], &[1, 0]), "transpose tall");
    check::<1>(view(&[501, 602], &s![.., 1..;2], &[1, 0]), "transpose tall");
    check_on::<6>(Tier::Avx512, view(&[301, 151], &[], &[1, 0]), "transpose tall");
    check::<1>(view(&[251, 233, 11], &s![..., ..;-1], &[1, 0, 2]), "shuffle 1 to 1");
    check::<1>(view(&[151, 133, 18], &s![..., 1..;2], &[1, 0, 2]), "shuffle 2 to 1");
}

#[test]
fn columns_lower_than_a_lane() {
    check::<1>(view(&[11, 20_001], &[], &[1, 0]), "transpose wide");
    check::<1>(view(&[301, 13, 93], &[], &[0, 2, 1]), "transpose wide");
}

#[test]
fn channels_are_shuffled_in_direct_loops() {
    check::<1>(view(&[20_003, 3], &[], &[1, 0]), "shuffle 3 to 3");
    check::<2>(view(&[2, 20_003], &[], &[1, 0]), "shuffle 2 to 2");
    check::<1>(view(&[20_003, 4], &s![.., ..3], &[0, 1]), "shuffle 4 to 3");
    check::<1>(view(&[31, 1003, 3], &s![.., ..;-1], &[0, 1, 2]), "shuffle 3 to 3");
}

#[test]
fn channels_stream_from_registers() {
    check_strided::<1>(view(&[20_032, 3], &[], &[1, 0]), "shuffle 3 to 3");
    check_strided::<4>(view(&[20_032, 3], &[], &[1, 0]), "shuffle 3 to 3");
    check_strided::<1>(view(&[3, 20_003], &[], &[1, 0]), "shuffle 3 to 3");
    check_strided::<1>(view(&[20_003, 3], &s![.., ..;-1], &[0, 1]), "shuffle");
}

#[test]
fn a_fill_repeats_a_cell_of_any_size() {
    let rows = |len: usize| view(&[3, 1], &[], &[0, 1]).broadcast_to([3, len]).unwrap();
    for len in [50, 5003] {
        check_strided::<2>(rows(len), "fill");
        check_strided::<3>(rows(len), "fill");
        check_strided::<7>(rows(len), "fill");
        check_strided::<16>(rows(len), "fill");
        check_strided::<100>(rows(len), "fill");
    }
}

#[test]
fn a_repeated_value_is_converted_once() {
    let dst = Layout::row_major([300, 211]).unwrap();
    for shape in [&[][..], &[300, 1], &[211]] {
        let src = Layout::row_major(shape).unwrap();
        let plan = Plan::<u8, f32>::convert(&src, &dst, &Conversion::plain()).unwrap().to_string();
        let (first, second) = plan.split_once("then").expect(&plan);
        assert!(first.contains("convert") && !second.contains("convert"), "{plan}");
        for (from, to) in [(I64, F16), (U8, F32)] {
            let rng = &mut Rng::with_seed(0);
            check_conversion(rng, (&src, from), (&dst, to), &Conversion::plain(), None);
        }
    }
}

#[test]
fn a_large_destination_may_interleave() {
    let cases = [(&[2, 1 << 15][..], &[3, 2][..]), (&[2, 601, 128], &[384, 256, 1])];
    for (shape, strides) in cases {
        let dst = Layout::from_strides(shape, strides).unwrap();
        check_move::<1>(&mut Rng::with_seed(0), &Layout::row_major(shape).unwrap(), &dst);
    }
}
