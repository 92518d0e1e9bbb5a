//! One observer's evaluation of an agent's canaries: it groups their replies into rounds, and
//! compares each round with the reference replies.

mod contrast;
mod paired;
mod permutation;
mod structure;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use contrast::LiveContrast;
use paired::ReplyFeatures;
pub(super) use structure::LiveStructure;

use super::sketch::{Shape, Sketch, TextHashes};
use crate::network::{
    Behavior, CanaryId, CanaryRound, Case, Evidence, Jump, ReplyDigests, RoundFailure,
    RoundOutcome, RoundReport, Signal, Timestamp,
};

/// Further canaries of one agent are ignored. An operator may report more than nerve records.
const MAX_TRACKED: usize = 256;
/// The reference replies, and the latest replies, that the paired test keeps of each canary.
const MAX_REPLIES: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CanaryMonitor {
    canaries: Vec<Canary>,
    open_round: Option<OpenRound>,
    round_count: u32,
    last_round: Option<CanaryRound>,
    last_digests: Vec<(CanaryId, [u32; 2])>,
    failures: Option<FailureStreak>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Canary {
    id: CanaryId,
    repetition: u8,
    operation: Option<Arc<str>>,
    /// Its first reply, and its reply in the latest round that passed, if that differs.
    first: Arc<Reply>,
    last_passed: Option<Arc<Reply>>,
    references: Vec<ReplyFeatures>,
    /// Newest first, from the rounds that did not become references.
    recent: VecDeque<ReplyFeatures>,
    /// In the open round: None until it is sent, and then None inside if the call failed.
    present: Option<Option<Arc<Reply>>>,
    /// Whether it counted towards the latest failure.
    has_failed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reply {
    shape: Shape,
    text: TextHashes,
    features: ReplyFeatures,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct OpenRound {
    started_at: Timestamp,
    last_reply_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct FailureStreak {
    count: u32,
    since: Timestamp,
    failure: Failure,
    operation: Option<Arc<str>>,
    /// Of the canaries that were answered.
    share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Failure {
    kind: RoundFailure,
    /// The hash of the new suffix, if that is the kind.
    suffix: Option<u32>,
}

/// A canary that was answered in the round.
#[derive(Clone, Copy)]
struct Answered<'a> {
    index: usize,
    canary: &'a Canary,
    reply: &'a Reply,
}

/// What one test makes of a round, in rising order of weight.
enum Verdict {
    Passed,
    Inconclusive,
    /// With the indexes of the canaries that show it, the clearest first.
    Failed(Failure, Vec<usize>),
}

/// What a round is evaluated against, apart from the references.
pub(super) struct RoundContext<'a> {
    pub(super) get_behavior: &'a dyn Fn(Option<&str>) -> Behavior,
    pub(super) structure: LiveStructure<'a>,
    pub(super) contrast: Option<&'a LiveContrast>,
    /// Whether live replies have an open case. A round then adds no reference.
    pub(super) has_live_case: bool,
}

impl Verdict {
    fn from_failure<'a>(
        kind: RoundFailure,
        canaries: impl IntoIterator<Item = Answered<'a>>,
    ) -> Self {
        let indexes = canaries.into_iter().map(|answered| answered.index).collect();
        Self::Failed(Failure { kind, suffix: None }, indexes)
    }

    /// The weightier of the two, or else `self`.
    fn or(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Passed, _) | (Self::Inconclusive, Self::Failed(..)) => other,
            _ => self,
        }
    }
}

impl Answered<'_> {
    fn has_changed(&self) -> bool {
        self.reply.text.digest != self.canary.first.text.digest
    }

    fn list_earlier_replies(&self) -> impl Iterator<Item = &Reply> {
        self.canary.last_passed.iter().chain([&self.canary.first]).map(|reply| &**reply)
    }
}

