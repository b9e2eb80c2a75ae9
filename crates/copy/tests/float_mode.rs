//! Conversions on threads that flush subnormals or round another way.
//!
//! This is the only test in its process, so the pool and any OpenCL driver start their threads from
//! one that is not in the default mode.

#![cfg(all(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"), not(miri)))]

mod support;

use std::arch::asm;
use std::hint::black_box;

use restride_copy::dtype::float8::{F8E4M3Fn, F8E8M0Fnu};
use restride_copy::dtype::{Bool, DType, Element, f16};
use restride_copy::layout::Layout;
use restride_copy::{
    Blocks, Conversion, RawDestination, RawSource, Tier, Tuning, dequantize_raw, quantize_raw,
    with_default_float_mode,
};
use support::engines::{Engine, engines};

#[cfg(not(target_arch = "aarch64"))]
mod mode {
    use super::asm;

    pub const DEFAULT: u32 = 0x1f80;
    /// Flushing and rounding up, flushing alone, rounding down, and rounding toward zero.
    pub const OTHERS: [u32; 4] = [0xdfc0, 0x9fc0, 0x3f80, 0x7f80];

    pub fn get() -> u32 {
        let mut mode = 0u32;
        // SAFETY: the instruction writes only the local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode) };
        mode & !0x3f
    }

