//! Where the node posts what a gateway goes by.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, Guard};
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use crate::network::{AgentId, ChannelId, Event, Gate, Policy, Postures, Refusal};
use crate::protocol::extension::Standing;

/// A stream that falls further behind than this misses some.
const EVENTS_KEPT: usize = 4096;

pub struct Board {
    policy: ArcSwap<Policy>,
    postures: ArcSwap<Postures>,
    /// Where each agent's signed surface is published.
    attestations: ArcSwap<HashMap<AgentId, Value>>,
    /// Counts the changes of policy.
    version: watch::Sender<u64>,
    events: broadcast::Sender<Arc<Event>>,
    /// False until a gateway in a cluster has had a policy.
    is_briefed: AtomicBool,
    /// Cancelled when the process begins to shut down.
    pub closing: CancellationToken,
}

impl Board {
    pub fn new(policy: Arc<Policy>, postures: Postures) -> Self {
        Self {
            policy: ArcSwap::new(policy),
            postures: ArcSwap::from_pointee(postures),
            attestations: ArcSwap::default(),
            // From a random start, so that a follower notices a restart too.
            version: watch::Sender::new(u32::from_le_bytes(crate::support::random()).into()),
            events: broadcast::Sender::new(EVENTS_KEPT),
            closing: CancellationToken::new(),
            is_briefed: true.into(),
        }
    }

    /// One that lets nothing pass until a policy is posted.
    pub fn blank() -> Self {
        Self { is_briefed: false.into(), ..Self::new(Arc::default(), Postures::default()) }
    }

    pub fn is_briefed(&self) -> bool {
        self.is_briefed.load(Ordering::Acquire)
    }

    pub fn policy(&self) -> Guard<Arc<Policy>> {
        self.policy.load()
    }

    pub fn postures(&self) -> Guard<Arc<Postures>> {
        self.postures.load()
    }

    pub fn post_policy(&self, policy: &Arc<Policy>) {
        if !Arc::ptr_eq(policy, &self.policy.load()) {
            self.policy.store(policy.clone());
            self.is_briefed.store(true, Ordering::Release);
            self.version.send_modify(|version| *version += 1);
        }
    }

    pub fn post_postures(&self, postures: Postures) {
        self.postures.store(postures.into());
    }

    pub fn post_attestations(&self, links: HashMap<AgentId, Value>) {
        self.attestations.store(links.into());
    }

    pub(super) fn attestations(&self, agent: &AgentId) -> Option<Value> {
        self.attestations.load().get(agent).cloned()
    }

    pub fn announce(&self, event: &Event) {
        if self.events.receiver_count() > 0 {
            // The last listener may have left since.
            let _ = self.events.send(event.clone().into());
        }
    }

    pub fn versions(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    pub(super) fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.events.subscribe()
    }

    pub(super) fn standing<T>(
        &self,
        channel: &ChannelId,
        read: impl FnOnce(Standing<'_>) -> T,
    ) -> T {
        read(Standing { channel, policy: &self.policy(), postures: &self.postures() })
    }

    /// Ends when the channel is blocked, so that nothing stays open on it (N-4).
    pub(super) async fn blocked(&self, channel: &ChannelId) -> Refusal {
        let mut versions = self.versions();
        loop {
            if let Err(refusal) = Gate::pass(&self.policy(), channel) {
                return refusal;
            }
            versions.changed().await.expect("the board holds the sender");
        }
    }
}
