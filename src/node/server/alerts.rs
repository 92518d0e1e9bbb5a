//! One alert in full. This is the only place where the API decrypts canary text.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};

use super::Api;
use super::access::Holder;
use super::answer::{Answer, Refused, unreadable};
use crate::api::{AlertDetail, CanaryComparison};
use crate::network::CanaryExample;
use crate::node::Role;
use crate::support::Problem;

impl Api {
    /// Returns None unless `holder` has the `operate` role (N-7). An example that does not decrypt
    /// is also None, so that the alert itself stays readable.
    pub(super) fn decrypt_example(
        &self,
        holder: &Holder,
        example: Option<CanaryExample>,
    ) -> Option<CanaryComparison> {
        let example = example.filter(|_| holder.role == Role::Operate)?;
        CanaryComparison::decrypt(example, &self.canary_cipher)
            .inspect_err(|error| tracing::debug!(%error, "cannot decrypt a canary example"))
            .ok()
    }
}

pub(super) async fn get_alert(
    State(api): State<Api>,
    Extension(holder): Extension<Holder>,
    path: Result<Path<u64>, PathRejection>,
) -> Answer<AlertDetail> {
    let Path(id) = path.map_err(unreadable)?;
    let found = api.engine.ask(move |engine| {
        let (network, _) = engine.view()?;
        Ok(network.find_alert(id).map(|alert| (alert.clone(), network.get_alert_example(alert))))
    });
    let (alert, example) = found.await?.ok_or_else(|| {
        let cause = format!("no alert {id} is firing or has recently resolved");
        let remedy = "`nerve alert list` shows the ids, and `nerve events` the older alerts";
        Refused(StatusCode::NOT_FOUND, Problem::new(cause, remedy))
    })?;
    Ok(Json(AlertDetail { alert, canary_example: api.decrypt_example(&holder, example) }))
}
