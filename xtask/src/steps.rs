//! Running named steps, and reporting honestly which passed, failed or were skipped.

use std::fmt;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

/// The error of a step that could not run here.
#[derive(Debug)]
pub struct Skip {
    reason: String,
    /// Whether it fails the run when `CI=true`.
    required: bool,
}

impl Skip {
    /// For something that CI must have.
    pub fn required(reason: impl Into<String>) -> anyhow::Error {
        anyhow::Error::msg(Self { reason: reason.into(), required: true })
    }

    /// For something that is run where it is available.
    pub fn optional(reason: impl Into<String>) -> anyhow::Error {
        anyhow::Error::msg(Self { reason: reason.into(), required: false })
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

pub struct Steps<'a> {
    filter: &'a [String],
    report: Vec<String>,
    failed: usize,
}

impl<'a> Steps<'a> {
    pub fn new(filter: &'a [String]) -> Self {
        Self { filter, report: Vec::new(), failed: 0 }
    }

    pub fn run(&mut self, name: &str, step: impl FnOnce() -> Result<()>) {
        if !self.filter.is_empty() && !self.filter.iter().any(|part| name.contains(part)) {
            return;
        }
        eprintln!("\n== {name}");
        let start = Instant::now();
        let in_ci = std::env::var("CI").is_ok_and(|ci| ci == "true");
        let line = match step() {
            Ok(()) => format!("passed   {name} ({:.0} s)", start.elapsed().as_secs_f64()),
            Err(error)
                if error.downcast_ref::<Skip>().is_some_and(|skip| !(skip.required && in_ci)) =>
            {
                format!("skipped  {name}: {error}")
            }
            Err(error) => {
                self.failed += 1;
                format!("FAILED   {name}: {error:#}")
            }
        };
        eprintln!("{line}");
        self.report.push(line);
    }

    /// Runs two lists of steps side by side, so that a core is not idle while one links or waits.
    pub fn side_by_side(&mut self, sh: &Shell, [first, second]: [fn(&Shell, &mut Steps<'_>); 2]) {
        let other_shell = sh.clone();
        let mut other = Steps::new(self.filter);
        std::thread::scope(|scope| {
            let other = &mut other;
            scope.spawn(move || second(&other_shell, other));
            first(sh, self);
        });
        self.report.extend(other.report);
        self.failed += other.failed;
    }

    pub fn finish(self) -> Result<()> {
        println!("\n{}", self.report.join("\n"));
        ensure!(!self.report.is_empty(), "no step matches {:?}", self.filter);
        ensure!(self.failed == 0, "{} of {} steps failed", self.failed, self.report.len());
        Ok(())
    }
}
