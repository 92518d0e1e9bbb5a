//! From the observers' reports of a canary round to its event, and to the alerts that waited for it.

use std::collections::BTreeMap;

use super::{Key, Network};
use crate::network::{AgentId, CanaryRound, EventKind, RoundOutcome, Signal, Timestamp};

impl Network {
    /// Takes in a round once two observers have reported it. If they differ, it is no evidence.
    /// Returns whether there was a new one.
    pub(super) fn review_round(&mut self, id: &AgentId) -> bool {
        let agent = &self.agents[id];
        let mut by_start: BTreeMap<(Timestamp, u32), Vec<&CanaryRound>> = BTreeMap::new();
        for report in
            agent.assessments.values().filter_map(|assessment| assessment.canary_round.as_ref())
        {
            by_start
                .entry((report.round.started_at, report.round.number))
                .or_default()
                .push(&report.round);
        }
        let Some(reports) = by_start.into_values().rfind(|reports| reports.len() >= 2) else {
            return false;
        };
        let count_alike = |round: &CanaryRound| {
            reports.iter().filter(|other| other.outcome == round.outcome).count()
        };
        let round = match reports.iter().find(|round| count_alike(round) >= 2) {
            Some(round) => CanaryRound::clone(round),
            None => CanaryRound {
                outcome: RoundOutcome::Inconclusive,
                failure: None,
                ..reports[0].clone()
            },
        };
        let known = agent.canaries.last_round.as_ref();
        if known.is_some_and(|known| {
            (known.started_at, known.number) == (round.started_at, round.number)
        }) {
            return false;
        }
        self.record_round(id, round);
        true
    }

    fn record_round(&mut self, id: &AgentId, round: CanaryRound) {
        let waiting = self.case_alerts_on(id).filter(|alert| {
            alert.signal.is_content()
                && alert.signal != Signal::Bloat
                && alert.opened_at <= round.started_at
        });
        let signals = Vec::from_iter(waiting.map(|alert| alert.signal));
        let schedule = &mut self.agent_mut(id).canaries;
        schedule.unfailed_streak = match round.outcome {
            RoundOutcome::Failed => 0,
            _ if signals.is_empty() => 0,
            _ => schedule.unfailed_streak + 1,
        };
        schedule.last_round = Some(round.clone());
        for signal in &signals {
            let alert = self.firing.get_mut(&(Some(id.clone()), *signal)).expect("it is firing");
            alert.canary_round = Some(round.clone());
            self.unsaved.insert(Key::Alert(Some(id.clone()), *signal));
        }
        let summary = format!("{id}: {}", round.format_summary());
        let kind =
            EventKind::CanaryRound { agent_id: id.clone(), round, has_alert: !signals.is_empty() };
        self.emit(vec![id.clone()], summary, kind);
    }
}
