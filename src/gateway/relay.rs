//! A body that goes to the caller piece by piece, each as soon as it has arrived, and that ends
//! the moment its channel is blocked (N-4).

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use tokio::sync::broadcast;

use super::body::{Budget, Chunks, Room, SMALL_BYTES, Side, crunch, decoded};
use super::exchange::{Ending, Exchange};
use super::failure::{Asker, Failure};
use crate::network::{Event, Refusal};
use crate::protocol::jsonrpc::{self, Dialect};
use crate::protocol::{EventSplitter, Frame, resembles_json};

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Dropping it, as when the caller hangs up, closes the connection to the agent too.
pub(super) struct Relay {
    exchange: Exchange,
    asker: Asker,
    budget: Arc<Budget>,
    blocked: BoxFuture<'static, Refusal>,
}

struct Events {
    relay: Relay,
    /// None once the stream has ended.
    chunks: Option<Chunks>,
    splitter: EventSplitter,
    /// For an event that has outgrown the size that is free.
    room: Option<Room>,
    control: Option<broadcast::Receiver<Arc<Event>>>,
    ready: VecDeque<Bytes>,
}

impl Relay {
    pub(super) fn new(exchange: Exchange, asker: Asker, budget: Arc<Budget>) -> Self {
        let (board, channel) = (exchange.warden.board.clone(), exchange.channel.clone());
        let blocked = async move { board.blocked(&channel).await }.boxed();
        Self { exchange, asker, budget, blocked }
    }

    /// For a file or an error page. Only a broken connection can say that it is not whole.
    pub(super) fn bytes(self, body: Incoming) -> Body {
        boxed(stream::try_unfold((self, chunks(body)), async |(mut relay, mut chunks)| {
            let chunk = tokio::select! {
                biased;
                refusal = &mut relay.blocked => return Err(io::Error::other(relay.exchange.cut(refusal))),
                chunk = chunks.try_next() => chunk?,
            };
            Ok(chunk.map(|chunk| (chunk, (relay, chunks))))
        }))
    }

    pub(super) fn events(
        mut self,
        headers: &mut HeaderMap,
        body: Incoming,
    ) -> Result<Body, Failure> {
        let Some(chunks) = decoded(headers, chunks(body)) else {
            return Err(self.exchange.break_off(Side::Agent.undecodable()));
        };
        headers.remove(header::CONTENT_ENCODING);
        headers.remove(header::CONTENT_LENGTH);
        let wants_control = self.exchange.is_aware && self.asker.dialect != Dialect::Mcp;
        let control = wants_control.then(|| self.exchange.warden.board.events());
        let (splitter, ready) = Default::default();
        let events =
            Events { relay: self, chunks: Some(chunks), splitter, room: None, control, ready };
        // Boxed, or the stream would have room for it three times over.
        Ok(boxed(stream::try_unfold(Box::new(events), async |mut events| {
            Ok(events.next().await?.map(|bytes| (bytes, events)))
        })))
    }
}

