//! What homeostasis is told of the network, and what the network does with its answer.

use std::time::Duration;

use super::Network;
use crate::network::agent::Agent;
use crate::network::definitions::first_few;
use crate::network::homeostasis::WINDOW_DAYS;
use crate::network::shift::MIN_SUSPECTS;
use crate::network::{
    AgentId, Behavior, EventKind, HomeostasisState, HomeostasisTrace, Severity, SharedShift,
    Signal, Timestamp, Vitals,
};

const CASCADE_DAYS: i64 = 30;
const DAY_MILLIS: i64 = 86_400_000;
const SPELLS_KEPT: usize = 64;

impl Network {
    /// With the votes that have been counted since it was last called.
    pub fn take_vitals(&mut self, now: Timestamp) -> Vitals {
        Vitals { pulses: std::mem::take(&mut self.pulses), ..self.vitals(now) }
    }

    pub(super) fn vitals(&self, now: Timestamp) -> Vitals {
        let window = Duration::from_secs(u64::from(WINDOW_DAYS) * 86_400);
        let within = |span: Duration, at: Option<Timestamp>| at.is_some_and(|at| now - at <= span);
        let recent = self.ledger.cascades.range(now.millis() / DAY_MILLIS - CASCADE_DAYS + 1..);
        let mut vitals = Vitals {
            myelination: self.channels.values().map(|channel| channel.myelination.get()).collect(),
            cascades: recent.map(|(_, count)| count).sum(),
            advisory: self.agents.values().any(|agent| agent.advisory)
                && !self.agents.values().any(Agent::is_relayed),
            ..Vitals::default()
        };
        // The state restricts gateway traffic, so agents known only from ingested traffic count
        // only in a network that has no other.
        let is_advisory = vitals.advisory;
        let counts = |agent: &Agent| is_advisory || !agent.advisory;
        let is_stationary = |agent: &Agent| {
            self.settings.behaviors.resolve(&agent.id, None) == Behavior::Stationary
        };
        for agent in self.agents.values() {
            vitals.trust.push(agent.trust.get());
            vitals.activation.extend(agent.rate.activation(now, &self.settings));
            vitals.watched += usize::from(agent.is_watched());
            vitals.split += usize::from(agent.inquiry.split);
            if !counts(agent) {
                continue;
            }
            let is_cascading = within(self.settings.idle_cycle(), agent.cascaded_at)
                && (agent.cases.iter())
                    .any(|case| case.signal == Signal::Cascade && case.corroborated_by.is_some());
            vitals.flagged += usize::from(self.is_at_fault(agent) && !self.is_in_hand(agent));
            vitals.pruned +=
                usize::from(within(window, agent.pruned_at) && !self.is_severance_accepted(agent));
            vitals.deadlocked += usize::from(agent.inquiry.deadlocked && is_stationary(agent));
            vitals.cascading += usize::from(is_cascading);
        }
        let shift = self.firing.get(&(None, Signal::Shift));
        let carriers =
            shift.iter().flat_map(|alert| &alert.involved).filter_map(|id| self.agents.get(id));
        let corroborated =
            carriers.filter(|agent| counts(agent) && (is_stationary(agent) || agent.is_flagged()));
        vitals.is_shift_corroborated =
            self.ledger.is_shift_confirmed || corroborated.count() >= MIN_SUSPECTS;
        vitals
    }

    /// Whether an operator has isolated a pruned agent, or has acknowledged its `pruned` alert.
    fn is_severance_accepted(&self, agent: &Agent) -> bool {
        let alert = self.get_alert(&agent.id, Signal::Pruned);
        agent.isolation.is_some() || alert.is_some_and(|alert| alert.acknowledged.is_some())
    }

    /// Whether it is drifting, and nothing that it calls accounts for that.
    pub(super) fn is_at_fault(&self, agent: &Agent) -> bool {
        agent.is_flagged() && self.affected_by(&agent.id).is_none()
    }

