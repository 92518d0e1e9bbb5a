//! `nerve wrap`, line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use nerve::api::REPORTS;
use nerve::protocol::{jsonrpc, labels};
use nerve::support::Cipher;
use serde_json::{Value, json};

use crate::mock::{client, send};
use crate::sandbox::{Process, Sandbox, eventually};

/// Answers each line but those that say "hang", and keeps them all in `heard`.
const SERVER: &str = r#"while read -r line; do echo "$line" >>heard; case $line in *hang*) ;;
    *) echo '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"42"}]}}' ;; esac; done"#;

struct Wrapped(Process, BufReader<ChildStdout>);

impl Wrapped {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command("wrap files --caller planner -- sh -c");
        command.arg(SERVER).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = Process(command.spawn().unwrap());
        let output = BufReader::new(process.0.stdout.take().unwrap());
        Self(process, output)
    }

    fn say(&mut self, line: impl std::fmt::Display) {
        writeln!(self.0.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// The tool's text, or the code of the refusal.
    fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        let answer: Value = serde_json::from_str(&line).unwrap();
        let refusal = answer.pointer("/error/data/reason");
        refusal.unwrap_or(&answer["result"]["content"][0]["text"]).clone()
    }

    fn call(&mut self, params: Value) -> Value {
        self.say(jsonrpc::request(1, "tools/call", params));
        self.hear()
    }
}

#[test]
fn a_wrapped_server_is_watched_ruled_and_cut_off_even_while_the_node_is_away() {
    let sandbox = Sandbox::with_config("gateway.max_body_bytes = 4096\nchannels.refractory_ms = 0");
    let (node, ask) = (sandbox.serve(), || json!({"name": "ask"}));
    let mut server = Wrapped::start(&sandbox);
    assert_eq!(server.call(ask()), "42");
    let doubtful = json!({"name": "ask", "_meta": labels::wrap(json!({"sender_confidence": 0.1}))});
    assert_eq!(server.call(doubtful), "LOW_CONFIDENCE");
    assert_eq!(server.call(json!({"name": "x".repeat(9999)})), "BODY_TOO_LARGE");
    server.say(r#"{"id":1,"method":"tools/call","params":NaN}"#);
    assert_eq!(server.hear(), "UNREADABLE_MESSAGE");
    eventually("the reports", || {
        sandbox.channel("planner:files")["refused"]["LOW_CONFIDENCE"] == 1
    });
    assert_eq!(sandbox.channel("planner:files")["exchanges"], 1);

    server.say(jsonrpc::request(1, "tools/call", json!({"name": "hang"})));
    eventually("the call to arrive", || sandbox.read("heard").contains("hang"));
    sandbox.run("agent isolate files").ok();
    assert_eq!(server.hear(), "CHANNEL_SEVERED");
    drop(node);
    assert_eq!(server.call(ask()), "CHANNEL_SEVERED");
    assert_eq!(Wrapped::start(&sandbox).call(ask()), "CHANNEL_SEVERED");
    assert_eq!(sandbox.read("heard").lines().count(), 2);

    let _node = sandbox.serve();
    sandbox.run("agent restore files").ok();
    eventually("the new policy", || server.call(ask()) == "42");
}

#[test]
fn it_ends_as_its_server_does_and_keeps_the_nodes_token_from_it() {
    let sandbox = Sandbox::with_config("");
    let mut command = sandbox.command("wrap files -- sh -c");
    command
        .arg("test -z \"$NERVE_TOKEN\" && exit 7")
        .env("NERVE_TOKEN", "secret")
        .stdin(Stdio::piped());
    let mut process = Process(command.stderr(Stdio::null()).spawn().unwrap());
    let _open = process.0.stdin.take();
    assert_eq!(process.0.wait().unwrap().code(), Some(7));
    sandbox.run("wrap files -- no-such-program").fails_with("cannot start `no-such-program`");
    sandbox.run("wrap files --caller planer -- true").fails_with("no agent named `planer`");
}

#[test]
fn ingest_token_cannot_post_reports() {
    let sandbox = Sandbox::with_config("tokens.collector.role = 'ingest'");
    let _node = sandbox.serve();
    let token = sandbox.run("token collector").ok();
    let reports = json!({"reports": [], "dropped": 7}).to_string().into_bytes();
    let foreign_envelope = Cipher::new(&[0; 32]).encrypt(REPORTS.as_bytes(), &reports);
    for body in [reports, foreign_envelope] {
        let request = client().post(sandbox.api() + REPORTS).bearer_auth(&token);
        let response = send(request.header("content-type", "application/json").body(body));
        assert_eq!(response.status, 400);
        assert!(response.body["cause"].as_str().unwrap().contains("this network's secret"));
    }
    assert_eq!(sandbox.status()["dropped_observations"], 0);
}
