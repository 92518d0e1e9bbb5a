//! Makes the rows that screens show.

use std::collections::BTreeSet;

use super::Network;
use super::groups::weight;
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::status::remarks;
use crate::network::{
    ActivationState, AgentId, AgentRow, Case, ChannelId, ChannelRow, Gate, Headlines, ObserverId,
    ObserverRow, Process, ProcessRow, SurfaceRow, Timestamp,
};

const TREND: usize = 12;

impl Network {
    pub fn headlines(&self, now: Timestamp) -> Headlines {
        let audible = || self.firing.values().filter(|alert| !alert.silenced);
        let (alerts, homeostasis) = (audible().count(), self.latest_trace(now));
        let spells = match self.ledger.spells.is_empty() {
            true => vec![(homeostasis.state_since, Some(homeostasis.homeostasis_state))],
            false => self.ledger.spells.clone().into(),
        };
        Headlines {
            at: now,
            mode: self.settings.mode,
            cycle_seconds: self.settings.cycle.as_secs(),
            homeostasis,
            scanned_at: self.trace().map(|trace| trace.computed_at),
            spells,
            alerts,
            severity: audible().map(|alert| alert.severity).max(),
            worst: audible().max_by_key(|own| (own.acknowledged.is_none(), weight(own))).cloned(),
            silenced: self.firing.len() - alerts,
            watched: self.agents.values().filter(|agent| agent.is_watched()).count(),
            learning: self.agents.values().filter(|agent| self.is_learning(agent)).count(),
            traffic: self.traffic.current(now, &self.settings),
            refusals: self.refusals.current(now, &self.settings),
        }
    }

    pub fn agent_ids(&self) -> impl Iterator<Item = &AgentId> {
        self.agents.keys()
    }

    pub fn agent_rows(&self, now: Timestamp) -> Vec<AgentRow> {
        self.agents.values().map(|agent| self.row_of(now, agent)).collect()
    }

    pub fn agent_row(&self, now: Timestamp, id: &AgentId) -> Option<AgentRow> {
        self.agents.get(id).map(|agent| self.row_of(now, agent))
    }

    fn is_learning(&self, agent: &Agent) -> bool {
        let is_callable = || self.settings.agents.get(&agent.id).is_some_and(|own| own.callable);
        agent.fingerprint.is_none() && (self.callers.contains_key(&agent.id) || is_callable())
    }

    pub(super) fn row_of(&self, now: Timestamp, agent: &Agent) -> AgentRow {
        let (id, declared) = (&agent.id, self.settings.agents.get(&agent.id));
        let learning = self.is_learning(agent).then(|| self.learning(agent));
        let (state, why) = self.verdict(now, agent, learning);
        let skills = self.surfaces.get(id).map(|record| {
            let surface = &record.latest.surface;
            let covered = surface.regions.keys().filter(|region| surface.covers(region, now));
            [covered.count(), surface.regions.len()]
        });
        let history = &agent.trust_history;
        AgentRow {
            agent_id: id.clone(),
            state,
            why,
            enforced: self.can_restrict(id) || (agent.isolation.is_some() && !agent.advisory),
            learning,
            trust: agent.trust,
            trend: history.range(history.len().saturating_sub(TREND)..).copied().collect(),
            drift: agent.drift(),
            role: declared.map(|declared| declared.neuron_type).unwrap_or_default(),
            skills,
            has_battery: declared.is_some_and(|declared| declared.battery.is_some()),
            observers: 2 + usize::from(agent.inquiry.recruited),
            channels: [&self.callers, &self.callees]
                .iter()
                .filter_map(|all| all.get(id))
                .map(BTreeSet::len)
                .sum(),
            rate: agent.rate.current(now, &self.settings),
            seen_at: agent.observed_at,
        }
    }

    pub fn channel_rows(&self, now: Timestamp) -> Vec<ChannelRow> {
        self.channels.values().map(|channel| self.channel_row(now, channel)).collect()
    }

    /// The channels into an agent, and those out of it.
    pub fn channels_of(&self, now: Timestamp, id: &AgentId) -> [Vec<ChannelRow>; 2] {
        let row = |source: &AgentId, target: &AgentId| {
            let id = ChannelId { source: source.clone(), target: target.clone() };
            self.channel_row(now, &self.channels[&id])
        };
        [
            self.callers.get(id).into_iter().flatten().map(|caller| row(caller, id)).collect(),
            self.callees.get(id).into_iter().flatten().map(|callee| row(id, callee)).collect(),
        ]
    }

