//! `nerve token`: a named token of the control API. It needs no running node.

use serde_json::json;

use super::context::Context;
use super::output;
use crate::support::{Problem, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Its name under [tokens] in the config
    name: String,
}

pub(super) fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let grant = context.config()?.node.tokens.remove(&name).ok_or_else(|| {
        let remedy = format!(
            "add `{name}.role = \"read\"` under [tokens]; the other roles are ingest and operate"
        );
        Problem::new(format!("there is no token named `{name}`"), remedy)
    })?;
    let token = grant.token(&name, &context.home()?.api_token()?);
    context
        .show(&json!({"name": name, "role": grant.role, "token": token}), || output::line(&token));
    Ok(())
}
