//! What the gateway costs for each kind and size of call, and for streams that stand open.
//! docs/performance.md has the figures.
//!
//! `cargo bench --bench gateway -- soak SECONDS` watches memory under full load instead.

mod common;

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use common::{prose, serve, usage};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use nerve::protocol::a2a::Version;
use nerve::protocol::jsonrpc::success;
use serde_json::{Value, json};

const CONNECTIONS: usize = 32;
const OPEN_STREAMS: usize = 10_000;
const EVENTS: usize = 10;
const TURN: Duration = Duration::from_secs(4);

fn event(number: usize) -> Bytes {
    let artifact = json!({"artifactId": "a", "parts": [{"text": prose(100)}]});
    let update = match number {
        EVENTS => {
            json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}})
        }
        _ => json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": true}}),
    };
    format!("data: {}\n\n", success(&json!("m"), update)).into()
}

/// Answers as the path says, with about as many bytes as it was sent.
async fn agent(Path(style): Path<String>, asked: Bytes) -> Response {
    let events = match style.as_str() {
        "stream" => stream::iter(1..=EVENTS).boxed(),
        "open" => stream::iter([1]).chain(stream::pending()).boxed(),
        _ => {
            let text = prose(asked.len() - 100);
            let tool = || json!({"content": [{"type": "text", "text": text}]});
            let result = if style == "mcp" { tool() } else { Version::V1.answer("m", &text) };
            return axum::Json(success(&json!("m"), result)).into_response();
        }
    };
    let body = Body::from_stream(events.map(|number| Ok::<_, Infallible>(event(number))));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn call(style: &str, bytes: usize) -> Bytes {
    let (text, id) = (prose(bytes - 140), "m");
    let params = json!({"name": "quote", "arguments": {"question": text}});
    let tool = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    if style == "mcp" { tool } else { Version::V1.send(id, &text) }.to_string().into()
}

/// Repeats a request on `connections` until the time is up, and counts the answers.
async fn press(
    request: impl Fn() -> reqwest::RequestBuilder,
    connections: usize,
    span: Duration,
) -> u64 {
    let (until, count) = (Instant::now() + span, AtomicU64::new(0));
    let one = async |_| {
        while Instant::now() < until {
            let answer =
                request().send().await.and_then(|own| own.error_for_status()).expect("an answer");
            assert!(!answer.headers().contains_key("nerve-refusal"));
            answer.bytes().await.expect("a body");
            count.fetch_add(1, Ordering::Relaxed);
        }
    };
    join_all((0..connections).map(one)).await;
    count.into_inner()
}

/// A hundred traces, each of an agent and its tool.
fn export() -> String {
    let span = |trace: u128, id: u8, kind: &str, name: &str| {
        let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
        let attributes = [
            text("openinference.span.kind", kind),
            text(name, name),
            text("output.value", &prose(200)),
        ];
        let now = nerve::support::clock::now().millis() * 1_000_000;
        json!({"traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "parentSpanId": format!("{:016x}", id - 1),
               "startTimeUnixNano": now - 1_000_000, "endTimeUnixNano": now, "attributes": attributes})
    };
    let traces = std::iter::repeat_with(|| fastrand::u128(..)).take(100);
    let spans = traces
        .flat_map(|id| [span(id, 1, "AGENT", "agent.name"), span(id, 2, "TOOL", "tool.name")]);
    json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]}).to_string()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let upstream = listener.local_addr().expect("it is bound");
    let router = axum::Router::new().route("/{style}", axum::routing::post(agent));
    tokio::spawn(
        axum::serve(listener, router.layer(axum::extract::DefaultBodyLimit::disable()))
            .into_future(),
    );
    let agents = ["a2a", "mcp", "stream", "open"]
        .map(|style| format!("agents.{style}.url = 'http://{upstream}/{style}'\n"));
    let start = || {
        let folder = tempfile::tempdir().expect("a folder");
        let (node, urls) = serve(
            folder.path(),
            &format!("gateway.anonymous = true\nnode.workers = 1\n{}", agents.concat()),
        );
        let token = std::fs::read_to_string(folder.path().join(".nerve/token")).expect("a token");
        (node, urls, token.trim().to_owned(), folder)
    };
    let http = nerve::support::http::client(&"http://127.0.0.1".parse().expect("a URL"))
        .expect("a client");
    let ask = |gateway: &str, style: &str, body: &Bytes| {
        http.post(format!("{gateway}/agents/{style}")).body(body.clone())
    };
    let unobserved = async |api: &str, token: &str| {
        let status =
            http.get(format!("{api}/v1/status")).bearer_auth(token).send().await.expect("a status");
        status.json::<Value>().await.expect("JSON")["dropped_observations"].clone()
    };

    let mut words = std::env::args().skip_while(|word| word != "soak").skip(1);
    if let Some(seconds) = words.next().and_then(|word| word.parse().ok()) {
        let ((node, [api, gateway], token, _folder), span) =
            (start(), Duration::from_secs(seconds) / 10);
        for tenth in 1..=10 {
            let calls = ["a2a", "mcp", "stream"].map(|style| (style, call(style, 1024)));
            let calls = join_all(
                calls.iter().map(|(style, body)| press(|| ask(&gateway, style, body), 10, span)),
            );
            let spans = || {
                http.post(format!("{api}/v1/traces"))
                    .bearer_auth(&token)
                    .header("content-type", "application/json")
                    .body(export())
            };
            let (calls, exports) = tokio::join!(calls, press(spans, 1, span));
            let (calls, megabytes) = (calls.iter().sum::<u64>(), usage(node.0.id()).1 / 1024);
            let dropped = unobserved(&api, &token).await;
            println!(
                "{:>4} s: {calls} calls, {} spans, {megabytes} MB, {dropped} unobserved",
                tenth * seconds / 10,
                exports * 200
            );
        }
        return;
    }
    let sizes = [1 << 10, 1 << 16, 1 << 20, 1 << 24];
    let cases = ["a2a", "mcp"].into_iter().flat_map(|style| sizes.map(|size| (style, size)));
    for (style, size) in cases.chain([("stream", 1024)]) {
        let ((node, [api, gateway], token, _folder), body) = (start(), call(style, size));
        let (before, connections) =
            (usage(node.0.id()).0, if size < 1 << 24 { CONNECTIONS } else { 4 });
        let count = press(|| ask(&gateway, style, &body), connections, TURN).await;
        let (dropped, (after, resident)) = (unobserved(&api, &token).await, usage(node.0.id()));
        let each = (after - before) / count as u32;
        println!(
            "{style:<7}{size:>9} bytes each way: {each:>9.1?} a call, {:>4} MB, {dropped} unobserved",
            resident / 1024
        );
    }
    let ((node, [_, gateway], _, _folder), body) = (start(), call("open", 1024));
    // Each takes two files in the gateway, and two here.
    let files = rlimit::increase_nofile_limit(u64::MAX).expect("a limit") as usize;
    let open = stream::iter(0..OPEN_STREAMS.min(files / 2 - 20)).map(async |_| {
        let mut answer = ask(&gateway, "open", &body).send().await.expect("a stream");
        assert!(
            answer.chunk().await.expect("an event").is_some_and(|own| own.starts_with(b"data"))
        );
        answer
    });
    let streams: Vec<_> = open.buffer_unordered(CONNECTIONS).collect().await;
    println!("{} open streams: {} MB", streams.len(), usage(node.0.id()).1 / 1024);
}
