//! Signed surfaces. Each change in one is an event with an escalation of its own (N-18).

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Key, Network};
use crate::network::agent::Agent;
use crate::network::{
    AgentId, Case, Coverage, Digest, EventKind, ProbeBattery, ProbeBatteryResult, RegionStatus,
    Severity, Share, Signal, SurfaceChangeEvent, SurfaceChangeKind, SurfaceStatus, SurfaceUpdate,
    Timestamp,
};

/// A run with this much confidence against a region found it wanting, and was not just undecided.
const DECIDED: f64 = 0.95;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Surface {
    pub(super) latest: SurfaceUpdate,
    /// Regions that this battery once found covered, and has since found wanting.
    pub(super) lost: BTreeSet<String>,
    /// Regions that were covered when last measured, and have left through age or an outage.
    #[serde(default)]
    pub(super) lapsed: BTreeSet<String>,
    /// Regions that have not been measured since an operator accepted a change in the agent.
    #[serde(default)]
    excused: BTreeSet<String>,
    /// When a probe of each region last answered an alert.
    #[serde(default)]
    pub(super) alerted_at: BTreeMap<String, Timestamp>,
}

/// What a new result says, beside the one before it.
#[derive(Clone, Copy, PartialEq)]
enum News {
    Lost,
    StillLost,
    Gained,
}

impl Surface {
    pub(super) fn agent_id(&self) -> &AgentId {
        &self.latest.surface.agent_id
    }

    pub(super) fn result(&self, region: &str) -> Option<&ProbeBatteryResult> {
        self.latest.surface.regions.get(region)
    }

    pub(super) fn met_outage(&self, region: &String) -> bool {
        self.latest.unavailable.contains(region)
    }

    /// The regions that the events so far say are covered.
    pub(super) fn announced(&self) -> BTreeSet<String> {
        let regions = self.latest.surface.regions.iter();
        let covered =
            regions.filter(|(region, result)| result.covered && !self.lapsed.contains(*region));
        covered.map(|(region, _)| region.clone()).collect()
    }

    /// Takes in the region's result from `update`. An outage is not a loss of skill, but it does
    /// not wipe the slate either.
    fn review(&mut self, region: &String, update: &SurfaceUpdate) -> Option<News> {
        let (before, now) = (self.result(region), update.surface.regions.get(region));
        if before.map(|result| &result.id) == now.map(|result| &result.id) {
            return None;
        }
        let was_weak = before
            .is_some_and(|result| !result.covered && result.confidence.get() >= DECIDED)
            && !self.met_outage(region);
        let was_covered = before.is_some_and(|result| result.covered) | self.lapsed.remove(region);
        let Some(now) = now.filter(|_| !update.unavailable.contains(region)) else {
            self.lapsed.extend(was_covered.then(|| region.clone()));
            return None;
        };
        let (was_lost, is_expected) = (self.lost.remove(region), self.excused.remove(region));
        let news = match now.covered {
            _ if is_expected => None,
            true => (was_weak && !was_lost).then_some(News::Gained),
            false if was_covered => Some(News::Lost),
            false => was_lost.then_some(News::StillLost),
        };
        self.lost.extend((news.is_some() && !now.covered).then(|| region.clone()));
        news
    }
}

impl Network {
    pub(super) fn battery_of(&self, id: &AgentId) -> Option<&Arc<ProbeBattery>> {
        self.settings.agents.get(id)?.battery.as_ref()
    }

    /// Only a surface of the battery that the agent declares says anything of its traffic (N-17).
    pub(super) fn current_surface(&self, id: &AgentId) -> Option<&Surface> {
        let declared = self.battery_of(id)?.digest;
        self.surfaces.get(id).filter(|surface| surface.latest.battery_digest == declared)
    }

    pub(super) fn coverage(&self) -> HashMap<AgentId, Coverage> {
        let deadlines = |Surface { latest: SurfaceUpdate { surface, .. }, .. }: &Surface| {
            let covered = surface.regions.iter().filter(|(_, result)| result.covered);
            covered.map(|(region, result)| (region.clone(), surface.stale_at(result))).collect()
        };
        let probed = self.settings.agents.iter().filter(|(_, declared)| declared.battery.is_some());
        probed
            .map(|(id, declared)| {
                let regions = self.current_surface(id).map(deadlines);
                (id.clone(), Coverage { policy: declared.uncovered_policy, regions })
            })
            .collect()
    }

