//! What a model says about itself: in its `config.json`, and in the metadata of its files.

use restride_tensor::Result;
use restride_tensor::dtype::{DType, Kind};
use serde_json::Value;

use super::json::Object;
use crate::disk::errors::invalid;
use crate::safetensors::Reader;

pub const FILE_NAME: &str = "config.json";
/// The key of the quantisation in a config, and in the metadata of a file that has no config.
pub const QUANTIZATION_KEY: &str = "quantization_config";
/// The key of the rows and columns that a scale covers, in a quantisation or in metadata.
pub const BLOCK_KEY: &str = "weight_block_size";

const QUANTIZATION_KEYS: [&str; 2] = [QUANTIZATION_KEY, "compression_config"];
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
/// How deep the configs of a model's parts, such as `text_config`, are followed.
const MOST_DEPTH: usize = 4;

#[derive(Debug)]
pub struct Config {
    file: Option<Object>,
    /// Null if the model names none.
    pub quantization: Value,
}

/// The configs of a model's parts, with their keys.
fn parts(config: &Object) -> Vec<(String, Object)> {
    let keys = config.keys().filter(|key| !QUANTIZATION_KEYS.contains(key));
    let objects = keys.filter_map(|key| Some((key.to_owned(), config.object(key)?)));
    objects
        .filter(|(key, part)| key.ends_with("_config") || part.get("model_type").is_string())
        .collect()
}

impl Config {
    pub fn beside(reader: &Reader) -> Result<Self> {
        let path = reader.path().with_file_name(FILE_NAME);
        let file = path.symlink_metadata().is_ok().then(|| Object::read(&path)).transpose()?;
        let mut config = Self { file, quantization: Value::Null };
        let in_metadata = reader.shards().find_map(|(_, all)| all.get(QUANTIZATION_KEY));
        // A file that says how it is quantised knows better than a config that happens to be near.
        config.quantization = match in_metadata {
            Some(text) => serde_json::from_str(text).map_err(|error| {
                invalid(reader.path(), format!("its {QUANTIZATION_KEY} is no JSON: {error}"))
            })?,
            None => config.find(&QUANTIZATION_KEYS),
        };
        Ok(config)
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// The values under any of these keys, in the config and then in those of its parts.
    fn find_all(&self, keys: &[&str]) -> Vec<Value> {
        let parts = Vec::from_iter(self.file.iter().flat_map(parts).map(|(_, part)| part));
        let values =
            self.file.iter().chain(&parts).flat_map(|each| keys.iter().map(|key| each.get(key)));
        values.filter(|value| !value.is_null()).collect()
    }

    fn find(&self, keys: &[&str]) -> Value {
        self.find_all(keys).into_iter().next().unwrap_or_default()
    }

    /// The type that the model computes in.
    pub fn dtype(&self) -> Option<DType> {
        let dtype: DType = self.find(&DTYPE_KEYS).as_str()?.parse().ok()?;
        (dtype.kind() == Kind::Float).then_some(dtype)
    }

    /// Those of the model and of its parts.
    pub fn model_types(&self) -> Vec<Value> {
        self.find_all(&["model_type"])
    }

    /// Whether the head shares the weight of the embeddings.
    pub fn is_tied(&self) -> bool {
        self.find(&["tie_word_embeddings"]) == true
    }

    /// The text of the config for weights of a new type, and with this quantisation or none.
    pub fn rewritten(&self, dtype: Option<DType>, quantization: Option<&Value>) -> Option<String> {
        let mut config = self.file.clone()?;
        rewrite(&mut config, dtype, 0);
        if let Some(dtype) =
            dtype.filter(|_| DTYPE_KEYS.iter().all(|key| config.get(key).is_null()))
        {
            config.set(DTYPE_KEYS[0], &dtype.name());
        }
        if let Some(quantization) = quantization {
            config.set(QUANTIZATION_KEY, quantization);
        }
        Some(config.text())
    }
}

fn rewrite(config: &mut Object, dtype: Option<DType>, depth: usize) {
    QUANTIZATION_KEYS.iter().for_each(|key| config.remove(key));
    for key in DTYPE_KEYS {
        if let Some(dtype) = dtype.filter(|_| config.get(key).is_string()) {
            config.set(key, &dtype.name());
        }
    }
    for (key, mut part) in parts(config).into_iter().filter(|_| depth < MOST_DEPTH) {
        rewrite(&mut part, dtype, depth + 1);
        config.set(&key, &part);
    }
}
