//! Block scaling, on the host and on each device, against its definition.

use fastrand::Rng;
use restride_tensor::copy::{Tier, Tuning};
use restride_tensor::dtype::{DType, Kind};
use restride_tensor::layout::{Layout, LayoutOps, s};
use restride_tensor::*;

const STORED: [DType; 6] = [
    DType::F8E4M3Fn,
    DType::F4E2M1FnX2,
    DType::I8,
    DType::F8E5M2,
    DType::F8E4M3Fnuz,
    DType::F8E5M2Fnuz,
];

/// The scales, the stored bytes, and the values that those give back, one value at a time.
fn oracle(
    src: &DynTensor,
    dtype: DType,
    block: &[usize],
    scale_dtype: DType,
) -> Result<(Vec<f32>, Vec<u8>, Vec<f32>)> {
    let values = src.to_vec_as::<f32>()?;
    let format = dtype.narrow_format();
    let grid = Layout::row_major(Vec::from_iter(
        src.shape().iter().zip(block).map(|(a, &b)| a.div_ceil(b)),
    ))?;
    let owner = |index: &[usize]| {
        grid.offset_of(Vec::from_iter(index.iter().zip(block).map(|(i, b)| i / b)))
    };
    let owners =
        src.layout().indices().map(|index| owner(&index)).collect::<Result<Vec<_>, _>>()?;
    let mut scales = vec![0f32; grid.len()];
    values.iter().zip(&owners).for_each(|(x, &owner)| scales[owner] = scales[owner].max(x.abs()));
    let greatest = format.map_or(127.0, |format| format.greatest());
    let power = |x: f32| f64::from(x).log2().floor();
    for scale in &mut scales {
        *scale = match scale_dtype {
            DType::F32 => (*scale / greatest).max(f32::MIN_POSITIVE),
            _ => 2f64.powi((power(*scale) - power(greatest)).max(-127.0) as i32) as f32,
        };
    }
    let encode =
        |x: f32| format.map_or(x.round_ties_even() as i8 as u8, |format| format.encode(x, true));
    let decode = |code: u8| format.map_or((code as i8).into(), |format| format.decode(code));
    let mut codes =
        Vec::from_iter(values.iter().zip(&owners).map(|(x, &owner)| encode(x / scales[owner])));
    let back =
        codes.iter().zip(&owners).map(|(&code, &owner)| decode(code) * scales[owner]).collect();
    if dtype.kind() == Kind::Float4 {
        codes = codes.chunks(2).map(|pair| pair[0] | pair[1] << 4).collect();
    }
    Ok((scales, codes, back))
}

