//! Probing and attesting. A second verifier, in Python, checks what is signed.

mod batteries;
mod credentials;
mod log;
mod reports;
mod runner;
mod schedule;
mod surfaces;
mod targets;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use nerve::attest::Statement;
use nerve::network::Digest;
use nerve::node::{Home, Keyring};
use serde_json::{Value, json};

use crate::mock::{Mock, client, message, send};
use crate::sandbox::{Process, Sandbox, eventually, files, fixture, run_peer, start_peer};

/// Eight tasks whose answer is their own prompt.
pub(crate) fn with_echo_battery(sandbox: Sandbox) -> Sandbox {
    let tasks = (0..8).map(|task| {
        format!("[[regions.tasks]]\nprompt = 'task {task}'\nexpected = 'task {task}'\n")
    });
    sandbox.write(
        "echo.toml",
        &format!("name = 'echo'\n[[regions]]\nid = 'echo'\n{}", tasks.collect::<String>()),
    );
    sandbox
}

fn refusal(response: impl IntoResponse) -> Result<String, Box<Response>> {
    Err(Box::new(response.into_response()))
}

/// The exit codes of nerve's verifier and of the Python one.
fn verdicts(sandbox: &Sandbox, document: &Path) -> [i32; 2] {
    sandbox.write("jwks.json", &sandbox.run("key export").ok());
    let (document, keys) = (document.to_str().unwrap(), sandbox.path("jwks.json"));
    let python = [document, "--jwks", keys.to_str().unwrap(), "--require-log", "--at", "now"];
    [
        sandbox.run_with("verify --keys jwks.json", &[document]).code,
        run_peer("verify-attestation", &python).code,
    ]
}

/// Every statement in the log, once both verifiers have accepted it.
fn verified_log(sandbox: &Sandbox) -> Vec<Statement> {
    let home = Home::new(sandbox.path(".nerve"));
    let keyring = Keyring::new(&home, &nerve::node::Config::default().prober);
    let (store, identity) = (home.store().unwrap(), keyring.identity().unwrap());
    let checkpoint = identity.checkpoint(store.head(identity.prober()).unwrap());
    let mut digests = Vec::new();
    store.leaves(&checkpoint, &mut |leaf| digests.push(Digest::of(leaf))).unwrap();
    let documents = store.documents(&checkpoint, &digests).unwrap().into_iter();
    let verify = |document: nerve::attest::Document| {
        sandbox.write("entry.json", &serde_json::to_string(&document).unwrap());
        assert_eq!(verdicts(sandbox, &sandbox.path("entry.json")), [0, 0], "{document:?}");
        document.statement.read().unwrap()
    };
    documents.map(verify).collect()
}

fn types(log: &[Statement]) -> Vec<String> {
    log.iter()
        .map(|statement| {
            json!(statement)["type"].as_str().unwrap().split('/').nth(1).unwrap().into()
        })
        .collect()
}

fn coverage(report: &Value) -> Vec<(&str, bool)> {
    let results = report["results"].as_array().unwrap();
    results
        .iter()
        .map(|result| (result["region_id"].as_str().unwrap(), result["covered"] == true))
        .collect()
}

/// The prompts that a chat endpoint got, in order.
fn asked(chat: &Mock) -> Vec<String> {
    let prompt =
        |seen: &crate::mock::Seen| Some(seen.body["messages"][0]["content"].as_str()?.into());
    chat.seen().iter().filter_map(prompt).collect()
}

/// Two handles on one flag, which starts true.
fn switch() -> [Arc<AtomicBool>; 2] {
    let flag = Arc::new(AtomicBool::new(true));
    [flag.clone(), flag]
}
