//! `nerve replay`: recorded traffic through the real pipeline, with no node and no state.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::console::Options;
use super::context::Context;
use super::{agent, events, observations, output, signals};
use crate::api::{Scene, SceneQuery, Steer, Troubles};
use crate::console::{self, Recording, Setting, Source};
use crate::detect::Sketcher;
use crate::gateway::Report;
use crate::ingest::Tape;
use crate::network::{AgentState, Detector, Settings};
use crate::node::{Player, Replay};
use crate::support::{Problem, Result, lock};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Observations, one JSON object a line, or OTLP traces; plain or gzipped; - for standard input
    file: PathBuf,
    /// How to look for drift [default: the config's, else sequential]
    #[arg(long)]
    detector: Option<Choice>,
    /// Watch it in the console, where it can be paused, stepped and sped up
    #[arg(long)]
    console: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// A sequential test with a budget of false alarms
    Sequential,
    /// The fixed thresholds of the NERVE paper
    Paper,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let configured = context.config_or_default()?.settings;
    let detector = match args.detector {
        Some(Choice::Sequential) => Detector::Sequential,
        Some(Choice::Paper) => Detector::Paper,
        None => configured.detector,
    };
    // The recording says which agents there are.
    let settings = Settings { detector, agents: BTreeMap::new(), ..configured };
    // No sketch outlives the command, so the key need not be secret; a fixed one makes runs repeat.
    let sketcher = Sketcher::new(&[0; 16]);
    if args.console {
        return watch(&args, settings, sketcher).await;
    }
    let (recording, mut account) = observations::open(&args.file)?;
    let (mut tape, mut replay, mut turned_away) = (Tape::new(recording, sketcher), None, 0);
    for entry in tape.by_ref().take_while(|_| !output::is_closed()) {
        match entry {
            Ok(reported) => {
                let at = reported.sketch.at;
                let replay = replay.get_or_insert_with(|| Replay::new(at, settings.clone(), None));
                turned_away += u64::from(!replay.feed(at, Report::Reported(reported)));
                replay
                    .take_events()
                    .iter()
                    .for_each(|event| events::show(event, event, context.json));
                account.taken += 1;
            }
            Err((number, problem)) => account.skip(number, problem),
        }
    }
    let warnings = Troubles { turned_away, ..Troubles::default() }.into_warnings();
    warnings.iter().for_each(|problem| output::complain("warning", problem));
    if let Some(replay) = &mut replay {
        replay.finish();
        replay.take_events().iter().for_each(|event| events::show(event, event, context.json));
        output::note(format_args!(
            "Replayed {} exchanges; skipped {} lines.",
            account.taken, account.skipped
        ));
        if !context.json {
            summarise(replay);
        }
    }
    account.close(tape.ending.unwrap_or(Ok(())))
}

/// What was wrong with the file is said once the screen is given back.
async fn watch(args: &Args, settings: Settings, sketcher: Sketcher) -> Result<()> {
    const FAULTS_KEPT: usize = 1000;
    let stop = signals::stop_or_hang_up();
    console::require_terminal("`nerve replay FILE`")?;
    if args.file.as_os_str() == "-" {
        return Err(Problem::new(
            "the console reads its keys from the standard input",
            "name a file",
        ));
    }
    let ((recording, mut account), sketches_leak) =
        (observations::open(&args.file)?, sketcher.leaks());
    let record = Arc::new(Mutex::new((0, Vec::new(), Tape::new(recording, sketcher))));
    let shared = record.clone();
    let tape = std::iter::from_fn(move || {
        let (taken, faults, tape) = &mut *lock(&shared);
        loop {
            match tape.next()? {
                Ok(reported) => {
                    *taken += 1;
                    return Some((reported.sketch.at, Report::Reported(reported)));
                }
                Err(fault) => faults.extend((faults.len() < FAULTS_KEPT).then_some(fault)),
            }
        }
    });
    if let Some(player) = Player::new(Box::new(tape), settings, sketches_leak)? {
        let source = Source::Recording(Arc::new(Mutex::new(Clocked(player, Instant::now()))));
        let name = args.file.file_name().unwrap_or_default().to_string_lossy().into();
        console::run(source, Setting::Replay { name }, args.options.look(), |_| (), stop).await?;
    }
    let (taken, faults, tape) = &mut *lock(&record);
    account.taken = *taken;
    faults.drain(..).for_each(|(line, problem)| account.skip(line, problem));
    account.close(tape.ending.take().unwrap_or(Ok(())))
}

/// A player, and when it last played.
struct Clocked(Player, Instant);

impl Recording for Clocked {
    fn scene(&mut self, query: &SceneQuery) -> Result<Scene> {
        self.0.play(std::mem::replace(&mut self.1, Instant::now()).elapsed())?;
        Ok(self.0.scene(query))
    }

    fn steer(&mut self, steer: Steer) {
        self.0.steer(steer);
    }
}

fn summarise(replay: &Replay) {
    let mut agents = replay.network().status(replay.now()).agents;
    let all = agents.len();
    agents.retain(|agent| agent.state > AgentState::Healthy);
    output::line("");
    output::line(format_args!("At the end, {} of {all} agents are healthy.", all - agents.len()));
    if !agents.is_empty() {
        agent::table(&agents);
    }
}
