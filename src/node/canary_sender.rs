//! Sends the canary batches that the network says are due, and delivers their replies.
//!
//! Members of a route are sent as one group. A group connects first and is counted against
//! `daily_calls` afterwards, so an outage uses no budget and the members start at the same time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::call_budget::{CAP_REMEDY, CallBudget, count_unused_calls};
use super::engine::{Engine, Requests};
use super::home::Secret;
use super::scheduler::{CAP_REST, compute_retry_delay};
use super::shared::Shared;
use super::{BatchResults, CanaryCodec, Config};
use crate::network::{AgentId, CanaryBatch, CanaryProgress, Input, Settings, Timestamp};
use crate::prober::{Target, replay_requests};
use crate::support::{Problem, Result, clock, printable};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_CONCURRENT_GROUPS: usize = 8;

pub(super) struct CanarySender {
    shared: Arc<Shared>,
    context: GroupContext,
    running: Vec<RunningGroup>,
    backoffs: BTreeMap<AgentId, Backoff>,
}

/// What the task of one group needs.
#[derive(Clone)]
struct GroupContext {
    config: Arc<Config>,
    engine: Requests,
    budget: CallBudget,
    codec: CanaryCodec,
}

struct RunningGroup {
    agent_ids: BTreeSet<AgentId>,
    task: JoinHandle<Failures>,
}

struct Backoff {
    retry_at: Instant,
    failure_count: u32,
}

type Failures = Vec<(AgentId, Failure)>;

#[derive(Clone, Copy)]
enum Failure {
    /// `daily_calls` leaves too few calls.
    Capped,
    /// The agent or the engine was unavailable.
    Unavailable,
}

/// The answer to whether a group's due batches fit in `daily_calls`.
enum Admission {
    /// Empty if nothing is due, or if running probes have reserved the calls.
    Admitted(Vec<AdmittedBatch>),
    Capped,
}

struct AdmittedBatch {
    batch: CanaryBatch,
    started_at: Timestamp,
    /// Identifies the baseline that the batch was recorded in.
    rebaseline_count: Option<u32>,
}

impl CanarySender {
    pub(super) fn new(
        shared: Arc<Shared>,
        engine: Requests,
        budget: CallBudget,
        secret: &Secret,
    ) -> Self {
        let codec =
            CanaryCodec { sketcher: secret.sketcher(), cipher: secret.derive_canary_cipher() };
        let context = GroupContext { config: shared.config(), engine, budget, codec };
        Self { shared, context, running: Vec::new(), backoffs: BTreeMap::new() }
    }

    /// Dropping the future cancels every batch that is in flight.
    pub(super) async fn run(mut self) {
        let cancellation = CancellationToken::new();
        let _guard = cancellation.drop_guard_ref();
        loop {
            self.collect_finished().await;
            self.refresh_config();
            for agent_ids in self.list_ready_groups().await {
                let task = self.spawn_group(agent_ids.clone(), cancellation.clone());
                self.running.push(RunningGroup { agent_ids, task });
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// A reload may have fixed an address or raised the cap, so it ends every back-off.
    fn refresh_config(&mut self) {
        let config = self.shared.config();
        if !Arc::ptr_eq(&config, &self.context.config) {
            self.context.config = config;
            self.backoffs.clear();
        }
    }

    async fn collect_finished(&mut self) {
        let finished =
            Vec::from_iter(self.running.extract_if(.., |group| group.task.is_finished()));
        for RunningGroup { agent_ids, task } in finished {
            let failures =
                task.await.unwrap_or_else(|_| fail_all(&agent_ids, Failure::Unavailable));
            let mut failures = BTreeMap::from_iter(failures);
            for id in agent_ids {
                let previous_count = self.backoffs.remove(&id).map_or(0, |old| old.failure_count);
                let (delay, failure_count) = match failures.remove(&id) {
                    None => continue,
                    Some(Failure::Capped) => (CAP_REST, previous_count),
                    Some(Failure::Unavailable) => {
                        (compute_retry_delay(previous_count + 1), previous_count + 1)
                    }
                };
                self.backoffs
                    .insert(id, Backoff { retry_at: Instant::now() + delay, failure_count });
            }
        }
    }

    /// The groups to start now. A group waits while a batch of any of its replicas is in flight.
    async fn list_ready_groups(&self) -> Vec<BTreeSet<AgentId>> {
        let settings = &self.context.config.settings;
        let free_count = MAX_CONCURRENT_GROUPS - self.running.len();
        if free_count == 0 || settings.agents.values().all(|agent| agent.canaries.is_empty()) {
            return Vec::new();
        }
        let due = self.context.engine.run(|engine| list_due_batches(engine)).await;
        let is_ready = |id: &AgentId| {
            self.backoffs.get(id).is_none_or(|backoff| backoff.retry_at <= Instant::now())
        };
        let due_ids = due.into_iter().flatten().map(|batch| batch.agent_id).filter(is_ready);
        let is_running = |id| self.running.iter().any(|group| group.agent_ids.contains(id));
        let groups = group_replicas(due_ids.collect(), settings);
        let idle = groups.iter().filter(|group| {
            !group.iter().flat_map(|id| settings.list_replicas(id).chain([id])).any(is_running)
        });
        idle.take(free_count).cloned().collect()
    }

    /// A [`Target`] is not `Send`, so each group has a thread of its own.
    fn spawn_group(
        &self,
        agent_ids: BTreeSet<AgentId>,
        cancellation: CancellationToken,
    ) -> JoinHandle<Failures> {
        let context = self.context.clone();
        tokio::task::spawn_blocking(move || {
            tokio::runtime::Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    () = cancellation.cancelled() => Failures::new(),
                    result = context.send_group(&agent_ids) => {
                        result.unwrap_or_else(|_| fail_all(&agent_ids, Failure::Unavailable))
                    }
                }
            })
        })
    }
}

