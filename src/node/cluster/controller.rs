//! The controller role. Every controller copies the journal into its store, and the one that
//! holds the lease applies the inputs and writes the journal.

use std::sync::atomic::Ordering;
use std::time::Instant;

use async_nats::RequestErrorKind;
use async_nats::jetstream::kv;
use futures_util::StreamExt;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{self, PRESENCE, RETRY_EVERY, trouble};
use super::messages::{INPUTS, JOURNAL, LEASE, ORDERS, Word};
use super::presence::BEAT;
use super::tail::Tail;
use super::{Cluster, Journal, Letter};
use crate::api::{Receipt, Trouble};
use crate::network::Input;
use crate::node::engine::{Engine, Requests};
use crate::store::{Entry, Position};
use crate::support::{Problem, Result};

const LEASE_KEY: &str = "controller";
const MAX_BATCH: usize = 256;

struct Lease {
    bucket: kv::Store,
    revision: u64,
}

impl Cluster {
    pub(super) async fn control(self, engine: Requests, finish: CancellationToken) {
        let (copied, mut lease) = (watch::Sender::default(), None);
        let terms = async {
            let mut last = None;
            loop {
                let problem = self.stand(&engine, &copied, &mut lease).await.err();
                if let Some(new) = problem.as_ref().filter(|new| last.as_ref() != Some(*new)) {
                    tracing::warn!("this controller is not active: {}", new.with_remedy());
                }
                last = problem;
                self.retire(&engine, lease.take()).await;
                sleep(RETRY_EVERY).await;
            }
        };
        let key_requests = self.get_data_key().serve_requests(&self.bus);
        finish
            .run_until_cancelled(async {
                tokio::join!(terms, self.copy_journal(&engine, &copied), key_requests)
            })
            .await;
        self.retire(&engine, lease).await;
    }

    async fn retire(&self, engine: &Requests, lease: Option<Lease>) {
        let Some(Lease { bucket, revision }) = lease else { return };
        self.presence.is_leading.store(false, Ordering::Relaxed);
        // Neither matters if it fails: the engine has stopped, and the lease runs out.
        let _ = engine.run(Engine::resign).await;
        if self.bus.is_connected() {
            let _ = bucket.delete_expect_revision(LEASE_KEY, Some(revision)).await;
        }
    }

    /// Tries for the lease, and leads for as long as it can.
    async fn stand(
        &self,
        engine: &Requests,
        copied: &watch::Sender<Position>,
        lease: &mut Option<Lease>,
    ) -> Result<()> {
        self.bus.require_connection()?;
        let (jetstream, cluster) = (&self.bus.jetstream, self.bus.seal.cluster());
        let bucket = match jetstream.get_key_value(LEASE.bucket().expect("it is one")).await {
            Ok(bucket) => bucket,
            Err(_) => return self.provide().await,
        };
        let id = bytes::Bytes::from(self.bus.pass().id.to_string());
        let Ok(revision) = bucket.create(LEASE_KEY, id.clone()).await else { return Ok(()) };
        let Lease { bucket, revision } = lease.insert(Lease { bucket, revision });
        let renewing = async {
            loop {
                sleep(BEAT).await;
                self.bus.require_connection()?;
                *revision =
                    bucket.update(LEASE_KEY, id.clone(), *revision).await.map_err(trouble)?;
            }
        };
        let leading = async {
            self.provide().await?;
            let journal = jetstream.get_stream(JOURNAL.stream).await.map_err(trouble)?;
            let end = Position {
                era: connection::era(&journal, &cluster)?,
                sequence: journal.cached_info().state.last_sequence,
            };
            let mut copied = copied.subscribe();
            let behind = || Problem::new("its store is behind the journal", "check its disk");
            // Only while it makes progress, so that a store that fails does not keep the lease.
            while end.sequence > 0 && *copied.borrow_and_update() != end {
                timeout(PRESENCE, copied.changed())
                    .await
                    .map_err(|_| behind())?
                    .map_err(|_| behind())?;
            }
            let (journal, is_founder, (deposed, reason)) = (
                Journal::new(self.bus.clone(), self.get_data_key().clone(), end),
                self.is_founder,
                oneshot::channel(),
            );
            let inputs =
                engine.ask(move |engine| engine.lead(journal, is_founder, deposed)).await?;
            self.presence.is_leading.store(true, Ordering::Relaxed);
            tracing::info!("this controller is active");
            tokio::select! {
                reason = reason => reason.map_or(Ok(()), Err),
                ended = self.apply_inputs(engine, inputs) => ended,
                ended = self.take_orders(engine) => ended,
            }
        };
        tokio::select! {
            lost = renewing => lost,
            ended = leading => ended,
        }
    }

