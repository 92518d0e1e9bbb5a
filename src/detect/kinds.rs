//! Sorts an agent's exchanges into kinds of work, and gathers a baseline for each.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Method;
use super::model::Role;
use super::monitors::ReplyMonitors;
use super::population::Population;
use super::sketch::{Sample, Sketch, Words};
use super::stratum::Stratum;
use super::structure::StructureDetector;
use crate::network::{AgentId, Case, Jump, Signal, Timestamp};

/// These two are for each callee where the agent is the caller, and otherwise for each region.
const MAX_OPERATIONS: usize = 64;
const MAX_CLUSTERS: usize = 8;
const MAX_KINDS: usize = 256;
/// Requests from one template pass this, and those that share only common words do not.
const SAME_REQUEST: f32 = 0.42;
/// A rare kind of work goes on learning until it has this many replies.
const MIN_REPLIES: u32 = 30;
/// One kind of work has a baseline for at most this many populations. The last takes all the rest.
const MAX_POPULATIONS: u8 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Kinds(pub(super) Vec<Kind>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Kind {
    /// Who was called, where the agent is the caller.
    pub(super) callee: Option<AgentId>,
    pub(super) work: Work,
    pub(super) stage: Stage,
    /// The agent's count of exchanges when this kind last came up.
    pub(super) last_seen: u64,
    pub(super) scope: Scope,
    pub(super) population: Population,
    /// How many baselines of the same work come before this one, and the index of the next.
    pub(super) generation: u8,
    pub(super) successor: Option<u16>,
    /// None where the agent is the caller.
    pub(super) replies: Option<Box<ReplyMonitors>>,
}

/// Where a kind of work stands on the agent's surface.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Scope {
    pub(super) region: Option<Arc<str>>,
    template: Option<u32>,
    pub(super) is_uncovered: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    Operation(Arc<str>),
    /// Requests worded like this first one, which has this many words.
    Like(Box<Words>, u32),
    /// Whatever is left once the limits on operations and clusters are reached.
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Stage {
    Learning {
        samples: Vec<Arc<Sample>>,
        replies: u32,
        /// The agent's count of replies when this kind of work first appeared.
        started_at: u64,
    },
    Learned(Box<Stratum>),
}

impl Kinds {
    /// The index of the sketch's kind, and whether it is new. None if there is no room for it.
    /// `counts` are the agent's exchanges and replies so far.
    pub(super) fn place(
        &mut self,
        sketch: &Sketch,
        role: Role,
        counts: [u64; 2],
        method: Method,
    ) -> Option<(usize, bool)> {
        let callee = (role == Role::Caller).then_some(&sketch.channel.target);
        let placement = sketch.placement.as_ref().filter(|_| role == Role::Callee);
        let region = placement.map(|placement| &placement.region);
        // An operation that is put in a region whole is the same work as before, with the same baseline.
        let adopts = placement.is_some_and(|placement| placement.by_operation);
        let template = placement.and_then(|placement| placement.template);
        let fits = |own: &Scope| match &own.region {
            None => adopts || region.is_none(),
            Some(known) => (Some(known), own.template) == (region, template),
        };
        let mine = || {
            let all = self.0.iter().enumerate();
            all.filter(|(_, kind)| {
                kind.generation == 0 && kind.callee.as_ref() == callee && fits(&kind.scope)
            })
        };
        let words = &sketch.sample.ask.words;
        let (known, limit) = match &sketch.operation {
            Some(name) => (mine().find(|(_, kind)| kind.name() == Some(name)), MAX_OPERATIONS),
            None if template.is_some() => (mine().find(|(_, kind)| kind.name().is_none()), 1),
            None => {
                let count = words.len();
                let alike = mine().map(|entry| (entry, entry.1.overlap(words, count)));
                let nearest = alike.reduce(|best, next| if next.1 > best.1 { next } else { best });
                (
                    nearest.filter(|(_, overlap)| *overlap >= SAME_REQUEST).map(|(entry, _)| entry),
                    MAX_CLUSTERS,
                )
            }
        };
        if let Some((index, _)) = known {
            return Some((self.find_population(index, &sketch.sample, counts[1])?, false));
        }

        let rivals = || {
            mine().filter(|(_, kind)| match kind.work {
                Work::Operation(_) => sketch.operation.is_some(),
                Work::Like(..) => sketch.operation.is_none(),
                Work::Other => false,
            })
        };
        let mut work = match &sketch.operation {
            Some(name) => Work::Operation(name.clone()),
            None => Work::Like(Box::new(*words), words.len()),
        };
        let mut index = self.0.len();
        if rivals().count() >= limit {
            // One-off requests must not keep a new kind of work from getting its own baseline.
            let spent = |kind: &Kind| {
                matches!(kind.stage, Stage::Learning { replies: ..3, .. })
                    && counts[0] - kind.last_seen > method.baseline_exchanges.into()
            };
            match (
                rivals().find(|(_, kind)| spent(kind)),
                mine().find(|(_, k)| matches!(k.work, Work::Other)),
            ) {
                (Some((spent, _)), _) => index = spent,
                (None, Some((other, _))) => {
                    return Some((self.find_population(other, &sketch.sample, counts[1])?, false));
                }
                (None, None) => work = Work::Other,
            }
        }
        let stage = Stage::Learning { samples: Vec::new(), replies: 0, started_at: counts[1] };
        let kind = Kind::new(callee.cloned(), work, stage);
        // One that takes the place of a spent one is no news, or a flood of names would be one of events.
        let is_new = index == self.0.len();
        match self.0.get_mut(index) {
            Some(spent) => *spent = kind,
            None if index < MAX_KINDS => {
                self.0.reserve_exact(1);
                self.0.push(kind);
            }
            None => return None,
        }
        Some((index, is_new))
    }

    /// The index of the first baseline, from `index` on, whose population includes `sample`.
    fn find_population(
        &mut self,
        mut index: usize,
        sample: &Sample,
        agent_replies: u64,
    ) -> Option<usize> {
        while !self.0[index].population.includes(&sample.ask) {
            index = match self.0[index].successor {
                Some(successor) => successor.into(),
                None => self.add_successor(index, Vec::new(), agent_replies)?,
            };
        }
        Some(index)
    }

    /// Starts the next baseline of the work at `index`, unless the agent has its limit of kinds.
    fn add_successor(
        &mut self,
        index: usize,
        samples: Vec<Arc<Sample>>,
        started_at: u64,
    ) -> Option<usize> {
        let successor = Some(self.0.len()).filter(|count| *count < MAX_KINDS)?;
        let replies = samples.iter().filter(|sample| !sample.failed).count() as u32;
        let kind = &mut self.0[index];
        kind.successor = Some(successor as u16);
        let stage = Stage::Learning { samples, replies, started_at };
        let next = Kind {
            scope: kind.scope.clone(),
            generation: kind.generation + 1,
            last_seen: kind.last_seen,
            ..Kind::new(None, kind.work.clone(), stage)
        };
        self.0.reserve_exact(1);
        self.0.push(next);
        Some(successor)
    }

    /// Adds `sample` to the baseline at `index`, and freezes that once the agent has given enough
    /// replies since this kind of work appeared.
    pub(super) fn learn(
        &mut self,
        index: usize,
        sample: &Arc<Sample>,
        role: Role,
        agent_replies: u64,
        method: Method,
    ) {
        let kind = &mut self.0[index];
        let Stage::Learning { samples, replies, started_at } = &mut kind.stage else { return };
        let (needed, failed) = (method.baseline_exchanges, sample.failed && role == Role::Callee);
        // An outage must neither fill memory nor become the baseline.
        let failures = samples.len() as u32 - *replies;
        *replies += u32::from(!failed);
        if !failed || failures < (*replies).max(needed / 20) {
            samples.push(sample.clone());
        }
        let min_replies = MIN_REPLIES.min(needed);
        if agent_replies - *started_at < u64::from(needed) || *replies < min_replies {
            return;
        }
        let (samples, started_at) = (std::mem::take(samples), *started_at);
        if role == Role::Callee && kind.generation + 1 < MAX_POPULATIONS {
            let population = Population::learn(&samples);
            let included = samples.iter().filter(|sample| population.includes(&sample.ask));
            if included.count() >= min_replies as usize {
                kind.population = population;
            }
        }
        let (included, others): (Vec<_>, Vec<_>) =
            samples.into_iter().partition(|sample| kind.population.includes(&sample.ask));
        kind.freeze(role, &included, method);
        if !others.is_empty() {
            self.add_successor(index, others, started_at);
        }
    }

    pub(super) fn learned(&self) -> impl Iterator<Item = (usize, &Stratum)> {
        self.0.iter().enumerate().filter_map(|(index, kind)| Some((index, kind.stratum()?)))
    }
}

impl Kind {
    pub(super) fn new(callee: Option<AgentId>, work: Work, stage: Stage) -> Self {
        Self {
            replies: callee.is_none().then(Box::default),
            callee,
            work,
            stage,
            last_seen: 0,
            scope: Scope::default(),
            population: Population::default(),
            generation: 0,
            successor: None,
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        if let Work::Operation(name) = &self.work { Some(name) } else { None }
    }

    /// A case that opened while the work was covered stands: N-16 guards the raising of a flag,
    /// and failing a probe must not be a way to have one lowered.
    pub(super) fn follow_surface(&mut self, sketch: &Sketch) {
        let stands = !self.scope.is_uncovered && self.has_content_case();
        self.scope = Scope {
            region: sketch.region().cloned(),
            template: sketch.placement.as_ref().and_then(|placement| placement.template),
            is_uncovered: sketch.is_uncovered && !stands,
        };
    }

    pub(super) fn stratum(&self) -> Option<&Stratum> {
        if let Stage::Learned(stratum) = &self.stage { Some(stratum) } else { None }
    }

    pub(super) fn stratum_mut(&mut self) -> Option<&mut Stratum> {
        if let Stage::Learned(stratum) = &mut self.stage { Some(stratum) } else { None }
    }

    /// Each observer leaves a different tenth out of the sequential test, so that their sampling
    /// errors differ.
    fn freeze(&mut self, role: Role, samples: &[Arc<Sample>], method: Method) {
        self.replies.iter_mut().for_each(|monitors| monitors.learn(samples));
        let kept = samples.iter().enumerate().filter(|(index, _)| index % 10 != method.split % 10);
        let kept = Vec::from_iter(kept.map(|(_, sample)| sample.clone()));
        self.stage = Stage::Learned(Box::new(Stratum::learn(role, &kept)));
    }

    /// For a learned kind. Returns whether a case was opened or confirmed.
    pub(super) fn monitor_reply(&mut self, at: Timestamp, sample: &Sample) -> bool {
        self.replies.as_mut().is_some_and(|monitors| monitors.observe(at, sample))
    }

    pub(super) fn get_structure(&self) -> Option<&StructureDetector> {
        self.replies.as_ref().map(|monitors| &monitors.structure)
    }

    pub(super) fn has_case(&self) -> bool {
        self.stratum().is_some_and(Stratum::has_case)
            || self.replies.as_ref().is_some_and(|monitors| monitors.has_case())
    }

    pub(super) fn has_content_case(&self) -> bool {
        self.stratum().is_some_and(Stratum::content_has_case)
            || self.get_structure().is_some_and(StructureDetector::has_case)
    }

    /// How far the latest reply went the way of an open case on content, from -1 to 1.
    pub(super) fn get_latest_lean(&self) -> Option<f32> {
        match self.get_structure()?.is_latest_deviant() {
            Some(true) => Some(1.0),
            is_deviant => self.stratum()?.get_latest_lean().or(is_deviant.map(|_| 0.0)),
        }
    }

    /// The gravest case for each signal, and whether the latest exchanges still show it.
    pub(super) fn list_cases(&self) -> Vec<(Case, bool)> {
        let Some(stratum) = self.stratum() else { return Vec::new() };
        self.replies
            .as_ref()
            .map_or_else(|| stratum.cases(), |monitors| monitors.list_cases(stratum))
    }

    /// Whether its replies to the same request have moved over time in `signal`.
    pub(super) fn is_volatile(&self, signal: Signal, now: Timestamp) -> bool {
        self.replies.as_ref().is_some_and(|monitors| monitors.repeats.is_volatile(signal, now))
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        self.stratum_mut().into_iter().for_each(|stratum| stratum.follow_clock(jump));
        self.replies.iter_mut().for_each(|monitors| monitors.follow_clock(jump));
    }

    pub(super) fn drop_evidence(&mut self) {
        self.stratum_mut().into_iter().for_each(Stratum::drop_evidence);
        self.replies.iter_mut().for_each(|monitors| monitors.drop_evidence());
    }

    /// The cosine between two sets of words.
    fn overlap(&self, words: &Words, count: u32) -> f32 {
        match &self.work {
            Work::Like(_, 0) if count == 0 => 1.0,
            Work::Like(own, own_count) => {
                own.shared_with(words) as f32 / ((count * own_count).max(1) as f32).sqrt()
            }
            Work::Operation(_) | Work::Other => 0.0,
        }
    }
}