impl GroupContext {
    /// An error means that the engine could not commit.
    async fn send_group(&self, agent_ids: &BTreeSet<AgentId>) -> Result<Failures> {
        // This check commits nothing. It avoids connecting for calls that cannot be made.
        match self.admit_batches(agent_ids.clone(), |_, _| Ok(())).await? {
            Admission::Capped => return Ok(fail_all(agent_ids, Failure::Capped)),
            Admission::Admitted(batches) if batches.is_empty() => return Ok(Failures::new()),
            Admission::Admitted(_) => {}
        }
        let mut failures = Failures::new();
        let mut targets = BTreeMap::new();
        let connections = join_all(agent_ids.iter().map(|id| self.connect_target(id))).await;
        for (id, connection) in agent_ids.iter().zip(connections) {
            match connection {
                Ok(target) => drop(targets.insert(id.clone(), target)),
                Err(problem) => failures.push(self.report_outage(id, problem).await),
            }
        }
        let result = self.send_batches(&targets).await;
        join_all(targets.into_values().map(Target::close)).await;
        failures.extend(result?);
        Ok(failures)
    }

    async fn connect_target(&self, id: &AgentId) -> Result<Target> {
        Target::connect(&self.config.target(id.as_str())?).await
    }

    async fn send_batches(&self, targets: &BTreeMap<AgentId, Target>) -> Result<Failures> {
        let agent_ids = BTreeSet::from_iter(targets.keys().cloned());
        let Admission::Admitted(batches) =
            self.admit_batches(agent_ids.clone(), submit_started).await?
        else {
            return Ok(fail_all(&agent_ids, Failure::Capped));
        };
        let results = join_all(batches.iter().map(async |admitted| {
            let id = &admitted.batch.agent_id;
            let problem = self.send_batch(&targets[id], admitted).await.err()?;
            Some(self.report_outage(id, problem).await)
        }));
        Ok(results.await.into_iter().flatten().collect())
    }