    pub(super) fn watched_share(&self, agent: &Agent) -> Option<Share> {
        let [covered, all] = agent.recent_coverage;
        self.current_surface(&agent.id).filter(|_| all > 0.0).map(|_| Share::clamped(covered / all))
    }

    pub(super) fn record_surface(&mut self, update: SurfaceUpdate) {
        let id = update.surface.agent_id.clone();
        // A result that is about another agent is no measurement of this one (PBR-2).
        if update.surface.regions.values().any(|result| result.agent_id != id) {
            return;
        }
        let earlier = self.surfaces.remove(&id);
        let mut surface = earlier
            .filter(|old| old.latest.battery_digest == update.battery_digest)
            .unwrap_or_else(|| {
                let mut latest = update.clone();
                latest.surface.regions.clear();
                let (lost, lapsed, excused, alerted_at) = Default::default();
                Surface { latest, lost, lapsed, excused, alerted_at }
            });
        let before = surface.announced();
        let regions = surface.latest.surface.regions.keys().chain(update.surface.regions.keys());
        let regions = BTreeSet::from_iter(regions.cloned());
        if self.agents.get(&id).is_some_and(Agent::expects_change) {
            surface.excused.clone_from(&regions);
        }
        let news: Vec<_> = regions
            .iter()
            .filter_map(|region| Some((surface.review(region, &update)?, region)))
            .collect();
        surface.latest = update;
        let (after, signed) = (surface.announced(), surface.latest.changes.clone());
        self.surfaces.insert(id.clone(), surface);
        self.unsaved.insert(Key::Surface(id.clone()));
        self.policy_is_stale = true;

        for change in signed.iter().filter(|change| change.kind == SurfaceChangeKind::Battery) {
            self.notice(&id, change.sentence());
            self.tell_change(change.clone(), "");
        }
        for region in before.symmetric_difference(&after) {
            let kind = if after.contains(region) {
                SurfaceChangeKind::Entered
            } else {
                SurfaceChangeKind::Left
            };
            let own = signed
                .iter()
                .find(|change| (change.kind, change.region_id.as_ref()) == (kind, Some(region)));
            let remark = if self.surfaces[&id].met_outage(region) {
                ", as its probe met an outage"
            } else {
                ""
            };
            self.tell_change(
                own.cloned().unwrap_or_else(|| self.change(&id, kind, Some(region))),
                remark,
            );
        }
        // A URL that was only probed is not a member of the network, and has no trust to lose.
        if self.agents.contains_key(&id) {
            self.act_on(&id, &news);
            self.attach_outcomes(&id);
            self.agent_mut(&id).probe_obstacle = None;
            self.review_freshness(&id);
        }
    }

    /// A loss is a warning and costs trust. It is critical, and costs trust again, once another
    /// run confirms it.
    fn act_on(&mut self, id: &AgentId, news: &[(News, &String)]) {
        let with = |wanted| {
            news.iter().filter(move |(news, _)| *news == wanted).map(|(_, region)| *region)
        };
        let (lost, before) = (&self.surfaces[id].lost, self.severity_of(id, Signal::Coverage));
        let is_confirmed = with(News::StillLost).count() > 0 && before < Some(Severity::Critical);
        if lost.is_empty() {
            self.resolve(Some(id), Signal::Coverage);
        } else if is_confirmed || with(News::Lost).count() > 0 {
            let again = if is_confirmed { " again" } else { "" };
            let summary = format!("a probe found{again} that it no longer covers {}", quoted(lost));
            let severity =
                if is_confirmed { Severity::Critical } else { before.unwrap_or(Severity::Warning) };
            self.raise(Some(id), Signal::Coverage, severity, summary.clone());
            self.announce(Some(id), Signal::Coverage, vec![id.clone()]);
            self.punish(id, &summary);
        }
        if with(News::Gained).count() > 0 {
            self.notice(
                id,
                format!("now covers {}, which it used to fail", quoted(with(News::Gained))),
            );
        }
    }

    /// Live traffic that has changed in a lost region is not drift (N-16), but it confirms the loss.
    pub(super) fn corroborate_loss(&mut self, id: &AgentId, case: &Case) {
        let Some((surface, region)) = self.current_surface(id).zip(case.region.as_ref()) else {
            return;
        };
        if case.uncovered && surface.lost.contains(region) {
            let summary = format!(
                "it no longer covers {}, and its live replies have changed too",
                quoted(&surface.lost)
            );
            self.escalate(id, Signal::Coverage, Severity::Critical, summary);
        }
    }

