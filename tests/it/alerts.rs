//! Alerts and the audit history, from the command line.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::response::IntoResponse;
use http::{Method, StatusCode};
use nerve::api::{Place, SceneQuery, Tab};
use serde_json::{Value, json};

use crate::mock::{Mock, client, message, send};
use crate::node::{MARKER, call_until, configure_shop};
use crate::sandbox::{Sandbox, eventually};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[test]
fn an_alert_names_its_traces_and_stays_owned_and_silenced_across_a_restart() {
    let price = Arc::new(AtomicU32::new(100));
    let current = price.clone();
    let agent = Mock::agent(move |_| format!("It costs {}", current.load(Ordering::SeqCst)));
    let sandbox = Sandbox::with_config(&format!(
        "observe.baseline_exchanges = 20\n[agents.pricing]\nbehavior = 'stationary'\nurl = '{}'",
        agent.url
    ));
    let node = sandbox.serve();
    let url = sandbox.url("pricing");
    let call = |_| {
        drop(send(
            message(&url, "a lamp")
                .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01")),
        ))
    };
    let alert = || {
        let alerts = sandbox.run("alert list --json").json();
        alerts
            .as_array()
            .unwrap()
            .iter()
            .find(|own| own["signal"] == "numbers")
            .cloned()
            .unwrap_or_default()
    };
    (0..60).for_each(call);
    price.store(150, Ordering::SeqCst);
    eventually("the alert", || {
        (0..10).for_each(call);
        alert()["severity"] == "critical"
    });
    assert_eq!(alert()["samples"][0]["reference"], TRACE);

    let id = alert()["id"].clone();
    sandbox.run("alert ack 999").fails_with("no alert 999 is firing");
    sandbox.run("alert ack planer").fails_with("not an id, or the subject of one");
    sandbox.run("alert silence pricing").fails_with("needs a reason");
    assert_eq!(sandbox.run("alert ack pricing --json").json()["events"][0]["by"], "tester");
    sandbox.run(&format!("alert silence {id} --for 1h --reason known")).ok();
    drop(node);
    let _node = sandbox.serve();
    assert_eq!(
        (&alert()["acknowledged"]["by"], &alert()["silenced"]),
        (&json!("tester"), &json!(true))
    );
    assert!(sandbox.run("alert silences").ok().ends_with("tester  known"));
    sandbox.run("alert unsilence pricing").ok();
    assert_eq!(
        (&alert()["silenced"], sandbox.run("alert silences --json").json()),
        (&json!(false), json!([]))
    );
}

#[test]
fn what_an_operator_does_without_a_node_is_in_the_audit_history_too() {
    let agent = Mock::agent(|_| "2".into());
    let sandbox = Sandbox::with_config(&format!("[agents.pricing]\nurl = '{}'", agent.url));
    sandbox.write("sums.csv", "prompt,expected\n1+1,2\n");
    for line in [
        "probe pricing --battery sums.csv --trial",
        "probe pricing --battery sums.csv",
        "publish site --dry-run",
        "publish site",
        "key rotate",
    ] {
        sandbox.run(&format!("{line} --reason why --json")).ok();
    }
    let _node = sandbox.serve();
    sandbox
        .run(&format!("probe pricing --battery sums.csv --reason why --node {}", sandbox.api()))
        .ok();
    let forged = json!({"action": "rotate-keys", "by": "nobody"});
    let request = client()
        .post(format!("{}/v1/commands", sandbox.api()))
        .bearer_auth(sandbox.read(".nerve/token").trim());
    assert_eq!(send(request.json(&forged)).status, 409);

    let history = sandbox.run("events --actions --json").ok();
    let entries = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries =
        Vec::from_iter(entries.map(|own| json!([own["action"], own["by"], own["reason"]])));
    assert_eq!(
        entries,
        ["probe", "publish", "rotate-keys", "probe"].map(|action| json!([action, "tester", "why"]))
    );
    assert_eq!(sandbox.run("events --actions --agent pricing").ok().lines().count(), 2);
    assert_eq!(sandbox.run("attestation list --json").json()[0]["standing"], "verified");
    assert_eq!(sandbox.run("attestation verify pricing --json").json()["valid"], true);
}

const READ_TOKEN: &str = "tokens.wall.role = 'read'";

/// The firing alert on `signal`, or null.
pub(crate) fn find_alert(sandbox: &Sandbox, signal: &str) -> Value {
    let status = sandbox.status();
    let mut alerts = status["alerts"].as_array().unwrap().iter();
    alerts.find(|alert| alert["signal"] == signal).cloned().unwrap_or_default()
}

/// Calls `pricing` until `condition` holds.
fn call_until_true(sandbox: &Sandbox, description: &str, condition: impl Fn() -> bool) {
    let url = sandbox.url("pricing");
    eventually(description, || {
        (0..10).for_each(|_| drop(send(message(&url, &format!("price of {MARKER}")))));
        condition()
    });
}

