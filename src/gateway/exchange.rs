//! What comes back for one request: each message is checked, and a piece of work becomes one
//! observation, however many requests it takes to get the answer.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::failure::Failure;
use super::routes::Route;
use super::{Incident, Report, Warden};
use crate::detect::{Observation, Outcome, Question, Request};
use crate::network::{
    ChannelId, Claims, Digest, Direction, Echo, Event, Passage, Permit, RecordedRequest, Refusal,
    context_ratio,
};
use crate::protocol::{
    Call, Document, Edits, Flaw, Intent, Json, Protocol, Reply, ReplyState, a2a, labels, mcp,
};
use crate::support::{clock, lock};

/// Dropping it reports the outcome, so none is lost to a hang-up.
pub(super) struct Exchange {
    pub(super) warden: Arc<Warden>,
    pub(super) channel: ChannelId,
    pub(super) ending: Ending,
    /// Whether the caller knows the NERVE extension.
    pub(super) is_aware: bool,
    /// The route that it came by, which has to learn of its task.
    pub(super) route: Option<Arc<Route>>,
    /// The MCP session, within which `call_id` is unique.
    pub(super) session: Option<Digest>,
    /// Whether its stream has event ids, so that the rest can come on another.
    pub(super) is_resumable: bool,
    /// From the caller's `traceparent`.
    pub(super) trace_id: Option<String>,
    protocol: Protocol,
    purpose: Purpose,
    call_id: Option<Value>,
    job: Option<Job>,
    reply: Reply,
    /// Whether the node may think that the task is open, and whether this exchange told it so.
    may_be_open: bool,
    told_open: bool,
    /// The bytes of context and of payload in the reply so far.
    load: (u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Work,
    Follow,
    /// A push notification, or a stream that the server may put anything on.
    Unprompted,
    Tools {
        is_first_page: bool,
    },
    Greeting,
    Other,
}

struct Job {
    request: Request,
    started: Instant,
    /// The context of its first message, until there is a task to count it towards.
    tokens: u64,
    /// Whether some of the reply was let go while it waited.
    is_partial: bool,
    /// Offered as a canary if the exchange succeeds.
    recorded: Option<Box<RecordedRequest>>,
}

/// Work that was left unfinished, with its reply so far.
pub(super) struct Waiting(Job, Reply);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// The whole answer has come.
    Answered,
    /// The stream ended, or the agent turned the request down. Neither is a failure by itself.
    Closed,
    /// The agent could not be reached, broke off, or sent what cannot be read.
    Broken,
    /// The caller left, or nerve cut the channel.
    Abandoned,
}

impl Exchange {
    pub(super) fn start(
        warden: &Arc<Warden>,
        channel: &ChannelId,
        protocol: Protocol,
        call: &Call,
        permit: &Permit,
    ) -> Self {
        let mut exchange = Self::unprompted(warden, channel, protocol);
        (exchange.is_aware, exchange.may_be_open) = (call.knows_nerve, call.task().is_some());
        exchange.call_id.clone_from(&call.id);
        exchange.purpose = match &call.intent {
            Intent::Work(work) => {
                let request = warden.sketcher.request(Question {
                    channel: channel.clone(),
                    kind: work.kind,
                    operation: work.operation.as_deref(),
                    input: &work.input,
                    context_ratio: call.claims.context_ratio(),
                    cascade_depth: call.claims.cascade_depth.unwrap_or(0),
                });
                let tokens = if work.task.is_none() { permit.tokens } else { 0 };
                let recorded = warden.record_request(protocol, work, &request);
                exchange.job = Some(Job {
                    request,
                    started: Instant::now(),
                    tokens,
                    is_partial: false,
                    recorded,
                });
                Purpose::Work
            }
            Intent::Follow(task) => {
                exchange.adopt(Digest::of(task));
                Purpose::Follow
            }
            Intent::Tools { is_first_page } => Purpose::Tools { is_first_page: *is_first_page },
            Intent::Greeting { .. } => Purpose::Greeting,
            _ if protocol == Protocol::Mcp && call.id.is_none() => Purpose::Unprompted,
            _ => Purpose::Other,
        };
        exchange
    }

    pub(super) fn unprompted(
        warden: &Arc<Warden>,
        channel: &ChannelId,
        protocol: Protocol,
    ) -> Self {
        Self {
            warden: warden.clone(),
            channel: channel.clone(),
            ending: Ending::Abandoned,
            is_aware: false,
            route: None,
            session: None,
            is_resumable: false,
            trace_id: None,
            protocol,
            purpose: Purpose::Unprompted,
            call_id: None,
            job: None,
            reply: Reply::default(),
            may_be_open: true,
            told_open: false,
            load: (0, 0),
        }
    }

