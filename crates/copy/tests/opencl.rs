//! Both families of device kernels against the CPU's oracle.

#![cfg(feature = "opencl")]

mod support;

use fastrand::Rng;
use restride_copy::dtype::DType;
use restride_copy::layout::{Layout, LayoutOps, s};
use restride_copy::opencl::{Buffer, Device, Family, Operand, copy};
use restride_copy::{Conversion, CopyError, RawDestination, RawSource, Tuning, copy_raw};
use support::oracle::{self, Factors};
use support::{layouts, seeds};

/// Oclgrind interprets kernels, and gets small copies.
fn most() -> usize {
    if std::env::var_os("OCLGRIND_DATA_RACES").is_some() { 2500 } else { 60_000 }
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(..)).take(len).collect()
}

/// The whole destination buffer after a copy.
fn on_device(
    family: Family,
    src: (&[u8], &Layout, DType),
    dst: (&[u8], &Layout, DType),
    conversion: &Conversion,
) -> Result<Vec<u8>, CopyError> {
    let device = Device::open(0)?;
    let (from, to, mut after) =
        (Buffer::from_host(&device, src.0)?, Buffer::from_host(&device, dst.0)?, dst.0.to_vec());
    let operands = (Operand::new(&from, src.1, src.2)?, Operand::new(&to, dst.1, dst.2)?);
    Tuning::default().with_family(family).scope(|| copy(operands.0, operands.1, conversion))?;
    to.read(0, &mut after)?;
    Ok(after)
}

fn check(
    rng: &mut Rng,
    (src, from): (&Layout, DType),
    (dst, to): (&Layout, DType),
    conversion: &Conversion,
    factors: Option<Factors<'_>>,
) {
    let (source, before) =
        (noise(rng, src.span().end * from.size()), noise(rng, dst.span().end * to.size()));
    let mut expected = before.clone();
    oracle::convert((&source, src, from), (&mut expected, dst, to), factors);
    for family in [Family::Cpu, Family::Gpu] {
        let actual =
            on_device(family, (&source, src, from), (&before, dst, to), conversion).unwrap();
        oracle::assert_same(to, &actual, &expected, || {
            format!("{from} {src:?} to {to} {dst:?} on {family:?}")
        });
    }
}

const WIDTHS: [DType; 5] = [DType::U8, DType::F16, DType::F32, DType::F64, DType::Complex128];

#[test]
fn random_moves() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let ((src, dst), dtype) =
            (layouts::pair(rng, most()), WIDTHS[seed as usize % WIDTHS.len()]);
        check(rng, (&src, dtype), (&dst, dtype), &Conversion::plain(), None);
    }
}

#[test]
fn transposes_and_short_axes() {
    let (rng, side) = (&mut Rng::with_seed(0), most().isqrt());
    let rows = |shape: &[usize]| Layout::row_major(shape).unwrap();
    let matrix = rows(&[side + 3, side]).slice(s![1.., ..;-1]).unwrap().transpose();
    let image = rows(&[side, side, 3]);
    let others = [
        image.clone().permute([2, 0, 1]),
        image.clone().permute([1, 0, 2]),
        image.flip(2),
        Ok(rows(&[2; 11]).transpose()),
    ];
    let cases = WIDTHS.map(|dtype| (matrix.clone(), dtype, dtype)).into_iter().chain([(
        matrix.clone(),
        DType::F32,
        DType::Bf16,
    )]);
    for (src, from, to) in cases.chain(others.map(|src| (src.unwrap(), DType::U8, DType::U8))) {
        check(rng, (&src, from), (&rows(src.shape()), to), &Conversion::plain(), None);
    }
}

/// Each pair is another program to compile, so by default every type is only once on each side.
fn type_pairs() -> Vec<(DType, DType)> {
    let numbers = &DType::ALL[..15];
    let shifts = if std::env::var_os("RESTRIDE_TEST_ALL_PAIRS").is_some() { 1..15 } else { 7..8 };
    let pairs =
        shifts.flat_map(|shift| (0..15).map(move |i| (numbers[i], numbers[(i + shift) % 15])));
    let awkward = [
        (DType::F64, DType::F16),
        (DType::I64, DType::Bf16),
        (DType::F32, DType::U64),
        (DType::Complex128, DType::Complex64),
    ];
    pairs.chain(awkward).filter(|&(from, to)| from.can_cast(to)).collect()
}

#[test]
fn casts_have_the_hosts_bits() {
    let (rng, line) = (&mut Rng::with_seed(2), Layout::row_major([most().min(16_000)]).unwrap());
    for (from, to) in type_pairs() {
        check(rng, (&line, from), (&line, to), &Conversion::plain(), None);
    }
}

#[test]
fn scales_follow_their_axis() {
    for seed in seeds(10) {
        let rng = &mut Rng::with_seed(seed);
        let (from, to) = [(DType::U8, DType::F32), (DType::I16, DType::F64)][seed as usize % 2];
        let (src, dst) = layouts::pair(rng, most());
        let Some(axis) = rng.choice(0..dst.rank()) else { continue };
        let scales: Vec<_> = (0..dst.shape()[axis]).map(|_| rng.f64()).collect();
        let conversion = Conversion::affine_along(axis, &scales[..], [0.3]);
        check(
            rng,
            (&src, from),
            (&dst, to),
            &conversion,
            Some(&|index| (scales[index[axis]], 0.3)),
        );
    }
}

#[test]
fn checked_casts_fail_where_the_host_does() {
    let (src, dst) =
        (Layout::row_major([30, 20]).unwrap().transpose(), Layout::row_major([20, 30]).unwrap());
    let rng = &mut Rng::with_seed(3);
    for (from, to) in type_pairs().into_iter().step_by(3).chain([(DType::I64, DType::F64)]) {
        for changed in [0, 12] {
            let (mut source, mut expected) = (vec![0; 600 * from.size()], vec![7; 600 * to.size()]);
            (0..changed).for_each(|_| {
                rng.fill(&mut source[rng.clone().usize(..600) * from.size()..][..from.size()])
            });
            let actual = on_device(
                Family::Gpu,
                (&source, &src, from),
                (&expected, &dst, to),
                &Conversion::checked(),
            );
            let operands = (
                RawSource::new(source.as_ptr(), &src, from),
                RawDestination::new(expected.as_mut_ptr(), &dst, to),
            );
            // SAFETY: both buffers cover their layouts.
            match unsafe { copy_raw(operands.0, operands.1, &Conversion::checked()) } {
                Ok(()) => {
                    oracle::assert_same(to, &actual.unwrap(), &expected, || format!("from {from}"))
                }
                Err(error) => assert_eq!(actual.unwrap_err().to_string(), error.to_string()),
            }
        }
    }
}
