//! Reads a stream in order from a position, across any number of lost connections. The reader
//! keeps its own position, so it can commit that together with what came of the messages.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::Message as Stored;
use async_nats::jetstream::consumer::{DeliverPolicy, push};
use futures_util::StreamExt;
use tokio::sync::watch;

use super::bus::{Bus, Letter, MAX_MESSAGE_BYTES, PARTS_HEADER};
use super::connection::{RETRY_EVERY, era, trouble};
use super::messages::{BOARD, Message, Notice, Posted, Shelf};
use crate::network::Timestamp;
use crate::store::Position;
use crate::support::{Result, clock};

/// A message whose sender died between its parts is given up after this long.
const PARTS_WAIT: Duration = Duration::from_secs(60);
const MAX_UNFINISHED: usize = 256;

pub(super) struct Tail<T> {
    bus: Arc<Bus>,
    shelf: Shelf,
    filter: String,
    connections: watch::Receiver<u64>,
    messages: Option<push::Ordered>,
    /// Of the last part that was read.
    read: Position,
    /// How many more the stream held then, and how long that part had waited if there were any.
    pending: u64,
    pub(super) lag: Duration,
    unfinished: HashMap<String, Unfinished>,
    kind: PhantomData<fn() -> T>,
}

struct Unfinished {
    first: u64,
    since: Instant,
    parts: usize,
    bytes: Vec<u8>,
}

impl<T: Message> Tail<T> {
    /// Of the topics that begin with `key`, or of all.
    pub(super) fn new(bus: &Arc<Bus>, shelf: Shelf, key: Option<&str>, after: Position) -> Self {
        Self {
            filter: Vec::from_iter([shelf.prefix].into_iter().chain(key).chain([">"])).join("."),
            connections: bus.connections.clone(),
            bus: bus.clone(),
            shelf,
            messages: None,
            read: after,
            pending: 0,
            lag: Duration::ZERO,
            unfinished: HashMap::new(),
            kind: PhantomData,
        }
    }

    pub(super) fn read(&self) -> Position {
        self.read
    }

    /// From where a new reader would miss nothing.
    pub(super) fn position(&self) -> Position {
        let firsts = self.unfinished.values().map(|own| own.first - 1);
        Position { sequence: firsts.fold(self.read.sequence, u64::min), ..self.read }
    }

    /// Whether the stream held nothing more when it was last read.
    pub(super) fn is_caught_up(&self) -> bool {
        self.messages.is_some() && self.pending == 0
    }

    /// Takes one step: a connection, a part or a message. It can be cancelled, and loses nothing.
    pub(super) async fn step(&mut self) -> Option<Letter<T>> {
        let Some(messages) = &mut self.messages else {
            if self.open().await.is_err() {
                tokio::time::sleep(RETRY_EVERY).await;
            }
            return None;
        };
        let part = tokio::select! {
            biased;
            _ = self.connections.changed() => None,
            part = messages.next() => part.and_then(|part| part.ok()),
        };
        if part.is_none() {
            self.messages = None;
        }
        self.take(part?)
    }

    pub(super) async fn next(&mut self) -> Letter<T> {
        loop {
            if let Some(letter) = self.step().await {
                return letter;
            }
        }
    }

    /// None once all that the stream holds has been read.
    pub(super) async fn next_stored(&mut self) -> Option<Letter<T>> {
        while !self.is_caught_up() {
            if let Some(letter) = self.step().await {
                return Some(letter);
            }
        }
        None
    }

    async fn open(&mut self) -> Result<()> {
        self.bus.require_connection()?;
        self.connections.mark_unchanged();
        let stream = self.bus.jetstream.get_stream(self.shelf.stream).await.map_err(trouble)?;
        let era = era(&stream, &self.bus.seal.cluster())?;
        if era != self.read.era || stream.cached_info().state.last_sequence < self.read.sequence {
            (self.read, self.unfinished) = (Position { era, sequence: 0 }, HashMap::new());
        }
        let config = push::OrderedConfig {
            deliver_subject: self.bus.client.new_inbox(),
            filter_subject: self.filter.clone(),
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: self.read.sequence + 1,
            },
            ..Default::default()
        };
        let consumer = stream.create_consumer(config).await.map_err(trouble)?;
        self.pending = consumer.cached_info().num_pending;
        self.messages = Some(consumer.messages().await.map_err(trouble)?);
        Ok(())
    }

    fn take(&mut self, part: Stored) -> Option<Letter<T>> {
        let info = part.info().ok().filter(|info| info.stream_sequence > self.read.sequence)?;
        let stored_at =
            Timestamp::from_millis((info.published.unix_timestamp_nanos() / 1_000_000) as i64);
        (self.read.sequence, self.pending) = (info.stream_sequence, info.pending);
        self.lag = if info.pending > 0 { clock::now() - stored_at } else { Duration::ZERO };

        let (topic, index) = part.subject.rsplit_once('.')?;
        let count =
            part.headers.as_ref().and_then(|own| own.get(PARTS_HEADER)?.as_str().parse().ok());
        self.unfinished.retain(|own, rest| {
            rest.since.elapsed() < PARTS_WAIT && (index != "0" || own != topic)
        });
        let (index, count): (usize, usize) = (index.parse().ok()?, count.unwrap_or(1));
        if count == 1 {
            return self.bus.unwrap(topic, &part.payload);
        }
        let new = || Unfinished {
            first: info.stream_sequence,
            since: Instant::now(),
            parts: 0,
            bytes: Vec::new(),
        };
        let mut whole = self.unfinished.remove(topic).or_else(|| (index == 0).then(new))?;
        whole.bytes.extend_from_slice(&part.payload);
        whole.parts += 1;
        if whole.parts == count {
            return self.bus.unwrap(topic, &whole.bytes);
        }
        if whole.parts == index + 1
            && whole.bytes.len() < MAX_MESSAGE_BYTES
            && self.unfinished.len() < MAX_UNFINISHED
        {
            self.unfinished.insert(topic.into(), whole);
        }
        None
    }
}

/// Follows one key of the board, and never goes back to an older value.
pub(super) struct Watch<T> {
    tail: Tail<Posted<T>>,
    /// Of the commit that the latest value is from, and of its message.
    pub(super) seen: (i64, u64),
}

impl<T: Notice> Watch<T> {
    pub(super) fn new(bus: &Arc<Bus>) -> Self {
        Self { tail: Tail::new(bus, BOARD, Some(T::KEY), Position::default()), seen: (0, 0) }
    }

    pub(super) async fn next(&mut self) -> T {
        loop {
            let Letter { serial, message, .. } = self.tail.next().await;
            if (message.serial, serial) > self.seen {
                self.seen = (message.serial, serial);
                return message.value;
            }
        }
    }
}
