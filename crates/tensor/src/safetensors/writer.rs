//! Saving views as a file.

use std::collections::BTreeMap;
use std::path::Path;

use restride_dtype::DType;
use restride_layout::LayoutOps;

use super::Draft;
use crate::{DynView, Result};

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
    pub fn insert(&mut self, name: impl Into<String>, view: impl Into<DynView<'a>>, dtype: DType) {
        self.entries.insert(name.into(), (view.into(), dtype));
    }

    /// Adds free-form text.
    pub fn insert_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Writes the file. It appears whole or not at all, and an existing one is replaced only then.
    ///
    /// # Errors
    /// If a type cannot be stored or converted, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_progress(path, |_| {})
    }

    /// As [`save`](Self::save), calling `progress` with the name of each tensor that is written.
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
