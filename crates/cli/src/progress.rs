//! The progress bar, and stopping at Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The first signal asks the work to stop and clean up. A second ends the process.
pub fn stop_on_signals() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        if IS_INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    })?)
}

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}

/// A function that moves a bar, which shows only on a terminal and goes when the function is dropped.
pub fn bar() -> Result<impl FnMut(u64, u64) -> ControlFlow<()>> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        if is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}
