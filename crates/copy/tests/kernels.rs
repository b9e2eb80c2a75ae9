//! Copies of several tiles that are shaped for each kernel and each way to store. Random layouts
//! seldom have whole cache lines, or enough tiles to carry between.

#![cfg(not(miri))]

mod support;

use fastrand::Rng;
use restride_copy::dtype::DType::{Bf16, Complex128, F32, F64, U8};
use restride_copy::layout::{Layout, LayoutOps, SliceItem, s};
use restride_copy::{Conversion, Plan, Tier, Tuning};
use support::check::{check_conversion, check_move};
use support::seeds;

fn view(shape: &[usize], index: &[SliceItem], axes: &[usize]) -> Layout {
    Layout::row_major(shape).unwrap().slice(index).unwrap().permute(axes).unwrap().rebased()
}

/// Checks the copy at several alignments, and that AVX2 streams it with this kernel and stores.
#[track_caller]
fn check<const N: usize>(src: Layout, kernel: &str, stores: &str) {
    let dst = Layout::row_major(src.shape()).unwrap();
    if let Ok(tuning) = Tuning::default().with_tier(Tier::Avx2) {
        let tuning = tuning.with_stream_threshold(0).with_max_threads(1);
        let plan = tuning.scope(|| Plan::<[u8; N]>::copy(&src, &dst)).unwrap().to_string();
        let chosen = plan.contains(&format!("kernel   {kernel},"));
        assert!(chosen && plan.ends_with(&format!("stores   {stores}")), "{plan}");
    }
    for seed in seeds(6) {
        check_move::<N>(&mut Rng::with_seed(seed), &src, &dst);
    }
}

#[test]
fn whole_lines_stream_with_no_stage() {
    let direct = "direct, streaming";
    check::<2>(view(&[160, 1000], &[], &[1, 0]), "transpose", direct);
    check::<4>(view(&[48, 5000], &s![..;-1], &[1, 0]), "transpose", direct);
    check::<4>(view(&[7, 48, 11, 36], &[], &[2, 0, 3, 1]), "transpose", direct);
    check::<8>(view(&[40, 2600], &s![.., ..;-1], &[1, 0]), "transpose", direct);
    check::<16>(view(&[20, 2100], &[], &[1, 0]), "transpose", direct);
    check::<4>(view(&[23, 210, 48], &[], &[1, 0, 2]), "gather", direct);
    check::<4>(view(&[3, 10_003], &[], &[1, 0]), "shuffle", direct);
    check::<2>(view(&[20_000, 3], &[], &[1, 0]), "shuffle", direct);
}

#[test]
fn wide_cells_stream_from_wherever_their_lines_start() {
    check::<8>(view(&[131, 701], &s![..;-1], &[1, 0]), "lines", "direct, streaming");
    check::<16>(
        view(&[17, 19, 9, 37], &s![..., ..;-1], &[3, 2, 1, 0]),
        "lines",
        "direct, streaming",
    );
}

#[test]
fn overlapping_rows_of_any_size_are_planned() {
    let shape = [1 << (usize::BITS / 3 - 1); 3];
    let far = 1 << (usize::BITS / 3 + 6);
    let src = Layout::from_strides(shape, [far + 1, far, 64]).unwrap();
    let plan = Plan::<u8>::copy(&src, &Layout::row_major(shape).unwrap()).unwrap();
    assert!(plan.run(&[0], &mut [0]).is_err());
}

#[test]
fn ragged_lines_are_carried_from_tile_to_tile() {
    check::<1>(view(&[901, 555], &[], &[1, 0]), "transpose", "streaming");
    check::<3>(view(&[401, 333], &s![..;-1], &[1, 0]), "transpose", "streaming");
    check::<4>(view(&[41, 13, 7, 45], &s![.., .., ..;-1], &[3, 0, 2, 1]), "transpose", "streaming");
    check::<8>(view(&[37, 61, 3, 19], &s![..., ..;-1], &[1, 0, 3, 2]), "gather", "streaming");
    check::<41>(view(&[203, 77], &[], &[1, 0]), "gather", "streaming");
}

#[test]
fn the_last_tile_of_whole_lines_may_be_ragged() {
    check::<1>(view(&[100_003], &[], &[0]), "runs", "streaming");
}

#[test]
fn long_cells_share_the_lines_between_them() {
    check::<1>(view(&[301, 700], &s![.., 1..518], &[0, 1]), "runs", "streaming");
    check::<3>(view(&[101, 700], &s![..;-1, 1..690], &[0, 1]), "runs", "streaming");
}

#[test]
fn carried_lines_are_converted_with_their_own_factors() {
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
    check::<1>(view(&[30_001, 9], &[], &[1, 0]), "transpose", "streaming");
    check::<1>(view(&[501, 602], &s![.., 1..;2], &[1, 0]), "transpose", "streaming");
    check::<6>(view(&[301, 151], &[], &[1, 0]), "transpose", "streaming");
}

#[test]
fn columns_lower_than_a_lane() {
    check::<1>(view(&[11, 20_001], &s![.., ..;-1], &[1, 0]), "transpose", "streaming");
    check::<1>(view(&[301, 9, 53], &[], &[0, 2, 1]), "transpose", "streaming");
}

#[test]
fn pixels_are_put_in_order_as_they_are_gathered() {
    check::<1>(view(&[151, 133, 18], &s![..., 1..;2], &[1, 0, 2]), "pixels", "streaming");
    check::<2>(view(&[151, 133, 18], &s![..., 1..;2], &[1, 0, 2]), "pixels", "streaming");
    check::<4>(view(&[151, 133, 3], &s![..., ..;-1], &[1, 0, 2]), "pixels", "streaming");
    check::<1>(view(&[251, 233, 5], &s![..., ..;-1], &[1, 0, 2]), "pixels", "streaming");
}
