//! Which agents and channels the network has: those that the config declares, and those that
//! traffic names, up to a limit.

use std::collections::{BTreeMap, BTreeSet};

use super::{Key, Network, Topic};
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::{AgentId, Alert, ChannelId, EventKind, Limits, Timestamp, counted};

/// A full network forgets what has been idle for this many cycles: a day, by default.
const IDLE_CYCLES: u32 = 1440;

/// What is kept of agents that have left the config, so that taking a severed agent out and
/// putting it back does not clear its name.
#[derive(Debug, Default)]
pub(super) struct Retired {
    pub(super) agents: BTreeMap<AgentId, Agent>,
    pub(super) channels: BTreeMap<ChannelId, Channel>,
    pub(super) firing: BTreeMap<Topic, Alert>,
}

/// What traffic has named that the network has yet to be told of.
#[derive(Debug, Default)]
pub struct Newcomers {
    agents: BTreeSet<AgentId>,
    channels: BTreeSet<ChannelId>,
}

impl Network {
    /// Whether there is room for the channel beside the `newcomers`, which then include it.
    pub fn admits(&self, id: &ChannelId, newcomers: &mut Newcomers) -> bool {
        if self.channels.contains_key(id)
            || newcomers.channels.contains(id)
            || id.ends().into_iter().all(|end| self.is_declared(end))
        {
            return true;
        }
        let is_new = |end: &&AgentId| !self.has_agent(end) && !newcomers.agents.contains(*end);
        let (new, room) = (BTreeSet::from_iter(id.ends().into_iter().filter(is_new)), self.room());
        let fits = newcomers.channels.len() < room.channels
            && (new.is_empty() || newcomers.agents.len() + new.len() <= room.agents);
        if fits {
            newcomers.channels.insert(id.clone());
            newcomers.agents.extend(new.into_iter().cloned());
        }
        fits
    }

    pub fn has_agent(&self, id: &AgentId) -> bool {
        self.agents.contains_key(id)
    }

    fn is_declared(&self, id: &AgentId) -> bool {
        id.is_anonymous() || self.settings.agents.contains_key(id)
    }

    /// How many more of each traffic may add.
    pub(super) fn room(&self) -> Limits {
        let Limits { agents, channels } = self.settings.limits;
        Limits {
            agents: agents
                .saturating_add(self.settings.agents.len())
                .saturating_sub(self.agents.len()),
            channels: channels.saturating_sub(self.channels.len()),
        }
    }

    pub(super) fn review_membership(&mut self) {
        let declared = &self.settings.agents;
        let left = self.agents.extract_if(.., |id, own| own.declared && !declared.contains_key(id));
        self.retired.agents.extend(left);
        self.agents.extend(self.retired.agents.extract_if(.., |id, _| declared.contains_key(id)));
        self.follow_agents();
        for id in Vec::from_iter(self.settings.agents.keys().cloned()) {
            if self.agents.get(&id).is_none_or(|agent| !agent.declared) {
                self.agent_mut(&id).declared = true;
            }
            self.register_policy(&id);
        }
    }

    /// Traffic that names a retired agent meets its old record.
    pub(super) fn recall(&mut self, id: &AgentId) {
        if let Some(agent) = self.retired.agents.remove(id) {
            self.agents.insert(id.clone(), agent);
            self.follow_agents();
            self.policy_is_stale = true;
        }
    }

    /// Channels and alerts are in service while all of their agents are.
    fn follow_agents(&mut self) {
        let (retired, known) = (&mut self.retired, |id: &AgentId| self.agents.contains_key(id));
        let is_whole = |id: &ChannelId| id.ends().into_iter().all(known);
        retired.channels.extend(self.channels.extract_if(.., |id, _| !is_whole(id)));
        self.channels.extend(retired.channels.extract_if(.., |id, _| is_whole(id)));
        let has_subject = |topic: &Topic| topic.0.as_ref().is_none_or(known);
        retired.firing.extend(self.firing.extract_if(.., |topic, _| !has_subject(topic)));
        self.firing.extend(retired.firing.extract_if(.., |topic, _| has_subject(topic)));
        self.link_all();
    }

    fn link_all(&mut self) {
        (self.callers, self.callees) = Default::default();
        Vec::from_iter(self.channels.keys().cloned()).iter().for_each(|id| self.link(id));
    }

    /// After a flood of names, real newcomers need room again. Nothing that has a baseline, an
    /// alert or a restriction is ever forgotten.
    pub(super) fn make_room(&mut self) {
        if self.room().agents > 0 && self.room().channels > 0 {
            return;
        }
        let since = self.now - self.settings.cycle * IDLE_CYCLES;
        let is_idle = |at: Option<Timestamp>| at.is_some_and(|at| at < since);
        let is_stray = |agent: &&Agent| {
            !self.is_declared(&agent.id)
                && !agent.is_watched()
                && agent.trust >= self.settings.trust.trust_score
                && !agent.is_severed()
                && agent.rebaseline_count == 0
                && is_idle(agent.observed_at)
                && self.alerts_on(&agent.id).next().is_none()
                && !self.surfaces.contains_key(&agent.id)
                && !self.definitions.contains_key(&agent.id)
        };
        let mut strays =
            BTreeSet::from_iter(self.agents.values().filter(is_stray).map(|own| own.id.clone()));
        let needs_channels = self.room().channels == 0;
        let is_spent = |channel: &&Channel| {
            let ends = channel.id.ends();
            channel.hold.is_none()
                && is_idle(channel.used_at)
                && !ends.iter().all(|end| self.is_declared(end))
                && (needs_channels || ends.iter().any(|end| strays.contains(*end)))
        };
        let channels =
            Vec::from_iter(self.channels.values().filter(is_spent).map(|own| own.id.clone()));
        channels.iter().for_each(|id| drop(self.channels.remove(id)));
        self.channels.keys().flat_map(ChannelId::ends).for_each(|end| _ = strays.remove(end));
        if strays.is_empty() && channels.is_empty() {
            return;
        }
        strays.iter().for_each(|id| drop(self.agents.remove(id)));
        self.link_all();
        let (agents, count) = (counted(strays.len(), "agent"), channels.len());
        let summary = format!(
            "made room by forgetting {agents} and {} that were idle",
            counted(count, "channel")
        );
        self.unsaved.extend(
            strays.into_iter().map(Key::Agent).chain(channels.into_iter().map(Key::Channel)),
        );
        self.emit(Vec::new(), summary, EventKind::Forgotten { channels: count });
    }
}
