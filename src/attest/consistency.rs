//! Whether a statement agrees with itself: its result with its plan, and its verdict with the rule.

use std::collections::BTreeSet;

use super::statement::mean_score;
use super::{
    Counts, MAX_CADENCE_HOURS, MAX_TASKS, Plan, Rejection, ResultStatement, RuleName, Statement,
    SurfaceStatement, TaskOutcome,
};
use crate::network::{ProbeBatteryResult, Share, WholeSecond};

type Checked = Result<(), Rejection>;

pub(super) fn check(statement: &Statement) -> Checked {
    statement.plan().map_or(Ok(()), check_plan)?;
    match statement {
        Statement::Result(result) => check_result(result),
        Statement::Surface(surface) => check_surface(surface),
        Statement::Announcement(_) | Statement::Abort(_) => Ok(()),
    }
}

fn need(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Rejection::Inconsistent(otherwise)) }
}

fn close(stated: Share, computed: f64) -> bool {
    (stated.get() - computed).abs() <= 1e-6
}

fn check_cadence(hours: u32) -> Checked {
    need((1..=MAX_CADENCE_HOURS).contains(&hours), "the cadence is not 1 to 720 hours")
}

fn check_plan(plan: &Plan) -> Checked {
    let Plan { classes, rule, .. } = plan;
    let distinct = classes.iter().collect::<BTreeSet<_>>().len();
    need(distinct > 0 && distinct == classes.len(), "the plan's classes are missing or repeated")?;
    need(rule.is_sound(classes.len()), "the plan's rule has an impossible margin or cap")?;
    need(rule.name == RuleName::Sprt || classes == &["all"], "a census has the one class `all`")?;
    let protocol = plan.agent.request.get("protocol");
    need(protocol.is_some_and(|name| name.value().is_string()), "the plan names no protocol")?;
    need(!plan.incumbent || plan.previous.is_some(), "an incumbent has no previous result")?;
    check_cadence(plan.cadence_hours)
}

fn check_battery_result(result: &ProbeBatteryResult, issued_at: WholeSecond) -> Checked {
    let is_uuid = uuid::Uuid::try_parse(&result.id).is_ok_and(|id| id.to_string() == result.id);
    need(is_uuid, "the run's id is not a lowercase UUID")?;
    need(result.battery_version >= 1, "the battery version is 0")?;
    need((1..=MAX_TASKS).contains(&result.task_results.len()), "there are not 1 to 10,000 tasks")?;
    need(result.run_at <= issued_at, "it was issued before it ran")?;
    let mean = mean_score(&result.task_results);
    need(close(result.aggregate_score, mean), "the aggregate score is not the mean of the scores")
}

fn check_result(statement: &ResultStatement) -> Checked {
    let ResultStatement { plan, result, .. } = statement;
    check_battery_result(result, statement.issued_at)?;
    need(
        (&result.id, &result.agent_id, &result.region_id, result.battery_version)
            == (&plan.run_id, &plan.agent.id, &plan.region_id, plan.battery.version),
        "the result is not for the plan's run, agent, region and battery",
    )?;
    let expiry = result.run_at.plus_hours(plan.cadence_hours);
    need(statement.expires_at == expiry, "the expiry is not the run's time plus the cadence")?;

    let tasks = &result.task_results;
    let mut outcomes: Vec<TaskOutcome> = tasks
        .iter()
        .map(|t| if t.passed { TaskOutcome::Passed } else { TaskOutcome::Failed })
        .collect();
    for error in &statement.errors {
        let failed = outcomes.get(error.index) == Some(&TaskOutcome::Failed);
        need(
            failed && tasks[error.index].score.get() == 0.0,
            "an error is listed for a task that had none",
        )?;
        outcomes[error.index] = TaskOutcome::Error(error.kind);
    }
    need(
        statement.breakdown == plan.breakdown(outcomes.iter().copied()),
        "the breakdown is wrong",
    )?;

    replay(statement, &outcomes)
}

fn replay(statement: &ResultStatement, outcomes: &[TaskOutcome]) -> Checked {
    let ResultStatement { plan, result, .. } = statement;
    let need =
        |holds: bool, otherwise| holds.then_some(()).ok_or(Rejection::WrongVerdict(otherwise));
    let mut counts = Counts::default();
    let decision = outcomes.iter().find_map(|outcome| {
        counts.add(*outcome);
        plan.decide(counts)
    });
    let decision =
        decision.ok_or(Rejection::WrongVerdict("the run ended before its rule allows"))?;
    need(counts.tasks() == outcomes.len(), "the run went on after its rule had stopped it")?;
    need(
        (statement.verdict, result.covered) == (decision.verdict, decision.verdict.is_covered()),
        "the verdict does not follow from the outcomes",
    )?;
    need(close(result.confidence, decision.confidence.get()), "the confidence is wrong")?;
    let mut ends = statement.interval.into_iter().zip(decision.interval);
    need(ends.all(|(stated, computed)| close(stated, computed.get())), "the interval is wrong")
}

fn check_surface(statement: &SurfaceStatement) -> Checked {
    let SurfaceStatement { surface, issued_at, .. } = statement;
    check_cadence(surface.refresh_cadence_hours)?;
    let expiry = issued_at.plus_hours(surface.refresh_cadence_hours);
    need(statement.expires_at == expiry, "the expiry is not the time of issue plus the cadence")?;
    need(statement.sources.keys().eq(surface.regions.keys()), "the sources are not the regions")?;
    for (region, result) in &surface.regions {
        check_battery_result(result, *issued_at)?;
        need(
            (&result.region_id, &result.agent_id, result.battery_version)
                == (region, &surface.agent_id, surface.battery_version),
            "a result does not belong to this surface",
        )?;
    }
    Ok(())
}
