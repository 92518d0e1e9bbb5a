//! One agent between its callers and its callees. The whole graph is never drawn.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::canvas::Canvas;
use super::layout::{FILL, zoomed};
use super::style::quiet;
use super::table::{Column, List};
use super::words::{agent_state, agent_tone, channel_state};
use super::{Shown, channels};
use crate::network::{ChannelState, grouped};

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let Some(agent) = &shown.screen.agent else { return };
    let [mut graph, below] = zoomed(area, shown.screen.zoom, [FILL, 7], 1);
    graph.height = graph.height.saturating_sub(below.height.min(1));
    let middle = if area.width >= 70 { (area.width / 4).max(22) } else { 0 };
    let [left, centre, right] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(middle), Constraint::Fill(1)])
            .areas(graph);
    let sides =
        [("Callers", "Nobody has called it.", left), ("Callees", "It has called nobody.", right)];
    for (pane, (title, empty, area)) in sides.into_iter().enumerate() {
        let columns = vec![
            Column::rest("AGENT", 14),
            Column::snug("CHANNEL"),
            Column::number("RATE", 5).spare(1),
        ];
        let rows = shown.scene.pages.get(pane).map_or(0, |page| page.matching);
        let area = area.centered_vertically(Constraint::Length(rows.clamp(2, 999) as u16 + 3));
        List { pane, ..List::new(title, &[empty], columns) }.draw(canvas, shown, area, |row| {
            let channel = row.channel()?;
            let (name, state) =
                (channel.channel_id.ends()[pane].to_string(), channel_state(channel));
            let glyph = row.agent().map_or(quiet("· "), |far| agent_tone(far).mark(""));
            let state =
                if channel.state == ChannelState::Active { quiet(channel.word()) } else { state };
            Some(vec![vec![glyph, name.into()].into(), state.into(), grouped(channel.rate).into()])
        });
    }
    if !centre.is_empty() {
        let band = centre.centered_vertically(Constraint::Length(5));
        let wire = band.centered_vertically(Constraint::Length(1));
        let has_calls =
            |pane: usize| shown.scene.pages.get(pane).is_some_and(|page| page.total > 0);
        for (_, x) in
            [wire.x, wire.right() - 2].into_iter().enumerate().filter(|(pane, _)| has_calls(*pane))
        {
            canvas.line(Rect { x, width: 2, ..wire }, "─→");
        }
        let inside = canvas.panel(Rect { x: band.x + 2, width: band.width - 4, ..band }, "", "");
        let lines = [
            agent.agent_id.to_string().bold(),
            agent_state(agent),
            format!("trust {}", agent.trust).into(),
        ];
        canvas.lines(inside, lines.map(|span| Line::from(span).centered()));
    }
    channels::detail(canvas, shown, below);
}
