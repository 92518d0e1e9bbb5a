//! Canaries through the binary: recording, sending, and what their rounds decide.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use nerve::network::Record;
use nerve::node::Home;
use nerve::protocol::a2a::Version;
use nerve::protocol::{card, jsonrpc, mcp};
use serde_json::{Value, json};

use crate::mock::{Mock, Seen, client, message, send};
use crate::sandbox::{Process, Sandbox, eventually};

const OBSERVE: &str = "observe = { cycle = '300ms', baseline_exchanges = 40 }";
const DETERMINISTIC: &str = "behavior = 'deterministic'\ncanaries = ['*']";
const ITEMS: [&str; 4] = ["armchair", "bookcase", "candlestick", "doormat"];
const CALLER_TOKEN: &str = "token-of-caller";
const NERVE_TOKEN: &str = "token-of-nerve";

/// An MCP server on stdio that quotes the number in the file `price`.
const STDIO_SERVER: &str = r#"while read -r line; do
    id=${line#*\"id\":}; id=${id%%[!0-9]*}; read -r price <price
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25"}' ;;
    *tools/list*) result='{"tools":[{"name":"quote"}]}' ;;
    *tools/call*) result='{"content":[{"type":"text","text":"It costs '$price' EUR."}]}' ;;
    *) continue ;;
    esac
    echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
    case $line in *tools/call*) echo "$line" >>"$1" ;; esac
done"#;

/// How an agent fails for nerve's own requests. It always answers its caller.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    RejectConnection,
    FailCalls,
    /// Replies are sent once the fault is cleared.
    HangCalls,
}

#[derive(Clone, Copy)]
struct AgentState {
    price: u32,
    fault: Option<Fault>,
}

/// A mock that serves A2A at `/` and MCP at `/mcp`.
struct PricingAgent {
    mock: Mock,
    state: Arc<Mutex<AgentState>>,
}

impl PricingAgent {
    fn start() -> Self {
        let state = Arc::new(Mutex::new(AgentState { price: 100, fault: None }));
        let shared = state.clone();
        let mock = Mock::start(move |seen| {
            let response = build_response(seen, *shared.lock().unwrap());
            match is_canary_call(seen) {
                true => response.map(|body| delay_body(body, shared.clone())),
                false => response,
            }
        });
        Self { mock, state }
    }

    fn set_price(&self, price: u32) {
        self.state.lock().unwrap().price = price;
    }

    fn set_fault(&self, fault: Option<Fault>) {
        self.state.lock().unwrap().fault = fault;
    }

    fn list_canary_calls(&self) -> Vec<Seen> {
        self.mock.seen().into_iter().filter(is_canary_call).collect()
    }
}

fn is_from_caller(seen: &Seen) -> bool {
    seen.headers.contains_key("x-live-request")
}

fn is_canary_call(seen: &Seen) -> bool {
    !is_from_caller(seen) && get_item(seen).is_some()
}

/// Withholds `body` while the fault is `HangCalls`.
fn delay_body(body: Body, state: Arc<Mutex<AgentState>>) -> Body {
    Body::from_stream(futures_util::stream::once(async move {
        while state.lock().unwrap().fault == Some(Fault::HangCalls) {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        axum::body::to_bytes(body, usize::MAX).await
    }))
}

fn get_item(seen: &Seen) -> Option<&str> {
    let params = &seen.body["params"];
    params["message"]["parts"][0]["text"].as_str().or(params["arguments"]["item"].as_str())
}

fn build_response(seen: &Seen, AgentState { price, fault }: AgentState) -> Response {
    let id = &seen.body["id"];
    let result = match (fault.filter(|_| !is_from_caller(seen)), get_item(seen)) {
        (Some(Fault::RejectConnection), _) => return StatusCode::UNAUTHORIZED.into_response(),
        (Some(Fault::FailCalls), Some(item)) => {
            return Json(jsonrpc::error(id, -32603, &format!("no {item}"))).into_response();
        }
        (_, Some(item)) => {
            let text = format!("One {item} costs {price} doubloons.");
            match seen.uri.as_str() {
                "/mcp" => json!({"content": [{"type": "text", "text": text}]}),
                _ => Version::V1.answer("m", &text),
            }
        }
        _ if seen.uri == card::WELL_KNOWN => {
            let url = format!("http://{}/", seen.headers["host"].to_str().unwrap());
            return Json(card::build(Version::V1, "pricing", "quotes", &url)).into_response();
        }
        _ => match seen.body["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": mcp::HANDSHAKE_VERSION}),
            Some("tools/list") => json!({"tools": [{"name": "quote"}, {"name": "order"}]}),
            _ => return Json(jsonrpc::error(id, -32601, "Method not found")).into_response(),
        },
    };
    Json(jsonrpc::success(id, result)).into_response()
}

