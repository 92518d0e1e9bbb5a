//! The NERVE extension on messages, parts and tool calls: reading what a sender claims, and
//! writing what the gateway knows. The same code serves both protocols and both directions.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::{Document, Edits, Json, Protocol, a2a};
use crate::network::{Claims, Clearance, Context, Digest, TASK_DATA, Timestamp};

pub const URI: &str = "https://ravikiran438.github.io/pratyahara-nerve/v1";
/// The URI in a form that MCP allows as a `_meta` key and an extension's id.
pub const KEY: &str = "io.github.ravikiran438/pratyahara-nerve.v1";

const MAX_LABELS: usize = 10_000;
const MAX_ENVELOPE_BYTES: usize = 256 << 10;
const MAX_TYPE_BYTES: usize = 128;
/// From a JSON-RPC message down to the message in the status of a listed task.
const MAX_HOLDER_DEPTH: u32 = 5;
const FOLDED: &str = "folded_hops";

/// Metadata that holds these fields of ours.
pub fn wrap(fields: Value) -> Value {
    json!({URI: fields})
}

/// Ordinary traffic has no labels, and this finds that out without a walk. A key may hide its
/// letters in escapes.
pub(super) fn may_be_labelled(root: Json<'_>) -> bool {
    static TRACES: LazyLock<[Finder<'_>; 3]> =
        LazyLock::new(|| ["pratyahara", r"\u006", r"\u007"].map(Finder::new));
    TRACES.iter().any(|trace| trace.find(root.raw().as_bytes()).is_some())
}

/// An object that can have metadata and parts: a message, task, artifact, call or result.
#[derive(Clone, Copy)]
struct Holder<'a> {
    object: Json<'a>,
    envelopes: [Json<'a>; 2],
    parts: Json<'a>,
    /// It is in a task's history, and so has crossed before.
    is_past: bool,
}

fn walk<'a>(
    protocol: Protocol,
    object: Json<'a>,
    is_past: bool,
    depth: u32,
    visit: &mut dyn FnMut(Holder<'a>),
) {
    if depth > MAX_HOLDER_DEPTH || !object.is_object() {
        return;
    }
    let [metadata, parts, content, contents, history, artifacts, tasks, inner @ ..] =
        object.pick([
            protocol.metadata_key(),
            "parts",
            "content",
            "contents",
            "history",
            "artifacts",
            "tasks",
            "params",
            "result",
            "request",
            "message",
            "msg",
            "task",
            "status",
            "artifact",
            "statusUpdate",
            "artifactUpdate",
        ]);
    let parts = parts.or(content).or(contents);
    visit(Holder { object, envelopes: metadata.pick([URI, KEY]), parts, is_past });
    let mut descend = |child, is_past| walk(protocol, child, is_past, depth + 1, visit);
    inner.into_iter().for_each(|child| descend(child, is_past));
    [artifacts, tasks].into_iter().for_each(|list| list.each(|child| descend(child, is_past)));
    history.each(|child| descend(child, true));
}

/// None for task data.
fn label(envelope: Json<'_>) -> Option<Context> {
    let [kind, created_at] = envelope.pick(["context_type", "created_at"]);
    let kind = field(kind, "`context_type` must be a short string", |kind| {
        kind.text().filter(|kind| kind.len() <= MAX_TYPE_BYTES)
    });
    let kind = kind.filter(|kind| kind != TASK_DATA)?.trim().into();
    let created_at =
        field(created_at, "`created_at` must be a time such as 2027-01-04T10:00:00Z", |at| {
            at.text()?.parse::<Timestamp>().ok()
        });
    Some(Context { kind, created_at, ..Context::default() })
}

fn part_label(protocol: Protocol, part: Json<'_>) -> Option<Context> {
    match part.get(protocol.metadata_key()).pick([URI, KEY]).map(label) {
        [Some(one), Some(other)] if one != other => {
            part.doubt("a part has two labels that differ");
            None
        }
        [one, other] => one.or(other),
    }
}

/// A field that is there but cannot be read would be a way round its rule.
fn field<'a, T>(value: Json<'a>, rule: &str, read: impl Fn(Json<'a>) -> Option<T>) -> Option<T> {
    let read = read(value);
    if read.is_none() && value.is_some() {
        value.doubt(rule);
    }
    read
}

/// Trust, strength and state in an envelope are not read: a sender is never believed on those.
pub fn claims(protocol: Protocol, document: &Document<'_>) -> Claims {
    let (root, mut claims, mut labels) = (document.root(), Claims::default(), 0);
    if may_be_labelled(root) {
        walk(protocol, root, false, 0, &mut |holder| {
            let mut add = |claims: &mut Claims, context: Option<Context>| {
                labels += 1;
                claims.context.extend(context.filter(|_| labels <= MAX_LABELS));
            };
            for envelope in holder.envelopes.into_iter().filter(|envelope| envelope.is_some()) {
                // A label on a whole message gives it a type, but there is no part to drop.
                add(
                    &mut claims,
                    label(envelope).map(|label| Context { created_at: None, ..label }),
                );
                if !holder.is_past {
                    read_envelope(envelope, &mut claims);
                }
            }
            holder.parts.each(|part| match (part_label(protocol, part), holder.is_past) {
                (None, true) => {}
                (None, false) => claims.payload_bytes += content(protocol, part).0,
                (label, true) => add(&mut claims, label),
                (Some(label), false) => {
                    let (bytes, text) = content(protocol, part);
                    add(&mut claims, Some(Context { bytes, text, ..label }));
                }
            });
        });
    }
    if labels > MAX_LABELS {
        root.doubt(format_args!("it has over {MAX_LABELS} labels"));
    }
    if root.any(|element| element.pick(["jsonrpc", "method"]).iter().any(|key| key.is_some())) {
        root.doubt("it is a batch; send one message at a time");
    }
    Claims { unreadable: document.doubt().cloned(), ..claims }
}

/// The size of what a part carries, and its text unless it is a file.
fn content(protocol: Protocol, part: Json<'_>) -> (u64, String) {
    let text = a2a::part_text(part).into_owned();
    let file = || part.raw().len() - part.get(protocol.metadata_key()).raw().len();
    (if text.is_empty() { file() } else { text.len() } as u64, text)
}

fn read_envelope(envelope: Json<'_>, claims: &mut Claims) {
    if !envelope.is_object()
        || envelope.raw().len() > MAX_ENVELOPE_BYTES
        || envelope.tree().is_none()
    {
        return envelope.doubt("the envelope must be a plain object of 256 KiB at most");
    }
    let [confidence, depth, validated, provenance] =
        envelope.pick(["sender_confidence", "cascade_depth", "validated", "provenance"]);
    let confidence =
        field(confidence, "`sender_confidence` must be a number from 0 to 1", |value| {
            value.number().filter(|number| (0.0..=1.0).contains(number))
        });
    // A2A 1.0 is ProtoJSON, where 2 arrives as 2.0.
    let depth = field(depth, "`cascade_depth` must be a whole number", |value| {
        value.number().filter(|number| *number >= 0.0 && number.fract() == 0.0)
    });
    let hops = field(provenance, "`provenance` must be a list", |list| match list.tree()? {
        Value::Array(entries) => {
            Some(entries.len() - usize::from(entries.first().and_then(folded).is_some()))
        }
        _ => None,
    });
    claims.confidence = claims.confidence.into_iter().chain(confidence).reduce(f64::min);
    claims.cascade_depth = claims.cascade_depth.max(Some(depth.unwrap_or(0.0) as u32));
    claims.validated |= validated.is_true();
    claims.hops = claims.hops.max(hops.unwrap_or(0));
}

/// The number of hops that an entry stands for, if it is a fold.
fn folded(entry: &Value) -> Option<u64> {
    entry[FOLDED].as_f64().map(|count| count as u64)
}

/// What the gateway does to the labels of a message that it lets through.
pub struct Revision<'a> {
    pub clearance: Option<Clearance>,
    /// Written over the sender's own fields, in every envelope.
    pub stamp: Value,
    /// The object that gets an envelope even if the sender gave it none.
    pub main: Option<Json<'a>>,
    /// The keys that a new envelope goes under.
    pub keys: &'a [&'a str],
}

