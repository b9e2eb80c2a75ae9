//! Everything that CI runs.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::steps::{Skip, Steps};
use crate::system::HOST_FEATURES;
use crate::{compatibility, cross, devices, graph, outside, python, safety, wheel};

/// The quick loop: formatting, lints and the host tests.
pub fn check(sh: &Shell, steps: &mut Steps<'_>) {
    lints(sh, steps);
    steps.run("host tests and doc tests", || Ok(cmd!(sh, "cargo test {HOST_FEATURES}").run()?));
}

fn lints(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("format", || Ok(cmd!(sh, "cargo fmt --all --check").run()?));
    steps.run("clippy", || {
        let all = ["--workspace", "--all-features", "--all-targets"];
        Ok(cmd!(sh, "cargo clippy --locked {all...} -- -D warnings").run()?)
    });
}

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    // Each build here is made once, and never debugged. Keeping either kind of state would slow it.
    let _lean =
        [sh.push_env("CARGO_INCREMENTAL", "0"), sh.push_env("CARGO_PROFILE_DEV_DEBUG", "false")];
    steps.side_by_side(sh, [on_this_system, in_other_builds]);
}

/// These steps each have a build folder of their own.
fn in_other_builds(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("AVX-512, on a model of its vectors", || avx512(sh));
    cross::run(sh, steps);
    safety::sanitize(sh, steps);
}

fn on_this_system(sh: &Shell, steps: &mut Steps<'_>) {
    lints(sh, steps);
    steps.run("crate graph", || graph::check(sh));
    steps.run("each crate alone", || each_crate_alone(sh));
    steps.run("rustdoc", || {
        Ok(cmd!(sh, "cargo doc --no-deps --all-features")
            .env("RUSTDOCFLAGS", "-D warnings")
            .run()?)
    });
    devices::run(sh, steps);
    steps.run("Python lints", || python_lints(sh));
    steps.run("Python: the DLPack header", || dlpack_header(sh));
    steps.run("Python tests", || {
        let python = python::install_wheels(sh, "dev")?;
        let _driver = devices::test_driver(sh)?;
        Ok(cmd!(sh, "{python} -m pytest -q -rs crates/python/tests").run()?)
    });
    compatibility::run(sh, steps);
    wheel::run(sh, steps);
    outside::run(sh, steps);
}

fn each_crate_alone(sh: &Shell) -> Result<()> {
    for (name, ..) in graph::LIBRARIES {
        for features in [None, Some("--no-default-features")] {
            cmd!(sh, "cargo clippy --quiet -p {name} {features...} -- -D warnings").run()?;
        }
    }
    cmd!(sh, "cargo clippy --quiet -p restride-python -- -D warnings").run()?;
    for feature in ["cuda", "opencl"] {
        cmd!(sh, "cargo clippy --quiet -p restride --features {feature} -- -D warnings").run()?;
    }
    Ok(())
}

/// The host tests run every tier that the processor has. Where that leaves AVX-512 out, this runs it
/// on a software model of its vectors.
fn avx512(sh: &Shell) -> Result<()> {
    if !cfg!(target_arch = "x86_64") {
        return Err(Skip::optional("this is not x86-64"));
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512bw") {
        return Err(Skip::optional("the host tests ran the real instructions"));
    }
    let command = cmd!(
        sh,
        "cargo test -p restride-copy --features rayon --tests --target-dir target/avx512-model"
    );
    let command = command.env("RUSTFLAGS", "--cfg restride_model_avx512");
    Ok(command.env("RESTRIDE_TEST_PERCENT", "40").run()?)
}

fn python_lints(sh: &Shell) -> Result<()> {
    let python = python::environment(sh)?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check crates benches").run()?;
    Ok(cmd!(sh, "{python} -m mypy --strict --cache-dir target/mypy crates/python/python").run()?)
}

fn dlpack_header(sh: &Shell) -> Result<()> {
    let (python, find) = (python::environment(sh)?, "import tvm_ffi; print(tvm_ffi.__path__[0])");
    let package =
        cmd!(sh, "{python} -c {find}").read().context("apache-tvm-ffi is not installed")?;
    let header = format!("{package}/include/dlpack/dlpack.h");
    Ok(cmd!(sh, "cargo test -p restride-dlpack --test header -- --ignored")
        .env("DLPACK_HEADER", header)
        .run()?)
}
