//! Every kind of device kernel against the CPU's oracle.

#![cfg(any(feature = "cuda", feature = "opencl"))]

use crate::support::device::{TestBuffer, is_interpreted};
use crate::support::oracle::{self, Factors};
use crate::support::steps::Steps;
use crate::support::{layouts, seeds};
use fastrand::Rng;
use restride_copy::dtype::DType;
use restride_copy::gpu::{Operand, copy, download, move_indexed, upload};
use restride_copy::layout::{Layout, LayoutOps, RepeatOps, s};
use restride_copy::view::View;
use restride_copy::{
    Conversion, CopyError, Direction, RawDestination, RawSource, Tuning, copy_raw, move_indexed_raw,
};

/// Runs tests on one kind of buffer with one tuning. Each random test gets this many seeds.
macro_rules! suite {
    ($name:ident, $buffer:ty, $tuning:expr, $seeds:expr, [$($test:ident),*]) => {
        mod $name {
            use super::*;
            $(#[test]
            fn $test() {
                $tuning.scope(|| super::$test::<$buffer>($seeds));
            })*
        }
    };
}

#[cfg(feature = "opencl")]
fn family(family: restride_copy::opencl::Family) -> Tuning {
    Tuning::default().with_family(family)
}

#[cfg(feature = "opencl")]
use restride_copy::opencl::{self, Family};

#[cfg(feature = "opencl")]
suite!(
    opencl_cpu,
    opencl::Buffer,
    family(Family::Cpu),
    40,
    [
        random_moves,
        transposes_and_short_axes,
        casts_have_the_hosts_bits,
        every_step_has_the_hosts_bits,
        scales_follow_their_axis,
        a_scale_for_each_row_and_a_bias_for_each_column,
        indexed_moves,
        transfers,
        many_axes
    ]
);
#[cfg(feature = "opencl")]
suite!(
    opencl_elements,
    opencl::Buffer,
    family(Family::Gpu),
    40,
    [
        random_moves,
        casts_have_the_hosts_bits,
        every_step_has_the_hosts_bits,
        checked_casts_fail_where_the_host_does,
        indexed_moves
    ]
);
#[cfg(feature = "opencl")]
suite!(
    opencl_tiles,
    opencl::Buffer,
    family(Family::Gpu).with_tile_threshold(0),
    16,
    [random_moves, transposes_and_short_axes, scales_follow_their_axis]
);
#[cfg(feature = "cuda")]
suite!(
    cuda_elements,
    restride_copy::cuda::Buffer,
    Tuning::default(),
    60,
    [
        random_moves,
        casts_have_the_hosts_bits,
        every_step_has_the_hosts_bits,
        scales_follow_their_axis,
        a_scale_for_each_row_and_a_bias_for_each_column,
        checked_casts_fail_where_the_host_does,
        indexed_moves,
        transfers,
        block_scaling_in_place,
        transfers_in_pieces
    ]
);
#[cfg(feature = "cuda")]
suite!(
    cuda_tiles,
    restride_copy::cuda::Buffer,
    Tuning::default().with_tile_threshold(0),
    80,
    [
        random_moves,
        transposes_and_short_axes,
        scales_follow_their_axis,
        every_step_has_the_hosts_bits,
        many_axes
    ]
);

fn most() -> usize {
    if is_interpreted() { 10_000 } else { 100_000 }
}

fn noise(rng: &mut Rng, layout: &Layout, dtype: DType) -> Vec<u8> {
    let mut bytes = vec![0; layout.span().end * dtype.size()];
    rng.fill(&mut bytes);
    bytes
}

fn rows(shape: &[usize]) -> Layout {
    Layout::row_major(shape).unwrap()
}

/// Mostly none, sometimes a whole number of elements, and sometimes anything.
fn skew(rng: &mut Rng, dtype: DType) -> usize {
    [0, 0, 0, rng.usize(..16) / dtype.size() * dtype.size(), rng.usize(..16)][rng.usize(..5)]
}

