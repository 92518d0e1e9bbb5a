//! What one span stands for, by the GenAI, MCP, A2A and OpenInference conventions.

use prost::Message;
use serde_json::Value;

use super::wire::{Export, KeyValue, WireSpan};
use super::{BadExport, Encoding, MAX_EXPORT_BYTES};
use crate::network::{AgentId, Timestamp};

const KIND_SERVER: i32 = 2;
const KIND_CLIENT: i32 = 3;
const STATUS_ERROR: i32 = 2;

#[derive(Debug)]
pub struct Span {
    pub(super) trace: [u8; 16],
    pub(super) id: [u8; 8],
    pub(super) parent: Option<[u8; 8]>,
    pub(super) ended_at: Timestamp,
    /// None for a span that only links others.
    pub(super) step: Option<Box<Step>>,
}

/// A call, or one stage of it.
#[derive(Debug)]
pub(super) struct Step {
    pub(super) role: Role,
    pub(super) is_client: bool,
    pub(super) is_server: bool,
    /// Of the agent, the tool or the model.
    pub(super) name: Option<AgentId>,
    /// The agent that a tool's or a model's span says it works for.
    pub(super) owner: Option<AgentId>,
    pub(super) service: Option<AgentId>,
    pub(super) input: Option<String>,
    pub(super) output: Option<String>,
    pub(super) latency_ms: f64,
    pub(super) failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Agent,
    A2a,
    Tool,
    Mcp,
    Model,
}

/// A span whose ids are not valid is left out, as the specification says.
pub fn decode(bytes: &[u8], encoding: Encoding) -> Result<Vec<Span>, BadExport> {
    let export = match encoding {
        _ if bytes.len() > MAX_EXPORT_BYTES => return Err(BadExport::TooLarge),
        Encoding::Protobuf => Export::decode(bytes)?,
        Encoding::Json => serde_json::from_slice(bytes)?,
    };
    let mut spans = Vec::new();
    for group in export.resource_spans {
        let service =
            Attributes(group.resource.unwrap_or_default().attributes).name(&["service.name"]);
        let all = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
        spans.extend(all.filter_map(|span| Span::read(span, &service)));
    }
    Ok(spans)
}

impl Span {
    fn read(mut span: WireSpan, service: &Option<AgentId>) -> Option<Self> {
        Some(Self {
            trace: span.trace_id[..].try_into().ok()?,
            id: span.span_id[..].try_into().ok()?,
            parent: span.parent_span_id[..].try_into().ok().filter(|id| *id != [0; 8]),
            ended_at: Timestamp::from_millis((span.end_time_unix_nano / 1_000_000) as i64),
            step: Step::read(Attributes(std::mem::take(&mut span.attributes)), &span, service)
                .map(Box::new),
        })
    }

    pub fn ended_at(&self) -> Timestamp {
        self.ended_at
    }

    /// Roughly, in bytes of memory.
    pub(super) fn weight(&self) -> usize {
        let texts = self.step.iter().flat_map(|step| [&step.input, &step.output]).flatten();
        400 + texts.map(String::len).sum::<usize>()
    }
}

