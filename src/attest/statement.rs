//! The four things that a prober says. Every field is required, and any other is an error.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::canonical::Json;
use super::{Decision, Rule, Verdict};
use crate::network::{
    AgentId, CapabilitySurface, Digest, ProbeBatteryResult, Share, SurfaceChangeEvent, TaskResult,
    Timestamp, WholeSecond, display_as_serde, from_hex, serde_as_text, to_hex,
};

pub const MAX_CADENCE_HOURS: u32 = 720;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Statement {
    #[serde(rename = "nerve/announcement/v1")]
    Announcement(Announcement),
    #[serde(rename = "nerve/result/v1")]
    Result(Box<ResultStatement>),
    #[serde(rename = "nerve/abort/v1")]
    Abort(Box<Abort>),
    #[serde(rename = "nerve/surface/v1")]
    Surface(SurfaceStatement),
}

/// Commits to a plan without revealing it, since naming the agent would warn it of the test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Announcement {
    pub prober: String,
    pub issued_at: WholeSecond,
    pub run_id: String,
    pub commitment: Digest,
    pub close_by: WholeSecond,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResultStatement {
    pub prober: String,
    pub issued_at: WholeSecond,
    pub expires_at: WholeSecond,
    pub plan: Plan,
    pub result: ProbeBatteryResult,
    pub verdict: Verdict,
    pub interval: [Share; 2],
    pub breakdown: BTreeMap<String, Counts>,
    pub errors: Vec<TaskError>,
    pub transcript_digest: Digest,
}

/// Closes a run that the prober itself could not finish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Abort {
    pub prober: String,
    pub issued_at: WholeSecond,
    pub plan: Plan,
    pub reason: String,
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SurfaceStatement {
    pub prober: String,
    pub issued_at: WholeSecond,
    pub expires_at: WholeSecond,
    pub surface: CapabilitySurface,
    pub battery_digest: Digest,
    /// The digest of each region's result statement.
    pub sources: BTreeMap<String, Digest>,
    pub events: Vec<SurfaceChangeEvent>,
    // Naming the deserialiser makes a null field required all the same.
    #[serde(deserialize_with = "Option::deserialize")]
    pub previous: Option<Digest>,
}

/// Everything about a run that is fixed before its first task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub run_id: String,
    pub seed: Seed,
    pub agent: Subject,
    pub battery: BatteryRef,
    pub region_id: String,
    /// Task i is of class `classes[i mod len]`.
    pub classes: Vec<String>,
    pub rule: Rule,
    pub cadence_hours: u32,
    #[serde(deserialize_with = "Option::deserialize")]
    pub previous: Option<Digest>,
    pub incumbent: bool,
}

/// Who was measured, where, and what was asked for there. It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    pub id: AgentId,
    pub endpoint: String,
    #[serde(deserialize_with = "Option::deserialize")]
    pub card_digest: Option<Digest>,
    pub request: BTreeMap<String, Json>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatteryRef {
    pub digest: Digest,
    pub version: u32,
}

/// The secret from which a run's tasks are drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// The randomness behind task `index`.
    pub fn for_task(&self, index: usize) -> Digest {
        Digest::of([b"nerve-task/v1\n", &self.0[..], &(index as u64).to_be_bytes()].concat())
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&to_hex(&self.0))
    }
}

impl FromStr for Seed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        from_hex(text).map(Self).ok_or("a seed is 64 lowercase hex digits")
    }
}

serde_as_text!(Seed);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskError {
    pub index: usize,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ErrorKind {
    Connect,
    Timeout,
    Status,
    Protocol,
    Limit,
}

display_as_serde!(ErrorKind);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskOutcome {
    Passed,
    Failed,
    Error(ErrorKind),
}

impl Counts {
    pub fn add(&mut self, outcome: TaskOutcome) {
        match outcome {
            TaskOutcome::Passed => self.passed += 1,
            TaskOutcome::Failed => self.failed += 1,
            TaskOutcome::Error(_) => self.errors += 1,
        }
    }

    pub fn tasks(self) -> usize {
        self.passed + self.failed + self.errors
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} right, {} wrong, {} unanswered", self.passed, self.failed, self.errors)
    }
}

impl Plan {
    /// The conclusion, if a run with these counts ends here.
    pub fn decide(&self, counts: Counts) -> Option<Decision> {
        self.rule.decide(counts, self.classes.len(), self.incumbent)
    }

