//! The stored form of baselines. They contain numbers from live traffic, so each one is encrypted
//! (N-7), with its agent id as associated data.

use rusqlite::{Connection, Row, params};

use super::{Fault, Store};
use crate::detect::{Checkpoint, migrate_baseline};
use crate::network::{AgentId, ObserverId};
use crate::support::{Cipher, Problem, Result};

/// Remedy for encrypted baselines whose key is unavailable.
pub const RESTORE_SECRET_REMEDY: &str = "restore `secret` and `nerve.db` in the state directory \
    from the same backup; to discard the baselines and learn them again, run \
    `sqlite3 nerve.db 'DELETE FROM baselines'` there";

const SELECT_BASELINES: &str = "SELECT json_array(observer, agent), epoch, state FROM baselines";
/// Matches rows written by schema 5 or earlier, whose first byte is 0 or 1.
const IS_PLAINTEXT: &str = "substr(state, 1, 1) <= x'01'";

/// One row of `baselines`.
pub struct StoredBaseline {
    pub observer: ObserverId,
    pub agent: AgentId,
    /// The agent's re-baselining count when the row was written.
    pub epoch: u32,
    state: Vec<u8>,
}

impl StoredBaseline {
    pub fn decrypt(self, cipher: &Cipher) -> Result<Checkpoint> {
        let Self { observer, agent, state, .. } = self;
        let state = cipher.decrypt(agent.as_str().as_bytes(), &state).map_err(|error| {
            let cause = format!(
                "the stored baseline of {agent} cannot be decrypted ({error}): \
                 the `secret` file has changed, or nerve.db is damaged"
            );
            Problem::new(cause, RESTORE_SECRET_REMEDY)
        })?;
        Ok(Checkpoint { observer, agent, state })
    }

    fn from_row(row: &Row<'_>) -> Result<Self, Fault> {
        let (observer, agent) = serde_json::from_str(&row.get::<_, String>(0)?)?;
        Ok(Self { observer, agent, epoch: row.get(1)?, state: row.get(2)? })
    }
}

impl Store {
    /// One at a time, since together they are large.
    pub fn each_baseline(&self, mut take: impl FnMut(StoredBaseline)) -> Result<()> {
        self.read(|db| {
            let mut statement = db.prepare(SELECT_BASELINES)?;
            let mut baselines = statement.query_and_then([], StoredBaseline::from_row)?;
            baselines.try_for_each(|baseline| baseline.map(&mut take))
        })
    }

    pub fn has_encrypted_baselines(&self) -> Result<bool> {
        let sql = format!("SELECT EXISTS (SELECT 1 FROM baselines WHERE NOT {IS_PLAINTEXT})");
        self.read(|db| Ok(db.query_one(&sql, [], |row| row.get(0))?))
    }

    /// Converts and encrypts the baselines of schema 5 or earlier, then erases their plaintext.
    /// Both steps are idempotent, and are repeated on each call until both have succeeded.
    pub fn migrate_baselines(&self, cipher: &Cipher) -> Result<()> {
        let sql = "SELECT EXISTS (SELECT 1 FROM pending_baseline_migration)";
        if !self.read(|db| Ok(db.query_one(sql, [], |row| row.get::<_, bool>(0))?))? {
            return Ok(());
        }
        // A separate connection limits `secure_delete`, which slows deletes, to the migration.
        let store = Self::open(&self.path)?;
        store.write(|db| encrypt_plaintext_rows(db, cipher))?;
        // VACUUM needs free disk space. The baselines are usable without it, so the node starts.
        if let Err(fault) = erase_plaintext(&store.connection) {
            tracing::error!(
                "plaintext baselines may remain in unused pages until the next start: {}",
                fault.at(&self.path).with_remedy()
            );
        }
        Ok(())
    }
}

pub(super) fn put_baseline(
    db: &Connection,
    cipher: &Cipher,
    epoch: u32,
    Checkpoint { observer, agent, state }: &Checkpoint,
) -> Result<(), Fault> {
    let envelope = cipher.encrypt(agent.as_str().as_bytes(), state);
    let mut statement = db.prepare_cached("REPLACE INTO baselines VALUES (?, ?, ?, ?)")?;
    statement.execute(params![observer.as_str(), agent.as_str(), epoch, envelope])?;
    Ok(())
}

fn encrypt_plaintext_rows(db: &Connection, cipher: &Cipher) -> Result<(), Fault> {
    db.pragma_update(None, "secure_delete", true)?;
    let row_ids: Vec<i64> = db
        .prepare(&format!("SELECT rowid FROM baselines WHERE {IS_PLAINTEXT}"))?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let select_row = format!("{SELECT_BASELINES} WHERE rowid = ?");
    for row_id in row_ids {
        let StoredBaseline { observer, agent, epoch, state } =
            db.query_row_and_then(&select_row, [row_id], StoredBaseline::from_row)?;
        let state = migrate_baseline(&state)
            .map_err(|error| Fault::UnreadableBaseline { agent: agent.clone(), error })?;
        put_baseline(db, cipher, epoch, &Checkpoint { observer, agent, state })?;
    }
    Ok(())
}

/// Earlier versions of a row stay in free pages and in the WAL. VACUUM rebuilds the database
/// without them, and the checkpoint overwrites the file and empties the WAL.
fn erase_plaintext(db: &Connection) -> Result<(), Fault> {
    db.execute_batch("VACUUM")?;
    if db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        return Err(Fault::CheckpointBlocked);
    }
    db.execute("DELETE FROM pending_baseline_migration", [])?;
    Ok(())
}
