//! One agent: the verdict as a sentence, then the proof.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, rows_for};
use super::layout::{FILL, beside, stack, zoomed};
use super::style::{Tone, quiet};
use super::surfaces::probe_line;
use super::table::{Column, List};
use super::words::{figure, or_unknown, sentence, severity_tone};
use super::{Shown, alerts, charts, corroboration};
use crate::api::{Item, Row};
use crate::console::screen::Zoom;
use crate::network::{AgentState, Alert, Clue, Profile, Stance, grouped};

const MAX_EXAMPLE_ROWS: u16 = 9;

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let Some(profile) = &shown.scene.profile else { return };
    let agent = &profile.agent;
    let alert = shown.screen.row().and_then(Row::alerts).map(|group| &group.lead);
    let mut verdict = vec![sentence(&agent.why).into()];
    // For a suspect agent, the alert's next step says the same in more detail.
    if agent.state != AgentState::Suspect || alert.and_then(Alert::get_next_step).is_none() {
        verdict.push(quiet(&profile.outlook).into());
    }
    let jaggedness = profile.jaggedness.iter().map(|own| own.clone().into());
    let jaggedness = Vec::from_iter(jaggedness.chain(probe_line(shown, &agent.agent_id)));
    let [above, under] =
        [&verdict, &jaggedness].map(|lines| rows_for(lines, area.width, (area.height / 5).max(2)));
    let table = shown.screen.page().map_or(0, |page| page.total).clamp(3, 10) as u16 + 1;
    let findings = alert.map(corroboration::list_findings).unwrap_or_default();
    let finding_rows = rows_for(&findings, area.width, (area.height / 4).max(2));
    let free_rows =
        area.height.saturating_sub(above + table + 4 + finding_rows + finding_rows.min(1));
    // The last pane shrinks before the example and the charts do.
    let min_picture_rows = if shown.scene.canary_example.is_some() { 5 } else { 3 };
    let under = under.min(free_rows.saturating_sub(min_picture_rows + 1));
    let pictures = free_rows.saturating_sub(under + under.min(1)).clamp(3, 20);
    let [why, proof, corroborated, picture, jagged] =
        zoomed(area, shown.screen.zoom, [above, FILL, finding_rows, pictures, under], 3);

    let title =
        if agent.state > AgentState::Learning { "Why it was flagged" } else { "How it is doing" };
    canvas.text_panel(why, title, "", verdict);
    clues(canvas, shown, proof, profile);
    let note = alert.map(|alert| format!("alert {}", alert.id)).unwrap_or_default();
    canvas.text_panel(corroborated, "Corroboration", &note, findings);
    let picture = draw_canary(canvas, shown, picture);
    let [selected, past] = match picture.height {
        14.. => stack(picture, [5, FILL]),
        _ => beside(picture, if area.width >= 70 { area.width * 11 / 20 } else { 0 }),
    };
    clue(canvas, shown, selected);
    charts::trust_and_evidence(canvas, shown, past, profile);
    canvas.text_panel(jagged, "Change, or a known weak spot (jaggedness)?", "", jaggedness);
}

/// Draws the example canary, if there is one, and returns the part of `area` that is left for charts.
fn draw_canary(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) -> Rect {
    let Some(example) = &shown.scene.canary_example else { return area };
    let max_rows = if shown.screen.zoom == Zoom::Detail { area.height } else { MAX_EXAMPLE_ROWS };
    let row_count = corroboration::count_example_rows(example, area.width, max_rows);
    // `stack` omits the first pane if both do not fit, but here the charts are the ones to omit.
    let (upper, lower) = match stack(area, [row_count, FILL]) {
        [upper, _] if upper.is_empty() => (area, Rect::ZERO),
        [upper, lower] => (upper, lower),
    };
    corroboration::draw_example(canvas, upper, example);
    lower
}

