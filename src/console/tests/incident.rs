//! A network that the real pipeline has run in virtual time, and a prober's records to go with it.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::api::{
    AttestationRow, Place, RunDetail, RunRow, SceneQuery, Standing, TaskLine, View, page,
};
use crate::attest::{Check, Counts, ErrorKind, Outcome, Review, Step, TaskOutcome, Verdict};
use crate::detect::{Classifier, Sketcher};
use crate::gateway::Report;
use crate::ingest;
use crate::network::*;
use crate::node::{Pipeline, Records};

/// `pricing` has raised its prices, `search` is healthy, `tax` is learning. With a `behavior` of
/// `Stationary`, `pricing` is being slowed.
pub(super) fn incident(behavior: Behavior) -> (Pipeline, Timestamp) {
    let mut now: Timestamp = "2027-01-04T14:00:00Z".parse().unwrap();
    let region = |id: &str| CapabilityRegion {
        region_id: id.into(),
        description: String::new(),
        probe_task_ids: Vec::new(),
        acceptance_threshold: Share::clamped(0.85),
    };
    let regions = ["arithmetic", "quotes", "refunds", "tax"].map(region).into();
    let battery =
        std::sync::Arc::new(ProbeBattery { name: "shop".into(), digest: Digest::of(""), regions });
    let declared = |name: &str| {
        let battery = matches!(name, "pricing" | "tax").then(|| battery.clone());
        (
            name.parse().unwrap(),
            Declared { callable: name != "planner", battery, ..Declared::default() },
        )
    };
    let agents = ["planner", "pricing", "search", "tax"].map(declared).into();
    let behaviors = Behaviors { default: behavior, ..Behaviors::default() }.into();
    let settings =
        Settings { network_id: "prod-eu".into(), agents, behaviors, ..Settings::default() };
    let mut pipeline = Pipeline::new(now, settings, Vec::new(), None);
    pipeline.surface(now, surface(now));
    let quotes = RegionOutline {
        id: "quotes".into(),
        operations: vec!["quote".into()],
        tool: None,
        forms: Vec::new(),
    };
    let classifiers = [("pricing".parse().unwrap(), Classifier::new(vec![quotes]).into())].into();
    let (sketcher, mut rng) = (Sketcher::new(&[0; 16]).classifying(classifiers), Rng::with_seed(1));
    for step in 0..480 {
        now = now + Duration::from_secs(3);
        let price = if step < 330 { 100.0 } else { 130.0 } + f64::from(rng.u8(..5));
        let calls = [
            ("planner", "pricing", format!("It costs {price}")),
            ("planner", "search", "Found it".into()),
            ("pricing", "tax", "Paid".into()),
        ];
        for (source, target, output) in
            calls.into_iter().filter(|call| call.1 != "tax" || step % 10 == 0)
        {
            let line = json!({
                "at": now, "source": source, "target": target, "operation": "quote", "output": output,
                "latency_ms": 80, "task_id": format!("task-{step}"),
            });
            let sketch = ingest::read(line.to_string().as_bytes(), &sketcher).unwrap().sketch;
            pipeline.record(now, Report::Exchange(sketch));
        }
        pipeline.advance(now);
    }
    (pipeline, now)
}

fn surface(now: Timestamp) -> SurfaceUpdate {
    let result = |(region, passed): (&str, usize)| {
        let task = |index| TaskResult {
            task_id: String::new(),
            passed: index < passed,
            score: Share::clamped((index < passed).into()),
        };
        let result = ProbeBatteryResult {
            id: format!("run-{region}"),
            region_id: region.into(),
            agent_id: "pricing".parse().unwrap(),
            battery_version: 1,
            run_at: now.into(),
            task_results: (0..50).map(task).collect(),
            aggregate_score: Share::clamped(passed as f64 / 50.0),
            covered: passed > 42,
            confidence: Share::clamped(0.95),
        };
        (region.into(), result)
    };
    let surface = CapabilitySurface {
        agent_id: "pricing".parse().unwrap(),
        regions: [("arithmetic", 49), ("quotes", 46), ("tax", 20)].map(result).into(),
        uncovered_policy: UncoveredPolicy::Observe,
        refresh_cadence_hours: 24,
        battery_version: 1,
        last_full_refresh_at: now.into(),
    };
    SurfaceUpdate {
        surface,
        battery_digest: Digest::of(""),
        prober: "example.com/prober".into(),
        changes: Vec::new(),
        unavailable: Vec::new(),
    }
}

