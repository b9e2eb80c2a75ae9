//! Converting a model: a safetensors file, or a folder with shards, a config and a tokenizer.
//!
//! ```
//! use std::ops::ControlFlow::Continue;
//!
//! use restride_files::model::{Format, Model, Options};
//! # use restride_files::{safetensors::Writer, tensor::Tensor, tensor::dtype::DType};
//! # let folder = tempfile::tempdir()?;
//! # let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
//! # let weight = Tensor::full([8, 192], 7.5f32)?;
//! # let mut writer = Writer::new();
//! # writer.insert("up_proj.weight", weight.view(), DType::F32);
//! # writer.save(&input)?;
//!
//! let mut options = Options::default();
//! options.quantize = Some(Format::Int4);
//! let summary = Model::open(&input)?.convert(&output, &options, &mut |_, _| Continue(()))?;
//! assert_eq!(summary.quantized, 1);
//!
//! let quantized = Model::open(&output)?.quantized()?;
//! assert_eq!(quantized["up_proj.weight"], "int4, with float32 scales for groups of 64");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod companions;
mod config;
mod format;
mod json;
mod linear;
mod loss;
mod options;
mod plan;
mod quantized;
mod recognise;
mod run;
mod save;

use std::collections::BTreeMap;
use std::path::Path;

use restride_tensor::Result;

use self::config::Config;
pub use self::format::Format;
pub use self::options::Options;
pub use self::run::Summary;
use crate::progress::Progress;
use crate::safetensors::Reader;

/// An open model, with the `config.json` that lies beside its weights, if one does.
#[derive(Debug)]
pub struct Model {
    reader: Reader,
    config: Config,
    is_folder: bool,
}

impl Model {
    /// Opens a safetensors file, the index of a sharded model, or a folder that has either.
    ///
    /// The [module](self) has an example.
    ///
    /// # Errors
    /// If the weights cannot be [opened](Reader::open_model), or a config beside them cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let reader = Reader::open_model(&path)?;
        let config = Config::beside(&reader)?;
        Ok(Self { reader, config, is_folder: path.as_ref().is_dir() })
    }

    /// The model's tensors, as they are stored.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The name of each quantised weight, and its layout in words.
    ///
    /// # Errors
    /// If the model has a quantised layout that restride does not know. The error names it.
    pub fn quantized(&self) -> Result<BTreeMap<String, String>> {
        let found = recognise::recognise(&self.reader, &self.config, None)?;
        Ok(found.weights.into_iter().map(|(name, weight)| (name, weight.to_string())).collect())
    }

    /// Writes the model in another type, or quantised, a few rows of one tensor at a time.
    ///
    /// A file gives a file. A folder or an index gives a folder, which must be new or empty, with the
    /// shards, a config that is true of them, and the tokenizer and other small files. The output appears
    /// whole or not at all. The [module](self) has an example.
    ///
    /// # Errors
    /// Before anything is written: if a layout is unknown, the options do not fit the model, or the
    /// output would replace the input. Later: if a value does not fit its new type, a file cannot be
    /// read or written, or `progress` stops it.
    pub fn convert(
        &self,
        output: impl AsRef<Path>,
        options: &Options,
        progress: &mut Progress<'_>,
    ) -> Result<Summary> {
        let plan = plan::Plan::new(&self.reader, &self.config, options)?;
        if self.is_folder || self.reader.index().is_some() {
            let takes_companions = self.is_folder || self.config.exists();
            save::folder(&plan, output.as_ref(), takes_companions, progress)
        } else {
            save::file(&plan, output.as_ref(), progress)
        }
    }
}
