//! An agent's answer on its way to the caller. A message is checked whole, a stream event by
//! event, and anything else flows through.

use http::response::Parts;
use http::{HeaderMap, Response, StatusCode, Version, header};
use http_body_util::{Either, Full};
use hyper::body::Body;

use super::address::Visit;
use super::body::{Side, crunch};
use super::cards::MAX_CARD_BYTES;
use super::exchange::Ending;
use super::failure::{Asker, Failure};
use super::relay::Relay;
use super::request::{Answer, Sent};
use super::{Gateway, headers};
use crate::network::AgentId;
use crate::protocol::{Call, Intent, Protocol, a2a};

impl Gateway {
    pub(super) async fn answer(
        &self,
        visit: &Visit<'_>,
        call: &Call,
        asker: &Asker,
        sent: Sent,
    ) -> Result<Answer, Failure> {
        let Sent { mut exchange, response, deadline } = sent;
        let (mut head, mut body) = response.into_parts();
        let (target, is_card) = (exchange.channel.target.clone(), call.intent == Intent::Card);
        if is_card && head.status.is_redirection() {
            return Err(Failure::UnusableCard(target));
        }
        self.adapt_head(visit, call, &target, &mut head);
        let is_success = head.status.is_success();
        let ending = match head.status {
            status if status.is_server_error() => Ending::Broken,
            StatusCode::OK => Ending::Answered,
            _ => Ending::Closed,
        };
        if body.is_end_stream() {
            exchange.ending = ending;
            return Ok(Response::from_parts(head, Either::Left(Full::default())));
        }
        let is_stream =
            is_success && !is_card && headers::is_type(&head.headers, "text/event-stream");
        if is_stream || !is_success || !is_message(visit, call, &head.headers) {
            if !is_success {
                exchange.ending = ending;
            }
            let relay = Relay::new(exchange, asker.clone(), self.budget.clone());
            let body = match is_stream {
                true => relay.events(&mut head.headers, body)?,
                false => relay.bytes(body),
            };
            return Ok(Response::from_parts(head, Either::Right(body)));
        }

        let limit = if is_card { MAX_CARD_BYTES.min(self.budget.limit) } else { self.budget.limit };
        let reading =
            self.budget.read((visit.source, Side::Agent), limit, &head.headers, &mut body);
        let whole = self.supervise(&mut exchange, deadline, reading).await?;
        exchange.ending = ending;
        if is_card {
            return self.serve_card(visit, &exchange.channel, head, whole);
        }
        let revised = crunch(whole.plain.len(), || {
            exchange.inspect(&whole.plain, |text| text.contains(&b'{'))
        })?;
        let revised = match call.intent {
            Intent::Webhook(_) => self
                .webhooks
                .restore(revised.as_ref().map_or(&whole.plain, String::as_bytes))
                .or(revised),
            _ => revised,
        };
        let body = whole.replaced(revised, &mut head.headers);
        Ok(Response::from_parts(head, Either::Left(Full::new(body))))
    }

    fn adapt_head(&self, visit: &Visit<'_>, call: &Call, target: &AgentId, head: &mut Parts) {
        let given = &mut head.headers;
        head.version = Version::HTTP_11;
        headers::incoming(given);
        // A redirect to the agent's own address would take the caller round the gateway.
        rewrite(given, header::LOCATION, |address| {
            let is_absolute = !address.starts_with(['.', '?']);
            is_absolute
                .then(|| self.upstreams[target].relocate(address, &self.public_url(visit), false))?
        });
        if head.status.is_client_error() {
            rewrite(given, header::WWW_AUTHENTICATE, |challenge| {
                self.relocate_challenge(visit, target, challenge)
            });
        }
        if visit.route.is_some() {
            rewrite(given, headers::SESSION, |id| {
                Some(Self::session_for_caller(visit, target, id))
            });
        }
        if call.knows_nerve && visit.protocol == Protocol::A2a {
            a2a::activate_extension(given);
        }
    }
}

/// Whether the caller will take the body for a message of the protocol, whatever its type says.
fn is_message(visit: &Visit<'_>, call: &Call, headers: &HeaderMap) -> bool {
    match &call.intent {
        Intent::Follow(task) if !task.contains('/') => true,
        Intent::Follow(_) | Intent::Opaque | Intent::Other => {
            call.id.is_some() || (a2a::is_rest(&visit.path) && headers::is_type(headers, "json"))
        }
        _ => true,
    }
}

fn rewrite(
    headers: &mut HeaderMap,
    name: header::HeaderName,
    change: impl Fn(&str) -> Option<String>,
) {
    if let header::Entry::Occupied(mut values) = headers.entry(name) {
        for value in values.iter_mut() {
            if let Some(changed) =
                value.to_str().ok().and_then(&change).and_then(|text| text.try_into().ok())
            {
                *value = changed;
            }
        }
    }
}
