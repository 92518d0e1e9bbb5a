use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::detect::Sketcher;
use crate::network::Timestamp;

/// `id` and `parent` are one hex digit, and a parent of 0 is none.
fn span(service: &str, [id, parent, kind]: [u8; 3], name: &str, attributes: Value) -> Value {
    let pairs = attributes.as_object().unwrap().iter();
    let pairs = pairs.map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
    let span = json!({
        "traceId": "AB".repeat(16), "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"),
        "name": name, "kind": kind, "attributes": Vec::from_iter(pairs),
        "startTimeUnixNano": "1000000", "endTimeUnixNano": (20 - u64::from(id)) * 1_000_000,
    });
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    json!({"resource": resource, "scopeSpans": [{"spans": [span]}]})
}

fn agent(name: &str) -> Value {
    json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name})
}

fn tool(name: &str) -> Value {
    json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.result": "12"})
}

/// An agent that calls a model, an MCP server through a tool, and another agent over A2A.
fn run() -> Vec<Value> {
    let (mcp, a2a) =
        (json!({"mcp.method.name": "tools/call"}), json!({"a2a.method.name": "SendMessage"}));
    vec![
        span("shop", [1, 0, 1], "", agent("buyer")),
        span(
            "shop",
            [2, 1, 3],
            "",
            json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m1"}),
        ),
        span("shop", [3, 1, 1], "", tool("get_price")),
        span("shop", [4, 3, 3], "MCP send tools/call quote", mcp.clone()),
        span("shop", [5, 4, 3], "POST", json!({})),
        span("prices", [6, 5, 2], "tools/call quote", mcp),
        span("shop", [7, 1, 1], "", tool("ask_peer")),
        span("shop", [8, 7, 3], "", a2a.clone()),
        span("far", [9, 8, 2], "", a2a),
        span(
            "far",
            [10, 9, 1],
            "",
            json!({"openinference.span.kind": "AGENT", "agent.name": "seller"}),
        ),
        span(
            "far",
            [11, 10, 1],
            "",
            json!({"openinference.span.kind": "TOOL", "tool.name": "stock"}),
        ),
    ]
}

const GRAPH: [&str; 5] = [
    "buyer:m1 internal",
    "buyer:prices mcp_tool",
    "buyer:seller a2a_task",
    "seller:stock internal",
    "shop:buyer internal",
];

/// The exports come a tenth of a second apart.
fn exchanges(exports: &[&[Value]]) -> Vec<Value> {
    let (mut traces, sketcher, mut found) =
        (Traces::default(), Sketcher::new(&[0; 16]), Vec::new());
    for (step, groups) in (0..).zip(exports) {
        let export = json!({"resourceSpans": groups}).to_string();
        let now = Timestamp::default() + Duration::from_millis(100) * step;
        found.extend(traces.advance(
            now,
            decode(export.as_bytes(), Encoding::Json).unwrap(),
            &sketcher,
        ));
    }
    found.extend(traces.finish(&sketcher));
    found.iter().map(|own| json!(own.sketch)).collect()
}

fn graph(exports: &[&[Value]]) -> Vec<String> {
    let edge = |own: &Value| format!("{} {}", own["channel"], own["kind"]).replace('"', "");
    let mut edges = Vec::from_iter(exchanges(exports).iter().map(edge));
    edges.sort();
    edges
}

#[test]
fn the_spans_of_one_call_become_one_exchange_with_the_content_of_any() {
    assert_eq!(graph(&[&run()]), GRAPH);
    let all = exchanges(&[&run()]);
    let on = |channel| all.iter().find(|own| own["channel"] == channel).unwrap();
    assert_eq!(on("buyer:prices")["operation"], "quote");
    assert_eq!(on("buyer:prices")["sample"]["answer"]["length"], 2);
    assert_eq!(on("buyer:m1")["sample"]["answer"], json!(null));
    assert_eq!(on("shop:buyer")["sample"]["tools"], json!(["ask_peer", "get_price"]));
}

#[test]
fn an_export_that_is_sent_twice_counts_once() {
    assert_eq!(graph(&[&run(), &run()]), GRAPH);
}

#[test]
fn a_server_alone_is_called_by_nobody_known() {
    assert_eq!(graph(&[&run()[5..6]]), ["anonymous:prices mcp_tool"]);
}

#[test]
fn only_the_latest_turn_of_a_history_is_the_request() {
    let turn = |role, text| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    let history =
        json!([turn("user", "a long first turn"), turn("assistant", "yes"), turn("user", "more")]);
    let mut attributes = agent("a");
    attributes["gen_ai.input.messages"] = history.to_string().into();
    assert_eq!(
        exchanges(&[&[span("s", [1, 0, 1], "", attributes)]])[0]["sample"]["ask"]["length"],
        4
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(8), ..ProptestConfig::default() })]

    /// The root ends last, and the others may come in any order and in any batches.
    #[test]
    fn the_graph_does_not_depend_on_how_spans_are_exported(
        rest in Just(run()[1..].to_vec()).prop_shuffle(),
        size in 1..6_usize,
    ) {
        let root = run();
        prop_assert_eq!(graph(&Vec::from_iter(rest.chunks(size).chain([&root[..1]]))), GRAPH);
    }

    #[test]
    fn parents_that_form_rings_give_at_most_an_exchange_a_span(parents in prop::collection::vec(0..9_u8, 8)) {
        let spans = Vec::from_iter((1..).zip(parents).map(|(id, parent)| span("s", [id, parent, 1], "", tool("t"))));
        prop_assert!(exchanges(&[&spans]).len() <= 8);
    }
}
