//! The command `restride`.

fn main() -> std::process::ExitCode {
    restride_cli::run(std::env::args_os()).into()
}
