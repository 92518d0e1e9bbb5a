//! The network as an operator sees it. Verdicts are made here, and screens only show them.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, AgentNeuron, Alert, Case, ChannelState, DetectionThresholds, Detector, Digest,
    HomeostasisTrace, Mode, NeuralTrustEnvelope, ObserverId, ProbeBattery, Process, Share, Silence,
    SynapticChannel, Timestamp, UncoveredPolicy, display_as_serde,
};

/// The part of a status that is asked for, since that of a large network is large.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Focus {
    /// Leaves out the other agents, and the channels between them.
    pub agent: Option<AgentId>,
    /// Leaves out each open channel on which enforcing would have refused nothing.
    #[serde(default)]
    pub brief: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkStatus {
    pub at: Timestamp,
    pub mode: Mode,
    pub homeostasis: HomeostasisTrace,
    pub agents: Vec<AgentStatus>,
    pub channels: Vec<ChannelStatus>,
    pub observers: Vec<MicroglialObserver>,
    /// Empty unless it is a cluster.
    #[serde(default)]
    pub processes: Vec<Process>,
    /// The alerts that are firing, worst first.
    pub alerts: Vec<Alert>,
    /// The latest alerts to have resolved, newest first.
    pub resolved_alerts: Vec<Alert>,
    pub silences: Vec<Silence>,
    pub surfaces: Vec<SurfaceStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentStatus {
    #[serde(flatten)]
    pub neuron: AgentNeuron,
    pub state: AgentState,
    pub why: String,
    pub mode: Mode,
    /// False when shadow mode lets through what its state would block.
    pub enforced: bool,
    pub learning: Option<Learning>,
    /// The evidence gathered so far, where 1 sets off an alarm.
    pub drift: Option<f64>,
    /// Bad cycles from here to severance.
    pub cycles_to_severance: u32,
    pub rebaseline_count: u32,
    pub has_battery: bool,
    pub probe_battery: Option<Arc<ProbeBattery>>,
    /// The share of its recent traffic in which drift is flagged. None unless a surface limits that.
    pub watched_share: Option<Share>,
    pub envelope: NeuralTrustEnvelope,
    pub observations: Vec<ObserverView>,
}

/// In rising order of concern.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    /// It only makes calls, and nothing is amiss in them.
    Caller,
    Healthy,
    Learning,
    /// An operator has announced a change, which costs it nothing.
    Changing,
    /// An agent that it calls accounts for its changes, so they cost it nothing.
    Affected,
    Suspect,
    Severed,
    Drifting,
    Attenuated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Learning {
    pub seen: u32,
    pub needed: u32,
}

/// What one observer holds against an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObserverView {
    pub observer_id: ObserverId,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChannelStatus {
    #[serde(flatten)]
    pub channel: SynapticChannel,
    /// Why it is not active.
    pub why: Option<String>,
    /// False when shadow mode lets through what its state would block.
    pub enforced: bool,
    /// Whether an operator quarantined or severed this channel itself.
    pub held: bool,
    /// Whether its traffic is only reported to nerve, which then cannot block it.
    pub advisory: bool,
    /// Whether push notifications were lately set up that do not pass through the gateway.
    pub push_bypass: bool,
    pub exchanges: u64,
    pub failures: u64,
    /// Counts by refusal code.
    pub refused: BTreeMap<String, u64>,
    pub would_refuse: BTreeMap<String, u64>,
}

impl ChannelStatus {
    /// Whatever keeps it from being a plain open channel, in a few words each.
    pub fn remarks(&self) -> String {
        remarks(self.why.as_deref(), self.enforced, self.push_bypass)
    }

    /// What shadow mode is letting through, if anything.
    pub fn shadowed(&self) -> Option<String> {
        let state = self.channel.state;
        let now = (state != ChannelState::Active).then(|| format!("it would be {state} now"));
        let past = (!self.would_refuse.is_empty())
            .then(|| format!("{} so far", counts(&self.would_refuse)));
        let both = now.into_iter().chain(past).reduce(|now, past| format!("{now}; {past}"));
        both.filter(|_| !self.enforced && !self.advisory)
    }
}

pub(super) fn remarks(why: Option<&str>, enforced: bool, push_bypass: bool) -> String {
    let shadow = if enforced { "" } else { " (not enforced)" };
    let why = why.map(|why| format!("{why}{shadow}"));
    let bypass = push_bypass.then(|| "push notifications bypass the gateway".into());
    why.into_iter().chain(bypass).collect::<Vec<_>>().join("; ")
}

/// Counts by refusal code, as a list.
pub fn counts(by_code: &BTreeMap<String, u64>) -> String {
    by_code.iter().map(|(code, count)| format!("{count} {code}")).collect::<Vec<_>>().join(", ")
}

/// NERVE section 3.1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MicroglialObserver {
    pub observer_id: ObserverId,
    pub assigned_agents: Vec<AgentId>,
    /// Seconds between scans of `active` and of `idle` agents.
    pub observation_schedule: BTreeMap<String, u64>,
    pub detector: Detector,
    pub detection_thresholds: DetectionThresholds,
    pub activation_state: ActivationState,
    /// The firing alerts that it has a case for. The event log holds the rest.
    pub alert_history: Vec<Alert>,
    pub coverage_overlap: Vec<ObserverId>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ActivationState {
    Surveilling,
    /// It holds a case.
    Activated,
    /// It is one of three on an agent that two could not agree on.
    Cascading,
}

display_as_serde!(AgentState, ActivationState);

/// A capability surface without its task-by-task results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SurfaceStatus {
    pub agent_id: AgentId,
    pub battery_digest: Digest,
    pub battery_version: u32,
    pub prober: String,
    pub uncovered_policy: UncoveredPolicy,
    pub regions: BTreeMap<String, RegionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegionStatus {
    pub run_id: String,
    pub score: Share,
    /// Its pass mark, if it is of the battery that the agent declares.
    pub threshold: Option<Share>,
    pub passed: usize,
    pub tasks: usize,
    /// Passed, and still fresh (CS-2).
    pub covered: bool,
    pub stale: bool,
    /// It was covered by this battery before.
    pub lost: bool,
    /// Live replies in it have changed.
    pub drifting: bool,
    /// The last run met an outage.
    pub unavailable: bool,
    pub run_at: Timestamp,
    pub stale_at: Timestamp,
}
