//! The benchmarks, one suite after another, so that nothing is timed beside a build.

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::{python, system};

const SUITES: [&str; 15] = [
    "jobs",
    "cliffs",
    "workloads",
    "hptt57",
    "random",
    "sizes",
    "views",
    "python",
    "calls",
    "narrow",
    "four_bits",
    "volumes",
    "sweep",
    "casts",
    "opencl",
];

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let mut suites = Vec::new();
    let mut options = Vec::new();
    let mut filter = "";
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument {
            "--filter" => filter = arguments.next().unwrap_or_default(),
            "--device" => options.extend([argument, arguments.next().unwrap_or_default()]),
            "--alone" | "--candidates" => options.push(argument),
            suite if SUITES.contains(&suite) => suites.push(suite),
            _ => bail!("unknown suite or option {argument:?}: see `cargo xtask help`"),
        }
    }
    if suites.is_empty() {
        suites = SUITES.into();
    }
    if suites.contains(&"opencl")
        && let Err(reason) = system::opencl(sh)
    {
        eprintln!("skipped  opencl: {reason}");
        suites.retain(|&suite| suite != "opencl");
    }
    let mut features = Vec::from_iter(suites.contains(&"opencl").then_some("--features=opencl"));
    if options.contains(&"--alone") || options.contains(&"--candidates") {
        features.push("--no-default-features");
    }
    let features = &features;
    let mut interpreter = None;
    for suite in suites {
        match suite {
            "views" => {
                cmd!(sh, "cargo bench -p restride-benches --bench views -- {filter}").run()?
            }
            "jobs" | "cliffs" | "python" | "calls" | "narrow" | "four_bits" | "volumes"
            | "sweep" | "casts" => {
                let python = match &interpreter {
                    Some(python) => python,
                    None => interpreter.insert(python::install_wheels(sh, "wheel")?),
                };
                match suite {
                    "jobs" => {
                        for threads in ["1", "2"] {
                            cmd!(
                                sh,
                                "{python} benches/python/jobs.py {filter} --threads {threads}"
                            )
                            .run()?;
                        }
                    }
                    "cliffs" => cmd!(sh, "{python} benches/python/cliffs.py {filter}").run()?,
                    "python" => cmd!(sh, "{python} benches/python/race.py {filter}").run()?,
                    _ => cmd!(sh, "{python} benches/python/{suite}.py").run()?,
                }
            }
            _ => {
                let options = &options;
                cmd!(sh, "cargo run --release -p restride-benches {features...} -- {suite} --filter {filter} --chart target/workloads.svg {options...}").run()?;
            }
        }
    }
    Ok(())
}
