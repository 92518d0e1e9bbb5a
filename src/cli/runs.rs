//! `nerve runs`: every answer of every probe. It reads the state folder, so it needs no node.

use serde_json::{Value, json};

use super::context::Context;
use super::output;
use crate::attest::{Counts, ErrorKind, TaskOutcome};
use crate::prober::{Answer, Comparison, RunRecord, Side};
use crate::store::Store;
use crate::support::{Problem, Result};

/// Without `--all`.
const MAX_TASKS_SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the latest runs, newest first
    List {
        /// Only those of this agent
        agent: Option<String>,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 40)]
        limit: u32,
    },
    /// Show why a run's tasks failed
    Show {
        /// The start of a run's id, or an agent for its latest run of each region
        #[arg(value_name = "RUN|AGENT")]
        run: String,
        /// Show every task, and not only the first that failed
        #[arg(long)]
        all: bool,
    },
    /// Show what got worse from one run to another
    Diff {
        /// With no second one, it is compared with the run before it
        #[arg(value_name = "RUN|AGENT")]
        first: String,
        /// The later of the two
        #[arg(value_name = "RUN|AGENT")]
        second: Option<String>,
        /// Show every task that got worse, and not only the first
        #[arg(long)]
        all: bool,
    },
}

pub(super) fn run(command: Command, context: &Context) -> Result<()> {
    let store = context.home()?.store()?;
    match command {
        Command::List { agent, limit } => {
            let runs = store.runs(agent.as_deref(), limit)?;
            context.show(&Vec::from_iter(runs.iter().map(summary)), || table(&runs));
        }
        Command::Show { run, all } => {
            for run in find(&store, &run)? {
                let answers = store.answers(&run.plan.run_id)?;
                let mut whole = summary(&run);
                (whole["plan"], whole["answers"]) = (json!(run.plan), json!(answers));
                context.show(&whole, || show(&run, &answers, all));
            }
        }
        Command::Diff { first, second, all } => {
            for pair in pairs(&store, &first, second.as_deref())? {
                diff(&store, &pair, all, context)?;
            }
        }
    }
    Ok(())
}

fn find(store: &Store, name: &str) -> Result<Vec<RunRecord>> {
    let of_agent = store.latest_runs(name)?;
    if !of_agent.is_empty() {
        return Ok(of_agent);
    }
    match store.runs_named(name)? {
        runs if runs.len() == 1 => Ok(runs),
        runs if runs.is_empty() => Err(Problem::new(
            format!("there is no run or probed agent `{name}`"),
            "`nerve runs list` shows both",
        )),
        _ => Err(Problem::new(format!("several runs begin with `{name}`"), "give more of the id")),
    }
}

/// Each is the earlier run and the later.
fn pairs(store: &Store, first: &str, second: Option<&str>) -> Result<Vec<[RunRecord; 2]>> {
    let (firsts, mut pairs) = (find(store, first)?, Vec::new());
    for later in find(store, second.unwrap_or(first))? {
        let is_alike = |run: &&RunRecord| {
            (&run.plan.region_id, run.plan.battery.digest)
                == (&later.plan.region_id, later.plan.battery.digest)
        };
        let earlier = match second {
            Some(_) => firsts.iter().find(is_alike).cloned(),
            None => store.run_before(&later.plan)?,
        };
        pairs.extend(earlier.map(|earlier| [earlier, later]));
    }
    let cause = "there are not two runs of the same region of the same battery to compare";
    let remedy =
        "probe again with the same battery; results of different ones cannot be compared (N-17)";
    if pairs.is_empty() { Err(Problem::new(cause, remedy)) } else { Ok(pairs) }
}

pub(super) fn short(run_id: &str) -> &str {
    run_id.get(..8).unwrap_or(run_id)
}

pub(super) fn timeouts(kinds: impl Iterator<Item = ErrorKind>) -> usize {
    kinds.filter(|kind| *kind == ErrorKind::Timeout).count()
}

fn state(run: &RunRecord) -> String {
    let verdict = run
        .summary
        .map(|summary| summary.verdict.map_or("aborted".into(), |known| known.to_string()));
    verdict.unwrap_or("open".into())
}

fn summary(run: &RunRecord) -> Value {
    json!({
        "run_id": run.plan.run_id,
        "agent_id": run.plan.agent.id,
        "region_id": run.plan.region_id,
        "battery_digest": run.plan.battery.digest,
        "started_at": run.started_at,
        "origin": run.origin,
        "verdict": state(run),
        "counts": run.summary.map(|summary| summary.counts),
        "distinct_tasks": run.summary.map(|summary| summary.distinct_tasks),
        "calls": run.summary.map(|_| run.calls),
    })
}

