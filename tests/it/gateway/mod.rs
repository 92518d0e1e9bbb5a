//! The gateway against mocks, which show what did and did not reach the agent.

mod extension;
mod limits;
mod push;
mod routes;
mod rules;
mod tls;
mod transparency;

use std::io::{Read, Write};

use axum::Json;
use axum::response::{IntoResponse, Redirect};
use http::StatusCode;
use nerve::protocol::a2a::Version;
use nerve::protocol::labels::{self, URI};
use nerve::protocol::{card, jsonrpc};
use serde_json::{Value, json};

use crate::mock::{Got, Mock, Stream, client, dead_address, message, send};
use crate::sandbox::{Process, Sandbox, eventually};

fn in_front_of(url: &str, settings: &str) -> (Sandbox, Process) {
    let sandbox = Sandbox::with_config(&format!("{settings}\n[agents.pricing]\nurl = '{url}'"));
    let node = sandbox.serve();
    (sandbox, node)
}

fn echo() -> Mock {
    Mock::agent(str::to_owned)
}

/// Answers every request with this result.
fn answering(result: Value) -> Mock {
    Mock::start(move |seen| {
        Json(jsonrpc::success(&seen.body["id"], result.clone())).into_response()
    })
}

fn post(url: &str, body: &Value) -> Got {
    send(client().post(url).json(body))
}

/// A request that says "hello" with this envelope.
fn enveloped(envelope: Value) -> Value {
    let mut request = Version::V1.send("m1", "hello");
    request["params"]["message"]["metadata"] = labels::wrap(envelope);
    request
}

fn task(id: &str, state: &str) -> Value {
    json!({"id": id, "contextId": format!("about {id}"), "status": {"state": format!("TASK_STATE_{state}")}})
}

fn event(result: Value) -> String {
    format!("data: {}\n\n", jsonrpc::success(&json!("m1"), result))
}

/// For what an HTTP library would tidy away or refuse to send.
fn raw(sandbox: &Sandbox, request_line: &str, headers: &str) -> String {
    let mut stream = std::net::TcpStream::connect(&sandbox.gateway()["http://".len()..]).unwrap();
    let token = sandbox.run("agent token planner").ok();
    write!(stream, "{request_line} HTTP/1.1\r\nHost: localhost\r\nNerve-Caller: {token}\r\nConnection: close\r\n{headers}\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn an_isolated_agent_receives_nothing_and_the_caller_is_told_why() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "mode = 'shadow'");
    let url = sandbox.url("pricing");
    sandbox.run("agent isolate pricing --reason testing").ok();

    let refused = send(message(&url, "hello"));
    let detail = &refused.body["error"]["data"][0];
    assert_eq!((refused.status, &refused.body["id"]), (200, &json!("m1")));
    assert_eq!(
        (&detail["reason"], &detail["metadata"]["rule"]),
        (&json!("CHANNEL_SEVERED"), &json!("N-4"))
    );
    assert_eq!(send(client().get(format!("{url}{}", card::WELL_KNOWN))).status, 403);
    assert_eq!(send(client().post(&url).body("not JSON")).outcome(), "CHANNEL_SEVERED");
    assert!(agent.seen().is_empty());
    assert_eq!(sandbox.channel("planner:pricing")["refused"]["CHANNEL_SEVERED"], 3);

    sandbox.run("agent restore pricing").ok();
    assert_eq!(send(message(&url, "hello")).outcome(), "hello");
    assert_eq!(sandbox.agent("pricing")["trust_score"], 0.4);
    let audit = sandbox.events("nerve/operator-action");
    assert_eq!((&audit[0]["by"], &audit[0]["reason"]), (&json!("tester"), &json!("testing")));
}

#[test]
fn one_channel_can_be_blocked_before_it_is_ever_used() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    for (order, outcome) in
        [("quarantine", "CHANNEL_QUARANTINED"), ("sever", "CHANNEL_SEVERED"), ("restore", "hello")]
    {
        sandbox.run(&format!("channel {order} planner:pricing")).ok();
        assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), outcome);
    }
    assert_eq!(agent.seen().len(), 1);
}

#[test]
fn a_token_is_needed_and_never_forwarded_while_authorization_is() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let (url, token) =
        (format!("{}/agents/pricing", sandbox.gateway()), sandbox.run("agent token planner").ok());
    assert_eq!(send(message(&url, "hello")).outcome(), "UNKNOWN_CALLER");
    assert_eq!(
        send(message(&url, "hello").header("Nerve-Caller", "planner")).outcome(),
        "UNKNOWN_CALLER"
    );
    assert!(agent.seen().is_empty());

    assert_eq!(
        send(message(&url, "hello").header("Nerve-Caller", &token).bearer_auth("theirs")).outcome(),
        "hello"
    );
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "hello");
    assert_eq!(agent.seen()[0].headers["authorization"], "Bearer theirs");
    assert!(!format!("{:?}", agent.seen()).contains(&token));
    assert!(!sandbox.holds(&token));
}

#[test]
fn anonymous_callers_are_one_source_and_a_wrong_token_is_not_among_them() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "gateway.anonymous = true");
    let url = format!("{}/agents/pricing", sandbox.gateway());
    assert_eq!(send(message(&url, "hello")).outcome(), "hello");
    assert_eq!(
        send(message(&url, "hello").header("Nerve-Caller", "wrong")).outcome(),
        "UNKNOWN_CALLER"
    );
    assert_eq!(sandbox.channel("anonymous:pricing")["exchanges"], 1);
}

