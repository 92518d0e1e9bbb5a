//! From the observers' cases to alerts. A case counts once two observers hold it.

use std::cmp::Reverse;

use super::Network;
use crate::network::{AgentId, Case, Demotion, Severity, Signal};

const SAMPLES_KEPT: usize = 8;

impl Network {
    /// An alert is announced when it opens and each time that it reaches a new height or a passed
    /// round lowers it, never for a mere repeat. It resolves when no observer has the case any more.
    pub(super) fn review_cases(&mut self, id: &AgentId) {
        let (mut agreed, mut held) = (Vec::new(), Vec::new());
        let agent = &self.agents[id];
        let rank = |case: &Case| (case.severity(), case.alarms);
        for signal in Signal::OBSERVED {
            let gravest = agent.assessments.values().filter_map(|assessment| {
                let cases = assessment.cases.iter();
                cases
                    .filter(|case| case.signal == signal && case.is_reported())
                    .filter_map(|case| self.classify_case(agent, case))
                    .max_by_key(rank)
            });
            let mut gravest = Vec::from_iter(gravest);
            gravest.sort_by_key(|case| Reverse(rank(case)));
            held.extend(gravest.first().map(|_| signal));
            agreed.extend(gravest.into_iter().nth(1));
        }
        agreed.sort_by_key(|case| Reverse(case.severity()));
        let before = std::mem::replace(&mut self.agent_mut(id).cases, agreed.clone());
        let firing = self.case_alerts_on(id).map(|alert| alert.signal);
        for signal in firing.filter(|signal| !held.contains(signal)).collect::<Vec<_>>() {
            self.resolve(Some(id), signal);
        }
        for case in agreed {
            // The sooner after a change, the more it says that another came at the same time.
            let is_new = before.iter().all(|old| old.signal != case.signal || !old.is_drift());
            let was_agreed = before.iter().any(|old| old.signal == case.signal);
            self.alert_on(id, &case, was_agreed);
            if is_new && case.is_drift() && case.signal != Signal::Canary {
                self.look_for_partner(id, &case);
            }
        }
        self.review_partnership(id);
    }

    /// `was_agreed` is whether two observers already held a case on this signal.
    fn alert_on(&mut self, id: &AgentId, case: &Case, was_agreed: bool) {
        let firing = |signal| self.severity_of(id, signal);
        let (signal, before) = (case.signal, firing(case.signal));
        let planned = self.agents[id].expects_change();
        let severity = if planned { Severity::Notice } else { case.severity() };
        // One slight change, such as a new build string, moves several signals at once. A notice
        // that was left out for that stays out when the other alert resolves.
        let is_echo = || {
            Signal::OBSERVED.into_iter().any(|other| other.is_content() && firing(other).is_some())
        };
        let is_minor =
            severity == Severity::Notice && signal.is_content() && (was_agreed || is_echo());
        // With one callee cut off, the others get more of its calls.
        let is_our_doing = signal == Signal::Callees && self.has_restricted_callee(id);
        if before.is_none() && (is_minor || is_our_doing) {
            return;
        }
        // Only evidence lowers a severity. Critical means corroborated, so that ends with it.
        let floor = match case.demotion {
            Some(Demotion::RoundPassed | Demotion::Dismissed) => Severity::Notice,
            _ => before.map_or(severity, |before| before.min(Severity::Warning)),
        };
        let severity = severity.max(floor);
        let summary = case.sentence() + if planned { "; a change was expected" } else { "" };
        let agent = &self.agents[id];
        let mut samples = agent.assessments.values().flat_map(|own| &own.samples);
        let sample = samples.find(|sample| case.concerns(id, sample)).cloned();
        let failed_round = agent.canaries.last_round.clone().filter(|_| signal == Signal::Canary);
        let alert_id = self.raise(Some(id), signal, severity, summary).id;
        let next_step = self.format_next_step(&self.agents[id], case, alert_id);
        self.agent_mut(id).corroboration.record_warning(case, alert_id);

        let alert = self.firing.get_mut(&(Some(id.clone()), signal)).expect("it was just raised");
        let is_wanted =
            |sample: &_| alert.samples.len() < SAMPLES_KEPT && !alert.samples.contains(sample);
        let sample = sample.filter(is_wanted);
        alert.samples.extend(sample);
        (alert.count, alert.evidence) = (case.alarms, Some(case.evidence.clone()));
        alert.corroborated_by = case.corroborated_by;
        alert.next_step = next_step.filter(|_| !planned);
        alert.canary_round = failed_round.or(alert.canary_round.take());
        let is_cleared = before > Some(severity) && case.demotion == Some(Demotion::RoundPassed);
        if before < Some(severity) || is_cleared {
            self.announce(Some(id), signal, vec![id.clone()]);
        }
        if signal.is_content() && !planned {
            self.call_for_probe(id, case);
            self.corroborate_loss(id, case);
        }
    }
}
