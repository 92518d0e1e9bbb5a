//! What a request asks for. This is decided from the body and the path, never from headers that
//! only claim to describe them.

use serde_json::Value;

use super::{Document, Flaw, Json, Protocol, a2a, labels, mcp, resembles_json};
use crate::network::{ChannelType, Claims};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// Present when a JSON-RPC answer is expected.
    pub id: Option<Value>,
    pub intent: Intent,
    pub claims: Claims,
    /// Whether the body shows that its sender knows the NERVE extension.
    pub knows_nerve: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Intent {
    Work(Work),
    /// Polls, subscribes to or cancels the task with this id.
    Follow(String),
    /// Sets, reads or deletes a webhook of the task with this id.
    Webhook(Option<String>),
    Card,
    /// Lists an MCP server's tools.
    Tools {
        is_first_page: bool,
    },
    /// Asks an MCP server what it can do.
    Greeting {
        opens_session: bool,
    },
    /// A body that is not JSON, such as a file.
    Opaque,
    /// A notification, a listing, or something unknown.
    #[default]
    Other,
}

/// A message or tool call that sets an agent to work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub kind: ChannelType,
    pub operation: Option<String>,
    pub input: String,
    /// The task that it continues.
    pub task: Option<String>,
    /// The conversation that it continues: an A2A context, or an MCP request's state.
    pub thread: Option<String>,
    pub has_webhook: bool,
}

impl Call {
    /// `path` is what follows the agent's own URL, percent-decoded.
    pub fn read(protocol: Protocol, path: &str, body: &[u8]) -> Result<Self, Flaw> {
        let is_empty = body.trim_ascii().is_empty();
        match Document::parse(if is_empty { b"null" } else { body }) {
            Ok(document) => Ok(Self::of(protocol, path, &document)),
            Err(Flaw::TooDeep) => Err(Flaw::TooDeep),
            Err(flaw) => {
                let is_message =
                    resembles_json(body) || a2a::is_rest(path) || path.trim_matches('/').is_empty();
                let claims = Claims {
                    unreadable: is_message.then(|| flaw.to_string()),
                    ..Claims::default()
                };
                Ok(Self { intent: Intent::Opaque, claims, ..Self::default() })
            }
        }
    }

    fn of(protocol: Protocol, path: &str, document: &Document<'_>) -> Self {
        let root = document.root();
        let [id, method, params] = root.pick(["id", "method", "params"]);
        let method = method.text();
        let intent = match protocol {
            Protocol::A2a => {
                // Only the agent knows which binding it serves here, so work in either one counts.
                let by_method =
                    method.as_ref().and_then(|method| a2a::intent_by_method(method, params));
                let readings = [a2a::intent_by_path(path, root), by_method].into_iter().flatten();
                readings.max_by_key(|intent| matches!(intent, Intent::Work(_)))
            }
            Protocol::Mcp => method.as_ref().and_then(|method| mcp::intent(method, params)),
        };
        let names_us = || match protocol {
            Protocol::A2a => a2a::lists_extension(Self::main(protocol, root)),
            Protocol::Mcp => mcp::declares_extension(params),
        };
        let declares = labels::may_be_labelled(root) && names_us();
        let claims = labels::claims(protocol, document);
        Self {
            id: method.and_then(|_| id.tree()),
            intent: intent.unwrap_or_default(),
            knows_nerve: declares || claims.cascade_depth.is_some(),
            claims,
        }
    }

    /// The object of a request that its envelope belongs on.
    pub fn main(protocol: Protocol, root: Json<'_>) -> Json<'_> {
        let params = root.get("params").or(root);
        if protocol == Protocol::A2a { a2a::message_of(params) } else { params }
    }

    /// Whether it may set the agent to work, and so counts towards a rate.
    pub fn is_new(&self) -> bool {
        matches!(self.intent, Intent::Work(_) | Intent::Opaque) || self.claims.unreadable.is_some()
    }

    /// Lets go of the text, which need not be held while the agent works.
    pub fn forget_text(&mut self) {
        self.claims.context = Vec::new();
        if let Intent::Work(work) = &mut self.intent {
            work.input = String::new();
        }
    }

    pub fn task(&self) -> Option<&str> {
        match &self.intent {
            Intent::Work(Work { task, .. }) | Intent::Webhook(task) => task.as_deref(),
            Intent::Follow(task) => Some(task),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn intent(protocol: Protocol, path: &str, body: Value) -> Intent {
        Call::read(protocol, path, body.to_string().as_bytes()).unwrap().intent
    }

    #[test]
    fn a_message_reads_the_same_in_both_versions_and_bindings() {
        let send = |version: a2a::Version| version.send("m1", "hello");
        let current = intent(Protocol::A2a, "/", send(a2a::Version::V1));
        assert!(matches!(&current, Intent::Work(work) if work.input == "hello"));
        assert_eq!(intent(Protocol::A2a, "", send(a2a::Version::V03)), current);
        let rest = send(a2a::Version::V1)["params"].clone();
        assert_eq!(intent(Protocol::A2a, "/rest/message:send", rest), current);
    }

    #[test]
    fn work_cannot_pass_for_a_poll_or_a_card() {
        for path in ["/tasks/t1", "/extendedAgentCard"] {
            assert!(matches!(
                intent(Protocol::A2a, path, a2a::Version::V1.send("m1", "hi")),
                Intent::Work(_)
            ));
        }
        let poll = a2a::Version::V1.get_task("t1");
        assert!(matches!(intent(Protocol::A2a, "/message:send", poll), Intent::Work(_)));
    }

    #[test]
    fn polls_and_cards_are_told_from_work() {
        let follow = Intent::Follow("t1".into());
        assert_eq!(intent(Protocol::A2a, "/", a2a::Version::V03.get_task("t1")), follow);
        assert_eq!(intent(Protocol::A2a, "/v1/tasks/t1:subscribe", Value::Null), follow);
        assert_eq!(intent(Protocol::A2a, "/rest/extendedAgentCard", Value::Null), Intent::Card);
        assert_eq!(intent(Protocol::Mcp, "", json!({"method": "ping"})), Intent::Other);
    }
}
