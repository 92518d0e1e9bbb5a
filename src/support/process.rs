//! Starting a stdio server.

use std::ffi::OsStr;
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::{JOIN_VARIABLE, Problem, Result, TOKEN_VARIABLE};

/// Its input and output are piped, no shell reads the line, and it ends when it is dropped.
pub fn start_server(line: &[impl AsRef<OsStr>], errors: Stdio) -> Result<Child> {
    let program = line.first().map(AsRef::as_ref).unwrap_or_default();
    let mut command = Command::new(program);
    command
        .args(line.iter().skip(1))
        .env_remove(TOKEN_VARIABLE)
        .env_remove(JOIN_VARIABLE)
        .kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().map_err(|error| {
        let cause = format!("cannot start `{}`: {error}", program.display());
        Problem::new(cause, "check the command, or give its whole path")
    })
}
