//! One seat on one partition. Its state is its checkpoints and the traffic since, so whoever
//! takes it over goes on exactly where the last holder was. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::bus::Letter;
use super::data_key::{DataKey, PayloadError};
use super::messages::{Saved, SavedBaseline, Serials, Traffic};
use crate::detect::{Checkpoint, Observer, migrate_baseline};
use crate::network::{
    AgentId, Assessment, Docket, Epoch, ObserverId, RESERVE, Settings, Timestamp, partition,
};
use crate::store::Position;

pub(super) struct Seat {
    pub(super) observer: Observer,
    partition: usize,
    docket: Arc<Docket>,
    serials: Serials,
    /// How far the saved baseline of each agent had come. Traffic up to there is not for it.
    inherited: BTreeMap<AgentId, Position>,
    /// Those whose saved baselines are void.
    forgotten: BTreeSet<AgentId>,
    /// Agents whose baseline under this seat's key is still plaintext in the bucket.
    plaintext_agents: BTreeSet<AgentId>,
    data_key: DataKey,
}

impl Seat {
    /// A seat learns from the same part of a baseline as that observer of one process would.
    pub(super) fn new(
        id: ObserverId,
        [partition, place]: [usize; 2],
        docket: Arc<Docket>,
        settings: &Settings,
        data_key: DataKey,
    ) -> Self {
        let mut observer = Observer::new(place as u32 + 1, settings).named(id);
        if place != RESERVE {
            observer.watch_all();
        }
        let (serials, inherited, forgotten) = Default::default();
        Self {
            observer,
            partition,
            docket,
            serials,
            inherited,
            forgotten,
            plaintext_agents: BTreeSet::new(),
            data_key,
        }
    }

    /// Takes what this seat has saved, or else what another has, whose evidence is left behind.
    /// The first that is given of each agent counts. A mark gives the position to read on from.
    pub(super) fn inherit(
        &mut self,
        letter: Letter<Saved>,
        is_own: bool,
        settings: &Settings,
    ) -> Result<Option<Position>, PayloadError> {
        if is_own && let Saved::PlaintextBaseline(saved) = &letter.message {
            self.plaintext_agents.insert(saved.agent.clone());
        }
        let (state, SavedBaseline { agent, epoch, era, sequence, .. }) = match letter.message {
            _ if self.docket.barred.contains(&letter.from.id) => return Ok(None),
            Saved::Mark { era, sequence, serials } => {
                if self.serials.is_empty() {
                    self.serials = serials;
                }
                return Ok(Some(Position { era, sequence }));
            }
            Saved::PlaintextBaseline(saved) if saved.state.is_empty() => (Vec::new(), saved),
            Saved::PlaintextBaseline(saved) => {
                (migrate_baseline(&saved.state).map_err(|_| PayloadError::Malformed)?, saved)
            }
            Saved::Baseline(saved) => {
                (self.data_key.decrypt_baseline(&saved.agent, &saved.state)?, saved)
            }
        };
        let current = self.docket.epoch(&agent);
        if self.inherited.contains_key(&agent) || epoch.rebaselines != current.rebaselines {
            return Ok(None);
        }
        let (checkpoint, mut peer) =
            (Checkpoint { observer: letter.from.id, agent, state }, Observer::new(0, settings));
        let heir = if is_own { &mut self.observer } else { &mut peer };
        if checkpoint.state.is_empty() || heir.resume(checkpoint.open()).is_ok() {
            self.observer.take_over(&peer, &checkpoint.agent);
            if epoch != current {
                self.observer.pardon(&checkpoint.agent);
            }
            self.inherited.insert(checkpoint.agent, Position { era, sequence });
        }
        Ok(None)
    }

    /// Marks the plaintext baselines as unsaved, and returns whether there were any. One that was
    /// not inherited is overwritten with an empty state.
    pub(super) fn mark_plaintext_unsaved(&mut self) -> bool {
        if self.plaintext_agents.is_empty() {
            return false;
        }
        self.observer.mark_unsaved();
        self.forgotten.append(&mut self.plaintext_agents);
        true
    }

