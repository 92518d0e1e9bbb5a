//! Watching through OpenTelemetry alone.

use std::io::Write;

use super::*;

fn watcher() -> (Sandbox, Process) {
    let config =
        "observe = { cycle = '200ms', baseline_exchanges = 60 }\ntokens.collector.role = 'ingest'";
    let sandbox = Sandbox::with_config(config);
    let node = sandbox.serve();
    (sandbox, node)
}

/// Runs the app on the real exporter, and waits for the node to have seen all of it.
fn export(sandbox: &Sandbox, runs: u64, options: &str, compression: &str) {
    let seen = || sandbox.channel("buyer:prices")["exchanges"].as_u64().unwrap_or(0);
    let (before, token) = (seen(), sandbox.run("token collector").ok());
    let mut app = Command::new(fixture("peers/run"));
    app.args(["otel-app", &runs.to_string(), "--item", MARKER]).args(options.split_whitespace());
    app.env("OTEL_EXPORTER_OTLP_ENDPOINT", sandbox.api())
        .env("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer%20{token}"))
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
        .env("no_proxy", "127.0.0.1");
    Ran::of(&mut app).ok();
    eventually("the spans", || seen() == before + runs);
}

fn alerts(sandbox: &Sandbox, signal: &str) -> Vec<Value> {
    let all = sandbox.events("nerve/observer-alert").into_iter();
    all.filter(|own| own["signal"] == signal).map(|own| own["agents"][0].clone()).collect()
}

#[test]
fn the_real_exporter_builds_the_graph_and_a_drifting_tool_is_flagged() {
    let (sandbox, node) = watcher();
    export(&sandbox, 150, "", "gzip");
    let status = sandbox.status();
    let edge = |own: &Value| {
        json!([own["channel_id"], own["channel_type"], own["exchanges"], own["advisory"]])
    };
    assert_eq!(
        Value::from_iter(status["channels"].as_array().unwrap().iter().map(edge)),
        json!([
            ["buyer:prices", "mcp_tool", 150, true],
            ["buyer:stock", "internal", 150, true],
            ["shop:buyer", "internal", 150, true]
        ])
    );
    assert!(alerts(&sandbox, "numbers").is_empty());
    export(&sandbox, 100, "--price 140", "none");
    assert_eq!(alerts(&sandbox, "numbers")[0], "prices");
    assert!(!metrics(&sandbox).contains(MARKER));
    assert_eq!(node.terminate(), Some(0));
    assert!(!sandbox.holds(MARKER), "N-7");
}

#[test]
fn without_content_a_tool_that_begins_to_fail_is_still_flagged() {
    let (sandbox, _node) = watcher();
    export(&sandbox, 150, "--no-content", "none");
    export(&sandbox, 100, "--no-content --failing 0.5", "none");
    assert_eq!(alerts(&sandbox, "errors")[0], "prices");
}

#[test]
fn a_captured_trace_gives_the_same_graph_in_every_form_of_file_and_through_the_api() {
    let graph = ["anonymous:buyer", "buyer:jagged-a2a1", "buyer:quote", "buyer:test"];
    let [binary, text] = ["pb", "json"]
        .map(|end| std::fs::read(fixture(&format!("vectors/otlp-traces.{end}"))).unwrap());
    let parsed: Value = serde_json::from_slice(&text).unwrap();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zipped.write_all(&binary).unwrap();
    let forms = [
        [&(binary.len() as u32).to_be_bytes()[..], &binary].concat(),
        binary,
        zipped.finish().unwrap(),
        format!("\u{feff}{parsed}\r\n\r\n{parsed}\r\n").into(),
        format!("\n{parsed:#}").replace('\n', "\r\n").into(),
    ];
    let (sandbox, node) = watcher();
    for form in forms {
        std::fs::write(sandbox.path("spans"), form).unwrap();
        let ran = sandbox.run("replay spans --json");
        assert!(ran.stderr.contains("Replayed 5 exchanges; skipped 0"), "{ran:?}");
        let channel = |line| {
            serde_json::from_str::<Value>(line).unwrap()["channel_id"].as_str().map(String::from)
        };
        assert_eq!(Vec::from_iter(ran.stdout.lines().filter_map(channel)), graph);
        sandbox.run("ingest spans").ok();
    }
    // What is still held when the node stops is judged as it stands.
    assert_eq!(node.terminate(), Some(0));
    let _node = sandbox.serve();
    assert_eq!(graph.map(|id| sandbox.channel(id)["exchanges"].clone()), [1, 1, 1, 2]);
}

#[test]
fn a_bad_export_is_refused_with_the_status_that_its_sender_expects() {
    let (sandbox, _node) = watcher();
    let post = |kind: &str, encoding: &str, body: Vec<u8>| {
        let request = sandbox.request(Method::POST, "/v1/traces");
        send(request.header("content-type", kind).header("content-encoding", encoding).body(body))
    };
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&vec![b' '; (32 << 20) + 1]).unwrap();
    let statuses = [
        post("application/json", "identity", b"{}".into()),
        post("application/json", "identity", b"[".repeat(100_000)),
        post("application/x-protobuf", "identity", b"\x0a\xff".into()),
        post("application/x-protobuf", "gzip", b"plain".into()),
        post("application/json", "gzip", zipped.finish().unwrap()),
        post("application/grpc", "identity", Vec::new()),
        post("application/json", "br", Vec::new()),
    ];
    assert_eq!(statuses.map(|got| got.status), [200, 400, 400, 400, 413, 415, 415]);
}
