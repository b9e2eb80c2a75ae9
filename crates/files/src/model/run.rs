//! Converting tensors, a few rows at a time, so that memory does not grow with the model.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use restride_tensor::dtype::{DType, Kind};
use restride_tensor::layout::LayoutOps;
use restride_tensor::{DynTensor, Error, Result, Tensor, TensorOps};

use super::format::{Format, Scheme};
use super::linear::fused_with;
use super::loss::Loss;
use super::plan::{Plan, Step};
use super::quantized::{PerBlock, QuantizedWeight};
use crate::disk::errors::invalid;
use crate::progress::{Progress, report};
use crate::safetensors::{Draft, Reader};

/// About how many values are converted at once. They stay in the cache between the passes over them.
const SLAB: usize = 1 << 17;

/// What a conversion did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The tensors of the model, where the parts of a quantised weight count as one.
    pub tensors: usize,
    /// How many of them were quantised.
    pub quantized: usize,
    /// How many were read back from a quantised layout.
    pub dequantized: usize,
    /// The bytes of the old tensors.
    pub bytes_before: u64,
    /// The bytes of the new ones.
    pub bytes_after: u64,
    /// The tensor that changed most, and the root mean square of its errors over that of its values.
    pub largest_error: Option<(String, f64)>,
    /// What lay beside the model and was not copied: other weights, and whatever is no plain file.
    pub left_out: Vec<PathBuf>,
}

