//! The lines over the footer: what most needs saying, if anything does.

use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::style::{ACCENT, Tone};
use super::words::{age, sentence};
use crate::api::Summary;
use crate::console::model::Model;
use crate::network::{AgentState, counted};
use crate::support::printable;

const MAX_ROWS: usize = 3;

pub(super) fn lines(model: &Model, width: u16) -> Vec<Line<'static>> {
    let Some((tone, text)) = message(model) else { return Vec::new() };
    // A path or a remedy is of no use in part, so it runs on.
    let (room, mut rows) = (usize::from(width).saturating_sub(4), vec![String::new()]);
    for word in printable(&text).split_word_bounds() {
        let is_last = rows.len() == MAX_ROWS;
        match rows.last_mut() {
            Some(row) if is_last || row.width() + word.width() <= room => row.push_str(word),
            _ => rows.push(word.trim_start().into()),
        }
    }
    let glyphs = std::iter::once(tone.map_or(Span::styled("› ", ACCENT), |tone| tone.mark("")))
        .chain(std::iter::repeat("  ".into()));
    let style = if tone.is_some() { Default::default() } else { ACCENT };
    glyphs
        .zip(rows)
        .map(|(glyph, row)| Line::from(vec![" ".into(), glyph, Span::styled(row, style)]))
        .collect()
}

/// A hint has no tone.
fn message(model: &Model) -> Option<(Option<Tone>, String)> {
    let notice = model
        .notice
        .as_ref()
        .map(|own| (Some(if own.failed { Tone::Bad } else { Tone::Good }), own.text.clone()));
    if let Some(lost) = &model.lost {
        let (lasted, wait) =
            (age(model.now, Some(model.heard_at)), age(lost.retry_at, Some(model.now)));
        let remedy = if model.summary.is_none() {
            format!(" {}", sentence(&lost.problem.remedy))
        } else {
            String::new()
        };
        let text =
            format!("No contact for {lasted}: {}. Retrying in {wait}.{remedy}", lost.problem.cause);
        return notice
            .filter(|(tone, _)| *tone == Some(Tone::Bad))
            .or(Some((Some(Tone::Bad), text)));
    }
    let summary = model.summary.as_ref()?;
    notice
        .or_else(|| trouble(model, summary).map(|(tone, text)| (Some(tone), text)))
        .or_else(|| Some((None, hint(model, summary)?)))
}

fn trouble(model: &Model, summary: &Summary) -> Option<(Tone, String)> {
    let is_grave = summary.troubles.unsaved.is_some() || summary.troubles.disconnected.is_some();
    if let Some(pause) = model.paused.filter(|_| !is_grave) {
        let (at, waiting) = (pause.at.time_of_day(), counted(summary.changes as usize, "change"));
        let text = format!("PAUSED at {at}, {waiting} waiting. Enforcement goes on.");
        return Some((Tone::Warning, text));
    }
    let worst = summary.troubles.clone().into_warnings().into_iter().next()?;
    Some((if is_grave { Tone::Bad } else { Tone::Warning }, sentence(&worst.cause)))
}

fn hint(model: &Model, summary: &Summary) -> Option<String> {
    if let Some(playback) = summary.playback {
        let (played, day) =
            (counted(playback.exchanges as usize, "exchange"), summary.network.at.day());
        return Some(match playback.ended {
            true => format!("The recording ends on {day}, after {played}."),
            false => format!("A recording, on {day}: {played} so far."),
        });
    }
    if model.attacks().is_empty() {
        return None;
    }
    let state = model.victim.as_ref().map(|agent| agent.state);
    Some(match model.attack() {
        _ if !model.has_learned => "Observers are learning what is normal for each agent.".into(),
        None if model.look.read_only => return None,
        None => "Press A to choose an attack, or d for a price drift.".into(),
        Some(attack) if state == Some(AgentState::Severed) => {
            format!("{} is cut off. A stops the attack, and u restores it.", attack.subject)
        }
        Some(attack)
            if model.screen().place.agent() == Some(&attack.subject)
                && summary.network.alerts > 0 =>
        {
            "Tab shows its channels, skills and history. i would isolate it now.".into()
        }
        Some(attack) if summary.network.alerts > 0 => attack.pointer.into(),
        Some(attack) => attack.story.into(),
    })
}
