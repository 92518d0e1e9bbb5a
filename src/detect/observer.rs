//! The `Observer` machine: sketches in, assessments out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::canary::CanaryMonitor;
use super::dossier::Dossier;
use super::model::Role;
use super::sources::{AgentDetector, Unreadable};
use super::{Method, Outcome, Sketch};
use crate::network::{
    AgentId, Assessment, Baseline, Behaviors, Case, Jump, ObserverId, Scan, Settings, Timestamp,
};

#[derive(Debug)]
pub struct Observer {
    id: ObserverId,
    method: Method,
    behaviors: Arc<Behaviors>,
    /// The agents on routes, whose canary replies are compared with each other.
    route_members: BTreeSet<AgentId>,
    /// Whether it watches every agent, or only those whose baselines it is handed.
    watches_all: bool,
    files: BTreeMap<AgentId, File>,
}

#[derive(Debug, Default)]
struct File {
    detector: AgentDetector,
    scanned_at: Timestamp,
    /// Whether its last assessment held a case.
    accused: bool,
    /// While it is accused, its latest exchange in each role.
    latest: Vec<(Role, Sketch)>,
    unsaved: bool,
}

/// What one observer knows of one agent, as bytes to store.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub observer: ObserverId,
    pub agent: AgentId,
    pub state: Vec<u8>,
}

/// A checkpoint that has been read. That takes long, and any thread can do it.
pub struct Opened {
    pub observer: ObserverId,
    pub agent: AgentId,
    detector: Result<AgentDetector, Unreadable>,
}

impl Checkpoint {
    pub fn open(&self) -> Opened {
        let (observer, agent) = (self.observer.clone(), self.agent.clone());
        Opened { observer, agent, detector: AgentDetector::from_bytes(&self.state) }
    }
}

