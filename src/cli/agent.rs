//! `nerve agent`.

use super::context::{Context, Reason, seconds};
use super::output;
use crate::network::{Action, AgentId, AgentStatus};
use crate::support::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the agents with their state and trust
    List,
    /// Show an agent and the evidence against it
    Show {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<AgentId>,
    },
    /// Print the token with which an agent calls others through the gateway
    Token {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
    /// Block every channel to and from an agent
    Isolate(Order),
    /// Open an isolated or slowed agent's channels again, with low trust
    Restore {
        #[command(flatten)]
        order: Order,
        /// Also learn a new baseline
        #[arg(long)]
        rebaseline: bool,
    },
    /// Accept what an agent does from now on as normal
    Rebaseline(Order),
    /// Announce an update: it costs no trust for a time, and then a new baseline is learned
    ExpectChange {
        #[command(flatten)]
        order: Order,
        /// How long the update may take
        #[arg(long = "for", value_name = "TIME", default_value = "2h")]
        span: String,
    },
}

#[derive(clap::Args)]
pub(super) struct Order {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<AgentId>,
    #[command(flatten)]
    reason: Reason,
}

pub(super) async fn run(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::List => {
            let agents = context.client()?.status(context.focus()).await?.network.agents;
            context.show(&agents, || table(&agents));
        }
        Command::Show { names } => {
            for name in names {
                let agent = context.client()?.agent(name).await?;
                context.show(&agent, || describe(&agent));
            }
        }
        Command::Token { names } => {
            let (config, secret) = (context.config()?, context.home()?.secret()?);
            for name in names {
                let token = secret.caller_token(config.agent(&name)?.0);
                context.show(&serde_json::json!({"agent_id": name, "token": token}), || {
                    output::line(&token)
                });
            }
        }
        Command::Isolate(Order { names, reason }) => {
            context.order(Action::IsolateAgent { names }, reason).await?
        }
        Command::Restore { order: Order { names, reason }, rebaseline } => {
            context.order(Action::RestoreAgent { names, rebaseline }, reason).await?;
        }
        Command::ExpectChange { order: Order { names, reason }, span } => {
            context.order(Action::ExpectChange { names, seconds: seconds(&span)? }, reason).await?;
        }
        Command::Rebaseline(Order { names, reason }) => {
            context.order(Action::Rebaseline { names }, reason).await?
        }
    }
    Ok(())
}

pub(super) fn table(agents: &[AgentStatus]) {
    let row = |agent: &AgentStatus| {
        [
            agent.neuron.agent_id.to_string(),
            agent.state.to_string(),
            agent.neuron.trust_score.to_string(),
            agent.why.clone(),
        ]
    };
    output::table(["AGENT", "STATE", "TRUST", "WHY"], agents.iter().map(row));
}

fn describe(agent: &AgentStatus) {
    let neuron = &agent.neuron;
    let channels: Vec<_> = neuron.connected_channels.iter().map(ToString::to_string).collect();
    let facts = [
        ("state", format!("{}: {}", agent.state, agent.why)),
        ("trust", neuron.trust_score.to_string()),
        ("mode", agent.mode.to_string()),
        ("role", neuron.neuron_type.to_string()),
        (
            "messages a minute",
            format!("{:.1}, usually {:.1}", neuron.current_activation, neuron.activation_baseline),
        ),
        (
            "fingerprint",
            neuron.behavioral_fingerprint.map_or("--".into(), |digest| digest.to_string()),
        ),
        ("channels", channels.join(" ")),
        (
            "battery",
            agent
                .probe_battery
                .as_ref()
                .map_or("--".into(), |own| format!("{} ({})", own.name, own.digest.short())),
        ),
        (
            "traffic watched",
            agent
                .watched_share
                .map_or("all".into(), |share| format!("{:.0}%", share.get() * 100.0)),
        ),
    ];
    let cases = agent.observations.iter().flat_map(|view| {
        view.cases.iter().map(|case| {
            (view.observer_id.as_str(), format!("{}: {}", case.severity(), case.sentence()))
        })
    });
    let rows = facts.into_iter().chain(cases).map(|(name, value)| [name.to_owned(), value]);
    output::table(["agent", neuron.agent_id.as_str()], rows);
}
