//! The machine that judges the network as a whole (NERVE section 3.4).

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shift::ShiftTest;
use super::{Jump, Pulse, Settings, SharedShift, Timestamp, display_as_serde, tenths};

const STRESSED_SHARE: f64 = 0.1;
const STRESSED_AGENTS: usize = 2;
const CRITICAL_SHARE: f64 = 0.3;
const CRITICAL_AGENTS: usize = 3;
const MIN_CONSENSUS: f64 = 0.6;
/// In bits. Trust that is spread evenly over its ten bins has 3.32.
const SCATTERED: f64 = 3.0;
pub(super) const WINDOW_DAYS: u32 = 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HomeostasisState {
    #[default]
    Stable,
    Stressed,
    Critical,
    Recovery,
}

display_as_serde!(HomeostasisState);

/// The readings that one trace is computed from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vitals {
    pub trust: Vec<f64>,
    /// Each agent's current rate over its usual one.
    pub activation: Vec<f64>,
    pub myelination: Vec<f64>,
    /// Agents with a baseline.
    pub watched: usize,
    /// Agents with a corroborated change.
    pub flagged: usize,
    /// Agents pruned within the window and not restored.
    pub pruned: usize,
    /// Agents whose observers contradict each other.
    pub split: usize,
    /// Those of them on which a third observer has not settled it.
    pub deadlocked: usize,
    /// Agents with a corroborated rise in cascade depth, and messages past `max_depth` in 30 days.
    pub cascading: usize,
    pub cascades: u64,
    pub pulses: Vec<Pulse>,
    #[serde(default)]
    pub is_shift_corroborated: bool,
    /// Whether the network has had only ingested traffic.
    #[serde(default)]
    pub advisory: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HomeostasisTrace {
    pub network_id: String,
    pub computed_at: Timestamp,
    pub window_days: u32,
    /// In bits, over ten bins of trust.
    pub network_entropy: f64,
    pub pruning_rate_7d: f64,
    /// The share of agents in each of ten bins, from no traffic to five times the usual or more.
    pub activation_distribution: Vec<f64>,
    /// The share of channels in each of ten bins from 0 to 1.
    pub myelination_distribution: Vec<f64>,
    pub observer_consensus_rate: f64,
    /// The share of watched agents that are flagged.
    pub anomaly_density: f64,
    /// One for each agent and cycle with a message past its channel's `max_depth`.
    pub cascade_events_30d: u64,
    pub shared_shifts: Vec<SharedShift>,
    pub homeostasis_state: HomeostasisState,
    pub state_since: Timestamp,
    /// Since when nothing has called for the present state.
    pub calm_since: Option<Timestamp>,
    pub cause: String,
    /// Whether the state rests on ingested traffic alone, so that no gateway enforces it.
    #[serde(default)]
    pub advisory: bool,
}

impl HomeostasisTrace {
    /// Low entropy is never a concern, since every score in a healthy network reaches 1.
    pub(super) fn trust_is_scattered(&self) -> bool {
        self.network_entropy >= SCATTERED
    }
}

#[derive(Debug)]
pub struct Homeostasis {
    settings: Terms,
    shift: ShiftTest,
    state: HomeostasisState,
    since: Timestamp,
    calm_since: Option<Timestamp>,
    advisory: bool,
}

/// The settings that it goes by.
#[derive(Debug)]
struct Terms {
    cycle: Duration,
    false_alarm_exchanges: u32,
    network_id: String,
    calm_period: Duration,
}

impl From<&Settings> for Terms {
    fn from(settings: &Settings) -> Self {
        Self {
            cycle: settings.cycle,
            false_alarm_exchanges: settings.false_alarm_exchanges,
            network_id: settings.network_id.clone(),
            calm_period: settings.idle_cycle(),
        }
    }
}

