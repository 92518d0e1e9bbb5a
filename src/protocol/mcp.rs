//! MCP tool calls, in the handshake and the stateless style.

use std::collections::BTreeMap;

use base64ct::{Base64, Encoding};
use serde_json::{Value, json};

use super::labels::{KEY, URI};
use super::{Document, Edits, Intent, Json, Reply, ReplyState, Work, jsonrpc};
use crate::network::{ChannelId, ChannelType, Digest, Listing, Page};

pub const ACCEPT: &str = "application/json, text/event-stream";
pub const SESSION_HEADER: &str = "mcp-session-id";
pub const VERSION_HEADER: &str = "mcp-protocol-version";
pub const HANDSHAKE_VERSION: &str = "2025-11-25";
pub const STATELESS_VERSION: &str = "2026-07-28";
/// What is read of one page of tools. Each counts as this much more, however short it is.
const MAX_PAGE_BYTES: usize = 4 << 20;
const MIN_TOOL_BYTES: usize = 64;

/// A request in the stateless style, and the headers that must go with it.
pub fn stateless(method: &str, mut params: Value) -> (Value, Vec<(&'static str, String)>) {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientInfo": client_info(),
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let mut headers = vec![
        ("accept", ACCEPT.into()),
        (VERSION_HEADER, STATELESS_VERSION.into()),
        ("mcp-method", method.into()),
    ];
    headers.extend(params["name"].as_str().map(|name| ("mcp-name", header_value(name))));
    (jsonrpc::request(1, method, params), headers)
}

/// The headers that repeat the arguments which a tool's schema marks with `x-mcp-header`.
pub fn parameter_headers(schema: &Value, arguments: &Value) -> Vec<(String, String)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let headers = |(key, property): (&String, &Value)| match (
        property["x-mcp-header"].as_str(),
        &arguments[key],
    ) {
        (_, inner @ Value::Object(_)) => parameter_headers(property, inner),
        (None, _) | (_, Value::Null | Value::Array(_)) => Vec::new(),
        (Some(name), value) => {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            vec![(format!("mcp-param-{name}"), header_value(&text))]
        }
    };
    properties.flat_map(headers).collect()
}

/// What would not survive in a header goes in base64.
fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text == text.trim()
        && !text.starts_with("=?base64?");
    if is_plain {
        text.into()
    } else {
        format!("=?base64?{}?=", Base64::encode_string(text.as_bytes()))
    }
}

