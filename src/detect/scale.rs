//! What a feature's score is measured against, to make a wager of it.

use serde::{Deserialize, Serialize};

use super::bets::{Draw, Wager};
use super::feature::Feature;
use super::ranks::{CAPACITY, RankTable};

/// A feature is not tested until it has this many values.
pub(super) const MIN_VALUES: u16 = 15;
/// Standard errors allowed for a frozen baseline having been unlucky.
const LUCK: f32 = 1.5;
/// The same for a full one. It is tried without end, so the unluckiest of an agent's many will show.
const LUCK_WHEN_FULL: f32 = 3.5;
/// The spread of contrasts is measured over about this many exchanges.
const SPREAD_OVER: u16 = 64;
/// A contrast of words would have a spread of 1 if they were independent, and a blend of about 0.6.
const MIN_SPREAD: f32 = 0.7;
/// No score counts as lower than this. Were the rest forgiven, scores that are mostly a little
/// high and now and then very low would pay, so it is carried as a debt.
const LOWEST: f32 = -2.0;
const MAX_DEBT: f32 = 30.0;
/// Such scores can also be too rare for the spread to show. So it is kept wide enough for the
/// lowest of the last few hundred to be no more than this far out.
const MOST_DEVIATIONS: f32 = 3.5;
const WORST_KEPT: f32 = 0.998;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Scale {
    Ranks(Box<RankTable>),
    /// A contrast is 0 on average by its making, but its distribution changes with its weights.
    /// Ranks would take that for evidence, and a bet in proportion to the score does not.
    Contrasts {
        seen: u16,
        /// Where exchanges come in runs, each resembles the latest ones by this much.
        offset: f32,
        mean_square: f32,
        /// What a very low score has left to be paid by those after it.
        debt: f32,
        /// The lowest score lately, negated.
        worst: f32,
    },
    /// Many features never take more than a value or two, and those need little room.
    FewRanks(RankTable<4>),
}

impl Scale {
    /// Also gives the lean of each score against those before it.
    pub(super) fn learn(feature: Feature, scores: &[f32]) -> (Self, Vec<f32>) {
        let mut scale = match feature.is_contrast() {
            true => {
                Self::Contrasts { seen: 0, offset: 0.0, mean_square: 0.0, debt: 0.0, worst: 0.0 }
            }
            false => Self::FewRanks(RankTable::default()),
        };
        let leans =
            scores.iter().map(|score| scale.draw(feature, *score, *score, true).lean()).collect();
        if let Self::Contrasts { offset, mean_square, .. } = &mut scale {
            let count = scores.len().max(1) as f32;
            // Chance is allowed for, and what is left is rounded well up, as runs vary in length.
            let chance = 1.5 * (*mean_square / count).sqrt();
            *offset = (scores.iter().sum::<f32>() / count - chance).max(0.0) * 1.5;
        }
        (scale, leans)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.len() >= MIN_VALUES
    }

    /// Unless `may_fill`, the baseline stays as it is.
    #[inline(always)]
    pub(super) fn wager(
        &mut self,
        feature: Feature,
        score: f32,
        may_fill: bool,
        temper: f32,
    ) -> Wager {
        let known = self.len();
        let filling = may_fill && known < CAPACITY;
        let luck = if known < CAPACITY { LUCK } else { LUCK_WHEN_FULL };
        let draw = self.draw(feature, feature.discounted(score), score, filling);
        // A tie with everything must lose a little, or evidence would grow on nothing.
        let is_tied = matches!(draw, Draw::Rank(rank) if rank.ties_with_all());
        let luck = if filling && !is_tied { 0.0 } else { luck / f32::from(known).sqrt() };
        Wager { draw, luck, temper, cap: feature.most_per_exchange() }
    }

    fn len(&self) -> u16 {
        match self {
            Self::Ranks(table) => table.len(),
            Self::FewRanks(table) => table.len(),
            Self::Contrasts { seen, .. } => *seen,
        }
    }

    #[inline(always)]
    fn draw(&mut self, feature: Feature, judged: f32, kept: f32, filling: bool) -> Draw {
        match self {
            Self::Ranks(table) => {
                Draw::Rank(table.draw(judged, feature.tolerance(judged), filling.then_some(kept)))
            }
            Self::FewRanks(table) => {
                let rank = table.draw(judged, feature.tolerance(judged), filling.then_some(kept));
                if let Some(wide) = table.outgrown() {
                    *self = Self::Ranks(wide);
                }
                Draw::Rank(rank)
            }
            Self::Contrasts { seen, offset, mean_square, debt, worst } => {
                let spread = mean_square
                    .sqrt()
                    .max(*worst / MOST_DEVIATIONS)
                    .max(if feature == Feature::Blend { MIN_SPREAD / 2.0 } else { MIN_SPREAD });
                *seen += u16::from(filling && *seen < CAPACITY);
                *mean_square += (kept * kept - *mean_square) / f32::from(SPREAD_OVER.min(*seen));
                *worst = (*worst * WORST_KEPT).max(-kept);
                let deviations = (judged - *offset) / spread - *debt;
                *debt = (LOWEST - deviations).clamp(0.0, MAX_DEBT);
                Draw::Deviations(deviations.max(LOWEST))
            }
        }
    }
}
