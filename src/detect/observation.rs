//! One exchange between two agents, while it still has its text.

use serde::{Deserialize, Serialize};

use super::{Request, Sketch};
use crate::network::{ChannelId, ChannelType, Timestamp};

/// What a caller sent.
#[derive(Clone, Debug)]
pub struct Question<'a> {
    pub channel: ChannelId,
    pub kind: ChannelType,
    /// Such as a tool's name. Without one, requests are grouped by their words.
    pub operation: Option<&'a str>,
    pub input: &'a str,
    /// The size of the context that it carries, over the size of the task itself.
    pub context_ratio: f64,
    pub cascade_depth: u32,
}

#[derive(Clone, Debug)]
pub struct Observation<'a> {
    pub at: Timestamp,
    pub request: Request,
    pub latency_ms: Option<f64>,
    pub outcome: Outcome,
    /// None when there was no reply, or it could not be read.
    pub output: Option<&'a str>,
    /// The tools that the agent called, if those are known.
    pub tools: Option<&'a [String]>,
}

/// An exchange that nerve was told of.
#[derive(Clone, Debug)]
pub struct Reported {
    pub sketch: Sketch,
    /// From -1 to 1, if the reporter judged the outcome.
    pub valence: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Ok,
    /// The agent failed, or could not be reached.
    Failed,
    /// The caller made a mistake or gave up, which says nothing about the agent.
    Neutral,
}
