//! The network in pieces small enough for a screen, whatever its size.

use serde::{Deserialize, Serialize};

use super::{
    ActivationState, AgentId, AgentState, Alert, ChannelId, ChannelState, ChannelType, Digest,
    Evidence, HomeostasisState, HomeostasisTrace, Learning, Mode, Myelination, NeuronType,
    ObserverId, Process, ProcessRole, RegionStatus, Series, Severity, Share, Silence,
    SurfaceStatus, Timestamp, Trust, UncoveredPolicy,
};

/// What every screen says of the whole network. Rates are messages a minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headlines {
    pub at: Timestamp,
    pub mode: Mode,
    pub cycle_seconds: u64,
    pub homeostasis: HomeostasisTrace,
    /// None until the first cycle has ended.
    pub scanned_at: Option<Timestamp>,
    /// Each state with when it began, oldest first. None while no node was running.
    pub spells: Vec<(Timestamp, Option<HomeostasisState>)>,
    /// Those that are firing and not silenced, and the highest severity among them.
    pub alerts: usize,
    pub severity: Option<Severity>,
    /// The one of them that most needs looking at.
    pub worst: Option<Alert>,
    pub silenced: usize,
    pub watched: usize,
    pub learning: usize,
    pub traffic: f64,
    pub refusals: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentRow {
    pub agent_id: AgentId,
    pub state: AgentState,
    pub why: String,
    /// False when shadow mode lets through what its state would block.
    pub enforced: bool,
    pub learning: Option<Learning>,
    pub trust: Trust,
    /// Its trust after each of the latest evaluations, oldest first.
    pub trend: Vec<Trust>,
    /// The evidence gathered so far, where 1 sets off an alarm.
    pub drift: Option<f64>,
    pub role: NeuronType,
    /// The regions that it covers, and all that were measured.
    pub skills: Option<[usize; 2]>,
    pub has_battery: bool,
    pub observers: usize,
    pub channels: usize,
    pub rate: f64,
    pub seen_at: Option<Timestamp>,
}

impl AgentRow {
    /// Its state as an operator would say it.
    pub fn word(&self) -> &'static str {
        match (self.state, self.enforced) {
            (AgentState::Caller, _) => "caller",
            (AgentState::Healthy, _) => "healthy",
            (AgentState::Learning, _) => "learning",
            (AgentState::Changing, _) => "changing",
            (AgentState::Affected, _) => "affected",
            (AgentState::Suspect, _) => "suspect",
            (AgentState::Drifting, _) => "drifting",
            (AgentState::Attenuated, true) => "slowed",
            (AgentState::Attenuated, false) => "would slow",
            (AgentState::Severed, true) => "isolated",
            (AgentState::Severed, false) => "would isolate",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelRow {
    pub channel_id: ChannelId,
    pub kind: ChannelType,
    pub state: ChannelState,
    pub enforced: bool,
    pub advisory: bool,
    /// Whether an operator quarantined or severed this channel itself.
    pub held: bool,
    pub strength: Myelination,
    pub rate: f64,
    pub refused: u64,
    pub remarks: String,
}

impl ChannelRow {
    /// Its state as an operator would say it.
    pub fn word(&self) -> &'static str {
        match (self.state, self.enforced) {
            (ChannelState::Active, _) if self.advisory => "advisory",
            (ChannelState::Attenuated, false) => "would slow",
            (ChannelState::Quarantined, false) => "would hold",
            (ChannelState::Severed, false) => "would cut",
            (state, _) => state.word(),
        }
    }
}

impl Alert {
    /// What would settle it. None once it has resolved.
    pub fn get_next_step(&self) -> Option<&str> {
        self.next_step.as_deref().filter(|_| self.resolved_at.is_none())
    }
}

/// Alerts with one cause, or one alert alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertGroup {
    /// The same for as long as any alert has that cause.
    pub key: String,
    /// The one that says most of the cause.
    pub lead: Alert,
    /// The first few of the rest.
    pub others: Vec<Alert>,
    /// Of all of them.
    pub ids: Vec<u64>,
    pub subjects: Vec<AgentId>,
    pub severity: Severity,
    pub count: u32,
    pub opened_at: Timestamp,
    /// Present once all have been acknowledged.
    pub owner: Option<String>,
    pub silence: Option<Silence>,
}

