//! `nerve events`: the network's history, oldest first.

use std::time::Duration;

use super::context::Context;
use super::output;
use crate::api::{Client, EventQuery};
use crate::network::{AgentId, Event, EventKind};
use crate::support::Result;

const POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Start after the event with this id
    #[arg(long, value_name = "ID", default_value_t = 0)]
    after: u32,
    /// Only those that concern this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentId>,
    /// Only what operators have done: the audit history
    #[arg(long)]
    actions: bool,
}

impl Args {
    pub(super) fn following() -> Self {
        Self { follow: true, after: 0, agent: None, actions: false }
    }

    fn wants(&self, event: &Event) -> bool {
        self.agent.as_ref().is_none_or(|id| event.agents.contains(id))
            && (!self.actions || matches!(event.kind, EventKind::OperatorAction(_)))
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    print(&context.client()?, args, context.json).await
}

/// JSON has every event, written as `record`. Plain text leaves out the routine ones.
pub(super) fn show(event: &Event, record: &impl serde::Serialize, json: bool) {
    if json {
        output::json(record);
    } else if !event.is_routine() {
        output::line(format_args!("{}  {}", event.at, event.summary));
    }
}

pub(super) async fn print(client: &Client, args: Args, json: bool) -> Result<()> {
    let mut after = args.after.into();
    loop {
        let page = client.events(EventQuery { after: Some(after), limit: None }).await?;
        page.iter()
            .filter(|stored| args.wants(&stored.event))
            .for_each(|stored| show(&stored.event, stored, json));
        match page.last() {
            _ if output::is_closed() => return Ok(()),
            Some(last) => after = last.id,
            None if args.follow => tokio::time::sleep(POLL_EVERY).await,
            None => return Ok(()),
        }
    }
}
