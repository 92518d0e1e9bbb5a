//! The network's history, and the index by which one agent's is found.

use rusqlite::{Connection, params};

use super::{Fault, Store, decode_numbered, encode};
use crate::network::{AgentId, Event, EventKind};
use crate::support::Result;

/// No agent has the empty name.
const WHOLE_NETWORK: &str = "";

impl Store {
    /// For events that go with no change in the network's state.
    pub fn add_events(&self, events: &[Event]) -> Result<()> {
        self.write(|db| append(db, events.iter().map(|event| (None, event))))
    }

    /// Up to `limit` events with their ids, oldest first: those after an id, or else the latest.
    pub fn events(&self, after: Option<u64>, limit: u32) -> Result<Vec<(u64, Event)>> {
        let sql = "SELECT event, id FROM events
                   WHERE id > coalesce(?1, (SELECT id FROM events ORDER BY id DESC LIMIT 1 OFFSET ?2), 0)
                   ORDER BY id LIMIT ?2";
        self.read(|db| decode_numbered(db, sql, params![after, limit], |row| row.get(1)))
    }

    /// The latest that are not routine, newest first. An agent's include each gain in its trust.
    pub fn history(&self, agent: Option<&AgentId>, limit: usize) -> Result<Vec<(u64, Event)>> {
        let sql = "SELECT events.event, id FROM history JOIN events ON id = history.event
                   WHERE agent = ? ORDER BY history.event DESC LIMIT ?";
        let name = agent.map_or(WHOLE_NETWORK, AgentId::as_str);
        self.read(|db| decode_numbered(db, sql, params![name, limit], |row| row.get(1)))
    }

    /// The id of the latest event that is not routine, and how many such have come after `since`.
    pub fn news(&self, since: Option<u64>) -> Result<(u64, u64)> {
        let sql = "SELECT (SELECT coalesce(max(event), 0) FROM history WHERE agent = ?1),
                          (SELECT count(*) FROM history WHERE agent = ?1 AND event > ?2)";
        self.read(|db| {
            let pair = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1)?));
            Ok(db.prepare_cached(sql)?.query_one(params![WHOLE_NETWORK, since], pair)?)
        })
    }
}

/// An event whose serial is there already is passed over.
pub(super) fn append<'a>(
    db: &Connection,
    events: impl Iterator<Item = (Option<i64>, &'a Event)>,
) -> Result<(), Fault> {
    let mut append =
        db.prepare_cached("INSERT OR IGNORE INTO events (event, class, serial) VALUES (?, ?, ?)")?;
    let mut index = db.prepare_cached("INSERT OR IGNORE INTO history VALUES (?, ?)")?;
    for (serial, event) in events {
        let is_news = !event.is_routine();
        let class =
            u8::from(is_news) + u8::from(matches!(event.kind, EventKind::OperatorAction(_)));
        let is_new = append.execute(params![encode(event)?, class, serial])? == 1;
        let id = db.last_insert_rowid();
        if is_new && (is_news || matches!(event.kind, EventKind::TrustUpdate { .. })) {
            for name in
                event.agents.iter().map(AgentId::as_str).chain(is_news.then_some(WHOLE_NETWORK))
            {
                index.execute(params![name, id])?;
            }
        }
    }
    Ok(())
}
