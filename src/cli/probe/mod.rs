//! `nerve probe`: measure an agent, and sign the result.

mod junit;
mod remote;
mod report;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::context::{Context, Reason};
use super::target::TargetArgs;
use super::{Outcome, output, signals};
use crate::attest::{Document, Policy, RuleName, Verdict};
use crate::network::Action;
use crate::node::{Config, Keeper, Notary, ProbeJob, ProbeReport, Progress, Publisher};
use crate::prober::{Address, Battery, Grading, Limits, Origin, TargetSpec};
use crate::store::Store;
use crate::support::{Problem, Result, clock, file_problem, http as web, printable};
use report::Review;

const ALL: &str = Policy::ALL;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML, CSV or JSONL file, or a built-in battery [default: the agent's `battery`]
    #[arg(long, value_name = "NAME|FILE")]
    battery: Option<PathBuf>,
    /// Probe only this region; may be repeated
    #[arg(long, value_name = "ID")]
    region: Vec<String>,
    /// Ask every task once, and do not stop when the evidence is enough
    #[arg(long)]
    census: bool,
    /// Tasks in flight at once, over all regions [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Limits::MAX_CONCURRENCY)))]
    concurrency: Option<u32>,
    /// Seconds that one task may take, with its retries [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=Limits::MAX_DEADLINE.as_secs()))]
    timeout: Option<u64>,
    /// The chat endpoint (…/v1) that serves the battery's judge [default: the config's]
    #[arg(long, value_name = "URL")]
    judge: Option<String>,
    /// Send the judge the token in this environment variable
    #[arg(long, value_name = "VARIABLE", requires = "judge")]
    judge_bearer_env: Option<String>,
    /// Measure only: sign nothing, log nothing, and change no surface
    #[arg(long, conflicts_with = "out")]
    trial: bool,
    /// Write each signed document into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit 1 unless this region is covered; may be repeated
    #[arg(long, value_name = "REGION|all")]
    require: Vec<String>,
    /// Write a JUnit XML report, with one test for each region
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    grading: Grading,
}

