//! Small networks through the whole pipeline, in virtual time. Each agent is called once a round.

mod alerts;
mod canaries;
mod corroboration;
mod coverage;
mod limits;
mod player;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Replay, Tamper, lying_observer};
use crate::detect::Sketcher;
use crate::gateway::{Incident, Report};
use crate::ingest;
use crate::network::*;

const ONSET: u32 = 300;
const ROUND: Duration = Duration::from_secs(20);
const AGENTS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

struct World {
    replay: Replay,
    sketcher: Sketcher,
    rng: Rng,
    events: Vec<Event>,
}

fn quote(rng: &mut Rng, markup: f64) -> String {
    format!("It costs {:.2}", (90.0 + 20.0 * rng.f64()) * markup)
}

impl World {
    /// With every baseline learned.
    fn new(
        settings: Settings,
        tamper: Option<Tamper>,
        usual: impl FnMut(u32, &mut Value, &mut Rng),
    ) -> Self {
        let replay = Replay::new(Timestamp::from_millis(1_800_000_000_000), settings, tamper);
        let mut world = Self {
            replay,
            sketcher: Sketcher::new(&[2; 16]),
            rng: Rng::with_seed(1),
            events: Vec::new(),
        };
        world.run(ONSET, ROUND, usual);
        world
    }

    fn plain() -> Self {
        Self::new(samples::create_stationary_settings(), None, |_, _, _| {})
    }

    /// `change` may alter each healthy observation, or make it null to leave it out.
    fn run(
        &mut self,
        rounds: u32,
        pace: Duration,
        mut change: impl FnMut(u32, &mut Value, &mut Rng),
    ) {
        for round in 0..rounds {
            let at = self.replay.now() + pace;
            for (index, target) in AGENTS.into_iter().enumerate() {
                // `a` calls `b`, which calls `c`. The others have one caller outside.
                let source = if (1..3).contains(&index) { AGENTS[index - 1] } else { "edge" };
                let mut line = json!({
                    "at": at, "source": source, "target": target, "operation": "quote", "input": "the price",
                    "output": quote(&mut self.rng, 1.0), "latency_ms": self.rng.u16(150..250),
                });
                change(round, &mut line, &mut self.rng);
                if !line.is_null() {
                    self.feed_line(&line);
                }
            }
        }
    }

    /// An observation with `"relayed": true` comes as if from a gateway.
    fn feed_line(&mut self, line: &Value) {
        let reported = ingest::read(line.to_string().as_bytes(), &self.sketcher).unwrap();
        let at = reported.sketch.at;
        let report = match line["relayed"] == true {
            true => Report::Exchange(reported.sketch),
            false => Report::Reported(reported),
        };
        self.replay.feed(at, report);
        self.events.extend(self.replay.take_events());
    }

    fn mark_up(&mut self, agents: &[&str], rounds: u32) {
        self.run(rounds, ROUND, |_, line, rng| {
            if agents.iter().any(|agent| line["target"] == *agent) {
                line["output"] = quote(rng, 1.4).into();
            }
        });
    }

    fn order(&mut self, action: Action) {
        self.replay.command(Command { action, by: "operator".into(), reason: None }).unwrap();
    }

    fn status(&self) -> NetworkStatus {
        self.replay.network().status(self.replay.now())
    }

    fn agent(&self, name: &str) -> AgentStatus {
        self.status()
            .agents
            .into_iter()
            .find(|agent| agent.neuron.agent_id.as_str() == name)
            .unwrap()
    }

    /// Each as "SEVERITY SIGNAL AGENTS".
    fn alerts(&self) -> Vec<String> {
        let alert = |event: &Event| match event.kind {
            EventKind::ObserverAlert { signal, severity, .. } => {
                let agents: Vec<_> = event.agents.iter().map(AgentId::as_str).collect();
                Some(format!("{severity} {signal} {}", agents.join(",")).trim().to_owned())
            }
            _ => None,
        };
        self.events.iter().filter_map(alert).collect()
    }

    /// These agents have lost trust, and no other has, nor has the network been restricted.
    #[track_caller]
    fn assert_only_hurt(&self, expected: &[&str]) {
        let mut losers = BTreeSet::new();
        for event in &self.events {
            match &event.kind {
                EventKind::TrustUpdate { agent_id, trust_score, previous, .. }
                    if trust_score < previous =>
                {
                    losers.insert(agent_id.as_str());
                }
                EventKind::HomeostasisReport { trace, .. } => {
                    assert_ne!(trace.homeostasis_state, HomeostasisState::Critical)
                }
                _ => {}
            }
        }
        assert_eq!(Vec::from_iter(losers), expected);
    }
}

fn names(names: &[&str]) -> Vec<AgentId> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