impl CanaryMonitor {
    /// A canary's first reply is its reference. Later ones make up a round, which ends when it has
    /// every canary or one comes again. Returns whether a round has ended.
    pub(super) fn observe(&mut self, sketch: &Sketch, context: &RoundContext<'_>) -> bool {
        let Some(sample) = sketch.canary.as_deref() else { return false };
        let reply = sample.text.clone().and_then(|text| {
            let features = ReplyFeatures::read(&sketch.sample, sample.id)?;
            Some(Arc::new(Reply { shape: sketch.sample.get_shape()?.clone(), text, features }))
        });
        let is_same =
            |canary: &Canary| (canary.id, canary.repetition) == (sample.id, sample.repetition);
        let Some(index) = self.canaries.iter().position(is_same) else {
            let reply = reply.filter(|_| self.canaries.len() < MAX_TRACKED);
            self.canaries.extend(reply.map(|first| Canary {
                id: sample.id,
                repetition: sample.repetition,
                operation: sketch.operation.clone(),
                references: vec![first.features.clone()],
                first,
                last_passed: None,
                recent: VecDeque::new(),
                present: None,
                has_failed: false,
            }));
            return false;
        };
        let mut has_ended = self.canaries[index].present.is_some() && self.end_round(context);
        let at = sketch.at;
        self.open_round
            .get_or_insert(OpenRound { started_at: at, last_reply_at: at })
            .last_reply_at = at;
        self.canaries[index].present = Some(reply);
        if self.canaries.iter().all(|canary| canary.present.is_some()) {
            has_ended |= self.end_round(context);
        }
        has_ended
    }

    /// Whether a round has had no reply for `timeout`, and so is to end without the rest.
    pub(super) fn is_round_overdue(&self, now: Timestamp, timeout: Duration) -> bool {
        self.open_round.is_some_and(|round| now - round.last_reply_at >= timeout)
    }

    pub(super) fn end_round(&mut self, context: &RoundContext<'_>) -> bool {
        let Some(OpenRound { started_at, .. }) = self.open_round.take() else { return false };
        let sent_count = self.canaries.iter().filter(|canary| canary.present.is_some()).count();
        let answered =
            Vec::from_iter(self.canaries.iter().enumerate().filter_map(|(index, canary)| {
                Some(Answered { index, canary, reply: canary.present.as_ref()?.as_deref()? })
            }));
        let verdict = (answered.len() * 2 > sent_count)
            .then(|| evaluate_round(&answered, context, self.round_count));
        let changed = Vec::from_iter(answered.iter().filter(|canary| canary.has_changed()));
        let (outcome, example) = match &verdict {
            None => (RoundOutcome::Unavailable, None),
            Some(Verdict::Passed) => (RoundOutcome::Passed, None),
            Some(Verdict::Inconclusive) => (RoundOutcome::Inconclusive, None),
            Some(Verdict::Failed(_, indexes)) => {
                // Only the replies of the first repetition are stored for the operator.
                let failed = indexes.iter().map(|index| &self.canaries[*index]);
                (
                    RoundOutcome::Failed,
                    failed.min_by_key(|canary| canary.repetition > 0).map(|canary| canary.id),
                )
            }
        };
        let operations =
            answered.iter().filter_map(|answered| answered.canary.operation.as_deref());
        self.round_count += 1;
        let mut round = CanaryRound {
            number: self.round_count,
            started_at,
            outcome,
            failure: None,
            sent_count: sent_count as u32,
            answered_count: answered.len() as u32,
            changed_count: changed.len() as u32,
            operations: BTreeSet::from_iter(operations).into_iter().map(Into::into).collect(),
            example: example.or(changed.first().map(|answered| answered.canary.id)),
            ingested: false,
        };
        let originals = answered.iter().filter(|answered| answered.canary.repetition == 0);
        self.last_digests = Vec::from_iter(originals.map(|Answered { canary, reply, .. }| {
            (canary.id, [canary.first.text.digest, reply.text.digest])
        }));
        match verdict {
            Some(Verdict::Failed(failure, indexes)) => {
                round.failure = Some(failure.kind);
                self.record_failure(&round, failure, &indexes);
            }
            Some(Verdict::Passed) => self.failures = None,
            _ => {}
        }
        self.last_round = Some(round);
        self.store_replies(outcome, context);
        true
    }

