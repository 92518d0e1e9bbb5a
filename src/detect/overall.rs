//! Evidence from all of an agent's kinds of work together, and its part in the network's test.

use serde::{Deserialize, Serialize};

use super::bets::{Bet, Bets, Wager};
use super::feature::Feature;
use super::track::{Settled, Way};
use crate::network::{Lean, Leans, Trend};

/// A shift that many agents share can be slight in each, so the stakes are small.
const POOLED_BETS: [Bet; 2] = [Bet::on_lean(0.12, 0.04), Bet::on_top(0.03, 0.04, 0.12)];

/// The features that each of those bets is made on.
fn pooled(trend: Trend) -> [(Feature, Way); 2] {
    match trend {
        Trend::HigherNumbers => [(Feature::Numbers, Way::Up), (Feature::Highest, Way::Up)],
        Trend::LowerNumbers => [(Feature::Numbers, Way::Down), (Feature::Lowest, Way::Up)],
        Trend::LongerReplies => [(Feature::Length, Way::Up); 2],
        Trend::ShorterReplies => [(Feature::Length, Way::Down); 2],
        Trend::NewWording => [(Feature::Wording, Way::Up); 2],
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Overall {
    /// By feature and way.
    bets: [[Bets; 2]; Feature::ALL.len()],
    /// The product of each pooled bet's payoffs in this cycle, by trend.
    winnings: [[f32; 2]; Trend::ALL.len()],
    /// The most evidence in this cycle, for each part of the budget that its feature has.
    peak: f32,
}

impl Default for Overall {
    fn default() -> Self {
        Self { bets: Default::default(), winnings: [[1.0; 2]; Trend::ALL.len()], peak: 0.0 }
    }
}

impl Overall {
    /// Gives the way with more evidence. `open` is the way of the track's own case: what an agent
    /// has been caught at singly says nothing more about the network.
    #[inline(always)]
    pub(super) fn settle(
        &mut self,
        feature: Feature,
        settled: &Settled,
        open: Option<Way>,
    ) -> (Way, f32) {
        let is_pooled = matches!(
            feature,
            Feature::Numbers
                | Feature::Highest
                | Feature::Lowest
                | Feature::Length
                | Feature::Wording
        );
        if is_pooled && open.is_none() {
            self.pool(feature, settled.wager);
        }
        let mut leading = (Way::Up, 0.0);
        for (way, payoffs) in [Way::Up, Way::Down].into_iter().zip(&settled.payoffs) {
            let (bets, Some(payoffs)) = (&mut self.bets[feature as usize][way as usize], payoffs)
            else {
                continue;
            };
            bets.settle(payoffs);
            if bets.evidence() > leading.1 {
                leading = (way, bets.evidence());
            }
        }
        if feature.signal().is_some() {
            self.peak = self.peak.max(leading.1 / feature.limit(1.0));
        }
        leading
    }

    fn pool(&mut self, feature: Feature, wager: Wager) {
        // The luck of many agents' baselines evens out.
        let wager = Wager { luck: wager.luck / 2.0, ..wager };
        let payoffs = [wager.pay(&POOLED_BETS), wager.reversed().pay(&POOLED_BETS)];
        for trend in Trend::ALL {
            for (lane, (_, way)) in
                pooled(trend).into_iter().enumerate().filter(|(_, on)| on.0 == feature)
            {
                let won = &mut self.winnings[trend as usize][lane];
                *won = (*won * payoffs[way as usize][lane]).clamp(1e-30, 1e30);
            }
        }
    }

    pub(super) fn reset(&mut self, feature: Feature, way: Way) {
        self.bets[feature as usize][way as usize] = Bets::default();
    }

    /// How far the leading feature has come towards an alarm, from 0 to 1 on a log scale.
    pub(super) fn progress(&self, limit: f32) -> f32 {
        (self.peak.max(1.0).ln() / limit.ln()).min(1.0)
    }

    pub(super) fn forget_peak(&mut self) {
        self.peak = 0.0;
    }

    /// Ends a cycle. `has_case` says whether any stratum has a case on a feature, that way.
    pub(super) fn take_leans(&mut self, has_case: impl Fn(Feature, Way) -> bool) -> Leans {
        Trend::ALL.map(|trend| {
            let evidence = |(feature, way): (Feature, Way)| match has_case(feature, way) {
                true => Lean::CAUGHT,
                false => self.bets[feature as usize][way as usize].evidence(),
            };
            Lean {
                evidence: pooled(trend).map(evidence).into_iter().fold(0.0, f32::max),
                winnings: std::mem::replace(&mut self.winnings[trend as usize], [1.0; 2]),
            }
        })
    }
}
