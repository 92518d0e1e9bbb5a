//! The calls to one target: how many go at once, when to wait, and when to stop calling.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use tokio::sync::{RwLock, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::target::{Failure, Next, QUOTA, REACH};
use super::transcript::Exchanges;
use super::{Limits, Target, Task};
use crate::attest::ErrorKind;
use crate::network::rough_duration;
use crate::support::Problem;

/// The waits before the first and the second retry, where the agent names none.
const BACKOFF: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const THROTTLED_BACKOFF: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(8)];
/// A target that has turned every call away for this long is given up. A limit by the minute is shorter.
const PATIENCE: Duration = Duration::from_secs(90);

pub(super) struct Line<'a> {
    pub(super) target: &'a Target,
    limits: Limits,
    /// There are `issued` slots, and those over `allowed` are withdrawn as they come free.
    slots: Semaphore,
    issued: Cell<usize>,
    allowed: Cell<usize>,
    answers_in_a_row: Cell<usize>,
    /// A throttled task takes this whole, so that others do not use up what its retries need.
    lane: RwLock<()>,
    resume_at: Cell<Instant>,
    turned_away_since: Cell<Option<Instant>>,
    spare_calls: Cell<usize>,
    /// Why no more calls are made.
    pub(super) halted: OnceCell<Problem>,
}

/// What one task has used so far. It outlives a task that is broken off.
#[derive(Default)]
pub(super) struct Effort {
    pub(super) calls: usize,
    pub(super) exchanges: Exchanges,
}

impl<'a> Line<'a> {
    pub(super) fn new(target: &'a Target, limits: Limits) -> Self {
        Self {
            target,
            limits,
            slots: Semaphore::new(limits.concurrency),
            issued: limits.concurrency.into(),
            allowed: limits.concurrency.into(),
            answers_in_a_row: 0.into(),
            lane: RwLock::default(),
            resume_at: Instant::now().into(),
            turned_away_since: None.into(),
            spare_calls: limits.retries.into(),
            halted: OnceCell::new(),
        }
    }

    /// The same task is retried, never swapped, and the first answer is final. Its deadline runs
    /// only while it is asked or told to wait, and not while other tasks are.
    pub(super) async fn ask(
        &self,
        tool: Option<&str>,
        task: &Task,
        effort: &mut Effort,
    ) -> Result<String, Failure> {
        let (_slot, mut alone, deadline) = (self.slot().await, None, self.limits.task_deadline);
        let (mut left, mut retries) = (deadline, 0);
        loop {
            let beside = if alone.is_none() { Some(self.lane.read().await) } else { None };
            self.wait_for_turn().await?;
            let started = Instant::now();
            effort.calls += 1;
            let outcome = timeout(left, self.target.ask(tool, task, &mut effort.exchanges)).await;
            drop(beside);
            let outcome = outcome.unwrap_or_else(|_| Err(Failure::timed_out(deadline)));
            let failure = match self.note(outcome) {
                Ok(text) => return Ok(text),
                Err(failure) => failure,
            };
            let wait = self.wait_after(&failure, retries.min(1));
            left = left.saturating_sub(started.elapsed());
            let Some(wait) =
                wait.filter(|wait| retries < 2 && *wait < left && self.spare_calls.get() > 0)
            else {
                return Err(self.give_up(failure));
            };
            self.spare_calls.update(|spare| spare - 1);
            (left, retries) = (left - wait, retries + 1);
            match failure.next {
                Next::Throttled(_) if alone.is_none() => alone = Some(self.lane.write().await),
                Next::Throttled(_) => {}
                _ => sleep(wait).await,
            }
        }
    }

    async fn slot(&self) -> SemaphorePermit<'_> {
        loop {
            let slot = self.slots.acquire().await.expect("it is never closed");
            if self.issued.get() <= self.allowed.get() {
                return slot;
            }
            self.issued.update(|issued| issued - 1);
            slot.forget();
        }
    }

    async fn wait_for_turn(&self) -> Result<(), Failure> {
        loop {
            if let Some(problem) = self.halted.get() {
                let cause = format!("not asked, since {}", problem.cause);
                return Err(Failure { kind: ErrorKind::Status, cause, next: Next::Halt("") });
            }
            if Instant::now() >= self.resume_at.get() {
                return Ok(());
            }
            sleep_until(self.resume_at.get()).await;
        }
    }

    /// Each refusal halves the calls in flight, and each full round of answers adds one.
    fn note(&self, outcome: Result<String, Failure>) -> Result<String, Failure> {
        let failure = outcome.as_ref().err();
        let is_throttled =
            failure.is_some_and(|failure| matches!(failure.next, Next::Throttled(_)));
        let is_away =
            is_throttled || failure.is_some_and(|failure| failure.kind == ErrorKind::Connect);
        self.turned_away_since.update(|since| since.or(Some(Instant::now())).filter(|_| is_away));
        self.answers_in_a_row.update(|count| if outcome.is_ok() { count + 1 } else { 0 });
        if is_throttled {
            self.allowed.update(|allowed| allowed.div_ceil(2));
        } else if self.answers_in_a_row.get() >= self.allowed.get() {
            self.answers_in_a_row.set(0);
            self.allowed.update(|allowed| self.limits.concurrency.min(allowed + 1));
            self.slots.add_permits(self.allowed.get().saturating_sub(self.issued.get()));
            self.issued.update(|issued| issued.max(self.allowed.get()));
        }
        outcome
    }

    /// How long to wait before trying again. A wait that the agent asks for binds every task.
    fn wait_after(&self, failure: &Failure, retries: usize) -> Option<Duration> {
        match failure.next {
            Next::Retry => return Some(BACKOFF[retries]),
            Next::Throttled(Some(wait)) if wait >= self.limits.task_deadline => {
                let cause =
                    format!("{}, and asks for a wait of {}", failure.cause, rough_duration(wait));
                self.halt(cause, &format!("{QUOTA}; a longer --timeout waits for it"));
            }
            Next::Throttled(asked) => {
                let wait =
                    asked.unwrap_or(THROTTLED_BACKOFF[retries].min(self.limits.task_deadline / 4));
                self.resume_at.update(|at| at.max(Instant::now() + wait));
                return Some(wait);
            }
            Next::Halt(remedy) => self.halt(failure.cause.clone(), remedy),
            Next::GiveUp => {}
        }
        None
    }

    fn give_up(&self, failure: Failure) -> Failure {
        if self.turned_away_since.get().is_some_and(|since| since.elapsed() >= PATIENCE) {
            let cause =
                format!("{}, as to every call for {}", failure.cause, rough_duration(PATIENCE));
            self.halt(cause, if failure.kind == ErrorKind::Connect { REACH } else { QUOTA });
        }
        failure
    }

    fn halt(&self, cause: String, remedy: &str) {
        self.halted.get_or_init(|| Problem::new(cause, remedy));
    }
}
