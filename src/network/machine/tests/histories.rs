//! The invariants after every step of random histories. The expected values are worked out here,
//! from the paper's defaults, and not asked of the code under test.

use std::collections::{BTreeSet, HashMap};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&str; 4] = ["a", "b", "c", "anonymous"];

#[derive(Clone, Debug)]
enum Step {
    Traffic(ChannelId, u64, u64),
    Cycles(usize, &'static str, [Vote; 2]),
    LoneVote(&'static str, usize, Vote),
    Order(Action),
    Feedback(ChannelId, f64),
    Health(HomeostasisState),
    /// Each after a pause in milliseconds.
    Messages(ChannelId, Vec<(u64, Sent)>),
}

#[derive(Clone, Debug)]
struct Sent {
    confidence: Option<f64>,
    hops: usize,
    /// Its type, bytes and age in seconds.
    context: Option<(&'static str, u64, u64)>,
}

fn step() -> impl Strategy<Value = Step> {
    use HomeostasisState::*;
    let name = || select(&NAMES[..]);
    let channel =
        || (name(), name()).prop_map(|(from, to)| ChannelId { source: id(from), target: id(to) });
    let vote = || select(vec![Vote::Healthy, Vote::Undecided, Vote::Drifting, Vote::Drifting]);
    let action =
        (0..6, name(), channel(), any::<bool>()).prop_map(|(kind, name, channel_id, flag)| {
            let names = vec![id(name)];
            match kind {
                0 => Action::IsolateAgent { names },
                1 => Action::RestoreAgent { names, rebaseline: flag },
                2 => Action::Rebaseline { names },
                3 => Action::QuarantineChannel { channel_id },
                4 => Action::SeverChannel { channel_id },
                _ => Action::RestoreChannel { channel_id },
            }
        });
    let context = (select(vec!["history", "history", "system_prompt"]), 1..1000_u64, 0..7200_u64);
    let sent = (prop::option::of(0.6..1.0), 0..7_usize, prop::option::of(context))
        .prop_map(|(confidence, hops, context)| Sent { confidence, hops, context });
    prop_oneof![
        (channel(), 0..20_u64, 0..3_u64).prop_map(|(c, good, bad)| Step::Traffic(c, good, bad)),
        (1..9_usize, name(), [vote(), vote()]).prop_map(|(n, a, votes)| Step::Cycles(n, a, votes)),
        (name(), 0..2_usize, vote())
            .prop_map(|(a, observer, vote)| Step::LoneVote(a, observer, vote)),
        action.prop_map(Step::Order),
        (channel(), -1.0..1.0).prop_map(|(c, valence)| Step::Feedback(c, valence)),
        select(vec![Stable, Stable, Stressed, Critical, Recovery]).prop_map(Step::Health),
        (channel(), prop::collection::vec((0..3000_u64, sent), 1..8))
            .prop_map(|(c, all)| Step::Messages(c, all)),
    ]
}

struct History {
    net: Harness,
    /// The observers that have voted on each agent since a vote last moved its trust.
    voters: HashMap<&'static str, BTreeSet<usize>>,
    cooling_until: HashMap<ChannelId, Timestamp>,
}

impl History {
    fn take(&mut self, step: Step) {
        let before = self.net.network.status(self.net.now);
        match step {
            Step::Traffic(channel, good, failed) => {
                self.net.traffic(&channel.to_string(), good, failed)
            }
            Step::Cycles(count, agent, votes) => {
                (0..count * 2).for_each(|i| self.vote(agent, i % 2, votes[i % 2]))
            }
            Step::LoneVote(agent, observer, vote) => self.vote(agent, observer, vote),
            Step::Order(action) => drop(self.net.order(action)),
            Step::Feedback(channel, valence) => drop(self.net.feedback(channel, valence)),
            Step::Health(state) => drop(self.net.declare(state)),
            Step::Messages(channel, all) => {
                all.into_iter().for_each(|one| self.send(&channel, one))
            }
        }
        let after = self.net.network.status(self.net.now);
        self.check_agents(&before, &after);
        self.check_channels(&before, &after);
        for Finding { rule, verdict, detail, .. } in self.net.network.audit(self.net.now, false) {
            match rule.as_str() {
                "N-2" | "N-8" => assert_eq!(verdict, RuleVerdict::DeclaredOnly),
                // These report an observer that falls silent, as a lone vote makes one seem to.
                "N-1" | "N-6" => {}
                "N-16" | "N-17" | "N-18" => assert_eq!(verdict, RuleVerdict::DeclaredOnly),
                _ => assert_eq!(verdict, RuleVerdict::Holds, "{rule}: {detail}"),
            }
        }
        assert!(self.net.store.values().all(|record| !record.contains("confidential")), "N-7");
        assert_eq!(self.net.restarted().status(self.net.now), after);
    }

    fn vote(&mut self, agent: &'static str, observer: usize, vote: Vote) {
        let voters = self.voters.entry(agent).or_default();
        voters.insert(observer);
        for event in self.net.assess(agent, observer, vote, 10) {
            if let EventKind::TrustUpdate { trust_score, previous, .. } = event.kind {
                let change = trust_score.get() - previous.get();
                assert!(
                    change < 0.011 && !(change < 0.0 && change > -0.049 && trust_score.get() > 0.0),
                    "N-3"
                );
                assert_eq!(std::mem::take(voters).len(), 2, "N-6");
            }
        }
    }

    fn send(&mut self, channel: &ChannelId, (pause, sent): (u64, Sent)) {
        let now = self.net.now + Duration::from_millis(pause);
        self.net.now = now;
        let context = sent
            .context
            .map(|(kind, bytes, age)| carrying(kind, bytes, Some(now - Duration::from_secs(age))));
        let claims =
            Claims { confidence: sent.confidence, hops: sent.hops, ..context.unwrap_or_default() };
        let policy = self.net.network.policy().clone();
        match self.net.message(channel, &claims) {
            Ok(permit) => {
                assert!(!policy.state(channel).blocks(), "N-4");
                assert!(
                    policy.health() != HomeostasisState::Critical || sent.context.is_none(),
                    "N-9"
                );
                let is_dropped = |part: &Context| {
                    permit.clearance.is_some_and(|order| part.is_older_than(order.stale_before))
                };
                assert_eq!(
                    claims.context.iter().any(is_dropped),
                    sent.context.is_some_and(|(.., age)| age > 3600),
                    "N-11"
                );
                assert!(
                    sent.hops <= 3 || permit.clearance.is_some_and(|order| order.max_hops == 3),
                    "N-12"
                );
                assert!(sent.confidence.is_none_or(|level| level >= 0.7), "N-14");
                assert!(self.cooling_until.get(channel).is_none_or(|end| now >= *end), "N-15");
            }
            Err(Refusal::LowConfidence { .. }) => {
                self.cooling_until.insert(channel.clone(), now + Duration::from_secs(2));
            }
            Err(refusal) => {
                assert!(claims != Claims::default() || refusal.is_about_channel(), "{refusal}")
            }
        }
        if sent.context.is_some_and(|(_, bytes, _)| bytes > 500) {
            let alerts = self.net.network.status(now).alerts;
            let is_due = |alert: &Alert| {
                alert.signal == Signal::Excitotoxicity
                    && alert.agent_id.as_ref() == Some(&channel.source)
            };
            assert!(alerts.iter().any(is_due), "N-13");
        }
    }

    fn check_agents(&self, before: &NetworkStatus, after: &NetworkStatus) {
        for agent in &after.agents {
            let neuron = &agent.neuron;
            assert!(agent.envelope.evaluating_observers.len() >= 2, "N-1");
            if neuron.trust_score.get() < 0.2 && !neuron.agent_id.is_anonymous() {
                let is_severed =
                    |channel| self.net.network.policy().state(channel) == ChannelState::Severed;
                assert!(neuron.connected_channels.iter().all(is_severed), "N-10");
            }
            let earlier = before.agents.iter().find(|a| a.neuron.agent_id == neuron.agent_id);
            if let Some(earlier) = earlier.filter(|a| a.neuron.behavioral_fingerprint.is_some()) {
                let same = earlier.neuron.behavioral_fingerprint == neuron.behavioral_fingerprint;
                assert!(same || agent.rebaseline_count > earlier.rebaseline_count, "AN-3");
            }
        }
    }

    fn check_channels(&self, before: &NetworkStatus, after: &NetworkStatus) {
        for ChannelStatus { channel, .. } in &after.channels {
            let refused = Gate::pass(self.net.network.policy(), &channel.channel_id).is_err();
            assert_eq!(refused, channel.state.blocks(), "N-4");
            let earlier =
                before.channels.iter().find(|c| c.channel.channel_id == channel.channel_id);
            if let Some(earlier) = earlier.filter(|c| c.channel.state.blocks()) {
                assert!(channel.myelination_level <= earlier.channel.myelination_level, "N-5");
            }
            let is_critical = after.homeostasis.homeostasis_state == HomeostasisState::Critical;
            assert!(!is_critical || channel.state != ChannelState::Active, "N-9");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_invariants_hold_after_every_step_and_across_restarts(
        steps in prop::collection::vec(step(), 1..50)
    ) {
        let (voters, cooling_until) = Default::default();
        let mut history = History { net: Harness::new(), voters, cooling_until };
        steps.into_iter().for_each(|step| history.take(step));
    }
}