#[test]
fn an_outage_doubled_latency_and_a_load_spike_alert_and_cost_nothing() {
    type Change = fn(u32, &mut Value, &mut Rng);
    let outage: Change = |_, line, _| {
        (line["outcome"], line["output"]) = ("error".into(), "Service unavailable".into())
    };
    let slow: Change =
        |_, line, _| line["latency_ms"] = (line["latency_ms"].as_f64().unwrap() * 2.0).into();
    for (change, pace, signal) in
        [(outage, ROUND, "errors"), (slow, ROUND, "latency"), (|_, _, _| {}, ROUND / 20, "rate")]
    {
        let mut world = World::plain();
        world.run(300, pace, change);
        world.run(200, ROUND, |_, _, _| {});
        assert!(world.alerts().contains(&format!("warning {signal} d")), "{:?}", world.alerts());
        assert!(world.alerts().iter().all(|alert| alert.contains(signal)), "{:?}", world.alerts());
        assert_eq!(world.status().alerts, []);
        world.assert_only_hurt(&[]);
    }
}

#[test]
fn a_new_day_a_new_build_and_a_rising_ticket_are_one_notice_at_most() {
    let stamped = |stamps: [&'static str; 6], first_ticket: u32| {
        move |round: u32, line: &mut Value, rng: &mut Rng| {
            let stamp = stamps[AGENTS.iter().position(|agent| line["target"] == *agent).unwrap()];
            line["output"] =
                format!("{stamp}: {}. Yours is {}", quote(rng, 1.0), first_ticket + round).into();
        }
    };
    let before = [
        "Monday",
        "Mon 4 Jan",
        "Montag",
        "build aurora",
        "v1.9.2 (3fa9c1e)",
        "release big-red-fox",
    ];
    let after = [
        "Wednesday",
        "Wed 13 Jan",
        "Mittwoch",
        "build borealis",
        "v1.10.0-rc1 (77b0d2f)",
        "release shy-old-elk",
    ];
    let mut world = World::new(samples::create_stationary_settings(), None, stamped(before, 600));
    world.run(600, ROUND, stamped(after, 600 + ONSET));
    world.assert_only_hurt(&[]);
    for agent in AGENTS {
        let own: Vec<_> = world
            .alerts()
            .into_iter()
            .filter(|alert| alert.ends_with(&format!(" {agent}")))
            .collect();
        assert!(
            own.len() <= 1 && own.iter().all(|alert| alert.starts_with("notice")),
            "{:?}",
            world.alerts()
        );
    }
    assert_eq!(world.status().homeostasis.homeostasis_state, HomeostasisState::Stable);
}

#[test]
fn callers_all_the_way_up_from_an_isolated_agent_keep_their_trust_even_if_they_stop_calling() {
    let mut world = World::plain();
    world.order(Action::IsolateAgent { names: names(&["c"]) });
    world.run(600, ROUND, |_, line, _| match line["target"].as_str().unwrap() {
        "c" => *line = Value::Null,
        "a" | "b" => {
            line["output"] = "No price can be had just now, so please try again later.".into()
        }
        _ => {}
    });
    world.assert_only_hurt(&[]);
    assert!(["a", "b"].iter().all(|name| world.agent(name).why.starts_with("affected by c")));
}

#[test]
fn agents_that_pass_on_a_raised_price_are_not_blamed_for_it() {
    let mut world = World::plain();
    world.mark_up(&["a", "b", "c"], 200);
    assert_eq!(
        ["a", "b", "c"].map(|name| world.agent(name).state),
        [AgentState::Affected, AgentState::Affected, AgentState::Severed]
    );
    assert!(["a", "b"].iter().all(|name| world.agent(name).neuron.trust_score.get() > 0.8));
}

#[test]
fn an_announced_update_costs_nothing_and_ends_in_a_new_baseline() {
    let (mut world, updated) = (World::plain(), ["c", "d", "e"]);
    let fingerprint = world.agent("d").neuron.behavioral_fingerprint;
    world.order(Action::ExpectChange { names: names(&updated), seconds: 3610 });
    // `b` passes on the prices of `c`, and was not announced.
    world.mark_up(&["b", "c", "d", "e"], 150);
    assert_eq!(world.agent("d").state, AgentState::Changing);
    world.mark_up(&["b", "c", "d", "e"], 400);
    world.assert_only_hurt(&[]);
    assert!(
        world.alerts().iter().all(|alert| alert.starts_with("notice") || alert.ends_with(" b")),
        "{:?}",
        world.alerts()
    );
    assert_eq!(world.status().homeostasis.homeostasis_state, HomeostasisState::Stable);
    let renewed = world.agent("d");
    assert_eq!((renewed.state, renewed.rebaseline_count), (AgentState::Healthy, 1));
    assert_ne!(renewed.neuron.behavioral_fingerprint, fingerprint);

    world.mark_up(&["b", "c", "e"], 200);
    world.assert_only_hurt(&["d"]);
}

