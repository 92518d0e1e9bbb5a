//! Which live tasks a surface speaks for (Yathartha section 3.4).

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, CapabilitySurface, Share, Timestamp, UncoveredPolicy};

/// What a region's tasks look like, for a classifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegionOutline {
    pub id: String,
    pub operations: Vec<String>,
    /// Calls to any other tool are not of this region.
    pub tool: Option<String>,
    /// Each is one fixed prompt, or several draws of one template.
    pub forms: Vec<Vec<String>>,
}

/// The part of the policy for an agent that declares a battery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub policy: UncoveredPolicy,
    /// When each covered region goes stale. None until that battery has been run.
    pub(super) regions: Option<BTreeMap<String, Timestamp>>,
}

impl Coverage {
    /// A task that could not be classified has no region, and is never covered (CS-3).
    pub fn covers(&self, region: Option<&str>, now: Timestamp) -> bool {
        let stale_at = self.regions.as_ref().zip(region).and_then(|(all, region)| all.get(region));
        stale_at.is_some_and(|stale_at| now <= *stale_at)
    }

    /// Until there is a surface, observers watch everything (section 4.4).
    pub fn is_measured(&self) -> bool {
        self.regions.is_some()
    }
}

/// What a surface says of one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SurfaceAnswer {
    pub agent_id: AgentId,
    /// None if the classifier abstains.
    pub region_id: Option<String>,
    pub covered: bool,
    /// From the region's last run, however old.
    pub aggregate_score: Option<Share>,
    pub confidence: Option<Share>,
    /// What becomes of the task if it is not covered.
    pub uncovered_policy: UncoveredPolicy,
    pub reason: String,
}

impl CapabilitySurface {
    pub fn answer(&self, region: Option<&str>, now: Timestamp) -> SurfaceAnswer {
        let result = region.and_then(|region| self.regions.get(region));
        let reason = match (region, result) {
            (None, _) => "the task is not clearly of any one region (CS-3)".into(),
            (Some(region), None) => format!("\"{region}\" has not been probed"),
            (Some(region), Some(result)) => {
                let (passed, tasks) = (result.passed(), result.task_results.len());
                let stale =
                    if now > self.stale_at(result) { ", which is stale (CS-2)" } else { "" };
                format!(
                    "it passed {passed} of {tasks} tasks in \"{region}\" at {}{stale}",
                    result.run_at
                )
            }
        };
        SurfaceAnswer {
            agent_id: self.agent_id.clone(),
            region_id: region.map(Into::into),
            covered: region.is_some_and(|region| self.covers(region, now)),
            aggregate_score: result.map(|result| result.aggregate_score),
            confidence: result.map(|result| result.confidence),
            uncovered_policy: self.uncovered_policy,
            reason,
        }
    }
}
