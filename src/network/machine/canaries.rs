//! Each agent's recorded canaries, and when they are sent. Observers evaluate the replies.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::replicas::ReplicaComparison;
use super::{Key, Network};
use crate::network::agent::Agent;
use crate::network::{
    AgentId, CanaryBatch, CanaryCall, CanaryExample, CanaryId, CanaryOperations, CanaryProgress,
    CanaryReply, CanaryRound, Ciphertext, MAX_CANARIES, RecordedRequest, Signal, Timestamp,
};

/// The exchanges between scheduled rounds.
const ROUND_INTERVAL_EXCHANGES: u64 = 500;
/// After a passed round, a case waits this many exchanges for another. It doubles with each pass.
const BACKOFF_EXCHANGES: u64 = 50;
/// Unless a round has failed, calls stay below this share of the agent's exchanges, or below
/// `FREE_ROUNDS` rounds.
const MAX_CALL_SHARE: f64 = 0.15;
const FREE_ROUNDS: u64 = 3;
/// A set that takes the paired test is repeated until a round has this many calls.
const MIN_PAIRED_CALLS: usize = 24;
/// The cycles between one batch and a round, so that a short fault cannot fail two rounds.
const ROUND_GAP_CYCLES: u32 = 2;
/// While recording, new canaries accumulate this long, since each batch opens a connection.
const REFERENCE_INTERVAL: Duration = Duration::from_secs(2);
/// A canary is dropped after this many failed attempts to get a reference reply.
const MAX_REFERENCE_ATTEMPTS: u8 = 3;
const HOUR_MILLIS: i64 = 3_600_000;

/// The recorded requests of one agent. It is saved apart from the agent, as it is large.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CanarySet(Vec<Canary>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Canary {
    id: CanaryId,
    operation: Option<String>,
    input: Ciphertext,
    /// The repetitions that have been sent for a reference reply.
    referenced_count: u8,
    failed_attempts: u8,
    reference: Option<Ciphertext>,
    present: Option<Ciphertext>,
}

/// The part of an agent's canary state that changes with its traffic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::network) struct CanarySchedule {
    /// Gateway exchanges and canary calls since recording began.
    pub(super) exchange_count: u64,
    call_count: u64,
    /// `exchange_count`, and the alarms of the agent's cases, when the last batch began.
    last_exchange_count: u64,
    last_alarm_count: u32,
    pub(super) last_sent_at: Option<Timestamp>,
    /// The rounds in a row that have not failed while a case was open.
    pub(super) unfailed_streak: u32,
    /// The latest round that two observers have reported.
    pub(super) last_round: Option<CanaryRound>,
    pub(super) replica: ReplicaComparison,
    #[serde(skip)]
    obstacle: Option<String>,
}

impl CanarySchedule {
    pub(in crate::network) fn has_diverged(&self) -> bool {
        self.replica.has_diverged()
    }

    /// Forgets the evidence, and keeps the counts.
    pub(super) fn drop_evidence(&mut self) {
        (self.last_round, self.replica, self.last_alarm_count, self.unfailed_streak) =
            Default::default();
    }
}

impl Agent {
    /// Whether two observers have seen two failed rounds in a row. Ingested rounds count only if
    /// `accepts_ingested`.
    pub(super) fn has_failed_canaries(&self, accepts_ingested: bool) -> bool {
        let has_failed = self.assessments.values().filter(|assessment| {
            assessment.cases.iter().any(|case| {
                case.signal == Signal::Canary
                    && case.is_confirmed()
                    && (accepts_ingested || !case.ingested)
            })
        });
        has_failed.count() >= 2
    }

    fn count_canary_alarms(&self) -> u32 {
        let cases = self.cases.iter().filter(|case| case.is_about_replies() && !case.ingested);
        cases.filter(|case| case.is_reported()).map(|case| case.alarms).sum()
    }
}

impl Network {
    /// The operations whose requests gateways are to record for `agent` now.
    pub(super) fn get_recorded_operations(&self, agent: &Agent) -> CanaryOperations {
        let declared = self.settings.agents.get(&agent.id).map(|declared| &declared.canaries);
        declared.filter(|_| self.is_recording(agent)).cloned().unwrap_or_default()
    }

