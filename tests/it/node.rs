//! The node as a whole: detection through the gateway, restarts and privacy.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::mock::{Mock, message, send};
use crate::sandbox::{NERVE, Process, Sandbox, eventually};

pub(crate) const MARKER: &str = "zebracrossing";

/// An agent whose price the test sets. It is `stationary`, so a change alone costs it trust.
pub(crate) fn shop(settings: &str) -> (Sandbox, Mock, Arc<AtomicU32>) {
    configure_shop(settings, "behavior = 'stationary'")
}

/// `agent_settings` go in the table `[agents.pricing]`.
pub(crate) fn configure_shop(
    settings: &str,
    agent_settings: &str,
) -> (Sandbox, Mock, Arc<AtomicU32>) {
    let price = Arc::new(AtomicU32::new(100));
    let current = price.clone();
    let agent = Mock::agent(move |_| format!("{MARKER} costs {}", current.load(Ordering::SeqCst)));
    let observe = "observe.cycle = '100ms'\nobserve.baseline_exchanges = 60";
    (
        Sandbox::with_config(&format!(
            "{settings}\n{observe}\n[agents.pricing]\n{agent_settings}\nurl = '{}'",
            agent.url
        )),
        agent,
        price,
    )
}

/// Returns the outcome of one more call.
pub(crate) fn call_until(sandbox: &Sandbox, state: &str) -> String {
    let url = sandbox.url("pricing");
    let call = || send(message(&url, &format!("price of {MARKER}"))).outcome().to_owned();
    eventually(state, || {
        (0..10).for_each(|_| drop(call()));
        sandbox.agent("pricing")["state"] == state
    });
    call()
}

#[test]
fn drift_that_starts_while_the_node_is_down_is_caught_and_severance_outlasts_a_crash() {
    let (sandbox, agent, price) = shop("");
    let node = sandbox.serve();
    assert_eq!(sandbox.agent("pricing")["behavioral_fingerprint"], json!(null));
    call_until(&sandbox, "healthy");
    let fingerprint = sandbox.agent("pricing")["behavioral_fingerprint"].clone();
    drop(node);

    price.store(140, Ordering::SeqCst);
    let node = sandbox.serve();
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
    let alerts = sandbox.events("nerve/observer-alert");
    let evidence = &alerts.iter().rfind(|alert| alert["signal"] == "numbers").unwrap()["evidence"];
    assert_eq!(
        [&evidence["baseline"], &evidence["now"]].map(|value| value.as_f64().unwrap().round()),
        [100.0, 140.0]
    );
    let states: Vec<_> =
        sandbox.events("nerve/pruning-notice").iter().map(|event| event["state"].clone()).collect();
    assert_eq!(states, ["attenuated", "severed"]);
    drop(node);

    let (node, calls) = (sandbox.serve(), agent.seen().len());
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "CHANNEL_SEVERED");
    assert_eq!(agent.seen().len(), calls);
    assert_eq!(sandbox.agent("pricing")["behavioral_fingerprint"], fingerprint);

    sandbox.run("agent restore pricing --rebaseline").ok();
    drop(node);
    let node = sandbox.serve();
    assert_eq!(call_until(&sandbox, "healthy"), format!("{MARKER} costs 140"));
    let renewed = sandbox.agent("pricing");
    assert!(renewed["behavioral_fingerprint"] != fingerprint && renewed["rebaseline_count"] == 1);
    assert_eq!(node.terminate(), Some(0));
    assert!(!sandbox.holds(MARKER), "N-7");
}

#[test]
fn shadow_mode_reports_a_severance_and_lets_traffic_through() {
    let (sandbox, _agent, price) = shop("mode = 'shadow'");
    let _node = sandbox.serve();
    call_until(&sandbox, "healthy");
    price.store(140, Ordering::SeqCst);
    assert_eq!(call_until(&sandbox, "severed"), format!("{MARKER} costs 140"));
    assert_eq!(sandbox.agent("pricing")["enforced"], false);
}

#[test]
fn taking_an_isolated_agent_out_of_the_config_and_back_does_not_free_it() {
    let (sandbox, _agent, _) = shop("");
    let (config, node) = (sandbox.read("nerve.toml"), sandbox.serve());
    sandbox.run("agent isolate pricing").ok();
    drop(node);
    sandbox.write("nerve.toml", &config.replace("agents.pricing", "agents.other"));
    let node = sandbox.serve();
    sandbox.run("agent show pricing").fails_with("no agent named `pricing`");
    assert_eq!(node.terminate(), Some(0));
    sandbox.write("nerve.toml", &config);
    let _node = sandbox.serve();
    assert_eq!(sandbox.agent("pricing")["state"], "severed");
}

#[test]
fn a_node_under_nohup_outlives_its_terminal() {
    let (sandbox, mut nohup) = (Sandbox::with_config(""), Command::new("nohup"));
    nohup
        .args([NERVE, "serve", "--home", ".nerve"])
        .current_dir(sandbox.path(""))
        .stdout(Stdio::null());
    let node = sandbox.serve_by(nohup);
    node.signal("HUP");
    sandbox.run("agent isolate planner").ok();
    assert_eq!(node.terminate(), Some(0));
}

#[test]
fn a_headless_demo_cleans_up_when_its_reader_leaves() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("demo --headless --json --agents 3 --scenario price-drift");
    command.env("TMPDIR", sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut demo = Process(command.spawn().unwrap());
    let mut events = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(
        events
            .find(|event| event.contains(r#""signal":"numbers""#))
            .unwrap()
            .contains("pricing-eu")
    );
    drop(events);
    assert!(demo.0.wait().unwrap().success());
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn an_order_that_cannot_be_saved_binds_all_the_same_and_is_saved_later() {
    let (sandbox, _agent, _) = shop("");
    let node = sandbox.serve();
    let store = rusqlite::Connection::open(sandbox.path(".nerve/nerve.db")).unwrap();
    let fault =
        "CREATE TRIGGER fault BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END";
    store.execute_batch(fault).unwrap();
    sandbox.run("agent isolate pricing").fails_with("in force, but not saved");
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "CHANNEL_SEVERED");

    store.execute_batch("DROP TRIGGER fault").unwrap();
    eventually("the save", || sandbox.run("status --json").json()["unsaved"].is_null());
    drop(node);
    let _node = sandbox.serve();
    assert_eq!(sandbox.agent("pricing")["state"], "severed");
    assert_eq!(sandbox.events("nerve/operator-action").len(), 1);
}

#[test]
fn secrets_are_readable_by_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::with_config("");
    let _node = sandbox.serve();
    sandbox.run("key export").ok();
    for name in ["", "token", "secret", "prober.key"] {
        let mode = sandbox.path(".nerve").join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[test]
fn an_operators_text_stays_text() {
    let sandbox = Sandbox::with_config("");
    let _node = sandbox.serve();
    let reason = "\x1b[2J\u{9b}1m\u{202e}";
    let mut printed = sandbox.run_with("agent isolate planner --reason", &[reason]).ok();
    for command in ["status", "status --json", "events", "events --json", "agent show planner"] {
        printed += &sandbox.run(command).ok();
    }
    assert!(!(printed + &sandbox.read("node.log")).contains(['\x1b', '\u{9b}', '\u{202e}']));
    assert_eq!(sandbox.events("nerve/operator-action")[0]["reason"], reason);
}
