//! A loopback server that a test scripts, and a blocking client.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock, Mutex};

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::HeaderMap;
use nerve::protocol::a2a::Version;
use nerve::protocol::{EventSplitter, card, jsonrpc};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) uri: String,
    pub(crate) headers: HeaderMap,
    pub(crate) bytes: Bytes,
    pub(crate) body: Value,
}

pub(crate) struct Mock {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub(crate) fn start(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let (answer, seen) = (Arc::new(answer), Arc::<Mutex<Vec<Seen>>>::default());
        let log = seen.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let seen = Seen {
                uri: head.uri.to_string(),
                headers: head.headers,
                body: serde_json::from_slice(&bytes).unwrap_or_default(),
                bytes,
            };
            log.lock().unwrap().push(seen.clone());
            answer(&seen)
        };
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, seen }
    }

    /// An A2A 1.0 agent that answers each message's text with `reply`.
    pub(crate) fn agent(reply: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self::start(move |seen| {
            if seen.uri.ends_with(card::WELL_KNOWN) {
                let url = format!("http://{}/", seen.headers["host"].to_str().unwrap());
                return Json(card::build(Version::V1, "mock", "answers", &url)).into_response();
            }
            match seen.body["params"]["message"]["parts"][0]["text"].as_str() {
                Some(text) => {
                    Json(jsonrpc::success(&seen.body["id"], Version::V1.answer("m", &reply(text))))
                }
                None => Json(jsonrpc::error(&seen.body["id"], -32001, "Task not found")),
            }
            .into_response()
        })
    }

    /// Answers its first request with a stream of whatever the test sends.
    pub(crate) fn streaming() -> (Self, mpsc::UnboundedSender<String>) {
        let (events, queue) = mpsc::unbounded_channel();
        let queue = Mutex::new(Some(queue));
        let mock = Self::start(move |_| {
            let mut queue = queue.lock().unwrap().take().unwrap();
            let stream = futures_util::stream::poll_fn(move |context| {
                queue.poll_recv(context).map(|next| next.map(Ok::<_, Infallible>))
            });
            ([("content-type", "text/event-stream")], Body::from_stream(stream)).into_response()
        });
        (mock, events)
    }

    /// A chat endpoint with the one model `m`, whose base is `url` and `/v1`.
    pub(crate) fn chat(
        reply: impl Fn(&str) -> Result<String, Box<Response>> + Send + Sync + 'static,
    ) -> Self {
        Self::start(move |seen| match seen.body["messages"][0]["content"].as_str().map(&reply) {
            Some(Ok(text)) => {
                Json(json!({"choices": [{"message": {"content": text}}]})).into_response()
            }
            Some(Err(response)) => *response,
            None => Json(json!({"data": [{"id": "m"}]})).into_response(),
        })
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

/// A loopback URL that refuses connections for as long as the socket is kept.
pub(crate) fn dead_address() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub(crate) fn client() -> reqwest::Client {
    nerve::support::http::client(&"http://127.0.0.1".parse().unwrap()).unwrap()
}

pub(crate) struct Got {
    pub(crate) status: u16,
    pub(crate) bytes: Bytes,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

pub(crate) fn send(request: reqwest::RequestBuilder) -> Got {
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let bytes = response.bytes().await.unwrap();
        Got { status, headers, body: serde_json::from_slice(&bytes).unwrap_or_default(), bytes }
    })
}

pub(crate) fn message(url: &str, text: &str) -> reqwest::RequestBuilder {
    client().post(url).header("A2A-Version", "1.0").json(&Version::V1.send("m1", text))
}

impl Got {
    /// The agent's text, or the code of nerve's refusal.
    pub(crate) fn outcome(&self) -> &str {
        let refusal = self.headers.get("nerve-refusal").map(|code| code.to_str().unwrap());
        refusal.or(self.body["result"]["message"]["parts"][0]["text"].as_str()).unwrap_or_default()
    }
}

/// A stream as its caller reads it.
pub(crate) struct Stream(reqwest::Response, EventSplitter);

impl Stream {
    pub(crate) fn open(request: reqwest::RequestBuilder) -> Self {
        Self(RUNTIME.block_on(async { request.send().await }).unwrap(), EventSplitter::default())
    }

    /// Waits for exactly these bytes.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) {
        let mut got = Vec::new();
        while got.len() < text.len() {
            got.extend(RUNTIME.block_on(self.0.chunk()).unwrap().unwrap());
        }
        assert_eq!(String::from_utf8_lossy(&got), text);
    }
}

/// The data of each event.
impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(data) = self.1.find_map(|frame| serde_json::from_slice(&frame.data()?).ok())
            {
                return Some(data);
            }
            self.1.feed(&RUNTIME.block_on(self.0.chunk()).unwrap()?);
        }
    }
}
