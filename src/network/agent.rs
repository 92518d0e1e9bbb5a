//! An agent: the record that the network keeps, and the paper's two views of it.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::{CanarySchedule, CorroborationState, Inquiry};
use super::rate::Rate;
use super::{
    AgentId, Assessment, Baseline, Case, ChannelId, Digest, Epoch, Myelination, ObserverId, Series,
    Share, Signal, Timestamp, Trust, UncoveredPolicy, display_as_serde,
};

const TRUST_HISTORY: usize = 60;
/// The share of traffic that is watched looks back about this many exchanges.
const COVERAGE_SPAN: f64 = 1000.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NeuronType {
    Sensory,
    #[default]
    Processing,
    Motor,
    Interneuron,
}

display_as_serde!(NeuronType);

/// NERVE section 3.1. Activation is in messages a minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentNeuron {
    pub agent_id: AgentId,
    pub neuron_type: NeuronType,
    pub activation_baseline: f64,
    pub current_activation: f64,
    pub trust_score: Trust,
    pub connected_channels: Vec<ChannelId>,
    /// The mean over its channels.
    pub myelination_level: Myelination,
    pub last_observed_at: Option<Timestamp>,
    pub behavioral_fingerprint: Option<Digest>,
}

/// NERVE section 3.3.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NeuralTrustEnvelope {
    pub envelope_id: String,
    pub agent_id: AgentId,
    pub trust_score: Trust,
    /// Oldest first, one value for each evaluation.
    pub trust_history: Vec<Trust>,
    pub myelination_map: BTreeMap<ChannelId, Myelination>,
    pub pruning_threshold: Trust,
    pub reinforcement_rate: Share,
    pub decay_rate: Share,
    pub last_evaluation_at: Option<Timestamp>,
    pub evaluating_observers: Vec<ObserverId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub(super) id: AgentId,
    /// Whether a config declared it, as against traffic having named it.
    pub(super) declared: bool,
    /// Whether all its traffic so far was only reported to nerve, and so could not be blocked.
    pub(super) advisory: bool,
    /// The part of its lost trust that rests on ingested traffic. No gateway enforces that part.
    #[serde(default)]
    pub(super) ingested_loss: f64,
    #[serde(default)]
    pub(super) corroboration: CorroborationState,
    #[serde(default)]
    pub(super) canaries: CanarySchedule,
    pub(super) trust: Trust,
    pub(super) trust_history: VecDeque<Trust>,
    pub(super) evaluated_at: Option<Timestamp>,
    pub(super) observed_at: Option<Timestamp>,
    pub(super) isolation: Option<Isolation>,
    /// When its trust fell below the pruning threshold.
    pub(super) pruned_at: Option<Timestamp>,
    pub(super) fingerprint: Option<Digest>,
    pub(super) rebaseline_count: u32,
    #[serde(default)]
    pub(super) restore_count: u32,
    pub(super) rate: Rate,
    /// The latest word from each observer.
    pub(super) assessments: BTreeMap<ObserverId, Box<Assessment>>,
    /// For each signal, the case that two of them hold. The gravest comes first.
    pub(super) cases: Vec<Case>,
    pub(super) inquiry: Inquiry,
    /// The latest change that an operator announced.
    pub(super) plan: Option<Plan>,
    /// When it last sent what a channel forbids, and last sent a message past `max_depth`.
    pub(super) broke_rule_at: Option<Timestamp>,
    pub(super) cascaded_at: Option<Timestamp>,
    /// When it last sent far more context than payload.
    #[serde(default)]
    pub(super) flooded_at: Option<Timestamp>,
    /// Its policy for uncovered tasks when the node last started (CS-1).
    #[serde(default)]
    pub(super) uncovered_policy: Option<UncoveredPolicy>,
    /// Its recent exchanges under a surface: those that were covered, and all of them.
    #[serde(default)]
    pub(super) recent_coverage: [f64; 2],
    /// Why the probe that is due cannot run.
    #[serde(skip)]
    pub(super) probe_obstacle: Option<String>,
    /// When the present cycle's losses of trust began, and their sum.
    pub(super) losses: (Timestamp, f64),
    /// The evidence against it over time. It changes with every cycle, and is not worth saving.
    #[serde(skip)]
    pub(super) evidence: Series,
    /// Whether it is already listed as changed, and as lagging.
    #[serde(skip)]
    pub(super) unsaved: bool,
    #[serde(skip)]
    pub(super) lags: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    /// Whether the new baseline has been ordered.
    pub(super) done: bool,
}

