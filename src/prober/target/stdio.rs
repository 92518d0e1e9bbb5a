//! A stdio MCP server as a child process. Many requests may be in flight at once.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::BufReader;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::failure::Failure;
use super::transport::{MAX_REPLY_BYTES, REPLY_TOO_LARGE};
use crate::protocol::{Document, jsonrpc, mcp};
use crate::support::lines::{read_line, write_line};
use crate::support::{Result, lock, start_server};

/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);
const MAX_COMPLAINT_BYTES: usize = 4096;

/// The requests that wait for an answer, by id. None once the server has exited.
type Pending = Arc<Mutex<Option<HashMap<Value, oneshot::Sender<Result<String, Failure>>>>>>;

pub(super) struct Server {
    child: Child,
    /// A task of its own writes these, so that a request which times out leaves no half line.
    lines: mpsc::UnboundedSender<String>,
    pending: Pending,
    /// Gives the last line of its standard error, when that closes.
    complaint: tokio::sync::Mutex<Option<JoinHandle<String>>>,
}

impl Server {
    pub(super) fn start(line: &[String]) -> Result<Self> {
        let mut child = start_server(line, Stdio::piped())?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.expect("all three are piped");
        let (lines, queue) = mpsc::unbounded_channel();
        let pending = Pending::new(Mutex::new(Some(HashMap::new())));
        tokio::spawn(write_all(queue, input));
        tokio::spawn(read_all(output, pending.clone(), lines.downgrade()));
        Ok(Self { child, lines, pending, complaint: Some(tokio::spawn(last_line(errors))).into() })
    }

    pub(super) fn notify(&self, message: &Value) {
        // If the server has gone, the next request finds that out.
        let _ = self.lines.send(message.to_string());
    }

    pub(super) async fn ask(&self, request: &Value) -> Result<String, Failure> {
        let (sender, answer) = oneshot::channel();
        let waiting =
            lock(&self.pending).as_mut().map(|all| all.insert(request["id"].clone(), sender));
        if waiting.is_some() {
            self.notify(request);
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        Err(Failure::broken("the server has exited"))
    }

    /// What a server that has exited said last.
    pub(super) async fn last_words(&self) -> Option<String> {
        let complaint = self.complaint.lock().await.take()?;
        tokio::time::timeout(GRACE, complaint).await.ok()?.ok().filter(|line| !line.is_empty())
    }

    pub(super) async fn close(self) {
        let Self { mut child, lines, .. } = self;
        drop(lines);
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
    }
}

async fn write_all(mut queue: mpsc::UnboundedReceiver<String>, mut input: ChildStdin) {
    while let Some(line) = queue.recv().await {
        if write_line(&mut input, line.as_bytes()).await.is_err() {
            break;
        }
    }
}

async fn read_all(output: ChildStdout, pending: Pending, lines: mpsc::WeakUnboundedSender<String>) {
    let mut output = BufReader::new(output);
    while let Ok(Some(line)) = read_line(&mut output, MAX_REPLY_BYTES).await {
        let mut pending = lock(&pending);
        let Some(waiting) = pending.as_mut() else { break };
        let Some(line) = line else {
            // Its id went with it, so it can be placed only if one request is waiting.
            waiting.retain(|_, sender| !sender.is_closed());
            if waiting.len() == 1 {
                waiting
                    .drain()
                    .for_each(|(_, one)| drop(one.send(Err(Failure::too_large(REPLY_TOO_LARGE)))));
            }
            continue;
        };
        let Ok(document) = Document::parse(&line) else { continue };
        let [id, method] = document.root().pick(["id", "method"]);
        if let Some(sender) = mcp::answered_id(document.root()).and_then(|id| waiting.remove(&id)) {
            let _ = sender.send(Ok(String::from_utf8_lossy(&line).into()));
        } else if let (Some(id), Some(method), Some(lines)) =
            (id.tree(), method.text(), lines.upgrade())
        {
            let answer = match &*method {
                "ping" => jsonrpc::success(&id, json!({})),
                _ => jsonrpc::error(&id, jsonrpc::METHOD_NOT_FOUND, "Method not found"),
            };
            let _ = lines.send(answer.to_string());
        }
    }
    *lock(&pending) = None;
}

async fn last_line(errors: ChildStderr) -> String {
    let (mut errors, mut last) = (BufReader::new(errors), Vec::new());
    while let Ok(Some(line)) = read_line(&mut errors, MAX_COMPLAINT_BYTES).await {
        last = line.filter(|line| !line.is_empty()).unwrap_or(last);
    }
    String::from_utf8_lossy(&last).into()
}
