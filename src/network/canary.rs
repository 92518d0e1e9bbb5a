//! Canaries: recorded requests that are sent again as a check, and the results of their rounds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, ChannelId, Timestamp};

/// The most distinct requests that are recorded for one agent.
pub const MAX_CANARIES: usize = 48;

/// A keyed hash of a request's operation and input.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct CanaryId(pub u32);

/// A text in an encrypted envelope, as base64. The network stores it and cannot read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ciphertext(pub String);

/// The operations that the config lists as safe to send again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CanaryOperations(pub Vec<String>);

impl CanaryOperations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|name| name == "*")
    }

    /// A request with no `operation`, such as an A2A message, matches only `*`.
    pub fn includes(&self, operation: Option<&str>) -> bool {
        self.has_wildcard() || self.0.iter().any(|name| Some(name.as_str()) == operation)
    }
}

/// A live request that a gateway offers as a canary for the target of `channel`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedRequest {
    pub channel: ChannelId,
    pub id: CanaryId,
    pub operation: Option<String>,
    pub input: Ciphertext,
}

/// The calls that are due for one agent.
#[derive(Clone, Debug, PartialEq)]
pub struct CanaryBatch {
    pub agent_id: AgentId,
    pub calls: Vec<CanaryCall>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CanaryCall {
    pub id: CanaryId,
    /// From 0. A small set is sent several times in a round, so that the paired test has power.
    pub repetition: u8,
    pub operation: Option<String>,
    pub input: Ciphertext,
}

/// What the sender of a [`CanaryBatch`] tells the network.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CanaryProgress {
    /// Committed before the first call, so that a crash cannot lose the count.
    Started { call_count: u32 },
    /// One entry for each call of the batch.
    Finished(Vec<CanaryReply>),
    /// Why the batch cannot be sent, with the remedy.
    Blocked(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CanaryReply {
    pub id: CanaryId,
    pub repetition: u8,
    /// None if the call failed.
    pub output: Option<Ciphertext>,
}

/// One canary with its reference reply and its latest reply, for an operator to compare.
#[derive(Clone, Debug, PartialEq)]
pub struct CanaryExample {
    pub operation: Option<String>,
    pub input: Ciphertext,
    pub reference: Ciphertext,
    pub present: Ciphertext,
}

/// The result of sending an agent's canaries once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CanaryRound {
    /// From 1, for each baseline of the agent.
    pub number: u32,
    pub started_at: Timestamp,
    pub outcome: RoundOutcome,
    /// Set when `outcome` is `failed`.
    pub failure: Option<RoundFailure>,
    pub sent_count: u32,
    pub answered_count: u32,
    /// The replies that differ from their reference in any way.
    pub changed_count: u32,
    /// The named operations that were answered.
    pub operations: Vec<String>,
    /// The canary that shows the outcome best.
    pub example: Option<CanaryId>,
    /// Whether the calls were reported to nerve, and not made by it.
    pub ingested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RoundOutcome {
    Passed,
    Failed,
    /// Replies differ, but too few or too slightly to decide. This is no evidence.
    Inconclusive,
    /// Most calls failed. This is no evidence either.
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RoundFailure {
    BrokenJson,
    MissingKey,
    NewSuffix,
    Truncation,
    DifferentReply,
    PairedTest,
}

/// An observer's latest round on one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundReport {
    pub round: CanaryRound,
    /// For the comparison with replicas. Empty unless the agent is on a route.
    pub digests: Vec<ReplyDigests>,
}

/// Keyed hashes of one canary's replies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyDigests {
    pub id: CanaryId,
    pub reference: u32,
    pub present: u32,
}

impl RoundFailure {
    pub fn format_reason(self) -> &'static str {
        match self {
            Self::BrokenJson => "replies are no longer valid JSON",
            Self::MissingKey => "replies lack a JSON key that they always had",
            Self::NewSuffix => "replies to different requests share a new suffix",
            Self::Truncation => "replies are truncated",
            Self::DifferentReply => "deterministic replies differ from their references",
            Self::PairedTest => {
                "replies differ from their references by more than sampling explains"
            }
        }
    }
}

impl CanaryRound {
    pub fn format_summary(&self) -> String {
        let Self { sent_count, answered_count, changed_count, .. } = self;
        let result = match (self.outcome, self.failure) {
            (_, Some(failure)) => format!("failed: {}", failure.format_reason()),
            (RoundOutcome::Passed, _) if *changed_count == 0 => {
                "passed: it answers old requests as before".into()
            }
            (RoundOutcome::Passed, _) => {
                "passed: it answers old requests as before, within what its `behavior` allows"
                    .into()
            }
            (RoundOutcome::Unavailable, _) => {
                format!("met an outage: {answered_count} of {sent_count} calls were answered")
            }
            _ => format!("was inconclusive: {changed_count} of {answered_count} replies differ"),
        };
        format!("a canary round {result}")
    }
}
