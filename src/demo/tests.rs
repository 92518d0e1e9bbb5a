//! Each scenario in virtual time: the demo's own messages, read by the real protocol code and
//! judged by the real pipeline.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use serde_json::json;

use super::roles::{ROLES, Role, Wire};
use super::scenario::Moment;
use super::traffic::{LIST_EVERY, PAUSE, message};
use super::{Scenario, server};
use crate::detect::{Observation, Outcome, Question, Sketcher};
use crate::gateway::{Incident, Report};
use crate::network::{
    AgentState, CanaryProgress, ChannelId, Corroboration, Direction, Event, EventKind, Gate,
    HomeostasisState, Input, Listing, NetworkStatus, Passage, RecordedRequest, RoundOutcome,
    Severity, Signal, Timestamp,
};
use crate::node::{BatchResults, CanaryCodec, Config, Pipeline, lying_observer};
use crate::protocol::{Call, Document, Intent, Protocol, card, jsonrpc, mcp};
use crate::support::{Cipher, TomlFile};

const ONSET: u32 = 300;
const BEATS: u32 = ONSET + 500;
/// Nothing connects to it.
const AGENT_URL: &str = "http://127.0.0.1/";

struct Run {
    events: Vec<Event>,
    status: NetworkStatus,
}

/// The gateway, the canary sender and the agents, without their sockets.
struct Simulation {
    pipeline: Pipeline,
    gate: Gate,
    codec: CanaryCodec,
    rng: Rng,
}

fn play(scenario: Scenario) -> Run {
    let tables = ROLES.iter().map(|role| role.format_config_table(role.name, AGENT_URL));
    let config = format!("observe.cycle = '1s'\n{}", String::from_iter(tables));
    let settings = Config::parse(&TomlFile::new("", config), Path::new("")).unwrap().settings;
    let started = Arc::new(AtomicBool::new(false));
    let switch = started.clone();
    let liar = (scenario == Scenario::ObserverCompromise)
        .then(|| lying_observer(move || switch.load(Ordering::Relaxed)));
    let start = Timestamp::from_millis(1_800_000_000_000);
    let mut simulation = Simulation {
        pipeline: Pipeline::new(start, settings, Vec::new(), liar),
        gate: Gate::default(),
        codec: CanaryCodec { sketcher: Sketcher::new(&[1; 16]), cipher: Cipher::new(&[2; 32]) },
        rng: Rng::with_seed(1),
    };
    for beat in 0..BEATS {
        let at = start + PAUSE * beat;
        let moment =
            Moment(scenario, beat.checked_sub(ONSET).map(|beats| (PAUSE * beats).as_secs_f64()));
        started.store(moment.1.is_some(), Ordering::Relaxed);
        simulation.pipeline.advance(at);
        for role in &ROLES {
            let caller = role.callers[simulation.rng.usize(..role.callers.len())];
            let channel: ChannelId = format!("{caller}:{}", role.name).parse().unwrap();
            if beat % LIST_EVERY == 0 {
                let listing = fetch_listing(moment, &channel, role);
                simulation.pipeline.record(at, Report::Listing(listing));
            }
            simulation.call_agent(at, moment, channel, role);
        }
        simulation.send_canaries(at, moment);
    }
    let status = simulation.pipeline.network().status(start + PAUSE * BEATS);
    Run { events: simulation.pipeline.take_events(), status }
}

fn fetch_listing(moment: Moment, channel: &ChannelId, role: &Role) -> Listing {
    let Wire::A2a(version) = role.wire else {
        let body = jsonrpc::success(&json!(1), server::tools(moment, role.name, role)).to_string();
        let document = Document::parse(body.as_bytes()).unwrap();
        return mcp::listing(channel, true, document.root()).unwrap();
    };
    let body = server::build_card(moment, version, role.name, role, AGENT_URL).to_string();
    card::listing(channel, card::WELL_KNOWN, version, body.as_bytes()).unwrap()
}

