//! One agent in full: the evidence on it, and what that comes to.

use std::cmp::Reverse;

use super::Network;
use super::groups::weight;
use super::surfaces::quoted;
use crate::network::agent::Agent;
use crate::network::{
    AgentId, AgentRow, AgentState, Alert, Assessment, CanaryExample, Case, Clue, Corroboration,
    Evidence, Profile, RoundOutcome, Series, Signal, Stance, SurfaceStatus, Timestamp, counted,
    rough_duration,
};

impl Network {
    /// `trust` is from the agent's history, which the network does not hold.
    pub fn profile(&self, now: Timestamp, id: &AgentId, mut trust: Series) -> Option<Profile> {
        let agent = self.agents.get(id)?;
        let row = self.row_of(now, agent);
        trust.record(agent.evaluated_at.or(agent.observed_at).unwrap_or(now), agent.trust.get());
        let measured = self.current_surface(id).map(|surface| self.surface_status(surface, now));
        let mut jaggedness = measured.map_or_else(
            || vec!["It has no signed surface, so a change in any of its work counts.".into()],
            |surface| jaggedness(now, agent, &surface),
        );
        let probe = self.alerts_on(id).find_map(|alert| alert.probe.as_ref());
        jaggedness
            .splice(1..1, probe.map(|probe| format!("Since the alert, {}.", probe.sentence())));
        Some(Profile {
            fingerprint: agent.fingerprint,
            observers: self.observers_of(id).into(),
            outlook: self.outlook(agent, &row),
            jaggedness,
            pruning_threshold: self.settings.trust.pruning_threshold,
            trust,
            evidence: agent.evidence.clone(),
            surface: self.surface_row(now, id),
            agent: row,
        })
    }

    /// Searches the firing alerts, and then the resolved ones that are still stored.
    pub fn find_alert(&self, id: u64) -> Option<&Alert> {
        self.firing.values().chain(&self.ledger.resolved).find(|alert| alert.id == id)
    }

    /// The example from the agent's latest round, if that round is evidence on `alert`. Only the
    /// latest reply is stored, so a resolved alert has none.
    pub fn get_alert_example(&self, alert: &Alert) -> Option<CanaryExample> {
        let id = alert.agent_id.as_ref()?;
        let round = self.agents.get(id)?.canaries.last_round.as_ref()?;
        let uses_canaries =
            alert.canary_round.is_some() || alert.corroborated_by == Some(Corroboration::Canaries);
        // After an ingested or unavailable round, the stored replies are those of an earlier one.
        let has_replies = !round.ingested && round.outcome != RoundOutcome::Unavailable;
        (alert.resolved_at.is_none() && uses_canaries && has_replies)
            .then(|| self.get_canary_example(id))?
    }

    /// The example for any of the firing alerts on agent `id`.
    pub fn find_agent_example(&self, id: &AgentId) -> Option<CanaryExample> {
        self.alerts_on(id).find_map(|alert| self.get_alert_example(alert))
    }

    fn outlook(&self, agent: &Agent, row: &AgentRow) -> String {
        let sentence = match row.state {
            AgentState::Caller => {
                "What it sends, to whom and how often are compared with a baseline."
            }
            AgentState::Changing => {
                "It keeps its trust until then, and learns a new baseline after."
            }
            AgentState::Healthy => "Each clean cycle with traffic raises its trust.",
            AgentState::Learning => "Nothing is judged until its baseline is learned.",
            AgentState::Affected => {
                "It keeps its trust while something outside it accounts for the change."
            }
            AgentState::Suspect => {
                "It keeps its trust until canaries, a probe, a replica, a changed declaration or you corroborate the change."
            }
            AgentState::Attenuated if !agent.is_flagged() => {
                "Each clean cycle raises its trust, which lifts the limit."
            }
            AgentState::Drifting | AgentState::Attenuated => {
                return format!(
                    "After {} it {} isolated, at a trust below {}. If the change is planned, accept a new baseline.",
                    counted(self.cycles_to_severance(agent) as usize, "more bad cycle"),
                    if row.enforced { "is" } else { "would be" },
                    self.settings.trust.pruning_threshold,
                );
            }
            AgentState::Severed if row.enforced => "All its channels are cut until it is restored.",
            AgentState::Severed if agent.advisory => {
                "Its traffic does not pass through the gateway, so it still flows."
            }
            AgentState::Severed => {
                "In shadow mode its traffic still flows. Isolating it stops that."
            }
        };
        sentence.into()
    }

    /// Its alerts, the cases that are in none, what is always measured, and then past alerts.
    pub fn clues(&self, now: Timestamp, id: &AgentId) -> Vec<Clue> {
        let Some(agent) = self.agents.get(id) else { return Vec::new() };
        let involves =
            |alert: &&Alert| alert.agent_id.as_ref() == Some(id) || alert.involved.contains(id);
        let mut alerts = Vec::from_iter(self.firing.values().filter(involves));
        alerts.sort_by_key(|alert| Reverse(weight(alert)));
        let mut clues =
            Vec::from_iter(alerts.into_iter().map(|alert| self.alert_clue(agent, alert)));
        let mut cases = Vec::from_iter(agent.assessments.values().flat_map(|own| &own.cases));
        cases.sort_by_key(|case| Reverse(case.severity()));
        for case in cases {
            let mut told = clues.iter().filter_map(|clue| clue.evidence.as_ref());
            if !told.any(|evidence| is_same_place(evidence, &case.evidence)) {
                let stances =
                    self.stances(agent, |own| is_same_place(&own.evidence, &case.evidence));
                clues.push(clue(case.sentence(), Some(case.evidence.clone()), stances));
            }
        }
        clues.extend(self.gauges(now, agent));
        clues.extend(
            self.ledger.resolved.iter().filter(involves).map(|own| self.alert_clue(agent, own)),
        );
        clues
    }

