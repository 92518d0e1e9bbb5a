//! What raises and lowers trust, and how low trust leads to pruning.

use super::Network;
use crate::network::{AgentId, Corroboration, EventKind, Mode, Severity, Signal, Trust, Vote};

impl Network {
    /// Ends a cycle in which the agent had traffic. `verdict` is the observers' majority, which
    /// rests on passive evidence and so costs nothing by itself.
    pub(super) fn update_trust(&mut self, id: &AgentId, verdict: Option<Vote>) {
        let agent = &self.agents[id];
        let corroborated = agent.cases.iter().filter(|case| case.is_drift()).filter_map(|case| {
            let source = case.corroborated_by?;
            let counts = verdict == Some(Vote::Drifting) || !source.needs_live_evidence();
            counts.then_some((case.ingested && source != Corroboration::Operator, source))
        });
        let confirmed =
            agent.has_confirmed_definition_change().then_some((false, Corroboration::Operator));
        let mut changes =
            agent.cases.iter().filter(|case| case.material && case.signal.is_content()).peekable();
        let is_benign = changes.peek().is_some()
            && changes.all(|case| case.demotion.is_some() && !case.is_drift());
        if let Some((is_ingested, source)) =
            corroborated.chain(confirmed).min_by_key(|(is_ingested, _)| *is_ingested)
        {
            if self.affected_by(id).is_none() {
                let reason = format!("drift, corroborated by {}", source.format_source());
                self.lower_trust(id, &reason, is_ingested);
            }
        } else if verdict == Some(Vote::Healthy) || is_benign || agent.has_only_dismissed_cases() {
            self.reward(id);
        }
    }

    fn reward(&mut self, id: &AgentId) {
        let agent = &self.agents[id];
        let broke_rule =
            agent.broke_rule_at.is_some_and(|at| self.now - at <= self.settings.cycle * 2);
        if !agent.is_severed() && !broke_rule {
            let trust = agent.trust.moved_by(self.settings.trust.reinforcement_rate.get());
            let regained = trust.get() - agent.trust.get();
            self.set_trust(id, trust, "a clean cycle");
            let ingested_loss = &mut self.agent_mut(id).ingested_loss;
            *ingested_loss = (*ingested_loss - regained).max(0.0);
        }
    }

    /// For a broken channel rule or a lost region, which nerve has seen for itself.
    pub(super) fn punish(&mut self, id: &AgentId, reason: &str) {
        self.lower_trust(id, reason, false);
    }

    /// Every loss of trust comes through here.
    fn lower_trust(&mut self, id: &AgentId, reason: &str, is_ingested: bool) {
        let (now, agent, settings) = (self.now, &self.agents[id], &self.settings);
        if agent.is_severed() || agent.expects_change() {
            return;
        }
        // Half a cycle, since two that follow each other may be timed a little close.
        let (since, lost) = Some(agent.losses)
            .filter(|(since, _)| now - *since < settings.cycle / 2)
            .unwrap_or((now, 0.0));
        let step = settings
            .trust
            .decay_rate
            .get()
            .min(settings.thresholds.trust_decay_rate - lost)
            .max(0.0);
        let trust = agent.trust.moved_by(-step);
        let agent = self.agent_mut(id);
        agent.losses = (since, lost + step);
        if is_ingested {
            agent.ingested_loss += agent.trust.get() - trust.get();
        }
        self.set_trust(id, trust, reason);
    }

    /// Gives back the trust that ingested traffic cost an agent whose traffic now reaches a gateway.
    pub(super) fn refund_ingested_loss(&mut self, id: &AgentId) {
        let agent = self.agent_mut(id);
        let trust = agent.trust.moved_by(std::mem::take(&mut agent.ingested_loss));
        self.policy_is_stale = true;
        self.set_trust(id, trust, "ingested traffic does not restrict gateway traffic");
        if trust >= self.settings.trust.pruning_threshold {
            self.agent_mut(id).pruned_at = None;
            self.resolve(Some(id), Signal::Pruned);
        }
        self.review_cases(id);
    }

    pub(super) fn set_trust(&mut self, id: &AgentId, trust: Trust, reason: &str) {
        let (now, previous) = (self.now, self.agents[id].trust);
        self.agent_mut(id).set_trust(now, trust);
        if trust == previous {
            return;
        }
        let slowed_below = self.settings.trust.attenuation_threshold;
        self.policy_is_stale |= trust < slowed_below || previous < slowed_below;
        let summary = format!("{id}: trust {previous} → {trust}; {reason}");
        let kind = EventKind::TrustUpdate {
            agent_id: id.clone(),
            trust_score: trust,
            previous,
            reason: reason.into(),
        };
        self.emit(vec![id.clone()], summary, kind);
        self.review_consent(id, previous);
    }

    /// Severs every agent whose trust is below the threshold, in the step that put it there (N-10).
    pub(super) fn prune(&mut self) {
        let threshold = self.settings.trust.pruning_threshold;
        // Severing `anonymous` would let one stranger lock out all the others.
        let doomed: Vec<_> = (self.agents.values())
            .filter(|agent| agent.trust < threshold && agent.pruned_at.is_none())
            .filter(|agent| !agent.id.is_anonymous())
            .map(|agent| (agent.id.clone(), agent.trust))
            .collect();
        for (id, trust_score) in doomed {
            self.agent_mut(&id).pruned_at = Some(self.now);
            let enforced = self.can_restrict(&id);
            let what = match self.mode_of(&id) {
                _ if enforced => "isolated",
                Mode::Shadow => "would be isolated but for shadow mode",
                Mode::Enforce => "would be isolated if its traffic passed through the gateway",
            };
            let summary = format!("{what}: trust {trust_score} is below {threshold}");
            let kind = EventKind::AgentPruned { agent_id: id.clone(), trust_score, enforced };
            self.emit(vec![id.clone()], format!("{id}: {summary}"), kind);
            self.raise(Some(&id), Signal::Pruned, Severity::Critical, summary);
        }
    }

    /// Whether a restriction that the network decides on would bite.
    pub(super) fn can_restrict(&self, id: &AgentId) -> bool {
        let agent = &self.agents[id];
        self.mode_of(id) == Mode::Enforce && !agent.advisory && agent.ingested_loss == 0.0
    }

    pub(super) fn mode_of(&self, id: &AgentId) -> Mode {
        self.settings.agents.get(id).and_then(|agent| agent.mode).unwrap_or(self.settings.mode)
    }
}