fn check(seed: u64, most: usize, device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let dtype = STORED[seed as usize % STORED.len()];
    let scale_dtype = if rng.bool() { DType::F32 } else { DType::F8E8M0Fnu };
    let [wide, result] =
        [(); 2].map(|()| [DType::Bf16, DType::F32, DType::F16, DType::F64][rng.usize(..4)]);
    let rank = rng.usize(1..4);
    let side = (most as f64).powf(1.0 / rank as f64) as usize;
    let mut shape = Vec::from_iter((0..rank).map(|_| 2 * rng.usize(1..side)));
    let mut block =
        Vec::from_iter((0..rank).map(|_| [1, 1, 3, 32, 32, 128, usize::MAX][rng.usize(..7)]));
    // As weights have them, rows and blocks of whole vectors.
    if seed / 6 % 4 == 3 {
        shape[rank - 1] = shape[rank - 1].next_multiple_of(32).max(128);
        block[rank - 1] = [32, 96, 128, 200_000, usize::MAX][rng.usize(..5)];
    }

    // Rows of zeros, of subnormals and of ordinary values.
    let value =
        |index: &[usize]| (rng.f32() - 0.5) * [1.0, 900.0, 0.0, 1e-39, 0.01][index[0] / 32 % 5];
    let on_host = Tensor::from_fn(&shape, value)?.cast_to(wide)?;
    let turned = |tensor: DynTensor| match seed / 6 % 4 {
        0 => Ok(tensor.transpose()),
        1 => tensor.slice(s![..., ..;-1]),
        _ => Ok(tensor),
    };
    let src = turned(on_host.to(device)?)?;
    let (scales, codes, back) = oracle(&turned(on_host)?, dtype, &block, scale_dtype)?;

    let context =
        format!("seed {seed}: {wide} {:?} to {dtype} in {block:?}, then {result}", src.layout());
    let made = quantize(&src, dtype, Some(&block), scale_dtype)?;
    assert!(made.0.device() == *device && made.1.dtype() == scale_dtype);
    assert!(made.1.to_vec_as::<f32>()? == scales, "the scales of {context}");
    assert!(
        made.0.clone().reinterpret(DType::U8)?.to_vec_as::<u8>()? == codes,
        "the values of {context}"
    );
    let expected = Tensor::from_vec(back, src.shape())?.cast_to(result)?.to_vec_as::<f64>()?;
    let actual = dequantize(&made.0, &made.1, result, Some(&block))?;
    assert!(actual.to_vec_as::<f64>()? == expected, "the way back of {context}");
    let mut columns = actual.transpose().to_tensor()?.transpose();
    columns.view_mut()?.fill(0)?;
    dequantize_into(columns.view_mut()?, &made.0, &made.1, Some(&block))?;
    assert!(columns.to_vec_as::<f64>()? == expected, "the way back into columns of {context}");
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn on_every_tier() -> Result<()> {
    for tier in Tier::available() {
        for seed in 0..150 {
            let tuning = Tuning::default().with_tier(tier)?.with_bytes_per_thread(64 << 10);
            tuning.scope(|| {
                check(seed, if seed % 7 == 0 { 300_000 } else { 10_000 }, &Device::Cpu)
            })?;
        }
    }
    Ok(())
}

/// Every code, by scales of every size, in and past the cache, and at every alignment.
#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn any_code_takes_any_scale() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    let odd = [0.0, -0.0, f32::INFINITY, f32::from_bits(0x7fff_ffff), 1e-30, 9.9e29, 1e-45];
    let scales =
        Vec::from_iter(odd.into_iter().chain((0..300).map(|_| f32::from_bits(rng.u32(..)))));
    let by_row = Tensor::from_slice(&scales, [scales.len(), 1])?;
    let bytes = Tensor::from_fn([scales.len(), 256], |index| index[1] as u8)?;
    let same = |(a, b): (&f32, f32)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    for &dtype in DType::ALL {
        let Some(format) = dtype.narrow_format().filter(|format| format.mantissa_bits() > 0) else {
            continue;
        };
        let pairs = (0..=255).flat_map(|pair| [pair & 15, pair >> 4]);
        let codes =
            if dtype.kind() == Kind::Float4 { pairs.collect() } else { Vec::from_iter(0..=255) };
        let shape = [scales.len(), codes.len()];
        let exact = Tensor::from_fn(shape, |at| format.decode(codes[at[1]]) * scales[at[0]])?;
        let values = DynTensor::from(bytes.clone()).reinterpret(dtype)?;
        for (wide, threshold) in [DType::Bf16, DType::F16, DType::F32]
            .into_iter()
            .flat_map(|wide| [(wide, 0), (wide, usize::MAX)])
        {
            let mut out = DynTensor::zeros([shape[0], shape[1] + 1], wide)?.slice(s![.., 1..])?;
            let dst = out.view_mut()?;
            let tuning = Tuning::default().with_stream_threshold(threshold);
            tuning.scope(|| dequantize_into(dst, &values, &by_row, Some(&shape[1..])))?;
            let expected = exact.cast_to(wide)?.to_vec_as::<f32>()?;
            assert!(expected.iter().zip(out.to_vec_as::<f32>()?).all(same), "{dtype} to {wide}");
        }
    }
    Ok(())
}

/// Every `bf16` that a block's greatest leaves room for, so both sides of every tie.
#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn microscaling_rounds_every_value_once() -> Result<()> {
    for greatest in [0x7f7f_usize, 0x40ff, 0x0380, 0x0300, 0x02ff, 0x0200, 0x0101] {
        let bits = |at: &[usize]| match at[1] % 32 {
            0 => greatest as u16,
            place => ((at[1] / 32 * 31 + place).min(greatest) | at[0] << 15) as u16,
        };
        let src = Tensor::from_fn([2, greatest.div_ceil(31) * 32], |at| {
            dtype::bf16::from_bits(bits(at))
        })?;
        for stored in [DType::F4E2M1FnX2, DType::F8E4M3Fn] {
            let codes = oracle(&src.clone().into(), stored, &[1, 32], DType::F8E8M0Fnu)?.1;
            let made = quantize(&src, stored, Some(&[32]), DType::F8E8M0Fnu)?.0;
            assert!(
                made.reinterpret(DType::U8)?.to_vec_as::<u8>()? == codes,
                "{stored} to {greatest:x}"
            );
        }
    }
    Ok(())
}

/// More values than a box holds, in blocks that are larger than one too.
#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn long_blocks_span_boxes() -> Result<()> {
    let weights = Tensor::from_fn([3, 416_000], |at| ((at[1] % 7) * (1 + at[1] / 160_000)) as f32)?;
    let block = Some(&[2, 160_000][..]);
    let (values, scales) = quantize(&weights, DType::F8E4M3Fn, block, DType::F8E8M0Fnu)?;
    assert_eq!(scales.to_vec_as::<f32>()?, [1.0, 2.0, 4.0, 1.0, 2.0, 4.0].map(|x| x / 64.0));
    let back = dequantize(&values, &scales, DType::F32, block)?;
    assert!(back.to_vec_as::<f32>()? == weights.to_vec()?);
    Ok(())
}

#[cfg(feature = "opencl")]
#[test]
fn on_opencl() -> Result<()> {
    let families = [copy::opencl::Family::Cpu, copy::opencl::Family::Gpu].into_iter().cycle();
    (0..7).zip(families).try_for_each(|(seed, family)| {
        Tuning::default().with_family(family).scope(|| check(seed, 2000, &"opencl".parse()?))
    })
}