    /// Checks one message from the agent, and gives it anew if it had to be changed. What is not
    /// JSON passes unless `is_suspect` says that a client might find a message in it.
    pub(super) fn inspect(
        &mut self,
        data: &[u8],
        is_suspect: impl FnOnce(&[u8]) -> bool,
    ) -> Result<Option<String>, Failure> {
        let verdict = match Document::parse(data) {
            Ok(document) => self.inspect_message(&document),
            Err(Flaw::TooDeep) => return Err(self.break_off(Failure::ReplyTooDeep)),
            Err(flaw) => {
                let claims = Claims {
                    unreadable: is_suspect(data).then(|| flaw.to_string()),
                    ..Claims::default()
                };
                self.warden.judge(self.passage(&claims)).map(|_| None)
            }
        };
        match verdict {
            Err(refusal @ Refusal::Unreadable(_)) => {
                Err(self.break_off(Failure::ReplyRefused(refusal)))
            }
            Err(refusal) => {
                // A refusal by nerve is never evidence against the agent.
                self.reply.state = ReplyState::Declined;
                self.conclude();
                Err(Failure::ReplyRefused(refusal))
            }
            Ok(revised) => {
                // An agent may hold its stream open long after it has answered.
                if self.reply.state.is_final() {
                    self.conclude();
                }
                Ok(revised)
            }
        }
    }

    /// Whether it is a stream that stands open with no call waiting on it.
    pub(super) fn is_idle(&self) -> bool {
        self.purpose == Purpose::Unprompted && self.job.is_none()
    }

    /// Ends it with a failure that is the agent's.
    pub(super) fn break_off(&mut self, failure: Failure) -> Failure {
        (self.ending, self.reply.state) =
            (Ending::Broken, self.reply.state.min(ReplyState::Running));
        failure
    }

    /// Ends it because the channel has been blocked.
    pub(super) fn cut(&mut self, refusal: Refusal) -> Failure {
        self.warden.report_refusal(&self.channel, Direction::Reply, &refusal, false);
        self.ending = Ending::Abandoned;
        Failure::ReplyRefused(refusal)
    }

    pub(super) fn control_event(&self, event: &Event) -> Option<Value> {
        let is_due = self.reply.is_open() && event.is_control_for(&self.channel);
        is_due.then(|| a2a::control_event(&self.reply, json!(event)))?
    }

    fn inspect_message(&mut self, document: &Document<'_>) -> Result<Option<String>, Refusal> {
        let (root, protocol, mut edits) = (document.root(), self.protocol, Edits::default());
        if self.purpose == Purpose::Unprompted && self.job.is_none() {
            self.reply = Reply::default();
            self.ticket_of(root).inspect(|ticket| self.adopt(*ticket));
        }
        if matches!(self.purpose, Purpose::Work | Purpose::Follow | Purpose::Unprompted) {
            self.reply.absorb_message(protocol, root);
            self.note_task();
        }
        self.review_listing(root, &mut edits);
        let main = self.is_aware.then(|| Reply::main(protocol, root)).flatten();
        let claims = labels::claims(protocol, document);
        let is_labelled = claims != Claims::default();
        self.load.0 += claims.context_bytes();
        self.load.1 += if is_labelled { claims.payload_bytes } else { root.raw().len() as u64 };
        let passage = self.passage(&claims);
        let permit = self.warden.judge(passage)?;
        if is_labelled || main.is_some() {
            let result = (protocol == Protocol::Mcp).then(|| self.reply.text());
            self.warden.revise(
                protocol,
                passage,
                &permit,
                (root, main),
                result.as_deref(),
                &mut edits,
            );
        }
        Ok(edits.apply(document))
    }

    fn passage<'a>(&'a self, claims: &'a Claims) -> Passage<'a> {
        Passage {
            channel: &self.channel,
            direction: Direction::Reply,
            is_new: matches!(self.purpose, Purpose::Work | Purpose::Unprompted),
            task: self.reply.task_id.as_deref(),
            claims,
        }
    }

    /// Reports the tools that a server lists, and adds to what it says that it can do.
    fn review_listing(&self, message: Json<'_>, edits: &mut Edits) {
        let board = &self.warden.board;
        let is_first_page = match self.purpose {
            Purpose::Tools { is_first_page } => is_first_page,
            Purpose::Unprompted => false,
            Purpose::Greeting => {
                let ours = board.standing(&self.channel, |standing| standing.capabilities());
                return edits.merge(message.get("result").get("capabilities"), &ours);
            }
            _ => return,
        };
        if let Some(listing) = mcp::listing(&self.channel, is_first_page, message) {
            self.warden.outbox.push(Report::Listing(listing));
            if let Some(held) = &board.postures().of(&self.channel.target).held {
                mcp::hold_tools(message, held, edits);
            }
        }
    }

