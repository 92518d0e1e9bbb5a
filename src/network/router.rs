//! Which member of a route gets a request (NERVE section 4.1).

use std::collections::HashMap;
use std::time::Duration;

use super::{AgentId, ChannelId, Flag, Gate, Policy, Postures, Timestamp};

/// Each open member gets one new task in this many, or a standby would have no baseline.
const ROUND: usize = 20;
/// A member that could not be reached is tried last for this long.
const REST: Duration = Duration::from_secs(10);

/// One per route and gateway.
#[derive(Debug, Default)]
pub struct Router {
    tasks: usize,
    failed_at: HashMap<AgentId, Timestamp>,
}

impl Router {
    /// Puts the channels to the members in the order in which to try them. Equals keep theirs.
    pub fn rank(
        &mut self,
        now: Timestamp,
        (policy, postures): (&Policy, &Postures),
        channels: &mut [ChannelId],
        is_new_task: bool,
    ) {
        // The members' own turns come at the end of a round.
        let round = ROUND.max(channels.len());
        let due =
            is_new_task.then(|| channels.get(round - 1 - self.tasks % round)).flatten().cloned();
        self.tasks += usize::from(is_new_task);
        self.failed_at.retain(|_, at| *at <= now && now - *at < REST);
        let place = |channel: &ChannelId| {
            let hindrances = (
                Gate::pass(policy, channel).is_err(),
                self.failed_at.contains_key(&channel.target),
                policy.state(channel).blocks(),
                due.as_ref() != Some(channel),
                postures.of(&channel.target).flag == Flag::Drifting,
            );
            // The bits of numbers that are not negative sort as the numbers do.
            (hindrances, std::cmp::Reverse(postures.strength(channel).get().to_bits()))
        };
        channels.sort_by_cached_key(place);
    }

    pub fn note_failure(&mut self, now: Timestamp, member: &AgentId) {
        self.failed_at.insert(member.clone(), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::{Myelination, Network, Settings};

    /// Who is first for each of 100 new tasks, when `b` has the strongest channel.
    fn shares(change: impl FnOnce(&mut Router, &mut Postures)) -> [usize; 3] {
        let now = Timestamp::default();
        let (network, _) = Network::new(now, Settings::default(), Vec::new());
        let channels = ["x:a", "x:b", "x:c"].map(|id| id.parse::<ChannelId>().unwrap());
        let (mut router, mut postures) = (Router::default(), network.postures());
        postures.strengths.insert(channels[1].clone(), Myelination::clamped(0.9));
        change(&mut router, &mut postures);
        let firsts = [(); 100].map(|()| {
            let mut order = channels.clone();
            router.rank(now, (network.policy(), &postures), &mut order, true);
            order[0].clone()
        });
        channels.map(|channel| firsts.iter().filter(|first| **first == channel).count())
    }

    #[test]
    fn the_strongest_serves_and_each_standby_gets_one_task_in_twenty() {
        assert_eq!(shares(|_, _| {}), [5, 90, 5]);
    }

    #[test]
    fn a_drifting_member_ranks_last_and_an_unreachable_one_rests() {
        let b: AgentId = "b".parse().unwrap();
        let drifting = shares(|_, postures| {
            let posture =
                crate::network::Posture { flag: Flag::Drifting, ..postures.newcomer.clone() };
            postures.agents.insert(b.clone(), posture);
        });
        assert_eq!(drifting, [90, 5, 5]);
        assert_eq!(shares(|router, _| router.note_failure(Timestamp::default(), &b)), [95, 0, 5]);
    }
}
