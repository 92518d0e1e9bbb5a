//! The handlers that read and steer the network and its prober.

use std::collections::HashSet;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};

use super::Api;
use super::access::Holder;
use super::answer::{Answer, Refused, answer, off_thread, unreadable};
use crate::api::{
    AttestationRow, Author, Briefing, BriefingQuery, Disclosure, MAX_FILTER_BYTES, MAX_PINNED,
    Place, ProbeRequest, REPORTS, Receipt, Reports, Row, RunDetail, RunRow, Scene, SceneQuery,
    Status, SurfaceQuery, Tab,
};
use crate::attest::Review;
use crate::gateway::Report;
use crate::network::{Action, Command, Feedback, Finding, Focus, Input, SurfaceAnswer};
use crate::node::{Publisher, query_surface};
use crate::protocol::MAX_ID_BYTES;
use crate::support::Problem;

/// How long a briefing waits for a new policy. Postures are never older than this.
const BRIEFING_WAIT: Duration = Duration::from_secs(2);
/// How much of the common prefix of a canary's replies a scene keeps.
const SCENE_CONTEXT_CHARS: usize = 300;

impl Api {
    async fn submit(&self, input: Input) -> Result<Receipt, Problem> {
        match &self.cluster {
            Some(cluster) => cluster.submit(&self.engine, input).await,
            None => self.engine.ask(|engine| engine.submit(input)).await,
        }
    }

    fn publisher(&self) -> Result<Publisher, Problem> {
        let (home, config) = (&self.shared.home, &self.shared.config());
        Publisher::open(home, config, &Publisher::usual_root(home, config))?
            .ok_or_else(Publisher::nothing_signed)
    }
}

pub(super) async fn status(
    State(api): State<Api>,
    focus: Result<Query<Focus>, QueryRejection>,
) -> Answer<Status> {
    let Query(focus) = focus.map_err(unreadable)?;
    // Read first, so that a probe never shows as finished before its surface is there.
    let probes = api.probes.statuses();
    Ok(Json(Status { probes, ..api.engine.ask(move |engine| engine.status(&focus)).await? }))
}

pub(super) async fn scene(
    State(api): State<Api>,
    Extension(holder): Extension<Holder>,
    body: Result<Json<SceneQuery>, JsonRejection>,
) -> Answer<Scene> {
    let Json(query) = body.map_err(unreadable)?;
    if query.pinned.len() > MAX_PINNED || query.arrangement.filter.len() > MAX_FILTER_BYTES {
        return Err(unreadable(format!(
            "a query takes {MAX_PINNED} pinned rows and a filter of {MAX_FILTER_BYTES} bytes"
        )));
    }
    let (progress, probes, leaks) =
        (api.probes.statuses(), api.probes.clone(), api.intake.sketcher.load().leaks());
    let Json((records, query)) = off_thread(move || Ok((probes.records(&query), query))).await?;
    let built = api.engine.ask(move |engine| {
        let scene = engine.scene(&query, records, leaks)?;
        let example = match &query.place {
            Place::Agent(id, Tab::Why) => engine.network().find_agent_example(id),
            _ => None,
        };
        Ok((scene, example))
    });
    let (mut scene, example) = built.await?;
    scene.canary_example = (api.decrypt_example(&holder, example))
        .map(|comparison| comparison.make_excerpt(SCENE_CONTEXT_CHARS));

    let rows = scene.pages.iter().flat_map(|page| &page.rows).filter_map(Row::agent);
    let shown = HashSet::<_>::from_iter(
        rows.chain(scene.profile.iter().map(|own| &own.agent)).map(|own| &own.agent_id),
    );
    let progress = progress.into_iter().filter(|probe| shown.contains(&probe.agent_id));
    scene.probes = progress.map(|probe| (probe.agent_id, probe.progress)).collect();
    Ok(Json(scene))
}

pub(super) async fn command(
    State(api): State<Api>,
    Extension(holder): Extension<Holder>,
    body: Result<Json<Command>, JsonRejection>,
) -> Answer<Receipt> {
    let Json(Command { action, by, reason }) = body.map_err(unreadable)?;
    let command =
        holder.command(Author { by: Some(by).filter(|by| !by.is_empty()), reason }, action)?;
    answer(api.submit(Input::Command(command)).await, StatusCode::CONFLICT)
}

pub(super) async fn feedback(
    State(api): State<Api>,
    body: Result<Json<Feedback>, JsonRejection>,
) -> Answer<Receipt> {
    let Json(feedback) = body.map_err(unreadable)?;
    if feedback.task_id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
        return Err(unreadable(format!("`task_id` is over {MAX_ID_BYTES} bytes")));
    }
    answer(api.submit(Input::Feedback(feedback)).await, StatusCode::CONFLICT)
}

