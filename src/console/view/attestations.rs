//! View 7: who has signed what, and whether it verifies.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Shown;
use super::canvas::Canvas;
use super::layout::{FILL, zoomed};
use super::probes::HOW_TO_PROBE;
use super::style::{Tone, quiet};
use super::table::{Column, List};
use super::words::age;
use crate::api::{AttestationRow, Item, Standing};
use crate::attest::{Check, Outcome, Step};

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let [list, below] =
        zoomed(area, shown.screen.zoom, [FILL, if shown.selected().is_some() { 10 } else { 0 }], 1);
    let columns = vec![
        Column::snug("SUBJECT"),
        Column::snug("WHAT").spare(2),
        Column::rest("SIGNER", 12),
        Column::number("AGE", 4).spare(1),
        Column::text("VERDICT", 16),
    ];
    let audit = |row: &AttestationRow| {
        shown.model.audits.get(&row.agent_id).filter(|_| row.signer.is_some())
    };
    List::new("Attestations", &["Nothing has been signed.", HOW_TO_PROBE], columns).draw(
        canvas,
        shown,
        list,
        |row| {
            let Item::Attestation(row) = &row.item else { return None };
            Some(vec![
                row.agent_id.to_string().into(),
                row.what().to_owned().into(),
                row.signer.clone().map_or(quiet("nobody"), Span::from).into(),
                age(shown.now, row.issued_at.map(|at| at.time())).into(),
                standing(audit(row).map_or(row.standing, |(review, _)| Standing::of(review)))
                    .into(),
            ])
        },
    );

    let Some(Item::Attestation(selected)) = shown.selected() else {
        return canvas.text_panel(below, "", "", Vec::new());
    };
    let note = audit(selected).map(|(_, at)| format!("audited at {}", at.time_of_day()));
    let inside =
        canvas.panel(below, selected.agent_id.to_string(), note.as_deref().unwrap_or_default());
    let Some(review) = audit(selected).map(|(review, _)| review).or(selected.review.as_ref())
    else {
        let said = "The agent says this of itself. Nobody has measured it, so it never enters a surface (PBR-2).";
        return canvas.text(
            inside,
            vec![
                said.into(),
                quiet("`nerve surface claims` sets it beside the measurements.").into(),
            ],
        );
    };
    let checks = review.checks.iter().map(|check| check_line(check, note.is_some()));
    let repeat =
        format!("Offline: nerve verify SITE --agent {}", shell_word(selected.agent_id.as_str()));
    match inside.height {
        ..=10 => canvas.lines(inside, checks.chain([quiet(repeat).into()])),
        _ => canvas.text(inside, checks.chain([quiet(repeat).into()]).collect()),
    }
}

fn standing(standing: Standing) -> Span<'static> {
    let tone = match standing {
        Standing::Verified => Tone::Good,
        Standing::Stale | Standing::UnknownSigner | Standing::OtherBattery => Tone::Warning,
        Standing::SelfReported => Tone::Idle,
        Standing::BadSignature | Standing::Invalid => Tone::Bad,
    };
    tone.mark(standing.word())
}

fn check_line(Check { step, outcome, detail }: &Check, is_audited: bool) -> Line<'static> {
    let (tone, detail) = match outcome {
        Outcome::Passed => (Tone::Good, detail.as_str()),
        Outcome::Failed => (Tone::Bad, detail.as_str()),
        Outcome::Skipped if *step == Step::Audit && !is_audited => {
            (Tone::Idle, "press v to audit the whole log")
        }
        Outcome::Skipped => (Tone::Idle, detail.as_str()),
    };
    Line::from(vec![tone.mark(format!("{:<10}", step.to_string())), detail.to_owned().into()])
}

/// The line may be copied into a shell.
fn shell_word(name: &str) -> String {
    match name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte)) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
