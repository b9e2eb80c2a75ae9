//! The tests on other systems and processors, under emulation.

use anyhow::Result;
use xshell::{PushEnv, Shell, cmd};

use crate::steps::{Skip, Steps};
use crate::system::{self, FILES, HOST_FEATURES, LIBRARY_TESTS, succeeds};

/// The oldest Rust that the workspace supports, so this checks that claim too.
const RUST: &str = "1.89.0";
const FOLDER: &str = "target/cross";

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("cross: aarch64, under QEMU", || aarch64(sh));
    steps.run("cross: i686", || i686(sh));
    steps.run("cross: Windows, under Wine", || windows(sh));
    steps.run("cross: wasm32, under Wasmer", || wasm(sh));
    steps.run("cross: Apple silicon, linted and not run", || apple(sh));
}

/// Puts conda-forge's toolchain first on the `PATH`. It has the standard library of some targets,
/// and the source to build that of the others.
fn toolchain(sh: &Shell) -> Result<[PushEnv<'_>; 3]> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err(Skip::optional("this needs Linux on x86-64"));
    }
    let prefix = sh.current_dir().join("target/toolchain");
    let packages = [
        "rust",
        "rust-src",
        "rust-std-aarch64-unknown-linux-gnu",
        "rust-std-wasm32-unknown-unknown",
    ];
    let packages = packages.map(|name| format!("{name}={RUST}"));
    let stamp = prefix.join("installed.txt");
    let wanted = packages.join("\n");
    if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        if !succeeds(cmd!(sh, "micromamba --version")) {
            return Err(Skip::optional("install micromamba, which fetches the toolchain"));
        }
        cmd!(sh, "micromamba create -y -q -p {prefix} -c conda-forge {packages...} wasmer")
            .run()?;
        sh.write_file(stamp, wanted)?;
    }
    Ok([
        sh.push_env("PATH", format!("{}/bin:{}", prefix.display(), sh.var("PATH")?)),
        sh.push_env("CARGO_TARGET_DIR", FOLDER),
        // For `-Zbuild-std`.
        sh.push_env("RUSTC_BOOTSTRAP", "1"),
    ])
}

/// Runs `cargo test` for a target. A warning fails it.
fn test(sh: &Shell, triple: &str, flags: &str, runner: &str, arguments: &[&str]) -> Result<()> {
    let setting = |name| format!("CARGO_TARGET_{}_{name}", triple.to_uppercase().replace('-', "_"));
    Ok(cmd!(sh, "env cargo test --tests --no-fail-fast --target {triple} {arguments...}")
        .env_remove("LD_LIBRARY_PATH")
        .env(setting("RUSTFLAGS"), format!("-Dwarnings {flags}"))
        .env(setting("RUNNER"), runner)
        .env("INSTA_WORKSPACE_ROOT", sh.current_dir())
        .env("RESTRIDE_TEST_PERCENT", "25")
        .run()?)
}

