//! Whether N-1 to N-18 hold now. Rules about state are read from the state. Rules about messages
//! are tried: a message that breaks each is put to a fresh gate under the live policy.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Network;
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::definitions::first_few;
use crate::network::{
    AgentId, ChannelId, ChannelState, Claims, Context, Gate, HomeostasisState, ObserverId, Passage,
    Permit, Policy, Refusal, Signal, Timestamp, display_as_serde,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub rule: String,
    pub name: String,
    pub verdict: RuleVerdict,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RuleVerdict {
    #[serde(rename = "holds")]
    Holds,
    /// Nothing is known against it, but nothing makes it hold either.
    #[serde(rename = "declared only")]
    DeclaredOnly,
    #[serde(rename = "broken")]
    Broken,
}

display_as_serde!(RuleVerdict);

pub(super) type Outcome = (RuleVerdict, String);

impl Network {
    /// `sketches_leak` is whether a word put through the live sketcher could be found again.
    pub fn audit(&self, now: Timestamp, sketches_leak: bool) -> Vec<Finding> {
        let rates = self.settings.trust;
        let asymmetry = format!(
            "trust falls by {} and rises by {}",
            rates.decay_rate, rates.reinforcement_rate
        );
        let outcomes = [
            (
                "Dual coverage",
                self.each_agent("has two observers", |agent| self.is_covered(now, agent)),
            ),
            ("Observer independence", self.independence()),
            ("Asymmetric trust", (verdict(rates.decay_rate > rates.reinforcement_rate), asymmetry)),
            ("Severance finality", self.severance(now)),
            ("Quarantine freeze", self.freeze()),
            (
                "Consensus evaluation",
                self.each_agent("has had every observer's vote", |agent| {
                    !agent.inquiry.deadlocked && !agent.inquiry.is_overdue(now, &self.settings)
                }),
            ),
            ("Fingerprint privacy", privacy(sketches_leak)),
            ("Homeostasis isolation", self.isolation()),
            ("Critical restriction", self.critical_restriction(now)),
            ("Pruning liveness", self.pruning()),
            ("Context expiry", self.context_expiry(now)),
            ("Provenance compression", self.provenance(now)),
            (
                "Excitotoxicity bound",
                self.each_agent("is under an alert if it has just flooded a channel", |agent| {
                    agent.flooded_at.is_none_or(|at| now - at > self.settings.cycle)
                        || self
                            .firing
                            .contains_key(&(Some(agent.id.clone()), Signal::Excitotoxicity))
                }),
            ),
            ("Inhibitory gating", self.gating(now)),
            ("Refractory enforcement", self.refractory(now)),
        ];
        let finding = |(number, (name, (verdict, detail))): (u32, (&str, Outcome))| Finding {
            rule: format!("N-{number}"),
            name: name.into(),
            verdict,
            detail,
        };
        (1..).zip(outcomes.into_iter().chain(self.audit_surfaces(now))).map(finding).collect()
    }

    /// Observers report only on traffic, so an agent that one has assessed needs a second in time.
    fn is_covered(&self, now: Timestamp, agent: &Agent) -> bool {
        // While no controller leads, a seat stays with an observer that has gone.
        let is_lost =
            |id: &ObserverId| self.processes.iter().any(|own| own.id == *id && own.is_lost);
        if self.observers_of(&agent.id).iter().any(|id| id.is_vacant() || is_lost(id)) {
            return false;
        }
        let reports =
            self.observers_of(&agent.id).iter().filter_map(|id| agent.assessments.get(id));
        match reports.collect::<Vec<_>>()[..] {
            [only] => now - only.at < self.settings.idle_cycle(),
            _ => true,
        }
    }

    pub(super) fn each_agent(&self, claim: &str, holds: impl Fn(&Agent) -> bool) -> Outcome {
        let failing = self.agents.values().filter(|agent| !holds(agent));
        outcome(format!("each agent {claim}"), failing.map(|agent| agent.id.to_string()))
    }

    fn severance(&self, now: Timestamp) -> Outcome {
        let is_recent =
            |at: Option<Timestamp>| at.is_some_and(|at| now - at <= self.settings.idle_cycle());
        let leaks = |channel: &&Channel| {
            let is_open = Gate::pass(&self.policy, &channel.id).is_ok();
            channel.state == ChannelState::Severed
                && (is_recent(channel.ingested_at) || (is_open && is_recent(channel.used_at)))
        };
        let failing = self.channels.values().filter(leaks).map(|channel| {
            let reason = if is_recent(channel.ingested_at) { "advisory" } else { "shadow mode" };
            format!("{} ({reason})", channel.id)
        });
        outcome("no severed channel carries messages".into(), failing)
    }

    fn freeze(&self) -> Outcome {
        let failing = self
            .channels
            .values()
            .filter(|c| c.frozen_at.is_some_and(|level| c.myelination > level));
        outcome(
            "no channel has grown stronger while blocked".into(),
            failing.map(|c| c.id.to_string()),
        )
    }

    fn pruning(&self) -> Outcome {
        let limit = self.settings.trust.pruning_threshold;
        self.each_agent(&format!("below trust {limit} is severed"), |agent| {
            let outward = ChannelId { source: agent.id.clone(), target: agent.id.clone() };
            agent.trust >= limit
                || agent.id.is_anonymous()
                || self.policy.state(&outward) == ChannelState::Severed
        })
    }

    fn critical_restriction(&self, now: Timestamp) -> Outcome {
        let critical = Policy { health: HomeostasisState::Critical, ..Policy::clone(&self.policy) };
        let is_live = self.get_enforced_health() != HomeostasisState::Critical
            || self.policy.health == HomeostasisState::Critical;
        self.each_channel("carries only task data when the network is critical", |id| {
            let refused = Trial::new(&critical, id).refusal(now, &carrying("history", None));
            is_live && matches!(refused, Some(Refusal::ContextType(_)))
        })
    }

    fn context_expiry(&self, now: Timestamp) -> Outcome {
        self.each_channel("drops stale context", |id| {
            let age = self.policy.rules(id).glymphatic_policy.max_context_age_seconds.get();
            let claims =
                carrying("history", Some(now - Duration::from_secs(age.saturating_add(1))));
            Trial::new(&self.policy, id).ask(now, &claims).map_or(true, |permit| {
                permit
                    .clearance
                    .is_some_and(|order| claims.context[0].is_older_than(order.stale_before))
            })
        })
    }

    fn provenance(&self, now: Timestamp) -> Outcome {
        self.each_channel("folds a long provenance", |id| {
            let limit = self.policy.rules(id).glymphatic_policy.max_provenance_depth.get();
            let claims = Claims { hops: limit.saturating_add(1), ..Claims::default() };
            let asked = Trial::new(&self.policy, id).ask(now, &claims);
            asked.map_or(true, |permit| {
                permit.clearance.is_some_and(|order| order.max_hops == limit)
            })
        })
    }

    fn gating(&self, now: Timestamp) -> Outcome {
        self.each_channel("refuses a confidence below its threshold", |id| {
            let refused = Trial::new(&self.policy, id).refusal(now, &doubtful());
            matches!(refused, Some(Refusal::LowConfidence { .. }))
        })
    }

    fn refractory(&self, now: Timestamp) -> Outcome {
        self.each_channel("makes a refused sender wait out its cooldown", |id| {
            let mut trial = Trial::new(&self.policy, id);
            trial.refusal(now, &doubtful());
            self.policy.rules(id).refractory_ms == 0
                || matches!(
                    trial.refusal(now, &Claims::default()),
                    Some(Refusal::Refractory { .. })
                )
        })
    }

    /// Tries every open channel, and one that has never been used.
    fn each_channel(&self, claim: &str, holds: impl Fn(&ChannelId) -> bool) -> Outcome {
        let stranger: AgentId = "new".parse().expect("a short name is valid");
        let unused = ChannelId { source: stranger.clone(), target: stranger };
        let open =
            || self.channels.keys().chain([&unused]).filter(|id| !self.policy.state(id).blocks());
        let is_advisory =
            |id: &ChannelId| self.channels.get(id).is_some_and(|channel| channel.advisory);
        let loose = open().filter(|id| is_advisory(id) || !self.policy.enforces_rules(id)).count();
        let failing = open().filter(|id| !holds(id)).map(|id| match *id == unused {
            true => "any new channel".into(),
            false => id.to_string(),
        });
        match outcome(format!("each channel {claim}"), failing) {
            (RuleVerdict::Holds, _) if loose > 0 => {
                let detail =
                    format!("a channel {claim}, but not in shadow mode or if it is advisory");
                (RuleVerdict::DeclaredOnly, detail)
            }
            outcome => outcome,
        }
    }
}

/// A gate of its own, so that no real sender is made to cool down.
struct Trial<'a> {
    gate: Gate,
    policy: &'a Policy,
    channel: &'a ChannelId,
}

