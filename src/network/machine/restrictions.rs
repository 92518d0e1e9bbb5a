//! From the standing of agents to the policy, and from the policy to the state of each channel.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Key, Network};
use crate::network::agent::Agent;
use crate::network::definitions::first_few;
use crate::network::policy::Standing;
use crate::network::{EventKind, HomeostasisState, Policy};

impl Network {
    pub(super) fn revise_policy(&mut self) {
        self.prune();
        let restricted: HashMap<_, _> = (self.agents.values())
            .filter_map(|agent| Some((agent.id.clone(), self.standing(agent)?)))
            .collect();
        let is_slowed = |end| restricted.get(end) == Some(&Standing::Slowed);
        let usual_rates = (self.channels.values())
            .filter(|channel| channel.id.ends().into_iter().any(is_slowed))
            .map(|channel| (channel.id.clone(), channel.rate.usual(&self.settings)))
            .collect();
        self.policy = Arc::new(Policy {
            mode: self.settings.mode,
            agent_modes: (self.settings.agents.iter())
                .filter_map(|(id, declared)| Some((id.clone(), declared.mode?)))
                .collect(),
            health: self.get_enforced_health(),
            advisory: (restricted.keys())
                .filter(|id| self.agents[*id].ingested_loss > 0.0)
                .cloned()
                .collect(),
            holds: (self.channels.values())
                .filter_map(|channel| Some((channel.id.clone(), channel.hold?)))
                .collect(),
            restricted,
            usual_rates,
            channels: self.settings.channels.clone(),
            coverage: self.coverage(),
        });
        self.announce_channel_states();
    }

    fn standing(&self, agent: &Agent) -> Option<Standing> {
        let flagged_in_crisis = self.get_enforced_health() == HomeostasisState::Critical
            && !agent.advisory
            && self.is_at_fault(agent);
        if agent.isolation.is_some() {
            Some(Standing::Isolated)
        } else if agent.pruned_at.is_some() {
            Some(Standing::Pruned)
        } else if agent.trust < self.settings.trust.attenuation_threshold || flagged_in_crisis {
            Some(Standing::Slowed)
        } else {
            None
        }
    }

    fn announce_channel_states(&mut self) {
        let policy = self.policy.clone();
        let mut changes = Vec::new();
        for channel in self.channels.values_mut() {
            let state = policy.state(&channel.id);
            if state != channel.state {
                changes.push((channel.id.clone(), channel.state, state));
                channel.set_state(state);
            }
        }
        for (id, previous, state) in changes {
            let mut summary = format!("{} → {} is {}", id.source, id.target, state.word());
            if let Some(restriction) = policy.strongest(&id) {
                let is_advisory = self.channels[&id].advisory
                    || id.ends().into_iter().any(|end| policy.advisory.contains(end));
                let qualifier = match policy.enforces(&id, restriction) {
                    _ if is_advisory => " (advisory)",
                    true => "",
                    false => " (shadow mode)",
                };
                summary += &format!("{qualifier}: {}", restriction.reason());
            }
            let affected_tasks: Vec<_> = self.channels[&id].tasks.keys().cloned().collect();
            if state.blocks() && !affected_tasks.is_empty() {
                let names = first_few(affected_tasks.len(), affected_tasks.iter().cloned(), ", ");
                summary += &format!("; open tasks: {names}");
            }
            let kind = EventKind::PruningNotice {
                channel_id: id.clone(),
                state,
                previous,
                affected_tasks,
            };
            self.emit(id.ends().map(Clone::clone).into(), summary, kind);
            self.unsaved.insert(Key::Channel(id));
        }
    }
}