    pub fn breakdown(
        &self,
        outcomes: impl Iterator<Item = TaskOutcome>,
    ) -> BTreeMap<String, Counts> {
        let mut counts = vec![Counts::default(); self.classes.len()];
        for (index, outcome) in outcomes.enumerate() {
            counts[index % self.classes.len()].add(outcome);
        }
        self.classes.iter().cloned().zip(counts).collect()
    }
}

impl ResultStatement {
    /// `tasks` are the id and outcome of each task that counted, in task order.
    pub fn new(
        prober: String,
        [run_at, issued_at]: [WholeSecond; 2],
        plan: Plan,
        tasks: &[(String, TaskOutcome)],
        decision: Decision,
        transcript_digest: Digest,
    ) -> Self {
        let result = |(task_id, outcome): &(String, TaskOutcome)| {
            let passed = *outcome == TaskOutcome::Passed;
            TaskResult { task_id: task_id.clone(), passed, score: Share::clamped(passed.into()) }
        };
        let error = |(index, (_, outcome)): (usize, &(String, TaskOutcome))| match outcome {
            TaskOutcome::Error(kind) => Some(TaskError { index, kind: *kind }),
            _ => None,
        };
        let task_results: Vec<TaskResult> = tasks.iter().map(result).collect();
        Self {
            prober,
            issued_at,
            expires_at: run_at.plus_hours(plan.cadence_hours),
            verdict: decision.verdict,
            interval: decision.interval,
            breakdown: plan.breakdown(tasks.iter().map(|(_, outcome)| *outcome)),
            errors: tasks.iter().enumerate().filter_map(error).collect(),
            transcript_digest,
            result: ProbeBatteryResult {
                id: plan.run_id.clone(),
                region_id: plan.region_id.clone(),
                agent_id: plan.agent.id.clone(),
                battery_version: plan.battery.version,
                run_at,
                aggregate_score: Share::clamped(mean_score(&task_results)),
                task_results,
                covered: decision.verdict.is_covered(),
                confidence: decision.confidence,
            },
            plan,
        }
    }

    /// Whether it makes the agent an incumbent for a run of this battery at this time.
    pub fn confers_incumbency(&self, battery: Digest, at: Timestamp) -> bool {
        self.result.covered && self.plan.battery.digest == battery && at <= self.expires_at.time()
    }

    pub fn counts(&self) -> Counts {
        let (passed, errors) = (self.result.passed(), self.errors.len());
        Counts { passed, failed: self.result.task_results.len() - passed - errors, errors }
    }
}

pub(super) fn mean_score(tasks: &[TaskResult]) -> f64 {
    tasks.iter().map(|task| task.score.get()).sum::<f64>() / tasks.len() as f64
}

impl Statement {
    pub fn prober(&self) -> &str {
        self.header().0
    }

    pub fn issued_at(&self) -> WholeSecond {
        self.header().1
    }

    fn header(&self) -> (&str, WholeSecond) {
        match self {
            Self::Announcement(s) => (&s.prober, s.issued_at),
            Self::Result(s) => (&s.prober, s.issued_at),
            Self::Abort(s) => (&s.prober, s.issued_at),
            Self::Surface(s) => (&s.prober, s.issued_at),
        }
    }

    pub fn expires_at(&self) -> Option<WholeSecond> {
        match self {
            Self::Result(s) => Some(s.expires_at),
            Self::Surface(s) => Some(s.expires_at),
            Self::Announcement(_) | Self::Abort(_) => None,
        }
    }

    /// What a newer statement would have to be about to replace it: an agent, and for a result
    /// its region.
    pub fn topic(&self) -> Option<(&AgentId, Option<&str>)> {
        match self {
            Self::Result(s) => Some((&s.plan.agent.id, Some(&s.plan.region_id))),
            Self::Surface(s) => Some((&s.surface.agent_id, None)),
            Self::Announcement(_) | Self::Abort(_) => None,
        }
    }

    /// The plan of the run that this statement closes.
    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Result(s) => Some(&s.plan),
            Self::Abort(s) => Some(&s.plan),
            Self::Announcement(_) | Self::Surface(_) => None,
        }
    }

    pub fn to_json(&self) -> Json {
        Json::of(self).expect("a statement's numbers are small and finite")
    }
}
