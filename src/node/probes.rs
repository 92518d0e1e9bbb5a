//! Probes that the node runs in the background, and how each is going.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::shared::Shared;
use super::{Keeper, Notary, ProbeJob, Progress};
use crate::api::{ProbeProgress, ProbeStatus};
use crate::attest::Counts;
use crate::network::{AgentId, Digest};
use crate::support::{Problem, Result, lock};

pub(super) struct Probes {
    pub(super) shared: Arc<Shared>,
    latest: Mutex<BTreeMap<AgentId, ProbeProgress>>,
    counts: Mutex<HashMap<String, Counts>>,
    stop: CancellationToken,
    /// Each running probe holds a receiver until it has closed its runs.
    running: watch::Sender<()>,
}

impl Probes {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            latest: Mutex::default(),
            counts: Mutex::default(),
            stop: CancellationToken::new(),
            running: watch::Sender::new(()),
        }
    }

    pub(super) fn notary(&self) -> Result<Notary> {
        Notary::open(&self.shared.home, &self.shared.config())
    }

    pub(super) fn statuses(&self) -> Vec<ProbeStatus> {
        let latest = lock(&self.latest).clone();
        latest.into_iter().map(|(agent_id, progress)| ProbeStatus { agent_id, progress }).collect()
    }

    pub(super) fn progress(&self, id: &AgentId) -> Option<ProbeProgress> {
        lock(&self.latest).get(id).cloned()
    }

    /// The counts so far of a run that is under way here.
    pub(super) fn counts(&self, run_id: &str) -> Option<Counts> {
        lock(&self.counts).get(run_id).copied()
    }

    /// The handle gives the problem, if the probe ends with one. `conclude` gets that and the
    /// digests of what was signed, before the probe shows as ended.
    pub(super) fn start(
        self: &Arc<Self>,
        id: &AgentId,
        job: ProbeJob,
        claim: Option<File>,
        conclude: impl FnOnce(&[Digest], Option<&Problem>) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Option<Problem>>> {
        let mut latest = lock(&self.latest);
        if latest.get(id).is_some_and(ProbeProgress::is_running) {
            return Err(Problem::new(format!("{id} is being probed already"), "wait for that run"));
        }
        latest.insert(id.clone(), ProbeProgress::Connecting);

        let (probes, id, running) = (self.clone(), id.clone(), self.running.subscribe());
        // A run waits on the store between requests, so it gets a thread of its own.
        Ok(tokio::task::spawn_blocking(move || {
            let set = |progress| drop(lock(&probes.latest).insert(id.clone(), progress));
            let own = RefCell::new(HashSet::new());
            let report = probes.notary().and_then(|notary| {
                let run = job.run(
                    Keeper::Log(&notary),
                    claim,
                    &probes.stop,
                    |Progress { plan, counts }| {
                        own.borrow_mut().insert(plan.run_id.clone());
                        lock(&probes.counts).insert(plan.run_id.clone(), counts);
                        set(ProbeProgress::Running { region_id: plan.region_id.clone(), counts });
                    },
                );
                tokio::runtime::Handle::current().block_on(run)
            });
            lock(&probes.counts).retain(|run_id, _| !own.borrow().contains(run_id));
            let concluded = match &report {
                Ok(report) => conclude(&report.signed, report.halted.as_ref()),
                Err(problem) => conclude(&[], Some(problem)),
            };
            drop(running);
            let runs = report
                .and_then(|report| report.halted.map_or(concluded.map(|()| report.runs), Err));
            set(runs.as_ref().map_or_else(
                |problem| ProbeProgress::Failed(problem.clone()),
                |runs| ProbeProgress::Finished {
                    covered: runs.iter().filter(|run| run.statement.result.covered).count(),
                    regions: runs.len(),
                },
            ));
            runs.err()
        }))
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.running.closed().await;
    }
}
