//! What a probe prints.

use serde::Serialize;
use serde_json::json;

use crate::attest::ResultStatement;
use crate::cli::{output, runs};
use crate::node::{Measured, ProbeReport};
use crate::prober::{Battery, Comparison, Side, always_wrong};
use crate::store::Store;
use crate::support::Result;

/// A run, and what its transcript shows beside the one before it.
pub(super) struct Review<'a> {
    pub(super) run: &'a Measured,
    pub(super) regression: Option<String>,
    always_wrong: Vec<String>,
}

impl<'a> Review<'a> {
    pub(super) fn new(run: &'a Measured, store: &Store) -> Result<Self> {
        let (plan, summary) = (&run.statement.plan, run.summary);
        let earlier =
            store.run_before(plan)?.and_then(|before| Some((before.plan.run_id, before.summary?)));
        let has_repeats = summary.distinct_tasks < summary.counts.tasks();
        let answers = if earlier.is_some() || has_repeats {
            store.answers(&plan.run_id)?
        } else {
            Vec::new()
        };
        let regression = match earlier {
            Some((id, before)) => {
                let before = Side { summary: before, answers: &store.answers(&id)? };
                Comparison::new(before, Side { summary, answers: &answers }).regression
            }
            None => None,
        };
        Ok(Self {
            run,
            regression,
            always_wrong: always_wrong(&answers).into_iter().map(Into::into).collect(),
        })
    }
}

pub(super) fn summary<'a>(
    report: &'a ProbeReport,
    reviews: &[Review<'_>],
) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct Summary<A, R, S> {
        agent_id: A,
        battery_digest: crate::network::Digest,
        results: Vec<R>,
        surface: S,
        runs: Vec<serde_json::Value>,
    }
    let run = |Review {
                   run: Measured { statement, summary, run, .. },
                   regression,
                   always_wrong,
               }: &Review<'_>| {
        json!({
            "run_id": statement.plan.run_id,
            "region_id": statement.plan.region_id,
            "verdict": statement.verdict,
            "counts": summary.counts,
            "timeouts": runs::timeouts(statement.errors.iter().map(|error| error.kind)),
            "distinct_tasks": summary.distinct_tasks,
            "calls": run.calls,
            "interval": statement.interval,
            "regression": regression,
            "always_wrong": always_wrong,
        })
    };
    Summary {
        agent_id: &report.surface.agent_id,
        battery_digest: report.battery_digest,
        results: report.runs.iter().map(|run| &run.statement.result).collect(),
        surface: &report.surface,
        runs: reviews.iter().map(run).collect(),
    }
}

pub(super) fn describe(report: &ProbeReport, reviews: &[Review<'_>], battery: &Battery) {
    let (surface, digest) = (&report.surface, report.battery_digest.short());
    let (agent, version) = (&surface.agent_id, surface.battery_version);
    output::line(format_args!("{agent}, battery {} ({digest}, version {version})", battery.name));
    let row = |Measured { statement, summary, .. }: &Measured| {
        let ResultStatement { plan, result, verdict, interval: [low, high], errors, .. } =
            statement;
        let timeouts = runs::timeouts(errors.iter().map(|error| error.kind));
        [
            plan.region_id.clone(),
            if result.covered { "covered" } else { "not covered" }.into(),
            format!("{verdict} by {}", plan.rule.name),
            summary.counts.passed.to_string(),
            summary.counts.failed.to_string(),
            (errors.len() - timeouts).to_string(),
            timeouts.to_string(),
            summary.distinct_tasks.to_string(),
            format!("{:.1}%", result.aggregate_score.get() * 100.0),
            format!("{low} to {high}"),
            plan.rule.threshold.to_string(),
        ]
    };
    let titles = [
        "REGION",
        "COVERAGE",
        "VERDICT",
        "RIGHT",
        "WRONG",
        "ERRORS",
        "TIMEOUTS",
        "DISTINCT",
        "SCORE",
        "TRUE RATE",
        "NEEDS",
    ];
    output::table(titles, report.runs.iter().map(row));
    for review in reviews {
        remarks(report, review).for_each(|remark| {
            output::line(format_args!("{}: {remark}", review.run.statement.plan.region_id))
        });
    }
    if let Some(weak) =
        report.runs.iter().find(|run| run.summary.counts.passed < run.summary.counts.tasks())
    {
        let id = runs::short(&weak.statement.plan.run_id);
        output::note(format_args!(
            "`nerve runs show {id}` shows why tasks failed, and `nerve runs list` has every run."
        ));
    }
}

fn remarks(report: &ProbeReport, review: &Review<'_>) -> impl Iterator<Item = String> {
    let ResultStatement { plan, breakdown, result, .. } = &review.run.statement;
    // A weak class can hide in a passing mean, and so can one task.
    let classes = breakdown
        .iter()
        .map(|(class, counts)| format!("{class} {}/{}", counts.passed, counts.tasks()));
    let classes = (breakdown.len() > 1).then(|| Vec::from_iter(classes).join(", "));
    let hopeless = review.always_wrong.first().map(|first| {
        format!("{} of its tasks failed every time, such as: {first}", review.always_wrong.len())
    });
    let regression = review.regression.as_ref().map(|why| {
        format!("REGRESSION: {why}. See `nerve runs diff {}`", runs::short(&plan.run_id))
    });
    let is_claimed =
        report.claims.iter().any(|claim| claim.covered && claim.region_id == plan.region_id);
    let boast = (is_claimed && !result.covered).then(|| "the agent claims to cover this".into());
    [classes, hopeless, regression, boast].into_iter().flatten()
}
