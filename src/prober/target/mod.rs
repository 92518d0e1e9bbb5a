//! An agent that has been found and checked, and how a task is put to it.

mod a2a;
mod auth;
mod chat;
mod discover;
mod failure;
mod mcp;
mod plain;
mod session;
mod spec;
mod stdio;
mod transport;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Map, Value};
use url::Url;

pub use auth::Auth;
pub use discover::introduction;
pub(super) use failure::{Failure, Next, QUOTA, REACH};
pub use spec::{Address, TargetProtocol, TargetSpec};

use super::transcript::Exchanges;
use super::{Region, Task};
use crate::attest::Subject;
use crate::attest::canonical::Json;
use crate::network::AgentId;
use crate::protocol::claims::{Claim, claims_in};
use crate::protocol::{Reply, ReplyState};
use crate::support::{Problem, Result, http as web};
use a2a::A2a;
use chat::Chat;
use discover::{Found, find_card, identify};
use mcp::Mcp;
use plain::Plain;
use session::{Place, Session};
use transport::Transport;

pub struct Target {
    pub id: AgentId,
    /// Its address, with no credential in it.
    pub endpoint: String,
    dialect: Dialect,
}

enum Dialect {
    A2a(Rc<Transport>, A2a),
    Chat(Rc<Transport>, Chat),
    Plain(Rc<Transport>, Plain),
    /// A stdio server has no transport.
    Mcp(Option<Rc<Transport>>, Mcp),
}

impl Target {
    /// Checks the address and the credentials, without setting the agent any work.
    pub async fn connect(spec: &TargetSpec) -> Result<Self> {
        let (protocol, address) = (spec.known_protocol()?, spec.address.public());
        let dialect = match &spec.address {
            Address::Url(url) => {
                let transport = Rc::new(Transport::new(url, &spec.auth)?);
                let found = over_http(&transport, url, protocol, spec).await;
                found.map_err(|problem| scrubbed(&transport, problem))
            }
            Address::Command(line) => over_stdio(line, spec).await,
        };
        let dialect = dialect.map_err(|problem| problem.at(&address))?;
        let (endpoint, part) = match &dialect {
            Dialect::A2a(_, agent) => (web::redacted(&agent.endpoint), None),
            Dialect::Chat(_, chat) => (address.clone(), Some(&chat.model)),
            Dialect::Mcp(_, server) => (address.clone(), server.usual_tool.as_ref()),
            Dialect::Plain(..) => (address.clone(), None),
        };
        let name = part.map_or(address.clone(), |part| format!("{address}#{part}"));
        let id = spec.id.clone().map_or_else(|| name.parse(), Ok);
        let id = id.map_err(|error| Problem::new(error, "name the agent with --agent-id"))?;
        Ok(Self { id, endpoint, dialect })
    }

    /// What a run of this region will have measured. It fails if its tasks cannot be put.
    pub fn subject(&self, region: &Region, tasks: &[Task]) -> Result<Subject> {
        let (mut request, mut card_digest) = (Map::new(), None);
        let protocol = match &self.dialect {
            Dialect::A2a(_, agent) => {
                card_digest = agent.card_digest();
                TargetProtocol::A2a
            }
            Dialect::Chat(_, chat) => {
                request.clone_from(&chat.sampling);
                request.insert("model".into(), chat.model.as_str().into());
                TargetProtocol::Openai
            }
            Dialect::Mcp(_, server) => {
                let at = |problem: Problem| problem.at(&self.endpoint);
                let tool = server.tool(region.tool.as_deref()).map_err(at)?;
                tasks
                    .iter()
                    .try_for_each(|task| server.arguments(tool, task).map(drop))
                    .map_err(at)?;
                request.insert("tool".into(), tool["name"].clone());
                TargetProtocol::Mcp
            }
            Dialect::Plain(..) => TargetProtocol::Http,
        };
        request.insert("protocol".into(), protocol.to_string().into());
        let request = Json::of(&request).and_then(|request| request.read::<BTreeMap<_, _>>());
        let request =
            request.map_err(|error| Problem::new(error, "use a smaller sampling setting"))?;
        Ok(Subject { id: self.id.clone(), endpoint: self.endpoint.clone(), card_digest, request })
    }

    /// Its card, if it is an A2A agent.
    pub(super) fn card(&self) -> Option<&Value> {
        if let Dialect::A2a(_, agent) = &self.dialect { Some(&agent.card) } else { None }
    }

    pub(super) fn is_mcp(&self) -> bool {
        matches!(self.dialect, Dialect::Mcp(..))
    }

    /// Its tools, if it is an MCP server.
    pub fn tools(&self) -> &[Value] {
        if let Dialect::Mcp(_, server) = &self.dialect { &server.tools } else { &[] }
    }