    /// Only baseline requests are recorded, since a later reference may already show a change.
    fn is_recording(&self, agent: &Agent) -> bool {
        let count = self.canaries.get(&agent.id).map_or(0, |set| set.0.len());
        let is_in_baseline =
            agent.canaries.exchange_count < u64::from(self.settings.baseline_exchanges);
        count < MAX_CANARIES && (is_in_baseline || count == 0) && !agent.has_changed()
    }

    /// Replicas get the same canaries, so that their replies can be compared.
    pub(super) fn record_canary(&mut self, request: RecordedRequest) {
        let RecordedRequest { channel, id, operation, input } = request;
        // Gateways learn late that recording has ended, so their requests count for a while longer.
        let window = 2 * u64::from(self.settings.baseline_exchanges);
        let Some(target) = self.agents.get(&channel.target) else { return };
        if target.canaries.exchange_count > window && !self.is_recording(target) {
            return;
        }
        let replicas = self.settings.list_replicas(&channel.target).cloned();
        for agent_id in Vec::from_iter(replicas.chain([channel.target.clone()])) {
            let Some(declared) = self.settings.agents.get(&agent_id) else { continue };
            if !declared.canaries.includes(operation.as_deref()) {
                continue;
            }
            // One busy operation must not take the places of the others that are listed.
            let listed_count =
                if declared.canaries.has_wildcard() { 1 } else { declared.canaries.0.len() };
            let canaries = &mut self.canaries.entry(agent_id.clone()).or_default().0;
            let operation_count =
                canaries.iter().filter(|canary| canary.operation == operation).count();
            if canaries.len() < MAX_CANARIES
                && operation_count < MAX_CANARIES.div_ceil(listed_count)
                && canaries.iter().all(|canary| canary.id != id)
            {
                canaries.push(Canary {
                    id,
                    operation: operation.clone(),
                    input: input.clone(),
                    referenced_count: 0,
                    failed_attempts: 0,
                    reference: None,
                    present: None,
                });
                self.unsaved.insert(Key::Canaries(agent_id));
            }
        }
    }

    /// Deletes the canaries that the config no longer lists as safe to send.
    pub(super) fn review_canaries(&mut self) {
        for id in Vec::from_iter(self.canaries.keys().cloned()) {
            let declared = self.settings.agents.get(&id).map(|declared| &declared.canaries);
            let canaries = &mut self.canaries.get_mut(&id).expect("it is a key").0;
            canaries.retain(|canary| {
                declared.is_some_and(|listed| listed.includes(canary.operation.as_deref()))
            });
            if canaries.is_empty() {
                self.forget_canaries(&id);
            }
            self.unsaved.insert(Key::Canaries(id));
        }
    }

    pub(super) fn forget_canaries(&mut self, id: &AgentId) {
        if self.canaries.remove(id).is_some() {
            self.unsaved.insert(Key::Canaries(id.clone()));
        }
        if self.agents.contains_key(id) {
            self.agent_mut(id).canaries = CanarySchedule::default();
        }
    }

    /// The batches to send now. Replicas are due together, so that they answer from the same data.
    pub fn list_due_canaries(&self, now: Timestamp) -> Vec<CanaryBatch> {
        let build_batch = |id: &AgentId| {
            let calls = self.list_due_calls(self.get_canary_target(id)?, now);
            let calls = Vec::from_iter(calls.into_iter().map(|(canary, repetition)| CanaryCall {
                id: canary.id,
                repetition,
                operation: canary.operation.clone(),
                input: canary.input.clone(),
            }));
            (!calls.is_empty()).then(|| CanaryBatch { agent_id: id.clone(), calls })
        };
        self.canaries.keys().filter_map(build_batch).collect()
    }

    fn get_canary_target(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.get(id).filter(|agent| !agent.is_severed() && !agent.expects_change())
    }

