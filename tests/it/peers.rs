//! The official clients and servers, through the gateway.

use axum::Json;
use axum::response::IntoResponse;
use nerve::protocol::a2a::{self, Version};
use nerve::protocol::labels::{KEY, URI};
use nerve::protocol::{jsonrpc, mcp};
use serde_json::{Value, json};

use crate::mock::{Mock, Stream, client, send};
use crate::sandbox::{NERVE, Process, Ran, Sandbox, eventually, fixture, run_peer, start_peer};

const SUM: &str = "What is 12 + 30?";

/// `client` is a peer's name and its flags.
fn ask(client: &str, url: &str, text: &str) -> Ran {
    let mut words = client.split(' ');
    run_peer(words.next().unwrap(), &[url, text].into_iter().chain(words).collect::<Vec<_>>())
}

fn behind_a_gateway(server: &str) -> (Sandbox, String, [Process; 2]) {
    let (server, address) = start_peer(server);
    let sandbox = Sandbox::with_config(&format!("[agents.peer]\nurl = '{address}'"));
    let node = sandbox.serve();
    let url = sandbox.url("peer");
    (sandbox, url, [server, node])
}

/// Each client gets what it gets directly and is counted once, and gets nothing once the agent is
/// isolated.
fn works_through_the_gateway(server: &str, kind: &str, clients: &[&str]) {
    let (_server, address) = start_peer(server);
    let sandbox = Sandbox::new();
    let printed = sandbox.run(&format!("init peer={address}")).ok();
    let config = sandbox.read("nerve.toml").replace(":7410\"", ":0\"").replace(":7411\"", ":0\"");
    sandbox.write("nerve.toml", &config);
    let _node = sandbox.serve();
    let url = printed
        .split_whitespace()
        .last()
        .unwrap()
        .replace("http://127.0.0.1:7410", &sandbox.gateway());
    for client in clients {
        let (direct, relayed) = (ask(client, &address, SUM), ask(client, &url, SUM));
        assert_eq!(
            (&relayed.stdout, &relayed.stderr),
            (&direct.stdout, &direct.stderr),
            "{client}"
        );
        assert!(relayed.ok().contains("42"), "{client}");
    }
    eventually("the exchanges", || sandbox.channel("default:peer")["exchanges"] == clients.len());
    let channel = sandbox.channel("default:peer");
    assert_eq!((&channel["channel_type"], &channel["failures"]), (&kind.into(), &0.into()));
    assert_eq!(sandbox.agent("peer")["learning"]["seen"], clients.len());

    sandbox.run("agent isolate peer").ok();
    let refused = ask(clients[0], &url, SUM);
    assert!(refused.code != 0 && refused.stdout.is_empty(), "{refused:?}");
    assert_eq!(sandbox.channel("default:peer")["exchanges"], clients.len());
}

const A2A1: [&str; 2] = ["a2a1-client", "a2a1-client --binding HTTP+JSON"];
const A2A03: [&str; 2] = ["a2a03-client", "a2a1-client"];
const MCP: [&str; 2] = ["mcp-client --json", "mcp-client --json --mode legacy"];

macro_rules! styles {
    ($($name:ident: $server:literal, $kind:literal, $clients:expr;)+) => {$(
        #[test]
        fn $name() {
            works_through_the_gateway(concat!($server, " --delay 0.3"), $kind, &$clients);
        }
    )+};
}

styles! {
    a2a_1_messages: "a2a1-agent --style message", "a2a_task", A2A1;
    a2a_1_tasks: "a2a1-agent --style task", "a2a_task", A2A1;
    a2a_1_polled_tasks: "a2a1-agent --style slow", "a2a_task", A2A1;
    a2a_1_streams: "a2a1-agent --style stream", "a2a_streaming", A2A1;
    a2a_03_messages: "a2a03-agent --style message", "a2a_task", A2A03;
    a2a_03_tasks: "a2a03-agent --style task", "a2a_task", A2A03;
    a2a_03_polled_tasks: "a2a03-agent --style slow", "a2a_task", A2A03;
    a2a_03_streams: "a2a03-agent --style stream", "a2a_streaming", A2A03;
    mcp_json: "mcp-server --style json", "mcp_tool", MCP;
    mcp_slow: "mcp-server --style slow", "mcp_tool", MCP;
    mcp_streams: "mcp-server --style stream", "mcp_tool", MCP;
    mcp_handshake_json: "mcp1-server --style json", "mcp_tool", MCP[..1];
    mcp_handshake_slow: "mcp1-server --style slow", "mcp_tool", MCP[..1];
    mcp_handshake_streams: "mcp1-server --style stream", "mcp_tool", MCP[..1];
}

