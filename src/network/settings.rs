//! What the operator has decided about a network, checked and with defaults filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, Behaviors, CanaryOperations, ChannelSettings, Myelination, NeuronType, ProbeBattery,
    Severity, Share, Trust, UncoveredPolicy, display_as_serde,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub network_id: String,
    pub mode: Mode,
    /// How often observers report and trust may move.
    pub cycle: Duration,
    /// How far back the usual message rate looks.
    pub usual_window: Duration,
    /// How often the trace is reported when its state has not changed.
    pub report_every: Duration,
    /// The exchanges that an agent's baseline is learned from.
    pub baseline_exchanges: u32,
    /// The budget is one false alarm in this many exchanges, or one a week if that is rarer.
    pub false_alarm_exchanges: u32,
    pub detector: Detector,
    pub thresholds: DetectionThresholds,
    pub trust: TrustSettings,
    pub channels: Arc<ChannelSettings>,
    pub agents: BTreeMap<AgentId, Declared>,
    /// Apart from `agents`, since it also applies to agents that only traffic names.
    pub behaviors: Arc<Behaviors>,
    /// The members of each route.
    pub routes: Vec<Vec<AgentId>>,
    /// How long the node's own results stay fresh. None if it never probes by itself.
    pub cadence_hours: Option<u32>,
    pub limits: Limits,
    /// Whether the observers and homeostasis are other processes.
    pub is_cluster: bool,
    /// Who is paged, and from what severity.
    pub receivers: BTreeMap<String, Severity>,
}

/// How many agents and channels traffic can add. What the config declares is never turned away.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub agents: usize,
    pub channels: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { agents: 100_000, channels: 500_000 }
    }
}

impl Settings {
    /// How often an agent without traffic is still scanned.
    pub fn idle_cycle(&self) -> Duration {
        self.cycle * 5
    }

    /// The other members of the routes that `agent` is on, each once.
    pub fn list_replicas<'a>(
        &'a self,
        agent: &AgentId,
    ) -> impl Iterator<Item = &'a AgentId> + use<'a> {
        let routes = self.routes.iter().filter(|members| members.contains(agent));
        BTreeSet::from_iter(routes.flatten().filter(|member| *member != agent)).into_iter()
    }

    pub(super) fn current_window(&self) -> Duration {
        self.cycle * 3
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            network_id: "default".into(),
            mode: Mode::Enforce,
            cycle: Duration::from_secs(60),
            usual_window: Duration::from_secs(30 * 86_400),
            report_every: Duration::from_secs(300),
            baseline_exchanges: 200,
            false_alarm_exchanges: 10_000,
            detector: Detector::default(),
            thresholds: DetectionThresholds::default(),
            trust: TrustSettings::default(),
            channels: Arc::default(),
            agents: BTreeMap::new(),
            behaviors: Arc::default(),
            routes: Vec::new(),
            cadence_hours: None,
            limits: Limits::default(),
            is_cluster: false,
            receivers: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Decides and reports, but blocks only what an operator cuts off.
    Shadow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Detector {
    #[default]
    Sequential,
    /// The fixed thresholds of the paper.
    Paper,
}

display_as_serde!(Mode, Detector);

/// The limit of a sequential test that may have one false alarm in `at_least` exchanges or in a
/// week, whichever is rarer, and has seen `exchanges` over `elapsed`.
pub fn false_alarm_limit(at_least: f64, exchanges: u64, elapsed: Duration) -> f64 {
    (exchanges as f64 * 7.0 * 86_400.0 / elapsed.as_secs_f64().max(1.0)).max(at_least)
}

/// NERVE section 3.1. The sequential test uses only the last three.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DetectionThresholds {
    pub activation_deviation: f64,
    pub fingerprint_drift: f64,
    pub latency_anomaly: f64,
    pub message_rate_anomaly: f64,
    /// The most trust that an agent can lose in one cycle.
    pub trust_decay_rate: f64,
    pub collusion_correlation: f64,
}

impl Default for DetectionThresholds {
    fn default() -> Self {
        Self {
            activation_deviation: 2.0,
            fingerprint_drift: 0.15,
            latency_anomaly: 2.5,
            message_rate_anomaly: 3.0,
            trust_decay_rate: 0.1,
            collusion_correlation: 0.7,
        }
    }
}

/// An agent as the config declares it.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub neuron_type: NeuronType,
    pub mode: Option<Mode>,
    /// False for a caller only, which has no replies to watch.
    pub callable: bool,
    /// The host in its URL.
    pub host: Option<String>,
    pub battery: Option<Arc<ProbeBattery>>,
    pub uncovered_policy: UncoveredPolicy,
    /// Whether a changed tool is kept from callers until an operator accepts it.
    pub holds_tools: bool,
    pub canaries: CanaryOperations,
}

/// The parameters of every `NeuralTrustEnvelope`, under the paper's names.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrustSettings {
    /// Where a new agent starts.
    pub trust_score: Trust,
    /// Below this an agent is slowed, and a restored agent restarts here.
    pub attenuation_threshold: Trust,
    pub pruning_threshold: Trust,
    pub reinforcement_rate: Share,
    pub decay_rate: Share,
    /// Consent to an agent is void below this trust, and a channel needs stricter adherence
    /// below this strength (NERVE section 6.4).
    pub consent_threshold: Trust,
    pub adherence_threshold: Myelination,
}

impl Default for TrustSettings {
    fn default() -> Self {
        Self {
            trust_score: Trust::clamped(0.5),
            attenuation_threshold: Trust::clamped(0.4),
            pruning_threshold: Trust::clamped(0.2),
            reinforcement_rate: Share::clamped(0.01),
            decay_rate: Share::clamped(0.05),
            consent_threshold: Trust::clamped(0.4),
            adherence_threshold: Myelination::clamped(0.3),
        }
    }
}
