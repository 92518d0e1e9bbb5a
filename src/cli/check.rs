//! `nerve check`: the paper's invariants on the live network, or one agent's declaration.

use serde_json::json;

use super::context::Context;
use super::target::AuthArgs;
use super::{Outcome, output};
use crate::network::{Finding, RuleVerdict};
use crate::prober::{Auth, introduction};
use crate::protocol::Protocol;
use crate::protocol::extension::Declaration;
use crate::support::{Result, http as web};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Validate what this A2A agent or MCP server declares under the NERVE extension
    url: Option<String>,
    #[command(flatten)]
    auth: AuthArgs,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<Outcome> {
    let holds = match &args.url {
        Some(url) => declaration(url, &args.auth, context).await?,
        None => network(context).await?,
    };
    Ok(if holds { Outcome::Done } else { Outcome::Negative })
}

async fn network(context: &Context) -> Result<bool> {
    let findings = context.client()?.check().await?;
    let row = |Finding { rule, name, verdict, detail }| [rule, name, verdict.to_string(), detail];
    context.show(&findings, || {
        output::table(["RULE", "NAME", "VERDICT", "DETAIL"], findings.iter().cloned().map(row))
    });
    Ok(findings.iter().all(|finding| finding.verdict != RuleVerdict::Broken))
}

async fn declaration(url: &str, auth: &AuthArgs, context: &Context) -> Result<bool> {
    let url = web::parse_url(url)?;
    let (protocol, said) = introduction(&url, &auth.over(Auth::default())?).await?;
    let faults = match protocol {
        Protocol::A2a => Declaration::in_card(&said).faults(),
        Protocol::Mcp => Declaration::in_greeting(&said).faults(),
    };
    let (url, valid) = (web::redacted(&url), faults.is_empty());
    context.show(
        &json!({"url": url, "protocol": protocol, "valid": valid, "faults": faults}),
        || {
            output::line(format_args!(
                "{url}: {} NERVE declaration",
                if valid { "a valid" } else { "no valid" }
            ));
            faults.iter().for_each(|fault| output::line(format_args!("  {fault}")));
        },
    );
    Ok(valid)
}
