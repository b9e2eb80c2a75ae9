//! The virtual environment under `target/`, and the wheels built into it.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::system;

/// The environment's interpreter. It is kept between runs, since PyTorch is a large download.
pub fn environment(sh: &Shell) -> Result<PathBuf> {
    let (folder, requirements) =
        (sh.current_dir().join("target/venv"), "crates/python/requirements-dev.txt");
    let (python, stamp, wanted) =
        (folder.join("bin/python"), folder.join("installed.txt"), sh.read_file(requirements)?);
    if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        cmd!(sh, "python3 -m venv {folder}").run()?;
        cmd!(sh, "{python} -m pip install --quiet -r {requirements}").run()?;
        sh.write_file(stamp, wanted)?;
    }
    Ok(python)
}

/// Builds the module, with CUDA, and OpenCL if that can be had, and the example extension, and installs both.
pub fn install_wheels(sh: &Shell) -> Result<PathBuf> {
    let (python, wheels) = (environment(sh)?, sh.create_temp_dir()?);
    let out = wheels.path();
    let devices =
        if system::opencl(sh).is_ok() { "--features=cuda,opencl" } else { "--features=cuda" };
    for (package, features) in [("crates/python", Some(devices)), ("crates/python/example", None)] {
        // The system's OpenCL loader must stay the system's, so no library is bundled.
        cmd!(sh, "{python} -m maturin build --auditwheel skip -m {package}/Cargo.toml -i {python} -o {out} {features...}")
            .env("PATH", format!("{}:{}", python.with_file_name("").display(), sh.var("PATH")?))
            .run()?;
    }
    let wheels = sh.read_dir(out)?;
    cmd!(sh, "{python} -m pip install --quiet --force-reinstall --no-deps {wheels...}").run()?;
    Ok(python)
}
