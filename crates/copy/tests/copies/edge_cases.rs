//! Inputs that break other libraries, on every tier.

use std::mem::MaybeUninit;

use crate::support::{oracle, tunings};
use restride_copy::dtype::{Element, bf16, cast, f16};
use restride_copy::layout::{Layout, LayoutOps, RepeatOps, s};
use restride_copy::view::{SplitOps, View, ViewMut};
use restride_copy::{Conversion, CopyError, CopyFrom, InitFrom, Plan, ToVec};

type Result = std::result::Result<(), CopyError>;

fn check_cast<S: Element, D: Element>(values: &[S]) {
    let expected: Vec<D> = values.iter().map(|&value| cast(value).unwrap()).collect();
    for tuning in tunings().into_iter().step_by(4) {
        let actual: Vec<D> =
            tuning.scope(|| View::new(values, [values.len()]).unwrap().to_vec_as()).unwrap();
        let [actual, expected] = [&actual, &expected].map(|values| bytemuck::cast_slice(values));
        oracle::assert_same(D::DTYPE, actual, expected, || {
            format!("from {} with {tuning:?}", S::DTYPE)
        });
    }
}

fn check_half<H: Element>() {
    let all: Vec<H> = (0..=u16::MAX).map(bytemuck::cast).collect();
    check_cast::<H, f32>(&all);
    check_cast::<H, f64>(&all);
    check_cast::<H, i16>(&all);
    check_cast::<H, f16>(&all);
    check_cast::<H, bf16>(&all);

    // Past the largest finite value, the next step up is as long as the one below it.
    let value = |i: usize| cast::<H, f64>(all[i]).unwrap();
    let tie = |i| {
        value(i)
            + if value(i + 1).is_finite() {
                value(i + 1) - value(i)
            } else {
                value(i) - value(i - 1)
            } / 2.0
    };
    let ties: Vec<f64> = (0..all.len() - 1).filter(|&i| value(i).is_finite()).map(tie).collect();
    check_cast::<f64, H>(
        &ties.iter().flat_map(|&x| [x.next_down(), x, x.next_up()]).collect::<Vec<_>>(),
    );
    check_cast::<f32, H>(
        &ties
            .iter()
            .map(|&x| x as f32)
            .flat_map(|x| [x.next_down(), x, x.next_up()])
            .collect::<Vec<_>>(),
    );
    check_cast::<i64, H>(
        &ties
            .iter()
            .flat_map(|&x| [-1, 0, 1].map(|step| (x as i64).wrapping_add(step)))
            .collect::<Vec<_>>(),
    );
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn every_half_and_every_rounding_boundary() {
    check_half::<f16>();
    check_half::<bf16>();
}

#[test]
fn floats_saturate() {
    let edges = [
        f32::NAN,
        f32::from_bits(0x7f80_0001),
        1e30,
        -1.5,
        -0.9,
        127.9,
        255.9,
        256.0,
        -32769.0,
        65535.5,
        f32::NEG_INFINITY,
    ];
    let edges = edges.repeat(7);
    check_cast::<f32, u8>(&edges);
    check_cast::<f32, i8>(&edges);
    check_cast::<f32, u16>(&edges);
    check_cast::<f32, i16>(&edges);
    check_cast::<f32, bf16>(&edges);
}

#[test]
fn empty_scalar_broadcast_and_narrowed_copies() -> Result {
    assert_eq!(View::<u8>::new(&[], [0, 3])?.to_vec()?, []);
    assert_eq!(View::scalar(&7).to_vec_as::<f32>()?, [7.0]);
    assert_eq!(View::new(&[(); 6], [2, 3])?.transpose().to_vec()?, [(); 6]);
    assert_eq!(View::new(&[1, 2, 3], [3])?.broadcast_to([2, 3])?.to_vec()?, [1, 2, 3, 1, 2, 3]);

    let mut data = [0; 6];
    let mut middle = ViewMut::new(&mut data, [2, 3])?.slice(s![.., 1..2])?;
    middle.fill(5);
    assert!(middle.copy_from(&View::new(&[1, 2], [2])?).is_err());
    assert_eq!(data, [0, 5, 0, 0, 5, 0]);
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "Miri stops instead of failing an allocation")]
fn huge_broadcasts_are_refused_at_once() -> Result {
    for len in [1usize << (usize::BITS - 2), 1 << (usize::BITS - 4)] {
        let refused = View::scalar(&0.0).broadcast_to([len])?.to_vec();
        assert_eq!(refused, Err(CopyError::OutOfMemory { bytes: 8 * len as u128 }));
    }
    let far = Layout::new([2], [1usize << (usize::BITS - 2)], 0)?;
    assert!(matches!(
        Plan::<u32>::copy(&far, &Layout::row_major([2])?),
        Err(CopyError::TooLarge { .. })
    ));
    Ok(())
}

