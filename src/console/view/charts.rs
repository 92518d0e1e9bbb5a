//! Pictures, where they are faster than numbers. None needs colour to be read.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Widget, canvas as plot};

use super::Shown;
use super::canvas::Canvas;
use super::layout::beside;
use super::style::{LEVELS, Tone, quiet};
use super::words::{agent_tone, drift_tone, figure, health_tone, span};
use crate::network::{Evidence, HomeostasisState, Profile, Series, Timestamp, grouped};

const GUTTER: u16 = 4;

/// An agent's trust and the evidence against it, side by side.
pub(super) fn trust_and_evidence(
    canvas: &mut Canvas<'_>,
    shown: Shown<'_>,
    area: Rect,
    profile: &Profile,
) {
    let ([left, right], range) = (beside(area, area.width / 2 + 1), shown.model.range());
    let (agent, note) = (&profile.agent, format!("last {}", span(range)));
    let tone = Some(agent_tone(agent)).filter(|tone| *tone != Tone::Idle).unwrap_or(Tone::Good);
    let inside = canvas.panel(left, "Trust", &note);
    over_time(
        canvas,
        inside,
        &profile.trust,
        (shown.now, range),
        profile.pruning_threshold.get(),
        tone,
    );
    let inside = canvas.panel(right, "Evidence", "alarm at 1");
    over_time(canvas, inside, &profile.evidence, (shown.now, range), 1.0, drift_tone(agent));
}

/// From 0 to 1, with a dotted line at `limit`.
fn over_time(
    canvas: &mut Canvas<'_>,
    area: Rect,
    series: &Series,
    (now, range): (Timestamp, Duration),
    limit: f64,
    tone: Tone,
) {
    if area.width <= GUTTER || area.height == 0 {
        return;
    }
    if series.points().is_empty() {
        return canvas.line(area, quiet("--"));
    }
    let field = Rect { x: area.x + GUTTER, width: area.width - GUTTER, ..area };
    let row = |area: Rect, value: f64| {
        let dots = ((1.0 - value) * f64::from(area.height * 4 - 1)).round() as u16;
        Rect { y: area.y + dots / 4, height: 1, ..area }
    };
    for value in [0.0, 1.0, limit] {
        canvas.line(row(area, value), quiet(format!("{value:.1}")));
    }
    let (seconds, color) = (range.as_secs_f64(), tone.style().fg.unwrap_or(Color::Reset));
    let points = series.points().iter().map(|(at, value)| {
        (seconds - (now - *at).as_secs_f64(), f64::from(*value).clamp(0.0, 1.0))
    });
    let mut points = Vec::from_iter(points);
    points.extend(points.last().map(|&(_, value)| (seconds, value)));
    let chart =
        plot::Canvas::default().x_bounds([0.0, seconds]).y_bounds([0.0, 1.0]).paint(|context| {
            for &[(from, value), (to, next)] in
                points.array_windows().filter(|[_, (to, _)]| *to >= 0.0)
            {
                context.draw(&plot::Line::new(from.max(0.0), value, to, value, color));
                context.draw(&plot::Line::new(to, value, to, next, color));
            }
        });
    chart.render(field, canvas.buffer);
    for cell in row(field, limit).columns() {
        if canvas.buffer[cell.as_position()].symbol() == " " {
            canvas.line(cell, quiet("┄"));
        }
    }
}

/// Two bars on one scale.
pub(super) fn against(
    evidence: &Evidence,
    reference: &str,
    width: u16,
    tone: Tone,
) -> [Line<'static>; 2] {
    let rows = [(reference, evidence.baseline, Tone::Idle), ("now", evidence.now, tone)];
    let values = rows.map(|(_, value, _)| figure(evidence, value));
    let (top, digits) = (
        evidence.baseline.abs().max(evidence.now.abs()),
        values.iter().map(|own| own.chars().count()).max().unwrap_or(0),
    );
    let room = usize::from(width).saturating_sub(10 + digits);
    std::array::from_fn(|at| {
        let (label, value, tone) = rows[at];
        let length = (value.abs() / top * room as f64).round() as usize;
        let bar = format!("{:<room$} ", "▇".repeat(length.min(room)));
        Line::from(vec![
            quiet(format!("{label:<9}")),
            Span::styled(bar, tone.style()),
            format!("{:>digits$}", values[at]).into(),
        ])
    })
}

/// How many there are in each tenth from 0 to 1. Even one among thousands shows.
pub(super) fn histogram(canvas: &mut Canvas<'_>, area: Rect, title: &str, counts: [usize; 10]) {
    let inside = canvas.panel(area, title.to_owned(), "");
    if inside.height < 2 || inside.width < 10 {
        return;
    }
    let (step, rows) = (inside.width / 10, inside.height - 1);
    let (top, left) =
        (counts.into_iter().max().unwrap_or(0).max(1), inside.x + inside.width % 10 / 2);
    // The top row is left for the count over the tallest bar.
    let eighths = |count: usize| (count * 8 * usize::from(rows - 1).max(1)).div_ceil(top);
    for (x, count) in (left..).step_by(step.into()).zip(counts) {
        let (height, label) = (eighths(count), grouped(count as f64));
        for (level, y) in (inside.y..inside.y + rows).rev().enumerate() {
            let line = match height.saturating_sub(level * 8).min(8) {
                0 if count == 0 && level == 0 => quiet("·".repeat(usize::from(step - 1).max(1))),
                0 if level == height.div_ceil(8) && label.len() <= step.into() => quiet(&label),
                0 => continue,
                part => Span::styled(
                    LEVELS[part - 1].to_string().repeat(usize::from(step - 1).max(1)),
                    Tone::Pending.style(),
                ),
            };
            canvas.line(Rect::new(x, y, step, 1), line);
        }
    }
    let axis = Rect::new(left, inside.bottom() - 1, step * 10, 1);
    canvas.line(axis, Line::from(quiet("0.5")).centered());
    canvas.line(axis, Line::from(quiet("1")).right_aligned());
    canvas.line(axis, quiet("0"));
}

/// The network's health over the chosen range. Each cell has the worst state of its time.
pub(super) fn timeline(shown: Shown<'_>, width: usize) -> Vec<Span<'static>> {
    let (spells, range) = (&shown.scene.summary.network.spells, shown.model.range());
    let height = |state: &HomeostasisState| match state {
        HomeostasisState::Stable => 1,
        HomeostasisState::Recovery => 3,
        HomeostasisState::Stressed => 4,
        HomeostasisState::Critical => 7,
    };
    let cell = |ago: usize| {
        let [start, end] =
            [ago + 1, ago].map(|cells| shown.now - range.mul_f64(cells as f64 / width as f64));
        let [first, last] =
            [start, end].map(|time| spells.partition_point(|(since, _)| *since <= time));
        let during = spells.get(first.saturating_sub(1)..last).unwrap_or_default();
        match during.iter().filter_map(|(_, state)| *state).max_by_key(height) {
            Some(state) => {
                Span::styled(LEVELS[height(&state)].to_string(), health_tone(state).style())
            }
            None => quiet("·"),
        }
    };
    (0..width).rev().map(cell).collect()
}
