//! The observers of one process, kept in line with the network's roster.

use crate::detect::{Checkpoint, Observer, Opened, Sketch, Unreadable};
use crate::network::{AgentId, Assessment, EventKind, Network, ObserverId, Scan, Timestamp, Vote};

/// Stands between the observers and the network, as a compromised observer's host would. It may
/// change an assessment, or drop it.
pub type Tamper = Box<dyn FnMut(Assessment) -> Option<Assessment> + Send>;

/// Has the second observer say that all is well, whenever `lies`. The demo shows what comes of it.
pub fn lying_observer(lies: impl Fn() -> bool + Send + 'static) -> Tamper {
    let liar = ObserverId::numbered(2);
    Box::new(move |mut assessment| {
        if assessment.observer == liar && lies() {
            (assessment.cases, assessment.drift) = (Vec::new(), 0.0);
            assessment.scan =
                assessment.scan.map(|scan| Scan { vote: Vote::Healthy, leans: None, ..scan });
        }
        Some(assessment)
    })
}

pub(super) struct Cohort {
    /// In the order of the roster, so the reserve comes last.
    observers: [Observer; 3],
    tamper: Option<Tamper>,
}

impl Cohort {
    pub(super) fn new(network: &Network, tamper: Option<Tamper>) -> Self {
        let mut observers =
            network.roster().numbers().map(|number| Observer::new(number, network.settings()));
        observers[..2].iter_mut().for_each(Observer::watch_all);
        Self { observers, tamper }
    }

    /// A checkpoint of an observer that has been replaced, or of the reserve, is passed over.
    pub(super) fn resume(&mut self, checkpoint: Opened) -> Result<(), Unreadable> {
        let observer =
            self.observers[..2].iter_mut().find(|observer| *observer.id() == checkpoint.observer);
        observer.map_or(Ok(()), |observer| observer.resume(checkpoint))
    }

    /// Gives each observer any baseline that it should have and lacks.
    pub(super) fn share_baselines(&mut self, network: &Network) {
        let [first, second, reserve] = &mut self.observers;
        let agents: Vec<AgentId> = first.agents().chain(second.agents()).cloned().collect();
        for agent in &agents {
            first.take_over(second, agent);
            second.take_over(first, agent);
        }
        network.disputed().for_each(|agent| reserve.take_over(first, agent));
    }

    /// Does what an event asks of observers.
    pub(super) fn follow(&mut self, event: &EventKind, network: &Network) {
        let [first, _, reserve] = &mut self.observers;
        match event {
            EventKind::Recruitment { agent_id, recruited: true, .. } => {
                reserve.take_over(first, agent_id)
            }
            EventKind::Recruitment { agent_id, recruited: false, .. } => reserve.forget(agent_id),
            EventKind::Rebaseline { agent_id, .. } => {
                self.observers.iter_mut().for_each(|o| o.forget(agent_id))
            }
            EventKind::AgentRestored { agent_id } => {
                self.observers.iter_mut().for_each(|o| o.pardon(agent_id))
            }
            EventKind::ObserverReplaced { observer_id, .. } => {
                let recruit = std::mem::replace(
                    reserve,
                    Observer::new(network.roster().reserve, network.settings()),
                );
                if let Some(faulty) =
                    self.observers[..2].iter_mut().find(|observer| observer.id() == observer_id)
                {
                    *faulty = recruit;
                    faulty.watch_all();
                }
                self.share_baselines(network);
            }
            EventKind::Forgotten { .. } => {
                self.each().for_each(|own| own.retain(|id| network.rebaseline_count(id).is_some()));
            }
            _ => {}
        }
    }

    pub(super) fn each(&mut self) -> impl Iterator<Item = &mut Observer> {
        self.observers.iter_mut()
    }

    pub(super) fn observe(&mut self, sketch: &Sketch) -> Vec<Assessment> {
        self.ask(|observer| observer.observe(sketch))
    }

    pub(super) fn scan(&mut self, now: Timestamp) -> Vec<Assessment> {
        self.ask(|observer| observer.scan(now))
    }

    pub(super) fn progress(&mut self, now: Timestamp) -> Vec<Assessment> {
        self.ask(|observer| observer.progress(now))
    }

    fn ask(&mut self, question: impl FnMut(&mut Observer) -> Vec<Assessment>) -> Vec<Assessment> {
        let [mut answers, others @ ..] = self.observers.each_mut().map(question);
        others.into_iter().for_each(|mut more| answers.append(&mut more));
        match &mut self.tamper {
            Some(tamper) => answers.into_iter().filter_map(tamper).collect(),
            None => answers,
        }
    }

    /// The observers whose baselines are kept. The reserve only ever has copies.
    pub(super) fn standing(&self) -> [ObserverId; 2] {
        [0, 1].map(|place| self.observers[place].id().clone())
    }

    pub(super) fn unsaved(&self) -> impl Iterator<Item = &AgentId> {
        self.observers[..2].iter().flat_map(Observer::unsaved)
    }

    pub(super) fn checkpoints(&self, agent: &AgentId) -> impl Iterator<Item = Checkpoint> {
        self.observers[..2].iter().filter_map(|observer| observer.checkpoint(agent))
    }

    pub(super) fn mark_saved(&mut self, agent: &AgentId) {
        self.observers.iter_mut().for_each(|observer| observer.mark_saved(agent));
    }
}
