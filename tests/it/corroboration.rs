//! Evidence that must not restrict an agent: one caller's traffic, ingested traffic, and refusals.

use axum::Json;
use axum::response::IntoResponse;
use http::Method;
use nerve::protocol::a2a::Version;
use nerve::protocol::jsonrpc;
use nerve::protocol::labels::URI;
use serde_json::{Value, json};

use crate::alerts::find_alert;
use crate::mock::{Mock, client, message, send};
use crate::sandbox::{Sandbox, eventually};

const REQUEST: &str = "quote a lamp";
/// A corroborated change takes full trust below the pruning threshold in 17 cycles.
const CYCLES_TO_SEVER: usize = 25;

fn make_quote(mean: f64) -> String {
    format!("The price of the lamp is {:.2} dollars.", mean * (0.97 + 0.06 * fastrand::f64()))
}

/// `settings` may open tables, and must not set `observe`.
fn configure_node(behavior: &str, agent: &Mock, settings: &str) -> Sandbox {
    Sandbox::with_config(&format!(
        "observe = {{ cycle = '100ms', behavior = '{behavior}' }}\n\
         {settings}\n[agents.pricing]\nurl = '{}'",
        agent.url
    ))
}

fn get_caller_url(sandbox: &Sandbox, caller: &str) -> String {
    let token = sandbox.run(&format!("agent token {caller}")).ok();
    format!("{}/as/{token}/agents/pricing", sandbox.gateway())
}

fn get_pricing(sandbox: &Sandbox) -> Value {
    let status = sandbox.status();
    let mut agents = status["agents"].as_array().unwrap().iter();
    agents.find(|agent| agent["agent_id"] == "pricing").unwrap().clone()
}

fn send_until_state(sandbox: &Sandbox, state: &str, send_traffic: impl Fn()) {
    eventually(state, || {
        send_traffic();
        get_pricing(sandbox)["state"] == state
    });
}

/// Repeats `step` until it has run in `cycle_count` different cycles.
fn repeat_for_cycles(sandbox: &Sandbox, cycle_count: usize, step: impl Fn()) {
    let mut cycle_times = Vec::new();
    eventually("the cycles", || {
        step();
        cycle_times.push(sandbox.status()["homeostasis"]["computed_at"].take());
        cycle_times.dedup();
        cycle_times.len() > cycle_count
    });
}

/// Sends traffic until it raises an alert, and then for long enough to sever a corroborated agent.
fn send_past_alert(sandbox: &Sandbox, send_traffic: impl Fn()) {
    eventually("the alert", || {
        send_traffic();
        !find_alert(sandbox, "numbers").is_null()
    });
    repeat_for_cycles(sandbox, CYCLES_TO_SEVER, send_traffic);
}

/// Reports `call_count` calls from `other` to `pricing`.
fn ingest_quotes(sandbox: &Sandbox, token: &str, mean: f64, call_count: u32) {
    let make_line = |_| {
        let record = json!({
            "at": "2027-01-04T10:00:00Z", "source": "other", "target": "pricing",
            "input": REQUEST, "output": make_quote(mean),
        });
        format!("{record}\n")
    };
    let request = client().post(sandbox.api() + "/v1/observations").bearer_auth(token);
    assert_eq!(send(request.body(String::from_iter((0..call_count).map(make_line)))).status, 200);
}

#[track_caller]
fn assert_unrestricted(sandbox: &Sandbox) {
    let updates = sandbox.events("nerve/trust-update");
    let is_loss = |event: &&Value| event["trust_score"].as_f64() < event["previous"].as_f64();
    assert_eq!(updates.iter().find(is_loss), None);
    assert!(send(message(&sandbox.url("pricing"), REQUEST)).outcome().starts_with("The price"));
}

/// An agent that quotes around the price in each request's `x-mean-price` header.
fn start_tenant_agent() -> Mock {
    Mock::start(|seen| {
        let header = seen.headers.get("x-mean-price");
        let mean = header.map_or(100.0, |value| value.to_str().unwrap().parse().unwrap());
        let reply = Version::V1.answer("m", &make_quote(mean));
        Json(jsonrpc::success(&seen.body["id"], reply)).into_response()
    })
}

/// Makes ten calls, in turn for each pair of a caller's URL and its mean price.
fn call_as_tenants(tenants: &[(&str, u32)]) {
    for (url, mean) in tenants.iter().cycle().take(10) {
        let response = send(message(url, REQUEST).header("x-mean-price", *mean));
        assert!(response.outcome().starts_with("The price"), "{}", response.outcome());
    }
}

fn check_new_tenant(behavior: &str) {
    let agent = start_tenant_agent();
    let sandbox = configure_node(behavior, &agent, "[agents.canada]");
    let _node = sandbox.serve();
    let [usa, canada] = ["planner", "canada"].map(|name| get_caller_url(&sandbox, name));
    send_until_state(&sandbox, "healthy", || call_as_tenants(&[(&usa, 100)]));
    let send_traffic = || call_as_tenants(&[(&usa, 100), (&canada, 150)]);
    repeat_for_cycles(&sandbox, 2 * CYCLES_TO_SEVER, send_traffic);
    assert_unrestricted(&sandbox);
}

