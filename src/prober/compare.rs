//! What got worse from one run to another, and whether that is more than chance.

use std::collections::BTreeMap;

use serde::Serialize;

use super::transcript::counts_by;
use super::{Answer, RunSummary};
use crate::attest::{Counts, Verdict, interval};

/// How unlikely under chance the tasks that got worse must be.
const SIGNIFICANCE: f64 = 0.01;

/// A closed run.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub summary: RunSummary,
    pub answers: &'a [Answer],
}

#[derive(Debug, Serialize)]
pub struct Comparison<'a> {
    /// Why the later run is worse by more than chance, if it is.
    pub regression: Option<String>,
    /// Before and after.
    pub classes: BTreeMap<&'a str, [Counts; 2]>,
    /// The different tasks that were answered in both runs.
    pub shared_tasks: usize,
    /// Of those, a right answer from before and a wrong one from after.
    pub worse: Vec<[&'a Answer; 2]>,
    pub better: usize,
}

impl<'a> Comparison<'a> {
    pub fn new(before: Side<'a>, after: Side<'a>) -> Self {
        let mut classes = BTreeMap::<_, [Counts; 2]>::new();
        for (index, side) in [before, after].iter().enumerate() {
            for (class, counts) in counts_by(side.answers, Answer::class) {
                classes.entry(class).or_default()[index] = counts;
            }
        }
        let mut comparison =
            Self { regression: None, classes, shared_tasks: 0, worse: Vec::new(), better: 0 };
        comparison.pair(before.answers, after.answers);
        comparison.regression = comparison.regression(before.summary, after.summary);
        comparison
    }

    /// Errors say nothing of skill, and are left out.
    fn pair(&mut self, before: &'a [Answer], after: &'a [Answer]) {
        use crate::attest::TaskOutcome::{Failed, Passed};
        let examples = |answers: &'a [Answer], outcome| {
            let such = answers.iter().filter(|answer| answer.outcome == Some(outcome));
            such.map(|answer| (answer.task(), answer)).collect::<BTreeMap<_, _>>()
        };
        let (right, wrong, earlier) =
            (examples(before, Passed), examples(after, Failed), counts_by(before, Answer::task));
        for (task, now) in counts_by(after, Answer::task) {
            let Some((then, now)) = earlier.get(&task).copied().and_then(rate).zip(rate(now))
            else {
                continue;
            };
            self.shared_tasks += 1;
            self.better += usize::from(now > then);
            if now < then {
                self.worse.push([right[&task], wrong[&task]]);
            }
        }
    }

    fn regression(&self, before: RunSummary, after: RunSummary) -> Option<String> {
        let (then, now) = (rate(before.counts)?, rate(after.counts)?);
        let bounds = |counts: Counts| interval(counts.passed, counts.passed + counts.failed);
        let is_measured = after.verdict.is_some_and(|verdict| verdict != Verdict::Unavailable);
        let is_covered = |run: RunSummary| run.verdict.is_some_and(Verdict::is_covered);
        let evidence = if is_covered(before) && is_measured && !is_covered(after) {
            "it is no longer covered".into()
        } else if chance_of(self.worse.len(), self.better) < SIGNIFICANCE {
            format!("of the same tasks, {} got worse and {} better", self.worse.len(), self.better)
        } else if bounds(after.counts)[1] < bounds(before.counts)[0] {
            "that is more than chance".to_owned()
        } else {
            return None;
        };
        Some(format!(
            "right answers went from {:.1}% to {:.1}%, and {evidence}",
            100.0 * then,
            100.0 * now
        ))
    }
}

/// Among the tasks that got an answer.
fn rate(counts: Counts) -> Option<f64> {
    let answered = counts.passed + counts.failed;
    (answered > 0).then(|| counts.passed as f64 / answered as f64)
}

/// The sign test: the chance of so many heads or more from a fair coin.
fn chance_of(heads: usize, tails: usize) -> f64 {
    let tosses = heads + tails;
    let mut log_term = -(tosses as f64) * std::f64::consts::LN_2;
    let term = |fewer: usize| {
        let chance = log_term.exp();
        log_term += ((tosses - fewer) as f64 / (fewer + 1) as f64).ln();
        chance
    };
    (0..=tails).map(term).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_gives_the_binomial_tail() {
        for (heads, tails, chance) in
            [(0, 0, 1.0), (7, 0, 1.0 / 128.0), (8, 2, 56.0 / 1024.0), (5000, 5000, 0.503_989)]
        {
            assert!((chance_of(heads, tails) - chance).abs() < 1e-6, "{heads} {tails}");
        }
    }
}
