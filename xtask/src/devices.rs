//! The tests with OpenCL and CUDA built in: without a GPU, and on one.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{PushEnv, Shell, cmd};

use crate::steps::{Skip, Steps};
use crate::system::HOST_FEATURES;
use crate::{python, system};

/// The host's features and both kinds of device at once, so that everything is built once.
pub const TEST: [&str; 3] = ["test", HOST_FEATURES, "--features=restride/cuda,restride/opencl"];

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("tests and examples: the host, and devices on PoCL and a CUDA test driver", || {
        let _driver = test_driver(sh)?;
        tests(sh)
    });
    steps.run("devices: the OpenCL kernels under Oclgrind", || oclgrind(sh));
    steps.run("devices: the GPU planner, and NVRTC", || {
        system::opencl(sh)?;
        let _nvrtc = nvrtc(sh)?;
        Ok(cmd!(sh, "cargo {TEST...} --lib gpu:: -- --include-ignored").run()?)
    });
}

fn tests(sh: &Shell) -> Result<()> {
    system::opencl(sh)?;
    cmd!(sh, "cargo {TEST...}").run()?;
    let features = &TEST[1..];
    for example in ["preprocess", "cuda", "opencl"] {
        cmd!(sh, "cargo run {features...} --example {example} --profile test").run()?;
    }
    Ok(())
}

/// Builds the driver that runs CUDA kernels on the CPU, and puts it in the place of any other.
pub fn test_driver(sh: &Shell) -> Result<[PushEnv<'_>; 2]> {
    system::install(sh, &["g++"])?;
    let source = sh.current_dir().join("crates/storage/tests/cuda_driver");
    let folder = sh.create_dir("target/cuda-driver")?;
    let library = folder.join("libcuda.so");
    let header = format!("-DKERNEL_HEADER={:?}", source.join("kernel.h"));
    cmd!(
        sh,
        "g++ -std=c++20 -O2 -Wall -Werror -shared -fPIC {header} {source}/driver.cpp -o {library}"
    )
    .run()?;
    Ok([sh.push_env("LD_LIBRARY_PATH", folder), sh.push_env("RESTRIDE_NVRTC", library)])
}

/// Names the NVRTC of the Python environment to Rust programs.
fn nvrtc(sh: &Shell) -> Result<PushEnv<'_>> {
    let (python, find) =
        (python::environment(sh)?, "import site; print(site.getsitepackages()[0])");
    let site = cmd!(sh, "{python} -c {find}").read()?;
    Ok(sh.push_env("RESTRIDE_NVRTC", format!("{site}/nvidia/cu13/lib/libnvrtc.so.13")))
}

/// The major version of CUDA that the driver supports.
fn driver_version(sh: &Shell) -> Result<u32> {
    const SCRIPT: &str = "
import ctypes
version = ctypes.c_int()
assert ctypes.CDLL('libcuda.so.1').cuDriverGetVersion(ctypes.byref(version)) == 0
print(version.value // 1000)
";
    Ok(cmd!(sh, "python3 -c {SCRIPT}").quiet().read()?.parse()?)
}

/// The folder of the packages for a CUDA 12 driver, if that is the driver. They hide the Python
/// environment's own, which are for CUDA 13, and do not replace them.
fn cuda_12_packages(sh: &Shell) -> Result<Option<PathBuf>> {
    if driver_version(sh)? > 12 {
        return Ok(None);
    }
    let requirements = "crates/python/requirements-gpu-cuda12.txt";
    let wanted = sh.read_file(requirements)?;
    let folder = sh.current_dir().join("target/cuda12-packages");
    let stamp = folder.join("installed.txt");
    if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        let python = python::environment(sh)?;
        sh.remove_path(&folder)?;
        cmd!(sh, "{python} -m pip install --quiet --target {folder} -r {requirements}").run()?;
        sh.write_file(stamp, wanted)?;
    }
    Ok(Some(folder))
}

