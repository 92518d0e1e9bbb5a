//! `nerve battery`.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::output;
use super::target::TargetArgs;
use crate::attest::Seed;
use crate::prober::{BUILT_IN, Battery, Draft, Grading, Region, Target};
use crate::support::{Result, file_problem, random};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the built-in batteries
    List,
    /// Draft a battery from an agent's skills, or from a server's read-only tools
    New {
        /// Write it to this new file [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Put each task to the agent, and expect what it answers now
        #[arg(long)]
        record: bool,
        #[command(flatten)]
        target: Box<TargetArgs>,
    },
    /// Check a battery, and list its regions
    Check(File),
    /// Print a battery's content address
    Hash(File),
    /// Print some tasks of each region, as a run would draw them
    Sample {
        /// How many of each region
        #[arg(long, value_name = "N", default_value_t = 4)]
        count: u16,
        #[command(flatten)]
        file: File,
    },
}

#[derive(clap::Args)]
pub(super) struct File {
    /// A TOML, CSV or JSONL file, or a built-in battery
    #[arg(value_name = "NAME|FILE")]
    battery: PathBuf,
    #[command(flatten)]
    grading: Grading,
}

impl File {
    fn open(&self) -> Result<Battery> {
        Battery::open(&self.battery, Path::new(""), &self.grading)
    }
}

pub(super) async fn run(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::Hash(file) => output::line(file.open()?.digest()),
        Command::Check(file) => {
            let battery = file.open()?;
            battery.regions.iter().try_for_each(|region| region.rule(battery.rule).map(drop))?;
            context.show(&battery.declaration(), || table(std::slice::from_ref(&battery)));
            if let Err(problem) = battery.check_finished() {
                output::complain("warning", &problem);
            }
        }
        Command::List => {
            let open = |(name, _): &(&str, _)| {
                File { battery: name.into(), grading: Grading::default() }.open()
            };
            let batteries = BUILT_IN.iter().map(open).collect::<Result<Vec<_>>>()?;
            context.show(&Vec::from_iter(batteries.iter().map(Battery::declaration)), || {
                table(&batteries)
            });
        }
        Command::Sample { count, file } => {
            let battery = file.open()?;
            for region in &battery.regions {
                for task in region.draw(battery.rule, &Seed(random()), count.into())? {
                    let line = serde_json::json!({"region_id": region.id, "task": task});
                    context.show(&line, || {
                        output::line(format_args!(
                            "{}: {}  →  {}",
                            region.id, task.prompt, task.expected
                        ))
                    });
                }
            }
        }
        Command::New { out, record, target } => {
            draft(&target, record, out.as_deref(), context).await?
        }
    }
    Ok(())
}

async fn draft(
    target: &TargetArgs,
    record: bool,
    out: Option<&Path>,
    context: &Context,
) -> Result<()> {
    let target = Target::connect(&target.spec(&context.config_or_default()?)?).await?;
    let mut draft = Draft::new(&target)?;
    if record {
        draft.record(&target).await;
    }
    target.close().await;
    match out {
        Some(path) => {
            let written =
                std::fs::File::create_new(path).and_then(|mut file| write!(file, "{draft}"));
            written.map_err(file_problem(path))?;
        }
        None => output::file(&draft.to_string()),
    }
    if !draft.left_out.is_empty() {
        output::note(format_args!(
            "Left out, as they are not marked read-only: {}.",
            draft.left_out.join(", ")
        ));
    }
    output::note(match record {
        true => "The expected answers are the agent's own, so check that they are right.",
        false => "Fill in the expected answers, or add --record to take the agent's own.",
    });
    Ok(())
}

fn table(batteries: &[Battery]) {
    let rows = batteries.iter().flat_map(|battery| {
        let row = |region: &Region| {
            let (needs, grader) = (region.threshold.to_string(), region.grader().to_string());
            [
                battery.name.clone(),
                region.id.clone(),
                region.contents(),
                grader,
                needs,
                region.description.clone(),
            ]
        };
        battery.regions.iter().map(row)
    });
    output::table(["BATTERY", "REGION", "TASKS", "GRADER", "NEEDS", "DESCRIPTION"], rows);
}
