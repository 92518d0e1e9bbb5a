//! A2A push notifications. The agent is given an address at the gateway in place of a listed
//! webhook, so that what it sends there meets the channel's rules.

use aws_lc_rs::aead::{AES_128_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use base64ct::{Base64UrlUnpadded, Encoding};
use http::request::Parts;
use http::{Method, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;
use url::{Position, Url};

use super::address::{Visit, climbs};
use super::body::{SMALL_BYTES, Side, crunch};
use super::exchange::Exchange;
use super::failure::Failure;
use super::pool::Target;
use super::request::Answer;
use super::{Gateway, Incident, headers};
use crate::network::{ChannelId, Direction, Gate};
use crate::protocol::{Call, Document, Edits, Intent, Json, Protocol, a2a};

pub(super) const PATH: &str = "/push/";
const MAX_URL_BYTES: usize = 4096;

/// Seals a channel and a webhook into a ticket. The agent can neither read nor forge one, and it
/// needs no record, so it outlasts a restart.
pub struct Webhooks(LessSafeKey);

impl Webhooks {
    pub fn new(key: &[u8; 16]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_128_GCM_SIV, key).expect("the key fits")))
    }

    /// GCM-SIV is safe with one nonce, and the same webhook then always gets the same ticket.
    fn nonce() -> Nonce {
        Nonce::assume_unique_for_key([0; 12])
    }

    fn seal(&self, channel: &ChannelId, url: &str) -> String {
        let mut ticket = format!("{channel} {url}").into_bytes();
        self.0
            .seal_in_place_append_tag(Self::nonce(), Aad::empty(), &mut ticket)
            .expect("it is short");
        Base64UrlUnpadded::encode_string(&ticket)
    }

    fn open(&self, ticket: &str) -> Option<(ChannelId, String)> {
        let mut sealed = Base64UrlUnpadded::decode_vec(ticket).ok()?;
        let plain = self.0.open_in_place(Self::nonce(), Aad::empty(), &mut sealed).ok()?;
        let (channel, url) = str::from_utf8(plain).ok()?.split_once(' ')?;
        Some((channel.parse().ok()?, url.into()))
    }

    /// An answer about webhooks, with the caller's own addresses back in it.
    pub(super) fn restore(&self, answer: &[u8]) -> Option<String> {
        change_urls(answer, |url| Some(self.open(url.rsplit_once(PATH)?.1)?.1))
    }
}

impl Gateway {
    /// The request with its listed webhooks pointed at the gateway, if it has any.
    pub(super) fn redirect_webhooks(
        &self,
        visit: &Visit<'_>,
        channel: &ChannelId,
        call: &Call,
        body: &[u8],
    ) -> Option<String> {
        match &call.intent {
            Intent::Work(work) if work.has_webhook => {}
            Intent::Webhook(_) => {}
            _ => return None,
        }
        change_urls(body, |url| {
            if self.listed(url).is_none() {
                self.warden.report(channel, Direction::Request, Incident::Bypass);
                return None;
            }
            Some(format!(
                "{}{PATH}{}",
                self.public_base(visit.head),
                self.webhooks.seal(channel, url)
            ))
        })
    }

    fn listed(&self, text: &str) -> Option<Target<'_>> {
        let url = Url::parse(text).ok().filter(|_| text.len() <= MAX_URL_BYTES)?;
        let is_under = |listed: &&Url| {
            let rest = url.path().strip_prefix(listed.path().trim_end_matches('/'));
            listed.origin() == url.origin()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_plain = url.username().is_empty() && url.password().is_none() && !climbs(url.path());
        let base = self.settings.webhooks.iter().find(is_under).filter(|_| is_plain)?;
        Some(Target { base, path: url[Position::BeforePath..Position::AfterQuery].parse().ok()? })
    }

    pub(super) async fn relay_push(
        &self,
        head: &Parts,
        ticket: &str,
        body: &mut Incoming,
    ) -> Result<Answer, Failure> {
        let opened = self.webhooks.open(ticket).filter(|_| head.method == Method::POST);
        // The config may have changed since the ticket was made.
        let current = opened.and_then(|(channel, url)| {
            let uri = self.listed(&url)?;
            self.upstreams.contains_key(&channel.target).then_some((channel, uri))
        });
        let (channel, uri) = current.ok_or(Failure::UnknownAgent)?;
        let whole = self
            .budget
            .read((&channel.source, Side::Caller), self.budget.limit, &head.headers, body)
            .await?;
        let mut exchange = Exchange::unprompted(&self.warden, &channel, Protocol::A2a);
        let revised = crunch(whole.plain.len(), || exchange.inspect(&whole.plain, |_| true));
        // The agent is the one asking here, so a refusal is of its request.
        let revised = revised.map_err(|failure| match failure {
            Failure::ReplyRefused(refusal) => Failure::Refused(refusal),
            _ => Failure::TooDeep,
        })?;
        drop(exchange);

        let permit = Gate::pass(&self.warden.board.policy(), &channel)?;
        let mut headers = headers::outgoing(&head.headers, None);
        let body = whole.replaced(revised, &mut headers);
        let sending = self.send(&permit, &channel.source, Method::POST, (uri, headers, body));
        let receipt = async {
            let (receipt, mut body) = sending.await?.into_parts();
            // Read, so that the connection can be used again. Only the status goes back.
            let _ = self
                .budget
                .read((&channel.source, Side::Agent), SMALL_BYTES, &receipt.headers, &mut body)
                .await;
            let mut response = Response::new(Either::Left(Full::default()));
            *response.status_mut() = receipt.status;
            Ok(response)
        };
        let limit = self.settings.reply_timeout;
        timeout(limit, receipt).await.map_err(|_| Failure::TimedOut(limit))?
    }
}

fn change_urls(body: &[u8], change: impl Fn(&str) -> Option<String>) -> Option<String> {
    let (document, mut edits) = (Document::parse(body).ok()?, Edits::default());
    for url in a2a::webhooks(document.root()) {
        if let Some(changed) = Json::text(url).and_then(|url| change(&url)) {
            edits.replace(url, Value::from(changed));
        }
    }
    edits.apply(&document)
}
