//! Yathartha's primitives: what an agent has been measured to do, region by region.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, Digest, Share, Timestamp, WholeSecond, display_as_serde};

/// A named part of the task space (section 3.1).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapabilityRegion {
    pub region_id: String,
    pub description: String,
    pub probe_task_ids: Vec<String>,
    pub acceptance_threshold: Share,
}

/// The battery that an agent declares (N-17).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeBattery {
    pub name: String,
    pub digest: Digest,
    pub regions: Vec<CapabilityRegion>,
}

/// One run of one region's probes (section 3.2). It is never changed afterwards (PBR-1).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbeBatteryResult {
    pub id: String,
    pub region_id: String,
    pub agent_id: AgentId,
    pub battery_version: u32,
    pub run_at: WholeSecond,
    pub task_results: Vec<TaskResult>,
    pub aggregate_score: Share,
    pub covered: bool,
    pub confidence: Share,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskResult {
    pub task_id: String,
    pub passed: bool,
    pub score: Share,
}

impl ProbeBatteryResult {
    pub fn passed(&self) -> usize {
        self.task_results.iter().filter(|task| task.passed).count()
    }
}

/// What becomes of a task outside the covered regions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UncoveredPolicy {
    #[default]
    Observe,
    Defer,
    Reject,
}

/// The latest result for each region of one battery (section 3.3).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CapabilitySurface {
    pub agent_id: AgentId,
    pub regions: BTreeMap<String, ProbeBatteryResult>,
    pub uncovered_policy: UncoveredPolicy,
    pub refresh_cadence_hours: u32,
    pub battery_version: u32,
    pub last_full_refresh_at: WholeSecond,
}

/// A change in the shape of a surface, which is not drift (N-18).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SurfaceChangeEvent {
    pub id: String,
    pub agent_id: AgentId,
    pub region_id: Option<String>,
    pub kind: SurfaceChangeKind,
    pub at: WholeSecond,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_battery_version: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_battery_version: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_policy: Option<UncoveredPolicy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_policy: Option<UncoveredPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SurfaceChangeKind {
    Entered,
    Left,
    Battery,
    Policy,
}

display_as_serde!(UncoveredPolicy);

impl CapabilitySurface {
    /// When a result stops counting (CS-2).
    pub fn stale_at(&self, result: &ProbeBatteryResult) -> Timestamp {
        result.run_at.plus_hours(self.refresh_cadence_hours).time()
    }

    /// Whether the region passed its last run, and that is still fresh.
    pub fn covers(&self, region: &str, now: Timestamp) -> bool {
        self.regions
            .get(region)
            .is_some_and(|result| result.covered && now <= self.stale_at(result))
    }

    /// How this surface differs from the one before it.
    pub fn changes_since(
        &self,
        before: Option<&Self>,
        at: WholeSecond,
        mut new_id: impl FnMut() -> String,
    ) -> Vec<SurfaceChangeEvent> {
        let mut change = |kind, region: Option<&String>| {
            SurfaceChangeEvent::new(new_id(), &self.agent_id, kind, region, at)
        };
        let mut changes = Vec::new();
        if let Some(before) = before.filter(|b| b.battery_version != self.battery_version) {
            changes.push(SurfaceChangeEvent {
                previous_battery_version: Some(before.battery_version),
                new_battery_version: Some(self.battery_version),
                ..change(SurfaceChangeKind::Battery, None)
            });
        }
        if let Some(before) = before.filter(|b| b.uncovered_policy != self.uncovered_policy) {
            changes.push(SurfaceChangeEvent {
                previous_policy: Some(before.uncovered_policy),
                new_policy: Some(self.uncovered_policy),
                ..change(SurfaceChangeKind::Policy, None)
            });
        }
        // Results of different batteries measure different things and are not compared (N-17).
        let comparable = before.filter(|before| before.battery_version == self.battery_version);
        for (region, result) in &self.regions {
            let was_covered =
                comparable.and_then(|before| before.regions.get(region)).is_some_and(|r| r.covered);
            match (was_covered, result.covered) {
                (false, true) => changes.push(change(SurfaceChangeKind::Entered, Some(region))),
                (true, false) => changes.push(change(SurfaceChangeKind::Left, Some(region))),
                _ => {}
            }
        }
        changes
    }
}

impl SurfaceChangeEvent {
    pub(super) fn new(
        id: String,
        agent: &AgentId,
        kind: SurfaceChangeKind,
        region: Option<&String>,
        at: WholeSecond,
    ) -> Self {
        Self {
            id,
            agent_id: agent.clone(),
            region_id: region.cloned(),
            kind,
            at,
            previous_battery_version: None,
            new_battery_version: None,
            previous_policy: None,
            new_policy: None,
        }
    }

    pub fn sentence(&self) -> String {
        let region = self.region_id.as_deref().unwrap_or_default();
        match self.kind {
            SurfaceChangeKind::Entered => format!("now covers \"{region}\""),
            SurfaceChangeKind::Left => format!("no longer covers \"{region}\""),
            SurfaceChangeKind::Battery => "has a new battery, so its surface starts afresh".into(),
            SurfaceChangeKind::Policy => {
                let [from, to] =
                    [self.previous_policy, self.new_policy].map(Option::unwrap_or_default);
                format!("has changed its policy for uncovered tasks from {from} to {to}")
            }
        }
    }
}