/// An operator's order to cut an agent off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Isolation {
    pub(super) at: Timestamp,
    pub(super) by: String,
    pub(super) reason: Option<String>,
}

impl Agent {
    pub(super) fn new(id: AgentId, now: Timestamp, trust: Trust) -> Self {
        Self {
            id,
            declared: false,
            advisory: false,
            ingested_loss: 0.0,
            corroboration: CorroborationState::default(),
            canaries: CanarySchedule::default(),
            trust,
            trust_history: VecDeque::from([trust]),
            evaluated_at: None,
            observed_at: None,
            isolation: None,
            pruned_at: None,
            fingerprint: None,
            rebaseline_count: 0,
            restore_count: 0,
            rate: Rate::new(now),
            assessments: BTreeMap::new(),
            cases: Vec::new(),
            inquiry: Inquiry::default(),
            plan: None,
            broke_rule_at: None,
            cascaded_at: None,
            flooded_at: None,
            uncovered_policy: None,
            recent_coverage: [0.0; 2],
            probe_obstacle: None,
            losses: Default::default(),
            evidence: Series::default(),
            unsaved: false,
            lags: false,
        }
    }

    pub(super) fn set_trust(&mut self, now: Timestamp, trust: Trust) {
        if self.trust_history.len() >= TRUST_HISTORY {
            self.trust_history.pop_front();
        }
        self.trust_history.push_back(trust);
        self.trust = trust;
        self.evaluated_at = Some(now);
    }

    pub(super) fn note_coverage(&mut self, covered: u64, exchanges: u64) {
        let kept = (-(exchanges as f64) / COVERAGE_SPAN).exp();
        let [before, all] = self.recent_coverage;
        self.recent_coverage = [before * kept + covered as f64, all * kept + exchanges as f64];
    }

    pub(super) fn epoch(&self) -> Epoch {
        Epoch { rebaselines: self.rebaseline_count, restorations: self.restore_count }
    }

    pub(super) fn is_severed(&self) -> bool {
        self.isolation.is_some() || self.pruned_at.is_some()
    }

    /// Whether any of its traffic has passed through a gateway.
    pub(super) fn is_relayed(&self) -> bool {
        self.observed_at.is_some() && !self.advisory
    }

    /// Whether observers judge it, on its replies or on its requests.
    pub(super) fn is_watched(&self) -> bool {
        self.fingerprint.is_some()
            || (self.evaluated_at.is_some()
                && self.assessments.values().any(|a| a.baseline == Baseline::NeverCalled))
    }

    /// The evidence gathered so far, where 1 sets off an alarm.
    pub(super) fn drift(&self) -> Option<f64> {
        let highest = self.assessments.values().map(|assessment| assessment.drift).reduce(f64::max);
        highest.filter(|_| self.is_watched())
    }

    /// Whether what it says has changed materially, for whatever reason.
    pub(super) fn has_changed(&self) -> bool {
        self.cases.iter().any(|case| case.material && case.signal.is_content())
    }

    pub(super) fn has_confirmed_definition_change(&self) -> bool {
        self.corroboration.confirmed.contains(&Signal::Definition)
    }

    /// Whether it has a corroborated change, which costs trust, and is still connected.
    pub(super) fn is_flagged(&self) -> bool {
        (self.cases.iter().any(Case::is_drift) || self.has_confirmed_definition_change())
            && !self.is_severed()
            && !self.expects_change()
    }

    /// Whether one observer has confirmed a case that no other holds.
    pub(super) fn has_lone_case(&self) -> bool {
        let mut all = self.assessments.values().flat_map(|assessment| &assessment.cases);
        all.any(|case| {
            let holders = self.assessments.values().filter(|assessment| {
                assessment.cases.iter().any(|held| held.signal == case.signal && held.is_reported())
            });
            case.is_confirmed() && case.is_unexplained() && holders.count() < 2
        })
    }

    /// A plan holds until the end of the cycle in which it is due, which renews the baseline.
    pub(super) fn expects_change(&self) -> bool {
        self.plan.is_some_and(|plan| !plan.done)
    }

    /// Whether a change that began at this time falls to an announced one.
    pub(super) fn was_to_change_at(&self, at: Timestamp) -> bool {
        // A change is dated only roughly, so it may seem to begin before it was announced.
        self.plan.is_some_and(|plan| at <= plan.until && plan.from - at <= plan.until - plan.from)
    }
}