/// The whole destination buffer after a copy.
fn on_device<B: TestBuffer>(
    rng: &mut Rng,
    src: (&[u8], &Layout, DType),
    dst: (&[u8], &Layout, DType),
    conversion: &Conversion,
) -> Result<Vec<u8>, CopyError> {
    let [from, to] = [src, dst].map(|(bytes, _, dtype)| B::holding(bytes, skew(rng, dtype)));
    copy(Operand::new(&from, src.1, src.2)?, Operand::new(&to, dst.1, dst.2)?, conversion)?;
    Ok(to.contents())
}

fn check<B: TestBuffer>(
    rng: &mut Rng,
    (src, from): (&Layout, DType),
    (dst, to): (&Layout, DType),
    conversion: &Conversion,
    factors: Option<Factors<'_>>,
) {
    let source = noise(rng, src, from);
    let before = noise(rng, dst, to);
    let mut expected = before.clone();
    oracle::convert((&source, src, from), (&mut expected, dst, to), factors);
    let actual = on_device::<B>(rng, (&source, src, from), (&before, dst, to), conversion);
    let context = || format!("{from} {src:?} to {to} {dst:?}");
    let actual = actual.unwrap_or_else(|error| panic!("{error}: {}", context()));
    oracle::assert_same(to, &actual, &expected, context);
}

const WIDTHS: [DType; 5] = [DType::U8, DType::F16, DType::F32, DType::F64, DType::Complex128];

fn random_moves<B: TestBuffer>(count: u64) {
    for seed in seeds(count) {
        let rng = &mut Rng::with_seed(seed);
        let (src, dst) = layouts::pair(rng, most());
        let dtype = WIDTHS[seed as usize % WIDTHS.len()];
        check::<B>(rng, (&src, dtype), (&dst, dtype), &Conversion::plain(), None);
    }
}

fn transposes_and_short_axes<B: TestBuffer>(_: u64) {
    let rng = &mut Rng::with_seed(0);
    let side = most().isqrt() / 16 * 16;
    let matrix = rows(&[side + 3, side + 1]).slice(s![1.., ..;-1]).unwrap().transpose();
    let image = rows(&[side, side, 3]);
    let bytes = [
        Ok(rows(&[side, side + 16]).transpose()),
        image.clone().permute([2, 0, 1]),
        image.clone().permute([1, 0, 2]),
        image.clone().flip(2),
        rows(&[3, side, side]).permute([1, 2, 0]),
        Ok(rows(&[2; 13]).transpose()),
        rows(&[side, 1]).broadcast_to([side, side]),
    ];
    let casts = [
        (matrix.clone(), DType::F32, DType::Bf16),
        (image.flip(2).unwrap().permute([2, 0, 1]).unwrap(), DType::U8, DType::F16),
        (rows(&[side * side]), DType::F64, DType::Complex64),
    ];
    let moves = WIDTHS.map(|dtype| (matrix.clone(), dtype, dtype));
    let bytes = bytes.map(|src| (src.unwrap(), DType::U8, DType::U8));
    for (src, from, to) in moves.into_iter().chain(bytes).chain(casts) {
        check::<B>(rng, (&src, from), (&rows(src.shape()), to), &Conversion::plain(), None);
    }
}

/// More loops than one launch takes.
fn many_axes<B: TestBuffer>(_: u64) {
    if is_interpreted() {
        return eprintln!("skipped: too large to interpret");
    }
    let (src, dst) = (rows(&[2; 25]).transpose(), rows(&[2; 25]));
    let source = noise(&mut Rng::with_seed(0), &src, DType::U8);
    let from = B::holding(&source, 0);
    let to = B::holding(&source, 0);
    let [src, dst] =
        [(&from, &src), (&to, &dst)].map(|(b, l)| Operand::new(b, l, DType::U8).unwrap());
    copy(src, dst, &Conversion::plain()).unwrap();
    let reversed = |i: u32| source[i.reverse_bits() as usize >> 7];
    assert!(to.contents().into_iter().eq((0..1 << 25).map(reversed)));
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
        (DType::F32, DType::I8),
        (DType::Complex128, DType::Complex64),
        (DType::F64, DType::F8E4M3Fn),
        (DType::F32, DType::F8E8M0Fnu),
        (DType::F8E5M2, DType::F8E4M3Fnuz),
    ];
    pairs.chain(awkward).filter(|&(from, to)| from.can_cast(to)).collect()
}

