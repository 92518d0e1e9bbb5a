//! `nerve surface`. It reads the prober's log, so it needs no running node.

use super::context::Context;
use super::{Outcome, import, output};
use crate::api::SurfaceQuery;
use crate::network::{AgentId, CapabilitySurface, ProbeBatteryResult, SurfaceAnswer, Timestamp};
use crate::node::{latest_surface, query_surface};
use crate::protocol::claims::Claim;
use crate::support::{Result, clock};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show an agent's latest signed surface
    Show {
        /// Its name, or the id that `nerve probe` printed for a URL
        agent: AgentId,
    },
    /// Say whether an agent has been measured to be good at a task
    Query {
        /// Its name, or the id that `nerve probe` printed for a URL
        agent: AgentId,
        /// The text of a message, or a tool's arguments as JSON
        task: String,
        /// The tool or operation that would be called
        #[arg(long, value_name = "NAME")]
        operation: Option<String>,
    },
    /// Verify another prober's results, and take them into an agent's surface
    Import(import::Args),
    /// Show what an agent said of its own skills when it was last probed
    Claims {
        /// Its name, or the id that `nerve probe` printed for a URL
        agent: AgentId,
    },
}

pub(super) async fn run(command: Command, context: &Context) -> Result<Outcome> {
    let (home, config) = (context.home()?, context.config_or_default()?);
    match command {
        Command::Import(args) => return import::run(args, &config, context).await,
        Command::Show { agent } => {
            let surface = latest_surface(&home, &config, &agent)?.surface;
            context.show(&surface, || {
                table(&surface, clock::now());
                output::line(format_args!(
                    "For any other task its policy is {}.",
                    surface.uncovered_policy
                ));
            });
        }
        Command::Query { agent, task, operation } => {
            let answer = query(&SurfaceQuery { agent_id: agent, task, operation }, context).await?;
            context.show(&answer, || output::line(sentence(&answer)));
        }
        Command::Claims { agent } => {
            let (surface, claims) =
                (latest_surface(&home, &config, &agent)?.surface, home.store()?.claims(&agent)?);
            context.show(&claims, || compare(&claims, &surface));
        }
    }
    Ok(Outcome::Done)
}

pub(super) async fn query(query: &SurfaceQuery, context: &Context) -> Result<SurfaceAnswer> {
    match context.node {
        Some(_) => context.client()?.query_surface(query).await,
        None => query_surface(&context.home()?, &context.config_or_default()?, query),
    }
}

fn sentence(answer: &SurfaceAnswer) -> String {
    match (answer.covered, answer.confidence) {
        (true, Some(confidence)) => {
            format!("Covered, with confidence {confidence}: {}.", answer.reason)
        }
        _ => format!("Not covered: {}. Its policy is {}.", answer.reason, answer.uncovered_policy),
    }
}

fn compare(claims: &[Claim], surface: &CapabilitySurface) {
    if claims.is_empty() {
        return output::line("It claims nothing.");
    }
    let word = |covered| if covered { "covered" } else { "not covered" };
    let row = |Claim { region_id, covered, aggregate_score }: &Claim| {
        let measured = surface.regions.get(region_id).map_or("--", |result| word(result.covered));
        let score = aggregate_score.map(|score| format!(" ({score})")).unwrap_or_default();
        [region_id.clone(), format!("{}{score}", word(*covered)), measured.into()]
    };
    output::table(["REGION", "IT CLAIMS", "MEASURED"], claims.iter().map(row));
}

fn table(surface: &CapabilitySurface, now: Timestamp) {
    let row = |result: &ProbeBatteryResult| {
        let coverage = match result.covered {
            _ if now > surface.stale_at(result) => "stale",
            true => "covered",
            false => "not covered",
        };
        let passed = format!("{} of {}", result.passed(), result.task_results.len());
        [result.region_id.clone(), coverage.into(), passed, result.run_at.to_string()]
    };
    output::table(["REGION", "COVERAGE", "PASSED", "RUN AT"], surface.regions.values().map(row));
}
