//! The `kwok-sim` program. All of it is in the library.

fn main() -> std::process::ExitCode {
    kwok_sim::cli::main()
}
