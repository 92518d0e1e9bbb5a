//! An A2A agent, in either version and binding.

use std::cell::Cell;
use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use url::Url;

use super::failure::{CREDENTIALS, Failure, Next};
use super::transport::{Request, Response, Transport};
use crate::attest::canonical::Json;
use crate::network::Digest;
use crate::prober::transcript::Exchanges;
use crate::protocol::card::{self, Interface};
use crate::protocol::{Protocol, Reply, ReplyState, a2a, jsonrpc, labels};
use crate::support::{Problem, Result, http as web, new_uuid};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
const UNSUPPORTED_OPERATION: i64 = -32004;

pub(super) struct A2a {
    pub(super) card: Value,
    pub(super) endpoint: Url,
    interface: Interface,
    /// Set once the agent has turned a plain send down.
    only_streams: Cell<bool>,
}

impl A2a {
    /// The interface is the one that `url` names, else one in JSON-RPC, else the card's first.
    pub(super) async fn connect(transport: &Transport, url: &Url, card: Value) -> Result<Self> {
        let path = |url: &Url| url.path().trim_end_matches('/').to_owned();
        let offered = card::interfaces(&card).into_iter();
        let offered =
            offered.filter_map(|interface| Some((url.join(&interface.url).ok()?, interface)));
        let rank = |(named, interface): &(Url, Interface)| {
            (path(url).is_empty() || path(named) != path(url), interface.is_rest)
        };
        let Some((named, interface)) = offered.min_by_key(rank) else {
            let cause = "its card offers no JSON-RPC or HTTP+JSON interface";
            return Err(Problem::new(cause, "enable one of those bindings on the agent"));
        };
        // Only the card's path is used. Its host is the agent's word, and not an address that we were given.
        let mut endpoint = url.clone();
        endpoint.set_path(named.path());
        let agent = Self { card, endpoint, interface, only_streams: false.into() };
        let checked = transport.check(&agent.poll(&new_uuid())).await;
        let response = checked.map_err(|failure| agent.explain(failure))?;
        // To a poll for no task, HTTP+JSON rightly answers 404.
        if response.is_absent()
            && !agent.interface.is_rest
            && response.json().get("jsonrpc").is_none()
        {
            let cause = format!(
                "the agent's card names the path {}, but {}",
                named.path(),
                response.describe()
            );
            return Err(Problem::new(
                cause,
                format!("probe the address in the card: {}", web::redacted(&named)),
            ));
        }
        Ok(agent)
    }

    fn explain(&self, failure: Failure) -> Problem {
        let wanted = card::credentials_wanted(&self.card);
        if failure.next != Next::Halt(CREDENTIALS) || wanted.is_empty() {
            return failure.into();
        }
        Problem::new(
            format!("{}; its card asks for {}", failure.cause, wanted.join(", or ")),
            CREDENTIALS,
        )
    }

    pub(super) fn card_digest(&self) -> Option<Digest> {
        let mut unsigned = self.card.clone();
        unsigned.as_object_mut()?.remove("signatures");
        Json::of(&unsigned).ok().map(|card| card.digest())
    }

    pub(super) async fn ask(
        &self,
        transport: &Transport,
        prompt: &str,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let streams = self.only_streams.get();
        let mut response = transport.record(&self.send(prompt, streams), exchanges).await?;
        if !streams && self.card["capabilities"]["streaming"] == true && is_unsupported(&response) {
            self.only_streams.set(true);
            response = transport.record(&self.send(prompt, true), exchanges).await?;
        }
        let (mut response, mut reply, mut pause) =
            (Some(response.accepted()?), Reply::default(), FIRST_POLL);
        loop {
            let messages = response.iter().flat_map(Response::messages);
            messages.for_each(|message| reply.absorb(Protocol::A2a, message));
            let (ReplyState::Running, Some(task)) = (reply.state, &reply.task_id) else {
                return super::answer_in(&reply, "an A2A message or task");
            };
            tokio::time::sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
            // The agent has the task, so it is the poll that is made again.
            response = match transport
                .record(&self.poll(task), exchanges)
                .await
                .and_then(Response::accepted)
            {
                Ok(response) => Some(response),
                Err(Failure { next: Next::Retry | Next::Throttled(None), .. }) => None,
                Err(Failure { next: Next::Throttled(Some(wait)), .. }) => {
                    pause = pause.max(wait);
                    None
                }
                Err(failure) => return Err(failure),
            };
        }
    }

    fn send(&self, prompt: &str, streams: bool) -> Request {
        let (version, id) = (self.interface.version, new_uuid());
        if self.interface.is_rest {
            let (path, body) = version.send_by_rest(&id, prompt);
            return self
                .rest(&format!("{path}:{}", if streams { "stream" } else { "send" }), Some(&body));
        }
        let mut call = version.send(&id, prompt);
        if streams {
            call["method"] = version.streaming_method().into();
        }
        self.rpc(call)
    }

    fn poll(&self, task: &str) -> Request {
        match self.interface.is_rest {
            true => self.rest(&self.interface.version.task_path(task), None),
            false => self.rpc(self.interface.version.get_task(task)),
        }
    }

    fn rpc(&self, mut call: Value) -> Request {
        if let Some(tenant) = &self.interface.tenant {
            call["params"]["tenant"] = tenant.as_str().into();
        }
        self.request(self.endpoint.clone(), Some(&call))
    }

    fn rest(&self, path: &str, body: Option<&Value>) -> Request {
        let tenant = self.interface.tenant.as_ref();
        let prefix =
            tenant.map(|name| format!("/{}", utf8_percent_encode(name, a2a::PATH_SEGMENT)));
        self.request(web::join(&self.endpoint, &(prefix.unwrap_or_default() + path)), body)
    }

    fn request(&self, url: Url, body: Option<&Value>) -> Request {
        let mut headers =
            vec![(a2a::VERSION_HEADER.into(), self.interface.version.number().into())];
        if card::extension(&self.card, labels::URI).is_some_and(|entry| entry["required"] == true) {
            headers
                .extend(a2a::EXTENSION_HEADERS.map(|name| (name.to_string(), labels::URI.into())));
        }
        let ends_with = |event: &[u8]| {
            let mut reply = Reply::default();
            reply.absorb(Protocol::A2a, event);
            reply.state.is_final()
        };
        Request { headers, ends_with, ..Request::new(url, body) }
    }
}

fn is_unsupported(response: &Response) -> bool {
    let code = response.json()["error"]["code"].as_i64();
    matches!(code, Some(jsonrpc::METHOD_NOT_FOUND | UNSUPPORTED_OPERATION))
        || response.is_absent()
        || (response.status == 400 && response.body.contains("UNSUPPORTED_OPERATION"))
}