    /// The x87 unit gets the same rounding, as from C's `fesetround`.
    pub fn set(mode: u32) {
        let mut x87 = 0u16;
        // SAFETY: no reserved bit is set, and the test does no float arithmetic in another mode.
        unsafe {
            asm!("ldmxcsr [{}]", in(reg) &raw const mode);
            asm!("fnstcw [{}]", in(reg) &raw mut x87);
            x87 = x87 & !0xc00 | (mode >> 3 & 0xc00) as u16;
            asm!("fldcw [{}]", in(reg) &raw const x87);
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    use super::asm;

    pub const DEFAULT: u32 = 0;
    /// Flushing and rounding up, flushing alone, rounding down, and rounding toward zero.
    pub const OTHERS: [u32; 4] = [5 << 22, 4 << 22, 2 << 22, 3 << 22];

    pub fn get() -> u32 {
        let mode: u64;
        // SAFETY: any thread may read FPCR.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode) };
        mode as u32
    }

    pub fn set(mode: u32) {
        // SAFETY: no reserved bit is set, and the test does no float arithmetic in another mode.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(mode)) };
    }
}

/// The bytes of each result, or its error, under a name.
type Results = Vec<(String, Result<Vec<u8>, String>)>;

struct Inputs {
    doubles: Vec<f64>,
    /// Blocks of 32: zeros, subnormals, and ordinary values.
    singles: Vec<f32>,
    integers: Vec<i64>,
}

impl Inputs {
    fn new() -> Self {
        let value = |i: usize| (i as f64 - 500.3) / 7.0 * [0.0, 1e-41, 1.0, 1e-7][i / 32 % 4];
        let doubles = Vec::from_iter((0..1024).map(value));
        let singles = doubles.iter().map(|&x| x as f32).collect();
        let integers = (-50..50).map(|i| i * 123_456_789_012_345_677).collect();
        Self { doubles, singles, integers }
    }
}

fn convert<S: Element, D: Element>(
    results: &mut Results,
    engine: &Engine,
    src: &[S],
    conversion: &Conversion,
) {
    let name = format!("{} to {} on {engine}", S::DTYPE, D::DTYPE);
    let result = engine.convert::<S, D>(src, conversion);
    let bytes = result.map(|values| bytemuck::pod_collect_to_vec(&values));
    results.push((name, bytes.map_err(|error| with_default_float_mode(|| error.to_string()))));
}

fn conversions(results: &mut Results, engine: &Engine, inputs: &Inputs) {
    let Inputs { doubles, singles, integers } = inputs;
    let plain = &Conversion::plain();
    convert::<_, f32>(results, engine, doubles, plain);
    convert::<_, f32>(results, engine, &doubles[60..66], plain);
    convert::<_, f32>(results, engine, integers, plain);
    convert::<_, f64>(results, engine, singles, plain);
    convert::<_, f16>(results, engine, singles, plain);
    convert::<_, Bool>(results, engine, singles, plain);
    convert::<_, F8E4M3Fn>(results, engine, singles, plain);
    convert::<_, F8E8M0Fnu>(results, engine, singles, plain);
    convert::<_, f32>(results, engine, singles, &Conversion::affine(1e-40, 1e-42));
    convert::<_, i8>(results, engine, singles, &Conversion::affine(0.7, 0.1));
    convert::<_, i64>(results, engine, integers, &Conversion::affine(1e-310, 0.0));
    convert::<_, f16>(results, engine, &singles[..64], &Conversion::checked());
}

/// The stored values, the scales, and what those give back.
fn block_scaling(src: &[f32], stored: DType, scale_dtype: DType) -> Vec<u8> {
    let blocks = Blocks::new(&[src.len()], stored, Some(&[32])).unwrap();
    let [line, grid] = [src.len(), src.len() / 32].map(|len| Layout::row_major([len]).unwrap());
    let sides = [(&line, stored), (&grid, scale_dtype), (&line, DType::F32)];
    let mut buffers = sides.map(|(layout, dtype)| vec![0u8; layout.len() * dtype.size()]);
    let bases = buffers.each_mut().map(|buffer| buffer.as_mut_ptr());
    let reading = |i: usize| RawSource::new(bases[i], sides[i].0, sides[i].1);
    let writing = |i: usize| RawDestination::new(bases[i], sides[i].0, sides[i].1);
    let src = RawSource::new(src.as_ptr().cast(), &line, DType::F32);
    // SAFETY: the buffers are apart, and cover their layouts.
    unsafe {
        quantize_raw(&blocks, src, writing(0), writing(1), None).unwrap();
        dequantize_raw(&blocks, reading(0), reading(1), None, writing(2)).unwrap();
    }
    buffers.concat()
}

#[cfg(feature = "opencl")]
fn block_scaling_on_opencl(src: &[f32], stored: DType, scale_dtype: DType) -> Vec<u8> {
    use restride_copy::gpu::{Operand, dequantize, quantize};
    use restride_copy::opencl::Buffer;
    use support::device::TestBuffer;

    let blocks = Blocks::new(&[src.len()], stored, Some(&[32])).unwrap();
    let [line, grid] = [src.len(), src.len() / 32].map(|len| Layout::row_major([len]).unwrap());
    let sides = [(&line, stored), (&grid, scale_dtype), (&line, DType::F32)];
    let buffers = sides.map(|_| Buffer::holding(bytemuck::cast_slice(src), 0));
    let [values, scales, floats] =
        [0, 1, 2].map(|i| Operand::new(&buffers[i], sides[i].0, sides[i].1).unwrap());
    quantize(&blocks, floats, values, scales).unwrap();
    dequantize(&blocks, values, scales, floats).unwrap();
    buffers.map(|buffer| buffer.contents()).concat()
}

fn everything(inputs: &Inputs) -> Results {
    let mut results = Results::new();
    // The CUDA test driver runs kernels on the calling thread, and so in its mode.
    for engine in engines().iter().filter(|engine| engine.to_string() != "CUDA") {
        conversions(&mut results, engine, inputs);
    }
    for (stored, scales) in [(DType::F8E4M3Fn, DType::F8E8M0Fnu), (DType::I8, DType::F32)] {
        for tier in Tier::available() {
            let tuning = Tuning::default().with_tier(tier).unwrap();
            let bytes = tuning.scope(|| block_scaling(&inputs.singles, stored, scales));
            results.push((format!("{stored} blocks on {tier}"), Ok(bytes)));
        }
        #[cfg(feature = "opencl")]
        results.push((
            format!("{stored} blocks on OpenCL"),
            Ok(block_scaling_on_opencl(&inputs.singles, stored, scales)),
        ));
    }
    results
}

/// The same data many times over must give the same result each time, whichever thread took it.
#[cfg(feature = "rayon")]
fn helpers_agree_with_the_caller(inputs: &Inputs) {
    use restride_copy::ToVec;
    use restride_copy::view::View;

    let doubles = inputs.doubles.repeat(2000);
    let singles = inputs.singles.repeat(2000);
    let work = || {
        let narrowed = View::new(&doubles, [doubles.len()]).unwrap().to_vec_as::<f32>().unwrap();
        let bits: Vec<u32> = bytemuck::cast_vec(narrowed);
        (bits, block_scaling(&singles, DType::F8E4M3Fn, DType::F8E8M0Fnu))
    };
    let alone = Tuning::default().with_max_threads(1).scope(work);
    let pool = std::sync::Arc::new(rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    let own = mode::get();
    pool.broadcast(|_| mode::set(own));
    let shared = Tuning::default().with_bytes_per_thread(64 << 10);
    assert!((0..3).all(|_| shared.scope_in(pool.clone(), work) == alone));
    assert_eq!(pool.broadcast(|_| mode::get()), [own; 3]);
}

#[test]
fn every_mode_gives_the_same_bits_and_is_left_as_it_was() {
    let inputs = black_box(Inputs::new());
    let in_other_modes = mode::OTHERS.map(|other| {
        mode::set(other);
        let results = everything(&inputs);
        #[cfg(feature = "rayon")]
        helpers_agree_with_the_caller(&inputs);
        assert_eq!(with_default_float_mode(mode::get), mode::DEFAULT);
        assert_eq!(mode::get(), other);
        mode::set(mode::DEFAULT);
        results
    });
    let expected = everything(&inputs);
    for (results, other) in in_other_modes.iter().zip(mode::OTHERS) {
        for (actual, expected) in results.iter().zip(&expected) {
            assert!(actual == expected, "{} differs in mode {other:#x}", expected.0);
        }
    }

    // A driver's threads keep the mode that they started in, so compare them with the host too.
    for engine in engines() {
        let narrowed = engine.convert::<_, f32>(&inputs.doubles, &Conversion::plain());
        assert_eq!(narrowed.as_ref(), Ok(&inputs.singles), "{engine}");
    }

    #[cfg(panic = "unwind")]
    {
        mode::set(mode::OTHERS[0]);
        let unwind = || with_default_float_mode(|| std::panic::resume_unwind(Box::new(())));
        let _: Result<(), _> = std::panic::catch_unwind(unwind);
        let after = mode::get();
        mode::set(mode::DEFAULT);
        assert_eq!(after, mode::OTHERS[0]);
    }
}