    /// Tells the route, the gate and the node what they need to know of the task.
    fn note_task(&mut self) {
        let (channel, reply) = (&self.channel, &self.reply);
        if let Some(route) = self.route.as_ref().filter(|_| !self.told_open) {
            route.tie(reply, &channel.target);
        }
        let Some(id) = &reply.task_id else { return };
        if let Some(job) = self.job.as_mut().filter(|job| job.tokens > 0) {
            lock(&self.warden.gate).open_task(
                clock::now(),
                channel,
                id,
                std::mem::take(&mut job.tokens),
            );
        }
        let is_open = reply.is_open();
        if if is_open { !self.told_open } else { self.may_be_open } {
            self.warden.report(
                channel,
                Direction::Reply,
                Incident::Task { id: id.clone(), is_open },
            );
            (self.may_be_open, self.told_open) = (is_open, is_open);
        }
    }

    /// What the work that this message answers would be waiting under.
    fn ticket_of(&self, message: Json<'_>) -> Option<Digest> {
        match self.protocol {
            Protocol::A2a => a2a::task_of(message).map(|task| Digest::of(&*task)),
            Protocol::Mcp => Some(self.call_ticket(&mcp::answered_id(message)?)),
        }
    }

    fn call_ticket(&self, id: &Value) -> Digest {
        Digest::of(json!([self.session, id]).to_string())
    }

    /// Does nothing if the work has been counted already, or was not started through this gateway.
    fn adopt(&mut self, ticket: Digest) {
        if let Some(Waiting(job, reply)) =
            lock(&self.warden.waiting).take(&(self.channel.clone(), ticket))
        {
            (self.job, self.reply) = (Some(job), reply);
        }
    }

    /// The ticket under which the work goes on after this request has ended.
    fn outlives(&self) -> Option<Digest> {
        // A poll that fails can be made again, so it does not settle the task.
        let is_alive = self.purpose != Purpose::Work || self.ending != Ending::Broken;
        match (self.reply.state, &self.reply.task_id, &self.call_id) {
            (ReplyState::Running, Some(task), _) if is_alive => Some(Digest::of(task)),
            (ReplyState::Silent, _, Some(id)) if is_alive && self.is_resumable => {
                Some(self.call_ticket(id))
            }
            _ => None,
        }
    }

    fn conclude(&mut self) {
        let (context, payload) = std::mem::take(&mut self.load);
        self.warden.report_ratio(&self.channel, Direction::Reply, context_ratio(context, payload));
        let Some(mut job) = self.job.take() else { return };
        let (now, warden) = (clock::now(), &self.warden);
        if let Some(ticket) = self.outlives() {
            let mut reply = std::mem::take(&mut self.reply);
            job.is_partial |= reply.shrink();
            return lock(&warden.waiting).put(
                now,
                (self.channel.clone(), ticket),
                Waiting(job, reply),
            );
        }
        let outcome = match (self.reply.state, self.ending) {
            (ReplyState::Answered, _) => Outcome::Ok,
            (ReplyState::Declined, _) => Outcome::Neutral,
            (ReplyState::Failed, _) | (_, Ending::Broken | Ending::Answered) => Outcome::Failed,
            (_, Ending::Closed | Ending::Abandoned) => Outcome::Neutral,
        };
        // A poll brings the whole reply again, and a push notification only the rest of it.
        let is_whole = !job.is_partial || self.purpose == Purpose::Follow;
        let output = (outcome == Outcome::Ok && is_whole).then(|| self.reply.text());
        if let Some(echo) = output.as_deref().and_then(Echo::of) {
            lock(&warden.gate).remember(&self.channel.source, echo);
        }
        let sketch = warden.sketcher.sketch(Observation {
            at: now,
            request: job.request,
            latency_ms: Some(job.started.elapsed().as_secs_f64() * 1000.0),
            outcome,
            output: output.as_deref(),
            tools: None,
        });
        let reference = self.trace_id.as_deref().or(self.reply.task_id.as_deref());
        warden.outbox.push(Report::Exchange(sketch.referring_to(reference)));
        if let Some(recorded) = job.recorded.filter(|_| outcome == Outcome::Ok) {
            warden.outbox.push(Report::Recorded(*recorded));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.conclude();
    }
}
