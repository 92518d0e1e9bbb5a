//! What stays with the prober: plans, transcripts, battery outlines and agents' claims.

use rusqlite::{Connection, params};

use super::{Fault, Store, decode_all, encode};
use crate::attest::Plan;
use crate::network::{AgentId, Digest, RegionOutline, Timestamp};
use crate::prober::{Answer, Origin, RunRecord, RunSummary};
use crate::protocol::claims::Claim;
use crate::support::Result;

const RECORDS: &str = "SELECT json_object('plan', json(plan), 'origin', origin, 'client', client, 'calls', calls,
    'started_at', strftime('%FT%TZ', started_at / 1000, 'unixepoch'), 'summary', json(summary)) FROM runs";

/// The end of a run.
pub struct Closing<'a> {
    pub run_id: &'a str,
    pub summary: RunSummary,
    pub calls: usize,
    /// Those that have not been kept yet.
    pub answers: &'a [Answer],
}

impl Store {
    pub fn open_trials(&self, runs: &[RunRecord]) -> Result<()> {
        self.write(|db| runs.iter().try_for_each(|run| open(db, "", run, 0)))
    }

    pub fn close_trial(&self, closing: &Closing<'_>) -> Result<()> {
        self.write(|db| close(db, closing))
    }

    pub fn keep_answers(&self, run_id: &str, answers: &[Answer]) -> Result<()> {
        self.write(|db| insert_answers(db, run_id, answers))
    }

    pub fn answers(&self, run_id: &str) -> Result<Vec<Answer>> {
        let sql = "SELECT answer FROM answers WHERE run = ? ORDER BY sequence";
        self.read(|db| decode_all(db, sql, [run_id]))
    }

    pub fn open_runs(&self, prober: &str) -> Result<Vec<Plan>> {
        self.read(|db| decode_all(db, "SELECT plan FROM runs WHERE prober = ? AND open", [prober]))
    }

    pub fn latest_plan(&self, prober: &str, agent: &AgentId) -> Result<Option<Plan>> {
        let sql =
            "SELECT plan FROM runs WHERE prober = ? AND agent = ? ORDER BY sequence DESC LIMIT 1";
        self.read(|db| Ok(decode_all(db, sql, [prober, agent.as_str()])?.pop()))
    }

    /// Newest first, of one agent or of all.
    pub fn runs(&self, agent: Option<&str>, limit: u32) -> Result<Vec<RunRecord>> {
        let sql =
            format!("{RECORDS} WHERE agent = coalesce(?, agent) ORDER BY sequence DESC LIMIT ?");
        self.read(|db| decode_all(db, &sql, params![agent, limit]))
    }

    /// Those whose ids begin like this, two at most.
    pub fn runs_named(&self, start: &str) -> Result<Vec<RunRecord>> {
        let sql = format!("{RECORDS} WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2");
        self.read(|db| decode_all(db, &sql, [start]))
    }

