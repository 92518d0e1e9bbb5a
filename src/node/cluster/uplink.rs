//! A gateway's side of the bus: reports go out as sketches and tallies, and policy comes in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::connection::TIMEOUT;
use super::messages::{INPUTS, Posted, Ruling, TRAFFIC, Traffic, Word};
use super::tail::Watch;
use crate::api::Trouble;
use crate::gateway::{Board, Outbox, RecordingLimiter};
use crate::network::{Policy, Postures, partition};
use crate::node::tallies::{Rest, Tallies, count};
use crate::support::{Problem, Result, clock, files, off_thread};

const SEND_EVERY: Duration = Duration::from_millis(100);
const TALLY_EVERY: Duration = Duration::from_secs(1);
const SAVED_POLICY: &str = "policy.json";

impl Cluster {
    /// Until it is told to `finish`, and has then sent the rest. While NATS is away the reports
    /// wait in the outbox.
    pub(super) async fn send_reports(
        self,
        outbox: Arc<Outbox>,
        board: Arc<Board>,
        finish: CancellationToken,
    ) {
        let (mut tallies, mut listings, mut dropped) = (Tallies::new(), Vec::new(), 0);
        let mut recorded = Vec::new();
        let mut limiter = RecordingLimiter::default();
        let (bus, mut tallied_at) = (&self.bus, Instant::now());
        loop {
            let is_last = timeout(SEND_EVERY, finish.cancelled()).await.is_ok();
            let ((reports, lost), now, started) = (outbox.take(), clock::now(), Instant::now());
            dropped += lost;
            bus.shared.troubles().dropped_observations += lost;
            let (mut batches, policy) = (BTreeMap::<usize, Vec<_>>::new(), board.policy().clone());
            for report in reports {
                match count(&mut tallies, now, &policy, report) {
                    Rest::Sketch(sketch) => {
                        let [caller, callee] = sketch.channel.ends().map(partition);
                        for own in [callee].into_iter().chain((caller != callee).then_some(caller))
                        {
                            batches
                                .entry(own)
                                .or_default()
                                .push((sketch.clone(), sketch.is_uncovered));
                        }
                    }
                    Rest::Listing(listing) => listings.push(listing),
                    Rest::Recorded(request) if limiter.admit_request(&request) => {
                        recorded.push(request)
                    }
                    Rest::Recorded(_) | Rest::Nothing => {}
                }
            }
            let sketches = batches.into_iter().map(|(partition, batch)| {
                bus.parcel(
                    TRAFFIC,
                    format_args!("{partition}.{}", bus.token()),
                    &Traffic::Sketches(self.get_data_key().encrypt_sketches(&batch)),
                )
            });
            let mut parcels = Vec::from_iter(sketches);
            if (!tallies.is_empty() || dropped > 0)
                && (is_last || tallied_at.elapsed() >= TALLY_EVERY)
            {
                let (tallies, listings) =
                    (std::mem::take(&mut tallies), std::mem::take(&mut listings));
                let word = Word::Carried {
                    tallies,
                    listings,
                    recorded: std::mem::take(&mut recorded),
                    dropped: std::mem::take(&mut dropped),
                };
                parcels.push(bus.parcel(INPUTS, bus.token(), &word));
                tallied_at = started;
                limiter = RecordingLimiter::default();
            }
            let mut sending =
                std::pin::pin!(join_all(parcels.into_iter().map(|parcel| bus.deliver(parcel))));
            while timeout(SEND_EVERY, &mut sending).await.is_err() {
                self.presence.note_lag(started.elapsed());
            }
            if is_last {
                return;
            }
        }
    }

    /// The policy on disk may have missed a severance, so it serves only if NATS has no answer.
    pub(super) async fn follow_policy(self, board: Arc<Board>) {
        let (mut rulings, shared) = (Watch::<Ruling>::new(&self.bus), &self.bus.shared);
        let saved = self.saved_policy().unwrap_or_else(|problem| {
            tracing::error!(%problem, "the saved policy is of no use");
            None
        });
        rulings.seen.0 = saved.as_ref().map_or(0, |own| own.serial);
        let patience = if self.bus.is_connected() { TIMEOUT } else { Duration::ZERO };
        let mut first = timeout(patience, rulings.next()).await.ok();
        if let Some(saved) = saved.filter(|_| first.is_none()) {
            board.post_policy(&saved.value);
        }
        let mut written = serde_json::Value::Null;
        loop {
            let Ruling { policy, events } = match first.take() {
                Some(ruling) => ruling,
                None => rulings.next().await,
            };
            events.iter().for_each(|event| board.announce(event));
            let content = serde_json::json!(policy);
            if content != written {
                board.post_policy(&policy);
                let text = serde_json::json!(Posted { serial: rulings.seen.0, value: &content })
                    .to_string();
                let path = shared.home.folder().join(SAVED_POLICY);
                let outcome = off_thread(move || files::replace(&path, &text)).await;
                written = if outcome.is_ok() { content } else { serde_json::Value::Null };
                if !self.is_controller() {
                    shared.report(Trouble::Unsaved, outcome.err());
                }
            }
        }
    }

    fn saved_policy(&self) -> Result<Option<Posted<Arc<Policy>>>> {
        let read = |text: String| {
            serde_json::from_str(&text)
                .map_err(|error| Problem::new(error, "a controller replaces it"))
        };
        self.bus.shared.home.read(SAVED_POLICY)?.map(read).transpose()
    }

    pub(super) async fn follow_postures(self, board: Arc<Board>) {
        let mut postures = Watch::<Postures>::new(&self.bus);
        loop {
            board.post_postures(postures.next().await);
        }
    }
}