fn casts_have_the_hosts_bits<B: TestBuffer>(_: u64) {
    let rng = &mut Rng::with_seed(2);
    let line = rows(&[most() / 5]);
    for (from, to) in type_pairs() {
        check::<B>(rng, (&line, from), (&line, to), &Conversion::plain(), None);
    }
}

/// Broadcast scales, rounding and saturation, between any types.
fn every_step_has_the_hosts_bits<B: TestBuffer>(count: u64) {
    for seed in seeds(count / 4).map(|seed| seed + count) {
        let rng = &mut Rng::with_seed(seed);
        let (src, dst) = layouts::pair(rng, most() / 5);
        let Steps { from, to, conversion, .. } = &Steps::random(rng, dst.shape());
        let source = noise(rng, &src, *from);
        let mut expected = noise(rng, &dst, *to);
        let actual =
            on_device::<B>(rng, (&source, &src, *from), (&expected, &dst, *to), conversion);
        let writing = RawDestination::new(expected.as_mut_ptr(), &dst, *to);
        // SAFETY: both buffers cover their layouts.
        unsafe { copy_raw(RawSource::new(source.as_ptr(), &src, *from), writing, conversion) }
            .unwrap();
        let context = || format!("seed {seed}: {from} {src:?} to {to} {dst:?}");
        let actual = actual.unwrap_or_else(|error| panic!("{error}: {}", context()));
        oracle::assert_same(*to, &actual, &expected, context);
    }
}

fn scales_follow_their_axis<B: TestBuffer>(count: u64) {
    let pairs = [(DType::U8, DType::F16), (DType::I16, DType::F64), (DType::F32, DType::U8)];
    for seed in seeds(count / 3) {
        let rng = &mut Rng::with_seed(seed);
        let (from, to) = pairs[seed as usize % pairs.len()];
        let (src, dst) = layouts::pair(rng, most());
        let Some(axis) = rng.choice(0..dst.rank()) else { continue };
        let scales: Vec<_> = (0..dst.shape()[axis]).map(|_| rng.f64()).collect();
        let conversion = Conversion::affine_along(axis, &scales[..], [0.3]);
        let factors: Factors<'_> = &|index| (scales[index[axis]], 0.3);
        check::<B>(rng, (&src, from), (&dst, to), &conversion, Some(factors));
    }
}

/// More pairs than one table holds.
fn a_scale_for_each_row_and_a_bias_for_each_column<B: TestBuffer>(_: u64) {
    let rng = &mut Rng::with_seed(0);
    let [scales, biases] = [401, 333].map(|len| Vec::from_iter((0..len).map(|_| rng.f64())));
    let views = (View::new(&scales, [401, 1]).unwrap(), View::new(&biases, [333]).unwrap());
    let conversion = Conversion::affine_broadcast(&views.0, &views.1).unwrap();
    let factors: Factors<'_> = &|index| (scales[index[0]], biases[index[1]]);
    let src = rows(&[333, 401]).transpose();
    let dst = rows(&[401, 333]).flip(0).unwrap();
    check::<B>(rng, (&src, DType::U8), (&dst, DType::F16), &conversion, Some(factors));
}

fn checked_casts_fail_where_the_host_does<B: TestBuffer>(_: u64) {
    let src = rows(&[30, 20]).transpose();
    let dst = rows(&[20, 30]);
    let rng = &mut Rng::with_seed(3);
    for (from, to) in type_pairs().into_iter().step_by(3).chain([(DType::I64, DType::F64)]) {
        for changed in [0, 12] {
            let (mut source, mut expected) = (vec![0; 600 * from.size()], vec![7; 600 * to.size()]);
            for _ in 0..changed {
                let at = rng.usize(..600) * from.size();
                rng.fill(&mut source[at..][..from.size()]);
            }
            let checked = Conversion::checked();
            let actual =
                on_device::<B>(rng, (&source, &src, from), (&expected, &dst, to), &checked);
            let reading = RawSource::new(source.as_ptr(), &src, from);
            let writing = RawDestination::new(expected.as_mut_ptr(), &dst, to);
            // SAFETY: both buffers cover their layouts.
            match unsafe { copy_raw(reading, writing, &checked) } {
                Ok(()) => {
                    oracle::assert_same(to, &actual.unwrap(), &expected, || format!("from {from}"))
                }
                Err(error) => assert_eq!(actual.unwrap_err().to_string(), error.to_string()),
            }
        }
    }
}