fn build_tool_call(tool: &str, item: &str) -> Value {
    jsonrpc::request(1, "tools/call", json!({"name": tool, "arguments": {"item": item}}))
}

fn send_live_request(request: reqwest::RequestBuilder) {
    send(request.header("x-live-request", "true").bearer_auth(CALLER_TOKEN));
}

fn list_alerts(sandbox: &Sandbox, agent: &str) -> Vec<Value> {
    let alerts = sandbox.status()["alerts"].as_array().unwrap().clone();
    alerts.into_iter().filter(|alert| alert["agent_id"] == agent).collect()
}

pub(crate) fn has_corroborated_alert(sandbox: &Sandbox, agent: &str, evidence: &str) -> bool {
    let alerts = sandbox.events("nerve/observer-alert");
    alerts.iter().any(|alert| alert["agents"][0] == agent && alert["corroborated_by"] == evidence)
}

fn get_state(sandbox: &Sandbox, agent: &str) -> Value {
    let status = sandbox.status();
    let mut agents = status["agents"].as_array().unwrap().iter();
    agents.find(|row| row["agent_id"] == agent).unwrap()["state"].clone()
}

/// A node in front of the agent `pricing`.
struct Fixture {
    agent: PricingAgent,
    node: Option<Process>,
    sandbox: Sandbox,
    url: String,
    /// The MCP tools that the caller uses. Empty for A2A.
    tools: &'static [&'static str],
}

impl Fixture {
    /// `config` continues the table `[agents.pricing]`.
    fn start(tools: &'static [&'static str], config: &str) -> Self {
        let agent = PricingAgent::start();
        let path = if tools.is_empty() { "" } else { "/mcp" };
        let sandbox = Sandbox::with_config(&format!(
            "{OBSERVE}\n[agents.pricing]\nurl = '{}{path}'\n{config}",
            agent.mock.url
        ));
        let mut fixture = Self { agent, node: None, sandbox, url: String::new(), tools };
        fixture.start_node();
        fixture
    }

    fn start_node(&mut self) {
        let mut command = self.sandbox.command("serve");
        command.env("PRICING_TOKEN", NERVE_TOKEN);
        self.node = Some(self.sandbox.serve_by(command));
        self.url = self.sandbox.url("pricing");
    }

    fn stop_node(&mut self) {
        assert_eq!(self.node.take().unwrap().terminate(), Some(0));
    }

    #[track_caller]
    fn send_traffic_until(&self, description: &str, mut condition: impl FnMut() -> bool) {
        eventually(description, || {
            for item in ITEMS {
                if self.tools.is_empty() {
                    send_live_request(message(&self.url, item));
                }
                for tool in self.tools {
                    send_live_request(client().post(&self.url).json(&build_tool_call(tool, item)));
                }
            }
            condition()
        });
    }

    #[track_caller]
    fn wait_for_state(&self, expected: &str) {
        self.send_traffic_until(expected, || get_state(&self.sandbox, "pricing") == expected);
    }

    /// Waits for the baseline, and for the reference call of every item.
    fn learn_references(&self) {
        self.send_traffic_until("references", || {
            self.agent.list_canary_calls().len() >= ITEMS.len()
        });
        self.wait_for_state("healthy");
    }

    /// Null until the change of price has an alert.
    fn get_price_alert(&self) -> Value {
        let mut alerts = list_alerts(&self.sandbox, "pricing").into_iter();
        alerts.find(|alert| alert["signal"] == "numbers").unwrap_or_default()
    }

    #[track_caller]
    fn wait_for_next_step(&self, expected: &str) {
        self.send_traffic_until(expected, || {
            self.get_price_alert()["next_step"].as_str().is_some_and(|step| step.contains(expected))
        });
    }

    #[track_caller]
    fn assert_change_is_severed(&self) {
        self.agent.set_price(140);
        self.wait_for_state("severed");
        assert!(has_corroborated_alert(&self.sandbox, "pricing", "canaries"));
    }

    #[track_caller]
    fn assert_trust_is_kept(&self, agent: &str) {
        let updates = self.sandbox.events("nerve/trust-update");
        let loss = updates.iter().find(|update| {
            update["agent_id"] == agent
                && update["trust_score"].as_f64() < update["previous"].as_f64()
        });
        assert_eq!(loss, None);
    }

    fn has_stored_canaries(&self) -> bool {
        let records = Home::new(self.sandbox.path(".nerve")).store().unwrap().records().unwrap();
        records.iter().any(|record| matches!(record, Record::Canaries(..)))
    }
}

