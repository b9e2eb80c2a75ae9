//! Errors that name their file.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::Path;

use restride_tensor::Error;

pub fn in_file(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

/// The error for contents that the format does not allow.
pub fn invalid(path: &Path, message: impl ToString) -> Error {
    in_file(path)(io::Error::new(ErrorKind::InvalidData, message.to_string()))
}

/// Refuses a folder, a pipe, a socket or a device.
pub fn check_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() {
        Ok(())
    } else if metadata.is_dir() {
        Err(io::Error::new(ErrorKind::IsADirectory, "Is a directory"))
    } else {
        Err(io::Error::new(ErrorKind::InvalidInput, "Is a pipe, socket or device, not a file"))
    }
}
