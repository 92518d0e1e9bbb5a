//! Whether a reply is right, and if not, why.

mod choice;
mod json;
mod number;

use regex::Regex;
use serde::{Deserialize, Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

pub(super) use choice::Choices;
use number::Number;

/// How much of an answer is repeated in the reason why it is wrong.
const QUOTED_BYTES: usize = 80;

#[derive(Debug, Default, Serialize)]
pub(super) struct Grader {
    #[serde(rename = "grader")]
    pub(super) method: Method,
    /// Only its last match is graded: the first group, if it has one.
    #[serde(serialize_with = "as_pattern")]
    pub(super) extract: Option<Regex>,
    /// Present for `choice`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) choices: Option<Choices>,
}

fn as_pattern<S: Serializer>(regex: &Option<Regex>, out: S) -> Result<S::Ok, S::Error> {
    regex.as_ref().map(Regex::as_str).serialize(out)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Method {
    #[default]
    Exact,
    Number,
    Contains,
    Regex,
    Choice,
    Json,
    JsonSchema,
    Judge,
}

crate::network::display_as_serde!(Method);

#[derive(Debug, PartialEq)]
pub enum Mark<'a> {
    Right,
    Wrong(String),
    /// Only the judge can tell whether this answer is right.
    Open(&'a str),
}

impl Method {
    pub(super) fn reads_json(self) -> bool {
        matches!(self, Self::Json | Self::JsonSchema)
    }
}

impl Grader {
    /// Refuses an expected answer that no reply could match, or that every reply would.
    pub(super) fn check(&self, expected: &str) -> Result<(), String> {
        let fault = match self.method {
            _ if expected.trim().is_empty() => Some("is empty".into()),
            Method::Number => Number::fault_in(expected).map(Into::into),
            Method::Regex => {
                Regex::new(expected).err().map(|_| "is not a regular expression".into())
            }
            Method::Choice => self.choices.as_ref().and_then(|choices| choices.fault_in(expected)),
            Method::Json => json::expected(expected).err(),
            Method::JsonSchema => json::schema(expected).err(),
            Method::Exact | Method::Contains | Method::Judge => None,
        };
        fault.map_or(Ok(()), |fault| {
            Err(format!("the expected answer {} {fault}", quoted(expected)))
        })
    }

    pub(super) fn mark<'a>(&self, reply: &'a str, expected: &str) -> Mark<'a> {
        let answer = match self.answer_in(reply) {
            Ok(answer) => answer,
            Err(why) => return Mark::Wrong(why.into()),
        };
        let unless = |holds: bool, fault: &str| match holds {
            true => Ok(()),
            false => Err(format!("{} {fault}", quoted(answer))),
        };
        let outcome = match self.method {
            Method::Exact => unless(plain(answer) == plain(expected), "is not the expected text"),
            Method::Contains => {
                unless(folded(answer).contains(&folded(expected)), "lacks the expected text")
            }
            Method::Regex => {
                let matches = Regex::new(expected).is_ok_and(|rule| rule.is_match(answer.trim()));
                unless(matches, "does not match the pattern")
            }
            Method::Number => match (Number::last_in(answer), Number::last_in(expected)) {
                (Some(given), Some(expected)) if given.equals(&expected) => Ok(()),
                (Some(given), _) => Err(format!("its last number is {given}")),
                (None, _) => Err("it has no number, or its last one runs into letters".into()),
            },
            Method::Choice => {
                self.choices.as_ref().expect("loading lists the choices").compare(answer, expected)
            }
            Method::Json => json::compare(answer, expected),
            Method::JsonSchema => json::validate(answer, expected),
            Method::Judge => return Mark::Open(answer),
        };
        outcome.map_or_else(Mark::Wrong, |()| Mark::Right)
    }

    fn answer_in<'a>(&self, reply: &'a str) -> Result<&'a str, &'static str> {
        let answer = after_thinking(reply).ok_or("its thinking never ends")?;
        let Some(extract) = &self.extract else { return Ok(answer) };
        let last = extract.captures_iter(answer).last();
        let found = last.and_then(|last| last.get(1).or(last.get(0)));
        found.map(|found| found.as_str()).ok_or("nothing in it matches `extract`")
    }
}