impl Homeostasis {
    /// Carries on from the last trace, so that a restart does not end a crisis.
    pub fn new(now: Timestamp, settings: &Settings, last: Option<&HomeostasisTrace>) -> Self {
        Self {
            settings: settings.into(),
            shift: ShiftTest::new(
                now,
                last.map(|trace| trace.shared_shifts.clone()).unwrap_or_default(),
            ),
            state: last.map(|trace| trace.homeostasis_state).unwrap_or_default(),
            since: last.map_or(now, |trace| trace.state_since),
            calm_since: last.and_then(|trace| trace.calm_since),
            advisory: last.is_some_and(|trace| trace.advisory),
        }
    }

    pub fn assess(&mut self, now: Timestamp, vitals: &Vitals) -> HomeostasisTrace {
        use HomeostasisState::{Critical, Recovery, Stable, Stressed};
        self.shift.assess(
            now,
            &vitals.pulses,
            vitals.watched,
            self.settings.false_alarm_exchanges,
            self.settings.cycle,
        );
        let shift = self.shift.shifts.first().filter(|_| vitals.is_shift_corroborated);
        let alarm = alarm(vitals).or_else(|| Some((Stressed, shift?.sentence())));
        // A state that ingested traffic caused must not begin to bind with the first gateway call.
        if std::mem::replace(&mut self.advisory, vitals.advisory) && !vitals.advisory {
            self.enter(now, Stable);
        }
        let trust = histogram(&vitals.trust, 1.0);
        let entropy =
            trust.iter().filter(|p| **p > 0.0).fold(0.0, |sum, p| sum + p * p.recip().log2());
        let called_for = alarm.as_ref().map_or(Stable, |(state, _)| *state);
        match (self.state, called_for) {
            (_, Critical | Stressed) => self.enter(now, called_for),
            // The critical state restricts healthy agents, so it ends with its cause.
            (Critical, _) => self.enter(now, Recovery),
            (Recovery | Stressed, _) => self.ease(now, self.settings.calm_period, Stable),
            (Stable, _) => {}
        }
        let cause = match alarm {
            Some((_, cause)) => cause,
            None if self.state != Stable => "the cause has passed; waiting out the calm".into(),
            None if entropy >= SCATTERED => "trust scores are unusually scattered".into(),
            None if vitals.watched == 0 => "no agent has a baseline yet".into(),
            None => format!("{} of {} watched agents drifting", vitals.flagged, vitals.watched),
        };
        HomeostasisTrace {
            network_id: self.settings.network_id.clone(),
            computed_at: now,
            window_days: WINDOW_DAYS,
            network_entropy: entropy,
            pruning_rate_7d: vitals.share(vitals.pruned),
            activation_distribution: histogram(&vitals.activation, 5.0),
            myelination_distribution: histogram(&vitals.myelination, 1.0),
            observer_consensus_rate: 1.0 - vitals.share(vitals.split),
            anomaly_density: vitals.share(vitals.flagged),
            cascade_events_30d: vitals.cascades,
            shared_shifts: self.shift.shifts.clone(),
            homeostasis_state: self.state,
            state_since: self.since,
            calm_since: self.calm_since,
            cause,
            advisory: self.advisory,
        }
    }

    /// Takes the state from a trace that another has computed since, as after a step down.
    pub fn adopt(&mut self, last: &HomeostasisTrace) {
        (self.state, self.since, self.calm_since) =
            (last.homeostasis_state, last.state_since, last.calm_since);
    }

    /// Keeps the evidence of a shift that it has gathered.
    pub fn reconfigure(&mut self, settings: &Settings) {
        self.settings = settings.into();
    }

    pub fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.calm_since.iter_mut().chain([&mut self.since]));
        self.shift.follow_clock(jump);
    }

    /// An operator's word stands in for the wait. A cause that persists brings the state back.
    pub fn step_down(&mut self, now: Timestamp) {
        match self.state {
            HomeostasisState::Critical => self.enter(now, HomeostasisState::Recovery),
            HomeostasisState::Recovery => self.enter(now, HomeostasisState::Stable),
            HomeostasisState::Stable | HomeostasisState::Stressed => {}
        }
    }

    fn enter(&mut self, now: Timestamp, state: HomeostasisState) {
        if self.state != state {
            (self.state, self.since) = (state, now);
        }
        self.calm_since = None;
    }

    fn ease(&mut self, now: Timestamp, wait: Duration, next: HomeostasisState) {
        if now - *self.calm_since.get_or_insert(now) >= wait {
            self.enter(now, next);
        }
    }
}

