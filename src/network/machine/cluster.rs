//! What differs when the observers are processes that come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Outcome;
use super::{Inquiry, Key, Network, RuleVerdict};
use crate::network::seating::rebalance;
use crate::network::{
    AgentId, Assessment, Docket, Epoch, EventKind, ObserverId, PARTITIONS, Process, ProcessRole,
    Seats, Severity, Signal, Timestamp, counted, partition,
};

/// Processes may take this long to start before anyone is paged.
const SHORT_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Assembly {
    seats: Vec<Seats>,
    /// Each observer with its run.
    present: BTreeMap<ObserverId, u64>,
    /// Those that were found at fault, until they are started again.
    barred: BTreeSet<ObserverId>,
    /// Since when there have been fewer than two.
    short_since: Option<Timestamp>,
}

impl Network {
    pub fn docket(&self) -> Docket {
        let epochs = self
            .agents
            .values()
            .chain(self.retired.agents.values())
            .map(|own| (&own.id, own.epoch()));
        Docket {
            seats: self.seats.clone(),
            barred: self.ledger.cluster.iter().flat_map(|own| own.barred.clone()).collect(),
            disputed: self.disputed().cloned().collect(),
            epochs: epochs
                .filter(|(_, own)| *own != Epoch::default())
                .map(|(id, own)| (id.clone(), own))
                .collect(),
        }
    }

    /// Whether an assessment that was made in this epoch still counts.
    pub fn is_current(&self, assessment: &Assessment, epoch: Epoch) -> bool {
        let known = self.agents.get(&assessment.agent);
        known.map_or_else(|| self.room().agents > 0, |agent| agent.epoch() == epoch)
    }