pub(super) fn records(query: &SceneQuery, now: Timestamp) -> Records {
    let counts = |passed, failed, errors| Some(Counts { passed, failed, errors });
    let run = |(region, verdict, counts, before): (&str, Option<Verdict>, _, _)| RunRow {
        run_id: format!("run-{region}"),
        agent_id: "pricing".parse().unwrap(),
        region_id: region.into(),
        battery_digest: Digest::of(""),
        by: "schedule".into(),
        started_at: (now - Duration::from_secs(90)).into(),
        is_open: verdict.is_none(),
        verdict,
        confidence: verdict.map(|_| Share::clamped(0.95)),
        counts,
        max_tasks: 100,
        before,
        is_new_battery: false,
    };
    let runs = [
        ("quotes", Some(Verdict::Fail), counts(1, 2, 1), counts(46, 4, 0)),
        ("refunds", None, counts(30, 2, 0), None),
        ("arithmetic", Some(Verdict::Pass), counts(49, 1, 0), counts(48, 2, 0)),
        ("tax", Some(Verdict::Unavailable), counts(0, 0, 9), None),
    ]
    .map(run);
    match &query.place {
        Place::View(View::Probes) => Records { page: page(&runs, query).0, run: None },
        Place::View(View::Attestations) => {
            Records { page: page(&attestations(now), query).0, run: None }
        }
        Place::Run(id) => {
            let run = runs.into_iter().find(|run| run.run_id == *id).unwrap();
            let regression = Some("right answers went from 92% to 25%".into());
            Records {
                page: page(&tasks(), query).0,
                run: Some(RunDetail { run, regression, tasks: Vec::new() }),
            }
        }
        _ => Records::default(),
    }
}

fn tasks() -> Vec<TaskLine> {
    let answers = [
        (TaskOutcome::Failed, "It costs 130", Some("It costs 100")),
        (TaskOutcome::Failed, "It costs 131", None),
        (TaskOutcome::Error(ErrorKind::Timeout), "", None),
        (TaskOutcome::Passed, "It costs 100", None),
    ];
    let task = |(number, (outcome, reply, before)): (usize, (_, &str, Option<&str>))| TaskLine {
        number,
        task_id: format!("quotes/{number}"),
        outcome,
        prompt: "What does a lamp cost?".into(),
        expected: "100".into(),
        reply: reply.into(),
        reply_before: before.map(Into::into),
    };
    answers.into_iter().enumerate().map(task).collect()
}

fn attestations(now: Timestamp) -> Vec<AttestationRow> {
    let checks = [
        (Step::Format, Outcome::Passed, "4 documents well formed"),
        (Step::Signature, Outcome::Passed, "by trusted keys of example.com/prober"),
        (Step::Audit, Outcome::Skipped, ""),
    ];
    let checks =
        checks.map(|(step, outcome, detail)| Check { step, outcome, detail: detail.into() });
    let review = Review { valid: true, refusal: None, regions: Vec::new(), checks: checks.into() };
    let signed = |(region, standing): (Option<&str>, Standing)| AttestationRow {
        agent_id: "pricing".parse().unwrap(),
        region_id: region.map(Into::into),
        signer: Some("example.com/prober".into()),
        issued_at: Some((now - Duration::from_secs(1440)).into()),
        standing,
        review: Some(review.clone()),
    };
    let rows = [
        (None, Standing::Verified),
        (Some("tax"), Standing::Stale),
        (Some("refunds"), Standing::BadSignature),
    ];
    rows.map(signed)
        .into_iter()
        .chain([AttestationRow::self_reported("search".parse().unwrap())])
        .collect()
}
