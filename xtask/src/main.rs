//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod ci;
mod compatibility;
mod cross;
mod devices;
mod graph;
mod outside;
mod python;
mod safety;
mod steps;
mod system;
mod wheel;

use anyhow::{Result, bail};
use xshell::Shell;

use crate::steps::Steps;

const HELP: &str = "\
cargo xtask TASK

  check          formatting, lints and the host tests
  ci [STEP]...   everything that CI runs, or the steps whose names contain a STEP
  bench [SUITE]... [--filter A,B] [--device N] [--alone | --candidates]
                 suites: jobs cliffs workloads hptt57 random sizes views python calls narrow sweep
                 casts four_bits volumes opencl (default: all)
  aarch64        the copy tests on NEON, under qemu-user
  gpu            on an NVIDIA GPU: the device tests, under compute-sanitizer too, and the race
  wheel [OPTION]...
                 the manylinux wheel and the source distribution; options go to maturin
  outside        use the crates, their archives and the module from outside the checkout
  sanitize       the host tests under AddressSanitizer, and under Miri if it is installed
  fuzz [SECONDS] each fuzz target for that long (default: 300)
  large          copy, transpose and cast more than 2^32 elements (needs 9 GiB of memory)";

fn main() -> Result<()> {
    let sh = &Shell::new()?;
    sh.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    sh.change_dir(sh.current_dir().canonicalize()?);
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (task, rest) =
        arguments.split_first().map_or(("help", &[][..]), |(task, rest)| (task, rest));
    let mut steps = Steps::new(if task == "ci" { rest } else { &[] });
    match task {
        "check" => ci::check(sh, &mut steps),
        "wheel" => steps.run("wheel", || wheel::build(sh, rest).map(drop)),
        "ci" => ci::run(sh, &mut steps),
        "bench" => return bench::run(sh, rest),
        "aarch64" => steps.run("aarch64", || cross::aarch64(sh)),
        "gpu" => devices::on_gpu(sh, &mut steps),
        "outside" => outside::run(sh, &mut steps),
        "sanitize" => safety::sanitize(sh, &mut steps),
        "fuzz" => {
            steps.run("fuzz", || safety::fuzz(sh, rest.first().map_or("300", String::as_str)))
        }
        "large" => steps.run("large", || safety::large(sh)),
        "help" | "--help" | "-h" => println!("{HELP}"),
        _ => bail!("unknown task {task:?}\n\n{HELP}"),
    }
    if matches!(task, "help" | "--help" | "-h") { Ok(()) } else { steps.finish() }
}
