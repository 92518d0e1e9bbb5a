//! Where a value stands among earlier ones. Ranks need no model of the distribution, so a heavy
//! tail or a lumpy one raises no more alarms than a bell curve.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A table takes values until it has this many, then freezes.
pub(super) const CAPACITY: u16 = 1024;
/// Steps to a unit of value. On the compressed scale one step is about 0.4%.
const STEPS: f32 = 256.0;

/// Bins in order, which are finest at the two ends, where the rare values are told apart. They are
/// few and in plain arrays, so that all are compared with a value at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(
    serialize = "[i16; BINS]: Serialize, [u16; BINS]: Serialize",
    deserialize = "[i16; BINS]: Deserialize<'de>, [u16; BINS]: Deserialize<'de>"
))]
pub(super) struct RankTable<const BINS: usize = 32> {
    len: u16,
    used: u8,
    /// Bins that are not in use start and end at `i16::MAX`, which no value reaches.
    firsts: [i16; BINS],
    lasts: [i16; BINS],
    counts: [u16; BINS],
}

impl<const BINS: usize> Default for RankTable<BINS> {
    fn default() -> Self {
        Self {
            len: 0,
            used: 0,
            firsts: [i16::MAX; BINS],
            lasts: [i16::MAX; BINS],
            counts: [0; BINS],
        }
    }
}

/// The interval of quantiles that a value occupies. Ties widen it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rank {
    pub(super) low: f32,
    pub(super) high: f32,
    /// How much of it, at each end, is there only by a tolerance.
    slack: [f32; 2],
}

impl Rank {
    /// From -1 for the lowest value to 1 for the highest, and 0 on average if nothing has changed.
    pub(super) fn lean(self) -> f32 {
        self.low + self.high - 1.0
    }

    pub(super) fn ties_with_all(self) -> bool {
        self.high - self.low >= 1.0
    }

    pub(super) fn has_slack(self) -> bool {
        self.slack != [0.0; 2]
    }

    /// The part of it within the `top` share. Being near a high value does not count, or every
    /// value in a crowd would take the top for itself.
    pub(super) fn within(self, top: f32) -> f32 {
        let high = self.high - self.slack[1];
        ((high - 1.0 + top) * (high - self.low).recip()).clamp(0.0, 1.0)
    }

    /// The rank counted from the top.
    pub(super) fn reversed(self) -> Self {
        Self { low: 1.0 - self.high, high: 1.0 - self.low, slack: [self.slack[1], self.slack[0]] }
    }
}

impl<const BINS: usize> RankTable<BINS> {
    /// The same with more bins, once one more value might merge two.
    #[inline(always)]
    pub(super) fn outgrown(&self) -> Option<Box<RankTable>> {
        (usize::from(self.used) + 1 == BINS).then(|| {
            let mut wide = RankTable { len: self.len, used: self.used, ..RankTable::default() };
            wide.firsts[..BINS].copy_from_slice(&self.firsts);
            wide.lasts[..BINS].copy_from_slice(&self.lasts);
            wide.counts[..BINS].copy_from_slice(&self.counts);
            wide.into()
        })
    }

    /// Ranks `judged`, and then takes in `kept`.
    #[inline(always)]
    pub(super) fn draw(&mut self, judged: f32, tolerance: f32, kept: Option<f32>) -> Rank {
        let rank = self.rank(judged, tolerance);
        if let Some(value) = kept {
            self.insert(value);
        }
        rank
    }

    pub(super) fn len(&self) -> u16 {
        self.len
    }

    #[inline(always)]
    fn insert(&mut self, value: f32) {
        if self.len >= CAPACITY {
            return;
        }
        let step = quantise(value);
        let at = usize::from(self.lasts.iter().map(|last| u16::from(*last < step)).sum::<u16>());
        self.len += 1;
        if self.firsts[at] <= step {
            return self.counts[at] += 1;
        }
        self.add_bin(at, step);
    }

    fn add_bin(&mut self, at: usize, step: i16) {
        self.shift(at..usize::from(self.used), at + 1);
        (self.firsts[at], self.lasts[at], self.counts[at]) = (step, step, 1);
        self.used += 1;
        if usize::from(self.used) == BINS {
            self.merge_two();
        }
    }

