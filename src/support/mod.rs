//! What every shell needs and no rule depends on.

mod cipher;
pub mod clock;
pub mod files;
pub mod http;
pub mod lines;
pub mod listen;
mod problem;
mod process;
mod text;
mod toml_file;

pub use cipher::{Cipher, DecryptError};
pub use problem::{Problem, Result, file_problem};
pub use process::start_server;
pub use text::{escape_unprintable, is_printable, is_unprintable, nearest, printable};
pub use toml_file::{TomlFile, read_text};

/// Holds the control API's token. With it a server could restore itself, so no child inherits it.
pub const TOKEN_VARIABLE: &str = "NERVE_TOKEN";

/// Holds the invitation to a cluster, and no child inherits that either.
pub const JOIN_VARIABLE: &str = "NERVE_JOIN";

/// An environment variable without its outer space. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The secret in a variable that must be set.
pub fn secret_in(name: &str) -> Result<String> {
    // What is not a variable's name may be the secret itself, put in the wrong place.
    let is_name = name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_');
    variable(name).ok_or_else(|| {
        let name = if is_name { name } else { "named for a secret" };
        let remedy =
            "set it; a key or option that ends in `env` takes a variable's name, not its value";
        Problem::new(format!("the variable {name} is not set"), remedy)
    })
}

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a random number generator");
    bytes
}

/// Each relayed call takes two files, and the usual soft limit is 1,024.
pub fn raise_file_limit() {
    // If the system refuses, the limit is as its owner set it.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
}

pub fn new_uuid() -> String {
    uuid::Builder::from_random_bytes(random()).into_uuid().to_string()
}

/// Takes a lock even if a thread panicked while holding it. What these locks guard is valid
/// between any two statements, and one failed request must not take the gateway down.
pub fn lock<T: ?Sized>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// For work that would hold up whatever else runs on this thread.
pub async fn off_thread<T: Send + 'static, E: From<Problem> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::from)?
}
