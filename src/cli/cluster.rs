//! `nerve cluster`.

use serde_json::json;

use super::context::{Context, Reason};
use super::{output, serve};
use crate::network::{Action, ProcessRole};
use crate::node::Credential;
use crate::support::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the credential that a process takes in NERVE_JOIN; keep it secret
    Invite {
        /// The name of the process
        id: String,
        /// What it may do
        #[arg(long, required = true, value_parser = serve::role_parser([]))]
        role: std::option::Option<ProcessRole>,
        #[command(flatten)]
        reason: Reason,
    },
}

pub(super) fn run(Command::Invite { id, role, reason }: Command, context: &Context) -> Result<()> {
    let (home, role) = (context.home()?, role.expect("the parser takes only roles"));
    let credential = Credential::invite(&home, &id, role)?.encode();
    home.note(&reason.command(Action::Invite { process: id.clone(), role })?)?;
    context.show(&json!({"id": id, "role": role, "credential": credential}), || {
        output::file(&credential)
    });
    Ok(())
}
