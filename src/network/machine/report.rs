//! The network's status, for operators.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Network;
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::policy::Standing;
use crate::network::{
    AgentId, AgentNeuron, AgentRow, AgentState, AgentStatus, Alert, Baseline, Case, ChannelId,
    ChannelRow, ChannelState, ChannelStatus, Focus, Homeostasis, HomeostasisTrace, Learning,
    MicroglialObserver, Myelination, NetworkStatus, NeuralTrustEnvelope, ObserverId, ObserverView,
    Signal, SynapticChannel, Timestamp, rough_duration,
};

type Strengths = BTreeMap<ChannelId, Myelination>;

impl Network {
    pub fn status(&self, now: Timestamp) -> NetworkStatus {
        self.status_of(now, &Focus::default())
    }

    pub fn status_of(&self, now: Timestamp, focus: &Focus) -> NetworkStatus {
        let is_wanted = |id: &AgentId| focus.agent.as_ref().is_none_or(|only| only == id);
        let is_plain =
            |own: &Channel| own.state == ChannelState::Active && own.would_refuse.is_empty();
        let channels = || {
            self.channels.values().filter(|own| {
                own.id.ends().into_iter().any(is_wanted) && !(focus.brief && is_plain(own))
            })
        };
        let mut strengths: BTreeMap<&AgentId, Strengths> = BTreeMap::new();
        for channel in channels() {
            for end in channel.id.ends() {
                strengths.entry(end).or_default().insert(channel.id.clone(), channel.myelination);
            }
        }
        let mut alerts: Vec<Alert> = self.firing.values().cloned().collect();
        alerts.sort_by_key(|alert| Reverse((alert.severity, alert.id)));
        NetworkStatus {
            at: now,
            mode: self.settings.mode,
            homeostasis: self.latest_trace(now),
            agents: (self.agents.values())
                .filter(|agent| is_wanted(&agent.id))
                .map(|a| self.agent_status(now, a, strengths.remove(&a.id).unwrap_or_default()))
                .collect(),
            channels: channels().map(|c| self.channel_status(now, c)).collect(),
            observers: self
                .in_service()
                .into_iter()
                .map(|id| self.observer_status(id, &alerts))
                .collect(),
            processes: self.processes.clone(),
            alerts,
            resolved_alerts: self.ledger.resolved.iter().cloned().collect(),
            silences: self.silences.values().cloned().collect(),
            surfaces: self
                .surfaces
                .values()
                .map(|surface| self.surface_status(surface, now))
                .collect(),
        }
    }

    /// Until the first cycle ends, one that is made for the purpose.
    pub(super) fn latest_trace(&self, now: Timestamp) -> HomeostasisTrace {
        let first = || Homeostasis::new(now, &self.settings, None).assess(now, &self.vitals(now));
        self.trace().cloned().unwrap_or_else(first)
    }

    pub(super) fn cycles_to_severance(&self, agent: &Agent) -> u32 {
        let rates = self.settings.trust;
        let headroom = (agent.trust.get() - rates.pruning_threshold.get()) / rates.decay_rate.get();
        (headroom + 1.0 + 1e-9) as u32
    }

