//! Converts a safetensors model: transposes the matrices whose names match, and casts the floats.
//!
//!     cargo run --release --features safetensors --example convert_weights -- \
//!         model.safetensors out.safetensors bfloat16 '*.c_*.weight'
//!
//! The input is mapped, and the output is written one tensor at a time.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use restride::dtype::Kind;
use restride::prelude::*;
use restride::safetensors::{Archive, Writer};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let run = || {
        let [input, output, dtype, patterns @ ..] = &arguments[..] else {
            bail!(
                "usage: convert_weights INPUT OUTPUT DTYPE [PATTERN]..., where * in a pattern matches anything"
            );
        };
        let patterns: Vec<_> =
            patterns.iter().map(|pattern| pattern.to_string_lossy().into_owned()).collect();
        convert(input.as_ref(), output.as_ref(), dtype.to_string_lossy().parse()?, &patterns)
    };
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(head).is_some_and(|name| {
        (0..=name.len()).filter_map(|i| name.get(i..)).any(|tail| matches(rest, tail))
    })
}

fn convert(input: &Path, output: &Path, dtype: DType, patterns: &[String]) -> Result<()> {
    let start = Instant::now();
    // SAFETY: we never write the input, and trust that nothing else does while we run.
    let model = unsafe { Archive::open(input) }?;
    ensure!(
        output.canonicalize().ok() != Some(input.canonicalize()?),
        "the output would replace the input"
    );

    let (mut writer, mut transposed) = (Writer::new(), 0);
    model.metadata().iter().for_each(|(key, value)| writer.insert_metadata(key, value));
    for (name, tensor) in model.iter() {
        let turn = tensor.rank() == 2 && patterns.iter().any(|pattern| matches(pattern, name));
        let stored = if tensor.dtype().kind() == Kind::Float { dtype } else { tensor.dtype() };
        writer.insert(name, if turn { tensor.view().transpose() } else { tensor.view() }, stored);
        transposed += usize::from(turn);
    }
    ensure!(patterns.is_empty() || transposed > 0, "no matrix matches {patterns:?}");

    let progress = ProgressBar::new(model.iter().len() as u64);
    let saved = writer.save_with_progress(output, |_| progress.inc(1));
    progress.finish_and_clear();
    saved?;
    println!(
        "wrote {} tensors, {transposed} transposed, in {:.3} s",
        model.iter().len(),
        start.elapsed().as_secs_f64()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_converted_whole_or_not_at_all() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
        let (matrix, mut writer) =
            (View::new(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?, Writer::new());
        writer.insert("h.0.weight", matrix.clone(), DType::F32);
        writer.insert("embedding", matrix.clone(), DType::F32);
        writer.insert("ids", matrix, DType::I64);
        writer.save(&input)?;
        let (before, patterns) = (std::fs::read(&input)?, ["h.*.weight".to_owned()]);

        assert!(convert(&input, &input, DType::F16, &patterns).is_err());
        assert!(convert(&input, &output, DType::F8E5M2, &patterns).is_err());
        assert_eq!((std::fs::read_dir(&folder)?.count(), std::fs::read(&input)?), (1, before));

        convert(&input, &output, DType::Bf16, &patterns)?;
        // SAFETY: the file is ours.
        let model = unsafe { Archive::open(&output) }?;
        let found: Vec<_> =
            model.iter().map(|(_, t)| (t.dtype(), t.to_vec_as::<u8>().unwrap()[1])).collect();
        assert_eq!(found, [(DType::Bf16, 2), (DType::Bf16, 4), (DType::I64, 2)]);
        Ok(())
    }
}
