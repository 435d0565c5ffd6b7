//! The `onnxsmith` program.

fn main() -> std::process::ExitCode {
    onnxsmith_cli::main(std::env::args_os().collect())
}
