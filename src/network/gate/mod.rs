//! The machine that lets a message through or refuses it. It needs only the current policy and
//! its own deadlines and counts, so no request waits on anything else.

mod claims;
mod echoes;
pub(super) mod refusal;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

pub use claims::{Claims, Context, Direction, Passage, context_ratio};
pub use echoes::Echo;
use echoes::Echoes;
pub use refusal::Refusal;

use super::policy::{Restriction, Standing};
use super::{
    AgentId, ChannelId, ChannelRules, ChannelState, ClearanceSchedule, Digest, Policy, Recent,
    Timestamp, UncoveredPolicy,
};

/// A slowed channel with no history still gets this many messages a minute.
const MIN_SLOWED_RATE: f64 = 6.0;

/// One per gateway.
#[derive(Debug, Default)]
pub struct Gate {
    /// When each refractory period began, and its length.
    cooldowns: HashMap<(ChannelId, Direction), (Timestamp, Duration)>,
    buckets: HashMap<ChannelId, Bucket>,
    /// Tokens of context since a timed clearance, and when that was.
    timed_loads: HashMap<(ChannelId, Direction), (u64, Timestamp)>,
    task_loads: Recent<(ChannelId, Direction, Digest), u64>,
    echoes: Echoes,
}

/// Proof that the gate was asked. Forwarding takes one.
#[derive(Debug)]
pub struct Permit {
    shadowed: Option<Refusal>,
    pub clearance: Option<Clearance>,
    /// The tokens of context that it brings.
    pub tokens: u64,
}

/// What must be taken out of a message before it goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clearance {
    /// Context from before this time is dropped (N-11).
    pub stale_before: Timestamp,
    /// Hops before the last so many are folded into one entry (N-12).
    pub max_hops: usize,
    /// False in shadow mode, which only reports what it would take out.
    pub enforced: bool,
}

impl Gate {
    /// For what makes no claims and starts no work. Only a blocked channel stops it.
    pub fn pass(policy: &Policy, channel: &ChannelId) -> Result<Permit, Refusal> {
        let mut permit = Permit { shadowed: None, clearance: None, tokens: 0 };
        for restriction in policy.restrictions(channel) {
            let refusal = match restriction.state() {
                ChannelState::Severed => Refusal::Severed(restriction.reason()),
                ChannelState::Quarantined => Refusal::Quarantined(restriction.reason()),
                ChannelState::Active | ChannelState::Attenuated => continue,
            };
            permit.settle(refusal, policy.enforces(channel, restriction))?;
        }
        Ok(permit)
    }

    /// What the callee's policy says of a new task. `region` is asked only if that matters, and a
    /// channel that is blocked anyway is left to say so.
    pub fn uncovered<R: AsRef<str>>(
        now: Timestamp,
        policy: &Policy,
        channel: &ChannelId,
        region: impl FnOnce() -> Option<R>,
    ) -> Option<Refusal> {
        let coverage = policy.coverage(&channel.target)?;
        let refusal = match coverage.policy {
            UncoveredPolicy::Observe => return None,
            UncoveredPolicy::Defer => Refusal::Deferred,
            UncoveredPolicy::Reject => Refusal::Uncovered,
        };
        let passes = Self::pass(policy, channel).is_err()
            || coverage.covers(region().as_ref().map(R::as_ref), now);
        (!passes).then(|| refusal(channel.target.clone()))
    }

    pub fn admit(
        &mut self,
        now: Timestamp,
        policy: &Policy,
        passage: Passage<'_>,
    ) -> Result<Permit, Refusal> {
        let Passage { channel, claims, .. } = passage;
        let mut permit = Self::pass(policy, channel)?;
        let (rules, enforced) = (policy.rules(channel), policy.enforces_rules(channel));
        let hygiene = &rules.glymphatic_policy;
        let age = Duration::from_secs(hygiene.max_context_age_seconds.get());
        let stale_before = now - age;
        let max_hops = hygiene.max_provenance_depth.get();
        let fresh: Vec<&Context> =
            claims.context.iter().filter(|part| !part.is_older_than(stale_before)).collect();
        if claims.hops > max_hops || fresh.len() < claims.context.len() {
            permit.clearance = Some(Clearance { stale_before, max_hops, enforced });
        }
        let checked = self.check_envelope(now, &rules, passage);
        match checked.and_then(|()| self.check_context(now, &rules, passage, &fresh)) {
            Ok(tokens) => permit.tokens = tokens,
            Err(refusal) => permit.settle(refusal, enforced)?,
        }
        let slowed = policy
            .restrictions(channel)
            .filter(|restriction| matches!(restriction, Restriction::Agent(_, Standing::Slowed)))
            .max_by_key(|restriction| policy.enforces(channel, *restriction));
        if let Some(restriction) = slowed.filter(|_| starts_work(passage))
            && let Err(retry_after) = self.take_token(now, policy, channel)
        {
            let refusal = Refusal::Slowed { reason: restriction.reason(), retry_after };
            permit.settle(refusal, policy.enforces(channel, restriction))?;
        }
        self.add_load(now, policy, passage, permit.tokens);
        Ok(permit)
    }

