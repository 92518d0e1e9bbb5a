//! The prober's Merkle log.

use std::cell::RefCell;
use std::collections::HashMap;

use rusqlite::{Connection, ToSql, params};

use super::{Closing, Fault, Store, decode_all, decode_numbered, encode, runs};
use crate::attest::canonical::Json;
use crate::attest::merkle::{Hash, Head, Subtree, Tree};
use crate::attest::{
    AnnouncementProof, Checkpoint, Document, Identity, LogProof, ResultStatement, Statement,
    SurfaceStatement,
};
use crate::network::{AgentId, Digest};
use crate::prober::RunRecord;
use crate::support::Result;

impl Store {
    /// Saves each run and appends its announcement.
    pub fn announce(&self, identity: &Identity, runs: &[(RunRecord, Statement)]) -> Result<()> {
        self.write(|db| {
            for (run, announcement) in runs {
                runs::open(db, identity.prober(), run, append(db, identity, announcement)?.0)?;
            }
            Ok(())
        })
    }

    /// Appends a statement and returns its digest. A result or abort closes its run.
    pub fn append(
        &self,
        identity: &Identity,
        statement: &Statement,
        closing: Option<&Closing<'_>>,
    ) -> Result<Digest> {
        self.write(|db| {
            closing.map_or(Ok(()), |closing| runs::close(db, closing))?;
            Ok(append(db, identity, statement)?.1)
        })
    }

    /// The prober's log as it is on disk now.
    pub fn head(&self, prober: &str) -> Result<Head> {
        self.read(|db| Ok(tree(db, prober)?.head()?))
    }

    /// Whether the log is, or once was, in this state.
    pub fn has_reached(&self, checkpoint: &Checkpoint) -> Result<bool> {
        self.read(|db| {
            let (tree, head) = (tree(db, &checkpoint.prober)?, checkpoint.head);
            Ok(head.size <= tree.size && Tree { size: head.size, ..tree }.head()? == head)
        })
    }

    /// The statements with these digests, whether imported or logged. The latter get their proofs
    /// against the checkpoint.
    pub fn documents(&self, checkpoint: &Checkpoint, digests: &[Digest]) -> Result<Vec<Document>> {
        self.read(|db| {
            let tree = Tree { size: checkpoint.head.size, ..tree(db, &checkpoint.prober)? };
            let entry = |column: &str,
                         key: &dyn ToSql|
             -> Result<Option<(Json, u64, String)>, Fault> {
                // Left to itself, SQLite would walk the prober's whole log for a digest.
                let prober = if column == "digest" { "+prober" } else { "prober" };
                let sql = format!(
                    "SELECT leaf, position, signatures FROM log WHERE {prober} = ? AND {column} = ?"
                );
                let rest = |row: &rusqlite::Row<'_>| Ok((row.get(1)?, row.get(2)?));
                let found = decode_numbered(db, &sql, params![checkpoint.prober, key], rest)?.pop();
                Ok(found
                    .map(|((position, signatures), statement)| (statement, position, signatures)))
            };
            let missing = || Fault::from(rusqlite::Error::QueryReturnedNoRows);
            let announcement = |run_id: &str| {
                let mut find = db.prepare_cached("SELECT announcement FROM runs WHERE id = ?")?;
                let index: u64 = find.query_one([run_id], |row| row.get(0))?;
                let (statement, ..) = entry("position", &index)?.ok_or_else(missing)?;
                Ok::<_, Fault>(AnnouncementProof {
                    statement,
                    index,
                    proof: tree.prove_inclusion(index)?,
                })
            };
            let document = |digest: &Digest| {
                let Some((statement, index, signatures)) = entry("digest", &digest.to_string())?
                else {
                    let sql = "SELECT document FROM imports WHERE digest = ?";
                    return decode_all(db, sql, [digest.to_string()])?.pop().ok_or_else(missing);
                };
                let log = LogProof {
                    checkpoint: checkpoint.clone(),
                    index,
                    proof: tree.prove_inclusion(index)?,
                    announcement: statement.value()["plan"]["run_id"]
                        .as_str()
                        .map(announcement)
                        .transpose()?,
                };
                Ok(Document {
                    statement,
                    signatures: serde_json::from_str(&signatures)?,
                    log: Some(log),
                })
            };
            digests.iter().map(document).collect()
        })
    }

    /// Each leaf under the checkpoint, in order.
    pub fn leaves(&self, checkpoint: &Checkpoint, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.read(|db| {
            let mut query = db.prepare(
                "SELECT leaf FROM log WHERE prober = ? AND position < ? ORDER BY position",
            )?;
            let mut rows = query.query(params![checkpoint.prober, checkpoint.head.size])?;
            while let Some(row) = rows.next()? {
                take(row.get_ref(0)?.as_bytes().map_err(rusqlite::Error::from)?);
            }
            Ok(())
        })
    }