    fn agent_status(&self, now: Timestamp, agent: &Agent, strengths: Strengths) -> AgentStatus {
        let (settings, rates) = (&self.settings, self.settings.trust);
        let AgentRow { state, why, enforced, learning, drift, role, rate, has_battery, .. } =
            self.row_of(now, agent);
        let mode = self.mode_of(&agent.id);
        let myelination_level = match strengths.len() {
            0 => settings.channels.myelination_level,
            n => Myelination::clamped(strengths.values().map(|m| m.get()).sum::<f64>() / n as f64),
        };
        AgentStatus {
            neuron: AgentNeuron {
                agent_id: agent.id.clone(),
                neuron_type: role,
                activation_baseline: agent.rate.usual(settings),
                current_activation: rate,
                trust_score: agent.trust,
                connected_channels: strengths.keys().cloned().collect(),
                myelination_level,
                last_observed_at: agent.observed_at,
                behavioral_fingerprint: agent.fingerprint,
            },
            state,
            why,
            mode,
            enforced,
            learning,
            drift,
            cycles_to_severance: self.cycles_to_severance(agent),
            rebaseline_count: agent.rebaseline_count,
            has_battery,
            probe_battery: self.battery_of(&agent.id).cloned(),
            watched_share: self.watched_share(agent),
            envelope: NeuralTrustEnvelope {
                envelope_id: format!("trust/{}", agent.id),
                agent_id: agent.id.clone(),
                trust_score: agent.trust,
                trust_history: agent.trust_history.iter().copied().collect(),
                myelination_map: strengths,
                pruning_threshold: rates.pruning_threshold,
                reinforcement_rate: rates.reinforcement_rate,
                decay_rate: rates.decay_rate,
                last_evaluation_at: agent.evaluated_at,
                evaluating_observers: self.observers_of(&agent.id).into(),
            },
            observations: (agent.assessments.iter())
                .map(|(id, a)| ObserverView { observer_id: id.clone(), cases: a.cases.clone() })
                .collect(),
        }
    }

    pub(super) fn learning(&self, agent: &Agent) -> Learning {
        let seen = agent.assessments.values().filter_map(|assessment| match assessment.baseline {
            Baseline::Learning { seen } => Some(seen),
            Baseline::Learned { .. } | Baseline::NeverCalled => None,
        });
        Learning { seen: seen.max().unwrap_or(0), needed: self.settings.baseline_exchanges }
    }

    /// The one word for an agent, and the sentence behind it.
    pub(super) fn verdict(
        &self,
        now: Timestamp,
        agent: &Agent,
        learning: Option<Learning>,
    ) -> (AgentState, String) {
        let concern = self.concern(agent);
        let low_trust = || format!("trust is low ({})", agent.trust);
        if let Some(isolation) = &agent.isolation {
            let reason = isolation.reason.as_ref().map(|reason| format!(": {reason}"));
            let (by, at) = (&isolation.by, isolation.at.time_of_day());
            return (
                AgentState::Severed,
                format!("isolated by {by} at {at}{}", reason.unwrap_or_default()),
            );
        }
        match self.policy.restricted.get(&agent.id) {
            Some(Standing::Slowed) => {
                return (AgentState::Attenuated, concern.unwrap_or_else(low_trust));
            }
            Some(_) => return (AgentState::Severed, concern.unwrap_or_else(low_trust)),
            None => {}
        }
        if let Some(plan) = agent.plan.filter(|_| agent.expects_change()) {
            let until = format!("a change is expected until {}", plan.until.time_of_day());
            return (
                AgentState::Changing,
                until + &concern.map(|seen| format!("; {seen}")).unwrap_or_default(),
            );
        }
        if let Some(concern) = concern {
            return match self.affected_by(&agent.id) {
                Some(callee) => (AgentState::Affected, format!("affected by {callee}: {concern}")),
                None if agent.is_flagged() => (AgentState::Drifting, concern),
                None => (AgentState::Suspect, concern),
            };
        }
        if let Some(case) = agent.cases.iter().find(|case| case.material && case.excuse.is_some()) {
            return (AgentState::Affected, case.sentence());
        }
        let demoted = agent.cases.iter().find(|case| case.demotion.is_some());
        if let Some(case) = demoted.filter(|_| learning.is_none()) {
            let alert = self.get_alert(&agent.id, case.signal);
            let round = alert.and_then(|alert| alert.canary_round.as_ref());
            let remark = round.map(|round| format!("; {}", round.format_summary()));
            return (AgentState::Healthy, case.sentence() + &remark.unwrap_or_default());
        }
        match learning {
            Some(Learning { seen, needed }) => {
                let per_minute = agent.rate.current(now, &self.settings);
                let seconds = f64::from(needed.saturating_sub(seen)) / per_minute * 60.0;
                let left = match Duration::try_from_secs_f64(seconds) {
                    Ok(left) => format!("about {} to go", rough_duration(left)),
                    Err(_) => "waiting for traffic".into(),
                };
                (AgentState::Learning, format!("{left} ({seen} of {needed} replies)"))
            }
            None if agent.fingerprint.is_some() => {
                let share = self.watched_share(agent).map(|share| (share.get() * 100.0).round());
                let limit = share.filter(|percent| *percent < 100.0);
                let limit = limit
                    .map(|percent| format!("; {percent}% of its traffic is covered and watched"));
                (AgentState::Healthy, format!("within its baseline{}", limit.unwrap_or_default()))
            }
            None => (AgentState::Caller, "it only makes calls".into()),
        }
    }

