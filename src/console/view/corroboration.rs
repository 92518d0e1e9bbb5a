//! The parts of the evidence page that say whether the agent itself has changed.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::canvas::{Canvas, rows_for};
use super::layout::beside;
use super::style::{labelled, quiet};
use super::words::sentence;
use crate::api::CanaryComparison;
use crate::network::Alert;

/// Below this width, the replies are stacked.
const MIN_SIDE_BY_SIDE_WIDTH: u16 = 70;

/// What has corroborated `alert`, its canary round, and what would settle it.
pub(super) fn list_findings(alert: &Alert) -> Vec<Line<'static>> {
    let source =
        alert.corroborated_by.map(|source| format!("corroborated by {}", source.format_source()));
    let round = alert.canary_round.as_ref().map(|round| round.format_summary());
    let evidence =
        Vec::from_iter([source, round].into_iter().flatten().map(|text| sentence(&text)));
    let evidence = (!evidence.is_empty()).then(|| evidence.join(" ").into());
    let next_step = alert
        .get_next_step()
        .map(|step| Line::from(vec![quiet("Next: "), format!("{step}.").into()]));
    evidence.into_iter().chain(next_step).collect()
}

/// The rows inside a pane of `width` that `draw_example` can fill, up to `max_rows`.
pub(super) fn count_example_rows(example: &CanaryComparison, width: u16, max_rows: u16) -> u16 {
    let count_rows =
        |text: &String, width| rows_for(&[text.clone().into()], width, max_rows).max(1);
    let replies = [&example.reference, &example.present];
    let reply_rows = match width >= MIN_SIDE_BY_SIDE_WIDTH {
        true => replies.map(|reply| count_rows(reply, width / 2)).into_iter().fold(1, u16::max) + 1,
        false => {
            replies.map(|reply| count_rows(reply, width) + 1).into_iter().fold(1, u16::max) * 2
        }
    };
    (reply_rows + 1).min(max_rows)
}

/// The request, and under it the reference reply and the present one.
pub(super) fn draw_example(canvas: &mut Canvas<'_>, area: Rect, example: &CanaryComparison) {
    let inside = canvas.panel(area, "Example canary", "");
    let [request, replies] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
    canvas.line(request, labelled("request", example.format_request()));
    // The first difference must be within the first half of the cells that a reply gets.
    let cell_count = usize::from(replies.width) * usize::from(replies.height.max(2) - 1) / 2;
    let excerpt = example.make_excerpt(cell_count / 3);
    if area.width >= MIN_SIDE_BY_SIDE_WIDTH {
        let lower = Rect { y: replies.y, height: replies.height + 1, ..area }.intersection(area);
        let [left, right] = beside(lower, area.width / 2);
        canvas.text_panel(left, "Reference reply", "", vec![excerpt.reference.into()]);
        canvas.text_panel(right, "Present reply", "", vec![excerpt.present.into()]);
    } else {
        let [upper, lower] = Layout::vertical([Constraint::Fill(1); 2]).areas(replies);
        canvas.text(upper, vec![labelled("reference", excerpt.reference)]);
        canvas.text(lower, vec![labelled("present", excerpt.present)]);
    }
}
