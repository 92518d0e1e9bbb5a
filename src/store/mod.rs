//! The SQLite store. A node and any number of `nerve probe` processes may have it open at once.

mod baselines;
mod events;
mod journal;
mod log;
mod published;
mod runs;
mod service;
mod state;
mod upkeep;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use baselines::{RESTORE_SECRET_REMEDY, StoredBaseline};
pub use journal::{Entry, Position, Progress};
pub use published::Current;
pub use runs::Closing;
pub use service::{Order, Usage};
pub use state::Commit;
pub use upkeep::Retention;

use crate::detect::Unreadable;
use crate::network::AgentId;
use crate::support::{Problem, Result, file_problem};

/// The schema version is the number of these that have been applied. None is ever edited.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
];
const MAX_IDLE_WAL_BYTES: u32 = 64 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Store {
    connection: Connection,
    path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("its schema is version {0}, and this nerve knows only up to {known}", known = MIGRATIONS.len())]
    Newer(u32),
    #[error("the stored baseline of {agent} cannot be read: {error}")]
    UnreadableBaseline { agent: AgentId, error: Unreadable },
    #[error("another connection blocks the WAL checkpoint")]
    CheckpointBlocked,
}

impl Fault {
    fn at(self, path: &Path) -> Problem {
        let remedy = match self {
            Self::Newer(_) => "upgrade nerve, or choose another state folder with --home",
            Self::CheckpointBlocked => "close other programs that have the store open",
            _ => {
                "check the disk and the folder's permissions; if the file is damaged, restore a copy"
            }
        };
        Problem::new(self, remedy).at(path.display())
    }
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // Two processes that start together must not both create the tables.
        let lock_path = path.with_extension("opening");
        let lock = File::create(&lock_path).map_err(file_problem(&lock_path))?;
        lock.lock().map_err(file_problem(&lock_path))?;
        let connection = connect(path).map_err(|fault| fault.at(path))?;
        Ok(Self { connection, path: path.into() })
    }

    /// One that lasts only as long as it is open.
    pub fn in_memory() -> Result<Self> {
        let path = Path::new(":memory:");
        Ok(Self { connection: connect(path).map_err(|fault| fault.at(path))?, path: path.into() })
    }

    /// Runs `work` against one snapshot of the store.
    fn read<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// Runs `work` as the only writer. When this returns, all of it is on disk or none of it is.
    fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T> {
        let attempt = || {
            let transaction = Transaction::new_unchecked(&self.connection, behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        attempt().map_err(|fault: Fault| fault.at(&self.path))
    }
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // This comes before any write, so that a store from a newer version is left as it was.
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        return Err(Fault::Newer(version));
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "journal_size_limit", MAX_IDLE_WAL_BYTES)?;
    if let pending @ [_, ..] = &MIGRATIONS[version as usize..] {
        let transaction = connection.transaction()?;
        transaction.execute_batch(&pending.concat())?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn encode(value: &impl Serialize) -> Result<String, Fault> {
    Ok(serde_json::to_string(value)?)
}

/// The first column of every row, as JSON, read into a type.
fn decode_all<T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
) -> Result<Vec<T>, Fault> {
    Ok(decode_numbered(db, sql, params, |_| Ok(()))?.into_iter().map(|((), value)| value).collect())
}

/// As [`decode_all`], with whatever `extra` takes from the rest of each row.
fn decode_numbered<N, T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
    extra: impl Fn(&rusqlite::Row<'_>) -> rusqlite::Result<N>,
) -> Result<Vec<(N, T)>, Fault> {
    let mut statement = db.prepare_cached(sql)?;
    let rows = statement.query_and_then(params, |row| {
        let json = row.get_ref(0)?.as_bytes().map_err(rusqlite::Error::from)?;
        Ok((extra(row)?, serde_json::from_slice(json)?))
    })?;
    rows.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_from_a_newer_version_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("nerve.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(Store::open(&path).err().unwrap().cause.contains("version 99"));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
