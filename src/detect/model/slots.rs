//! What number usually follows which words. Comparing a price with earlier prices of the same
//! thing shows a rise of a few percent that the spread between things would hide.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::detect::feature::Reading;
use crate::detect::sketch::Number;
use crate::network::two_highest;

const MAX_PHRASES: usize = 256;
const MAX_WORDS: usize = 64;
const MIN_SEEN: u32 = 5;
/// A slot's range is known once it has had this many replies.
const MIN_FOR_RANGE: u32 = 15;
/// No slot is taken to be steadier than this, or a constant would outweigh all the others.
const MIN_SPREAD: f32 = 0.03;

/// The numbers of one text, and the digest of the request that it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Numbers<'a>(pub(super) &'a [Number], pub(super) u32);

/// A number is compared with those in the closest company that the baseline has: the same phrase
/// for the same request, the same phrase, or the same last word.
const LEVELS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Slots {
    /// For the first two levels.
    phrases: [Table<Mean>; 2],
    words: Table<WordSlot>,
    commonest: Vec<u32>,
}

/// A map that never grows, in half the room of a tree. It is stored as one is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Table<V>(Box<[(u32, V)]>);

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<V> Table<V> {
    fn new(mut entries: Vec<(u32, V)>) -> Self {
        entries.sort_unstable_by_key(|(key, _)| *key);
        Self(entries.into())
    }

    fn get(&self, key: u32) -> Option<&V> {
        Some(&self.0[self.0.binary_search_by_key(&key, |(own, _)| *own).ok()?].1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct WordSlot {
    mean: Mean,
    /// How much to rely on a residual found at each level.
    weights: [f32; LEVELS],
    /// The two highest values of different replies, and the two lowest negated.
    extremes: Option<[[f32; 2]; 2]>,
}

/// How far the numbers of a text are from their usual values.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Residuals {
    pub(super) pooled: Option<f32>,
    pub(super) slots: [Option<f32>; 3],
    /// How far any number is above its slot's range, and below it.
    pub(super) beyond: [Option<Reading>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mean {
    count: u32,
    sum: f32,
}

impl Mean {
    fn add(&mut self, value: f32) {
        self.count += 1;
        self.sum += value;
    }

    fn without<'a>(mut self, own: impl Iterator<Item = &'a Number>) -> Self {
        for number in own {
            self.count = self.count.saturating_sub(1);
            self.sum -= number.value;
        }
        self
    }

    fn of_at_least(self, count: u32) -> Option<f32> {
        (self.count >= count).then(|| self.sum / self.count as f32)
    }
}

fn keys(number: &Number, request: u32) -> [u32; 2] {
    [number.phrase ^ request, number.phrase]
}

impl Slots {
    pub(super) fn learn(texts: &[Numbers<'_>]) -> Self {
        let mut series: BTreeMap<u32, Vec<(usize, f32)>> = BTreeMap::new();
        let mut echoes: BTreeMap<u32, usize> = BTreeMap::new();
        let mut phrases: [BTreeMap<u32, Mean>; 2] = Default::default();
        for (text, Numbers(numbers, request)) in texts.iter().enumerate() {
            for number in *numbers {
                series.entry(number.word).or_default().push((text, number.value));
                *echoes.entry(number.word).or_default() += usize::from(number.echoed);
                for (means, key) in phrases.iter_mut().zip(keys(number, *request)) {
                    means.entry(key).or_default().add(number.value);
                }
            }
        }
        // A number that is mostly handed back is the caller's choice.
        series.retain(|word, values| {
            values.len() >= MIN_SEEN as usize
                && echoes[word] * 2 < values.len()
                && !is_counter(values)
        });
        let words = commonest(series, MAX_WORDS, Vec::len);
        let mut slots = Self {
            phrases: phrases
                .map(|means| Table::new(commonest(means, MAX_PHRASES, |mean| mean.count as usize))),
            // A lone kind of number is the pooled value already.
            commonest: words
                .iter()
                .take(if words.len() > 1 { 3 } else { 0 })
                .map(|w| w.0)
                .collect(),
            words: Table::new(
                words.iter().map(|(word, values)| (*word, WordSlot::new(values))).collect(),
            ),
        };
        slots.weigh(texts);
        // With no request to tell them apart, the second could only repeat the first.
        if texts.iter().all(|text| text.1 == 0) {
            slots.phrases[1] = Table::default();
        }
        slots
    }

    /// A level that has been tried too seldom to know its spread keeps no weight, and is passed over.
    fn weigh(&mut self, texts: &[Numbers<'_>]) {
        for level in 0..LEVELS {
            // Of the numbers that have no closer company, and of all.
            let mut spreads: BTreeMap<u32, [Mean; 2]> = BTreeMap::new();
            for (text, number) in texts
                .iter()
                .flat_map(|text| text.0.iter().map(move |number| (*text, number)))
                .filter(|(_, number)| self.words.get(number.word).is_some())
            {
                if let Some(usual) = self.usual(level, number, text, true) {
                    let needs_it = self.residual(number, text, true).is_none();
                    let means =
                        &mut spreads.entry(number.word).or_default()[usize::from(!needs_it)..];
                    means.iter_mut().for_each(|mean| mean.add((number.value - usual).abs()));
                }
            }
            for (word, slot) in &mut self.words.0 {
                let weight = |spread: Mean| {
                    Some((spread.of_at_least(MIN_SEEN)?.powi(2) + MIN_SPREAD.powi(2)).recip())
                };
                let [needed, all] = spreads.get(word).copied().unwrap_or_default().map(weight);
                // A level that is nearly as good stands by, or one changed word would hide a number.
                let best = slot.weights.into_iter().fold(0.0, f32::max);
                slot.weights[level] = needed.or(all.filter(|all| all * 2.0 >= best)).unwrap_or(0.0);
            }
            if level < self.phrases.len()
                && self.words.0.iter().all(|(_, slot)| slot.weights[level] == 0.0)
            {
                self.phrases[level] = Table::default();
            }
        }
    }

    /// A text that is itself in the baseline is left out of what it is compared with, or the
    /// baseline would look steadier than anything after it can be.
    pub(super) fn residuals(&self, text: Numbers<'_>, in_baseline: bool) -> Residuals {
        let (mut total, mut weights, mut slots) = (0.0, 0.0, [Mean::default(); 3]);
        let mut beyond = [None::<f32>; 2];
        for number in text.0 {
            let Some(slot) = self.words.get(number.word) else { continue };
            for (side, [most, next]) in slot.extremes.into_iter().flatten().enumerate() {
                let value = if side == 0 { number.value } else { -number.value };
                let past = value - if in_baseline && value == most { next } else { most };
                beyond[side] = Some(beyond[side].map_or(past, |other| other.max(past)));
            }
            let Some((weight, residual)) = self.residual(number, text, in_baseline) else {
                continue;
            };
            total += weight * residual;
            weights += weight;
            if let Some(slot) = self.commonest.iter().position(|word| *word == number.word) {
                slots[slot].add(residual);
            }
        }
        Residuals {
            pooled: (weights > 0.0).then(|| total / weights),
            slots: slots.map(|slot| slot.of_at_least(1)),
            beyond: beyond
                .map(|past| past.map(|score| Reading { score, amount: (score > 0.0).into() })),
        }
    }

    /// The usual value of one of the commonest slots, or of all the numbers.
    pub(super) fn level(&self, slot: Option<usize>) -> f32 {
        let wanted = slot.and_then(|slot| self.commonest.get(slot));
        let chosen = self.words.0.iter().filter(|(word, _)| wanted.is_none_or(|w| w == word));
        let (count, sum) =
            chosen.fold((0, 0.0), |(n, sum), (_, s)| (n + s.mean.count, sum + s.mean.sum));
        Mean { count, sum }.of_at_least(1).unwrap_or_default()
    }

    /// With its weight.
    fn residual(
        &self,
        number: &Number,
        text: Numbers<'_>,
        in_baseline: bool,
    ) -> Option<(f32, f32)> {
        let weights = self.words.get(number.word)?.weights.into_iter().enumerate();
        weights.filter(|(_, weight)| *weight > 0.0).find_map(|(level, weight)| {
            Some((weight, number.value - self.usual(level, number, text, in_baseline)?))
        })
    }

    fn usual(
        &self,
        level: usize,
        number: &Number,
        text: Numbers<'_>,
        in_baseline: bool,
    ) -> Option<f32> {
        let own = if in_baseline { text.0 } else { &[] }.iter();
        match self.phrases.get(level) {
            Some(means) => (means.get(keys(number, text.1)[level])?)
                .without(own.filter(|other| other.phrase == number.phrase))
                .of_at_least(1),
            None => (self.words.get(number.word)?.mean)
                .without(own.filter(|other| other.word == number.word))
                .of_at_least(MIN_SEEN),
        }
    }
}

impl WordSlot {
    /// Each value comes with the index of its text.
    fn new(values: &[(usize, f32)]) -> Self {
        let texts = || values.chunk_by(|a, b| a.0 == b.0);
        let two_most = |sign: f32| {
            let each =
                texts().map(|text| text.iter().map(|(_, v)| sign * v).fold(f32::MIN, f32::max));
            two_highest(f32::MIN, each)
        };
        Self {
            mean: Mean { count: values.len() as u32, sum: values.iter().map(|(_, v)| v).sum() },
            weights: [0.0; LEVELS],
            extremes: (texts().count() >= MIN_FOR_RANGE as usize)
                .then(|| [1.0, -1.0].map(two_most)),
        }
    }
}

/// A number that keeps moving one way is a counter or a clock, and will leave any baseline.
/// A price list that is read in order also moves mostly one way, but over the same ground each time.
fn is_counter(values: &[(usize, f32)]) -> bool {
    let steps = || values.windows(2).map(|pair| pair[1].1 - pair[0].1);
    let (rises, falls) =
        (steps().filter(|s| *s > 0.0).count(), steps().filter(|s| *s < 0.0).count());
    let [low, high] =
        [f32::min, f32::max].map(|pick| values.iter().map(|(_, v)| *v).reduce(pick).unwrap_or(0.0));
    // A counter that is reset once covers its range three times.
    rises + falls >= 4
        && rises.max(falls) * 5 >= (rises + falls) * 4
        && steps().map(f32::abs).sum::<f32>() <= 4.0 * (high - low)
}

fn commonest<V>(map: BTreeMap<u32, V>, keep: usize, count: impl Fn(&V) -> usize) -> Vec<(u32, V)> {
    let mut entries: Vec<_> = map.into_iter().collect();
    entries.sort_by_key(|(_, value)| std::cmp::Reverse(count(value)));
    entries.truncate(keep);
    entries
}