    /// Notes a reply that `receiver` was given, so that it is known if it is passed on whole.
    pub fn remember(&mut self, receiver: &AgentId, reply: Echo) {
        self.echoes.remember(receiver, reply);
    }

    /// A caller that must cool down on one channel of a route must on the `others` too.
    pub fn share_cooldown(&mut self, channel: &ChannelId, others: &[ChannelId]) {
        let key = |channel: &ChannelId| (channel.clone(), Direction::Request);
        if let Some(&cooldown) = self.cooldowns.get(&key(channel)) {
            self.cooldowns.extend(others.iter().map(|other| (key(other), cooldown)));
        }
    }

    fn check_envelope(
        &mut self,
        now: Timestamp,
        rules: &ChannelRules,
        passage: Passage<'_>,
    ) -> Result<(), Refusal> {
        let Passage { channel, direction, claims, .. } = passage;
        // Work is held back while its reply would be refused, or the agent would work in vain.
        let watched: &[Direction] = match claims.confidence {
            _ if starts_work(passage) => &[Direction::Request, Direction::Reply],
            Some(_) => &[direction],
            None => &[],
        };
        let waits = watched.iter().filter_map(|side| self.cooling(now, channel, *side));
        if let Some(retry_after) = waits.max() {
            return Err(Refusal::Refractory { retry_after });
        }
        if let Some(cause) = &claims.unreadable {
            return Err(Refusal::Unreadable(cause.clone()));
        }
        let threshold = rules.quality_threshold;
        if let Some(confidence) = claims.confidence.filter(|claimed| *claimed < threshold.get()) {
            let cooldown = (now, Duration::from_millis(rules.refractory_ms));
            self.cooldowns.insert((channel.clone(), direction), cooldown);
            return Err(Refusal::LowConfidence { confidence, threshold });
        }
        match (claims.next_depth(), rules.max_depth) {
            (depth @ 2.., limit) if depth > limit => Err(Refusal::Cascade { depth, limit }),
            _ => Ok(()),
        }
    }

    /// What is left of a refractory period.
    fn cooling(
        &mut self,
        now: Timestamp,
        channel: &ChannelId,
        side: Direction,
    ) -> Option<Duration> {
        if self.cooldowns.is_empty() {
            return None;
        }
        let key = (channel.clone(), side);
        let (since, length) = self.cooldowns.get_mut(&key)?;
        // If the clock was set back, the period runs from now.
        *since = now.min(*since);
        let left = length.checked_sub(now - *since).filter(|left| !left.is_zero());
        if left.is_none() {
            self.cooldowns.remove(&key);
        }
        left
    }

    /// Gives the tokens in `fresh`, which is the context that would go on.
    fn check_context(
        &self,
        now: Timestamp,
        rules: &ChannelRules,
        passage: Passage<'_>,
        fresh: &[&Context],
    ) -> Result<u64, Refusal> {
        let (claims, permeability) = (passage.claims, &rules.permeability_policy);
        let hygiene = &rules.glymphatic_policy;
        if claims.context.is_empty() {
            return Ok(0);
        }
        if let Some(part) = claims.context.iter().find(|part| !permeability.admits(&part.kind)) {
            return Err(Refusal::ContextType(part.kind.clone()));
        }
        if starts_work(passage) && fresh.is_empty() && claims.payload_bytes == 0 {
            return Err(Refusal::Expired(hygiene.max_context_age_seconds.get()));
        }
        let size = fresh.iter().map(|part| part.bytes).sum();
        if size > permeability.max_context_size_bytes {
            return Err(Refusal::ContextSize { size, limit: permeability.max_context_size_bytes });
        }
        let (own, limit) = (claims::tokens(size), hygiene.max_accumulated_tokens.get());
        let (load, wait) = self.load(now, hygiene.clearance_schedule, passage);
        if own > 0 && load + own > limit {
            let retry_after = wait.filter(|_| own <= limit);
            return Err(Refusal::ContextTokens { tokens: load + own, limit, retry_after });
        }
        let sender = passage.direction.sender(passage.channel);
        let is_raw = |part: &&Context| self.echoes.repeats_one(sender, &part.text);
        match hygiene.context_compression_required && fresh.iter().any(is_raw) {
            true => Err(Refusal::Unsummarised),
            false => Ok(own),
        }
    }

