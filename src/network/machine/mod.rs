//! The `Network` machine: the only writer of trust, myelination, channel state and surfaces.

mod affected;
mod alerts;
mod audit;
mod audit_surfaces;
mod canaries;
mod cases;
mod census;
mod clock;
mod cluster;
mod collusion;
mod commands;
mod conduct;
mod consensus;
mod corroboration;
mod freshness;
mod groups;
mod health;
mod hooks;
mod listings;
mod membership;
mod paging;
mod postures;
mod probes;
mod profile;
mod records;
mod replicas;
mod report;
mod restrictions;
mod rounds;
mod rows;
mod surfaces;
#[cfg(test)]
mod tests;
mod traffic;
mod triage;
mod trust;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use audit::{Finding, RuleVerdict};
pub(super) use canaries::CanarySchedule;
use canaries::CanarySet;
pub use census::Census;
pub(super) use consensus::Inquiry;
pub use consensus::Roster;
pub(super) use corroboration::CorroborationState;
pub use membership::Newcomers;
use membership::Retired;
pub use probes::ProbeOrder;
pub use records::Record;
use records::{Key, Ledger};
use surfaces::Surface;

use super::agent::Agent;
use super::channel::Channel;
use super::definitions::Definitions;
use super::rate::Rate;
use super::{
    AgentId, Alert, ChannelId, CommandError, Event, EventKind, HomeostasisState, HomeostasisTrace,
    Input, Message, Policy, Process, Pulse, Seats, Settings, Signal, Silence, Timestamp,
};

/// What an alert is about: an agent or the whole network, and a signal.
type Topic = (Option<AgentId>, Signal);

#[derive(Debug)]
pub struct Network {
    settings: Settings,
    /// By partition, of which one process has one.
    seats: Vec<Seats>,
    processes: Vec<Process>,
    agents: BTreeMap<AgentId, Agent>,
    channels: BTreeMap<ChannelId, Channel>,
    /// The agents that each agent has called, and those that have called it.
    callees: BTreeMap<AgentId, BTreeSet<AgentId>>,
    callers: BTreeMap<AgentId, BTreeSet<AgentId>>,
    firing: BTreeMap<Topic, Alert>,
    silences: BTreeMap<Topic, Silence>,
    /// What all channels together have carried, and have refused.
    traffic: Rate,
    refusals: Rate,
    surfaces: BTreeMap<AgentId, Surface>,
    retired: Retired,
    /// The alerts that each receiver has yet to take, by the number of the page.
    pages: BTreeMap<String, BTreeMap<u64, Alert>>,
    /// The alerts that the present input has made worth a page.
    paging: BTreeSet<Topic>,
    ledger: Ledger,
    definitions: BTreeMap<AgentId, Definitions>,
    canaries: BTreeMap<AgentId, CanarySet>,
    /// What homeostasis has yet to be told.
    pulses: Vec<Pulse>,
    policy: Arc<Policy>,
    policy_is_stale: bool,
    unsaved: BTreeSet<Key>,
    /// Agents and channels whose changes no event tells of, oldest first. A crash may lose those, so
    /// a large network can save them a few at a time.
    lagging: VecDeque<Key>,
    /// Whether what the present input changes may lag.
    may_lag: bool,
    /// The time of the input being applied, and what has come of it so far.
    now: Timestamp,
    events: Vec<Event>,
}

impl Network {
    /// Resumes from `saved`. The events tell what changed settings did to the saved state.
    pub fn new(now: Timestamp, settings: Settings, saved: Vec<Record>) -> (Self, Vec<Event>) {
        let mut network = Self {
            settings,
            seats: Vec::new(),
            processes: Vec::new(),
            agents: BTreeMap::new(),
            channels: BTreeMap::new(),
            callees: BTreeMap::new(),
            callers: BTreeMap::new(),
            firing: BTreeMap::new(),
            silences: BTreeMap::new(),
            traffic: Rate::new(now),
            refusals: Rate::new(now),
            surfaces: BTreeMap::new(),
            retired: Retired::default(),
            pages: BTreeMap::new(),
            paging: BTreeSet::new(),
            ledger: Ledger::default(),
            definitions: BTreeMap::new(),
            canaries: BTreeMap::new(),
            pulses: Vec::new(),
            policy: Arc::default(),
            policy_is_stale: true,
            unsaved: BTreeSet::new(),
            lagging: VecDeque::new(),
            may_lag: false,
            now,
            events: Vec::new(),
        };
        network.load(saved);
        network.take_seats();
        let events = network.follow_settings();
        (network, events)
    }

    pub fn reconfigure(&mut self, now: Timestamp, settings: Settings) -> Vec<Event> {
        (self.now, self.settings) = (now, settings);
        self.follow_settings()
    }

    fn follow_settings(&mut self) -> Vec<Event> {
        self.review_membership();
        self.review_receivers();
        self.review_canaries();
        // A changed `behavior` changes what the open cases count for.
        let accused = self.agents.values().filter(|agent| !agent.cases.is_empty());
        for id in Vec::from_iter(accused.map(|agent| agent.id.clone())) {
            self.review_cases(&id);
        }
        self.policy_is_stale = true;
        self.settle()
    }

