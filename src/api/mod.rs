//! The control API's types, and the client that the console and the CLI share.

mod alert;
mod client;
mod fields;
mod paging;
mod prober;
mod scene;
mod troubles;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use alert::{AlertDetail, CanaryComparison};
pub use client::Client;
pub use fields::Notice;
pub use paging::{Listed, page};
pub use prober::{
    Account, AttestationRow, Disclosure, OrderRequest, OrderStatus, RunDetail, RunRow, Standing,
    TaskLine,
};
pub use scene::{
    Arrangement, Item, MAX_FILTER_BYTES, MAX_PINNED, Page, Place, Playback, Row, RowId, Scene,
    SceneQuery, Skill, Steer, Summary, Tab, View,
};

pub use troubles::{Trouble, Troubles};

use crate::attest::Counts;
use crate::network::{
    Action, AgentId, ChannelId, Command, Digest, Event, NetworkStatus, Policy, Postures,
};
use crate::support::Problem;

pub const STATUS: &str = "/v1/status";
pub const SCENE: &str = "/v1/scene";
pub const ALERTS: &str = "/v1/alerts";
pub const EVENTS: &str = "/v1/events";
pub const FEED: &str = "/v1/events/stream";
pub const TRACES: &str = "/v1/traces";
pub const COMMANDS: &str = "/v1/commands";
pub const FEEDBACK: &str = "/v1/feedback";
pub const CHECK: &str = "/v1/check";
pub const BRIEFING: &str = "/v1/briefing";
pub const REPORTS: &str = "/v1/reports";
pub const REPORTS_MEDIA_TYPE: &str = "application/octet-stream";
pub const PROBES: &str = "/v1/probes";
pub const SURFACE_QUERY: &str = "/v1/surfaces/query";
pub const OBSERVATIONS: &str = "/v1/observations";
pub const RUNS: &str = "/v1/runs";
pub const ATTESTATIONS: &str = "/v1/attestations";
pub const VERIFY: &str = "/v1/attestations/verify";
pub const SITE: &str = "/v1/site";
pub const ACCOUNT: &str = "/v1/service/account";
pub const BATTERIES: &str = "/v1/service/batteries";
pub const ORDERS: &str = "/v1/service/orders";

pub const MAX_EVENTS_PER_PAGE: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    #[serde(flatten)]
    pub network: NetworkStatus,
    /// The latest probe that the node has run on each agent.
    pub probes: Vec<ProbeStatus>,
    #[serde(flatten)]
    pub troubles: Troubles,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeStatus {
    pub agent_id: AgentId,
    pub progress: ProbeProgress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProbeProgress {
    Connecting,
    Running { region_id: String, counts: Counts },
    Finished { covered: usize, regions: usize },
    Failed(Problem),
}

impl ProbeProgress {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Connecting | Self::Running { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredEvent {
    pub id: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// The events after an id or, without one, the latest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventQuery {
    pub after: Option<u64>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProbeRequest {
    pub agent_id: AgentId,
    #[serde(flatten)]
    pub author: Author,
}

/// Who is acting, and why, for the audit history.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Author {
    pub by: Option<String>,
    pub reason: Option<String>,
}

impl Author {
    const MAX_BYTES: usize = 2000;

    pub fn command(self, action: Action) -> Result<Command, Problem> {
        if [&self.by, &self.reason].into_iter().flatten().map(String::len).sum::<usize>()
            > Self::MAX_BYTES
        {
            return Err(Problem::new(
                format!("the reason is over {} bytes", Self::MAX_BYTES),
                "shorten it",
            ));
        }
        Ok(Command {
            action,
            by: self.by.unwrap_or_else(|| "an operator".into()),
            reason: self.reason,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SurfaceQuery {
    pub agent_id: AgentId,
    /// The text of a message, or a tool's arguments as JSON.
    pub task: String,
    pub operation: Option<String>,
}

/// Is answered at once, unless the policy is still at the version `after`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BriefingQuery {
    pub channel: ChannelId,
    pub after: Option<u64>,
}

/// What a gateway in another process needs to guard one channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Briefing {
    pub version: u64,
    pub policy: Arc<Policy>,
    pub postures: Postures,
    /// Of the network's secret. Sketches under another would all look like drift.
    pub witness: Digest,
}

/// What such a gateway has seen, and how many reports it has lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reports<T> {
    pub reports: Vec<T>,
    pub dropped: u64,
}

/// The answer to a batch of observations.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ingested {
    pub accepted: u64,
    /// Each bad line's number, from 1, and what is wrong with it.
    pub rejected: Vec<(u64, Problem)>,
}

/// The answer to a command or to feedback that has taken effect.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub events: Vec<Event>,
    /// Present if the command is in force but would not outlast a restart.
    pub unsaved: Option<Problem>,
}

impl Receipt {
    pub fn require_saved(self) -> Result<(), Problem> {
        self.unsaved.map_or(Ok(()), |problem| Err(problem.at("it is in force, but not saved")))
    }
}