    /// The tokens that have crossed since the last clearance, and the time until the next.
    fn load(
        &self,
        now: Timestamp,
        schedule: ClearanceSchedule,
        Passage { channel, direction, is_new, task, .. }: Passage<'_>,
    ) -> (u64, Option<Duration>) {
        match (schedule, task) {
            (ClearanceSchedule::PerTask, Some(task)) if is_new => {
                let key = (channel.clone(), direction, Digest::of(task));
                (self.task_loads.get(&key).copied().unwrap_or(0), None)
            }
            (ClearanceSchedule::Every(period), _) if is_new => {
                match self.timed_loads.get(&(channel.clone(), direction)) {
                    Some(&(load, since)) if since <= now && now - since < period => {
                        (load, Some(period - (now - since)))
                    }
                    _ => (0, None),
                }
            }
            _ => (0, None),
        }
    }

    fn add_load(&mut self, now: Timestamp, policy: &Policy, passage: Passage<'_>, tokens: u64) {
        let Passage { channel, direction, .. } = passage;
        if tokens == 0 || !passage.is_new {
            return;
        }
        let schedule = policy.rules(channel).glymphatic_policy.clearance_schedule;
        let (load, _) = self.load(now, schedule, passage);
        match (schedule, passage.task) {
            (ClearanceSchedule::Every(_), _) => {
                let entry = self.timed_loads.entry((channel.clone(), direction)).or_default();
                *entry = (load + tokens, if load == 0 { now } else { entry.1 });
            }
            (ClearanceSchedule::PerTask, Some(task)) => {
                self.task_loads.put(
                    now,
                    (channel.clone(), direction, Digest::of(task)),
                    load + tokens,
                );
            }
            _ => {}
        }
    }

    /// Counts the context of a task's first message, which passed before the task had an id.
    pub fn open_task(&mut self, now: Timestamp, channel: &ChannelId, task: &str, tokens: u64) {
        self.task_loads.put(now, (channel.clone(), Direction::Request, Digest::of(task)), tokens);
    }

    fn take_token(
        &mut self,
        now: Timestamp,
        policy: &Policy,
        channel: &ChannelId,
    ) -> Result<(), Duration> {
        let usual = policy.usual_rates.get(channel).copied().unwrap_or_default();
        let per_second = (usual / 2.0).max(MIN_SLOWED_RATE) / 60.0;
        let burst = per_second.max(2.0);
        let bucket =
            self.buckets.entry(channel.clone()).or_insert(Bucket { tokens: burst, at: now });
        bucket.tokens = (bucket.tokens + (now - bucket.at).as_secs_f64() * per_second).min(burst);
        bucket.at = now;
        if bucket.tokens < 1.0 {
            return Err(Duration::from_secs_f64((1.0 - bucket.tokens) / per_second));
        }
        bucket.tokens -= 1.0;
        Ok(())
    }
}

#[derive(Debug)]
struct Bucket {
    tokens: f64,
    at: Timestamp,
}

impl Permit {
    /// The refusal that enforcing would have given.
    pub fn shadowed(&self) -> Option<&Refusal> {
        self.shadowed.as_ref()
    }

    fn settle(&mut self, refusal: Refusal, enforced: bool) -> Result<(), Refusal> {
        if enforced {
            return Err(refusal);
        }
        self.shadowed.get_or_insert(refusal);
        Ok(())
    }
}

fn starts_work(passage: Passage<'_>) -> bool {
    passage.is_new && passage.direction == Direction::Request
}