    /// Only an operator's command or feedback can be turned down.
    pub fn apply(&mut self, now: Timestamp, message: Message) -> Result<Vec<Event>, CommandError> {
        if message.sequence <= self.position(&message.sender) {
            return Ok(Vec::new());
        }
        self.now = now;
        // In a crisis it is being flagged that slows an agent, and most inputs can change that.
        self.policy_is_stale |= self.health() == HomeostasisState::Critical
            && !matches!(message.input, Input::Traffic(_));
        // A standby goes on from the journal's last position, so that must have everything.
        self.may_lag = !self.settings.is_cluster
            && matches!(message.input, Input::Traffic(_) | Input::Assessments(_));
        match message.input {
            Input::Traffic(tallies) => self.record_traffic(tallies),
            Input::Assessments(batch) => self.hear(batch),
            // A trace ends each cycle, so what waits only on time is done here.
            Input::Trace(trace) => {
                self.record_trace(trace);
                self.conclude_plans();
                self.expire_breaches();
                self.review_observer_alert();
                self.expire_surfaces();
                self.expire_silences();
                self.make_room();
            }
            Input::Listing(listing) => self.record_listing(listing),
            Input::Surface(update) => self.record_surface(update),
            Input::ProbeBlocked(id, obstacle) => self.note_obstacle(&id, obstacle),
            Input::CanaryRequest(request) => self.record_canary(request),
            Input::CanaryProgress(id, progress) => self.record_canary_progress(&id, progress),
            Input::Command(command) => self.obey(command)?,
            Input::Feedback(feedback) => self.take_feedback(feedback)?,
            Input::Delivered(receiver, number) => self.drop_pages(&receiver, number),
            Input::Muster(present) => self.muster(present),
            Input::ClockJump(jump) => self.follow_clock(jump),
        }
        self.ledger.positions.insert(message.sender, message.sequence);
        self.unsaved.insert(Key::Ledger);
        Ok(self.settle())
    }

    /// The sequence number of the last input taken from `sender`.
    pub fn position(&self, sender: &str) -> u64 {
        self.ledger.positions.get(sender).copied().unwrap_or(0)
    }

    /// Changes with every input.
    pub fn inputs_taken(&self) -> u64 {
        self.ledger.positions.values().fold(0, |sum, position| sum.wrapping_add(*position))
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn roster(&self) -> Roster {
        self.ledger.roster
    }

    /// The agents that the reserve is to watch.
    pub fn disputed(&self) -> impl Iterator<Item = &AgentId> {
        self.agents.values().filter(|agent| agent.inquiry.recruited).map(|agent| &agent.id)
    }

    pub fn trace(&self) -> Option<&HomeostasisTrace> {
        self.ledger.trace.as_ref()
    }

    /// How often the agent has been told to learn anew, or none if the network does not know it.
    pub fn rebaseline_count(&self, agent: &AgentId) -> Option<u32> {
        self.agents.get(agent).or(self.retired.agents.get(agent)).map(|own| own.rebaseline_count)
    }

    fn health(&self) -> HomeostasisState {
        self.trace().map(|trace| trace.homeostasis_state).unwrap_or_default()
    }

    /// The state that gateways act on.
    fn get_enforced_health(&self) -> HomeostasisState {
        let trace = self.trace().filter(|trace| !trace.advisory);
        trace.map(|trace| trace.homeostasis_state).unwrap_or_default()
    }

    fn settle(&mut self) -> Vec<Event> {
        self.may_lag = false;
        if std::mem::take(&mut self.policy_is_stale) {
            self.revise_policy();
        }
        self.send_pages();
        std::mem::take(&mut self.events)
    }

    /// The agent's record, made if this is the first that is heard of it.
    fn agent_mut(&mut self, id: &AgentId) -> &mut Agent {
        self.recall(id);
        let (now, trust) = (self.now, self.settings.trust.trust_score);
        let agent =
            self.agents.entry(id.clone()).or_insert_with(|| Agent::new(id.clone(), now, trust));
        if !self.may_lag && !std::mem::replace(&mut agent.unsaved, true) {
            self.unsaved.insert(Key::Agent(id.clone()));
        } else if !agent.unsaved && !std::mem::replace(&mut agent.lags, true) {
            self.lagging.push_back(Key::Agent(id.clone()));
        }
        agent
    }

    fn link(&mut self, ChannelId { source, target }: &ChannelId) {
        self.callees.entry(source.clone()).or_default().insert(target.clone());
        self.callers.entry(target.clone()).or_default().insert(source.clone());
    }

    fn emit_on(&mut self, channel: &ChannelId, what: impl std::fmt::Display, kind: EventKind) {
        let summary = format!("{} → {}: {what}", channel.source, channel.target);
        self.unsaved.insert(Key::Channel(channel.clone()));
        self.emit(channel.ends().map(Clone::clone).into(), summary, kind);
    }

    fn emit(&mut self, agents: Vec<AgentId>, summary: String, kind: EventKind) {
        // An event is never kept without the state that it tells of.
        for id in &agents {
            if self.agents.get_mut(id).is_some_and(|own| !std::mem::replace(&mut own.unsaved, true))
            {
                self.unsaved.insert(Key::Agent(id.clone()));
            }
        }
        self.events.push(Event { at: self.now, kind, agents, summary });
    }
}