    /// The gravest thing that is held against an agent.
    fn concern(&self, agent: &Agent) -> Option<String> {
        let case = agent.cases.iter().find(|case| case.is_concern()).map(Case::sentence);
        let signals = [Signal::Rule, Signal::Definition, Signal::Coverage, Signal::Excitotoxicity];
        let alert = || {
            let rank = |alert: &Alert| signals.iter().position(|signal| *signal == alert.signal);
            self.alerts_on(&agent.id)
                .filter(|alert| rank(alert).is_some())
                .min_by_key(|alert| rank(alert))
        };
        let shift =
            || self.trace()?.shared_shifts.iter().find(|shift| shift.carriers.contains(&agent.id));
        case.or_else(|| Some(alert()?.summary.clone())).or_else(|| Some(shift()?.sentence()))
    }

    pub fn channel(&self, now: Timestamp, id: &ChannelId) -> Option<ChannelStatus> {
        self.channels.get(id).map(|channel| self.channel_status(now, channel))
    }

    fn channel_status(&self, now: Timestamp, channel: &Channel) -> ChannelStatus {
        let ChannelRow { enforced, held, rate, .. } = self.channel_row(now, channel);
        ChannelStatus {
            channel: SynapticChannel {
                channel_id: channel.id.clone(),
                source_agent_id: channel.id.source.clone(),
                target_agent_id: channel.id.target.clone(),
                channel_type: channel.kind,
                myelination_level: channel.myelination,
                message_rate_baseline: channel.rate.usual(&self.settings),
                current_message_rate: rate,
                last_message_hash: None,
                state: channel.state,
                rules: self.policy.rules(&channel.id).into_owned(),
                cascade_depth: channel.cascade_depth,
            },
            why: self.policy.strongest(&channel.id).map(|restriction| restriction.reason()),
            advisory: channel.advisory,
            push_bypass: channel.is_bypassed(now),
            enforced,
            held,
            exchanges: channel.exchanges,
            failures: channel.failures,
            refused: channel.refused.clone(),
            would_refuse: channel.would_refuse.clone(),
        }
    }

    /// A reserve is left out while it has no agent.
    pub(super) fn in_service(&self) -> Vec<&ObserverId> {
        let standing = self.seats.iter().flat_map(|seats| &seats[..2]);
        let mut seen = BTreeSet::new();
        let all = standing.chain(self.disputed().map(|agent| &self.seats_of(agent)[2]));
        all.filter(|id| !id.is_vacant() && seen.insert(*id)).collect()
    }

    fn observer_status(&self, id: &ObserverId, firing: &[Alert]) -> MicroglialObserver {
        let cases_on = |agent: &AgentId| {
            let assessment = self.agents.get(agent).and_then(|agent| agent.assessments.get(id));
            assessment.map_or(&[][..], |assessment| &assessment.cases)
        };
        let raised = |alert: &&Alert| {
            alert.agent_id.iter().flat_map(cases_on).any(|case| case.signal == alert.signal)
        };
        let schedule = [("active", self.settings.cycle), ("idle", self.settings.idle_cycle())];

        MicroglialObserver {
            observer_id: id.clone(),
            assigned_agents: self.assigned_to(id).map(|agent| agent.id.clone()).collect(),
            observation_schedule: schedule.map(|(key, span)| (key.into(), span.as_secs())).into(),
            detector: self.settings.detector,
            detection_thresholds: self.settings.thresholds,
            activation_state: self.observer_row(id).state,
            alert_history: firing.iter().filter(raised).cloned().collect(),
            coverage_overlap: self
                .in_service()
                .into_iter()
                .filter(|other| *other != id)
                .cloned()
                .collect(),
        }
    }
}
