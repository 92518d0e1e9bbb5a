//! JSON that is read and edited in place. No tree is built, so memory stays near the size of the
//! text, and whatever is not edited keeps its bytes.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer;
use serde::de::{self, IgnoredAny, Visitor};
use serde_json::Value;

pub const MAX_DEPTH: usize = 256;
pub const NOT_JSON: &str = "it is not valid JSON in UTF-8";
/// A tree is made only of a value this small. The depth leaves room to store it inside another.
const MAX_TREE_BYTES: usize = 1 << 20;
const MAX_TREE_DEPTH: usize = 100;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it is nested deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("{NOT_JSON} ({0})")]
    NotJson(String),
}

pub struct Document<'a> {
    text: &'a str,
    doubt: OnceCell<String>,
}

/// A value in a document, or the absence of one.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    raw: &'a str,
    document: &'a Document<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Flaw> {
        let invalid = |error: &dyn fmt::Display| Flaw::NotJson(error.to_string());
        if resembles_json(bytes) && is_deeper(bytes, MAX_DEPTH) {
            return Err(Flaw::TooDeep);
        }
        let text = str::from_utf8(bytes).map_err(|error| invalid(&error))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        serde_json::from_str::<IgnoredAny>(text).map_err(|error| invalid(&error))?;
        Ok(Self { text, doubt: OnceCell::new() })
    }

    pub fn root(&self) -> Json<'_> {
        Json { raw: self.text.trim_ascii(), document: self }
    }

    /// Why another parser might not read what has been read from it so far.
    pub fn doubt(&self) -> Option<&String> {
        self.doubt.get()
    }
}

/// Whether a more lenient parser, such as one that takes UTF-16 or NaN, might find a message here.
pub fn resembles_json(bytes: &[u8]) -> bool {
    matches!(bytes.iter().find(|byte| byte.is_ascii_graphic()), Some(b'{' | b'['))
}

