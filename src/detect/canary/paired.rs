//! The paired signed-rank test, for agents whose replies are samples from a fixed distribution.
//! Under no change a present reply and a reference reply to one request are exchangeable, however
//! much the agent samples, so the test is exact.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::contrast::LiveContrast;
use super::{Answered, Verdict, permutation};
use crate::detect::sketch::{Frame, Grams, Sample};
use crate::network::{CanaryId, RoundFailure};

/// A reply has one feature for each half power of two that its length exceeds.
const LENGTH_FEATURES: usize = 48;
pub(super) const FEATURE_COUNT: usize = Grams::SIZE + Frame::SIZE + LENGTH_FEATURES;
const SIGNIFICANCE: f64 = 1e-4;
/// Length and numbers are tested both ways, and each way gets this share of `SIGNIFICANCE`.
const UNDIRECTED_SHARE: f64 = 0.2;
/// Below this p-value a round does not pass either.
const SUSPICION: f64 = 0.002;
/// Earlier rounds count only if the present one has at most this p-value by itself.
const POOLING_THRESHOLD: f64 = 0.05;
/// Fewer pairs than this cannot reach `SIGNIFICANCE`.
const MIN_PAIRS: usize = 14;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ReplyFeatures {
    /// The same for the same reply to the same request.
    pub(super) identity: u32,
    pub(super) features: Vec<u16>,
    length: u32,
    /// On the scale of `compress`. None if it has no quantity.
    mean_number: Option<f32>,
}

impl ReplyFeatures {
    pub(super) fn read(sample: &Sample, id: CanaryId) -> Option<Self> {
        let (answer, shape) = (sample.answer.as_ref()?, sample.get_shape()?);
        let length_count =
            ((2.0 * (answer.length as f32 + 1.0).log2()) as usize).min(LENGTH_FEATURES);
        let frame = answer.prose.frame.iter().map(|token| Grams::SIZE as u16 + token);
        let lengths = (0..length_count).map(|index| (Grams::SIZE + Frame::SIZE + index) as u16);
        let numbers = Vec::from_iter(answer.numbers.iter().filter(|number| !number.echoed));
        let sum = numbers.iter().map(|number| number.value).sum::<f32>();
        Some(Self {
            identity: id.0 ^ shape.digest,
            features: answer.prose.grams.iter().copied().chain(frame).chain(lengths).collect(),
            length: answer.length,
            mean_number: (!numbers.is_empty()).then(|| sum / numbers.len() as f32),
        })
    }
}

struct Pair<'a> {
    answered: Answered<'a>,
    /// 0 for the present round, and then further back.
    age: usize,
    reference: &'a ReplyFeatures,
    present: &'a ReplyFeatures,
}