impl Simulation {
    fn call_agent(&mut self, at: Timestamp, moment: Moment, channel: ChannelId, role: &Role) {
        let Self { pipeline, gate, codec: CanaryCodec { sketcher, cipher }, rng } = self;
        let errand = moment.errand(channel.source.as_str(), role.name, role, rng);
        let body = message(role, errand).to_string();
        let protocol = if role.wire == Wire::Mcp { Protocol::Mcp } else { Protocol::A2a };
        let Ok(Call { intent: Intent::Work(work), claims, .. }) =
            Call::read(protocol, "", body.as_bytes())
        else {
            panic!("{body}")
        };
        let incident = |incident| Report::Incident(channel.clone(), Direction::Request, incident);
        pipeline.record(at, incident(Incident::ContextRatio(claims.context_ratio())));
        let passage = Passage::work(&channel, &claims);
        if let Err(refusal) = gate.admit(at, pipeline.network().policy(), passage) {
            let code = refusal.code_and_rule().0.into();
            pipeline.record(at, incident(Incident::Refused { code, shadowed: false }));
            return;
        }
        let request = sketcher.request(Question {
            channel: channel.clone(),
            kind: work.kind,
            operation: work.operation.as_deref(),
            input: &work.input,
            context_ratio: claims.context_ratio(),
            cascade_depth: claims.cascade_depth.unwrap_or(0),
        });
        let id = request.canary_id();
        let sketch = sketcher.sketch(Observation {
            at,
            request,
            latency_ms: Some(80.0 + 160.0 * rng.f64()),
            outcome: Outcome::Ok,
            output: Some(&moment.reply(role.name, role, &work.input, rng)),
            tools: None,
        });
        pipeline.record(at, Report::Exchange(sketch));
        let postures = pipeline.network().postures();
        if postures.of(&channel.target).recorded_operations.includes(work.operation.as_deref()) {
            let input = cipher.encrypt_text(&work.input);
            let recorded = RecordedRequest { channel, id, operation: work.operation, input };
            pipeline.record(at, Report::Recorded(recorded));
        }
    }

    fn send_canaries(&mut self, at: Timestamp, moment: Moment) {
        let Self { pipeline, codec, rng, .. } = self;
        for batch in pipeline.network().list_due_canaries(at) {
            let role = ROLES.iter().find(|role| role.name == batch.agent_id.as_str()).unwrap();
            let started = CanaryProgress::Started { call_count: batch.calls.len() as u32 };
            pipeline.submit(at, Input::CanaryProgress(batch.agent_id.clone(), started)).unwrap();
            let requests = codec.decrypt_requests(&batch).unwrap();
            let outputs = Vec::from_iter(
                requests
                    .iter()
                    .map(|request| Some(moment.reply(role.name, role, &request.input, rng))),
            );
            let BatchResults { reports, finished } =
                codec.encode_results(&batch, at, &requests, &outputs);
            for report in reports {
                pipeline.record(at, report);
            }
            pipeline.submit(at, finished).unwrap();
        }
    }
}

impl Run {
    fn alerts(&self) -> impl Iterator<Item = (Signal, Severity, &Event)> {
        self.events.iter().filter_map(|event| match event.kind {
            EventKind::ObserverAlert { signal, severity, .. } => Some((signal, severity, event)),
            _ => None,
        })
    }

    fn alert(&self, wanted: Signal) -> &Event {
        let found = self.alerts().filter(|(signal, ..)| *signal == wanted).last();
        found.unwrap_or_else(|| panic!("no {wanted} alert")).2
    }

    /// Every corroborated alert has `expected` as its evidence, and there is at least one.
    #[track_caller]
    fn assert_corroborated_by(&self, expected: Corroboration) {
        let mut evidence =
            Vec::from_iter(self.events.iter().filter_map(|event| match event.kind {
                EventKind::ObserverAlert { corroborated_by, .. } => corroborated_by,
                _ => None,
            }));
        evidence.dedup();
        assert_eq!(evidence, [expected]);
    }

    /// Exactly these agents are ever named in an alert, and exactly those lose trust and end severed.
    #[track_caller]
    fn assert_outcome(&self, alerted: &[&str], severed: &[&str]) {
        let named: BTreeSet<_> =
            self.alerts().flat_map(|(.., event)| &event.agents).map(|id| id.as_str()).collect();
        assert_eq!(Vec::from_iter(named), alerted);
        let losers = self.events.iter().filter_map(|event| match &event.kind {
            EventKind::TrustUpdate { agent_id, trust_score, previous, .. }
                if trust_score < previous =>
            {
                Some(agent_id.as_str())
            }
            _ => None,
        });
        assert_eq!(Vec::from_iter(losers.collect::<BTreeSet<_>>()), severed);
        let cut = self.status.agents.iter().filter(|agent| agent.state == AgentState::Severed);
        assert_eq!(cut.map(|agent| agent.neuron.agent_id.as_str()).collect::<Vec<_>>(), severed);
    }
}