    /// Each call is a canary and its repetition.
    fn list_due_calls(&self, agent: &Agent, now: Timestamp) -> Vec<(&Canary, u8)> {
        // A blocked replica stays due, so it must not start round after round on a reachable one.
        let is_blocked = |agent: &Agent| agent.canaries.obstacle.is_some();
        let replicas =
            self.settings.list_replicas(&agent.id).filter_map(|id| self.get_canary_target(id));
        let group = Vec::from_iter(
            replicas.filter(|replica| is_blocked(agent) || !is_blocked(replica)).chain([agent]),
        );
        let has_group_gap_elapsed =
            |gap| group.iter().all(|member| self.has_gap_elapsed(member, now, gap));

        let references = self.list_reference_calls(agent);
        if !references.is_empty() {
            let is_due = if references.iter().any(|(canary, _)| canary.failed_attempts > 0) {
                self.has_gap_elapsed(agent, now, self.settings.idle_cycle())
            } else {
                !self.is_recording(agent) || has_group_gap_elapsed(REFERENCE_INTERVAL)
            };
            return if is_due { references } else { Vec::new() };
        }
        let needs_round = |member: &&Agent| {
            self.is_round_due(member, now) && self.list_reference_calls(member).is_empty()
        };
        if !group.iter().any(needs_round)
            || !has_group_gap_elapsed(self.settings.cycle * ROUND_GAP_CYCLES)
        {
            return Vec::new();
        }
        let calls = self.get_canaries(&agent.id).iter().flat_map(|canary| {
            (0..canary.referenced_count).map(move |repetition| (canary, repetition))
        });
        calls.collect()
    }

    fn get_canaries(&self, id: &AgentId) -> &[Canary] {
        self.canaries.get(id).map_or(&[], |set| &set.0)
    }

    /// The calls that have no reference reply yet. None is made once live replies have changed,
    /// because later rounds would match that reference and clear the alert.
    fn list_reference_calls(&self, agent: &Agent) -> Vec<(&Canary, u8)> {
        if agent.has_changed() {
            return Vec::new();
        }
        let canaries = self.get_canaries(&agent.id);
        let is_paired = |canary: &Canary| self.is_paired(agent, canary);
        // The number of repetitions depends on the final size of the set.
        let repetition_count = match canaries.iter().filter(|canary| is_paired(canary)).count() {
            count if count == 0 || self.is_recording(agent) => 1,
            count => MIN_PAIRED_CALLS.div_ceil(count) as u8,
        };
        let calls = canaries.iter().flat_map(|canary| {
            let count = if is_paired(canary) { repetition_count } else { 1 };
            (canary.referenced_count..count).map(move |repetition| (canary, repetition))
        });
        calls.collect()
    }

    fn is_paired(&self, agent: &Agent, canary: &Canary) -> bool {
        self.settings.behaviors.resolve(&agent.id, canary.operation.as_deref()).uses_paired_test()
    }

    fn has_gap_elapsed(&self, agent: &Agent, now: Timestamp, gap: Duration) -> bool {
        agent.canaries.last_sent_at.is_none_or(|at| now - at >= gap)
    }

    fn is_round_due(&self, agent: &Agent, now: Timestamp) -> bool {
        let (schedule, Some(set)) = (&agent.canaries, self.canaries.get(&agent.id)) else {
            return false;
        };
        let exchange_gap = schedule.exchange_count - schedule.last_exchange_count;
        if exchange_gap == 0
            || !self.has_gap_elapsed(agent, now, self.settings.cycle * ROUND_GAP_CYCLES)
        {
            return false;
        }
        // One observer's word is enough, or another could keep the second round from running.
        let mut cases = agent.assessments.values().flat_map(|assessment| &assessment.cases);
        let has_failed = cases.any(|case| case.signal == Signal::Canary && !case.ingested);
        if agent.has_failed_canaries(false) || schedule.has_diverged() {
            // A pass ends the loss of trust, so rounds go on.
            return self.has_gap_elapsed(agent, now, self.settings.idle_cycle());
        }
        let is_undecided = has_failed || schedule.replica.is_suspect();
        if is_undecided && schedule.unfailed_streak == 0 {
            return true;
        }
        let round_size = set.0.iter().map(|canary| u64::from(canary.referenced_count)).sum::<u64>();
        let budget = (schedule.exchange_count as f64 * MAX_CALL_SHARE) as u64;
        let backoff = match schedule.unfailed_streak {
            0 => 0,
            streak => BACKOFF_EXCHANGES << (streak - 1).min(4),
        };
        let has_news = is_undecided || agent.count_canary_alarms() > schedule.last_alarm_count;
        // The first round adds a second reference, which doubles the pairs of a later test.
        let needs_calibration = schedule.last_round.is_none()
            && schedule.call_count < 2 * round_size
            && schedule.exchange_count >= u64::from(self.settings.baseline_exchanges)
            && set.0.iter().any(|canary| self.is_paired(agent, canary));
        schedule.call_count + round_size <= budget.max(FREE_ROUNDS * round_size)
            && (exchange_gap >= ROUND_INTERVAL_EXCHANGES
                || needs_calibration
                || (has_news && exchange_gap >= backoff))
    }

