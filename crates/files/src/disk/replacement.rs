//! A new file that takes the place of any old one in a single step, once it is whole.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use restride_tensor::Result;
use tempfile::TempPath;

use super::errors::{check_regular, in_file};
#[cfg(target_os = "linux")]
use super::unnamed;

/// Linux follows no more symbolic links than this.
const MOST_LINKS: usize = 40;

/// Writes a file that goes with a model, such as its index, the way that a
/// [`Draft`](crate::safetensors::Draft) writes one: whole or not at all.
///
/// ```
/// use restride_files::safetensors::write_atomically;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// write_atomically(&path, "{}")?;
/// assert_eq!(std::fs::read_to_string(&path)?, "{}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the path is a folder, a pipe or a device, or the file cannot be written.
pub fn write_atomically(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let replacement = Replacement::create(path.as_ref())?;
        replacement.file().write_all(contents.as_ref())?;
        replacement.file().sync_all()?;
        replacement.commit()
    };
    write().map_err(in_file(path.as_ref()))
}

#[derive(Debug)]
pub struct Replacement {
    file: File,
    name: Name,
    /// Absolute, and not a symbolic link.
    target: PathBuf,
}

/// What the new file is called until it is whole.
#[derive(Debug)]
enum Name {
    Temporary(TempPath),
    #[cfg(target_os = "linux")]
    Unnamed,
}

impl Replacement {
    pub fn create(path: &Path) -> io::Result<Self> {
        let old = match std::fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?),
        };
        old.as_ref().map_or(Ok(()), check_regular)?;
        let target = follow_links(path)?;
        // Until it has the old file's group and mode, nobody else may open it.
        let mode = old.as_ref().map_or(0o666, |old| mode_of(old) & 0o600);
        let (file, name) = create_temporary(folder_of(&target), mode)?;
        old.map_or(Ok(()), |old| copy_access(&old, &file))?;
        Ok(Self { file, name, target })
    }

    /// A new file that is made in one folder, and will be [aimed](Self::aim_at) at a place on the
    /// same file system.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let (file, name) = create_temporary(folder, 0o666)?;
        Ok(Self { file, name, target: folder.into() })
    }

    /// Changes where the file will go, to an absolute path that is not a link.
    pub fn aim_at(&mut self, target: PathBuf) {
        self.target = target;
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the file in its place. The caller has synced it.
    pub fn commit(self) -> io::Result<()> {
        match self.name {
            Name::Temporary(name) => Ok(name.persist(&self.target)?),
            #[cfg(target_os = "linux")]
            Name::Unnamed => match unnamed::link(&self.file, &self.target) {
                // A link cannot replace a file, so this one has a second name for an instant.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    let link = |name: &Path| unnamed::link(&self.file, name);
                    let named = tempfile::Builder::new().make_in(folder_of(&self.target), link)?;
                    Ok(named.persist(&self.target)?)
                }
                linked => linked,
            },
        }
    }

    /// Drops the file without waiting for the system to free it, which can take seconds.
    pub fn discard_in_background(self) {
        drop(self.name);
        // If no thread can start, the file is closed here.
        drop(std::thread::Builder::new().spawn(move || drop(self.file)));
    }
}

/// Where a path leads. Unlike `canonicalize`, this also follows a link to a file that is not there.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(link) = path.read_link() else { break };
        path = folder_of(&path).join(link);
    }
    Ok(path)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn create_temporary(
    folder: &Path,
    #[cfg_attr(not(unix), expect(unused_variables))] mode: u32,
) -> io::Result<(File, Name)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder, mode) {
        return Ok((file, Name::Unnamed));
    }
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let (file, name) =
        tempfile::Builder::new().make_in(folder, |name| options.open(name))?.into_parts();
    Ok((file, Name::Temporary(name)))
}

#[cfg(unix)]
fn mode_of(metadata: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o777
}

#[cfg(not(unix))]
fn mode_of(_: &Metadata) -> u32 {
    0o666
}

/// Gives `file` the mode of `old`, and its group and owner as far as this user may.
#[cfg(unix)]
fn copy_access(old: &Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let mut mode = mode_of(old);
    if fchown(file, None, Some(old.gid())).is_err() && file.metadata()?.gid() != old.gid() {
        // The members of another group get no more than everybody had.
        mode &= 0o707 | (mode & 0o007) << 3;
    }
    // A file system with one mode for all files, such as FAT, refuses to set it.
    if mode_of(&file.metadata()?) != mode {
        file.set_permissions(PermissionsExt::from_mode(mode))?;
    }
    // Only root may give a file away.
    drop(fchown(file, Some(old.uid()), None));
    Ok(())
}

/// On Windows, a new file takes its access rights from its folder.
#[cfg(not(unix))]
fn copy_access(_: &Metadata, _: &File) -> io::Result<()> {
    Ok(())
}
