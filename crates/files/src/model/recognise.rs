//! Finding a model's quantised weights. A layout that is not wholly understood is refused by name.

use std::collections::{BTreeMap, BTreeSet};

use restride_tensor::dtype::{DType, Kind};
use restride_tensor::{Error, Result};
use serde_json::Value;

use super::block::{block_of, stated_blocks};
use super::config::Config;
use super::linear::is_among;
use super::quantized::{GlobalScale, Packing, QuantizedWeight};
use crate::disk::errors::invalid;
use crate::safetensors::{Reader, TensorInfo};

const METHODS: [&str; 5] = ["compressed-tensors", "fp8", "fbgemm_fp8", "modelopt", "mxfp4"];
const LAYOUTS: &str = "dense naive-quantized float-quantized int-quantized pack-quantized \
    nvfp4-pack-quantized mxfp4-pack-quantized mxfp8-quantized mixed-precision";
/// Tensors beside a weight that quantise activations, and mean nothing without that.
const OF_ACTIVATIONS: &str = "input_scale input_zero_point input_global_scale input_scale_ub \
    output_scale output_zero_point activation_scale";
/// Likewise for the attention cache. A model's own parameters can have these names too.
const OF_THE_CACHE: &str = "q_scale k_scale v_scale q_zero_point k_zero_point v_zero_point";

#[derive(Default)]
pub struct Recognised {
    /// By the name that each has as floats.
    pub weights: BTreeMap<String, QuantizedWeight>,
    /// The stored tensors that those take the place of.
    pub consumed: BTreeSet<String>,
}

pub fn recognise(
    reader: &Reader,
    config: &Config,
    block: Option<[usize; 2]>,
) -> Result<Recognised> {
    if let Some((_, error)) = reader.unsupported().next() {
        return Err(error);
    }
    if let Some(what) = unknown_in_config(&config.quantization) {
        return Err(invalid(
            reader.path(),
            format!("it is quantised with {what}, which restride cannot read"),
        ));
    }
    let blocks = block.into_iter().chain(stated_blocks(reader, config)).collect();
    let mut search = Search { reader, blocks, found: Recognised::default() };
    for (name, info) in reader.iter() {
        search.try_values(name, info)?;
    }
    let Recognised { weights, consumed } = &mut search.found;
    let quantizes_cache = !config.quantization["kv_cache_scheme"].is_null();
    for (name, _) in reader.iter() {
        let (module, last) = split(name);
        let is_beside_weight = || weights.contains_key(&format!("{module}weight"));
        if is_among(last, OF_ACTIVATIONS) && is_beside_weight()
            || is_among(last, OF_THE_CACHE) && (quantizes_cache || is_beside_weight())
        {
            consumed.insert(name.into());
        }
    }
    search.check_stated(&config.quantization, block)?;
    let expects_scales = !config.quantization.is_null() || !search.found.weights.is_empty();
    for (name, info) in reader.iter().filter(|(name, _)| !search.found.consumed.contains(*name)) {
        search.check_leftover(name, info, expects_scales)?;
    }
    Ok(search.found)
}

/// The first thing in a `quantization_config` that gives the tensors a meaning which restride lacks.
fn unknown_in_config(quantization: &Value) -> Option<String> {
    let method = &quantization["quant_method"];
    if !method.is_null() && !METHODS.iter().any(|known| method == known) {
        return Some(format!("the method {method}"));
    }
    if quantization["transform_config"].as_object().is_some_and(|all| !all.is_empty()) {
        return Some("a transform_config".into());
    }
    let groups =
        || quantization["config_groups"].as_object().into_iter().flat_map(|all| all.values());
    let formats = [quantization, &quantization["sparsity_config"]].into_iter().chain(groups());
    let is_known =
        |format: &Value| format.is_null() || LAYOUTS.split(' ').any(|known| format == known);
    if let Some(format) = formats.map(|each| &each["format"]).find(|format| !is_known(format)) {
        return Some(format!("the format {format}"));
    }
    let mut bits = groups().filter_map(|group| group["weights"]["num_bits"].as_u64());
    bits.find(|bits| ![4, 8].contains(bits)).map(|bits| format!("weights of {bits} bits"))
}

/// A name's module with its closing dot, and the rest.
fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

fn is_narrow_float(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Float8 | Kind::Float4)
}

struct Search<'a> {
    reader: &'a Reader,
    blocks: Vec<[usize; 2]>,
    found: Recognised,
}

