//! How agents and channels stand, frozen for the gateways to route by and to put on the wire.
//! It changes with every exchange, which is why it is not part of the policy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AgentId, CanaryOperations, ChannelId, Digest, Myelination, Network, NeuronType, ObserverId,
    Settings, Timestamp, Trust, display_as_serde,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Postures {
    /// Ordered as the network's own are, which makes them quick to copy every second.
    pub(super) agents: BTreeMap<AgentId, Posture>,
    pub(super) strengths: BTreeMap<ChannelId, Myelination>,
    /// These stand for an agent and a channel that the network has yet to hear of.
    pub(super) newcomer: Posture,
    pub(super) first_strength: Myelination,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posture {
    pub neuron_type: NeuronType,
    /// None while it is learning.
    pub fingerprint: Option<Digest>,
    pub trust: Trust,
    pub observers: Vec<ObserverId>,
    pub evaluated_at: Option<Timestamp>,
    /// The evidence gathered so far, where 1 sets off an alarm.
    pub drift: f64,
    pub flag: Flag,
    /// The definitions that are served until an operator accepts others, if it is set to hold them.
    pub held: Option<BTreeMap<String, Value>>,
    /// The operations whose requests are to be recorded as canaries now.
    #[serde(default, skip_serializing_if = "CanaryOperations::is_empty")]
    pub recorded_operations: CanaryOperations,
}

/// What the observers hold against an agent, in rising order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flag {
    None,
    Suspect,
    /// A case is corroborated.
    Drifting,
}

display_as_serde!(Flag);

/// Of a network that nothing has been heard from.
impl Default for Postures {
    fn default() -> Self {
        Network::new(Timestamp::default(), Settings::default(), Vec::new()).0.postures()
    }
}

impl Postures {
    pub fn of(&self, agent: &AgentId) -> &Posture {
        self.agents.get(agent).unwrap_or(&self.newcomer)
    }

    pub fn strength(&self, channel: &ChannelId) -> Myelination {
        self.strengths.get(channel).copied().unwrap_or(self.first_strength)
    }

    pub fn known(&self, name: &str) -> Option<&AgentId> {
        self.agents.get_key_value(name).map(|(id, _)| id)
    }

    /// All that the gateway of one channel needs.
    pub fn narrowed(&self, channel: &ChannelId) -> Self {
        Self {
            agents: channel.ends().map(|end| (end.clone(), self.of(end).clone())).into(),
            strengths: [(channel.clone(), self.strength(channel))].into(),
            newcomer: self.newcomer.clone(),
            first_strength: self.first_strength,
        }
    }
}
