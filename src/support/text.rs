//! Text from agents and users, made safe to show.

use unicode_segmentation::UnicodeSegmentation;

const MAX_GRAPHEMES: usize = 600;
const MAX_BYTES: usize = 16 * MAX_GRAPHEMES;

/// One line that a terminal shows and does not obey: control and direction characters become
/// visible escapes, and the length is capped.
pub fn printable(text: &str) -> String {
    if is_printable(text) {
        return text.into();
    }
    let bounded = &text[..text.floor_char_boundary(MAX_BYTES)];
    let end = bounded.grapheme_indices(true).nth(MAX_GRAPHEMES).map_or(bounded.len(), |(at, _)| at);
    let mut shown = String::with_capacity(end);
    for c in text[..end].chars() {
        if is_unprintable(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    if end < text.len() {
        shown.push('…');
    }
    shown
}

/// Whether [`printable`] is sure to leave it as it is.
pub fn is_printable(text: &str) -> bool {
    text.len() <= MAX_GRAPHEMES && !text.chars().any(is_unprintable)
}

/// For JSON text. What a terminal would obey is written as an escape, which reads back the same.
pub fn escape_unprintable(json: &str) -> String {
    if json.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return json.into();
    }
    let (mut escaped, mut from) = (String::with_capacity(json.len()), 0);
    for (at, c) in json.char_indices().filter(|(_, c)| is_unprintable(*c)) {
        escaped += &format!("{}\\u{:04x}", &json[from..at], u32::from(c));
        from = at + c.len_utf8();
    }
    escaped + &json[from..]
}

/// Whether a terminal would act on this character, or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The candidate that was most likely meant.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(word, name), name));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_overrides_become_visible_and_other_text_is_kept() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}b 価格 👩‍🔬"), "a\\u{1b}[2J\\n\\u{202e}b 価格 👩‍🔬");
    }

    #[test]
    fn length_is_capped_even_for_one_endless_grapheme() {
        assert_eq!(printable(&"x".repeat(1 << 20)).chars().count(), MAX_GRAPHEMES + 1);
        assert!(printable(&"\u{301}".repeat(1 << 20)).len() <= MAX_BYTES + 3);
    }
}
