//! The files beside a model's weights, such as its tokenizer, which a converted model needs too.

use std::io;
use std::path::{Path, PathBuf};

use super::config;

/// The endings of files that hold weights, or describe how the old ones were stored.
const OF_WEIGHTS: &str = ".safetensors .index.json .bin .pt .pth .ckpt .gguf .h5 .msgpack .onnx \
    .onnx_data .ot .tflite .mlmodel hf_quant_config.json quantize_config.json recipe.yaml";

/// Paths within the model's folder.
#[derive(Default)]
pub struct Companions {
    pub copied: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
}

impl Companions {
    /// `rewritten` are the names of the model's own shards and index.
    pub fn find(folder: &Path, rewritten: &[PathBuf]) -> io::Result<Self> {
        let mut all = Self::default();
        for name in entries(folder, Path::new(""))? {
            if rewritten.contains(&name) || name == Path::new(config::FILE_NAME) {
                continue;
            }
            let mut files = Vec::new();
            list(folder, name.clone(), &mut files, &mut all.left_out)?;
            let holds_weights = |file: &PathBuf| {
                OF_WEIGHTS.split(' ').any(|end| file.to_string_lossy().ends_with(end))
            };
            // Sentence embedders keep their last layers in folders such as `2_Dense`.
            let is_layer = name
                .to_string_lossy()
                .split_once('_')
                .is_some_and(|(number, _)| number.parse::<u8>().is_ok());
            if files.iter().any(holds_weights) && !(is_layer && folder.join(&name).is_dir()) {
                all.left_out.push(name);
            } else {
                all.copied.extend(files);
            }
        }
        Ok(all)
    }
}

/// What is in `folder/place` and is not hidden, in order, as paths from `folder`.
fn entries(folder: &Path, place: &Path) -> io::Result<Vec<PathBuf>> {
    let names = folder.join(place).read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.to_string_lossy().starts_with('.'));
    names.sort();
    Ok(names.into_iter().map(|name| place.join(name)).collect())
}

/// Adds a file, or the files under a folder. A link to a folder could lead round in a circle, so it is
/// followed only at the top. It is otherwise `skipped`, as is whatever is no file.
fn list(
    folder: &Path,
    place: PathBuf,
    files: &mut Vec<PathBuf>,
    skipped: &mut Vec<PathBuf>,
) -> io::Result<()> {
    let path = folder.join(&place);
    if path.is_dir() && (place.iter().count() == 1 || !path.is_symlink()) {
        return entries(folder, &place)?
            .into_iter()
            .try_for_each(|place| list(folder, place, files, skipped));
    }
    if path.is_file() { files } else { skipped }.push(place);
    Ok(())
}
