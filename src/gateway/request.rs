//! The way of one request: who sent it, whether it may pass, and on to the agent.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap};
use http::request::Parts;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use tokio::time::{Instant, sleep_until};

use super::address::{Address, Visit};
use super::body::{self, SMALL_BYTES, Side, Whole, crunch};
use super::exchange::Exchange;
use super::failure::{Asker, Failure};
use super::pool::{Target, Unanswered};
use super::routes::Plan;
use super::{Gateway, headers, oauth, push};
use crate::network::{AgentId, ChannelId, Digest, Permit, Refusal};
use crate::protocol::jsonrpc::Dialect;
use crate::protocol::{Call, Intent, Protocol, a2a, mcp};
use crate::support::{clock, http as web, lock};

/// For what takes an agent no thought, such as its card.
pub(super) const QUICK_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) type Answer = Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, std::io::Error>>>;

/// A request that has reached an agent, and the head of the answer.
pub(super) struct Sent {
    pub(super) exchange: Exchange,
    pub(super) response: Response<Incoming>,
    pub(super) deadline: Deadline,
}

#[derive(Clone, Copy)]
pub(super) struct Deadline(Instant, Duration);

impl Deadline {
    fn after(span: Duration) -> Self {
        Self(Instant::now() + span, span)
    }

    async fn passed(self) -> Failure {
        sleep_until(self.0).await;
        Failure::TimedOut(self.1)
    }
}

