//! One line, and the sketch that is made of it.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::MAX_LINE_BYTES;
use crate::detect::{Observation, Outcome, Question, Reported, Sketcher};
use crate::network::{AgentId, ChannelId, ChannelType, Timestamp};
use crate::support::Problem;

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20)]
    TooLong,
    #[error("the line is not UTF-8 text")]
    NotText,
    #[error("the line is not a JSON object")]
    NotAnObject,
    #[error("{}", .0.to_string().replace(" at line 1 column", " at column"))]
    Json(#[from] serde_json::Error),
    #[error("`{0}` is out of range")]
    OutOfRange(&'static str),
    #[error("`outcome` is not one of ok, error, timeout, rejected and cancelled")]
    Outcome,
    #[error("it names a new agent or channel, and the network has its limit of those")]
    NoRoom,
}

impl From<BadRecord> for Problem {
    fn from(error: BadRecord) -> Self {
        let remedy = match error {
            BadRecord::TooLong => "shorten its `input` and `output`; only their two ends are read",
            BadRecord::NoRoom => "raise `agents` or `channels` under [limits]",
            BadRecord::NotText => "save the file as UTF-8",
            BadRecord::OutOfRange(_) => {
                "`valence` is from -1 to 1, and no other number is negative"
            }
            _ => {
                "write one object a line, with `at`, `source` and `target`; docs/reference.md lists the rest"
            }
        };
        Self::new(error, remedy)
    }
}

#[derive(Deserialize)]
struct Record<'a> {
    at: Timestamp,
    source: AgentId,
    target: AgentId,
    kind: Option<ChannelType>,
    #[serde(borrow)]
    operation: Option<Text<'a>>,
    latency_ms: Option<f64>,
    #[serde(borrow)]
    outcome: Option<Text<'a>>,
    #[serde(borrow)]
    input: Option<Text<'a>>,
    #[serde(borrow)]
    output: Option<Text<'a>>,
    tools: Option<Vec<String>>,
    valence: Option<f64>,
    context_ratio: Option<f64>,
    cascade_depth: Option<u32>,
    canary: Option<bool>,
    #[serde(borrow)]
    model: Option<Text<'a>>,
    #[serde(borrow)]
    trace_id: Option<Text<'a>>,
    #[serde(borrow)]
    task_id: Option<Text<'a>>,
}

pub fn read(line: &[u8], sketcher: &Sketcher) -> Result<Reported, BadRecord> {
    if line.len() > MAX_LINE_BYTES {
        return Err(BadRecord::TooLong);
    }
    let line = str::from_utf8(line).map_err(|_| BadRecord::NotText)?.trim_start_matches('\u{feff}');
    // Serde would take an array's items for the fields in order.
    if !line.trim_start().starts_with('{') {
        return Err(BadRecord::NotAnObject);
    }
    let record: Record<'_> = serde_json::from_str(line)?;
    let ranges = [
        ("latency_ms", record.latency_ms, 0.0..=1e12),
        ("context_ratio", record.context_ratio, 0.0..=1e12),
        ("valence", record.valence, -1.0..=1.0),
    ];
    if let Some((name, ..)) =
        ranges.iter().find(|(_, value, range)| value.is_some_and(|v| !range.contains(&v)))
    {
        return Err(BadRecord::OutOfRange(name));
    }
    let request = sketcher.request(Question {
        channel: ChannelId { source: record.source, target: record.target },
        kind: record.kind.unwrap_or_default(),
        operation: text(&record.operation).filter(|name| !name.is_empty()),
        input: text(&record.input).unwrap_or_default(),
        context_ratio: record.context_ratio.unwrap_or_default(),
        cascade_depth: record.cascade_depth.unwrap_or_default(),
    });
    let observation = Observation {
        at: record.at,
        request,
        latency_ms: record.latency_ms,
        outcome: text(&record.outcome).map_or(Ok(Outcome::Ok), outcome)?,
        output: text(&record.output),
        tools: record.tools.as_deref(),
    };
    let sketch = match record.canary {
        Some(true) => sketcher.sketch_canary(observation, 0),
        _ => sketcher.sketch(observation),
    };
    let sketch = sketch
        .with_model(text(&record.model))
        .referring_to(text(&record.trace_id).or(text(&record.task_id)));
    Ok(Reported { sketch, valence: record.valence })
}

fn outcome(word: &str) -> Result<Outcome, BadRecord> {
    match word.trim().to_ascii_lowercase().as_str() {
        "ok" | "success" | "completed" => Ok(Outcome::Ok),
        "error" | "failed" | "failure" | "timeout" => Ok(Outcome::Failed),
        "rejected" | "refused" | "cancelled" | "canceled" => Ok(Outcome::Neutral),
        _ => Err(BadRecord::Outcome),
    }
}

/// A string, or other JSON written out as one, as a tool's arguments and results often are.
struct Text<'a>(Cow<'a, str>);

fn text<'a>(field: &'a Option<Text<'_>>) -> Option<&'a str> {
    field.as_ref().map(|text| &*text.0)
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(TextVisitor).map(Self)
    }
}

struct TextVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Self::Value, E> {
            Ok(value.to_string().into())
        }
    )+};
}

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("text")
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(Value::deserialize(MapAccessDeserializer::new(map))?.to_string().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Ok(Value::deserialize(SeqAccessDeserializer::new(items))?.to_string().into())
    }
}
