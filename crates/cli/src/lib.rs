#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod convert;
mod info;
mod progress;
mod rearrange;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use clap::Parser;

/// Convert and quantise models, and rearrange arrays that are larger than memory.
#[derive(Parser)]
#[command(name = "restride", bin_name = "restride", version)]
enum Command {
    /// Write a safetensors model in another type, or quantised.
    Convert(convert::Arguments),
    /// Reorder, split or merge the axes of a .npy file of any size.
    Rearrange(rearrange::Arguments),
    /// List the tensors of a file or a model, its metadata, and how it is quantised.
    Info(info::Arguments),
}

/// Runs a command line, whose first word is the program's name, and gives the exit status.
///
/// It takes over the process's handling of Ctrl-C, so it is for a program's `main`.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => return usage.print().map_or(1, |()| usage.exit_code() as u8),
    };
    let out = &mut io::stdout();
    let result = progress::stop_on_signals().and_then(|()| match command {
        Command::Convert(arguments) => convert::run(arguments, out),
        Command::Rearrange(arguments) => rearrange::run(arguments, out),
        Command::Info(arguments) => info::run(&arguments, out),
    });
    let (status, message) = match result {
        Ok(()) => return 0,
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|cause: &io::Error| cause.kind() == ErrorKind::BrokenPipe) =>
        {
            return 0;
        }
        Err(error) if matches!(error.downcast_ref(), Some(restride::Error::Cancelled)) => {
            (130, "interrupted, so nothing was written".into())
        }
        Err(error) => (1, error.to_string()),
    };
    drop(writeln!(io::stderr(), "error: {message}"));
    status
}
