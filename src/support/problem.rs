//! An error as a user meets it: what went wrong, and what to do about it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tokio::task::JoinError;

use crate::network::CommandError;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error,
)]
#[error("{cause}")]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl ToString, remedy: impl ToString) -> Self {
        Self { cause: cause.to_string(), remedy: remedy.to_string() }
    }

    /// Names where it happened: a file, a line or an address.
    #[must_use]
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// For where there is room for only one line.
    pub fn with_remedy(&self) -> String {
        format!("{}; {}.", self.cause, self.remedy)
    }
}

impl From<CommandError> for Problem {
    fn from(error: CommandError) -> Self {
        Self::new(&error, error.remedy())
    }
}

/// A task has panicked.
impl From<JoinError> for Problem {
    fn from(error: JoinError) -> Self {
        Self::new(error, "report this")
    }
}

/// For `map_err` on any operation on the file at `path`.
pub fn file_problem(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => "check the path",
            io::ErrorKind::AlreadyExists => "choose another name, or remove that file",
            io::ErrorKind::InvalidData => "save the file as UTF-8",
            io::ErrorKind::StorageFull => "free some disk space",
            _ => "check the path and its permissions",
        };
        Problem::new(error, remedy).at(path.display())
    }
}
