//! Everything that the console knows. It holds the node's verdicts and never makes its own.

use std::collections::HashMap;
use std::time::Duration;

use ratatui::layout::Rect;

use super::dialog::Dialog;
use super::field::Field;
use super::palette::Palette;
use super::screen::Screen;
use crate::api::{Place, Row, RowId, SceneQuery, Summary, Tab, View};
use crate::attest::Review;
use crate::network::{AgentId, AgentRow, Timestamp};
use crate::support::Problem;

/// The spans that charts can cover, in minutes.
const RANGES: [u64; 7] = [1, 5, 15, 60, 360, 1440, 10_080];
const NOTICE_TIME: Duration = Duration::from_secs(8);
const LEAST_REACH: usize = 40;

/// How the console came to be running.
#[derive(Clone, Debug)]
pub enum Setting {
    Attached {
        address: String,
    },
    /// It started the node, so quitting stops the gateway.
    OwnsNode,
    Demo {
        attacks: Vec<Attack>,
        running: Option<usize>,
    },
    Replay {
        name: String,
    },
}

/// One that the demo can stage.
#[derive(Clone, Debug)]
pub struct Attack {
    pub name: String,
    pub summary: String,
    pub subject: AgentId,
    /// What is said once it has begun, and once nerve has noticed.
    pub story: &'static str,
    pub pointer: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub read_only: bool,
    pub ascii: bool,
    pub colour: bool,
    pub mouse: bool,
}

#[derive(Debug)]
pub(super) struct Model {
    pub(super) setting: Setting,
    pub(super) look: Look,
    /// By this machine's clock. Ages are by the node's, which every scene brings.
    pub(super) now: Timestamp,
    pub(super) height: u16,
    /// The latest, even while the display is paused, and when it came.
    pub(super) summary: Option<Summary>,
    pub(super) heard_at: Timestamp,
    pub(super) lost: Option<Lost>,
    pub(super) view: View,
    /// Each view keeps its own place and filter.
    pub(super) roots: [Screen; View::ALL.len()],
    /// What has been opened over the view, innermost last.
    pub(super) trail: Vec<Screen>,
    pub(super) mode: Mode,
    pub(super) notice: Option<Notice>,
    pub(super) paused: Option<Pause>,
    pub(super) chosen_range: Option<usize>,
    /// Whether every agent has had a baseline. An attack before that would become the baseline.
    pub(super) has_learned: bool,
    /// The subject of the demo's attack.
    pub(super) victim: Option<AgentRow>,
    /// The full checks that the operator has asked for, each with its time.
    pub(super) audits: HashMap<AgentId, (Review, Timestamp)>,
}

#[derive(Debug)]
pub(super) struct Lost {
    pub(super) problem: Problem,
    pub(super) retry_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pause {
    pub(super) at: Timestamp,
    pub(super) last_event: u64,
}

#[derive(Debug)]
pub(super) enum Mode {
    Browse,
    Filter(Field),
    Palette(Palette),
    /// With the first line that is shown.
    Help(usize),
    Confirm(Box<Dialog>),
}

/// The outcome of the last action, shown for a few seconds.
#[derive(Debug)]
pub(super) struct Notice {
    pub(super) text: String,
    pub(super) failed: bool,
    pub(super) until: Timestamp,
}

/// What a click on some part of the screen selects.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    View(View),
    Tab(Tab),
    Row { pane: usize, index: usize },
}

pub(super) type Targets = Vec<(Rect, Target)>;

impl Model {
    pub(super) fn new(setting: Setting, look: Look, now: Timestamp) -> Self {
        Self {
            setting,
            look,
            now,
            height: 0,
            summary: None,
            heard_at: now,
            lost: None,
            view: View::Overview,
            roots: View::ALL.map(|view| Screen::new(Place::View(view))),
            trail: Vec::new(),
            mode: Mode::Browse,
            notice: None,
            paused: None,
            chosen_range: None,
            has_learned: false,
            victim: None,
            audits: HashMap::new(),
        }
    }

