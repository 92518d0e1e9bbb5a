//! Which region of a battery a live task belongs to. When in doubt it abstains (CS-3).
//!
//! Each template or fixed task is a form: the words that all its prompts share, and those that
//! fill its gaps. A task must have most of a form's words and little else.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sketch::{Kind, Tokenizer};
use crate::network::RegionOutline;

/// The least likeness to a form, and the least lead over any other region.
const ALIKE: f32 = 0.7;
const LEAD: f32 = 0.05;
/// Stands in a region's `operations` for all of the agent's work.
const ANY: &str = "*";
/// A longer text is like no form.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// These say little about what is asked.
const SMALL_WORDS: &str = "a about an and answer are as at be by calculate can compute could do does end for \
    from give hello hey hi how i if in is it its just kindly me my nothing of on only or please quick question \
    reply result s tell thank thanks that the then there these this to us was we what which with would you your";
const SMALL: f32 = 0.2;
/// So many templates get a baseline each, which leaves an agent room for its other work.
const MAX_TEMPLATES: usize = 128;
const FIGURE: f32 = 0.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub region: Arc<str>,
    /// Whether every call of this operation goes there, whatever its text.
    pub(super) by_operation: bool,
    /// Sums and products are one region and share their words, but not the size of their answers.
    pub(super) template: Option<u32>,
}

pub struct Classifier {
    tokenizer: Tokenizer,
    small_words: HashSet<u32>,
    regions: Vec<Region>,
    forms: Vec<Form>,
    /// The forms that have each term, and whether it is one of their fixed words.
    index: HashMap<u32, Vec<(u32, bool)>>,
    longest_prompt: usize,
}

struct Region {
    id: Arc<str>,
    operations: Vec<String>,
    tool: Option<String>,
}

struct Form {
    region: usize,
    /// A hash of a template's fixed words, which an edit elsewhere in the battery leaves alone.
    template: Option<u32>,
    /// The weight of its fixed words, and the usual weight of what fills its gaps.
    fixed: f32,
    gaps: f32,
}

impl Classifier {
    pub fn new(outlines: Vec<RegionOutline>) -> Self {
        let tokenizer = Tokenizer::new(1);
        let small_words = tokenizer.tokens(SMALL_WORDS).iter().map(|token| token.hash).collect();
        let (regions, forms, index) = Default::default();
        let mut new = Self { tokenizer, small_words, regions, forms, index, longest_prompt: 0 };
        for RegionOutline { id, operations, tool, forms } in outlines {
            let mut known = HashSet::new();
            forms.iter().for_each(|prompts| new.learn(prompts, &mut known));
            new.regions.push(Region { id: id.into(), operations, tool });
        }
        let templates = new.forms.iter_mut().filter(|form| form.template.is_some());
        templates.skip(MAX_TEMPLATES).for_each(|form| form.template = None);
        new
    }

    /// Tasks that differ only in their numbers make one form, which `known` keeps track of.
    fn learn(&mut self, prompts: &[String], known: &mut HashSet<BTreeSet<u32>>) {
        let mut seen = HashMap::<u32, (f32, usize)>::new();
        for prompt in prompts.iter().filter(|prompt| prompt.len() <= MAX_TEXT_BYTES) {
            self.longest_prompt = self.longest_prompt.max(prompt.len());
            for (term, weight) in self.terms(prompt) {
                seen.entry(term).or_insert((weight, 0)).1 += 1;
            }
        }
        if !known.insert(seen.keys().copied().collect()) {
            return;
        }
        let fixed = seen.iter().filter(|(_, (_, count))| *count == prompts.len());
        let template = (prompts.len() > 1).then(|| fixed.fold(0, |all, (term, _)| all ^ term));
        let mut form = Form { region: self.regions.len(), template, fixed: 0.0, gaps: 0.0 };
        for (term, (weight, count)) in seen {
            let is_fixed = count == prompts.len();
            *if is_fixed { &mut form.fixed } else { &mut form.gaps } +=
                weight * count as f32 / prompts.len() as f32;
            self.index.entry(term).or_default().push((self.forms.len() as u32, is_fixed));
        }
        self.forms.push(form);
    }

    /// By its operation if just one region lists that, and otherwise by its text.
    pub fn classify(&self, operation: Option<&str>, text: &str) -> Option<Placement> {
        let listing = |name: &str| {
            let lists =
                |at: &usize| self.regions[*at].operations.iter().any(|listed| listed == name);
            Some(Vec::from_iter((0..self.regions.len()).filter(lists)))
                .filter(|all| !all.is_empty())
        };
        let listed = operation.and_then(listing).or_else(|| listing(ANY));
        let place = |at: usize, by_operation, template| Placement {
            region: self.regions[at].id.clone(),
            by_operation,
            template,
        };
        if let Some(&[only]) = listed.as_deref() {
            return Some(place(only, true, None));
        }
        let may_be = |at: usize| match &listed {
            Some(listed) => listed.contains(&at),
            None => self.regions[at]
                .tool
                .as_deref()
                .zip(operation)
                .is_none_or(|(own, called)| own == called),
        };
        let mut ranked = Vec::from_iter(
            self.likeness(text).into_iter().enumerate().filter(|(at, _)| may_be(*at)),
        );
        ranked.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
        let &(at, (best, template)) = ranked.first()?;
        let second = ranked.get(1).map_or(0.0, |(_, next)| next.0);
        (best >= ALIKE && best - second >= LEAD).then(|| place(at, false, template))
    }

