//! The control API, and the prober service. Nothing but health answers without a token.

mod access;
mod alerts;
mod answer;
mod control;
mod endpoints;
mod feed;
mod intake;
mod metrics;
mod service;

use std::sync::Arc;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::{Router, middleware};
use serde_json::Value;

pub(super) use intake::Intake;
pub(super) use service::Service;

use super::Role;
use super::cluster::Cluster;
use super::engine::Requests;
use super::probes::Probes;
use super::shared::Shared;
use crate::api::{
    self, AlertDetail, AttestationRow, Author, BriefingQuery, Disclosure, EventQuery, Ingested,
    ProbeRequest, Receipt, RunDetail, RunRow, Status, StoredEvent, SurfaceQuery,
};
use crate::attest::Review;
use crate::gateway::Board;
use crate::ingest::otlp::Encoding;
use crate::network::{Command, Digest, Feedback, Finding, Focus, ProcessRole, SurfaceAnswer};
use crate::support::Cipher;
use endpoints::{Access, Endpoint};

const MAX_REPORTS_BYTES: usize = 64 << 20;
const READ: Access = Access::Token(Role::Read);
const INGEST: Access = Access::Token(Role::Ingest);
const OPERATE: Access = Access::Token(Role::Operate);

#[derive(Clone)]
pub(super) struct Api {
    pub(super) shared: Arc<Shared>,
    pub(super) witness: Digest,
    pub(super) report_cipher: Cipher,
    pub(super) canary_cipher: Cipher,
    pub(super) board: Arc<Board>,
    pub(super) engine: Requests,
    pub(super) intake: Arc<Intake>,
    pub(super) probes: Arc<Probes>,
    pub(super) service: Arc<Service>,
    pub(super) cluster: Option<Cluster>,
}

/// A process of a cluster that is not a controller. It answers only health and metrics.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) shared: Arc<Shared>,
    pub(super) board: Arc<Board>,
    pub(super) cluster: Cluster,
}

impl Member {
    pub(super) fn router(self) -> Router {
        let table = || {
            let is_ready = async |State(own): State<Self>| {
                let is_gateway = own.cluster.bus.pass().role == ProcessRole::Gateway;
                let can_work = if is_gateway {
                    own.board.is_briefed()
                } else {
                    own.cluster.bus.is_connected()
                };
                verdict(can_work && !own.board.closing.is_cancelled())
            };
            probes(async || verdict(true), is_ready, metrics::of_member)
        };
        endpoints::router(table, &self.shared).with_state(self)
    }
}

#[rustfmt::skip]
fn probes<S: Clone + Send + Sync + 'static, A: 'static, B: 'static, C: 'static>(
    health: impl Handler<A, S>,
    readiness: impl Handler<B, S>,
    metrics: impl Handler<C, S>,
) -> Vec<Endpoint<S>> {
    vec![
        Endpoint::get("/healthz", Access::Open, health).gives_raw("text/plain")
            .does("200 while the process works, and otherwise 503"),
        Endpoint::get("/readyz", Access::Open, readiness).gives_raw("text/plain")
            .does("200 while it is to be sent traffic, and otherwise 503"),
        Endpoint::get("/metrics", READ, metrics).gives_raw(metrics::MEDIA_TYPE)
            .does("Metrics for Prometheus"),
    ]
}

impl Api {
    pub(super) fn control(&self) -> Router {
        endpoints::router(table, &self.shared).with_state(self.clone())
    }

    pub(super) fn service(&self) -> Router {
        endpoints::routes(service::table(), &self.shared).with_state(self.clone())
    }
}

pub(super) fn for_loopback(router: Router) -> Router {
    router.layer(middleware::from_fn(access::keep_local))
}

