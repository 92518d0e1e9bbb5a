//! `nerve channel`.

use super::context::{Context, Reason};
use super::output;
use crate::network::{Action, ChannelId, ChannelStatus, Focus};
use crate::support::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the channels with their state and strength
    List,
    /// Block a channel while it is reviewed
    Quarantine(Order),
    /// Block a channel
    Sever(Order),
    /// Undo a quarantine or a severance
    Restore(Order),
}

#[derive(clap::Args)]
pub(super) struct Order {
    /// The channel, as CALLER:AGENT
    id: ChannelId,
    #[command(flatten)]
    reason: Reason,
}

pub(super) async fn run(command: Command, context: &Context) -> Result<()> {
    let (action, reason) = match command {
        Command::List => return list(context).await,
        Command::Quarantine(Order { id, reason }) => {
            (Action::QuarantineChannel { channel_id: id }, reason)
        }
        Command::Sever(Order { id, reason }) => (Action::SeverChannel { channel_id: id }, reason),
        Command::Restore(Order { id, reason }) => {
            (Action::RestoreChannel { channel_id: id }, reason)
        }
    };
    context.order(action, reason).await
}

async fn list(context: &Context) -> Result<()> {
    let channels = context.client()?.status(Focus::default()).await?.network.channels;
    let row = |status: &ChannelStatus| {
        [
            status.channel.channel_id.to_string(),
            format!("{}{}", status.channel.state, if status.advisory { " (advisory)" } else { "" }),
            status.channel.myelination_level.to_string(),
            status.exchanges.to_string(),
            status.refused.values().sum::<u64>().to_string(),
            status.would_refuse.values().sum::<u64>().to_string(),
            status.remarks(),
        ]
    };
    let titles = ["CHANNEL", "STATE", "STRENGTH", "EXCHANGES", "REFUSED", "WOULD REFUSE", "WHY"];
    context.show(&channels, || output::table(titles, channels.iter().map(row)));
    Ok(())
}
