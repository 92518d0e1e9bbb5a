//! An agent's answer, gathered from one message or from a stream of them.

use super::{Document, Json, Protocol, a2a, jsonrpc, mcp};

/// Text past this is dropped, so that an endless stream takes bounded memory.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_ARTIFACTS: usize = 64;
const MAX_WAITING_BYTES: usize = 8 << 10;
pub const MAX_ID_BYTES: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub state: ReplyState,
    pub task_id: Option<String>,
    /// The conversation: an A2A context, or an MCP request's state.
    pub thread: Option<String>,
    /// The task's state, as the agent spelled it.
    pub(super) status: Option<String>,
    /// Text by artifact id. A plain message or tool result is one artifact with an empty id.
    artifacts: Vec<(String, String)>,
    /// The message of the task's status, or of an error.
    remark: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplyState {
    /// Nothing recognisable has arrived.
    #[default]
    Silent,
    Running,
    /// The agent answered, or is waiting for the caller's next message.
    Answered,
    Failed,
    /// The request was wrong, rejected or cancelled.
    Declined,
}

impl ReplyState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Silent | Self::Running)
    }
}

impl Reply {
    /// Takes in a whole body, or the data of one stream event.
    pub fn absorb(&mut self, protocol: Protocol, bytes: &[u8]) {
        if let Ok(document) = Document::parse(bytes) {
            self.absorb_message(protocol, document.root());
        }
    }

    pub fn absorb_message(&mut self, protocol: Protocol, message: Json<'_>) {
        let [result, error] = message.pick(["result", "error"]);
        let [code, remark] = error.pick(["code", "message"]);
        // A client may take the result of a message that also has an error.
        if let Some(code) = code.number().filter(|_| !result.is_some()).map(|code| code as i64) {
            let declined = jsonrpc::blames_caller(code) || (400..500).contains(&code);
            self.state = if declined { ReplyState::Declined } else { ReplyState::Failed };
            return self.note_remark(&remark.text().unwrap_or_default());
        }
        match protocol {
            // The HTTP+JSON binding has no JSON-RPC wrapper.
            Protocol::A2a => a2a::absorb(self, result.or(message)),
            Protocol::Mcp if result.is_some() => mcp::absorb(self, result),
            Protocol::Mcp => {}
        }
    }