    pub(super) fn channel_row(&self, now: Timestamp, channel: &Channel) -> ChannelRow {
        let (policy, id) = (&self.policy, &channel.id);
        let restriction = policy.strongest(id);
        let enforced = !channel.advisory
            && restriction
                .map_or_else(|| policy.enforces_rules(id), |own| policy.enforces(id, own));
        let is_blocked = restriction.is_some() && Gate::pass(policy, id).is_err();
        let why = restriction.map(|restriction| restriction.reason());
        ChannelRow {
            channel_id: id.clone(),
            kind: channel.kind,
            state: channel.state,
            enforced,
            advisory: channel.advisory,
            held: channel.hold.is_some(),
            strength: channel.myelination,
            rate: if is_blocked { 0.0 } else { channel.rate.current(now, &self.settings) },
            refused: channel.refused.values().sum(),
            remarks: remarks(why.as_deref(), enforced, channel.is_bypassed(now)),
        }
    }

    pub fn surface_rows(&self, now: Timestamp) -> Vec<SurfaceRow> {
        let ids = BTreeSet::from_iter(self.settings.agents.keys().chain(self.surfaces.keys()));
        ids.into_iter().filter_map(|id| self.surface_row(now, id)).collect()
    }

    pub fn surface_row(&self, now: Timestamp, id: &AgentId) -> Option<SurfaceRow> {
        let surface = self.surfaces.get(id).map(|surface| self.surface_status(surface, now));
        let battery = self.battery_of(id);
        let declared = battery.and(self.settings.agents.get(id)).map(|own| own.uncovered_policy);
        let regions = battery.iter().flat_map(|battery| &battery.regions);
        Some(SurfaceRow {
            uncovered_policy: surface.as_ref().map(|own| own.uncovered_policy).or(declared)?,
            agent_id: id.clone(),
            surface,
            declared: regions.map(|region| region.region_id.clone()).collect(),
            watched_share: self.agents.get(id).and_then(|agent| self.watched_share(agent)),
        })
    }

    pub fn observer_rows(&self) -> Vec<ObserverRow> {
        self.in_service().into_iter().map(|id| self.observer_row(id)).collect()
    }

    pub fn process_rows(&self) -> Vec<ProcessRow> {
        let in_service = self.in_service();
        let row = |process: &Process| ProcessRow {
            observer: in_service.contains(&&process.id).then(|| self.observer_row(&process.id)),
            process: process.clone(),
        };
        self.processes.iter().map(row).collect()
    }

    pub(super) fn assigned_to(&self, id: &ObserverId) -> impl Iterator<Item = &Agent> {
        let places = |agent: &Agent| 2 + usize::from(agent.inquiry.recruited);
        self.agents
            .values()
            .filter(move |agent| self.seats_of(&agent.id)[..places(agent)].contains(id))
    }

    pub(super) fn observer_row(&self, id: &ObserverId) -> ObserverRow {
        let reports =
            || self.assigned_to(id).filter_map(|own| Some((own, own.assessments.get(id)?)));
        let accuses = |cases: &[Case]| cases.iter().any(Case::is_lasting_change);
        let agreements =
            reports().filter(|(agent, _)| agent.is_watched()).filter_map(|(agent, own)| {
                let peers = agent.assessments.values().filter(|peer| peer.observer != *id);
                peers.map(|peer| accuses(&peer.cases) == accuses(&own.cases)).max()
            });
        let (agreed, judged) =
            agreements.fold((0, 0), |(agreed, all), same| (agreed + u32::from(same), all + 1));
        let cases = reports().filter(|(_, own)| !own.cases.is_empty()).count();
        ObserverRow {
            observer_id: id.clone(),
            state: match (self.assigned_to(id).find(|agent| agent.inquiry.recruited), cases) {
                (Some(_), _) => ActivationState::Cascading,
                (None, 0) => ActivationState::Surveilling,
                (None, _) => ActivationState::Activated,
            },
            agents: self.assigned_to(id).count(),
            cases,
            reported_at: reports().map(|(_, own)| own.at).max(),
            agreement: (judged > 0).then(|| f64::from(agreed) / f64::from(judged)),
        }
    }
}
