//! `restride convert`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use indicatif::HumanBytes;
use restride::DType;
use restride::model::{Format, Model, Options};

use crate::progress;

#[derive(Args)]
#[command(
    group(ArgGroup::new("change").args(["dtype", "quantize", "transpose"]).required(true).multiple(true)),
    after_help = "A PATTERN is a tensor's whole name, with or without .weight, in which * is anything."
)]
pub struct Arguments {
    /// A safetensors file, the index of a sharded model, or a model's folder
    model: PathBuf,
    /// A file for a file, and otherwise a new folder. It appears whole or not at all
    output: PathBuf,
    /// Cast floats to this type, and read quantised weights back as it
    #[arg(long, value_name = "TYPE")]
    #[arg(value_parser = PossibleValuesParser::new(["bfloat16", "float16", "float32", "float64"]).try_map(|name| name.parse::<DType>()))]
    dtype: Option<DType>,
    /// Quantise the linear layers, in a layout of compressed-tensors
    #[arg(long, value_name = "FORMAT", value_parser = formats())]
    quantize: Option<Format>,
    /// Quantise only the matrices that match or, without --quantize, cast only those tensors
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// Neither quantise nor cast the tensors that match
    #[arg(long, value_name = "PATTERN")]
    keep: Vec<String>,
    /// Transpose the matrices that match
    #[arg(long, value_name = "PATTERN")]
    transpose: Vec<String>,
    /// What each of the input's scales covers, if its files leave that open
    #[arg(long, value_name = "ROWSxCOLUMNS", value_parser = block)]
    input_block: Option<[usize; 2]>,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let named = |name: String| {
        Format::ALL.iter().copied().find(|format| format.name() == name).context(name)
    };
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name())).try_map(named)
}

fn block(text: &str) -> Result<[usize; 2]> {
    let (rows, columns) = text.split_once('x').context("expected the like of 128x128")?;
    Ok([rows.parse()?, columns.parse()?])
}

pub fn run(arguments: Arguments, out: &mut impl Write) -> Result<()> {
    let start = Instant::now();
    // Every shard stays open, old and new, and a large model has hundreds.
    drop(rlimit::increase_nofile_limit(u64::MAX));
    let mut options = Options::default();
    options.dtype = arguments.dtype;
    options.quantize = arguments.quantize;
    options.only = arguments.only;
    options.keep = arguments.keep;
    options.transpose = arguments.transpose;
    options.input_block = arguments.input_block;
    let summary = Model::open(&arguments.model)?.convert(
        &arguments.output,
        &options,
        &mut progress::bar()?,
    )?;

    writeln!(
        out,
        "wrote {} in {:.1} s: {} tensors, {} quantised, {} dequantised, {} to {}",
        arguments.output.display(),
        start.elapsed().as_secs_f64(),
        summary.tensors,
        summary.quantized,
        summary.dequantized,
        HumanBytes(summary.bytes_before),
        HumanBytes(summary.bytes_after),
    )?;
    match summary.largest_error {
        Some((name, error)) => {
            writeln!(out, "largest error: {:.3}% (root mean square), in {name}", 100.0 * error)?
        }
        None => writeln!(out, "largest error: none")?,
    }
    for path in summary.left_out {
        writeln!(out, "not copied: {}", path.display())?;
    }
    Ok(())
}