/// These servers take an hour to answer, so an event that is held back never comes.
#[test]
fn events_arrive_while_the_agent_works_and_a_cancel_reaches_it() {
    let (_sandbox, url, _running) = behind_a_gateway("a2a1-agent --style stream --delay 3600");
    let post = |body: Value| client().post(&url).header(a2a::VERSION_HEADER, "1.0").json(&body);
    let mut request = Version::V1.send("m1", SUM);
    request["method"] = "SendStreamingMessage".into();
    let mut stream = Stream::open(post(request));
    let id = stream.next().unwrap()["result"]["task"]["id"].clone();
    let mut states = stream.map(|event| event["result"]["statusUpdate"]["status"]["state"].clone());
    assert_eq!(states.next().unwrap(), "TASK_STATE_WORKING");
    send(post(jsonrpc::request(2, "CancelTask", json!({"id": id}))));
    assert_eq!(states.next().unwrap(), "TASK_STATE_CANCELED");

    let (_sandbox, url, _running) = behind_a_gateway("mcp-server --style stream --delay 3600");
    let (mut call, headers) =
        mcp::stateless("tools/call", json!({"name": "ask", "arguments": {"question": SUM}}));
    call["params"]["_meta"]["progressToken"] = 1.into();
    let request = headers
        .into_iter()
        .fold(client().post(url), |request, (name, value)| request.header(name, value));
    assert_eq!(
        Stream::open(request.json(&call)).next().unwrap()["method"],
        "notifications/progress"
    );
}

#[test]
fn official_peers_carry_the_envelope_and_show_a_refusal() {
    let doubtful = format!(r#"--metadata {{"{KEY}":{{"sender_confidence":0.1}}}}"#);
    for (server, client, opt_in) in [
        (
            format!("a2a1-agent --style stream --delay 0 --require-extension {URI}"),
            "a2a1-client",
            format!("--extension {URI}"),
        ),
        ("a2a03-agent --style task".into(), "a2a03-client", format!("--extension {URI}")),
        ("mcp-server".into(), "mcp-client", format!(r#"--metadata {{"{KEY}":{{}}}}"#)),
    ] {
        let (sandbox, url, _running) = behind_a_gateway(&server);
        let arrived = ask(&format!("{client} {opt_in}"), &url, "show metadata").ok();
        assert!(arrived.contains(r#""sender_trust_score": 0.5"#), "{arrived}");
        sandbox.run(&format!("check {url}")).ok();
        let refused = ask(&format!("{client} {doubtful}"), &url, SUM);
        assert!(refused.stderr.contains("nerve: confidence 0.1 is below"), "{refused:?}");
    }
}

#[test]
fn stdio_servers_answer_the_same_when_wrapped() {
    let sandbox = Sandbox::with_config("");
    let _node = sandbox.serve();
    let wrap = format!(
        "{NERVE} --config {} wrap peer --caller planner --",
        sandbox.path("nerve.toml").display()
    );
    for server in ["mcp-server", "mcp1-server"] {
        let line = format!(
            "{} {server} --stdio --style stream --delay 0.1",
            fixture("peers/run").display()
        );
        let [direct, wrapped] = [line.clone(), format!("{wrap} {line}")]
            .map(|line| ask("mcp-client --json --stdio", &line, SUM));
        assert!(wrapped.stderr.contains("progress 1"), "{wrapped:?}");
        assert_eq!(wrapped.ok(), direct.ok());
    }
    let channel = sandbox.channel("planner:peer");
    assert_eq!([&channel["exchanges"], &channel["failures"]], [2, 0]);
}

#[test]
fn an_official_client_finds_out_how_to_sign_in_and_no_caller_token_reaches_the_issuer() {
    let issuer = Mock::start(|seen| {
        let url = format!("http://{}", seen.headers["host"].to_str().unwrap());
        Json(match seen.uri.as_str() {
"/token" => json!({"access_token": "granted", "token_type": "Bearer"}),
_ => json!({"issuer": url, "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"), "response_types_supported": ["code"]}),
}).into_response()
    });
    let (sandbox, url, _running) = behind_a_gateway(&format!("mcp-oauth-server {}", issuer.url));
    let (token, bare) =
        (sandbox.run("agent token planner").ok(), sandbox.gateway() + "/agents/peer");
    for (url, flags) in [(&bare, format!("--caller {token}")), (&url, "--older".into())] {
        assert_eq!(ask(&format!("mcp-oauth-client {} {flags}", issuer.url), url, SUM).ok(), "42");
    }
    assert_eq!(issuer.seen().iter().filter(|seen| seen.uri == "/token").count(), 2);
    assert!(!format!("{:?}", issuer.seen()).contains(&token));
}
