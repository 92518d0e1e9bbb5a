//! One place in the console, with its selection, filter and marks. A selection follows its id.

use crate::api::{Arrangement, Item, Page, Place, Row, RowId, Scene, SceneQuery};
use crate::network::AgentRow;

pub(super) const MAX_MARKS: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Screen {
    pub(super) place: Place,
    pub(super) pane: usize,
    pub(super) arrangement: Arrangement,
    /// None at the top of a list, where the worst is shown, and until a row that is far off comes.
    pub(super) selected: Option<RowId>,
    pub(super) index: usize,
    pub(super) marks: Vec<Row>,
    /// The selected column of the heat map.
    pub(super) skill: Option<String>,
    pub(super) zoom: Zoom,
    /// The place's agent, which is often known before its scene has come.
    pub(super) agent: Option<AgentRow>,
    shown: Option<(SceneQuery, Scene)>,
}

/// Which pane has the whole screen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Zoom {
    #[default]
    None,
    Detail,
    List,
}

impl Screen {
    pub(super) fn new(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    pub(super) fn scene(&self) -> Option<&Scene> {
        self.shown.as_ref().map(|(_, scene)| scene)
    }

    pub(super) fn page(&self) -> Option<&Page> {
        self.scene()?.pages.get(self.pane)
    }

    pub(super) fn row(&self) -> Option<&Row> {
        self.page()?.row(self.index)
    }

    /// In an agent's own screens, every row but a channel stands for that agent.
    pub(super) fn focus(&self) -> Option<Row> {
        match (self.row().cloned(), self.agent.clone()) {
            (Some(row), Some(agent)) if row.channel().is_none() => {
                Some(Row { subject: Some(agent.into()), ..row })
            }
            (row, agent) => row.or(agent.map(Row::from)),
        }
    }

    /// The column that was chosen, or else the selected agent's worst or first.
    pub(super) fn skill(&self) -> Option<&String> {
        let (skills, Item::Surface(surface)) = (&self.scene()?.skills, &self.row()?.item) else {
            return None;
        };
        let chosen = self.skill.as_ref().filter(|name| skills.contains(name));
        chosen
            .or(surface.trouble())
            .or_else(|| skills.iter().find(|name| surface.regions().any(|own| own == *name)))
    }

    pub(super) fn select(&mut self, index: usize) {
        let Some(page) = self.page() else { return };
        let index = index.min(page.matching.saturating_sub(1));
        (self.selected, self.index) = (page.row(index).map(|row| row.id.clone()), index);
    }

    pub(super) fn go_to_top(&mut self) {
        (self.selected, self.index) = (None, 0);
    }

    pub(super) fn focus_pane(&mut self, pane: usize) {
        if pane != self.pane {
            (self.pane, self.arrangement, self.marks) = (pane, Arrangement::default(), Vec::new());
            self.go_to_top();
        }
    }

    /// Takes the answer to `query`, unless the operator has moved on since asking.
    pub(super) fn absorb(&mut self, query: SceneQuery, scene: Scene, is_paused: bool) {
        if !self.is_listed_by(&query) {
            return;
        }
        refresh(&mut self.marks, &query, &scene);
        if is_paused && self.has_all_in_sight() {
            return self.follow_cursor(scene);
        }
        let Some(page) = scene.pages.get(self.pane) else { return };
        let found = page.rows.iter().position(|row| Some(&row.id) == self.selected.as_ref());
        let is_answer =
            query.anchor == self.selected && (self.selected.is_some() || query.index == self.index);
        match found {
            Some(offset) => self.index = page.first + offset,
            None if is_answer => {
                let heir = page.row(page.cursor).map(|row| row.id.clone());
                self.index = page.cursor;
                self.selected = heir
                    .filter(|_| self.index > 0 || self.selected.is_some())
                    .or(self.selected.take());
            }
            None => return,
        }
        if self.place.agent().is_some() {
            self.agent = scene.profile.as_ref().map(|profile| profile.agent.clone());
        }
        self.shown = Some((query, scene));
    }

    fn is_listed_by(&self, query: &SceneQuery) -> bool {
        (&query.place, query.pane, &query.arrangement)
            == (&self.place, self.pane, &self.arrangement)
    }

    pub(super) fn has_all_in_sight(&self) -> bool {
        let (Some((query, _)), Some(page)) = (&self.shown, self.page()) else { return false };
        let (half, end) = (query.reach / 2, page.first + page.rows.len());
        self.is_listed_by(query)
            && self.index.saturating_sub(half) >= page.first
            && (self.index + half).min(page.matching) <= end
    }

    /// While the display is paused, the pane under a list still shows the row that is selected.
    fn follow_cursor(&mut self, new: Scene) {
        let Some((_, old)) = &mut self.shown else { return };
        let channel =
            |scene: &Scene| scene.channel.as_ref().map(|own| own.channel.channel_id.clone());
        let agent = |scene: &Scene| scene.profile.as_ref().map(|own| own.agent.agent_id.clone());
        if (channel(old), agent(old)) != (channel(&new), agent(&new)) {
            (old.channel, old.profile) = (new.channel, new.profile);
        }
    }
}

/// Brings pinned rows up to date, and drops those that have gone.
pub(super) fn refresh(rows: &mut Vec<Row>, query: &SceneQuery, scene: &Scene) {
    rows.retain_mut(|row| match scene.pinned.iter().find(|new| new.id == row.id) {
        Some(new) => {
            row.clone_from(new);
            true
        }
        None => !query.pinned.contains(&row.id),
    });
}
