//! Puts each message to the gate, carries out what the gate orders, and reports what came of it.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::exchange::Waiting;
use super::{Board, Incident, Outbox, Report};
use crate::detect::Sketcher;
use crate::network::{
    ChannelId, Claims, Cleared, Coverage, Digest, Direction, Gate, Hop, Passage, Permit, Recent,
    Refusal,
};
use crate::protocol::labels::{KEY, Removed, Revision, URI};
use crate::protocol::{Call, Document, Edits, Intent, Json, Protocol};
use crate::support::{Cipher, clock, lock};

#[derive(Clone)]
pub struct Warden {
    pub(super) board: Arc<Board>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) sketcher: Sketcher,
    pub(super) canary_cipher: Cipher,
    pub(super) gate: Arc<Mutex<Gate>>,
    /// Work whose answer a later request will bring.
    pub(super) waiting: Arc<Mutex<Recent<(ChannelId, Digest), Waiting>>>,
    /// Keys the archived digests, since the plain hash of a short text gives it away (N-7).
    archive_key: [u8; 16],
    mcp_keys: &'static [&'static str],
}

impl Warden {
    pub fn new(
        board: Arc<Board>,
        outbox: Arc<Outbox>,
        sketcher: Sketcher,
        canary_cipher: Cipher,
        archive_key: [u8; 16],
        mcp_uri_key: bool,
    ) -> Self {
        let (gate, waiting) = Default::default();
        let mcp_keys: &[&str] = if mcp_uri_key { &[KEY, URI] } else { &[KEY] };
        Self { board, outbox, sketcher, canary_cipher, gate, waiting, archive_key, mcp_keys }
    }

    pub(super) fn continuing(&self, old: &Self) -> Self {
        Self { gate: old.gate.clone(), waiting: old.waiting.clone(), ..self.clone() }
    }

    /// Lets a request through, and gives it anew if it had to be changed.
    pub(super) fn admit(
        &self,
        channel: &ChannelId,
        protocol: Protocol,
        call: &Call,
        body: &[u8],
    ) -> Result<(Permit, Option<String>), Refusal> {
        let (direction, claims) = (Direction::Request, &call.claims);
        let passage =
            Passage { channel, direction, is_new: call.is_new(), task: call.task(), claims };
        self.report_ratio(channel, direction, claims.context_ratio());
        self.apply_uncovered_policy(channel, call)?;
        let permit = self.judge(passage)?;
        let wants_envelope = call.knows_nerve && matches!(call.intent, Intent::Work(_));
        let is_revised =
            wants_envelope || claims.cascade_depth.is_some() || permit.clearance.is_some();
        let document = is_revised.then(|| Document::parse(body).ok()).flatten();
        let revised = document.and_then(|document| {
            let (root, mut edits) = (document.root(), Edits::default());
            let main = wants_envelope.then(|| Call::main(protocol, root));
            self.revise(protocol, passage, &permit, (root, main), None, &mut edits);
            edits.apply(&document)
        });
        Ok((permit, revised))
    }

    /// The region of the callee's battery that a request's work belongs to.
    fn region(&self, channel: &ChannelId, call: &Call) -> Option<Arc<str>> {
        let Intent::Work(work) = &call.intent else { return None };
        Some(self.sketcher.place(&channel.target, work.operation.as_deref(), &work.input)?.region)
    }

    pub(super) fn is_covered(&self, channel: &ChannelId, call: &Call) -> bool {
        let covers = |coverage: &Coverage| {
            coverage.covers(self.region(channel, call).as_deref(), clock::now())
        };
        self.board.policy().coverage(&channel.target).is_some_and(covers)
    }

