//! A conversation with an MCP server, over HTTP or stdio, in the stateless or the handshake style.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::failure::{Failure, Next};
use super::stdio::Server;
use super::transport::{Request, Response, Transport};
use crate::prober::transcript::Exchanges;
use crate::protocol::{Document, items, jsonrpc, mcp};
use crate::support::http as web;

/// A package runner may have to install the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);

type Headers = Vec<(String, String)>;

/// Where a server is.
#[derive(Clone)]
pub(super) enum Place {
    Http(Rc<Transport>, Url),
    Command(Vec<String>),
}

enum Link {
    Http(Rc<Transport>, Url),
    Stdio(Server),
}

pub(super) struct Session {
    link: Link,
    /// The server's whole answer to `server/discover` or `initialize`.
    pub(super) greeting: Value,
    /// What each request of a handshake's session carries. None in the stateless style.
    agreed: Option<Headers>,
    last_id: Cell<u64>,
    /// Whether the server has forgotten it, or exited.
    pub(super) is_over: Cell<bool>,
}

impl Session {
    /// None if what is there is no MCP server.
    pub(super) async fn open(place: &Place) -> Result<Option<Self>, Failure> {
        let link = match place {
            Place::Http(transport, url) => Link::Http(transport.clone(), url.clone()),
            Place::Command(line) => {
                Link::Stdio(Server::start(line).map_err(|problem| Failure {
                    next: Next::Halt("check the command, or give its whole path"),
                    ..Failure::broken(problem.cause)
                })?)
            }
        };
        let mut session = Self {
            link,
            greeting: Value::Null,
            agreed: None,
            last_id: 0.into(),
            is_over: false.into(),
        };
        // On stdio an older server may meet `server/discover` with silence, like one that is slow to start.
        let is_stdio = matches!(place, Place::Command(_));
        for shakes_hands in [is_stdio, !is_stdio] {
            let is_open = if shakes_hands {
                session.shake_hands().await?
            } else {
                session.discover().await?
            };
            if is_open {
                return Ok(Some(session));
            }
        }
        Ok(mcp::is_greeting(&session.greeting).then_some(session))
    }

    async fn discover(&mut self) -> Result<bool, Failure> {
        let (call, headers) = self.compose("server/discover", json!({}));
        self.greet(&call, headers).await?;
        Ok(items(&self.greeting["result"]["supportedVersions"])
            .contains(&mcp::STATELESS_VERSION.into()))
    }

    async fn shake_hands(&mut self) -> Result<bool, Failure> {
        let mut agreed = vec![("accept".to_owned(), mcp::ACCEPT.to_owned())];
        let id = self.greet(&self.numbered(mcp::initialize()), agreed.clone()).await?;
        let Some(version) = self.greeting["result"]["protocolVersion"].as_str() else {
            return Ok(false);
        };
        agreed.push((mcp::VERSION_HEADER.into(), version.into()));
        agreed.extend(id.map(|id| (mcp::SESSION_HEADER.into(), id)));
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        match &self.link {
            Link::Http(transport, url) => {
                drop(transport.check(&post(url, &ready, agreed.clone())).await?)
            }
            Link::Stdio(server) => server.notify(&ready),
        }
        self.agreed = Some(agreed);
        Ok(true)
    }

    /// Keeps the answer if it is a greeting, and gives the id of any session that it opens.
    async fn greet(&mut self, call: &Value, headers: Headers) -> Result<Option<String>, Failure> {
        let (answer, id) = match &self.link {
            Link::Http(transport, url) => {
                let response = transport.check(&post(url, call, headers)).await?;
                let id = response.headers.get(mcp::SESSION_HEADER).and_then(|id| id.to_str().ok());
                (answer_among(&response), id.map(Into::into))
            }
            Link::Stdio(server) => {
                match tokio::time::timeout(START_TIMEOUT, server.ask(call)).await {
                    Ok(Ok(answer)) => (answer, None),
                    Ok(Err(failure)) => {
                        let words = server.last_words().await.map(|words| format!(": {words}"));
                        return Err(Failure {
                            cause: failure.cause + &words.unwrap_or_default(),
                            ..failure
                        });
                    }
                    Err(_) => return Err(Failure::timed_out(START_TIMEOUT)),
                }
            }
        };
        if let Some(greeting) = serde_json::from_str(&answer).ok().filter(mcp::is_greeting) {
            self.greeting = greeting;
        }
        Ok(id)
    }

    fn numbered(&self, mut call: Value) -> Value {
        self.last_id.update(|id| id + 1);
        call["id"] = self.last_id.get().into();
        call
    }

    fn compose(&self, method: &str, params: Value) -> (Value, Headers) {
        let (call, headers) = match &self.agreed {
            Some(agreed) => (jsonrpc::request(0, method, params), agreed.clone()),
            None => {
                let (call, headers) = mcp::stateless(method, params);
                (call, headers.into_iter().map(|(name, value)| (name.into(), value)).collect())
            }
        };
        (self.numbered(call), headers)
    }

    /// Gives the message that answers the request. `mirrored` go with it in the stateless style.
    pub(super) async fn ask(
        &self,
        method: &str,
        params: Value,
        mirrored: Headers,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let (call, mut headers) = self.compose(method, params);
        match &self.link {
            Link::Http(transport, url) => {
                let has_id = headers.iter().any(|(name, _)| name == mcp::SESSION_HEADER);
                headers.extend(mirrored.into_iter().filter(|_| self.agreed.is_none()));
                let response = transport.record(&post(url, &call, headers), exchanges).await?;
                if has_id && response.status == 404 {
                    self.is_over.set(true);
                    return Err(Failure::broken("the server has ended the session"));
                }
                Ok(answer_among(&response.accepted()?))
            }
            Link::Stdio(server) => {
                let exchange = exchanges.begin(call.to_string())?;
                let answer = server.ask(&call).await;
                self.is_over
                    .update(|was| was || matches!(answer, Err(Failure { next: Next::Retry, .. })));
                exchange.reply = answer.as_ref().ok().cloned();
                answer
            }
        }
    }

    /// Ending a session is a courtesy, and the server may decline it.
    pub(super) async fn close(self) {
        match (self.link, self.agreed) {
            (Link::Stdio(server), _) => server.close().await,
            (Link::Http(transport, url), Some(headers))
                if headers.iter().any(|(name, _)| name == mcp::SESSION_HEADER) =>
            {
                let goodbye =
                    Request { method: Method::DELETE, headers, ..Request::new(url, None) };
                let _ = tokio::time::timeout(web::CONNECT_TIMEOUT, transport.send(&goodbye)).await;
            }
            _ => {}
        }
    }
}

fn post(url: &Url, call: &Value, headers: Headers) -> Request {
    Request { headers, ends_with: is_answer, ..Request::new(url.clone(), Some(call)) }
}

fn is_answer(message: &[u8]) -> bool {
    Document::parse(message).is_ok_and(|document| mcp::answered_id(document.root()).is_some())
}

/// Empty if there is none.
fn answer_among(response: &Response) -> String {
    let answer = response.messages().into_iter().find(|message| is_answer(message));
    String::from_utf8_lossy(answer.unwrap_or_default()).into()
}
