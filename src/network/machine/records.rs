//! The network's state in pieces that can be saved one by one and loaded again.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::canaries::CanarySet;
use super::cluster::Assembly;
use super::surfaces::Surface;
use super::{Network, Roster};
use crate::network::agent::Agent;
use crate::network::channel::Channel;
use crate::network::definitions::Definitions;
use crate::network::{
    AgentId, Alert, ChannelId, HomeostasisState, HomeostasisTrace, Signal, Silence, Timestamp,
};

/// A piece of state. A later record with the same key replaces an earlier one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Agent(Box<Agent>),
    Channel(Channel),
    /// The alert firing for a subject and signal. A store may also hold none, for one that resolved.
    Alert(Option<AgentId>, Signal, Option<Alert>),
    Silence(Option<AgentId>, Signal, Option<Silence>),
    Surface(Surface),
    Definitions(AgentId, Definitions),
    Canaries(AgentId, CanarySet),
    Ledger(Ledger),
    Resolved(VecDeque<Alert>),
    /// An alert that waits to be sent to a receiver, with its number.
    Page(String, u64, Alert),
    /// There is nothing under this key any more.
    Gone(String),
}

impl Record {
    pub fn key(&self) -> String {
        let key = match self {
            Self::Agent(agent) => Key::Agent(agent.id.clone()),
            Self::Channel(channel) => Key::Channel(channel.id.clone()),
            Self::Alert(subject, signal, _) => Key::Alert(subject.clone(), *signal),
            Self::Silence(subject, signal, _) => Key::Silence(subject.clone(), *signal),
            Self::Surface(surface) => Key::Surface(surface.agent_id().clone()),
            Self::Definitions(agent, _) => Key::Definitions(agent.clone()),
            Self::Canaries(agent, _) => Key::Canaries(agent.clone()),
            Self::Page(receiver, number, _) => Key::Page(receiver.clone(), *number),
            Self::Ledger(_) => Key::Ledger,
            Self::Resolved(_) => Key::Resolved,
            Self::Gone(key) => return key.clone(),
        };
        key.name()
    }
}

impl Key {
    fn name(&self) -> String {
        let topic = |kind, subject: &Option<AgentId>, signal| {
            format!("{kind}/{signal}/{}", subject.as_ref().map_or("", AgentId::as_str))
        };
        match self {
            Self::Agent(id) => format!("agent/{id}"),
            Self::Channel(id) => format!("channel/{id}"),
            Self::Alert(subject, signal) => topic("alert", subject, signal),
            Self::Silence(subject, signal) => topic("silence", subject, signal),
            Self::Surface(id) => format!("surface/{id}"),
            Self::Definitions(id) => format!("definitions/{id}"),
            Self::Canaries(id) => format!("canaries/{id}"),
            Self::Page(receiver, number) => format!("page/{receiver}/{number}"),
            Self::Ledger => "ledger".into(),
            Self::Resolved => "resolved".into(),
        }
    }
}

/// What belongs to the network as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub(super) positions: BTreeMap<String, u64>,
    pub(super) alerts_raised: u64,
    pub(super) trace: Option<HomeostasisTrace>,
    pub(super) reported_at: Timestamp,
    pub(super) roster: Roster,
    #[serde(default)]
    pub(super) cluster: Option<Assembly>,
    /// When an observer was last replaced.
    pub(super) replaced_at: Timestamp,
    /// Cascade events by day since 1970.
    pub(super) cascades: BTreeMap<i64, u64>,
    /// The latest states, each with when it began.
    #[serde(default)]
    pub(super) spells: VecDeque<(Timestamp, Option<HomeostasisState>)>,
    #[serde(default)]
    pub(super) carried: Carried,
    /// How many pages have been made, and how many of them were dropped unsent.
    #[serde(default)]
    pub(super) pages: u64,
    #[serde(default)]
    pub(super) pages_lost: u64,
    /// Canary calls by hour since 1970, for the daily cap.
    #[serde(default)]
    pub(super) canary_calls: BTreeMap<i64, u64>,
    /// An operator's verdict on the `shift` alert.
    #[serde(default)]
    pub(super) is_shift_confirmed: bool,
    #[serde(default)]
    pub(super) shift_dismissed_at: Option<Timestamp>,
    /// Newest first. Saved apart, since it changes far less often than the rest.
    #[serde(skip)]
    pub(super) resolved: VecDeque<Alert>,
}

