//! Reads the quantities in a text. Dates, times, versions and identifiers change without
//! anything being wrong, so they are not quantities.

use serde::{Deserialize, Serialize};

use super::tokens::{Kind, Token, Tokenizer, join};
use crate::detect::feature::compress;

const MAX_NUMBERS: usize = 16;
/// A longer run of digits is a timestamp or an identifier.
const MAX_DIGITS: usize = 9;

/// A quantity, and hashes of the words that say what it is a quantity of.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::detect) struct Number {
    /// All the words since the number before.
    pub(in crate::detect) phrase: u32,
    /// The last of those words.
    pub(in crate::detect) word: u32,
    /// On the scale of [`compress`].
    pub(in crate::detect) value: f32,
    /// Whether the request that it answers had it too.
    pub(in crate::detect) echoed: bool,
}

pub(super) fn read(text: &str, tokens: &[Token], tokenizer: &Tokenizer) -> Vec<Number> {
    let (mut numbers, mut phrase, mut last_word) = (Vec::new(), 0, None::<&Token>);
    let Some(last) = tokens.iter().rfind(|token| token.kind == Kind::Figure) else {
        return numbers;
    };
    let mut tokens = tokens.iter().filter(|token| token.kind != Kind::Mark).peekable();
    while let Some(token) =
        tokens.next_if(|own| own.span().start < last.span().end && numbers.len() < MAX_NUMBERS)
    {
        if token.kind != Kind::Figure {
            last_word = Some(token);
            phrase = join(phrase, token.meaning());
            continue;
        }
        let Some(size) = quantity(&text[token.span()]) else { continue };
        let before = &text[..token.span().start];
        let in_date =
            last_word.into_iter().chain(tokens.peek().copied()).any(|t| t.kind == Kind::Month);
        let is_name = last_word.is_some_and(|word| tokenizer.is_label(&text[word.span()]));
        if in_date || is_name || before.ends_with('#') {
            continue;
        }
        // A dash that starts a line is a bullet.
        let negative = before.strip_suffix('-').is_some_and(|before| !before.ends_with('\n'));

        numbers.push(Number {
            phrase: std::mem::take(&mut phrase),
            word: last_word.map_or(0, Token::meaning),
            value: compress(if negative { -size } else { size }),
            echoed: false,
        });
    }
    numbers
}

fn quantity(figure: &str) -> Option<f32> {
    if !figure.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') {
        return None;
    }
    let whole = figure.bytes().take_while(|byte| *byte != b'.').filter(u8::is_ascii_digit).count();
    if whole > MAX_DIGITS || (whole > 1 && figure.starts_with('0')) {
        return None;
    }
    figure.parse().or_else(|_| figure.replace(',', "").parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::feature::expand;

    fn values(text: &str) -> Vec<f32> {
        let tokenizer = Tokenizer::new(1);
        let numbers = read(text, &tokenizer.tokens(text), &tokenizer);
        numbers.iter().map(|number| (expand(number.value) * 100.0).round() as f32 / 100.0).collect()
    }

    #[test]
    fn quantities_are_read_as_people_and_programs_write_them() {
        assert_eq!(values("2 legs, total $1,680.50."), [2.0, 1680.5]);
        assert_eq!(values(r#"{"price":10.8,"change":-3,"sizes":[1,2]}"#), [10.8, -3.0, 1.0, 2.0]);
        assert_eq!(values("价格120元, £7 или 9€"), [120.0, 7.0, 9.0]);
    }

    #[test]
    fn names_dates_and_versions_are_not_quantities() {
        let text = "Ticket 4821 for HAT237 (#17, INV-204, user_id 9, orderId 5) on January 4, 2027, \
                    5 Feb, 2027-01-04 at 10:30 by v1.2.3, build 77, code 0042, stamp 1799056800";
        assert_eq!(values(text), [0.0; 0]);
    }
}