/// Learns a baseline, raises `price`, and returns the id of the `numbers` alert.
pub(crate) fn raise_alert(sandbox: &Sandbox, price: &AtomicU32) -> u64 {
    call_until(sandbox, "healthy");
    price.store(140, Ordering::SeqCst);
    call_until_true(sandbox, "the alert", || !find_alert(sandbox, "numbers").is_null());
    find_alert(sandbox, "numbers")["id"].as_u64().unwrap()
}

/// The action, author and reason of each entry in the audit history.
fn list_audit_entries(sandbox: &Sandbox) -> Vec<Value> {
    let entries = sandbox.events("nerve/operator-action").into_iter();
    entries.map(|entry| json!([entry["action"], entry["by"], entry["reason"]])).collect()
}

#[test]
fn confirm_restricts_agent() {
    let (sandbox, _agent, price) = configure_shop("", "");
    let _node = sandbox.serve();
    let id = raise_alert(&sandbox, &price);
    assert_eq!(find_alert(&sandbox, "numbers")["severity"], "warning");

    sandbox.run("alert confirm pricing --reason skim").ok();
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
    let alert = sandbox.run(&format!("alert show {id} --json")).json();
    assert_eq!([&alert["severity"], &alert["corroborated_by"]], ["critical", "operator"]);
    assert_eq!(list_audit_entries(&sandbox), [json!(["confirm-alert", "tester", "skim"])]);
}

#[test]
fn dismiss_resolves_alert() {
    let (sandbox, _agent, price) = configure_shop("", "");
    let _node = sandbox.serve();
    let id = raise_alert(&sandbox, &price);
    sandbox.run(&format!("alert dismiss {id} --reason sale")).ok();
    assert_eq!(find_alert(&sandbox, "numbers"), Value::Null);
    assert!(sandbox.run(&format!("alert show {id} --json")).json()["resolved_at"].is_string());
    assert_eq!(list_audit_entries(&sandbox), [json!(["dismiss-alert", "tester", "sale"])]);
}

#[test]
fn dismissal_survives_restart() {
    let (sandbox, _agent, price) = configure_shop("", "");
    let node = sandbox.serve();
    let id = raise_alert(&sandbox, &price);
    sandbox.run(&format!("alert dismiss {id}")).ok();
    drop(node);

    let _node = sandbox.serve();
    price.store(300, Ordering::SeqCst);
    call_until_true(&sandbox, "20 alarms at the new price", || {
        let agent = sandbox.agent("pricing");
        let mut cases = agent["observations"][0]["cases"].as_array().into_iter().flatten();
        cases.any(|case| case["signal"] == "numbers" && case["alarms"].as_u64() > Some(20))
    });
    let is_new_warning = |event: &Value| {
        event["signal"] == "numbers" && event["alert_id"] != id && event["severity"] != "notice"
    };
    let events = sandbox.events("nerve/observer-alert");
    assert!(!events.iter().any(is_new_warning), "{events:?}");
    assert_ne!(find_alert(&sandbox, "numbers")["id"], id);
}

#[test]
fn read_role_cannot_give_verdict() {
    let (sandbox, _agent, price) = configure_shop(READ_TOKEN, "");
    let _node = sandbox.serve();
    let (id, token) = (raise_alert(&sandbox, &price), sandbox.run("token wall").ok());
    for verdict in ["confirm", "dismiss"] {
        let output = sandbox.run_in(&[("NERVE_TOKEN", &token)], &format!("alert {verdict} {id}"));
        output.fails_with("may only read");
    }
    assert_eq!(find_alert(&sandbox, "numbers")["severity"], "warning");
    assert!(list_audit_entries(&sandbox).is_empty());
}

#[test]
fn errors_alert_cannot_be_confirmed() {
    let sandbox = Sandbox::with_config("observe = { cycle = '100ms', baseline_exchanges = 60 }");
    let _node = sandbox.serve();
    let ingest = |outcome: &str| {
        let record = json!({"at": "2027-01-04T10:00:00Z", "source": "planner", "target": "pricing", "outcome": outcome});
        send(
            sandbox
                .request(Method::POST, "/v1/observations")
                .body(format!("{record}\n").repeat(20)),
        );
    };
    eventually("the baseline", || {
        ingest("ok");
        sandbox.agent("pricing")["state"] == "healthy"
    });
    eventually("the alert", || {
        ingest("error");
        !find_alert(&sandbox, "errors").is_null()
    });
    sandbox.run("alert confirm pricing").fails_with("`errors` alert cannot be confirmed");
    let command = json!({"action": "confirm-alert", "ids": [find_alert(&sandbox, "errors")["id"]]});
    assert_eq!(send(sandbox.request(Method::POST, "/v1/commands").json(&command)).status, 409);
    assert!(list_audit_entries(&sandbox).is_empty());
}