    /// The agent's latest run of each region of its latest battery.
    pub fn latest_runs(&self, agent: &str) -> Result<Vec<RunRecord>> {
        let sql = format!(
            "WITH own AS (SELECT sequence, plan ->> 'region_id' AS region, plan ->> '$.battery.digest' AS battery
                          FROM runs WHERE agent = ?)
             {RECORDS} WHERE sequence IN (
                 SELECT max(sequence) FROM own GROUP BY battery, region
                 HAVING battery = (SELECT battery FROM own ORDER BY sequence DESC LIMIT 1)
             ) ORDER BY sequence"
        );
        self.read(|db| decode_all(db, &sql, [agent]))
    }

    /// The last run before this one that measured the same thing (N-17).
    pub fn run_before(&self, run: &Plan) -> Result<Option<RunRecord>> {
        let sql = format!(
            "{RECORDS} WHERE sequence < (SELECT sequence FROM runs WHERE id = ?) AND agent = ?
             AND plan ->> 'region_id' = ? AND plan ->> '$.battery.digest' = ?
             AND summary ->> 'verdict' != 'unavailable' ORDER BY sequence DESC LIMIT 1"
        );
        let keys =
            [&run.run_id, run.agent.id.as_str(), &run.region_id, &run.battery.digest.to_string()];
        self.read(|db| Ok(decode_all(db, &sql, keys)?.pop()))
    }

    /// Whether the agent was probed with another battery before this run.
    pub fn ran_other_battery(&self, run: &Plan) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE sequence < (SELECT sequence FROM runs WHERE id = ?) AND agent = ?
                   AND plan ->> '$.battery.digest' != ?";
        let keys = [&run.run_id, run.agent.id.as_str(), &run.battery.digest.to_string()];
        self.read(|db| Ok(db.prepare_cached(sql)?.exists(keys)?))
    }

    /// The calls of the closed runs with this origin.
    pub fn calls_since(&self, origin: Origin, since: Timestamp) -> Result<usize> {
        let sql = "SELECT coalesce(sum(calls), 0) FROM runs WHERE started_at > ? AND origin = ? AND NOT open";
        self.read(|db| {
            Ok(db.query_one(sql, params![since.millis(), origin.to_string()], |row| row.get(0))?)
        })
    }

    pub fn outline(&self, battery: Digest) -> Result<Option<Vec<RegionOutline>>> {
        let sql = "SELECT outline FROM outlines WHERE battery = ?";
        self.read(|db| Ok(decode_all(db, sql, [battery.to_string()])?.pop()))
    }

    pub fn claims(&self, agent: &AgentId) -> Result<Vec<Claim>> {
        let sql = "SELECT claims FROM claims WHERE agent = ?";
        self.read(|db| Ok(decode_all(db, sql, [agent.as_str()])?.pop().unwrap_or_default()))
    }

    /// What a probe has learned before it asks anything. An outline is made only for a new battery.
    pub fn note_probe(
        &self,
        (agent, claims): (&AgentId, &[Claim]),
        (battery, outline): (Digest, impl FnOnce() -> Vec<RegionOutline>),
    ) -> Result<()> {
        self.write(|db| {
            let battery = battery.to_string();
            if !db.prepare("SELECT 1 FROM outlines WHERE battery = ?")?.exists([&battery])? {
                db.execute("INSERT INTO outlines VALUES (?, ?)", [battery, encode(&outline())?])?;
            }
            match claims {
                [] => db.execute("DELETE FROM claims WHERE agent = ?", [agent.as_str()])?,
                _ => db.execute(
                    "REPLACE INTO claims VALUES (?, ?)",
                    [agent.as_str(), &encode(&claims)?],
                )?,
            };
            Ok(())
        })
    }
}

pub(super) fn open(
    db: &Connection,
    prober: &str,
    run: &RunRecord,
    announcement: u64,
) -> Result<(), Fault> {
    let RunRecord { plan, origin, client, started_at, calls, .. } = run;
    db.execute(
        "INSERT INTO runs (id, prober, agent, plan, announcement, open, origin, started_at, calls, client)
         VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?, ?)",
        params![
            plan.run_id,
            prober,
            plan.agent.id.as_str(),
            encode(plan)?,
            announcement,
            origin.to_string(),
            started_at.time().millis(),
            calls,
            client
        ],
    )?;
    Ok(())
}

pub(super) fn close(db: &Connection, closing: &Closing<'_>) -> Result<(), Fault> {
    let Closing { run_id, summary, calls, answers } = closing;
    insert_answers(db, run_id, answers)?;
    let sql = "UPDATE runs SET open = 0, summary = ?, calls = ? WHERE id = ?";
    db.execute(sql, params![encode(summary)?, calls, run_id])?;
    Ok(())
}

fn insert_answers(db: &Connection, run_id: &str, answers: &[Answer]) -> Result<(), Fault> {
    let mut insert = db.prepare_cached("INSERT INTO answers (run, answer) VALUES (?, ?)")?;
    for answer in answers {
        insert.execute([run_id, &encode(answer)?])?;
    }
    Ok(())
}
