//! `nerve status`: the whole network at a glance.

use super::context::Context;
use super::{agent, alert, output};
use crate::network::{ChannelStatus, Process};
use crate::support::Result;

pub(super) async fn run(context: &Context) -> Result<()> {
    let status = context.client()?.status(context.focus()).await?;
    context.show(&status, || {
        let (network, trace) = (&status.network, &status.network.homeostasis);
        let qualifier = if trace.advisory { " (advisory)" } else { "" };
        output::line(format_args!(
            "{} is {}{qualifier}, in {} mode: {}",
            trace.network_id, trace.homeostasis_state, network.mode, trace.cause
        ));
        output::line("");
        agent::table(&network.agents);
        output::line("");
        alert::table(network.at, &network.alerts);
        if !network.processes.is_empty() {
            let row = |process: &Process| {
                let Process { id, role, host, lag_ms, .. } = process;
                [
                    id.to_string(),
                    role.to_string(),
                    host.clone(),
                    process.word().into(),
                    format!("{lag_ms} ms"),
                ]
            };
            output::line("");
            output::table(
                ["PROCESS", "ROLE", "HOST", "STATE", "LAG"],
                network.processes.iter().map(row),
            );
        }
        let cut = |status: &ChannelStatus| {
            Some([status.channel.channel_id.to_string(), status.shadowed()?])
        };
        let cuts: Vec<_> = network.channels.iter().filter_map(cut).collect();
        if !cuts.is_empty() {
            output::line("");
            output::table(["CHANNEL", "WHAT ENFORCING WOULD CUT"], cuts);
        }
    });
    status.troubles.into_warnings().iter().for_each(|problem| output::complain("warning", problem));
    Ok(())
}
