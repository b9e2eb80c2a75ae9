//! Copies whose element size is a run-time value.

use std::mem::MaybeUninit;

use crate::support::check::noise;
use crate::support::{oracle, seeds};
use fastrand::Rng;
use restride_copy::layout::{Layout, LayoutOps, s};
use restride_copy::{BytePlan, copy_bytes};

#[test]
fn any_size_moves_as_the_oracle_does() {
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(1..=20);
        let most = if cfg!(miri) { 5 } else { 60 };
        let shape = [(); 3].map(|()| rng.usize(1..most));
        let from = Layout::row_major(shape).unwrap().flip(1).unwrap().permute([2, 0, 1]).unwrap();
        let to = Layout::row_major(from.shape()).unwrap();
        let src = noise(rng, from.len() * size + 1);
        let src = &src[rng.usize(..2)..];
        let mut expected = vec![0; to.len() * size];
        oracle::copy(size, (src, &from), (&mut expected, &to));

        let mut out = vec![MaybeUninit::uninit(); expected.len()];
        assert_eq!(copy_bytes(src, &from, &mut out, &to, size).unwrap().unwrap(), expected);
        let mut out = vec![0; expected.len()];
        BytePlan::new(&from, &to, size).unwrap().run(src, &mut out).unwrap();
        assert_eq!(out, expected);
    }
}

#[test]
fn only_bytes_that_are_all_written_are_given_back() {
    let line = Layout::row_major([4]).unwrap();
    let from = Layout::row_major([2]).unwrap();
    let mut out = *b"........";
    let with_gaps = line.clone().slice(s![..;2]).unwrap();
    assert_eq!(copy_bytes(b"abcd", &from, &mut out, &with_gaps, 2), Ok(None));
    assert_eq!(&out, b"ab..cd..");
    let backwards = line.slice(s![2..0;-1]).unwrap();
    assert_eq!(copy_bytes(b"wxyz", &from, &mut out, &backwards, 2).unwrap().unwrap(), b"yzwx");
    assert_eq!(copy_bytes(b"", &from, &mut out, &from, 0).unwrap().unwrap(), b"");
}

#[test]
fn a_short_slice_or_a_repeated_element_is_refused() {
    let pair = Layout::row_major([2]).unwrap();
    let mut out = [7; 6];
    let plan = BytePlan::new(&pair, &pair, 3).unwrap();
    assert!(plan.run(&[0; 5], &mut out).is_err() && plan.run(&[0; 6], &mut out[1..]).is_err());
    assert!(copy_bytes(&[0; 5], &pair, &mut out, &pair, 3).is_err());
    assert!(copy_bytes(&[0; 6], &pair, &mut out, &pair, usize::MAX).is_err());
    assert!(copy_bytes(&[0; 6], &pair, &mut out, &Layout::new([2], [0], 0).unwrap(), 3).is_err());
    assert_eq!(out, [7; 6]);
}
