//! Puts together what a console shows, for a live node and for a recording alike.

use std::collections::BTreeSet;

use crate::api::{
    self, Item, Listed, Notice, Page, Place, Row, RowId, RunDetail, Scene, SceneQuery, Skill,
    StoredEvent, Summary, Tab, View,
};
use crate::network::{
    AgentId, AgentState, Event, EventKind, Network, Series, Timestamp, Trust, tenths,
};
use crate::store::Store;
use crate::support::Result;

/// The most events that a list holds. `nerve events` has them all.
const HISTORY: usize = 500;
const NAMES: usize = 8;
const MAX_SKILLS: usize = 200;

pub struct Stage<'a> {
    pub network: &'a Network,
    pub store: &'a Store,
    pub now: Timestamp,
    /// For the rule on privacy.
    pub sketches_leak: bool,
}

/// What is read from the prober's side of the store, which is too slow for the engine's thread.
#[derive(Default)]
pub struct Records {
    pub page: Page,
    pub run: Option<RunDetail>,
}

/// A scene in the making.
struct Draft<'a> {
    query: &'a SceneQuery,
    scene: Scene,
}

impl Draft<'_> {
    /// Adds the next pane.
    fn list<T: Listed>(&mut self, list: &[T]) {
        let from_the_top =
            SceneQuery { reach: self.query.reach.min(HISTORY) / 2, ..SceneQuery::default() };
        let is_focused = self.scene.pages.len() == self.query.pane;
        let (page, pinned) = api::page(list, if is_focused { self.query } else { &from_the_top });
        self.scene.pages.push(page);
        self.scene.pinned.extend(pinned);
    }

    fn history(&mut self, events: Result<Vec<(u64, Event)>>) {
        match events {
            Ok(events) => self.list(&fold_gains(events)),
            Err(problem) => {
                self.scene.pages.push(Page { problem: Some(problem), ..Page::default() })
            }
        }
    }

    fn selected(&self) -> Option<&RowId> {
        let page = self.scene.pages.get(self.query.pane)?;
        page.row(page.cursor).map(|row| &row.id)
    }
}

