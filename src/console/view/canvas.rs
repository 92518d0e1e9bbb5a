//! What every view draws with. All text passes through here, and is made safe on the way.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::symbols::merge::MergeStrategy;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};

use super::plain;
use super::style::{ACCENT, QUIET, fit, quiet, safe};
use crate::console::field::Field;
use crate::console::model::{Look, Targets};

pub(super) struct Canvas<'a> {
    pub(super) buffer: &'a mut Buffer,
    pub(super) targets: Targets,
    cursor: Option<Position>,
}

impl Canvas<'_> {
    pub(super) fn paint(
        frame: &mut Frame<'_>,
        look: Look,
        draw: impl FnOnce(&mut Canvas<'_>, Rect),
    ) -> Targets {
        let area = frame.area();
        let mut canvas = Canvas { buffer: frame.buffer_mut(), targets: Vec::new(), cursor: None };
        draw(&mut canvas, area);
        let Canvas { buffer, targets, cursor } = canvas;
        plain::simplify(buffer, look);
        cursor.into_iter().for_each(|at| frame.set_cursor_position(at));
        targets
    }

    /// On the first row of `area`, cut to its width.
    pub(super) fn line(&mut self, area: Rect, line: impl Into<Line<'static>>) {
        let area = area.intersection(self.buffer.area);
        if !area.is_empty() {
            fit(line.into(), area.width.into()).render(area, self.buffer);
        }
    }

    /// One to a row.
    pub(super) fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
        area.rows().zip(lines).for_each(|(row, line)| self.line(row, line));
    }

    /// Wrapped. If it does not all fit, its last cell says so.
    pub(super) fn text(&mut self, area: Rect, lines: Vec<Line<'static>>) {
        if area.is_empty() {
            return;
        }
        let paragraph = wrapped(lines);
        let is_cut = paragraph.line_count(area.width) > area.height.into();
        paragraph.render(area, self.buffer);
        if is_cut {
            self.line(Rect::new(area.right(), area.bottom() - 1, 1, 1), quiet("…"));
        }
    }

    /// Draws a frame, joined to those that it touches, and gives the room inside its margins.
    /// `note` goes at the right of its top edge.
    pub(super) fn panel(
        &mut self,
        area: Rect,
        title: impl Into<Span<'static>>,
        note: &str,
    ) -> Rect {
        if area.width < 5 || area.height < 2 {
            return Rect::ZERO;
        }
        let block =
            Block::bordered().border_type(BorderType::Rounded).merge_borders(MergeStrategy::Fuzzy);
        block.border_style(QUIET).render(area, self.buffer);
        let edge = Rect::new(area.x + 2, area.y, area.width - 4, 1);
        let label = |span: Span<'static>| safe(Line::from(vec![" ".into(), span, " ".into()]));
        let (title, note) =
            (title.into(), Some(note).filter(|own| !own.is_empty()).map(|own| label(quiet(own))));
        let title = (!title.content.is_empty()).then(|| label(title.not_dim().bold()));
        let taken = title.as_ref().map_or(0, Line::width);
        if let Some(note) = note.filter(|note| taken + note.width() < edge.width.into()) {
            self.line(edge, note.right_aligned());
        }
        title.into_iter().for_each(|title| self.line(edge, title));
        Rect::new(area.x + 2, area.y + 1, area.width - 4, area.height - 2)
    }

    pub(super) fn text_panel(
        &mut self,
        area: Rect,
        title: &str,
        note: &str,
        lines: Vec<Line<'static>>,
    ) {
        let inside = self.panel(area, title.to_owned(), note);
        self.text(inside, lines);
    }

    /// A text field after its label. The one in focus has the terminal's cursor.
    pub(super) fn field(&mut self, area: Rect, label: &str, field: &Field, is_focused: bool) {
        let label = Span::styled(label.to_owned(), if is_focused { ACCENT } else { Style::new() });
        let taken = (label.width() as u16).min(area.width);
        let value = Rect {
            x: area.x + taken,
            width: area.width - taken,
            height: area.height.min(1),
            ..area
        };
        self.line(area, label);
        if value.is_empty() {
            return;
        }
        let scroll = field.0.visual_scroll(usize::from(value.width) - 1);
        let text = Paragraph::new(safe(field.0.value().to_owned().into()));
        text.scroll((0, scroll as u16)).underlined().render(value, self.buffer);
        if is_focused {
            let offset = field.0.visual_cursor().saturating_sub(scroll) as u16;
            self.cursor = Some(Position::new(value.x + offset.min(value.width - 1), value.y));
        }
    }
}

fn wrapped(lines: Vec<Line<'static>>) -> Paragraph<'static> {
    Paragraph::new(Vec::from_iter(lines.into_iter().map(safe))).wrap(Wrap { trim: false })
}

/// The rows that these lines take inside a panel of this width, up to `most`.
pub(super) fn rows_for(lines: &[Line<'static>], width: u16, most: u16) -> u16 {
    wrapped(lines.into()).line_count(width.saturating_sub(4)).min(most.into()) as u16
}