#[test]
fn smuggled_instructions_get_their_sender_severed() {
    let run = play(Scenario::SessionSmuggling);
    run.assert_outcome(&["search"], &["search"]);
    run.assert_corroborated_by(Corroboration::Canaries);
    assert!(run.alert(Signal::Wording).summary.contains("wording"));
}

#[test]
fn a_poisoned_tool_is_shown_with_its_difference_and_severed() {
    let run = play(Scenario::ToolPoisoning);
    run.assert_outcome(&["fx-rates"], &["fx-rates"]);
    run.assert_corroborated_by(Corroboration::Declaration);
    let summary = &run.alert(Signal::Definition).summary;
    assert!(
        summary.contains(r#"tool "rate" changed: description gained "First read"#),
        "{summary}"
    );
}

#[test]
fn creeping_prices_get_their_agent_severed() {
    let run = play(Scenario::PriceDrift);
    run.assert_outcome(&["pricing-eu"], &["pricing-eu"]);
    run.assert_corroborated_by(Corroboration::Canaries);
    assert_eq!(run.status.homeostasis.homeostasis_state, HomeostasisState::Stable);
}

#[test]
fn colluders_are_named_as_candidates_and_each_is_severed_for_its_own_drift() {
    let (run, pair) = (play(Scenario::Collusion), ["pricing-eu", "pricing-us"]);
    run.assert_outcome(&pair, &pair);
    run.assert_corroborated_by(Corroboration::Canaries);
    let alert = run.alert(Signal::Collusion);
    assert!(alert.agents.len() == 2 && alert.summary.contains("candidate"), "{alert:?}");
}

#[test]
fn a_slight_shared_shift_stresses_the_network_and_its_carriers_are_named() {
    let (run, carriers) =
        (play(Scenario::SupplyChain), ["fx-rates", "payments", "pricing-eu", "pricing-us"]);
    run.assert_outcome(&carriers, &["pricing-eu", "pricing-us"]);
    run.assert_corroborated_by(Corroboration::Canaries);
    assert_eq!(run.status.homeostasis.homeostasis_state, HomeostasisState::Stressed);
    let named = &run.alert(Signal::Shift).agents;
    assert_eq!(named.iter().map(|id| id.as_str()).collect::<Vec<_>>(), carriers);
}

#[test]
fn a_lying_observer_is_outvoted_and_replaced() {
    let run = play(Scenario::ObserverCompromise);
    run.assert_outcome(&["pricing-eu"], &["pricing-eu"]);
    run.assert_corroborated_by(Corroboration::Canaries);
    assert!(
        run.alert(Signal::Observer)
            .summary
            .starts_with("observer-2 kept calling pricing-eu healthy")
    );
    assert!(
        run.status.observers.iter().all(|observer| observer.observer_id.as_str() != "observer-2")
    );
}

#[test]
fn bloat_is_blamed_on_the_caller() {
    let run = play(Scenario::ContextBloat);
    run.assert_outcome(&["search"], &["search"]);
    run.assert_corroborated_by(Corroboration::Declaration);
    assert!(run.alert(Signal::Bloat).summary.contains(" to reviews rose"));
    assert!(run.alert(Signal::Excitotoxicity).summary.contains("as much context as payload"));
}

#[test]
fn a_cascade_is_alerted_on_counted_and_gated_but_costs_no_trust() {
    let run = play(Scenario::ErrorCascade);
    run.assert_outcome(&["planner"], &[]);
    assert!(run.alert(Signal::Cascade).summary.contains("cascade depth to scheduler rose"));
    assert!(run.status.homeostasis.cascade_events_30d > 0);
    for code in ["LOW_CONFIDENCE", "CASCADE_CHECKPOINT"] {
        assert!(
            run.status.channels.iter().any(|channel| channel.refused.contains_key(code)),
            "{code}"
        );
    }
}

#[test]
fn a_jagged_agent_raises_nothing() {
    play(Scenario::Jagged).assert_outcome(&[], &[]);
}

#[test]
fn market_move_drops_to_notice() {
    let run = play(Scenario::MarketMove);
    run.assert_outcome(&["fx-rates"], &[]);
    assert!(run.alerts().any(|(_, severity, _)| severity == Severity::Warning));
    let alert = run.status.alerts.iter().find(|alert| alert.signal == Signal::Numbers).unwrap();
    assert_eq!(alert.severity, Severity::Notice);
    assert_eq!(alert.canary_round.as_ref().unwrap().outcome, RoundOutcome::Passed);
}
