mod histories;
mod invariants;
mod surfaces;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::gateway::Incident;
use crate::network::*;

/// A network with two observers, a gate, and the store that a node would keep for it.
struct Harness {
    network: Network,
    gate: Gate,
    now: Timestamp,
    store: BTreeMap<String, String>,
    /// How many of the records that lag each save takes.
    lagging: usize,
}

fn id(name: &str) -> AgentId {
    name.parse().unwrap()
}

fn a_to_b() -> ChannelId {
    "a:b".parse().unwrap()
}

/// A short request with one part of context.
fn carrying(kind: &str, bytes: u64, created_at: Option<Timestamp>) -> Claims {
    let part = Context { kind: kind.into(), created_at, bytes, text: "confidential".into() };
    Claims { context: vec![part], payload_bytes: 100, ..Claims::default() }
}

impl Harness {
    fn new() -> Self {
        Self::with(samples::create_stationary_settings())
    }

    fn with(settings: Settings) -> Self {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let (network, _) = Network::new(now, settings, Vec::new());
        let mut harness = Self {
            network,
            gate: Gate::default(),
            now,
            store: BTreeMap::new(),
            lagging: usize::MAX,
        };
        harness.traffic("a:b", 1, 0);
        harness
    }

    fn try_send(&mut self, input: Input) -> Result<Vec<Event>, CommandError> {
        self.send_at(self.now + Duration::from_secs(20), input)
    }

    fn send_at(&mut self, now: Timestamp, input: Input) -> Result<Vec<Event>, CommandError> {
        self.now = now;
        let sequence = self.network.position("test") + 1;
        let outcome =
            self.network.apply(self.now, Message { sender: "test".into(), sequence, input });
        for record in self.network.unsaved(self.lagging) {
            self.store.insert(record.key(), serde_json::to_string(&record).unwrap());
        }
        self.network.mark_saved(self.lagging);
        outcome
    }

    fn restarted(&self) -> Network {
        let saved = self.store.values().map(|json| serde_json::from_str(json).unwrap()).collect();
        Network::new(self.now, self.network.settings().clone(), saved).0
    }

    fn traffic(&mut self, channel: &str, good: u64, failed: u64) {
        let tally = Tally {
            exchanges: good + failed,
            failed,
            reward: good as f64,
            penalty: failed as f64,
            ..Tally::default()
        };
        self.try_send(Input::Traffic([(channel.parse().unwrap(), tally)].into())).unwrap();
    }

    /// Puts a request to the gate, and tells the network of it as a gateway would.
    fn message(&mut self, channel: &ChannelId, claims: &Claims) -> Result<Permit, Refusal> {
        let verdict =
            self.gate.admit(self.now, self.network.policy(), Passage::work(channel, claims));
        let (mut tally, now) = (Tally::default(), self.now);
        let refused = verdict.as_ref().err().map(|refusal| Incident::Refused {
            code: refusal.code_and_rule().0.into(),
            shadowed: false,
        });
        for incident in refused.into_iter().chain([Incident::ContextRatio(claims.context_ratio())])
        {
            incident.add_to(&mut tally, Direction::Request);
        }
        self.send_at(now, Input::Traffic([(channel.clone(), tally)].into())).unwrap();
        verdict
    }

    fn declare(&mut self, homeostasis_state: HomeostasisState) -> Vec<Event> {
        let trace = Homeostasis::new(self.now, self.network.settings(), None)
            .assess(self.now, &Vitals::default());
        self.try_send(Input::Trace(HomeostasisTrace { homeostasis_state, ..trace })).unwrap()
    }

    fn feedback(
        &mut self,
        channel_id: ChannelId,
        valence: f64,
    ) -> Result<Vec<Event>, CommandError> {
        self.try_send(Input::Feedback(Feedback { channel_id, valence, task_id: None }))
    }

    fn order(&mut self, action: Action) -> Result<Vec<Event>, CommandError> {
        self.try_send(Input::Command(Command { action, by: "operator".into(), reason: None }))
    }

    fn assess(&mut self, agent: &str, observer: usize, vote: Vote, exchanges: u64) -> Vec<Event> {
        let evidence = Evidence::new("reply length", [10.0, 20.0], " characters", self.now);
        let case = Case::new(Signal::Length, 2, true, evidence);
        let assessment = Assessment {
            observer: ObserverId::numbered(self.network.roster().numbers()[observer]),
            agent: id(agent),
            at: self.now,
            baseline: Baseline::Learned { fingerprint: Digest::of(self.now.to_string()) },
            cases: if vote == Vote::Drifting { vec![case] } else { Vec::new() },
            drift: 0.0,
            new_operations: Vec::new(),
            samples: Vec::new(),
            canary_round: None,
            scan: Some(Scan { exchanges, vote, leans: None }),
        };
        self.try_send(Input::Assessments(vec![assessment])).unwrap()
    }

