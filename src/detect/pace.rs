//! How often an agent calls or is called. Unlike content, the usual rate rolls: it is the highest
//! that the agent has lately reached, so that neither the daily peak nor an hourly batch is news.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Method;
use crate::network::{Case, Evidence, Jump, Signal, Timestamp};

/// In cycles: how far back the present rate looks, and how long a peak takes to become usual.
const WINDOW: u32 = 5;
const PERIOD: u32 = 60;
/// What is left of the usual peak after each period. With hours for periods, it halves in a week.
const KEPT: f32 = 0.996;
/// Fewer messages than this over the usual peak may be chance.
const MIN_EXCESS: f32 = 30.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pace {
    /// Messages, each fading over the window.
    level: f32,
    seen_at: Timestamp,
    period_from: Timestamp,
    /// The highest level in this period, and in those before it.
    peak: f32,
    usual_peak: Option<f32>,
    surge_since: Option<Timestamp>,
}

impl Pace {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            level: 0.0,
            seen_at: now,
            period_from: now,
            peak: 0.0,
            usual_peak: None,
            surge_since: None,
        }
    }

    /// Whether a surge has just begun. None does while the agent is still `learning`.
    pub(super) fn observe(&mut self, at: Timestamp, learning: bool, method: Method) -> bool {
        self.level = self.level_at(at, method) + 1.0;
        self.seen_at = at;
        if at - self.period_from >= method.cycle * PERIOD {
            let usual = self.usual_peak.map_or(0.0, |usual| usual * KEPT);
            (self.usual_peak, self.period_from) =
                (Some(usual.max(std::mem::take(&mut self.peak))), at);
        }
        self.peak = self.peak.max(self.level);
        if learning {
            self.usual_peak = self.usual_peak.map(|usual| usual.max(self.peak));
        }
        let begins = self.surge_since.is_none()
            && self.exceeds(self.level, method.thresholds.message_rate_anomaly as f32);
        if begins {
            self.surge_since = Some(at);
        }
        begins
    }

    pub(super) fn end_cycle(&mut self, now: Timestamp, method: Method) {
        if self.surge_since.is_some() && !self.exceeds(self.level_at(now, method), 1.0) {
            self.surge_since = None;
        }
    }

    pub(super) fn case(&self, feature: &str, method: Method) -> Option<Case> {
        let minutes = window(method).as_secs_f64() / 60.0;
        let rates =
            [self.usual_peak?, self.peak.max(self.level)].map(|level| f64::from(level) / minutes);
        let evidence = Evidence::new(feature, rates, " a minute", self.surge_since?);
        Some(Case::new(Signal::Rate, 1, true, evidence))
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.surge_since.iter_mut().chain([&mut self.seen_at, &mut self.period_from]));
    }

    fn exceeds(&self, level: f32, ratio: f32) -> bool {
        self.usual_peak.is_some_and(|usual| level >= (usual * ratio).max(usual + MIN_EXCESS))
    }

    fn level_at(&self, now: Timestamp, method: Method) -> f32 {
        self.level * (-(now - self.seen_at).div_duration_f32(window(method))).exp()
    }
}

fn window(method: Method) -> Duration {
    method.cycle * WINDOW
}
