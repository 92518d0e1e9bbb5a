//! Auditing a whole log. It is read piece by piece, and only the newest of each topic is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::canonical::Json;
use super::merkle::{Levels, leaf_hash};
use super::verify::CLOCK_SKEW;
use super::{
    Announcement, Authentic, Checkpoint, Rejection, ResultStatement, Statement, TrustedKeys,
    consistency,
};
use crate::network::{AgentId, Digest, Timestamp, WholeSecond};

/// Lines are parsed side by side, once there are this many bytes of them.
const BATCH_BYTES: usize = 4 << 20;
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_ENTRIES: u64 = 50_000_000;

/// An audit that is under way.
pub struct Audit {
    log: AuditedLog,
    unread: Vec<u8>,
    /// It is only the prober's fault if the root turns out to be the one that it signed.
    first_fault: Option<Rejection>,
    closed: HashSet<Digest>,
    last_issued_at: WholeSecond,
}

/// A log that is the one its prober signed, and whose entries are true to each other.
#[derive(Debug)]
pub struct AuditedLog {
    pub prober: String,
    /// None for a log that came without one. Only the documents' checkpoints vouch for it then.
    pub checkpoint: Option<Checkpoint>,
    /// It has the lines past the checkpoint too, as a publication that is under way leaves some.
    tree: Levels,
    open: HashMap<String, Announcement>,
    agents: BTreeMap<AgentId, Newest>,
    pub(super) aborts: usize,
}

#[derive(Debug, Default)]
struct Newest {
    surface: Option<Logged<()>>,
    results: BTreeMap<String, Logged<Box<ResultStatement>>>,
}

#[derive(Debug)]
struct Logged<T> {
    index: u64,
    digest: Digest,
    value: T,
}

/// A statement, its digest and the digest of its plan.
type Entry = (Statement, Digest, Option<Digest>);

impl Audit {
    pub fn new(prober: String, checkpoint: Option<Checkpoint>) -> Self {
        let (tree, open, agents, unread, closed) = Default::default();
        let log = AuditedLog { prober, checkpoint, tree, open, agents, aborts: 0 };
        Self { log, unread, first_fault: None, closed, last_issued_at: Timestamp::default().into() }
    }

    /// Takes the next bytes of the log, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Rejection> {
        self.unread.extend(bytes);
        if self.unread.len() >= BATCH_BYTES && bytes.contains(&b'\n') {
            self.read(memchr::memrchr(b'\n', &self.unread).map_or(0, |end| end + 1));
        }
        match self.unread.len() > MAX_LINE_BYTES || self.log.tree.size() > MAX_ENTRIES {
            true => Err(Rejection::Malformed(
                "the log has a line over 64 MiB, or over 50 million lines".into(),
            )),
            false => Ok(()),
        }
    }

    pub fn finish(mut self, keys: &TrustedKeys) -> Result<AuditedLog, Rejection> {
        self.read(self.unread.len());
        if let Some(checkpoint) = &self.log.checkpoint {
            if self.log.tree.head(checkpoint.head.size) != Some(checkpoint.head) {
                return Err(Rejection::AlteredLog);
            }
            checkpoint.check(keys, self.last_issued_at)?;
        }
        self.first_fault.map_or(Ok(self.log), Err)
    }

    fn read(&mut self, end: usize) {
        let rest = self.unread.split_off(end);
        let batch = std::mem::replace(&mut self.unread, rest);
        let lines = batch.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
        let signed = self.log.checkpoint.as_ref().map_or(u64::MAX, |own| own.head.size);
        let first = self.log.tree.size();
        let parsed = lines.par_iter().enumerate().map(|(offset, leaf)| {
            let counts = first + (offset as u64) < signed && self.first_fault.is_none();
            (leaf_hash(leaf), counts.then(|| parse(leaf)))
        });
        for (index, (hash, entry)) in (first..).zip(parsed.collect::<Vec<_>>()) {
            self.log.tree.push(hash);
            let Some(entry) = entry.filter(|_| self.first_fault.is_none()) else { continue };
            let entry = entry.map_err(|rejection| format!("is unsound: {rejection}"));
            let outcome = entry.and_then(|entry| self.enter(index, entry).map_err(Into::into));
            self.first_fault =
                outcome.err().map(|fault| Rejection::FalseEntry { entry: index + 1, fault });
        }
    }

    fn enter(&mut self, index: u64, entry: Entry) -> Result<(), &'static str> {
        let (statement, digest, commitment) = entry;
        need(statement.prober() == self.log.prober, "is by another prober")?;
        self.last_issued_at = self.last_issued_at.max(statement.issued_at());
        if let Some(plan) = statement.plan() {
            let announced = self.log.open.remove(&plan.run_id);
            let announced = announced.ok_or("closes a run that is not open")?;
            need(Some(announced.commitment) == commitment, "has another plan than was announced")?;
            self.closed.insert(Digest::of(&plan.run_id));
        }
        match statement {
            Statement::Announcement(run) => {
                let is_closed = self.closed.contains(&Digest::of(&run.run_id));
                let is_open = self.log.open.insert(run.run_id.clone(), run).is_some();
                need(!is_closed && !is_open, "announces a run for the second time")?;
            }
            Statement::Abort(_) => self.log.aborts += 1,
            Statement::Result(mut result) => {
                let regions =
                    &mut self.log.agents.entry(result.plan.agent.id.clone()).or_default().results;
                follows(&result, regions.get(&result.plan.region_id))?;
                result.result.task_results = Vec::new();
                regions
                    .insert(result.plan.region_id.clone(), Logged { index, digest, value: result });
            }
            Statement::Surface(signed) => {
                let newest = self.log.agents.entry(signed.surface.agent_id).or_default();
                let last = newest.surface.replace(Logged { index, digest, value: () });
                need(
                    signed.previous == last.map(|last| last.digest),
                    "skips the surface before it",
                )?;
            }
        }
        Ok(())
    }
}