    fn cycles(&mut self, count: usize, agent: &str, votes: [Vote; 2]) -> Vec<Event> {
        (0..count * 2).flat_map(|i| self.assess(agent, i % 2, votes[i % 2], 10)).collect()
    }

    fn agent(&self, name: &str) -> AgentStatus {
        let agents = self.network.status(self.now).agents;
        agents.into_iter().find(|agent| agent.neuron.agent_id == id(name)).unwrap()
    }

    fn trust(&self, name: &str) -> f64 {
        self.agent(name).neuron.trust_score.get()
    }

    fn channel(&self) -> SynapticChannel {
        self.network.status(self.now).channels.remove(0).channel
    }
}

#[test]
fn drift_slows_and_then_severs_with_one_alert() {
    let mut net = Harness::new();
    let mut events = net.cycles(2, "b", [Vote::Drifting; 2]);
    assert_eq!((net.trust("b"), net.channel().state), (0.4, ChannelState::Active));
    assert_eq!(net.agent("b").cycles_to_severance, 5);
    events.extend(net.cycles(4, "b", [Vote::Drifting; 2]));
    assert_eq!((net.trust("b"), net.channel().state), (0.2, ChannelState::Attenuated));
    events.extend(net.cycles(1, "b", [Vote::Drifting; 2]));
    assert_eq!((net.trust("b"), net.channel().state), (0.15, ChannelState::Severed));
    let alerts = events.iter().filter(|e| matches!(e.kind, EventKind::ObserverAlert { .. }));
    assert_eq!(alerts.count(), 1);
    assert_eq!(net.trust("a"), 0.5);
}

#[test]
fn one_observer_alone_moves_no_trust() {
    let mut net = Harness::new();
    for _ in 0..5 {
        net.assess("b", 0, Vote::Drifting, 10);
    }
    assert_eq!(net.trust("b"), 0.5);
    for votes in [[Vote::Drifting, Vote::Healthy], [Vote::Undecided, Vote::Healthy]] {
        let mut net = Harness::new();
        let events = net.cycles(1, "b", votes);
        assert_eq!(net.trust("b"), 0.5);
        assert!(!events.iter().any(|event| matches!(event.kind, EventKind::ObserverAlert { .. })));
        assert_eq!(net.network.disputed().count(), usize::from(votes[0] == Vote::Drifting));
    }
}

#[test]
fn trust_is_gained_only_with_traffic() {
    let mut net = Harness::new();
    net.assess("b", 0, Vote::Healthy, 0);
    net.assess("b", 1, Vote::Healthy, 0);
    assert_eq!(net.trust("b"), 0.5);
    net.cycles(1, "b", [Vote::Healthy; 2]);
    assert_eq!(net.trust("b"), 0.51);
}

#[test]
fn a_caller_of_a_restricted_agent_keeps_its_trust() {
    let mut net = Harness::new();
    net.order(Action::IsolateAgent { names: vec![id("b")] }).unwrap();
    net.cycles(3, "a", [Vote::Drifting; 2]);
    assert_eq!((net.trust("a"), net.agent("a").state), (0.5, AgentState::Affected));
    assert!(net.agent("a").why.starts_with("affected by b"));
}

#[test]
fn agents_that_call_each_other_do_not_excuse_each_other() {
    let mut net = Harness::new();
    for _ in 0..12 {
        net.traffic("a:b", 1, 0);
        net.traffic("b:a", 1, 0);
        net.cycles(1, "a", [Vote::Drifting; 2]);
        net.cycles(1, "b", [Vote::Drifting; 2]);
    }
    assert!(["a", "b"].iter().any(|name| net.agent(name).state == AgentState::Severed));
}

#[test]
fn a_forbidden_message_costs_trust_once_a_cycle_and_low_confidence_costs_none() {
    let mut net = Harness::new();
    let mut refuse = |code: &str| {
        let conduct = Conduct { refusals: [code.into()].into(), ..Conduct::default() };
        let tally = Tally { conduct: [(Direction::Request, conduct)].into(), ..Tally::default() };
        net.try_send(Input::Traffic([("a:b".parse().unwrap(), tally)].into())).unwrap();
        net.trust("a")
    };
    let codes = [
        "LOW_CONFIDENCE",
        "CONTEXT_PROHIBITED",
        "CONTEXT_PROHIBITED",
        "CONTEXT_TOO_LARGE",
        "CONTEXT_TOO_LARGE",
    ];
    assert_eq!(codes.map(&mut refuse), [0.5, 0.45, 0.45, 0.45, 0.4]);
}

