//! Checking one document by itself: its signature, its consistency, its log proofs, its freshness.

use std::time::Duration;

use super::merkle::Head;
use super::{
    Checkpoint, Document, LogProof, Rejection, ResultStatement, Statement, SurfaceStatement,
    TrustedKeys, consistency,
};
use crate::network::{Digest, Timestamp};

pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// A statement that a trusted prober did sign and log. It may have expired, or say "not covered".
#[derive(Debug)]
pub struct Authentic {
    statement: Statement,
    digest: Digest,
    index: u64,
    checkpoint: Checkpoint,
}

impl Authentic {
    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    pub fn result(&self) -> Option<&ResultStatement> {
        if let Statement::Result(result) = &self.statement { Some(result) } else { None }
    }

    pub fn surface(&self) -> Option<&SurfaceStatement> {
        if let Statement::Surface(signed) = &self.statement { Some(signed) } else { None }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Its place in its prober's log, from 0.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// What its proofs were made for.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn check_fresh(&self, now: Timestamp) -> Result<(), Rejection> {
        match (self.statement.issued_at(), self.statement.expires_at()) {
            (issued_at, _) if issued_at.time() > now + CLOCK_SKEW => {
                Err(Rejection::FromTheFuture(issued_at))
            }
            (_, Some(expiry)) if now > expiry.time() => Err(Rejection::Expired(expiry)),
            _ => Ok(()),
        }
    }
}

impl Document {
    pub fn authenticate(&self, keys: &TrustedKeys) -> Result<Authentic, Rejection> {
        let (statement, leaf) = (self.statement.read::<Statement>()?, self.statement.bytes());
        self.check_signatures(&statement, &leaf, keys)?;
        consistency::check(&statement)?;

        // Anyone can strip a log proof, so its absence is never excused.
        let log = self.log.as_ref().ok_or(Rejection::NotLogged)?;
        let LogProof { checkpoint, index, proof, .. } = log;
        need(
            checkpoint.prober == statement.prober(),
            "the checkpoint is from another prober's log",
        )?;
        checkpoint.check(keys, statement.issued_at())?;
        need(checkpoint.head.includes(&leaf, *index, proof), "the statement is not in the log")?;
        self.check_announcement(&statement, log, &checkpoint.head)?;
        Ok(Authentic {
            statement,
            digest: Digest::of(leaf),
            index: *index,
            checkpoint: checkpoint.clone(),
        })
    }

    /// The plan must have been fixed in the log before the run that it describes.
    fn check_announcement(
        &self,
        statement: &Statement,
        log: &LogProof,
        head: &Head,
    ) -> Result<(), Rejection> {
        let (plan, entry) = match (statement.plan(), &log.announcement) {
            (Some(plan), Some(entry)) => (plan, entry),
            (None, None) => return Ok(()),
            (Some(_), None) => return Err(Rejection::Log("the run's announcement is missing")),
            (None, Some(_)) => return Err(Rejection::Log("only a run has an announcement")),
        };
        let announcement = match entry.statement.read()? {
            Statement::Announcement(own) if own.prober == statement.prober() => own,
            _ => return Err(Rejection::Log("that is not this prober's announcement")),
        };
        let logged = head.includes(&entry.statement.bytes(), entry.index, &entry.proof);
        need(logged, "the announcement is not in the log")?;
        need(entry.index < log.index, "the announcement was logged after the run")?;
        let commitment = self.statement.member("plan").digest();
        let same = (&announcement.run_id, announcement.commitment) == (&plan.run_id, commitment);
        need(same, "the plan is not the one that was announced")?;
        let Statement::Result(result) = statement else { return Ok(()) };
        need(
            announcement.issued_at <= result.result.run_at
                && result.issued_at <= announcement.close_by,
            "the run fell outside its announced window",
        )
    }
}

fn need(holds: bool, otherwise: &'static str) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err(Rejection::Log(otherwise)) }
}
