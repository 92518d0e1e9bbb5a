//! Each kind of target, on an official SDK where there is one.

use super::*;

const JAGGED: [(&str, bool); 3] =
    [("arithmetic", true), ("letter-counting", false), ("reversal", true)];
const BASICS: &str = "--battery basics --concurrency 9 --trial --json";

/// Gives the first request of the first run.
#[track_caller]
fn assert_jagged(sandbox: &Sandbox, line: &str) -> String {
    let report = sandbox.run(line).json();
    assert_eq!(coverage(&report), JAGGED, "{line}");
    assert!(
        report["runs"].as_array().unwrap().iter().all(|run| run["counts"]["errors"] == 0),
        "{line}"
    );
    let run = sandbox
        .run(&format!("runs show {} --json", report["runs"][0]["run_id"].as_str().unwrap()))
        .json();
    run["answers"][0]["exchanges"][0]["request"].as_str().unwrap().into()
}

#[test]
fn a2a_in_both_versions_and_bindings_with_every_reply_style() {
    let sandbox = Sandbox::new();
    for style in ["message", "task", "slow", "stream"] {
        let [current, older, older_rest] = ["a2a1-agent", "a2a03-agent", "a2a03-agent --rest"]
            .map(|peer| start_peer(&format!("{peer} --style {style} --delay 0.02")));
        for (url, method) in [
            (current.1.clone(), json!("SendMessage")),
            (format!("{}/rest", current.1), Value::Null),
            (older.1.clone(), json!("message/send")),
            (older_rest.1.clone(), Value::Null),
        ] {
            let request = assert_jagged(&sandbox, &format!("probe {url} {BASICS}"));
            assert_eq!(serde_json::from_str::<Value>(&request).unwrap()["method"], method);
        }
    }
}

#[test]
fn mcp_on_both_sdks_over_http_and_stdio() {
    let (sandbox, runner) = (Sandbox::new(), fixture("peers/run"));
    for peer in ["mcp-server", "mcp1-server"] {
        for style in ["json", "stream"] {
            let (_server, url) = start_peer(&format!("{peer} --style {style} --delay 0.02"));
            assert_jagged(&sandbox, &format!("probe {url} --tool ask {BASICS}"));
        }
        std::os::unix::fs::symlink(runner.parent().unwrap(), sandbox.path(peer)).unwrap();
        assert_jagged(
            &sandbox,
            &format!("probe local --tool ask {BASICS} -- {peer}/run {peer} --stdio"),
        );
    }
    sandbox.run("probe local --battery basics -- no-such-server").fails_with("no-such-server");
    sandbox.run("probe local --battery basics -- ls /no-such-folder").fails_with("No such file");
}

#[test]
fn a_tool_is_called_only_when_named_and_its_arguments_keep_their_types() {
    let ((_server, url), sandbox) = (start_peer("mcp-server"), Sandbox::new());
    let basics = format!("probe {url} --battery basics");
    assert!(
        sandbox.run(&basics).fails_with("no tool was chosen").stderr.contains("ask, add, quote")
    );
    sandbox.run(&format!("{basics} --tool add")).fails_with("a prompt cannot fill the arguments");
    let wrapped = ["--arguments", r#"{"question": "Now: {{ prompt }}"}"#];
    assert_eq!(
        coverage(&sandbox.run_with(&format!("{basics} --tool ask --json"), &wrapped).json()),
        JAGGED
    );

    sandbox.write(
        "add.toml",
        "name = 'add'\n[[regions]]\nid = 'add'\ntool = 'add'\ngrader = 'number'\n[[regions.templates]]\n\
         arguments = { a = '{{ a }}', b = 7 }\nexpected = '{{ a + 7 }}'\nvars = { a = { min = 1, max = 999 } }",
    );
    sandbox.run(&format!("probe {url} --battery add.toml --require all")).ok();
}

#[test]
fn plain_http_takes_a_body_template_and_a_pointer() {
    let sandbox = Sandbox::new();
    let server =
        Mock::start(|seen| Json(json!({"out": [{"text": seen.body["in"]["q"]}]})).into_response());
    sandbox.write("tasks.jsonl", r#"{"prompt": "say \"{{ 1 }}\"", "expected": "say \"{{ 1 }}\""}"#);
    let line = format!("probe {}/ask --battery tasks.jsonl --require all --pointer", server.url);
    let body = ["--body", r#"{"in": {"q": "{{ prompt }}"}}"#];
    sandbox.run_with(&format!("{line} /out/0/text"), &body).ok();
    sandbox.run_with(&format!("{line} /text"), &body).fails_with("no JSON value at `/text`");
    sandbox
        .run(&format!("{line} /text --model m"))
        .fails_with("`pointer` is for the protocol http");
}

#[test]
fn a_draft_from_skills_or_read_only_tools_notices_when_the_agent_gets_worse() {
    for (peer, regions) in [
        ("a2a1-agent", &["arithmetic", "reverse", "letters", "pricing"][..]),
        ("mcp-server", &["add", "quote"]),
    ] {
        let ((_good, good), (_bad, bad)) =
            (start_peer(peer), start_peer(&format!("{peer} --degrade")));
        let sandbox = Sandbox::new();
        sandbox.write("blank.toml", &sandbox.run(&format!("battery new {good}")).ok());
        sandbox.run(&format!("probe {good} --battery blank.toml")).fails_with("is a draft");
        sandbox.run(&format!("battery new {good} --out blank.toml")).fails_with("blank.toml");

        sandbox.run(&format!("battery new {good} --record --out own.toml")).ok();
        let report = sandbox.run(&format!("probe {bad} --battery own.toml --census --json")).json();
        let expected = regions.iter().enumerate().map(|(place, region)| (*region, place > 0));
        assert_eq!(coverage(&report), Vec::from_iter(expected));
    }
}

#[test]
fn checking_a_chat_endpoint_sends_nothing_that_a_model_could_answer() {
    let (sandbox, chat) = (with_echo_battery(Sandbox::new()), Mock::chat(|text| Ok(text.into())));
    sandbox.run(&format!("probe {}/v1 --battery echo.toml --census --trial", chat.url)).ok();
    assert_eq!(chat.seen().iter().filter(|seen| seen.body.get("messages").is_some()).count(), 8);
}
