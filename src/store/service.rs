//! What the prober service keeps for its clients.

use rusqlite::params;
use serde::Deserialize;

use super::{Store, decode_all, encode};
use crate::network::{AgentId, Digest, Timestamp};
use crate::prober::Upload;
use crate::support::{Problem, Result};

/// For each client. The one that was registered longest ago makes room.
const MAX_UPLOADS: u32 = 100;

#[derive(Clone, Copy)]
pub struct Usage {
    pub recent_calls: usize,
    pub calls: usize,
    pub runs: usize,
}

/// A probe that a client has asked for.
#[derive(Deserialize)]
pub struct Order {
    pub agent_id: AgentId,
    /// What was signed, and why it ended early if it did. None until it has ended.
    pub outcome: Option<(Vec<Digest>, Option<Problem>)>,
}

impl Store {
    pub fn keep_upload(&self, client: &str, digest: Digest, upload: &Upload) -> Result<()> {
        self.write(|db| {
            let sql = "REPLACE INTO uploads (client, digest, upload) VALUES (?, ?, ?)";
            db.execute(sql, [client, &digest.to_string(), &encode(upload)?])?;
            let sql = "DELETE FROM uploads WHERE sequence IN
                       (SELECT sequence FROM uploads WHERE client = ? ORDER BY sequence DESC LIMIT -1 OFFSET ?)";
            Ok(db.execute(sql, params![client, MAX_UPLOADS]).map(drop)?)
        })
    }

    pub fn upload(&self, client: &str, digest: Digest) -> Result<Option<Upload>> {
        let sql = "SELECT upload FROM uploads WHERE client = ? AND digest = ?";
        self.read(|db| Ok(decode_all(db, sql, [client, &digest.to_string()])?.pop()))
    }

    pub fn keep_order(&self, client: &str, id: &str, order: &Order) -> Result<()> {
        self.write(|db| {
            let outcome = order.outcome.as_ref().map(encode).transpose()?;
            let values = params![id, client, order.agent_id.as_str(), outcome];
            Ok(db.execute("REPLACE INTO orders VALUES (?, ?, ?, ?)", values).map(drop)?)
        })
    }

    pub fn order(&self, client: &str, id: &str) -> Result<Option<Order>> {
        let sql = "SELECT json_object('agent_id', agent, 'outcome', json(outcome)) FROM orders WHERE client = ? AND id = ?";
        self.read(|db| Ok(decode_all(db, sql, [client, id])?.pop()))
    }

    /// Recent calls are those of runs begun after `since`.
    pub fn usage(&self, client: &str, since: Timestamp) -> Result<Usage> {
        let sql = "SELECT coalesce(sum(calls) FILTER (WHERE started_at > ?), 0), coalesce(sum(calls), 0), count(*)
                   FROM runs WHERE client = ?";
        let usage = |row: &rusqlite::Row<'_>| {
            Ok(Usage { recent_calls: row.get(0)?, calls: row.get(1)?, runs: row.get(2)? })
        };
        self.read(|db| Ok(db.query_one(sql, params![since.millis(), client], usage)?))
    }
}
