//! View 5: what each agent can do. A weak spot is not an alarm, and is never red.

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Shown;
use super::canvas::Canvas;
use super::chrome::{Side, spread};
use super::layout::{FILL, zoomed};
use super::style::{Tone, bar, quiet};
use super::table::{Column, List};
use super::words::{age, or_unknown, percent};
use crate::api::{Item, ProbeProgress};
use crate::network::{AgentId, RegionStatus, SurfaceRow};

const TITLE: &str = "What each agent can do (capability surface)";
const NONE: [&str; 2] = [
    "Nothing has been probed.",
    "Run `nerve probe AGENT --battery general`, or give an agent a `battery` in the config.",
];
const STRONG: f64 = 0.95;
const CELL: usize = 11;

pub(super) fn heat_map(canvas: &mut Canvas<'_>, shown: Shown<'_>, mut area: Rect) {
    let (skills, chosen) = (&shown.scene.skills, shown.screen.skill());
    if !skills.is_empty() && area.height >= 12 {
        area.height -= 1;
        legend(canvas, Rect { y: area.bottom(), height: 1, ..area });
    }
    let [list, below] =
        zoomed(area, shown.screen.zoom, [FILL, if skills.is_empty() { 0 } else { 4 }], 1);
    let rows = shown.screen.page().into_iter().flat_map(|page| &page.rows);
    let names = rows.filter_map(|row| surface(&row.item)).map(|own| own.agent_id.as_str().width());
    let names = names.max().unwrap_or(0).clamp(5, 18);
    // The columns slide so that the chosen one is in sight.
    let room = (usize::from(area.width).saturating_sub(names + 14) / (CELL + 2)).max(1);
    let at = skills.iter().position(|name| Some(name) == chosen).unwrap_or(0);
    let first = at.saturating_sub(room / 2).min(skills.len().saturating_sub(room));
    let in_sight = &skills[first..skills.len().min(first + room)];

    let mut columns = vec![Column::text("AGENT", names)];
    columns.extend(in_sight.iter().map(|name| Column::text(&format!(" {name}"), CELL)));
    columns.push(Column::rest("OTHER", 7).spare(1));
    let note = (in_sight.len() < skills.len())
        .then(|| format!("← {}-{} of {} →", first + 1, first + in_sight.len(), skills.len()));
    List { note, ..List::new(TITLE, &NONE, columns) }.draw(canvas, shown, list, |row| {
        let (own, is_selected) =
            (surface(&row.item)?, shown.screen.row().is_some_and(|own| own.id == row.id));
        let cells = in_sight.iter().map(|name| {
            let [open, close] =
                if is_selected && Some(name) == chosen { ["[", "]"] } else { [" ", ""] };
            let cell = if own.regions().any(|own| own == name) {
                cell(own.result(name))
            } else {
                quiet("·")
            };
            Line::from(vec![open.into(), cell, close.into()])
        });
        Some(
            [own.agent_id.to_string().into()]
                .into_iter()
                .chain(cells)
                .chain([own.uncovered_policy.to_string().into()])
                .collect(),
        )
    });
    detail(canvas, shown, below, shown.selected().and_then(surface).zip(chosen));
}

/// One agent's, in its detail.
pub(super) fn skills(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let [list, below] =
        zoomed(area, shown.screen.zoom, [FILL, if shown.selected().is_some() { 4 } else { 0 }], 1);
    let columns = vec![
        Column::snug("SKILL"),
        Column::text("SCORE", 10),
        Column::text("", 20).spare(2),
        Column::number("NEEDS", 5).spare(1),
        Column::number("PASSED", 8).spare(3),
        Column::number("AGE", 4).spare(1),
    ];
    List::new("What it can do (capability surface)", &NONE, columns).draw(
        canvas,
        shown,
        list,
        |row| {
            let Item::Skill(skill) = &row.item else { return None };
            let result = skill.result.as_ref();
            Some(vec![
                skill.name.clone().into(),
                cell(result).into(),
                result
                    .map(|own| {
                        bar(own.score.get(), 20, if own.covered { Tone::Good } else { Tone::Idle })
                    })
                    .unwrap_or_default()
                    .into(),
                or_unknown(result.and_then(|own| own.threshold)).into(),
                or_unknown(result.map(|own| format!("{}/{}", own.passed, own.tasks))).into(),
                age(shown.now, result.map(|own| own.run_at)).into(),
            ])
        },
    );
    let name =
        if let Some(Item::Skill(skill)) = shown.selected() { Some(&skill.name) } else { None };
    detail(
        canvas,
        shown,
        below,
        shown.scene.profile.as_ref().and_then(|own| own.surface.as_ref()).zip(name),
    );
}

