//! A value over time in bounded space: every recent point, and fewer the older they are.

use serde::{Deserialize, Serialize};

use super::Timestamp;

const MAX_POINTS: usize = 128;

/// Oldest first. A value stands until the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<(Timestamp, f32)>);

impl Series {
    pub fn points(&self) -> &[(Timestamp, f32)] {
        &self.0
    }

    /// To two places, which is all that a chart shows.
    pub fn record(&mut self, at: Timestamp, value: f64) {
        let value = ((value * 100.0).round() / 100.0) as f32;
        if self.0.last().is_some_and(|(_, last)| *last == value) {
            return;
        }
        if self.0.len() == MAX_POINTS {
            let mut index = 0..;
            self.0.retain(|_| index.next().is_some_and(|at| at % 2 == 0 || at >= MAX_POINTS / 2));
        }
        self.0.push((at, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_its_start_and_all_of_its_end() {
        let mut series = Series::default();
        (0..10_000).for_each(|step| series.record(Timestamp::from_millis(step), (step % 2) as f64));
        let times = Vec::from_iter(series.points().iter().map(|(at, _)| at.millis()));
        assert!(times.len() <= MAX_POINTS && times[0] == 0);
        assert!(times.ends_with(&Vec::from_iter(9940..10_000)));
    }
}
