//! The command line: one file for each command.

mod agent;
mod alert;
mod attestation;
mod backup;
mod battery;
mod channel;
mod check;
mod client;
mod cluster;
mod console;
mod context;
mod demo;
mod events;
mod fingerprint;
mod import;
mod ingest;
mod init;
mod key;
mod manual;
mod mcp;
mod network;
mod observations;
mod output;
mod probe;
mod publish;
mod replay;
mod runs;
mod serve;
mod signals;
mod status;
mod surface;
mod target;
mod token;
mod verify;
mod wrap;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

use crate::support::{Problem, Result};
use context::Context;

/// Watches A2A and MCP agents for drift, isolates those that change, and signs what they can do.
///
/// With no command, opens the console on ./nerve.toml.
#[derive(Parser)]
#[command(name = "nerve", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    context: Context,
    #[command(flatten)]
    options: console::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a network of demo agents; needs no config
    Demo(demo::Args),
    /// Ask each URL what it is, and write nerve.toml
    Init(init::Args),
    /// Run the gateway, the observers and the control API, with no console
    Serve(serve::Args),
    /// Put a stdio MCP server under the gateway's rules
    Wrap(wrap::Args),
    /// Show the network's health, its agents and its alerts
    Status,
    /// Check the network against N-1 to N-18, or validate an agent's NERVE declaration
    Check(check::Args),
    /// Print the network's history
    Events(events::Args),
    /// Inspect, isolate and restore agents
    #[command(subcommand)]
    Agent(agent::Command),
    /// Inspect, block and restore channels
    #[command(subcommand)]
    Channel(channel::Command),
    /// Inspect, acknowledge, confirm, dismiss and silence alerts
    #[command(subcommand)]
    Alert(alert::Command),
    /// Act on the network as a whole
    #[command(subcommand)]
    Network(network::Command),
    /// Look for drift in recorded traffic; needs no node
    Replay(replay::Args),
    /// Tell the node of traffic that does not pass through its gateway
    Ingest(ingest::Args),
    /// Measure what an agent can do, and sign the result
    Probe(Box<probe::Args>),
    /// Show the answers of past probes, and what got worse
    #[command(subcommand)]
    Runs(runs::Command),
    /// Draft, list, check and hash batteries
    #[command(subcommand)]
    Battery(battery::Command),
    /// Show what an agent has been measured to do
    #[command(subcommand)]
    Surface(surface::Command),
    /// List and check what the node holds that is signed
    #[command(subcommand)]
    Attestation(attestation::Command),
    /// Show, replace and revoke this prober's keys, and trust those of others
    #[command(subcommand)]
    Key(key::Command),
    /// Write the signed results as a static site that anyone can verify
    Publish(publish::Args),
    /// Check signed documents, a folder of them, or a published site
    Verify(Box<verify::Args>),
    /// Show the clients of the prober service, and their tokens
    #[command(subcommand)]
    Client(client::Command),
    /// Add processes to a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Print a named token of the control API
    Token(token::Args),
    /// Copy the state folder, even while the node runs
    Backup(backup::Args),
    /// Offer status, surfaces, verification and the invariants as read-only MCP tools, over stdio
    Mcp,
    /// Print the canonical fingerprint of an embedding
    Fingerprint(fingerprint::Args),
    /// Print a script that completes commands in a shell
    Completions(manual::Completions),
    /// Print the manual page
    Man(manual::Man),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    /// It did its job, and the answer is no.
    Negative,
    /// It stood in for another program, which ended with this code.
    Relayed(u8),
}

pub fn main() -> ExitCode {
    let Cli { command, context, options } = Cli::parse();
    let outcome = start(command, &context, options);
    match output::finish().and(outcome) {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Negative) => ExitCode::from(1),
        Ok(Outcome::Relayed(code)) => ExitCode::from(code),
        Err(problem) => {
            output::complain("error", &problem);
            ExitCode::from(2)
        }
    }
}

fn start(
    command: Option<Command>,
    context: &Context,
    options: console::Options,
) -> Result<Outcome> {
    // Only a node has work for more than one thread, and the others start faster without a pool.
    let runs_node = matches!(command, None | Some(Command::Serve(_) | Command::Demo(_)));
    let mut builder =
        if runs_node { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    if let Some(workers) = runs_node.then(|| context.workers()).flatten() {
        builder.worker_threads(workers);
    }
    let runtime = builder.enable_all().build().map_err(|error| {
        Problem::new(format!("cannot start: {error}"), "check the limits on threads and open files")
    })?;
    let outcome = runtime.block_on(run(command, context, options));
    // A read of the standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    outcome
}

async fn run(
    command: Option<Command>,
    context: &Context,
    options: console::Options,
) -> Result<Outcome> {
    let done = match command {
        None => console::run(options, context).await,
        Some(_) if options != console::Options::default() => {
            let cause = "--read-only, --ascii and --mouse are options of the console";
            Err(Problem::new(
                cause,
                "give them with no command, or after `demo` or `replay --console`",
            ))
        }
        Some(Command::Demo(args)) => demo::run(args, context).await,
        Some(Command::Init(args)) => init::run(args, context).await,
        Some(Command::Serve(args)) => serve::run(args, context).await,
        Some(Command::Cluster(command)) => cluster::run(command, context),
        Some(Command::Token(args)) => token::run(args, context),
        Some(Command::Backup(args)) => backup::run(args, context),
        Some(Command::Completions(args)) => manual::completions(args),
        Some(Command::Man(args)) => manual::man(args),
        Some(Command::Mcp) => mcp::run(context).await,
        Some(Command::Status) => status::run(context).await,
        Some(Command::Events(args)) => events::run(args, context).await,
        Some(Command::Agent(command)) => agent::run(command, context).await,
        Some(Command::Channel(command)) => channel::run(command, context).await,
        Some(Command::Alert(command)) => alert::run(command, context).await,
        Some(Command::Network(command)) => network::run(command, context).await,
        Some(Command::Replay(args)) => replay::run(args, context).await,
        Some(Command::Ingest(args)) => ingest::run(args, context).await,
        Some(Command::Battery(command)) => battery::run(command, context).await,
        Some(Command::Runs(command)) => runs::run(command, context),
        Some(Command::Key(command)) => key::run(command, context).await,
        Some(Command::Publish(args)) => publish::run(args, context),
        Some(Command::Client(command)) => client::run(command, context),
        Some(Command::Fingerprint(args)) => fingerprint::run(args),
        Some(Command::Probe(args)) => return probe::run(*args, context).await,
        Some(Command::Check(args)) => return check::run(args, context).await,
        Some(Command::Attestation(command)) => return attestation::run(command, context).await,
        Some(Command::Wrap(args)) => return wrap::run(args, context).await,
        Some(Command::Verify(args)) => return verify::run(*args, context).await,
        Some(Command::Surface(command)) => return surface::run(command, context).await,
    };
    done.map(|()| Outcome::Done)
}
