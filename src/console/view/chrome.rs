//! What surrounds every view: the header, the tabs or the trail, and the footer.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::style::{ACCENT, Tone, fit, fitting, quiet};
use super::words::{age, agent_state, health_tone, severity_tone, trend};
use crate::api::{Place, Tab, View};
use crate::console::keys::{self, UNLISTED, Verb};
use crate::console::model::{Mode, Model, Setting, Target};
use crate::network::{self, counted, grouped};

/// Data that is older than this is no longer called live.
const FRESH: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

/// A part of a line, by how readily it is left out.
pub(super) type Part = (u8, Line<'static>, Side);

pub(super) fn spread(canvas: &mut Canvas<'_>, area: Rect, parts: Vec<Part>) {
    let area =
        if area.width > 20 { Rect { x: area.x + 1, width: area.width - 2, ..area } } else { area };
    let parts = fitting(parts, 2, area.width.into());
    let joined = |side| {
        let own = parts
            .iter()
            .filter(|(_, own)| *own == side)
            .flat_map(|(line, _)| std::iter::once("  ".into()).chain(line.spans.clone()));
        Line::from_iter(own.skip(1))
    };
    canvas.line(area, joined(Side::Right).right_aligned());
    canvas.line(area, joined(Side::Left));
}

pub(super) fn header(canvas: &mut Canvas<'_>, model: &Model, area: Rect) {
    let left = |spare, span: Span<'static>| (spare, span.into(), Side::Left);
    let network = model.summary.as_ref().map(|summary| &summary.network);
    let name = match &model.setting {
        Setting::Replay { name } => Some(name),
        _ => network.map(|own| &own.homeostasis.network_id),
    };
    let mut parts = vec![left(6, Span::styled("nerve", ACCENT.bold()))];
    parts.extend(name.map(|name| (3, fit(name.clone().bold().into(), 20), Side::Left)));
    match network.filter(|_| model.lost.is_none()) {
        None => parts.push(left(0, Tone::Idle.mark("UNKNOWN").bold())),
        Some(network) => {
            let state = network.homeostasis.homeostasis_state;
            let lasted = format!(" for {}", age(network.at, Some(network.homeostasis.state_since)));
            let health = health_tone(state).mark(state.to_string().to_uppercase()).bold();
            parts.push((
                0,
                vec![
                    health,
                    quiet(if area.width >= 80 && network.scanned_at.is_some() {
                        lasted
                    } else {
                        String::new()
                    }),
                ]
                .into(),
                Side::Left,
            ));
            parts.push(left(
                2,
                match network.mode {
                    _ if model.is_replay() => quiet("replay"),
                    network::Mode::Enforce if network.homeostasis.advisory => {
                        Span::styled("advisory", Tone::Warning.style())
                    }
                    network::Mode::Enforce => "enforcing".into(),
                    network::Mode::Shadow => Span::styled("shadow mode", Tone::Warning.style()),
                },
            ));
            let alerts = network
                .severity
                .map(|own| severity_tone(own).mark(counted(network.alerts, "alert")));
            parts.push(left(1, alerts.unwrap_or(quiet("no alerts"))));
            parts.extend(
                (network.silenced > 0)
                    .then(|| left(7, quiet(format!("{} silenced", network.silenced)))),
            );
        }
    }
    parts.extend(model.look.read_only.then(|| left(2, Span::styled("read-only", ACCENT))));
    parts.push((1, freshness(model).into(), Side::Right));
    let clock = |own: &network::Headlines| {
        (5, quiet(format!("{} UTC", own.at.time_of_day())).into(), Side::Right)
    };
    parts.extend(network.map(clock));
    spread(canvas, area, parts);
}

fn freshness(model: &Model) -> Span<'static> {
    match (&model.lost, model.summary.as_ref().map(|summary| summary.playback)) {
        (Some(_), _) => Tone::Bad.mark("no contact"),
        (None, None) => Tone::Pending.mark("connecting"),
        (None, Some(Some(playback))) if playback.ended => Tone::Idle.mark("ended"),
        (None, Some(Some(playback))) => {
            let motion = if playback.paused { "paused" } else { "playing" };
            Tone::Pending.mark(format!("{motion} {}×", grouped(playback.speed.into())))
        }
        _ if model.now - model.heard_at > FRESH => {
            Tone::Warning.mark(format!("{} old", age(model.now, Some(model.heard_at))))
        }
        _ if model.paused.is_some() => Tone::Warning.mark("paused"),
        _ => Tone::Good.mark("live"),
    }
}