/// The last block is partial, and so has a launch of its own, after the others are written.
#[cfg(feature = "cuda")]
fn block_scaling_in_place<B: TestBuffer>(_: u64) {
    use restride_copy::Blocks;
    use restride_copy::gpu::{dequantize, quantize};

    let floats = [127f32, 1.0, 2.0, 127.0, -254.0];
    let buffer = B::holding(bytemuck::cast_slice(&floats), 0);
    let scales = B::holding(&[0; 12], 0);
    let blocks = Blocks::new(&[5], DType::I8, Some(&[2])).unwrap();
    let [line, grid] = [5, 3].map(|len| rows(&[len]));
    let wide = Operand::new(&buffer, &line, DType::F32).unwrap();
    let scales = Operand::new(&scales, &grid, DType::F32).unwrap();
    for offset in [0, 15] {
        let place = Layout::new([5], [1], offset).unwrap();
        let values = Operand::new(&buffer, &place, DType::I8).unwrap();
        quantize(&blocks, wide, values, scales).unwrap();
        dequantize(&blocks, values, scales, wide).unwrap();
        assert_eq!(buffer.contents(), bytemuck::cast_slice(&floats), "at {offset}");
    }
}

/// Compares with the host, on indices that repeat.
fn check_indexed<B: TestBuffer>(
    rng: &mut Rng,
    direction: Direction,
    [walked, picked]: [Layout; 2],
    axis: usize,
    dtype: DType,
) {
    let bound = picked.shape()[axis] as i64;
    let mut shape = walked.shape().to_vec();
    (0..shape.len())
        .filter(|&other| other != axis && rng.bool())
        .for_each(|other| shape[other] = 1);
    let places = layouts::arranged(rng, &shape, 0.3);
    let few = Vec::from_iter((0..places.len().div_ceil(3)).map(|_| rng.i64(-bound..bound)));
    let indices = Vec::from_iter((0..places.span().end).map(|_| few[rng.usize(..few.len())]));
    let indices = bytemuck::cast_slice(&indices);

    let (src, dst) =
        if direction == Direction::Gather { (picked, walked) } else { (walked, picked) };
    let source = noise(rng, &src, dtype);
    let mut expected = noise(rng, &dst, dtype);
    let sides =
        [(&source[..], &src, dtype), (indices, &places, DType::I64), (&expected, &dst, dtype)];
    let buffers = sides.map(|(bytes, _, dtype)| B::holding(bytes, skew(rng, dtype)));
    let [a, b, c] = [0, 1, 2].map(|i| Operand::new(&buffers[i], sides[i].1, sides[i].2).unwrap());
    move_indexed(direction, a, b, axis, c).unwrap();

    let [a, b] = [0, 1].map(|i| RawSource::new(sides[i].0.as_ptr(), sides[i].1, sides[i].2));
    let c = RawDestination::new(expected.as_mut_ptr(), &dst, dtype);
    // SAFETY: the buffers cover their layouts.
    unsafe { move_indexed_raw(direction, a, b, axis, c) }.unwrap();
    assert!(buffers[2].contents() == expected, "{direction:?} {src:?} by {places:?} to {dst:?}");
}

fn indexed_moves<B: TestBuffer>(count: u64) {
    for seed in seeds(count) {
        let rng = &mut Rng::with_seed(seed);
        let mut shape = layouts::shape(rng, most() / 20);
        let Some(axis) = rng.choice(0..shape.len()) else { continue };
        let walked = layouts::arranged(rng, &shape, 0.2);
        shape[axis] = rng.usize(1..20);
        let picked = layouts::arranged(rng, &shape, 0.2);
        let direction = [Direction::Gather, Direction::Scatter][seed as usize % 2];
        check_indexed::<B>(
            rng,
            direction,
            [walked, picked],
            axis,
            WIDTHS[seed as usize / 2 % 2 * 2],
        );
    }
    // Claims, with the lanes outside and inside, and in more than one round.
    let rng = &mut Rng::with_seed(0);
    for (walked, picked, axis) in
        [([3, 500], [3, 70], 1), ([500, 3], [70, 3], 0), ([2, 900], [2, 3 << 20], 1)]
    {
        check_indexed::<B>(
            rng,
            Direction::Scatter,
            [rows(&walked), rows(&picked)],
            axis,
            DType::U8,
        );
    }
}

