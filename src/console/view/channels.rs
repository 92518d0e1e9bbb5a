//! View 3: every channel, and the rules and refusals of the selected one.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::Canvas;
use super::layout::{FILL, beside, zoomed};
use super::style::{labelled, quiet};
use super::table::{Column, List};
use super::words::{channel_state, strength};
use super::{Shown, charts};
use crate::network::{ChannelStatus, Refusal, counted, grouped, rough_duration};

pub(super) const NONE: [&str; 2] =
    ["No channels yet.", "One appears with the first call through the gateway."];

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let rows = if shown.selected().is_some() { 7 + area.height / 30 * 2 } else { 0 };
    let [list, below] = zoomed(area, shown.screen.zoom, [FILL, rows], 1);
    let columns = vec![
        Column::snug("FROM"),
        Column::snug("TO"),
        Column::snug("STATE"),
        Column::text("STRENGTH", 13).spare(1),
        Column::number("RATE", 6).spare(2),
        Column::number("REFUSED", 7).spare(3),
        Column::rest("WHY", 16).spare(4),
    ];
    List::new("Channels", &NONE, columns).draw(canvas, shown, list, |row| {
        let channel = row.channel()?;
        let refused = grouped(channel.refused as f64);
        Some(vec![
            channel.channel_id.source.to_string().into(),
            channel.channel_id.target.to_string().into(),
            channel_state(channel).into(),
            strength(channel),
            grouped(channel.rate).into(),
            if channel.refused == 0 { quiet(refused).into() } else { refused.into() },
            channel.remarks.clone().into(),
        ])
    });
    let has_spread = area.width >= 110 && shown.screen.agent.is_none();
    let [own, all] = beside(below, if has_spread { 35 } else { 0 });
    detail(canvas, shown, own);
    charts::histogram(canvas, all, "Channels by strength", shown.scene.strength_spread);
}

pub(super) fn detail(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let Some(channel) = shown.screen.row().and_then(|row| row.channel()) else {
        return canvas.text_panel(area, "", "", Vec::new());
    };
    let id = &channel.channel_id;
    let inside =
        canvas.panel(area, format!("{} → {}", id.source, id.target), &channel.kind.to_string());
    let status = shown.scene.channel.as_ref().filter(|status| status.channel.channel_id == *id);
    canvas.text(inside, status.map(describe).unwrap_or_default());
}

fn describe(status: &ChannelStatus) -> Vec<Line<'static>> {
    let rules = &status.channel.rules;
    let (permeability, hygiene) = (&rules.permeability_policy, &rules.glymphatic_policy);
    let context =
        match (&permeability.allowed_context_types[..], &permeability.prohibited_context_types[..])
        {
            ([], []) => "any".into(),
            ([], prohibited) => format!("any but {}", prohibited.join(", ")),
            (allowed, _) => format!("only {}", allowed.join(", ")),
        };
    let remarks =
        Some(status.remarks()).filter(|own| !own.is_empty()).map(|own| format!("; {own}"));
    let carried = format!(
        "{}, {} failed{}",
        counted(status.exchanges as usize, "exchange"),
        status.failures,
        remarks.unwrap_or_default()
    );
    let mut lines = vec![labelled("Carried", carried)];
    for (label, counts) in [("Refused", &status.refused), ("Would stop", &status.would_refuse)] {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(labels.zip(counts).map(|(label, (code, count))| {
            let mut line =
                labelled(label, format!("{} {}", grouped(*count as f64), Refusal::meaning(code)));
            line.push_span(quiet(format!(" ({code})")));
            line
        }));
    }
    let age = rough_duration(Duration::from_secs(hygiene.max_context_age_seconds.get()));
    let (hops, tokens) =
        (hygiene.max_provenance_depth, grouped(hygiene.max_accumulated_tokens.get() as f64));
    lines.extend([
        labelled(
            "Context",
            format!(
                "{context}; up to {}",
                indicatif::HumanBytes(permeability.max_context_size_bytes)
            ),
        ),
        labelled(
            "Clean-up",
            format!(
                "past {age}, {hops} hops or {tokens} tokens; checkpoint after {}",
                rules.max_depth
            ),
        ),
        labelled(
            "Cooldown",
            format!(
                "{} ms after a confidence below {}",
                rules.refractory_ms, rules.quality_threshold
            ),
        ),
    ]);
    lines
}