#[test]
fn a_severed_caller_gains_nothing_by_dropping_or_changing_its_name() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "[agents.other]");
    sandbox.run("agent isolate planner").ok();
    let (own, bare) = (sandbox.url("pricing"), format!("{}/agents/pricing", sandbox.gateway()));
    assert_eq!(send(message(&bare, "hello")).outcome(), "UNKNOWN_CALLER");
    assert_eq!(
        send(message(&bare, "hello").header("Nerve-Caller", "other")).outcome(),
        "UNKNOWN_CALLER"
    );
    assert_eq!(
        post(&own, &enveloped(json!({"agent_id": "other", "channel_state": "active"}))).outcome(),
        "CHANNEL_SEVERED"
    );
    assert!(agent.seen().is_empty());
}

#[test]
fn severing_ends_an_open_stream_with_the_reason_and_the_notice_names_its_task() {
    let (agent, events) = Mock::streaming();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let mut stream = Stream::open(message(&sandbox.url("pricing"), "hello"));
    events.send(event(json!({"task": task("t7", "WORKING")}))).unwrap();
    assert_eq!(stream.next().unwrap()["result"]["task"]["id"], "t7");
    sandbox.run("agent isolate pricing").ok();
    let _ = events.send(event(json!({"task": task("t7", "COMPLETED")})));
    let rest: Vec<_> = stream.map(|last| last["error"]["data"][0]["reason"].clone()).collect();
    assert_eq!(rest, ["CHANNEL_SEVERED"]);
    eventually("the agent's side to close", || events.is_closed());
    assert_eq!(sandbox.events("nerve/pruning-notice")[0]["affected_tasks"], json!(["t7"]));
    assert_eq!(sandbox.channel("planner:pricing")["failures"], 0);
}

#[test]
fn neither_a_card_nor_a_redirect_leads_round_the_gateway() {
    let agent = Mock::start(|seen| match seen.uri.as_str() {
        card::WELL_KNOWN => {
            Json(card::build(Version::V03, "mock", "x", "http://0.0.0.0:9/a2a/rpc")).into_response()
        }
        "/a2a/old" => Redirect::temporary(&format!(
            "http://{}/a2a/new",
            seen.headers["host"].to_str().unwrap()
        ))
        .into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    });
    let (sandbox, _node) = in_front_of(&format!("{}/a2a", agent.url), "");
    let url = sandbox.url("pricing");
    assert_eq!(
        send(client().get(format!("{url}{}", card::WELL_KNOWN))).body["url"],
        format!("{url}/rpc")
    );
    assert_eq!(send(client().get(format!("{url}/old"))).headers["location"], format!("{url}/new"));
}

#[test]
fn no_outside_page_reaches_an_agent_or_the_control_api() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let status = || {
        client().get(sandbox.api() + "/v1/status").bearer_auth(sandbox.read(".nerve/token").trim())
    };
    for (name, value) in [
        ("origin", "https://page.test"),
        ("origin", "null"),
        ("host", "page.test"),
        ("host", "localhost.page.test"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(
            send(message(&sandbox.url("pricing"), "hello").header(name, value)).outcome(),
            "FOREIGN_ORIGIN"
        );
        assert_eq!(send(status().header(name, value)).status, 403);
    }
    assert!(agent.seen().is_empty());
    assert_eq!(send(status().header("origin", "http://localhost:3000")).status, 200);
}

#[test]
fn no_path_reaches_anything_but_the_configured_upstream() {
    let (agent, other) = (echo(), echo());
    let (sandbox, _node) = in_front_of(&format!("{}/a2a", agent.url), "");
    for path in [
        "../admin",
        "%2e%2E/admin",
        "x%2f..%2f..%2fadmin",
        "..;/admin",
        "%252e%252e/admin",
        "..%5cadmin",
    ] {
        assert!(
            raw(&sandbox, &format!("GET /agents/pricing/{path}"), "").contains("BAD_PATH"),
            "{path}"
        );
    }
    let elsewhere = &other.url["http://".len()..];
    for line in [
        format!("CONNECT {elsewhere}"),
        format!("GET http://{elsewhere}/"),
        format!("GET /agents/pricing@{elsewhere}/"),
    ] {
        assert!(raw(&sandbox, &line, "").contains("UNKNOWN_AGENT"), "{line}");
    }
    assert!(agent.seen().is_empty());
    raw(&sandbox, &format!("GET http://{elsewhere}/agents/pricing//{elsewhere}/x"), "");
    assert_eq!(agent.seen()[0].uri, format!("/a2a//{elsewhere}/x"));
    assert!(other.seen().is_empty());
}

#[test]
fn only_the_agents_own_failures_weaken_a_channel() {
    let (_socket, dead) = dead_address();
    let picky = Mock::start(|_| StatusCode::BAD_REQUEST.into_response());
    let (sandbox, _node) = in_front_of(&picky.url, &format!("[agents.dead]\nurl = '{dead}'"));
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).status, 400);
    let failed = send(message(&sandbox.url("dead"), "hello"));
    assert_eq!((failed.status, failed.outcome()), (502, "UPSTREAM_UNREACHABLE"));
    assert_eq!(sandbox.channel("planner:pricing")["myelination_level"], 0.3);
    assert_eq!(sandbox.channel("planner:dead")["myelination_level"], 0.25);
}
