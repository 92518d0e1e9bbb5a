//! Colours and glyphs, in one place. Only the terminal's own 16 colours are used, so light
//! themes work, and a state is always a glyph and a word before it is a colour.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::support::{is_printable, printable};

pub(super) const ACCENT: Style = Style::new().fg(Color::Cyan);
pub(super) const QUIET: Style = Style::new().dim();
pub(super) const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Pending,
    Idle,
    Warning,
    Bad,
}

impl Tone {
    pub(super) fn style(self) -> Style {
        match self {
            Self::Good => Style::new().fg(Color::Green),
            Self::Pending => ACCENT,
            Self::Idle => QUIET,
            Self::Warning => Style::new().fg(Color::Yellow),
            Self::Bad => Style::new().fg(Color::Red),
        }
    }

    /// The glyph and then the words.
    pub(super) fn mark(self, words: impl std::fmt::Display) -> Span<'static> {
        let glyph = match self {
            Self::Good => '●',
            Self::Pending => '○',
            Self::Idle => '·',
            Self::Warning => '▲',
            Self::Bad => '×',
        };
        Span::styled(format!("{glyph} {words}"), self.style())
    }

    /// A sentence, which reads best in the terminal's own colour.
    pub(super) fn says(self, sentence: impl Into<String>) -> Line<'static> {
        Line::from(vec![self.mark(""), sentence.into().into()])
    }
}

pub(super) fn quiet(text: impl Into<String>) -> Span<'static> {
    Span::styled(text.into(), QUIET)
}

pub(super) fn labelled(label: &str, text: impl Into<String>) -> Line<'static> {
    Line::from(vec![quiet(format!("{label:<11}")), text.into().into()])
}

pub(super) fn bar(share: f64, width: usize, tone: Tone) -> Vec<Span<'static>> {
    let filled = ((share * width as f64).round() as usize).min(width);
    vec![Span::styled("━".repeat(filled), tone.style()), quiet("─".repeat(width - filled))]
}

/// Every line goes through here or [`fit`] on its way to the screen, so no agent's text is obeyed.
pub(super) fn safe(mut line: Line<'static>) -> Line<'static> {
    for span in line.spans.iter_mut().filter(|span| !is_printable(&span.content)) {
        span.content = printable(&span.content).into();
    }
    line
}

/// Cuts a line to a display width between graphemes, and marks the cut.
pub(super) fn fit(line: Line<'static>, width: usize) -> Line<'static> {
    let mut line = safe(line);
    if line.width() <= width {
        return line;
    }
    let (mut room, mut kept) = (width.saturating_sub(1), Vec::new());
    for span in std::mem::take(&mut line.spans) {
        let fits =
            |grapheme: &&str| room.checked_sub(grapheme.width()).map(|left| room = left).is_some();
        let text: String = span.content.graphemes(true).take_while(fits).collect();
        if text.len() < span.content.len() {
            kept.push(Span::styled(text + "…", span.style));
            break;
        }
        kept.push(span);
    }
    line.spans(kept)
}

/// The parts that fit in `width`, with `gap` between them. Those with the highest number go first,
/// and the last of them first of all.
pub(super) fn fitting<T>(
    mut parts: Vec<(u8, Line<'static>, T)>,
    gap: usize,
    width: usize,
) -> Vec<(Line<'static>, T)> {
    while parts.len() > 1
        && parts.iter().map(|(_, line, _)| line.width() + gap).sum::<usize>() > width + gap
    {
        let spare = (0..parts.len()).max_by_key(|at| parts[*at].0).unwrap_or(0);
        parts.remove(spare);
    }
    parts.into_iter().map(|(_, line, tag)| (line, tag)).collect()
}
