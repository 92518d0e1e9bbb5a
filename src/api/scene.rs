//! What a console asks for, and gets: the part of the network that is on its screen. The node
//! filters and sorts, so neither the answer nor the console grows with the network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    AttestationRow, CanaryComparison, ProbeProgress, RunDetail, RunRow, StoredEvent, TaskLine,
    Troubles,
};
use crate::network::{
    AgentId, AgentRow, AlertGroup, ChannelId, ChannelRow, ChannelStatus, Clue, ExchangeSample,
    Finding, Headlines, ObserverRow, ProcessRow, Profile, RegionStatus, Silence, SurfaceRow,
};

use crate::support::Problem;

pub const MAX_PINNED: usize = 512;
pub const MAX_FILTER_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// Its panes are agents, channels and recent changes.
    #[default]
    Overview,
    Agents,
    Channels,
    Alerts,
    Surfaces,
    Probes,
    Attestations,
    /// Its panes are rules and observers.
    Observers,
}

impl View {
    pub const ALL: [Self; 8] = [
        Self::Overview,
        Self::Agents,
        Self::Channels,
        Self::Alerts,
        Self::Surfaces,
        Self::Probes,
        Self::Attestations,
        Self::Observers,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tab {
    Why,
    Channels,
    Surface,
    History,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Why, Self::Channels, Self::Surface, Self::History];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    View(View),
    Agent(AgentId, Tab),
    /// Those of one of its alerts.
    Samples(AgentId, u64),
    /// Its panes are callers and callees.
    Topology(AgentId),
    /// The alerts that are folded under this key.
    Group(String),
    Run(String),
}

impl Default for Place {
    fn default() -> Self {
        Self::View(View::default())
    }
}

impl Place {
    pub fn agent(&self) -> Option<&AgentId> {
        match self {
            Self::Agent(id, _) | Self::Samples(id, _) | Self::Topology(id) => Some(id),
            Self::View(_) | Self::Group(_) | Self::Run(_) => None,
        }
    }

    pub fn panes(&self) -> usize {
        match self {
            Self::View(View::Overview) => 3,
            Self::View(View::Observers) | Self::Topology(_) => 2,
            _ => 1,
        }
    }
}

/// Which rows of a list, in what order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrangement {
    pub filter: String,
    /// One of the page's `fields`. Without one, the most urgent come first.
    pub sort: Option<String>,
    pub reversed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SceneQuery {
    pub place: Place,
    /// The pane that is arranged and has the cursor.
    pub pane: usize,
    pub arrangement: Arrangement,
    /// The cursor is on this row or, if that is not there, at `index`.
    pub anchor: Option<RowId>,
    pub index: usize,
    /// How many rows are wanted on each side of the cursor.
    pub reach: usize,
    /// Rows that are wanted wherever they are: any agent, or any row of the pane.
    pub pinned: Vec<RowId>,
    /// The event after which changes are counted.
    pub since: Option<u64>,
    /// Part of an agent's name, to be completed.
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub summary: Summary,
    /// One for each pane.
    pub pages: Vec<Page>,
    /// Those that are still there.
    pub pinned: Vec<Row>,
    pub names: Vec<AgentId>,
    /// Of the place's agent, or in the view of agents of the one under the cursor.
    pub profile: Option<Profile>,
    /// An excerpt for the evidence page of an agent. Only the `operate` role gets it.
    pub canary_example: Option<CanaryComparison>,
    /// The one under the cursor.
    pub channel: Option<ChannelStatus>,
    /// Without its tasks, which are the page.
    pub run: Option<RunDetail>,
    /// How many agents have each tenth of trust, and how many channels each tenth of strength.
    pub trust_spread: [usize; 10],
    pub strength_spread: [usize; 10],
    pub healthy: usize,
    /// The columns of the heat map.
    pub skills: Vec<String>,
    /// Of the agents on its pages.
    pub probes: BTreeMap<AgentId, ProbeProgress>,
}

impl Scene {
    /// With nothing yet but what the header shows.
    pub fn new(summary: Summary) -> Self {
        Self {
            summary,
            pages: Vec::new(),
            pinned: Vec::new(),
            names: Vec::new(),
            profile: None,
            canary_example: None,
            channel: None,
            run: None,
            trust_spread: [0; 10],
            strength_spread: [0; 10],
            healthy: 0,
            skills: Vec::new(),
            probes: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub network: Headlines,
    pub troubles: Troubles,
    pub last_event: u64,
    /// How many have come after the query's `since`.
    pub changes: u64,
    pub playback: Option<Playback>,
}

/// Where a recording has got to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Playback {
    /// Recorded seconds in each real one.
    pub speed: u32,
    pub paused: bool,
    pub ended: bool,
    pub exchanges: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Steer {
    PauseOrPlay,
    /// Pauses at the end of this cycle.
    Step,
    /// Pauses at the next alert.
    NextAlert,
    Faster,
    Slower,
}

/// A window on a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub total: usize,
    pub matching: usize,
    /// The places of the first of `rows` and of the cursor, among those that match.
    pub first: usize,
    pub cursor: usize,
    pub rows: Vec<Row>,
    /// What it can be filtered and sorted by.
    pub fields: Vec<String>,
    /// Why the list could not be read.
    pub problem: Option<Problem>,
}

impl Page {
    pub fn row(&self, index: usize) -> Option<&Row> {
        self.rows.get(index.checked_sub(self.first)?)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: RowId,
    pub item: Item,
    /// The agent that it is about, if it is not one itself.
    pub subject: Option<Box<AgentRow>>,
}

impl Row {
    pub fn agent(&self) -> Option<&AgentRow> {
        if let Item::Agent(agent) = &self.item { Some(agent) } else { self.subject.as_deref() }
    }

    pub fn channel(&self) -> Option<&ChannelRow> {
        if let Item::Channel(channel) = &self.item { Some(channel) } else { None }
    }

    pub fn alerts(&self) -> Option<&AlertGroup> {
        match &self.item {
            Item::Alerts(group) => Some(group),
            Item::Clue(clue) => clue.alert.as_ref(),
            _ => None,
        }
    }
}

impl From<AgentRow> for Row {
    fn from(agent: AgentRow) -> Self {
        Self { id: RowId::Agent(agent.agent_id.clone()), item: Item::Agent(agent), subject: None }
    }
}

/// A selection or a mark follows this through every refresh.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowId {
    Agent(AgentId),
    Channel(ChannelId),
    Alert(u64),
    Key(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    Agent(AgentRow),
    Channel(ChannelRow),
    Alerts(Box<AlertGroup>),
    Silence(Silence),
    Surface(SurfaceRow),
    Skill(Skill),
    Run(RunRow),
    Task(TaskLine),
    Attestation(Box<AttestationRow>),
    Observer(ObserverRow),
    Process(ProcessRow),
    Rule(Finding),
    Clue(Box<Clue>),
    Sample(ExchangeSample),
    Event(Box<StoredEvent>),
}

/// One region of one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    /// None until it has been run.
    pub result: Option<RegionStatus>,
}
