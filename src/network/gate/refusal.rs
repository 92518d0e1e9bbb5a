//! Every reason for which a channel turns a message away.

use std::time::Duration;

use crate::network::{AgentId, Share};

/// A refresh may bring the region back, or another agent may come to cover it.
const DEFERRAL: Duration = Duration::from_secs(60);

pub(in crate::network) const CONTEXT_PROHIBITED: &str = "CONTEXT_PROHIBITED";
pub(in crate::network) const CONTEXT_TOO_LARGE: &str = "CONTEXT_TOO_LARGE";
pub(in crate::network) const CONTEXT_UNSUMMARISED: &str = "CONTEXT_UNSUMMARISED";
pub(in crate::network) const CASCADE_CHECKPOINT: &str = "CASCADE_CHECKPOINT";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the channel is severed: {0}")]
    Severed(String),
    #[error("the channel is quarantined: {0}")]
    Quarantined(String),
    #[error("the channel is slowed to half its usual rate: {reason}")]
    Slowed { reason: String, retry_after: Duration },
    #[error("the message cannot be checked against the channel's rules: {0}")]
    Unreadable(String),
    #[error("confidence {confidence} is below the channel's threshold of {threshold}")]
    LowConfidence { confidence: f64, threshold: Share },
    #[error("the channel is cooling down after a message with low confidence")]
    Refractory { retry_after: Duration },
    #[error(
        "hop {depth} is past the channel's limit of {limit}; check the result, then send it \
         with `validated: true` in the envelope"
    )]
    Cascade { depth: u32, limit: u32 },
    #[error("context of type `{0}` may not cross this channel")]
    ContextType(String),
    #[error("{size} bytes of context are over the channel's limit of {limit}")]
    ContextSize { size: u64, limit: u64 },
    #[error("about {tokens} tokens of context would pile up, over the channel's cap of {limit}")]
    ContextTokens { tokens: u64, limit: u64, retry_after: Option<Duration> },
    #[error("the context repeats an earlier reply whole; send a summary of it")]
    Unsummarised,
    #[error("the message holds nothing but context that is over {0} seconds old")]
    Expired(u64),
    #[error("{0} has not been measured to be good at this task; try later, or another agent")]
    Deferred(AgentId),
    #[error("{0} has not been measured to be good at this task, and takes no others")]
    Uncovered(AgentId),
}

impl Refusal {
    /// A name that callers may match on, and the paper's rule behind it.
    pub fn code_and_rule(&self) -> (&'static str, &'static str) {
        match self {
            Self::Severed(_) => ("CHANNEL_SEVERED", "N-4"),
            Self::Quarantined(_) => ("CHANNEL_QUARANTINED", "N-5"),
            Self::Slowed { .. } => ("CHANNEL_ATTENUATED", "NERVE 3.2"),
            Self::Unreadable(_) => ("UNREADABLE_MESSAGE", "NERVE 3.2"),
            Self::LowConfidence { .. } => ("LOW_CONFIDENCE", "N-14"),
            Self::Refractory { .. } => ("REFRACTORY", "N-15"),
            Self::Cascade { .. } => (CASCADE_CHECKPOINT, "NERVE 4.4"),
            Self::ContextType(_) => (CONTEXT_PROHIBITED, "NERVE 3.2"),
            Self::ContextSize { .. } => (CONTEXT_TOO_LARGE, "NERVE 3.2"),
            Self::ContextTokens { .. } => ("CONTEXT_TOKEN_CAP", "NERVE 4.3"),
            Self::Unsummarised => (CONTEXT_UNSUMMARISED, "GL-3"),
            Self::Expired(_) => ("CONTEXT_EXPIRED", "N-11"),
            Self::Deferred(_) => ("TASK_DEFERRED", "CS-3"),
            Self::Uncovered(_) => ("TASK_UNCOVERED", "CS-3"),
        }
    }

    /// Why messages were refused with this code, to follow their number.
    pub fn meaning(code: &str) -> &'static str {
        match code {
            "CHANNEL_SEVERED" => "while it was cut",
            "CHANNEL_QUARANTINED" => "while it was held",
            "CHANNEL_ATTENUATED" => "over its slowed rate",
            "UNREADABLE_MESSAGE" => "that could not be checked",
            "LOW_CONFIDENCE" => "with too little confidence",
            "REFRACTORY" => "during a cooldown",
            CASCADE_CHECKPOINT => "too far down a chain",
            CONTEXT_PROHIBITED => "with forbidden context",
            CONTEXT_TOO_LARGE | "CONTEXT_TOKEN_CAP" => "with too much context",
            CONTEXT_UNSUMMARISED => "repeating a whole reply",
            "CONTEXT_EXPIRED" => "with only stale context",
            "TASK_DEFERRED" | "TASK_UNCOVERED" => "outside the agent's skills",
            _ => "for another reason",
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Slowed { retry_after, .. } | Self::Refractory { retry_after } => {
                Some(*retry_after)
            }
            Self::ContextTokens { retry_after, .. } => *retry_after,
            Self::Deferred(_) => Some(DEFERRAL),
            _ => None,
        }
    }

    /// Whether it is about the state of the channel, so that another might take the message.
    pub fn is_about_channel(&self) -> bool {
        matches!(
            self,
            Self::Severed(_)
                | Self::Quarantined(_)
                | Self::Slowed { .. }
                | Self::Refractory { .. }
                | Self::Deferred(_)
        )
    }
}
