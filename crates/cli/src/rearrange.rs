//! `restride rearrange`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::Args;
use restride::chunked::{Element, Options, Plan, default_budget};
use restride::dtype::Kind;
use restride::layout::Rearrangement;
use restride::npy::{Draft, Reader};
use restride::{Conversion, DType};

use crate::progress;

#[derive(Args)]
pub struct Arguments {
    /// A .npy file, of either order and byte order
    input: PathBuf,
    /// The new .npy file, which may be the input. It appears whole or not at all
    output: PathBuf,
    /// An einops pattern, such as "z y x -> x y z" or "(t s) h w -> s t (h w)"
    pattern: String,
    /// The length of an axis that the shape leaves open
    #[arg(long, value_name = "NAME=LENGTH", value_parser = size)]
    size: Vec<(String, usize)>,
    /// Convert to this type, such as float32. An integer that it cannot hold is an error. A float
    /// becomes the nearest integer if it is scaled, and is otherwise truncated, and then saturates
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DType>,
    /// Multiply each value by this
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    scale: Option<f64>,
    /// Then add this
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    bias: Option<f64>,
    /// The memory to use, such as 512M [default: an eighth of what there is, and at most 1G]
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    memory: Option<usize>,
}

fn size(text: &str) -> Result<(String, usize)> {
    let (name, len) = text.split_once('=').context("expected the like of c=3")?;
    Ok((name.into(), len.parse()?))
}

fn bytes(text: &str) -> Result<usize> {
    Ok(parse_size::Config::new().with_binary().parse_size(text)?.try_into()?)
}

pub fn run(arguments: Arguments, out: &mut impl Write) -> Result<()> {
    let start = Instant::now();
    let Arguments { output, dtype, scale, bias, .. } = &arguments;
    let mut input = Reader::open(&arguments.input)?;
    let sizes = Vec::from_iter(arguments.size.iter().map(|(name, len)| (&name[..], *len)));
    let rearrangement = Rearrangement::new(&arguments.pattern, &sizes, input.shape())?;

    let mut options = Options::new(arguments.memory.unwrap_or_else(default_budget));
    // The system's own folder for temporaries is often in memory.
    options.temporary_folder = std::path::absolute(output)?.with_file_name("");
    if scale.is_some() || bias.is_some() {
        if let (None, Element::Number(own, _)) = (dtype, input.description().element())
            && own.kind() != Kind::Float
        {
            bail!("scaled values seldom fit {own}: give the --dtype of the result");
        }
        // Adding -0.0 changes nothing, where adding 0.0 would change the sign of a zero.
        options.conversion = Conversion::affine(scale.unwrap_or(1.0), bias.unwrap_or(-0.0));
    } else if let (Some(dtype), Element::Number(own, _)) = (dtype, input.description().element())
        && [dtype.kind(), own.kind()]
            .iter()
            .all(|kind| matches!(kind, Kind::Signed | Kind::Unsigned))
    {
        options.conversion = Conversion::checked();
    }
    let mut draft = match *dtype {
        Some(dtype) => Draft::create(output, rearrangement.shape(), dtype),
        None => Draft::like(output, rearrangement.shape(), &input),
    }?;
    let plan = Plan::new(input.description(), draft.description(), &rearrangement, &options)?;
    drop(writeln!(out, "{plan}"));
    plan.run(&mut input, &mut draft, &mut progress::bar()?)?;
    drop(input);
    draft.sync()?;
    if progress::is_interrupted() {
        bail!(restride::Error::Cancelled);
    }
    draft.finish()?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(writeln!(
        out,
        "wrote {} in {seconds:.1} s: shape {:?}",
        output.display(),
        rearrangement.shape()
    )?)
}