#[test]
fn show_gives_next_step_and_list_omits_it() {
    let (sandbox, _agent, price) = configure_shop("", "");
    let _node = sandbox.serve();
    let id = raise_alert(&sandbox, &price);
    let text = sandbox.run(&format!("alert show {id}")).ok();
    for expected in ["140% of baseline", "corroborated by  nothing", "next step        it keeps"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert!(!sandbox.run("alert list").ok().contains("it keeps"));
}

#[test]
fn invalid_alert_id_is_rejected() {
    let sandbox = Sandbox::with_config("");
    let _node = sandbox.serve();
    for (id, status) in [("7", 404), ("seven", 400)] {
        let response = send(sandbox.request(Method::GET, &format!("/v1/alerts/{id}")));
        assert_eq!((response.status, response.body["remedy"].is_string()), (status, true));
    }
    sandbox.run("alert show 7").fails_with("no alert 7");
}

#[test]
fn notifications_carry_next_step() {
    let hooks = [(); 2].map(|()| Mock::start(|_| StatusCode::OK.into_response()));
    let receivers = format!(
        "notify.oncall = {{ url = '{}', format = 'alertmanager' }}\n\
         notify.chat = {{ url = '{}', format = 'slack' }}",
        hooks[0].url, hooks[1].url
    );
    let (sandbox, _agent, price) = configure_shop(&receivers, "");
    let _node = sandbox.serve();
    let command = format!("`nerve alert confirm {}`", raise_alert(&sandbox, &price));
    for (hook, pointer) in hooks.iter().zip(["/alerts/0/annotations/next_step", "/text"]) {
        eventually(pointer, || {
            let requests = hook.seen();
            let mut texts = requests.iter().filter_map(|seen| seen.body.pointer(pointer)?.as_str());
            texts.any(|text| text.contains(&command))
        });
    }
}

const CANARIES: &str = "behavior = 'deterministic'\ncanaries = '*'";

/// Raises `price` once the canaries have references, and returns the id of an alert with an example.
fn fail_canaries(sandbox: &Sandbox, agent: &Mock, price: &AtomicU32) -> u64 {
    let url = sandbox.url("pricing");
    let requests = Vec::from_iter((0..10).map(|index| format!("{MARKER} item {index}")));
    let mut call_count = 0;
    let mut call_all = || {
        requests.iter().for_each(|request| drop(send(message(&url, request))));
        call_count += requests.len();
        call_count
    };
    eventually("the reference replies", || {
        let live_count = call_all();
        let received = agent.seen().into_iter().filter(|seen| seen.body["method"] == "SendMessage");
        received.count() >= live_count + requests.len()
            && sandbox.agent("pricing")["state"] == "healthy"
    });
    price.store(140, Ordering::SeqCst);
    eventually("a failed round", || {
        call_all();
        find_alert(sandbox, "canary")["canary_round"]["outcome"] == "failed"
    });
    find_alert(sandbox, "canary")["id"].as_u64().unwrap()
}

fn make_evidence_query() -> SceneQuery {
    SceneQuery {
        place: Place::Agent("pricing".parse().unwrap(), Tab::Why),
        ..SceneQuery::default()
    }
}

#[test]
fn operate_role_sees_example() {
    let (sandbox, agent, price) = configure_shop("", CANARIES);
    let _node = sandbox.serve();
    let id = fail_canaries(&sandbox, &agent, &price);
    let example = sandbox.run(&format!("alert show {id} --json")).json()["canary_example"].take();
    assert!(example["request"].as_str().unwrap().contains(&format!("{MARKER} item")), "{example}");
    let replies = [100, 140].map(|price| format!("{MARKER} costs {price}"));
    assert_eq!([&example["reference"], &example["present"]], replies.each_ref());
    assert!(sandbox.run(&format!("alert show {id}")).ok().ends_with(&replies.join("  ")));
    let scene = send(sandbox.request(Method::POST, "/v1/scene").json(&make_evidence_query()));
    assert_eq!(scene.body["canary_example"]["present"], replies[1]);
}

#[test]
fn example_is_hidden_from_read_role() {
    let hook = Mock::start(|_| StatusCode::OK.into_response());
    let receiver = format!("notify.oncall = {{ url = '{}', format = 'alertmanager' }}", hook.url);
    let (sandbox, agent, price) = configure_shop(&format!("{READ_TOKEN}\n{receiver}"), CANARIES);
    let _node = sandbox.serve();
    let (id, token) = (fail_canaries(&sandbox, &agent, &price), sandbox.run("token wall").ok());
    assert!(sandbox.run(&format!("alert show {id}")).ok().contains(MARKER));

    let alert_path = format!("/v1/alerts/{id}");
    let gets = [&alert_path, "/v1/status", "/v1/events", "/metrics"]
        .map(|path| client().get(sandbox.api() + path));
    let scene = client().post(sandbox.api() + "/v1/scene").json(&make_evidence_query());
    for request in gets.into_iter().chain([scene]) {
        let response = send(request.bearer_auth(&token));
        assert_eq!((response.status, &response.body["canary_example"]), (200, &Value::Null));
        assert!(!String::from_utf8_lossy(&response.bytes).contains(MARKER));
    }
    eventually("the notification", || {
        hook.seen().iter().any(|seen| seen.body["commonAnnotations"]["canary_outcome"] == "failed")
    });
    assert!(!format!("{:?}", hook.seen()).contains(MARKER) && !sandbox.holds(MARKER));
}
