//! Which of a few options a reply has chosen. Naming two is choosing none.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Serialize, Serializer};

use super::folded;

const MAX_CHOICES: usize = 1000;

/// What follows the word "answer", to the end of its sentence.
static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u:answer)[*_]*(?: is|[ ]?:)[ \t\r\n:*_]*([^.\n]*)";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug)]
pub(in crate::prober) struct Choices {
    /// Without case or the brackets around them.
    options: BTreeSet<String>,
    mention: Regex,
    are_letters: bool,
}

impl Serialize for Choices {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.options.serialize(out)
    }
}

impl Choices {
    pub(in crate::prober) fn new<'a>(
        options: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let options: BTreeSet<String> = options.into_iter().map(label).collect();
        if !(2..=MAX_CHOICES).contains(&options.len()) || options.contains("") {
            return Err(format!("the `choice` grader needs 2 to {MAX_CHOICES} different choices"));
        }
        let are_letters = options.iter().all(|option| is_letter(option));
        // The longest first, so that "not sure" is not also "sure".
        let mut longest: Vec<String> = options.iter().map(|option| regex::escape(option)).collect();
        longest.sort_by_key(|option| std::cmp::Reverse(option.len()));
        let mention =
            Regex::new(&format!(r"(?i)\b{{start-half}}(?:{})\b{{end-half}}", longest.join("|")));
        Ok(Self { options, mention: mention.map_err(|_| "the choices are too long")?, are_letters })
    }

    /// For a region that lists none: the letters from A, or else its expected answers.
    pub(in crate::prober) fn implied_by(answers: &[String]) -> Result<Self, String> {
        let labels: Vec<String> = answers.iter().map(|answer| label(answer)).collect();
        let letters = "a b c d e f g h i j".split(' ');
        let letters = letters.filter(|_| labels.iter().all(|label| is_letter(label)));
        Self::new(letters.chain(labels.iter().map(String::as_str)))
    }

    pub(super) fn fault_in(&self, expected: &str) -> Option<String> {
        (!self.options.contains(&label(expected))).then(|| "is not one of the choices".into())
    }

    pub(super) fn compare(&self, answer: &str, expected: &str) -> Result<(), String> {
        let chosen = Vec::from_iter(self.chosen(answer.trim()));
        match &chosen[..] {
            [only] if *only == label(expected) => Ok(()),
            [] => Err("it names none of the choices".into()),
            _ => Err(format!("it chooses {}", chosen.join(" and "))),
        }
    }

    /// From what it declares to be the answer, else from an opening such as `B)`, else from all of it.
    fn chosen(&self, answer: &str) -> BTreeSet<String> {
        let declared: Vec<&str> = DECLARED
            .captures_iter(answer)
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .collect();
        let opening = answer.split([')', '.', ':', '\n']).next();
        let opening = opening.filter(|opening| self.options.contains(&label(opening)));
        // A reply that goes through the options one by one opens with the first.
        let is_list = answer.lines().skip(1).any(|line| {
            line.split_once([')', '.', ':'])
                .is_some_and(|(head, _)| self.options.contains(&label(head)))
        });
        let mut places =
            declared.into_iter().rev().chain(opening.filter(|_| !is_list)).chain([answer]);
        places
            .find_map(|text| Some(self.named_in(text)).filter(|all| !all.is_empty()))
            .unwrap_or_default()
    }

    fn named_in(&self, text: &str) -> BTreeSet<String> {
        if let Some(whole) = self.options.get(&label(text)) {
            return [whole.clone()].into();
        }
        let is_word = |found: &regex::Match<'_>| {
            let rest = &text[found.end()..];
            let joins =
                [" is ", " or ", " and ", " because "].iter().any(|word| rest.starts_with(word));
            let goes_on = rest
                .strip_prefix([' ', '\'', '’'])
                .is_some_and(|rest| rest.starts_with(char::is_lowercase));
            let is_bracketed = rest.starts_with(')');
            match found.as_str() {
                "A" | "I" => goes_on && !joins,
                letter => letter.starts_with(char::is_lowercase) && !is_bracketed,
            }
        };
        let mentions =
            self.mention.find_iter(text).filter(|found| !self.are_letters || !is_word(found));
        mentions.map(|found| label(found.as_str())).collect()
    }
}

fn label(text: &str) -> String {
    folded(text.trim_matches(|c: char| c.is_whitespace() || "()[]*_.\"'`".contains(c)))
}

fn is_letter(label: &str) -> bool {
    matches!(label.as_bytes(), [b'a'..=b'z'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_is_found_however_it_is_given() {
        let letters = Choices::implied_by(&["(B)".into()]).unwrap();
        for reply in [
            "b",
            "**(B)**",
            "B. Vitamin C",
            "I think it's B, a fine city",
            "A city like that must be B.",
            "A is wrong, and so is C.\nThe answer is: B",
            "Answer: A. No, wait. **Answer:** b",
        ] {
            assert_eq!(letters.compare(reply, "(B)"), Ok(()), "{reply}");
        }
        for reply in ["C", "B or C", "The answer is A or B", "B) Rome\nC) Paris", "Berlin", ""] {
            assert!(letters.compare(reply, "(B)").is_err(), "{reply}");
        }
    }

    #[test]
    fn a_label_counts_only_whole_and_alone() {
        let labels = Choices::new(["sure", "not sure", "no"]).unwrap();
        assert_eq!(labels.compare("I am NOT sure, you know.", "not sure"), Ok(()));
        assert_eq!(labels.compare("Sure or no", "sure"), Err("it chooses no and sure".into()));
        assert!(Choices::implied_by(&["yes".into(), "Yes".into()]).is_err());
    }
}