impl Search<'_> {
    fn refusal(&self, name: &str, why: &str) -> Error {
        invalid(self.reader.path(), format!("{name} {why}"))
    }

    /// The name of a weight's companion, if the model has it.
    fn beside(&self, weight: &str, suffix: &str) -> Option<String> {
        Some(format!("{weight}{suffix}")).filter(|name| self.reader.get(name).is_some())
    }

    fn info(&self, name: &str) -> &TensorInfo {
        self.reader.get(name).expect("it was found")
    }

    /// Records a weight, if this tensor is the values of one.
    fn try_values(&mut self, values: &str, info: &TensorInfo) -> Result<()> {
        let packed = values.strip_suffix("_packed");
        let grouped = values.strip_suffix("_blocks");
        let name = packed.or(grouped).unwrap_or(values);
        let suffixes = if grouped.is_some() { &["_scales"][..] } else { &["_scale", "_scale_inv"] };
        let Some(scales) = suffixes.iter().find_map(|suffix| self.beside(name, suffix)) else {
            return Ok(());
        };
        let global_scale = (self.beside(name, "_global_scale").map(GlobalScale::Divides))
            .or_else(|| self.beside(name, "_scale_2").map(GlobalScale::Multiplies));
        let mut shape = info.shape().to_vec();
        let mut shape_tensor = None;
        let scale_dtype = self.info(&scales).dtype();
        // The group of a float4 format is fixed, which tells it from other uses of bytes.
        let (packing, group) = match (info.dtype(), scale_dtype, &shape[..], &global_scale) {
            (DType::U8, DType::U8, [_, _, _, 16], None) if grouped.is_some() => {
                (Packing::Float4Groups, Some(32))
            }
            _ if grouped.is_some() => return Ok(()),
            (DType::U8, DType::F8E4M3Fn, [.., _], Some(_)) => (Packing::Float4Bytes, Some(16)),
            (DType::U8, DType::U8 | DType::F8E8M0Fnu, [.., _], None) => {
                (Packing::Float4Bytes, Some(32))
            }
            (DType::I32, _, [_, _], None) if packed.is_some() => {
                shape_tensor = self.beside(name, "_shape");
                (self.words(values, shape_tensor.as_deref(), &mut shape)?, None)
            }
            (dtype, .., None)
                if packed.is_none() && (dtype == DType::I8 || is_narrow_float(dtype)) =>
            {
                (Packing::None(dtype), None)
            }
            _ => return Ok(()),
        };
        if packing == Packing::Float4Groups {
            shape = vec![shape[0], shape[1], shape[2] * 32];
        } else if matches!(packing, Packing::Float4Bytes | Packing::None(DType::F4E2M1FnX2)) {
            shape.last_mut().into_iter().for_each(|len| *len *= 2);
        }

        let grid = self.info(&scales).shape();
        let stated = group.map_or(self.blocks.clone(), |group| vec![[1, group]]);
        let has_groups = |group| {
            let (last, rows) = shape.split_last().expect("bytes have an axis");
            last.is_multiple_of(group) && grid == [rows, &[last / group]].concat()
        };
        let Some(block) = block_of(&shape, grid, &stated).filter(|_| group.is_none_or(has_groups))
        else {
            let why = format!(
                "has scales of shape {grid:?}, which do not tell the block of {shape:?} values"
            );
            return Err(self.refusal(
                values,
                &(why + if group.is_none() { ": give --input-block" } else { "" }),
            ));
        };
        let zero_points = self.beside(name, "_zero_point");
        if let Some(zero_points) = &zero_points {
            self.check_zero_points(zero_points, packing, grid)?;
        }
        // Files from before the format had a type for them hold powers of two as bytes.
        let scale_dtype = if scale_dtype == DType::U8 { DType::F8E8M0Fnu } else { scale_dtype };
        if !matches!(scale_dtype.kind(), Kind::Float | Kind::Float8) {
            return Err(
                self.refusal(&scales, &format!("is of {scale_dtype}, and scales must be floats"))
            );
        }
        let global_name = global_scale
            .as_ref()
            .map(|(GlobalScale::Divides(name) | GlobalScale::Multiplies(name))| name.clone());
        if let Some(name) =
            global_name.as_ref().filter(|name| self.info(name).shape().iter().any(|&len| len != 1))
        {
            return Err(
                self.refusal(name, "has several values, and restride reads only one global scale")
            );
        }
        let values = values.to_owned();
        let used = [
            Some(values.clone()),
            Some(scales.clone()),
            zero_points.clone(),
            global_name,
            shape_tensor,
        ];
        self.found.consumed.extend(used.into_iter().flatten());
        let weight = QuantizedWeight {
            values,
            packing,
            shape,
            scales,
            scale_dtype,
            block,
            zero_points,
            global_scale,
        };
        self.found.weights.insert(name.into(), weight);
        Ok(())
    }

    /// How integers are packed in a matrix of words, whose `shape` becomes that of the integers.
    fn words(
        &self,
        values: &str,
        shape_tensor: Option<&str>,
        shape: &mut [usize],
    ) -> Result<Packing> {
        let stated = shape_tensor.filter(|name| self.info(name).shape() == [2]);
        let stated =
            stated.ok_or_else(|| self.refusal(values, "has no tensor that gives its shape"))?;
        let stated = self.reader.read(stated)?.to_vec_as::<i64>()?;
        let [rows, columns] =
            [0, 1].map(|axis| usize::try_from(stated[axis]).unwrap_or(usize::MAX));
        let fits = |bits: &usize| [rows, columns.div_ceil(32 / bits)] == shape;
        let bits = [4, 8].into_iter().find(fits).ok_or_else(|| {
            self.refusal(
                values,
                &format!("of shape {shape:?} does not hold {stated:?} integers of 4 or 8 bits"),
            )
        })?;
        shape[1] = columns;
        Ok(Packing::Words(bits))
    }

    fn check_zero_points(&self, name: &str, packing: Packing, grid: &[usize]) -> Result<()> {
        let info = self.info(name);
        let fits = match (packing, info.dtype(), grid) {
            (Packing::None(DType::I8), DType::I8, _) => info.shape() == grid,
            (Packing::Words(bits), DType::I32, &[rows, groups]) => {
                info.shape() == [rows.div_ceil(32 / bits), groups]
            }
            _ => false,
        };
        let why = format!(
            "has zero points of {} and shape {:?}, which restride cannot read",
            info.dtype(),
            info.shape()
        );
        if fits { Ok(()) } else { Err(self.refusal(name, &why)) }
    }

    /// Checks the weights against what the config and the caller have said of them.
    fn check_stated(&self, quantization: &Value, block: Option<[usize; 2]>) -> Result<()> {
        let mut weights = self.found.weights.iter();
        let groups = quantization["config_groups"].as_object().filter(|all| !all.is_empty());
        if groups
            .is_some_and(|all| all.values().all(|group| group["weights"]["symmetric"] == false))
            && let Some((name, _)) =
                weights.clone().find(|(_, weight)| weight.zero_points.is_none())
        {
            return Err(
                self.refusal(name, "has no zero points, though the config says that it does")
            );
        }
        let Some(block) = block else { return Ok(()) };
        let has_block = |weight: &QuantizedWeight| {
            let axes = weight.shape.iter().zip(&weight.block).rev().zip(block.iter().rev());
            axes.into_iter().all(|((len, own), given)| own.min(len) == given.min(len))
        };
        match weights.any(|(_, weight)| has_block(weight)) {
            true => Ok(()),
            false => {
                Err(self
                    .refusal("--input-block", &format!("{}x{} fits no weight", block[0], block[1])))
            }
        }
    }

    /// Refuses a tensor that is no part of a known layout, but looks like part of another.
    fn check_leftover(&self, name: &str, info: &TensorInfo, expects_scales: bool) -> Result<()> {
        let (module, last) = split(name);
        let has_any = |text: &str, words: &str| words.split(' ').any(|word| text.contains(word));
        let is_integer = matches!(info.dtype().kind(), Kind::Signed | Kind::Unsigned);
        let holds_codes = is_integer
            && info.shape().len() >= 2
            && has_any(last, "weight blocks packed codes qzeros W_q");
        let is_companion = has_any(
            last,
            "weight_scale weight_zero_point weight_global_scale pre_quant_scale scale_weight",
        );
        let is_nested = module.ends_with("weight.") && ["_data", "_scale"].contains(&last);
        if holds_codes || is_companion || is_nested || ["g_idx", "weight_g_idx"].contains(&last) {
            let why = format!(
                "of {} is part of a quantised layout that restride cannot read",
                info.dtype()
            );
            return Err(self.refusal(name, &why));
        }
        if !is_narrow_float(info.dtype()) {
            return Ok(());
        }
        // A float8 tensor is a plain cast only if nothing suggests that it has scales somewhere.
        let is_lone_shard = self
            .reader
            .path()
            .file_name()
            .is_some_and(|file| file.to_string_lossy().contains("-of-"));
        let others =
            ["scale", "scales", "scale_inv"].iter().find_map(|last| self.beside(module, last));
        match others {
            Some(other) => Err(self.refusal(
                name,
                &format!("may be scaled by {other}, in a way that restride cannot read"),
            )),
            None if expects_scales || is_lone_shard || info.dtype().kind() == Kind::Float4 => {
                Err(self
                    .refusal(name, &format!("is of {}, but its scales are missing", info.dtype())))
            }
            None => Ok(()),
        }
    }
}
