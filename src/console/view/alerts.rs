//! View 4: what is firing, folded by cause; then what is silenced, and what has resolved.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::layout::{FILL, zoomed};
use super::style::{ACCENT, Tone, fit, quiet};
use super::table::{Column, List};
use super::words::{age, no_alerts, sentence, severity_tone};
use super::{Shown, charts};
use crate::api::{Item, Place};
use crate::network::{AlertGroup, Silence, Timestamp, grouped};

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let (network, now) = (&shown.scene.summary.network, shown.now);
    let rows = if shown.selected().is_some() { (area.height / 3).clamp(4, 10) } else { 0 };
    let [list, below] = zoomed(area, shown.screen.zoom, [FILL, rows], 1);
    let columns = vec![
        Column::text("SEVERITY", 10),
        Column::snug("SUBJECT"),
        Column::rest("WHAT", 12),
        Column::number("AGE", 3).spare(1),
        Column::number("COUNT", 5).spare(3),
        Column::snug("OWNER").spare(2),
    ];
    let (note, empty) = match shown.screen.place {
        Place::Group(_) => (None, "These alerts have resolved, or have another cause now.".into()),
        _ => (
            Some(format!("{} firing", grouped((network.alerts + network.silenced) as f64))),
            no_alerts(network),
        ),
    };
    List { note, ..List::new("Alerts", &[&empty], columns) }.draw(canvas, shown, list, |row| {
        match &row.item {
            Item::Alerts(group) => Some(cells(now, group)),
            Item::Silence(own) => Some(vec![
                Tone::Idle.mark("silence").into(),
                own.subject().to_owned().into(),
                quiet(format!("{}, for another {}", own.signal, age(own.until, Some(now)))).into(),
                age(now, Some(own.at)).into(),
                quiet("--").into(),
                own.by.clone().into(),
            ]),
            _ => None,
        }
    });
    match shown.selected() {
        Some(Item::Alerts(group)) => {
            let title = format!("{}: {}", group.lead.subject(), group.lead.signal);
            canvas.text_panel(
                below,
                &title,
                &format!("alert {}", group.lead.id),
                describe(now, group, below),
            );
        }
        Some(Item::Silence(own)) => {
            let lines = vec![silence(now, own).into(), quiet("No such alert is firing.").into()];
            canvas.text_panel(
                below,
                &format!("{}: {}", own.subject(), own.signal),
                &format!("silence {}", own.id),
                lines,
            );
        }
        _ => canvas.text_panel(below, "", "", Vec::new()),
    }
}

pub(super) fn state(group: &AlertGroup) -> Span<'static> {
    match group.is_firing() && group.silence.is_none() {
        true => severity_tone(group.severity).mark(group.severity),
        false => Tone::Idle.mark(group.word()),
    }
}

fn cells(now: Timestamp, group: &AlertGroup) -> Vec<Line<'static>> {
    let summary = group.lead.summary.clone();
    let folded = Span::styled(
        if group.ids.len() > 1 { format!("+{} ", group.ids.len() - 1) } else { String::new() },
        ACCENT,
    );
    vec![
        state(group).into(),
        group.lead.subject().to_owned().into(),
        vec![folded, if group.word() == "firing" { summary.into() } else { quiet(summary) }].into(),
        age(now, Some(group.opened_at)).into(),
        grouped(group.count.into()).into(),
        group.handler().map_or(quiet("--"), |name| name.to_owned().into()).into(),
    ]
}

fn describe(now: Timestamp, group: &AlertGroup, area: Rect) -> Vec<Line<'static>> {
    let alert = &group.lead;
    let resolved = alert.resolved_at.map(|at| format!(", resolved at {}", at.time_of_day()));
    let owned = alert
        .acknowledged
        .as_ref()
        .map(|own| format!(" Acknowledged by {} at {}.", own.by, own.at.time_of_day()));
    let times = format!(
        "Opened at {}{}.{}",
        alert.opened_at.time_of_day(),
        resolved.unwrap_or_default(),
        owned.unwrap_or_default()
    );
    let mut lines = vec![sentence(&alert.sentence()).into(), quiet(times).into()];
    lines.extend(group.silence.iter().map(|own| silence(now, own).into()));
    let picture = alert.evidence.as_ref().filter(|_| area.height >= 12);
    lines.extend(picture.into_iter().flat_map(|own| {
        charts::against(own, "baseline", area.width.clamp(4, 64) - 4, Tone::Warning)
    }));
    lines.extend(group.others.iter().map(|own| {
        let line = severity_tone(own.severity).says(format!("{}: {}", own.subject(), own.summary));
        fit(line, usize::from(area.width).saturating_sub(4))
    }));
    let hidden = group.ids.len() - 1 - group.others.len();
    lines.extend(
        (hidden > 0)
            .then(|| quiet(format!("And {} more; f lists them.", grouped(hidden as f64))).into()),
    );
    lines
}

fn silence(now: Timestamp, own: &Silence) -> String {
    format!("Silenced by {} for another {}: {}", own.by, age(own.until, Some(now)), own.reason)
}