pub fn initialize() -> Value {
    let params = json!({"protocolVersion": HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": client_info()});
    jsonrpc::request(1, "initialize", params)
}

fn client_info() -> Value {
    json!({"name": "nerve", "version": env!("CARGO_PKG_VERSION")})
}

/// Whether this answers `initialize` or `server/discover` as only an MCP server would.
pub fn is_greeting(answer: &Value) -> bool {
    let result = &answer["result"];
    result["protocolVersion"].is_string()
        || result["supportedVersions"].is_array()
        || matches!(answer["error"]["code"].as_i64(), Some(-32022..=-32020))
}

pub(super) fn intent(method: &str, params: Json<'_>) -> Option<Intent> {
    match method {
        "tools/call" => {
            let [name, arguments, state] = params.pick(["name", "arguments", "requestState"]);
            Some(Intent::Work(Work {
                kind: ChannelType::McpTool,
                operation: name.text().map(Into::into),
                input: arguments.compact().into(),
                thread: state.text().map(Into::into),
                ..Work::default()
            }))
        }
        "tools/list" => Some(Intent::Tools { is_first_page: !params.get("cursor").is_some() }),
        "initialize" | "server/discover" => {
            Some(Intent::Greeting { opens_session: method == "initialize" })
        }
        _ if method.starts_with("tasks/") => {
            params.get("taskId").text().map(|id| Intent::Follow(id.into()))
        }
        _ => None,
    }
}

/// The id of the request that this message answers, unless it is a request or notification itself.
pub fn answered_id(message: Json<'_>) -> Option<Value> {
    let [id, result, error] = message.pick(["id", "result", "error"]);
    id.tree().filter(|_| result.or(error).is_some())
}

/// The id of the request that this notification withdraws.
pub fn cancelled_id(message: &[u8]) -> Option<Value> {
    let document = Document::parse(message).ok()?;
    let [method, params] = document.root().pick(["method", "params"]);
    params
        .get("requestId")
        .tree()
        .filter(|_| method.text().is_some_and(|name| name == "notifications/cancelled"))
}

/// Whether a client names the NERVE extension among its capabilities, in either style.
pub(super) fn declares_extension(params: Json<'_>) -> bool {
    let [own, meta] = params.pick(["capabilities", "_meta"]);
    let all = own.or(meta.get("io.modelcontextprotocol/clientCapabilities"));
    let [extensions, experimental] = all.pick(["extensions", "experimental"]);
    [all, extensions, experimental]
        .iter()
        .flat_map(|place| place.pick([URI, KEY]))
        .any(Json::is_some)
}

/// What an operator would call a tool, and its definition. One that is too large or deep to keep
/// is known by its digest.
fn definition(tool: Json<'_>) -> (String, Value) {
    let name = tool.get("name").tree().unwrap_or_default();
    (format!("tool {name}"), tool.tree().unwrap_or_else(|| json!(Digest::of(tool.raw()))))
}

/// The page of tools in an answer to `tools/list`, if this message is that answer.
pub fn listing(channel: &ChannelId, first: bool, message: Json<'_>) -> Option<Listing> {
    let [tools, cursor] = message.get("result").pick(["tools", "nextCursor"]);
    let (mut items, mut size) = (BTreeMap::new(), 0);
    tools.each(|tool| {
        size += tool.raw().len() + MIN_TOOL_BYTES;
        if size <= MAX_PAGE_BYTES {
            let (mut name, definition) = definition(tool);
            // Clients differ in which of two tools with one name they use, so neither may hide.
            if items.contains_key(&name) {
                name += &format!(" (again, at {})", items.len() + 1);
            }
            items.insert(name, definition);
        }
    });
    let page = Some(Page { first, last: !cursor.is_some() });
    tools.is_array().then(|| Listing { channel: channel.clone(), items, page })
}

/// Gives each tool in an answer its `held` definition, and leaves out any that has none.
pub fn hold_tools(message: Json<'_>, held: &BTreeMap<String, Value>, edits: &mut Edits) {
    let (tools, mut served) = (message.get("result").get("tools"), BTreeMap::new());
    let mut differs = false;
    tools.each(|tool| {
        let (name, now) = definition(tool);
        let text = match held.get(&name) {
            Some(before) if *before == now => Some(tool.raw().to_owned()),
            before => {
                differs = true;
                before.filter(|before| before.is_object()).map(Value::to_string)
            }
        };
        let place = served.len();
        served.extend(text.map(|text| (name, (place, text))));
    });
    if differs {
        let mut served: Vec<_> = served.into_values().collect();
        served.sort();
        let texts: Vec<_> = served.into_iter().map(|(_, text)| text).collect();
        edits.replace(tools, format_args!("[{}]", texts.join(",")));
    }
}

pub(super) fn absorb(reply: &mut Reply, result: Json<'_>) {
    let [content, structured, is_error, state, task, inner] =
        result.pick(["content", "structuredContent", "isError", "requestState", "task", "result"]);
    if !content.is_some() && !structured.is_some() {
        let [id, status] = task.or(result).pick(["taskId", "status"]);
        reply.note_thread(state);
        reply.note_task(id);
        reply.note_status(status);
        reply.state = match reply.state {
            // It wants more input, which says nothing about the tool.
            _ if !id.is_some() => ReplyState::Declined,
            // A task's result is fetched apart, unless it comes with the status.
            ReplyState::Answered | ReplyState::Silent => ReplyState::Running,
            state => state,
        };
        if inner.get("content").is_some() {
            absorb(reply, inner);
        }
        return;
    }
    let mut text = String::new();
    content.each(|block| {
        if let Some(more) = block.get("text").text() {
            text.extend([if text.is_empty() { "" } else { "\n" }, &more]);
        }
    });
    if text.is_empty() {
        text = structured.compact().into();
    }
    reply.state = match is_error.is_true() {
        false => ReplyState::Answered,
        // The official servers report a wrong tool name as a tool error.
        true if text.starts_with("Unknown tool") => ReplyState::Declined,
        true => ReplyState::Failed,
    };
    reply.put_artifact("", &text, false);
}
