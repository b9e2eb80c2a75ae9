//! Finding the files of a model: in a folder, and in the index of its shards.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use restride_tensor::Result;

use super::header::LONGEST;
use super::json::{for_each_member, parse};
use crate::disk::errors::{in_file, invalid};
use crate::disk::input::open_regular;

const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
/// An index comes first, since its shards have the other suffix.
const SUFFIXES: [&str; 2] = [".safetensors.index.json", ".safetensors"];

pub fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// The file or the index that a folder's model starts from.
pub fn find_model(folder: &Path) -> Result<PathBuf> {
    if let Some(path) = USUAL_NAMES.map(|name| folder.join(name)).into_iter().find(|p| p.exists()) {
        return Ok(path);
    }
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>();
    let mut names: Vec<_> = list().map_err(in_file(folder))?;
    names.sort();
    for suffix in SUFFIXES {
        let mut found = names.iter().filter(|name| name.to_string_lossy().ends_with(suffix));
        match (found.next(), found.next()) {
            (None, _) => {}
            (Some(name), None) => return Ok(folder.join(name)),
            (Some(first), Some(second)) => {
                let message = format!("the folder has both {first:?} and {second:?}: name one");
                return Err(invalid(folder, message));
            }
        }
    }
    let message = "No safetensors file or index in this folder";
    Err(in_file(folder)(io::Error::new(ErrorKind::NotFound, message)))
}

/// The name of each tensor that an index lists, and the file name of its shard.
pub fn read_weight_map(path: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut json = Vec::new();
    let read = |file: std::fs::File| file.take(LONGEST + 1).read_to_end(&mut json);
    if open_regular(path).and_then(read).map_err(in_file(path))? as u64 > LONGEST {
        return Err(invalid(path, format!("the index is over the limit of {LONGEST} bytes")));
    }

    let mut weight_map = None;
    for_each_member(&json, path, "index", |key, value| {
        if key != "weight_map" {
            return Ok(());
        }
        let shards = weight_map.insert(BTreeMap::new());
        for_each_member(value.get().as_bytes(), path, "weight_map", |name, shard| {
            let shard: PathBuf = parse(shard, path, "weight_map")?;
            if shard.file_name() != Some(shard.as_ref()) {
                return Err(invalid(path, format!("the shard {shard:?} is not beside its index")));
            }
            shards.insert(name, shard);
            Ok(())
        })
    })?;
    weight_map.ok_or_else(|| invalid(path, "the index has no weight_map"))
}