    /// Does what operators have ordered since the last docket. Says whether there was any such thing.
    pub(super) fn follow(&mut self, docket: Arc<Docket>) -> bool {
        let old = std::mem::replace(&mut self.docket, docket.clone());
        let changed = docket
            .epochs
            .iter()
            .filter(|(agent, new)| old.epoch(agent) != **new && partition(agent) == self.partition);
        let changed = Vec::from_iter(changed);
        for (agent, new) in &changed {
            self.observer.pardon(agent);
            if new.rebaselines != old.epoch(agent).rebaselines {
                self.observer.forget(agent);
                self.forgotten.insert((*agent).clone());
            }
        }
        !changed.is_empty()
    }

    /// A reserve lets go of those that are settled, and is told of those that it lacks.
    pub(super) fn review_disputes(&mut self) -> Vec<AgentId> {
        self.observer.retain(|agent| self.docket.disputed.contains(agent));
        let held = BTreeSet::from_iter(self.observer.agents());
        self.inherited.retain(|agent, _| held.contains(agent));
        let disputed = self.docket.disputed.iter();
        disputed
            .filter(|agent| partition(agent) == self.partition && !held.contains(agent))
            .cloned()
            .collect()
    }

    /// A cycle that ended before this holder came has had its vote, so it is passed over.
    pub(super) fn take(
        &mut self,
        letter: Letter<Traffic>,
        at: Position,
        is_live: bool,
    ) -> Result<Vec<Assessment>, PayloadError> {
        // A controller ends cycles and sends sketches from two tasks, whose serials may cross.
        let sender = (letter.from.id, matches!(letter.message, Traffic::CycleEnd(_)));
        let last = self.serials.entry(sender).or_default();
        if letter.serial <= *last {
            return Ok(Vec::new());
        }
        *last = letter.serial;
        let is_concern = |agent: &AgentId| {
            let is_seen = |saved: &Position| saved.era == at.era && saved.sequence >= at.sequence;
            partition(agent) == self.partition && !self.inherited.get(agent).is_some_and(is_seen)
        };
        Ok(match letter.message {
            Traffic::PlaintextSketches => Vec::new(),
            Traffic::CycleEnd(now) => {
                if is_live {
                    self.observer.scan(now)
                } else {
                    Vec::new()
                }
            }
            Traffic::Sketches(envelope) => {
                let batch = self.data_key.decrypt_sketches(&envelope)?;
                let observe = |(mut sketch, is_uncovered): (crate::detect::Sketch, bool)| {
                    sketch.is_uncovered = is_uncovered;
                    self.observer.observe_for(&sketch, is_concern)
                };
                batch.into_iter().flat_map(observe).collect()
            }
        })
    }

    pub(super) fn progress(&mut self, now: Timestamp) -> Vec<Assessment> {
        self.observer.progress(now)
    }

    pub(super) fn dated(&self, assessments: Vec<Assessment>) -> Vec<(Assessment, Epoch)> {
        assessments
            .into_iter()
            .map(|own| {
                let epoch = self.docket.epoch(&own.agent);
                (own, epoch)
            })
            .collect()
    }

    pub(super) fn unsaved(&self) -> BTreeSet<AgentId> {
        self.observer.unsaved().chain(&self.forgotten).cloned().collect()
    }

    /// None if nothing has changed. `read` is how far it has read.
    pub(super) fn save(&mut self, agent: &AgentId, read: Position) -> Option<Saved> {
        let is_void = self.forgotten.remove(agent);
        let state =
            self.observer.checkpoint(agent).map(|own| own.state).or(is_void.then(Vec::new))?;
        self.observer.mark_saved(agent);
        let ahead = self
            .inherited
            .get(agent)
            .filter(|own| own.era == read.era)
            .map_or(0, |own| own.sequence);
        let sequence = read.sequence.max(ahead);
        Some(Saved::Baseline(SavedBaseline {
            agent: agent.clone(),
            epoch: self.docket.epoch(agent),
            era: read.era,
            sequence,
            state: self.data_key.encrypt_baseline(agent, &state),
        }))
    }

    pub(super) fn mark(&self, Position { era, sequence }: Position) -> Saved {
        Saved::Mark { era, sequence, serials: self.serials.clone() }
    }
}
