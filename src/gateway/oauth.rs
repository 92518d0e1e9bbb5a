//! OAuth discovery (RFC 9728) through the gateway. A client accepts only metadata that names the
//! URL it called, so the gateway serves the agent's metadata under its own name. It never talks to
//! the authorisation server.

use std::sync::LazyLock;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, header};
use http_body_util::{Either, Full};
use regex::Regex;
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::Gateway;
use super::address::{Address, Visit, climbs};
use super::body::{SMALL_BYTES, Side};
use super::failure::Failure;
use super::request::{Answer, QUICK_TIMEOUT};
use crate::network::{AgentId, ChannelId, Gate};
use crate::support::lock;

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";

impl Gateway {
    /// Points the `resource_metadata` of a `WWW-Authenticate` challenge at the gateway.
    pub(super) fn relocate_challenge(
        &self,
        visit: &Visit<'_>,
        target: &AgentId,
        challenge: &str,
    ) -> Option<String> {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"resource_metadata=("[^"]*"|[^\s,]+)"#).expect("the pattern is valid")
        });
        let field = FIELD.captures(challenge)?.get(1)?;
        // Only its path is kept, so that nothing but the agent's own host is ever asked.
        let url = self.upstreams[target].url.join(field.as_str().trim_matches('"')).ok()?;
        lock(&self.metadata_paths).insert(target.clone(), url.path().into());
        let (before, after) = (&challenge[..field.start()], &challenge[field.end()..]);
        Some(format!(
            "{before}\"{}{METADATA}{}\"{after}",
            self.public_base(visit.head),
            visit.address.prefix
        ))
    }

    /// It needs no token, as clients send none of their headers for it. So that a stranger learns
    /// little, every failure is the same.
    pub(super) async fn serve_metadata(&self, head: &Parts, path: &str) -> Result<Answer, Failure> {
        let address = Address::parse(self.own_path(path))?;
        let caller = address
            .token
            .map(|token| self.callers.identify(Some(token)).ok_or(Failure::UnknownCaller));
        let (caller, (members, _)) = (caller.transpose()?, self.destination(address)?);
        let search = async {
            for target in members.iter().filter(|_| head.method == Method::GET) {
                let channel =
                    ChannelId { source: caller.unwrap_or(target).clone(), target: target.clone() };
                if let Some(metadata) = self.fetch_metadata(&channel).await {
                    return Some(metadata);
                }
            }
            None
        };
        let found = timeout(QUICK_TIMEOUT, search).await.ok().flatten();
        let mut metadata = found.ok_or(Failure::UnknownAgent)?;

        // The client gives `resource` to the authorisation server, which must not see a caller
        // token. A parent of the URL that it called serves as well.
        let base = self.public_base(head);
        let ours = if address.token.is_some() { base } else { base + address.prefix };
        let is_ours = |theirs: &str| {
            let parts = |url: &str| {
                Url::parse(url).map(|url| format!("{}/", url.as_str().trim_end_matches('/')))
            };
            matches!((parts(&ours), parts(theirs)), (Ok(ours), Ok(theirs)) if ours.starts_with(&theirs))
        };
        if !metadata["resource"].as_str().is_some_and(is_ours) {
            metadata["resource"] = ours.into();
            metadata.as_object_mut().map(|fields| fields.shift_remove("signed_metadata"));
        }
        let mut response = Response::new(Either::Left(Full::from(metadata.to_string())));
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(response)
    }

    async fn fetch_metadata(&self, channel: &ChannelId) -> Option<Value> {
        let (target, upstream) = (&channel.target, &self.upstreams[&channel.target]);
        let permit = Gate::pass(&self.warden.board.policy(), channel).ok()?;
        let named = lock(&self.metadata_paths).get(target).cloned();
        let usual =
            [format!("{METADATA}{}", upstream.url.path().trim_end_matches('/')), METADATA.into()];
        for path in
            named.filter(|path| path.contains(METADATA) && !climbs(path)).into_iter().chain(usual)
        {
            let request = (upstream.uri_at_root(&path)?, HeaderMap::new(), Bytes::new());
            let (head, mut body) =
                self.send(&permit, target, Method::GET, request).await.ok()?.into_parts();
            let whole = self
                .budget
                .read((target, Side::Agent), SMALL_BYTES, &head.headers, &mut body)
                .await;
            let metadata =
                whole.ok().and_then(|whole| serde_json::from_slice::<Value>(&whole.plain).ok());
            if let Some(metadata) =
                metadata.filter(|found| head.status.is_success() && found["resource"].is_string())
            {
                return Some(metadata);
            }
        }
        None
    }
}