/// Only the copy tests, as only the NEON kernels differ.
pub fn aarch64(sh: &Shell) -> Result<()> {
    let _toolchain = toolchain(sh)?;
    system::install(sh, &["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    let flags = "-Clinker=aarch64-linux-gnu-gcc";
    let runner = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
    test(
        sh,
        "aarch64-unknown-linux-gnu",
        flags,
        runner,
        &["-prestride-convert", "-prestride-copy", "--features=restride-copy/rayon"],
    )
}

fn i686(sh: &Shell) -> Result<()> {
    let _toolchain = toolchain(sh)?;
    system::install(sh, &["gcc-i686-linux-gnu", "libc6-dev-i386-cross"])?;
    let runner = "/usr/i686-linux-gnu/lib/ld-linux.so.2 --library-path /usr/i686-linux-gnu/lib";
    let arguments = [&LIBRARY_TESTS[..], &["-Zbuild-std", FILES]].concat();
    test(sh, "i686-unknown-linux-gnu", "-Clinker=i686-linux-gnu-gcc", runner, &arguments)
}

fn windows(sh: &Shell) -> Result<()> {
    let _toolchain = toolchain(sh)?;
    system::install(sh, &["wine", "wine64", "gcc-mingw-w64-x86-64-win32"])?;
    // Wine 8 lacks the library that Rust takes random numbers from, so this forwards to an older one.
    let folder = sh.create_dir(FOLDER)?;
    let exports = folder.join("bcryptprimitives.def");
    sh.write_file(&exports, "EXPORTS ProcessPrng = advapi32.SystemFunction036\n")?;
    cmd!(sh, "x86_64-w64-mingw32-gcc -shared {exports} -o {folder}/bcryptprimitives.dll").run()?;
    // Rust 1.89 links two startup objects that `-Zbuild-std` does not make. On x86-64 they are empty.
    for name in ["rsbegin.o", "rsend.o"] {
        cmd!(sh, "x86_64-w64-mingw32-gcc -c -x c /dev/null -o {folder}/{name}").run()?;
    }
    let _wine = [
        sh.push_env("WINEPATH", &folder),
        sh.push_env("WINEPREFIX", folder.join("wine")),
        sh.push_env("WINEDEBUG", "-all"),
    ];
    // An idle server exits, and takes with it a program that starts just then. This one stays.
    sh.create_dir(folder.join("wine"))?;
    succeeds(cmd!(sh, "wineserver -p"));
    let arguments = [&LIBRARY_TESTS[..], &["-Zbuild-std", FILES]].concat();
    let flags = format!("-Lnative={}", folder.display());
    let verdict = test(sh, "x86_64-pc-windows-gnu", &flags, "wine", &arguments);
    succeeds(cmd!(sh, "wineserver -k"));
    verdict
}

/// WASI maps no files, so this has no safetensors.
fn wasm(sh: &Shell) -> Result<()> {
    const LIBC: &str = "/usr/lib/wasm32-wasi";
    // Debian's C library lacks these. No thread can be started, and snapshots need no real path.
    const STUBS: &str = r#"#![no_std]
        #[no_mangle] extern "C" fn pthread_join(_: usize, _: usize) -> i32 { -1 }
        #[no_mangle] extern "C" fn pthread_detach(_: usize) -> i32 { -1 }
        #[no_mangle] extern "C" fn realpath(_: usize, _: usize) -> usize { 0 }"#;
    let _toolchain = toolchain(sh)?;
    system::install(sh, &["wasi-libc"])?;
    let stubs = sh.create_dir(FOLDER)?.join("stubs.o");
    cmd!(
        sh,
        "env rustc - -O --target wasm32-unknown-unknown --crate-type lib --emit obj -o {stubs}"
    )
    .stdin(STUBS)
    .run()?;
    let flags = format!(
        "-Clink-self-contained=no -L{LIBC} -Clink-arg={LIBC}/crt1-command.o -Clink-arg={}",
        stubs.display()
    );
    let runner =
        &format!("wasmer run --forward-host-env --volume {0}:{0}", sh.current_dir().display());
    let arguments = [&LIBRARY_TESTS[..], &["-Zbuild-std=std,panic_abort"]].concat();
    test(sh, "wasm32-wasip1", &flags, runner, &arguments)
}

fn apple(sh: &Shell) -> Result<()> {
    let _toolchain = toolchain(sh)?;
    // A dependency of the `.npy` reader compiles some C. Nothing is linked, so that can do nothing.
    let _no_c =
        ["CC", "AR"].map(|tool| sh.push_env(format!("{tool}_aarch64_apple_darwin"), "true"));
    let options = ["--all-targets", "--target=aarch64-apple-darwin", "-Zbuild-std", HOST_FEATURES];
    Ok(cmd!(sh, "env cargo clippy {options...} --features=restride/opencl -- -D warnings").run()?)
}
