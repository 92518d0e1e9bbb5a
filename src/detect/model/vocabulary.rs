//! Which tokens have lately become commoner or rarer, and whether the next text bears that out.
//!
//! The weights come only from earlier texts and contrast the latest of them with all of them, so
//! a text that is like the baseline scores 0 on average, however many tokens chance has favoured.

use std::array::from_fn;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::roll::Roll;
use crate::detect::feature::Reading;
use crate::detect::ranks::CAPACITY;

/// The latest texts are counted in blocks, of which the first is filling, with these weights.
const AGES: [f32; 3] = [1.0, 0.65, 0.4];
/// A block has a quarter as many texts as the baseline had, within these bounds.
const BLOCK_TEXTS: [usize; 2] = [8, 45];
/// Every token is taken to be in this share of texts more than it is, or rare ones would be noise.
const PRIOR: f32 = 0.2;
/// Weights are kept as whole numbers, with this many to 1.
const STEPS: f32 = 300.0;
/// The tokens that changed stamps, such as the name of a build, can account for.
const STAMP: u32 = 8;
/// A new token with this weight has come up several times, which a chance word has not.
const STAMP_WEIGHT: i8 = 8;
/// Tokens are weighed this many at a time, which the compiler turns into vector arithmetic.
const WIDTH: usize = 8;
const MIN_SIZE: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Vocabulary {
    /// For each row, the texts that had its token. Spare rows fill the last [`WIDTH`], and are zero.
    baseline: Vec<u16>,
    blocks: [Vec<u8>; AGES.len()],
    weights: Vec<i8>,
    /// The tokens of the first texts, before they were folded to fit.
    seen: Vec<u64>,
    baseline_total: Total,
    block_totals: [Total; AGES.len()],
    /// The texts in a full block.
    block_size: u16,
    layout: Layout,
}

/// Baselines are stored without field names, and this is stored as `Option<Fit>` would be unless it
/// has a roll.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredLayout", into = "StoredLayout")]
struct Layout {
    fit: Option<Fit>,
    /// Without one, every token has a row.
    roll: Option<Roll>,
}

#[derive(Serialize, Deserialize)]
enum StoredLayout {
    Unfitted,
    Fitted(Fit),
    Rolled(Option<Fit>, Roll),
}

impl From<StoredLayout> for Layout {
    fn from(stored: StoredLayout) -> Self {
        match stored {
            StoredLayout::Unfitted => Self { fit: None, roll: None },
            StoredLayout::Fitted(fit) => Self { fit: Some(fit), roll: None },
            StoredLayout::Rolled(fit, roll) => Self { fit, roll: Some(roll) },
        }
    }
}

