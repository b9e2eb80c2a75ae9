//! Writing a converted model, as a file or as a folder, whole or not at all.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use restride_tensor::Result;

use super::companions::Companions;
use super::config::{self, BLOCK_KEY, QUANTIZATION_KEY};
use super::json::Object;
use super::plan::{Plan, Step};
use super::run::{Run, Summary};
use crate::disk::errors::{in_file, invalid};
use crate::disk::folder::NewFolder;
use crate::disk::input::open_regular;
use crate::disk::replacement::{Replacement, folder_of};
use crate::progress::Progress;
use crate::safetensors::Draft;

pub fn file(plan: &Plan<'_>, output: &Path, progress: &mut Progress<'_>) -> Result<Summary> {
    let input = plan.reader.path();
    let inputs = [input.canonicalize(), input.with_file_name(config::FILE_NAME).canonicalize()];
    if output
        .canonicalize()
        .is_ok_and(|output| inputs.iter().flatten().any(|input| *input == output))
    {
        return Err(invalid(output, "the output would replace the input"));
    }
    let mut run = Run::new(plan, progress);
    let file = write_shard(plan, &mut run, 0, true, (output, Replacement::create))?;
    run.report()?;
    file.commit().map_err(in_file(output))?;
    Ok(run.summary)
}

pub fn folder(
    plan: &Plan<'_>,
    output: &Path,
    takes_companions: bool,
    progress: &mut Progress<'_>,
) -> Result<Summary> {
    let folder = NewFolder::new(output).map_err(in_file(output))?;
    let name_of = |path: &Path| PathBuf::from(path.file_name().expect("it is a file"));
    let shards = Vec::from_iter(plan.reader.shards().map(|(path, _)| name_of(path)));
    let input = std::path::absolute(plan.reader.path()).map_err(in_file(plan.reader.path()))?;
    let rewritten = [&shards[..], &[name_of(&input)]].concat();
    let input = folder_of(&input);
    let companions = takes_companions.then(|| Companions::find(input, &rewritten)).transpose();
    let companions = companions.map_err(in_file(input))?.unwrap_or_default();
    let index = plan
        .reader
        .index()
        .map(|path| Ok::<_, restride_tensor::Error>((name_of(path), Object::read(path)?)))
        .transpose()?;

    let small_file = |name: PathBuf, contents: &mut dyn Read| {
        let mut write = || {
            let file = folder.start_file()?;
            io::copy(contents, &mut file.file())?;
            file.file().sync_all().map(|()| file)
        };
        write().map_err(in_file(&output.join(&name))).map(|file| (name, file))
    };
    let mut files = Vec::new();
    for name in companions.copied {
        let path = input.join(&name);
        files.push(small_file(name, &mut open_regular(&path).map_err(in_file(&path))?)?);
    }
    let mut run = Run::new(plan, progress);
    for (shard, name) in shards.iter().enumerate() {
        let place = (&*output.join(name), |_: &Path| folder.start_file());
        files.push((
            name.clone(),
            write_shard(plan, &mut run, shard, !plan.config.exists(), place)?,
        ));
    }
    if let Some((name, old)) = index {
        let text = new_index(plan, old, &shards, run.summary.bytes_after);
        files.push(small_file(name, &mut text.as_bytes())?);
    }
    if let Some(text) = plan.config.rewritten(plan.dtype, plan.quantization.as_ref()) {
        files.push(small_file(config::FILE_NAME.into(), &mut text.as_bytes())?);
    }
    run.report()?;
    folder.commit(files).map_err(in_file(output))?;
    Ok(Summary { left_out: companions.left_out, ..run.summary })
}

/// A shard that `stands_alone` has no config, so it records its own quantisation.
fn write_shard(
    plan: &Plan<'_>,
    run: &mut Run<'_, '_>,
    shard: usize,
    stands_alone: bool,
    (path, open): (&Path, impl FnOnce(&Path) -> io::Result<Replacement>),
) -> Result<Replacement> {
    let mut metadata = plan.reader.shards().nth(shard).expect("there is such a shard").1.clone();
    metadata.retain(|key, _| key != BLOCK_KEY && key != QUANTIZATION_KEY);
    if let Some(quantization) = plan.quantization.as_ref().filter(|_| stands_alone) {
        metadata.insert(QUANTIZATION_KEY.into(), quantization.to_string());
    }
    let steps = || plan.steps.iter().filter(|step| step.shard == shard);
    let parts = Vec::from_iter(steps().flat_map(Step::parts));
    let declared = parts.iter().map(|(name, shape, dtype)| (&name[..], &shape[..], *dtype));
    let mut draft = Draft::start(path, open, declared, &metadata)?;
    steps().try_for_each(|step| run.write(step, &mut draft))?;
    draft.into_synced()
}

/// The text of the old index, with the tensors that there are now.
fn new_index(plan: &Plan<'_>, mut index: Object, shards: &[PathBuf], total: u64) -> String {
    let mut weight_map = BTreeMap::new();
    for step in &plan.steps {
        for (name, ..) in step.parts() {
            weight_map.insert(name, shards[step.shard].to_string_lossy());
        }
    }
    let mut metadata = index.object("metadata").unwrap_or_default();
    metadata.set("total_size", &total);
    index.set("metadata", &metadata);
    index.set("weight_map", &weight_map);
    index.text()
}
