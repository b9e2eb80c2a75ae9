//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use restride::DType;

pub const USAGE: &str = "\
usage: convert_weights INPUT OUTPUT DTYPE [PATTERN]... [OPTION]...

Casts a model's floats to DTYPE, and transposes the matrices whose names match a PATTERN, in which *
is anything. Weights with a NAME_scale or NAME_scale_inv beside them are dequantised.

INPUT is a safetensors file, or a sharded model's index. For an index, OUTPUT is a folder.

  --quantize PATTERN   quantise the matrices that match; may be repeated
  --to TYPE            float8_e4m3fn (the default), another float8 type, int8 or float4_e2m1fn_x2
  --block ROWSxCOLUMNS 128x128 (the default), 1x32, ..., or row, or tensor
  --scales TYPE        float32 (the default) or float8_e8m0fnu
  --input-block ROWSxCOLUMNS   the input's block, if neither its files nor its shapes tell";

/// Rows and columns. An extent may be more than a matrix has.
pub type Block = [usize; 2];

#[derive(Debug)]
pub struct Options {
    pub input: PathBuf,
    pub output: PathBuf,
    pub dtype: DType,
    pub transpose: Vec<String>,
    pub quantize: Vec<String>,
    pub to: DType,
    pub block: Block,
    pub scales: DType,
    pub input_block: Option<Block>,
}

impl Options {
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let mut options = Self {
            input: PathBuf::new(),
            output: PathBuf::new(),
            dtype: DType::F32,
            transpose: Vec::new(),
            quantize: Vec::new(),
            to: DType::F8E4M3Fn,
            block: [128, 128],
            scales: DType::F32,
            input_block: None,
        };
        let mut arguments = arguments.into_iter();
        let mut plain = Vec::new();
        while let Some(argument) = arguments.next() {
            let mut value = || {
                let value = arguments.next().with_context(|| format!("{argument:?} needs a value"));
                value.map(|value| value.to_string_lossy().into_owned())
            };
            match argument.to_str() {
                Some("--quantize") => options.quantize.push(value()?),
                Some("--to") => options.to = value()?.parse()?,
                Some("--block") => options.block = parse_block(&value()?)?,
                Some("--scales") => options.scales = value()?.parse()?,
                Some("--input-block") => options.input_block = Some(parse_block(&value()?)?),
                Some(other) if other.starts_with("--") => {
                    bail!("unknown option {other}\n\n{USAGE}")
                }
                _ => plain.push(argument),
            }
        }
        let [input, output, dtype, patterns @ ..] = &plain[..] else { bail!("{USAGE}") };
        Ok(Self {
            input: input.into(),
            output: output.into(),
            dtype: dtype.to_string_lossy().parse()?,
            transpose: patterns.iter().map(|pattern| pattern.to_string_lossy().into()).collect(),
            ..options
        })
    }
}

pub fn parse_block(text: &str) -> Result<Block> {
    let extents = |(rows, columns): (&str, &str)| Some([rows.parse().ok()?, columns.parse().ok()?]);
    match text {
        "row" => Ok([1, usize::MAX]),
        "tensor" => Ok([usize::MAX; 2]),
        _ => (text.split_once('x').and_then(extents))
            .with_context(|| format!("a block is ROWSxCOLUMNS, row or tensor, not {text:?}")),
    }
}

/// Whether a name fits any of the patterns.
pub fn matches(patterns: &[String], name: &str) -> bool {
    fn fits(pattern: &str, name: &str) -> bool {
        let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
        name.strip_prefix(head).is_some_and(|name| {
            (0..=name.len()).filter_map(|i| name.get(i..)).any(|tail| fits(rest, tail))
        })
    }
    patterns.iter().any(|pattern| fits(pattern, name))
}