#[test]
fn changed_a2a_agent_is_severed() {
    let fixture = Fixture::start(&[], DETERMINISTIC);
    fixture.learn_references();
    fixture.assert_change_is_severed();
}

#[test]
fn changed_mcp_server_is_severed() {
    let fixture = Fixture::start(&["quote"], DETERMINISTIC);
    fixture.learn_references();
    fixture.assert_change_is_severed();
}

#[test]
fn changed_wrapped_server_is_severed() {
    let sandbox = Sandbox::with_config(&format!(
        "{OBSERVE}\n[agents.pricing]\ncommand = ['sh', 'server.sh', 'canary.log']\n{DETERMINISTIC}"
    ));
    for (name, text) in [("server.sh", STDIO_SERVER), ("price", "100\n"), ("canary.log", "")] {
        sandbox.write(name, text);
    }
    let _node = sandbox.serve();
    let mut command = sandbox.command("wrap pricing --caller planner -- sh server.sh live.log");
    let mut wrap = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut input = wrap.0.stdin.take().unwrap();
    let mut replies = BufReader::new(wrap.0.stdout.take().unwrap()).lines();
    let mut call_tool = |item| {
        writeln!(input, "{}", build_tool_call("quote", item)).unwrap();
        replies.next().unwrap().unwrap()
    };
    eventually("references", || {
        ITEMS.into_iter().for_each(|item| drop(call_tool(item)));
        let calls = sandbox.read("canary.log");
        ITEMS.iter().all(|item| calls.contains(item)) && get_state(&sandbox, "pricing") == "healthy"
    });
    sandbox.write("price", "140\n");
    eventually("the refusal", || ITEMS.map(&mut call_tool)[0].contains("CHANNEL_SEVERED"));
    assert!(has_corroborated_alert(&sandbox, "pricing", "canaries"));
}

#[test]
fn canaries_are_opt_in() {
    let mut fixture = Fixture::start(&[], "behavior = 'deterministic'");
    fixture.wait_for_state("healthy");
    fixture.agent.set_price(140);
    fixture.wait_for_next_step("set `canaries`");
    fixture.stop_node();
    assert!(fixture.agent.mock.seen().iter().all(is_from_caller));
    assert!(!fixture.has_stored_canaries());
}

#[test]
fn unlisted_operation_is_never_sent() {
    let config = "behavior = 'deterministic'\ncanaries = ['quote']";
    let fixture = Fixture::start(&["order", "quote"], config);
    fixture.learn_references();
    fixture.assert_change_is_severed();
    for call in fixture.agent.list_canary_calls() {
        let expected = build_tool_call("quote", get_item(&call).unwrap());
        assert_eq!(call.body["params"], expected["params"]);
    }
}

#[test]
fn calls_use_nerve_credentials() {
    let config = format!("{DETERMINISTIC}\nauth.bearer_env = 'PRICING_TOKEN'");
    let fixture = Fixture::start(&[], &config);
    fixture.learn_references();
    for seen in fixture.agent.mock.seen() {
        let expected = if is_from_caller(&seen) { CALLER_TOKEN } else { NERVE_TOKEN };
        assert_eq!(seen.headers["authorization"], format!("Bearer {expected}"));
    }
}

#[test]
fn stored_text_is_encrypted() {
    let mut fixture = Fixture::start(&[], DETERMINISTIC);
    fixture.learn_references();
    fixture.assert_change_is_severed();
    fixture.stop_node();
    assert!(fixture.has_stored_canaries());
    for text in ITEMS.into_iter().chain(["doubloons", CALLER_TOKEN]) {
        assert!(!fixture.sandbox.holds(text), "{text}");
    }
}

