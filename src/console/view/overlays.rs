//! What opens over a view: the help, the palette and confirmations.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::canvas::{Canvas, rows_for};
use super::style::{ACCENT, Tone, fit, quiet};
use crate::console::dialog::{Ask, Dialog};
use crate::console::help::{self, Entry};
use crate::console::model::Model;
use crate::console::palette::Palette;

const WIDTH: u16 = 80;
const PALETTE_ROWS: usize = 12;

/// Dims the view, but not the header and the footer, and gives the room inside a box of `rows`.
fn open(
    canvas: &mut Canvas<'_>,
    screen: Rect,
    rows: usize,
    title: &'static str,
    note: &str,
) -> Rect {
    let view = if screen.height > 12 {
        Rect { y: screen.y + 1, height: screen.height - 2, ..screen }
    } else {
        screen
    };
    canvas
        .buffer
        .set_style(view, Style::new().add_modifier(Modifier::DIM).remove_modifier(Modifier::BOLD));
    let area = view.centered(Constraint::Length(WIDTH), Constraint::Length(rows as u16 + 2));
    // One more column on each side, where a wide character could be cut in half.
    Clear.render(
        Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area }.intersection(screen),
        canvas.buffer,
    );
    canvas.panel(area, Span::styled(title, ACCENT), note)
}

pub(super) fn help(canvas: &mut Canvas<'_>, model: &Model, first: usize, screen: Rect) {
    let entries = help::entries(model);
    let is_cut = entries.len() > first + help::rows(screen.height);
    let inside = open(canvas, screen, entries.len(), "Help", if is_cut { "↓ more" } else { "" });
    let pair = |name: &str, style: Style, meaning: String| {
        Line::from(vec![Span::styled(format!(" {name:<16}"), style), meaning.into()])
    };
    let line = |entry| match entry {
        Entry::Heading(heading) => Line::from(Span::raw(heading).bold()),
        Entry::Text(text) => text.into(),
        Entry::Key(own) if own.keys.is_empty() => {
            pair(&format!(":{}", own.hint), ACCENT, own.help.into())
        }
        Entry::Key(own) => pair(own.name, ACCENT, own.help.into()),
        Entry::Word(word, meaning) => pair(word, ACCENT, meaning.into()),
    };
    canvas.lines(inside, entries.into_iter().skip(first).map(line));
}

pub(super) fn palette(canvas: &mut Canvas<'_>, model: &Model, palette: &Palette, screen: Rect) {
    let (entries, title) = (
        palette.entries(model),
        if palette.is_attack_menu { "Start an attack" } else { "Go to, or do" },
    );
    let rows = if palette.is_attack_menu { model.attacks().len() + 1 } else { PALETTE_ROWS };
    let inside = open(canvas, screen, rows + 1, title, "");
    let [top, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
    canvas.field(top, ": ", &palette.field, true);
    if entries.is_empty() {
        canvas.line(list, quiet("No view, agent or action here has that name."));
    }
    let cursor = palette.cursor.min(entries.len().saturating_sub(1));
    let shown =
        entries.into_iter().enumerate().skip((cursor + 1).saturating_sub(list.height.into()));
    for ((index, entry), row) in shown.zip(list.rows()) {
        let mut line = fit(entry.label.into(), 48);
        line.extend([
            " ".repeat(19_usize.saturating_sub(line.width()) + 1).into(),
            quiet(entry.note),
        ]);
        canvas.line(row, line);
        if index == cursor {
            canvas.buffer.set_style(row, Style::reset().reversed());
        }
    }
}

pub(super) fn dialog(canvas: &mut Canvas<'_>, dialog: &Dialog, screen: Rect) {
    // A long name must not push the effect out of the box.
    let question = fit(dialog.question.clone().bold().into(), 2 * usize::from(WIDTH) - 16);
    let mut words = vec![question, dialog.effect.clone().into()];
    words.extend(dialog.fields.iter().find_map(|(ask, _)| match ask {
        Ask::Name(name) => Some(quiet(format!("Give a reason, and type the name {name}.")).into()),
        Ask::Count(count) => {
            Some(quiet(format!("Give a reason, and type the count {count}.")).into())
        }
        Ask::Reason { .. } | Ask::Span => None,
    }));
    let (text, fields) =
        (rows_for(&words, screen.width.min(WIDTH), 9) + 1, dialog.fields.len() as u16);
    let inside = open(canvas, screen, usize::from(text + fields + 2), "Confirm", "");
    let heights = [
        Constraint::Fill(1),
        Constraint::Length(fields),
        Constraint::Length(1),
        Constraint::Length(1),
    ];
    let [above, form, complaint, buttons] = Layout::vertical(heights).areas(inside);
    canvas.text(above, words);
    for ((at, (ask, field)), row) in dialog.fields.iter().enumerate().zip(form.rows()) {
        let label = match ask {
            Ask::Reason { is_required: false } => "Reason, if any  ",
            Ask::Reason { .. } => "Reason  ",
            Ask::Span => "For     ",
            Ask::Name(_) => "Name    ",
            Ask::Count(_) => "Count   ",
        };
        canvas.field(row, label, field, at == dialog.focus);
    }
    canvas.lines(complaint, dialog.complaint.map(|words| Tone::Warning.says(words)));
    let button =
        |label: &'static str, is_focused| if is_focused { label.reversed() } else { label.into() };
    let line = Line::from(vec![
        button("[ Cancel ]", dialog.is_on_cancel()),
        "   ".into(),
        button("[ Confirm ]", dialog.is_on_confirm()),
    ]);
    canvas.line(buttons, line.centered());
}
