//! What an observer tells the network. Observers only assess; they change nothing (MO-2).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, Case, ChannelId, Digest, Leans, ObserverId, RoundReport, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub observer: ObserverId,
    pub agent: AgentId,
    pub at: Timestamp,
    pub baseline: Baseline,
    pub cases: Vec<Case>,
    /// The evidence gathered so far, where 1 sets off an alarm.
    pub drift: f64,
    /// Operations seen for the first time since the baseline was learned.
    pub new_operations: Vec<String>,
    /// Present at the end of a cycle. Without it this is news of an alarm, and not a vote.
    pub scan: Option<Scan>,
    /// While there is a case: the latest call that the agent answered, and the latest that it made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<ExchangeSample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary_round: Option<Box<RoundReport>>,
}

/// Enough to find an exchange in the agents' own logs, and none of its text (N-7).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExchangeSample {
    pub at: Timestamp,
    pub channel_id: ChannelId,
    pub operation: Option<String>,
    pub request_chars: u32,
    pub reply_chars: Option<u32>,
    pub latency_ms: Option<u32>,
    pub failed: bool,
    /// Its trace id, or else its task id.
    pub reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// Exchanges since the last scan.
    pub exchanges: u64,
    pub vote: Vote,
    /// For the test for a shared shift.
    pub leans: Option<Leans>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vote {
    Healthy,
    /// Still learning, or still gathering evidence. This is not dissent.
    Undecided,
    Drifting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Baseline {
    /// It has only made calls.
    NeverCalled,
    Learning {
        seen: u32,
    },
    Learned {
        fingerprint: Digest,
    },
}

/// Which feature moved, where, from what to what, and since when. It holds no text of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// In an operator's words, such as "reply length".
    pub feature: String,
    pub operation: Option<String>,
    /// Who was being called, when the evidence is about a caller.
    pub callee: Option<AgentId>,
    pub detail: Option<String>,
    pub baseline: f64,
    pub now: f64,
    /// Written straight after a value, with its own leading space if it needs one.
    pub unit: String,
    pub since: Timestamp,
    pub baseline_exchanges: u32,
}

impl Evidence {
    /// The unit of a number from a message, whose own value must stay private (N-7).
    pub const RELATIVE_UNIT: &str = "% of baseline";

    pub fn new(feature: &str, [baseline, now]: [f64; 2], unit: &str, since: Timestamp) -> Self {
        let (feature, unit) = (feature.into(), unit.into());
        Self {
            feature,
            operation: None,
            callee: None,
            detail: None,
            baseline,
            now,
            unit,
            since,
            baseline_exchanges: 0,
        }
    }

    /// In percent of the baseline, or in its own units where that would mean nothing.
    pub fn change(&self) -> f64 {
        let whole = if self.is_relative() { self.baseline.abs() / 100.0 } else { 1.0 };
        (self.now - self.baseline) / whole
    }

    pub fn is_relative(&self) -> bool {
        self.baseline.abs() >= 0.005 && self.unit != "%"
    }

    pub fn value(&self, value: f64) -> String {
        if self.unit == "%" && value > 0.0 && value < 1.0 {
            return "under 1%".into();
        }
        let places = match value.abs() {
            size if size >= 100.0 || size.fract() == 0.0 || self.unit.starts_with('%') => 0,
            size if size >= 10.0 => 1,
            _ => 2,
        };
        format!("{value:.places$}{}", self.unit)
    }

    pub(super) fn sentence(&self) -> String {
        let callee = self.callee.as_ref().map(|name| format!(" to {name}"));
        let place = self.operation.as_ref().map(|name| format!(" in \"{name}\""));
        let change = self.is_relative().then(|| format!(" ({:+.0}%)", self.change()));
        let detail = self.detail.as_ref().map(|detail| format!("; {detail}"));
        let [callee, place, change, detail] =
            [callee, place, change, detail].map(Option::unwrap_or_default);
        let verb = if self.now >= self.baseline { "rose" } else { "fell" };
        let (feature, from, to) = (&self.feature, self.value(self.baseline), self.value(self.now));
        // A unit that is spelt out is said once.
        let from =
            from.strip_suffix(&self.unit).filter(|_| self.unit.starts_with(' ')).unwrap_or(&from);
        let since = self.since.time_of_day();
        let range = match self.unit == Self::RELATIVE_UNIT {
            true => "against its baseline".into(),
            false => format!("from {from} to {to}"),
        };
        format!("{feature}{callee}{place} {verb} {range}{change} since {since}{detail}")
    }
}