    pub(super) fn screen(&self) -> &Screen {
        self.trail.last().unwrap_or(&self.roots[self.view as usize])
    }

    pub(super) fn screen_mut(&mut self) -> &mut Screen {
        self.trail.last_mut().unwrap_or(&mut self.roots[self.view as usize])
    }

    /// What the screen needs now.
    pub(super) fn query(&self) -> SceneQuery {
        let screen = self.screen();
        let (bound, name) = match &self.mode {
            Mode::Confirm(dialog) => (&dialog.subjects[..], None),
            Mode::Palette(palette) => (&[][..], palette.name()),
            _ => Default::default(),
        };
        let victim = self.attack().map(|attack| RowId::Agent(attack.subject.clone()));
        SceneQuery {
            place: screen.place.clone(),
            pane: screen.pane,
            arrangement: screen.arrangement.clone(),
            anchor: screen.selected.clone(),
            index: screen.index,
            reach: usize::from(self.height).max(LEAST_REACH),
            pinned: screen
                .marks
                .iter()
                .chain(bound)
                .map(|row| row.id.clone())
                .chain(victim)
                .collect(),
            since: self.paused.map(|pause| pause.last_event),
            name,
        }
    }

    /// Whether the screen needs more than the answer to `asked`, before the next poll. A cursor
    /// that moves among rows that are here is no reason, unless the node describes its row.
    pub(super) fn cannot_wait(&self, asked: SceneQuery) -> bool {
        let (screen, wanted) = (self.screen(), self.query());
        let is_described = screen.scene().is_none_or(|scene| {
            scene.channel.is_some() || screen.place == Place::View(View::Agents)
        });
        let has_moved = asked.anchor != wanted.anchor
            || (wanted.anchor.is_none() && asked.index != wanted.index);
        (has_moved && (is_described || !screen.has_all_in_sight()))
            || SceneQuery { anchor: wanted.anchor.clone(), index: wanted.index, ..asked } != wanted
    }

    pub(super) fn is_live(&self) -> bool {
        self.summary.is_some() && self.lost.is_none()
    }

    pub(super) fn is_replay(&self) -> bool {
        matches!(self.setting, Setting::Replay { .. })
    }

    pub(super) fn can_act(&self) -> bool {
        self.is_live() && !self.look.read_only && !self.is_replay()
    }

    pub(super) fn attacks(&self) -> &[Attack] {
        if let Setting::Demo { attacks, .. } = &self.setting { attacks } else { &[] }
    }

    /// The one that is under way.
    pub(super) fn attack(&self) -> Option<&Attack> {
        let Setting::Demo { attacks, running } = &self.setting else { return None };
        attacks.get((*running)?)
    }

    /// The rows that an action would apply to: those marked, or else the one in focus.
    pub(super) fn subjects(&self) -> Vec<Row> {
        let screen = self.screen();
        if screen.marks.is_empty() { Vec::from_iter(screen.focus()) } else { screen.marks.clone() }
    }

    /// Until one is chosen, the shortest that holds sixty cycles.
    fn range_index(&self) -> usize {
        let cycle = self.summary.as_ref().map_or(60, |summary| summary.network.cycle_seconds);
        let usual = || RANGES.partition_point(|minutes| *minutes < cycle).min(RANGES.len() - 1);
        self.chosen_range.unwrap_or_else(usual)
    }

    pub(super) fn range(&self) -> Duration {
        Duration::from_mins(RANGES[self.range_index()])
    }

    pub(super) fn widen_range(&mut self, steps: isize) {
        self.chosen_range =
            Some(self.range_index().saturating_add_signed(steps).min(RANGES.len() - 1));
    }

    pub(super) fn notify(&mut self, outcome: Result<String, String>) {
        let (failed, Ok(text) | Err(text)) = (outcome.is_err(), outcome);
        self.notice = Some(Notice { text, failed, until: self.now + NOTICE_TIME });
    }
}