impl<'a> Trial<'a> {
    fn new(policy: &'a Policy, channel: &'a ChannelId) -> Self {
        Self { gate: Gate::default(), policy, channel }
    }

    fn ask(&mut self, now: Timestamp, claims: &Claims) -> Result<Permit, Refusal> {
        self.gate.admit(now, self.policy, Passage::work(self.channel, claims))
    }

    /// In either mode.
    fn refusal(&mut self, now: Timestamp, claims: &Claims) -> Option<Refusal> {
        self.ask(now, claims).map_or_else(Some, |permit| permit.shadowed().cloned())
    }
}

fn carrying(kind: &str, created_at: Option<Timestamp>) -> Claims {
    let part = Context { kind: kind.into(), created_at, bytes: 1, text: String::new() };
    Claims { context: vec![part], payload_bytes: 1, ..Claims::default() }
}

/// Below any threshold that can be set.
fn doubtful() -> Claims {
    Claims { confidence: Some(-f64::MIN_POSITIVE), ..Claims::default() }
}

fn privacy(sketches_leak: bool) -> Outcome {
    let found = if sketches_leak { "is" } else { "is not" };
    (
        verdict(!sketches_leak),
        format!("the text of a trial exchange {found} in what the observers get"),
    )
}

fn verdict(holds: bool) -> RuleVerdict {
    if holds { RuleVerdict::Holds } else { RuleVerdict::Broken }
}

fn outcome(claim: String, failing: impl Iterator<Item = String>) -> Outcome {
    match failing.collect::<Vec<_>>() {
        failing if failing.is_empty() => (RuleVerdict::Holds, claim),
        failing => {
            let names = first_few(failing.len(), failing.into_iter(), ", ");
            (RuleVerdict::Broken, format!("it should be that {claim}; see {names}"))
        }
    }
}
