//! The node's side of the store: state and baselines.

use rusqlite::Connection;

use super::baselines::put_baseline;
use super::{Fault, Store, decode_all, encode, events};
use crate::detect::Checkpoint;
use crate::network::{Event, ObserverId, Record};
use crate::support::{Cipher, Result};

/// What is written together, so that an event is never kept without the state that it tells of.
pub struct Commit<'a> {
    pub records: Vec<Record>,
    pub events: &'a [Event],
    /// Each with its agent's count of re-baselinings.
    pub baselines: Vec<(u32, Checkpoint)>,
    /// If given, the baselines of all other observers are deleted.
    pub observers: Option<[ObserverId; 2]>,
}

impl Store {
    /// Encrypts `commit.baselines` with `baseline_cipher`.
    pub fn commit(&self, commit: &Commit<'_>, baseline_cipher: &Cipher) -> Result<()> {
        self.write(|db| {
            put_records(db, &commit.records)?;
            events::append(db, commit.events.iter().map(|event| (None, event)))?;
            for (epoch, checkpoint) in &commit.baselines {
                put_baseline(db, baseline_cipher, *epoch, checkpoint)?;
            }
            if let Some([first, second]) = &commit.observers {
                db.execute(
                    "DELETE FROM baselines WHERE observer NOT IN (?, ?)",
                    [first.as_str(), second.as_str()],
                )?;
            }
            Ok(())
        })
    }

    pub fn records(&self) -> Result<Vec<Record>> {
        self.read(|db| decode_all(db, "SELECT record FROM state", []))
    }
}

pub(super) fn put_records(db: &Connection, records: &[Record]) -> Result<(), Fault> {
    let mut put = db.prepare_cached(
        "INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
    )?;
    let mut delete = db.prepare_cached("DELETE FROM state WHERE key = ?")?;
    for record in records {
        match record {
            Record::Gone(key) => delete.execute([key])?,
            _ => put.execute([record.key(), encode(record)?])?,
        };
    }
    Ok(())
}
