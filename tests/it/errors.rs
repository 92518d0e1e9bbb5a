//! Wrong input gives its place, its cause and a remedy, and exit 2.

use axum::response::IntoResponse;
use http::StatusCode;

use crate::mock::{Mock, dead_address};
use crate::sandbox::{Sandbox, files, fixture};

/// Each file ends with the message that it must give, as comments.
fn check_folder(folder: &str, command: &str) {
    let (sandbox, paths) = (Sandbox::new(), files(&fixture(folder)));
    assert!(paths.len() > 5);
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap();
        sandbox.write("bad.toml", &text);
        let expected: String = text
            .lines()
            .filter_map(|line| Some(format!("{}\n", line.strip_prefix("#> ")?)))
            .collect();
        assert_eq!(sandbox.run(command).fails_with("bad.toml:").stderr, expected, "{path:?}");
    }
}

#[test]
fn wrong_configs() {
    check_folder("bad/configs", "agent token planner --config bad.toml");
}

#[test]
fn wrong_batteries() {
    check_folder("bad/batteries", "battery check bad.toml");
}

#[test]
fn wrong_urls_are_named_and_nothing_is_written() {
    let (sandbox, (_socket, dead)) = (Sandbox::new(), dead_address());
    let website = Mock::start(|_| (StatusCode::NOT_FOUND, "<html>").into_response());
    for command in ["init a=", "probe --battery basics "] {
        sandbox.run(&format!("{command}{dead}")).fails_with(&dead).fails_with("Connection refused");
        sandbox
            .run(&format!("{command}{}", website.url))
            .fails_with(&format!("{}: it serves no A2A", website.url));
        sandbox.run(&format!("{command}localhost:9")).fails_with("`localhost:9` is not an http");
    }
    assert!(!sandbox.path("nerve.toml").exists());
}

#[test]
fn init_keeps_an_existing_config() {
    let (sandbox, agent) = (Sandbox::with_config(""), Mock::agent(str::to_owned));
    let before = sandbox.read("nerve.toml");
    sandbox.run(&format!("init a={}", agent.url)).fails_with("nerve.toml: this config exists");
    assert_eq!(sandbox.read("nerve.toml"), before);
}

#[test]
fn what_is_missing_is_named() {
    let sandbox = Sandbox::new();
    for (command, cause) in [
        ("", "nerve.toml: there is no such config"),
        ("serve", "nerve.toml: there is no such config"),
        ("demo", "needs a terminal"),
        ("probe nobody --battery basics", "no agent named `nobody`"),
        ("battery hash none.toml", "none.toml: no such battery"),
        ("verify none.json", "none.json: No such file"),
        ("fingerprint", "standard input"),
    ] {
        sandbox.run(command).fails_with(cause);
    }
    let (_socket, dead) = dead_address();
    sandbox.run(&format!("status --node {dead}")).fails_with(&format!("{dead}: no node answers"));
}

#[test]
fn a_second_node_takes_neither_the_folder_nor_the_port() {
    let first = Sandbox::with_config("");
    let _node = first.serve();
    first.run("serve").fails_with("already running");
    let (second, taken) = (Sandbox::new(), first.gateway().replace("http://", ""));
    second.write("nerve.toml", &format!("node.listen = '127.0.0.1:0'\ngateway.listen = '{taken}'"));
    second.run("serve").fails_with(&format!("cannot listen on {taken}"));
}
