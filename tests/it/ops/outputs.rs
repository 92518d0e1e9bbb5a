//! Metrics, the event stream, logs and backups.

use super::*;

#[test]
fn a_real_prometheus_scrapes_the_node_and_no_output_holds_a_prompt() {
    let (sandbox, _agent, price) = shop("tokens.prometheus.role = 'read'");
    let _node = sandbox.serve_by(sandbox.command("serve --json"));
    call_until(&sandbox, "healthy");
    price.store(140, Ordering::SeqCst);
    call_until(&sandbox, "severed");
    let job = json!({
        "job_name": "nerve", "scrape_interval": "1s",
        "authorization": {"credentials": sandbox.run("token prometheus").ok()},
        "static_configs": [{"targets": [sandbox.api().replace("http://", "")]}],
    });
    sandbox.write("prometheus.yml", &json!({"scrape_configs": [job]}).to_string());
    let mut server = Command::new(debian("prometheus", "bin/prometheus"));
    server.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address=127.0.0.1:0",
    ]);
    server
        .current_dir(sandbox.path(""))
        .stderr(std::fs::File::create(sandbox.path("prometheus.log")).unwrap());
    let server = Process(server.spawn().unwrap());
    eventually("Prometheus", || sandbox.read("prometheus.log").contains("ready to receive"));
    let log = sandbox.read("prometheus.log");
    let address =
        log.split(r#""Listening on" address="#).nth(1).unwrap().split_whitespace().next().unwrap();
    let ask = |query: &str| {
        let got =
            send(client().get(format!("http://{address}/api/v1/query")).query(&[("query", query)]));
        got.body["data"]["result"][0]["value"][1].clone()
    };
    eventually("a scrape", || !ask("up").is_null());
    let facts = [
        "up",
        r#"nerve_agents{state="severed"}"#,
        r#"nerve_agent_trust{agent="pricing"} < bool 0.2"#,
        r#"nerve_refusals_total{code="CHANNEL_SEVERED"} > bool 0"#,
    ];
    assert_eq!(facts.map(ask), ["1"; 4]);
    drop(server);

    let lines = Vec::from_iter(
        sandbox.read("node.log").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(
        lines
            .iter()
            .any(|line| line["event"] == "nerve/agent-pruned" && line["agents"] == "pricing")
    );
    assert!(!(metrics(&sandbox) + &sandbox.run("events --json").ok()).contains(MARKER));
    assert!(!sandbox.holds(MARKER), "N-7");
}

#[test]
fn the_event_stream_resumes_after_a_crash_with_no_gap_and_no_repeat() {
    let sandbox = Sandbox::with_config("");
    let node = sandbox.serve();
    let feed = || sandbox.request(Method::GET, "/v1/events/stream");
    sandbox.run("agent rebaseline planner").ok();
    let mut live = Stream::open(feed());
    sandbox.run("agent isolate planner").ok();
    let first = live.next().unwrap();
    assert_eq!(first["action"], "isolate-agent");
    sandbox.run("agent restore planner").ok();
    drop(node);

    let _node = sandbox.serve();
    let stored = sandbox.run(&format!("events --json --after {}", first["id"])).ok();
    let stored =
        Vec::from_iter(stored.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let resumed = Stream::open(feed().header("last-event-id", first["id"].to_string()));
    assert_eq!(Vec::from_iter(resumed.take(3)), stored);
    assert_eq!(send(feed().header("last-event-id", "soon")).status, 400);
}

#[test]
fn a_backup_of_a_live_node_starts_with_its_baselines_orders_tokens_and_log() {
    let (sandbox, _agent, _) = shop("");
    sandbox.run("backup copy").fails_with("no store here");
    let node = sandbox.serve();
    call_until(&sandbox, "healthy");
    sandbox.run("probe pricing --battery basics").ok();
    sandbox.run("agent isolate pricing").ok();
    let facts = || {
        (
            sandbox.agent("pricing")["behavioral_fingerprint"].clone(),
            sandbox.run("agent token planner").ok(),
            sandbox.run("key export").ok(),
        )
    };
    let before = facts();
    sandbox.run("backup copy").ok();
    sandbox.run("backup copy").fails_with("already in use");
    drop(node);

    std::fs::remove_dir_all(sandbox.path(".nerve")).unwrap();
    std::fs::rename(sandbox.path("copy"), sandbox.path(".nerve")).unwrap();
    let _node = sandbox.serve();
    assert_eq!(facts(), before);
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "CHANNEL_SEVERED");
    sandbox.run("attestation verify pricing").ok();
}
