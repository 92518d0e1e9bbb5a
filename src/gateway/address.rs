//! What a request's path and token say: who is calling, and whom.

use std::borrow::Cow;
use std::sync::Arc;

use http::header;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::failure::Failure;
use super::routes::Route;
use super::{Gateway, headers};
use crate::network::{AgentId, ChannelId};
use crate::protocol::Protocol;

/// A path taken apart.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    /// The token of `/as/TOKEN`, if the path starts so.
    pub(super) token: Option<&'a str>,
    /// Up to and with `/agents/NAME` or `/routes/NAME`, and what follows.
    pub(super) prefix: &'a str,
    pub(super) rest: &'a str,
    is_route: bool,
    name: &'a str,
}

impl<'a> Address<'a> {
    pub(super) fn parse(path: &'a str) -> Result<Self, Failure> {
        let (token, after_token) = match path.strip_prefix("/as/").map(first_segment) {
            Some((token, after)) => (Some(token), after),
            None => (None, path),
        };
        let named = after_token.strip_prefix("/agents/").or(after_token.strip_prefix("/routes/"));
        let (name, rest) = first_segment(named.ok_or(Failure::UnknownAgent)?);
        let prefix = &path[..path.len() - rest.len()];
        Ok(Self { token, prefix, rest, is_route: after_token.starts_with("/routes/"), name })
    }
}

/// A request from a known caller for a known agent or route.
pub(super) struct Visit<'a> {
    pub(super) head: &'a Parts,
    pub(super) address: Address<'a>,
    pub(super) source: &'a AgentId,
    /// The agent, or the members of the route.
    pub(super) members: &'a [AgentId],
    pub(super) route: Option<&'a Arc<Route>>,
    pub(super) protocol: Protocol,
    /// The rest of the path, percent-decoded.
    pub(super) path: Cow<'a, str>,
}

impl Visit<'_> {
    pub(super) fn channel_to(&self, target: &AgentId) -> ChannelId {
        ChannelId { source: self.source.clone(), target: target.clone() }
    }
}

impl Gateway {
    pub(super) fn identify<'a>(
        &'a self,
        head: &'a Parts,
        address: Address<'a>,
    ) -> Result<Visit<'a>, Failure> {
        let in_header =
            || head.headers.get(headers::CALLER).map(|token| token.to_str().unwrap_or_default());
        // The caller is checked first, so that a stranger cannot learn which agents exist.
        let source = self
            .callers
            .identify(address.token.or_else(in_header))
            .ok_or(Failure::UnknownCaller)?;
        let (members, route) = self.destination(address)?;
        if climbs(address.rest) {
            return Err(Failure::BadPath);
        }
        let (protocol, path) = (
            self.upstreams[&members[0]].protocol,
            percent_decode_str(address.rest).decode_utf8_lossy(),
        );
        Ok(Visit { head, address, source, members, route, protocol, path })
    }

    pub(super) fn destination(
        &self,
        address: Address<'_>,
    ) -> Result<(&[AgentId], Option<&Arc<Route>>), Failure> {
        let found = match address.is_route {
            true => self.routes.get(address.name).map(|route| (route.members(), Some(route))),
            false => self
                .upstreams
                .get_key_value(address.name)
                .map(|(id, _)| (std::slice::from_ref(id), None)),
        };
        found.ok_or(Failure::UnknownAgent)
    }

    /// A proxy in front may or may not have taken the public URL's own path off.
    pub(super) fn own_path<'a>(&self, path: &'a str) -> &'a str {
        let base =
            self.settings.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
        let is_ours = |rest: &&str| {
            ["/as/", "/agents/", "/routes/", "/push/", "/.well-known/"]
                .iter()
                .any(|start| rest.starts_with(start))
        };
        path.strip_prefix(base).filter(is_ours).unwrap_or(path)
    }

    /// The gateway's URL as this caller knows it, with no final slash.
    pub(super) fn public_base(&self, head: &Parts) -> String {
        match &self.settings.public_url {
            Some(url) => url.as_str().trim_end_matches('/').into(),
            None => {
                let host = headers::text(&head.headers, header::HOST).unwrap_or("localhost");
                format!("{}://{host}", if self.has_tls { "https" } else { "http" })
            }
        }
    }

    /// The agent's URL as this caller knows it.
    pub(super) fn public_url(&self, visit: &Visit<'_>) -> String {
        self.public_base(visit.head) + visit.address.prefix
    }
}

/// Splits before the first slash.
fn first_segment(path: &str) -> (&str, &str) {
    path.split_at(path.find('/').unwrap_or(path.len()))
}

/// Whether any server might read a segment of the path as `..`. Some decode twice, and some cut a
/// segment at `;` or trim it.
pub(super) fn climbs(path: &str) -> bool {
    if !path.contains(['.', '%']) {
        return false;
    }
    let once = percent_decode_str(path).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    twice.split(['/', '\\']).any(|segment| {
        let name = segment.split([';', '?', '#', '\0']).next().unwrap_or_default();
        name.chars().filter(|c| !c.is_whitespace() && !c.is_control()).eq(['.'; 2])
    })
}
