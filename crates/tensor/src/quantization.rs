//! Block scaling with all its options: the type of the values, zero points and a global scale.

use restride_copy::{Blocks, CopyError, Stored, dequantize_raw, global_scale_raw, quantize_raw};
use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps};

use crate::dyn_view::Side;
use crate::error::check_shape;
use crate::placement::on_device_of;
use crate::{DynTensor, DynView, DynViewMut, Error, Result, TensorOps};

/// A way to store a tensor as narrow values, with a scale for each block of them.
///
/// A stored value means `(value - zero point) * (scale * global scale)`, in `f32`. Quantising divides
/// by that whole scale, rounds to nearest even, adds the zero point, and saturates.
///
/// A scale is its block's greatest magnitude over the stored type's: 127 for `int8`, and 7.5 for int4.
/// With zero points, it is the block's range, widened to include 0, over 255 or 15. It is rounded to
/// its type, and is at least that type's least normal number. A `float8_e8m0fnu` scale is the ratio of
/// the two powers of two, as in OCP microscaling. Every stored value means a finite `f32`.
///
/// ```
/// use restride_tensor::copy::Stored;
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Quantization, Tensor};
///
/// let weights = Tensor::from_nested([[-1.0f32, 0.5, 2.0, 6.5]])?;
/// let int4 = Quantization::new(Stored::Int4).with_block([4]).with_zero_points();
/// let stored = int4.quantize(&weights)?;
/// assert_eq!(stored.values.to_vec_as::<u8>()?, [0x30, 0xf6]);
/// assert_eq!(int4.dequantize(&stored, DType::F32)?.to_vec_as::<f32>()?, [-1.0, 0.5, 2.0, 6.5]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    values: Stored,
    block: Option<Vec<usize>>,
    scale_dtype: DType,
    has_zero_points: bool,
    global_scale: f32,
}

/// The parts of a quantised tensor, which are tensors or views.
#[derive(Clone, Debug)]
pub struct Quantized<T = DynTensor> {
    /// The narrow values. For 4-bit ones, the last axis has half its length.
    pub values: T,
    /// A float for each block.
    pub scales: T,
    /// An `int8` for each block: the stored value that means 0.
    pub zero_points: Option<T>,
}

impl<T> Quantized<T> {
    /// Values and scales that have no zero points.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Quantization, Quantized, Tensor};
    ///
    /// let parts = Quantized::new(Tensor::from_nested([2i8, 4])?.into(), Tensor::scalar(0.5f32).into());
    /// let back = Quantization::new(DType::I8).dequantize::<DynTensor>(&parts, DType::F32)?;
    /// assert_eq!(back.to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn new(values: T, scales: T) -> Self {
        Self { values, scales, zero_points: None }
    }
}