impl Gateway {
    /// `is_local` says that it came in on a loopback address.
    pub(super) async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        is_local: bool,
    ) -> Answer {
        let (head, mut body) = request.into_parts();
        let path = self.own_path(head.uri.path());
        let is_rpc = head.method == Method::POST && !a2a::is_rest(path);
        let mut asker =
            Asker { dialect: if is_rpc { Dialect::A2aRpc } else { Dialect::A2aRest }, id: None };
        let expects_go_ahead = head.headers.contains_key(header::EXPECT);
        let answer =
            if is_local && web::is_from_outside(&head.headers, self.settings.public_url.as_ref()) {
                Err(Failure::FromOutside)
            } else if !self.warden.board.is_briefed() {
                asker.id = Box::pin(self.read_id(&head, &mut body)).await;
                Err(Failure::Unbriefed)
            } else if let Some(ticket) = path.strip_prefix(push::PATH) {
                asker.dialect = Dialect::A2aRest;
                Box::pin(self.relay_push(&head, ticket, &mut body)).await
            } else if let Some(path) = path.strip_prefix(oauth::METADATA) {
                Box::pin(self.serve_metadata(&head, path)).await
            } else {
                match Address::parse(path).and_then(|address| self.identify(&head, address)) {
                    Ok(visit) => self.serve_visit(&visit, &mut body, &mut asker).await,
                    Err(failure) => {
                        asker.id = Box::pin(self.read_id(&head, &mut body)).await;
                        Err(failure)
                    }
                }
            };
        answer.unwrap_or_else(|failure| {
            if !expects_go_ahead && !matches!(failure, Failure::BrokenBody) {
                body::discard(body);
            }
            failure.respond(&asker).map(Either::Left)
        })
    }

    /// Even a stranger gets an answer that its client can match to the request.
    async fn read_id(&self, head: &Parts, body: &mut Incoming) -> Option<serde_json::Value> {
        let stranger = (&AgentId::anonymous(), Side::Caller);
        let body = self.budget.read(stranger, SMALL_BYTES, &head.headers, body).await.ok()?;
        Call::read(Protocol::Mcp, "", &body.plain).ok()?.id
    }

    async fn serve_visit(
        &self,
        visit: &Visit<'_>,
        body: &mut Incoming,
        asker: &mut Asker,
    ) -> Result<Answer, Failure> {
        let (protocol, given) = (visit.protocol, &visit.head.headers);
        if protocol == Protocol::Mcp {
            asker.dialect = Dialect::Mcp;
        }
        let body =
            self.budget.read((visit.source, Side::Caller), self.budget.limit, given, body).await?;
        let call = crunch(body.plain.len(), || Call::read(protocol, &visit.path, &body.plain));
        let mut call = call.map_err(|_| Failure::TooDeep)?;
        asker.id.clone_from(&call.id);
        if call.id.is_some() && protocol == Protocol::A2a {
            asker.dialect = Dialect::A2aRpc;
        }
        call.knows_nerve |= match protocol {
            Protocol::A2a => a2a::asks_for_extension(given),
            Protocol::Mcp => {
                session_of(given).is_some_and(|id| lock(&self.aware_sessions).get(&id).is_some())
            }
        };
        let plan = self.plan(visit, &call).await?;
        let sent = self.deliver(visit, &plan, &mut call, body).await.map_err(|failure| {
            // An MCP client answers this by starting again, and so finds another member.
            match plan.session.is_some() && failure.closes_channel() {
                true => Failure::SessionGone(Some(failure.into())),
                false => failure,
            }
        })?;
        let answer = self.answer(visit, &call, asker, sent).await;
        gather_writes().await;
        answer
    }

    /// Tries the channels of the plan in turn. One is left for the next only if its agent is sure
    /// not to have had the request.
    async fn deliver(
        &self,
        visit: &Visit<'_>,
        plan: &Plan,
        call: &mut Call,
        body: Whole,
    ) -> Result<Sent, Failure> {
        let (mut body, mut first_failure, mut is_deferred) = (Some(body), None, false);
        for (place, channel) in plan.channels.iter().enumerate() {
            if is_deferred && !self.warden.is_covered(channel, call) {
                continue;
            }
            let is_last = place + 1 == plan.channels.len();
            let whole =
                if is_last { body.take() } else { body.clone() }.expect("only the last takes it");
            let failure = match self.attempt(visit, plan, channel, call, whole, is_last).await {
                Ok(sent) => return Ok(sent),
                Err(failure) => failure,
            };
            match (&failure, visit.route) {
                (
                    Failure::Unreachable(..) | Failure::Interrupted(_) | Failure::TimedOut(_),
                    Some(route),
                ) => {
                    route.note_failure(&channel.target);
                }
                (Failure::Refused(Refusal::LowConfidence { .. }), Some(route)) => {
                    let all: Vec<_> =
                        route.members().iter().map(|member| visit.channel_to(member)).collect();
                    lock(&self.warden.gate).share_cooldown(channel, &all);
                }
                _ => {}
            }
            if !failure.allows_another() {
                return Err(failure);
            }
            is_deferred |= matches!(failure, Failure::Refused(Refusal::Deferred(_)));
            first_failure.get_or_insert(failure);
        }
        Err(first_failure.expect("a plan has a channel"))
    }

    async fn attempt(
        &self,
        visit: &Visit<'_>,
        plan: &Plan,
        channel: &ChannelId,
        call: &mut Call,
        body: Whole,
        is_last: bool,
    ) -> Result<Sent, Failure> {
        let (upstream, given) = (&self.upstreams[&channel.target], &visit.head.headers);
        let uri =
            upstream.uri(visit.address.rest, visit.head.uri.query()).ok_or(Failure::BadPath)?;
        let is_activated =
            visit.protocol == Protocol::A2a && call.knows_nerve && a2a::asks_for_extension(given);
        if upstream.requires_extension && !is_activated && (call.is_new() || call.task().is_some())
        {
            return Err(Failure::ExtensionRequired);
        }
        let mut headers = headers::outgoing(given, visit.address.token);
        if is_activated {
            a2a::activate_extension(&mut headers);
        }
        if let Some(session) = &plan.session {
            headers.insert(mcp::SESSION_HEADER, session.clone());
        }
        let (permit, mut exchange, body) = crunch(body.plain.len(), || {
            let (permit, revised) =
                self.warden.admit(channel, visit.protocol, call, &body.plain)?;
            let content = revised.as_ref().map_or(&body.plain[..], String::as_bytes);
            let revised = self.redirect_webhooks(visit, channel, call, content).or(revised);
            let exchange = Exchange::start(&self.warden, channel, visit.protocol, call, &permit);
            Ok::<_, Refusal>((permit, exchange, body.replaced(revised, &mut headers)))
        })?;
        (exchange.route, exchange.session) = (visit.route.cloned(), session_of(given));
        exchange.trace_id = super::headers::trace_id(given).map(Into::into);
        if is_last {
            call.forget_text();
        }
        let is_card = call.intent == Intent::Card;
        let deadline = Deadline::after(if is_card {
            QUICK_TIMEOUT.min(self.settings.reply_timeout)
        } else {
            self.settings.reply_timeout
        });
        let method = visit.head.method.clone();
        gather_writes().await;
        let sending = async {
            match is_card {
                true => {
                    Box::pin(self.fetch_card(visit, &permit, &channel.target, (uri, headers, body)))
                        .await
                }
                false => self.send(&permit, &channel.target, method, (uri, headers, body)).await,
            }
        };
        let response = self.supervise(&mut exchange, deadline, sending).await?;
        if let (Intent::Greeting { .. }, true) = (&call.intent, call.knows_nerve) {
            let session = headers::text(response.headers(), mcp::SESSION_HEADER);
            if let Some(session) =
                session.map(|id| Self::session_for_caller(visit, &channel.target, id))
            {
                lock(&self.aware_sessions).put(clock::now(), Digest::of(session), ());
            }
        }
        Ok(Sent { exchange, response, deadline })
    }

    /// Waits on an agent, unless its channel is blocked or its time runs out first.
    pub(super) async fn supervise<T>(
        &self,
        exchange: &mut Exchange,
        deadline: Deadline,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            outcome = work => outcome.map_err(|failure| match failure {
                Failure::Busy => failure,
                _ => exchange.break_off(failure),
            }),
            refusal = self.warden.board.blocked(&exchange.channel) => Err(exchange.cut(refusal)),
            failure = deadline.passed() => Err(exchange.break_off(failure)),
        }
    }

    /// The only way out of the gateway, and it takes a permit.
    pub(super) async fn send(
        &self,
        _: &Permit,
        receiver: &AgentId,
        method: Method,
        (target, headers, body): (Target<'_>, HeaderMap, Bytes),
    ) -> Result<Response<Incoming>, Failure> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, target.path, headers);
        self.client.send(target.base, request).await.map_err(|error| match error {
            Unanswered::NotSent(error) => {
                Failure::Unreachable(receiver.clone(), web::root_cause(&*error))
            }
            Unanswered::BrokeOff(error) => Failure::Interrupted(web::root_cause(&error)),
        })
    }
}

/// Lets the other calls that are ready come this far too. Their writes then follow each other, and
/// the process that reads them is woken once for all, which under load saves a fifth of the cost.
async fn gather_writes() {
    tokio::task::yield_now().await;
}

fn session_of(headers: &HeaderMap) -> Option<Digest> {
    headers.get(super::headers::SESSION).map(Digest::of)
}