    /// Lists the batches of `agent_ids` that are due at this moment. If they all fit in
    /// `daily_calls`, it calls `on_admitted` for each before anything else can use the budget.
    async fn admit_batches(
        &self,
        agent_ids: BTreeSet<AgentId>,
        on_admitted: fn(&mut Engine, &CanaryBatch) -> Result<()>,
    ) -> Result<Admission> {
        let guard = self.budget.lock_reserved().await;
        let (reserved_count, cap) = (*guard, self.config.prober.daily_calls);
        let admit = move |engine: &mut Engine| {
            let mut batches = list_due_batches(engine);
            batches.retain(|batch| agent_ids.contains(&batch.agent_id));
            let call_count: usize = batches.iter().map(|batch| batch.calls.len()).sum();
            let unused_count = count_unused_calls(engine, cap)?;
            if call_count > unused_count {
                let cause = format!(
                    "they take {call_count} calls, and the daily cap leaves {unused_count}"
                );
                for batch in &batches {
                    submit_blocked(engine, &batch.agent_id, &Problem::new(&cause, CAP_REMEDY))?;
                }
                return Ok(Admission::Capped);
            }
            // Probes seldom use all that they reserve, so the next poll tries again.
            if call_count + reserved_count > unused_count {
                batches.clear();
            }
            let started_at = clock::now();
            let admitted = batches.into_iter().map(|batch| {
                on_admitted(engine, &batch)?;
                let rebaseline_count = engine.network().rebaseline_count(&batch.agent_id);
                Ok(AdmittedBatch { batch, started_at, rebaseline_count })
            });
            admitted.collect::<Result<_>>().map(Admission::Admitted)
        };
        self.engine.ask(admit).await
    }

    async fn send_batch(&self, target: &Target, admitted: &AdmittedBatch) -> Result<()> {
        let AdmittedBatch { ref batch, started_at, rebaseline_count } = *admitted;
        let requests = self.codec.decrypt_requests(batch)?;
        let outputs = replay_requests(target, self.config.prober.limits, &requests).await;
        let BatchResults { reports, finished } =
            self.codec.encode_results(batch, started_at, &requests, &outputs);
        let id = batch.agent_id.clone();
        let deliver = move |engine: &mut Engine| {
            if engine.is_active() && engine.network().rebaseline_count(&id) == rebaseline_count {
                engine.record(reports, 0)?;
                engine.submit(finished)?;
            }
            Ok(())
        };
        self.engine.ask(deliver).await?;
        if outputs.iter().all(Option::is_none) {
            // The agent's error text is omitted, because it may quote a request (N-7).
            let cause = format!("all {} calls of the last batch failed", outputs.len());
            let remedy = format!("check the agent, and [agents.{}.auth]", batch.agent_id);
            return Err(Problem::new(cause, remedy));
        }
        Ok(())
    }

    async fn report_outage(&self, id: &AgentId, problem: Problem) -> (AgentId, Failure) {
        let agent_id = id.clone();
        // This fails only if the node is stopping or is no longer the active controller.
        let _ = self.engine.ask(move |engine| submit_blocked(engine, &agent_id, &problem)).await;
        (id.clone(), Failure::Unavailable)
    }
}

fn list_due_batches(engine: &Engine) -> Vec<CanaryBatch> {
    if engine.is_active() { engine.network().list_due_canaries(clock::now()) } else { Vec::new() }
}

fn submit_started(engine: &mut Engine, batch: &CanaryBatch) -> Result<()> {
    let progress = CanaryProgress::Started { call_count: batch.calls.len() as u32 };
    engine.submit(Input::CanaryProgress(batch.agent_id.clone(), progress)).map(drop)
}

fn submit_blocked(engine: &mut Engine, id: &AgentId, problem: &Problem) -> Result<()> {
    let obstacle = format!("{} ({})", problem.cause, problem.remedy);
    tracing::warn!(agent = id.as_str(), "canaries cannot run: {}", printable(&obstacle));
    engine.submit(Input::CanaryProgress(id.clone(), CanaryProgress::Blocked(obstacle))).map(drop)
}

fn fail_all(agent_ids: &BTreeSet<AgentId>, failure: Failure) -> Failures {
    agent_ids.iter().map(|id| (id.clone(), failure)).collect()
}

/// Partitions `agent_ids` into the sets that are connected by routes.
fn group_replicas(mut agent_ids: BTreeSet<AgentId>, settings: &Settings) -> Vec<BTreeSet<AgentId>> {
    let mut groups = Vec::new();
    while let Some(first) = agent_ids.pop_first() {
        let mut group = BTreeSet::new();
        let mut pending = vec![first];
        while let Some(id) = pending.pop() {
            pending
                .extend(settings.list_replicas(&id).filter_map(|replica| agent_ids.take(replica)));
            group.insert(id);
        }
        groups.push(group);
    }
    groups
}