impl Args {
    fn requires(&self, region: &str) -> bool {
        self.require.iter().any(|named| named == ALL || named == region)
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<Outcome> {
    if context.node.is_some() {
        return remote::run(&args, context).await;
    }
    // A report from an earlier run must never be taken for this one's.
    let mut junit = args.junit.as_deref().map(junit::Report::create).transpose()?;
    let outcome = probe(&args, context, junit.as_mut()).await;
    let written = junit.map_or(Ok(()), |report| report.finish(outcome.as_ref().err()));
    outcome.and_then(|outcome| written.map(|()| outcome))
}

async fn probe(
    args: &Args,
    context: &Context,
    junit: Option<&mut junit::Report>,
) -> Result<Outcome> {
    let (stop, config) = (stop_on_signal(), context.config_or_default()?);
    let job = job(args, &config)?;
    if let Some(folder) = &args.out {
        std::fs::create_dir_all(folder).map_err(file_problem(folder))?;
    }
    let (notary, store);
    let keeper = if args.trial {
        store = trial_store(context)?;
        Keeper::Trial(&store)
    } else {
        notary = Notary::open(&context.home()?, &config)?;
        Keeper::Log(&notary)
    };
    let mut command = args.reason.command(Action::Probe { names: Vec::new() })?;
    let bars = Bars::default();
    let report = job.run(keeper, None, &stop, |progress| bars.advance(progress)).await;
    drop(bars);
    // An abort is published too, or the run would come to look overdue.
    let published =
        keeper.notary().map_or(Ok(()), |_| Publisher::refresh(&context.home()?, &config));
    let report = report?;
    if keeper.notary().is_some() {
        // Only now is it known what name a URL goes by.
        command.action = Action::Probe { names: vec![report.surface.agent_id.clone()] };
        keeper.store().add_events(&[command.event(clock::now())])?;
    }

    let reviews = report
        .runs
        .iter()
        .map(|run| Review::new(run, keeper.store()))
        .collect::<Result<Vec<_>>>()?;
    context.show(&report::summary(&report, &reviews), || {
        report::describe(&report, &reviews, &job.battery)
    });
    if report.was_widened {
        output::note("Its battery has changed, so every region was run (N-17).");
    }
    match keeper.notary() {
        Some(notary) => {
            output::note(format_args!("Signed and logged by {}.", notary.prober()));
            args.out
                .iter()
                .try_for_each(|folder| write_out(&notary.documents(&report.signed)?, folder))?;
        }
        None => output::note("A trial: nothing was signed or logged."),
    }
    if let Some(junit) = junit {
        junit.add(&reviews, keeper.store(), |region| {
            args.require.is_empty() || args.requires(region)
        })?;
    }
    published.map_err(|problem| problem.at("it is signed, but not published"))?;
    verdict(args, report)
}

/// An outage is no verdict on the agent, so it is an error whatever was required.
fn verdict(args: &Args, report: ProbeReport) -> Result<Outcome> {
    if let Some(problem) = report.halted {
        return Err(problem);
    }
    if let Some(outage) =
        report.runs.iter().find(|run| run.statement.verdict == Verdict::Unavailable)
    {
        let (plan, cause) =
            (&outage.statement.plan, outage.run.first_error.as_deref().unwrap_or_default());
        let problem = Problem::new(
            format!("`{}` could not be measured: {cause}", plan.region_id),
            "check the agent and any --model, or allow a longer --timeout",
        );
        return Err(problem.at(&plan.agent.endpoint));
    }
    if let Some(cause) = report.runs.iter().find_map(|run| run.run.first_error.as_ref()) {
        output::note(format_args!("Errors count as failures. The first: {cause}"));
    }
    let mut results = report.runs.iter().map(|run| &run.statement.result);
    let missed = results.any(|result| args.requires(&result.region_id) && !result.covered);
    Ok(if missed { Outcome::Negative } else { Outcome::Done })
}

/// Whatever could fail afterwards is found out here, before the first task is paid for.
fn job(args: &Args, config: &Config) -> Result<ProbeJob> {
    let target = args.target.spec(config)?;
    let own_battery =
        config.agents.get(args.target.target.as_str()).and_then(|agent| agent.battery.clone());
    let battery = match (&args.battery, own_battery) {
        (Some(name), _) => Arc::new(Battery::open(name, Path::new(""), &args.grading)?),
        (None, Some(own)) if args.grading == Grading::default() => own,
        (None, _) => {
            return Err(Problem::new(
                "no battery was named",
                "add --battery FILE, or --battery general",
            ));
        }
    };
    let named: Vec<String> = args.require.iter().filter(|region| *region != ALL).cloned().collect();
    battery.select(&named)?;
    if let Some(skipped) =
        named.iter().find(|region| !args.region.is_empty() && !args.region.contains(region))
    {
        return Err(Problem::new(
            format!("`{skipped}` is required but not probed"),
            format!("add --region {skipped}"),
        ));
    }
    let judge = args.judge.as_deref().map(web::parse_url).transpose()?.map(|url| {
        let mut judge = TargetSpec::new(Address::Url(url));
        judge.auth.bearer_env.clone_from(&args.judge_bearer_env);
        judge
    });
    let usual = config.prober.limits;
    Ok(ProbeJob {
        target,
        judge: judge.or(config.prober.judge.clone()),
        regions: args.region.clone(),
        rule: if args.census { RuleName::Census } else { battery.rule },
        battery,
        limits: Limits {
            concurrency: args.concurrency.map_or(usual.concurrency, |limit| limit as usize),
            task_deadline: args.timeout.map_or(usual.task_deadline, Duration::from_secs),
            ..usual
        },
        origin: if args.trial { Origin::Trial } else { Origin::Operator },
        client: None,
    })
}

fn stop_on_signal() -> CancellationToken {
    let (signal, stop) = (signals::stop(), CancellationToken::new());
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        signal.await;
        drop(guard);
    });
    stop
}

/// A trial needs no state folder, as a CI job may have nowhere to write one.
fn trial_store(context: &Context) -> Result<Store> {
    context.home().and_then(|home| home.store()).or_else(|problem| {
        output::complain("warning", &problem.at("the answers will not be kept"));
        Store::in_memory()
    })
}

/// One bar for each region. They draw on stderr, and only if that is a terminal.
#[derive(Default)]
struct Bars(MultiProgress, RefCell<HashMap<String, ProgressBar>>);

impl Bars {
    fn advance(&self, Progress { plan, counts }: Progress<'_>) {
        if self.0.is_hidden() {
            return;
        }
        let mut bars = self.1.borrow_mut();
        let bar = bars.entry(plan.run_id.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix:22!} {bar:16.cyan} {msg}");
            let style = style.expect("the template is valid").progress_chars("━━─");
            let bar = ProgressBar::new(plan.rule.max_tasks as u64).with_style(style);
            self.0.add(bar.with_prefix(printable(&plan.region_id)))
        });
        bar.set_position(counts.tasks() as u64);
        bar.set_message(counts.to_string());
    }
}

fn write_out(documents: &[Document], folder: &Path) -> Result<()> {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    for document in documents {
        let region = document.statement.value()["plan"]["region_id"].as_str();
        let name = region.map_or("surface".into(), |id| {
            format!("result-{}", String::from_iter(id.chars().map(plain)))
        });
        // The digest keeps one document from ever overwriting another.
        let path = folder.join(format!("{name}-{}.json", document.statement.digest().short()));
        std::fs::write(&path, document.to_line()).map_err(file_problem(&path))?;
        output::note(format_args!("Wrote {}", path.display()));
    }
    Ok(())
}
