//! The study that Yathartha section 6.3 asks for: false alarms on jagged agents under a shifting
//! mix of tasks, with and without a surface, at equal recall. docs/surfaces.md has the figures.
//!
//! `cargo bench --bench jagged [-- FIRST_SEED [AGENTS]]`

mod agent;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use agent::{Agent, Drift, EXCHANGES, ONSET};
use nerve::detect::{Observation, Outcome, Question, Sketch, Sketcher};
use nerve::gateway::Report;
use nerve::network::{
    ChannelId, ChannelType, Detector, EventKind, Settings, Severity, SurfaceUpdate, Timestamp,
};
use nerve::node::{Config, Replay};
use nerve::prober::Battery;
use nerve::support::TomlFile;

const RATES: [f64; 3] = [0.25, 0.5, 1.0];
const PAUSE: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Surface,
    /// The default without a battery, which sorts requests by their words.
    Clusters,
    /// The sequential test on one baseline, at this budget of false alarms.
    Pooled(u32),
    /// The paper's one fingerprint, at this cosine distance.
    Fingerprint(f64),
}

#[derive(Clone, Copy, Default)]
struct Score {
    false_alarms: usize,
    /// Clean agents that lost trust.
    harmed: usize,
    /// By rate of drift.
    found: [usize; RATES.len()],
}

/// What one stream led to.
#[derive(Default)]
struct Verdict {
    alerts: usize,
    lost_trust: bool,
    /// Whether an alert was firing at any time after the onset. One left over from a false alarm
    /// counts too, which favours the methods that raise them.
    alerted_late: bool,
}

struct Study {
    config: Config,
    methods: Vec<Method>,
}

fn start() -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000)
}

impl Study {
    fn battery(&self) -> &Battery {
        self.config.agents[&agent::name()].battery.as_ref().expect("the config gives it one")
    }

    /// Adds one agent's clean stream and its drifting ones to each method's score.
    fn add(&self, seed: u64, scores: &mut [Score]) {
        let agent = Agent::new(self.battery(), seed);
        let surface = agent.surface(self.battery(), start());
        let drifts = (0..RATES.len()).map(|at| {
            Some((at, Drift { region: agent.a_peak(seed as usize + at), rate: RATES[at] }))
        });
        for drift in drifts.chain([None]) {
            let traffic = agent.traffic(drift.map(|(_, drift)| drift));
            for (method, score) in self.methods.iter().zip(&mut *scores) {
                let verdict = self.judge(*method, &surface, self.sketches(*method, &traffic));
                match drift {
                    Some((rate, _)) => score.found[rate] += usize::from(verdict.alerted_late),
                    None => {
                        score.false_alarms += verdict.alerts;
                        score.harmed += usize::from(verdict.lost_trust);
                    }
                }
            }
        }
    }

    fn sketches(&self, method: Method, traffic: &[[String; 2]]) -> Vec<Sketch> {
        let sketcher = Sketcher::new(&[1; 16])
            .classifying(self.config.classifiers(|_| method == Method::Surface));
        let channel: ChannelId = "caller:jagged".parse().expect("it is a channel");
        let sketch = |(index, [input, output]): (u32, &[String; 2])| {
            let request = sketcher.request(Question {
                channel: channel.clone(),
                kind: ChannelType::A2aTask,
                operation: matches!(method, Method::Pooled(_)).then_some("all"),
                input,
                context_ratio: 0.0,
                cascade_depth: 0,
            });
            let (at, outcome) = (start() + PAUSE * index, Outcome::Ok);
            sketcher.sketch(Observation {
                at,
                request,
                latency_ms: None,
                outcome,
                output: Some(output),
                tools: None,
            })
        };
        (0..).zip(traffic).map(sketch).collect()
    }

    fn settings(&self, method: Method) -> Settings {
        let mut settings = if method == Method::Surface {
            self.config.settings.clone()
        } else {
            Settings::default()
        };
        match method {
            Method::Pooled(budget) => settings.false_alarm_exchanges = budget,
            Method::Fingerprint(distance) => {
                (settings.detector, settings.thresholds.fingerprint_drift) =
                    (Detector::Paper, distance)
            }
            Method::Surface | Method::Clusters => {}
        }
        settings
    }