#[test]
fn one_caller_cannot_sever() {
    check_new_tenant("dynamic");
}

#[test]
fn one_caller_cannot_sever_stationary_agent() {
    check_new_tenant("stationary");
}

#[test]
fn change_for_one_caller_only_warns() {
    let agent = start_tenant_agent();
    let sandbox = configure_node("stationary", &agent, "[agents.canada]");
    let _node = sandbox.serve();
    let [usa, canada] = ["planner", "canada"].map(|name| get_caller_url(&sandbox, name));
    send_until_state(&sandbox, "healthy", || call_as_tenants(&[(&usa, 100), (&canada, 100)]));
    send_past_alert(&sandbox, || call_as_tenants(&[(&usa, 100), (&canada, 150)]));
    let alert = find_alert(&sandbox, "numbers");
    assert!(alert["summary"].as_str().unwrap().contains("only canada sees this"), "{alert}");
    assert_unrestricted(&sandbox);
}

fn check_ingest_token(behavior: &str) {
    let agent = Mock::agent(|_| make_quote(100.0));
    let sandbox = configure_node(behavior, &agent, "tokens.collector.role = 'ingest'");
    let _node = sandbox.serve();
    let (url, token) = (sandbox.url("pricing"), sandbox.run("token collector").ok());
    send_until_state(&sandbox, "healthy", || {
        (0..10).for_each(|_| drop(send(message(&url, REQUEST))))
    });
    // Ingested traffic has its own baseline, so it must first establish one to depart from.
    ingest_quotes(&sandbox, &token, 100.0, 300);
    send_past_alert(&sandbox, || ingest_quotes(&sandbox, &token, 150.0, 10));
    assert_unrestricted(&sandbox);
}

#[test]
fn ingest_token_cannot_sever() {
    check_ingest_token("dynamic");
}

#[test]
fn ingest_token_cannot_sever_stationary_agent() {
    check_ingest_token("stationary");
}

#[test]
fn refused_cascades_leave_network_stable() {
    let agent = Mock::agent(|_| "fine".into());
    let sandbox = configure_node("dynamic", &agent, "[agents.p]\n[agents.q]\n[agents.r]");
    let _node = sandbox.serve();
    let send_as = |url: &str, cascade_depth: u32, parts: Value| {
        let envelope = json!({
            "sender_trust_score": 0.5, "sender_confidence": 0.9, "channel_myelination": 0.3,
            "channel_state": "active", "homeostasis_state": "stable",
            "cascade_depth": cascade_depth, "permeability_clearance": ["task_data"],
        });
        let mut body = Version::V1.send("m1", "");
        let message_body = &mut body["params"]["message"];
        message_body["parts"] = parts;
        message_body["extensions"] = json!([URI]);
        message_body["metadata"] = json!({URI: envelope});
        let request = message(url, "").header("A2A-Extensions", URI).json(&body);
        send(request).outcome().to_owned()
    };
    let bystander_url = sandbox.url("pricing");
    let context = json!({"text": "notes", "metadata": {URI: {"context_type": "history"}}});
    let send_context = || {
        assert_eq!(send_as(&bystander_url, 0, json!([{"text": "hello"}, context])), "fine");
    };
    send_context();
    for url in ["p", "q", "r"].map(|name| get_caller_url(&sandbox, name)) {
        assert_eq!(send_as(&url, 5, json!([{"text": "hello"}])), "CASCADE_CHECKPOINT");
    }
    repeat_for_cycles(&sandbox, 9, send_context);
    let reports = sandbox.events("nerve/homeostasis-report");
    assert!(reports.iter().all(|report| report["homeostasis_state"] == "stable"), "{reports:?}");
}

#[test]
fn ingested_severance_is_advisory() {
    let agent = Mock::agent(|_| make_quote(100.0));
    let sandbox = configure_node("stationary", &agent, "");
    let _node = sandbox.serve();
    let token = sandbox.read(".nerve/token").trim().to_owned();
    send_until_state(&sandbox, "healthy", || ingest_quotes(&sandbox, &token, 100.0, 20));
    send_until_state(&sandbox, "severed", || ingest_quotes(&sandbox, &token, 150.0, 20));

    let scene =
        send(sandbox.request(Method::POST, "/v1/scene").json(&nerve::api::SceneQuery::default()));
    let enforced = [
        &sandbox.agent("pricing")["enforced"],
        &sandbox.channel("other:pricing")["enforced"],
        &sandbox.events("nerve/agent-pruned")[0]["enforced"],
        &scene.body["pages"][0]["rows"][0]["item"]["agent"]["enforced"],
        &scene.body["pages"][1]["rows"][0]["item"]["channel"]["enforced"],
    ];
    assert_eq!(enforced, [false; 5]);
    assert!(find_alert(&sandbox, "pruned")["summary"].as_str().unwrap().starts_with("would be"));
    assert!(sandbox.run("status").ok().lines().next().unwrap().contains("(advisory)"));
    assert!(send(message(&sandbox.url("pricing"), REQUEST)).outcome().starts_with("The price"));
}