pub(super) fn tabs(canvas: &mut Canvas<'_>, model: &Model, area: Rect) {
    if !model.trail.is_empty() {
        return trail(canvas, model, area);
    }
    let labels = |style: usize| {
        View::ALL.map(|view| {
            let name = match (view, style) {
                (View::Attestations, 2) => "Attest".into(),
                (View::Observers, 2) => "Rules".into(),
                _ => format!("{view:?}"),
            };
            let number = view as usize + 1;
            let label = match style {
                _ if view == model.view => {
                    Span::styled(format!("[{number} {name}]"), ACCENT.bold()).into()
                }
                0 => Line::from(vec![format!(" {number} ").into(), quiet(format!("{name} "))]),
                1 | 2 => Line::from(vec![format!("{number} ").into(), quiet(name)]),
                _ => number.to_string().into(),
            };
            (label, Target::View(view))
        })
    };
    let fits = |labels: &[(Line<'_>, Target); 8]| {
        labels.iter().map(|(own, _)| own.width() + 1).sum::<usize>() <= area.width.into()
    };
    strip(canvas, area, area.x + 1, (0..3).map(labels).find(fits).unwrap_or_else(|| labels(3)));
}

/// Labels that can be clicked, from the column `x` on.
fn strip(
    canvas: &mut Canvas<'_>,
    area: Rect,
    mut x: u16,
    labels: impl IntoIterator<Item = (Line<'static>, Target)>,
) {
    for (label, target) in labels {
        let own = Rect { x, width: label.width() as u16, ..area };
        canvas.line(own.intersection(area), label);
        canvas.targets.push((own, target));
        x = own.right().saturating_add(1);
    }
}

/// Where the operator is, and for an agent its state and tabs.
fn trail(canvas: &mut Canvas<'_>, model: &Model, mut area: Rect) {
    let screen = model.screen();
    if let Place::Agent(_, open) = screen.place {
        let label = |tab| match tab == open {
            true => Span::styled(format!("[{tab:?}]"), ACCENT.bold()),
            false => quiet(format!("{tab:?}")),
        };
        let labels = Tab::ALL.into_iter().filter(|tab| area.width >= 70 || *tab == open);
        let labels = Vec::from_iter(labels.map(|tab| (Line::from(label(tab)), Target::Tab(tab))));
        let width = labels.iter().map(|(own, _)| own.width() as u16 + 1).sum::<u16>();
        strip(canvas, area, area.right() - width, labels);
        area.width -= width;
    }
    let here = match &screen.place {
        Place::Agent(id, _) => id.to_string(),
        Place::Samples(id, _) => format!("{id} › samples"),
        Place::Topology(id) => format!("{id} › topology"),
        Place::Group(_) => "one cause".into(),
        Place::Run(_) | Place::View(_) => "one run".into(),
    };
    let above = format!("{:?} › {}", model.view, if model.trail.len() > 1 { "… › " } else { "" });
    let mut parts = vec![(
        0,
        fit(vec![quiet(above), here.bold()].into(), usize::from(area.width) * 2 / 3),
        Side::Left,
    )];
    if let Some(agent) = &screen.agent {
        parts.push((1, agent_state(agent).into(), Side::Left));
        parts.push((2, format!("trust {}", agent.trust).into(), Side::Left));
        parts.push((3, trend(agent, 12).into(), Side::Left));
    }
    spread(canvas, area, parts);
}

pub(super) fn hint(spare: u8, key: &'static str, meaning: &'static str, side: Side) -> Part {
    (spare, Line::from(vec![Span::styled(key, ACCENT), " ".into(), meaning.into()]), side)
}

pub(super) fn footer(canvas: &mut Canvas<'_>, model: &Model, mut area: Rect) {
    let (side, hints): (_, &[_]) = match &model.mode {
        Mode::Browse => {
            let listed = keys::available(model).filter(|own| own.spare != UNLISTED);
            let parts = listed.map(|own| {
                let side = if matches!(own.verb, Verb::Palette | Verb::Help | Verb::Quit) {
                    Side::Right
                } else {
                    Side::Left
                };
                hint(own.spare_in(model), own.name, own.hint_in(model), side)
            });
            return spread(canvas, area, parts.collect());
        }
        Mode::Filter(field) => {
            let width = area.width / 2;
            canvas.field(Rect { width, ..area }, " /", field, true);
            area = Rect { x: area.x + width, width: area.width - width, ..area };
            (Side::Right, &[("enter", "keep"), ("esc", "clear"), ("!", "negates")])
        }
        Mode::Palette(_) => (
            Side::Left,
            &[("enter", "choose"), ("↑↓", "move"), ("tab", "complete"), ("esc", "close")],
        ),
        Mode::Help(_) => (Side::Left, &[("↑↓", "scroll"), ("esc", "close")]),
        Mode::Confirm(own) if own.focus + 1 < own.fields.len() => {
            (Side::Left, &[("enter", "next"), ("esc", "cancel")])
        }
        Mode::Confirm(own) if own.focus < own.fields.len() => {
            (Side::Left, &[("enter", "confirm"), ("esc", "cancel")])
        }
        Mode::Confirm(_) => (Side::Left, &[("y", "confirm"), ("esc", "cancel"), ("tab", "move")]),
    };
    spread(canvas, area, hints.iter().map(|(key, meaning)| hint(0, key, meaning, side)).collect());
}