/// Where the rows of a step come from.
enum Rows<'a> {
    Stored(&'a str),
    Quantized(&'a QuantizedWeight, PerBlock),
    /// A transposed matrix, which must be read whole.
    InMemory(DynTensor),
}

impl<'a> Rows<'a> {
    fn open(reader: &Reader, step: &'a Step) -> Result<Self> {
        let rows = match &step.stored {
            Some(weight) => Self::Quantized(weight, weight.read_per_block(reader)?),
            None => Self::Stored(&step.name),
        };
        match step.transposes {
            true => Ok(Self::InMemory(rows.read(reader, 0..step.shape[1])?.transpose())),
            false => Ok(rows),
        }
    }

    fn read(&self, reader: &Reader, rows: Range<usize>) -> Result<DynTensor> {
        match self {
            Self::Stored(name) => reader.read_rows(name, rows),
            Self::Quantized(weight, per_block) => weight.read(reader, per_block, rows),
            Self::InMemory(whole) => whole.clone().slice_axis(0, rows)?.to_tensor(),
        }
    }
}

/// Cuts a step's first axis into slabs of whole blocks, both the input's and the output's.
fn slabs(step: &Step) -> impl Iterator<Item = Range<usize>> + use<> {
    let rows = step.shape.first().copied().unwrap_or(1);
    let row_len: usize = step.shape.iter().skip(1).product();
    let input = step.stored.as_ref().map_or(1, QuantizedWeight::row_step);
    let output = step.scheme.map_or(1, |scheme| scheme.block()[0]);
    let unit = if input.is_multiple_of(output) { input } else { input.saturating_mul(output) };
    let tall = SLAB.checked_div(row_len).unwrap_or(rows).max(1).next_multiple_of(unit);
    (0..rows.max(1)).step_by(tall).map(move |start| start..rows.min(start.saturating_add(tall)))
}

pub struct Run<'a, 'p> {
    plan: &'a Plan<'a>,
    progress: &'a mut Progress<'p>,
    /// In values, like `all_values`.
    done: u64,
    all_values: u64,
    global_scales: BTreeMap<&'a str, f32>,
    pub summary: Summary,
}

impl<'a, 'p> Run<'a, 'p> {
    pub fn new(plan: &'a Plan<'a>, progress: &'a mut Progress<'p>) -> Self {
        let count = |shape: &[usize]| shape.iter().map(|&len| len as u64).product::<u64>();
        let parts = plan.steps.iter().flat_map(Step::parts);
        let summary = Summary {
            tensors: plan.steps.len(),
            quantized: plan.steps.iter().filter(|step| step.scheme.is_some()).count(),
            dequantized: plan.steps.iter().filter(|step| step.stored.is_some()).count(),
            bytes_before: plan.reader.iter().map(|(_, info)| info.byte_len() as u64).sum(),
            bytes_after: parts.map(|(_, shape, dtype)| count(&shape) * dtype.size() as u64).sum(),
            ..Summary::default()
        };
        let all_values = plan.steps.iter().map(|step| count(&step.shape)).sum();
        Self { plan, progress, done: 0, all_values, global_scales: BTreeMap::new(), summary }
    }

    /// Reports how far the work is, in bytes of the input.
    pub fn report(&mut self) -> Result<()> {
        let total = self.summary.bytes_before;
        let done = u128::from(total) * u128::from(self.done) / u128::from(self.all_values.max(1));
        report(self.progress, done as u64, total)
    }

    pub fn write(&mut self, step: &Step, draft: &mut Draft) -> Result<()> {
        let loss = match step.scheme {
            Some(scheme) => self.quantize(step, scheme, draft),
            None => self.cast(step, draft),
        };
        let error = loss.map_err(|error| self.naming(step, error))?.relative();
        if error > self.summary.largest_error.as_ref().map_or(0.0, |largest| largest.1) {
            self.summary.largest_error = Some((step.name.clone(), error));
        }
        Ok(())
    }

    /// Adds the tensor's name to an error that is of its values.
    fn naming(&self, step: &Step, error: Error) -> Error {
        match error {
            Error::File { .. } | Error::Alloc(_) | Error::Cancelled => error,
            error => invalid(self.plan.reader.path(), format!("{}: {error}", step.name)),
        }
    }

    /// Calls `work` with each slab of a step. An error of a value has its index in the whole tensor.
    fn each_slab(
        &mut self,
        step: &Step,
        mut work: impl FnMut(&mut Self, DynTensor) -> Result<()>,
    ) -> Result<()> {
        let source = Rows::open(self.plan.reader, step)?;
        for rows in slabs(step) {
            let mut result = work(self, source.read(self.plan.reader, rows.clone())?);
            if let Err(Error::Copy(restride_tensor::copy::CopyError::NotFinite { index, .. })) =
                &mut result
            {
                index[0] += rows.start;
            }
            result?;
            self.report()?;
        }
        Ok(())
    }

    fn cast(&mut self, step: &Step, draft: &mut Draft) -> Result<Loss> {
        let mut loss = Loss::default();
        self.each_slab(step, |run, old| {
            run.done += old.len() as u64;
            let is_same = old.dtype() == step.dtype;
            let new = if is_same { old.clone() } else { old.cast_to(step.dtype)? };
            let may_round = !is_same
                && old.dtype().kind() == Kind::Float
                && step.dtype.size() <= old.dtype().size();
            if may_round && let Some(value) = loss.add(&old, &new)? {
                let Step { name, dtype, .. } = step;
                return Err(invalid(
                    run.plan.reader.path(),
                    format!("{name} has the value {value:e}, which {dtype} cannot hold"),
                ));
            }
            draft.append(&step.name, new.view())
        })?;
        Ok(loss)
    }

    fn quantize(&mut self, step: &Step, scheme: Scheme, draft: &mut Draft) -> Result<Loss> {
        let names = Vec::from_iter(step.parts().into_iter().map(|(name, ..)| name));
        let mut how = scheme.quantization(step.scale_dtype());
        if scheme.format == Format::Nvfp4 {
            let global_scale = self.shared_global_scale(step, scheme)?;
            draft.append(&names[2], Tensor::scalar(global_scale.recip()).as_dyn())?;
            how = how.with_global_scale(global_scale);
        } else if scheme.format == Format::Int4 {
            draft.append(
                &names[2],
                Tensor::from_slice(
                    &step.shape.iter().map(|&len| len as i64).collect::<Vec<_>>(),
                    [2],
                )?
                .as_dyn(),
            )?;
        }
        let mut loss = Loss::default();
        self.each_slab(step, |run, old| {
            run.done += old.len() as u64;
            let new = how.quantize(&old)?;
            loss.add(&old, &how.dequantize(&new, DType::F32)?)?;
            draft.append(&names[0], new.values.view())?;
            draft.append(&names[1], new.scales.view())
        })?;
        Ok(loss)
    }

    /// The greatest global scale of a weight and those that it may be fused with.
    fn shared_global_scale(&mut self, step: &Step, scheme: Scheme) -> Result<f32> {
        let steps = &self.plan.steps;
        let how = scheme.quantization(DType::F32);
        let mut shared = 0f32;
        for name in fused_with(&step.name) {
            let found = steps.binary_search_by(|step| step.name.cmp(&name)).ok();
            let Some(step) = found.map(|at| &steps[at]).filter(|step| step.scheme.is_some()) else {
                continue;
            };
            if !self.global_scales.contains_key(&step.name[..]) {
                let mut own = 0f32;
                let raise = |_: &mut Self, slab| {
                    how.global_scale_for(&slab).map(|scale| own = own.max(scale))
                };
                self.each_slab(step, raise).map_err(|error| self.naming(step, error))?;
                self.global_scales.insert(&step.name, own);
            }
            shared = shared.max(self.global_scales[&step.name[..]]);
        }
        Ok(shared)
    }
}
