//! The gateway's connections, and what becomes of a client that is slow to speak.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Gateway;
use super::failure::{Asker, Failure};
use crate::protocol::jsonrpc::Dialect;
use crate::support::listen::{Connection, HEAD_TIMEOUT, Tls, accept};

/// A connection that has been used may sit idle for this many times the time for a head.
const IDLE_ROUNDS: u32 = 30;
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// Connections outlast a change of config: each request meets the gateway of its moment.
pub struct Door {
    gateway: ArcSwap<Gateway>,
    tls: Option<Tls>,
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Door {
    pub fn new(gateway: Gateway, tls: Option<Tls>) -> Arc<Self> {
        let (closing, connections) = (gateway.warden.board.closing.clone(), TaskTracker::new());
        Arc::new(Self { gateway: ArcSwap::from_pointee(gateway), tls, closing, connections })
    }

    pub fn replace(&self, mut gateway: Gateway) {
        gateway.inherit(&self.gateway.load());
        self.gateway.store(gateway.into());
    }

    /// Until the board says that the process is closing.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Some(stream) = self.closing.run_until_cancelled(accept(&listener)).await {
            self.connections.spawn(self.clone().greet(stream));
        }
    }

    /// Ends when the calls that are under way have.
    pub async fn drain(&self) {
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    async fn greet(self: Arc<Self>, stream: Connection) {
        // A listener on every address is reached through loopback too.
        let is_local = (stream.get_ref().local_addr())
            .map_or(true, |address| address.ip().to_canonical().is_loopback());
        match &self.tls {
            None => self.converse(stream, is_local).await,
            Some(tls) => {
                let secured = async {
                    if let Some(stream) = tls.secure(stream).await {
                        self.converse(stream, is_local).await;
                    }
                };
                // Boxed, so that a plain connection does not pay for its size.
                Box::pin(secured).await;
            }
        }
    }

    /// Hyper has one timeout for an idle connection and for an unfinished head. The first is
    /// harmless, so the connection is taken up again.
    async fn converse(
        self: &Arc<Self>,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        is_local: bool,
    ) {
        let peer = Peer { is_local, has_spoken: AtomicBool::new(false) };
        let mut rounds = 1..IDLE_ROUNDS;
        let begun = loop {
            let Some(begun) = self.serve_until_silent(&mut stream, &peer, true).await else {
                return;
            };
            if !peer.has_spoken.load(Ordering::Relaxed) {
                break None;
            } else if !begun.is_empty() {
                break Some(begun);
            } else if rounds.next().is_none() {
                return;
            }
        };
        // After an idle spell, a head may have begun just as the time ran out.
        if let Some(begun) = begun {
            let (reader, writer) = tokio::io::split(&mut stream);
            let resumed = tokio::io::join(std::io::Cursor::new(begun).chain(reader), writer);
            if Box::pin(self.serve_until_silent(resumed, &peer, false)).await.is_none() {
                return;
            }
        }
        let _ = stream.write_all(too_slow().as_bytes()).await;
        let _ = stream.shutdown().await;
    }

    /// What had come of the next head when the time ran out, or none if the connection has ended.
    async fn serve_until_silent(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: &Peer,
        keep_alive: bool,
    ) -> Option<Bytes> {
        let service = service_fn(|request| {
            peer.has_spoken.store(true, Ordering::Relaxed);
            // Boxed, or the connection would keep room for it while a stream stands open.
            Box::pin(self.gateway.load_full().handle(request, peer.is_local))
                .map(Ok::<_, Infallible>)
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_BUFFER_BYTES)
            .keep_alive(keep_alive)
            .serve_connection(TokioIo::new(stream), service);
        // A token of its own, since every wake-up of the connection takes its lock.
        let closing = self.closing.child_token();
        let ending = tokio::select! {
            biased;
            ending = &mut connection => ending,
            () = closing.cancelled() => {
                Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        let is_silent = ending.is_err_and(|error| error.is_timeout());
        is_silent.then(|| connection.into_parts().read_buf)
    }
}

struct Peer {
    is_local: bool,
    has_spoken: AtomicBool,
}

/// Hyper answers only a request that it has read.
fn too_slow() -> String {
    let body = Failure::SlowHead.to_json(&Asker { dialect: Dialect::A2aRest, id: None });
    format!(
        "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n\
         nerve-refusal: HEAD_INCOMPLETE\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}
