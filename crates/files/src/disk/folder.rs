//! A new folder that appears with all its files, or not at all.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::replacement::{Replacement, folder_of, follow_links};

/// Its files have no names until all are written, so on Linux even a killed process leaves nothing.
pub struct NewFolder {
    target: PathBuf,
    /// An empty folder that is there already may be a mount point, so it is filled and not replaced.
    exists: bool,
}

impl NewFolder {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Without a closing slash, which would hide a link.
        let target = follow_links(&PathBuf::from_iter(path.components()))?;
        let exists = match target.read_dir().map(|mut entries| entries.next().is_none()) {
            Ok(true) => true,
            Ok(false) => {
                let message = "The folder is not empty: remove it, or name another";
                return Err(io::Error::new(ErrorKind::DirectoryNotEmpty, message));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        Ok(Self { target, exists })
    }

    /// Starts a file, on the file system that the folder will be on.
    pub fn start_file(&self) -> io::Result<Replacement> {
        let nearest = self.target.ancestors().find(|folder| folder.is_dir());
        Replacement::in_folder(nearest.unwrap_or(&self.target))
    }

    /// Puts synced files in their places, which are relative to the folder, in this order.
    pub fn commit(self, files: Vec<(PathBuf, Replacement)>) -> io::Result<()> {
        let parent = if self.exists { &self.target } else { folder_of(&self.target) };
        std::fs::create_dir_all(parent)?;
        let scratch = tempfile::Builder::new().tempdir_in(parent)?;
        // Unlike the temporary folder, this has the usual mode.
        let staged = scratch.path().join("new");
        std::fs::create_dir(&staged)?;
        let mut tops = Vec::new();
        for (place, mut file) in files {
            tops.extend(place.iter().next().map(PathBuf::from).filter(|top| !tops.contains(top)));
            std::fs::create_dir_all(folder_of(&staged.join(&place)))?;
            file.aim_at(staged.join(place));
            file.commit()?;
        }
        if !self.exists {
            return std::fs::rename(staged, &self.target);
        }
        tops.iter().try_for_each(|top| std::fs::rename(staged.join(top), self.target.join(top)))
    }
}
