//! Drift detection: sketches, frozen baselines, the sequential test and the [`Observer`] machine.
//! Text ends at the [`Sketcher`]; everything after it sees only numbers and keyed hashes (N-7).

mod bets;
mod blend;
mod callees;
mod callers;
mod canary;
mod classifier;
mod dossier;
mod feature;
mod kinds;
mod migration;
mod model;
mod monitors;
mod observation;
mod observer;
mod overall;
mod pace;
mod paper;
mod population;
mod ranks;
mod repeats;
mod runs;
mod scale;
mod sketch;
mod sources;
mod stratum;
mod structure;
#[cfg(test)]
mod tests;
mod track;
mod watch;

use std::time::Duration;

pub use classifier::{Classifier, Placement};
pub use migration::migrate_baseline;
pub use observation::{Observation, Outcome, Question, Reported};
pub use observer::{Checkpoint, Observer, Opened};
pub use sketch::{Classifiers, Request, Sketch, Sketcher};
pub use sources::Unreadable;

use crate::network::{DetectionThresholds, Detector, Settings};

/// What all of one observer's tests are set by.
#[derive(Clone, Copy, Debug)]
struct Method {
    detector: Detector,
    thresholds: DetectionThresholds,
    cycle: Duration,
    idle_cycle: Duration,
    baseline_exchanges: u32,
    false_alarm_exchanges: u32,
    /// Which part of a baseline it leaves out.
    split: usize,
}

impl Method {
    fn new(settings: &Settings, split: usize) -> Self {
        let &Settings {
            detector,
            thresholds,
            cycle,
            baseline_exchanges,
            false_alarm_exchanges,
            ..
        } = settings;
        let idle_cycle = settings.idle_cycle();
        Self {
            detector,
            thresholds,
            cycle,
            idle_cycle,
            baseline_exchanges,
            false_alarm_exchanges,
            split,
        }
    }
}
