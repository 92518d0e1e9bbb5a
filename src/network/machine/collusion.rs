//! Two agents that changed in the same way at the same time (NERVE section 3.3). Timing cannot
//! tell collusion from a common cause, so they are only candidates, and the alert costs no trust.
//! Both changes must be corroborated, or every market move would name a pair.

use super::Network;
use crate::network::{AgentId, Case, Severity, Signal, Timestamp};

/// One change may be this many times the size of the other.
const SIZE_FACTOR: f64 = 2.0;

impl Network {
    pub(super) fn look_for_partner(&mut self, id: &AgentId, case: &Case) {
        let threshold = self.settings.thresholds.collusion_correlation;
        let on_its_own =
            |id: &AgentId| !self.agents[id].expects_change() && self.affected_by(id).is_none();
        let mut partners = self.firing.keys().filter_map(|(other, signal)| {
            let other = other.as_ref().filter(|other| *other != id && *signal == case.signal)?;
            let theirs =
                self.agents[other].cases.iter().find(|theirs| theirs.signal == case.signal)?;
            let correlation =
                correlation(self.now, case, theirs).filter(|found| *found >= threshold)?;
            on_its_own(other).then_some((other, theirs.is_drift(), correlation))
        });
        // More than two at once points to something that they share.
        let (Some((other, true, correlation)), None) = (partners.next(), partners.next()) else {
            return;
        };
        let is_paired =
            |id: &AgentId| self.firing.contains_key(&(Some(id.clone()), Signal::Collusion));
        if !on_its_own(id) || is_paired(id) || is_paired(other) {
            return;
        }
        let summary = format!(
            "a collusion candidate with {other}, or they have a common cause: both changed at about the same time \
             (correlation {correlation:.2}), and its {}",
            case.sentence()
        );
        let other = other.clone();
        self.raise(Some(id), Signal::Collusion, Severity::Warning, summary).involved =
            vec![other.clone()];
        self.announce(Some(id), Signal::Collusion, vec![id.clone(), other]);
    }

    /// A pair is no longer a candidate once either of them has stopped drifting.
    pub(super) fn review_partnership(&mut self, id: &AgentId) {
        let Some(alert) = self.get_alert(id, Signal::Collusion) else { return };
        let has_case =
            |id| self.agents.get(id).is_some_and(|agent| agent.cases.iter().any(Case::is_drift));
        if !(has_case(id) && alert.involved.iter().all(has_case)) {
            self.resolve(Some(id), Signal::Collusion);
        }
    }
}

/// Of two steps from "as before" to "changed", over twice the time since the earlier. None unless
/// they go the same way by about as much.
fn correlation(now: Timestamp, one: &Case, other: &Case) -> Option<f64> {
    let [size, other_size] = [one, other].map(|case| case.evidence.change());
    let ages = [one, other].map(|case| (now - case.evidence.since).as_secs_f64());
    let (younger, older) = (ages[0].min(ages[1]), ages[0].max(ages[1]));
    let alike = (SIZE_FACTOR.recip()..=SIZE_FACTOR).contains(&(size / other_size));
    alike.then(|| (younger / (2.0 * older - younger)).sqrt())
}
