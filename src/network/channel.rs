//! A channel: the record that the network keeps, and the paper's view of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rate::Rate;
use super::{
    AgentId, ChannelId, ChannelRules, Digest, Myelination, Tally, Timestamp, TrustSettings,
    display_as_serde,
};

pub const MAX_OPERATIONS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChannelType {
    #[default]
    A2aTask,
    A2aStreaming,
    McpTool,
    Internal,
}

/// In rising order of restriction.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    Active,
    Attenuated,
    Quarantined,
    Severed,
}

display_as_serde!(ChannelType, ChannelState);

impl ChannelState {
    /// As an operator would say it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Active => "open",
            Self::Attenuated => "slowed",
            Self::Quarantined => "held",
            Self::Severed => "cut",
        }
    }

    pub fn blocks(self) -> bool {
        self >= Self::Quarantined
    }
}

/// NERVE sections 3.2 and 4.4. Rates are in messages a minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SynapticChannel {
    pub channel_id: ChannelId,
    pub source_agent_id: AgentId,
    pub target_agent_id: AgentId,
    pub channel_type: ChannelType,
    pub myelination_level: Myelination,
    pub message_rate_baseline: f64,
    pub current_message_rate: f64,
    /// Never filled: the plain hash of a short prompt gives the prompt away (N-7).
    pub last_message_hash: Option<Digest>,
    pub state: ChannelState,
    #[serde(flatten)]
    pub rules: ChannelRules,
    /// The deepest that a sender has lately reported.
    pub cascade_depth: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub(super) id: ChannelId,
    pub(super) kind: ChannelType,
    pub(super) myelination: Myelination,
    /// What an operator set on this channel itself, apart from the standing of its ends.
    pub(super) hold: Option<ChannelState>,
    /// The state last announced.
    pub(super) state: ChannelState,
    pub(super) rate: Rate,
    pub(super) used_at: Option<Timestamp>,
    /// Whether all its traffic so far was only reported to nerve, and so could not be blocked.
    pub(super) advisory: bool,
    /// When it last had ingested traffic, which no restriction stops.
    #[serde(default)]
    pub(super) ingested_at: Option<Timestamp>,
    /// When it last carried each named operation, for up to [`MAX_OPERATIONS`] of them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    operations: BTreeMap<Arc<str>, Timestamp>,
    pub(super) cascade_depth: u32,
    pub(super) exchanges: u64,
    pub(super) failures: u64,
    /// Counts by refusal code.
    pub(super) refused: BTreeMap<String, u64>,
    pub(super) would_refuse: BTreeMap<String, u64>,
    /// The tasks that have not ended, and when each was last heard of.
    #[serde(default)]
    pub(super) tasks: BTreeMap<String, Timestamp>,
    /// When a caller last set up push notifications that do not pass through the gateway.
    #[serde(default)]
    pub(super) bypassed_at: Option<Timestamp>,
    /// Its strength when it was blocked, for as long as it is.
    #[serde(default)]
    pub(super) frozen_at: Option<Myelination>,
    #[serde(default)]
    pub(super) hooks: Hooks,
    /// Whether it is already listed as lagging.
    #[serde(skip)]
    pub(super) lags: bool,
}

/// What the layers around nerve have been told of a channel (NERVE section 6.4).
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Hooks {
    pub(super) needs_adherence: bool,
    /// A moving mean of the feedback on it.
    pub(super) welfare: f64,
    pub(super) welfare_is_low: bool,
}

impl Channel {
    pub(super) fn set_state(&mut self, state: ChannelState) {
        self.state = state;
        self.frozen_at = state.blocks().then(|| self.frozen_at.unwrap_or(self.myelination));
    }

    pub(super) fn new(id: ChannelId, now: Timestamp, myelination: Myelination) -> Self {
        Self {
            id,
            kind: ChannelType::default(),
            myelination,
            hold: None,
            state: ChannelState::Active,
            rate: Rate::new(now),
            used_at: None,
            advisory: false,
            ingested_at: None,
            operations: BTreeMap::new(),
            cascade_depth: 0,
            exchanges: 0,
            failures: 0,
            refused: BTreeMap::new(),
            would_refuse: BTreeMap::new(),
            tasks: BTreeMap::new(),
            bypassed_at: None,
            frozen_at: None,
            hooks: Hooks::default(),
            lags: false,
        }
    }

    pub(super) fn record_operations(&mut self, now: Timestamp, tally: &Tally) {
        self.operations.extend(tally.operations.iter().map(|name| (name.clone(), now)));
        if self.operations.len() > MAX_OPERATIONS {
            let mut operations = Vec::from_iter(std::mem::take(&mut self.operations));
            operations.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
            self.operations.extend(operations.into_iter().take(MAX_OPERATIONS));
        }
    }

    /// Whether it has carried `operation` since `since`. True if its traffic names no operations.
    pub(super) fn has_operation_since(&self, operation: &str, since: Timestamp) -> bool {
        self.operations.is_empty() || self.operations.get(operation).is_some_and(|at| *at >= since)
    }

    /// The Hebbian rule of section 4.1. Nothing strengthens a blocked channel (N-5), or one to an
    /// agent under suspicion.
    pub(super) fn learn(&mut self, tally: &Tally, suspect: bool, rates: &TrustSettings) {
        let reward = if suspect || self.state.blocks() { 0.0 } else { tally.reward };
        let step = reward * rates.reinforcement_rate.get() - tally.penalty * rates.decay_rate.get();
        self.myelination = self.myelination.moved_by(step);
    }
}