fn table(runs: &[RunRecord]) {
    if runs.is_empty() {
        return output::line("No runs.");
    }
    let row = |run: &RunRecord| {
        let figures = run.summary.map(|own| {
            [own.counts.passed, own.counts.failed, own.counts.errors, own.distinct_tasks]
        });
        let [right, wrong, errors, distinct] =
            figures.map(|all| all.map(|n| n.to_string())).unwrap_or_default();
        let (id, agent, region) = (
            short(&run.plan.run_id).into(),
            run.plan.agent.id.to_string(),
            run.plan.region_id.clone(),
        );
        [
            id,
            run.started_at.to_string(),
            agent,
            region,
            state(run),
            right,
            wrong,
            errors,
            distinct,
            run.origin.to_string(),
        ]
    };
    let titles = [
        "RUN", "STARTED", "AGENT", "REGION", "VERDICT", "RIGHT", "WRONG", "ERRORS", "DISTINCT",
        "BY",
    ];
    output::table(titles, runs.iter().map(row));
}

fn show(run: &RunRecord, answers: &[Answer], all: bool) {
    table(std::slice::from_ref(run));
    let shown = answers.iter().filter(|answer| all || is_missed(answer));
    list(shown.map(explain), all);
}

fn list(tasks: impl Iterator<Item = Vec<String>>, all: bool) {
    let mut left_out = 0;
    for (place, lines) in tasks.enumerate() {
        if all || place < MAX_TASKS_SHOWN {
            output::line("");
            lines.iter().for_each(output::line);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        output::line(format_args!("…and {left_out} more, which --all shows."));
    }
    output::line("");
}

pub(super) fn is_missed(answer: &Answer) -> bool {
    answer.outcome.is_some_and(|outcome| outcome != TaskOutcome::Passed)
}

/// How a task came out and why, in a few lines.
pub(super) fn explain(answer: &Answer) -> Vec<String> {
    let Answer { task_id, prompt, expected, outcome, text, fault, .. } = answer;
    let heading = match outcome {
        Some(TaskOutcome::Passed) => "right".into(),
        Some(TaskOutcome::Failed) => {
            fault.as_ref().map_or("wrong".into(), |fault| format!("wrong: {fault}"))
        }
        Some(TaskOutcome::Error(kind)) => format!("no answer ({kind}): {text}"),
        None => "not counted, as the run had ended".into(),
    };
    let mut lines = vec![
        format!("{task_id}  {heading}"),
        format!("  asked     {prompt}"),
        format!("  expected  {expected}"),
    ];
    lines.extend(
        matches!(outcome, Some(TaskOutcome::Passed | TaskOutcome::Failed))
            .then(|| format!("  replied   {}", ends(text))),
    );
    lines
}

/// A long reply has its conclusion at the end.
fn ends(text: &str) -> String {
    let (head, tail) =
        (text.floor_char_boundary(150), text.ceil_char_boundary(text.len().saturating_sub(300)));
    if head < tail { format!("{} … {}", &text[..head], &text[tail..]) } else { text.into() }
}

fn diff(store: &Store, runs: &[RunRecord; 2], all: bool, context: &Context) -> Result<()> {
    let [before, after] = runs;
    let (earlier, later) =
        (store.answers(&before.plan.run_id)?, store.answers(&after.plan.run_id)?);
    let side = |run: &RunRecord, answers| {
        let open = || {
            Problem::new(
                format!("the run {} has not ended", short(&run.plan.run_id)),
                "wait for it",
            )
        };
        Ok::<_, Problem>(Side { summary: run.summary.ok_or_else(open)?, answers })
    };
    let comparison = Comparison::new(side(before, &earlier)?, side(after, &later)?);
    let mut whole = json!(comparison);
    (whole["before"], whole["after"]) = (summary(before), summary(after));
    context.show(&whole, || {
        table(runs);
        let score = |counts: Counts| format!("{} of {}", counts.passed, counts.tasks());
        let row = |(class, [then, now]): (&&str, &[Counts; 2])| {
            [(*class).into(), score(*then), score(*now)]
        };
        output::table(["CLASS", "BEFORE", "AFTER"], comparison.classes.iter().map(row));
        let Comparison { regression, shared_tasks, worse, better, .. } = &comparison;
        output::line(format_args!(
            "Of {shared_tasks} tasks in both runs, {} got worse and {better} better.",
            worse.len()
        ));
        output::line(
            regression
                .as_ref()
                .map_or("No regression beyond chance.".into(), |why| format!("REGRESSION: {why}.")),
        );
        let both = |[then, now]: &[&Answer; 2]| {
            [explain(now), vec![format!("  before    {}", ends(&then.text))]].concat()
        };
        list(worse.iter().map(both), all);
    });
    Ok(())
}