    /// Takes note of the processes for the status, and gives a muster if the observers have changed.
    pub fn see(&mut self, processes: Vec<Process>) -> Option<BTreeMap<ObserverId, u64>> {
        self.processes = processes;
        let present =
            self.running(ProcessRole::Observer).map(|own| (own.id.clone(), own.run)).collect();
        Some(present).filter(|present| {
            self.ledger.cluster.as_ref().is_some_and(|own| own.present != *present)
        })
    }

    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    pub fn running(&self, role: ProcessRole) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(move |own| own.role == role && !own.is_lost)
    }

    pub(super) fn seats_of(&self, agent: &AgentId) -> &Seats {
        &self.seats[if self.seats.len() == 1 { 0 } else { partition(agent) }]
    }

    /// The state may have been saved by one process and be loaded by a cluster, or the reverse.
    pub(super) fn take_seats(&mut self) {
        let roster = vec![self.ledger.roster.numbers().map(ObserverId::numbered)];
        self.seats = self.ledger.cluster.as_ref().map_or(roster.clone(), |own| own.seats.clone());
        match (self.settings.is_cluster, &self.ledger.cluster) {
            (true, None) => {
                self.ledger.cluster =
                    Some(Assembly { short_since: Some(self.now), ..Assembly::default() });
                self.reseat(vec![[(); 3].map(|()| ObserverId::vacant()); PARTITIONS]);
            }
            (false, Some(_)) => {
                self.ledger.cluster = None;
                self.reseat(roster);
            }
            _ => {}
        }
    }

    pub(super) fn muster(&mut self, present: BTreeMap<ObserverId, u64>) {
        let Some(assembly) = &mut self.ledger.cluster else { return };
        let has_restarted = |id: &ObserverId| {
            present.get(id).is_some_and(|run| assembly.present.get(id) != Some(run))
        };
        assembly.barred = assembly.barred.iter().filter(|id| !has_restarted(id)).cloned().collect();
        assembly.short_since =
            (present.len() < 2).then(|| assembly.short_since.unwrap_or(self.now));
        let observers = Vec::from_iter(present.keys().cloned());
        assembly.present = present;
        self.share_out();
        let summary =
            format!("the agents are shared among {}", counted(observers.len(), "observer"));
        self.emit(Vec::new(), summary, EventKind::ObserversChanged { observers });
        self.review_observer_alert();
    }

    /// Whether it was in good standing until now.
    pub(super) fn bar(&mut self, id: &ObserverId) -> bool {
        let is_new = self.ledger.cluster.as_mut().is_some_and(|own| own.barred.insert(id.clone()));
        if is_new {
            self.share_out();
        }
        is_new
    }

    /// A barred observer keeps its seats while nobody else can take them. Alone it moves no trust.
    fn share_out(&mut self) {
        let Some(Assembly { present, barred, .. }) = &self.ledger.cluster else { return };
        let (suspect, mut fit): (BTreeSet<_>, BTreeSet<_>) =
            present.keys().cloned().partition(|id| barred.contains(id));
        fit.extend(suspect.into_iter().take(2_usize.saturating_sub(fit.len())));
        let mut seats = self.seats.clone();
        rebalance(&mut seats, &fit);
        self.reseat(seats);
    }

    /// A successor carries on from its seat's baselines and evidence, so the seat's last word
    /// stands for it, unless that was the word of a barred observer.
    fn reseat(&mut self, seats: Vec<Seats>) {
        let before =
            Vec::from_iter(self.agents.keys().map(|id| (id.clone(), self.seats_of(id).clone())));
        let barred = self.ledger.cluster.iter_mut().fold(BTreeSet::new(), |_, own| {
            own.seats.clone_from(&seats);
            own.barred.clone()
        });
        self.seats = seats;
        self.unsaved.insert(Key::Ledger);
        for (id, old) in before {
            let new = self.seats_of(&id).clone();
            if old == new {
                continue;
            }
            let agent = self.agent_mut(&id);
            let mut words = std::mem::take(&mut agent.assessments);
            for (old, new) in
                old.iter().zip(&new).filter(|(old, new)| old == new || !barred.contains(*old))
            {
                let word =
                    words.remove(old).map(|own| Assessment { observer: new.clone(), ..*own });
                agent.assessments.extend(word.map(|own| (new.clone(), own.into())));
            }
            match words.is_empty() {
                true => agent.inquiry.forgive(),
                false => agent.inquiry = Inquiry::default(),
            }
            if new[2].is_vacant() {
                self.set_recruited(&id, false);
            }
            if !words.is_empty() {
                self.review_cases(&id);
            }
        }
    }

    pub(super) fn review_observer_alert(&mut self) {
        let assembly = self.ledger.cluster.as_ref();
        match assembly.filter(|own| own.short_since.is_some_and(|at| self.now - at >= SHORT_FOR)) {
            Some(own) => {
                let summary = format!(
                    "with {} running no trust can move; start two",
                    counted(own.present.len(), "observer")
                );
                let is_new = !self.firing.contains_key(&(None, Signal::Observer));
                self.raise(None, Signal::Observer, Severity::Critical, summary);
                if is_new {
                    self.announce(None, Signal::Observer, Vec::new());
                }
            }
            None => self.expire_observer_alert(),
        }
    }

    /// N-2. An agent on loopback is on the host of a gateway.
    pub(super) fn independence(&self) -> Outcome {
        if !self.settings.is_cluster {
            return (
                RuleVerdict::DeclaredOnly,
                "the observers run in the gateway's own process".into(),
            );
        }
        let named = self.settings.agents.values().filter_map(|own| own.host.as_deref());
        let gateways = self.running(ProcessRole::Gateway).map(|own| own.host.as_str());
        let busy = BTreeSet::from_iter(named.chain(gateways));
        match self.running(ProcessRole::Observer).find(|own| busy.contains(own.host.as_str())) {
            Some(Process { id, host, .. }) => (
                RuleVerdict::DeclaredOnly,
                format!(
                    "observers are processes of their own, but {id} shares {host} with a gateway or an agent"
                ),
            ),
            None if self.running(ProcessRole::Observer).next().is_none() => {
                (RuleVerdict::DeclaredOnly, "no observer is running".into())
            }
            None => (
                RuleVerdict::Holds,
                "no observer is on the host of a gateway, or on one that an agent's URL names"
                    .into(),
            ),
        }
    }

    /// N-8.
    pub(super) fn isolation(&self) -> Outcome {
        match self.running(ProcessRole::Homeostasis).next() {
            Some(monitor) => (
                RuleVerdict::Holds,
                format!("the trace is computed by {}, which has no other role", monitor.id),
            ),
            None if self.settings.is_cluster => (
                RuleVerdict::Broken,
                "no homeostasis monitor is running, so the controller stands in".into(),
            ),
            None => {
                (RuleVerdict::DeclaredOnly, "homeostasis runs in the gateway's own process".into())
            }
        }
    }
}
