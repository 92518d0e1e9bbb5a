//! Alerts with a shared cause, folded into one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Network;
use crate::network::{AgentId, Alert, AlertGroup, Signal, Silence};

const OTHERS_SHOWN: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    Agent(&'a AgentId),
    Network(Signal),
}

impl Network {
    /// Those that are firing. Silenced alerts fold apart from the others.
    pub fn alert_groups(&self) -> Vec<AlertGroup> {
        self.by_cause().map(|(key, alerts)| self.fold(key, &alerts)).collect()
    }

    /// The members of one group, each alone.
    pub fn alerts_in(&self, group: &str) -> Vec<AlertGroup> {
        let members = self.by_cause().find(|(key, _)| key == group).map(|(_, alerts)| alerts);
        members.into_iter().flatten().map(|alert| self.alone(alert)).collect()
    }

    /// Newest first.
    pub fn resolved_alerts(&self) -> impl Iterator<Item = AlertGroup> {
        self.ledger.resolved.iter().map(|alert| self.alone(alert))
    }

    /// The silences that cover no firing alert.
    pub fn idle_silences(&self) -> impl Iterator<Item = &Silence> {
        let idle = self.silences.iter().filter(|(topic, _)| !self.firing.contains_key(topic));
        idle.map(|(_, silence)| silence)
    }

    pub(super) fn alone(&self, alert: &Alert) -> AlertGroup {
        self.fold(format!("alert/{}", alert.id), &[alert])
    }

    /// Each group's key, and its alerts with the lead first.
    fn by_cause(&self) -> impl Iterator<Item = (String, Vec<&Alert>)> {
        let pairs = self.firing.values().filter(|alert| alert.signal == Signal::Collusion);
        let partners: HashMap<&AgentId, &AgentId> =
            pairs.filter_map(|alert| alert.involved.first().zip(alert.agent_id.as_ref())).collect();
        let shift = self.firing.get(&(None, Signal::Shift));
        let mut groups: BTreeMap<_, Vec<&Alert>> = BTreeMap::new();
        let mut roots = HashMap::new();
        for alert in self.firing.values() {
            let root = alert
                .agent_id
                .as_ref()
                .map(|id| *roots.entry(id).or_insert_with(|| self.affected_by(id).unwrap_or(id)));
            let cause = match root {
                None => Cause::Network(alert.signal),
                Some(id) if shift.is_some_and(|own| own.involved.binary_search(id).is_ok()) => {
                    Cause::Network(Signal::Shift)
                }
                Some(id) => Cause::Agent(partners.get(id).unwrap_or(&id)),
            };
            groups.entry((cause, alert.silenced)).or_default().push(alert);
        }
        groups.into_iter().map(|((cause, silenced), mut alerts)| {
            let (name, own) = match cause {
                Cause::Agent(id) => (format!("agent/{id}"), Some(id)),
                Cause::Network(signal) => (format!("network/{signal}"), None),
            };
            alerts.sort_by_key(|alert| {
                (alert.agent_id.as_ref() != own, !self.is_pair(alert), Reverse(weight(alert)))
            });
            (format!("{}/{name}", if silenced { "silenced" } else { "firing" }), alerts)
        })
    }

    /// Whether it names two agents of which neither accounts for the other.
    fn is_pair(&self, alert: &Alert) -> bool {
        alert.signal == Signal::Collusion
            && alert.involved.iter().all(|id| self.affected_by(id).is_none())
    }

    fn fold(&self, key: String, alerts: &[&Alert]) -> AlertGroup {
        let (lead, all) = (alerts[0], || alerts.iter());
        let owner =
            lead.acknowledged.as_ref().filter(|_| all().all(|own| own.acknowledged.is_some()));
        let silence = self.silences.get(&(lead.agent_id.clone(), lead.signal));
        AlertGroup {
            key,
            lead: lead.clone(),
            others: all().skip(1).take(OTHERS_SHOWN).map(|alert| Alert::clone(alert)).collect(),
            ids: all().map(|alert| alert.id).collect(),
            subjects: Vec::from_iter(BTreeSet::from_iter(
                all().filter_map(|own| own.agent_id.clone()),
            )),
            severity: all().fold(lead.severity, |worst, alert| worst.max(alert.severity)),
            count: all().map(|alert| alert.count).sum(),
            opened_at: all().fold(lead.opened_at, |first, alert| first.min(alert.opened_at)),
            owner: owner.map(|own| own.by.clone()),
            silence: silence.filter(|_| lead.resolved_at.is_none()).cloned(),
        }
    }
}

/// How much an alert tells. An agent's own evidence says more than the isolation that follows.
pub(super) fn weight(alert: &Alert) -> impl Ord + use<> {
    let follows = matches!(alert.signal, Signal::Pruned | Signal::Homeostasis);
    (alert.severity, !follows, alert.agent_id.is_some(), Reverse(alert.id))
}
