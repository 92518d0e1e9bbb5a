//! The only place that reads the wall clock.

use std::time::{Duration, Instant};

use crate::network::{Jump, Timestamp};

/// NTP corrects smaller errors than this, and they disturb nothing.
pub const LEAST_JUMP: Duration = Duration::from_secs(5);

#[expect(clippy::disallowed_methods, reason = "this module owns the clock")]
pub fn now() -> Timestamp {
    Timestamp::from_millis(jiff::Timestamp::now().as_millisecond())
}

/// Compares the wall clock with one that cannot be set.
pub struct Steady(Timestamp, Instant);

impl Default for Steady {
    fn default() -> Self {
        Self(now(), Instant::now())
    }
}

impl Steady {
    /// The time, and how far it has jumped since the last reading.
    pub fn read(&mut self) -> (Timestamp, Option<Jump>) {
        let Self(then, since) = std::mem::take(self);
        let jump = Jump::between(then + (self.1 - since), self.0);
        (self.0, (jump.size() >= LEAST_JUMP).then_some(jump))
    }
}