    /// An operator has accepted what the agent has become, and so what its next probes find.
    pub(super) fn accept_surface(&mut self, id: &AgentId) {
        if let Some(surface) = self.surfaces.get_mut(id) {
            surface.lost.clear();
            surface.excused = surface.latest.surface.regions.keys().cloned().collect();
            self.unsaved.insert(Key::Surface(id.clone()));
        }
        self.resolve(Some(id), Signal::Coverage);
    }

    /// The first policy is the agent's registration, and each later one is an event (CS-1).
    pub(super) fn register_policy(&mut self, id: &AgentId) {
        let new = self.settings.agents[id].uncovered_policy;
        let signed = self.surfaces.get(id).map(|surface| surface.latest.surface.uncovered_policy);
        let previous_policy = self.agent_mut(id).uncovered_policy.replace(new).or(signed);
        if previous_policy.is_some_and(|previous| previous != new) {
            let plain = self.change(id, SurfaceChangeKind::Policy, None);
            let change = SurfaceChangeEvent { previous_policy, new_policy: Some(new), ..plain };
            self.notice(id, change.sentence());
            self.tell_change(change, "");
        }
    }

    fn notice(&mut self, id: &AgentId, summary: String) {
        if self.agents.contains_key(id) {
            let now = self.now;
            self.raise(Some(id), Signal::Surface, Severity::Notice, summary).opened_at = now;
            self.announce(Some(id), Signal::Surface, vec![id.clone()]);
        }
    }

    /// A change that no signed surface tells of. Its id follows from it, as nothing here is random.
    pub(super) fn change(
        &self,
        id: &AgentId,
        kind: SurfaceChangeKind,
        region: Option<&String>,
    ) -> SurfaceChangeEvent {
        let digest = Digest::of(format!("{id} {kind:?} {region:?} {}", self.now));
        let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|at| digest.bytes()[at]));
        SurfaceChangeEvent::new(uuid.into_uuid().to_string(), id, kind, region, self.now.into())
    }

    pub(super) fn tell_change(&mut self, change: SurfaceChangeEvent, remark: &str) {
        let summary = format!("{} {}{remark}", change.agent_id, change.sentence());
        self.emit(vec![change.agent_id.clone()], summary, EventKind::SurfaceChange { change });
    }

    pub(super) fn surface_status(&self, record: &Surface, now: Timestamp) -> SurfaceStatus {
        let SurfaceUpdate { surface, battery_digest, prober, .. } = &record.latest;
        let battery =
            self.battery_of(&surface.agent_id).filter(|own| own.digest == *battery_digest);
        let cases = self.agents.get(&surface.agent_id).map_or(&[][..], |agent| &agent.cases);
        let regions = surface.regions.iter().map(|(region, result)| {
            let declared =
                battery.iter().flat_map(|own| &own.regions).find(|own| own.region_id == *region);
            let has_moved = |case: &Case| {
                case.is_concern()
                    && case.signal.is_content()
                    && case.region.as_ref() == Some(region)
            };
            let stale_at = surface.stale_at(result);
            let status = RegionStatus {
                run_id: result.id.clone(),
                score: result.aggregate_score,
                threshold: declared.map(|own| own.acceptance_threshold),
                drifting: cases.iter().any(has_moved),
                passed: result.passed(),
                tasks: result.task_results.len(),
                covered: surface.covers(region, now),
                stale: now > stale_at,
                lost: record.lost.contains(region),
                unavailable: record.met_outage(region),
                run_at: result.run_at.time(),
                stale_at,
            };
            (region.clone(), status)
        });
        let declared = self.settings.agents.get(&surface.agent_id);
        SurfaceStatus {
            agent_id: surface.agent_id.clone(),
            battery_digest: *battery_digest,
            battery_version: surface.battery_version,
            prober: prober.clone(),
            uncovered_policy: declared.map_or(surface.uncovered_policy, |own| own.uncovered_policy),
            regions: regions.collect(),
        }
    }
}

pub(super) fn quoted<'a>(regions: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(regions.into_iter().map(|region| format!("\"{region}\""))).join(", ")
}
