//! `nerve probe --node`: a node runs the probe, and signs it with its own identity.

use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::json;

use super::{ALL, Args, write_out};
use crate::api::{Client, OrderRequest, OrderStatus, ProbeProgress};
use crate::attest::{Reading, Statement, Verdict};
use crate::cli::context::Context;
use crate::cli::{Outcome, output, verify};
use crate::node::Config;
use crate::prober::Upload;
use crate::support::{Problem, Result, clock, file_problem, printable};

const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let is_local = args.trial
        || args.junit.is_some()
        || args.judge.is_some()
        || args.concurrency.is_some()
        || args.timeout.is_some();
    if is_local || !args.target.is_name_alone() {
        let cause = "a node probes only its own agents, by name and with its own settings";
        return Err(Problem::new(
            cause,
            "with --node, give only AGENT, --battery, --region, --census, --require and --out",
        ));
    }
    args.out
        .iter()
        .try_for_each(|folder| std::fs::create_dir_all(folder).map_err(file_problem(folder)))?;
    let client = context.client()?;
    let battery = match &args.battery {
        Some(path) => Some(client.register(&Upload::pack(path, &args.grading)?).await?.digest),
        None => None,
    };
    let agent_id = Config::agent_name(&args.target.target)?;
    let request = OrderRequest {
        agent_id,
        battery,
        regions: args.region.clone(),
        census: args.census,
        author: Some(client.author(args.reason.reason.clone())),
    };
    let OrderStatus { agent_id, progress, documents, .. } =
        follow(&client, client.order(&request).await?).await?;
    args.out.iter().try_for_each(|folder| write_out(&documents, folder))?;
    if let ProbeProgress::Failed(problem) = progress {
        return Err(problem);
    }

    let (mut results, mut readings, mut surface) = (Vec::new(), Vec::new(), None);
    for document in &documents {
        match document.statement.read() {
            Ok(Statement::Result(run))
                if args.region.is_empty() || args.region.contains(&run.plan.region_id) =>
            {
                readings.push(Reading::new(&run, document.statement.digest(), clock::now()));
                results.push(run.result);
            }
            Ok(Statement::Surface(signed)) => surface = Some(signed),
            _ => {}
        }
    }
    let (digest, surface) = surface.map(|signed| (signed.battery_digest, signed.surface)).unzip();
    let summary = json!({"agent_id": agent_id, "battery_digest": digest, "results": results, "surface": surface});
    context.show(&summary, || verify::table(&readings));
    verdict(args, &readings)
}

async fn follow(client: &Client, mut status: OrderStatus) -> Result<OrderStatus> {
    let (bar, mut wait) = (ProgressBar::new_spinner(), FIRST_WAIT);
    while status.progress.is_running() {
        if let ProbeProgress::Running { region_id, counts } = &status.progress {
            bar.set_message(printable(&format!("{region_id}: {counts}")));
        }
        tokio::time::sleep(wait).await;
        (status, wait) = (client.follow(&status.id).await?, LONGEST_WAIT.min(wait * 3 / 2));
    }
    bar.finish_and_clear();
    Ok(status)
}

fn verdict(args: &Args, readings: &[Reading]) -> Result<Outcome> {
    let is_outage = |reading: &&Reading| {
        reading.terms.as_ref().is_some_and(|own| own.verdict == Verdict::Unavailable)
    };
    if let Some(outage) = readings.iter().find(is_outage) {
        let cause =
            format!("`{}` could not be measured, as most tasks got no answer", outage.region_id);
        return Err(Problem::new(cause, "the node's operator can see why with `nerve runs show`"));
    }
    let absent = args
        .require
        .iter()
        .find(|id| *id != ALL && readings.iter().all(|own| own.region_id != **id));
    if let Some(region) = absent {
        output::note(format_args!("`{region}` is required, and was not probed."));
    }
    let missed = readings.iter().any(|own| args.requires(&own.region_id) && !own.covered);
    Ok(if missed || absent.is_some() { Outcome::Negative } else { Outcome::Done })
}
