//! One table for every list. It fits its columns to the width, and builds only the visible rows.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Shown;
use super::canvas::Canvas;
use super::style::{ACCENT, Tone, quiet};
use crate::api::{Page, Row};
use crate::console::model::Target;
use crate::network::grouped;

const GAP: usize = 2;

pub(super) struct Column {
    title: String,
    /// For a column that fills, the least that it needs.
    width: usize,
    fills: bool,
    numeric: bool,
    /// Where there is no room, the column with the highest number goes first. 0 never goes.
    spare: u8,
}

impl Column {
    pub(super) fn text(title: &str, width: usize) -> Self {
        Self { title: title.into(), width, fills: false, numeric: false, spare: 0 }
    }

    pub(super) fn number(title: &str, width: usize) -> Self {
        Self { numeric: true, ..Self::text(title, width) }
    }

    pub(super) fn rest(title: &str, least: usize) -> Self {
        Self { fills: true, ..Self::text(title, least) }
    }

    /// As wide as its widest cell, within reason.
    pub(super) fn snug(title: &str) -> Self {
        Self::text(title, 0)
    }

    pub(super) fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }
}

pub(super) struct List<'a> {
    pub(super) pane: usize,
    pub(super) title: &'a str,
    /// At the right of the title. Without one, the number of rows.
    pub(super) note: Option<String>,
    /// What to say when there are none.
    pub(super) empty: &'a [&'a str],
    pub(super) columns: Vec<Column>,
}

