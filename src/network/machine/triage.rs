//! Acknowledging and silencing alerts. Neither changes an agent's trust or what it may send.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::{Key, Network, Topic};
use crate::network::agent::Agent;
use crate::network::{Acknowledgement, Action, AgentId, Command, CommandError, EventKind, Silence};

impl Network {
    pub(super) fn triage(&mut self, command: &Command, ids: &[u64]) -> Result<(), CommandError> {
        let topics = self.topics(&command.action, ids)?;
        let reason = command.reason.as_deref().unwrap_or_default().trim();
        if matches!(command.action, Action::SilenceAlert { .. }) && reason.is_empty() {
            return Err(CommandError::NoReason);
        }
        if matches!(command.action, Action::ConfirmAlert { .. } | Action::DismissAlert { .. }) {
            return self.apply_verdict(command, topics);
        }
        self.record_triage(command, &topics);
        for (topic, &id) in topics.into_iter().zip(ids) {
            let (by, at) = (command.by.clone(), self.now);
            match command.action {
                Action::SilenceAlert { seconds, .. } => {
                    let ((agent_id, signal), reason) = (topic.clone(), reason.into());
                    let until = at + Duration::from_secs(seconds);
                    self.set_silence(
                        topic,
                        Some(Silence { id, agent_id, signal, by, reason, at, until }),
                    );
                }
                Action::EndSilence { .. } => self.set_silence(topic, None),
                _ => {
                    let alert = self.firing.get_mut(&topic).expect("it was just found");
                    alert.acknowledged = Some(Acknowledgement { by, at });
                    self.unsaved.insert(Key::Alert(topic.0, topic.1));
                }
            }
        }
        Ok(())
    }

    /// Adds the audit entry of a `command` on the alerts of `topics`.
    pub(super) fn record_triage(&mut self, command: &Command, topics: &[Topic]) {
        let agents = BTreeSet::from_iter(topics.iter().filter_map(|(agent, _)| agent.clone()));
        let deed = match topics {
            [topic] => format!("{} ({})", command.action, name(topic)),
            _ => command.action.to_string(),
        };
        self.events.push(command.event_saying(self.now, Vec::from_iter(agents), &deed));
    }

    /// A silence goes by its own id, or by that of an alert that it covers.
    fn topics(&self, action: &Action, ids: &[u64]) -> Result<Vec<Topic>, CommandError> {
        let ends_silence = matches!(action, Action::EndSilence { .. });
        let alerts = self.firing.iter().filter(|(_, alert)| alert.silenced || !ends_silence);
        let silences = self.silences.iter().filter(|_| ends_silence);
        let known: HashMap<u64, &Topic> = (alerts.map(|(topic, alert)| (alert.id, topic)))
            .chain(silences.map(|(topic, silence)| (silence.id, topic)))
            .collect();
        let unknown =
            if ends_silence { CommandError::UnknownSilence } else { CommandError::UnknownAlert };
        ids.iter()
            .map(|id| known.get(id).map(|topic| Topic::clone(topic)).ok_or(unknown(*id)))
            .collect()
    }

    fn set_silence(&mut self, topic: Topic, silence: Option<Silence>) {
        if let Some(alert) = self.firing.get_mut(&topic) {
            alert.silenced = silence.is_some();
            if alert.paged < Some(alert.severity) {
                self.paging.insert(topic.clone());
            }
            self.unsaved.insert(Key::Alert(topic.0.clone(), topic.1));
        }
        self.unsaved.insert(Key::Silence(topic.0.clone(), topic.1));
        match silence {
            Some(silence) => self.silences.insert(topic, silence),
            None => self.silences.remove(&topic),
        };
    }

    pub(super) fn expire_silences(&mut self) {
        let over = self.silences.iter().filter(|(_, silence)| silence.until <= self.now);
        for (topic, silence_id) in Vec::from_iter(over.map(|(topic, own)| (topic.clone(), own.id)))
        {
            let still = if self.firing.contains_key(&topic) { ", and it is firing" } else { "" };
            let summary = format!("the silence on {} has run out{still}", name(&topic));
            let kind = EventKind::SilenceExpired { silence_id, signal: topic.1 };
            self.emit(Vec::from_iter(topic.0.clone()), summary, kind);
            self.set_silence(topic, None);
        }
    }

    /// Whether someone owns every alert on an agent's drift. It then no longer stresses the network.
    pub(super) fn is_in_hand(&self, agent: &Agent) -> bool {
        let mut corroborated =
            self.alerts_on(&agent.id).filter(|alert| alert.corroborated_by.is_some());
        corroborated.all(|alert| alert.acknowledged.is_some())
    }
}

fn name((subject, signal): &Topic) -> String {
    format!("{signal} of {}", subject.as_ref().map_or("the network", AgentId::as_str))
}