impl AlertGroup {
    pub fn is_firing(&self) -> bool {
        self.lead.resolved_at.is_none()
    }

    /// The lead, and those of `others` that have the same subject.
    pub fn list_subject_alerts(&self) -> impl Iterator<Item = &Alert> {
        let alerts = [&self.lead].into_iter().chain(&self.others);
        alerts.filter(|alert| alert.agent_id == self.lead.agent_id)
    }

    /// Who has acknowledged it, or else silenced it.
    pub fn handler(&self) -> Option<&str> {
        self.owner.as_deref().or(self.silence.as_ref().map(|own| own.by.as_str()))
    }

    pub fn word(&self) -> &'static str {
        match (self.is_firing(), &self.silence, &self.owner) {
            (false, ..) => "resolved",
            (_, Some(_), _) => "silenced",
            (_, _, Some(_)) => "acknowledged",
            _ => "firing",
        }
    }
}

/// An agent that has been probed, or has a battery to be probed with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurfaceRow {
    pub agent_id: AgentId,
    pub surface: Option<SurfaceStatus>,
    /// The regions of its battery.
    pub declared: Vec<String>,
    pub uncovered_policy: UncoveredPolicy,
    pub watched_share: Option<Share>,
}

impl SurfaceRow {
    /// Those that were measured, and then the rest of its battery.
    pub fn regions(&self) -> impl Iterator<Item = &String> {
        let measured = self.surface.iter().flat_map(|surface| surface.regions.keys());
        measured.chain(self.declared.iter().filter(|name| self.result(name).is_none()))
    }

    /// The first region that is drifting, or has been lost.
    pub fn trouble(&self) -> Option<&String> {
        let mut regions = self.surface.as_ref()?.regions.iter();
        regions.find(|(_, region)| region.drifting || region.lost).map(|(name, _)| name)
    }

    pub fn result(&self, region: &str) -> Option<&RegionStatus> {
        self.surface.as_ref()?.regions.get(region)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObserverRow {
    pub observer_id: ObserverId,
    pub state: ActivationState,
    pub agents: usize,
    /// The agents that it holds a case against.
    pub cases: usize,
    pub reported_at: Option<Timestamp>,
    /// The share of the agents that it judges on which a peer says the same.
    pub agreement: Option<f64>,
}

impl ObserverRow {
    pub fn word(&self) -> &'static str {
        match self.state {
            ActivationState::Surveilling => "watching",
            ActivationState::Activated => "investigating",
            ActivationState::Cascading => "escalated",
        }
    }
}

/// A process of a cluster, with its work if it is an observer that has any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessRow {
    pub process: Process,
    pub observer: Option<ObserverRow>,
}

impl ProcessRow {
    pub fn word(&self) -> &'static str {
        match (&self.process, &self.observer) {
            (Process { role: ProcessRole::Observer, is_lost: false, .. }, seated) => {
                seated.as_ref().map_or("no seat", ObserverRow::word)
            }
            (process, _) => process.word(),
        }
    }
}

/// One agent in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub agent: AgentRow,
    pub fingerprint: Option<Digest>,
    pub observers: Vec<ObserverId>,
    /// What happens next, and what an operator can do about it.
    pub outlook: String,
    /// Whether what is held against it is a change or a known weak spot, a sentence each.
    pub jaggedness: Vec<String>,
    pub pruning_threshold: Trust,
    pub trust: Series,
    /// Since the node started.
    pub evidence: Series,
    pub surface: Option<SurfaceRow>,
}

/// One line of the evidence on an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clue {
    pub name: String,
    pub sentence: String,
    /// What it is set against, and what it is now.
    pub evidence: Option<Evidence>,
    /// Whether that is set against a limit, and not a baseline.
    pub has_limit: bool,
    /// In the order of the agent's observers. Empty if it is not for them to judge.
    pub stances: Vec<Stance>,
    pub alert: Option<AlertGroup>,
}

/// What one observer makes of a clue, in rising order of concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stance {
    Unknown,
    Normal,
    /// A change that is small, or is excused.
    Slight,
    Uncovered,
    Over,
    Confirmed,
}
