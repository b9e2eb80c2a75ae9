//! The virtual environment under `target/`, and the wheels built into it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::system;

/// The environment's interpreter. It is kept between runs, since PyTorch is a large download.
pub fn environment(sh: &Shell) -> Result<PathBuf> {
    let folder = sh.current_dir().join("target/venv");
    let requirements = "crates/python/requirements-dev.txt";
    let python = folder.join("bin/python");
    let stamp = folder.join("installed.txt");
    let wanted = sh.read_file(requirements)?;
    if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        bare_environment(sh, &folder)?;
        cmd!(sh, "{python} -m pip install --quiet --no-compile -r {requirements}").run()?;
        sh.write_file(stamp, wanted)?;
    }
    Ok(python)
}

/// The interpreter of a new environment with nothing in it.
pub fn bare_environment(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    cmd!(sh, "python3 -m venv {folder}").run()?;
    Ok(folder.join("bin/python"))
}

/// A maturin command for the package in a folder. It finds the environment's tools.
pub fn maturin<'a>(sh: &'a Shell, verb: &str, package: &str, out: &Path) -> Result<Cmd<'a>> {
    let tools = environment(sh)?.with_file_name("");
    Ok(cmd!(sh, "{tools}/maturin {verb} -m {package}/Cargo.toml -o {out}")
        .env("PATH", format!("{}:{}", tools.display(), sh.var("PATH")?)))
}

/// Builds the module, with CUDA, and OpenCL if that can be had, and the example extension, and
/// installs both. They use the system's OpenCL loader.
pub fn install_wheels(sh: &Shell, profile: &str) -> Result<PathBuf> {
    // Several steps of one run ask for the same build.
    static INSTALLED: Mutex<String> = Mutex::new(String::new());
    let mut installed = INSTALLED.lock().expect("no step has panicked");
    let python = environment(sh)?;
    if *installed == profile {
        return Ok(python);
    }
    let wheels = sh.create_temp_dir()?;
    let out = wheels.path();
    let devices =
        if system::opencl(sh).is_ok() { "--features=cuda,opencl" } else { "--features=cuda" };
    maturin(sh, "build", "crates/python", out)?
        .args(["--auditwheel=skip", devices, "--profile", profile])
        // As in the profile `test`, which maturin cannot use.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
        .run()?;
    build_example(sh, out)?;
    let wheels = sh.read_dir(out)?;
    cmd!(sh, "{python} -m pip install --quiet --force-reinstall --no-deps {wheels...}").run()?;
    *installed = profile.into();
    Ok(python)
}

/// Builds the example extension as its readers will: from a copy outside the workspace.
fn build_example(sh: &Shell, out: &Path) -> Result<()> {
    let root = sh.current_dir();
    let copy = sh.create_dir("target/example-extension")?;
    let facade = root.join("crates/restride");
    let manifest = sh.read_file("crates/python/example/Cargo.toml")?;
    let manifest = manifest.replace(r#""../../restride""#, &format!("{facade:?}"));
    sh.write_file(copy.join("Cargo.toml"), manifest + "\n[workspace]\n")?;
    for file in ["pyproject.toml", "src/lib.rs"] {
        sh.write_file(copy.join(file), sh.read_file(format!("crates/python/example/{file}"))?)?;
    }
    sh.copy_file("Cargo.lock", &copy)?;
    Ok(maturin(sh, "build", "target/example-extension", out)?
        .args(["--auditwheel=skip", "--profile=dev"])
        .env("CARGO_TARGET_DIR", root.join("target/outside"))
        .run()?)
}

/// Has pip build the module in a new environment, unoptimised, and tries it there.
pub fn install_from_source(sh: &Shell, source: &OsStr) -> Result<()> {
    const SCRIPT: &str = "
import restride
assert restride.ascontiguousarray(restride.asarray([[1, 2]]).T).tolist() == [[1], [2]]
assert restride.devices() == ['cpu']
for device in 'opencl', 'cuda':
    try:
        restride.zeros(1).to(device)
    except RuntimeError as error:
        assert '--features ' + device in str(error)
    else:
        raise SystemExit('a default build has ' + device)
";
    let folder = sh.create_temp_dir()?;
    let target = sh.current_dir().join("target/outside");
    let python = bare_environment(sh, folder.path())?;
    let outside = sh.push_dir(folder.path());
    cmd!(sh, "{python} -m pip install --quiet --no-cache-dir {source}")
        .env("CARGO_TARGET_DIR", target)
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .run()?;
    cmd!(sh, "{python} -c {SCRIPT}").quiet().run()?;
    drop(outside);
    try_command(sh, &python.with_file_name("restride"))
}

/// Has an installed `restride` dequantise a file, and list the result.
pub fn try_command(sh: &Shell, command: &Path) -> Result<()> {
    let folder = sh.create_temp_dir()?;
    let output = folder.path().join("floats.safetensors");
    let input = "crates/files/tests/stored/1f6566f/converted.safetensors";
    cmd!(sh, "{command} convert {input} {output} --dtype float16").run()?;
    let listing = cmd!(sh, "{command} info {output}").read()?;
    ensure!(listing.contains("float16") && listing.contains("quantisation: none"), "{listing}");
    Ok(())
}