impl From<Layout> for StoredLayout {
    fn from(Layout { fit, roll }: Layout) -> Self {
        match roll {
            Some(roll) => Self::Rolled(fit, roll),
            None => fit.map_or(Self::Unfitted, Self::Fitted),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Total {
    texts: u16,
    tokens: u32,
}

/// What the weights make of all the texts so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Fit {
    /// For one token.
    mean: f32,
    /// The tokens in a text.
    length: f32,
    /// For a text of that length, were its tokens independent.
    deviation: f32,
    /// The share of the baseline's tokens that have a positive weight.
    favoured: f32,
}

impl Vocabulary {
    /// For tokens below `size`, a power of two. It is made smaller if `texts`, which are not
    /// counted yet, use few of them.
    pub(super) fn for_texts<T: AsRef<[u16]>>(size: usize, texts: impl Iterator<Item = T>) -> Self {
        let (mut seen, mut count) = (vec![0_u64; size / 64], 0);
        for text in texts {
            text.as_ref()
                .iter()
                .for_each(|token| seen[usize::from(token / 64)] |= 1 << (token % 64));
            count += 1;
        }
        let distinct = seen.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
        let size = (distinct * 4).next_power_of_two().clamp(MIN_SIZE, size);
        // A table that is nearly full gains nothing by a roll.
        if distinct * 4 > size * 3 {
            return Self { seen, ..Self::new(size, count) };
        }
        let mut folded = vec![0; size / 64];
        seen.iter().enumerate().for_each(|(at, bits)| folded[at % (size / 64)] |= bits);
        let roll = Roll::new(&folded);
        let rows = roll.len().next_multiple_of(WIDTH);
        Self { seen, layout: Layout { fit: None, roll: Some(roll) }, ..Self::new(rows, count) }
    }

    /// With a row for each token below `size`.
    pub(super) fn new(size: usize, baseline_texts: usize) -> Self {
        Self {
            baseline: vec![0; size],
            blocks: from_fn(|_| vec![0; size]),
            weights: vec![0; size],
            seen: Vec::new(),
            baseline_total: Total::default(),
            block_totals: Default::default(),
            block_size: (baseline_texts / 4).clamp(BLOCK_TEXTS[0], BLOCK_TEXTS[1]) as u16,
            layout: Layout { fit: None, roll: None },
        }
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.layout.roll.as_ref().map_or(self.weights.len(), Roll::size)
    }

    /// Made if the token has none.
    #[inline(always)]
    fn row(&mut self, token: usize) -> usize {
        let row = self.layout.roll.as_ref().map_or(Ok(token), |roll| roll.row(token));
        row.unwrap_or_else(|row| self.add_row(token, row))
    }

    #[cold]
    fn add_row(&mut self, token: usize, row: usize) -> usize {
        fn open<T: Copy + Default>(column: &mut Vec<T>, row: usize, used: usize) {
            if used == column.len() {
                column.reserve_exact(WIDTH);
                column.extend([T::default(); WIDTH]);
            }
            column.copy_within(row..used, row + 1);
            column[row] = T::default();
        }
        let roll = self.layout.roll.as_mut().expect("without a roll no row is missing");
        let used = roll.len();
        roll.add(token);
        open(&mut self.baseline, row, used);
        open(&mut self.weights, row, used);
        self.blocks.iter_mut().for_each(|block| open(block, row, used));
        row
    }

    /// Judges a text, then counts it. The amount is the share of it that has changed. Unless
    /// `may_fill`, the baseline stays as it is.
    pub(super) fn observe(&mut self, tokens: &[u16], may_fill: bool) -> Option<Reading> {
        dispatch!(Level::new(), _ => self.judge_and_count(tokens, may_fill))
    }

    /// Inlined, as what it calls is, so that it is compiled for each width of vectors.
    #[inline(always)]
    fn judge_and_count(&mut self, tokens: &[u16], may_fill: bool) -> Option<Reading> {
        let (mut sum, mut favoured, mut stamps) = (0, 0_u32, 0_u32);
        let size = self.size();
        for whole in tokens.iter().map(|token| usize::from(*token)) {
            let row = self.row(whole & (size - 1));
            let weight = self.weights[row];
            sum += i32::from(weight);
            favoured += u32::from(weight > 0);
            let is_new =
                self.seen.get(whole / 64).is_some_and(|bits| bits >> (whole % 64) & 1 == 0);
            stamps += u32::from((weight >= STAMP_WEIGHT) & is_new);
            self.blocks[0][row] = self.blocks[0][row].saturating_add(1);
        }
        let count = tokens.len().max(1) as f32;
        let reading = self.layout.fit.map(|fit| {
            let stamp = (stamps.min(STAMP) as f32).min(count / 2.0);
            Reading {
                score: (sum as f32 - tokens.len() as f32 * fit.mean) / fit.deviation,
                amount: (favoured as f32 - stamp - count * fit.favoured) / fit.length,
            }
        });

        self.block_totals[0].texts += 1;
        self.block_totals[0].tokens += tokens.len() as u32;
        if self.block_totals[0].texts == self.block_size {
            self.turn(may_fill);
        }
        // Weighing costs in proportion to the size.
        let every = self.block_size.div_ceil(if size > 1024 { 2 } else { 4 });
        if self.block_totals[0].texts.is_multiple_of(every) {
            self.weigh();
        }
        reading
    }

    /// The oldest block joins the baseline, or is forgotten.
    fn turn(&mut self, may_fill: bool) {
        self.blocks.rotate_right(1);
        self.block_totals.rotate_right(1);
        let (oldest, total) = (std::mem::take(&mut self.block_totals[0]), &mut self.baseline_total);
        if (may_fill || total.texts == 0) && total.texts < CAPACITY {
            self.baseline
                .iter_mut()
                .zip(&self.blocks[0])
                .for_each(|(known, count)| *known += u16::from(*count));
            *total =
                Total { texts: total.texts + oldest.texts, tokens: total.tokens + oldest.tokens };
        }
        self.blocks[0].fill(0);
    }

    #[inline(always)]
    fn weigh(&mut self) {
        let texts = f32::from(
            self.block_totals
                .iter()
                .fold(self.baseline_total.texts, |all, block| all + block.texts),
        );
        if texts < f32::from(self.block_size) {
            return self.layout.fit = None;
        }
        // Shares of tokens and not of texts, so that longer texts alone move no weight.
        let (totals, known) =
            (self.block_totals.map(|total| total.tokens as f32), self.baseline_total.tokens as f32);
        let all = (known + totals.iter().sum::<f32>()).max(1.0);
        let recent_share =
            totals.iter().zip(AGES).map(|(total, age)| total * age).sum::<f32>() / all;

        let (each_text, prior) = (texts.recip(), PRIOR * texts);
        let [newest, middle, oldest] =
            self.blocks.each_ref().map(|block| block.as_chunks::<WIDTH>().0);
        let counts =
            self.baseline.as_chunks::<WIDTH>().0.iter().zip(newest).zip(middle).zip(oldest);
        let (mut sum, mut squares, mut favoured) = ([0.0; WIDTH], [0.0; WIDTH], [0.0; WIDTH]);
        for (weights, (((known, a), b), c)) in
            self.weights.as_chunks_mut::<WIDTH>().0.iter_mut().zip(counts)
        {
            let mut whole = [0.0_f32; WIDTH];
            for at in 0..WIDTH {
                let (known, a, b, c) =
                    (f32::from(known[at]), f32::from(a[at]), f32::from(b[at]), f32::from(c[at]));
                let count = known + a + b + c;
                let excess = a * AGES[0] + b * AGES[1] + c * AGES[2] - count * recent_share;
                let variance = count * at_least(0.1, 1.0 - count * each_text);
                let exact =
                    at_least(-127.0, -at_least(-127.0, -STEPS * excess / (variance + prior)));
                whole[at] = exact + ROUNDER;
                let weight = whole[at] - ROUNDER;
                sum[at] += weight * count;
                squares[at] += weight * weight * count;
                favoured[at] += if weight > 0.0 { known } else { 0.0 };
            }
            *weights = whole.map(|weight| weight.to_bits() as i8);
        }
        let [sum, squares, favoured] =
            [sum, squares, favoured].map(|lanes| lanes.iter().sum::<f32>());
        let mean = sum / all;
        let deviation = ((squares / all - mean * mean).max(1.0) * all / texts).sqrt();
        self.layout.fit = Some(Fit {
            mean,
            length: all / texts,
            deviation,
            favoured: if known > 0.0 { favoured / known } else { 1.0 },
        });
    }

    /// The row that has gained most.
    pub(super) fn riser(&self) -> Option<usize> {
        (0..self.weights.len())
            .max_by_key(|token| self.weights[*token])
            .filter(|t| self.weights[*t] > 0)
    }

    /// Forgets the latest texts.
    pub(super) fn drop_evidence(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.fill(0));
        self.block_totals = Default::default();
        self.weigh();
    }
}

/// Adding this rounds a small number, and leaves it in the low bits of the sum. A cast must check
/// its range and `f32::max` must check for NaN, and either check stops the loop being vectorised.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

fn at_least(least: f32, value: f32) -> f32 {
    if value > least { value } else { least }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_roll_changes_no_reading_and_either_layout_is_stored_whole() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |words: u16| Vec::from_iter((0..20).map(|_| rng.u16(..words) * 3));
        let texts = Vec::from_iter((0..600).map(|at| text(if at < 300 { 100 } else { 300 })));
        let rolled = Vocabulary::for_texts(1024, texts[..100].iter());
        let full = Vocabulary { seen: rolled.seen.clone(), ..Vocabulary::new(rolled.size(), 100) };
        assert!(rolled.weights.len() * 4 < full.weights.len());
        let mut both = [rolled, full];
        for text in &texts {
            let [rolled, full] = both.each_mut().map(|own| {
                *own = postcard::from_bytes(&postcard::to_vec(own).unwrap()).unwrap();
                own.observe(text, true).map_or([0.0; 2], |own| [own.score, own.amount])
            });
            assert!((0..2).all(|at| (rolled[at] - full[at]).abs() < 1e-3), "{rolled:?} {full:?}");
        }
    }
}