impl Stage<'_> {
    pub fn scene(&self, query: &SceneQuery, records: Records) -> Scene {
        let &Self { network, now, .. } = self;
        // A store that fails must not take the live state off the screen.
        let (last_event, changes) = self.store.news(query.since).unwrap_or_default();
        let summary = Summary {
            network: network.headlines(now),
            troubles: Default::default(),
            last_event,
            changes,
            playback: None,
        };
        let scene = Scene { names: self.names(query), run: records.run, ..Scene::new(summary) };
        let mut draft = Draft { query, scene };
        match &query.place {
            Place::View(View::Probes | View::Attestations) | Place::Run(_) => {
                draft.scene.pages.push(records.page)
            }
            Place::View(view) => self.view(*view, &mut draft),
            Place::Agent(id, tab) => self.agent(id, *tab, &mut draft),
            Place::Topology(id) => {
                network.channels_of(now, id).iter().for_each(|side| draft.list(side))
            }
            Place::Group(key) => {
                draft.list(&Vec::from_iter(network.alerts_in(key).into_iter().map(Notice::from)))
            }
            Place::Samples(id, wanted) => {
                let mut alerts = network.clues(now, id).into_iter().filter_map(|clue| clue.alert);
                let alert = alerts.find(|alert| alert.lead.id == *wanted);
                draft.list(&alert.map(|alert| alert.lead.samples).unwrap_or_default());
            }
        }

        let mut subject = query.place.agent().cloned();
        match draft.selected().cloned() {
            Some(RowId::Channel(id)) => draft.scene.channel = network.channel(now, &id),
            Some(RowId::Agent(id)) if query.place == Place::View(View::Agents) => {
                subject = Some(id)
            }
            _ => {}
        }
        let mut scene = draft.scene;
        scene.profile = subject.and_then(|id| network.profile(now, &id, self.trust(&id)));
        for id in &query.pinned {
            if let RowId::Agent(agent) = id
                && scene.pinned.iter().all(|row| row.id != *id)
            {
                scene.pinned.extend(network.agent_row(now, agent).map(Row::from));
            }
        }
        let rows = scene.pages.iter_mut().flat_map(|page| &mut page.rows).chain(&mut scene.pinned);
        rows.for_each(|row| self.attach_subject(&query.place, row));
        scene
    }

    fn view(&self, view: View, draft: &mut Draft<'_>) {
        let &Self { network, now, .. } = self;
        if matches!(view, View::Overview | View::Agents) {
            let agents = network.agent_rows(now);
            draft.scene.trust_spread = tenths(agents.iter().map(|agent| agent.trust.get()));
            draft.scene.healthy =
                agents.iter().filter(|agent| agent.state == AgentState::Healthy).count();
            draft.list(&agents);
        }
        if matches!(view, View::Overview | View::Channels) {
            let channels = network.channel_rows(now);
            draft.scene.strength_spread =
                tenths(channels.iter().map(|channel| channel.strength.get()));
            draft.list(&channels);
        }
        match view {
            View::Overview => {
                let limit = if draft.query.pane == 2 {
                    HISTORY
                } else {
                    draft.query.reach.min(HISTORY) / 2
                };
                draft.history(self.store.history(None, limit));
            }
            View::Alerts => {
                let alerts = network.alert_groups().into_iter().chain(network.resolved_alerts());
                let silences = network.idle_silences().cloned().map(Notice::Silence);
                draft.list(&Vec::from_iter(alerts.map(Notice::from).chain(silences)));
            }
            View::Surfaces => {
                let mut surfaces = network.surface_rows(now);
                surfaces.sort_by_key(|surface| surface.trouble().is_none());
                draft.list(&surfaces);
                let shown = draft.scene.pages[0].rows.iter().filter_map(|row| match &row.item {
                    Item::Surface(surface) => Some(surface.regions()),
                    _ => None,
                });
                let skills = BTreeSet::from_iter(shown.flatten().cloned());
                draft.scene.skills = skills.into_iter().take(MAX_SKILLS).collect();
            }
            View::Observers => {
                draft.list(&network.audit(now, self.sketches_leak));
                match network.settings().is_cluster {
                    true => draft.list(&network.process_rows()),
                    false => draft.list(&network.observer_rows()),
                }
            }
            View::Agents | View::Channels | View::Probes | View::Attestations => {}
        }
    }

    fn agent(&self, id: &AgentId, tab: Tab, draft: &mut Draft<'_>) {
        let &Self { network, now, .. } = self;
        match tab {
            Tab::Why => draft.list(&network.clues(now, id)),
            Tab::Channels => {
                let [mut all, out] = network.channels_of(now, id);
                all.extend(out.into_iter().filter(|channel| channel.channel_id.target != *id));
                draft.list(&all);
            }
            Tab::Surface => {
                let surface = network.surface_row(now, id);
                let skills = surface.iter().flat_map(|own| {
                    own.regions()
                        .map(|name| Skill { name: name.clone(), result: own.result(name).cloned() })
                });
                draft.list(&Vec::from_iter(skills));
            }
            Tab::History => draft.history(self.store.history(Some(id), HISTORY)),
        }
    }

    /// A channel leads to its far end or, where it has none, to the end that is in the worse state.
    fn attach_subject(&self, place: &Place, row: &mut Row) {
        let find = |id: &AgentId| self.network.agent_row(self.now, id);
        let subject = match (&row.item, place.agent()) {
            (Item::Channel(channel), here) => {
                let ends = channel.channel_id.ends().into_iter().filter(|end| Some(*end) != here);
                ends.filter_map(find).max_by_key(|agent| agent.state.max(AgentState::Learning))
            }
            (_, Some(_)) => None,
            (Item::Alerts(group), _) => group.lead.agent_id.as_ref().and_then(find),
            (Item::Silence(silence), _) => silence.agent_id.as_ref().and_then(find),
            (Item::Surface(surface), _) => find(&surface.agent_id),
            (Item::Run(run), _) => find(&run.agent_id),
            (Item::Attestation(attestation), _) => find(&attestation.agent_id),
            (Item::Event(stored), _) => stored.event.agents.last().and_then(find),
            _ => None,
        };
        row.subject = subject.map(Box::new);
    }

    fn trust(&self, id: &AgentId) -> Series {
        let mut series = Series::default();
        for (_, event) in self.store.history(Some(id), HISTORY).unwrap_or_default().iter().rev() {
            let EventKind::TrustUpdate { trust_score, previous, .. } = event.kind else { continue };
            if series.points().is_empty() {
                series.record(event.at - self.network.settings().cycle, previous.get());
            }
            series.record(event.at, trust_score.get());
        }
        series
    }

    /// Those that begin with the text come first.
    fn names(&self, query: &SceneQuery) -> Vec<AgentId> {
        let Some(text) = query.name.as_ref().map(|text| text.to_lowercase()) else {
            return Vec::new();
        };
        let place = |id: &AgentId| id.as_str().to_lowercase().find(&text);
        let mut found =
            Vec::from_iter(self.network.agent_ids().filter_map(|id| Some((place(id)? > 0, id))));
        found.sort_by_key(|(is_inside, _)| *is_inside);
        found.into_iter().take(NAMES).map(|(_, id)| id.clone()).collect()
    }
}

/// A run of gains with one cause becomes one line, under the id of the first. Newest first.
fn fold_gains(events: Vec<(u64, Event)>) -> Vec<StoredEvent> {
    fn gain(event: &Event) -> Option<(&String, [Trust; 2])> {
        let EventKind::TrustUpdate { trust_score, previous, reason, .. } = &event.kind else {
            return None;
        };
        event.is_routine().then_some((reason, [*previous, *trust_score]))
    }
    let is_alike = |one: &Event, other: &Event| {
        gain(one).zip(gain(other)).is_some_and(|(one, other)| one.0 == other.0)
    };
    let fold = |run: &[(u64, Event)]| {
        let ((_, newest), (id, oldest)) = (&run[0], &run[run.len() - 1]);
        let mut event = newest.clone();
        if let (Some((reason, [from, _])), Some((_, [_, to])), times @ 2..) =
            (gain(oldest), gain(newest), run.len())
        {
            event.summary =
                format!("{}: trust {from} → {to}; {reason}, {times} times", event.agents[0]);
        }
        StoredEvent { id: *id, event }
    };
    events.chunk_by(|(_, one), (_, other)| is_alike(one, other)).map(fold).collect()
}
