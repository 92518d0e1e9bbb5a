//! The network's decisions, frozen for the gateways. A policy also covers channels that have
//! never been used, so a severed agent gains nothing by calling someone new.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AgentId, ChannelId, ChannelRules, ChannelSettings, ChannelState, Coverage, HomeostasisState,
    Mode,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub(super) mode: Mode,
    pub(super) agent_modes: HashMap<AgentId, Mode>,
    pub(super) health: HomeostasisState,
    pub(super) restricted: HashMap<AgentId, Standing>,
    /// The agents whose lost trust rests on ingested traffic, which restricts no gateway traffic.
    #[serde(default)]
    pub(super) advisory: BTreeSet<AgentId>,
    pub(super) holds: HashMap<ChannelId, ChannelState>,
    /// Messages a minute, for the channels of slowed agents.
    pub(super) usual_rates: HashMap<ChannelId, f64>,
    pub(super) channels: Arc<ChannelSettings>,
    pub(super) coverage: HashMap<AgentId, Coverage>,
}

/// Why an agent's channels are restricted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    Slowed,
    Pruned,
    Isolated,
}

/// One reason for a channel not to be fully open.
#[derive(Clone, Copy, Debug)]
pub(super) enum Restriction<'a> {
    Agent(&'a AgentId, Standing),
    Hold(ChannelState),
    Critical,
}

impl Restriction<'_> {
    pub(super) fn state(self) -> ChannelState {
        match self {
            Self::Agent(_, Standing::Slowed) | Self::Critical => ChannelState::Attenuated,
            Self::Agent(_, Standing::Pruned | Standing::Isolated) => ChannelState::Severed,
            Self::Hold(state) => state,
        }
    }

    pub(super) fn reason(self) -> String {
        match self {
            Self::Agent(agent, Standing::Slowed) => format!("{agent} is losing trust"),
            Self::Agent(agent, Standing::Pruned) => format!("{agent} has lost trust"),
            Self::Agent(agent, Standing::Isolated) => format!("an operator isolated {agent}"),
            Self::Hold(state) => format!("an operator {state} it"),
            Self::Critical => "the network is critical".into(),
        }
    }
}

impl Policy {
    pub fn health(&self) -> HomeostasisState {
        self.health
    }

    pub fn state(&self, channel: &ChannelId) -> ChannelState {
        self.strongest(channel).map_or(ChannelState::Active, Restriction::state)
    }

    pub(super) fn strongest<'a>(&'a self, channel: &'a ChannelId) -> Option<Restriction<'a>> {
        self.restrictions(channel).max_by_key(|r| (r.state(), self.enforces(channel, *r)))
    }

    pub(super) fn restrictions<'a>(
        &'a self,
        channel: &'a ChannelId,
    ) -> impl Iterator<Item = Restriction<'a>> {
        let ends = channel.ends().into_iter();
        ends.filter_map(|end| Some(Restriction::Agent(end, *self.restricted.get(end)?)))
            .chain(self.holds.get(channel).map(|state| Restriction::Hold(*state)))
            .chain((self.health == HomeostasisState::Critical).then_some(Restriction::Critical))
    }

    /// An operator's order binds in either mode.
    pub(super) fn enforces(&self, channel: &ChannelId, restriction: Restriction<'_>) -> bool {
        match restriction {
            Restriction::Agent(_, Standing::Isolated) | Restriction::Hold(_) => true,
            Restriction::Agent(agent, _) => {
                self.mode_of(agent) == Mode::Enforce && !self.advisory.contains(agent)
            }
            Restriction::Critical => self.enforces_rules(channel),
        }
    }

    pub fn enforces_rules(&self, channel: &ChannelId) -> bool {
        channel.ends().iter().all(|end| self.mode_of(end) == Mode::Enforce)
    }

    pub(super) fn mode_of(&self, agent: &AgentId) -> Mode {
        self.agent_modes.get(agent).copied().unwrap_or(self.mode)
    }

    /// None for an agent that declares no battery.
    pub fn coverage(&self, agent: &AgentId) -> Option<&Coverage> {
        self.coverage.get(agent)
    }

    pub fn rules(&self, channel: &ChannelId) -> Cow<'_, ChannelRules> {
        self.channels.rules(channel, self.health)
    }
}