    /// An agent's messages past a channel's `max_depth` are one event for each cycle.
    pub(super) fn count_cascade(&mut self, sender: &AgentId) {
        let (now, cycle) = (self.now, self.settings.cycle);
        let last = &mut self.agent_mut(sender).cascaded_at;
        if last.is_none_or(|last| now - last >= cycle) {
            *last = Some(now);
            let today = now.millis() / DAY_MILLIS;
            *self.ledger.cascades.entry(today).or_default() += 1;
            self.ledger.cascades.retain(|day, _| today - day < CASCADE_DAYS);
        }
    }

    pub(super) fn record_trace(&mut self, trace: HomeostasisTrace) {
        let (before, state) = (self.health(), trace.homeostasis_state);
        let changed = before != state;
        let qualifier =
            if trace.advisory && state != HomeostasisState::Stable { " (advisory)" } else { "" };
        let summary = || format!("the network is {state}{qualifier}: {}", trace.cause);
        if changed || self.now - self.ledger.reported_at >= self.settings.report_every {
            self.ledger.reported_at = self.now;
            let kind = EventKind::HomeostasisReport { trace: Box::new(trace.clone()), changed };
            self.emit(Vec::new(), summary(), kind);
        }
        if changed && state == HomeostasisState::Critical && !trace.advisory {
            self.expire_consent();
        }
        let severity = match state {
            HomeostasisState::Stable => trace.trust_is_scattered().then_some(Severity::Notice),
            HomeostasisState::Recovery => Some(Severity::Notice),
            HomeostasisState::Stressed => Some(Severity::Warning),
            HomeostasisState::Critical => Some(Severity::Critical),
        };
        match severity {
            Some(severity) => drop(self.raise(None, Signal::Homeostasis, severity, summary())),
            None => self.resolve(None, Signal::Homeostasis),
        }
        self.review_shifts(&trace.shared_shifts);
        self.policy_is_stale |=
            changed || self.trace().is_some_and(|last| last.advisory != trace.advisory);
        self.note_spell(&trace);
        self.ledger.trace = Some(trace);
    }

    fn note_spell(&mut self, trace: &HomeostasisTrace) {
        let (last, state) =
            (self.trace().map(|last| last.computed_at), Some(trace.homeostasis_state));
        let gap = last.filter(|last| self.now - *last > self.settings.idle_cycle());
        let spells = &mut self.ledger.spells;
        spells.extend(gap.map(|since| (since, None)));
        match spells.back() {
            None => spells.push_back((trace.state_since, state)),
            Some((_, before)) if *before != state => spells.push_back((self.now, state)),
            Some(_) => {}
        }
        spells.drain(..spells.len().saturating_sub(SPELLS_KEPT));
    }

    /// One alert stands for every shift. It is announced again for each carrier that is found.
    fn review_shifts(&mut self, shifts: &[SharedShift]) {
        let is_new = |shift: &&SharedShift| Some(shift.found_at) > self.ledger.shift_dismissed_at;
        let shifts = Vec::from_iter(shifts.iter().filter(is_new).cloned());
        if shifts.is_empty() {
            return self.resolve(None, Signal::Shift);
        }
        let mut carriers: Vec<AgentId> =
            shifts.iter().flat_map(|shift| shift.carriers.clone()).collect();
        carriers.sort();
        carriers.dedup();
        let mut summary = shifts.iter().map(SharedShift::sentence).collect::<Vec<_>>().join("; ");
        if !carriers.is_empty() {
            summary += &format!(
                "; it shows in {}",
                first_few(carriers.len(), carriers.iter().map(ToString::to_string), ", ")
            );
        }
        let is_new = !self.firing.contains_key(&(None, Signal::Shift));
        let alert = self.raise(None, Signal::Shift, Severity::Warning, summary);
        let named = std::mem::replace(&mut alert.involved, carriers.clone());
        carriers.retain(|carrier| named.binary_search(carrier).is_err());
        if is_new || !carriers.is_empty() {
            self.announce(None, Signal::Shift, carriers);
        }
    }
}
