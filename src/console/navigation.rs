//! Where `enter`, `esc` and `tab` lead.

use super::model::Model;
use super::screen::{Screen, Zoom};
use crate::api::{Item, Place, RowId, Tab, View};
use crate::network::{AgentRow, Alert, Signal};

const MAX_TRAIL: usize = 32;

pub(super) struct Destination {
    place: Place,
    /// The row to select there.
    anchor: Option<RowId>,
    agent: Option<AgentRow>,
    /// For the footer.
    pub(super) hint: &'static str,
}

impl Destination {
    pub(super) fn new(place: Place, hint: &'static str) -> Self {
        Self { place, anchor: None, agent: None, hint }
    }

    fn agent(agent: &AgentRow, tab: Tab, hint: &'static str) -> Self {
        Self {
            agent: Some(agent.clone()),
            ..Self::new(Place::Agent(agent.agent_id.clone(), tab), hint)
        }
    }

    pub(super) fn topology(agent: &AgentRow, hint: &'static str) -> Self {
        Self {
            agent: Some(agent.clone()),
            ..Self::new(Place::Topology(agent.agent_id.clone()), hint)
        }
    }

    pub(super) fn evidence(alert: &Alert) -> Self {
        let place = match (alert.agent_id.as_ref().or(alert.involved.first()), alert.signal) {
            (Some(agent), _) => Place::Agent(agent.clone(), Tab::Why),
            (None, Signal::Observer) => Place::View(View::Observers),
            (None, _) => Place::View(View::Overview),
        };
        Self { anchor: Some(RowId::Alert(alert.id)), ..Self::new(place, "why") }
    }
}

impl Model {
    /// Of `enter`.
    pub(super) fn destination(&self) -> Option<Destination> {
        let (screen, row) = (self.screen(), self.screen().row()?);
        let run = |id: &String, hint| Destination::new(Place::Run(id.clone()), hint);
        Some(match (&row.item, &screen.place) {
            (Item::Channel(_), Place::Topology(_)) => Destination::topology(row.agent()?, "centre"),
            (Item::Alerts(group), _) => {
                Destination { agent: row.agent().cloned(), ..Destination::evidence(&group.lead) }
            }
            (Item::Surface(surface), _) => {
                match screen.skill().and_then(|name| surface.result(name)) {
                    Some(result) => run(&result.run_id, "run"),
                    None => Destination::agent(row.agent()?, Tab::Surface, "skills"),
                }
            }
            (Item::Skill(skill), _) => run(&skill.result.as_ref()?.run_id, "run"),
            (Item::Run(own), _) => run(&own.run_id, "tasks"),
            (Item::Attestation(_), _) => Destination::agent(row.agent()?, Tab::Surface, "skills"),
            (Item::Clue(clue), Place::Agent(id, _)) => {
                let alert = clue.alert.as_ref().filter(|own| !own.lead.samples.is_empty())?;
                let place = Place::Samples(id.clone(), alert.lead.id);
                Destination { agent: screen.agent.clone(), ..Destination::new(place, "samples") }
            }
            _ => Destination::agent(row.agent()?, Tab::Why, "why"),
        })
    }

    /// Of `t`, which also leads back from a topology to the agent in its centre.
    pub(super) fn topology(&self) -> Option<Destination> {
        let screen = self.screen();
        Some(match (&screen.place, &screen.agent) {
            (Place::Topology(_), agent) => Destination::agent(agent.as_ref()?, Tab::Why, "detail"),
            (_, agent) => Destination::topology(
                agent.as_ref().or(screen.row().and_then(|row| row.agent()))?,
                "topology",
            ),
        })
    }

    pub(super) fn open(&mut self, Destination { place, anchor, agent, .. }: Destination) {
        if let Place::View(view) = place {
            return self.go_to(view);
        }
        if self.screen().place != place {
            self.trail.drain(..self.trail.len().saturating_sub(MAX_TRAIL));
            self.trail.push(Screen::new(place));
            self.screen_mut().agent = agent;
        }
        self.screen_mut().selected = anchor;
    }

    pub(super) fn go_to(&mut self, view: View) {
        self.view = view;
        self.trail.clear();
    }

    /// What `esc` would undo. The latest kind of change goes first.
    pub(super) fn retreat(&self) -> Option<Retreat> {
        let screen = self.screen();
        let steps = [
            (screen.zoom != Zoom::None, Retreat::Shrink),
            (!screen.marks.is_empty(), Retreat::Unmark),
            (!screen.arrangement.filter.is_empty(), Retreat::ClearFilter),
            (!self.trail.is_empty(), Retreat::Back),
        ];
        steps.into_iter().find_map(|(applies, step)| applies.then_some(step))
    }

    pub(super) fn go_back(&mut self) {
        match self.retreat() {
            Some(Retreat::Shrink) => self.screen_mut().zoom = Zoom::None,
            Some(Retreat::Unmark) => self.screen_mut().marks.clear(),
            Some(Retreat::ClearFilter) => self.screen_mut().arrangement.filter.clear(),
            Some(Retreat::Back) | None => drop(self.trail.pop()),
        }
    }

    pub(super) fn show_tab(&mut self, tab: Tab) {
        let screen = self.screen_mut();
        if let Place::Agent(id, _) = &screen.place {
            let (place, agent) = (Place::Agent(id.clone(), tab), screen.agent.take());
            *screen = Screen::new(place);
            screen.agent = agent;
        }
    }

    /// To the next tab or pane, and from a view's last pane to the next view.
    pub(super) fn step_across(&mut self, by: isize) {
        let turn = |at: usize, count: usize| (at + count).wrapping_add_signed(by) % count;
        let (pane, panes) = (self.screen().pane, self.screen().place.panes());
        let is_past_end = pane.checked_add_signed(by).is_none_or(|next| next >= panes);
        match self.screen().place {
            Place::Agent(_, tab) => self.show_tab(Tab::ALL[turn(tab as usize, Tab::ALL.len())]),
            Place::View(view) if is_past_end => {
                self.screen_mut().focus_pane(0);
                self.go_to(View::ALL[turn(view as usize, View::ALL.len())]);
            }
            _ => self.screen_mut().focus_pane(turn(pane, panes)),
        }
    }

    /// As [`Self::step_across`], but through the columns of the heat map.
    pub(super) fn step_sideways(&mut self, by: isize) {
        let screen = self.screen_mut();
        let Some((name, scene)) = screen.skill().zip(screen.scene()) else {
            return self.step_across(by);
        };
        let at = scene.skills.iter().position(|own| own == name).unwrap_or(0);
        screen.skill = Some(scene.skills.get(at.saturating_add_signed(by)).unwrap_or(name).clone());
    }
}

#[derive(Clone, Copy)]
pub(super) enum Retreat {
    Shrink,
    Unmark,
    ClearFilter,
    Back,
}

impl Retreat {
    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::Shrink => "shrink",
            Self::Unmark => "unmark",
            Self::ClearFilter => "clear filter",
            Self::Back => "back",
        }
    }
}
