//! Keeping the store bounded, and copying it while it is in use.

use std::path::Path;

use rusqlite::params;
use serde::Deserialize;

use super::{Fault, Store};
use crate::support::Result;

/// The most rows of one kind that are deleted in a transaction, so that no order waits for long.
const BATCH: u32 = 5000;
const MAX_ORDERS: u32 = 100_000;

/// By count and not by age, so that a wrong clock deletes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// This many routine events are kept, and as many of the others.
    pub events: u32,
    pub probe_answers: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { events: 500_000, probe_answers: 1_000_000 }
    }
}

impl Store {
    /// Deletes a batch of what is too old to keep, and says whether there may be more. The audit
    /// history and the signed log stay, and a transcript goes whole or not at all.
    pub fn trim(&self, keep: Retention) -> Result<bool> {
        let events = "DELETE FROM events WHERE id IN (
            SELECT id FROM events WHERE class = ?1 AND id <=
                (SELECT id FROM events WHERE class = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
            ORDER BY id LIMIT ?3)";
        let answers = "DELETE FROM answers WHERE run IN (
            SELECT run FROM answers JOIN runs ON runs.id = run
            WHERE NOT open AND answers.sequence <= (SELECT max(sequence) FROM answers) - ?1
            ORDER BY answers.sequence LIMIT ?2)";
        let orders = "DELETE FROM orders WHERE rowid <= (SELECT max(rowid) FROM orders) - ?";
        self.write(|db| {
            let deleted = [
                db.execute(events, params![0, keep.events, BATCH])?,
                db.execute(events, params![1, keep.events, BATCH])?,
                db.execute(answers, [keep.probe_answers, BATCH])?,
            ];
            db.execute(orders, [MAX_ORDERS])?;
            Ok(deleted.into_iter().any(|rows| rows >= BATCH as usize))
        })
    }

    /// Writes one moment of the store to a new file. Writers go on meanwhile.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let copied = self.connection.execute("VACUUM INTO ?", [path.to_string_lossy()]);
        copied.map(drop).map_err(|error| Fault::from(error).at(path))
    }
}
