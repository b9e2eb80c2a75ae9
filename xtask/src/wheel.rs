//! The one wheel and the source distribution, and checks that each installs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::steps::Steps;
use crate::{python, system};

const FOLDER: &str = "target/wheels";
const OLDEST_NUMPY: &str = "numpy==1.26.0";
/// Where Debian keeps the terms of the OpenCL loader.
const LOADER_LICENCE: &str = "/usr/share/doc/ocl-icd-libopencl1/copyright";

/// Builds a manylinux wheel that carries an OpenCL loader. `options` go to maturin.
pub fn build(sh: &Shell, options: &[String]) -> Result<PathBuf> {
    system::opencl(sh)?;
    let python = python::environment(sh)?;
    let scratch = sh.create_temp_dir()?;
    let bare = scratch.path().join("bare");
    let unpacked = scratch.path().join("unpacked");
    python::maturin(sh, "build", "crates/python", &bare)?
        .args(["--features=opencl", "--auditwheel=repair"])
        .args(options)
        .run()?;
    let bare = only_entry(sh, &bare)?;
    cmd!(sh, "{python} -m wheel unpack {bare} -d {unpacked}").run()?;
    let unpacked = only_entry(sh, &unpacked)?;
    sh.copy_file(LOADER_LICENCE, unpacked.join("restride/OPENCL_LOADER_LICENSE"))?;
    sh.remove_path(FOLDER)?;
    let folder = sh.create_dir(FOLDER)?;
    cmd!(sh, "{python} -m wheel pack {unpacked} -d {folder}").run()?;
    let wheel = only_entry(sh, &folder)?;
    ensure!(wheel.to_string_lossy().contains("abi3-manylinux"), "{wheel:?} has another tag");
    cmd!(sh, "{python} -m abi3audit --strict {wheel}").run()?;
    python::maturin(sh, "sdist", "crates/python", &folder)?.run()?;
    Ok(wheel)
}

fn only_entry(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    sh.read_dir(folder)?.pop().with_context(|| format!("nothing was built in {folder:?}"))
}

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("wheel: with and without OpenCL, and the oldest NumPy", || installs(sh));
    steps.run("wheel: from the source distribution", || {
        let folder = sh.create_temp_dir()?;
        python::maturin(sh, "sdist", "crates/python", folder.path())?.run()?;
        python::install_from_source(sh, only_entry(sh, folder.path())?.as_os_str())
    });
}

fn installs(sh: &Shell) -> Result<()> {
    const SCRIPT: &str = "
import os, restride
loaders = {line.split()[-1] for line in open('/proc/self/maps') if 'libOpenCL' in line}
assert loaders and all('restride.libs' in path for path in loaders), loaders
matrix = restride.asarray([[1, 2]])
if 'OCL_ICD_VENDORS' in os.environ:
    assert restride.devices() == ['cpu'], restride.devices()
else:
    matrix = matrix.to('opencl')
assert matrix.T.copy().tolist() == [[1], [2]]
";
    let wheel = build(sh, &[])?;
    let folder = sh.create_temp_dir()?;
    let no_drivers = sh.create_temp_dir()?;
    let python = python::bare_environment(sh, folder.path())?;
    cmd!(sh, "{python} -m pip install --quiet {wheel}").run()?;
    cmd!(sh, "{python} -c {SCRIPT}").quiet().env("OCL_ICD_VENDORS", no_drivers.path()).run()?;
    cmd!(sh, "{python} -c {SCRIPT}").quiet().env_remove("OCL_ICD_VENDORS").run()?;
    cmd!(sh, "{python} -m pip install --quiet pytest {OLDEST_NUMPY}").run()?;
    Ok(cmd!(sh, "{python} -m pytest -q -rs crates/python/tests/test_arrays.py").run()?)
}
