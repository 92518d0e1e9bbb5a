//! Puts a plan's tasks to a target until the stopping rule ends the run.

use std::cell::Cell;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio_util::sync::CancellationToken;

use super::line::{Effort, Line};
use super::target::{Failure, Next};
use super::{Answer, Judge, Mark, Region, Target, Task};
use crate::attest::{Counts, Decision, ErrorKind, Plan, RuleName, TaskOutcome};
use crate::support::{Problem, Result};

/// A census asks every task anyway, so it runs this many windows ahead of one that is slow.
const CENSUS_WINDOWS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Tasks in flight, over all regions.
    pub concurrency: usize,
    /// For one task, with its retries and polls.
    pub task_deadline: Duration,
    /// Over all tasks.
    pub retries: usize,
}

impl Limits {
    pub const MAX_CONCURRENCY: u32 = 512;
    pub const MAX_DEADLINE: Duration = Duration::from_secs(3600);
}

impl Default for Limits {
    fn default() -> Self {
        Self { concurrency: 4, task_deadline: Duration::from_secs(120), retries: usize::MAX }
    }
}

#[derive(Debug)]
pub struct Run {
    pub decision: Decision,
    /// Each try at a task, those that the end of the run overtook included.
    pub calls: usize,
    /// The cause of the first task that got no answer.
    pub first_error: Option<String>,
}

/// Any number of regions may run on it side by side.
pub struct Runner<'a> {
    agent: Line<'a>,
    judge: Option<(&'a Judge, Line<'a>)>,
    limits: Limits,
    running: Cell<usize>,
}

/// How a task came out: its outcome, the answer or why there was none, and why that is wrong.
type Graded = (TaskOutcome, String, Option<String>);

impl<'a> Runner<'a> {
    /// It will be given this many `regions` to run.
    pub fn new(
        target: &'a Target,
        judge: Option<&'a Judge>,
        limits: Limits,
        regions: usize,
    ) -> Self {
        let for_judge = Limits { retries: usize::MAX, ..limits };
        let judge = judge.map(|judge| (judge, Line::new(&judge.target, for_judge)));
        Self { agent: Line::new(target, limits), judge, limits, running: regions.into() }
    }

    /// The longest that so many tasks can take: each its full deadline and then a wait as long,
    /// and the same again at a judge.
    pub fn longest(&self, tasks: usize) -> Duration {
        self.limits.task_deadline * tasks as u32 * if self.judge.is_some() { 4 } else { 2 }
    }

    /// Why it stopped calling, and counted the remaining tasks as errors.
    pub fn halted(&self) -> Option<Problem> {
        self.agent.halted.get().map(|problem| problem.clone().at(&self.agent.target.endpoint))
    }

    /// Answers reach `keep` in task order, never in order of arrival: a slow wrong answer must not
    /// be overtaken by quick right ones. An error from `keep` ends the run, as does a judge's outage.
    pub async fn run(
        &self,
        region: &Region,
        plan: &Plan,
        tasks: &[Task],
        mut keep: impl FnMut(Answer, Counts) -> Result<()>,
    ) -> Result<Run> {
        let (ended, mut waiting, mut in_flight) =
            (CancellationToken::new(), tasks.iter(), FuturesOrdered::new());
        let (mut counts, mut calls, mut first_error) = (Counts::default(), 0, None);
        let decision = loop {
            let room = self.window(plan).saturating_sub(in_flight.len());
            in_flight.extend(
                waiting.by_ref().take(room).map(|task| Box::pin(self.answer(region, task, &ended))),
            );
            let (answer, tries) =
                in_flight.next().await.expect("the rule ends a run by its last task")?;
            let outcome = answer.outcome.expect("the run has not ended");
            counts.add(outcome);
            calls += tries;
            if matches!(outcome, TaskOutcome::Error(_)) && tries > 0 {
                first_error.get_or_insert_with(|| answer.text.clone());
            }
            keep(answer, counts)?;
            if let Some(decision) = plan.decide(counts) {
                break decision;
            }
        };
        ended.cancel();
        self.running.update(|regions| regions.saturating_sub(1));
        while let Some(overtaken) = in_flight.next().await {
            if let Ok((answer, tries @ 1..)) = overtaken {
                calls += tries;
                keep(Answer { outcome: None, ..answer }, counts)?;
            }
        }
        Ok(Run { decision, calls, first_error })
    }

    /// How many tasks a run may have started and not yet counted. The regions share the limit, so
    /// that few calls are wasted when each stops.
    fn window(&self, plan: &Plan) -> usize {
        match plan.rule.name {
            RuleName::Sprt => self.limits.concurrency.div_ceil(self.running.get().max(1)),
            RuleName::Census => self.limits.concurrency * CENSUS_WINDOWS,
        }
    }

    /// With the number of calls that it took.
    async fn answer(
        &self,
        region: &Region,
        task: &Task,
        ended: &CancellationToken,
    ) -> Result<(Answer, usize)> {
        let mut effort = Effort::default();
        let graded = tokio::select! {
            biased;
            () = ended.cancelled() => None,
            graded = self.grade(region, task, &mut effort) => Some(graded?),
        };
        let (outcome, text, fault) = graded
            .map_or_else(Default::default, |(outcome, text, fault)| (Some(outcome), text, fault));
        let Task { id: task_id, prompt, expected, .. } = task.clone();
        let answer =
            Answer { task_id, prompt, expected, outcome, text, fault, exchanges: effort.exchanges };
        Ok((answer, effort.calls))
    }

    async fn grade(&self, region: &Region, task: &Task, effort: &mut Effort) -> Result<Graded> {
        let text = match self.agent.ask(region.tool.as_deref(), task, effort).await {
            Ok(text) => text,
            Err(failure) => return Ok((TaskOutcome::Error(failure.kind), failure.cause, None)),
        };
        let scrub = |text: &str| self.agent.target.scrub(text);
        let (shown, mark) = (scrub(&text), region.mark(task, &text));
        let fault = match mark {
            Mark::Right => None,
            // Marked again, since a quotation that cuts a secret short could not be scrubbed.
            Mark::Wrong(_) if shown != text => match region.mark(task, &shown) {
                Mark::Wrong(fault) => Some(fault),
                _ => Some("it holds a secret".into()),
            },
            Mark::Wrong(fault) => Some(fault),
            Mark::Open(answer) => match self.judged(task, &scrub(answer), effort).await? {
                Ok(fault) => fault,
                Err(Failure { kind, cause, .. }) => {
                    return Ok((
                        TaskOutcome::Error(kind),
                        format!("the judge gave no verdict: {cause}"),
                        None,
                    ));
                }
            },
        };
        Ok((if fault.is_some() { TaskOutcome::Failed } else { TaskOutcome::Passed }, shown, fault))
    }

    /// A judge that is away is the prober's own fault, and must not count against the agent.
    async fn judged(
        &self,
        task: &Task,
        answer: &str,
        effort: &mut Effort,
    ) -> Result<Result<Option<String>, Failure>> {
        let (judge, line) = self.judge.as_ref().expect("a battery that needs a judge is given one");
        let mut own = Effort::default();
        let ruling = judge.fault_in(line, task, answer, &mut own).await;
        effort.exchanges.append(own.exchanges);
        match ruling {
            Err(failure) if failure.next != Next::GiveUp || failure.kind == ErrorKind::Timeout => {
                Err(line.halted.get().cloned().unwrap_or_else(|| failure.into()).at("the judge"))
            }
            ruling => Ok(ruling),
        }
    }
}