/// What a clearance took out, or would have.
#[derive(Default)]
pub struct Removed<'a> {
    pub parts: Vec<&'a str>,
    pub hops: Vec<Value>,
}

impl<'a> Revision<'a> {
    pub fn apply(&self, protocol: Protocol, root: Json<'a>, edits: &mut Edits) -> Removed<'a> {
        let mut removed = Removed::default();
        walk(protocol, root, false, 0, &mut |holder| {
            if let Some(clearance) = self.clearance {
                drop_stale(protocol, holder.parts, clearance, edits, &mut removed.parts);
            }
            if !holder.is_past {
                self.stamp(protocol, holder, edits, &mut removed.hops);
            }
        });
        removed
    }

    fn stamp(
        &self,
        protocol: Protocol,
        holder: Holder<'_>,
        edits: &mut Edits,
        hops: &mut Vec<Value>,
    ) {
        let mut written = None;
        for envelope in holder.envelopes.into_iter().filter(|envelope| envelope.is_some()) {
            let Some(Value::Object(mut fields)) = envelope.tree() else { continue };
            // A checkpoint is used up, and only the gateway sends control events.
            fields.retain(|key, _| !matches!(key.as_str(), "validated" | "type"));
            fields.extend(self.stamp.as_object().cloned().unwrap_or_default());
            if let (Some(clearance), Some(Value::Array(entries))) =
                (self.clearance, fields.get_mut("provenance"))
            {
                hops.extend(fold(entries, clearance));
            }
            edits.replace(envelope, written.insert(Value::Object(fields)));
        }
        if self.main.is_some_and(|main| main.is(holder.object)) {
            let envelope = written.unwrap_or_else(|| self.stamp.clone());
            let is_taken = |key: &str| holder.envelopes[usize::from(key == KEY)].is_some();
            let free = self.keys.iter().filter(|key| !is_taken(key));
            let metadata: serde_json::Map<_, _> =
                free.map(|key| ((*key).into(), envelope.clone())).collect();
            edits.merge(holder.object, &json!({protocol.metadata_key(): metadata}));
            if protocol == Protocol::A2a {
                a2a::list_extension(holder.object, edits);
            }
        }
    }
}

fn drop_stale<'a>(
    protocol: Protocol,
    parts: Json<'a>,
    clearance: Clearance,
    edits: &mut Edits,
    stale: &mut Vec<&'a str>,
) {
    let (mut kept, before) = (String::new(), stale.len());
    parts.each(|part| match part_label(protocol, part) {
        Some(label) if label.is_older_than(clearance.stale_before) => stale.push(part.raw()),
        _ => kept.extend([if kept.is_empty() { "" } else { "," }, part.raw()]),
    });
    if clearance.enforced && stale.len() > before {
        edits.replace(parts, format_args!("[{kept}]"));
    }
}

/// Puts one entry in place of the oldest hops, and gives those back.
fn fold(entries: &mut Vec<Value>, Clearance { max_hops, enforced, .. }: Clearance) -> Vec<Value> {
    let earlier = entries.first().and_then(folded);
    let (first, end) = (usize::from(earlier.is_some()), entries.len().saturating_sub(max_hops));
    let hops = entries.get(first..end).unwrap_or_default().to_vec();
    if enforced && !hops.is_empty() {
        let digest = Digest::of(Value::from(&entries[..end]).to_string());
        let count = earlier.unwrap_or(0).saturating_add(hops.len() as u64);
        entries.splice(..end, [json!({FOLDED: count, "digest": digest})]);
    }
    hops
}
