//! View 6: the latest probe runs, and one run task by task. No answer is kept apart from a wrong one.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Shown;
use super::canvas::{Canvas, rows_for};
use super::layout::{FILL, zoomed};
use super::style::{Tone, bar, labelled, quiet};
use super::table::{Column, List};
use super::words::{age, or_unknown, sentence};
use crate::api::{Item, RunRow, TaskLine};
use crate::attest::{TaskOutcome, Verdict};

pub(super) const HOW_TO_PROBE: &str =
    "Press r on an agent that has a battery, or run `nerve probe AGENT --battery general`.";

pub(super) fn runs(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let [list, below] =
        zoomed(area, shown.screen.zoom, [FILL, if shown.selected().is_some() { 2 } else { 0 }], 1);
    let columns = vec![
        Column::snug("AGENT"),
        Column::rest("SKILL", 8),
        Column::text("BATTERY", 8).spare(3),
        Column::text("RESULT", 13),
        Column::number("SCORE", 5),
        Column::number("CONF", 4).spare(2),
        Column::number("CHANGE", 6).spare(1),
        Column::number("AGE", 3).spare(1),
        Column::snug("BY").spare(4),
    ];
    List::new("Probe runs", &["No probe has run.", HOW_TO_PROBE], columns).draw(
        canvas,
        shown,
        list,
        |row| {
            let Item::Run(run) = &row.item else { return None };
            Some(vec![
                run.agent_id.to_string().into(),
                run.region_id.clone().into(),
                quiet(run.battery_digest.short()).into(),
                result(run),
                or_unknown(run.score().map(|score| format!("{score:.2}"))).into(),
                or_unknown(run.confidence).into(),
                or_unknown(run.change().map(|change| format!("{change:+.2}"))).into(),
                age(shown.now, Some(run.started_at.time())).into(),
                run.by.clone().into(),
            ])
        },
    );
    match shown.selected() {
        Some(Item::Run(run)) => heading(canvas, below, run, summary(run)),
        _ => canvas.text_panel(below, "", "", Vec::new()),
    }
}

/// A weak spot is not an alarm.
fn result(run: &RunRow) -> Line<'static> {
    let tone = match (run.verdict, run.counts) {
        (None, Some(counts)) if run.is_open => {
            let done = bar(counts.tasks() as f64 / run.max_tasks as f64, 8, Tone::Pending);
            return done.into_iter().chain([format!(" {}", counts.tasks()).into()]).collect();
        }
        (None, _) if run.is_open => Tone::Pending,
        (Some(Verdict::Unavailable), _) => Tone::Warning,
        (Some(verdict), _) if verdict.is_covered() => Tone::Good,
        _ => Tone::Idle,
    };
    tone.mark(run.word()).into()
}

fn heading(canvas: &mut Canvas<'_>, area: Rect, run: &RunRow, lines: Vec<Line<'static>>) {
    let note = format!("battery {}", run.battery_digest.short());
    canvas.text_panel(area, &format!("{} / {}", run.agent_id, run.region_id), &note, lines);
}

fn summary(run: &RunRow) -> Vec<Line<'static>> {
    let so_far =
        if run.is_open { format!(" so far, of at most {}", run.max_tasks) } else { String::new() };
    let counts = run
        .counts
        .map_or("Another process is running it.".into(), |counts| format!("{counts}{so_far}."));
    let before = match run.before {
        Some(counts) => format!("The run before: {counts}."),
        None if run.is_new_battery => {
            "Another battery is not compared: this run is a new baseline (N-17).".into()
        }
        None => "Its first run of this skill, and so its baseline.".into(),
    };
    vec![counts.into(), quiet(before).into()]
}

pub(super) fn tasks(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let run = shown.scene.run.as_ref();
    let mut lines = run.map(|own| summary(&own.run)).unwrap_or_default();
    lines.extend(
        run.and_then(|own| own.regression.as_ref()).map(|why| Tone::Warning.says(sentence(why))),
    );
    let rows = [
        rows_for(&lines, area.width, 4),
        FILL,
        if shown.selected().is_some() { (area.height / 4).min(8) } else { 0 },
    ];
    let [above, list, below] = zoomed(area, shown.screen.zoom, rows, 2);
    run.into_iter().for_each(|own| heading(canvas, above, &own.run, lines.clone()));
    let columns = vec![
        Column::text("OUTCOME", 11),
        Column::snug("ASKED"),
        Column::snug("EXPECTED").spare(1),
        Column::rest("REPLIED", 12),
    ];
    let table = List::new("Tasks, regressions first", &["No answer has come yet."], columns);
    table.draw(canvas, shown, list, |row| {
        let Item::Task(task) = &row.item else { return None };
        Some(vec![
            outcome(task).into(),
            task.prompt.clone().into(),
            task.expected.clone().into(),
            task.reply.clone().into(),
        ])
    });
    let Some(Item::Task(task)) = shown.selected() else {
        return canvas.text_panel(below, "", "", Vec::new());
    };
    let parts = [
        ("Asked", Some(&task.prompt)),
        ("Expected", Some(&task.expected)),
        ("Replied", Some(&task.reply)),
        ("Before", task.reply_before.as_ref()),
    ];
    canvas.text_panel(
        below,
        &task.task_id,
        "",
        parts.into_iter().filter_map(|(label, text)| Some(labelled(label, text?))).collect(),
    );
}

fn outcome(task: &TaskLine) -> Span<'static> {
    let tone = match task.outcome {
        TaskOutcome::Passed => Tone::Good,
        TaskOutcome::Failed if task.reply_before.is_some() => Tone::Warning,
        TaskOutcome::Failed => return format!("· {}", task.word()).into(),
        TaskOutcome::Error(_) => Tone::Pending,
    };
    tone.mark(task.word())
}