impl Vitals {
    fn share(&self, agents: usize) -> f64 {
        (agents as f64 / self.watched.max(1) as f64).min(1.0)
    }
}

/// The state that the readings call for, if it is not stable, and why. The floors on the number
/// of agents keep one bad agent in a small network from restricting all the others.
fn alarm(vitals: &Vitals) -> Option<(HomeostasisState, String)> {
    use HomeostasisState::{Critical, Stressed};
    let tests = [
        (Critical, vitals.flagged, CRITICAL_AGENTS, CRITICAL_SHARE, "are drifting"),
        // A split that a third observer can settle must not let one liar restrict the network.
        (
            Critical,
            vitals.deadlocked,
            CRITICAL_AGENTS,
            1.0 - MIN_CONSENSUS,
            "divide their observers",
        ),
        (Critical, vitals.cascading, CRITICAL_AGENTS, CRITICAL_SHARE, "are passing on cascades"),
        (Stressed, vitals.flagged, STRESSED_AGENTS, STRESSED_SHARE, "are drifting"),
        (Stressed, vitals.pruned, STRESSED_AGENTS, STRESSED_SHARE, "have been severed"),
    ];
    let (state, agents, _, limit, what) = tests
        .into_iter()
        .find(|&(_, agents, floor, limit, _)| agents >= floor && vitals.share(agents) >= limit)?;
    let (share, limit) = (vitals.share(agents) * 100.0, limit * 100.0);
    Some((
        state,
        format!("{agents} of {} agents {what} ({share:.0}%, limit {limit:.0}%)", vitals.watched),
    ))
}

fn histogram(values: &[f64], top: f64) -> Vec<f64> {
    let counts = tenths(values.iter().map(|value| value / top));
    counts.iter().map(|count| *count as f64 / values.len().max(1) as f64).collect()
}

#[cfg(test)]
mod tests {
    use super::HomeostasisState::{Critical, Recovery, Stable, Stressed};
    use super::*;

    fn machine() -> Homeostasis {
        Homeostasis::new(Timestamp::default(), &Settings::default(), None)
    }

    fn state(machine: &mut Homeostasis, hour: i64, flagged: usize, of: usize) -> HomeostasisState {
        let vitals = Vitals { watched: of, flagged, ..Vitals::default() };
        machine.assess(Timestamp::from_millis(hour * 3_600_000), &vitals).homeostasis_state
    }

    #[test]
    fn a_state_needs_both_its_share_and_its_number_of_agents() {
        for (flagged, of, expected) in [
            (1, 1, Stable),
            (2, 21, Stable),
            (2, 20, Stressed),
            (2, 2, Stressed),
            (3, 10, Critical),
        ] {
            assert_eq!(state(&mut machine(), 0, flagged, of), expected, "{flagged} of {of}");
        }
    }

    #[test]
    fn critical_state_ends_with_its_cause() {
        let mut machine = machine();
        let states = [(0, 3), (1, 0), (2, 0), (3, 0)]
            .map(|(hour, flagged)| state(&mut machine, hour, flagged, 10));
        assert_eq!(states, [Critical, Recovery, Recovery, Stable]);
    }

    #[test]
    fn stepping_down_does_not_outlast_a_cause_that_persists() {
        let mut machine = machine();
        state(&mut machine, 0, 3, 10);
        machine.step_down(Timestamp::default());
        assert_eq!(state(&mut machine, 0, 0, 10), Recovery);
        assert_eq!(state(&mut machine, 0, 3, 10), Critical);
    }

    #[test]
    fn entropy_is_in_bits_over_the_bins_of_trust() {
        let vitals = Vitals { trust: vec![0.05, 0.35, 0.55, 1.0], ..Vitals::default() };
        assert_eq!(machine().assess(Timestamp::default(), &vitals).network_entropy, 2.0);
    }
}