/// The sums over all channels, forgotten ones too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Carried {
    pub(super) exchanges: u64,
    pub(super) failures: u64,
    pub(super) refusals: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Agent(AgentId),
    Channel(ChannelId),
    Alert(Option<AgentId>, Signal),
    Silence(Option<AgentId>, Signal),
    Surface(AgentId),
    Definitions(AgentId),
    Canaries(AgentId),
    Page(String, u64),
    Ledger,
    Resolved,
}

impl Network {
    pub fn lagging(&self) -> usize {
        self.lagging.len()
    }

    /// What has changed since [`Network::mark_saved`], with only so many of the records that lag.
    pub fn unsaved(&self, lagging: usize) -> Vec<Record> {
        let lagging = self.lagging.iter().take(lagging).filter(|key| !self.unsaved.contains(key));
        let record = |key| self.record(key).unwrap_or_else(|| Record::Gone(key.name()));
        self.unsaved.iter().chain(lagging).map(record).collect()
    }

    fn record(&self, key: &Key) -> Option<Record> {
        let retired = &self.retired;
        Some(match key {
            Key::Agent(id) => {
                Record::Agent(self.agents.get(id).or(retired.agents.get(id))?.clone().into())
            }
            Key::Channel(id) => {
                Record::Channel(self.channels.get(id).or(retired.channels.get(id))?.clone())
            }
            Key::Alert(subject, signal) => {
                let topic = (subject.clone(), *signal);
                let alert = self.firing.get(&topic).or(retired.firing.get(&topic))?.clone();
                Record::Alert(topic.0, topic.1, Some(alert))
            }
            Key::Silence(subject, signal) => {
                let silence = self.silences.get(&(subject.clone(), *signal))?.clone();
                Record::Silence(subject.clone(), *signal, Some(silence))
            }
            Key::Surface(id) => Record::Surface(self.surfaces.get(id)?.clone()),
            Key::Definitions(id) => {
                Record::Definitions(id.clone(), self.definitions.get(id)?.clone())
            }
            Key::Canaries(id) => Record::Canaries(id.clone(), self.canaries.get(id)?.clone()),
            Key::Page(receiver, number) => {
                let alert = self.pages.get(receiver)?.get(number)?.clone();
                Record::Page(receiver.clone(), *number, alert)
            }
            Key::Ledger => Record::Ledger(self.ledger.clone()),
            Key::Resolved => Record::Resolved(self.ledger.resolved.clone()),
        })
    }

    pub fn mark_saved(&mut self, lagging: usize) {
        let changed = std::mem::take(&mut self.unsaved).into_iter().map(|key| (key, false));
        let lagged = self.lagging.drain(..lagging.min(self.lagging.len())).map(|key| (key, true));
        let retired = &mut self.retired;
        for (key, has_lagged) in changed.chain(lagged) {
            if let Key::Agent(id) = &key
                && let Some(agent) = self.agents.get_mut(id).or(retired.agents.get_mut(id))
            {
                (agent.unsaved, agent.lags) = (false, agent.lags && !has_lagged);
            } else if let Key::Channel(id) = &key
                && let Some(channel) = self.channels.get_mut(id).or(retired.channels.get_mut(id))
            {
                channel.lags &= !has_lagged;
            }
        }
    }

    pub(super) fn load(&mut self, saved: Vec<Record>) {
        let mut resolved = VecDeque::new();
        for record in saved {
            match record {
                Record::Agent(agent) => drop(self.agents.insert(agent.id.clone(), *agent)),
                Record::Channel(channel) => drop(self.channels.insert(channel.id.clone(), channel)),
                Record::Alert(subject, signal, alert) => {
                    self.firing.extend(alert.map(|alert| ((subject, signal), alert)));
                }
                Record::Silence(subject, signal, silence) => {
                    self.silences.extend(silence.map(|silence| ((subject, signal), silence)));
                }
                Record::Surface(surface) => {
                    self.surfaces.insert(surface.agent_id().clone(), surface);
                }
                Record::Definitions(id, definitions) => {
                    drop(self.definitions.insert(id, definitions))
                }
                Record::Canaries(id, set) => drop(self.canaries.insert(id, set)),
                Record::Ledger(ledger) => self.ledger = ledger,
                Record::Resolved(alerts) => resolved = alerts,
                Record::Page(receiver, number, alert) => {
                    self.pages.entry(receiver).or_default().insert(number, alert);
                }
                Record::Gone(_) => {}
            }
        }
        self.ledger.resolved = resolved;
    }
}