    async fn provide(&self) -> Result<()> {
        let replicas = self.bus.shared.config().cluster.as_ref().map_or(1, |own| own.replicas);
        connection::provide(&self.bus.jetstream, &self.bus.seal.cluster(), replicas).await
    }

    async fn copy_journal(&self, engine: &Requests, copied: &watch::Sender<Position>) {
        let Ok(start) = engine.ask(|engine| engine.progress()).await else { return };
        let mut journal = Tail::<Entry>::new(&self.bus, JOURNAL, None, start.journal);
        loop {
            if let Some(Letter { message, .. }) = journal.step().await {
                let (entry, at) = (std::sync::Arc::new(message), journal.read());
                loop {
                    let entry = entry.clone();
                    let outcome = engine.ask(move |engine| engine.copy(&entry, at)).await;
                    self.bus.shared.report(Trouble::Unsaved, outcome.clone().err());
                    match outcome {
                        Ok(()) => break,
                        Err(_) => sleep(BEAT).await,
                    }
                }
            }
            self.presence.note_lag(journal.lag);
            copied.send_replace(journal.read());
        }
    }

    async fn apply_inputs(&self, engine: &Requests, from: Position) -> Result<()> {
        let mut inputs = Tail::<Word>::new(&self.bus, INPUTS, None, from);
        loop {
            let mut letters = vec![inputs.next().await];
            while letters.len() < MAX_BATCH
                && let Some(letter) = inputs.next_stored().await
            {
                letters.push(letter);
            }
            self.presence.note_lag(inputs.lag);
            let position = inputs.position();
            engine.run(move |engine| engine.receive(letters, position)).await?;
        }
    }

    async fn take_orders(&self, engine: &Requests) -> Result<()> {
        let mut orders = self.bus.client.subscribe(ORDERS).await.map_err(trouble)?;
        while let Some(order) = orders.next().await {
            let (Some(reply), Some(letter)) =
                (order.reply, self.bus.unwrap::<Input>(ORDERS, &order.payload))
            else {
                continue;
            };
            let topic = format!("{ORDERS}.{}", letter.serial);
            let answer = engine.ask(|engine| engine.obey(letter)).await;
            self.bus
                .client
                .publish(reply, self.bus.wrap(topic, &answer).bytes)
                .await
                .map_err(trouble)?;
        }
        Ok(())
    }

    /// Has the active controller carry out an order, and waits out a takeover if need be.
    pub(in crate::node) async fn submit(&self, engine: &Requests, input: Input) -> Result<Receipt> {
        // One at a time, since an order is refused if a later one has overtaken it.
        let (_turn, started) = (self.bus.orders.lock().await, Instant::now());
        let unheard = || {
            Problem::new(
                "no active controller has confirmed it",
                "look at `nerve status`, and then try again",
            )
        };
        while started.elapsed() < 2 * PRESENCE {
            self.bus.require_connection()?;
            if self.presence.is_leading() {
                return engine.ask(|engine| engine.submit(input)).await;
            }
            let parcel = self.bus.wrap(ORDERS.into(), &input);
            match self.bus.client.request(ORDERS, parcel.bytes).await {
                Ok(answer) => {
                    let topic = format!("{ORDERS}.{}", parcel.serial);
                    return self
                        .bus
                        .unwrap::<Result<Receipt>>(&topic, &answer.payload)
                        .ok_or_else(unheard)?
                        .message;
                }
                // Only then is it sure not to have been carried out.
                Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                    sleep(RETRY_EVERY).await
                }
                Err(_) => break,
            }
        }
        Err(unheard())
    }
}