/// Names an NVRTC that is no newer than the GPU's driver to Rust programs.
fn nvrtc_for_driver(sh: &Shell) -> Result<PushEnv<'_>> {
    let Some(packages) = cuda_12_packages(sh)? else { return nvrtc(sh) };
    Ok(sh.push_env("RESTRIDE_NVRTC", packages.join("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
}

fn oclgrind(sh: &Shell) -> Result<()> {
    system::opencl(sh)?;
    system::install(sh, &["oclgrind"])?;
    let _driver = test_driver(sh)?;
    // It cannot run `quantizing`, for want of correctly rounded division.
    under_oclgrind(sh, &["--test=copies", "--test=tensors", "--", "devices::", "moving::"])?;
    under_oclgrind(sh, &["--test=opencl", "--"])
}

fn under_oclgrind(sh: &Shell, tests: &[&str]) -> Result<()> {
    let filters = "--test-threads 1 --skip cuda --skip no_platform --skip threads_share".split(' ');
    // It cannot run the 128-bit integers of an optimised tile, nor the marks that inlining leaves.
    let as_written = "-cl-opt-disable -Dalways_inline=noinline";
    // Oclgrind reports on the standard error, and leaves the exit status alone.
    let output =
        cmd!(sh, "oclgrind --data-races --uniform-writes --build-options {as_written} cargo {TEST...} {tests...} {filters...}")
            .env("RESTRIDE_TEST_PERCENT", "75")
            .ignore_status()
            .output()?;
    let [results, reports] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{results}");
    ensure!(
        output.status.success() && !reports.contains("Kernel:") && !reports.contains("OCLGRIND"),
        "{reports}"
    );
    Ok(())
}

pub fn on_gpu(sh: &Shell, steps: &mut Steps<'_>) {
    let mut step = |name, work: &dyn Fn() -> Result<()>| {
        steps.run(name, || {
            ensure!(system::succeeds(cmd!(sh, "nvidia-smi")), "nvidia-smi finds no GPU");
            let _nvrtc = nvrtc_for_driver(sh)?;
            work()
        });
    };
    step("tests and examples", &|| tests(sh));
    step("over 2^32 elements", &|| {
        Ok(cmd!(sh, "cargo {TEST...} --release --test large -- --ignored on_cuda").run()?)
    });
    step("compute-sanitizer", &|| {
        if !system::succeeds(cmd!(sh, "compute-sanitizer --version")) {
            return Err(Skip::optional("it comes with the CUDA toolkit"));
        }
        for tool in ["memcheck", "racecheck", "initcheck"] {
            let options = ["--target-processes=all", "--error-exitcode=1"];
            cmd!(
                sh,
                "compute-sanitizer --tool {tool} {options...} cargo {TEST...} --test copies --test tensors cuda"
            )
            .run()?;
        }
        Ok(())
    });
    step("PyTorch, CuPy and JAX, and the race", &|| {
        let python = python::install_wheels(sh, "wheel")?;
        let packages = cuda_12_packages(sh)?;
        if packages.is_none() {
            let requirements = "crates/python/requirements-gpu-cuda13.txt";
            cmd!(sh, "{python} -m pip install --quiet -r {requirements}").run()?;
        }
        // The tests of the host need the PyTorch of the environment itself.
        let tests = ["devices", "cuda_producers", "gpu_frameworks"]
            .map(|name| format!("crates/python/tests/test_{name}.py"));
        let not_those = tests.each_ref().map(|test| format!("--ignore={test}"));
        cmd!(sh, "{python} -m pytest -q -rs crates/python/tests {not_those...}").run()?;
        let _packages = packages.map(|folder| sh.push_env("PYTHONPATH", folder));
        cmd!(sh, "{python} -m pytest -q -rs {tests...}").run()?;
        Ok(cmd!(sh, "{python} benches/python/gpu.py").run()?)
    });
}