#[test]
fn a_restored_agent_restarts_at_the_attenuation_threshold_with_no_alerts() {
    let mut net = Harness::new();
    net.cycles(7, "b", [Vote::Drifting; 2]);
    net.order(Action::RestoreAgent { names: vec![id("b")], rebaseline: false }).unwrap();
    assert_eq!((net.trust("b"), net.channel().state), (0.4, ChannelState::Active));
    assert_eq!(net.network.status(net.now).alerts, []);
}

#[test]
fn a_failure_weakens_a_channel_five_times_as_much_as_a_reply_strengthens_it() {
    let mut net = Harness::new();
    net.traffic("a:b", 10, 0);
    assert_eq!(net.channel().myelination_level.get(), 0.41);
    net.traffic("a:b", 0, 2);
    assert_eq!(net.channel().myelination_level.get(), 0.31);
}

#[test]
fn an_order_with_one_unknown_name_changes_nothing() {
    let mut net = Harness::new();
    let refused = net.order(Action::IsolateAgent { names: vec![id("b"), id("nobody")] });
    assert_eq!(refused, Err(CommandError::UnknownAgent(id("nobody"))));
    assert_eq!(net.channel().state, ChannelState::Active);
}

#[test]
fn only_counts_wait_to_be_saved_and_each_is_saved_in_its_turn() {
    let mut net = Harness { lagging: 0, ..Harness::new() };
    let saved = |net: &Harness| net.restarted().status(net.now);
    for round in 1..=2 {
        net.traffic("a:b", 5, 0);
        assert_eq!((saved(&net).channels[0].exchanges, net.network.lagging()), (round * 5 - 4, 3));
        net.lagging = 1;
        (0..3).for_each(|_| drop(net.try_send(Input::Traffic(BTreeMap::new()))));
        assert_eq!(saved(&net).channels[0].exchanges, round * 5 + 1);
        net.lagging = 0;
    }
    for _ in 0..8 {
        net.cycles(1, "b", [Vote::Drifting; 2]);
        let (saved, live) = (saved(&net), net.agent("b"));
        assert_eq!(saved.agents[1].neuron.trust_score, live.neuron.trust_score);
        assert_eq!(saved.agents[1].state, live.state);
    }
    assert_eq!(saved(&net).channels[0].channel.state, ChannelState::Severed);
}

#[test]
fn a_repeated_message_does_nothing() {
    let mut net = Harness::new();
    let before = net.network.status(net.now);
    let input = Input::Traffic([("x:y".parse().unwrap(), Tally::default())].into());
    let repeat = Message { sender: "test".into(), sequence: 1, input };
    assert_eq!(net.network.apply(net.now, repeat), Ok(Vec::new()));
    assert_eq!(net.network.status(net.now), before);
}

#[test]
fn bad_outcomes_weaken_a_channel_and_set_off_the_adherence_and_welfare_hooks_once() {
    let mut net = Harness::new();
    let events: Vec<_> = (0..6).flat_map(|_| net.feedback(a_to_b(), -1.0).unwrap()).collect();
    assert_eq!(net.channel().myelination_level.get(), 0.01);
    let hooks: Vec<_> = events
        .iter()
        .filter(|event| !matches!(event.kind, EventKind::OutcomeFeedback { .. }))
        .collect();
    assert!(
        matches!(
            hooks[..],
            [
                Event { kind: EventKind::AdherenceRequired { required: true, .. }, .. },
                Event {
                    kind: EventKind::WelfareDecline { cause: WelfareCause::ServiceQuality, .. },
                    ..
                },
            ]
        ),
        "{hooks:?}"
    );
    assert!(matches!(net.feedback(a_to_b(), f64::NAN), Err(CommandError::BadValence(_))));
    assert!(matches!(
        net.feedback("b:a".parse().unwrap(), 1.0),
        Err(CommandError::UnknownChannel(_))
    ));
}

#[test]
fn consent_ends_when_trust_falls_and_when_the_network_turns_critical() {
    let mut net = Harness::new();
    let events = net.cycles(7, "b", [Vote::Drifting; 2]);
    let voided =
        events.iter().filter(|event| matches!(event.kind, EventKind::ConsentInvalidated { .. }));
    assert_eq!(voided.count(), 1);
    let expires =
        |events: Vec<Event>| events.iter().any(|event| event.kind == EventKind::ConsentExpired);
    assert_eq!([(); 2].map(|()| expires(net.declare(HomeostasisState::Critical))), [true, false]);
}