#[test]
fn canaries_survive_restart() {
    let mut fixture = Fixture::start(&[], DETERMINISTIC);
    // A scheduled round shows that the references are stored and that recording has ended.
    fixture.send_traffic_until("a round", || fixture.agent.list_canary_calls().len() > ITEMS.len());
    fixture.stop_node();
    fixture.agent.set_price(140);
    fixture.start_node();
    fixture.assert_change_is_severed();
}

#[test]
fn daily_calls_caps_rounds() {
    let fixture = Fixture::start(&[], &format!("{DETERMINISTIC}\n[prober]\ndaily_calls = 7"));
    fixture.learn_references();
    fixture.agent.set_price(140);
    fixture.wait_for_next_step("4 calls, and the daily cap leaves 3 (raise `daily_calls`");
    assert_eq!(fixture.agent.list_canary_calls().len(), ITEMS.len());
    fixture.assert_trust_is_kept("pricing");
}

#[test]
fn canary_calls_reduce_probe_budget() {
    let mut fixture = Fixture::start(&[], &format!("{DETERMINISTIC}\n[prober]\ndaily_calls = 7"));
    fixture.learn_references();
    fixture.stop_node();
    let config = fixture.sandbox.read("nerve.toml");
    fixture
        .sandbox
        .write("nerve.toml", &config.replace("[prober]", "battery = 'basics'\n[prober]"));
    fixture.start_node();
    eventually("the blocked probe", || {
        fixture.sandbox.run("alert list").ok().contains("the daily cap leaves 3")
    });
}

#[test]
fn connection_failure_is_no_evidence() {
    let fixture = Fixture::start(&[], DETERMINISTIC);
    fixture.learn_references();
    fixture.agent.set_fault(Some(Fault::RejectConnection));
    fixture.agent.set_price(140);
    fixture.wait_for_next_step("canaries cannot run");
    assert_eq!(fixture.get_price_alert()["canary_round"], Value::Null);
    fixture.assert_trust_is_kept("pricing");
}

#[test]
fn rounds_resume_after_outage() {
    let fixture = Fixture::start(&[], DETERMINISTIC);
    fixture.learn_references();
    fixture.agent.set_fault(Some(Fault::RejectConnection));
    fixture.agent.set_price(140);
    fixture.wait_for_next_step("canaries cannot run");
    fixture.agent.set_fault(None);
    fixture.assert_change_is_severed();
}

#[test]
fn failed_calls_are_no_evidence() {
    let fixture = Fixture::start(&[], DETERMINISTIC);
    fixture.learn_references();
    fixture.agent.set_fault(Some(Fault::FailCalls));
    fixture.agent.set_price(140);
    fixture.wait_for_next_step("all 4 calls of the last batch failed");
    let rounds = fixture.sandbox.events("nerve/canary-round");
    assert_eq!(rounds.last().unwrap()["outcome"], "unavailable");
    fixture.assert_trust_is_kept("pricing");
    assert!(!ITEMS.iter().any(|item| fixture.sandbox.holds(item)), "an error quotes a request");
}

#[test]
fn shutdown_cancels_batch() {
    let mut fixture = Fixture::start(&[], &format!("{DETERMINISTIC}\n[prober]\ntimeout = '1h'"));
    fixture.agent.set_fault(Some(Fault::HangCalls));
    fixture.send_traffic_until("a call", || !fixture.agent.list_canary_calls().is_empty());
    let node = fixture.node.as_mut().unwrap();
    node.signal("TERM");
    eventually("the exit", || node.0.try_wait().unwrap().is_some());
    assert!(node.0.wait().unwrap().success());
}

#[test]
fn rebaseline_discards_batch_in_flight() {
    let fixture = Fixture::start(&[], &format!("{DETERMINISTIC}\n[prober]\nconcurrency = 4"));
    fixture.learn_references();
    fixture.agent.set_fault(Some(Fault::HangCalls));
    fixture.agent.set_price(140);
    fixture.send_traffic_until("a round", || {
        fixture.agent.list_canary_calls().len() >= 2 * ITEMS.len()
    });
    let list_rounds = || fixture.sandbox.events("nerve/canary-round");
    let round_count = list_rounds().len();
    fixture.sandbox.run("agent rebaseline pricing").ok();
    fixture.agent.set_price(200);
    fixture.agent.set_fault(None);
    // As references, the delayed replies would make the next round fail.
    fixture.send_traffic_until("the next round", || list_rounds().len() > round_count);
    assert_eq!(list_rounds()[round_count]["outcome"], "passed");
}

