//! Asks a URL what it is. Every request goes to that URL's own host and port.

use std::rc::Rc;

use serde_json::Value;
use url::Url;

use super::Auth;
use super::session::{Place, Session};
use super::transport::{Request, Transport};
use crate::protocol::{Protocol, card};
use crate::support::{Problem, Result, http as web};

pub(super) enum Found {
    Card(Value),
    Mcp(Box<Session>),
}

/// Which of the protocols that the gateway relays is spoken at `url`, and its card or greeting.
pub async fn introduction(url: &Url, auth: &Auth) -> Result<(Protocol, Value)> {
    let transport = Rc::new(Transport::new(url, auth)?);
    let found = identify(&transport, url).await.and_then(|found| {
        let cause = "it serves no A2A agent card, and does not answer as an MCP server";
        let remedy = "give an A2A agent's base URL, or an MCP server's endpoint (often …/mcp)";
        found.ok_or_else(|| Problem::new(cause, remedy))
    });
    match found.map_err(|problem| super::scrubbed(&transport, problem).at(web::redacted(url)))? {
        Found::Card(card) => Ok((Protocol::A2a, card)),
        Found::Mcp(session) => {
            let greeting = session.greeting.clone();
            session.close().await;
            Ok((Protocol::Mcp, greeting))
        }
    }
}

pub(super) async fn identify(transport: &Rc<Transport>, url: &Url) -> Result<Option<Found>> {
    let card = own_card(transport, url).await;
    if let Ok(Some(card)) = card {
        return Ok(Some(Found::Card(card)));
    }
    // One host may serve MCP under a path and an agent's card at its root, so MCP is asked first.
    let opened = match Session::open(&Place::Http(transport.clone(), url.clone())).await {
        Ok(Some(session)) => return Ok(Some(Found::Mcp(session.into()))),
        other => other.map(drop),
    };
    if let Ok(Some(card)) = root_card(transport, url).await {
        return Ok(Some(Found::Card(card)));
    }
    card?;
    Ok(opened.map(|()| None)?)
}

pub(super) async fn find_card(transport: &Transport, url: &Url) -> Result<Option<Value>> {
    match own_card(transport, url).await? {
        Some(card) => Ok(Some(card)),
        None => root_card(transport, url).await,
    }
}

async fn own_card(transport: &Transport, url: &Url) -> Result<Option<Value>> {
    let card = transport.check(&Request::new(web::join(url, card::WELL_KNOWN), None)).await?.json();
    Ok(Some(card).filter(card::is_card))
}

async fn root_card(transport: &Transport, url: &Url) -> Result<Option<Value>> {
    let mut root = url.clone();
    root.set_path("/");
    if root == *url { Ok(None) } else { own_card(transport, &root).await }
}
