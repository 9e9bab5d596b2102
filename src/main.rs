//! The `gatescribe` command.

fn main() -> std::process::ExitCode {
    gatescribe::cli::main()
}