/// A model's thinking is never graded, and thinking that never ends is no answer.
pub(super) fn after_thinking(reply: &str) -> Option<&str> {
    reply.rsplit("</think>").next().filter(|rest| !rest.contains("<think>"))
}

pub(super) fn extractor(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        format!("`extract` is not a regular expression: {reason}")
    })
}

fn quoted(text: &str) -> String {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(QUOTED_BYTES)];
    format!("`{start}{}`", if start.len() < text.len() { "…" } else { "" })
}

/// Without case, outer space or one final full stop.
fn plain(text: &str) -> String {
    let text = text.trim();
    folded(text.strip_suffix('.').unwrap_or(text).trim_end())
}

/// An accent is one character or two depending on the keyboard, and looks the same either way.
fn folded(text: &str) -> String {
    text.to_lowercase().nfc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(method: Method, reply: &str, expected: &str) -> bool {
        Grader { method, ..Grader::default() }.mark(reply, expected) == Mark::Right
    }

    #[test]
    fn exact_forgives_case_space_and_one_full_stop() {
        assert!(passes(Method::Exact, " Paris.\n", "paris"));
        assert!(!passes(Method::Exact, "Paris..", "paris"));
        assert!(!passes(Method::Exact, "It is Paris", "paris"));
        assert!(passes(Method::Contains, "It is Paris", "paris"));
        assert!(passes(Method::Regex, "colour\n", "^colou?r$"));
    }

    #[test]
    fn an_accent_matches_however_it_was_typed() {
        for method in [Method::Exact, Method::Contains] {
            assert!(passes(method, "Caf\u{e9}", "cafe\u{301}"));
            assert!(!passes(method, "Caf\u{e9}", "cafe"));
        }
    }

    #[test]
    fn numbers_are_compared_as_people_write_them() {
        let right = [
            ("12 + 30 = 42!", "42"),
            ("(42).", "42"),
            ("**1,042.50** USD", "1042.5"),
            ("−5", "-5"),
            ("-$5", "-5"),
            ("from 12-30", "30"),
            ("20%", "20"),
            ("20%", "0.2"),
            ("0.2", "20%"),
            (".5", "1/2"),
            ("1e3", "1000"),
            ("0.3", "0.30000000000000004"),
            ("42 on flight HA7", "42"),
            ("答案是42。", "42"),
            ("1,2,3", "3"),
        ];
        for (reply, expected) in right {
            assert!(passes(Method::Number, reply, expected), "{reply} for {expected}");
        }
        let wrong = [
            ("25", "5"),
            ("5", "-5"),
            ("42abc", "42"),
            ("7, or 42abc", "7"),
            ("5, up 20%", "5"),
            ("10000000000000001", "10000000000000000"),
            ("none", "0"),
            ("1/0", "5"),
        ];
        for (reply, expected) in wrong {
            assert!(!passes(Method::Number, reply, expected), "{reply} for {expected}");
        }
    }

    #[test]
    fn thinking_is_never_graded() {
        assert!(passes(Method::Exact, "<think>41?</think> 42", "42"));
        assert!(!passes(Method::Contains, "<think>42</think> 41", "42"));
        assert!(!passes(Method::Number, "<think>it is 42", "42"));
    }

    #[test]
    fn the_last_match_of_extract_is_graded() {
        let grader = Grader { extract: Regex::new(r"\[(\w+)\]").ok(), ..Grader::default() };
        assert_eq!(grader.mark("[No], wait: [Yes] it is", "yes"), Mark::Right);
        assert_eq!(
            grader.mark("yes", "yes"),
            Mark::Wrong("nothing in it matches `extract`".into())
        );
    }

    #[test]
    fn an_expected_number_that_would_be_read_in_part_is_refused() {
        let grader = Grader { method: Method::Number, ..Grader::default() };
        for expected in ["3,5", "1.234,5", "1 234", "1'234.5", "12,5 %", "1,00,000"] {
            assert!(grader.check(expected).is_err(), "{expected}");
        }
        for expected in ["007", "1,234.5", "-3.5 %", "3 and 4 make 7"] {
            assert_eq!(grader.check(expected), Ok(()));
        }
    }
}