impl Quantization {
    /// Stores values as a [type](Stored), with one `float32` scale for the whole tensor.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let stored = Quantization::new(DType::I8).quantize(&Tensor::from_nested([254.0f32, -2.0])?)?;
    /// assert_eq!(stored.values.to_vec_as::<i8>()?, [127, -1]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn new(values: impl Into<Stored>) -> Self {
        Self {
            values: values.into(),
            block: None,
            scale_dtype: DType::F32,
            has_zero_points: false,
            global_scale: 1.0,
        }
    }

    /// Gives a scale to each block of this shape, along the last axes. Last blocks may be partial.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor, layout::LayoutOps};
    ///
    /// let by_groups = Quantization::new(DType::I8).with_block([32]);
    /// assert_eq!(by_groups.quantize(&Tensor::full([2, 80], 1.0f32)?)?.scales.shape(), [2, 3]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[must_use]
    pub fn with_block(self, block: impl AsRef<[usize]>) -> Self {
        Self { block: Some(block.as_ref().into()), ..self }
    }

    /// Makes the scales as a float type of 8, 16 or 32 bits.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let int8 = Quantization::new(DType::I8).with_scale_dtype(DType::Bf16);
    /// assert_eq!(int8.quantize(&Tensor::scalar(1.0f32))?.scales.dtype(), DType::Bf16);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[must_use]
    pub fn with_scale_dtype(self, scale_dtype: DType) -> Self {
        Self { scale_dtype, ..self }
    }

    /// Makes a zero point for each block of integers, so that they span only the block's range.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let int8 = Quantization::new(DType::I8).with_zero_points();
    /// let stored = int8.quantize(&Tensor::from_nested([0.0f32, 255.0])?)?;
    /// assert_eq!(stored.values.to_vec_as::<i8>()?, [-128, 127]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[must_use]
    pub fn with_zero_points(self) -> Self {
        Self { has_zero_points: true, ..self }
    }

    /// Multiplies every block's scale by a second one, which brings float8 scales into range.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let weights = Tensor::full([16], 0.001f32)?;
    /// let nvfp4 = Quantization::new(DType::F4E2M1FnX2).with_block([16]).with_scale_dtype(DType::F8E4M3Fn);
    /// let nvfp4 = nvfp4.clone().with_global_scale(nvfp4.global_scale_for(&weights)?);
    /// assert_eq!(nvfp4.quantize(&weights)?.scales.to_vec_as::<f32>()?, [448.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[must_use]
    pub fn with_global_scale(self, global_scale: f32) -> Self {
        Self { global_scale, ..self }
    }

    /// Measures the global scale under which the widest block of `src` gets the greatest scale of
    /// its type. Tensors that are to share one take the greatest of theirs.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let nvfp4 = Quantization::new(DType::F4E2M1FnX2).with_scale_dtype(DType::F8E4M3Fn);
    /// assert_eq!(nvfp4.global_scale_for(&Tensor::from_nested([6.0f32 * 448.0, 1.0])?)?, 1.0);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a type does not fit, a value is not finite, or `src` is on a device.
    pub fn global_scale_for(&self, src: &impl TensorOps) -> Result<f32> {
        let src = src.as_dyn();
        let Side::Host(src) = src.side() else { return Err(host_only("measure a global scale")) };
        // SAFETY: the invariants of the view.
        Ok(unsafe { global_scale_raw(src, self.values, self.scale_dtype, self.has_zero_points) }?)
    }

    /// How values of this shape are cut and stored.
    #[doc(hidden)]
    pub fn blocks(&self, shape: &[usize]) -> Result<Blocks> {
        let blocks = Blocks::new(shape, self.values, self.block.as_deref())?;
        Ok(blocks.with_global_scale(self.global_scale)?)
    }

    /// How stored elements of this shape were cut.
    #[doc(hidden)]
    pub fn blocks_of_stored(&self, stored: &[usize]) -> Result<Blocks> {
        let blocks = Blocks::of_stored(stored, self.values, self.block.as_deref())?;
        Ok(blocks.with_global_scale(self.global_scale)?)
    }

    /// Quantises a tensor into new row-major ones, where it lives.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let float8 = Quantization::new(DType::F8E4M3Fn);
    /// let stored = float8.quantize(&Tensor::from_nested([896.0f32, 1.0])?)?;
    /// assert_eq!(stored.values.to_vec_as::<f32>()?, [448.0, 0.5]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a type or the block does not fit, a value is not finite or is too large for the type of the
    /// scales, or there is not enough memory. A device has no int4 and no zero points.
    pub fn quantize(&self, src: &impl TensorOps) -> Result<Quantized> {
        let src = src.as_dyn();
        let blocks = self.blocks(src.shape())?;
        let stored = Layout::row_major(blocks.stored_shape())?;
        let grid = Layout::row_major(blocks.scales_shape())?;
        let home = || src.memory.home();
        let mut scales = None;
        let mut zero_points = None;
        // SAFETY: quantising writes every value, scale and zero point, if it succeeds.
        let values = unsafe {
            DynTensor::build(home(), stored, self.values.element(), |values| {
                let made = DynTensor::build(home(), grid.clone(), self.scale_dtype, |scales| {
                    let parts = Quantized::new(values, scales);
                    if !self.has_zero_points {
                        return write_quantized(&blocks, &src, &parts);
                    }
                    let made = DynTensor::build(home(), grid, DType::I8, |own| {
                        let parts = Quantized { zero_points: Some(own), ..parts };
                        write_quantized(&blocks, &src, &parts)
                    });
                    made.map(|made| zero_points = Some(made))
                });
                made.map(|made| scales = Some(made))
            })
        }?;
        let scales = scales.expect("the scales were made with the values");
        Ok(Quantized { values, scales, zero_points })
    }

    /// Quantises a tensor into parts that you have. They give the type of the scales, and say
    /// whether there are zero points.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Quantized, Tensor, view::ViewMut};
    ///
    /// let mut values = [0i8; 2];
    /// let mut scale = [0.0f32];
    /// let parts = Quantized::new(ViewMut::new(&mut values, [2])?.into(), ViewMut::new(&mut scale, [1])?.into());
    /// Quantization::new(DType::I8).quantize_into(parts, &Tensor::from_nested([254.0f32, -2.0])?)?;
    /// assert_eq!((values, scale), ([127, -1], [2.0]));
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`quantize`](Self::quantize), or if a shape does not fit, or the parts are on different
    /// devices. An error of a value may leave them partly written.
    pub fn quantize_into(
        &self,
        parts: Quantized<DynViewMut<'_>>,
        src: &impl TensorOps,
    ) -> Result<()> {
        let Quantized { values, scales, zero_points } = &parts;
        let zero_points = zero_points.as_ref().unwrap_or(scales);
        if let Some(other) =
            [scales, zero_points].iter().find(|part| part.device() != values.device())
        {
            let [expected, actual] = [values, other].map(|view| view.device().to_string());
            return Err(Error::DeviceMismatch { expected, actual });
        }
        let src = src.as_dyn();
        let blocks = self.blocks(src.shape())?;
        clear_of(values, &src, |src| {
            clear_of(scales, &src, |src| {
                clear_of(zero_points, &src, |src| write_quantized(&blocks, &src, &parts))
            })
        })
    }

    /// Gives the numbers that quantised parts mean, rounded once from `f32` to `dtype`.
    ///
    /// The scales may be of any float type, and may have more or fewer axes of length 1. Into an
    /// integer of 32 bits or more, the product is exact until it is rounded.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor};
    ///
    /// let int8 = Quantization::new(DType::I8);
    /// let stored = int8.quantize(&Tensor::from_nested([254.0f32, -2.1])?)?;
    /// assert_eq!(int8.dequantize(&stored, DType::F16)?.to_vec_as::<f32>()?, [254.0, -2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a type or a shape does not fit, or there is not enough memory. A device has no int4 and no
    /// zero points.
    pub fn dequantize<T: TensorOps>(
        &self,
        parts: &Quantized<T>,
        dtype: DType,
    ) -> Result<DynTensor> {
        let values = parts.values.as_dyn();
        let layout = Layout::row_major(self.blocks_of_stored(values.shape())?.shape())?;
        let fill = |dst: DynViewMut<'_>| self.dequantize_into(dst, parts);
        // SAFETY: dequantising writes every element.
        unsafe { DynTensor::build(values.memory.home(), layout, dtype, fill) }
    }

    /// Writes the numbers that quantised parts mean into `dst`.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Quantization, Tensor, view::ViewMut};
    ///
    /// let int8 = Quantization::new(DType::I8);
    /// let stored = int8.quantize(&Tensor::from_nested([254.0f32, -2.1])?)?;
    /// let mut back = [0.0f32; 2];
    /// int8.dequantize_into(ViewMut::new(&mut back, [2])?, &stored)?;
    /// assert_eq!(back, [254.0, -2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`dequantize`](Self::dequantize), or if `dst` has another shape. Nothing is written then.
    pub fn dequantize_into<'a, T: TensorOps>(
        &self,
        dst: impl Into<DynViewMut<'a>>,
        parts: &Quantized<T>,
    ) -> Result<()> {
        let dst = &dst.into();
        let values = parts.values.as_dyn();
        let blocks = &self.blocks_of_stored(values.shape())?;
        check_shape(blocks.shape(), dst.shape())?;
        clear_of(dst, &values, |values| {
            clear_of(dst, &parts.scales.as_dyn(), |scales| match &parts.zero_points {
                None => write_dequantized(blocks, &Quantized::new(values, scales), dst),
                Some(zero_points) => clear_of(dst, &zero_points.as_dyn(), |own| {
                    let parts = Quantized { values, scales, zero_points: Some(own) };
                    write_dequantized(blocks, &parts, dst)
                }),
            })
        })
    }
}

