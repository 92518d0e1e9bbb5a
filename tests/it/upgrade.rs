//! A store that a released version wrote opens whole.

use std::fs::File;

use serde_json::json;

use crate::live_numbers::{MAX_CHANCE_MATCHES, count_salaries};
use crate::sandbox::{Sandbox, eventually, files, fixture};

const CONFIG: &str = "prober.id = 'example.com/prober'
observe = { baseline_exchanges = 20, cycle = '1s' }
[agents.pricing]
url = 'http://127.0.0.1:9'";

pub(crate) fn restore(sandbox: &Sandbox, schema: u32) -> rusqlite::Connection {
    let dump = File::open(fixture(&format!("stores/{schema}.sql.gz"))).unwrap();
    std::fs::create_dir(sandbox.path(".nerve")).unwrap();
    let db = rusqlite::Connection::open(sandbox.path(".nerve/nerve.db")).unwrap();
    let sql = std::io::read_to_string(flate2::read::GzDecoder::new(dump)).unwrap();
    db.execute_batch(&sql).unwrap();
    db
}

#[test]
fn a_store_of_schema_1_keeps_its_state_baselines_events_runs_and_log() {
    let sandbox = Sandbox::with_config(CONFIG);
    let db = restore(&sandbox, 1);
    let log = || {
        let sql = "SELECT group_concat(hex(leaf) || signatures) FROM log";
        db.query_one(sql, [], |row| row.get::<_, String>(0)).unwrap()
    };
    let logged = log();

    let run = sandbox.run("runs show pricing --json").json();
    assert_eq!(run["counts"], json!({"passed": 1, "failed": 1, "errors": 0}));
    assert_eq!((&run["verdict"], &run["distinct_tasks"]), (&json!("pass"), &json!(2)));
    assert_eq!(
        (&run["started_at"], &run["answers"][1]["text"]),
        (&json!("2027-01-05T22:25:19Z"), &json!("3"))
    );

    let _node = sandbox.serve();
    let pricing = sandbox.agent("pricing");
    assert_eq!(pricing["state"], "severed");
    assert_eq!(
        pricing["behavioral_fingerprint"],
        sandbox.events("nerve/baseline-learned")[0]["behavioral_fingerprint"]
    );
    sandbox.run("agent restore pricing").ok();
    let line = json!({"at": "2027-01-06T00:00:00Z", "source": "planner", "target": "pricing", "operation": "other"});
    sandbox.write("one.jsonl", &line.to_string());
    sandbox.run("ingest one.jsonl").ok();
    // Only an observer that has its baseline can find an operation new.
    eventually("the new operation", || !sandbox.events("nerve/new-operation").is_empty());
    assert_eq!(sandbox.run("status --json").json()["surfaces"][0]["regions"]["sums"]["passed"], 1);
    assert_eq!(log(), logged);
}

#[test]
fn a_store_of_schema_2_keeps_its_alerts_holds_and_identity_and_can_be_published() {
    let sandbox = Sandbox::with_config(CONFIG);
    restore(&sandbox, 2);
    let [statement, log] = [1, 2].map(|byte| vec![byte; 32]);
    let keys = json!({"prober": "example.com/prober", "statement_key": statement, "log_key": log});
    sandbox.write(".nerve/prober.key", &keys.to_string());
    sandbox.run("publish site").ok();
    sandbox.run("verify site --require tasks --at 2027-01-06T21:00:00Z").ok();

    let _node = sandbox.serve();
    assert_eq!(sandbox.run("alert list --json").json()[0]["signal"], "numbers");
    assert_eq!(sandbox.channel("planner:pricing")["state"], "quarantined");
    assert_eq!(sandbox.events("nerve/operator-action")[0]["reason"], "review");
}

#[test]
fn a_store_of_schema_3_has_its_history_found_and_its_alert_can_be_owned() {
    let sandbox = Sandbox::with_config(CONFIG);
    restore(&sandbox, 3);
    let store = nerve::node::Home::new(sandbox.path(".nerve")).store().unwrap();
    let (all, pricing) = (store.events(Some(0), 999).unwrap(), "pricing".parse().unwrap());
    let fresh = nerve::store::Store::in_memory().unwrap();
    fresh.add_events(&Vec::from_iter(all.into_iter().map(|(_, event)| event))).unwrap();
    for (agent, count) in [(None, 14), (Some(&pricing), 19)] {
        let history = store.history(agent, 999).unwrap();
        assert_eq!((history.len(), history), (count, fresh.history(agent, 999).unwrap()));
    }

    let _node = sandbox.serve();
    assert_eq!(sandbox.agent("pricing")["trust_score"], 0.25);
    sandbox.run("alert ack 1").ok();
}

#[test]
fn a_store_of_schema_4_keeps_its_owned_alert_and_retention_spares_its_audit_history() {
    let sandbox = Sandbox::with_config(&format!("{CONFIG}\n[retention]\nevents = 1"));
    restore(&sandbox, 4);
    let store = nerve::node::Home::new(sandbox.path(".nerve")).store().unwrap();
    assert_eq!(store.events(Some(0), 999).unwrap().len(), 18);
    let _node = sandbox.serve();
    let alert = &sandbox.run("alert list --json").json()[0];
    assert_eq!(
        (&alert["signal"], &alert["acknowledged"]["by"]),
        (&json!("numbers"), &json!("operator"))
    );
    assert_eq!(sandbox.channel("planner:pricing")["state"], "quarantined");
    eventually("the trimming", || sandbox.events("nerve/baseline-learned").is_empty());
    assert_eq!(sandbox.events("nerve/operator-action").len(), 3);
}