impl Events {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        while self.ready.is_empty() && self.chunks.is_some() {
            match self.step().await {
                // A client resumes such a stream only if it sees it break.
                Err(failure @ Failure::Interrupted(_)) if self.relay.exchange.is_resumable => {
                    self.relay.exchange.ending = Ending::Closed;
                    return Err(io::Error::other(failure));
                }
                Err(failure) => self.end_with(&failure),
                Ok(()) => {}
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn step(&mut self) -> Result<(), Failure> {
        let (relay, control) = (&mut self.relay, &mut self.control);
        let Some(chunks) = &mut self.chunks else { return Ok(()) };
        let chunk = tokio::select! {
            biased;
            refusal = &mut relay.blocked => return Err(relay.exchange.cut(refusal)),
            Some(event) = next_event(control) => {
                self.tell(&event);
                return Ok(());
            }
            chunk = chunks.try_next() => chunk,
            // It would never end by itself, and its client opens another.
            () = relay.exchange.warden.board.closing.cancelled(), if relay.exchange.is_idle() => {
                (self.chunks, relay.exchange.ending) = (None, Ending::Closed);
                return Ok(());
            }
        };
        let Some(chunk) =
            chunk.map_err(|error| relay.exchange.break_off(Side::Agent.broken(&error)))?
        else {
            (self.chunks, relay.exchange.ending) = (None, Ending::Closed);
            let rest = self.splitter.finish();
            return self.pass(rest);
        };
        let (size, limit) = (self.splitter.pending() + chunk.len(), relay.budget.limit);
        if size > SMALL_BYTES && self.room.is_none() {
            self.room =
                Some(Box::pin(relay.budget.reserve(&relay.exchange.channel.source, limit)).await?);
        }
        self.splitter.feed(&chunk);
        while let Some(frame) = self.splitter.next() {
            self.pass(frame)?;
        }
        match self.splitter.pending() {
            ..=SMALL_BYTES => self.room = None,
            size if size > limit => {
                return Err(self.relay.exchange.break_off(Failure::ReplyTooLarge(limit)));
            }
            _ => {}
        }
        // A decoder never waits, and would keep the thread to itself.
        tokio::task::consume_budget().await;
        Ok(())
    }

    fn pass(&mut self, frame: Frame) -> Result<(), Failure> {
        let exchange = &mut self.relay.exchange;
        exchange.is_resumable |= self.relay.asker.dialect == Dialect::Mcp && frame.has_id();
        // A client that did not ask for a stream reads the body as JSON, whatever its type.
        let data = frame
            .data()
            .unwrap_or(if resembles_json(&frame.0) { &frame.0[..] } else { &[] }.into());
        let revised = match data.is_empty() {
            true => None,
            false => crunch(data.len(), || exchange.inspect(&data, resembles_json))?,
        };
        let Frame(bytes) = revised.map(|data| frame.with_data(&data)).unwrap_or(frame);
        match self.room.take_if(|_| bytes.len() > SMALL_BYTES) {
            Some(room) => self.ready.push_back(room.holding(bytes)),
            None => self.ready.extend((!bytes.is_empty()).then_some(bytes)),
        }
        Ok(())
    }

    fn tell(&mut self, event: &Event) {
        let Some(update) = self.relay.exchange.control_event(event) else { return };
        let message = match &self.relay.asker.id {
            Some(id) => jsonrpc::success(id, update),
            None => update,
        };
        self.ready.push_back(Frame::new(None, &message.to_string()).0);
    }

    /// The stream's last words say why it ends, and a pruning notice comes before them.
    fn end_with(&mut self, failure: &Failure) {
        (self.chunks, self.splitter, self.room) = Default::default();
        while let Some(Some(event)) = next_event(&mut self.control).now_or_never() {
            self.tell(&event);
        }
        let asker = &self.relay.asker;
        let name = (asker.dialect == Dialect::A2aRest).then_some("error");
        self.ready.push_back(match (asker.dialect, &asker.id) {
            // An MCP client has no request to match an error to, and is refused when it reconnects.
            (Dialect::Mcp, None) => format!(": {}\n\n", failure.to_json(asker)).into(),
            _ => Frame::new(name, &failure.to_json(asker)).0,
        });
    }
}

/// None at once for a stream that carries no control events.
async fn next_event(control: &mut Option<broadcast::Receiver<Arc<Event>>>) -> Option<Arc<Event>> {
    loop {
        match tokio::task::unconstrained(control.as_mut()?.recv()).await {
            Err(broadcast::error::RecvError::Lagged(_)) => {}
            event => return event.ok(),
        }
    }
}

fn chunks(body: Incoming) -> Chunks {
    body.into_data_stream().map_err(io::Error::other).boxed()
}

fn boxed(chunks: impl stream::Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(hyper::body::Frame::data)).boxed_unsync()
}
