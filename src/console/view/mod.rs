//! Drawing. Each view has a file, and none of them changes the model.

mod agents;
mod alerts;
mod attestations;
mod banner;
mod canvas;
mod channels;
mod charts;
mod chrome;
mod corroboration;
mod evidence;
mod history;
mod layout;
mod observers;
mod overlays;
mod overview;
mod plain;
mod probes;
mod style;
mod surfaces;
mod table;
mod topology;
mod welcome;
mod words;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Modifier;

pub(super) use self::welcome::welcome;
use super::model::{Mode, Model, Setting, Targets};
use super::screen::Screen;
use crate::api::{Item, Place, Scene, Tab, View};
use crate::network::Timestamp;
use canvas::Canvas;
use style::quiet;

/// Below this there is room only for the line of health.
const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 8;

/// What a view is drawn from.
#[derive(Clone, Copy)]
struct Shown<'a> {
    model: &'a Model,
    screen: &'a Screen,
    scene: &'a Scene,
    /// When the scene was made, by the node's clock.
    now: Timestamp,
}

impl Shown<'_> {
    fn selected(&self) -> Option<&Item> {
        self.screen.row().map(|row| &row.item)
    }
}

pub(super) fn view(model: &Model, frame: &mut Frame<'_>) -> Targets {
    Canvas::paint(frame, model.look, |canvas, area| {
        let banner = banner::lines(model, area.width);
        let (row, banner_rows) = (Constraint::Length(1), Constraint::Length(banner.len() as u16));
        let heights = [row, row, Constraint::Fill(1), banner_rows, row];
        let [header, tabs, body, above_footer, footer] = Layout::vertical(heights).areas(area);
        if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
            chrome::header(canvas, model, area);
        } else {
            chrome::header(canvas, model, header);
            chrome::tabs(canvas, model, tabs);
            place(canvas, model, body);
            if model.lost.is_some() {
                canvas.buffer.set_style(body, Modifier::DIM);
            }
            canvas.lines(above_footer, banner);
            chrome::footer(canvas, model, footer);
        }
        match &model.mode {
            Mode::Browse | Mode::Filter(_) => {}
            Mode::Palette(palette) => overlays::palette(canvas, model, palette, area),
            Mode::Help(first) => overlays::help(canvas, model, *first, area),
            Mode::Confirm(dialog) => overlays::dialog(canvas, dialog, area),
        }
    })
}

fn place(canvas: &mut Canvas<'_>, model: &Model, area: Rect) {
    let screen = model.screen();
    let Some(scene) = screen.scene() else {
        let waiting = match (&model.setting, model.is_live()) {
            (Setting::Attached { address }, false) => format!("Connecting to {address}…"),
            (Setting::OwnsNode, false) => "Starting the node…".into(),
            _ => "Loading…".into(),
        };
        return canvas.text_panel(area, "", "", vec![quiet(waiting).into()]);
    };
    let shown = Shown { model, screen, scene, now: scene.summary.network.at };
    let draw = match &screen.place {
        place if place.agent().is_some() && scene.profile.is_none() => {
            return canvas.text_panel(
                area,
                "",
                "",
                vec!["This agent is not in the network.".into()],
            );
        }
        Place::View(View::Overview) => overview::draw,
        Place::View(View::Agents) => agents::draw,
        Place::View(View::Channels) | Place::Agent(_, Tab::Channels) => channels::draw,
        Place::View(View::Alerts) | Place::Group(_) => alerts::draw,
        Place::View(View::Surfaces) => surfaces::heat_map,
        Place::View(View::Probes) => probes::runs,
        Place::View(View::Attestations) => attestations::draw,
        Place::View(View::Observers) => observers::draw,
        Place::Agent(_, Tab::Why) => evidence::draw,
        Place::Agent(_, Tab::Surface) => surfaces::skills,
        Place::Agent(_, Tab::History) => history::draw,
        Place::Samples(..) => evidence::samples,
        Place::Topology(_) => topology::draw,
        Place::Run(_) => probes::tasks,
    };
    draw(canvas, shown, area);
}