    pub(super) fn record_canary_progress(&mut self, id: &AgentId, progress: CanaryProgress) {
        if !self.agents.contains_key(id) {
            return;
        }
        let now = self.now;
        let agent = self.agent_mut(id);
        let alarm_count = agent.count_canary_alarms();
        let schedule = &mut agent.canaries;
        match progress {
            CanaryProgress::Started { call_count } => {
                schedule.call_count += u64::from(call_count);
                schedule.last_exchange_count = schedule.exchange_count;
                schedule.last_alarm_count = alarm_count;
                (schedule.last_sent_at, schedule.obstacle) = (Some(now), None);
                let (hours, hour) = (&mut self.ledger.canary_calls, now.millis() / HOUR_MILLIS);
                *hours.entry(hour).or_default() += u64::from(call_count);
                hours.retain(|earlier, _| hour - earlier <= 24);
            }
            CanaryProgress::Finished(replies) => {
                schedule.last_sent_at = Some(now);
                self.store_canary_replies(id, replies);
            }
            CanaryProgress::Blocked(obstacle) => schedule.obstacle = Some(obstacle),
        }
        self.review_cases(id);
    }

    fn store_canary_replies(&mut self, id: &AgentId, replies: Vec<CanaryReply>) {
        let Some(CanarySet(canaries)) = self.canaries.get_mut(id) else { return };
        for CanaryReply { id, repetition, output } in replies {
            let Some(canary) = canaries.iter_mut().find(|canary| canary.id == id) else { continue };
            match (repetition, &canary.reference, output) {
                (0, None, None) => canary.failed_attempts += 1,
                (0, None, output) => {
                    (canary.reference, canary.failed_attempts) = (output, 0);
                    canary.referenced_count = canary.referenced_count.max(1);
                }
                (0, Some(_), output) => canary.present = output.or(canary.present.take()),
                // If this call failed, its reply in the next round becomes the reference.
                (_, Some(_), _) => {
                    canary.referenced_count = canary.referenced_count.max(repetition + 1);
                }
                (_, None, _) => {}
            }
        }
        canaries.retain(|canary| canary.failed_attempts < MAX_REFERENCE_ATTEMPTS);
        self.unsaved.insert(Key::Canaries(id.clone()));
    }

    /// The canary calls of the last 24 hours, rounded up to whole hours, over all agents.
    pub fn count_canary_calls(&self, now: Timestamp) -> u64 {
        let recent = self.ledger.canary_calls.range(now.millis() / HOUR_MILLIS - 24..);
        recent.map(|(_, count)| count).sum()
    }

    pub(super) fn get_canary_obstacle<'a>(&self, agent: &'a Agent) -> Option<&'a str> {
        let has_none = self.get_canaries(&agent.id).iter().all(|canary| canary.reference.is_none());
        let unrecorded = "none was recorded from gateway traffic and answered before the change";
        agent.canaries.obstacle.as_deref().or(has_none.then_some(unrecorded))
    }

    /// The canary that shows the outcome of the agent's latest round best.
    pub fn get_canary_example(&self, id: &AgentId) -> Option<CanaryExample> {
        let example = self.agents.get(id)?.canaries.last_round.as_ref()?.example;
        let answered = self.canaries.get(id)?.0.iter().filter(|canary| canary.present.is_some());
        let canary = answered.min_by_key(|canary| Some(canary.id) != example)?;
        Some(CanaryExample {
            operation: canary.operation.clone(),
            input: canary.input.clone(),
            reference: canary.reference.clone()?,
            present: canary.present.clone()?,
        })
    }
}