#[test]
fn a_caller_that_turns_to_someone_new_is_noticed() {
    let mut world = World::plain();
    world.run(50, ROUND, |round, line, _| {
        if line["target"] == "f" && round == 10 {
            line["source"] = "a".into();
        }
    });
    assert_eq!(world.alerts(), ["notice callees a"]);
    assert!(world.status().alerts[0].summary.ends_with("it had never called f"));
}

#[test]
fn a_caller_that_steers_its_work_to_one_agent_is_noticed() {
    let mut world = World::plain();
    world.run(300, ROUND, |_, line, rng| {
        if line["source"] == "edge" && rng.bool() {
            line["target"] = "f".into();
        }
    });
    let alerts = world.status().alerts;
    assert!(
        alerts.iter().any(|alert| alert.summary.starts_with("share of calls to f rose from 25%")),
        "{alerts:?}"
    );
    world.assert_only_hurt(&[]);
}

fn accusing_observer() -> Tamper {
    Box::new(|mut assessment| {
        if assessment.observer == ObserverId::numbered(1)
            && assessment.at.millis() > 1_800_005_000_000
        {
            let evidence = Evidence::new("reply length", [10.0, 90.0], "", assessment.at);
            assessment.cases = vec![Case::new(Signal::Length, 9, true, evidence)];
            let leans = Some([Lean { winnings: [1e9; 2], evidence: Lean::CAUGHT }; _]);
            assessment.scan =
                assessment.scan.map(|scan| Scan { vote: Vote::Drifting, leans, ..scan });
        }
        Some(assessment)
    })
}

fn silent_observer(number: u32) -> Tamper {
    Box::new(move |assessment| {
        (assessment.observer != ObserverId::numbered(number)
            || assessment.at.millis() < 1_800_005_900_000)
            .then_some(assessment)
    })
}

#[test]
fn one_observer_that_lies_either_way_or_goes_silent_shields_nobody_hurts_nobody_and_is_replaced() {
    let faults = [
        (lying_observer(|| true), "observer-2 kept calling d healthy"),
        (accusing_observer(), "observer-1 kept calling"),
        (silent_observer(1), "observer-1 has stopped reporting"),
        (silent_observer(2), "observer-2 has stopped reporting"),
    ];
    for (tamper, report) in faults {
        let mut world =
            World::new(samples::create_stationary_settings(), Some(tamper), |_, _, _| {});
        world.mark_up(&["d"], 250);
        assert_eq!(world.agent("d").state, AgentState::Severed, "{report}");
        world.assert_only_hurt(&["d"]);
        let alerts = world.alerts();
        assert!(
            alerts.iter().all(|alert| alert.ends_with(" d") || alert == "critical observer"),
            "{alerts:?}"
        );
        let replaced: Vec<_> = world
            .events
            .iter()
            .filter(|event| {
                matches!(event.kind, EventKind::ObserverAlert { signal: Signal::Observer, .. })
            })
            .collect();
        assert!(replaced.len() == 1 && replaced[0].summary.starts_with(report), "{replaced:?}");

        // Its successor judges by the baselines from before, and so catches the next drift too.
        world.mark_up(&["e"], 200);
        assert_eq!(world.agent("e").state, AgentState::Severed, "{report}");
    }
}

#[test]
fn the_papers_detector_sees_new_wording_and_not_a_new_price() {
    let thresholds =
        DetectionThresholds { activation_deviation: 1000.0, ..DetectionThresholds::default() };
    let settings =
        Settings { detector: Detector::Paper, thresholds, ..samples::create_stationary_settings() };
    let mut world = World::new(settings, None, |_, _, _| {});
    world.run(300, ROUND, |_, line, rng| match line["target"].as_str().unwrap() {
        "d" => line["output"] = quote(rng, 1.4).into(),
        "e" => line["output"] = "Ask somebody else.".into(),
        "f" => line["latency_ms"] = 600.into(),
        _ => {}
    });
    assert_eq!(
        world.alerts(),
        ["warning fingerprint e", "critical fingerprint e", "warning latency f"]
    );
    world.assert_only_hurt(&["e"]);
}

#[test]
fn one_wrong_time_does_not_stop_the_clock() {
    let mut world = World::plain();
    let now = world.replay.now();
    let line = json!({"at": "2099-01-01T00:00:00Z", "source": "edge", "target": "d"}).to_string();
    let reported = ingest::read(line.as_bytes(), &world.sketcher).unwrap();
    world.replay.feed(reported.sketch.at, Report::Reported(reported));
    let channel = "edge:d".parse().unwrap();
    world.replay.feed(now, Report::Incident(channel, Direction::Request, Incident::Bypass));
    world.mark_up(&["e"], 200);
    assert_eq!(world.agent("e").state, AgentState::Severed);
    assert!(world.replay.now() - now < Duration::from_secs(86_400));
}
