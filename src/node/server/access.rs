//! Who is calling the control API, and whether they may.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::answer::Refused;
use crate::api::Author;
use crate::network::{Action, Command};
use crate::node::Role;
use crate::node::shared::Shared;
use crate::support::{Problem, http as web};

/// Proof that a token was shown.
#[derive(Clone)]
pub(super) struct Holder {
    /// None for the node's own token.
    name: Option<String>,
    pub(super) role: Role,
}

impl Holder {
    pub(super) fn of(shared: &Shared, headers: &HeaderMap) -> Option<Self> {
        if bears(headers, &shared.token) {
            return Some(Self { name: None, role: Role::Operate });
        }
        let config = shared.config();
        let mut named = config.node.tokens.iter();
        let (name, grant) =
            named.find(|(name, own)| bears(headers, &own.token(name, &shared.token)))?;
        Some(Self { name: Some(name.clone()), role: grant.role })
    }

    /// Only the holder of the node's own token, who could edit the store anyway, may give a name.
    pub(super) fn command(&self, author: Author, action: Action) -> Result<Command, Refused> {
        let author = Author { by: self.name.clone().or(author.by), ..author };
        author.command(action).map_err(|problem| Refused(StatusCode::BAD_REQUEST, problem))
    }
}

pub(super) fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given =
        headers.get(header::AUTHORIZATION).and_then(|own| own.as_bytes().split_at_checked(7));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case(b"Bearer ") && given.ct_eq(token.as_bytes()).into()
    })
}

/// Without a role, any token will do.
pub(super) async fn authorise(
    State((shared, needed)): State<(Arc<Shared>, Option<Role>)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let Some(holder) = Holder::of(&shared, request.headers()) else {
        let remedy =
            "use the node's --home, or set NERVE_TOKEN to what `nerve token NAME` prints there";
        let problem = Problem::new("the node does not know this token", remedy);
        return Err(Refused(StatusCode::UNAUTHORIZED, problem));
    };
    if let Some(needed) = needed.filter(|needed| ![*needed, Role::Operate].contains(&holder.role)) {
        let cause = format!("this token may only {}", holder.role);
        let remedy = format!("use one that has `role = \"{needed}\"` under [tokens]");
        return Err(Refused(StatusCode::FORBIDDEN, Problem::new(cause, remedy)));
    }
    request.extensions_mut().insert(holder);
    Ok(next.run(request).await)
}

/// For a plain loopback listener, which a web page could otherwise reach through the browser.
pub(super) async fn keep_local(request: Request, next: Next) -> Result<Response, Refused> {
    if web::is_from_outside(request.headers(), None) {
        let remedy = "call it as 127.0.0.1 or localhost, or set `tls_in_front` behind a proxy";
        let problem = Problem::new("the Host or Origin is not loopback", remedy);
        return Err(Refused(StatusCode::FORBIDDEN, problem));
    }
    Ok(next.run(request).await)
}