    pub fn has_signed(&self) -> Result<bool> {
        self.read(|db| Ok(db.prepare("SELECT 1 FROM log")?.exists([])?))
    }

    /// With its digest.
    pub fn latest_result(
        &self,
        prober: &str,
        agent: &AgentId,
        region: &str,
    ) -> Result<Option<(Digest, ResultStatement)>> {
        Ok(match self.latest(prober, agent, Some(region))? {
            Some((digest, Statement::Result(result))) => Some((digest, *result)),
            _ => None,
        })
    }

    /// With its digest.
    pub fn latest_surface(
        &self,
        prober: &str,
        agent: &AgentId,
    ) -> Result<Option<(Digest, SurfaceStatement)>> {
        Ok(match self.latest(prober, agent, None)? {
            Some((digest, Statement::Surface(surface))) => Some((digest, surface)),
            _ => None,
        })
    }

    fn latest(
        &self,
        prober: &str,
        agent: &AgentId,
        region: Option<&str>,
    ) -> Result<Option<(Digest, Statement)>> {
        let sql = "SELECT leaf FROM log WHERE prober = ? AND kind = ? AND agent = ? AND region IS ?
                   ORDER BY position DESC LIMIT 1";
        let kind = if region.is_some() { "result" } else { "surface" };
        let params = params![prober, kind, agent.as_str(), region];
        let digest = |row: &rusqlite::Row<'_>| Ok(Digest::of(row.get_ref(0)?.as_bytes()?));
        self.read(|db| Ok(decode_numbered(db, sql, params, digest)?.pop()))
    }

    /// The surfaces logged after `sequence`, each with its own sequence number.
    pub fn surfaces_after(&self, sequence: u64) -> Result<Vec<(u64, SurfaceStatement)>> {
        let sql = "SELECT leaf, sequence FROM log WHERE sequence > ? AND +kind = 'surface' ORDER BY sequence";
        let rows = self.read(|db| decode_numbered(db, sql, [sequence], |row| row.get(1)))?;
        let surface = |(sequence, statement)| match statement {
            Statement::Surface(surface) => Some((sequence, surface)),
            _ => None,
        };
        Ok(rows.into_iter().filter_map(surface).collect())
    }

    /// Logged or imported.
    pub fn statement(&self, digest: Digest) -> Result<Option<Statement>> {
        let sql = "SELECT leaf FROM log WHERE digest = ?1 UNION ALL SELECT leaf FROM imports WHERE digest = ?1 LIMIT 1";
        self.read(|db| Ok(decode_all(db, sql, [digest.to_string()])?.pop()))
    }
}

fn tree<'a>(
    db: &'a Connection,
    prober: &'a str,
) -> Result<Tree<impl Fn(Subtree) -> rusqlite::Result<Hash> + 'a>, Fault> {
    let sql = "SELECT coalesce(max(position) + 1, 0) FROM log WHERE prober = ?";
    // Proofs share most of their hashes.
    let known = RefCell::new(HashMap::new());
    let stored = move |subtree @ Subtree { level, index }| {
        if let Some(hash) = known.borrow().get(&subtree) {
            return Ok(*hash);
        }
        let mut query = db.prepare_cached(
            "SELECT hash FROM subtrees WHERE prober = ? AND level = ? AND position = ?",
        )?;
        let hash = query.query_one(params![prober, level, index], |row| row.get(0))?;
        known.borrow_mut().insert(subtree, hash);
        Ok(hash)
    };
    Ok(Tree { size: db.query_one(sql, [prober], |row| row.get(0))?, stored })
}

/// Returns its position and its digest.
fn append(
    db: &Connection,
    identity: &Identity,
    statement: &Statement,
) -> Result<(u64, Digest), Fault> {
    let (prober, leaf) = (identity.prober(), statement.to_json().bytes());
    let tree = tree(db, prober)?;
    for (Subtree { level, index }, hash) in tree.append(&leaf)? {
        db.execute(
            "INSERT INTO subtrees VALUES (?, ?, ?, ?)",
            params![prober, level, index, hash],
        )?;
    }
    let kind = match statement {
        Statement::Announcement(_) => "announcement",
        Statement::Abort(_) => "abort",
        Statement::Result(_) => "result",
        Statement::Surface(_) => "surface",
    };
    let (agent, region) =
        statement.topic().map_or((None, None), |(agent, region)| (Some(agent.as_str()), region));
    let (digest, signatures) = (Digest::of(&leaf), encode(&identity.sign(&leaf))?);
    db.execute(
        "INSERT INTO log (prober, position, kind, agent, region, leaf, digest, signatures)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![prober, tree.size, kind, agent, region, leaf, digest.to_string(), signatures],
    )?;
    Ok((tree.size, digest))
}
