//! An agent's replies change when an agent that it depends on has changed or been cut off. That is
//! not its own drift, and nerve's own refusals are never evidence.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Network;
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::{AgentId, Case, ChannelId, Corroboration, Demotion, Timestamp};

/// How many cycles before a change began a callee must have been in use, to account for it.
const IN_USE_CYCLES: u32 = 60;

/// The latest material change of an agent.
#[derive(Clone, Copy)]
struct Change<'a> {
    case: &'a Case,
    /// How rough the onset of `case` is.
    tolerance: Duration,
}

impl Network {
    /// The agent at the end of the chain of dependencies that accounts for the change of `id`.
    /// Agents that have all changed and call each other in a ring do not account for each other.
    pub(super) fn affected_by(&self, id: &AgentId) -> Option<&AgentId> {
        let (id, agent) = self.agents.get_key_value(id)?;
        if agent.cases.iter().any(|case| case.corroborated_by == Some(Corroboration::Operator)) {
            return None;
        }
        let (mut visited, mut pending) = (BTreeSet::from([id]), vec![agent]);
        while let Some(dependent) = pending.pop() {
            let mut has_changed_dependency = false;
            if let Some(change) = self.find_change(dependent) {
                for channel in self.list_dependencies(dependent, change.case) {
                    let dependency = &self.agents[&channel.id.target];
                    let has_changed = self.has_changed_before(dependency, channel, change);
                    if dependency.id != *id && self.is_disrupted(dependency, channel, change) {
                        return Some(&dependency.id);
                    }
                    has_changed_dependency |= has_changed;
                    if has_changed && visited.insert(&dependency.id) {
                        pending.push(dependency);
                    }
                }
            }
            if dependent.id != *id && !has_changed_dependency {
                return Some(&dependent.id);
            }
        }
        None
    }

    fn find_change<'a>(&self, agent: &'a Agent) -> Option<Change<'a>> {
        let material = agent.cases.iter().filter(|case| case.material);
        let case = material.max_by_key(|case| case.evidence.since)?;
        let tolerance = self.get_detection_delay(&agent.id, case).max(self.settings.cycle);
        Some(Change { case, tolerance })
    }

    /// The channels whose replies go into the replies that `case` is about. A model calls nobody,
    /// and is prompted with the results of its caller's other calls.
    fn list_dependencies<'a>(
        &'a self,
        agent: &'a Agent,
        case: &'a Case,
    ) -> impl Iterator<Item = &'a Channel> {
        let callers = self.callers.get(&agent.id).into_iter().flatten();
        let prompters = callers.filter(|caller| {
            let mut cases = agent.cases.iter().filter(|case| case.material);
            cases.any(|case| case.evidence.operation == Some(caller.to_model_operation()))
        });
        prompters
            .chain([&agent.id])
            .flat_map(|caller| self.list_channels_in_use(caller, case.evidence.since))
            .filter(|channel| channel.id.target != agent.id)
    }

    /// Whether `dependency` changed first, in an operation that `channel` carries.
    fn has_changed_before(
        &self,
        dependency: &Agent,
        channel: &Channel,
        change: Change<'_>,
    ) -> bool {
        let onset = change.case.evidence.since;
        dependency.cases.iter().any(|case| {
            // Data that always moves must not account for every later change of its callers.
            let is_relevant =
                case.demotion != Some(Demotion::Volatile) || case.signal == change.case.signal;
            let tolerance = change.tolerance.max(self.get_detection_delay(&dependency.id, case));
            let since = onset - self.settings.cycle * IN_USE_CYCLES;
            let operation = case.evidence.operation.as_deref().filter(|_| case.region.is_none());
            case.material
                && case.is_about_replies()
                && is_relevant
                && case.evidence.since - onset <= tolerance
                && case.sole_caller.as_ref().is_none_or(|caller| *caller == channel.id.source)
                && operation.is_none_or(|name| channel.has_operation_since(name, since))
        })
    }

    /// Whether a restriction or an announced change of `dependency` came before `change`.
    fn is_disrupted(&self, dependency: &Agent, channel: &Channel, change: Change<'_>) -> bool {
        let onset = change.case.evidence.since;
        let isolated_at = dependency.isolation.as_ref().map(|isolation| isolation.at);
        let mut severed_at = isolated_at.into_iter().chain(dependency.pruned_at);
        let is_slowed = self.policy.restricted.contains_key(&dependency.id)
            && !dependency.is_severed()
            && !dependency.has_changed();
        channel.hold.is_some()
            || is_slowed
            || severed_at.any(|at| at - onset <= change.tolerance)
            || dependency.was_to_change_at(onset)
    }

    pub(super) fn has_restricted_callee(&self, id: &AgentId) -> bool {
        self.list_channels_in_use(id, self.now).any(|channel| {
            channel.hold.is_some() || self.policy.restricted.contains_key(&channel.id.target)
        })
    }

    fn list_channels_in_use<'a>(
        &'a self,
        caller: &'a AgentId,
        at: Timestamp,
    ) -> impl Iterator<Item = &'a Channel> {
        let callees = self.callees.get(caller).into_iter().flatten();
        let channels = callees.filter(move |target| *target != caller).map(|target| {
            &self.channels[&ChannelId { source: caller.clone(), target: target.clone() }]
        });
        let window = self.settings.cycle * IN_USE_CYCLES;
        channels
            .filter(move |channel| channel.used_at.is_some_and(|used_at| at - used_at <= window))
    }
}