impl<'a> List<'a> {
    pub(super) fn new(title: &'a str, empty: &'a [&'a str], columns: Vec<Column>) -> Self {
        Self { pane: 0, title, note: None, empty, columns }
    }

    /// `cells` gives a row's cells, one for each column, whether or not that column is shown.
    pub(super) fn draw(
        mut self,
        canvas: &mut Canvas<'_>,
        shown: Shown<'_>,
        area: Rect,
        cells: impl Fn(&Row) -> Option<Vec<Line<'static>>>,
    ) {
        let (screen, Some(page)) = (shown.screen, shown.scene.pages.get(self.pane)) else { return };
        let is_focused = screen.pane == self.pane;
        let style = if is_focused && screen.place.panes() > 1 { ACCENT } else { Style::new() };
        let inside =
            canvas.panel(area, Span::styled(self.title.to_owned(), style), &self.note(shown, page));
        if inside.is_empty() {
            return;
        }
        if page.matching == 0 {
            return canvas.text(inside, self.absence(shown, page));
        }
        let has_titles = self.columns.iter().any(|column| !column.title.is_empty());
        let body = Rect {
            y: inside.y + u16::from(has_titles),
            height: inside.height - u16::from(has_titles),
            ..inside
        };
        let visible = in_sight(page, is_focused.then_some(screen.index), body.height.into());
        let rows = Vec::from_iter(
            visible
                .clone()
                .map(|index| page.row(index).map(|row| (row, cells(row).unwrap_or_default()))),
        );
        let widths = self.widths(
            Vec::from_iter(rows.iter().flatten().map(|(_, cells)| &cells[..])),
            inside.width - 1,
        );
        if has_titles {
            let sort = screen.arrangement.sort.as_deref().filter(|_| is_focused);
            let title = |column: &Column| match sort
                .is_some_and(|name| name.eq_ignore_ascii_case(&column.title))
            {
                true => Span::styled(column.title.clone(), ACCENT.underlined()).into(),
                false => quiet(&column.title).into(),
            };
            self.row(canvas, inside, &widths, self.columns.iter().map(title).collect());
        }
        for ((index, row), line) in visible.clone().zip(rows).zip(body.rows()) {
            let (whole, is_selected) = (
                Rect { x: line.x - 1, width: line.width + 2, ..line },
                is_focused && index == screen.index,
            );
            let is_marked = row
                .as_ref()
                .is_some_and(|(row, _)| screen.marks.iter().any(|own| own.id == row.id));
            canvas.line(
                whole,
                vec![
                    if is_selected { ">" } else { " " }.into(),
                    Span::styled(if is_marked { "*" } else { "" }, ACCENT.bold()),
                ],
            );
            self.row(
                canvas,
                line,
                &widths,
                row.map_or_else(|| vec![quiet("…").into()], |(_, cells)| cells),
            );
            if is_selected {
                // Plain reverse video reads on any theme, and the glyphs still carry the state.
                canvas.buffer.set_style(whole, Style::reset().reversed());
            }
            canvas.targets.push((whole, Target::Row { pane: self.pane, index }));
        }
        scrollbar(canvas, Rect { x: area.right() - 1, width: 1, ..body }, visible, page.matching);
    }

    fn row(
        &self,
        canvas: &mut Canvas<'_>,
        line: Rect,
        widths: &[Option<usize>],
        cells: Vec<Line<'static>>,
    ) {
        let mut x = line.x + 1;
        for ((cell, column), width) in cells.into_iter().zip(&self.columns).zip(widths) {
            let Some(width) = width.map(|width| width as u16) else { continue };
            let area = Rect::new(x, line.y, width, 1).intersection(line);
            canvas.line(area, if column.numeric { cell.right_aligned() } else { cell });
            x = x.saturating_add(width + GAP as u16);
        }
    }

    fn note(&mut self, shown: Shown<'_>, page: &Page) -> String {
        let (screen, [matching, total]) =
            (shown.screen, [page.matching, page.total].map(|count| grouped(count as f64)));
        let usual = self
            .note
            .take()
            .unwrap_or_else(|| if page.total > 0 { total.clone() } else { String::new() });
        let arrangement = &screen.arrangement;
        let arrow = if arrangement.reversed { "↓" } else { "↑" };
        let parts = [
            (!screen.marks.is_empty()).then(|| format!("{} marked", screen.marks.len())),
            (!arrangement.filter.is_empty())
                .then(|| format!("{matching} of {total} match /{}", arrangement.filter)),
            arrangement
                .sort
                .as_ref()
                .map(|field| format!("by {field} {arrow}"))
                .or(arrangement.reversed.then(|| "reversed".into())),
        ];
        let said = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        if said.is_empty() || screen.pane != self.pane { usual } else { said }
    }

    fn absence(&self, shown: Shown<'_>, page: &Page) -> Vec<Line<'static>> {
        match (&page.problem, page.total) {
            (Some(problem), _) => {
                vec![Tone::Warning.says(problem.with_remedy())]
            }
            (None, 0) => {
                // The rest says how to get some, which in a recording one cannot.
                let lines =
                    self.empty.iter().take(if shown.model.is_replay() { 1 } else { usize::MAX });
                lines.map(|line| line.to_string().into()).collect()
            }
            (None, total) => {
                let (total, filter) = (grouped(total as f64), &shown.screen.arrangement.filter);
                vec![format!("0 of {total} match `{filter}`. Esc clears the filter.").into()]
            }
        }
    }

    /// The width of each column, or none for one that is left out.
    fn widths(&self, rows: Vec<&[Line<'_>]>, room: u16) -> Vec<Option<usize>> {
        let (columns, room) = (&self.columns, usize::from(room));
        let widest = |at: usize| {
            rows.iter().filter_map(|cells| cells.get(at)).map(Line::width).max().unwrap_or(0)
        };
        let width = |(at, column): (usize, &Column)| match column.width {
            0 => widest(at).min((room / 4).max(16)).max(column.title.width()),
            width => width,
        };
        let mut widths = Vec::from_iter(columns.iter().enumerate().map(width).map(Some));
        let used = |widths: &[Option<usize>]| {
            widths.iter().flatten().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
        };
        while used(&widths) > room {
            let spares =
                (0..columns.len()).filter(|at| widths[*at].is_some() && columns[*at].spare > 0);
            let Some(at) = spares.max_by_key(|at| columns[*at].spare) else { break };
            widths[at] = None;
        }
        if let Some(at) = (0..columns.len()).find(|at| columns[*at].fills && widths[*at].is_some())
        {
            widths[at] = Some((columns[at].width + room).saturating_sub(used(&widths)));
        }
        widths
    }
}

fn in_sight(page: &Page, cursor: Option<usize>, height: usize) -> Range<usize> {
    let first = match cursor {
        Some(cursor) => cursor.saturating_sub(height / 2).min(page.matching.saturating_sub(height)),
        None => page.first,
    };
    first..(first + height).min(page.matching)
}

fn scrollbar(canvas: &mut Canvas<'_>, track: Rect, visible: Range<usize>, rows: usize) {
    if visible.len() < rows {
        let scaled = |index: usize| index * usize::from(track.height) / rows;
        let thumb = track.rows().skip(scaled(visible.start)).take(scaled(visible.len()).max(1));
        thumb.for_each(|cell| canvas.line(cell, "┃"));
    }
}
