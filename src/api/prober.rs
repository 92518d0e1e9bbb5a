//! What the API says of runs, attestations, the site and the prober service.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Author, ProbeProgress};
use crate::attest::{Counts, Document, KeySet, Review, Step, TaskOutcome, Verdict};
use crate::network::{AgentId, Digest, Share, WholeSecond, counted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRow {
    pub run_id: String,
    pub agent_id: AgentId,
    pub region_id: String,
    pub battery_digest: Digest,
    /// Its origin, or its client's name.
    pub by: String,
    pub started_at: WholeSecond,
    pub is_open: bool,
    /// None while it is open, and if it was aborted.
    pub verdict: Option<Verdict>,
    pub confidence: Option<Share>,
    /// None while another process is running it.
    pub counts: Option<Counts>,
    pub max_tasks: usize,
    /// Those of the last run of the same region and battery.
    pub before: Option<Counts>,
    /// Earlier runs were of another battery, and cannot be compared with it (N-17).
    pub is_new_battery: bool,
}

impl RunRow {
    pub fn score(&self) -> Option<f64> {
        self.counts.and_then(share_passed)
    }

    /// From the run before it.
    pub fn change(&self) -> Option<f64> {
        self.verdict.and(Some(self.score()? - share_passed(self.before?)?))
    }

    pub fn word(&self) -> &'static str {
        match self.verdict {
            None if self.is_open => "running",
            None => "aborted",
            Some(Verdict::Unavailable) => "outage",
            Some(verdict) if verdict.is_covered() => "covered",
            Some(_) => "not covered",
        }
    }
}

fn share_passed(counts: Counts) -> Option<f64> {
    (counts.tasks() > 0).then(|| counts.passed as f64 / counts.tasks() as f64)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    pub run: RunRow,
    pub regression: Option<String>,
    /// Those that got worse, then the wrong, the unanswered and the right.
    pub tasks: Vec<TaskLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskLine {
    /// Its place in the run, which may ask one task more than once.
    pub number: usize,
    pub task_id: String,
    pub outcome: TaskOutcome,
    pub prompt: String,
    pub expected: String,
    pub reply: String,
    /// The right answer that the run before it got, if it has got worse.
    pub reply_before: Option<String>,
}

impl TaskLine {
    pub fn word(&self) -> String {
        match self.outcome {
            TaskOutcome::Passed => "right".into(),
            TaskOutcome::Failed if self.reply_before.is_some() => "got worse".into(),
            TaskOutcome::Failed => "wrong".into(),
            TaskOutcome::Error(kind) => kind.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttestationRow {
    pub agent_id: AgentId,
    /// Present for an imported result.
    pub region_id: Option<String>,
    pub signer: Option<String>,
    pub issued_at: Option<WholeSecond>,
    pub standing: Standing,
    /// Without the audit of the log. None for an agent's own claims.
    pub review: Option<Review>,
}

impl AttestationRow {
    pub fn what(&self) -> &str {
        let whole = if self.signer.is_some() { "surface" } else { "its claims" };
        self.region_id.as_deref().unwrap_or(whole)
    }

    pub(super) fn key(&self) -> String {
        format!("{:?}", (self.agent_id.as_str(), &self.region_id, &self.signer))
    }

    pub fn self_reported(agent_id: AgentId) -> Self {
        let standing = Standing::SelfReported;
        Self { agent_id, region_id: None, signer: None, issued_at: None, standing, review: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Verified,
    Stale,
    UnknownSigner,
    SelfReported,
    BadSignature,
    /// It is not of the battery that the agent declares.
    OtherBattery,
    Invalid,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Stale => "stale",
            Self::UnknownSigner => "unknown signer",
            Self::SelfReported => "self-reported",
            Self::BadSignature => "bad signature",
            Self::OtherBattery => "other battery",
            Self::Invalid => "invalid",
        }
    }

    pub fn of(review: &Review) -> Self {
        let Some(refusal) = &review.refusal else {
            return if review.regions.iter().any(|own| own.stale) {
                Self::Stale
            } else {
                Self::Verified
            };
        };
        match refusal.step {
            _ if refusal.is_signer_unknown => Self::UnknownSigner,
            Step::Signature => Self::BadSignature,
            Step::Freshness => Self::Stale,
            Step::Policy => Self::OtherBattery,
            _ => Self::Invalid,
        }
    }
}

/// What publishing makes known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disclosure {
    pub folder: String,
    pub prober: String,
    pub entries: u64,
    /// Every agent that was ever probed, with its address.
    pub endpoints: Vec<(AgentId, String)>,
    /// These are published with their tasks and answers.
    pub public_batteries: Vec<Digest>,
    pub private_batteries: usize,
}

impl Disclosure {
    pub fn summary(&self) -> String {
        format!(
            "the name, address and every result of {} ({} in the log), and the tasks and answers of {} of {} batteries",
            counted(BTreeSet::from_iter(self.endpoints.iter().map(|(id, _)| id)).len(), "agent"),
            counted(self.entries as usize, "statement"),
            self.public_batteries.len(),
            self.public_batteries.len() + self.private_batteries,
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub client: String,
    /// None for the operator, who has no limits.
    pub agents: Option<Vec<AgentId>>,
    pub daily_calls: Option<usize>,
    /// In the last day. A run that is open counts for as many tasks as it may ask.
    pub recent_calls: usize,
    pub calls: usize,
    pub runs: usize,
    pub jwks: KeySet,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OrderRequest {
    pub agent_id: AgentId,
    /// One that the client has registered. Without it, the agent's own.
    pub battery: Option<Digest>,
    #[serde(default)]
    pub regions: Vec<String>,
    #[serde(default)]
    pub census: bool,
    /// For the audit history, when it is an operator who asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrderStatus {
    pub id: String,
    /// The name under which its results are signed.
    pub agent_id: AgentId,
    pub progress: ProbeProgress,
    /// Once it has ended: the results in the surface, and then the surface.
    pub documents: Vec<Document>,
}