#[rustfmt::skip]
fn table() -> Vec<Endpoint<Api>> {
    let mut table = vec![
        Endpoint::get(api::STATUS, READ, control::status).query::<Focus>().gives::<Status>()
            .does("The whole network, as `nerve status --json` prints it"),
        Endpoint::get(&format!("{}/{{id}}", api::ALERTS), READ, alerts::get_alert).gives::<AlertDetail>()
            .does("One firing or recently resolved alert; only the `operate` role gets its `canary_example`"),
        Endpoint::get(api::CHECK, READ, control::check).gives::<Vec<Finding>>()
            .does("Whether N-1 to N-18 hold"),
        Endpoint::get(api::EVENTS, READ, feed::page).query::<EventQuery>().gives::<Vec<StoredEvent>>()
            .does("Up to 1,000 events after an id or, without one, the latest"),
        Endpoint::get(api::FEED, READ, feed::stream).query::<EventQuery>().gives_raw("text/event-stream")
            .does("Events as they are saved, after `Last-Event-ID`, else `after`, else from now"),
        Endpoint::post(api::COMMANDS, OPERATE, control::command).takes::<Command>().gives::<Receipt>()
            .does("Applies an operator's command; 409 if its target does not exist or does not take it"),
        Endpoint::post(api::FEEDBACK, INGEST, control::feedback).takes::<Feedback>().gives::<Receipt>()
            .does("Tells how a piece of work turned out"),
        Endpoint::post(api::OBSERVATIONS, INGEST, intake::observations).takes_raw("application/jsonl").gives::<Ingested>()
            .does("Takes observations, one a line"),
        Endpoint::post(api::TRACES, INGEST, intake::traces).takes::<Value>().gives::<Value>()
            .takes_raw(Encoding::Protobuf.media_type()).gives_raw(Encoding::Protobuf.media_type())
            .does("Takes an OTLP/HTTP trace export"),
        Endpoint::post(api::PROBES, OPERATE, control::probe).takes::<ProbeRequest>().gives::<()>()
            .does("Starts an agent's battery; its progress is in the status"),
        Endpoint::get(api::RUNS, READ, control::runs).gives::<Vec<RunRow>>()
            .does("The latest 200 probe runs"),
        Endpoint::get(&format!("{}/{{id}}", api::RUNS), READ, control::run).gives::<RunDetail>()
            .does("One run, task by task"),
        Endpoint::get(api::ATTESTATIONS, READ, control::attestations).gives::<Vec<AttestationRow>>()
            .does("Each signed surface and imported result, with its checks"),
        Endpoint::post(api::VERIFY, READ, control::verify).takes::<ProbeRequest>().gives::<Review>()
            .does("Checks an agent's signed documents, and audits the log"),
        Endpoint::get(api::SITE, READ, control::disclosure).gives::<Disclosure>()
            .does("What publishing would disclose"),
        Endpoint::post(api::SITE, OPERATE, control::publish).takes::<Author>().gives::<Disclosure>()
            .does("Publishes the signed results"),
        Endpoint::post(api::SURFACE_QUERY, READ, control::query).takes::<SurfaceQuery>().gives::<SurfaceAnswer>()
            .does("Whether an agent has been measured to be good at a task"),
        Endpoint::post(api::SCENE, READ, control::scene).takes::<Value>().gives::<Value>()
            .does("Serves the console, in a form that any version may change"),
        Endpoint::get(api::BRIEFING, INGEST, control::briefing).query::<BriefingQuery>().gives::<Value>()
            .does("Serves `nerve wrap`, in a form that any version may change"),
        Endpoint::post(api::REPORTS, INGEST, control::report).up_to(MAX_REPORTS_BYTES).takes_raw(api::REPORTS_MEDIA_TYPE).gives::<()>()
            .does("Serves `nerve wrap`, in a form that any version may change"),
    ];
    table.extend(probes(health, readiness, metrics::of_node).into_iter().chain(service::table()));
    table
}

/// A word and no more, since anyone may ask.
fn verdict(holds: bool) -> (StatusCode, &'static str) {
    if holds {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n")
    }
}

async fn health(State(api): State<Api>) -> (StatusCode, &'static str) {
    verdict(api.engine.is_heard())
}

async fn readiness(State(api): State<Api>) -> (StatusCode, &'static str) {
    let is_in_touch = api.cluster.as_ref().is_none_or(|own| own.bus.is_connected());
    verdict(api.engine.is_heard() && is_in_touch && !api.board.closing.is_cancelled())
}
