//! What is put before the operator. There is one firing alert for each signal and subject.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, CanaryRound, Corroboration, Evidence, ExchangeSample, Timestamp, display_as_serde,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub id: u64,
    pub signal: Signal,
    /// None when the subject is the whole network.
    pub agent_id: Option<AgentId>,
    /// The other agents that it concerns.
    pub involved: Vec<AgentId>,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Option<Evidence>,
    /// The probe that it set off.
    #[serde(default)]
    pub probe: Option<AlertProbe>,
    /// The evidence that the agent itself has changed. Without it, the alert costs no trust.
    #[serde(default)]
    pub corroborated_by: Option<Corroboration>,
    /// The latest canary round since it opened.
    #[serde(default)]
    pub canary_round: Option<CanaryRound>,
    /// What would settle it, while it is not corroborated.
    #[serde(default)]
    pub next_step: Option<String>,
    /// The alarms behind it.
    pub count: u32,
    pub opened_at: Timestamp,
    pub resolved_at: Option<Timestamp>,
    /// The first exchanges that observers saw with the case open.
    #[serde(default)]
    pub samples: Vec<ExchangeSample>,
    /// It lasts until the alert resolves or worsens.
    #[serde(default)]
    pub acknowledged: Option<Acknowledgement>,
    #[serde(default)]
    pub silenced: bool,
    /// The highest severity at which it has been sent out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paged: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub by: String,
    pub at: Timestamp,
}

/// Keeps one signal on one subject from calling for attention, however often it fires. It has no
/// effect on trust or on channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    /// That of the alert that it was set on.
    pub id: u64,
    pub agent_id: Option<AgentId>,
    pub signal: Signal,
    pub by: String,
    pub reason: String,
    pub at: Timestamp,
    pub until: Timestamp,
}

impl Silence {
    pub fn subject(&self) -> &str {
        subject(self.agent_id.as_ref())
    }
}

fn subject(agent: Option<&AgentId>) -> &str {
    agent.map_or("network", AgentId::as_str)
}

/// A probe of the region in which an agent was seen to drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlertProbe {
    pub region_id: String,
    pub outcome: Option<ProbeOutcome>,
    /// Why there is no outcome yet, if it is not just a matter of time.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeOutcome {
    pub run_id: String,
    pub covered: bool,
    /// The run met an outage, and so measured nothing.
    pub unavailable: bool,
    pub passed: usize,
    pub tasks: usize,
}

impl AlertProbe {
    pub fn sentence(&self) -> String {
        let news = match (&self.outcome, &self.obstacle) {
            (Some(ProbeOutcome { unavailable: true, .. }), _) => "got mostly errors".into(),
            (Some(ProbeOutcome { covered, passed, tasks, .. }), _) => {
                format!("{}: {passed} of {tasks} right", if *covered { "passed" } else { "failed" })
            }
            (None, Some(obstacle)) => format!("cannot run: {obstacle}"),
            (None, None) => "is due".into(),
        };
        format!("a probe of \"{}\" {news}", self.region_id)
    }
}

impl Alert {
    /// The summary, what a probe and a canary round have made of it, and what would settle it.
    pub fn sentence(&self) -> String {
        // The summary of a `canary` alert already gives the reason for the failure.
        let round = self.canary_round.as_ref().filter(|_| self.signal != Signal::Canary);
        let parts = [
            Some(self.summary.clone()),
            self.probe.as_ref().map(AlertProbe::sentence),
            round.map(CanaryRound::format_summary),
            self.next_step.clone().filter(|_| self.resolved_at.is_none()),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }

    pub fn subject(&self) -> &str {
        subject(self.agent_id.as_ref())
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Notice,
    Warning,
    Critical,
}

/// The kind of thing that went wrong.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    Numbers,
    Length,
    Wording,
    Tools,
    /// A caller's requests, or the context in them, have grown.
    Bloat,
    Latency,
    Errors,
    Rate,
    Cascade,
    /// A caller's requests are worded differently.
    Requests,
    Callees,
    /// These two come only from the paper's detector.
    Activation,
    Fingerprint,
    /// Its card or its tools have changed.
    Definition,
    /// It sent what a channel forbids.
    Rule,
    Collusion,
    /// A probe found a covered region lost (N-18).
    Coverage,
    /// Its battery or its policy has changed, or it has gained a skill (N-18).
    Surface,
    /// Its surface is not being kept fresh (CS-2).
    Stale,
    /// Trust fell below the pruning threshold.
    Pruned,
    /// Several agents have moved together.
    Shift,
    /// An observer was replaced.
    Observer,
    Homeostasis,
    /// It sent far more context than payload (N-13).
    Excitotoxicity,
    /// Live replies have broken JSON, lack a key, or share a new opening or ending.
    Structure,
    /// A canary round has failed.
    Canary,
}

display_as_serde!(Severity, Signal);

impl Signal {
    /// The signals that observers open cases on. The first is the lowest in order.
    pub const OBSERVED: [Self; 15] = [
        Self::Numbers,
        Self::Length,
        Self::Wording,
        Self::Tools,
        Self::Bloat,
        Self::Latency,
        Self::Errors,
        Self::Rate,
        Self::Cascade,
        Self::Requests,
        Self::Callees,
        Self::Activation,
        Self::Fingerprint,
        Self::Structure,
        Self::Canary,
    ];

    /// Whether it is about what an agent says, and not how well it is running.
    pub fn is_content(self) -> bool {
        use Signal::{
            Activation, Bloat, Canary, Fingerprint, Length, Numbers, Structure, Tools, Wording,
        };
        matches!(
            self,
            Numbers
                | Length
                | Wording
                | Tools
                | Bloat
                | Activation
                | Fingerprint
                | Structure
                | Canary
        )
    }

    /// Whether an operator's confirmation can corroborate an alert on it.
    pub fn can_be_confirmed(self) -> bool {
        self.is_content() || matches!(self, Self::Cascade | Self::Definition | Self::Shift)
    }

    /// Failed canaries need new references, so they are accepted by a new baseline instead.
    pub fn can_be_dismissed(self) -> bool {
        (Self::OBSERVED.contains(&self) && self != Self::Canary)
            || matches!(self, Self::Definition | Self::Collusion | Self::Shift)
    }
}
