//! View 2: every agent, and the shorter form of that table on the overview.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::Canvas;
use super::layout::{FILL, beside, zoomed};
use super::style::{bar, quiet};
use super::table::{Column, List};
use super::words::{age, agent_state, drift_tone, or_unknown, trend};
use super::{Shown, charts};
use crate::network::{AgentRow, AgentState, grouped};

const NONE: [&str; 2] = [
    "No agents yet.",
    "Add one to nerve.toml, start afresh with `nerve init NAME=URL`, or try `nerve demo`.",
];
const TREND: usize = 8;

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let selected = shown.screen.row().and_then(|row| row.agent());
    let listed = shown.screen.page().map_or(0, |page| page.total.min(999)) as u16;
    let rows = area.height.saturating_sub(listed + 4).clamp(area.height / 4, area.height / 2);
    let rows = if selected.is_some() && area.height >= 18 { rows } else { 0 };
    let [list, below] = zoomed(area, shown.screen.zoom, [FILL, rows], 1);
    let more = [
        Column::text("DRIFT", 6),
        Column::snug("ROLE").spare(3),
        Column::number("SKILLS", 6).spare(1),
        Column::number("RATE", 6).spare(4),
        Column::number("OBS", 3).spare(2),
        Column::number("SEEN", 4).spare(1),
        Column::rest("WHY", 16).spare(5),
    ];
    List::new("Agents", &NONE, columns(more)).draw(canvas, shown, list, |row| {
        let agent = row.agent()?;
        let drift = agent.drift.map_or(vec![quiet("--")], |level| bar(level, 6, drift_tone(agent)));
        Some(cells(
            agent,
            [
                drift.into(),
                agent.role.to_string().into(),
                or_unknown(agent.skills.map(|[covered, all]| format!("{covered}/{all}"))).into(),
                grouped(agent.rate).into(),
                agent.observers.to_string().into(),
                age(shown.now, agent.seen_at).into(),
                why(agent),
            ],
        ))
    });
    let [own, all] = beside(below, area.width / 3);
    let is_selected = |agent: &AgentRow| selected.is_some_and(|own| own.agent_id == agent.agent_id);
    match shown.scene.profile.as_ref().filter(|profile| is_selected(&profile.agent)) {
        Some(profile) => charts::trust_and_evidence(canvas, shown, own, profile),
        None => canvas.text_panel(own, "Trust", "", Vec::new()),
    }
    charts::histogram(canvas, all, "Agents by trust", shown.scene.trust_spread);
}

pub(super) fn summary(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let note = Some(format!("{} healthy", grouped(shown.scene.healthy as f64)));
    let list = List {
        note,
        ..List::new("Agents, worst first", &NONE, columns([Column::rest("WHY", 10).spare(1)]))
    };
    list.draw(canvas, shown, area, |row| row.agent().map(|agent| cells(agent, [why(agent)])));
}

fn why(agent: &AgentRow) -> Line<'static> {
    if agent.state <= AgentState::Learning {
        quiet(&agent.why).into()
    } else {
        agent.why.clone().into()
    }
}

fn columns(more: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let first = [
        Column::snug("AGENT"),
        Column::snug("STATE"),
        Column::number("TRUST", 5),
        Column::text("TREND", TREND).spare(1),
    ];
    first.into_iter().chain(more).collect()
}

fn cells(agent: &AgentRow, more: impl IntoIterator<Item = Line<'static>>) -> Vec<Line<'static>> {
    let first = [
        agent.agent_id.to_string().into(),
        agent_state(agent).into(),
        agent.trust.to_string().into(),
        trend(agent, TREND).into(),
    ];
    first.into_iter().chain(more).collect()
}