    /// The message, task or tool result in an answer, which its envelope belongs on.
    pub fn main(protocol: Protocol, message: Json<'_>) -> Option<Json<'_>> {
        let result = message.get("result");
        let (object, marks) = match protocol {
            Protocol::A2a => (a2a::unwrapped(result.or(message)), ["role", "status"]),
            Protocol::Mcp => (result, ["content", "structuredContent"]),
        };
        object.pick(marks).iter().any(|mark| mark.is_some()).then_some(object)
    }

    /// Whether its task can still do more, if only after the caller's next message.
    pub fn is_open(&self) -> bool {
        let is_paused = |word: &str| word.to_ascii_lowercase().ends_with("required");
        !self.state.is_final() || self.status.as_deref().is_some_and(is_paused)
    }

    /// Bounds what is kept of a task that nobody may come back for. True if text was let go.
    pub fn shrink(&mut self) -> bool {
        let size: usize = self.artifacts.iter().map(|(id, text)| id.len() + text.capacity()).sum();
        (self.remark, self.thread) = (String::new(), None);
        if size > MAX_WAITING_BYTES {
            self.artifacts = Vec::new();
        }
        size > MAX_WAITING_BYTES
    }

    pub(super) fn note_task(&mut self, id: Json<'_>) {
        self.task_id = short(id).or(self.task_id.take());
    }

    pub(super) fn note_thread(&mut self, id: Json<'_>) {
        // An MCP request's state can be long, and is only held until its reply has gone.
        self.thread = id.text().map(Into::into).or(self.thread.take());
    }

    pub(super) fn note_remark(&mut self, text: &str) {
        self.remark = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into();
    }

    pub(super) fn note_status(&mut self, state: Json<'_>) {
        let Some(word) = short(state) else { return };
        let plain = word.trim_start_matches("TASK_STATE_").to_ascii_lowercase().replace('_', "-");
        self.state = match plain.as_str() {
            "completed" | "input-required" => ReplyState::Answered,
            "failed" => ReplyState::Failed,
            "rejected" | "canceled" | "cancelled" | "auth-required" => ReplyState::Declined,
            _ => ReplyState::Running,
        };
        self.status = Some(word);
    }

    pub fn text(&self) -> String {
        match &self.artifacts[..] {
            [] => self.remark.clone(),
            [(_, text)] => text.clone(),
            all => Vec::from_iter(all.iter().map(|(_, text)| text.as_str())).join("\n"),
        }
    }

    pub(super) fn clear_artifacts(&mut self) {
        self.artifacts.clear();
    }

    pub(super) fn put_artifact(&mut self, id: &str, text: &str, append: bool) {
        let id = &id[..id.floor_char_boundary(MAX_ID_BYTES)];
        let known = self.artifacts.iter().position(|(known, _)| known == id);
        if known.is_none() && self.artifacts.len() < MAX_ARTIFACTS {
            self.artifacts.push((id.into(), String::new()));
        }
        let index = known.unwrap_or(self.artifacts.len() - 1);
        if known.is_some() && !append {
            self.artifacts[index].1.clear();
        }
        let used: usize = self.artifacts.iter().map(|(_, text)| text.len()).sum();
        self.artifacts[index].1 += &text[..text.floor_char_boundary(MAX_TEXT_BYTES - used)];
    }
}

fn short(value: Json<'_>) -> Option<String> {
    value.text().filter(|text| text.len() <= MAX_ID_BYTES).map(Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn gather(protocol: Protocol, results: &[Value]) -> (ReplyState, String) {
        let mut reply = Reply::default();
        for result in results {
            reply.absorb(
                protocol,
                jsonrpc::success(&json!(1), result.clone()).to_string().as_bytes(),
            );
        }
        (reply.state, reply.text())
    }

    #[test]
    fn streamed_chunks_are_joined_and_the_history_is_not_the_reply() {
        let chunk = |text, append| json!({"artifactUpdate": {"taskId": "t", "append": append, "artifact": {"artifactId": "a", "parts": [{"text": text}]}}});
        let events = [
            json!({"task": {"id": "t", "status": {"state": "TASK_STATE_SUBMITTED"}, "history": [{"parts": [{"text": "question"}]}]}}),
            chunk("4", false),
            chunk("2", true),
            json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}}),
        ];
        assert_eq!(gather(Protocol::A2a, &events[..3]), (ReplyState::Running, "42".into()));
        assert_eq!(gather(Protocol::A2a, &events), (ReplyState::Answered, "42".into()));
    }

    #[test]
    fn a_failure_inside_a_success_is_a_failure() {
        let task = json!({"kind": "task", "id": "t", "status": {"state": "failed"}});
        assert_eq!(gather(Protocol::A2a, &[task]).0, ReplyState::Failed);
        let tool = json!({"isError": true, "content": [{"type": "text", "text": "no stock"}]});
        assert_eq!(gather(Protocol::Mcp, &[tool]).0, ReplyState::Failed);
    }

    #[test]
    fn a_callers_mistake_is_not_the_agents_failure() {
        for (code, state) in [(-32602, ReplyState::Declined), (-32603, ReplyState::Failed)] {
            let mut reply = Reply::default();
            reply
                .absorb(Protocol::A2a, jsonrpc::error(&json!(1), code, "x").to_string().as_bytes());
            assert_eq!(reply.state, state);
        }
    }

    #[test]
    fn an_endless_stream_takes_bounded_memory() {
        let (mut reply, chunk) = (Reply::default(), "é".repeat(5001));
        (0..1000).for_each(|id| reply.put_artifact(&id.to_string(), &chunk, true));
        assert!(reply.text().len() <= MAX_TEXT_BYTES + MAX_ARTIFACTS);
    }
}
