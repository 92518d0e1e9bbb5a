//! What a message says about itself, and where it is going.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::network::{AgentId, ChannelId, Timestamp};

/// The gateway knows no agent's tokenizer, so it counts tokens by size.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the caller to the agent.
    Request,
    Reply,
}

impl Direction {
    pub fn sender(self, channel: &ChannelId) -> &AgentId {
        channel.ends()[self as usize]
    }

    pub fn receiver(self, channel: &ChannelId) -> &AgentId {
        channel.ends()[1 - self as usize]
    }
}

/// One message at the gate.
#[derive(Clone, Copy, Debug)]
pub struct Passage<'a> {
    pub channel: &'a ChannelId,
    pub direction: Direction,
    /// False for a poll, a listing or a handshake, and for the answer to one. Those bring nothing
    /// new, so slowing a channel never strands a running task.
    pub is_new: bool,
    /// The task that it belongs to, if that has an id yet.
    pub task: Option<&'a str>,
    pub claims: &'a Claims,
}

impl<'a> Passage<'a> {
    /// A message that starts a task.
    pub fn work(channel: &'a ChannelId, claims: &'a Claims) -> Self {
        Self { channel, direction: Direction::Request, is_new: true, task: None, claims }
    }
}

/// Traffic that knows nothing of NERVE claims nothing, and so breaks no rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// Why the claims could not be made out.
    pub unreadable: Option<String>,
    pub confidence: Option<f64>,
    /// The boundaries that it has crossed so far. None without an envelope.
    pub cascade_depth: Option<u32>,
    /// Whether the sender has checked what it passes on.
    pub validated: bool,
    /// The entries of its provenance that are not folded yet.
    pub hops: usize,
    pub context: Vec<Context>,
    /// The size of the parts that are not context.
    pub payload_bytes: u64,
}

/// A part with a label other than `task_data`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    pub kind: String,
    pub created_at: Option<Timestamp>,
    /// Zero and empty for what has crossed before, such as the history of a task.
    pub bytes: u64,
    pub text: String,
}

impl Context {
    pub fn is_older_than(&self, limit: Timestamp) -> bool {
        self.created_at.is_some_and(|at| at < limit)
    }
}

impl Claims {
    pub fn context_bytes(&self) -> u64 {
        self.context.iter().map(|part| part.bytes).sum()
    }

    pub fn context_ratio(&self) -> f64 {
        context_ratio(self.context_bytes(), self.payload_bytes)
    }

    /// The depth with which it arrives, having crossed this boundary too.
    pub fn next_depth(&self) -> u32 {
        if self.validated { 1 } else { self.cascade_depth.unwrap_or(0).saturating_add(1) }
    }
}

/// Context for each byte of payload (GL-4).
pub fn context_ratio(context_bytes: u64, payload_bytes: u64) -> f64 {
    context_bytes as f64 / payload_bytes.max(1) as f64
}

pub(super) fn tokens(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}
