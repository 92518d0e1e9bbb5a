//! The test for a shift that many agents share, and that may be too slight to see in any one of
//! them (NERVE section 3.4). It is the observers' own test, run on all their bets together.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, Jump, Timestamp, false_alarm_limit};

/// This many agents must each show some evidence, or one that drifts alone would pass for a shift.
pub(super) const MIN_SUSPECTS: usize = 3;
const SUSPECT: f32 = 300.0;
/// Once the shift is a fact, an agent is named on far less evidence than would alarm by itself.
const CARRIER: f32 = 7000.0;
/// The statistic stops this far over its limit, in nats, so that it soon falls when a shift ends.
const HEADROOM: f64 = 7.0;
/// Agents caught within this many cycles moved together. One not heard for as long is forgotten.
const RECENT_CYCLES: u32 = 60;

/// A way in which replies can move together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    HigherNumbers,
    LowerNumbers,
    LongerReplies,
    ShorterReplies,
    NewWording,
}

impl Trend {
    pub const ALL: [Self; 5] = [
        Self::HigherNumbers,
        Self::LowerNumbers,
        Self::LongerReplies,
        Self::ShorterReplies,
        Self::NewWording,
    ];
}

/// One agent's part in the test for one trend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lean {
    /// What each of two small bets has paid over this cycle: at most 1 on average, if all is well.
    pub winnings: [f32; 2],
    /// The evidence against this agent alone.
    pub evidence: f32,
}

impl Lean {
    /// The evidence against an agent that has a case of its own.
    pub const CAUGHT: f32 = f32::MAX;
}

/// By trend.
pub type Leans = [Lean; Trend::ALL.len()];

/// What an agent's observers agree on at the end of a cycle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    pub agent: AgentId,
    pub exchanges: u64,
    /// None for an agent that is to be left out.
    pub leans: Option<Leans>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedShift {
    pub trend: Trend,
    pub found_at: Timestamp,
    /// The agents that have been shown to carry it. There may be more.
    pub carriers: BTreeSet<AgentId>,
}

impl SharedShift {
    pub fn sentence(&self) -> String {
        let what = match self.trend {
            Trend::HigherNumbers => "the numbers in several agents' replies have risen",
            Trend::LowerNumbers => "the numbers in several agents' replies have fallen",
            Trend::LongerReplies => "several agents' replies have grown longer",
            Trend::ShorterReplies => "several agents' replies have grown shorter",
            Trend::NewWording => "the wording of several agents' replies has changed",
        };
        format!("{what} together, as seen at {}", self.found_at.time_of_day())
    }
}

#[derive(Debug)]
pub(super) struct ShiftTest {
    /// The logarithm of each bet's statistic, by trend.
    statistics: [[f64; 2]; Trend::ALL.len()],
    /// By trend, the agents with some evidence of it.
    suspects: [BTreeMap<AgentId, Suspect>; Trend::ALL.len()],
    started_at: Timestamp,
    exchanges: u64,
    pub(super) shifts: Vec<SharedShift>,
}

#[derive(Clone, Copy, Debug)]
struct Suspect {
    evidence: f32,
    since: Timestamp,
    heard_at: Timestamp,
}

impl ShiftTest {
    /// The carriers of `shifts` from before a restart stay suspects until they are heard from.
    pub(super) fn new(now: Timestamp, shifts: Vec<SharedShift>) -> Self {
        let mut suspects: [BTreeMap<_, _>; _] = Default::default();
        for SharedShift { trend, carriers, found_at } in &shifts {
            let suspect = Suspect { evidence: CARRIER, since: *found_at, heard_at: now };
            suspects[*trend as usize]
                .extend(carriers.iter().map(|carrier| (carrier.clone(), suspect)));
        }
        Self { statistics: Default::default(), suspects, started_at: now, exchanges: 0, shifts }
    }

    /// The `watched` agents together get the budget of false alarms that each of them has alone.
    pub(super) fn assess(
        &mut self,
        now: Timestamp,
        pulses: &[Pulse],
        watched: usize,
        budget: u32,
        cycle: Duration,
    ) {
        let pooled =
            || pulses.iter().filter_map(|pulse| Some((pulse.exchanges, pulse.leans.as_ref()?)));
        let exchanges: u64 = pooled().map(|(exchanges, _)| exchanges).sum();
        self.exchanges += exchanges;
        let at_least = f64::from(budget) * watched.max(1) as f64;
        let bets = self.statistics.as_flattened().len() as f64;
        let limit =
            (bets * false_alarm_limit(at_least, self.exchanges, now - self.started_at)).ln();
        let is_recent = |at: Timestamp| now - at <= cycle * RECENT_CYCLES;
        for trend in Trend::ALL {
            let index = trend as usize;
            for (lane, statistic) in self.statistics[index].iter_mut().enumerate() {
                let won: f64 =
                    pooled().map(|(_, leans)| f64::from(leans[index].winnings[lane].ln())).sum();
                *statistic =
                    ((statistic.exp() + exchanges as f64).ln() + won).clamp(0.0, limit + HEADROOM);
            }
            let suspects = &mut self.suspects[index];
            for Pulse { agent, leans, .. } in pulses {
                match leans
                    .map(|leans| leans[index].evidence)
                    .filter(|evidence| *evidence >= SUSPECT)
                {
                    Some(evidence) => {
                        let since = suspects.get(agent).map_or(now, |known| known.since);
                        suspects.insert(agent.clone(), Suspect { evidence, since, heard_at: now });
                    }
                    None => drop(suspects.remove(agent)),
                }
            }
            suspects.retain(|_, suspect| is_recent(suspect.heard_at));
            // In steady agents even a slight shift is caught singly, before their bets can add up.
            let caught = suspects
                .values()
                .filter(|one| one.evidence == Lean::CAUGHT && is_recent(one.since))
                .count();
            let passed = self.statistics[index].iter().any(|statistic| *statistic >= limit);
            let begins = (passed && suspects.len() >= MIN_SUSPECTS)
                || caught >= MIN_SUSPECTS.max(watched / 10);
            self.review(now, trend, begins);
        }
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        let suspects = self.suspects.iter_mut().flat_map(BTreeMap::values_mut);
        jump.carry(suspects.flat_map(|own| [&mut own.since, &mut own.heard_at]));
        jump.carry([&mut self.started_at]);
    }

    fn review(&mut self, now: Timestamp, trend: Trend, begins: bool) {
        if begins && self.shifts.iter().all(|shift| shift.trend != trend) {
            self.shifts.push(SharedShift { trend, found_at: now, carriers: BTreeSet::new() });
        }
        let Some(at) = self.shifts.iter().position(|shift| shift.trend == trend) else { return };
        let (suspects, carriers) = (&self.suspects[trend as usize], &mut self.shifts[at].carriers);
        carriers.extend(
            suspects.iter().filter(|(_, one)| one.evidence >= CARRIER).map(|(id, _)| id.clone()),
        );
        if !begins && carriers.iter().filter(|id| suspects.contains_key(*id)).count() < MIN_SUSPECTS
        {
            self.shifts.remove(at);
        }
    }
}
