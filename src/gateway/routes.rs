//! Routes: new work goes to the best open member, and a task or session stays with its agent.

use std::sync::Mutex;

use bytes::Bytes;
use http::{HeaderValue, Method, header};

use tokio::time::timeout;

use super::address::Visit;
use super::body::Side;
use super::failure::Failure;
use super::request::QUICK_TIMEOUT;
use super::{Gateway, headers};
use crate::network::{AgentId, ChannelId, Digest, Gate, Recent, Router};
use crate::protocol::a2a::{self, Version};
use crate::protocol::{Call, Intent, Protocol, Reply, mcp};
use crate::support::{clock, lock};

/// Parts the member's name from its own session id. No name has it.
const SEPARATOR: char = '~';

pub(super) struct Route {
    members: Vec<AgentId>,
    router: Mutex<Router>,
    /// The member that each task and conversation belongs to.
    ties: Mutex<Recent<(Tie, Digest), AgentId>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tie {
    Task,
    Thread,
}

/// The channels to try for a request, in order.
pub(super) struct Plan {
    pub(super) channels: Vec<ChannelId>,
    /// The agent's own id for the session, if the caller knows it by another.
    pub(super) session: Option<HeaderValue>,
}

impl Route {
    pub(super) fn new(members: Vec<AgentId>) -> Self {
        Self { members, router: Mutex::default(), ties: Mutex::default() }
    }

    pub(super) fn members(&self) -> &[AgentId] {
        &self.members
    }

    pub(super) fn note_failure(&self, member: &AgentId) {
        lock(&self.router).note_failure(clock::now(), member);
    }

    pub(super) fn tie(&self, reply: &Reply, member: &AgentId) {
        for (tie, id) in [(Tie::Task, &reply.task_id), (Tie::Thread, &reply.thread)] {
            if let Some(id) = id.as_ref().map(Digest::of) {
                lock(&self.ties).put(clock::now(), (tie, id), member.clone());
            }
        }
    }

    fn tied(&self, tie: Tie, id: &str) -> Option<AgentId> {
        lock(&self.ties).get(&(tie, Digest::of(id))).cloned()
    }
}

impl Gateway {
    /// On a route the id names its member, so any gateway can follow it, and after a restart too.
    pub(super) fn session_for_caller(visit: &Visit<'_>, member: &AgentId, id: &str) -> String {
        if visit.route.is_some() { format!("{member}{SEPARATOR}{id}") } else { id.into() }
    }

    pub(super) async fn plan(&self, visit: &Visit<'_>, call: &Call) -> Result<Plan, Failure> {
        let mut channels: Vec<_> =
            visit.members.iter().map(|member| visit.channel_to(member)).collect();
        let Some(route) = visit.route else { return Ok(Plan { channels, session: None }) };
        if let Some(session) = headers::text(&visit.head.headers, mcp::SESSION_HEADER) {
            let (name, own) = session.split_once(SEPARATOR).ok_or(Failure::SessionGone(None))?;
            channels.retain(|channel| channel.target.as_str() == name);
            let session = own
                .try_into()
                .ok()
                .filter(|_| !channels.is_empty())
                .ok_or(Failure::SessionGone(None))?;
            return Ok(Plan { channels, session: Some(session) });
        }
        if let Some(task) = call.task() {
            let owner = match route.tied(Tie::Task, task) {
                Some(member) => visit.channel_to(&member),
                None => Box::pin(self.find_owner(visit, call, task, channels)).await,
            };
            return Ok(Plan { channels: vec![owner], session: None });
        }
        let (thread, is_new) = match &call.intent {
            Intent::Work(work) => {
                (work.thread.as_ref().and_then(|id| route.tied(Tie::Thread, id)), true)
            }
            intent => (None, *intent == Intent::Greeting { opens_session: true }),
        };
        let board = &self.warden.board;
        let (policy, postures) = (board.policy(), board.postures());
        lock(&route.router).rank(
            clock::now(),
            (&policy, &postures),
            &mut channels,
            is_new && thread.is_none(),
        );
        // A conversation keeps its agent for as long as that is open.
        channels.sort_by_key(|channel| {
            thread.as_ref() != Some(&channel.target) || Gate::pass(&policy, channel).is_err()
        });
        Ok(Plan { channels, session: None })
    }

    /// For a task that this gateway has not seen, or has forgotten. The members are asked with a
    /// poll, which changes nothing. If none has it, the request goes to one that could not be
    /// asked, or else to the first, for the error that it deserves.
    async fn find_owner(
        &self,
        visit: &Visit<'_>,
        call: &Call,
        task: &str,
        mut channels: Vec<ChannelId>,
    ) -> ChannelId {
        let mut unasked = None;
        for channel in &channels {
            let asking = self.has_task(visit, call, channel, task);
            match timeout(QUICK_TIMEOUT, asking).await.ok().flatten() {
                Some(true) => return channel.clone(),
                Some(false) => {}
                None => unasked = unasked.or(Some(channel.clone())),
            }
        }
        unasked.unwrap_or_else(|| channels.swap_remove(0))
    }

    async fn has_task(
        &self,
        visit: &Visit<'_>,
        call: &Call,
        channel: &ChannelId,
        task: &str,
    ) -> Option<bool> {
        let permit = Gate::pass(&self.warden.board.policy(), channel).ok()?;
        let (rest, given) = (visit.address.rest, &visit.head.headers);
        let mut headers = headers::outgoing(given, visit.address.token);
        headers.remove(header::CONTENT_LENGTH);
        headers.remove(header::CONTENT_ENCODING);
        let (method, path, poll) =
            match (visit.protocol, a2a::rest_base(rest).filter(|_| call.id.is_none())) {
                (Protocol::A2a, Some(base)) => {
                    (Method::GET, format!("{base}{}", Version::V1.task_path(task)), None)
                }
                (Protocol::A2a, None) => {
                    (Method::POST, rest.into(), Some(Version::of_request(given).get_task(task)))
                }
                (Protocol::Mcp, _) => {
                    let (poll, more) =
                        mcp::stateless("tasks/get", serde_json::json!({"taskId": task}));
                    for (name, value) in more {
                        headers.insert(name, value.try_into().ok()?);
                    }
                    (Method::POST, rest.into(), Some(poll))
                }
            };
        if visit.protocol == Protocol::A2a {
            headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
        }
        let uri = self.upstreams[&channel.target]
            .uri(&path, visit.head.uri.query())
            .filter(|_| !super::address::climbs(&path))?;
        let body = poll.map_or_else(Bytes::new, |poll| poll.to_string().into());
        let (head, mut body) = self
            .send(&permit, &channel.target, method, (uri, headers, body))
            .await
            .ok()?
            .into_parts();
        let whole = self
            .budget
            .read((visit.source, Side::Agent), self.budget.limit, &head.headers, &mut body)
            .await
            .ok()?;
        let mut reply = Reply::default();
        reply.absorb(visit.protocol, &whole.plain);
        let is_found = reply.task_id.as_deref() == Some(task);
        if is_found {
            visit.route?.tie(&reply, &channel.target);
        }
        Some(is_found)
    }
}