fn parse(leaf: &[u8]) -> Result<Entry, Rejection> {
    let json = Json::parse(leaf)?;
    let statement: Statement = json.read()?;
    consistency::check(&statement)?;
    let commitment = statement.plan().map(|_| json.member("plan").digest());
    Ok((statement, Digest::of(leaf), commitment))
}

/// A false `incumbent` would buy an agent an easier test.
fn follows(
    result: &ResultStatement,
    last: Option<&Logged<Box<ResultStatement>>>,
) -> Result<(), &'static str> {
    let ResultStatement { plan, result, .. } = result;
    need(plan.previous == last.map(|last| last.digest), "skips the result before it")?;
    // A plan is made a moment before it runs, so either answer is true around the expiry.
    let mut times =
        [result.run_at.time() - CLOCK_SKEW, result.run_at.time() + CLOCK_SKEW].into_iter();
    let confers =
        |at| last.is_some_and(|last| last.value.confers_incumbency(plan.battery.digest, at));
    need(times.any(|at| confers(at) == plan.incumbent), "is wrong about being an incumbent")
}

fn need(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

impl AuditedLog {
    /// The entries that were audited.
    pub fn size(&self) -> u64 {
        self.checkpoint.as_ref().map_or(self.tree.size(), |own| own.head.size)
    }

    pub fn agents(&self) -> impl Iterator<Item = &AgentId> {
        self.agents.keys()
    }

    pub fn has_surface(&self, agent: &AgentId) -> bool {
        self.agents.get(agent).is_some_and(|newest| newest.surface.is_some())
    }

    /// The agent's results that no surface has taken in yet.
    pub fn late_results(&self, agent: &AgentId) -> BTreeSet<Digest> {
        let Some(Newest { surface, results }) = self.agents.get(agent) else {
            return BTreeSet::new();
        };
        let since = surface.as_ref().map(|surface| surface.index);
        results
            .values()
            .filter(|result| Some(result.index) > since)
            .map(|result| result.digest)
            .collect()
    }

    pub(super) fn open_runs(&self) -> usize {
        self.open.len()
    }

    /// An announcement hides its agent, so an overdue run counts against the whole prober.
    pub(super) fn check_none_overdue(&self, now: Timestamp) -> Result<(), Rejection> {
        match self.open.values().min_by_key(|run| (run.close_by, &run.run_id)) {
            Some(run) if run.close_by.time() < now => {
                Err(Rejection::Overdue { run_id: run.run_id.clone(), close_by: run.close_by })
            }
            _ => Ok(()),
        }
    }

    /// Whether another checkpoint of its prober's is a past state of this log.
    pub fn check_extends(&self, other: &Checkpoint) -> Result<(), Rejection> {
        let (prober, seen) = (self.prober.clone(), other.head.size);
        match self.tree.head(seen) {
            Some(head) if head == other.head => Ok(()),
            Some(_) if self.checkpoint.is_none() => Err(Rejection::AlteredLog),
            Some(_) => Err(Rejection::Forked { prober, size: seen }),
            None => Err(Rejection::RolledBack { prober, size: self.size(), seen }),
        }
    }

    pub(super) fn check_newest(&self, document: &Authentic) -> Result<(), Rejection> {
        let newest = document.statement().topic().and_then(|(agent, region)| {
            let Newest { surface, results } = self.agents.get(agent)?;
            region.map_or(surface.as_ref().map(|own| own.index), |id| Some(results.get(id)?.index))
        });
        newest
            .filter(|index| *index > document.index())
            .map_or(Ok(()), |index| Err(Rejection::Superseded(index + 1)))
    }
}
