//! `restride info`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use restride::model::Model;
use restride::{Order, npy};

#[derive(Args)]
pub struct Arguments {
    /// A .npy or safetensors file, the index of a sharded model, or a model's folder
    #[arg(value_name = "FILE_OR_MODEL")]
    path: PathBuf,
}

pub fn run(Arguments { path }: &Arguments, out: &mut impl Write) -> Result<()> {
    if path.extension().is_some_and(|extension| extension == "npy") {
        return array(&npy::Reader::open(path)?, out);
    }
    let model = Model::open(path)?;
    let reader = model.reader();
    // Names come from the file, so they must not be able to steer the terminal.
    let shown = |text: &str| text.escape_debug().to_string();
    let width = reader.iter().map(|(name, _)| name.len()).max().unwrap_or(0).min(100);
    for (name, info) in reader.iter() {
        let shape = format!("{:?}", info.shape());
        let size = HumanBytes(info.byte_len() as u64).to_string();
        writeln!(
            out,
            "{:width$}  {:16}  {shape:20}  {size:>11}",
            shown(name),
            info.dtype().name()
        )?;
    }
    for (name, _) in reader.unsupported() {
        writeln!(out, "{:width$}  of a type that restride lacks", shown(name))?;
    }
    let total = HumanBytes(reader.iter().map(|(_, info)| info.byte_len() as u64).sum());
    writeln!(
        out,
        "\ntensors: {}, of {total}\nfiles: {}",
        reader.iter().len(),
        reader.shards().len()
    )?;
    let metadata = std::collections::BTreeSet::from_iter(reader.shards().flat_map(|(_, all)| all));
    for (key, value) in metadata {
        writeln!(out, "metadata: {} = {}", shown(key), value.replace(char::is_control, " "))?;
    }
    match model.quantized() {
        Ok(weights) if weights.is_empty() => writeln!(out, "quantisation: none")?,
        Ok(weights) => {
            let mut counts = BTreeMap::<_, usize>::new();
            weights.values().for_each(|layout| *counts.entry(layout).or_default() += 1);
            for (layout, count) in counts {
                writeln!(out, "quantisation: {layout} ({count} of the weights)")?;
            }
        }
        Err(error) => writeln!(out, "quantisation: not recognised: {error}")?,
    }
    Ok(())
}

fn array(file: &npy::Reader, out: &mut impl Write) -> Result<()> {
    let layout = file.description().layout();
    let element = file.description().element();
    let order = if layout.is_contiguous(Order::RowMajor) { "row-major" } else { "column-major" };
    let size = HumanBytes(layout.len() as u64 * element.size() as u64);
    Ok(writeln!(out, "{element}  {:?}  {order}  {size}", layout.shape())?)
}
