//! Everything that the network can be told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, Assessment, CanaryProgress, CapabilitySurface, ChannelId, ChannelType, Command,
    Digest, Direction, HomeostasisTrace, Jump, Listing, ObserverId, RecordedRequest,
    SurfaceChangeEvent,
};

/// An input with its place in its sender's sequence. A repeat does nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub sender: String,
    /// Counted from 1.
    pub sequence: u64,
    pub input: Input,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Traffic(BTreeMap<ChannelId, Tally>),
    Assessments(Vec<Assessment>),
    Trace(HomeostasisTrace),
    Listing(Listing),
    Surface(SurfaceUpdate),
    /// Why a probe of this agent that is due cannot run.
    ProbeBlocked(AgentId, String),
    CanaryRequest(RecordedRequest),
    CanaryProgress(AgentId, CanaryProgress),
    Command(Command),
    Feedback(Feedback),
    /// A receiver has taken its pages up to this number.
    Delivered(String, u64),
    ClockJump(Jump),
    /// The observer processes that are running, each with its run.
    Muster(BTreeMap<ObserverId, u64>),
}

/// What one channel carried and refused since the last report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub kind: Option<ChannelType>,
    /// Whether all of it was only reported to nerve, and none passed through a gateway.
    pub advisory: bool,
    /// The named operations that it carried, and the models that were reported to have answered.
    #[serde(default)]
    pub operations: BTreeSet<Arc<str>>,
    #[serde(default)]
    pub models: BTreeSet<Arc<str>>,
    pub exchanges: u64,
    pub failed: u64,
    /// The exchanges that fell in a covered region of the callee.
    pub covered: u64,
    /// The sums of the positive and of the negative valences.
    pub reward: f64,
    pub penalty: f64,
    /// Counts by refusal code.
    pub refused: BTreeMap<String, u64>,
    /// What shadow mode let through, by refusal code.
    pub would_refuse: BTreeMap<String, u64>,
    pub cascade_depth: u32,
    pub conduct: BTreeMap<Direction, Conduct>,
    /// Whether each task that began or ended is still open.
    pub tasks: BTreeMap<String, bool>,
    /// Whether a caller set up push notifications that do not pass through the gateway.
    pub bypassed: bool,
}

/// What the rules found in the messages from one end of a channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conduct {
    /// The codes of its refusals, in either mode.
    pub refusals: BTreeSet<String>,
    /// The highest in any message.
    pub context_ratio: f64,
    /// The cascade depth of each message that it marked as validated.
    pub validated: Vec<u32>,
    pub cleared: Cleared,
}

/// What was taken out of messages, in a form that gives none of their text away (N-7).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cleared {
    pub stale_parts: Vec<Digest>,
    /// Oldest first.
    pub folded_hops: Vec<Hop>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hop {
    /// Only if the entry names an agent that the network knows.
    pub agent_id: Option<AgentId>,
    pub digest: Digest,
}

/// How a piece of work turned out for the principal (NERVE section 6.4).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    pub channel_id: ChannelId,
    /// From -1 to 1.
    pub valence: f64,
    pub task_id: Option<String>,
}

/// A surface that the prober has signed, with what changed since the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SurfaceUpdate {
    pub surface: CapabilitySurface,
    pub battery_digest: Digest,
    pub prober: String,
    pub changes: Vec<SurfaceChangeEvent>,
    /// Regions whose last run met an outage and so measured nothing.
    pub unavailable: Vec<String>,
}
