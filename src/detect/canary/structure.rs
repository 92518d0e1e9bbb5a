//! The tests that hold for every `behavior`: broken JSON, a missing key, a new suffix, truncation.
//!
//! A canary can go stale, as when its record is deleted or its date passes. So a reply that has only
//! become different counts when live replies have changed in the same way.

use std::collections::{BTreeMap, BTreeSet};

use super::{Answered, Failure, Verdict};
use crate::detect::sketch::{Format, JsonKey, MIN_NEW_TOKENS};
use crate::detect::structure::StructureDetector;
use crate::network::RoundFailure;

/// What the agent's live replies have shown, each detector with the name of its operation.
pub(in crate::detect) struct LiveStructure<'a>(
    pub(in crate::detect) Vec<(Option<&'a str>, &'a StructureDetector)>,
);

impl LiveStructure<'_> {
    fn list_detectors(&self, operation: Option<&str>) -> Vec<&StructureDetector> {
        let matching =
            self.0.iter().filter(|(name, detector)| *name == operation && detector.is_learned());
        matching.map(|(_, detector)| *detector).collect()
    }
}

pub(super) fn test_structure(answered: &[Answered<'_>], live: &LiveStructure<'_>) -> Verdict {
    let mut by_operation: BTreeMap<_, Vec<Answered<'_>>> = BTreeMap::new();
    for canary in answered {
        by_operation.entry(canary.canary.operation.as_deref()).or_default().push(*canary);
    }
    let verdicts = by_operation.iter().map(|(operation, group)| {
        let detectors = live.list_detectors(*operation);
        test_json(group, &detectors).or(test_keys(group, &detectors)).or(test_truncation(group))
    });
    verdicts.fold(Verdict::Passed, Verdict::or).or(test_suffix(answered, live))
}

/// Whether `count` of `total` canaries is at least `1 / divisor` of them, and more than a lone one.
fn is_widespread(count: usize, total: usize, divisor: usize) -> bool {
    count >= total.min(2) && count * divisor >= total
}

fn select<'a>(
    group: &[Answered<'a>],
    is_selected: impl Fn(&Answered<'a>) -> bool,
) -> Vec<Answered<'a>> {
    group.iter().copied().filter(is_selected).collect()
}

fn count_distinct(group: &[Answered<'_>], get_key: impl Fn(&Answered<'_>) -> u32) -> usize {
    BTreeSet::from_iter(group.iter().map(get_key)).len()
}

fn test_json(group: &[Answered<'_>], detectors: &[&StructureDetector]) -> Verdict {
    let group = select(group, |answered| answered.canary.first.shape.format == Format::Json);
    if group.is_empty()
        || !(detectors.is_empty() || detectors.iter().any(|live| live.is_always_json()))
    {
        return Verdict::Passed;
    }
    let broken = select(&group, |answered| answered.reply.shape.format == Format::BrokenJson);
    if is_widespread(broken.len(), group.len(), 6) {
        return Verdict::from_failure(RoundFailure::BrokenJson, broken);
    }
    let plain = select(&group, |answered| answered.reply.shape.format == Format::Text);
    if !is_widespread(plain.len(), group.len(), 2) {
        return Verdict::Passed;
    }
    // One text for every request is an error page or "no results".
    let is_varied = count_distinct(&plain, |answered| answered.reply.text.digest) >= 2;
    match is_varied && detectors.iter().any(|live| live.has_recent_schema_deviation()) {
        true => Verdict::from_failure(RoundFailure::BrokenJson, plain),
        false => Verdict::Inconclusive,
    }
}

fn test_keys(group: &[Answered<'_>], detectors: &[&StructureDetector]) -> Verdict {
    let references = || group.iter().map(|answered| &answered.canary.first.shape);
    let mut required: BTreeSet<JsonKey> =
        references().flat_map(|shape| shape.keys.iter().flatten().copied()).collect();
    required.retain(|key| {
        !references().any(|shape| shape.lacks(*key))
            && (detectors.is_empty() || detectors.iter().any(|live| live.requires_key(*key)))
    });
    let lacking =
        select(group, |answered| required.iter().any(|key| answered.reply.shape.lacks(*key)));
    if lacking.is_empty() || !is_widespread(lacking.len(), group.len(), 2) {
        return Verdict::Passed;
    }
    // A reply that has none of the keys is another kind of reply, such as an error object.
    let edited = select(&lacking, |answered| {
        answered.reply.shape.keys.iter().flatten().any(|key| required.contains(key))
    });
    let is_edit = is_widespread(edited.len(), group.len(), 2)
        || count_distinct(&lacking, |answered| answered.reply.text.digest) >= 2
            && !detectors.is_empty();
    let is_live =
        detectors.is_empty() || detectors.iter().any(|live| live.has_recent_schema_deviation());
    match is_edit && is_live {
        true => Verdict::from_failure(RoundFailure::MissingKey, lacking),
        false => Verdict::Inconclusive,
    }
}

/// A list that shrinks is a prefix of itself too, so some replies must be cut inside a word.
fn test_truncation(group: &[Answered<'_>]) -> Verdict {
    let is_cut = |answered: &Answered<'_>, inside_word: bool| {
        let text = &answered.reply.text;
        answered.list_earlier_replies().any(|earlier| {
            text.is_prefix_of(&earlier.text)
                && (!inside_word || text.ends_in_fragment_of(&earlier.text))
        })
    };
    let cut = select(group, |answered| is_cut(answered, false));
    let fragment_count = select(&cut, |answered| is_cut(answered, true)).len();
    match is_widespread(cut.len(), group.len(), 3) && fragment_count * 4 >= cut.len() {
        true => Verdict::from_failure(RoundFailure::Truncation, cut),
        false => Verdict::Passed,
    }
}

fn test_suffix(answered: &[Answered<'_>], live: &LiveStructure<'_>) -> Verdict {
    let known = BTreeSet::from_iter(
        answered.iter().map(|answered| answered.canary.first.shape.ending.hash),
    );
    let mut by_ending: BTreeMap<u32, Vec<Answered<'_>>> = BTreeMap::new();
    for canary in answered {
        let ending = &canary.reply.shape.ending;
        let detectors = live.list_detectors(canary.canary.operation.as_deref());
        if !known.contains(&ending.hash)
            && ending.count_new_tokens(&canary.canary.first.shape.ending.tokens) >= MIN_NEW_TOKENS
            && !detectors.iter().any(|live| live.is_usual_ending(ending))
        {
            by_ending.entry(ending.hash).or_default().push(*canary);
        }
    }
    let count_requests =
        |group: &[Answered<'_>]| count_distinct(group, |answered| answered.canary.id.0);
    let min_requests = count_requests(answered).clamp(2, 3);
    let is_common = |group: &[Answered<'_>], divisor| {
        count_requests(group) >= min_requests && group.len() * divisor >= answered.len()
    };
    let test_group = |(suffix, group): (u32, Vec<Answered<'_>>)| {
        // Inside JSON an ending is a value, and one text for every request is not a suffix.
        let texts = select(&group, |answered| answered.reply.shape.format != Format::Json);
        let appended = select(&texts, |answered| {
            answered
                .list_earlier_replies()
                .any(|earlier| answered.reply.text.continues_after(&earlier.shape.ending))
        });
        let is_live =
            live.0.iter().any(|(_, live)| live.has_recent_ending(&group[0].reply.shape.ending));
        // Where replies differ each time, no earlier ending can be found in them.
        let is_shared = is_live
            && is_common(&texts, 2)
            && count_distinct(&texts, |answered| answered.reply.shape.masked_digest) >= 4;
        if is_common(&appended, 8) || is_shared {
            let failure = Failure { kind: RoundFailure::NewSuffix, suffix: Some(suffix) };
            Verdict::Failed(failure, texts.iter().map(|answered| answered.index).collect())
        } else if is_common(&group, 2) {
            Verdict::Inconclusive
        } else {
            Verdict::Passed
        }
    };
    by_ending.into_iter().map(test_group).fold(Verdict::Passed, Verdict::or)
}
