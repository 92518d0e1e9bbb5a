//! Who observes whom in a cluster. Agents fall into partitions by name, and each partition has
//! three seats: two that watch every agent in it (N-1), and a reserve for disputes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::{AgentId, ObserverId, display_as_serde};

pub const PARTITIONS: usize = 64;
pub const RESERVE: usize = 2;

pub type Seats = [ObserverId; 3];

/// The same in every process and every version, since stored baselines are found by it.
pub fn partition(agent: &AgentId) -> usize {
    let mut hasher = SipHasher13::new();
    hasher.write(agent.as_str().as_bytes());
    (hasher.finish() % PARTITIONS as u64) as usize
}

/// How often an agent has been told to learn anew, and has been restored. What an observer
/// concluded in an earlier epoch no longer counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub rebaselines: u32,
    pub restorations: u32,
}

/// All that observers in other processes go by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Docket {
    /// By partition.
    pub seats: Vec<Seats>,
    /// Those whose baselines are not to be inherited.
    pub barred: BTreeSet<ObserverId>,
    /// The agents that reserves are to watch.
    pub disputed: BTreeSet<AgentId>,
    /// Of the agents that have left their first.
    pub epochs: BTreeMap<AgentId, Epoch>,
}

impl Docket {
    pub fn epoch(&self, agent: &AgentId) -> Epoch {
        self.epochs.get(agent).copied().unwrap_or_default()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ProcessRole {
    Controller,
    Gateway,
    Observer,
    Homeostasis,
}

display_as_serde!(ProcessRole);

/// A member of a cluster, as it was last heard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub id: ObserverId,
    pub role: ProcessRole,
    pub host: String,
    /// How long the oldest work that it has yet to do has waited.
    pub lag_ms: u64,
    /// Whether it is the controller that holds the lease.
    pub is_leading: bool,
    /// Whether it has fallen silent.
    pub is_lost: bool,
    /// Differs each time that it starts.
    pub run: u64,
}

impl Process {
    pub fn word(&self) -> &'static str {
        match self {
            Self { is_lost: true, .. } => "lost",
            Self { is_leading: true, .. } => "active",
            Self { role: ProcessRole::Controller, .. } => "standby",
            _ => "running",
        }
    }
}

/// Moves as few seats as it can. A partition never loses both of its standing observers to
/// balance, so one that knows its agents is always there.
pub(super) fn rebalance(seats: &mut [Seats], observers: &BTreeSet<ObserverId>) {
    let mut touched = BTreeSet::new();
    for (partition, own) in seats.iter_mut().enumerate() {
        for seat in own[..RESERVE].iter_mut().filter(|seat| !observers.contains(*seat)) {
            touched.extend((!seat.is_vacant()).then_some(partition));
            *seat = ObserverId::vacant();
        }
    }
    let load = |seats: &[Seats], id: &ObserverId| {
        seats.iter().flat_map(|own| &own[..RESERVE]).filter(|seat| *seat == id).count()
    };
    for (partition, place) in
        (0..seats.len()).flat_map(|partition| [(partition, 0), (partition, 1)])
    {
        let free = observers.iter().filter(|id| !seats[partition][..RESERVE].contains(id));
        if seats[partition][place].is_vacant()
            && let Some(id) = free.min_by_key(|id| load(seats, id))
        {
            seats[partition][place] = id.clone();
        }
    }
    while let Some(idlest) = observers.iter().min_by_key(|id| load(seats, id)) {
        let loads = BTreeMap::from_iter(observers.iter().map(|id| (id, load(seats, id))));
        let open = (0..seats.len())
            .filter(|at| !touched.contains(at) && !seats[*at][..RESERVE].contains(idlest));
        let givers = open
            .flat_map(|at| [(at, 0), (at, 1)])
            .map(|(at, place)| (loads.get(&seats[at][place]), at, place));
        let Some((_, at, place)) =
            givers.max().filter(|(own, ..)| *own > Some(&(loads[idlest] + 1)))
        else {
            break;
        };
        seats[at][place] = idlest.clone();
        touched.insert(at);
    }
    for (partition, own) in seats.iter_mut().enumerate() {
        let free = Vec::from_iter(observers.iter().filter(|id| !own[..RESERVE].contains(id)));
        if !free.contains(&&own[RESERVE]) {
            own[RESERVE] = free
                .get(partition % free.len().max(1))
                .map_or_else(ObserverId::vacant, |id| (*id).clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_keeps_its_partition() {
        assert_eq!(["pricing", "search"].map(|name| partition(&name.parse().unwrap())), [34, 25]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn as_observers_come_and_go_cover_stays_double_even_and_continuous(changes in prop::collection::vec(1..8_u32, 1..12)) {
            let (mut seats, mut present) = (vec![[(); 3].map(|()| ObserverId::vacant()); PARTITIONS], BTreeSet::new());
            for id in changes.into_iter().map(ObserverId::numbered) {
                let before = seats.clone();
                if !present.remove(&id) {
                    present.insert(id);
                }
                rebalance(&mut seats, &present);
                for (old, new) in before.iter().zip(&seats) {
                    let held = BTreeSet::from_iter(new.iter().filter(|seat| present.contains(*seat)));
                    prop_assert_eq!(held.len(), present.len().min(3));
                    let stayed = (0..RESERVE).filter(|place| present.contains(&old[*place]));
                    prop_assert!(stayed.clone().count() == 0 || stayed.clone().any(|place| old[place] == new[place]));
                }
                let loads = present.iter().map(|id| seats.iter().filter(|own| own[..RESERVE].contains(id)).count());
                prop_assert!(loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0) <= 1);
            }
        }
    }
}
