//! Int4, zero points, narrow scales and global scales, against their definition.

use fastrand::Rng;
use restride_tensor::copy::{Stored, Tier, Tuning};
use restride_tensor::dtype::DType;
use restride_tensor::layout::{Layout, LayoutOps};
use restride_tensor::*;

const FLOAT4: Stored = Stored::As(DType::F4E2M1FnX2);

#[derive(Clone, Copy, Debug)]
struct Case {
    stored: Stored,
    scale_dtype: DType,
    has_zero_points: bool,
    global_scale: f32,
    block: [usize; 2],
}

/// The scales, the zero points and the numbers that the values mean, one value at a time.
fn oracle(case: Case, src: &DynTensor) -> Result<[Vec<f32>; 3]> {
    let values = src.to_vec_as::<f32>()?;
    let grid = Layout::row_major([0, 1].map(|axis| src.shape()[axis].div_ceil(case.block[axis])))?;
    let owner = |at: &[usize]| at[0] / case.block[0] * grid.shape()[1] + at[1] / case.block[1];
    let owners = Vec::from_iter(src.layout().indices().map(|at| owner(&at)));
    let mut ends = vec![[0f32; 2]; grid.len()];
    for (&x, &owner) in values.iter().zip(&owners) {
        ends[owner] = [ends[owner][0].min(x), ends[owner][1].max(x)];
    }
    let format = case.stored.element().narrow_format();
    let [least, most] = if case.stored == Stored::Int4 { [-8.0, 7.0] } else { [-128.0, 127.0] };
    let least_scale = match case.scale_dtype {
        DType::F16 => 2f32.powi(-14),
        DType::F8E4M3Fn => 2f32.powi(-6),
        _ => f32::MIN_POSITIVE,
    };
    let quotients = ends.iter().map(|&[low, high]| {
        let (extent, steps) = match format {
            _ if case.has_zero_points => (high - low, most - least),
            Some(format) => (high.max(-low), format.greatest()),
            None => (high.max(-low), if most == 7.0 { 7.5 } else { most }),
        };
        let least_scale = least_scale.max(f32::MIN_POSITIVE / case.global_scale);
        (extent / (steps * case.global_scale)).max(least_scale)
    });
    let quotients = Tensor::from_vec(quotients.collect(), [grid.len()])?;
    let scales = quotients.cast_to(case.scale_dtype)?.to_vec_as::<f32>()?;
    let whole = |owner: usize| scales[owner] * case.global_scale;
    let zero_points = Vec::from_iter((0..grid.len()).map(|owner| match case.has_zero_points {
        true => (least - (ends[owner][0] / whole(owner)).round_ties_even()).min(most),
        false => 0.0,
    }));
    let back = values.iter().zip(&owners).map(|(x, &owner)| {
        let quotient = x / whole(owner);
        let zero = zero_points[owner];
        whole(owner)
            * match format {
                Some(format) => format.decode(format.encode(quotient, true)),
                None => (quotient.round_ties_even() + zero).clamp(least, most) - zero,
            }
    });
    let back = back.collect();
    Ok([scales, zero_points, back])
}

