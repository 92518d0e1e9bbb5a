//! `nerve backup`.

use std::path::PathBuf;

use super::context::Context;
use super::output;
use crate::support::Result;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A new or empty folder; it will hold the node's secrets too
    dir: PathBuf,
}

pub(super) fn run(Args { dir }: Args, context: &Context) -> Result<()> {
    context.home()?.back_up(&dir)?;
    let folder = dir.to_string_lossy();
    context.show(&serde_json::json!({"folder": folder}), || {
        output::line(format_args!("Saved. To use the copy, start the node with --home {folder}"));
    });
    Ok(())
}
