//! A demo agent's HTTP server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::roles::{Role, Wire};
use super::scenario::Moment;
use super::{Agent, Plot};
use crate::protocol::a2a::Version;
use crate::protocol::{Call, Intent, Protocol, card, jsonrpc, mcp};
use crate::support::{Problem, Result, lock, new_uuid};

const MCP_PATH: &str = "/mcp";

struct Server {
    agent: Arc<Agent>,
    plot: Plot,
    rng: Mutex<Rng>,
}

/// A free port on loopback, and the URL that the agent will have there.
pub(super) async fn listen(wire: Wire) -> Result<(TcpListener, String)> {
    let problem = |error| {
        Problem::new(
            format!("a demo agent cannot listen on loopback: {error}"),
            "try fewer --agents",
        )
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.map_err(problem)?;
    let path = if wire == Wire::Mcp { MCP_PATH } else { "/" };
    let url = format!("http://{}{path}", listener.local_addr().map_err(problem)?);
    Ok((listener, url))
}

pub(super) async fn serve(listener: TcpListener, agent: Arc<Agent>, plot: Plot) {
    let router = match agent.role.wire {
        Wire::Mcp => Router::new().route(MCP_PATH, post(answer)),
        Wire::A2a(version) => {
            let serve_card = async move |State(server): State<Arc<Server>>| {
                let Agent { name, role, url, .. } = &*server.agent;
                Json(build_card(server.plot.now(), version, name, role, url))
            };
            Router::new().route("/", post(answer)).route(card::WELL_KNOWN, get(serve_card))
        }
    };
    let rng = Mutex::new(Rng::with_seed(agent.name.bytes().map(u64::from).sum()));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let _ = axum::serve(listener, router.with_state(Arc::new(Server { agent, plot, rng }))).await;
}

async fn answer(State(server): State<Arc<Server>>, body: Bytes) -> Response {
    let role = server.agent.role;
    let protocol = if role.wire == Wire::Mcp { Protocol::Mcp } else { Protocol::A2a };
    let Ok(Call { id: Some(id), intent, .. }) = Call::read(protocol, "", &body) else {
        return StatusCode::ACCEPTED.into_response();
    };
    let result = match intent {
        Intent::Work(work) => {
            let (text, thinking) = {
                let rng = &mut *lock(&server.rng);
                (
                    server.plot.now().reply(&server.agent.name, role, &work.input, rng),
                    rng.u64(80..240),
                )
            };
            tokio::time::sleep(Duration::from_millis(thinking)).await;
            Some(match role.wire {
                Wire::A2a(version) => version.answer(&new_uuid(), &text),
                Wire::Mcp => json!({"content": [{"type": "text", "text": text}]}),
            })
        }
        _ if role.wire == Wire::Mcp => {
            server.describe(&serde_json::from_slice(&body).unwrap_or_default())
        }
        _ => None,
    };
    let unknown = || jsonrpc::error(&id, jsonrpc::METHOD_NOT_FOUND, "Method not found");
    Json(result.map_or_else(unknown, |result| jsonrpc::success(&id, result))).into_response()
}

impl Server {
    /// The rest of what an MCP client needs before it calls a tool.
    fn describe(&self, request: &Value) -> Option<Value> {
        match request["method"].as_str()? {
            "initialize" => Some(json!({
                "protocolVersion": mcp::HANDSHAKE_VERSION,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": self.agent.name, "version": "1.0.0"},
            })),
            "tools/list" => Some(tools(self.plot.now(), &self.agent.name, self.agent.role)),
            "ping" => Some(json!({})),
            _ => None,
        }
    }
}

pub(super) fn build_card(
    moment: Moment,
    version: Version,
    agent: &str,
    role: &Role,
    url: &str,
) -> Value {
    let mut card = card::build(version, agent, role.skill, url);
    card["version"] = moment.get_card_version(agent).into();
    card
}

pub(super) fn tools(moment: Moment, agent: &str, role: &Role) -> Value {
    json!({"tools": [{
        "name": role.skill,
        "description": moment.tool_description(agent, role),
        "inputSchema": {"type": "object", "properties": {"of": {"type": "string"}}},
    }]})
}
