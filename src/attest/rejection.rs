//! Why a document or a log is not to be relied on, and what its reader can do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Role;
use crate::network::{AgentId, Digest, WholeSecond, display_as_serde};

/// The nine checks, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Format,
    Signature,
    Plan,
    Verdict,
    Inclusion,
    Freshness,
    Policy,
    Sources,
    Audit,
}

display_as_serde!(Step);

impl Step {
    pub(super) const ALL: [Self; 9] = {
        use Step::*;
        [Format, Signature, Plan, Verdict, Inclusion, Freshness, Policy, Sources, Audit]
    };
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("not a well-formed document: {0}")]
    Malformed(String),
    #[error("the site must have this file, and it is not there")]
    Withheld,
    #[error("it holds {0}, and not what the log calls for here")]
    Misplaced(String),
    #[error("no trusted key of the prober {0} signed the {what}", what = signed_by(.1))]
    UnknownSigner(String, Role),
    #[error("the signature by key {0} does not match: the {what} was changed after signing", what = signed_by(.1))]
    BadSignature(String, Role),
    #[error("it is signed by the key {0}, which is revoked")]
    RevokedKey(String),
    #[error("it is signed by the key {0}, which was retired before it was issued")]
    RetiredKey(String),
    #[error("the statement contradicts itself: {0}")]
    Inconsistent(&'static str),
    #[error("replaying its rule gives another answer: {0}")]
    WrongVerdict(&'static str),
    #[error("it has no proof of being in the prober's log")]
    NotLogged,
    #[error("the log proof fails: {0}")]
    Log(&'static str),
    #[error("it expired at {0}")]
    Expired(WholeSecond),
    #[error("it claims to be issued at {0}, which is in the future")]
    FromTheFuture(WholeSecond),
    #[error("it is about the agent {found}, not {wanted}")]
    OtherAgent { found: AgentId, wanted: AgentId },
    #[error("it holds nothing about the agent {0}")]
    NothingAbout(AgentId),
    #[error("it was measured at {found}, not at {wanted}")]
    OtherEndpoint { found: String, wanted: String },
    #[error("it was measured with the battery {found}, not with {wanted}")]
    OtherBattery { found: Digest, wanted: Digest },
    #[error("it is not the battery that its name and the results say")]
    SwappedBattery,
    /// What else the reader asked for and did not get.
    #[error("{0}")]
    Unmet(String),
    #[error("the result behind its region \"{region}\" {fault}")]
    Source { region: String, fault: &'static str },
    #[error("it is not the newest: entry {0} of the prober's log replaces it")]
    Superseded(u64),
    #[error("the run {run_id} was announced and never closed; it was due by {close_by}")]
    Overdue { run_id: String, close_by: WholeSecond },
    #[error("entry {entry} of the log {fault}")]
    FalseEntry { entry: u64, fault: String },
    #[error("the log is not the one that its checkpoint signs: it was edited or cut")]
    AlteredLog,
    #[error(
        "the log is forked: {prober} has signed two different histories of its first {size} entries"
    )]
    Forked { prober: String, size: u64 },
    #[error("the log was rolled back: it has {size} entries, and {prober} has signed for {seen}")]
    RolledBack { prober: String, size: u64, seen: u64 },
}

fn signed_by(role: &Role) -> &'static str {
    if *role == Role::Log { "checkpoint" } else { "statement" }
}

impl Rejection {
    pub fn step(&self) -> Step {
        use Rejection::*;
        match self {
            Malformed(_) | Withheld | Misplaced(_) => Step::Format,
            UnknownSigner(..) | BadSignature(..) | RevokedKey(_) | RetiredKey(_) => Step::Signature,
            Inconsistent(_) => Step::Plan,
            WrongVerdict(_) => Step::Verdict,
            NotLogged | Log(_) => Step::Inclusion,
            Expired(_) | FromTheFuture(_) => Step::Freshness,
            OtherAgent { .. } | NothingAbout(_) | OtherEndpoint { .. } | OtherBattery { .. } => {
                Step::Policy
            }
            Unmet(_) => Step::Policy,
            Source { .. } | SwappedBattery => Step::Sources,
            Superseded(_) | Overdue { .. } | FalseEntry { .. } | AlteredLog => Step::Audit,
            Forked { .. } | RolledBack { .. } => Step::Audit,
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::UnknownSigner(..) => {
                "if you trust this prober, add its keys with `nerve key trust`, or pass them as --keys"
            }
            Self::RevokedKey(_) | Self::RetiredKey(_) => {
                "get the prober's current keys, and a result that is signed with them"
            }
            Self::Expired(_) => "ask the prober for a fresh result, or check a past time with --at",
            Self::FromTheFuture(_) => "check this machine's clock",
            Self::Superseded(_) => "verify the prober's site, which has the newest",
            Self::Overdue { .. } => {
                "get a current copy of the log; if the run is still open there, the prober may be hiding a result"
            }
            Self::RolledBack { .. } => {
                "get a current copy of the log; if it is no longer, the prober has dropped entries"
            }
            Self::Forked { .. } => {
                "stop trusting this prober; `checkpoints` in the state folder has what it signed before"
            }
            _ if self.step() == Step::Policy => {
                "it is genuine, but does not show what you asked for"
            }
            _ => "do not rely on this; get the original from the prober",
        }
    }
}

impl From<serde_json::Error> for Rejection {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
