//! One HTTP request to an agent, and the record that is kept of it.

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, Method, StatusCode, header};
use regex::Regex;
use serde_json::Value;
use url::Url;

use super::Auth;
use super::auth::Credentials;
use super::failure::{CREDENTIALS, Failure, Next, QUOTA};
use crate::attest::ErrorKind;
use crate::prober::transcript::Exchanges;
use crate::protocol::EventSplitter;
use crate::support::{Result, clock, http as web};

pub(super) const MAX_REPLY_BYTES: usize = 4 << 20;
pub(super) const REPLY_TOO_LARGE: &str = "the reply is over the limit of 4 MiB";
/// For the checks before a run, which ask for no work.
const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

/// How a 429 says that waiting a little will not help.
static SPENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)quota|daily|monthly|per[ _-]?(day|month)").expect("the pattern is valid")
});

/// A client with the credentials for one agent.
pub(super) struct Transport {
    client: reqwest::Client,
    credentials: Credentials,
}

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<String>,
    /// Whether an event of a stream is its last. An agent may hold one open after answering.
    pub(super) ends_with: fn(&[u8]) -> bool,
}

pub(super) struct Response {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
    /// The data of each event, if it is a stream.
    events: Option<Vec<Vec<u8>>>,
}

impl Request {
    /// A POST of `body`, or a GET without one.
    pub(super) fn new(url: Url, body: Option<&Value>) -> Self {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        Self {
            method,
            url,
            headers: Vec::new(),
            body: body.map(Value::to_string),
            ends_with: |_| false,
        }
    }
}

impl Transport {
    pub(super) fn new(url: &Url, auth: &Auth) -> Result<Self> {
        let credentials = Credentials::read(auth, url)?;
        Ok(Self {
            client: web::client_trusting(url, credentials.authorities.clone())?,
            credentials,
        })
    }

    /// Gives a response of any status. A token that has been withdrawn is replaced once.
    pub(super) async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let credentials = self.credentials.headers().await?;
        let response = self.send_with(request, credentials.clone()).await?;
        if response.status == StatusCode::UNAUTHORIZED
            && self.credentials.discard_token(&credentials).await
        {
            return self.send_with(request, self.credentials.headers().await?).await;
        }
        Ok(response)
    }

    async fn send_with(
        &self,
        request: &Request,
        credentials: HeaderMap,
    ) -> Result<Response, Failure> {
        let mut builder = self.client.request(request.method.clone(), request.url.clone());
        if let Some(body) = &request.body {
            builder = builder.header(header::CONTENT_TYPE, "application/json").body(body.clone());
        }
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        Response::to(builder.headers(credentials), request.ends_with).await
    }

    /// A request that is part of a task, and so of its transcript.
    pub(super) async fn record(
        &self,
        request: &Request,
        exchanges: &mut Exchanges,
    ) -> Result<Response, Failure> {
        let text =
            request.body.clone().unwrap_or_else(|| format!("GET {}", web::redacted(&request.url)));
        let exchange = exchanges.begin(self.scrub(&text))?;
        let response = self.send(request).await?;
        exchange.status = Some(response.status.as_u16());
        exchange.reply = Some(self.scrub(&response.body));
        Ok(response)
    }

    /// A request made before any run. It fails if the agent is away or turns the credentials down.
    pub(super) async fn check(&self, request: &Request) -> Result<Response, Failure> {
        let sent = tokio::time::timeout(CHECK_TIMEOUT, self.send(request)).await;
        let response = sent.map_err(|_| Failure::timed_out(CHECK_TIMEOUT))??;
        if response.is_unauthorised() { response.accepted() } else { Ok(response) }
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.credentials.scrub(text)
    }
}

impl Response {
    pub(super) async fn to(
        request: reqwest::RequestBuilder,
        ends_with: fn(&[u8]) -> bool,
    ) -> Result<Self, Failure> {
        let broken = |error: reqwest::Error| Failure::broken(web::root_cause(&error.without_url()));
        let mut response = request.send().await.map_err(broken)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let kind = headers.get(header::CONTENT_TYPE);
        let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let (mut body, mut splitter, mut events) =
            (Vec::new(), EventSplitter::default(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(Failure::too_large(REPLY_TOO_LARGE));
            }
            if is_stream {
                let known = events.len();
                splitter.feed(&chunk);
                events
                    .extend(splitter.by_ref().filter_map(|frame| Some(frame.data()?.into_owned())));
                if events[known..].iter().any(|event| ends_with(event)) {
                    break;
                }
            }
        }
        events.extend(splitter.finish().data().map(Vec::from));
        let body = String::from_utf8_lossy(&body).into_owned();
        Ok(Self { status, headers, body, events: is_stream.then_some(events) })
    }

    /// The events of a stream, or else the whole body.
    pub(super) fn messages(&self) -> Vec<&[u8]> {
        match &self.events {
            Some(events) => events.iter().map(Vec::as_slice).collect(),
            None => vec![self.body.as_bytes()],
        }
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Itself if its status is a success, and otherwise what follows from that status.
    pub(super) fn accepted(self) -> Result<Self, Failure> {
        let next = match (self.status.as_u16(), self.retry_after()) {
            (200..300, _) => return Ok(self),
            _ if self.is_unauthorised() => Next::Halt(CREDENTIALS),
            (402, _) => Next::Halt(QUOTA),
            _ if self.body.contains("insufficient_quota") => Next::Halt(QUOTA),
            (429, None) if SPENT.is_match(&self.body) && !self.body.contains("inute") => {
                Next::Halt(QUOTA)
            }
            (429, wait) | (408 | 500.., wait @ Some(_)) => Next::Throttled(wait),
            (408 | 500.., None) => Next::Retry,
            _ => Next::GiveUp,
        };
        Err(Failure { kind: ErrorKind::Status, cause: self.describe(), next })
    }

    /// The status, and the message of a JSON error body if there is one.
    pub(super) fn describe(&self) -> String {
        let body = self.json();
        let places = ["/error/message", "/error_description", "/error", "/message", "/detail"];
        match places.iter().find_map(|place| body.pointer(place)?.as_str()) {
            Some(message) => format!("it answered {}: {message}", self.status),
            None => format!("it answered {}", self.status),
        }
    }

    fn is_unauthorised(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    /// Whether nothing is served at this address.
    pub(super) fn is_absent(&self) -> bool {
        self.status.is_redirection() || matches!(self.status.as_u16(), 404 | 405 | 501)
    }

    /// It is given in seconds, or as a date.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        match httpdate::parse_http_date(text) {
            Ok(date) => {
                let now = Duration::from_millis(clock::now().millis().try_into().ok()?);
                Some(date.duration_since(UNIX_EPOCH).ok()?.saturating_sub(now))
            }
            Err(_) => Duration::try_from_secs_f64(text.parse().ok()?).ok(),
        }
    }
}
