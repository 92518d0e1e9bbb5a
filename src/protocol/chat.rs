//! OpenAI-compatible chat completions.

use serde_json::{Map, Value, json};

use super::items;

pub const COMPLETIONS: &str = "/chat/completions";
pub const MODELS: &str = "/models";

/// Only the sampling settings that are given are sent, since servers differ in which they accept.
pub fn request(model: &str, sampling: &Map<String, Value>, prompt: &str) -> Value {
    let mut request = Value::Object(sampling.clone());
    request["model"] = model.into();
    request["messages"] = json!([{"role": "user", "content": prompt}]);
    request
}

/// The text of a completion, which is empty for a null content. None if it is not a completion.
pub fn answer(completion: &Value) -> Option<String> {
    let content = &completion["choices"][0].get("message")?["content"];
    let parts = || items(content).iter().filter_map(|part| part["text"].as_str()).collect();
    Some(content.as_str().map_or_else(parts, Into::into))
}

/// The ids in a list of models. None if it is not such a list.
pub fn models(list: &Value) -> Option<Vec<String>> {
    let models = list["data"].as_array()?;
    Some(models.iter().filter_map(|model| model["id"].as_str().map(Into::into)).collect())
}
