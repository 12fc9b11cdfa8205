//! The `qcc` command.

fn main() -> std::process::ExitCode {
    qcc::cli::main(std::env::args_os()).into()
}
