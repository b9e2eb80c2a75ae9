//! The command `restride`, for `restride.__main__`.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Run a command line, and return its exit status.
#[pyfunction]
pub fn _run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| restride_cli::run(arguments))
}
