//! What an operator can do, and why an order may be turned down.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, ChannelId, Event, EventKind, HomeostasisState, ProcessRole, Signal, Timestamp,
    counted, rough_duration,
};

/// An operator's order, as the audit history keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    #[serde(flatten)]
    pub action: Action,
    #[serde(default)]
    pub by: String,
    pub reason: Option<String>,
}

impl Command {
    /// Its entry in the audit history.
    pub fn event(&self, at: Timestamp) -> Event {
        self.event_saying(at, self.action.agents(), &self.action)
    }

    pub(super) fn event_saying(
        &self,
        at: Timestamp,
        agents: Vec<AgentId>,
        deed: &dyn fmt::Display,
    ) -> Event {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}"));
        let summary = format!("{} {deed}{}", self.by, reason.unwrap_or_default());
        Event { at, kind: EventKind::OperatorAction(self.clone()), agents, summary }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    IsolateAgent { names: Vec<AgentId> },
    RestoreAgent { names: Vec<AgentId>, rebaseline: bool },
    Rebaseline { names: Vec<AgentId> },
    ExpectChange { names: Vec<AgentId>, seconds: u64 },
    QuarantineChannel { channel_id: ChannelId },
    SeverChannel { channel_id: ChannelId },
    RestoreChannel { channel_id: ChannelId },
    StepDown,
    AcknowledgeAlert { ids: Vec<u64> },
    SilenceAlert { ids: Vec<u64>, seconds: u64 },
    EndSilence { ids: Vec<u64> },
    ConfirmAlert { ids: Vec<u64> },
    DismissAlert { ids: Vec<u64> },
    // The rest are done apart from it, so the network only has them in its history.
    Probe { names: Vec<AgentId> },
    ImportResults { names: Vec<AgentId> },
    Publish { folder: String },
    RotateKeys,
    RevokeKey { kid: String },
    TrustKeys { prober: String },
    Invite { process: String, role: ProcessRole },
}

impl Action {
    pub fn agents(&self) -> Vec<AgentId> {
        match self {
            Self::IsolateAgent { names }
            | Self::RestoreAgent { names, .. }
            | Self::Rebaseline { names }
            | Self::ExpectChange { names, .. }
            | Self::Probe { names }
            | Self::ImportResults { names } => names.clone(),
            Self::QuarantineChannel { channel_id }
            | Self::SeverChannel { channel_id }
            | Self::RestoreChannel { channel_id } => channel_id.ends().map(Clone::clone).into(),
            _ => Vec::new(),
        }
    }
}

/// The action as something done: "isolated pricing".
impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.agents().iter().map(AgentId::as_str).collect::<Vec<_>>().join(", ");
        let span = |seconds: &u64| rough_duration(Duration::from_secs(*seconds));
        let alerts = |ids: &[u64]| match ids {
            [id] => format!("alert {id}"),
            _ => counted(ids.len(), "alert"),
        };
        match self {
            Self::IsolateAgent { .. } => write!(out, "isolated {names}"),
            Self::RestoreAgent { .. } => write!(out, "restored {names}"),
            Self::Rebaseline { .. } => write!(out, "ordered a new baseline for {names}"),
            Self::ExpectChange { seconds, .. } => {
                write!(out, "announced a change in {names} within {}", span(seconds))
            }
            Self::QuarantineChannel { channel_id } => write!(out, "quarantined {channel_id}"),
            Self::SeverChannel { channel_id } => write!(out, "severed {channel_id}"),
            Self::RestoreChannel { channel_id } => write!(out, "restored {channel_id}"),
            Self::StepDown => write!(out, "stepped the network down"),
            Self::AcknowledgeAlert { ids } => write!(out, "acknowledged {}", alerts(ids)),
            Self::SilenceAlert { ids, seconds } => {
                write!(out, "silenced {} for {}", alerts(ids), span(seconds))
            }
            Self::EndSilence { ids } => write!(out, "ended the silence on {}", alerts(ids)),
            Self::ConfirmAlert { ids } => write!(out, "confirmed {}", alerts(ids)),
            Self::DismissAlert { ids } => write!(out, "dismissed {}", alerts(ids)),
            Self::Probe { .. } => write!(out, "ordered a probe of {names}"),
            Self::ImportResults { .. } => write!(out, "imported results for {names}"),
            Self::Publish { folder } => write!(out, "published the signed results in {folder}"),
            Self::Invite { process, role } => write!(out, "invited the {role} {process}"),
            Self::RotateKeys => write!(out, "replaced the prober's keys"),
            Self::RevokeKey { kid } => write!(out, "revoked the key {kid}"),
            Self::TrustKeys { prober } => write!(out, "trusted the keys of {prober}"),
        }
    }
}

/// Why an order was turned down. A refused order changes nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CommandError {
    #[error("there is no agent named `{0}`")]
    UnknownAgent(AgentId),
    #[error("{0} is neither isolated nor slowed")]
    NothingToRestore(AgentId),
    #[error("no operator has quarantined or severed {0}")]
    ChannelNotHeld(ChannelId),
    #[error("the network is {0}, and only critical and recovery can be stepped down")]
    NothingToStepDown(HomeostasisState),
    #[error("the time must be from 1 second to 30 days")]
    BadSpan,
    #[error("no alert {0} is firing")]
    UnknownAlert(u64),
    #[error("there is no silence {0}")]
    UnknownSilence(u64),
    #[error("a `{0}` alert cannot be confirmed, as it is not about a change in behavior")]
    NotConfirmable(Signal),
    #[error("a `{0}` alert cannot be dismissed")]
    NotDismissible(Signal),
    #[error("a silence needs a reason")]
    NoReason,
    #[error("that is not an order to the network")]
    NotAnOrder,
    #[error("the channel {0} has never been used")]
    UnknownChannel(ChannelId),
    #[error("a valence of {0} is not between -1 and 1")]
    BadValence(f64),
}

impl CommandError {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::UnknownAgent(_) => "`nerve agent list` shows the names",
            Self::NothingToRestore(_) => "`nerve agent list` shows the state of each agent",
            Self::ChannelNotHeld(_) => {
                "if one of its ends is isolated, restore that with `nerve agent restore NAME`"
            }
            Self::NothingToStepDown(_) => "a stressed network settles by itself once agents do",
            Self::UnknownChannel(_) => "`nerve channel list` shows the channels",
            Self::BadValence(_) => "give -1 for the worst outcome and 1 for the best",
            Self::BadSpan => "give a time such as 2h, and keep it short",
            Self::UnknownAlert(_) => "it may have resolved; `nerve alert list` shows the others",
            Self::UnknownSilence(_) => "it may have ended; `nerve alert silences` shows the others",
            Self::NotConfirmable(_) => "to cut the agent off, use `nerve agent isolate NAME`",
            Self::NotDismissible(Signal::Canary | Signal::Coverage) => {
                "to accept the agent's new replies, use `nerve agent rebaseline NAME`"
            }
            Self::NotDismissible(_) => "it resolves with its cause; `nerve alert silence` mutes it",
            Self::NoReason => "say why, for whoever is on call next",
            Self::NotAnOrder => "docs/reference.md lists the request for each",
        }
    }
}
