//! Raising, updating and resolving alerts.

use super::{Key, Network};
use crate::network::{AgentId, Alert, EventKind, Severity, Signal};

const RESOLVED_KEPT: usize = 100;

impl Network {
    /// Opens the alert for this subject and signal, or updates the one that is firing.
    pub(super) fn raise(
        &mut self,
        subject: Option<&AgentId>,
        signal: Signal,
        severity: Severity,
        summary: String,
    ) -> &mut Alert {
        self.unsaved.extend([Key::Alert(subject.cloned(), signal), Key::Ledger]);
        let alert = self.firing.entry((subject.cloned(), signal)).or_insert_with(|| {
            self.ledger.alerts_raised += 1;
            Alert {
                id: self.ledger.alerts_raised,
                signal,
                agent_id: subject.cloned(),
                involved: Vec::new(),
                severity,
                summary: String::new(),
                evidence: None,
                probe: None,
                corroborated_by: None,
                canary_round: None,
                next_step: None,
                count: 1,
                opened_at: self.now,
                resolved_at: None,
                samples: Vec::new(),
                acknowledged: None,
                silenced: self.silences.contains_key(&(subject.cloned(), signal)),
                paged: None,
            }
        });
        if alert.paged < Some(severity) {
            self.paging.insert((subject.cloned(), signal));
        }
        alert.acknowledged.take_if(|_| severity > alert.severity);
        (alert.severity, alert.summary) = (severity, summary);
        alert
    }

    /// Raises an alert on an agent, and tells of it if it is new or graver than it was.
    pub(super) fn escalate(
        &mut self,
        id: &AgentId,
        signal: Signal,
        severity: Severity,
        summary: String,
    ) {
        let before = self.severity_of(id, signal);
        self.raise(Some(id), signal, severity, summary);
        if before < Some(severity) {
            self.announce(Some(id), signal, vec![id.clone()]);
        }
    }

    pub(super) fn get_alert(&self, id: &AgentId, signal: Signal) -> Option<&Alert> {
        self.firing.get(&(Some(id.clone()), signal))
    }

    /// None if no such alert is firing.
    pub(super) fn severity_of(&self, id: &AgentId, signal: Signal) -> Option<Severity> {
        self.get_alert(id, signal).map(|alert| alert.severity)
    }

    pub(super) fn alerts_on(&self, id: &AgentId) -> impl Iterator<Item = &Alert> {
        let from_here = self.firing.range((Some(id.clone()), Signal::OBSERVED[0])..);
        from_here.map(|(_, alert)| alert).take_while(|alert| alert.agent_id.as_ref() == Some(id))
    }

    /// Those that an observer's case stands behind.
    pub(super) fn case_alerts_on(&self, id: &AgentId) -> impl Iterator<Item = &Alert> {
        self.alerts_on(id).filter(|alert| Signal::OBSERVED.contains(&alert.signal))
    }

    /// Tells of a firing alert, in an event that names `agents`. It is news, so nobody owns it yet.
    pub(super) fn announce(
        &mut self,
        subject: Option<&AgentId>,
        signal: Signal,
        agents: Vec<AgentId>,
    ) {
        let alert = self.firing.get_mut(&(subject.cloned(), signal)).expect("it was just raised");
        alert.acknowledged = None;
        self.paging.insert((subject.cloned(), signal));
        let prefix = subject.map(|id| format!("{id}: ")).unwrap_or_default();
        let summary = prefix + &alert.sentence();
        let Alert { id: alert_id, severity, evidence, silenced, corroborated_by, .. } =
            alert.clone();
        let kind = EventKind::ObserverAlert {
            alert_id,
            signal,
            severity,
            evidence,
            silenced,
            corroborated_by,
        };
        self.emit(agents, summary, kind);
    }

    pub(super) fn resolve(&mut self, subject: Option<&AgentId>, signal: Signal) {
        let Some(alert) = self.firing.remove(&(subject.cloned(), signal)) else { return };
        match subject {
            Some(id) => _ = self.agent_mut(id).corroboration.confirmed.remove(&signal),
            None => self.ledger.is_shift_confirmed &= signal != Signal::Shift,
        }
        let name = subject.map_or("the network", AgentId::as_str);
        let kind = EventKind::AlertResolved { alert_id: alert.id, signal };
        let agents = subject.cloned().into_iter().collect();
        self.emit(agents, format!("{name}: the {signal} alert has resolved"), kind);
        let alert = Alert { resolved_at: Some(self.now), ..alert };
        self.page(&alert);
        self.ledger.resolved.push_front(alert);
        self.ledger.resolved.truncate(RESOLVED_KEPT);
        self.unsaved.extend([Key::Alert(subject.cloned(), signal), Key::Resolved]);
    }
}
