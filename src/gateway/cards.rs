//! Serves an agent's card with the gateway's address in place of the agent's own, and with the
//! agent's posture.

use bytes::Bytes;
use http::response::Parts;
use http::{HeaderMap, Method, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use serde_json::Value;

use super::address::Visit;
use super::body::Whole;
use super::failure::Failure;
use super::pool::Target;
use super::request::Answer;
use super::{Gateway, Report, headers};
use crate::network::{AgentId, ChannelId, Digest, Gate, Permit};
use crate::protocol::a2a::Version;
use crate::protocol::{card, claims, extension};

pub(super) const MAX_CARD_BYTES: usize = 4 << 20;

impl Gateway {
    pub(super) async fn fetch_card(
        &self,
        visit: &Visit<'_>,
        permit: &Permit,
        target: &AgentId,
        (uri, mut headers, body): (Target<'_>, HeaderMap, Bytes),
    ) -> Result<Response<Incoming>, Failure> {
        // These are about the card that we served, and the agent knows only its own.
        for name in [header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE, header::RANGE] {
            headers.remove(name);
        }
        let (method, rest) = (&visit.head.method, visit.address.rest);
        let response =
            self.send(permit, target, method.clone(), (uri, headers.clone(), body)).await?;
        // An agent under a path usually has its card at the root of its host.
        let is_missing = !response.status().is_success() && method == Method::GET;
        let upstream = &self.upstreams[target];
        match upstream
            .uri_at_root(rest)
            .filter(|_| is_missing && card::NAMES.contains(&rest) && upstream.has_path())
        {
            Some(root) => {
                headers.remove(header::CONTENT_LENGTH);
                let fallback =
                    self.send(permit, target, Method::GET, (root, headers, Bytes::new())).await?;
                Ok(if fallback.status().is_success() { fallback } else { response })
            }
            None => Ok(response),
        }
    }

    pub(super) fn serve_card(
        &self,
        visit: &Visit<'_>,
        channel: &ChannelId,
        mut head: Parts,
        whole: Whole,
    ) -> Result<Answer, Failure> {
        Gate::pass(&self.warden.board.policy(), channel)?;
        let version = Version::of_request(&visit.head.headers);
        if let Some(listing) = card::listing(channel, visit.address.rest, version, &whole.plain) {
            self.warden.outbox.push(Report::Listing(listing));
        }
        let card = self
            .rewritten(visit, channel, &whole.plain)
            .ok_or_else(|| Failure::UnusableCard(channel.target.clone()))?;
        let etag = format!("\"{}\"", Digest::of(&card));
        let mut body = whole.replaced(Some(card), &mut head.headers);
        let known = headers::text(&visit.head.headers, header::IF_NONE_MATCH);
        if visit.head.method == Method::GET && known.is_some_and(|known| known.contains(&etag)) {
            (head.status, body) = (StatusCode::NOT_MODIFIED, Bytes::new());
            head.headers.remove(header::CONTENT_LENGTH);
        }
        head.headers.insert(header::ETAG, etag.try_into().expect("a digest is ASCII"));
        // A shared cache must not give one caller the card of another.
        head.headers.append(header::VARY, headers::CALLER.into());
        Ok(Response::from_parts(head, Either::Left(Full::new(body))))
    }

    /// None if the caller would be left with no endpoint, or with the agent's own.
    fn rewritten(&self, visit: &Visit<'_>, channel: &ChannelId, body: &[u8]) -> Option<String> {
        let answer: Value =
            serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
                .ok()?;
        if answer["error"].is_object() && answer["result"].is_null() && !card::is_card(&answer) {
            return Some(answer.to_string());
        }
        let (upstream, public) = (&self.upstreams[&channel.target], self.public_url(visit));
        // An agent in a container often names a host that only it can reach; then its paths decide.
        [false, true].into_iter().find_map(|any_host| {
            let mut answer = answer.clone();
            let is_wrapped = !card::is_card(&answer) && answer.get("result").is_some();
            let card = if is_wrapped { &mut answer["result"] } else { &mut answer };
            card::rewrite(card, |url| upstream.relocate(url, &public, any_host)).then_some(())?;
            let posture = self.warden.board.standing(channel, |standing| standing.posture());
            extension::declare_in_card(card, posture, upstream.requires_extension);
            if let Some(link) = self.warden.board.attestations(&channel.target) {
                claims::link_attestations(card, link);
            }
            Some(answer.to_string())
        })
    }
}
