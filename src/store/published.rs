//! What a site is made of, beside the log: the current documents, imports and public batteries.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{OptionalExtension, params};

use super::{Store, decode_all, decode_numbered, encode};
use crate::attest::{Checkpoint, Document, ResultStatement, Statement};
use crate::network::{AgentId, Digest};
use crate::support::Result;

/// An agent's newest surface, and the newest result of each region that is in it or came after it.
#[derive(Default)]
pub struct Current {
    pub surface: Option<Digest>,
    pub results: BTreeMap<String, Digest>,
    /// Sources of the surface that a later result has replaced.
    pub replaced: Vec<Digest>,
}

impl Current {
    /// The surface comes last, so that it is never written before what it rests on.
    pub fn digests(&self) -> Vec<Digest> {
        self.replaced.iter().chain(self.results.values()).chain(&self.surface).copied().collect()
    }
}

impl Store {
    /// As of the checkpoint, for one agent or all.
    pub fn current(
        &self,
        checkpoint: &Checkpoint,
        agent: Option<&AgentId>,
    ) -> Result<BTreeMap<AgentId, Current>> {
        let one = if agent.is_some() { "agent = ?3" } else { "?3 IS NULL" };
        let sql = format!(
            "SELECT json_array(agent, region, digest, iif(region IS NULL, CAST(leaf AS TEXT) -> 'sources', '{{}}') -> '$')
             FROM log WHERE sequence IN (
                 SELECT max(sequence) FROM log INDEXED BY log_by_subject
                 WHERE prober = ?1 AND kind IN ('result', 'surface') AND position < ?2 AND {one}
                 GROUP BY kind, agent, region
             ) ORDER BY sequence"
        );
        let keys = params![checkpoint.prober, checkpoint.head.size, agent.map(AgentId::as_str)];
        let mut agents = BTreeMap::<AgentId, Current>::new();
        for (agent, region, digest, results) in self.read(|db| decode_all(db, &sql, keys))? {
            let current = agents.entry(agent).or_default();
            match region {
                None => *current = Current { surface: Some(digest), results, replaced: Vec::new() },
                Some(region) => current.replaced.extend(current.results.insert(region, digest)),
            }
        }
        Ok(agents)
    }

    /// Every agent and address that the log names, however long ago.
    pub fn subjects(&self, prober: &str) -> Result<BTreeSet<(AgentId, String)>> {
        let sql = "SELECT DISTINCT json_array(agent, plan ->> '$.agent.endpoint') FROM runs WHERE prober = ?";
        self.read(|db| Ok(decode_all(db, sql, [prober])?.into_iter().collect()))
    }

    pub fn import(&self, results: &[(ResultStatement, Document)]) -> Result<()> {
        self.write(|db| {
            for (ResultStatement { plan, result, .. }, document) in results {
                let leaf = document.statement.bytes();
                let (digest, run_at) =
                    (Digest::of(&leaf).to_string(), result.run_at.time().millis());
                db.execute(
                    "REPLACE INTO imports VALUES (?, ?, ?, ?, ?, ?)",
                    params![
                        digest,
                        plan.agent.id.as_str(),
                        plan.region_id,
                        run_at,
                        leaf,
                        encode(document)?
                    ],
                )?;
            }
            Ok(())
        })
    }

    /// With its digest.
    pub fn latest_import(
        &self,
        agent: &AgentId,
        region: &str,
    ) -> Result<Option<(Digest, ResultStatement)>> {
        let sql =
            "SELECT leaf FROM imports WHERE agent = ? AND region = ? ORDER BY run_at DESC LIMIT 1";
        let digest = |row: &rusqlite::Row<'_>| Ok(Digest::of(row.get_ref(0)?.as_bytes()?));
        Ok(
            match self.read(|db| decode_numbered(db, sql, [agent.as_str(), region], digest))?.pop()
            {
                Some((digest, Statement::Result(result))) => Some((digest, *result)),
                _ => None,
            },
        )
    }

    /// Without its canonical form, the battery is private from now on.
    pub fn mark_battery(&self, digest: Digest, public: Option<&[u8]>) -> Result<()> {
        if self.public_battery(digest)?.as_deref() == public {
            return Ok(());
        }
        self.write(|db| {
            match public {
                Some(form) => db.execute(
                    "REPLACE INTO public_batteries VALUES (?, ?)",
                    params![digest.to_string(), form],
                )?,
                None => db.execute(
                    "DELETE FROM public_batteries WHERE digest = ?",
                    [digest.to_string()],
                )?,
            };
            Ok(())
        })
    }

    pub fn public_battery(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT battery FROM public_batteries WHERE digest = ?";
        self.read(|db| Ok(db.query_one(sql, [digest.to_string()], |row| row.get(0)).optional()?))
    }

    /// Those that the prober has run, each with whether it is public.
    pub fn batteries(&self, prober: &str) -> Result<BTreeMap<Digest, bool>> {
        let sql = "SELECT json_quote(used), used IN (SELECT digest FROM public_batteries)
                   FROM (SELECT DISTINCT plan ->> '$.battery.digest' AS used FROM runs WHERE prober = ?)";
        let rows = self.read(|db| decode_numbered(db, sql, [prober], |row| row.get(1)))?;
        Ok(rows.into_iter().map(|(is_public, digest)| (digest, is_public)).collect())
    }
}
