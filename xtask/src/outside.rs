//! Using the project as others will: from a directory outside the checkout.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::graph::LIBRARIES;
use crate::python;
use crate::steps::Steps;

pub fn run(sh: &Shell, steps: &mut Steps<'_>) {
    steps.run("outside: each crate, through a git URL", || through_git(sh));
    steps.run("outside: the packaged archives", || archives(sh));
    steps.run("outside: cargo install, through a git URL", || install_command(sh));
    steps.run("outside: pip, through a git URL", || pip_through_git(sh));
}

/// The code blocks of a Markdown page that are in this language.
pub fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Builds and runs a new crate that has one dependency, and a README's example as its `main.rs`.
fn run_example(sh: &Shell, readme: impl AsRef<Path>, dependency: &str) -> Result<()> {
    let folder = sh.create_temp_dir()?;
    let target = sh.current_dir().join("target/outside");
    let readme = sh.read_file(readme)?;
    let example = code_blocks(&readme, "rust").next().context("the README has no example")?;
    sh.write_file(folder.path().join("src/main.rs"), example)?;
    let _outside = sh.push_dir(folder.path());
    sh.write_file(
        "Cargo.toml",
        format!("[package]\nname = \"user\"\nedition = \"2024\"\n\n[dependencies]\n{dependency}\n"),
    )?;
    Ok(cmd!(sh, "cargo run --quiet --target-dir {target}").run()?)
}

/// Git sees the last commit, and not the working tree.
fn git_url(sh: &Shell) -> Result<(String, String)> {
    Ok((format!("file://{}", sh.current_dir().display()), cmd!(sh, "git rev-parse HEAD").read()?))
}

fn through_git(sh: &Shell) -> Result<()> {
    let (url, commit) = git_url(sh)?;
    for folder in ["layout", "storage", "view", "convert", "copy", "dlpack", "files", "restride"] {
        let name = if folder == "restride" { folder.into() } else { format!("restride-{folder}") };
        run_example(
            sh,
            format!("crates/{folder}/README.md"),
            &format!("{name} = {{ git = {url:?}, rev = {commit:?} }}"),
        )?;
    }
    Ok(())
}

fn archives(sh: &Shell) -> Result<()> {
    let folder = sh.create_temp_dir()?;
    let out = folder.path();
    let version = env!("CARGO_PKG_VERSION");
    cmd!(sh, "cargo package --quiet --workspace --allow-dirty --no-verify --target-dir {out}")
        .run()?;
    let mut dependency = format!("restride = \"{version}\"\n\n[patch.crates-io]\n");
    for (name, ..) in LIBRARIES {
        cmd!(sh, "tar -xzf {out}/package/{name}-{version}.crate -C {out}").run()?;
        dependency +=
            &format!("{name} = {{ path = {:?} }}\n", out.join(format!("{name}-{version}")));
    }
    run_example(sh, out.join(format!("restride-{version}/README.md")), &dependency)
}

fn install_command(sh: &Shell) -> Result<()> {
    let (url, commit) = git_url(sh)?;
    let folder = sh.create_temp_dir()?;
    let root = folder.path();
    let options = ["--quiet", "--debug", "--locked", "--target-dir=target/outside"];
    cmd!(sh, "cargo install restride-cli --git {url} --rev {commit} --root {root} {options...}")
        .run()?;
    python::try_command(sh, &root.join("bin/restride"))
}

fn pip_through_git(sh: &Shell) -> Result<()> {
    let (url, commit) = git_url(sh)?;
    python::install_from_source(
        sh,
        format!("git+{url}@{commit}#subdirectory=crates/python").as_ref(),
    )
}