    /// A message that carries a task on, such as "yes, go ahead", was judged with that task.
    fn apply_uncovered_policy(&self, channel: &ChannelId, call: &Call) -> Result<(), Refusal> {
        let policy = self.board.policy();
        let is_new_task = matches!(&call.intent, Intent::Work(work) if work.task.is_none());
        let refusal = is_new_task.then(|| {
            Gate::uncovered(clock::now(), &policy, channel, || self.region(channel, call))
        });
        let Some(refusal) = refusal.flatten() else { return Ok(()) };
        let enforced = policy.enforces_rules(channel);
        self.report_refusal(channel, Direction::Request, &refusal, !enforced);
        if enforced { Err(refusal) } else { Ok(()) }
    }

    pub(super) fn judge(&self, passage: Passage<'_>) -> Result<Permit, Refusal> {
        let Passage { channel, direction, claims, .. } = passage;
        let policy = self.board.policy();
        let starts_work = passage.is_new && direction == Direction::Request;
        let verdict = match starts_work || *claims != Claims::default() {
            true => lock(&self.gate).admit(clock::now(), &policy, passage),
            false => Gate::pass(&policy, channel),
        };
        match verdict.as_ref().map(Permit::shadowed) {
            Ok(None) if claims.validated => {
                self.report(
                    channel,
                    direction,
                    Incident::Validated(claims.cascade_depth.unwrap_or(0)),
                );
            }
            Ok(None) => {}
            // Enforcing would have stopped its request, which has been counted.
            Ok(Some(Refusal::Severed(_) | Refusal::Quarantined(_)))
                if direction == Direction::Reply => {}
            Ok(Some(refusal)) => self.report_refusal(channel, direction, refusal, true),
            Err(refusal) => self.report_refusal(channel, direction, refusal, false),
        }
        verdict
    }

    /// Clears and stamps the message at `root`. `main` gets an envelope even if it has none, and
    /// `result` is the content of a tool's result.
    pub(super) fn revise<'a>(
        &self,
        protocol: Protocol,
        Passage { channel, direction, claims, .. }: Passage<'_>,
        permit: &Permit,
        (root, main): (Json<'a>, Option<Json<'a>>),
        result: Option<&str>,
        edits: &mut Edits,
    ) {
        let stamp = self.board.standing(channel, |standing| {
            let mut stamp = standing.stamp(direction, claims.next_depth());
            if let Some(content) = result {
                standing.mark_result(&mut stamp, content);
            }
            stamp
        });
        let keys = if protocol == Protocol::Mcp { self.mcp_keys } else { &[URI] };
        let revision = Revision { clearance: permit.clearance, stamp, main, keys };
        let cleared = self.archived(revision.apply(protocol, root, edits));
        if cleared != Cleared::default() {
            self.report(channel, direction, Incident::Cleared(cleared));
        }
    }

    fn archived(&self, Removed { parts, hops }: Removed<'_>) -> Cleared {
        let digest = |text: &str| Digest::of([&self.archive_key, text.as_bytes()].concat());
        let postures = self.board.postures();
        let hop = |entry: &Value| {
            let name = entry.as_str().or(entry["agent_id"].as_str());
            let agent_id = name.and_then(|name| postures.known(name)).cloned();
            Hop { agent_id, digest: digest(&entry.to_string()) }
        };
        Cleared {
            stale_parts: parts.into_iter().map(digest).collect(),
            folded_hops: hops.iter().map(hop).collect(),
        }
    }

    pub(super) fn report(&self, channel: &ChannelId, direction: Direction, incident: Incident) {
        self.outbox.push(Report::Incident(channel.clone(), direction, incident));
    }

    pub(super) fn report_ratio(&self, channel: &ChannelId, direction: Direction, ratio: f64) {
        if ratio > 0.0 {
            self.report(channel, direction, Incident::ContextRatio(ratio));
        }
    }

    pub(super) fn report_refusal(
        &self,
        channel: &ChannelId,
        direction: Direction,
        refusal: &Refusal,
        shadowed: bool,
    ) {
        let code = refusal.code_and_rule().0.into();
        self.report(channel, direction, Incident::Refused { code, shadowed });
    }
}
