//! What the node's HTTP handlers share: refusals as JSON.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::support::{self, Problem};

pub(super) struct Refused(pub(super) StatusCode, pub(super) Problem);

pub(super) type Answer<T> = Result<Json<T>, Refused>;

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([("www-authenticate", "Bearer")]);
        (self.0, challenge, Json(self.1)).into_response()
    }
}

/// The node's own trouble, and not the caller's.
impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, problem)
    }
}

pub(super) fn unreadable(cause: impl ToString) -> Refused {
    Refused(StatusCode::BAD_REQUEST, Problem::new(cause, "docs/reference.md describes the API"))
}

pub(super) fn answer<T>(outcome: Result<T, Problem>, failure: StatusCode) -> Answer<T> {
    outcome.map(Json).map_err(|problem| Refused(failure, problem))
}

/// For an answer whose making would hold up the gateway's requests on this thread.
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refused> + Send + 'static,
) -> Answer<T> {
    support::off_thread(work).await.map(Json)
}
