//! Events, newest first: the network's on the overview, and one agent's in its detail.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Shown;
use super::canvas::Canvas;
use super::layout::{FILL, zoomed};
use super::style::{ACCENT, Tone, quiet};
use super::table::{Column, List};
use super::words::{health_tone, severity_tone};
use crate::api::{Item, Row};
use crate::network::{Event, EventKind, Timestamp};

const NONE: [&str; 1] = ["Nothing yet."];

pub(super) fn recent(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let list = List::new("Recent changes", &NONE, vec![Column::snug(""), Column::rest("", 10)]);
    List { pane: 2, note: Some(String::new()), ..list }
        .draw(canvas, shown, area, |row| cells(shown.now, row));
}

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let [list, below] =
        zoomed(area, shown.screen.zoom, [FILL, if shown.selected().is_some() { 3 } else { 0 }], 1);
    let columns = vec![Column::snug("TIME"), Column::rest("WHAT", 10)];
    List::new("History", &NONE, columns).draw(canvas, shown, list, |row| cells(shown.now, row));
    match shown.selected() {
        Some(Item::Event(own)) => {
            canvas.text_panel(
                below,
                &own.event.at.to_string(),
                &format!("event {}", own.id),
                vec![own.event.summary.clone().into()],
            );
        }
        _ => canvas.text_panel(below, "", "", Vec::new()),
    }
}

fn cells(now: Timestamp, row: &Row) -> Option<Vec<Line<'static>>> {
    let Item::Event(stored) = &row.item else { return None };
    let (event, day) = (&stored.event, stored.event.at.day());
    let time = if day == now.day() {
        event.at.time_of_day()
    } else {
        format!("{day} {}", event.at.time_of_day())
    };
    let summary =
        if event.is_routine() { quiet(&event.summary) } else { event.summary.clone().into() };
    Some(vec![quiet(time).into(), vec![glyph(event), summary].into()])
}

fn glyph(event: &Event) -> Span<'static> {
    let tone = match &event.kind {
        EventKind::OperatorAction(_) => return Span::styled("› ", ACCENT.bold()),
        EventKind::ObserverAlert { severity, silenced: false, .. } => severity_tone(*severity),
        EventKind::HomeostasisReport { trace, .. } => health_tone(trace.homeostasis_state),
        EventKind::AgentPruned { .. } => Tone::Bad,
        EventKind::TrustUpdate { trust_score, previous, .. } if trust_score < previous => {
            Tone::Warning
        }
        EventKind::AlertResolved { .. } | EventKind::AgentRestored { .. } => Tone::Good,
        _ => Tone::Idle,
    };
    tone.mark("")
}
