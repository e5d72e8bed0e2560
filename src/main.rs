//! The `kwok-sim` program. All of it is in the library.

/// The embedded server spends a quarter of its time in glibc's allocator, and more as its heap grows.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    kwok_sim::cli::main()
}
