//! The fields of an `ExportTraceServiceRequest` that nerve reads, in both of its encodings.
//! Whatever is not listed here is skipped unread.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

macro_rules! messages {
    ($($name:ident { $($fields:tt)* })+) => {$(
        #[derive(Clone, PartialEq, prost::Message, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $($fields)* }
    )+};
}

messages! {
    Export {
        #[prost(message, repeated, tag = "1")]
        pub resource_spans: Vec<ResourceSpans>,
    }
    ResourceSpans {
        #[prost(message, optional, tag = "1")]
        pub resource: Option<Resource>,
        #[prost(message, repeated, tag = "2")]
        pub scope_spans: Vec<ScopeSpans>,
    }
    Resource {
        #[prost(message, repeated, tag = "1")]
        pub attributes: Vec<KeyValue>,
    }
    ScopeSpans {
        #[prost(message, repeated, tag = "2")]
        pub spans: Vec<WireSpan>,
    }
    WireSpan {
        #[prost(bytes = "vec", tag = "1")]
        #[serde(deserialize_with = "hex")]
        pub trace_id: Vec<u8>,
        #[prost(bytes = "vec", tag = "2")]
        #[serde(deserialize_with = "hex")]
        pub span_id: Vec<u8>,
        #[prost(bytes = "vec", tag = "4")]
        #[serde(deserialize_with = "hex")]
        pub parent_span_id: Vec<u8>,
        #[prost(string, tag = "5")]
        pub name: String,
        #[prost(int32, tag = "6")]
        pub kind: i32,
        #[prost(fixed64, tag = "7")]
        #[serde(deserialize_with = "wide")]
        pub start_time_unix_nano: u64,
        #[prost(fixed64, tag = "8")]
        #[serde(deserialize_with = "wide")]
        pub end_time_unix_nano: u64,
        #[prost(message, repeated, tag = "9")]
        pub attributes: Vec<KeyValue>,
        #[prost(message, optional, tag = "15")]
        pub status: Option<Status>,
    }
    Status {
        #[prost(int32, tag = "3")]
        pub code: i32,
    }
    KeyValue {
        #[prost(string, tag = "1")]
        pub key: String,
        #[prost(message, optional, boxed, tag = "2")]
        pub value: Option<Box<AnyValue>>,
    }
    AnyValue {
        #[prost(string, optional, tag = "1")]
        pub string_value: Option<String>,
        #[prost(bool, optional, tag = "2")]
        pub bool_value: Option<bool>,
        #[prost(int64, optional, tag = "3")]
        #[serde(deserialize_with = "loose")]
        pub int_value: Option<i64>,
        #[prost(double, optional, tag = "4")]
        #[serde(deserialize_with = "loose")]
        pub double_value: Option<f64>,
        #[prost(message, optional, boxed, tag = "5")]
        pub array_value: Option<Box<List>>,
        #[prost(message, optional, boxed, tag = "6")]
        pub kvlist_value: Option<Box<Pairs>>,
    }
    List {
        #[prost(message, repeated, tag = "1")]
        pub values: Vec<AnyValue>,
    }
    Pairs {
        #[prost(message, repeated, tag = "1")]
        pub values: Vec<KeyValue>,
    }
}

impl AnyValue {
    pub(super) fn into_json(self) -> Value {
        let entry = |pair: KeyValue| (pair.key, pair.value.map(|own| own.into_json()));
        (self.string_value.map(Value::String))
            .or(self.bool_value.map(Value::Bool))
            .or(self.int_value.map(|number| json!(number)))
            .or(self.double_value.map(|number| json!(number)))
            .or(self.array_value.map(|own| own.values.into_iter().map(Self::into_json).collect()))
            .or(self.kvlist_value.map(|own| own.values.into_iter().map(entry).collect()))
            .unwrap_or_default()
    }
}

/// OTLP/JSON writes ids in hex, where other protobuf JSON has base64.
fn hex<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    let text = Option::<String>::deserialize(input)?.unwrap_or_default();
    base16ct::mixed::decode_vec(text).map_err(|_| D::Error::custom("an id is not in hex"))
}

/// A number, which may be written as a string.
fn loose<'de, D: Deserializer<'de>, T: std::str::FromStr>(input: D) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(|_| D::Error::custom("a number cannot be read"))
}

fn wide<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    loose(input).map(Option::unwrap_or_default)
}
