//! What the operator declares about how an agent's replies may vary. It decides which evidence can
//! corroborate a change, and is never inferred from the protocol.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AgentId, display_as_serde};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    /// Replies depend on live data.
    #[default]
    Dynamic,
    /// A model that reads no live data.
    Generative,
    /// The same request always has the same reply.
    Deterministic,
    /// The distribution of replies does not move, so passive evidence is enough.
    Stationary,
}

display_as_serde!(Behavior);

impl Behavior {
    /// Whether a canary round compares the distributions of reference and present replies.
    pub fn uses_paired_test(self) -> bool {
        matches!(self, Self::Generative | Self::Stationary)
    }
}

/// The declarations of a whole network.
#[derive(Clone, Debug, Default)]
pub struct Behaviors {
    /// For agents that have no entry in `agents`.
    pub default: Behavior,
    pub agents: BTreeMap<AgentId, AgentBehavior>,
}

#[derive(Clone, Debug, Default)]
pub struct AgentBehavior {
    /// For operations that have no entry in `operations`.
    pub default: Behavior,
    pub operations: BTreeMap<String, Behavior>,
}

impl Behaviors {
    /// Returns the most specific declaration for `operation` of `agent`.
    pub fn resolve(&self, agent: &AgentId, operation: Option<&str>) -> Behavior {
        self.agents.get(agent).map_or(self.default, |declared| {
            let overridden = operation.and_then(|name| declared.operations.get(name));
            *overridden.unwrap_or(&declared.default)
        })
    }
}
