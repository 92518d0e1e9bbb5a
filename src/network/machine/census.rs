//! The network in counts, whose number does not grow with the traffic or with what it names.

use std::collections::BTreeMap;

use super::Network;
use crate::network::{AgentId, AgentState, ChannelState, HomeostasisState, Severity, Timestamp};

/// Trust is given by name for this many of the agents that the config declares.
const MAX_NAMED: usize = 1000;

#[derive(Debug, Default)]
pub struct Census {
    pub health: HomeostasisState,
    pub agents: BTreeMap<AgentState, u64>,
    pub channels: BTreeMap<ChannelState, u64>,
    /// Those that are firing and not silenced.
    pub alerts: BTreeMap<Severity, u64>,
    pub trust: Vec<(AgentId, f64)>,
    pub exchanges: u64,
    pub failures: u64,
    /// By refusal code, which only a gateway chooses.
    pub refusals: BTreeMap<String, u64>,
    /// By receiver.
    pub pages_waiting: BTreeMap<String, u64>,
    pub pages_lost: u64,
}

impl Network {
    pub fn census(&self, now: Timestamp) -> Census {
        let mut census = Census {
            health: self.health(),
            pages_lost: self.ledger.pages_lost,
            ..Census::default()
        };
        for agent in self.agents.values() {
            *census.agents.entry(self.row_of(now, agent).state).or_default() += 1;
        }
        for channel in self.channels.values() {
            *census.channels.entry(channel.state).or_default() += 1;
        }
        let carried = &self.ledger.carried;
        (census.exchanges, census.failures) = (carried.exchanges, carried.failures);
        census.refusals.clone_from(&carried.refusals);
        for alert in self.firing.values().filter(|alert| !alert.silenced) {
            *census.alerts.entry(alert.severity).or_default() += 1;
        }
        let declared = self.settings.agents.keys().take(MAX_NAMED);
        census.trust = declared.map(|id| (id.clone(), self.agents[id].trust.get())).collect();
        let waiting = |name: &String| (name.clone(), self.pages(name).count() as u64);
        census.pages_waiting = self.settings.receivers.keys().map(waiting).collect();
        census
    }
}
