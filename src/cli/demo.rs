//! `nerve demo`: demo agents behind a real node, in a state folder that is removed afterwards.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;

use super::console::Options;
use super::context::{self, Context};
use super::{events, output, signals};
use crate::api::{Client, Status};
use crate::console::{self, Attack, Setting, Source};
use crate::demo::{DEFAULT_AGENTS, Demo, Plot, Scenario};
use crate::network::Focus;
use crate::node::{Config, Home, Node, Part, lying_observer};
use crate::prober::BUILT_IN;
use crate::support::{Problem, Result, TomlFile, file_problem};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Start this by itself once the baselines are learned
    #[arg(long, value_name = "NAME")]
    scenario: Option<Scenario>,
    /// How many agents to run
    #[arg(long, value_name = "N", default_value_t = DEFAULT_AGENTS, value_parser = clap::value_parser!(u16).range(3..=120))]
    agents: u16,
    /// Print events until interrupted, with no console
    #[arg(long)]
    headless: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) fn usual(options: Options) -> Self {
        Self { scenario: None, agents: DEFAULT_AGENTS, headless: false, options }
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let stop = signals::stop_or_hang_up();
    if !args.headless {
        console::require_terminal("`nerve demo --headless`")?;
    }
    let scratch = tempfile::Builder::new()
        .prefix("nerve-demo-")
        .tempdir()
        .map_err(file_problem(&std::env::temp_dir()))?;
    // NERVE_HOME is not used: it names a real network's state.
    let folder = context.home.as_deref().map_or(Ok(scratch.path()), unused)?;
    for (name, text) in Demo::batteries(BUILT_IN[0].1) {
        let path = scratch.path().join(name);
        std::fs::write(&path, text).map_err(file_problem(&path))?;
    }

    let plot = Plot::new(args.scenario.unwrap_or(Scenario::PriceDrift));
    let mut demo = Demo::start(args.agents, plot.clone()).await?;
    let config = Config::parse(&TomlFile::new("demo", demo.config()), scratch.path())?;
    let home = Home::new(folder.into());
    let switch = plot.clone();
    let liar = Some(lying_observer(move || switch.is_running(Scenario::ObserverCompromise)));
    let node =
        Node::start(config.clone(), home.clone(), Part { tamper: liar, ..Part::default() }).await?;
    let shown = async {
        let secret = home.secret()?;
        demo.start_traffic(node.gateway_address.expect("one process has every part"), |name| {
            Ok(secret.caller_token(config.agent(name)?.0))
        })?;
        let client = context::client(context::local_url(node.api_address)?, home.api_token()?)?;
        let script = args
            .scenario
            .map(|own| tokio::spawn(start_when_learned(client.clone(), plot.clone(), own)));
        if !args.headless {
            // The jagged agent has to be jagged from the start, so it cannot be chosen later.
            let is_offered = |own: &Scenario| {
                own.needs() <= args.agents.into()
                    && (*own != Scenario::Jagged || args.scenario == Some(*own))
            };
            let offered =
                Vec::from_iter(Scenario::value_variants().iter().copied().filter(is_offered));
            let running = offered.iter().position(|own| Some(*own) == args.scenario);
            let setting =
                Setting::Demo { attacks: offered.iter().filter_map(attack).collect(), running };
            let stage = |chosen: Option<usize>| {
                script.iter().for_each(|script| script.abort());
                chosen.map_or_else(|| plot.stop(), |index| plot.start(offered[index]));
            };
            let source = Source::Node(Arc::new(move || Ok(client.clone())));
            return console::run(source, setting, args.options.look(), stage, stop).await;
        }
        output::note(format_args!(
            "The demo is running; attach with: nerve --home {}",
            folder.display()
        ));
        tokio::select! {
            failed = events::print(&client, events::Args::following(), context.json) => failed,
            () = stop => Ok(()),
        }
    }
    .await;
    node.stop().await.and(shown)
}

fn attack(scenario: &Scenario) -> Option<Attack> {
    let value = scenario.to_possible_value()?;
    Some(Attack {
        name: value.get_name().into(),
        summary: value.get_help()?.to_string(),
        subject: scenario.subject().parse().ok()?,
        story: scenario.story(),
        pointer: scenario.pointer(),
    })
}

fn unused(folder: &Path) -> Result<&Path> {
    match folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        true => Err(Problem::new(
            "the demo would mix its state with what is here",
            "give it an empty --home, or none",
        )
        .at(folder.display())),
        false => Ok(folder),
    }
}

async fn start_when_learned(client: Client, plot: Plot, scenario: Scenario) {
    let learned =
        |status: Status| status.network.agents.iter().all(|agent| agent.learning.is_none());
    while !client.status(Focus::default()).await.is_ok_and(learned) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }

    plot.start(scenario);
}