/// Sends `src` into `dst` on the device, and then `src` on the device into `dst` on the host.
fn check_transfers<B: TestBuffer>(
    rng: &mut Rng,
    (src, from): (&Layout, DType),
    (dst, to): (&Layout, DType),
    conversion: &Conversion,
) {
    let source = noise(rng, src, from);
    let before = noise(rng, dst, to);
    let mut expected = before.clone();
    let mut landed = before.clone();
    let reading = B::holding(&source, 0);
    let writing = B::holding(&before, 0);
    let on_host = RawSource::new(source.as_ptr(), src, from);
    // SAFETY: the buffers cover their layouts.
    let [verdict, up, down] = unsafe {
        [
            copy_raw(on_host, RawDestination::new(expected.as_mut_ptr(), dst, to), conversion),
            upload(on_host, Operand::new(&writing, dst, to).unwrap(), conversion),
            download(
                Operand::new(&reading, src, from).unwrap(),
                RawDestination::new(landed.as_mut_ptr(), dst, to),
                conversion,
            ),
        ]
    };
    for (way, result, actual) in [("up", up, writing.contents()), ("down", down, landed)] {
        assert_eq!(format!("{result:?}"), format!("{verdict:?}"), "{way}");
        oracle::assert_same(to, &actual, &expected, || format!("{way}: {src:?} to {dst:?}"));
    }
}

fn transfers<B: TestBuffer>(count: u64) {
    for seed in seeds(count) {
        let rng = &mut Rng::with_seed(seed);
        let (src, dst) = layouts::pair(rng, most());
        let along = |axis: usize| {
            Conversion::affine_along(
                axis,
                Vec::from_iter((0..dst.shape()[axis]).map(|i| i as f64)),
                [1.0],
            )
        };
        let (from, to, conversion) = match seed % 6 {
            0 => (DType::U8, DType::F32, rng.choice(0..dst.rank()).map(along).unwrap_or_default()),
            1 => (DType::F32, DType::U8, Conversion::affine(0.5, 1.0)),
            2 => (DType::U8, DType::I8, Conversion::checked()),
            3 => (DType::U8, DType::F32, Conversion::checked()),
            4 => (DType::I64, DType::I32, Conversion::affine(0.5, 0.0)),
            _ => (DType::F32, DType::F32, Conversion::plain()),
        };
        check_transfers::<B>(rng, (&src, from), (&dst, to), &conversion);
    }
}

/// More pieces than there are stages, with a scale for each index of the axis that is cut.
#[cfg(feature = "cuda")]
fn transfers_in_pieces<B: TestBuffer>(_: u64) {
    let src = rows(&[5, 1 << 19, 2]).flip(2).unwrap().permute([0, 2, 1]).unwrap();
    let conversion = Conversion::affine_along(0, [1.0, 2.0, 3.0, 4.0, 5.0], [0.5]);
    let dst = rows(src.shape());
    check_transfers::<B>(
        &mut Rng::with_seed(0),
        (&src, DType::F64),
        (&dst, DType::F64),
        &conversion,
    );
}

#[cfg(feature = "opencl")]
#[test]
fn opencl_refuses_a_write_only_source() {
    use restride_storage::opencl::ocl::core::{MEM_WRITE_ONLY, create_buffer};
    let (dst, line) = (opencl::Buffer::holding(&[7; 4], 0), rows(&[4]));
    // SAFETY: the buffer is live, and nothing reads it.
    let src = unsafe {
        let mem = create_buffer::<_, u8>(dst.device().context(), MEM_WRITE_ONLY, 4, None).unwrap();
        opencl::Buffer::from_raw_mem(mem.as_ptr(), 0, true, ()).unwrap()
    };
    let [from, to] = [&src, &dst].map(|buffer| Operand::new(buffer, &line, DType::U8).unwrap());
    let refusal = copy(from, to, &Conversion::plain());
    assert_eq!((refusal, dst.contents()), (Err(opencl::OpenClError::WriteOnly.into()), vec![7; 4]));
}
