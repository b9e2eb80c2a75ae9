//! A model on disk: one file, or shards and an index that names them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use restride::prelude::*;
use restride::safetensors::Archive;
use serde_json::Value;

use crate::options::{Block, parse_block};

/// The key of the metadata in which a file records the block of its scales.
pub const BLOCK_KEY: &str = "weight_block_size";
/// Mapped pages count as our memory until the map is gone, so it is renewed after this many bytes.
const RENEW_AFTER: usize = 16 << 20;

pub struct Shard {
    pub path: PathBuf,
    pub metadata: BTreeMap<String, String>,
}

pub struct Entry {
    pub shard: usize,
    pub shape: Vec<usize>,
    pub dtype: DType,
}

pub struct Model {
    pub index: Option<Value>,
    pub shards: Vec<Shard>,
    pub entries: BTreeMap<String, Entry>,
}

fn open(path: &Path) -> Result<Archive> {
    // SAFETY: we never write the input, and trust that nothing else does while we run.
    Ok(unsafe { Archive::open(path) }?)
}

fn read_json(path: &Path) -> Result<Value> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| path.display().to_string())
}

impl Model {
    pub fn open(path: &Path) -> Result<Self> {
        let is_index = path.extension().is_some_and(|extension| extension == "json");
        let index = is_index.then(|| read_json(path)).transpose()?;
        let listed: BTreeMap<String, PathBuf> = match &index {
            Some(index) => serde_json::from_value(index["weight_map"].clone())
                .with_context(|| format!("{} has no valid weight_map", path.display()))?,
            None => BTreeMap::new(),
        };
        let mut paths = BTreeSet::from_iter((!is_index).then(|| path.to_owned()));
        for file in listed.values() {
            ensure!(
                file.file_name() == Some(file.as_ref()),
                "the shard {file:?} is not beside its index"
            );
            paths.insert(path.with_file_name(file));
        }

        let mut model = Self { index, shards: Vec::new(), entries: BTreeMap::new() };
        for (shard, path) in paths.into_iter().enumerate() {
            let archive = open(&path)?;
            if let Some((_, error)) = archive.unsupported().next() {
                bail!(error);
            }
            for (name, tensor) in archive.iter() {
                let entry = Entry { shard, shape: tensor.shape().into(), dtype: tensor.dtype() };
                ensure!(
                    model.entries.insert(name.into(), entry).is_none(),
                    "{name} is in two shards"
                );
            }
            model.shards.push(Shard { path, metadata: archive.metadata().clone() });
        }
        if let Some((name, file)) =
            listed.iter().find(|(name, _)| !model.entries.contains_key(*name))
        {
            bail!("the index lists {name}, which is not in {}", file.display());
        }
        Ok(model)
    }

    /// The block of a shard's scales, if it or the `config.json` beside it says.
    pub fn stated_block(&self, shard: usize) -> Option<Block> {
        let Shard { path, metadata } = &self.shards[shard];
        metadata.get(BLOCK_KEY).and_then(|text| parse_block(text).ok()).or_else(|| {
            let config = read_json(&path.with_file_name("config.json")).ok()?;
            serde_json::from_value(config["quantization_config"][BLOCK_KEY].clone()).ok()
        })
    }
}

/// Gives a model's tensors, keeping little of it mapped.
pub struct Reader<'a> {
    model: &'a Model,
    mapped: BTreeMap<usize, Archive>,
    bytes_given: usize,
}

impl<'a> Reader<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, mapped: BTreeMap::new(), bytes_given: 0 }
    }

    pub fn tensor(&mut self, name: &str) -> Result<DynTensor> {
        if self.bytes_given > RENEW_AFTER {
            *self = Self::new(self.model);
        }
        let shard = self.model.entries[name].shard;
        if !self.mapped.contains_key(&shard) {
            self.mapped.insert(shard, open(&self.model.shards[shard].path)?);
        }
        let tensor = self.mapped[&shard].get(name).context("the file has changed")?;
        self.bytes_given += tensor.len() * tensor.dtype().size();
        Ok(tensor.clone())
    }
}
