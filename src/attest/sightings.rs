//! What a reader remembers of one prober's log, so that a rewritten one shows.

use serde::{Deserialize, Serialize};

use super::{AuditedLog, Checkpoint, Rejection};

const MAX_UNCONFIRMED: usize = 32;

/// The signed notes themselves are kept, as they are the proof of a fork.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sightings {
    /// The last checkpoint whose log was audited. Every later log must extend it.
    audited: Option<Checkpoint>,
    /// Later ones that came with documents alone. The next log that reaches them must agree.
    unconfirmed: Vec<Checkpoint>,
}

impl Sightings {
    /// Nothing is remembered of a log that is rejected.
    pub(super) fn witness_log(&mut self, log: &AuditedLog) -> Result<(), Rejection> {
        let Some(checkpoint) = &log.checkpoint else { return Ok(()) };
        let size = checkpoint.head.size;
        let reached = self.unconfirmed.iter().filter(|seen| seen.head.size <= size);
        self.audited.iter().chain(reached).try_for_each(|seen| log.check_extends(seen))?;
        if let Some(seen) =
            self.audited.as_ref().map(|seen| seen.head.size).filter(|seen| *seen > size)
        {
            return Err(Rejection::RolledBack { prober: log.prober.clone(), size, seen });
        }
        self.unconfirmed.retain(|seen| seen.head.size > size);
        self.audited = Some(checkpoint.clone());
        Ok(())
    }

    /// Without the log, only two checkpoints of one size can be compared.
    pub(super) fn witness(&mut self, checkpoint: &Checkpoint) -> Result<(), Rejection> {
        let size = checkpoint.head.size;
        match self.audited.iter().chain(&self.unconfirmed).find(|seen| seen.head.size == size) {
            Some(seen) if seen.head == checkpoint.head => {}
            Some(_) => return Err(Rejection::Forked { prober: checkpoint.prober.clone(), size }),
            None => {
                self.unconfirmed.push(checkpoint.clone());
                self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(MAX_UNCONFIRMED));
            }
        }
        Ok(())
    }
}
