//! Starts the probes that the network says are due, within the daily cap on calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::call_budget::{CAP_REMEDY, CallBudget, DAY, count_unused_calls};
use super::engine::{Engine, Requests};
use super::probes::Probes;
use crate::network::{AgentId, Input, ProbeOrder};
use crate::prober::Origin;
use crate::support::{Problem, Result, clock};

const BEAT: Duration = Duration::from_millis(500);
const AGENTS_AT_ONCE: usize = 4;
/// An agent that cannot be probed is tried again after this, then twice this, up to the longest.
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(900);
/// An agent may well start a moment after the node, so fewer failures than this are not reported.
const REPORTED_FAILURES: u32 = 3;
/// How soon the cap is looked at again.
pub(super) const CAP_REST: Duration = Duration::from_secs(60);

pub(super) struct Scheduler {
    probes: Arc<Probes>,
    engine: Requests,
    budget: CallBudget,
    running: BTreeMap<AgentId, Running>,
    /// By agent and origin: when to try again, and the failures in a row.
    rests: BTreeMap<(AgentId, bool), (Instant, u32)>,
}

struct Running {
    is_for_alert: bool,
    /// The most calls that it may make.
    reserved: usize,
    outcome: JoinHandle<Option<Problem>>,
}

impl Scheduler {
    pub(super) fn new(probes: Arc<Probes>, engine: Requests, budget: CallBudget) -> Self {
        Self { probes, engine, budget, running: BTreeMap::new(), rests: BTreeMap::new() }
    }

    pub(super) async fn run(mut self) {
        loop {
            self.collect().await;
            for order in self.due().await {
                let key = (order.agent_id.clone(), order.is_for_alert);
                let is_resting =
                    self.rests.get(&key).is_some_and(|(until, _)| Instant::now() < *until);
                let has_room =
                    self.running.len() < AGENTS_AT_ONCE + usize::from(order.is_for_alert);
                if has_room
                    && !is_resting
                    && !self.running.contains_key(&key.0)
                    && let Err(problem) = self.start(&order).await
                {
                    self.fail(key, problem).await;
                }
            }
            sleep(BEAT).await;
        }
    }

    async fn due(&self) -> Vec<ProbeOrder> {
        let due = |engine: &mut Engine| {
            engine.is_active().then(|| engine.network().due_probes(clock::now()))
        };
        self.engine.run(due).await.ok().flatten().unwrap_or_default()
    }

    async fn collect(&mut self) {
        let ended =
            Vec::from_iter(self.running.extract_if(.., |_, probe| probe.outcome.is_finished()));
        for (id, Running { is_for_alert, outcome, reserved }) in ended {
            *self.budget.lock_reserved().await -= reserved;
            match outcome.await.unwrap_or_else(|error| Some(error.into())) {
                Some(problem) => self.fail((id, is_for_alert), problem).await,
                None => drop(self.rests.remove(&(id, is_for_alert))),
            }
        }
    }

    async fn fail(&mut self, key: (AgentId, bool), problem: Problem) {
        let failures = self.rests.get(&key).map_or(0, |(_, failures)| *failures) + 1;
        let rest = compute_retry_delay(failures);
        if failures >= REPORTED_FAILURES || key.1 {
            self.report(&key.0, &problem).await;
        }
        self.rests.insert(key, (Instant::now() + rest, failures));
    }

    async fn report(&self, id: &AgentId, Problem { cause, remedy }: &Problem) {
        let input = Input::ProbeBlocked(id.clone(), format!("{cause} ({remedy})"));
        // If the node is stopping there is nobody to tell.
        let _ = self.engine.ask(|engine| engine.submit(input)).await;
    }

    async fn start(&mut self, order: &ProbeOrder) -> Result<()> {
        let (id, is_for_alert) = (&order.agent_id, order.is_for_alert);
        let notary = self.probes.notary()?;
        let Some(claim) = notary.try_claim(id)? else { return Ok(()) };
        // Another process may have done the work just before it let the claim go.
        if !self.due().await.contains(order) {
            return Ok(());
        }
        let budget = self.budget.clone();
        let mut reserved_total = budget.lock_reserved().await;
        let left = self.calls_left(is_for_alert).await?.saturating_sub(*reserved_total);
        let mut job = self.probes.shared.config().job(id.as_str(), None)?;
        job.origin = if is_for_alert { Origin::Alert } else { Origin::Schedule };
        match job.fit(&order.regions, left)? {
            Ok(reserved) => {
                // An operator's own request may have come first, and then it will do.
                if let Ok(outcome) = self.probes.start(id, job, Some(claim), |_, _| Ok(())) {
                    *reserved_total += reserved;
                    self.running.insert(id.clone(), Running { is_for_alert, reserved, outcome });
                }
            }
            // Runs seldom use all that they reserve.
            Err(_) if !self.running.is_empty() => {}
            Err(needed) => {
                let cause =
                    format!("a run may take {needed} calls, and the daily cap leaves {left}");
                self.report(id, &Problem::new(cause, CAP_REMEDY)).await;
                self.rests.insert((id.clone(), is_for_alert), (Instant::now() + CAP_REST, 0));
            }
        }
        Ok(())
    }

    /// Alerts stop setting off probes once those have used half the cap, which keeps surfaces fresh.
    async fn calls_left(&self, is_for_alert: bool) -> Result<usize> {
        let cap = self.probes.shared.config().prober.daily_calls;
        let count = move |engine: &mut Engine| {
            let by_alerts = engine.store().calls_since(Origin::Alert, clock::now() - DAY)?;
            if is_for_alert && by_alerts >= cap / 2 {
                Ok(0)
            } else {
                count_unused_calls(engine, cap)
            }
        };
        self.engine.ask(count).await
    }
}

/// The exponential back-off after `failure_count` consecutive failures, counted from 1.
pub(super) fn compute_retry_delay(failure_count: u32) -> Duration {
    LONGEST_REST.min(FIRST_REST * 2_u32.pow(failure_count.clamp(1, 10) - 1))
}
