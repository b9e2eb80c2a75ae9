//! Saving views as a file.

use std::collections::BTreeMap;
use std::path::Path;

use restride_tensor::dtype::DType;
use restride_tensor::layout::LayoutOps;
use restride_tensor::{DynView, Result};

use super::Draft;

/// Collects views, and saves them as one file, copying one at a time.
#[derive(Clone, Debug, Default)]
pub struct Writer<'a> {
    entries: BTreeMap<String, (DynView<'a>, DType)>,
    metadata: BTreeMap<String, String>,
}

impl<'a> Writer<'a> {
    /// A writer with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a view, to be converted to `dtype` by the plain rules. It replaces one of the same name.
    ///
    /// ```
    /// use restride_files::safetensors::{Reader, Writer};
    /// use restride_files::tensor::Tensor;
    /// use restride_files::tensor::dtype::DType;
    /// use restride_files::tensor::layout::LayoutOps;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let weights = Tensor::full([2, 3], 0.5f32)?;
    /// let mut writer = Writer::new();
    /// writer.insert("w", weights.view().transpose(), DType::Bf16);
    /// writer.save(&path)?;
    /// assert_eq!(Reader::open(&path)?.get("w").unwrap().shape(), [3, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn insert(&mut self, name: impl Into<String>, view: impl Into<DynView<'a>>, dtype: DType) {
        self.entries.insert(name.into(), (view.into(), dtype));
    }

    /// Adds free-form text.
    ///
    /// ```
    /// use restride_files::safetensors::{Reader, Writer};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let mut writer = Writer::new();
    /// writer.insert_metadata("format", "pt");
    /// writer.save(&path)?;
    /// assert_eq!(Reader::open(&path)?.shards().next().unwrap().1["format"], "pt");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn insert_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Writes the file. It appears whole or not at all, and an existing one is replaced only then.
    ///
    /// ```
    /// use restride_files::safetensors::{Reader, Writer};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// Writer::new().save(&path)?;
    /// assert_eq!(Reader::open(&path)?.iter().len(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a type cannot be stored or converted, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_progress(path, |_| {})
    }

    /// Writes the file, and calls `progress` with the name of each tensor that has been written.
    ///
    /// ```
    /// use restride_files::safetensors::Writer;
    /// use restride_files::tensor::dtype::DType;
    /// use restride_files::tensor::view::View;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let mut writer = Writer::new();
    /// writer.insert("step", View::scalar(&7), DType::I64);
    /// let mut written = Vec::new();
    /// writer.save_with_progress(&path, |name| written.push(name.to_owned()))?;
    /// assert_eq!(written, ["step"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`save`](Self::save).
    pub fn save_with_progress(
        &self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(&str),
    ) -> Result<()> {
        let declared =
            self.entries.iter().map(|(name, (view, dtype))| (&name[..], view.shape(), *dtype));
        let mut draft = Draft::create(path, declared, &self.metadata)?;
        for (name, (view, _)) in &self.entries {
            draft.write(name, view)?;
            progress(name);
        }
        draft.finish()
    }
}
