//! MiniJinja templates, as text and inside JSON.

use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Map, Value};

/// Template instructions that one rendering may take.
const FUEL: u64 = 100_000;

pub(super) type Values = Map<String, Value>;

static ENGINE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_fuel(Some(FUEL));
    engine.add_filter("strftime", strftime);
    engine
});

/// Formats seconds since 1970, in UTC.
fn strftime(seconds: i64, format: &str) -> Result<String, Error> {
    let time = jiff::Timestamp::from_second(seconds);
    time.and_then(|time| jiff::fmt::strtime::format(format, time))
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
}

pub(super) fn render(text: &str, values: &Values) -> Result<String, String> {
    ENGINE.render_str(text, Serde(values)).map_err(|error| failure(text, &error))
}

/// Renders each string, so no value can break out of its quotes. A string that is one expression
/// and nothing else takes that expression's type.
pub(super) fn render_json(template: &Value, values: &Values) -> Result<Value, String> {
    match template {
        Value::String(text) => {
            let inner = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
            let expression = inner.and_then(|inner| ENGINE.compile_expression(inner).ok());
            match expression.and_then(|expression| expression.eval(Serde(values)).ok()) {
                Some(value) if !value.is_undefined() => {
                    serde_json::to_value(value).map_err(|error| error.to_string())
                }
                _ => render(text, values).map(Value::String),
            }
        }
        Value::Array(items) => items.iter().map(|item| render_json(item, values)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, item)| Ok((key, render_json(item, values)?))).collect()
        }
        other => Ok(other.clone()),
    }
}

fn failure(text: &str, error: &Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("the template `{text}` fails with {}{detail}", error.kind())
}

/// JSON that has a place for a task's prompt: a request's body, or a tool's arguments.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "Value")]
pub struct Wrapper(Value);

impl Wrapper {
    pub(super) fn around(&self, prompt: &str) -> Result<Value, String> {
        render_json(&self.0, &Values::from_iter([("prompt".into(), prompt.into())]))
    }
}

impl TryFrom<Value> for Wrapper {
    type Error = String;

    /// A string stands for the JSON that it spells.
    fn try_from(value: Value) -> Result<Self, String> {
        const FORM: &str = r#"write it as {"question": "{{ prompt }}"}"#;
        let wrapper = Self(match value {
            Value::String(text) => serde_json::from_str(&text)
                .map_err(|error| format!("it is not JSON ({error}); {FORM}"))?,
            other => other,
        });
        match wrapper.around("1")? == wrapper.around("2")? {
            true => Err(format!("it has no place for the prompt; {FORM}")),
            false => Ok(wrapper),
        }
    }
}

impl std::str::FromStr for Wrapper {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Value::from(text).try_into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lone_expression_keeps_its_type_and_a_prompt_stays_text() {
        let values = Values::from_iter([("n".into(), 2.into())]);
        let template = json!({"n": "{{ n + 1 }}", "both": ["{{ n }}{{ n }}", true]});
        assert_eq!(render_json(&template, &values), Ok(json!({"n": 3, "both": ["22", true]})));
        assert!(render_json(&json!("{{ m }}"), &values).is_err());

        let (wrapper, prompt) =
            (r#"{"q": "Q: {{ prompt }}"}"#.parse::<Wrapper>(), r#"", "x": "{{ 7 }}"#);
        assert_eq!(wrapper.unwrap().around(prompt), Ok(json!({"q": format!("Q: {prompt}")})));
        for wrong in [r#"{"q": "fixed"}"#, r#"{"q": {{ prompt }}}"#, r#"{"q": "{{ input }}"}"#] {
            assert!(wrong.parse::<Wrapper>().is_err(), "{wrong}");
        }
    }
}