    pub fn claims(&self) -> Vec<Claim> {
        match &self.dialect {
            Dialect::A2a(_, agent) => claims_in(&agent.card),
            Dialect::Mcp(_, server) => claims_in(&server.greeting),
            Dialect::Chat(..) | Dialect::Plain(..) => Vec::new(),
        }
    }

    /// One attempt at a task. Every request that it makes is added to `exchanges`.
    pub(super) async fn ask(
        &self,
        tool: Option<&str>,
        task: &Task,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let outcome = match &self.dialect {
            Dialect::A2a(transport, agent) => agent.ask(transport, &task.prompt, exchanges).await,
            Dialect::Chat(transport, chat) => chat.ask(transport, &task.prompt, exchanges).await,
            Dialect::Plain(transport, plain) => plain.ask(transport, task, exchanges).await,
            Dialect::Mcp(_, server) => server.ask(tool, task, exchanges).await,
        };
        outcome.map_err(|failure| Failure { cause: self.scrub(&failure.cause), ..failure })
    }

    /// The text without any of this target's secrets.
    pub(super) fn scrub(&self, text: &str) -> String {
        match &self.dialect {
            Dialect::A2a(transport, _)
            | Dialect::Chat(transport, _)
            | Dialect::Plain(transport, _)
            | Dialect::Mcp(Some(transport), _) => transport.scrub(text),
            Dialect::Mcp(None, _) => text.into(),
        }
    }

    pub async fn close(self) {
        if let Dialect::Mcp(_, server) = self.dialect {
            server.close().await;
        }
    }
}

async fn over_stdio(line: &[String], spec: &TargetSpec) -> Result<Dialect> {
    let (place, remedy) =
        (Place::Command(line.into()), "check that the command starts an MCP server on stdio");
    let session = Session::open(&place).await.map_err(|failure| match failure.next {
        Next::Halt(_) => failure.into(),
        _ => Problem::new(failure.cause, remedy),
    })?;
    let session =
        session.ok_or_else(|| Problem::new("it does not answer as an MCP server", remedy))?;
    Ok(Dialect::Mcp(None, Mcp::connect(place, session, spec).await?))
}

async fn over_http(
    transport: &Rc<Transport>,
    url: &Url,
    protocol: Option<TargetProtocol>,
    spec: &TargetSpec,
) -> Result<Dialect> {
    let place = Place::Http(transport.clone(), url.clone());
    let chat = async || {
        let found = Chat::connect(transport, url, spec).await?;
        Ok::<_, Problem>(found.map(|chat| Dialect::Chat(transport.clone(), chat)))
    };
    let looks_like_chat = url.path().trim_end_matches('/').ends_with("/v1");
    let tries_chat_first =
        protocol.map_or(looks_like_chat, |known| known == TargetProtocol::Openai);
    if tries_chat_first && let Some(dialect) = chat().await? {
        return Ok(dialect);
    }
    let found = match protocol {
        Some(TargetProtocol::Http) => {
            return Ok(Dialect::Plain(
                transport.clone(),
                Plain::connect(transport, url, spec).await?,
            ));
        }
        Some(TargetProtocol::A2a) => find_card(transport, url).await?.map(Found::Card),
        Some(TargetProtocol::Mcp) => {
            Session::open(&place).await?.map(|open| Found::Mcp(open.into()))
        }
        Some(TargetProtocol::Openai) => None,
        None => identify(transport, url).await?,
    };
    let dialect = match found {
        Some(Found::Card(card)) => {
            Some(Dialect::A2a(transport.clone(), A2a::connect(transport, url, card).await?))
        }
        Some(Found::Mcp(session)) => {
            Some(Dialect::Mcp(Some(transport.clone()), Mcp::connect(place, *session, spec).await?))
        }
        None if protocol.is_none() && !tries_chat_first => chat().await?,
        None => None,
    };
    dialect.ok_or_else(|| {
        let cause = match protocol {
            Some(protocol) => format!("it does not answer in the protocol {protocol}"),
            None => "it serves no A2A agent card, MCP server or chat endpoint".into(),
        };
        let remedy = "give an A2A agent's base URL, an MCP server's (…/mcp) or a chat endpoint's (…/v1); \
                      for any other, add --body and --pointer";
        Problem::new(cause, remedy)
    })
}

fn scrubbed(transport: &Transport, problem: Problem) -> Problem {
    Problem::new(transport.scrub(&problem.cause), transport.scrub(&problem.remedy))
}

/// `form` is what the reply should have been.
fn answer_in(reply: &Reply, form: &str) -> Result<String, Failure> {
    match reply.state {
        ReplyState::Answered => Ok(reply.text()),
        ReplyState::Failed | ReplyState::Declined => {
            Err(Failure::unusable(format!("the agent gave no answer: {}", reply.text())))
        }
        ReplyState::Silent | ReplyState::Running => {
            Err(Failure::unusable(format!("the reply is not {form}")))
        }
    }
}