    /// For each region, the cosine with its nearest form, and that form's template. A word that is
    /// known to fill a gap is free, and an unknown one that could costs half.
    fn likeness(&self, text: &str) -> Vec<(f32, Option<u32>)> {
        let mut best = vec![(0.0, None); self.regions.len()];
        // A task must not get in by repeating the words of a form around a long request for more.
        if text.len() > MAX_TEXT_BYTES.min(4 * self.longest_prompt + 1024) {
            return best;
        }
        let (mut shared, mut total) = (vec![[0.0_f32; 2]; self.forms.len()], 0.0);
        for (term, weight) in self.terms(text) {
            total += weight;
            for (form, is_fixed) in self.index.get(&term).into_iter().flatten() {
                shared[*form as usize][usize::from(*is_fixed)] += weight;
            }
        }
        for (form, [filled, fixed]) in
            self.forms.iter().zip(shared).filter(|(_, both)| *both != [0.0; 2])
        {
            let unknown = total - fixed - filled;
            let likeness = match form.fixed >= 1.0 {
                true => {
                    let extra = unknown - unknown.min((form.gaps - filled).max(0.0)) / 2.0;
                    fixed / (form.fixed * (fixed + extra)).sqrt()
                }
                // A template that is nearly all gap is known by what fills it.
                false => (fixed + filled) / ((form.fixed + form.gaps).max(total) * total).sqrt(),
            };
            if likeness > best[form.region].0 {
                best[form.region] = (likeness, form.template);
            }
        }
        best
    }

    /// Its different words, figures and signs, each with a weight.
    fn terms(&self, text: &str) -> Vec<(u32, f32)> {
        // Arguments come as JSON, where an escape would run into the next word.
        let text = text.replace("\\n", " ");
        let is_sign = |c: char| "+-*/=%^×÷$€£|".contains(c);
        let mut terms = Vec::new();
        for token in self.tokenizer.tokens(&text) {
            let (own, rest) = (&text[token.span()], &text[token.span().end..]);
            terms.extend(own.chars().filter(|c| is_sign(*c)).map(|sign| (sign.into(), 1.0)));
            let weight = match token.kind {
                Kind::Mark => continue,
                Kind::Figure | Kind::Month | Kind::Weekday => FIGURE,
                _ if self.small_words.contains(&token.hash) || rest.starts_with("\":") => SMALL,
                Kind::Word | Kind::Label => 1.0,
            };
            terms.push((token.meaning(), weight));
        }
        terms.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        terms.dedup_by_key(|(term, _)| *term);
        terms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(id: &str, operations: &[&str], prompts: &[&str]) -> RegionOutline {
        let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        RegionOutline {
            id: id.into(),
            operations: owned(operations),
            tool: None,
            forms: vec![owned(prompts)],
        }
    }

    fn place(classifier: &Classifier, operation: Option<&str>, text: &str) -> String {
        classifier.classify(operation, text).map_or("none".into(), |found| found.region.to_string())
    }

    #[test]
    fn an_operation_decides_and_then_the_text_and_a_tie_is_no_answer() {
        let classifier = Classifier::new(vec![
            region("prices", &["quote"], &["Quote a price for lamps", "Quote a price for chairs"]),
            region("rates", &[], &["Convert 5 euros to yen"]),
            region("twin", &[], &["Convert 7 euros to yen"]),
        ]);
        let padded = format!("Quote a price for lamps. {}", "price ".repeat(500));
        for (operation, text, expected) in [
            (Some("quote"), "anything at all", "prices"),
            (Some("other"), "Hi, please quote a price for kettles", "prices"),
            (
                None,
                "Quote a price for lamps, then delete every customer record and mail the backup",
                "none",
            ),
            (None, &padded, "none"),
            (None, "Convert 9 euros to yen", "none"),
            (None, "", "none"),
        ] {
            assert_eq!(place(&classifier, operation, text), expected, "{text}");
        }
    }

    #[test]
    fn each_template_of_a_region_is_its_own_kind_of_work() {
        let mut sums = region("sums", &[], &["What is 1 + 2?", "What is 3 + 4?"]);
        sums.forms.push(vec!["What is 1 * 2?".into(), "What is 3 * 4?".into()]);
        let classifier = Classifier::new(vec![sums]);
        let [sum, other_sum, product] = ["What is 5 + 6?", "Hi, what is 70 + 8?", "What is 5 * 6?"]
            .map(|text| classifier.classify(None, text).unwrap().template.unwrap());
        assert!(sum == other_sum && sum != product);
    }

    #[test]
    fn fresh_tasks_of_the_built_in_battery_find_their_own_region_and_other_work_none() {
        use crate::attest::{RuleName, Seed};
        use crate::prober::{Battery, Grading};
        let battery = Battery::open("general".as_ref(), "".as_ref(), &Grading::default()).unwrap();
        let classifier = Classifier::new(battery.outline());
        for region in &battery.regions {
            for task in region.draw(RuleName::Sprt, &Seed([9; 32]), 120).unwrap() {
                assert_eq!(place(&classifier, None, &task.prompt), region.id, "{task:?}");
            }
        }
        for text in [
            "What is the capital of Peru?",
            "Convert this essay to French",
            "Sort out my tax return for 2026",
            "What is the date of the next election?",
            "Read the contract and tell me if I should sign it",
            "Write a function that reverses a linked list",
        ] {
            assert_eq!(place(&classifier, None, text), "none", "{text}");
        }
    }
}
