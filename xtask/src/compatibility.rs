//! That programs written against the last release still work.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::graph::LIBRARIES;
use crate::steps::Skip;
use crate::system::succeeds;
use crate::{python, wheel};

const RELEASE: &str = "f37a06e";
const SEMVER_CHECKS: &str = "cargo-semver-checks@0.51.0";
/// The release's tests that something is refused which is now supported.
const OUTDATED: [&str; 1] = ["test_refusals"];

fn require_history(sh: &Shell) -> Result<()> {
    match succeeds(cmd!(sh, "git cat-file -e {RELEASE}")) {
        true => Ok(()),
        false => {
            Err(Skip::optional(format!("this clone lacks {RELEASE}: `git fetch --unshallow`")))
        }
    }
}

pub fn rust_api(sh: &Shell) -> Result<()> {
    require_history(sh)?;
    // Unoptimised, it builds in a fraction of the time, and these crates are small.
    let plain = r#"--config=profile.dev.package."*".opt-level=0"#;
    cmd!(sh, "cargo install {plain} --quiet --locked --debug --root target/tools {SEMVER_CHECKS}")
        .run()?;
    let packages = LIBRARIES.map(|(name, ..)| format!("--package={name}"));
    let tool = sh.current_dir().join("target/tools/bin/cargo-semver-checks");
    Ok(cmd!(sh, "{tool} semver-checks --baseline-rev {RELEASE} --release-type minor --all-features {packages...}")
        // Or else it builds every dependency again for each crate.
        .env("CARGO_BUILD_BUILD_DIR", sh.current_dir().join("target/semver-checks/build"))
        .run()?)
}

pub fn python_tests(sh: &Shell) -> Result<()> {
    require_history(sh)?;
    let (python, wheel) = (python::install_wheels(sh, "dev")?, wheel::build(sh, &[])?);
    cmd!(sh, "{python} -m pip install --quiet --force-reinstall --no-deps {wheel}").run()?;
    let (folder, archive) = (sh.create_temp_dir()?, cmd!(sh, "git archive {RELEASE}").output()?);
    let _release = sh.push_dir(folder.path());
    cmd!(sh, "tar -x").stdin(archive.stdout).run()?;
    let kept = format!("not ({})", OUTDATED.join(" or "));
    Ok(cmd!(sh, "{python} -m pytest -q -rs crates/python/tests -k {kept}").run()?)
}