fn clues(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect, profile: &Profile) {
    let mut columns =
        vec![Column::rest("SIGNAL", 24), Column::number("NOW", 0), Column::number("AGAINST", 0)];
    columns.extend(profile.observers.iter().map(|id| Column::text(id.as_str(), 11).spare(1)));
    columns.push(Column::text("ALERT", 14).spare(2));
    let note = profile.fingerprint.map(|digest| format!("baseline {}", digest.short()));
    let list = List { note, ..List::new("Evidence", &["Nothing has been measured yet."], columns) };
    list.draw(canvas, shown, area, |row| {
        let Item::Clue(clue) = &row.item else { return None };
        let value = |pick: fn(&_) -> f64| {
            or_unknown(clue.evidence.as_ref().map(|own| figure(own, pick(own)))).into()
        };
        let is_past = clue.alert.as_ref().is_some_and(|own| !own.is_firing());
        let name = sentence(if clue.evidence.is_some() { &clue.name } else { &clue.sentence });
        let name = name.trim_end_matches('.').to_owned();
        let tone = clue
            .alert
            .as_ref()
            .filter(|_| !is_past)
            .map_or(Tone::Idle, |own| severity_tone(own.severity));
        let mut cells = vec![
            vec![tone.mark(""), if is_past { quiet(name) } else { name.into() }].into(),
            value(|own| own.now),
            value(|own| own.baseline),
        ];
        cells.extend((0..profile.observers.len()).map(|at| stance(clue.stances.get(at)).into()));
        cells.extend(clue.alert.as_ref().map(|own| alerts::state(own).into()));
        Some(cells)
    });
}

fn stance(stance: Option<&Stance>) -> Span<'static> {
    match stance {
        None | Some(Stance::Unknown) => quiet("--"),
        Some(Stance::Normal) => Tone::Good.mark("normal"),
        Some(Stance::Slight) => Tone::Idle.mark("slight"),
        Some(Stance::Uncovered) => Tone::Idle.mark("uncovered"),
        Some(Stance::Over) => Tone::Warning.mark("over"),
        Some(Stance::Confirmed) => Tone::Bad.mark("lasting"),
    }
}

/// The selected line as a picture, and in words.
fn clue(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let Some(Item::Clue(clue)) = shown.selected() else {
        return canvas.text_panel(area, "", "", Vec::new());
    };
    let Clue { evidence, has_limit, stances, alert, .. } = &**clue;
    let words = sentence(&clue.sentence).into();
    let Some(evidence) = evidence else {
        return canvas.text_panel(area, "What was found", "", vec![words]);
    };
    let (title, reference) = if *has_limit {
        ("Now against its limit", "limit")
    } else {
        ("Baseline against now", "baseline")
    };
    let change =
        (!has_limit && evidence.is_relative()).then(|| format!("{:+.0}%", evidence.change()));
    let inside = canvas.panel(area, title, &change.unwrap_or_default());
    let has_moved = alert.is_some() || stances.iter().any(|own| *own >= Stance::Over);
    let mut lines = Vec::from(charts::against(
        evidence,
        reference,
        inside.width,
        if has_moved { Tone::Warning } else { Tone::Pending },
    ));
    let origin =
        format!("The baseline has {} exchanges.", grouped(evidence.baseline_exchanges.into()));
    lines.push(words);
    lines.extend(
        (evidence.baseline_exchanges > 0 && inside.height > 4 && inside.width > 60)
            .then(|| quiet(origin).into()),
    );
    canvas.text(inside, lines);
}

pub(super) fn samples(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let [list, below] = zoomed(area, shown.screen.zoom, [FILL, 3], 1);
    let columns = vec![
        Column::text("TIME", 8),
        Column::snug("FROM").spare(1),
        Column::snug("TO").spare(4),
        Column::number("ASKED", 6).spare(2),
        Column::number("REPLY", 6),
        Column::number("MS", 5).spare(3),
        Column::rest("ID", 24),
    ];
    List::new("Samples", &["This alert is no longer kept."], columns).draw(
        canvas,
        shown,
        list,
        |row| {
            let Item::Sample(own) = &row.item else { return None };
            let size = |count: u32| grouped(count.into());
            Some(vec![
                own.at.time_of_day().into(),
                own.channel_id.source.to_string().into(),
                own.channel_id.target.to_string().into(),
                size(own.request_chars).into(),
                if own.failed {
                    "failed".into()
                } else {
                    or_unknown(own.reply_chars.map(size)).into()
                },
                or_unknown(own.latency_ms.map(size)).into(),
                or_unknown(own.reference.as_ref()).into(),
            ])
        },
    );
    let mut lines: Vec<Line<'static>> = vec![quiet("Sizes are in characters. nerve keeps no text (N-7), so look these up in the agent's own logs.").into()];
    if let Some(Item::Sample(own)) = shown.selected() {
        let facts = [Some(own.at.to_string()), own.operation.clone(), own.reference.clone()];
        lines.insert(0, Vec::from_iter(facts.into_iter().flatten()).join("  ").into());
    }
    canvas.text_panel(below, "", "", lines);
}
