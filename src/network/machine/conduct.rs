//! What comes of the things that the gateway found in messages: alerts, audit events and penalties.

use std::time::Duration;

use super::Network;
use crate::network::channel::Channel;
use crate::network::gate::refusal::{
    CASCADE_CHECKPOINT, CONTEXT_PROHIBITED, CONTEXT_TOO_LARGE, CONTEXT_UNSUMMARISED,
};
use crate::network::{
    AgentId, ChannelId, Cleared, Conduct, Direction, EventKind, HomeostasisState, Severity, Signal,
    Tally, Timestamp, counts,
};

/// An alert on conduct stays for this many cycles after the last such message.
const ALERT_CYCLES: u32 = 60;
/// A channel says for this long that push notifications bypass it.
const BYPASS_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

impl Channel {
    pub(super) fn is_bypassed(&self, now: Timestamp) -> bool {
        self.bypassed_at.is_some_and(|at| now - at < BYPASS_LIFETIME)
    }
}

impl Network {
    pub(super) fn check_conduct(&mut self, id: &ChannelId, tally: &Tally) {
        if tally.cascade_depth > 0 && tally.cascade_depth > self.policy.rules(id).max_depth {
            self.count_cascade(&id.source);
        }
        for (direction, conduct) in &tally.conduct {
            self.judge(id, *direction, conduct);
            self.archive(id, *direction, conduct);
        }
        if !tally.would_refuse.is_empty() {
            let what = format!("enforcing would have refused {}", counts(&tally.would_refuse));
            let kind = EventKind::WouldRefuse {
                channel_id: id.clone(),
                counts: tally.would_refuse.clone(),
            };
            self.emit_on(id, what, kind);
        }
        if tally.bypassed {
            let channel = self.channels.get_mut(id).expect("traffic has made it");
            let is_news = !channel.is_bypassed(self.now);
            channel.bypassed_at = Some(self.now);
            if is_news {
                let what = "push notifications bypass the gateway; list the webhook in `webhooks`";
                self.emit_on(id, what, EventKind::PushBypass { channel_id: id.clone() });
            }
        }
    }

    fn judge(&mut self, id: &ChannelId, direction: Direction, conduct: &Conduct) {
        let (sender, receiver) = (direction.sender(id), direction.receiver(id));
        if conduct.refusals.contains(CASCADE_CHECKPOINT) {
            self.count_cascade(sender);
        }
        // A refusal under rules that nerve has tightened is no fault of the sender's.
        let health = self.get_enforced_health();
        let breaches = [
            (
                CONTEXT_PROHIBITED,
                health != HomeostasisState::Critical,
                "a type of context that the channel forbids",
            ),
            (
                CONTEXT_TOO_LARGE,
                health == HomeostasisState::Stable,
                "more context than the channel allows",
            ),
            (CONTEXT_UNSUMMARISED, true, "an earlier reply whole, where a summary is required"),
        ];
        for (code, is_own_rule, what) in breaches {
            if is_own_rule && conduct.refusals.contains(code) {
                self.punish_breach(sender, format!("it sent {receiver} {what}"));
            }
        }
        let limit = self.policy.rules(id).glymphatic_policy.excitotoxicity_threshold.get();
        if conduct.context_ratio > limit {
            self.agent_mut(sender).flooded_at = Some(self.now);
            let summary = format!(
                "it sent {receiver} {:.1} times as much context as payload; the limit is {limit}",
                conduct.context_ratio
            );
            self.warn(sender, Signal::Excitotoxicity, summary);
        }
    }

    fn archive(&mut self, id: &ChannelId, direction: Direction, conduct: &Conduct) {
        let sender = direction.sender(id);
        if !conduct.validated.is_empty() {
            let (channel_id, depths) = (id.clone(), conduct.validated.clone());
            let kind = EventKind::CascadeCheckpoint { channel_id, direction, depths };
            self.emit_on(id, format_args!("{sender} validated what it passed on"), kind);
        }
        if conduct.cleared != Cleared::default() {
            let (cleared, enforced) = (conduct.cleared.clone(), self.policy.enforces_rules(id));
            let what = format!(
                "{} context from {sender}; stale parts: {}, hops folded: {}",
                if enforced { "cleared" } else { "enforcing would have cleared" },
                cleared.stale_parts.len(),
                cleared.folded_hops.len()
            );
            let kind =
                EventKind::ContextCleared { channel_id: id.clone(), direction, cleared, enforced };
            self.emit_on(id, what, kind);
        }
    }

    /// A message that a channel forbids costs its sender trust, once in a cycle.
    fn punish_breach(&mut self, id: &AgentId, summary: String) {
        let (now, last) = (self.now, self.agents[id].broke_rule_at);
        if last.is_some_and(|last| now - last < self.settings.cycle) {
            return;
        }
        self.agent_mut(id).broke_rule_at = Some(now);
        self.warn(id, Signal::Rule, summary.clone());
        self.punish(id, &summary);
    }

    /// Only the first warning is announced, and the rest are counted.
    fn warn(&mut self, id: &AgentId, signal: Signal, summary: String) {
        let is_new = !self.firing.contains_key(&(Some(id.clone()), signal));
        let alert = self.raise(Some(id), signal, Severity::Warning, summary);
        alert.count = alert.count.saturating_add(u32::from(!is_new));
        if is_new {
            self.announce(Some(id), signal, vec![id.clone()]);
        }
    }

    pub(super) fn expire_breaches(&mut self) {
        let is_over = |(subject, signal): &&(Option<AgentId>, Signal)| {
            let last = match (subject, signal) {
                (Some(id), Signal::Rule) => self.agents[id].broke_rule_at,
                (Some(id), Signal::Excitotoxicity) => self.agents[id].flooded_at,
                _ => return false,
            };
            last.is_none_or(|at| self.now - at >= self.settings.cycle * ALERT_CYCLES)
        };
        for (subject, signal) in self.firing.keys().filter(is_over).cloned().collect::<Vec<_>>() {
            self.resolve(subject.as_ref(), signal);
        }
    }
}
