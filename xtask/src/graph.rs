//! What each crate may depend on: the table in `docs/architecture.md`, as a check.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// Each library, with the crates of the workspace that it needs, then those that a feature may add.
pub const LIBRARIES: [(&str, &[&str], &[&str]); 10] = [
    ("restride-dtype", &[], &[]),
    ("restride-layout", &[], &[]),
    ("restride-storage", &[], &[]),
    ("restride-view", &["layout"], &[]),
    ("restride-convert", &["dtype"], &[]),
    ("restride-copy", &["layout", "view"], &["convert", "dtype", "storage"]),
    ("restride-dlpack", &["dtype", "layout"], &[]),
    ("restride-tensor", &["copy", "dlpack", "dtype", "layout", "storage", "view"], &[]),
    ("restride-files", &["tensor"], &[]),
    ("restride", &["tensor"], &["files"]),
];

const PROGRAMS: [(&str, &[&str], &[&str]); 2] =
    [("restride-cli", &["restride"], &[]), ("restride-python", &["restride", "cli"], &[])];

/// What a default build of the facade must not pull in.
const OPTIONAL: [&str; 9] = [
    "libloading",
    "ocl",
    "pyo3",
    "serde",
    "ndarray",
    "image",
    "safetensors",
    "strided-perm",
    "rten-tensor",
];

/// The outside crates that `restride-copy` may need with no features.
const MOST_FOR_A_COPY: usize = 9;

pub fn check(sh: &Shell) -> Result<()> {
    let metadata: Value =
        serde_json::from_str(&cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    for (name, needed, optional) in LIBRARIES.into_iter().chain(PROGRAMS) {
        let package = packages.iter().find(|package| package["name"] == name).context(name)?;
        for (is_optional, expected) in [(false, needed), (true, optional)] {
            let all = package["dependencies"].as_array().into_iter().flatten();
            let ours = all.filter(|each| {
                each["path"].is_string()
                    && each["kind"].is_null()
                    && each["optional"] == is_optional
            });
            let actual: Vec<_> = ours
                .filter_map(|each| Some(each["name"].as_str()?.trim_start_matches("restride-")))
                .collect();
            ensure!(actual == expected, "{name} depends on {actual:?}, not {expected:?}");
        }
    }
    let tree = cmd!(sh, "cargo tree -p restride --edges normal --prefix none").read()?;
    let leaked =
        tree.lines().find(|line| OPTIONAL.iter().any(|name| line.starts_with(&format!("{name} "))));
    ensure!(leaked.is_none(), "the default build has {leaked:?}");

    let lightest = "-p restride-copy --no-default-features --edges normal,build --prefix none";
    let lightest = lightest.split(' ');
    let tree = cmd!(sh, "cargo tree {lightest...}").read()?;
    let names = tree.lines().map(|line| line.split(" (").next().unwrap_or(line));
    let outside = BTreeSet::from_iter(names.filter(|name| !name.starts_with("restride")));
    ensure!(outside.len() <= MOST_FOR_A_COPY, "one strided copy needs {outside:?}");
    Ok(())
}
