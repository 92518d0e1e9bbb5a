//! When a run stops and what it concludes. The prober follows this rule and a verifier replays it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Counts;
use crate::network::{Share, display_as_serde};

pub const MAX_TASKS: usize = 10_000;
const DEFAULT_TASKS: usize = 300;
const SLACK: f64 = 1e-9;
/// The odds at which evidence is enough. An incumbent leaves only on two runs' worth.
const ODDS: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: RuleName,
    pub threshold: Share,
    pub margin: Share,
    pub max_tasks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RuleName {
    /// Wald's sequential test.
    #[serde(rename = "sprt/v1")]
    Sprt,
    /// Every task once.
    #[serde(rename = "census/v1")]
    Census,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// An incumbent that neither proved nor lost its place.
    Held,
    Fail,
    Undecided,
    /// Not covered, but mostly for want of answers: an outage, and not drift.
    Unavailable,
}

display_as_serde!(RuleName, Verdict);

impl Verdict {
    pub fn is_covered(self) -> bool {
        matches!(self, Self::Pass | Self::Held)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    pub confidence: Share,
    pub interval: [Share; 2],
}

impl Rule {
    pub fn default_margin(threshold: Share) -> Share {
        let t = threshold.get();
        Share::clamped(0.05_f64.min((1.0 - t) / 2.0).min(t / 2.0))
    }

    /// The default cap of a sequential run, rounded up to whole rounds.
    pub fn default_max_tasks(classes: usize) -> usize {
        DEFAULT_TASKS.next_multiple_of(classes)
    }

    /// Whether both hypotheses are real probabilities, and the cap is whole rounds within limits.
    pub fn is_sound(&self, classes: usize) -> bool {
        let (t, m) = (self.threshold.get(), self.margin.get());
        let capped =
            (1..=MAX_TASKS).contains(&self.max_tasks) && self.max_tasks.is_multiple_of(classes);
        0.0 < m && m < t && t + m < 1.0 && capped
    }

    /// The conclusion, if the run ends here. Errors count as failures.
    pub fn decide(&self, counts: Counts, classes: usize, incumbent: bool) -> Option<Decision> {
        let (tasks, Counts { passed, errors, .. }) = (counts.tasks(), counts);
        let at_cap = tasks >= self.max_tasks;
        if tasks == 0
            || !tasks.is_multiple_of(classes)
            || (self.name == RuleName::Census && !at_cap)
        {
            return None;
        }
        let (t, m) = (self.threshold.get(), self.margin.get());
        let (k, misses) = (passed as f64, (tasks - passed) as f64);
        let evidence = k * ((t + m) / (t - m)).ln() + misses * ((1.0 - t - m) / (1.0 - t + m)).ln();
        let meets = k / tasks as f64 >= t - SLACK;
        let exit_odds = if incumbent { ODDS * ODDS } else { ODDS };
        let verdict = match self.name {
            RuleName::Census if meets => Verdict::Pass,
            RuleName::Census => Verdict::Fail,
            RuleName::Sprt if meets && evidence >= ODDS.ln() - SLACK => Verdict::Pass,
            RuleName::Sprt if evidence <= SLACK - exit_odds.ln() => Verdict::Fail,
            RuleName::Sprt if !at_cap => return None,
            RuleName::Sprt if incumbent && meets => Verdict::Held,
            RuleName::Sprt => Verdict::Undecided,
        };
        let support = if verdict.is_covered() { evidence } else { -evidence };
        let outage = !verdict.is_covered() && errors > 0 && 2 * errors >= tasks - passed;
        Some(Decision {
            verdict: if outage { Verdict::Unavailable } else { verdict },
            confidence: Share::clamped(1.0 - (-support.max(0.0)).exp()),
            interval: interval(passed, tasks),
        })
    }
}

/// Where the true rate lies, after `passed` of `tasks`.
pub fn interval(passed: usize, tasks: usize) -> [Share; 2] {
    [0.0, 1.0].map(|end| Share::clamped(interval_edge(passed, tasks, end)))
}

/// One end of Robbins' 95% confidence sequence, which stays valid however the run was stopped:
/// the furthest p towards `end` with (n+1)·C(n,k)·p^k·(1−p)^(n−k) ≥ 0.05.
fn interval_edge(k: usize, n: usize, end: f64) -> f64 {
    let log_choose: f64 = (1..=k).map(|i| ((n - k + i) as f64 / i as f64).ln()).sum();
    let (k, n) = (k as f64, n as f64);
    let (mut inside, mut outside) = (k / n, end);
    if inside == outside {
        return inside;
    }
    for _ in 0..40 {
        let p = f64::midpoint(inside, outside);
        let level = (n + 1.0).ln() + log_choose + k * p.ln() + (n - k) * (-p).ln_1p();
        if level >= 0.05_f64.ln() { inside = p } else { outside = p }
    }
    inside
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sums over every path of the run, so it is exact.
    fn mean_calls(rate: f64, incumbent: bool) -> f64 {
        let [threshold, margin] = [0.85, 0.05].map(Share::clamped);
        let rule = Rule { name: RuleName::Sprt, threshold, margin, max_tasks: DEFAULT_TASKS };
        // The chance of still running, by the number of passes so far.
        let (mut running, mut mean) = (vec![1.0], 0.0);
        for tasks in 1..=DEFAULT_TASKS {
            mean += running.iter().sum::<f64>();
            let before = |passed: usize| running.get(passed).copied().unwrap_or(0.0);
            let next = |passed: usize| {
                let chance = before(passed) * (1.0 - rate) + before(passed.wrapping_sub(1)) * rate;
                let counts = Counts { passed, failed: tasks - passed, errors: 0 };
                if chance > 0.0 && rule.decide(counts, 1, incumbent).is_none() {
                    chance
                } else {
                    0.0
                }
            };
            running = (0..=tasks).map(next).collect();
        }
        mean.round()
    }

    #[test]
    fn the_sequential_rule_takes_the_mean_number_of_calls_in_the_manual() {
        let rates = [0.3, 0.6, 0.8, 0.85, 0.9, 0.95, 0.99];
        assert_eq!(rates.map(|rate| mean_calls(rate, false)), [7., 16., 67., 115., 77., 40., 28.]);
        assert_eq!(rates.map(|rate| mean_calls(rate, true)), [14., 31., 128., 182., 82., 40., 28.]);
    }
}
