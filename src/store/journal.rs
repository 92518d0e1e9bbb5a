//! The store as a copy of a cluster's journal.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::state::put_records;
use super::{Fault, Store, decode_all, decode_numbered, encode, events};
use crate::network::{Event, Record};
use crate::support::Result;

/// Beside the whole audit history.
const SNAPSHOT_EVENTS: u32 = 10_000;

/// A place in a stream. A stream that was lost and made again has another era.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub era: u64,
    pub sequence: u64,
}

/// One commit of the active controller.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Greater than that of every entry and event before it.
    pub serial: i64,
    pub previous: i64,
    /// How far the controller had read its inputs.
    pub inputs: Position,
    /// Whether it holds the whole state, so that no earlier entry is needed.
    pub is_whole: bool,
    pub records: Vec<Record>,
    /// Each with its serial.
    pub events: Vec<(i64, Event)>,
}

/// Of the latest entry that the store has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub serial: i64,
    pub inputs: Position,
    pub journal: Position,
}

impl Store {
    pub fn progress(&self) -> Result<Progress> {
        self.read(|db| progress(db))
    }

    /// The state, as of one entry.
    pub fn copy(&self) -> Result<(Progress, Vec<Record>)> {
        self.read(|db| Ok((progress(db)?, decode_all(db, "SELECT record FROM state", [])?)))
    }

    /// Does nothing unless the entry is the next one, or is whole and newer.
    pub fn follow(&self, entry: &Entry, journal: Position) -> Result<()> {
        let Entry { serial, previous, inputs, is_whole, records, .. } = entry;
        self.write(|db| {
            let reached = progress(db)?.serial;
            if *serial <= reached || (*previous != reached && !is_whole) {
                return Ok(());
            }
            if *is_whole {
                let keys = encode(&Vec::from_iter(records.iter().map(Record::key)))?;
                db.execute(
                    "DELETE FROM state WHERE key NOT IN (SELECT value FROM json_each(?))",
                    [keys],
                )?;
            }
            put_records(db, records)?;
            events::append(db, entry.events.iter().map(|(serial, event)| (Some(*serial), event)))?;
            let progress = Progress { serial: *serial, inputs: *inputs, journal };
            Ok(db.execute("REPLACE INTO journal VALUES (1, ?)", [encode(&progress)?]).map(drop)?)
        })
    }

    /// For a whole entry. An event that only this store has gets a serial that no other will have.
    pub fn events_to_share(&self) -> Result<Vec<(i64, Event)>> {
        let chosen =
            format!("(class = 2 OR id > (SELECT max(id) FROM events) - {SNAPSHOT_EVENTS})");
        self.write(|db| {
            db.execute(&format!("UPDATE events SET serial = -1 - abs(random() / 2) WHERE serial IS NULL AND {chosen}"), [])?;
            decode_numbered(db, &format!("SELECT event, serial FROM events WHERE {chosen} ORDER BY id"), [], |row| row.get(1))
        })
    }

    /// Once a cluster's observers have them, these could only grow stale.
    pub fn drop_baselines(&self) -> Result<()> {
        self.write(|db| Ok(db.execute("DELETE FROM baselines", []).map(drop)?))
    }
}

fn progress(db: &Connection) -> Result<Progress, Fault> {
    Ok(decode_all(db, "SELECT progress FROM journal", [])?.pop().unwrap_or_default())
}