/// `rotation` chooses the reference of the present replies, so that two rounds in a row do not share one.
pub(super) fn test_pairs(
    answered: &[Answered<'_>],
    contrast: Option<&LiveContrast>,
    rotation: usize,
) -> Verdict {
    let pairs = list_pairs(answered, rotation);
    if pairs.iter().all(|pair| pair.age > 0) {
        return Verdict::Passed;
    }
    let compared = pairs.iter().flat_map(|pair| [pair.reference, pair.present]);
    let weights = contrast.map(|contrast| contrast.learn_weights(compared));
    let score_wording = |reply: &ReplyFeatures| {
        let weights = weights.as_ref()?;
        Some(reply.features.iter().map(|feature| weights[usize::from(*feature)]).sum())
    };
    let score_length = |reply: &ReplyFeatures| Some((reply.length as f32).ln_1p());
    let score_numbers = |reply: &ReplyFeatures| reply.mean_number;
    type Scorer<'a> = &'a dyn Fn(&ReplyFeatures) -> Option<f32>;
    let tests: [(Scorer<'_>, f32, f64); 5] = [
        (&score_wording, 1.0, 1.0),
        (&score_length, 1.0, UNDIRECTED_SHARE),
        (&score_length, -1.0, UNDIRECTED_SHARE),
        (&score_numbers, 1.0, UNDIRECTED_SHARE),
        (&score_numbers, -1.0, UNDIRECTED_SHARE),
    ];
    let verdicts = tests.into_iter().map(|(score, sign, share)| {
        let differences = pairs.iter().filter_map(|pair| {
            Some((pair, sign * (score(pair.present)? - score(pair.reference)?)))
        });
        let mut differences =
            Vec::from_iter(differences.filter(|(_, difference)| *difference != 0.0));
        let test = |max_age: usize| {
            let selected = differences.iter().filter(|(pair, _)| pair.age <= max_age);
            compute_p_value(selected.map(|(_, difference)| *difference).collect())
        };
        let p_value = match test(0) {
            alone if alone <= POOLING_THRESHOLD => alone.min(test(usize::MAX)),
            alone => alone,
        };
        if p_value > SIGNIFICANCE * share {
            return if p_value <= SUSPICION * share {
                Verdict::Inconclusive
            } else {
                Verdict::Passed
            };
        }
        differences.retain(|(pair, difference)| pair.age == 0 && *difference > 0.0);
        differences.sort_by(|one, other| other.1.total_cmp(&one.1));
        Verdict::from_failure(
            RoundFailure::PairedTest,
            differences.iter().map(|(pair, _)| pair.answered),
        )
    });
    let present = Vec::from_iter(pairs.iter().filter(|pair| pair.age == 0));
    // A pass must mean that a change would have shown.
    let has_power = answered.len() >= MIN_PAIRS
        && (present.len() >= MIN_PAIRS || present.len() * 4 <= answered.len());
    let verdict =
        verdicts.fold(if has_power { Verdict::Passed } else { Verdict::Inconclusive }, Verdict::or);
    if matches!(verdict, Verdict::Failed(..)) {
        return verdict;
    }
    // Live traffic gives no direction if it has moved to other work than the canaries'.
    let sets = Vec::from_iter(
        present.iter().map(|pair| [&pair.reference.features[..], &pair.present.features[..]]),
    );
    match permutation::has_common_direction(&sets) {
        true => Verdict::from_failure(
            RoundFailure::PairedTest,
            present.iter().map(|pair| pair.answered),
        ),
        false => verdict,
    }
}

/// Pairs each of a canary's latest replies with a different reference. Equal replies say nothing,
/// and a pair that comes again, as from a cache, is not independent.
fn list_pairs<'a>(answered: &[Answered<'a>], rotation: usize) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for &answered in answered {
        let replies = [&answered.reply.features].into_iter().chain(&answered.canary.recent);
        let references = &answered.canary.references;
        let rotated =
            references.iter().cycle().skip(rotation % references.len()).take(references.len());
        let zipped = rotated.zip(replies).enumerate();
        pairs.extend(zipped.map(|(age, (reference, present))| Pair {
            answered,
            age,
            reference,
            present,
        }));
    }
    pairs.sort_by_key(|pair| pair.age);
    let mut seen = BTreeSet::new();
    pairs.retain(|Pair { reference, present, .. }| {
        reference.identity != present.identity
            && seen.insert((reference.identity, present.identity))
    });
    pairs
}

/// The exact one-sided p-value of Wilcoxon's test that `differences`, none of them 0, are positive.
fn compute_p_value(mut differences: Vec<f32>) -> f64 {
    differences.sort_by(|one, other| one.abs().total_cmp(&other.abs()));
    let ranks = (1..).zip(&differences);
    let negative_sum: usize =
        ranks.filter(|(_, difference)| **difference < 0.0).map(|(rank, _)| rank).sum();
    // The probability of each sum of negative ranks up to the one that was found.
    let mut probabilities = vec![0.0; negative_sum + 1];
    probabilities[0] = 1.0;
    for rank in 1..=differences.len() {
        for sum in (0..=negative_sum).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| probabilities[rest]);
            probabilities[sum] = f64::midpoint(probabilities[sum], with_rank);
        }
    }
    probabilities.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p_value_matches_enumeration_of_signs() {
        let mut rng = fastrand::Rng::with_seed(3);
        for count in 0..=10_u32 {
            let signs = rng.u32(..1 << count);
            let sum_negative_ranks = |signs: u32| {
                (0..count).filter(|bit| signs >> bit & 1 == 1).map(|bit| bit + 1).sum::<u32>()
            };
            let as_extreme = (0..1 << count)
                .filter(|other| sum_negative_ranks(*other) <= sum_negative_ranks(signs));
            let expected = as_extreme.count() as f64 / f64::from(1 << count);
            let differences = (0..count)
                .rev()
                .map(|bit| (bit + 1) as f32 * if signs >> bit & 1 == 1 { -1.0 } else { 1.0 });
            assert!((compute_p_value(differences.collect()) - expected).abs() < 1e-12, "{count}");
        }
    }
}
