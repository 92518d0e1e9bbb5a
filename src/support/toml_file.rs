//! A TOML file whose every error names its line.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::{Problem, Result, file_problem, nearest};

const MAX_BYTES: u64 = 32 << 20;

pub struct TomlFile {
    name: String,
    text: String,
}

impl TomlFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path.display().to_string(), read_text(path)?))
    }

    /// What the file has at this place, as it was typed.
    pub fn typed(&self, at: Range<usize>) -> &str {
        self.text.get(at).unwrap_or_default()
    }

    /// `guide` is the remedy when the error suggests no better one.
    pub fn parse<T: DeserializeOwned>(&self, guide: &str) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let (cause, remedy) = explain(error.message().trim(), guide);
            self.problem(error.span().unwrap_or(0..0), cause, remedy)
        })
    }

    pub fn problem(
        &self,
        at: Range<usize>,
        cause: impl ToString,
        remedy: impl ToString,
    ) -> Problem {
        let line = 1 + self.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count();
        Problem::new(cause, remedy).at(format_args!("{}:{line}", self.name))
    }
}

/// A file that a person wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let file = std::fs::File::open(path).map_err(file_problem(path))?;
    let size = file.take(MAX_BYTES + 1).read_to_string(&mut text).map_err(file_problem(path))?;
    if size as u64 > MAX_BYTES {
        let problem = Problem::new("the file is over the limit of 32 MiB", "split it");
        return Err(problem.at(path.display()));
    }
    Ok(text)
}

/// Serde words an unknown name as "unknown field `x`, expected one of `a`, `b`".
fn explain(message: &str, guide: &str) -> (String, String) {
    let kind = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find_map(|(prefix, kind)| message.starts_with(prefix).then_some(kind));
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match (kind, names.split_first()) {
        (Some(kind), Some((wrong, known))) if !known.is_empty() => {
            let guess = nearest(wrong, known.iter().copied()).unwrap_or_default();
            let remedy = format!("did you mean `{guess}`? Known here: {}", known.join(", "));
            (format!("unknown {kind} `{wrong}`"), remedy)
        }
        _ if message.contains("leading zero") => {
            (message.into(), "put it in quotes to keep the zeros, or leave them out".into())
        }
        _ => (message.into(), guide.into()),
    }
}
