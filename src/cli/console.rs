//! `nerve`: the console, on the running node or on one that it starts.

use std::pin::pin;
use std::sync::{Arc, Once};

use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::{demo, init, output, serve, signals};
use crate::console::{self, Choice, Look, Setting, Source};
use crate::node::{Config, Node, Part};
use crate::support::{Problem, Result, variable};

#[derive(Clone, Copy, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Options for the console")]
pub(super) struct Options {
    /// Offer no action, and start no node
    #[arg(long)]
    read_only: bool,
    /// Draw with ASCII characters only
    #[arg(long)]
    ascii: bool,
    /// Scroll and click with the mouse, which then cannot select text
    #[arg(long)]
    mouse: bool,
}

impl Options {
    pub(super) fn look(self) -> Look {
        let Self { read_only, ascii, mouse } = self;
        Look { read_only, ascii, mouse, colour: variable("NO_COLOR").is_none() }
    }
}

pub(super) async fn run(options: Options, context: &Context) -> Result<()> {
    let (mut stop, look) = (pin!(signals::stop_or_hang_up()), options.look());
    let attach =
        context.node.is_some() || options.read_only || context.home()?.has_running_node()?;
    let terminal = console::require_terminal("`nerve serve` and `nerve status`");
    if !attach && !context.has_config() && terminal.is_ok() {
        let add = async |name: &str, url: &str| {
            let mut added = init::write(&[(name, url)], context).await?;
            Ok(added.remove(0).url)
        };
        match console::welcome(look, add, &mut stop).await? {
            Choice::Quit => return Ok(()),
            Choice::Demo => return demo::run(demo::Args::usual(options), context).await,
            Choice::Console => {}
        }
    }
    let config = if attach { None } else { Some(context.config()?) };
    terminal?;
    match config {
        Some(config) => with_own_node(config, look, context, stop).await,
        None => {
            let (own, address) = (context.clone(), context.client()?.address());
            let source = Source::Node(Arc::new(move || own.client()));
            console::run(source, Setting::Attached { address }, look, |_| (), stop).await
        }
    }
}

/// The console opens at once, since a large network takes a while to load.
async fn with_own_node(
    config: Config,
    look: Look,
    context: &Context,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (home, own, started) = (context.home()?, context.clone(), Arc::new(Once::new()));
    let (failed, ready) = (CancellationToken::new(), started.clone());
    let unless_started = failed.clone().drop_guard();
    let node = tokio::spawn(async move {
        let node = Node::start(config, home, Part::default()).await?;
        unless_started.disarm();
        started.call_once(|| ());
        Ok::<_, Problem>(node)
    });
    let source = Source::Node(Arc::new(move || {
        ready.wait();
        own.client()
    }));
    let end = async { failed.run_until_cancelled(stop).await.unwrap_or_default() };
    let shown = console::run(source, Setting::OwnsNode, look, |_| (), end).await;
    serve::shut_down(node.await??, |text| output::note(text)).await.and(shown)
}