impl Observer {
    /// Observers with different numbers learn from different parts of a baseline. A new one
    /// watches nobody until it is told to.
    pub fn new(number: u32, settings: &Settings) -> Self {
        let method = Method::new(settings, number as usize * 3);
        Self {
            id: ObserverId::numbered(number),
            method,
            behaviors: settings.behaviors.clone(),
            route_members: settings.routes.iter().flatten().cloned().collect(),
            watches_all: false,
            files: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn named(self, id: ObserverId) -> Self {
        Self { id, ..self }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.method = Method::new(settings, self.method.split);
        self.behaviors = settings.behaviors.clone();
        self.route_members = settings.routes.iter().flatten().cloned().collect();
    }

    pub fn follow_clock(&mut self, jump: Jump) {
        for file in self.files.values_mut() {
            jump.carry([&mut file.scanned_at]);
            file.detector.iter_mut().for_each(|dossier| dossier.follow_clock(jump));
        }
        self.mark_unsaved();
    }

    /// Forgets every agent that is not wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&AgentId) -> bool) {
        self.files.retain(|agent, _| is_wanted(agent));
    }

    pub fn id(&self) -> &ObserverId {
        &self.id
    }

    pub fn watch_all(&mut self) {
        self.watches_all = true;
    }

    /// Takes a peer's baseline of an agent, unless it has one. Learning afresh would make whatever
    /// the agent has drifted to look normal. The peer's evidence is left behind.
    pub fn take_over(&mut self, peer: &Self, agent: &AgentId) {
        if let (Some(file), false) = (peer.files.get(agent), self.files.contains_key(agent)) {
            let file = File {
                detector: file.detector.copy_baselines(),
                unsaved: true,
                latest: Vec::new(),
                ..*file
            };
            self.files.insert(agent.clone(), file);
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = &AgentId> {
        self.files.keys()
    }

    /// Assessments come back only for news: a baseline learned, a case opened or confirmed.
    pub fn observe(&mut self, sketch: &Sketch) -> Vec<Assessment> {
        self.observe_for(sketch, |_| true)
    }

    /// For only those of the two agents that are its concern.
    pub fn observe_for(
        &mut self,
        sketch: &Sketch,
        is_concern: impl Fn(&AgentId) -> bool,
    ) -> Vec<Assessment> {
        let mut news = Vec::new();
        let callee = (sketch.outcome != Outcome::Neutral || sketch.is_canary())
            .then_some((Role::Callee, &sketch.channel.target));
        let caller = (!sketch.is_canary()).then_some((Role::Caller, &sketch.channel.source));
        for (role, agent) in callee.into_iter().chain(caller) {
            let file = match self.files.get_mut(agent) {
                _ if !is_concern(agent) => continue,
                Some(file) => file,
                None if self.watches_all => self.files.entry(agent.clone()).or_default(),
                None => continue,
            };
            file.unsaved = true;
            let dossier = file.detector.select_source(sketch);
            let get_behavior = |operation: Option<&str>| self.behaviors.resolve(agent, operation);
            let is_news = if sketch.is_canary() {
                dossier.update_canaries(&get_behavior, |monitor, context| {
                    monitor.observe(sketch, context)
                })
            } else {
                if role == Role::Callee
                    && get_behavior(sketch.operation.as_deref()).uses_paired_test()
                {
                    dossier.update_contrast(sketch, self.method);
                }
                dossier.observe(role, sketch, self.method)
            };
            if (is_news || file.accused) && !sketch.is_canary() {
                file.latest.retain(|(own, _)| *own != role);
                file.latest.push((role, sketch.clone()));
            }
            if is_news {
                let cases = file.detector.list_cases(self.method);
                news.push(file.assess(
                    (&self.id, &self.route_members),
                    agent,
                    sketch.at,
                    cases,
                    None,
                ));
            }
        }
        news
    }

    /// Ends a cycle with a vote on each agent that had traffic. Time alone changes nothing but a
    /// surge, so an idle agent is scanned only now and then, and only while it has a case.
    pub fn scan(&mut self, now: Timestamp) -> Vec<Assessment> {
        let is_due = |file: &File| {
            file.detector.has_unscanned()
                || file.detector.has_overdue_round(now, self.method)
                || (file.accused && now - file.scanned_at >= self.method.idle_cycle)
        };
        let due: Vec<_> = self.files.iter_mut().filter(|(_, file)| is_due(file)).collect();
        due.into_iter()
            .map(|(agent, file)| {
                file.scanned_at = now;
                let get_behavior =
                    |operation: Option<&str>| self.behaviors.resolve(agent, operation);
                for dossier in file.detector.iter_mut() {
                    if dossier.has_overdue_round(now, self.method) {
                        file.unsaved |=
                            dossier.update_canaries(&get_behavior, CanaryMonitor::end_round);
                    }
                }
                let (scan, cases) = file.detector.scan(now, self.method);
                file.assess((&self.id, &self.route_members), agent, now, cases, Some(scan))
            })
            .collect()
    }

    /// How far each baseline that is still being learned has come. These carry no vote.
    pub fn progress(&mut self, now: Timestamp) -> Vec<Assessment> {
        let learning = self.files.iter_mut().filter(|(_, File { detector, .. })| {
            detector.has_unscanned() && matches!(detector.get_baseline(), Baseline::Learning { .. })
        });
        learning
            .map(|(agent, file)| {
                let cases = file.detector.list_cases(self.method);
                file.assess((&self.id, &self.route_members), agent, now, cases, None)
            })
            .collect()
    }

    /// If it watches every agent, this one's next exchanges become its baseline.
    pub fn forget(&mut self, agent: &AgentId) {
        self.files.remove(agent);
    }

    /// Keeps the agent's baseline, and forgets what was held against it.
    pub fn pardon(&mut self, agent: &AgentId) {
        if let Some(file) = self.files.get_mut(agent) {
            file.detector.iter_mut().for_each(Dossier::drop_evidence);
            file.unsaved = true;
        }
    }

    /// The agents whose files have changed since [`Observer::mark_saved`].
    pub fn unsaved(&self) -> impl Iterator<Item = &AgentId> {
        self.files.iter().filter(|(_, file)| file.unsaved).map(|(agent, _)| agent)
    }

    /// None unless it is one of those.
    pub fn checkpoint(&self, agent: &AgentId) -> Option<Checkpoint> {
        let state = self.files.get(agent).filter(|file| file.unsaved)?.detector.to_bytes();
        Some(Checkpoint { observer: self.id.clone(), agent: agent.clone(), state })
    }

    pub fn mark_unsaved(&mut self) {
        self.files.values_mut().for_each(|file| file.unsaved = true);
    }

    pub fn mark_saved(&mut self, agent: &AgentId) {
        self.files.get_mut(agent).into_iter().for_each(|file| file.unsaved = false);
    }

    pub fn resume(&mut self, Opened { agent, detector, .. }: Opened) -> Result<(), Unreadable> {
        let detector = detector?;
        let accused = !detector.list_cases(self.method).is_empty();
        self.files.insert(agent, File { detector, accused, ..File::default() });
        Ok(())
    }
}

impl File {
    fn assess(
        &mut self,
        (observer, route_members): (&ObserverId, &BTreeSet<AgentId>),
        agent: &AgentId,
        at: Timestamp,
        cases: Vec<Case>,
        scan: Option<Scan>,
    ) -> Assessment {
        self.accused = !cases.is_empty();
        if !self.accused {
            self.latest = Vec::new();
        }
        Assessment {
            observer: observer.clone(),
            agent: agent.clone(),
            at,
            baseline: self.detector.get_baseline(),
            drift: if self.accused { 1.0 } else { self.detector.get_drift() },
            cases,
            new_operations: self
                .detector
                .iter_mut()
                .flat_map(Dossier::take_new_operations)
                .collect(),
            canary_round: self
                .detector
                .get_round_report(route_members.contains(agent))
                .map(Box::new),
            scan,
            samples: self.latest.iter().map(|(_, sketch)| sketch.to_sample()).collect(),
        }
    }
}