impl Step {
    fn read(mut own: Attributes, span: &WireSpan, service: &Option<AgentId>) -> Option<Self> {
        const AGENT: &[&str] = &["gen_ai.agent.name", "agent.name", "gen_ai.agent.id"];
        const TOOL: &[&str] = &["gen_ai.tool.name", "tool.name"];
        const MODEL: &[&str] = &["gen_ai.request.model", "llm.model_name", "gen_ai.response.model"];
        let role = own.role()?;
        // Any other span's name may hold a prompt, and names are stored (N-7).
        let after = |word: &str| span.name.split_once(word)?.1.parse().ok();
        let name = match role {
            Role::Agent => own
                .name(AGENT)
                .or_else(|| own.name(&["graph.node.id"]))
                .or_else(|| after("invoke_agent ")),
            Role::A2a => own.name(AGENT),
            Role::Tool => own.name(TOOL).or_else(|| after("execute_tool ")),
            Role::Mcp => own.name(TOOL).or_else(|| after("tools/call ")),
            Role::Model => own.name(MODEL),
        };
        let state = own.text("a2a.task.state").map(str::to_ascii_lowercase);
        Some(Self {
            role,
            is_client: span.kind == KIND_CLIENT,
            is_server: span.kind == KIND_SERVER,
            name,
            owner: own.name(AGENT).filter(|_| !matches!(role, Role::Agent | Role::A2a)),
            service: service.clone(),
            latency_ms: span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano) as f64
                / 1e6,
            failed: span.status.as_ref().is_some_and(|status| status.code == STATUS_ERROR)
                || own.text("error.type").is_some()
                || state.is_some_and(|state| state.ends_with("failed")),
            input: (own.last_message("gen_ai.input.messages", "user"))
                .or_else(|| own.content(&["gen_ai.tool.call.arguments"]))
                .or_else(|| own.last_message("pydantic_ai.all_messages", "user"))
                .or_else(|| own.flat_message("llm.input_messages."))
                .or_else(|| own.content(&["input.value"])),
            output: (own.last_message("gen_ai.output.messages", "assistant"))
                .or_else(|| own.flat_message("llm.output_messages."))
                .or_else(|| {
                    own.content(&["gen_ai.tool.call.result", "final_result", "output.value"])
                }),
        })
    }
}

struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn role(&self) -> Option<Role> {
        if let Some(method) = self.text("mcp.method.name") {
            return (method == "tools/call").then_some(Role::Mcp);
        }
        if let Some(method) = self.text("a2a.method.name") {
            let sends = ["SendMessage", "SendStreamingMessage", "message/send", "message/stream"];
            return sends.contains(&method).then_some(Role::A2a);
        }
        let by = |key| match self.text(key)? {
            "invoke_agent" | "invoke_workflow" | "AGENT" => Some(Role::Agent),
            "execute_tool" | "TOOL" => Some(Role::Tool),
            "chat" | "generate_content" | "text_completion" | "LLM" => Some(Role::Model),
            _ => None,
        };
        by("gen_ai.operation.name").or_else(|| by("openinference.span.kind"))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|pair| pair.key == key)?.value.as_ref()?.string_value.as_deref()
    }

    fn name(&self, keys: &[&str]) -> Option<AgentId> {
        keys.iter().find_map(|key| self.text(key)?.parse().ok())
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        Some(self.0.iter_mut().find(|pair| pair.key == key)?.value.take()?.into_json())
    }

    fn content(&mut self, keys: &[&str]) -> Option<String> {
        // OpenInference writes this in place of content that is switched off.
        keys.iter().find_map(|key| self.take(key)).map(plain).filter(|text| text != "__REDACTED__")
    }

    /// The text of the latest message in this role. The history before it grows with every turn,
    /// and would pass for a change.
    fn last_message(&mut self, key: &str, role: &str) -> Option<String> {
        let messages = match self.take(key)? {
            Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
            other => other,
        };
        let Value::Array(messages) = messages else { return Some(plain(messages)) };
        messages.iter().rev().filter(|message| message["role"] == role).find_map(|message| {
            let parts = message["parts"].as_array().into_iter().flatten();
            let texts = parts.filter(|part| part["type"] == "text").chain([message]);
            let texts = Vec::from_iter(texts.filter_map(|part| part["content"].as_str()));
            (!texts.is_empty()).then(|| texts.join("\n"))
        })
    }

    /// OpenInference gives each message attributes of its own, numbered after the prefix.
    fn flat_message(&mut self, prefix: &str) -> Option<String> {
        let number = |key: &str| {
            key.strip_prefix(prefix)?.strip_suffix(".message.content")?.parse::<u32>().ok()
        };
        let last = self.0.iter().filter_map(|pair| number(&pair.key)).max()?;
        self.content(&[&format!("{prefix}{last}.message.content")])
    }
}

fn plain(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