    fn alert_clue(&self, agent: &Agent, alert: &Alert) -> Clue {
        let is_judged = alert.resolved_at.is_none() && alert.evidence.is_some();
        let stances = is_judged.then(|| self.stances(agent, |case| case.signal == alert.signal));
        let other =
            alert.agent_id.as_ref().filter(|id| **id != agent.id).map(|id| format!("for {id}: "));
        let plain = clue(
            other.unwrap_or_default() + &alert.summary,
            alert.evidence.clone(),
            stances.unwrap_or_default(),
        );
        let name = if plain.name.is_empty() { alert.signal.to_string() } else { plain.name };
        Clue { name, alert: Some(self.alone(alert)), ..plain }
    }

    fn gauges(&self, now: Timestamp, agent: &Agent) -> impl Iterator<Item = Clue> {
        let gauge = |name, values, unit, sentence: &str, stances| {
            let evidence = Evidence::new(name, values, unit, now);
            Clue { has_limit: true, ..clue(sentence.into(), Some(evidence), stances) }
        };
        let drift = agent.drift().map(|drift| {
            let sentence = "the evidence that anything in its behaviour has changed; at 1 it sets off an alarm";
            gauge("evidence of change", [1.0, drift], "", sentence, self.stances(agent, |_| true))
        });
        let rate = agent.rate.activation(now, &self.settings).map(|ratio| {
            let sentence =
                "its messages a minute over its usual rate; a surge alerts, and costs no trust";
            let limit = self.settings.thresholds.message_rate_anomaly;
            let stances = self.stances(agent, |case| case.signal == Signal::Rate);
            gauge("rate against usual", [limit, ratio], "×", sentence, stances)
        });
        drift.into_iter().chain(rate)
    }

    fn stances(&self, agent: &Agent, counts: impl Fn(&Case) -> bool) -> Vec<Stance> {
        let of_case = |case: &Case| match (case.is_unexplained(), case.is_confirmed()) {
            (false, _) if case.uncovered => Stance::Uncovered,
            (false, _) => Stance::Slight,
            (true, false) => Stance::Over,
            (true, true) => Stance::Confirmed,
        };
        let calm = if agent.is_watched() { Stance::Normal } else { Stance::Unknown };
        let of = |own: &Assessment| {
            own.cases.iter().filter(|case| counts(case)).map(of_case).fold(calm, Stance::max)
        };
        let observers = self.observers_of(&agent.id).iter();
        observers
            .map(|id| agent.assessments.get(id).map_or(Stance::Unknown, |own| of(own)))
            .collect()
    }
}

fn clue(sentence: String, evidence: Option<Evidence>, stances: Vec<Stance>) -> Clue {
    let name = evidence.as_ref().map(|own| {
        let callee = own.callee.as_ref().map(|name| format!(" to {name}"));
        let place = own.operation.as_ref().map(|name| format!(" in {name}"));
        format!("{}{}{}", own.feature, callee.unwrap_or_default(), place.unwrap_or_default())
    });
    Clue {
        name: name.unwrap_or_default(),
        sentence,
        evidence,
        has_limit: false,
        stances,
        alert: None,
    }
}

fn is_same_place(one: &Evidence, other: &Evidence) -> bool {
    (&one.feature, &one.operation, &one.callee) == (&other.feature, &other.operation, &other.callee)
}

fn jaggedness(now: Timestamp, agent: &Agent, surface: &SurfaceStatus) -> Vec<String> {
    let case = agent.cases.iter().find(|case| case.material && case.signal.is_content());
    let region = case.and_then(|case| surface.regions.get_key_value(case.region.as_ref()?));
    let verdict = match (case, region) {
        (None, _) => "Neither: its replies have not changed.".into(),
        (_, Some((name, region))) if region.lost => {
            format!("Change. It used to pass \"{name}\", and now scores {} (N-18).", region.score)
        }
        (Some(case), _) if case.uncovered => {
            "A weak spot. It has no fresh pass for this work, so that is not drift (N-16).".into()
        }
        (_, Some((name, region))) if region.covered => format!(
            "Change. It passed \"{name}\" {} ago with {}, signed by {}, so it can be drift (N-16).",
            rough_duration(now - region.run_at),
            region.score,
            surface.prober,
        ),
        _ => "Change. The case opened while this work was watched, and so it stands.".into(),
    };
    let mut weak = surface.regions.iter().filter(|(_, own)| !own.covered && !own.lost).peekable();
    let aside = weak.peek().is_some().then(|| {
        format!(
            "Not counted: work in {}, where it has no fresh pass.",
            quoted(weak.map(|(name, _)| name))
        )
    });
    [verdict].into_iter().chain(aside).collect()
}