#[test]
fn passed_round_drops_alert_to_notice() {
    let fixture = Fixture::start(&[], "canaries = ['*']");
    fixture.learn_references();
    fixture.agent.set_price(140);
    fixture.send_traffic_until("a passed round", || {
        fixture.get_price_alert()["canary_round"]["outcome"] == "passed"
    });
    assert_eq!(fixture.get_price_alert()["severity"], "notice");
    let alerts = fixture.sandbox.events("nerve/observer-alert");
    assert!(
        alerts.iter().any(|alert| alert["signal"] == "numbers" && alert["severity"] == "warning")
    );
    fixture.assert_trust_is_kept("pricing");
}

/// `pricing` and the returned agent, `mirror`, are dynamic and on one route.
fn start_replicas() -> (Fixture, PricingAgent) {
    let mirror = PricingAgent::start();
    let config = format!(
        "canaries = ['*']\n[agents.mirror]\nurl = '{}'\ncanaries = ['*']\n\
         [routes.quotes]\nagents = ['pricing', 'mirror']",
        mirror.mock.url
    );
    let fixture = Fixture::start(&[], &config);
    fixture.learn_references();
    eventually("the references of mirror", || mirror.list_canary_calls().len() >= ITEMS.len());
    (fixture, mirror)
}

#[test]
fn diverging_replica_is_severed() {
    let (fixture, _mirror) = start_replicas();
    fixture.agent.set_price(140);
    fixture.wait_for_state("severed");
    assert!(has_corroborated_alert(&fixture.sandbox, "pricing", "replica"));
    fixture.assert_trust_is_kept("mirror");
    let reply = send(message(&fixture.sandbox.url("mirror"), ITEMS[0]));
    assert_eq!(reply.outcome(), "One armchair costs 100 doubloons.");
}

#[test]
fn blocked_replica_starts_no_rounds_on_peer() {
    let (fixture, mirror) = start_replicas();
    fixture.agent.set_fault(Some(Fault::RejectConnection));
    fixture.agent.set_price(140);
    let count_attempts = || {
        let requests = fixture.agent.mock.seen();
        requests.iter().filter(|seen| seen.uri == card::WELL_KNOWN).count()
    };
    fixture.wait_for_next_step("canaries cannot run");
    let attempt_count = count_attempts();
    eventually("a retry", || count_attempts() > attempt_count);
    assert_eq!(mirror.list_canary_calls().len(), ITEMS.len());
}

/// Returns the config that `nerve init` writes for the agent `peer` at `url`.
fn generate_config(url: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("init peer={url}")).ok();
    sandbox.read("nerve.toml")
}

/// Returns the value of the commented `canaries` key, which must not be in force.
fn parse_suggested_canaries(config: &str) -> Value {
    let parse = |text: &str| toml::from_str::<Value>(text).unwrap()["agents"]["peer"].clone();
    assert_eq!(parse(config).as_object().unwrap().len(), 2, "{config}");
    parse(&config.replace("# canaries =", "canaries ="))["canaries"].clone()
}

fn suggest_mcp_canaries(tools: Value) -> Value {
    let server = Mock::start(move |seen| {
        let result = json!({"protocolVersion": mcp::HANDSHAKE_VERSION, "tools": tools});
        Json(jsonrpc::success(&seen.body["id"], result)).into_response()
    });
    parse_suggested_canaries(&generate_config(&format!("{}/mcp", server.url)))
}

#[test]
fn init_suggests_wildcard_for_a2a() {
    let config = generate_config(&Mock::agent(str::to_owned).url);
    assert_eq!(parse_suggested_canaries(&config), json!(["*"]));
    assert!(config.contains("safe to repeat"));
}

#[test]
fn init_suggests_read_only_tools() {
    let tools = json!([
        {"name": "quote", "annotations": {"readOnlyHint": true}},
        {"name": "order", "annotations": {"readOnlyHint": false}},
        {"name": "refund"},
    ]);
    assert_eq!(suggest_mcp_canaries(tools), json!(["quote"]));
}

#[test]
fn init_quotes_tool_names() {
    let names = ["a\"]\\", "*", "b\nmode = 'enforce'", "c\r", "d\u{7f}"];
    let tools = names.map(|name| json!({"name": name, "annotations": {"readOnlyHint": true}}));
    assert_eq!(suggest_mcp_canaries(json!(tools)), json!([names[0]]));
}
