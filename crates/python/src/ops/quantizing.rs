//! Block scaling.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString, PyTuple};
use restride::prelude::*;
use restride::{Quantization, Quantized, Stored};

use crate::input::arguments::Integers;
use crate::input::dtypes::DTypeArg;
use crate::input::reader::{Reader, framework_of};
use crate::input::sharing::destination;
use crate::memory::tensor::Tensor;
use crate::output::frameworks::is_cuda;
use crate::output::target::{Blueprint, Out, Target};
use crate::support::error::OrRaise;
use crate::support::threads::{run, work_bytes};

/// A dtype, or "int4".
pub struct StoredArg(Stored);

impl FromPyObject<'_, '_> for StoredArg {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.cast::<PyString>().is_ok_and(|name| name == "int4") {
            return Ok(Self(Stored::Int4));
        }
        Ok(Self(object.extract::<DTypeArg>()?.0.into()))
    }
}

fn with_block(stored: Stored, block: Option<Integers>) -> PyResult<Quantization> {
    let block = block.map(|block| block.shape()).transpose()?;
    Ok(block.iter().fold(Quantization::new(stored), Quantization::with_block))
}

/// Return `(values, scales)`: each block of `x` gets a scale, and its values are divided by that.
///
/// `dtype` is a float8 type, int8, float4_e2m1fn_x2, or "int4", which is held in uint8. `scale_dtype`
/// is a float of 8, 16 or 32 bits. `block` is a shape, such as (128, 128), or None for the whole
/// tensor. The arrays are of the same kind as `x`, and have no gradient.
///
/// With `zero_points=True`, an int8 array of those follows. `global_scale` multiplies every scale: give
/// a number, or True to have it measured. It then comes last.
#[pyfunction]
#[pyo3(
    signature = (x, dtype, *, block=None, scale_dtype=DTypeArg(DType::F32), zero_points=false, global_scale=None),
    text_signature = "(x, dtype, *, block=None, scale_dtype='float32', zero_points=False, global_scale=None)"
)]
pub fn quantize<'py>(
    x: &Bound<'py, PyAny>,
    dtype: StoredArg,
    block: Option<Integers>,
    scale_dtype: DTypeArg,
    zero_points: bool,
    global_scale: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let py = x.py();
    let framework = framework_of(x)?;
    let source = Reader::STORED.read(x)?;
    let src = source.view();
    let how = with_block(dtype.0, block)?.with_scale_dtype(scale_dtype.0);
    let how = if zero_points { how.with_zero_points() } else { how };
    let global_scale = match global_scale.map(|given| (given, given.cast::<PyBool>())) {
        Some((_, Ok(measures))) if measures.is_true() => {
            Some(run(py, work_bytes(&src), || how.global_scale_for(&src))?)
        }
        Some((given, Err(_))) => Some(given.extract()?),
        _ => None,
    };
    let how = how.with_global_scale(global_scale.unwrap_or(1.0));
    let blocks = how.blocks(src.shape()).or_raise()?;
    let values = Blueprint::like(&src, blocks.stored_shape()).with_dtype(dtype.0.element());
    let scales = Blueprint::like(&src, blocks.scales_shape()).with_dtype(scale_dtype.0);
    let mut results = Vec::new();
    if is_cuda(&src.device())
        && !zero_points
        && let Some(values) = values.allocate(py, framework)?
        && let Some(scales) = scales.allocate(py, framework)?
    {
        let operands = [destination(&values)?, destination(&scales)?];
        let parts = Quantized::new(operands[0].view_mut()?, operands[1].view_mut()?);
        run(py, work_bytes(&src), || how.quantize_into(parts, &src))?;
        results.extend([values, scales]);
    } else {
        let made = run(py, work_bytes(&src), || how.quantize(&src))?;
        results.push(values.wrap(py, framework, made.values)?);
        results.push(scales.wrap(py, framework, made.scales)?);
        if let Some(made) = made.zero_points {
            results.push(scales.with_dtype(DType::I8).wrap(py, framework, made)?);
        }
    }
    if let Some(global_scale) = global_scale {
        results.push(global_scale.into_pyobject(py)?.into_any());
    }
    PyTuple::new(py, results)
}

/// Return each value times the scale of its block, as `dtype`, or in `out` as the type of that.
///
/// `zero_points` and `global_scale` are those that `quantize` gave. Bytes that hold int4 need
/// `stored="int4"`.
#[pyfunction]
#[pyo3(
    signature = (values, scales, dtype=DTypeArg(DType::F32), *, block=None, stored=None, zero_points=None, global_scale=None, out=None),
    text_signature = "(values, scales, dtype='float32', *, block=None, stored=None, zero_points=None, global_scale=None, out=None)"
)]
#[expect(clippy::too_many_arguments, reason = "they are keywords")]
pub fn dequantize<'py>(
    values: &Bound<'py, PyAny>,
    scales: &Bound<'py, PyAny>,
    dtype: DTypeArg,
    block: Option<Integers>,
    stored: Option<StoredArg>,
    zero_points: Option<&Bound<'py, PyAny>>,
    global_scale: Option<f32>,
    out: Out<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = values.py();
    // Values of a type that the caller's framework lacks are a `Tensor`, but their scales are not.
    let is_tensor = values.is_instance_of::<Tensor>();
    let framework = framework_of(if is_tensor { scales } else { values })?;
    let target = Target::new(out, framework)?;
    let operands = [Reader::ARRAY.read(values)?, Reader::VALUES.read(scales)?];
    let zero_points = zero_points.map(|given| Reader::VALUES.read(given)).transpose()?;
    let [values, scales] = operands.each_ref().map(|operand| operand.view());
    let how = with_block(stored.map_or(values.dtype().into(), |stored| stored.0), block)?;
    let how = how.with_global_scale(global_scale.unwrap_or(1.0));
    let blocks = how.blocks_of_stored(values.shape()).or_raise()?;
    let blueprint = Blueprint::like(&values, blocks.shape()).with_dtype(dtype.0);
    let blueprint = blueprint.with_reading(work_bytes(&scales));
    let zero_points = zero_points.as_ref().map(|operand| operand.view());
    let parts = Quantized { values, scales, zero_points };
    target.deliver(
        py,
        &blueprint,
        |dst| how.dequantize_into(dst, &parts),
        || how.dequantize(&parts, dtype.0),
    )
}
