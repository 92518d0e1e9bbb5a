//! `nerve serve`: the node, with no console.

use std::pin::pin;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::StreamExt;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::context::Context;
use super::signals;
use crate::network::{Mode, ProcessRole};
use crate::node::{Node, Part};
use crate::support::Result;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The one part to run, in a cluster
    #[arg(long, default_value = "all", value_parser = role_parser(["all"]))]
    role: std::option::Option<ProcessRole>,
    /// Its name in the cluster [default: that in its invitation]
    #[arg(long)]
    id: Option<String>,
}

/// Any of the `others` stands for no role.
pub(super) fn role_parser<const N: usize>(
    others: [&'static str; N],
) -> impl TypedValueParser<Value = Option<ProcessRole>> {
    let names = others.into_iter().chain(["gateway", "observer", "homeostasis", "controller"]);
    PossibleValuesParser::new(names).map(|name| serde_json::from_value(name.into()).ok())
}

pub(super) async fn run(Args { role, id }: Args, context: &Context) -> Result<()> {
    let (mut stop, mut reloads, config) =
        (pin!(signals::stop()), signals::reloads(), context.config()?);
    start_log(context.json);
    let mode = match config.settings.mode {
        Mode::Enforce => "enforcing",
        Mode::Shadow => "in shadow mode, which blocks only what an operator isolates",
    };
    let gateway = config.gateway.clone();
    let mut node = Node::start(config, context.home()?, Part { role, id, tamper: None }).await?;
    node.serves.iter().for_each(|(name, address)| tracing::info!("{name} on {address}"));
    let public = gateway.settings.public_url.as_ref().map(|url| format!(" as {url}"));
    if let Some(address) = node.gateway_address {
        tracing::info!("gateway on {}{}; {mode}", gateway.url(address), public.unwrap_or_default());
    }
    loop {
        tokio::select! {
            () = &mut stop => break,
            _ = reloads.next() => node.reload(context.config()).await,
        }
    }
    shut_down(node, |text| tracing::info!("{text}")).await
}

/// `say` explains a wait that is long enough to notice.
pub(super) async fn shut_down(node: Node, say: impl Fn(&str)) -> Result<()> {
    let again = signals::stop();
    let impatience = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        say("waiting for the calls that are under way; Ctrl-C or a second signal cuts them");
        again.await;
    };
    tokio::select! {
        () = node.drain() => {}
        () = impatience => {}
    }
    node.stop().await
}

/// Only nerve's own lines, since a library's may quote what it was sent.
fn start_log(as_json: bool) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("nerve", Level::INFO))
        .init();
}
