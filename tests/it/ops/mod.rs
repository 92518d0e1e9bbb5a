//! The node in an operations stack, and under faults.

mod access;
mod faults;
mod limits;
mod mcp;
mod notify;
mod outputs;
mod reload;
mod spans;

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::IntoResponse;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::mock::{Got, Mock, RUNTIME, Stream, client, message, send};
use crate::node::{MARKER, call_until, shop};
use crate::sandbox::{NERVE, Process, Ran, Sandbox, debian, eventually, fixture};

fn metrics(sandbox: &Sandbox) -> String {
    String::from_utf8(send(sandbox.request(Method::GET, "/metrics")).bytes.into()).unwrap()
}

/// One exchange for each caller, agent and operation.
fn observe<S: AsRef<str>>(sandbox: &Sandbox, calls: impl IntoIterator<Item = [S; 3]>) -> Got {
    let line = |call: [S; 3]| {
        let [source, target, operation] = call.each_ref().map(AsRef::as_ref);
        let at = "2027-01-04T10:00:00Z";
        json!({"at": at, "source": source, "target": target, "operation": operation, "output": "12"}).to_string() + "\n"
    };
    send(
        sandbox
            .request(Method::POST, "/v1/observations")
            .body(String::from_iter(calls.into_iter().map(line))),
    )
}

/// Changes the config, and waits until the node has taken or refused it.
fn reload(sandbox: &Sandbox, node: &Process, change: impl FnOnce(String) -> String) {
    let verdicts = || {
        let log = sandbox.read("node.log");
        log.matches("has been reloaded").count() + log.matches("config stays: ").count()
    };
    let before = verdicts();
    sandbox.write("nerve.toml", &change(sandbox.read("nerve.toml")));
    node.signal("HUP");
    eventually("the reload", || verdicts() > before);
}
