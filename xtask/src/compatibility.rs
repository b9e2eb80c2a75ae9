//! The two promises: programs that follow the last release's manual work, and stored data opens.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::graph::LIBRARIES;
use crate::outside::code_blocks;
use crate::steps::{Skip, Steps};
use crate::{devices, python, system};

const RELEASE: &str = "1f6566f";

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("compatibility: the Rust in the release's manual", || rust_blocks(sh));
    steps.run("compatibility: the Python in the release's manual", || python_blocks(sh));
    steps.run("compatibility: stored data of each format version", || stored_data(sh));
}

/// The path and text of each page of the release's manual.
fn manual(sh: &Shell) -> Result<Vec<(String, String)>> {
    if !system::succeeds(cmd!(sh, "git cat-file -e {RELEASE}")) {
        return Err(Skip::optional(format!("this clone lacks {RELEASE}: `git fetch --unshallow`")));
    }
    let paths = cmd!(sh, "git ls-tree -r --name-only {RELEASE}").read()?;
    let pages = paths.lines().filter(|path| path.ends_with(".md"));
    pages.map(|path| Ok((path.into(), cmd!(sh, "git show {RELEASE}:{path}").read()?))).collect()
}

/// Runs each block as a doc test of a crate that depends on today's libraries.
fn rust_blocks(sh: &Shell) -> Result<()> {
    const FEATURES: &str = "restride/cuda,restride/opencl,restride/ndarray,restride/safetensors";
    let pages = manual(sh)?;
    system::opencl(sh)?;
    let _driver = devices::test_driver(sh)?;
    let root = sh.current_dir();
    let folder = sh.create_temp_dir()?;
    let _outside = sh.push_dir(folder.path());

    let mut manifest =
        "[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n".to_owned();
    for (name, ..) in LIBRARIES {
        let path = root.join("crates").join(name.trim_start_matches("restride-"));
        manifest += &format!("{name} = {{ path = {path:?} }}\n");
    }
    sh.write_file("Cargo.toml", manifest)?;
    sh.copy_file(root.join("Cargo.lock"), ".")?;
    let mut library = String::new();
    for (path, text) in pages.iter().filter(|page| code_blocks(&page.1, "rust").count() > 0) {
        let module = path.replace(['/', '.'], "_").to_lowercase();
        sh.write_file(format!("src/{module}.md"), text)?;
        library += &format!("#[doc = include_str!(\"{module}.md\")]\npub mod {module} {{}}\n");
    }
    ensure!(!library.is_empty(), "found no Rust in the manual");
    sh.write_file("src/lib.rs", library)?;

    let target = root.join("target/outside");
    Ok(cmd!(sh, "cargo test --quiet --doc --features {FEATURES} --target-dir {target}").run()?)
}

fn python_blocks(sh: &Shell) -> Result<()> {
    let pages = manual(sh)?;
    let python = python::install_wheels(sh, "dev")?;
    let mut count = 0;
    for (path, text) in &pages {
        for code in code_blocks(text, "python") {
            cmd!(sh, "{python} -").stdin(code).run().with_context(|| format!("in {path}"))?;
            count += 1;
        }
    }
    ensure!(count > 0, "found no Python in the manual");
    Ok(())
}

/// The files are in `crates/files/tests/stored`.
fn stored_data(sh: &Shell) -> Result<()> {
    system::opencl(sh)?;
    let test = devices::TEST;
    cmd!(sh, "cargo {test...} --test files stored").run()?;
    let python = python::install_wheels(sh, "dev")?;
    Ok(cmd!(sh, "{python} -m pytest -q -rs crates/python/tests/test_stored.py").run()?)
}
