//! Sends recorded requests to a target again.

use futures_util::future::join_all;
use serde_json::json;

use super::line::{Effort, Line};
use super::{Limits, Target, Task};

/// A recorded request, decrypted.
pub struct ReplayRequest {
    /// The MCP tool. None for an A2A message.
    pub operation: Option<String>,
    /// The arguments of the tool as JSON, or the text of the message.
    pub input: String,
}

/// Sends each request once, with no retry. Returns the replies in the order of `requests`, without
/// the target's secrets, and None for each call that failed.
pub async fn replay_requests(
    target: &Target,
    limits: Limits,
    requests: &[ReplayRequest],
) -> Vec<Option<String>> {
    let client = Line::new(target, Limits { retries: 0, ..limits });
    let send_request = async |ReplayRequest { operation, input }: &ReplayRequest| {
        // An MCP call without a tool name would go to the agent's default `tool`.
        if target.is_mcp() != operation.is_some() {
            return None;
        }
        let arguments = match operation {
            Some(_) if matches!(input.as_str(), "" | "null") => Some(json!({})),
            Some(_) => Some(serde_json::from_str(input).ok()?),
            None => None,
        };
        let prompt = input.clone();
        let task = Task { id: String::new(), prompt, expected: String::new(), arguments };
        let reply = client.ask(operation.as_deref(), &task, &mut Effort::default()).await;
        reply.ok().map(|text| target.scrub(&text))
    };
    join_all(requests.iter().map(send_request)).await
}
