//! Sanitizers, fuzzing, and tensors of over 2^32 elements.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::steps::{Skip, Steps};
use crate::system::{self, FILES, LIBRARY_TESTS, succeeds};

fn nightly_host(sh: &Shell) -> Result<String> {
    let host = cmd!(sh, "rustup run nightly rustc --print host-tuple").ignore_stderr().read();
    host.map_err(|_| Skip::optional("there is no nightly toolchain"))
}

pub fn sanitize(sh: &Shell, steps: &mut Steps<'_>) {
    // The copy tests run every tier by themselves.
    steps.run("AddressSanitizer, with leak checks", || {
        let host = nightly_host(sh)?;
        Ok(cmd!(sh, "rustup run nightly cargo test --tests {LIBRARY_TESTS...} {FILES} --target {host} --target-dir target/asan")
            .env("RUSTFLAGS", "-Zsanitizer=address --cfg restride_sanitize")
            .env("ASAN_OPTIONS", "detect_leaks=1:allocator_may_return_null=1")
            .env("RESTRIDE_TEST_PERCENT", "50")
            .run()?)
    });
    steps.run("Miri", || {
        if !succeeds(cmd!(sh, "rustup run nightly cargo miri --version")) {
            return Err(Skip::optional("install it with `rustup +nightly component add miri`"));
        }
        Ok(cmd!(sh, "rustup run nightly cargo miri test --lib --test '*' --target-dir target/miri")
            .env("MIRIFLAGS", "-Zmiri-disable-isolation -Zmiri-tree-borrows -Zmiri-ignore-leaks -Zmiri-env-set=RESTRIDE_TIER=portable")
            .run()?)
    });
}

pub fn fuzz(sh: &Shell, seconds: &str) -> Result<()> {
    nightly_host(sh)?;
    if !succeeds(cmd!(sh, "cargo fuzz --version")) {
        return Err(Skip::optional("install it with `cargo install cargo-fuzz`"));
    }
    for target in cmd!(sh, "cargo fuzz list --fuzz-dir xtask/fuzz").read()?.lines() {
        let corpus = sh.create_dir(format!("target/fuzz/corpus/{target}"))?;
        cmd!(sh, "rustup run nightly cargo fuzz run --fuzz-dir xtask/fuzz --target-dir target/fuzz --debug-assertions {target} {corpus} -- -max_total_time={seconds}").run()?;
    }
    Ok(())
}

pub fn large(sh: &Shell) -> Result<()> {
    system::opencl(sh)?;
    Ok(cmd!(sh, "cargo test --release -p restride --features opencl --test large -- --ignored --test-threads 1").run()?)
}