fn surface(item: &Item) -> Option<&SurfaceRow> {
    if let Item::Surface(surface) = item { Some(surface) } else { None }
}

fn cell(region: Option<&RegionStatus>) -> Span<'static> {
    let Some(region) = region else { return quiet("-- not run") };
    let (score, shade) = (region.score, if region.score.get() >= STRONG { "██" } else { "▓▓" });
    match region {
        RegionStatus { stale: true, .. } => quiet("?? stale"),
        RegionStatus { unavailable: true, .. } => quiet("?? outage"),
        RegionStatus { lost: true, .. } => {
            Span::styled(format!("░░ {score} ↓"), Tone::Warning.style())
        }
        RegionStatus { covered: false, .. } => format!("░░ {score}").into(),
        RegionStatus { drifting: true, .. } => {
            Span::styled(format!("{shade} {score} ▲"), Tone::Warning.style())
        }
        _ => Span::styled(format!("{shade} {score}"), Tone::Good.style()),
    }
}

fn legend(canvas: &mut Canvas<'_>, area: Rect) {
    let entries = [
        ("██".green(), "strong"),
        ("▓▓".green(), "covered"),
        ("░░".into(), "weak"),
        (quiet("·"), "not claimed"),
        ("▲".yellow(), "drifting"),
        ("↓".yellow(), "lost coverage"),
    ];
    let part = |(sign, meaning): (Span<'static>, _)| {
        (0, vec![sign, " ".into(), quiet(meaning)].into(), Side::Left)
    };
    spread(canvas, area, entries.map(part).into());
}

fn detail(
    canvas: &mut Canvas<'_>,
    shown: Shown<'_>,
    area: Rect,
    selected: Option<(&SurfaceRow, &String)>,
) {
    let Some((own, name)) = selected else { return canvas.text_panel(area, "", "", Vec::new()) };
    let said = match own.result(name).zip(own.surface.as_ref()) {
        None if own.declared.contains(name) => "It has not been probed in this skill yet.".into(),
        None => "Its battery does not have this skill.".into(),
        Some((region, surface)) => {
            let standing = match region {
                RegionStatus { stale: true, .. } => "stale, so drift here is not flagged".into(),
                RegionStatus { unavailable: true, .. } => "mostly errors, so not measured".into(),
                RegionStatus { covered: true, .. } => {
                    format!("fresh for {}", age(region.stale_at, Some(shown.now)))
                }
                RegionStatus { lost: true, .. } => "no longer covered".into(),
                _ => "a weak spot, which is not an alarm".into(),
            };
            let needs = region.threshold.map(|own| format!(" (needs {own})")).unwrap_or_default();
            let (ago, live) = (
                age(shown.now, Some(region.run_at)),
                if region.drifting { " Its live replies are drifting." } else { "" },
            );
            format!(
                "{} of {} passed{needs} {ago} ago; {standing}.{live} Signed by {}.",
                region.passed, region.tasks, surface.prober
            )
        }
    };
    let watched = own
        .watched_share
        .map(|share| format!(" {} of its traffic is watched.", percent(Some(share.get()))));
    let policy =
        quiet(format!("Other tasks: {}.{}", own.uncovered_policy, watched.unwrap_or_default()));
    let lines =
        [said.into()].into_iter().chain(probe_line(shown, &own.agent_id)).chain([policy.into()]);
    let note =
        own.surface.as_ref().map(|surface| format!("battery {}", surface.battery_digest.short()));
    canvas.text_panel(
        area,
        &format!("{} / {name}", own.agent_id),
        &note.unwrap_or_default(),
        lines.collect(),
    );
}

/// A probe of this agent that is running, or has failed.
pub(super) fn probe_line(shown: Shown<'_>, id: &AgentId) -> Option<Line<'static>> {
    Some(match shown.scene.probes.get(id)? {
        ProbeProgress::Connecting => Tone::Pending.says("Probing: checking the agent…"),
        ProbeProgress::Running { region_id, counts } => {
            Tone::Pending.says(format!("Probing {region_id}: {counts}…"))
        }
        ProbeProgress::Finished { .. } => return None,
        ProbeProgress::Failed(problem) => {
            Tone::Warning.says(format!("The probe failed: {}", problem.with_remedy()))
        }
    })
}