#[test]
fn uninitialised_destinations_come_back_initialised() -> Result {
    let (src, mut room) =
        (View::new(&[1u8, 2, 3, 4], [2, 2])?.transpose(), [MaybeUninit::<f32>::uninit(); 4]);
    let filled =
        ViewMut::new(&mut room, [2, 2])?.init_convert_from(&src, &Conversion::affine(2.0, 0.0))?;
    assert_eq!(filled.into_slice().unwrap(), [2.0, 6.0, 4.0, 8.0]);
    Ok(())
}

#[test]
fn one_part_of_a_split_copies_to_its_sibling() -> Result {
    for tuning in tunings() {
        let mut data: Vec<u8> = (0..=255).cycle().take(6000).collect();
        let (even, mut odd) = ViewMut::new(&mut data, [3000, 2])?.split_at(1, 1)?;
        tuning.scope(|| odd.copy_from(&even.view()))?;
        assert!(data.iter().enumerate().all(|(i, &byte)| byte == (i & !1) as u8));
    }
    Ok(())
}

#[test]
fn a_checked_cast_names_the_first_change_and_writes_nothing() -> Result {
    let mut data = vec![1i32; 40 * 30];
    (data[29], data[30 * 39 + 2]) = (-1, 256);
    let (src, mut out) = (View::new(&data, [40, 30])?.transpose(), vec![9u8; 1200]);
    let error =
        ViewMut::new(&mut out, [30, 40])?.convert_from(&src, &Conversion::checked()).unwrap_err();
    assert_eq!(error.to_string(), "the value 256 at index [2, 39] would change as uint8");
    let plan = Plan::convert(src.layout(), &Layout::row_major([30, 40])?, &Conversion::checked())?;
    assert_eq!((plan.run(&data, &mut out), &out), (Err(error), &vec![9; 1200]));

    fn keeps<S: Element, D: Element>(value: S) -> bool {
        let mut out = [D::default()];
        ViewMut::new(&mut out, [0; 0])
            .unwrap()
            .convert_from(&View::scalar(&value), &Conversion::checked())
            .is_ok()
    }
    assert!(keeps::<f64, f16>(f64::NAN) && keeps::<i64, f64>(1 << 60) && keeps::<f32, i8>(-0.0));
    assert!(
        !keeps::<i64, f64>(i64::MAX)
            && !keeps::<i8, u8>(-1)
            && !keeps::<f32, u8>(f32::NAN)
            && !keeps::<f64, f32>(0.1)
    );
    Ok(())
}

#[test]
fn scales_reach_a_destination_whose_axes_interleave() -> Result {
    let (layout, mut out) = (Layout::new([2, 3], [3, 2], 0)?, [0; 8]);
    let conversion = Conversion::affine_along(1, [1.0, 2.0, 3.0], [0.0]);
    ViewMut::with_layout(&mut out, layout.clone())?.convert_from(&View::scalar(&1), &conversion)?;
    assert_eq!(out, [1, 0, 2, 1, 3, 2, 0, 3]);
    let mut again = [0; 8];
    Plan::<i32>::convert(&layout, &layout, &conversion)?.run(&out, &mut again)?;
    assert_eq!(again, [1, 0, 4, 1, 9, 4, 0, 9]);
    Ok(())
}
