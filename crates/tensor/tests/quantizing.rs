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
    let (values, format) = (src.to_vec_as::<f32>()?, dtype.narrow_format());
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
    let shape = Vec::from_iter((0..rank).map(|_| 2 * rng.usize(1..side)));
    let block =
        Vec::from_iter((0..rank).map(|_| [1, 1, 3, 32, 32, 128, usize::MAX][rng.usize(..7)]));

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
