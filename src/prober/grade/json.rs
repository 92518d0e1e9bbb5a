//! Replies that hold JSON.

use jsonschema::Validator;
use serde_json::{Deserializer, Value};

/// Bounds the search in a reply that is full of brackets.
const MAX_STARTS: usize = 200;

pub(super) fn expected(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))
}

/// A `$ref` to another document is refused, since nothing is ever fetched.
pub(super) fn schema(text: &str) -> Result<Validator, String> {
    let options = jsonschema::options().should_validate_formats(true);
    options.build(&expected(text)?).map_err(|error| format!("is not a JSON Schema: {error}"))
}

pub(super) fn compare(answer: &str, text: &str) -> Result<(), String> {
    match difference(&found_in(answer)?, &expected(text)?) {
        None => Ok(()),
        Some(path) if path.is_empty() => Err("its JSON is not the expected value".into()),
        Some(path) => Err(format!("its JSON differs at {path}")),
    }
}

pub(super) fn validate(answer: &str, text: &str) -> Result<(), String> {
    let (schema, given) = (schema(text)?, found_in(answer)?);
    schema
        .validate(&given)
        .map_err(|error| format!("its JSON breaks the schema: {}", error.masked()))
}

/// The whole answer, or else the longest object or array in it, as in a fenced block.
fn found_in(answer: &str) -> Result<Value, String> {
    if let Ok(whole) = serde_json::from_str(answer) {
        return Ok(whole);
    }
    let (mut rest, mut longest) = (answer, None);
    for _ in 0..MAX_STARTS {
        let Some(start) = rest.find(['{', '[']) else { break };
        let mut values = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) => {
                let length = values.byte_offset();
                longest = longest.filter(|(most, _)| *most > length).or(Some((length, value)));
                length
            }
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    longest.map(|(_, value)| value).ok_or_else(|| "it holds no JSON".into())
}

/// The JSON pointer of the first difference. The order of keys is none, nor is 1 against 1.0.
fn difference(given: &Value, expected: &Value) -> Option<String> {
    let under = |key: &dyn std::fmt::Display, pair: Option<(&Value, &Value)>| {
        let inner = pair.map_or(Some(String::new()), |(a, b)| difference(a, b));
        inner.map(|path| format!("/{key}{path}"))
    };
    match (given, expected) {
        (Value::Object(a), Value::Object(b)) => {
            let extra = a.keys().filter(|key| !b.contains_key(*key));
            b.keys().chain(extra).find_map(|key| under(key, a.get(key).zip(b.get(key))))
        }
        (Value::Array(a), Value::Array(b)) => {
            (0..a.len().max(b.len())).find_map(|at| under(&at, a.get(at).zip(b.get(at))))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            (a.as_f64() != b.as_f64()).then(String::new)
        }
        _ => (given != expected).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_compared_by_value_wherever_the_reply_has_it() {
        let expected = r#"{"a": [1, 2], "b": "x"}"#;
        let fenced = "Here {it} is:\n```json\n{\"b\":\"x\",\"a\":[1.0,2]}\n```\nSee [1].";
        assert_eq!(compare(fenced, expected), Ok(()));
        for (reply, fault) in [
            (r#"{"a": [1, "2"], "b": "x"}"#, "its JSON differs at /a/1"),
            (r#"{"a": [1, 2], "b": "x", "c": null}"#, "its JSON differs at /c"),
            ("{'a': 1}", "it holds no JSON"),
        ] {
            assert_eq!(compare(reply, expected), Err(fault.into()));
        }
    }

    #[test]
    fn a_schema_is_enforced_and_never_fetched() {
        let positive = r#"{"required": ["n"], "properties": {"n": {"minimum": 1}}}"#;
        assert_eq!(validate(r#"So: {"n": 2}"#, positive), Ok(()));
        assert!(validate(r#"{"n": 0}"#, positive).unwrap_err().contains("minimum"));
        assert!(schema(r#"{"$ref": "other.json"}"#).is_err());
        assert!(schema(r#"{"type": "text"}"#).is_err());
    }
}