#[cfg(feature = "cuda")]
#[test]
fn on_cuda() -> Result<()> {
    (7..14).try_for_each(|seed| check(seed, 2000, &"cuda".parse()?))
}

#[test]
fn refusals_name_what_is_wrong() -> Result<()> {
    let mut src = Tensor::<f32>::zeros([130, 70])?;
    let block = Some(&[128, 64][..]);
    let (values, scales) = quantize(&src, DType::F8E4M3Fn, block, DType::F32)?;
    assert_eq!(scales.to_vec_as::<f32>()?, [f32::MIN_POSITIVE; 4]);

    src[[129, 3]] = f32::NAN;
    let refusals = [
        (quantize(&src, DType::I8, block, DType::F32).map(drop), "[129, 3]"),
        (
            quantize(&src.view().slice(s![..2, ..7])?, DType::F4E2M1FnX2, None, DType::F32)
                .map(drop),
            "7",
        ),
        (quantize(&src, DType::F16, None, DType::F32).map(drop), "float16"),
        (quantize(&src, DType::I8, Some(&[0]), DType::F32).map(drop), "[0]"),
        (dequantize(&values, &scales, DType::F32, Some(&[64, 64])).map(drop), "[3, 2]"),
    ];
    for (result, named) in refusals {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(named), "{message}");
    }
    Ok(())
}

fn devices() -> Result<Vec<Device>> {
    Ok(vec![
        Device::Cpu,
        #[cfg(feature = "opencl")]
        "opencl".parse()?,
        #[cfg(feature = "cuda")]
        "cuda".parse()?,
    ])
}

#[test]
fn integer_scales_are_refused() -> Result<()> {
    for device in devices()? {
        let values = DynTensor::from(Tensor::from_nested([3i8, -4])?).to(&device)?;
        let exponent = DynTensor::from(Tensor::from_nested([128u8])?).to(&device)?;
        for dtype in [DType::U8, DType::I8, DType::I32, DType::Bool] {
            let refusal = dequantize(&values, &exponent.cast_to(dtype)?, DType::F32, None);
            let message = refusal.unwrap_err().to_string();
            assert!(message.contains(&format!("not {dtype}: view")), "{message}");
            assert!(message.contains("as float8_e8m0fnu"), "{message}");
        }
        let scale = exponent.reinterpret(DType::F8E8M0Fnu)?;
        assert_eq!(dequantize(&values, &scale, DType::F32, None)?.to_vec_as::<f32>()?, [6.0, -8.0]);
    }
    Ok(())
}

#[test]
fn dequantizing_into_integers_rounds_once() -> Result<()> {
    for device in devices()? {
        let values = DynTensor::from(Tensor::from_nested([127i8, -1])?).to(&device)?;
        let by = |scale: f32, dtype| {
            dequantize(&values, &Tensor::from_nested([scale])?, dtype, None)?.to_vec_as::<i64>()
        };
        assert_eq!(by(16_777_215.0, DType::I32)?, [127 * 16_777_215, -16_777_215]);
        assert_eq!(by(0.75, DType::I16)?, [95, -1]);
    }
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn the_greatest_floats_come_back_finite() -> Result<()> {
    let src = Tensor::from_fn([128], |at| [f32::MAX, f32::MIN][at[0] % 2])?;
    let check = |dtype, device: &Device| -> Result<()> {
        for scale_dtype in [DType::F32, DType::F8E8M0Fnu] {
            let src = DynTensor::from(src.clone()).to(device)?;
            let (values, scales) = quantize(&src, dtype, None, scale_dtype)?;
            let back = dequantize(&values, &scales, DType::F32, None)?.to_vec_as::<f32>()?;
            let is_near = |x: &f32| (0.7 * f32::MAX..=f32::MAX).contains(&x.abs());
            assert!(back.iter().all(is_near), "{dtype} by {scale_dtype}: {:?}", &back[..2]);
        }
        Ok(())
    };
    for tier in Tier::available() {
        for dtype in STORED.into_iter().chain([DType::F8E3M4, DType::F8E4M3B11Fnuz]) {
            Tuning::default().with_tier(tier)?.scope(|| check(dtype, &Device::Cpu))?;
        }
    }
    devices()?.iter().try_for_each(|device| check(DType::I8, device))
}

/// MXINT8 would hold these same elements, under a scale of 1.
#[test]
fn int8_elements_are_plain_integers() -> Result<()> {
    let src = Tensor::from_nested([1.0f32, -1.5, 1.0 / 64.0])?;
    let (values, scales) = quantize(&src, DType::I8, None, DType::F8E8M0Fnu)?;
    assert_eq!(values.to_vec_as::<i8>()?, [64, -96, 1]);
    assert_eq!(scales.to_vec_as::<f32>()?, [1.0 / 64.0]);
    Ok(())
}
