//! The official git and memory MCP servers under `nerve wrap`, while their data grows.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};

use fastrand::Rng;
use nerve::protocol::{jsonrpc, mcp};
use serde_json::{Value, json};

use crate::sandbox::{Process, Ran, Sandbox, eventually, fixture};

const CALL_COUNT: usize = 2000;
const WORDS: [&str; 8] =
    ["parser", "cache", "router", "session", "template", "logging", "schema", "client"];

struct WrappedServer {
    process: Process,
    output: BufReader<ChildStdout>,
}

impl WrappedServer {
    /// Declares the server with `canaries` in enforce mode, and returns it with its node.
    fn start(sandbox: &Sandbox, command: &[&str], canaries: &[&str]) -> (Self, Process) {
        let declaration = format!("command = {}\ncanaries = {}", json!(command), json!(canaries));
        let config = sandbox.read("nerve.toml") + "[agents.server]\n" + &declaration;
        sandbox.write("nerve.toml", &config);
        let node = sandbox.serve();
        let mut wrap = sandbox.command("wrap server --caller planner --");
        wrap.args(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = Process(wrap.spawn().unwrap());
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let mut server = Self { process, output };
        server.send_request(&mcp::initialize());
        server.write_line(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        (server, node)
    }

    fn write_line(&self, message: &Value) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    #[track_caller]
    fn send_request(&mut self, request: &Value) {
        self.write_line(request);
        let mut lines =
            (&mut self.output).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        let response: Value = lines.find(|message: &Value| message.get("id").is_some()).unwrap();
        assert!(
            response["result"].is_object() && response["result"]["isError"] != true,
            "{response}"
        );
    }

    #[track_caller]
    fn call_tool(&mut self, name: &str, arguments: &Value) {
        self.send_request(&jsonrpc::request(
            1,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        ));
    }
}

fn create_sandbox() -> Sandbox {
    Sandbox::with_config("mode = 'enforce'\nobserve.cycle = '200ms'\nchannels.refractory_ms = 0")
}

#[track_caller]
fn assert_trust_is_kept(sandbox: &Sandbox) {
    eventually("every report", || sandbox.channel("planner:server")["exchanges"] == CALL_COUNT);
    eventually("a canary round", || !sandbox.events("nerve/canary-round").is_empty());
    let updates = sandbox.events("nerve/trust-update");
    let is_loss = |event: &&Value| event["trust_score"].as_f64() < event["previous"].as_f64();
    assert_eq!(updates.iter().find(is_loss), None);
    let rounds = sandbox.events("nerve/canary-round");
    assert_eq!(rounds.iter().find(|round| round["outcome"] == "failed"), None);
    assert!(!sandbox.events("nerve/observer-alert").is_empty(), "the data did not move");
}

fn run_git(repository: &Path, arguments: &[&str]) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    Ran::of(Command::new("git").current_dir(repository).args(identity).args(arguments)).ok();
}

#[test]
fn git_server_keeps_trust() {
    let (sandbox, mut rng) = (create_sandbox(), Rng::with_seed(1));
    let repository = sandbox.path("repository");
    std::fs::create_dir(&repository).unwrap();
    run_git(&repository, &["init", "-q"]);
    let launcher = fixture("peers/run");
    let command = [launcher.to_str().unwrap(), "git-server"];
    let (mut server, _node) = WrappedServer::start(
        &sandbox,
        &command,
        &["git_log", "git_status", "git_show", "git_diff_unstaged"],
    );
    for index in 0..CALL_COUNT {
        let word = WORDS[rng.usize(..WORDS.len())];
        if index % 10 == 0 {
            let text = format!("def load_{word}():\n    return {index}\n").repeat(1 + index / 100);
            std::fs::write(repository.join(format!("{word}_{}.py", index / 200)), text).unwrap();
        }
        if index % 30 == 0 {
            run_git(&repository, &["add", "-A"]);
            run_git(
                &repository,
                &["commit", "-qm", &format!("Rework the {word}{}", " again".repeat(index / 400))],
            );
        }
        let (tool, mut arguments) = match rng.u8(..4) {
            0 => ("git_log", json!({"max_count": rng.u8(1..12)})),
            1 => ("git_show", json!({"revision": "HEAD"})),
            2 => ("git_diff_unstaged", json!({})),
            _ => ("git_status", json!({})),
        };
        arguments["repo_path"] = json!(repository);
        server.call_tool(tool, &arguments);
    }
    assert_trust_is_kept(&sandbox);
}

#[test]
fn memory_server_keeps_trust() {
    let (sandbox, mut rng) = (create_sandbox(), Rng::with_seed(1));
    let launcher = fixture("peers/memory-server");
    let storage = format!("MEMORY_FILE_PATH={}", sandbox.path("graph.jsonl").display());
    let command = ["env", &storage, launcher.to_str().unwrap()];
    let (mut server, _node) =
        WrappedServer::start(&sandbox, &command, &["read_graph", "search_nodes", "open_nodes"]);
    let mut names = Vec::new();
    for index in 0..CALL_COUNT {
        let word = WORDS[rng.usize(..WORDS.len())];
        let mut choose_name = || rng.choice(&names).cloned();
        let [first, second]: [Option<String>; 2] = [choose_name(), choose_name()];
        let (tool, arguments) = match index % 20 {
            0 => {
                names.push(format!("{word} {index}"));
                let entity = json!({"name": names.last(), "entityType": word, "observations": [format!("has {index} lines")]});
                ("create_entities", json!({"entities": [entity]}))
            }
            1 => (
                "create_relations",
                json!({"relations": [{"from": first, "to": second, "relationType": "calls"}]}),
            ),
            2 => (
                "add_observations",
                json!({"observations": [{"entityName": first, "contents": [format!("uses the {word}")]}]}),
            ),
            3..=5 => ("read_graph", json!({})),
            6..=12 => ("search_nodes", json!({"query": word})),
            _ => ("open_nodes", json!({"names": [first]})),
        };
        server.call_tool(tool, &arguments);
    }
    assert_trust_is_kept(&sandbox);
}
