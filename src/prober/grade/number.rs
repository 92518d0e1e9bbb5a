//! The last number in a reply, read as people write numbers.

use std::sync::LazyLock;

use regex::Regex;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?<sign>[-−][$€£]?)? (?-u:
            (?<digits> (?: \d{1,3}(?:,\d{3})+ \b | \d+ ) (?:\.\d+)? | \.\d+ ) (?<exponent> [eE][-+]?\d+ )?
            (?: / (?<divisor>\d+) )? (?<percent> \x20?% )?
        )";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug)]
pub(super) struct Number {
    value: f64,
    /// Exact, for whole numbers too long for a double.
    whole: Option<i128>,
    percent: bool,
}

impl std::fmt::Display for Number {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let value = self.whole.map_or(self.value.to_string(), |whole| whole.to_string());
        write!(out, "{value}{}", if self.percent { "%" } else { "" })
    }
}

impl Number {
    /// None if the last number runs into letters, as in `42abc`. An earlier number is never used
    /// in its place, since that would reward a guess that the agent went on to drop.
    pub(super) fn last_in(text: &str) -> Option<Self> {
        let follows_word = |at: usize| text[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
        let in_name = |found: &regex::Captures<'_>| {
            let digits = found.name("digits").map_or(0, |digits| digits.start());
            follows_word(digits) && !text[digits..].starts_with('.')
        };
        let found = NUMBER.captures_iter(text).filter(|found| !in_name(found)).last()?;
        let span = found.get(0)?;
        if text[span.end()..].starts_with(|c: char| c.is_ascii_alphabetic()) {
            return None;
        }
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        // After a word or digit a dash is a hyphen, and a full stop ends a sentence.
        let attached = follows_word(span.start());
        let sign = if part("sign").is_empty() || attached { "" } else { "-" };
        let digits = part("digits").trim_start_matches(|c| attached && c == '.').replace(',', "");
        let written = format!("{sign}{digits}{}", part("exponent"));
        let divisor = part("divisor").parse::<f64>().ok();
        let value = written.parse::<f64>().ok()? / divisor.unwrap_or(1.0);
        value.is_finite().then(|| Self {
            value,
            whole: written.parse().ok().filter(|_| divisor.is_none()),
            percent: !part("percent").is_empty(),
        })
    }

    /// What keeps an expected answer from being one clear number.
    pub(super) fn fault_in(expected: &str) -> Option<&'static str> {
        let mut body = expected.trim_matches(|c: char| !c.is_alphanumeric()).chars();
        let is_numeral =
            body.all(|c| c.is_ascii_digit() || c.is_whitespace() || ".,'’".contains(c));
        match Self::last_in(expected) {
            None => Some("is not a number"),
            Some(_) if is_numeral && NUMBER.find_iter(expected).nth(1).is_some() => {
                Some("reads as several numbers; write it with a decimal point and no spaces")
            }
            Some(_) => None,
        }
    }

    /// `20%` equals both 20 and 0.2, since either may be what the question asked for.
    pub(super) fn equals(&self, other: &Self) -> bool {
        let close = |a: f64, b: f64| (a - b).abs() <= 1e-12 * a.abs().max(b.abs());
        let fraction = |number: &Self| number.value / if number.percent { 100.0 } else { 1.0 };
        let as_written = match (self.whole, other.whole) {
            (Some(a), Some(b)) => a == b,
            _ => close(self.value, other.value),
        };
        as_written || (self.percent != other.percent && close(fraction(self), fraction(other)))
    }
}
