//! A change that the passive test has found, and how much it counts. Only a corroborated case
//! costs trust.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, ChannelId, Evidence, ExchangeSample, Severity, Signal};

/// A change that has set off an alarm and has not faded yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    pub signal: Signal,
    pub alarms: u32,
    /// Whether the change is large enough to matter, in its own units.
    pub material: bool,
    /// A change in what the agent is sent that could account for it.
    pub excuse: Option<String>,
    pub evidence: Evidence,
    /// The region of the agent's battery that this work belongs to.
    #[serde(default)]
    pub region: Option<String>,
    /// Whether the work is outside the agent's covered regions, where a change is not drift (N-16).
    #[serde(default)]
    pub uncovered: bool,
    /// Whether the evidence was reported to nerve, and did not pass through a gateway.
    #[serde(default)]
    pub ingested: bool,
    /// Whether replies to the same request already moved over time before this change.
    #[serde(default)]
    pub volatile: bool,
    /// Whether the requests vary so much that a first alarm may yet be explained by them.
    #[serde(default)]
    pub provisional: bool,
    /// Set when the operation has several callers and the change shows for only this one.
    #[serde(default)]
    pub sole_caller: Option<AgentId>,
    /// The network sets this and `demotion`, whatever an observer reports.
    #[serde(default)]
    pub corroborated_by: Option<Corroboration>,
    #[serde(default)]
    pub demotion: Option<Demotion>,
}

/// Independent evidence that the agent itself has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Corroboration {
    Canaries,
    Probe,
    Replica,
    Declaration,
    Operator,
    Stationary,
}

/// Why a material change is only a notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Demotion {
    Dismissed,
    RoundPassed,
    Volatile,
    Provisional,
    /// An earlier alert has warned of the same feature of the same operation.
    Repeated,
}

impl Corroboration {
    pub fn format_source(self) -> &'static str {
        match self {
            Self::Canaries => "two failed canary rounds",
            Self::Probe => "a probe that lost a covered region",
            Self::Replica => "a replica that no longer agrees with it",
            Self::Declaration => "an unannounced change of its card, tools or model",
            Self::Operator => "an operator",
            Self::Stationary => "its `stationary` declaration",
        }
    }

    /// Whether it costs trust only in cycles in which the observers still see the change.
    pub(super) fn needs_live_evidence(self) -> bool {
        matches!(self, Self::Probe | Self::Declaration | Self::Stationary)
    }
}

impl Case {
    pub fn new(signal: Signal, alarms: u32, material: bool, evidence: Evidence) -> Self {
        Self {
            signal,
            alarms,
            material,
            excuse: None,
            evidence,
            region: None,
            uncovered: false,
            ingested: false,
            volatile: false,
            provisional: false,
            sole_caller: None,
            corroborated_by: None,
            demotion: None,
        }
    }

    /// A second alarm confirms a case.
    pub fn is_confirmed(&self) -> bool {
        self.alarms >= 2
    }

    /// Whether it is large enough to matter, and nothing in the requests accounts for it.
    pub fn is_unexplained(&self) -> bool {
        self.material && !self.is_ordinary()
    }

    /// The most that passive evidence can show: a confirmed, unexplained change in content.
    pub fn is_lasting_change(&self) -> bool {
        self.is_confirmed() && self.is_unexplained() && self.signal.is_content()
    }

    /// Only a corroborated change in content costs trust. An outage is not a compromise.
    pub fn is_drift(&self) -> bool {
        self.corroborated_by.is_some() && self.signal.is_content()
    }

    /// Whether it is worth a warning or more.
    pub fn is_concern(&self) -> bool {
        self.is_drift() || (self.is_unexplained() && self.demotion.is_none())
    }

    /// An expected change is worth a notice only when it is large and has lasted.
    pub fn is_reported(&self) -> bool {
        !self.is_ordinary() || (self.material && self.is_confirmed())
    }

    /// Healthy callers change what they ask and whom, and healthy replies follow.
    fn is_ordinary(&self) -> bool {
        self.excuse.is_some()
            || self.uncovered
            || matches!(self.signal, Signal::Requests | Signal::Callees)
    }

    /// Whether it is about the content of the agent's replies, as opposed to its requests.
    pub(super) fn is_about_replies(&self) -> bool {
        self.signal.is_content() && self.signal != Signal::Bloat
    }

    /// Whether an exchange of `agent` is of the work that this case is about.
    pub(super) fn concerns(&self, agent: &AgentId, sample: &ExchangeSample) -> bool {
        use Signal::{Bloat, Callees, Cascade, Rate, Requests};
        let ChannelId { source, target } = &sample.channel_id;
        let is_right_channel = match (&self.evidence.callee, self.signal) {
            (Some(callee), _) => callee == target,
            (None, Bloat | Callees | Cascade | Requests) => source == agent,
            (None, Rate) => true,
            (None, _) => target == agent,
        };
        let operations = self.evidence.operation.as_ref().zip(sample.operation.as_ref());
        is_right_channel && operations.is_none_or(|(expected, actual)| expected == actual)
    }

    pub fn sentence(&self) -> String {
        let mut text = self.evidence.sentence();
        if let Some(excuse) = &self.excuse {
            text += &format!(", but {excuse}");
        }
        if self.uncovered {
            text += "; it is not covered there, so this is not drift";
        }
        if let Some(caller) = &self.sole_caller {
            text += &format!("; only {caller} sees this");
        }
        match (self.corroborated_by, self.demotion) {
            (Some(source), _) => text + "; corroborated by " + source.format_source(),
            (None, Some(Demotion::Dismissed)) => text + "; an operator has dismissed this before",
            (None, Some(Demotion::Volatile)) => text + "; these replies have always moved",
            (None, Some(Demotion::Provisional)) => {
                text + "; its requests vary, so this must last to be a warning"
            }
            (None, Some(Demotion::Repeated)) => text + "; an earlier alert warned of this",
            (None, Some(Demotion::RoundPassed) | None) => text,
        }
    }

    pub fn severity(&self) -> Severity {
        match (self.is_drift(), self.is_concern()) {
            (true, _) => Severity::Critical,
            (false, true) => Severity::Warning,
            (false, false) => Severity::Notice,
        }
    }
}
