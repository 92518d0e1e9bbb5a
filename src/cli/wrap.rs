//! `nerve wrap`: a stdio MCP server under the rules of its channel.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use super::context::Context;
use super::init::CALLER;
use super::{Outcome, output, signals};
use crate::gateway::Pipe;
use crate::network::{AgentId, ChannelId};
use crate::node::{Config, Outpost};
use crate::support::{Problem, Result, start_server};

/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's name in the network
    name: String,
    /// The agent that is calling it [default: `default` if the config has it, else `anonymous`]
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// The server's command line
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<Outcome> {
    // An MCP host starts servers in a folder of its own choosing. With no config to be found
    // there, the defaults would guard a network that nobody watches.
    let config = match context.named_home().is_some() {
        true => context.config_or_default()?,
        false => context.config().map_err(|problem| match context.config_path().exists() {
            true => problem,
            false => Problem::new(problem.cause, "name it with --config and its whole path"),
        })?,
    };
    let source = match &args.caller {
        Some(name) => config.agent(name)?.0.clone(),
        None => config.agent(CALLER).map_or_else(|_| AgentId::anonymous(), |(id, _)| id.clone()),
    };
    let channel = ChannelId { source, target: Config::agent_name(&args.name)? };
    let (outpost, warden) =
        Outpost::start(&config, &context.home()?, channel.clone(), || context.client()).await?;
    let (stop, mut server) =
        (signals::stop_or_hang_up(), start_server(&args.command, Stdio::inherit())?);
    let (input, output) = server.stdin.take().zip(server.stdout.take()).expect("both are piped");

    let pipe =
        Pipe::new(warden, channel, config.gateway.settings.max_body_bytes, tokio::io::stdout());
    let warn = |problem: &Problem| {
        output::complain("warning", &problem.clone().at("nerve keeps its last policy"))
    };
    let serving = async {
        tokio::select! {
            // It fails only when the client has gone, and then there is nobody to tell.
            _ = pipe.run(tokio::io::stdin(), input, output) => {}
            () = stop => {}
        }
        let status = tokio::time::timeout(GRACE, server.wait()).await;
        drop(pipe);
        outpost.finish().await;
        status.ok().and_then(|status| status.ok()?.code())
    };
    let code = tokio::select! {
        code = serving => code,
        () = outpost.keep_in_touch(warn) => None,
    };
    Ok(Outcome::Relayed(code.and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
