//! The sequential test: Shiryaev-Roberts statistics over bets on ranks.
//!
//! Each bet pays at most 1 on average while ranks are uniform, so a statistic gains at most 1 an
//! exchange on average. Alarming at a limit of L therefore gives about one false alarm in L.

use serde::{Deserialize, Serialize};

use super::ranks::Rank;

/// A stake on a score being high.
#[derive(Clone, Copy)]
pub(super) struct Bet {
    /// On its rank: the higher the better, or within a top share.
    stake: f32,
    top: Option<f32>,
    /// On a contrast, for each standard deviation.
    slope: f32,
}

impl Bet {
    pub(super) const fn on_lean(stake: f32, slope: f32) -> Self {
        Self { stake, top: None, slope }
    }

    pub(super) const fn on_top(share: f32, stake: f32, slope: f32) -> Self {
        Self { stake, top: Some(share), slope }
    }
}

/// Leans find a shift of the whole, small stakes on the top find what has become less rare, and
/// the last finds a gross change soonest.
const BETS: [Bet; LANES] = [
    Bet::on_lean(0.3, 0.18),
    Bet::on_lean(0.8, 0.25),
    Bet::on_top(0.012, 0.05, 0.33),
    Bet::on_top(0.03, 0.13, 0.45),
    Bet::on_top(0.12, 0.35, 0.6),
    Bet::on_top(0.16, 0.75, 0.8),
];
const LANES: usize = 6;

/// One value for each bet.
pub(super) type Lanes = [f32; LANES];

/// How one score came out.
#[derive(Clone, Copy, Debug)]
pub(super) enum Draw {
    Rank(Rank),
    /// Of a contrast, above 0.
    Deviations(f32),
}

impl Draw {
    /// From -1 to 1, and 0 on average if nothing has changed.
    pub(super) fn lean(self) -> f32 {
        match self {
            Self::Rank(rank) => rank.lean(),
            Self::Deviations(count) => (count * 0.55).clamp(-1.0, 1.0),
        }
    }

    /// Without this a constant reply would creep up to the limit on no evidence at all. A value
    /// that ties only by a tolerance does count, or nothing would offset the few that do not tie.
    pub(super) fn says_nothing(self) -> bool {
        match self {
            Self::Rank(rank) => rank.ties_with_all() && !rank.has_slack(),
            Self::Deviations(count) => count.abs() < 1e-3,
        }
    }
}

/// A draw, and how far it may be relied on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wager {
    pub(super) draw: Draw,
    /// The allowance, in standard deviations, for a frozen baseline being a little off.
    pub(super) luck: f32,
    /// Payoffs are raised to this power, under 1 for traffic that comes in runs.
    pub(super) temper: f32,
    /// No payoff is more than this.
    pub(super) cap: f32,
}

impl Wager {
    /// The same wager on the score being low.
    pub(super) fn reversed(self) -> Self {
        let draw = match self.draw {
            Draw::Rank(rank) => Draw::Rank(rank.reversed()),
            Draw::Deviations(count) => Draw::Deviations(-count),
        };
        Self { draw, ..self }
    }

    #[inline(always)]
    pub(super) fn payoffs(self) -> Lanes {
        self.pay(&BETS)
    }

    #[inline(always)]
    pub(super) fn pay<const N: usize>(self, bets: &[Bet; N]) -> [f32; N] {
        // Plain loops with no branch in them, which become vector arithmetic.
        let mut payoffs = [0.0; N];
        match self.draw {
            Draw::Rank(rank) => {
                for (payoff, &Bet { stake, top, .. }) in payoffs.iter_mut().zip(bets) {
                    let (won, fair, variance) = match top {
                        Some(top) => (rank.within(top), top, top * (1.0 - top)),
                        None => ((rank.low + rank.high) / 2.0, 0.5, 1.0 / 12.0),
                    };
                    *payoff = 1.0 - stake + stake * won / (fair + self.luck * variance.sqrt());
                }
            }
            // The square is 1 on average. Paying for it makes a run of faint scores worth nothing.
            Draw::Deviations(count) => {
                for (payoff, &Bet { slope, .. }) in payoffs.iter_mut().zip(bets) {
                    let gain = slope * (count - self.luck);
                    *payoff = (1.0 + gain + gain * gain / 3.0) / (1.0 + slope * slope / 3.0);
                }
            }
        }
        for payoff in &mut payoffs {
            *payoff = if *payoff < self.cap { *payoff } else { self.cap };
        }
        if self.temper < 1.0 { payoffs.map(|payoff| payoff.powf(self.temper)) } else { payoffs }
    }
}

/// The evidence that a feature has moved one way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bets(Lanes);

impl Bets {
    #[inline(always)]
    pub(super) fn settle(&mut self, payoffs: &Lanes) {
        self.0.iter_mut().zip(payoffs).for_each(|(own, payoff)| *own = (*own + 1.0) * payoff);
    }

    pub(super) fn evidence(&self) -> f32 {
        self.0.iter().sum::<f32>() / LANES as f32
    }
}

/// The exchanges since a change began. A statistic is a sum over every possible beginning, so
/// these are averages under the same weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stretches {
    exchanges: Lanes,
    seconds: Lanes,
    amounts: Lanes,
}

pub(super) struct Stretch {
    pub(super) exchanges: f32,
    pub(super) seconds: f32,
    pub(super) mean: f32,
}

impl Stretches {
    /// `bets` are as they stood before this exchange.
    #[inline(always)]
    pub(super) fn extend(&mut self, bets: &Bets, seconds: f32, amount: f32) {
        for (lane, statistic) in bets.0.into_iter().enumerate() {
            let earlier = statistic / (statistic + 1.0);
            self.exchanges[lane] = self.exchanges[lane] * earlier + 1.0;
            self.seconds[lane] = (self.seconds[lane] + seconds) * earlier;
            self.amounts[lane] = self.amounts[lane] * earlier + amount;
        }
    }

    /// As seen by the bet that has won most in the shortest stretch.
    pub(super) fn likeliest(&self, bets: &Bets) -> Stretch {
        let merit = |lane: usize| bets.0[lane].max(1.0).ln() / self.exchanges[lane].max(1.0).sqrt();
        let contenders = (0..LANES).filter(|lane| bets.0[*lane] >= bets.evidence() / 8.0);
        let lane = contenders.max_by(|a, b| merit(*a).total_cmp(&merit(*b))).unwrap_or(0);
        let exchanges = self.exchanges[lane].max(1.0);
        Stretch { exchanges, seconds: self.seconds[lane], mean: self.amounts[lane] / exchanges }
    }
}