/// The secret that `stores/5.sql.gz` was written with. It keys the word hashes in the baselines.
const SCHEMA_5_SECRET: &str = "5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a";

fn restore_schema_5() -> (Sandbox, rusqlite::Connection) {
    let agent_tables = ["calculator", "hr", "inventory", "pricing", "shipping", "writer"]
        .map(|name| format!("agents.{name}.url = 'http://127.0.0.1:9'\n"))
        .concat();
    let sandbox = Sandbox::with_config(&format!(
        "observe = {{ baseline_exchanges = 100, cycle = '1s' }}\n{agent_tables}"
    ));
    let db = restore(&sandbox, 5);
    sandbox.write(".nerve/secret", SCHEMA_5_SECRET);
    (sandbox, db)
}

fn ingest_replies(sandbox: &Sandbox, source: &str, target: &str, output: &str, reply_count: usize) {
    let record = json!({
        "at": nerve::support::clock::now(), "source": source, "target": target,
        "operation": "quote", "input": "quote a lamp", "output": output, "latency_ms": 20,
    });
    sandbox.write("replies.jsonl", &format!("{record}\n").repeat(reply_count));
    sandbox.run("ingest replies.jsonl").ok();
}

/// Adds one reply to the 60 in the baseline of `hr`, and expects the count to continue.
fn assert_learning_continues(sandbox: &Sandbox) {
    ingest_replies(sandbox, "reporter", "hr", "Her salary is 50000 dollars.", 1);
    eventually("the 61st reply", || sandbox.agent("hr")["learning"]["seen"] == 61);
}

fn count_salaries_on_disk(sandbox: &Sandbox) -> usize {
    let paths = files(&sandbox.path(".nerve"));
    count_salaries(&Vec::from_iter(paths.iter().flat_map(|path| std::fs::read(path).unwrap())))
}

#[test]
fn schema_5_baseline_detects_price_rise() {
    let (sandbox, _) = restore_schema_5();
    let _node = sandbox.serve();
    let learned_count = sandbox.events("nerve/baseline-learned").len();
    ingest_replies(&sandbox, "reporter", "rates", "The price of the lamp is 140.00 dollars.", 60);
    eventually("the alert", || {
        let alerts = sandbox.events("nerve/observer-alert");
        alerts.iter().any(|alert| alert["signal"] == "numbers" && alert["agents"][0] == "rates")
    });
    assert_eq!(sandbox.events("nerve/baseline-learned").len(), learned_count);
}

#[test]
fn schema_5_learning_continues() {
    let (sandbox, _) = restore_schema_5();
    let _node = sandbox.serve();
    assert_learning_continues(&sandbox);
}

#[test]
fn schema_5_plaintext_is_erased() {
    let (sandbox, db) = restore_schema_5();
    // Leaves plaintext in free pages and in the WAL, as a node that was killed does.
    db.execute_batch(
        "PRAGMA secure_delete = OFF;
        CREATE TABLE copy AS SELECT * FROM baselines; DROP TABLE copy;
        PRAGMA journal_mode = WAL; REPLACE INTO baselines SELECT * FROM baselines WHERE agent = 'hr';",
    )
    .unwrap();
    assert_eq!(count_salaries_on_disk(&sandbox), 60);
    let _node = sandbox.serve();
    assert!(count_salaries_on_disk(&sandbox) <= MAX_CHANCE_MATCHES);
}

#[test]
fn interrupted_erasure_is_repeated() {
    let (sandbox, db) = restore_schema_5();
    db.execute_batch("CREATE TABLE copy AS SELECT * FROM baselines").unwrap();
    drop(sandbox.serve());
    // The state after a crash between encryption and erasure.
    db.execute_batch(
        "PRAGMA secure_delete = OFF; DROP TABLE copy; INSERT INTO pending_baseline_migration VALUES (1)",
    )
    .unwrap();
    assert_eq!(count_salaries_on_disk(&sandbox), 60);
    let _node = sandbox.serve();
    assert!(count_salaries_on_disk(&sandbox) <= MAX_CHANCE_MATCHES);
    assert_learning_continues(&sandbox);
}

#[test]
fn missing_secret_stops_node() {
    let (sandbox, _) = restore_schema_5();
    drop(sandbox.serve());
    std::fs::remove_file(sandbox.path(".nerve/secret")).unwrap();
    sandbox.run("serve").fails_with("secret: this file is missing");
    assert!(!sandbox.path(".nerve/secret").exists());
}

#[test]
fn different_secret_loses_no_baseline() {
    let (sandbox, _) = restore_schema_5();
    drop(sandbox.serve());
    sandbox.write(".nerve/secret", &"00".repeat(32));
    sandbox.run("serve").fails_with("the `secret` file has changed");
    sandbox.write(".nerve/secret", SCHEMA_5_SECRET);
    let _node = sandbox.serve();
    assert_learning_continues(&sandbox);
}
