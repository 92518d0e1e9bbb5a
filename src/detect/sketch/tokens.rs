//! Splits a text into words, figures and marks, and hashes each under the network's secret.

use std::ops::Range;

use super::bits::Bits;

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// Words after which a number names something and does not measure it.
const LABELS: &str = "id no number ticket case order invoice ref reference build version revision \
    rev release commit port pid seq sequence page year month week day date time timestamp hour minute";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::detect) enum Kind {
    Word,
    /// A word such as "ticket".
    Label,
    Month,
    Weekday,
    /// Anything with a digit in it: a number, a date, a version or a code.
    Figure,
    /// Punctuation, or a line break.
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::detect) struct Token {
    pub(in crate::detect) kind: Kind,
    /// Only the ends of a text are read, so its offsets are small.
    span: [u16; 2],
    /// Of its bytes, whatever their case.
    pub(in crate::detect) hash: u32,
}

#[derive(Clone)]
pub(in crate::detect) struct Tokenizer {
    seed: u64,
    /// In order of hash.
    special: Vec<(u32, Kind)>,
    /// Spares most words the search.
    maybe_special: Bits<32>,
}

impl Tokenizer {
    pub(in crate::detect) fn new(seed: u64) -> Self {
        let mut new = Self { seed, special: Vec::new(), maybe_special: Bits::default() };
        for (words, kind) in
            [(MONTHS, Kind::Month), (WEEKDAYS, Kind::Weekday), (LABELS, Kind::Label)]
        {
            for word in words.split_whitespace() {
                let short = if kind == Kind::Label { word } else { &word[..3] };
                for hash in [word, short].map(|form| new.hash(form.as_bytes())) {
                    new.special.push((hash, kind));
                    new.maybe_special.insert(hash as usize);
                }
            }
        }
        new.special.sort_by_key(|(hash, _)| *hash);
        new
    }

    pub(in crate::detect) fn tokens(&self, text: &str) -> Vec<Token> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        let mut tokens = Vec::with_capacity(bytes.len() / 2 + 1);
        while let Some(&first) = bytes.get(at) {
            let start = at;
            let (kind, mut hash);
            if in_word(first) {
                let mut state = self.seed;
                while let Some(&byte) = bytes.get(at).filter(|byte| in_word(**byte)) {
                    (state, at) = (absorb(state, byte), at + 1);
                }
                hash = finish(state);
                kind = if bytes.get(at).is_some_and(u8::is_ascii_digit) || starts_code(bytes, at) {
                    Kind::Figure
                } else {
                    self.kind_of_word(hash)
                };
            } else if first.is_ascii_digit() {
                (kind, hash) = (Kind::Figure, 0);
            } else if first <= b' ' && first != b'\n' {
                at += 1;
                continue;
            } else {
                // Scripts that are written without spaces give one word for each character.
                at = text.ceil_char_boundary(at + 1);
                let is_letter =
                    !first.is_ascii() && text[start..at].starts_with(char::is_alphabetic);
                kind = if is_letter { Kind::Word } else { Kind::Mark };
                hash = self.hash(&bytes[start..at]);
            }
            if kind == Kind::Figure {
                at = end_of_figure(bytes, at);
                hash = self.hash(&bytes[start..at]);
            }
            tokens.push(Token { kind, span: [start as u16, at as u16], hash });
            // Most tokens are followed by one space, and this takes it with no branch.
            at += usize::from(bytes.get(at) == Some(&b' '));
        }
        tokens
    }

    /// Whether a number after this word, such as `user_id` or `orderId`, is a name.
    pub(super) fn is_label(&self, word: &str) -> bool {
        let last_part = word.rsplit('_').next().unwrap_or(word);
        word.ends_with("Id") || self.kind_of_word(self.hash(last_part.as_bytes())) == Kind::Label
    }

    fn kind_of_word(&self, hash: u32) -> Kind {
        if !self.maybe_special.contains(hash as usize) {
            return Kind::Word;
        }
        let found = self.special.binary_search_by_key(&hash, |(hash, _)| *hash);
        found.map_or(Kind::Word, |index| self.special[index].1)
    }

    fn hash(&self, bytes: &[u8]) -> u32 {
        finish(bytes.iter().copied().fold(self.seed, absorb))
    }
}

/// A word is hashed as it is scanned. A hash that took whole words would double the cost of a
/// sketch, and only 12 bits of this one are kept without passing through SipHash.
fn absorb(state: u64, byte: u8) -> u64 {
    (state.rotate_left(26) ^ u64::from(byte | 0x20)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn finish(state: u64) -> u32 {
    (state >> 32) as u32
}

/// One hash for two things in this order.
pub(super) fn join(first: u32, second: u32) -> u32 {
    finish(
        (u64::from(first) << 32 | u64::from(second)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            ^ u64::from(second) << 45,
    )
    .wrapping_mul(0x85eb_ca6b)
    .rotate_left(16)
}

/// ASCII letters, and the alphabets that UTF-8 writes in two bytes. The signs that begin with
/// 0xC2, such as `£`, are marks.
fn in_word(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 256 {
            table[byte] =
                matches!(byte as u8, b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80..=0xbf | 0xc3..=0xdf);
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// As in `INV-204`.
fn starts_code(bytes: &[u8], at: usize) -> bool {
    bytes.get(at) == Some(&b'-') && bytes.get(at + 1).is_some_and(u8::is_ascii_digit)
}

/// Punctuation that ties digits into a number, date, time or code stays inside the figure.
fn end_of_figure(bytes: &[u8], mut at: usize) -> usize {
    let digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    while let Some(&byte) = bytes.get(at) {
        let inside = match byte {
            b'.' | b':' | b'/' => digit(at - 1) && digit(at + 1),
            b',' => digit(at - 1) && (1..=3).all(|ahead| digit(at + ahead)) && !digit(at + 4),
            b'-' | b'+' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
            _ => byte.is_ascii_alphanumeric() || byte == b'_',
        };
        if !inside {
            break;
        }
        at += 1;
    }
    at
}

impl Token {
    pub(in crate::detect) fn span(&self) -> Range<usize> {
        self.span[0].into()..self.span[1].into()
    }

    /// The same for every figure, every month and every weekday, since those change by themselves.
    pub(in crate::detect) fn meaning(&self) -> u32 {
        match self.kind {
            Kind::Figure | Kind::Month | Kind::Weekday => self.kind as u32,
            Kind::Word | Kind::Label | Kind::Mark => self.hash,
        }
    }
}