pub(super) async fn check(State(api): State<Api>) -> Answer<Vec<Finding>> {
    let leaks = api.intake.sketcher.load().leaks();
    answer(
        api.engine
            .ask(move |engine| engine.view().map(|(network, now)| network.audit(now, leaks)))
            .await,
        StatusCode::SERVICE_UNAVAILABLE,
    )
}

pub(super) async fn briefing(
    State(api): State<Api>,
    query: Result<Query<BriefingQuery>, QueryRejection>,
) -> Answer<Briefing> {
    let Query(BriefingQuery { channel, after }) = query.map_err(unreadable)?;
    if !api.board.is_briefed() {
        return Err(Problem::new("this controller has had no policy yet", "start NATS").into());
    }
    let mut versions = api.board.versions();
    let _ = tokio::time::timeout(BRIEFING_WAIT, versions.wait_for(|now| Some(*now) != after)).await;
    // Read first, so that a policy is never older than its version says.
    let version = *versions.borrow();
    let (policy, postures) = (api.board.policy().clone(), api.board.postures().narrowed(&channel));
    Ok(Json(Briefing { version, policy, postures, witness: api.witness }))
}

/// Reports count as gateway traffic and can restrict an agent, so the `ingest` role is not
/// sufficient: the envelope proves that the sender has the network's secret.
pub(super) async fn report(
    State(api): State<Api>,
    body: Result<Bytes, BytesRejection>,
) -> Answer<()> {
    let envelope = body.map_err(unreadable)?;
    let json = api.report_cipher.decrypt(REPORTS.as_bytes(), &envelope).map_err(|error| {
        let cause = format!("the body is not encrypted with this network's secret: {error}");
        let remedy = "run `nerve wrap` of the node's version with the node's --home; \
            other programs post to /v1/observations";
        Refused(StatusCode::BAD_REQUEST, Problem::new(cause, remedy))
    })?;
    let Reports::<Report> { reports, dropped } =
        serde_json::from_slice(&json).map_err(unreadable)?;
    api.intake.record(reports, dropped).await?;
    Ok(Json(()))
}

pub(super) async fn probe(
    State(api): State<Api>,
    Extension(holder): Extension<Holder>,
    body: Result<Json<ProbeRequest>, JsonRejection>,
) -> Answer<()> {
    let Json(ProbeRequest { agent_id: id, author }) = body.map_err(unreadable)?;
    let (command, probes) =
        (holder.command(author, Action::Probe { names: vec![id.clone()] })?, api.probes);
    off_thread(move || {
        let job = probes.shared.config().job(id.as_str(), None);
        let started = job.and_then(|job| probes.start(&id, job, None, |_, _| Ok(())));
        started.map_err(|problem| Refused(StatusCode::CONFLICT, problem))?;
        Ok(probes.shared.home.note(&command)?)
    })
    .await
}

pub(super) async fn runs(State(api): State<Api>) -> Answer<Vec<RunRow>> {
    off_thread(move || Ok(api.probes.runs()?)).await
}

pub(super) async fn run(State(api): State<Api>, Path(id): Path<String>) -> Answer<RunDetail> {
    off_thread(move || {
        api.probes.run(&id).map_err(|problem| Refused(StatusCode::NOT_FOUND, problem))
    })
    .await
}

pub(super) async fn attestations(State(api): State<Api>) -> Answer<Vec<AttestationRow>> {
    off_thread(move || Ok(api.probes.attestations()?)).await
}

pub(super) async fn verify(
    State(api): State<Api>,
    body: Result<Json<ProbeRequest>, JsonRejection>,
) -> Answer<Review> {
    let Json(request) = body.map_err(unreadable)?;
    off_thread(move || Ok(api.probes.verify(&request.agent_id)?)).await
}

pub(super) async fn disclosure(State(api): State<Api>) -> Answer<Disclosure> {
    off_thread(move || Ok(api.publisher()?.disclosure()?)).await
}

pub(super) async fn publish(
    State(api): State<Api>,
    Extension(holder): Extension<Holder>,
    body: Bytes,
) -> Answer<Disclosure> {
    let author =
        if body.is_empty() { Ok(Author::default()) } else { serde_json::from_slice(&body) };
    let author = author.map_err(unreadable)?;
    off_thread(move || {
        let publisher = api.publisher()?;
        let disclosure = publisher.disclosure()?;
        let command =
            holder.command(author, Action::Publish { folder: disclosure.folder.clone() })?;
        publisher.publish()?;
        Ok(api.shared.home.note(&command).map(|()| disclosure)?)
    })
    .await
}

pub(super) async fn query(
    State(api): State<Api>,
    body: Result<Json<SurfaceQuery>, JsonRejection>,
) -> Answer<SurfaceAnswer> {
    let Json(query) = body.map_err(unreadable)?;
    let read = move || query_surface(&api.shared.home, &api.shared.config(), &query);
    off_thread(move || read().map_err(|problem| Refused(StatusCode::NOT_FOUND, problem))).await
}
