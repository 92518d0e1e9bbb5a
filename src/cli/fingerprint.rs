//! `nerve fingerprint`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::output;
use crate::network::fingerprint;
use crate::support::{Problem, Result, file_problem};

const MAX_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A JSON array of numbers, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
}

pub(super) fn run(Args { file }: Args) -> Result<()> {
    let (name, source): (&Path, Box<dyn Read>) = match file.to_str() {
        Some("-") => (Path::new("standard input"), Box::new(io::stdin())),
        _ => (&file, Box::new(File::open(&file).map_err(file_problem(&file))?)),
    };
    let text = io::read_to_string(source.take(MAX_BYTES)).map_err(file_problem(name))?;
    let wrong = |cause: String| {
        Problem::new(
            cause,
            "give a JSON array of finite numbers, such as [0.1, -2], in under 64 MiB",
        )
        .at(name.display())
    };
    let embedding: Vec<f64> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| wrong(error.to_string()))?;
    output::line(fingerprint(&embedding).map_err(|error| wrong(error.to_string()))?);
    Ok(())
}
