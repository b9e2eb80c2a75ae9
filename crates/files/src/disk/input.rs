//! A file that is open for reading, and whether it has changed since.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use restride_tensor::Result;

use super::errors::{check_regular, in_file};
use super::positioned::read_exact_at;

/// File times advance in ticks of the system's clock, which are at most this long.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub fn open_regular(path: &Path) -> io::Result<File> {
    // Before opening, since that waits for a pipe to have a writer.
    check_regular(&std::fs::metadata(path)?)?;
    File::open(path)
}

#[derive(Debug)]
pub struct Input {
    pub path: PathBuf,
    file: File,
    when_opened: Metadata,
}

impl Input {
    pub fn open<H>(
        path: &Path,
        read_header: impl FnOnce(&File, u64) -> Result<H>,
    ) -> Result<(Self, H)> {
        let file = open_regular(path).map_err(in_file(path))?;
        let when_opened = file.metadata().map_err(in_file(path))?;
        // A write in the same tick as the last would leave the times as they are, so let it pass.
        if let Some(age) = last_change(&when_opened).and_then(|time| time.elapsed().ok()) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(age));
        }
        let header = read_header(&file, when_opened.len());
        let input = Self { path: path.into(), file, when_opened };
        input.check_unchanged()?;
        Ok((input, header?))
    }

    /// Fills `bytes`, from any thread. They count only if the file is unchanged afterwards.
    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        read_exact_at(&self.file, bytes, offset)
            .map_err(
                |error| if error.kind() == ErrorKind::UnexpectedEof { changed() } else { error },
            )
            .map_err(in_file(&self.path))
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let before = &self.when_opened;
        let now = self.file.metadata().map_err(in_file(&self.path))?;
        let is_same = now.len() == before.len()
            && now.modified().ok() == before.modified().ok()
            // Saving over a file unlinks it. That counts as a change, but our bytes stay.
            && (last_change(&now) == last_change(before) || links(&now) < links(before));
        if is_same { Ok(()) } else { Err(in_file(&self.path)(changed())) }
    }
}

fn changed() -> io::Error {
    io::Error::other("The file has changed since it was opened")
}

/// The status change time. Unlike the modification time, `cp -p` cannot set it back.
#[cfg(unix)]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let seconds = metadata.ctime().try_into().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, metadata.ctime_nsec() as u32))
}

#[cfg(windows)]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}

#[cfg(unix)]
fn links(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::nlink(metadata)
}

#[cfg(windows)]
fn links(_: &Metadata) -> u64 {
    1
}
