//! Every pair of types on the values where a vector loop could part from the scalar rules.

#![cfg(not(miri))]

use crate::support::oracle;
use restride_copy::dtype::{DType, Kind, Value};
use restride_copy::layout::{Layout, LayoutOps};
use restride_copy::{Conversion, CopyError, RawDestination, RawSource, Tier, Tuning, copy_raw};

/// Powers of two, the ties of each float beside them, and their neighbours, with both signs.
fn edges(dtype: DType) -> Vec<u8> {
    let mut values = Vec::new();
    for exponent in 0..64 {
        for bits in [8, 11, 24, 53, 64] {
            let half = (1u64 << exponent).unbounded_shr(bits);
            for tie in
                [(1 << exponent) + half, (1 << exponent) + 3 * half, (1 << exponent) - half / 2]
            {
                let near = [tie - 1, tie, tie + 1];
                values.extend(near.map(Value::Unsigned));
                values.extend(near.map(|near| Value::Signed((near as i64).wrapping_neg())));
            }
        }
    }
    let powers = (-152..130).map(|exponent| 2f64.powi(exponent));
    for x in powers.flat_map(|x| [x, 1.5 * x, x - 0.5]).chain([f64::INFINITY, f64::NAN, 65520.0]) {
        let near = [x.next_down(), x, x.next_up(), (x as f32).next_down().into()];
        values.extend(near.into_iter().flat_map(|x| [x, -x]).map(Value::Float));
    }
    let mut bytes = vec![0; values.len() * dtype.size()];
    values
        .into_iter()
        .enumerate()
        .for_each(|(i, value)| oracle::write(dtype, &mut bytes, i, value));
    // A signalling NaN is the bits of infinity and one more. It does not survive being a `Value`.
    if dtype.kind() == Kind::Float {
        let mut nan = vec![0; dtype.size()];
        oracle::write(dtype, &mut nan, 0, Value::Float(f64::INFINITY));
        nan[0] |= 1;
        bytes.splice(..0, nan);
    }
    bytes
}

fn pairs() -> impl Iterator<Item = (DType, DType)> {
    let numbers = || DType::ALL.iter().copied().filter(|dtype| dtype.kind() != Kind::Float4);
    let from =
        move |from: DType| numbers().filter(move |&to| from.can_cast(to)).map(move |to| (from, to));
    numbers().flat_map(from)
}

fn convert(
    tier: Tier,
    (src, layout, from): (&[u8], &Layout, DType),
    to: DType,
    conversion: &Conversion,
) -> Result<Vec<u8>, CopyError> {
    let (packed, mut out) = (Layout::row_major(layout.shape())?, vec![0; layout.len() * to.size()]);
    let dst = RawDestination::new(out.as_mut_ptr(), &packed, to);
    // SAFETY: both buffers cover their layouts.
    let copy = || unsafe { copy_raw(RawSource::new(src.as_ptr(), layout, from), dst, conversion) };
    Tuning::default().with_tier(tier)?.scope(copy).map(|()| out)
}

#[test]
fn every_pair_follows_the_rules_at_the_edges() {
    for (from, to) in pairs() {
        let src = edges(from);
        let layout = Layout::row_major([src.len() / from.size()]).unwrap();
        let mut expected = vec![0; layout.len() * to.size()];
        oracle::convert((&src, &layout, from), (&mut expected, &layout, to), None);
        for tier in Tier::available() {
            let actual = convert(tier, (&src, &layout, from), to, &Conversion::plain()).unwrap();
            oracle::assert_same(to, &actual, &expected, || format!("from {from} on {tier}"));
        }
    }
}

#[test]
fn a_checked_cast_refuses_exactly_the_values_that_change() {
    for (from, to) in pairs() {
        let src = edges(from);
        let changes = |bytes: &&[u8]| {
            let (value, mut out) = (oracle::read(from, bytes, 0), [0; 16]);
            oracle::write(to, &mut out, 0, value);
            !value.is_same(oracle::read(to, &out, 0))
        };
        let (mut changed, kept): (Vec<_>, Vec<_>) = src.chunks(from.size()).partition(changes);
        changed.sort_unstable();
        changed.dedup();
        let tiers: Vec<_> = Tier::available().collect();
        for &tier in &tiers {
            let layout = Layout::row_major([kept.len()]).unwrap().flip(0).unwrap();
            let result = convert(tier, (&kept.concat(), &layout, from), to, &Conversion::checked());
            assert!(result.is_ok(), "{from} to {to} on {tier}: {result:?}");
        }
        // Each stands alone among ones, so that nothing else can make its chunk suspect.
        let layout = Layout::row_major([40]).unwrap();
        let mut one = vec![0; from.size()];
        oracle::write(from, &mut one, 0, Value::Bool(true));
        for (number, value) in changed.into_iter().enumerate() {
            let mut src = one.repeat(40);
            src[number % 40 * from.size()..][..from.size()].copy_from_slice(value);
            let tier = tiers[number % tiers.len()];
            let result = convert(tier, (&src, &layout, from), to, &Conversion::checked());
            let is_named = matches!(&result, Err(CopyError::ValueChanged { index, .. }) if *index == [number % 40]);
            assert!(is_named, "{from} {value:?} to {to} on {tier}: {result:?}");
        }
    }
}

#[test]
fn a_repeated_source_with_more_axes_takes_one_scale() {
    let [from, to] = [&[1, 1, 5][..], &[1000, 5]].map(|shape| Layout::row_major(shape).unwrap());
    let (src, mut dst) = ([0u8, 1, 2, 3, 4], [[0f32; 5]; 1000]);
    let src = RawSource::new(src.as_ptr(), &from, DType::U8);
    let writing = RawDestination::new(dst.as_mut_ptr().cast(), &to, DType::F32);
    // SAFETY: both arrays cover their layouts.
    unsafe { copy_raw(src, writing, &Conversion::affine(2.0, 1.0)) }.unwrap();
    assert_eq!(dst, [[1.0, 3.0, 5.0, 7.0, 9.0]; 1000]);
}