fn is_deeper(bytes: &[u8], limit: usize) -> bool {
    if bytes.len() <= limit || memchr::memchr2_iter(b'{', b'[', bytes).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    bytes.iter().any(|byte| {
        match (in_string, byte) {
            _ if std::mem::take(&mut is_escaped) => {}
            (true, b'\\') => is_escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'{' | b'[') => depth += 1,
            (false, b'}' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}

impl<'a> Json<'a> {
    pub fn raw(self) -> &'a str {
        self.raw
    }

    /// Whether it is there, and is not null.
    pub fn is_some(self) -> bool {
        !matches!(self.raw, "" | "null")
    }

    pub fn is_object(self) -> bool {
        self.raw.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.raw.starts_with('[')
    }

    pub fn is_true(self) -> bool {
        self.raw == "true"
    }

    /// Whether it is this very value, and not merely an equal one.
    pub fn is(self, other: Self) -> bool {
        std::ptr::eq(self.raw, other.raw)
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    pub fn number(self) -> Option<f64> {
        self.raw.parse().ok()
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.raw.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return Some(inner.into());
        }
        // As bytes, since Python and JavaScript write half a surrogate pair without complaint.
        serde_json::Deserializer::from_str(self.raw).deserialize_bytes(Lossy).ok().map(Cow::Owned)
    }

    /// None if it is absent, or too large or deep for a tree.
    pub fn tree(self) -> Option<Value> {
        let fits =
            self.raw.len() <= MAX_TREE_BYTES && !is_deeper(self.raw.as_bytes(), MAX_TREE_DEPTH);
        fits.then(|| serde_json::from_str(self.raw).ok())?
    }

    /// The same text however the sender spaced and escaped it, unless it is very large.
    pub fn compact(self) -> Cow<'a, str> {
        let is_plain = memchr::memchr3(b' ', b'\n', b'\\', self.raw.as_bytes()).is_none();
        let tree = if is_plain { None } else { self.tree() };
        tree.map_or(self.raw.into(), |tree| tree.to_string().into())
    }

    pub fn get(self, key: &str) -> Self {
        self.pick([key])[0]
    }

    /// The values of these keys, in one pass. Go's parser ignores case, and ProtoJSON takes
    /// `task_id` for `taskId`, so those match too. Parsers differ on which of two matches wins.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut found = [self.with(""); N];
        if self.is_object() {
            let mut inner = self.inner();
            while let (Some(key), Some(value)) = (inner.next(), inner.next()) {
                let key = match key.raw.bytes().all(|byte| byte.is_ascii() && byte != b'\\') {
                    true => Cow::from(&key.raw[1..key.raw.len() - 1]),
                    false => key.text().unwrap_or_default().to_uppercase().to_lowercase().into(),
                };
                if let Some(at) = keys.iter().position(|wanted| is_spelling_of(&key, wanted))
                    && !std::mem::replace(&mut found[at], value).raw.is_empty()
                {
                    self.doubt(format_args!("`{}` is given twice", keys[at]));
                }
            }
        }
        found
    }

    /// Visits the elements, if it is an array.
    pub fn each(self, visit: impl FnMut(Self)) {
        if self.is_array() {
            self.inner().for_each(visit);
        }
    }

    pub fn any(self, test: impl Fn(Self) -> bool) -> bool {
        self.is_array() && self.inner().any(test)
    }

    /// Marks the document as one that cannot be relied on.
    pub fn doubt(self, why: impl fmt::Display) {
        self.document.doubt.get_or_init(|| why.to_string());
    }

    /// The elements of an array, or the keys and values of an object in turn.
    fn inner(self) -> impl Iterator<Item = Self> {
        let mut rest = self.raw;
        std::iter::from_fn(move || {
            // This passes the bracket, comma or colon before it.
            let next = rest.trim_ascii_start().get(1..)?.trim_ascii_start();
            let value;
            (value, rest) = next.split_at(value_length(next.as_bytes()));
            (!value.is_empty()).then(|| self.with(value))
        })
    }

    fn with(self, raw: &'a str) -> Self {
        Self { raw, ..self }
    }

    fn start(self) -> usize {
        self.raw.as_ptr().addr() - self.document.text.as_ptr().addr()
    }
}

fn is_spelling_of(key: &str, wanted: &str) -> bool {
    fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
        name.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase)
    }
    match (key.as_bytes(), wanted.as_bytes()) {
        ([first, key @ ..], [other, wanted @ ..]) => {
            first.eq_ignore_ascii_case(other) && (key == wanted || letters(key).eq(letters(wanted)))
        }
        _ => false,
    }
}

