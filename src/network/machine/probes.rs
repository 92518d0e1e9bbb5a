//! Which probes are due, and what becomes of one that an alert sets off.

use std::time::Duration;

use super::surfaces::Surface;
use super::{Key, Network};
use crate::network::{
    AgentId, Alert, AlertProbe, Case, EventKind, ProbeBatteryResult, ProbeOutcome, Signal,
    Timestamp, WholeSecond,
};

/// A result is renewed when this much of its life has passed, since one that expires first loses
/// its incumbency. After an outage it is tried again much sooner.
const RENEW_AFTER: f64 = 0.9;
const RETRY_AFTER: f64 = 1.0 / 24.0;
/// Alerts set off one probe of a region in this many cycles, at most.
const ALERT_PROBE_CYCLES: u32 = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeOrder {
    pub agent_id: AgentId,
    pub regions: Vec<String>,
    pub is_for_alert: bool,
}

impl Network {
    /// Those that alerts are waiting for come first. An agent that is cut off is left alone, but
    /// for a probe that would say whether nerve was right to cut it.
    pub fn due_probes(&self, now: Timestamp) -> Vec<ProbeOrder> {
        let Some(cadence) = self.settings.cadence_hours else { return Vec::new() };
        let mut orders = Vec::new();
        for (id, declared) in &self.settings.agents {
            let (Some(battery), agent) = (&declared.battery, &self.agents[id]) else { continue };
            let surface = self.current_surface(id);
            let is_wanted = |region: &String| {
                let last = surface.and_then(|surface| surface.alerted_at.get(region));
                agent.isolation.is_none()
                    && last.is_none_or(|at| now - *at >= self.settings.cycle * ALERT_PROBE_CYCLES)
                    && self.waiting_alerts(id).any(|(_, probe)| probe.region_id == *region)
            };
            let is_due = |region: &String| {
                !agent.is_severed()
                    && surface.is_none_or(|surface| is_due(surface, region, cadence, now))
            };
            let all = || battery.regions.iter().map(|region| region.region_id.clone());
            let both = [
                (true, all().filter(is_wanted).collect()),
                (false, Vec::from_iter(all().filter(is_due))),
            ];
            let both = both.into_iter().filter(|(_, regions)| !regions.is_empty());
            orders.extend(both.map(|(is_for_alert, regions)| ProbeOrder {
                agent_id: id.clone(),
                regions,
                is_for_alert,
            }));
        }
        orders.sort_by_key(|order| !order.is_for_alert);
        orders
    }

    fn waiting_alerts(&self, id: &AgentId) -> impl Iterator<Item = (&Alert, &AlertProbe)> {
        self.case_alerts_on(id).filter_map(|alert| {
            Some((alert, alert.probe.as_ref().filter(|probe| probe.outcome.is_none())?))
        })
    }

    /// One change moves several signals, and their alerts share one probe.
    pub(super) fn call_for_probe(&mut self, id: &AgentId, case: &Case) {
        let Some(battery) = self.battery_of(id).filter(|_| self.settings.cadence_hours.is_some())
        else {
            return;
        };
        // The paper's detector keeps no regions apart.
        let only = if let [only] = &battery.regions[..] { Some(&only.region_id) } else { None };
        let region = case.region.as_ref().or(only.filter(|_| case.signal != Signal::Bloat));
        let Some(region_id) = region.filter(|_| case.is_concern()).cloned() else { return };
        let shared = self
            .case_alerts_on(id)
            .filter_map(|alert| alert.probe.clone())
            .find(|probe| probe.region_id == region_id);
        let obstacle = self.agents[id].probe_obstacle.clone();
        if let Some(alert) = self.firing.get_mut(&(Some(id.clone()), case.signal)) {
            alert.probe.get_or_insert(shared.unwrap_or(AlertProbe {
                region_id,
                outcome: None,
                obstacle,
            }));
        }
    }

    /// A run that began before the alert may have missed the change, and does not count.
    pub(super) fn attach_outcomes(&mut self, id: &AgentId) {
        let Some(surface) = self.current_surface(id) else { return };
        let waiting: Vec<_> = self.waiting_alerts(id).collect();
        let answered = |(alert, AlertProbe { region_id, .. }): &(&Alert, &AlertProbe)| {
            let alike = waiting.iter().filter(|(_, probe)| probe.region_id == *region_id);
            let first = WholeSecond::from(alike.map(|(alert, _)| alert.opened_at).min()?);
            let result: &ProbeBatteryResult =
                surface.result(region_id).filter(|result| result.run_at >= first)?;
            let outcome = Some(ProbeOutcome {
                run_id: result.id.clone(),
                covered: result.covered,
                unavailable: surface.met_outage(region_id),
                passed: result.passed(),
                tasks: result.task_results.len(),
            });
            Some((
                alert.signal,
                AlertProbe { region_id: region_id.clone(), outcome, obstacle: None },
            ))
        };
        for (signal, probe) in Vec::from_iter(waiting.iter().filter_map(answered)) {
            let alerted_at = &mut self.surfaces.get_mut(id).expect("it was just read").alerted_at;
            alerted_at.insert(probe.region_id.clone(), self.now);
            let summary = format!("{id}: after the {signal} alert, {}", probe.sentence());
            let alert_id = self.set_probe(id, signal, probe.clone());
            self.emit(vec![id.clone()], summary, EventKind::AlertProbed { alert_id, probe });
        }
    }

    pub(super) fn note_obstacle(&mut self, id: &AgentId, obstacle: String) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        agent.probe_obstacle = Some(obstacle.clone());
        let waiting = self.waiting_alerts(id).map(|(alert, probe)| (alert.signal, probe.clone()));
        for (signal, probe) in Vec::from_iter(waiting) {
            self.set_probe(id, signal, AlertProbe { obstacle: Some(obstacle.clone()), ..probe });
        }
        self.review_freshness(id);
    }

    /// Gives the alert's id.
    fn set_probe(&mut self, id: &AgentId, signal: Signal, probe: AlertProbe) -> u64 {
        self.unsaved.insert(Key::Alert(Some(id.clone()), signal));
        let alert = self.firing.get_mut(&(Some(id.clone()), signal)).expect("it is waiting");
        alert.probe = Some(probe);
        alert.id
    }
}

fn is_due(record: &Surface, region: &String, cadence_hours: u32, now: Timestamp) -> bool {
    let is_comparable = record.latest.surface.refresh_cadence_hours == cadence_hours;
    let Some(result) = record.result(region).filter(|_| is_comparable) else { return true };
    let part = if record.met_outage(region) { RETRY_AFTER } else { RENEW_AFTER };
    now >= result.run_at.time() + Duration::from_hours(cadence_hours.into()).mul_f64(part)
}
