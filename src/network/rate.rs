//! Message rates in constant space. Unlike content baselines, these roll.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Settings, Timestamp};

/// The current and the usual rate of one agent or channel, in messages a minute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Rate {
    current: Fading,
    usual: Fading,
    pub(super) updated: Timestamp,
}

impl Rate {
    pub(super) fn new(now: Timestamp) -> Self {
        Self { current: Fading::default(), usual: Fading::default(), updated: now }
    }

    /// Time under a restriction stays out of the usual rate, or the limit would feed on itself.
    pub(super) fn record(&mut self, now: Timestamp, count: u64, restricted: bool, on: &Settings) {
        let elapsed = now - self.updated;
        self.current = self.current.after(elapsed, on.current_window()).plus(count);
        if !restricted {
            self.usual = self.usual.after(elapsed, on.usual_window).plus(count);
        }
        self.updated = now;
    }

    pub(super) fn current(&self, now: Timestamp, on: &Settings) -> f64 {
        self.current.after(now - self.updated, on.current_window()).per_minute(on.cycle)
    }

    /// The current rate over the usual one.
    pub(super) fn activation(&self, now: Timestamp, on: &Settings) -> Option<f64> {
        // Most agents of a large network are idle, and need no arithmetic.
        let is_idle = now - self.updated > on.cycle * 30;
        (self.usual.count > 0.0)
            .then(|| if is_idle { 0.0 } else { self.current(now, on) / self.usual(on).max(0.01) })
    }

    pub(super) fn usual(&self, on: &Settings) -> f64 {
        self.usual.per_minute(on.cycle)
    }
}

/// A count and the time it was gathered over, both fading at the same pace.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Fading {
    count: f64,
    seconds: f64,
}

impl Fading {
    fn after(self, elapsed: Duration, window: Duration) -> Self {
        let kept = (-elapsed.div_duration_f64(window)).exp();
        let seconds = self.seconds * kept + window.as_secs_f64() * (1.0 - kept);
        Self { count: self.count * kept, seconds }
    }

    fn plus(self, count: u64) -> Self {
        Self { count: self.count + count as f64, ..self }
    }

    /// Measured over one cycle at least, so that a first message is not an endless rate.
    fn per_minute(self, cycle: Duration) -> f64 {
        (self.count * 6000.0 / self.seconds.max(cycle.as_secs_f64())).round() / 100.0
    }
}
