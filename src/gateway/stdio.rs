//! MCP over standard input and output, one message a line, under the rules of a channel.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader};

use super::Warden;
use super::exchange::{Ending, Exchange};
use super::failure::{Asker, Failure};
use crate::network::{ChannelId, Gate, Refusal};
use crate::protocol::jsonrpc::Dialect;
use crate::protocol::{Call, Document, Intent, Protocol, mcp, resembles_json};
use crate::support::lines::{read_line, write_line};
use crate::support::lock;

const MAX_PENDING: usize = 10_000;

/// Stands between one client and one server.
pub struct Pipe<W> {
    warden: Arc<Warden>,
    channel: ChannelId,
    max_line_bytes: usize,
    to_client: tokio::sync::Mutex<W>,
    /// The requests that the server has yet to answer, by id.
    pending: Mutex<HashMap<Value, Exchange>>,
}

impl<W: AsyncWrite + Unpin> Pipe<W> {
    pub fn new(warden: Warden, channel: ChannelId, max_line_bytes: usize, to_client: W) -> Self {
        Self {
            warden: warden.into(),
            channel,
            max_line_bytes,
            to_client: to_client.into(),
            pending: Mutex::default(),
        }
    }

    /// Runs until the server's output ends. When the client's input does, the server's is closed.
    pub async fn run(
        &self,
        from_client: impl AsyncRead + Unpin,
        to_server: impl AsyncWrite + Unpin,
        from_server: impl AsyncRead + Unpin,
    ) -> io::Result<()> {
        let requests = async {
            // A server that has stopped reading may still have something to say.
            let _ = self.pass_requests(BufReader::new(from_client), to_server).await;
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.pass_replies(BufReader::new(from_server)) => outcome?,
            outcome = self.watch_channel() => outcome?,
            () = requests => {}
        }
        self.fail_pending(|exchange| {
            exchange.break_off(Failure::Interrupted("it has exited".into()))
        })
        .await
    }

    async fn pass_requests(
        &self,
        mut lines: impl AsyncBufRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut is_aware = false;
        while let Some(line) = read_line(&mut lines, self.max_line_bytes).await? {
            let mut id = None;
            match line
                .ok_or(Failure::TooLarge(self.max_line_bytes))
                .and_then(|line| self.admit(line, &mut id, &mut is_aware))
            {
                Ok(line) => write_line(&mut server, &line).await?,
                // A notification takes no answer.
                Err(Failure::Refused(refusal))
                    if id.is_none() && !matches!(refusal, Refusal::Unreadable(_)) => {}
                Err(failure) => self.fail(id, &failure).await?,
            }
        }
        Ok(())
    }

    fn admit(
        &self,
        line: Vec<u8>,
        id: &mut Option<Value>,
        is_aware: &mut bool,
    ) -> Result<Vec<u8>, Failure> {
        let mut call = Call::read(Protocol::Mcp, "", &line).map_err(|_| Failure::TooDeep)?;
        id.clone_from(&call.id);
        if call.intent == (Intent::Greeting { opens_session: true }) {
            *is_aware = call.knows_nerve;
        }
        call.knows_nerve |= *is_aware;
        let (permit, revised) = self.warden.admit(&self.channel, Protocol::Mcp, &call, &line)?;
        let mut pending = lock(&self.pending);
        match &call.id {
            Some(_) if pending.len() >= MAX_PENDING => return Err(Failure::Busy),
            Some(id) => {
                let exchange =
                    Exchange::start(&self.warden, &self.channel, Protocol::Mcp, &call, &permit);
                pending.insert(id.clone(), exchange);
            }
            None => drop(mcp::cancelled_id(&line).and_then(|id| pending.remove(&id))),
        }
        Ok(revised.map_or(line, String::into_bytes))
    }

    async fn pass_replies(&self, mut lines: impl AsyncBufRead + Unpin) -> io::Result<()> {
        while let Some(line) = read_line(&mut lines, self.max_line_bytes).await? {
            let id =
                line.as_ref().and_then(|line| mcp::answered_id(Document::parse(line).ok()?.root()));
            let asked = id.as_ref().and_then(|id| lock(&self.pending).remove(id));
            let id = id.filter(|_| asked.is_some());
            let mut exchange = asked.unwrap_or_else(|| {
                Exchange::unprompted(&self.warden, &self.channel, Protocol::Mcp)
            });
            exchange.ending = Ending::Answered;
            let checked =
                line.ok_or(Failure::ReplyTooLarge(self.max_line_bytes)).and_then(|line| {
                    Ok(exchange.inspect(&line, resembles_json)?.map_or(line, String::into_bytes))
                });
            drop(exchange);
            match checked {
                Ok(line) => write_line(&mut *self.to_client.lock().await, &line).await?,
                Err(failure) if id.is_some() => self.fail(id, &failure).await?,
                Err(Failure::ReplyRefused(refusal))
                    if !matches!(refusal, Refusal::Unreadable(_)) => {}
                // There is no telling which request it answered, and that one would wait for ever.
                Err(failure) => {
                    self.fail_pending(|exchange| exchange.break_off(failure.clone())).await?
                }
            }
        }
        Ok(())
    }

    /// Ends the calls that are under way whenever the channel is blocked (N-4).
    async fn watch_channel(&self) -> io::Result<()> {
        let mut versions = self.warden.board.versions();
        while versions.changed().await.is_ok() {
            if let Err(refusal) = Gate::pass(&self.warden.board.policy(), &self.channel) {
                self.fail_pending(|exchange| exchange.cut(refusal.clone())).await?;
            }
        }
        Ok(())
    }

    async fn fail_pending(&self, end: impl Fn(&mut Exchange) -> Failure) -> io::Result<()> {
        let pending = std::mem::take(&mut *lock(&self.pending));
        for (id, mut exchange) in pending {
            self.fail(Some(id), &end(&mut exchange)).await?;
        }
        Ok(())
    }

    async fn fail(&self, id: Option<Value>, failure: &Failure) -> io::Result<()> {
        let answer = failure.to_json(&Asker { dialect: Dialect::Mcp, id });
        write_line(&mut *self.to_client.lock().await, answer.as_bytes()).await
    }
}
