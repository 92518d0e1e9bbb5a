//! `nerve attestation`: what the node holds that is signed.

use super::context::Context;
use super::{Outcome, output, verify};
use crate::api::AttestationRow;
use crate::network::AgentId;
use crate::support::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List each signed surface and imported result, and whether it verifies
    List,
    /// Check an agent's signed documents, and audit the whole log
    Verify {
        #[arg(value_name = "AGENT")]
        agent: AgentId,
    },
}

pub(super) async fn run(command: Command, context: &Context) -> Result<Outcome> {
    let client = context.client()?;
    let Command::Verify { agent } = command else {
        let rows = client.attestations().await?;
        let row = |own: &AttestationRow| {
            let signer = own.signer.as_deref().unwrap_or("nobody");
            [own.agent_id.as_str(), own.what(), signer, own.standing.word()].map(String::from)
        };
        context.show(&rows, || {
            output::table(["SUBJECT", "WHAT", "SIGNER", "VERDICT"], rows.iter().map(row))
        });
        return Ok(Outcome::Done);
    };
    Ok(verify::report(&client.verify(agent).await?, &[], context))
}
