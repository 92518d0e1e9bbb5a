//! Every way that the gateway answers in an agent's place, and how each looks on the wire.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use indicatif::HumanBytes;
use serde_json::Value;

use crate::network::{AgentId, Refusal, rough_duration};
use crate::protocol::jsonrpc::{self, Dialect, Fault};
use crate::protocol::{MAX_DEPTH, NOT_JSON, labels};

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the agent's reply was stopped: {0}")]
    ReplyRefused(Refusal),
    #[error("UnsupportedExtension: this agent requires {} in A2A-Extensions", labels::URI)]
    ExtensionRequired,
    #[error("no valid caller token; send the one from `nerve agent token NAME` in Nerve-Caller")]
    UnknownCaller,
    #[error("no agent is served at this path; the forms are /agents/NAME and /routes/NAME")]
    UnknownAgent,
    /// With the failure of the session's agent, if the id names one.
    #[error("this session cannot go on; start a new one{}", .0.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default())]
    SessionGone(Option<Box<Failure>>),
    #[error(
        "on loopback this gateway answers only to a loopback Host and Origin, or its public_url"
    )]
    FromOutside,
    #[error("the path must stay under the agent's own")]
    BadPath,
    #[error("the request's head did not arrive in time")]
    SlowHead,
    #[error("the body is over the limit of {}", mebibytes(*.0))]
    TooLarge(usize),
    #[error("the body is nested deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("the body did not arrive whole and in time")]
    BrokenBody,
    #[error("the body cannot be decoded; use gzip, deflate, br, zstd or no Content-Encoding")]
    BadEncoding,
    #[error("too much is in flight on this channel; try again")]
    Busy,
    #[error("this gateway has had no policy from a controller yet; try again")]
    Unbriefed,
    /// The request was not sent.
    #[error("{0} cannot be reached: {1}")]
    Unreachable(AgentId, String),
    #[error("the agent broke off, and may have acted on the request: {0}")]
    Interrupted(String),
    #[error("the agent gave no whole answer within {}", rough_duration(*.0))]
    TimedOut(Duration),
    #[error("the agent's reply is over the limit of {}", mebibytes(*.0))]
    ReplyTooLarge(usize),
    #[error("the agent's reply is nested deeper than the limit of {MAX_DEPTH}")]
    ReplyTooDeep,
    #[error("the card of {0} names no JSON-RPC or HTTP+JSON endpoint under its configured url")]
    UnusableCard(AgentId),
}

fn mebibytes(bytes: usize) -> String {
    HumanBytes(bytes as u64).to_string().replace(".00 ", " ")
}

/// Who a failure is told to.
#[derive(Clone, Debug)]
pub(super) struct Asker {
    pub(super) dialect: Dialect,
    /// That of the JSON-RPC request, if it got as far as being read.
    pub(super) id: Option<Value>,
}

impl Failure {
    fn status_and_reason(&self) -> (u16, &'static str) {
        match self {
            Self::Refused(refusal) | Self::ReplyRefused(refusal) => {
                let status = match (self, refusal) {
                    (Self::Refused(_), Refusal::Unreadable(_)) => 400,
                    (_, Refusal::Unreadable(_)) => 502,
                    _ if self.retry_after().is_some() => 429,
                    _ => 403,
                };
                (status, refusal.code_and_rule().0)
            }
            Self::ExtensionRequired => (400, "EXTENSION_SUPPORT_REQUIRED"),
            // A 401 would send an MCP client off to the agent's authorisation server.
            Self::UnknownCaller => (403, "UNKNOWN_CALLER"),
            Self::UnknownAgent => (404, "UNKNOWN_AGENT"),
            Self::SessionGone(cause) => {
                (404, cause.as_ref().map_or("SESSION_GONE", |cause| cause.status_and_reason().1))
            }
            Self::FromOutside => (403, "FOREIGN_ORIGIN"),
            Self::BadPath => (400, "BAD_PATH"),
            Self::SlowHead => (408, "HEAD_INCOMPLETE"),
            Self::TooLarge(_) => (413, "BODY_TOO_LARGE"),
            Self::TooDeep => (400, "BODY_TOO_DEEP"),
            Self::BrokenBody => (408, "BODY_INCOMPLETE"),
            Self::BadEncoding => (415, "BAD_ENCODING"),
            Self::Busy => (503, "GATEWAY_BUSY"),
            Self::Unbriefed => (503, "NO_POLICY"),
            Self::Unreachable(..) => (502, "UPSTREAM_UNREACHABLE"),
            Self::Interrupted(_) => (502, "UPSTREAM_BROKE_OFF"),
            Self::TimedOut(_) => (504, "UPSTREAM_TIMEOUT"),
            Self::ReplyTooLarge(_) => (502, "REPLY_TOO_LARGE"),
            Self::ReplyTooDeep => (502, "REPLY_TOO_DEEP"),
            Self::UnusableCard(_) => (502, "UNUSABLE_CARD"),
        }
    }

    /// Never for a stopped reply: the agent has acted, so the request must not simply be repeated.
    fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused(refusal) = self { refusal.retry_after() } else { None }
    }

    /// Whether the agent is sure not to have had the request, and another might take it.
    pub(super) fn allows_another(&self) -> bool {
        matches!(self, Self::Unreachable(..))
            || matches!(self, Self::Refused(refusal) if refusal.is_about_channel())
    }

    pub(super) fn closes_channel(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(..) | Self::Refused(Refusal::Severed(_) | Refusal::Quarantined(_))
        )
    }

    fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Refused(refusal) | Self::ReplyRefused(refusal) => Some(refusal.code_and_rule().1),
            Self::SessionGone(cause) => cause.as_ref()?.rule(),
            _ => None,
        }
    }

    fn code(&self) -> i64 {
        match self {
            Self::ExtensionRequired => jsonrpc::EXTENSION_REQUIRED,
            // As the agent itself would answer.
            Self::Refused(Refusal::Unreadable(cause)) if cause.starts_with(NOT_JSON) => {
                jsonrpc::PARSE_ERROR
            }
            Self::Refused(Refusal::Unreadable(_)) => jsonrpc::INVALID_REQUEST,
            _ => jsonrpc::REFUSED,
        }
    }

    pub(super) fn to_json(&self, asker: &Asker) -> String {
        let (http_status, reason) = self.status_and_reason();
        let rule = self.rule();
        let fault =
            Fault { http_status, code: self.code(), reason, rule, message: &self.to_string() };
        fault.to_json(asker.dialect, asker.id.as_ref()).to_string()
    }

    pub(super) fn respond(&self, asker: &Asker) -> Response<Full<Bytes>> {
        let (status, reason) = self.status_and_reason();
        // The official clients show a JSON-RPC error's message only when it comes with 200.
        let is_plain_error = match self {
            Self::Refused(_) | Self::ReplyRefused(_) if status == 403 => asker.id.is_some(),
            Self::Refused(_) | Self::ExtensionRequired => {
                status == 400 && asker.dialect == Dialect::A2aRpc
            }
            _ => false,
        };
        let mut response = Response::new(Full::from(self.to_json(asker)));
        if !is_plain_error {
            *response.status_mut() = StatusCode::from_u16(status).expect("these are all valid");
        }
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert("nerve-refusal", HeaderValue::from_static(reason));
        if let Some(wait) = self.retry_after() {
            headers.insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).into());
        }
        response
    }
}
