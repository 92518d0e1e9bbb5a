//! `nerve client`: who may use the prober service. It reads the state folder, so it needs no node.

use serde_json::json;

use super::context::Context;
use super::output;
use crate::network::AgentId;
use crate::node::{ClientConfig, DAY};
use crate::store::Usage;
use crate::support::{Problem, Result, clock};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the clients, with their quotas and the calls made for them
    List,
    /// Print the token with which a client proves who it is
    Token { name: String },
}

pub(super) fn run(command: Command, context: &Context) -> Result<()> {
    let (clients, home) = (context.config()?.service.clients, context.home()?);
    match command {
        Command::Token { name } if clients.contains_key(&name) => {
            output::line(home.secret()?.client_token(&name))
        }
        Command::Token { name } => {
            let remedy = format!("add [service.clients.{name}] to the config");
            return Err(Problem::new(format!("there is no client named `{name}`"), remedy));
        }
        Command::List => {
            let (store, since) = (home.store()?, clock::now() - DAY);
            let rows = clients.iter().map(|(name, own)| Ok((name, own, store.usage(name, since)?)));
            let rows: Vec<(&String, &ClientConfig, Usage)> = rows.collect::<Result<_>>()?;
            let json = rows.iter().map(|(name, own, Usage { recent_calls, calls, runs })| {
                json!({"client": name, "agents": own.agents, "daily_calls": own.daily_calls,
                       "recent_calls": recent_calls, "calls": calls, "runs": runs})
            });
            let text = rows.iter().map(|(name, own, usage)| {
                let agents = Vec::from_iter(own.agents.iter().map(AgentId::as_str)).join(", ");
                let recent = format!("{} of {}", usage.recent_calls, own.daily_calls);
                [name.to_string(), recent, usage.calls.to_string(), usage.runs.to_string(), agents]
            });
            context.show(&Vec::from_iter(json), || {
                output::table(["CLIENT", "CALLS IN 24H", "ALL CALLS", "RUNS", "AGENTS"], text)
            });
        }
    }
    Ok(())
}
