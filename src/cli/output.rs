//! Everything that a command prints. Results go to stdout and the rest to stderr, and no text from
//! an agent reaches either without being made printable.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::support::{Problem, Result, escape_unprintable, printable};

/// A cell that is wider than this runs over, and does not push the other rows apart.
const MAX_COLUMN: usize = 64;

static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// A command runs to its end even if nobody reads it, so that it still signs, saves and cleans up.
fn write(text: &str) {
    if let Err(error) = writeln!(io::stdout().lock(), "{text}") {
        FAILURE.get_or_init(|| error);
    }
}

pub(super) fn is_closed() -> bool {
    FAILURE.get().is_some()
}

/// A reader that has left, as `head` does, is no failure. A full disk is.
pub(super) fn finish() -> Result<()> {
    match FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => {
            Err(Problem::new(format!("cannot write the output: {error}"), "check where it is sent"))
        }
        None => Ok(()),
    }
}

pub(super) fn line(text: impl Display) {
    write(&printable(&text.to_string()));
}

/// One line of JSON.
pub(super) fn json(value: &impl Serialize) {
    write(&escape_unprintable(&serde_json::to_string(value).expect("our types have string keys")));
}

/// A whole file, whose maker has escaped the text in it.
pub(super) fn file(text: &str) {
    write(text.trim_end());
}

pub(super) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<[String; N]> = std::iter::once(titles.map(Into::into)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].width())
            .filter(|width| *width <= MAX_COLUMN)
            .max()
            .unwrap_or(0)
    });
    let text = |row: &[String; N]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| {
            format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + 2))
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    write(&rows.iter().map(text).collect::<Vec<_>>().join("\n"));
}

/// Makes `text` printable and splits it into rows of at most `width` columns, at spaces if possible.
pub(super) fn wrap_text(text: &str, width: usize) -> Vec<String> {
    let (text, mut rows, mut row) = (printable(text), Vec::new(), String::new());
    for word in text.split_inclusive(' ') {
        let is_too_wide = word.trim_end().width() > width;
        let pieces = if is_too_wide { word.graphemes(true).collect() } else { vec![word] };
        for piece in pieces {
            if !row.is_empty() && row.width() + piece.trim_end().width() > width {
                rows.push(std::mem::take(&mut row));
            }
            row.push_str(piece);
        }
    }
    rows.push(row);
    rows.iter().map(|row| row.trim_end().to_owned()).collect()
}

pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub(super) fn complain(kind: &str, problem: &Problem) {
    note(format_args!("{kind}: {}", problem.cause));
    note(format_args!("hint: {}", problem.remedy));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_at_spaces() {
        assert_eq!(wrap_text("a lamp costs 100", 6), ["a lamp", "costs", "100"]);
    }

    #[test]
    fn splits_long_words_by_display_width() {
        assert_eq!(wrap_text("価格価格価", 5), ["価格", "価格", "価"]);
    }

    #[test]
    fn wrapped_text_is_escaped() {
        assert_eq!(wrap_text("a\x1b[2J\n", 20), ["a\\u{1b}[2J\\n"]);
    }
}