fn host_only(what: &'static str) -> Error {
    CopyError::HostOnly { what }.into()
}

fn zero_points_on_host<Raw>(zero_points: Option<Side<'_, Raw>>) -> Result<Option<Raw>> {
    match zero_points {
        Some(Side::Device(_)) => Err(host_only("use zero points")),
        Some(Side::Host(zero_points)) => Ok(Some(zero_points)),
        None => Ok(None),
    }
}

/// Calls `work` with a source, or with a copy of it that is on the device of `dst` and clear of that.
fn clear_of(
    dst: &DynViewMut<'_>,
    src: &DynView<'_>,
    work: impl FnOnce(DynView<'_>) -> Result<()>,
) -> Result<()> {
    on_device_of(dst, src, src.dtype, None, work)
}

/// All are on one device, and clear of each other.
fn write_quantized(
    blocks: &Blocks,
    src: &DynView<'_>,
    parts: &Quantized<DynViewMut<'_>>,
) -> Result<()> {
    let zero_points = zero_points_on_host(parts.zero_points.as_ref().map(DynViewMut::side))?;
    match (src.side(), parts.values.side(), parts.scales.side()) {
        (Side::Host(src), Side::Host(values), Side::Host(scales)) => {
            // SAFETY: the invariants of the views, which are clear of each other.
            Ok(unsafe { quantize_raw(blocks, src, values, scales, zero_points) }?)
        }
        (Side::Device(src), Side::Device(values), Side::Device(scales)) => {
            src.buffer.quantize(blocks, [src, values, scales])
        }
        _ => unreachable!("the operands are on one device"),
    }
}

/// All are on one device, and the parts are clear of `dst`.
fn write_dequantized(
    blocks: &Blocks,
    parts: &Quantized<DynView<'_>>,
    dst: &DynViewMut<'_>,
) -> Result<()> {
    let zero_points = zero_points_on_host(parts.zero_points.as_ref().map(DynView::side))?;
    match (parts.values.side(), parts.scales.side(), dst.side()) {
        (Side::Host(values), Side::Host(scales), Side::Host(dst)) => {
            // SAFETY: the invariants of the views, and the sources are clear of `dst`.
            Ok(unsafe { dequantize_raw(blocks, values, scales, zero_points, dst) }?)
        }
        (Side::Device(values), Side::Device(scales), Side::Device(dst)) => {
            dst.buffer.dequantize(blocks, [values, scales, dst])
        }
        _ => unreachable!("the operands are on one device"),
    }
}
