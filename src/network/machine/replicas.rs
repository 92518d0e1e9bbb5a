//! Members of a route that used to give the same replies to the same canaries and no longer do.
//! Live data moves them all alike, so this can tell a skimmed price from a market move.

use serde::{Deserialize, Serialize};

use super::Network;
use crate::network::agent::Agent;
use crate::network::{AgentId, CanaryId, ReplyDigests, RoundOutcome, RoundReport, Timestamp};

/// The comparisons in a row that must find the same member to have moved.
const REQUIRED_COMPARISONS: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ReplicaComparison {
    /// The start of the latest round, of any member, that has been compared.
    compared_until: Option<Timestamp>,
    diverged_count: u32,
}

impl ReplicaComparison {
    pub(super) fn is_suspect(&self) -> bool {
        self.diverged_count > 0
    }

    pub(super) fn has_diverged(&self) -> bool {
        self.diverged_count >= REQUIRED_COMPARISONS
    }
}

impl Agent {
    /// The latest round with the digests that two observers have reported alike.
    fn get_agreed_report(&self) -> Option<&RoundReport> {
        let started_at = self.canaries.last_round.as_ref()?.started_at;
        let list_reports = || {
            let reports = self
                .assessments
                .values()
                .filter_map(|assessment| assessment.canary_round.as_deref());
            reports.filter(move |report| report.round.started_at == started_at)
        };
        list_reports().filter(|report| report.round.outcome != RoundOutcome::Unavailable).find(
            |report| list_reports().filter(|other| other.digests == report.digests).count() >= 2,
        )
    }

    fn has_reply_concern(&self) -> bool {
        self.cases
            .iter()
            .any(|case| case.is_about_replies() && case.is_unexplained() && !case.volatile)
    }
}

impl RoundReport {
    fn get_digests(&self, id: CanaryId) -> Option<&ReplyDigests> {
        self.digests.iter().find(|digests| digests.id == id)
    }
}

impl Network {
    /// Compares the members of each route of `id`, after `id` has had a new round.
    pub(super) fn review_replicas(&mut self, id: &AgentId) {
        let members = self.settings.list_replicas(id).chain([id]);
        for member in Vec::from_iter(members.cloned()) {
            if let Some(comparison) = self.compare_with_replicas(&member) {
                self.agent_mut(&member).canaries.replica = comparison;
                self.review_cases(&member);
            }
        }
    }

    /// None until the agent and its available replicas all have new rounds from the same time.
    fn compare_with_replicas(&self, id: &AgentId) -> Option<ReplicaComparison> {
        let agent = self.agents.get(id)?;
        let previous = &agent.canaries.replica;
        let is_new = |report: &&RoundReport| {
            Some(report.round.started_at) > previous.compared_until
                && !(report.round.ingested && agent.is_relayed())
        };
        let report = agent.get_agreed_report().filter(is_new)?;
        let started_at = report.round.started_at;
        let is_concurrent = |other: &&RoundReport| {
            let other = other.round.started_at;
            (other - started_at).max(started_at - other) <= self.settings.cycle
        };
        let replicas = self.settings.list_replicas(id).filter_map(|id| self.agents.get(id));
        let mut peers = Vec::new();
        for replica in replicas.filter(|replica| !replica.is_severed()) {
            match replica.get_agreed_report().filter(is_new).filter(is_concurrent) {
                Some(report) => peers.push((replica, report)),
                // Its calls were made with this agent's, and its result is still to come.
                None if replica.is_awaiting_round(started_at - self.settings.cycle) => return None,
                None => {}
            }
        }
        let compared_until = peers.iter().map(|(_, peer)| peer.round.started_at).max()?;
        let (mut agreed_count, mut moved_count) = (0, 0);
        for digests in &report.digests {
            let others = peers.iter().filter_map(|(replica, peer)| {
                let other = peer.get_digests(digests.id)?;
                (other.reference == digests.reference).then_some((*replica, other))
            });
            let others = Vec::from_iter(others);
            agreed_count += usize::from(!others.is_empty());
            moved_count += usize::from(has_moved(agent, digests, &others));
        }
        let has_diverged = moved_count > 0 && moved_count * 2 >= agreed_count;
        Some(ReplicaComparison {
            compared_until: Some(compared_until.max(started_at)),
            diverged_count: if has_diverged { previous.diverged_count + 1 } else { 0 },
        })
    }
}

impl Agent {
    /// Whether nerve has sent it canaries since `since` whose round has not been reported.
    fn is_awaiting_round(&self, since: Timestamp) -> bool {
        let schedule = &self.canaries;
        schedule.last_sent_at >= Some(since)
            && schedule.last_round.as_ref().is_none_or(|round| round.started_at < since)
    }
}

/// Whether `agent` is the one that moved on a canary on which it used to agree with `others`.
fn has_moved(agent: &Agent, digests: &ReplyDigests, others: &[(&Agent, &ReplyDigests)]) -> bool {
    let Some((_, first)) = others.first() else { return false };
    let is_alone = others.iter().all(|(_, other)| other.present != digests.present);
    let others_agree = others.iter().all(|(_, other)| other.present == first.present);
    // If the data has moved under two members, only live traffic can tell which one has changed.
    let is_only_suspect =
        agent.has_reply_concern() && others.iter().all(|(replica, _)| !replica.has_reply_concern());
    is_alone
        && others_agree
        && (others.len() >= 2 || first.present == first.reference || is_only_suspect)
}
