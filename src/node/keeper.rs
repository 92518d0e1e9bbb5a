//! Where a run is recorded: in the prober's log, or for a trial only beside it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Notary;
use crate::attest::canonical;
use crate::attest::{Abort, Counts, Plan, ResultStatement, Statement, TaskOutcome, Verdict};
use crate::network::{Digest, WholeSecond};
use crate::prober::{Answer, Origin, Run, RunRecord, RunSummary};
use crate::store::{Closing, Store};
use crate::support::{Result, clock};

/// How much of a transcript a crash can lose.
const KEEP_EVERY: Duration = Duration::from_millis(500);
const KEEP_ANSWERS: usize = 500;

#[derive(Clone, Copy)]
pub enum Keeper<'a> {
    Log(&'a Notary),
    Trial(&'a Store),
}

impl<'a> Keeper<'a> {
    pub fn store(self) -> &'a Store {
        match self {
            Self::Log(notary) => &notary.store,
            Self::Trial(store) => store,
        }
    }

    pub fn notary(self) -> Option<&'a Notary> {
        if let Self::Log(notary) = self { Some(notary) } else { None }
    }

    /// Gives the time at which the runs begin. They must all be closed within `allowed`.
    pub(super) fn open(
        self,
        plans: Vec<Plan>,
        (origin, client): (Origin, &Option<String>),
        allowed: Duration,
    ) -> Result<WholeSecond> {
        let started_at = clock::now().into();
        let record = |plan: Plan| RunRecord {
            calls: plan.rule.max_tasks,
            plan,
            origin,
            client: client.clone(),
            started_at,
            summary: None,
        };
        let runs = plans.into_iter().map(record).collect();
        match self {
            Self::Log(notary) => notary.announce(runs, allowed)?,
            Self::Trial(store) => store.open_trials(&runs)?,
        }
        Ok(started_at)
    }

    /// The log is public, so the reason must name no file.
    pub(super) fn abort(self, plan: &Plan, reason: &str) -> Result<()> {
        let (mut transcript, kept) =
            (Transcript::new(self, plan), self.store().answers(&plan.run_id)?);
        kept.iter().for_each(|answer| transcript.count(answer));
        let Counts { passed, failed, errors } = transcript.counts;
        let (prober, issued_at, reason) = (self.prober(), clock::now().into(), reason.into());
        let abort = Abort { prober, issued_at, plan: plan.clone(), reason, passed, failed, errors };
        transcript.close(&Statement::Abort(abort.into()), None, kept.len()).map(drop)
    }

    fn prober(self) -> String {
        self.notary().map_or("", Notary::prober).into()
    }
}

/// Answers go to the store as they come, so only their digests and outcomes stay in memory.
pub(super) struct Transcript<'a> {
    keeper: Keeper<'a>,
    plan: &'a Plan,
    digests: Vec<Digest>,
    counted: Vec<(String, TaskOutcome)>,
    counts: Counts,
    tasks: HashSet<Digest>,
    unkept: Vec<Answer>,
    kept_at: Instant,
}

/// A run that has ended with a result.
pub struct Measured {
    pub statement: ResultStatement,
    pub summary: RunSummary,
    pub run: Run,
    /// Of its statement in the log. None for a trial.
    pub digest: Option<Digest>,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(keeper: Keeper<'a>, plan: &'a Plan) -> Self {
        let (digests, counted, counts, tasks, unkept) = Default::default();
        Self { keeper, plan, digests, counted, counts, tasks, unkept, kept_at: Instant::now() }
    }

    pub(super) fn add(&mut self, answer: Answer) -> Result<()> {
        self.count(&answer);
        self.digests.push(Digest::of(canonical::unguarded(&answer)));
        self.unkept.push(answer);
        let is_due = self.kept_at.elapsed() >= KEEP_EVERY || self.unkept.len() >= KEEP_ANSWERS;
        if is_due { self.keep() } else { Ok(()) }
    }

    fn count(&mut self, answer: &Answer) {
        if let Some(outcome) = answer.outcome {
            self.counts.add(outcome);
            self.counted.push((answer.task_id.clone(), outcome));
            self.tasks.insert(Digest::of([&answer.prompt, "\0", &answer.expected].concat()));
        }
    }

    pub(super) fn keep(&mut self) -> Result<()> {
        self.keeper.store().keep_answers(&self.plan.run_id, &self.unkept)?;
        (self.unkept, self.kept_at) = (Vec::new(), Instant::now());
        Ok(())
    }

    pub(super) fn conclude(&mut self, run_at: WholeSecond, run: Run) -> Result<Measured> {
        // Over the list of the answers' digests, so that one answer can be shown without the others.
        let digest = Digest::of(canonical::unguarded(&self.digests));
        let times = [run_at, WholeSecond::from(clock::now()).max(run_at)];
        let (prober, plan) = (self.keeper.prober(), self.plan.clone());
        let statement =
            ResultStatement::new(prober, times, plan, &self.counted, run.decision, digest);
        let signed = Statement::Result(statement.clone().into());
        let (summary, digest) = self.close(&signed, Some(statement.verdict), run.calls)?;
        Ok(Measured { statement, summary, run, digest })
    }

    fn close(
        &self,
        statement: &Statement,
        verdict: Option<Verdict>,
        calls: usize,
    ) -> Result<(RunSummary, Option<Digest>)> {
        let summary = RunSummary { verdict, counts: self.counts, distinct_tasks: self.tasks.len() };
        let closing = Closing { run_id: &self.plan.run_id, summary, calls, answers: &self.unkept };
        match self.keeper {
            Keeper::Log(notary) => Ok((summary, Some(notary.close(statement, &closing)?))),
            Keeper::Trial(store) => store.close_trial(&closing).map(|()| (summary, None)),
        }
    }
}
