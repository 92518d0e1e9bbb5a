//! `nerve network`.

use super::context::{Context, Reason};
use crate::network::Action;
use crate::support::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Go from critical to recovery, or from recovery to stable, without waiting
    StepDown {
        #[command(flatten)]
        reason: Reason,
    },
}

pub(super) async fn run(Command::StepDown { reason }: Command, context: &Context) -> Result<()> {
    context.order(Action::StepDown, reason).await
}