fn check(seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let types = [Stored::Int4, FLOAT4, DType::I8.into(), Stored::Int4, DType::F8E4M3Fn.into()];
    let stored = types[seed as usize % types.len()];
    let scale_dtype = [DType::F32, DType::F16, DType::Bf16, DType::F8E4M3Fn][rng.usize(..4)];
    let has_zero_points = stored.element().narrow_format().is_none() && rng.bool();
    let block = [[1, 16], [1, 32], [1, 128], [3, 5], [128, 1], [1 << 20; 2]][rng.usize(..6)];
    let rows = if seed.is_multiple_of(9) { 700 } else { rng.usize(1..20) };
    let shape = [2 * rows, [6, 50, 160, 272][rng.usize(..4)]];
    let value =
        |at: &[usize]| (rng.f32() - [0.5, 0.1, 1.0][at[0] % 3]) * [1.0, 0.0, 9.0][at[0] / 7 % 3];
    let src = Tensor::from_fn(shape, value)?.cast_to([DType::Bf16, DType::F32][rng.usize(..2)])?;
    let src = if rng.u8(..4) == 0 { src.transpose() } else { src };

    let how = Quantization::new(stored).with_block(block).with_scale_dtype(scale_dtype);
    let how = if has_zero_points { how.with_zero_points() } else { how };
    let global_scale = if rng.bool() { how.global_scale_for(&src)? } else { 1.0 };
    let how = how.with_global_scale(global_scale);
    let case = Case { stored, scale_dtype, has_zero_points, global_scale, block };
    let [scales, zero_points, back] = oracle(case, &src)?;

    let made = how.quantize(&src)?;
    let context = format!("seed {seed}: {case:?} of {:?}", src.layout());
    assert!(made.scales.to_vec_as::<f32>()? == scales, "the scales of {context}");
    let made_points = made.zero_points.as_ref().map(|all| all.to_vec_as::<f32>()).transpose()?;
    assert!(made_points == has_zero_points.then_some(zero_points), "the zero points of {context}");
    assert!(how.dequantize(&made, DType::F32)?.to_vec_as::<f32>()? == back, "{context}");
    let mut columns = DynTensor::zeros([src.shape()[1], src.shape()[0]], DType::F32)?.transpose();
    how.dequantize_into(columns.view_mut()?, &made)?;
    assert!(columns.to_vec_as::<f32>()? == back, "the columns of {context}");
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn on_every_tier() -> Result<()> {
    for tier in Tier::available() {
        let tuning = Tuning::default().with_tier(tier)?.with_bytes_per_thread(64 << 10);
        (0..120).try_for_each(|seed| tuning.scope(|| check(seed)))?;
    }
    Ok(())
}

#[test]
fn what_has_no_scale_is_refused() -> Result<()> {
    let refusal = |how: Quantization, values: [f32; 2]| {
        how.quantize(&Tensor::from_nested(values).unwrap()).unwrap_err().to_string()
    };
    let int4 = || Quantization::new(Stored::Int4);
    for (how, values, words) in [
        (int4().with_scale_dtype(DType::F16), [1e6, 0.0], "1e6 is too large for float16 scales"),
        (int4(), [f32::MAX, 0.0], "too large for float32 scales"),
        (int4().with_zero_points(), [1.0, f32::NEG_INFINITY], "index [1] is -inf"),
        (int4().with_zero_points(), [-1.0, -f32::NAN], "index [1] is NaN"),
        (int4().with_scale_dtype(DType::F8E8M0Fnu), [1.0, 0.0], "not made for int4"),
        (int4().with_global_scale(-1.0), [1.0, 0.0], "-1e0 is no global scale"),
        (Quantization::new(FLOAT4).with_zero_points(), [1.0, 0.0], "only integers"),
        (Quantization::new(DType::U8), [1.0, 0.0], "must be named as int4"),
    ] {
        let message = refusal(how, values);
        assert!(message.contains(words), "{message}");
    }
    let not_finite = int4().global_scale_for(&Tensor::from_nested([0.0, f32::NAN])?);
    assert!(not_finite.unwrap_err().to_string().contains("index [1]"));
    Ok(())
}

#[cfg(feature = "opencl")]
#[test]
fn a_device_gives_the_same_bits_or_says_that_it_cannot() -> Result<()> {
    let on_host = Tensor::from_fn([4, 64], |at| (at[0] * 37 + at[1] * at[1]) as f32 - 99.0)?;
    let src = DynTensor::from(on_host.clone()).to(&"opencl".parse()?)?;
    let nvfp4 = Quantization::new(FLOAT4).with_block([16]).with_scale_dtype(DType::F8E4M3Fn);
    let nvfp4 = nvfp4.clone().with_global_scale(nvfp4.global_scale_for(&on_host)?);
    let there_and_back = |made| nvfp4.dequantize(&made, DType::F32)?.to_vec_as::<f32>();
    assert_eq!(there_and_back(nvfp4.quantize(&src)?)?, there_and_back(nvfp4.quantize(&on_host)?)?);

    for how in [Quantization::new(Stored::Int4), Quantization::new(DType::I8).with_zero_points()] {
        assert!(how.quantize(&src).unwrap_err().to_string().contains("a device cannot"));
    }
    assert!(nvfp4.global_scale_for(&src).unwrap_err().to_string().contains("a device cannot"));
    Ok(())
}
