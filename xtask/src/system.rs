//! What the system has, and installing what it lacks.

use std::sync::Mutex;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::steps::Skip;

/// Every feature of the libraries that needs nothing from the system.
pub const HOST_FEATURES: &str =
    "--features=restride/files,restride/image,restride/ndarray,restride/serde";

/// The same tests but the facade's, whose examples take as long to build as the engine does.
pub const LIBRARY_TESTS: [&str; 9] = [
    "-prestride-convert",
    "-prestride-copy",
    "-prestride-dlpack",
    "-prestride-dtype",
    "-prestride-layout",
    "-prestride-storage",
    "-prestride-tensor",
    "-prestride-view",
    "--features=restride-tensor/image,restride-tensor/ndarray,restride-tensor/rayon,restride-tensor/serde",
];
pub const FILES: &str = "-prestride-files";

pub fn succeeds(command: Cmd<'_>) -> bool {
    command.quiet().ignore_stdout().ignore_stderr().run().is_ok()
}

/// Installs those of these Debian packages that are missing, or skips the step if it cannot.
pub fn install(sh: &Shell, packages: &[&str]) -> Result<()> {
    static APT: Mutex<()> = Mutex::new(());
    let _alone = APT.lock();
    let installed = |package: &str| {
        cmd!(sh, "dpkg -s {package}")
            .ignore_stderr()
            .read()
            .is_ok_and(|text| text.contains("ok installed"))
    };
    let missing: Vec<_> = packages.iter().copied().filter(|package| !installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let root = cmd!(sh, "id -u").read().is_ok_and(|id| id == "0");
    if !succeeds(cmd!(sh, "apt-get --version")) || !(root || succeeds(cmd!(sh, "sudo -n true"))) {
        return Err(Skip::required(format!(
            "install with `sudo apt-get install {}`, or your system's equivalent",
            missing.join(" ")
        )));
    }
    eprintln!("Installing {} with apt-get", missing.join(" "));
    let sudo = if root { &[][..] } else { &["sudo", "-n"] };
    cmd!(sh, "env {sudo...} apt-get update -qq").run()?;
    Ok(cmd!(
        sh,
        "env {sudo...} env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends {missing...}"
    )
    .run()?)
}

/// An OpenCL loader to link, and a runtime. Outside Debian, `clinfo` may vouch for one.
pub fn opencl(sh: &Shell) -> Result<()> {
    let vouched = || {
        cmd!(sh, "clinfo --list").ignore_stderr().read().is_ok_and(|list| list.contains("Device"))
    };
    if !succeeds(cmd!(sh, "dpkg --version")) && vouched() {
        Ok(())
    } else {
        install(sh, &["pocl-opencl-icd", "ocl-icd-opencl-dev"])
    }
}
