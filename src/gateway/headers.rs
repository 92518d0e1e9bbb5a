//! The headers that end at the gateway.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

pub(super) const CALLER: HeaderName = HeaderName::from_static("nerve-caller");
pub(super) const SESSION: HeaderName =
    HeaderName::from_static(crate::protocol::mcp::SESSION_HEADER);
const TRACE: HeaderName = HeaderName::from_static("traceparent");

/// The caller's headers as the agent gets them. `Authorization` is the agent's, and passes.
pub(super) fn outgoing(headers: &HeaderMap, token: Option<&str>) -> HeaderMap {
    let mut headers = headers.clone();
    // A browser's Referer, or a header from a proxy in front, can hold a URL with the token.
    let holds_token = |value: &HeaderValue| {
        token.is_some_and(|token| {
            value.len() >= token.len()
                && memchr::memmem::find(value.as_bytes(), token.as_bytes()).is_some()
        })
    };
    remove_hop_by_hop_and(&mut headers, |name, value| {
        matches!(name.as_str(), "expect" | "referer") || name == CALLER || holds_token(value)
    });
    // Compressing would cost the agent time, and the gateway the time to undo it.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers
}

/// The second field of a W3C `traceparent`.
pub(super) fn trace_id(headers: &HeaderMap) -> Option<&str> {
    let id = headers.get(TRACE)?.to_str().ok()?.split('-').nth(1)?;
    (id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// An agent's headers as the caller gets them. Only the gateway speaks for the gateway.
pub(super) fn incoming(headers: &mut HeaderMap) {
    remove_hop_by_hop_and(headers, |name, _| {
        name.as_str() == "nerve-refusal" || name == header::ALT_SVC
    });
}

fn remove_hop_by_hop_and(
    headers: &mut HeaderMap,
    is_unwanted: impl Fn(&HeaderName, &HeaderValue) -> bool,
) {
    let lists =
        headers.get_all(header::CONNECTION).into_iter().filter(|list| *list != "keep-alive");
    let named = Vec::from_iter(lists.flat_map(|list| list.to_str().unwrap_or_default().split(',')));
    let is_named = |name: &str| named.iter().any(|named| named.trim().eq_ignore_ascii_case(name));
    // The two would let a reader that trusts the length see another body than the one checked.
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    let unwanted = headers.iter().filter(|(name, value)| {
        matches!(
            name.as_str(),
            "connection"
                | "keep-alive"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "transfer-encoding"
                | "upgrade"
        ) || (is_named(name.as_str()) && *name != header::CONTENT_ENCODING)
            || (is_chunked && *name == header::CONTENT_LENGTH)
            || is_unwanted(name, value)
    });
    for name in unwanted.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

pub(super) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(super) fn is_type(headers: &HeaderMap, kind: &str) -> bool {
    text(headers, header::CONTENT_TYPE).is_some_and(|given| {
        given.as_bytes().windows(kind.len()).any(|part| part.eq_ignore_ascii_case(kind.as_bytes()))
    })
}
