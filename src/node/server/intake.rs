//! Traffic that is reported to the node: observations, and spans. Its text ends here.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Api;
use super::answer::{Answer, Refused, off_thread, unreadable};
use crate::api::Ingested;
use crate::detect::Sketcher;
use crate::gateway::Report;
use crate::ingest::otlp::{self, Encoding, MAX_EXPORT_BYTES, Span, Traces};
use crate::ingest::{self, BadRecord};
use crate::network::Timestamp;
use crate::node::engine::Requests;
use crate::support::{self, Problem, lock};

/// More than a batch from `nerve ingest` can hold.
const MAX_REJECTED: usize = 200_000;
/// Bodies that are read at once. This bounds memory, and slows a sender to the node's own pace.
const MAX_BODIES: usize = 4;
const WAIT_FOR_TURN: Duration = Duration::from_secs(5);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const RELEASE_EVERY: Duration = Duration::from_millis(500);

pub(in crate::node) struct Intake {
    pub(in crate::node) sketcher: ArcSwap<Sketcher>,
    engine: Requests,
    traces: Mutex<Traces>,
    turns: Arc<Semaphore>,
    /// Traces wait by a clock that cannot be set.
    started: Instant,
}

impl Intake {
    pub(in crate::node) fn new(sketcher: Sketcher, engine: Requests) -> Arc<Self> {
        let (sketcher, turns) =
            (ArcSwap::from_pointee(sketcher), Semaphore::new(MAX_BODIES).into());
        Arc::new(Self {
            sketcher,
            engine,
            traces: Mutex::default(),
            turns,
            started: Instant::now(),
        })
    }

    /// Lets go of the traces that have waited long enough.
    pub(in crate::node) async fn run(self: Arc<Self>) {
        while self.clone().take_spans(Vec::new()).await.is_ok() {
            tokio::time::sleep(RELEASE_EVERY).await;
        }
    }

    pub(in crate::node) async fn finish(&self) -> Result<(), Problem> {
        let rest = lock(&self.traces).finish(&self.sketcher.load());
        self.record(rest.into_iter().map(Report::Reported).collect(), 0).await.map(drop)
    }

    /// Gives the places of the reports that the network has no room for.
    pub(super) async fn record(
        &self,
        reports: Vec<Report>,
        dropped: u64,
    ) -> Result<Vec<usize>, Problem> {
        if reports.is_empty() && dropped == 0 {
            return Ok(Vec::new());
        }
        self.engine.ask(move |engine| engine.record(reports, dropped)).await
    }

    async fn take_spans(self: Arc<Self>, spans: Vec<Span>) -> Result<(), Problem> {
        let (own, now) = (self.clone(), Timestamp::default() + self.started.elapsed());
        let release =
            move || Ok::<_, Problem>(lock(&own.traces).advance(now, spans, &own.sketcher.load()));
        let due = support::off_thread(release).await?;
        self.record(due.into_iter().map(Report::Reported).collect(), 0).await.map(drop)
    }

    /// The body, inflated, and the turn that it is to be handled in.
    async fn read(&self, request: Request) -> Result<(Bytes, OwnedSemaphorePermit), Refused> {
        let refuse = |status, cause: &str, remedy| Refused(status, Problem::new(cause, remedy));
        let too_large = move || {
            let cause = format!("the body is over the limit of {} MiB", MAX_EXPORT_BYTES >> 20);
            refuse(StatusCode::PAYLOAD_TOO_LARGE, &cause, "send smaller batches")
        };
        let (head, body) = request.into_parts();
        let is_gzip = match head.headers.get(header::CONTENT_ENCODING).map(|name| name.as_bytes()) {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => {
                return Err(refuse(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "this Content-Encoding is not known",
                    "use gzip, or none",
                ));
            }
        };
        let Ok(Ok(turn)) = timeout(WAIT_FOR_TURN, self.turns.clone().acquire_owned()).await else {
            return Err(refuse(
                StatusCode::TOO_MANY_REQUESTS,
                "the node is taking all that it can",
                "send it again",
            ));
        };
        let body = match timeout(BODY_TIMEOUT, Limited::new(body, MAX_EXPORT_BYTES).collect()).await
        {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            _ => {
                return Err(refuse(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body did not come whole",
                    "send it again",
                ));
            }
        };
        if !is_gzip {
            return Ok((body, turn));
        }
        let inflate = move || {
            let (mut plain, limit) = (Vec::new(), MAX_EXPORT_BYTES as u64 + 1);
            MultiGzDecoder::new(&body[..])
                .take(limit)
                .read_to_end(&mut plain)
                .map_err(unreadable)?;
            if plain.len() > MAX_EXPORT_BYTES { Err(too_large()) } else { Ok(plain) }
        };
        Ok((support::off_thread(inflate).await?.into(), turn))
    }
}

pub(super) async fn observations(State(api): State<Api>, request: Request) -> Answer<Ingested> {
    let ((body, _turn), sketcher) =
        (api.intake.read(request).await?, api.intake.sketcher.load_full());
    let read = move || {
        let (mut exchanges, mut rejected) = (Vec::new(), Vec::new());
        let lines = (1..).zip(body.split(|byte| *byte == b'\n'));
        for (number, line) in lines.filter(|(_, line)| !line.trim_ascii().is_empty()) {
            match ingest::read(line, &sketcher) {
                Ok(exchange) => exchanges.push((number, Report::Reported(exchange))),
                Err(_) if rejected.len() == MAX_REJECTED => {
                    return Err(unreadable("too many lines are not observations"));
                }
                Err(error) => rejected.push((number, error.into())),
            }
        }
        Ok((exchanges, rejected))
    };
    let Json((exchanges, mut rejected)) = off_thread(read).await?;
    let (numbers, reports): (Vec<u64>, _) = exchanges.into_iter().unzip();
    let turned_away = api.intake.record(reports, 0).await?;
    rejected.extend(turned_away.iter().map(|place| (numbers[*place], BadRecord::NoRoom.into())));
    rejected.sort_by_key(|(number, _)| *number);
    Ok(Json(Ingested { accepted: (numbers.len() - turned_away.len()) as u64, rejected }))
}

/// An empty answer in the request's own encoding says that all was taken.
pub(super) async fn traces(State(api): State<Api>, request: Request) -> Result<Response, Refused> {
    let given = request.headers().get(header::CONTENT_TYPE).and_then(|own| own.to_str().ok());
    let is_given = |own: &Encoding| {
        given.is_some_and(|given| given.to_ascii_lowercase().starts_with(own.media_type()))
    };
    let encoding =
        [Encoding::Protobuf, Encoding::Json].into_iter().find(is_given).ok_or_else(|| {
            let remedy =
                "send application/x-protobuf or application/json; OTLP over gRPC is not served";
            Refused(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                Problem::new("this Content-Type is not OTLP's", remedy),
            )
        })?;
    let (body, _turn) = api.intake.read(request).await?;
    let decode = move || {
        otlp::decode(&body, encoding)
            .map_err(|error| Refused(StatusCode::BAD_REQUEST, error.into()))
    };
    api.intake.take_spans(support::off_thread(decode).await?).await?;
    let answer = if encoding == Encoding::Json { "{}" } else { "" };
    Ok(([(header::CONTENT_TYPE, encoding.media_type())], answer).into_response())
}