    #[inline(always)]
    fn rank(&self, value: f32, tolerance: f32) -> Rank {
        let [low, high] = self.interval(value - tolerance, value + tolerance);
        let exact = if tolerance > 0.0 { self.interval(value, value) } else { [low, high] };
        Rank { low, high, slack: [exact[0] - low, high - exact[1]] }
    }

    #[inline(always)]
    fn interval(&self, from: f32, to: f32) -> [f32; 2] {
        let (from, to) = (quantise(from), quantise(to));
        let (mut below, mut not_above) = (0_u16, 0_u16);
        for bin in 0..BINS {
            below += self.counts[bin] * u16::from(self.lasts[bin] < from);
            not_above += self.counts[bin] * u16::from(self.firsts[bin] <= to);
        }
        let places = f32::from(self.len + 1);
        [f32::from(below) / places, f32::from(not_above + 1) / places]
    }

    /// Those that hold least for their distance from the ends.
    fn merge_two(&mut self) {
        let (all, mut before) = (f32::from(self.len), 0.0);
        let mut cheapest = (f32::MAX, 0);
        for (at, pair) in self.counts.windows(2).enumerate() {
            let both = f32::from(pair[0] + pair[1]);
            let middle = before + both / 2.0;
            let cost = both * both / (middle * (all - middle));
            if cost < cheapest.0 {
                cheapest = (cost, at);
            }
            before += f32::from(pair[0]);
        }
        let at = cheapest.1;
        (self.lasts[at], self.counts[at]) =
            (self.lasts[at + 1], self.counts[at] + self.counts[at + 1]);
        self.shift(at + 2..BINS, at + 1);
        (self.firsts[BINS - 1], self.lasts[BINS - 1], self.counts[BINS - 1]) =
            (i16::MAX, i16::MAX, 0);
        self.used -= 1;
    }

    fn shift(&mut self, bins: Range<usize>, to: usize) {
        self.firsts.copy_within(bins.clone(), to);
        self.lasts.copy_within(bins.clone(), to);
        self.counts.copy_within(bins, to);
    }
}

fn quantise(value: f32) -> i16 {
    // The cast truncates, and saturates.
    ((value * STEPS + 0.5_f32.copysign(value)) as i16).min(i16::MAX - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_counts_what_is_below_and_splits_ties() {
        let mut table = <RankTable>::default();
        [3.0, 1.0, 2.0, 2.0].into_iter().for_each(|value| table.insert(value));
        let interval = |value| {
            let rank = table.rank(value, 0.0);
            (rank.low, rank.high)
        };
        assert_eq!([0.0, 2.0, 9.0].map(interval), [(0.0, 0.2), (0.2, 0.8), (0.8, 1.0)]);
    }

    #[test]
    fn merged_bins_still_bound_the_true_rank() {
        let (mut table, mut rng) = (<RankTable>::default(), fastrand::Rng::with_seed(1));
        let values: Vec<f32> = (0..1000).map(|_| f32::from(rng.i16(-5000..5000)) / STEPS).collect();
        values.iter().for_each(|value| table.insert(*value));

        for value in &values {
            let exact = values.iter().filter(|other| *other < value).count() as f32 / 1001.0;
            let Rank { low, high, .. } = table.rank(*value, 0.0);
            assert!(low <= exact && exact < high && high - low < 0.15, "{low} {exact} {high}");
        }
    }

    #[test]
    fn a_tolerance_gives_no_more_than_its_share_to_the_top() {
        let values: Vec<f32> = (0..1000_u16).map(|i| f32::from(i).sqrt().floor()).collect();
        let mut table = <RankTable>::default();
        values.iter().for_each(|value| table.insert(*value));
        for tolerance in [0.0, 3.0, 10.0] {
            let won = values.iter().map(|value| table.rank(*value, tolerance).within(0.12));
            assert!(won.sum::<f32>() <= 121.0, "{tolerance}");
        }
    }

    #[test]
    fn a_full_table_is_frozen() {
        let mut table = <RankTable>::default();
        (0..5000).for_each(|i| table.insert(if i < 1024 { 1.0 } else { 2.0 }));
        assert_eq!(table.len(), CAPACITY);
        assert!(table.rank(2.0, 0.0).lean() > 0.99);
    }
}
