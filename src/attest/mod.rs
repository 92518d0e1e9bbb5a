//! Signed, logged probe results: the format, the keys, the log's proofs and the verifier.
//! It returns records and stores nothing.

mod audit;
pub mod canonical;
mod checkpoint;
mod consistency;
mod document;
mod identity;
mod keys;
pub mod merkle;
mod policy;
mod rejection;
mod review;
mod rule;
mod sightings;
mod statement;
mod verify;

pub use audit::{Audit, AuditedLog};
pub use checkpoint::Checkpoint;
pub use document::{AnnouncementProof, Document, LogProof, MAX_DOCUMENT_BYTES, Signature};
pub use identity::Identity;
pub use keys::{BadKeys, KeySet, KeyStatus, PublicKey, Role, TrustedKeys};
pub use policy::{Policy, Reading};
pub use rejection::{Rejection, Step};
pub use review::{Bundle, Check, Outcome, Refusal, Review};
pub use rule::{Decision, MAX_TASKS, Rule, RuleName, Verdict, interval};
pub use sightings::Sightings;
pub use statement::{
    Abort, Announcement, BatteryRef, Counts, ErrorKind, MAX_CADENCE_HOURS, Plan, ResultStatement,
    Seed, Statement, Subject, SurfaceStatement, TaskError, TaskOutcome,
};
pub use verify::Authentic;
