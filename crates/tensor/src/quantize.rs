//! Block scaling in one call, for values that need only a scale for each block.

use restride_dtype::DType;

use crate::{DynTensor, DynViewMut, Quantization, Quantized, Result, TensorOps};

fn with_block(dtype: DType, block: Option<&[usize]>) -> Quantization {
    let whole = Quantization::new(dtype);
    block.into_iter().fold(whole, Quantization::with_block)
}

/// Gives each block of `src` a scale, and stores its values divided by that. The result is the
/// values and the scales, row-major, where `src` lives.
///
/// `dtype` is a float8 type, `int8` or `float4_e2m1fn_x2`. `block` gives the last axes, and `None` is
/// the whole tensor. [`Quantization`] has the rules, and adds int4, zero points and a global scale.
///
/// ```
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, dequantize, quantize};
///
/// let weights = Tensor::from_nested([[1.0f32, -3.0, 24.0, 100.0]])?;
/// let block = Some(&[1, 2][..]);
/// let (values, scales) = quantize(&weights, DType::F4E2M1FnX2, block, DType::F8E8M0Fnu)?;
/// assert_eq!(scales.to_vec_as::<f32>()?, [0.5, 16.0]);
/// let back = dequantize(&values, &scales, DType::F32, block)?;
/// assert_eq!(back.to_vec_as::<f32>()?, [1.0, -3.0, 24.0, 96.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If a type or the block does not fit, a value is not finite, or there is not enough memory.
pub fn quantize(
    src: &impl TensorOps,
    dtype: DType,
    block: Option<&[usize]>,
    scale_dtype: DType,
) -> Result<(DynTensor, DynTensor)> {
    let made = with_block(dtype, block).with_scale_dtype(scale_dtype).quantize(src)?;
    Ok((made.values, made.scales))
}

/// Gives each block of `src` a scale, into `values` and `scales`, which give the two types.
///
/// ```
/// use restride_tensor::view::ViewMut;
/// use restride_tensor::{Tensor, quantize_into};
///
/// let mut values = [0i8; 2];
/// let mut scale = [0.0f32];
/// let weights = Tensor::from_nested([254.0f32, -2.0])?;
/// quantize_into(ViewMut::new(&mut values, [2])?, ViewMut::new(&mut scale, [1])?, &weights, None)?;
/// assert_eq!((values, scale), ([127, -1], [2.0]));
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If a type, a shape or the block does not fit, or the two are on different devices. A value that
/// is not finite is an error too, and may leave them partly written.
pub fn quantize_into<'a, 'b>(
    values: impl Into<DynViewMut<'a>>,
    scales: impl Into<DynViewMut<'b>>,
    src: &impl TensorOps,
    block: Option<&[usize]>,
) -> Result<()> {
    let parts = Quantized::new(values.into(), scales.into());
    with_block(parts.values.dtype(), block).quantize_into(parts, src)
}

/// Multiplies each value by the scale of its block, in `f32`, and rounds that once to `dtype`.
///
/// The scales may be of any float type, and may have more or fewer axes of length 1. Exponents that
/// are held as `uint8` must be reinterpreted as `float8_e8m0fnu`. [`Quantization`] has the rules.
///
/// ```
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, dequantize};
///
/// let values = Tensor::from_nested([1i8, 2, 3, 4])?;
/// let scales = Tensor::from_nested([0.5f32, 10.0])?;
/// let weights = dequantize(&values, &scales, DType::F32, Some(&[2]))?;
/// assert_eq!(weights.to_vec_as::<f32>()?, [0.5, 1.0, 30.0, 40.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If a type, the block or the scales do not fit, or there is not enough memory.
pub fn dequantize(
    values: &impl TensorOps,
    scales: &impl TensorOps,
    dtype: DType,
    block: Option<&[usize]>,
) -> Result<DynTensor> {
    let parts = Quantized::new(values.as_dyn(), scales.as_dyn());
    with_block(parts.values.dtype(), block).dequantize(&parts, dtype)
}

/// Multiplies each value by the scale of its block, into `dst`.
///
/// ```
/// use restride_tensor::view::ViewMut;
/// use restride_tensor::{Tensor, dequantize_into};
///
/// let mut weights = [0.0f32; 2];
/// let values = Tensor::from_nested([1i8, 2])?;
/// dequantize_into(ViewMut::new(&mut weights, [2])?, &values, &Tensor::scalar(0.5f32), None)?;
/// assert_eq!(weights, [0.5, 1.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// As for [`dequantize`], or if `dst` has another shape. Nothing is written then.
pub fn dequantize_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    values: &impl TensorOps,
    scales: &impl TensorOps,
    block: Option<&[usize]>,
) -> Result<()> {
    let parts = Quantized::new(values.as_dyn(), scales.as_dyn());
    with_block(parts.values.dtype(), block).dequantize_into(dst, &parts)
}
