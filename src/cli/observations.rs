//! What `replay` and `ingest` share: a file of observations, and the account of its lines.

use std::fs::File;
use std::io;
use std::path::Path;

use super::output;
use crate::ingest::Recording;
use crate::support::{Problem, Result, file_problem};

pub(super) struct Account<'a> {
    path: &'a Path,
    pub(super) taken: u64,
    pub(super) skipped: u64,
    last_remedy: String,
}

/// `-` is standard input.
pub(super) fn open(path: &Path) -> Result<(Recording, Account<'_>)> {
    let (lines, path) = match path == Path::new("-") {
        true => (Recording::new(io::stdin()), Path::new("stdin")),
        false => (File::open(path).and_then(Recording::new), path),
    };
    let account = Account { path, taken: 0, skipped: 0, last_remedy: String::new() };
    Ok((lines.map_err(file_problem(path))?, account))
}

impl Account<'_> {
    pub(super) fn skip(&mut self, line: u64, Problem { cause, remedy }: Problem) {
        self.skipped += 1;
        output::note(format_args!("warning: {}:{line}: {cause}", self.path.display()));
        if remedy != self.last_remedy {
            output::note(format_args!("hint: {remedy}"));
            self.last_remedy = remedy;
        }
    }

    /// `ending` says whether the file could be read to its end.
    pub(super) fn close(self, ending: io::Result<()>) -> Result<()> {
        let problem = match ending {
            Err(error) => Problem::new(
                format!(
                    "cannot read on after {} observations, which were taken: {error}",
                    self.taken
                ),
                "check that the file is whole",
            ),
            Ok(()) if self.taken == 0 => {
                Problem::new("it holds no observation", "docs/reference.md describes the format")
            }
            Ok(()) => return Ok(()),
        };
        Err(problem.at(self.path.display()))
    }
}
