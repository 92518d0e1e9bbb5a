//! Signed messages of any size over NATS.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_nats::Client;
use async_nats::connection::State;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Context};
use bytes::Bytes;
use serde::Serialize;
use tokio::sync::watch;

use super::connection::{self, RETRY_EVERY, TIMEOUT, trouble};
use super::credential::{Credential, Pass, Seal};
use super::messages::{BOARD, Message, Notice, Posted, Shelf};
use crate::node::config::ClusterConfig;
use crate::node::shared::Shared;
use crate::support::{Problem, Result, clock, files, lock};

pub(super) const PARTS_HEADER: &str = "Nerve-Parts";
/// Of one message, once it is inflated.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// What is left of the server's largest payload for headers.
const HEADROOM: usize = 1024;
const SERIALS_FILE: &str = "cluster.serial";
const SERIALS_RESERVED: u64 = 1_000_000;

pub(in crate::node) struct Bus {
    pub(super) client: Client,
    pub(super) jetstream: Context,
    pub(super) shared: Arc<Shared>,
    pub(super) seal: Seal,
    /// Changes each time that the connection is made.
    pub(super) connections: watch::Receiver<u64>,
    /// The last serial that was used, and the last that the state folder has reserved.
    serials: Mutex<(u64, u64)>,
    pub(super) orders: tokio::sync::Mutex<()>,
    /// Messages that were not a member's, or not for that role to send.
    pub(in crate::node) rejected: AtomicU64,
}

/// A message that is known to be from this member. A repeat has the same serial.
pub(in crate::node) struct Letter<T> {
    pub(in crate::node) from: Pass,
    pub(in crate::node) serial: u64,
    pub(in crate::node) message: T,
}

/// A message that is ready to go, as often as need be.
pub(super) struct Parcel {
    topic: String,
    pub(super) serial: u64,
    pub(super) bytes: Bytes,
}

impl Bus {
    pub(in crate::node) async fn connect(
        shared: Arc<Shared>,
        config: &ClusterConfig,
        credential: Credential,
    ) -> Result<Arc<Self>> {
        let seal = Seal::new(credential);
        let (client, connections) = connection::connect(config, seal.pass.id.as_str()).await?;
        let jetstream = jetstream::ContextBuilder::new()
            .timeout(TIMEOUT)
            .ack_timeout(TIMEOUT)
            .build(client.clone());
        // Serials must rise over a restart, whether the clock was set back or the folder was lost.
        let reserved = shared.home.read(SERIALS_FILE)?.and_then(|text| text.parse().ok());
        let first = reserved.unwrap_or(0).max(clock::now().millis() as u64 * 1000);
        let bus = Self {
            client,
            jetstream,
            shared,
            seal,
            connections,
            serials: (first, 0).into(),
            orders: Default::default(),
            rejected: 0.into(),
        };
        if bus.is_connected()
            && let Ok(stream) = bus.jetstream.get_stream(BOARD.stream).await
        {
            connection::era(&stream, &bus.seal.cluster())?;
        }
        Ok(bus.into())
    }

    pub(in crate::node) fn pass(&self) -> &Pass {
        &self.seal.pass
    }

    pub(in crate::node) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    pub(super) fn require_connection(&self) -> Result<()> {
        let away = || {
            Problem::new(
                "NATS cannot be reached",
                "start it; every process catches up when it is back",
            )
        };
        self.is_connected().then_some(()).ok_or_else(away)
    }

    fn next_serial(&self) -> u64 {
        let (last, reserved) = &mut *lock(&self.serials);
        *last += 1;
        if *last > *reserved {
            *reserved = *last + SERIALS_RESERVED;
            // Without the file the clock alone keeps serials rising.
            let _ = files::replace(
                &self.shared.home.folder().join(SERIALS_FILE),
                &reserved.to_string(),
            );
        }
        *last
    }

    pub(super) fn wrap<T: Message>(&self, topic: String, message: &T) -> Parcel {
        let numbered = (self.next_serial(), message);
        let plain = match T::IS_JSON {
            true => serde_json::to_vec(&numbered).expect("our types have string keys"),
            false => postcard::to_vec(&numbered).expect("it is plain data"),
        };
        let body = compress(&plain);
        Parcel { bytes: self.seal.close(&topic, &body).into(), serial: numbered.0, topic }
    }

    pub(super) fn unwrap<T: Message>(&self, topic: &str, bytes: &[u8]) -> Option<Letter<T>> {
        let read = || {
            let (from, body) = self.seal.open(topic, bytes)?;
            let plain = decompress(body)?;
            let (serial, message): (u64, T) = if T::IS_JSON {
                serde_json::from_slice(&plain).ok()?
            } else {
                postcard::from_bytes(&plain).ok()?
            };
            let is_revoked = self.shared.config().cluster.as_ref()?.revoked.contains(&from.id);
            (message.may_come_from(from.role) && !is_revoked).then_some(Letter {
                from,
                serial,
                message,
            })
        };
        let letter = read();
        self.rejected.fetch_add(letter.is_none().into(), Ordering::Relaxed);
        letter
    }

    pub(super) fn parcel<T: Message>(
        &self,
        shelf: Shelf,
        key: impl std::fmt::Display,
        message: &T,
    ) -> Parcel {
        self.wrap(format!("{}.{key}", shelf.prefix), message)
    }

    /// The sender's id as one token of a subject.
    pub(super) fn token(&self) -> String {
        self.pass().id.as_str().replace('.', "=")
    }

    /// Stores it in numbered parts, and gives the sequence of the last. With `after`, the stream
    /// takes it only if nothing else has come since that sequence.
    pub(super) async fn store(&self, parcel: &Parcel, mut after: Option<u64>) -> Result<u64> {
        self.require_connection()?;
        let (parts, mut sequence) = (
            parcel.bytes.chunks(self.client.max_payload().saturating_sub(HEADROOM).max(HEADROOM)),
            0,
        );
        let count = parts.len().to_string();
        for (index, part) in parts.enumerate() {
            let message = PublishMessage::build()
                .payload(parcel.bytes.slice_ref(part))
                .header(PARTS_HEADER, count.as_str());
            let message = after.into_iter().fold(message, PublishMessage::expected_last_sequence);
            let sent =
                self.jetstream.send_publish(format!("{}.{index}", parcel.topic), message).await;
            sequence = sent.map_err(trouble)?.await.map_err(trouble)?.sequence;
            after = after.map(|_| sequence);
        }
        Ok(sequence)
    }

    /// Tries until it is stored.
    pub(super) async fn deliver(&self, parcel: Parcel) {
        while self.store(&parcel, None).await.is_err() {
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    pub(super) async fn post<T: Notice + Serialize>(&self, serial: i64, value: T) -> Result<()> {
        self.store(&self.parcel(BOARD, T::KEY, &Posted { serial, value }), None).await.map(drop)
    }
}

pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).expect("it fits in memory")
}

/// Returns at most `MAX_MESSAGE_BYTES`, or None if `compressed` is not valid zstd.
pub(super) fn decompress(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoder = zstd::Decoder::with_buffer(compressed).ok()?;
    decoder.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
