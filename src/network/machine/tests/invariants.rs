//! NERVE's invariants, one by one, each at its boundary.

use super::*;

impl Harness {
    fn verdict(&self, rule: &str) -> RuleVerdict {
        self.network
            .audit(self.now, false)
            .into_iter()
            .find(|found| found.rule == rule)
            .unwrap()
            .verdict
    }

    fn code(&mut self, claims: &Claims) -> &'static str {
        self.message(&a_to_b(), claims)
            .map_or_else(|refusal| refusal.code_and_rule().0, |_| "passed")
    }

    fn wait(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
    }
}

fn confident(confidence: f64) -> Claims {
    Claims { confidence: Some(confidence), ..Claims::default() }
}

#[test]
fn n1_dual_coverage() {
    let mut net = Harness::new();
    let observers = net.network.status(net.now).observers;
    assert_eq!(observers.iter().filter(|one| one.assigned_agents.contains(&id("b"))).count(), 2);
    net.assess("b", 0, Vote::Healthy, 10);
    assert_eq!(net.verdict("N-1"), RuleVerdict::Holds);
    net.wait(600_000);
    assert_eq!(net.verdict("N-1"), RuleVerdict::Broken);
}

#[test]
fn n2_observer_independence_is_never_claimed_by_one_process() {
    assert_eq!(Harness::new().verdict("N-2"), RuleVerdict::DeclaredOnly);
}

#[test]
fn n3_asymmetric_trust() {
    let mut net = Harness::new();
    net.cycles(1, "b", [Vote::Drifting; 2]);
    net.cycles(4, "b", [Vote::Healthy; 2]);
    assert_eq!((net.trust("b"), net.verdict("N-3")), (0.49, RuleVerdict::Holds));
    net.network.settings.trust.decay_rate = net.network.settings.trust.reinforcement_rate;
    assert_eq!(net.verdict("N-3"), RuleVerdict::Broken);
}

#[test]
fn n4_severance_finality() {
    let mut net = Harness::new();
    net.cycles(7, "b", [Vote::Drifting; 2]);
    net.cycles(50, "b", [Vote::Healthy; 2]);
    net.network = net.restarted();
    for channel in ["a:b", "b:a", "stranger:b", "b:stranger"] {
        let refused = net.message(&channel.parse().unwrap(), &Claims::default());
        assert!(matches!(refused, Err(Refusal::Severed(_))), "{channel}");
    }
    assert_eq!(net.verdict("N-4"), RuleVerdict::Holds);
    let reported = Tally { advisory: true, exchanges: 1, ..Tally::default() };
    net.try_send(Input::Traffic([(a_to_b(), reported)].into())).unwrap();
    assert_eq!(net.verdict("N-4"), RuleVerdict::Broken);
}

#[test]
fn n5_quarantine_freeze() {
    let mut net = Harness::new();
    net.order(Action::QuarantineChannel { channel_id: a_to_b() }).unwrap();
    net.traffic("a:b", 10, 0);
    net.feedback(a_to_b(), 1.0).unwrap();
    assert_eq!(net.channel().myelination_level.get(), 0.31);
    net.feedback(a_to_b(), -1.0).unwrap();
    net.order(Action::RestoreChannel { channel_id: a_to_b() }).unwrap();
    net.traffic("a:b", 1, 0);
    assert_eq!(net.channel().myelination_level.get(), 0.27);
}

#[test]
fn n6_consensus_evaluation() {
    let mut net = Harness::new();
    net.assess("b", 0, Vote::Drifting, 10);
    assert_eq!(net.trust("b"), 0.5);
    net.assess("b", 1, Vote::Drifting, 10);
    assert_eq!((net.trust("b"), net.verdict("N-6")), (0.45, RuleVerdict::Holds));
}

#[test]
fn n7_fingerprint_privacy() {
    assert!(!crate::detect::Sketcher::new(&[7; 16]).leaks());
    let net = Harness::new();
    let verdicts = [false, true].map(|leaks| net.network.audit(net.now, leaks).remove(6).verdict);
    assert_eq!(verdicts, [RuleVerdict::Holds, RuleVerdict::Broken]);
}

#[test]
fn n8_homeostasis_isolation_is_never_claimed_by_one_process() {
    assert_eq!(Harness::new().verdict("N-8"), RuleVerdict::DeclaredOnly);
}

#[test]
fn n9_critical_restriction() {
    let (mut net, history) = (Harness::new(), carrying("history", 1, None));
    assert_eq!(net.code(&history), "passed");
    net.declare(HomeostasisState::Critical);
    assert_eq!(
        [net.code(&history), net.code(&Claims::default())],
        ["CONTEXT_PROHIBITED", "passed"]
    );
    assert!(net.message(&"new:other".parse().unwrap(), &history).is_err());
    let channel = net.channel();
    assert_eq!(
        (channel.state, channel.rules.permeability_policy.memory_access_scope),
        (ChannelState::Attenuated, MemoryScope::None)
    );
    assert_eq!(net.trust("a"), 0.5, "nerve's own tightening is nobody's fault");
}

#[test]
fn n10_pruning_liveness() {
    let mut net = Harness::new();
    net.cycles(6, "b", [Vote::Drifting; 2]);
    assert_eq!((net.trust("b"), net.code(&Claims::default())), (0.2, "passed"));
    net.cycles(1, "b", [Vote::Drifting; 2]);
    assert_eq!((net.trust("b"), net.code(&Claims::default())), (0.15, "CHANNEL_SEVERED"));
}

#[test]
fn n11_context_expiry() {
    let mut net = Harness::new();
    let mut claims = carrying("history", 10, Some(net.now));
    net.wait(3_600_000);
    assert_eq!(net.message(&a_to_b(), &claims).unwrap().clearance, None);
    net.wait(1);
    let permit = net.message(&a_to_b(), &claims).unwrap();
    assert!(claims.context[0].is_older_than(permit.clearance.unwrap().stale_before));
    claims.payload_bytes = 0;
    assert_eq!(net.code(&claims), "CONTEXT_EXPIRED");
}

#[test]
fn n12_provenance_compression() {
    let mut net = Harness::new();
    let kept = [3, 4].map(|hops| {
        let permit = net.message(&a_to_b(), &Claims { hops, ..Claims::default() }).unwrap();
        permit.clearance.map(|order| order.max_hops)
    });
    assert_eq!(kept, [None, Some(3)]);
}

#[test]
fn n13_excitotoxicity_bound() {
    let mut net = Harness::new();
    let signals = [500, 501].map(|bytes| {
        assert_eq!(net.code(&carrying("history", bytes, None)), "passed");
        net.network.status(net.now).alerts.first().map(|alert| alert.signal)
    });
    assert_eq!(signals, [None, Some(Signal::Excitotoxicity)]);
}

#[test]
fn n14_inhibitory_gating() {
    let mut net = Harness::new();
    assert_eq!([0.7, 0.69].map(|level| net.code(&confident(level))), ["passed", "LOW_CONFIDENCE"]);
}

#[test]
fn n15_refractory_enforcement() {
    let mut net = Harness::new();
    net.code(&confident(0.1));
    net.wait(1999);
    assert_eq!(
        [confident(1.0), Claims::default()].map(|claims| net.code(&claims)),
        ["REFRACTORY"; 2]
    );
    net.wait(1);
    assert_eq!(net.code(&confident(1.0)), "passed");
}
