//! An operator's verdict on an alert: `confirm` corroborates it, and `dismiss` marks its feature
//! as dynamic.

use std::collections::BTreeSet;

use super::corroboration::{Dismissal, FeatureKey};
use super::{Key, Network, Topic};
use crate::network::{Action, AgentId, Command, CommandError, Signal};

impl Network {
    /// Alerts among `topics` that take no such verdict are skipped, unless all are.
    pub(super) fn apply_verdict(
        &mut self,
        command: &Command,
        mut topics: Vec<Topic>,
    ) -> Result<(), CommandError> {
        let confirms = matches!(command.action, Action::ConfirmAlert { .. });
        let first_signal = topics.first().map(|(_, signal)| *signal);
        topics.retain(|(_, signal)| match confirms {
            true => signal.can_be_confirmed(),
            false => signal.can_be_dismissed(),
        });
        if let Some(signal) = first_signal.filter(|_| topics.is_empty()) {
            return Err(match confirms {
                true => CommandError::NotConfirmable(signal),
                false => CommandError::NotDismissible(signal),
            });
        }
        self.record_triage(command, &topics);
        self.policy_is_stale = true;
        let mut agents = BTreeSet::new();
        for topic in topics {
            agents.extend(match confirms {
                true => self.confirm_alert(topic),
                false => self.dismiss_alert(topic),
            });
        }
        agents.iter().for_each(|id| self.review_cases(id));
        Ok(())
    }

    /// Returns the agents whose cases must be classified again.
    fn confirm_alert(&mut self, topic: Topic) -> Vec<AgentId> {
        let Some(alert) = self.firing.get(&topic) else { return Vec::new() };
        let operation = alert.evidence.as_ref().and_then(|evidence| evidence.operation.clone());
        let (Some(id), signal) = topic else {
            self.ledger.is_shift_confirmed = true;
            return Vec::new();
        };
        let state = &mut self.agent_mut(&id).corroboration;
        state.confirmed.insert(signal);
        let feature = FeatureKey { signal, operation };
        state.dismissals.retain(|dismissal| dismissal.feature != feature);
        if signal == Signal::Definition {
            self.confirm_definition_change(&id);
        }
        vec![id]
    }

    /// Returns the agents whose cases must be classified again.
    fn dismiss_alert(&mut self, topic: Topic) -> Vec<AgentId> {
        let Some(alert) = self.firing.get(&topic) else { return Vec::new() };
        let operation = alert.evidence.as_ref().and_then(|evidence| evidence.operation.clone());
        let at = self.now;
        match &topic {
            (Some(id), Signal::Definition) => self.accept_definitions(id),
            (Some(_), Signal::Collusion) => {}
            (Some(id), signal) => {
                let dismissals = &mut self.agent_mut(id).corroboration.dismissals;
                let feature = FeatureKey { signal: *signal, operation };
                dismissals.retain(|dismissal| dismissal.feature != feature);
                dismissals.push(Dismissal { feature, at });
            }
            (None, _) => {
                self.ledger.shift_dismissed_at = Some(at);
                self.unsaved.insert(Key::Ledger);
            }
        }
        self.resolve(topic.0.as_ref(), topic.1);
        Vec::from_iter(topic.0)
    }
}