/// The length of the value that valid JSON begins with. Every look into a document passes over
/// values, and a parser would check them again each time.
fn value_length(json: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', &json[at + 1..]).expect("strings end");
                if json[at] == b'"' {
                    break;
                }
                at += 1;
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b',' | b':' | b'}' | b']' | ..=b' ' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Changes to one document: by where each starts, where it ends and what goes there.
#[derive(Default)]
pub struct Edits(BTreeMap<usize, (usize, String)>);

impl Edits {
    /// `value` must be present. Edits inside it are lost.
    pub fn replace(&mut self, value: Json<'_>, text: impl ToString) {
        self.0.insert(value.start(), (value.start() + value.raw.len(), text.to_string()));
    }

    /// Sets the fields of `patch` in `object`, and merges those that are objects in both.
    pub fn merge(&mut self, object: Json<'_>, patch: &Value) {
        let Some(fields) = patch.as_object().filter(|_| object.is_object()) else { return };
        for (key, value) in fields {
            match object.get(key) {
                old if old.is_object() && value.is_object() => self.merge(old, value),
                old if !old.raw.is_empty() => self.replace(old, value),
                _ => {
                    let end = object.start() + object.raw.len() - 1;
                    let (_, added) = self.0.entry(end).or_insert((end, String::new()));
                    let is_first = added.is_empty() && object.raw[1..].trim_ascii_start() == "}";
                    let comma = if is_first { "" } else { "," };
                    *added += &format!("{comma}{}:{value}", Value::from(key.as_str()));
                }
            }
        }
    }

    /// None if nothing was changed.
    pub fn apply(self, document: &Document<'_>) -> Option<String> {
        self.0.first_key_value()?;
        let (mut edited, mut done) = (String::with_capacity(document.text.len()), 0);
        for (start, (end, text)) in self.0 {
            if start >= done {
                edited.extend([&document.text[done..start], &text]);
                done = end;
            }
        }
        Some(edited + &document.text[done..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_leaves_every_other_byte_as_it_was() {
        let text =
            r#" { "big": 123456789012345678901234567890, "a": { }, "b": null, "s": "\ud83d" } "#;
        let (document, mut edits) = (Document::parse(text.as_bytes()).unwrap(), Edits::default());
        edits.merge(document.root(), &json!({"a": {"x": 1, "y": 2}, "b": {"z": 3}, "c": 4}));
        assert_eq!(
            edits.apply(&document).unwrap(),
            r#" { "big": 123456789012345678901234567890, "a": { "x":1,"y":2}, "b": {"z":3}, "s": "\ud83d" ,"c":4} "#
        );
        assert!(document.root().get("s").text().unwrap().starts_with('\u{fffd}'));
    }

    #[test]
    fn a_key_is_found_however_it_is_spelled_and_two_spellings_are_a_doubt() {
        for key in ["taskId", "task_id", "TASKID", r"\u0074askId", "ta\u{17f}\u{212a}Id"] {
            let (once, twice) =
                (format!(r#"{{"{key}":1}}"#), format!(r#"{{"{key}":1,"taskId":2}}"#));
            for (text, is_doubtful) in [(once, false), (twice, true)] {
                let document = Document::parse(text.as_bytes()).unwrap();
                assert!(document.root().get("taskId").is_some(), "{text}");
                assert_eq!(document.doubt().is_some(), is_doubtful, "{text}");
            }
        }
    }

    #[test]
    fn every_value_is_found_where_a_parser_finds_it() {
        fn random(rng: &mut fastrand::Rng, depth: u32) -> Value {
            let text = |rng: &mut fastrand::Rng| {
                String::from_iter(
                    (0..rng.u8(..5))
                        .flat_map(|_| rng.choice("\"\\{}[],: \né".chars().collect::<Vec<_>>())),
                )
            };
            match rng.u32(..if depth == 0 { 3 } else { 7 }) {
                0 => text(rng).into(),
                1 => json!(rng.i8(..)),
                2 => json!(rng.bool().then_some(true)),
                3 | 4 => (0..rng.u8(..4)).map(|_| random(rng, depth - 1)).collect(),
                _ => (0..rng.u8(..4)).map(|_| (text(rng), random(rng, depth - 1))).collect(),
            }
        }
        fn rebuilt(json: Json<'_>) -> Value {
            if json.is_object() {
                let all = Vec::from_iter(json.inner());
                all.chunks(2).map(|pair| (pair[0].text().unwrap(), rebuilt(pair[1]))).collect()
            } else if json.is_array() {
                json.inner().map(rebuilt).collect()
            } else {
                assert_eq!(json.raw, json.raw.trim());
                json.tree().unwrap()
            }
        }
        for value in (0..2000).map(|seed| random(&mut fastrand::Rng::with_seed(seed), 4)) {
            for text in [
                format!("{value}"),
                format!("{value:#}"),
                format!("{value:#}").replace(",\n", "\t,\r"),
            ] {
                assert_eq!(rebuilt(Document::parse(text.as_bytes()).unwrap().root()), value);
            }
        }
    }

    #[test]
    fn only_brackets_outside_strings_are_nesting() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Document::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(Document::parse(nested(MAX_DEPTH + 1).as_bytes()).err(), Some(Flaw::TooDeep));
        assert!(Document::parse(json!(["\\\"", "[".repeat(999)]).to_string().as_bytes()).is_ok());
    }
}