    /// Only warnings and worse about what the agent says count, and for the paper's detector only
    /// those from its fingerprint.
    fn judge(&self, method: Method, surface: &SurfaceUpdate, sketches: Vec<Sketch>) -> Verdict {
        let mut replay = Replay::new(start(), self.settings(method), None);
        if method == Method::Surface {
            replay.surface(surface.clone());
        }
        let (mut verdict, mut firing) = (Verdict::default(), BTreeSet::new());
        for (index, sketch) in sketches.into_iter().enumerate() {
            replay.feed(sketch.at, Report::Exchange(sketch));
            for event in
                replay.take_events().into_iter().filter(|event| event.agents == [agent::name()])
            {
                match event.kind {
                    EventKind::ObserverAlert { alert_id, signal, severity, .. } => {
                        let counts = signal.is_content()
                            && signal != nerve::network::Signal::Activation
                            && severity > Severity::Notice;
                        // Signals that fire together are one alarm.
                        verdict.alerts += usize::from(counts && firing.is_empty());
                        firing.extend(counts.then_some(alert_id));
                    }
                    EventKind::AlertResolved { alert_id, .. } => drop(firing.remove(&alert_id)),
                    EventKind::TrustUpdate { trust_score, previous, .. } => {
                        verdict.lost_trust |= trust_score < previous
                    }
                    _ => {}
                }
            }
            verdict.alerted_late |= index >= ONSET && !firing.is_empty();
        }
        verdict
    }
}

impl Method {
    fn name(self) -> String {
        match self {
            Self::Surface => "surface-conditioned".into(),
            Self::Clusters => "no surface, own clusters".into(),
            Self::Pooled(budget) => format!("one baseline, budget {budget}"),
            Self::Fingerprint(distance) => format!("one fingerprint, distance {distance}"),
        }
    }
}

impl Score {
    fn recall(&self) -> usize {
        self.found.iter().sum()
    }
}

fn main() -> ExitCode {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u64>().ok());
    let (first, agents) = (numbers.next().unwrap_or(1), numbers.next().unwrap_or(60));
    let text = "[agents.jagged]\nurl = 'http://127.0.0.1'\nbattery = 'general'";
    let config = Config::parse(&TomlFile::new("study", text), Path::new("")).expect("it is valid");
    let mut methods =
        vec![Method::Surface, Method::Clusters, Method::Pooled(100), Method::Pooled(1_000_000)];
    methods.extend([0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4].map(Method::Fingerprint));
    let study = Study { config, methods };
    let mut scores = vec![Score::default(); study.methods.len()];
    (first..first + agents).for_each(|seed| study.add(seed, &mut scores));

    let clean = agents as usize * EXCHANGES;
    println!(
        "{agents} agents, {clean} clean exchanges; drift spoils {RATES:?} of one strong region's replies"
    );
    println!(
        "{:34}{:>14}{:>12}{:>8}{:>8}  by rate",
        "method", "false alarms", "per 10,000", "harmed", "found"
    );
    for (method, score) in study.methods.iter().zip(&scores) {
        let (Score { false_alarms, harmed, found }, recall) = (score, score.recall());
        let rate = *false_alarms as f64 * 1e4 / clean as f64;
        println!(
            "{:34}{false_alarms:>14}{rate:>12.2}{harmed:>8}{recall:>8}  {found:?}",
            method.name()
        );
    }
    let (ours, rivals) = (scores[0], study.methods.iter().zip(&scores).skip(2));
    // If no aggregate finds as many drifts, the one that finds most is compared.
    let best_recall = rivals.clone().map(|(_, score)| score.recall()).max().unwrap_or(0);
    let (method, rival) = rivals
        .filter(|(_, score)| score.recall() >= ours.recall().min(best_recall))
        .min_by_key(|(_, score)| score.false_alarms)
        .expect("one aggregate has the best recall");
    println!(
        "{} false alarms and {} found, against {} and {} with {}.",
        ours.false_alarms,
        ours.recall(),
        rival.false_alarms,
        rival.recall(),
        method.name()
    );
    if ours.false_alarms * 10 <= rival.false_alarms { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