    /// A failure continues the streak only if it is the same fault: it shows in a canary that failed
    /// before, and a suffix has not changed as the end of a growing log does.
    fn record_failure(&mut self, round: &CanaryRound, failure: Failure, indexes: &[usize]) {
        let repeats = indexes.iter().any(|index| self.canaries[*index].has_failed);
        let previous = self.failures.take().filter(|previous| {
            repeats
                && previous.failure.suffix.zip(failure.suffix).is_none_or(|(old, new)| old == new)
        });
        for (index, canary) in self.canaries.iter_mut().enumerate() {
            canary.has_failed =
                indexes.contains(&index) || (canary.has_failed && canary.present.is_none());
        }
        let operations =
            BTreeSet::from_iter(indexes.iter().map(|index| &self.canaries[*index].operation));
        self.failures = Some(FailureStreak {
            count: previous.as_ref().map_or(1, |previous| previous.count + 1),
            since: previous.map_or(round.started_at, |previous| previous.since),
            failure,
            operation: operations
                .first()
                .copied()
                .filter(|_| operations.len() == 1)
                .cloned()
                .flatten(),
            share: indexes.len() as f64 / f64::from(round.answered_count),
        });
    }

    fn store_replies(&mut self, outcome: RoundOutcome, context: &RoundContext<'_>) {
        for canary in &mut self.canaries {
            let Some(reply) = canary.present.take().flatten() else { continue };
            let has_passed = outcome == RoundOutcome::Passed;
            if (context.get_behavior)(canary.operation.as_deref()).uses_paired_test() {
                if has_passed && !context.has_live_case && canary.references.len() < MAX_REPLIES {
                    canary.references.push(reply.features.clone());
                } else {
                    canary.recent.push_front(reply.features.clone());
                    canary.recent.truncate(MAX_REPLIES - 1);
                }
            }
            if has_passed {
                canary.last_passed =
                    Some(reply).filter(|reply| reply.text.digest != canary.first.text.digest);
            }
        }
    }

    /// Each failed round in a row is one alarm, so the second confirms the case.
    pub(super) fn get_case(&self) -> Option<Case> {
        let streak = self.failures.as_ref()?;
        let evidence = Evidence {
            operation: streak.operation.as_deref().map(Into::into),
            detail: Some(streak.failure.kind.format_reason().into()),
            baseline_exchanges: self.canaries.len() as u32,
            ..Evidence::new(
                "share of canaries that fail",
                [0.0, streak.share * 100.0],
                "%",
                streak.since,
            )
        };
        Some(Case::new(Signal::Canary, streak.count, true, evidence))
    }

    pub(super) fn get_report(&self, includes_digests: bool) -> Option<RoundReport> {
        let digests = self.last_digests.iter().filter(|_| includes_digests);
        Some(RoundReport {
            round: self.last_round.clone()?,
            digests: digests
                .map(|&(id, [reference, present])| ReplyDigests { id, reference, present })
                .collect(),
        })
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.open_round.iter_mut().map(|round| &mut round.last_reply_at));
        jump.carry(self.failures.iter_mut().map(|streak| &mut streak.since));
    }

    /// Keeps the references.
    pub(super) fn drop_evidence(&mut self) {
        (self.open_round, self.last_round, self.last_digests, self.failures) = Default::default();
        for canary in &mut self.canaries {
            (canary.recent, canary.present, canary.has_failed) = Default::default();
        }
    }
}

fn evaluate_round(
    answered: &[Answered<'_>],
    context: &RoundContext<'_>,
    round_index: u32,
) -> Verdict {
    let select = |is_selected: fn(Behavior) -> bool| {
        let get_behavior =
            |answered: &Answered<'_>| (context.get_behavior)(answered.canary.operation.as_deref());
        Vec::from_iter(
            answered.iter().copied().filter(|answered| is_selected(get_behavior(answered))),
        )
    };
    let mut different = select(|behavior| behavior == Behavior::Deterministic);
    different.retain(Answered::has_changed);
    let exact = match different.is_empty() {
        true => Verdict::Passed,
        false => Verdict::from_failure(RoundFailure::DifferentReply, different),
    };
    structure::test_structure(answered, &context.structure).or(exact).or(paired::test_pairs(
        &select(Behavior::uses_paired_test),
        context.contrast,
        round_index as usize,
    ))
}
