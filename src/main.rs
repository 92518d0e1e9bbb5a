//! The `nerve` binary.

/// Sketches and assessments are many small allocations, which this makes several times cheaper.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    nerve::cli::main()
}
