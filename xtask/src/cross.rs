//! The copy tests on NEON, under emulation.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::steps::Skip;
use crate::system::{self, succeeds};

const TARGET: &str = "aarch64-unknown-linux-gnu";
/// The oldest Rust that the workspace supports, so this checks that claim too.
const RUST: &str = "1.94.0";

/// The `PATH` of a toolchain that has the target: rustup's if it can, and otherwise conda-forge's.
fn toolchain(sh: &Shell) -> Result<String> {
    let (path, prefix) = (sh.var("PATH")?, sh.current_dir().join("target/aarch64-toolchain"));
    if !prefix.join("lib/rustlib").join(TARGET).exists() {
        if succeeds(cmd!(sh, "rustup target add {TARGET}")) {
            return Ok(path);
        }
        if !succeeds(cmd!(
            sh,
            "micromamba create -y -p {prefix} -c conda-forge rust={RUST} rust-std-{TARGET}={RUST}"
        )) {
            return Err(Skip::optional(format!(
                "neither rustup nor micromamba could install {TARGET}"
            )));
        }
    }
    Ok(format!("{}/bin:{path}", prefix.display()))
}

pub fn test(sh: &Shell) -> Result<()> {
    if cfg!(target_arch = "aarch64") {
        return Ok(cmd!(sh, "cargo test -p restride-copy --features rayon").run()?);
    }
    let packages = ["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];
    system::install(sh, &packages).map_err(|error| Skip::optional(error.to_string()))?;
    Ok(cmd!(sh, "env cargo test -p restride-copy --features rayon --tests --target {TARGET} --target-dir target/aarch64")
        .env("PATH", toolchain(sh)?)
        .env_remove("LD_LIBRARY_PATH")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu")
        .env("RESTRIDE_TEST_PERCENT", "50")
        .run()?)
}
