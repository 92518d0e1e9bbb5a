//! The second stage of detection. Passive statistics show that replies changed, and this decides
//! whether independent evidence shows that the agent did.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Network;
use crate::network::agent::Agent;
use crate::network::{
    AgentId, Alert, Behavior, Case, Corroboration, Demotion, EventKind, RoundOutcome, Signal,
    Tally, Timestamp,
};

/// A declaration counts if it changed within at least this many cycles of a case's onset.
const ONSET_WINDOW_CYCLES: u32 = 10;
/// A feature warns again after this many exchanges with no case on it.
const WARNING_EXPIRY_EXCHANGES: u64 = 1000;
const MAX_MODELS: usize = 16;

/// What the network has learned about one agent apart from its observers' cases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::network) struct CorroborationState {
    /// The signals whose firing alerts an operator has confirmed.
    pub(in crate::network) confirmed: BTreeSet<Signal>,
    pub(super) dismissals: Vec<Dismissal>,
    warnings: Vec<IssuedWarning>,
    /// The exchanges that observers have voted on.
    pub(super) exchange_count: u64,
    /// The models that have been reported for it, oldest first.
    models: Vec<String>,
    model_change: Option<ModelChange>,
}

/// One signal of one operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FeatureKey {
    pub(super) signal: Signal,
    pub(super) operation: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dismissal {
    pub(super) feature: FeatureKey,
    pub(super) at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct IssuedWarning {
    feature: FeatureKey,
    alert_id: u64,
    /// The agent's `exchange_count` when the feature last had a case.
    last_exchange: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct ModelChange {
    at: Timestamp,
    ingested: bool,
}

impl FeatureKey {
    fn matches(&self, case: &Case) -> bool {
        self.signal == case.signal && self.operation == case.evidence.operation
    }
}

impl CorroborationState {
    /// Keeps only the dismissals and the present model, for an agent that is restored or relearned.
    pub(super) fn reset(&mut self) {
        (self.confirmed, self.warnings, self.model_change) = Default::default();
        self.models.drain(..self.models.len().saturating_sub(1));
    }

    /// Remembers that alert `alert_id` has a case, so that the feature warns only once.
    pub(super) fn record_warning(&mut self, case: &Case, alert_id: u64) {
        let last_exchange = self.exchange_count;
        self.warnings
            .retain(|warning| last_exchange - warning.last_exchange <= WARNING_EXPIRY_EXCHANGES);
        match self.warnings.iter_mut().find(|warning| warning.feature.matches(case)) {
            Some(warning) => warning.last_exchange = last_exchange,
            // Each change in structure is a different one, and not a new level of the last.
            None if case.is_concern()
                && case.signal.is_content()
                && !matches!(case.signal, Signal::Structure | Signal::Canary) =>
            {
                let feature =
                    FeatureKey { signal: case.signal, operation: case.evidence.operation.clone() };
                self.warnings.push(IssuedWarning { feature, alert_id, last_exchange });
            }
            None => {}
        }
    }

    fn has_warned(&self, case: &Case, alert: Option<&Alert>) -> bool {
        self.warnings.iter().any(|warning| {
            warning.feature.matches(case)
                && self.exchange_count - warning.last_exchange <= WARNING_EXPIRY_EXCHANGES
                && alert.is_none_or(|alert| alert.id != warning.alert_id)
        })
    }
}

impl Agent {
    /// Whether its observers hold changes in content, and an operator has dismissed them all.
    pub(super) fn has_only_dismissed_cases(&self) -> bool {
        let cases = self.assessments.values().flat_map(|assessment| &assessment.cases);
        let mut changes = cases.filter(|case| case.material && case.signal.is_content()).peekable();
        let dismissals = &self.corroboration.dismissals;
        changes.peek().is_some()
            && changes.all(|case| dismissals.iter().any(|known| known.feature.matches(case)))
    }
}

impl Network {
    /// Returns an observer's `case` with `corroborated_by` and `demotion` set, or None if it is the
    /// very case that an operator dismissed.
    pub(super) fn classify_case(&self, agent: &Agent, case: &Case) -> Option<Case> {
        let state = &agent.corroboration;
        let mut case = Case { corroborated_by: None, demotion: None, ..case.clone() };
        let dismissal = state.dismissals.iter().find(|dismissal| dismissal.feature.matches(&case));
        if let Some(dismissal) = dismissal.filter(|_| !state.confirmed.contains(&case.signal)) {
            case.demotion = Some(Demotion::Dismissed);
            return (case.evidence.since > dismissal.at).then_some(case);
        }
        let (alert, behavior) =
            (self.get_alert(&agent.id, case.signal), self.get_behavior(agent, &case));
        case.demotion = if alert.is_some_and(|alert| is_cleared_by_round(alert, &case)) {
            Some(Demotion::RoundPassed)
        } else if case.volatile && behavior == Behavior::Dynamic {
            Some(Demotion::Volatile)
        } else if case.provisional && behavior == Behavior::Dynamic {
            Some(Demotion::Provisional)
        } else {
            state.has_warned(&case, alert).then_some(Demotion::Repeated)
        };
        case.demotion = case.demotion.filter(|_| case.is_unexplained());
        case.corroborated_by = self.find_corroboration(agent, &case, behavior);
        Some(case)
    }

    /// A case on a caller names its callee's operation, which its own declarations are not about.
    fn get_behavior(&self, agent: &Agent, case: &Case) -> Behavior {
        let operation = case.evidence.operation.as_deref();
        self.settings.behaviors.resolve(&agent.id, operation.filter(|_| case.is_about_replies()))
    }

    fn find_corroboration(
        &self,
        agent: &Agent,
        case: &Case,
        behavior: Behavior,
    ) -> Option<Corroboration> {
        if agent.corroboration.confirmed.contains(&case.signal) {
            return Some(Corroboration::Operator);
        }
        // Whoever holds an ingest token must not be able to restrict gateway traffic.
        if case.ingested && agent.is_relayed() {
            return None;
        }
        let is_from_replies = case.is_about_replies() && !case.uncovered;
        if is_from_replies && case.is_unexplained() && agent.has_failed_canaries(case.ingested) {
            return Some(Corroboration::Canaries);
        }
        if is_from_replies && agent.canaries.has_diverged() {
            return Some(Corroboration::Replica);
        }
        if !case.is_confirmed() || !case.is_unexplained() {
            return None;
        }
        if is_from_replies && self.is_in_lost_region(&agent.id, case) {
            return Some(Corroboration::Probe);
        }
        // The rest relies on live traffic, which one caller can shape by itself.
        if case.sole_caller.is_some() {
            return None;
        }
        let is_volatile = case.demotion == Some(Demotion::Volatile);
        if case.signal.is_content() && !is_volatile && self.has_changed_declaration(agent, case) {
            return Some(Corroboration::Declaration);
        }
        let is_eligible = case.signal.is_content() || case.signal == Signal::Cascade;
        let is_cleared = case.demotion == Some(Demotion::RoundPassed);
        (is_eligible && behavior == Behavior::Stationary && !is_cleared)
            .then_some(Corroboration::Stationary)
    }

    fn is_in_lost_region(&self, id: &AgentId, case: &Case) -> bool {
        let surface = self.current_surface(id).zip(case.region.as_ref());
        surface.is_some_and(|(surface, region)| surface.lost.contains(region))
    }

    /// How long the passive test took to find `case`, which is also how rough its onset is.
    pub(super) fn get_detection_delay(&self, id: &AgentId, case: &Case) -> Duration {
        let opened_at = self.get_alert(id, case.signal).map_or(self.now, |alert| alert.opened_at);
        opened_at - case.evidence.since
    }

    fn has_changed_declaration(&self, agent: &Agent, case: &Case) -> bool {
        let window = (self.get_detection_delay(&agent.id, case) * 2)
            .max(self.settings.cycle * ONSET_WINDOW_CYCLES);
        let operation = case.evidence.operation.as_deref().filter(|_| case.is_about_replies());
        let definitions = self.definitions.get(&agent.id).into_iter();
        let model_change =
            agent.corroboration.model_change.filter(|change| case.ingested || !change.ingested);
        definitions
            .flat_map(|definitions| definitions.list_change_times(operation))
            .chain(model_change.map(|change| change.at))
            .any(|at| at - case.evidence.since <= window && case.evidence.since - at <= window)
    }

    /// A model that was never reported for this agent before is a change of its declaration.
    pub(super) fn record_models(&mut self, id: &AgentId, tally: &Tally) {
        for model in &tally.models {
            if self.agents[id].corroboration.models.iter().any(|known| **known == **model) {
                continue;
            }
            let at = self.now;
            let agent = self.agent_mut(id);
            let is_announced = agent.expects_change();
            let state = &mut agent.corroboration;
            let previous = state.models.last().cloned();
            state.models.push(model.to_string());
            state.models.drain(..state.models.len().saturating_sub(MAX_MODELS));
            let Some(previous) = previous else { continue };
            // Only ingested traffic names a model.
            state.model_change = (!is_announced).then_some(ModelChange { at, ingested: true });
            let summary = format!("{id}: its model changed from \"{previous}\" to \"{model}\"");
            let kind =
                EventKind::ModelChange { agent_id: id.clone(), model: model.to_string(), previous };
            self.emit(vec![id.clone()], summary, kind);
        }
    }

    /// What would settle an uncorroborated `case`, whose alert is `alert_id`.
    pub(super) fn format_next_step(
        &self,
        agent: &Agent,
        case: &Case,
        alert_id: u64,
    ) -> Option<String> {
        if !case.signal.is_content() || case.is_drift() || !case.is_unexplained() {
            return None;
        }
        let decide =
            format!("`nerve alert confirm {alert_id}` or `nerve alert dismiss {alert_id}`");
        let declared = self.settings.agents.get(&agent.id).map(|declared| &declared.canaries);
        let operation = case.evidence.operation.as_deref();
        Some(match declared.filter(|canaries| canaries.includes(operation)) {
            _ if case.signal == Signal::Canary && !case.is_confirmed() => {
                "a second failed round would corroborate it".into()
            }
            _ if case.ingested && agent.is_relayed() => {
                format!("ingested traffic cannot restrict gateway traffic; settle it with {decide}")
            }
            _ if !case.is_about_replies() || case.demotion == Some(Demotion::RoundPassed) => {
                format!("it keeps its trust unless you settle it with {decide}")
            }
            Some(_) => match self.get_canary_obstacle(agent) {
                Some(obstacle) => {
                    format!("canaries cannot run: {obstacle}; settle it with {decide}")
                }
                None => format!("two failed canary rounds would corroborate it, or use {decide}"),
            },
            None => format!(
                "it keeps its trust until this is corroborated: set `canaries` or `behavior` under \
                 [agents.{}], or use {decide}",
                agent.id
            ),
        })
    }
}

/// Whether a round that began after `alert` opened has passed on the operation of `case`.
fn is_cleared_by_round(alert: &Alert, case: &Case) -> bool {
    alert.canary_round.as_ref().is_some_and(|round| {
        // Without a named operation, `evidence.operation` holds the region.
        let operation = case.evidence.operation.as_ref().filter(|_| !round.operations.is_empty());
        round.outcome == RoundOutcome::Passed
            && round.started_at >= case.evidence.since
            && (case.ingested || !round.ingested)
            && operation.is_none_or(|name| round.operations.contains(name))
    })
}
