//! The network's history. Events are only ever appended.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, AlertProbe, CanaryRound, ChannelId, ChannelState, Cleared, Command, Corroboration,
    Digest, Direction, Evidence, HomeostasisTrace, Jump, Myelination, ObserverId, RoundOutcome,
    Severity, Signal, SurfaceChangeEvent, Timestamp, Trust,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
    pub agents: Vec<AgentId>,
    /// What happened, in an operator's words.
    pub summary: String,
}

/// The first four are the paper's control messages (section 6.1).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum EventKind {
    #[serde(rename = "nerve/observer-alert")]
    ObserverAlert {
        alert_id: u64,
        signal: Signal,
        severity: Severity,
        evidence: Option<Evidence>,
        #[serde(default)]
        silenced: bool,
        #[serde(default)]
        corroborated_by: Option<Corroboration>,
    },
    #[serde(rename = "nerve/trust-update")]
    TrustUpdate { agent_id: AgentId, trust_score: Trust, previous: Trust, reason: String },
    #[serde(rename = "nerve/pruning-notice")]
    PruningNotice {
        channel_id: ChannelId,
        state: ChannelState,
        previous: ChannelState,
        #[serde(default)]
        affected_tasks: Vec<String>,
    },
    #[serde(rename = "nerve/homeostasis-report")]
    HomeostasisReport {
        #[serde(flatten)]
        trace: Box<HomeostasisTrace>,
        changed: bool,
    },
    #[serde(rename = "nerve/alert-resolved")]
    AlertResolved { alert_id: u64, signal: Signal },
    #[serde(rename = "nerve/silence-expired")]
    SilenceExpired { silence_id: u64, signal: Signal },
    #[serde(rename = "nerve/alert-probed")]
    AlertProbed { alert_id: u64, probe: AlertProbe },
    #[serde(rename = "nerve/canary-round")]
    CanaryRound {
        agent_id: AgentId,
        #[serde(flatten)]
        round: CanaryRound,
        /// Whether an alert was waiting for it.
        has_alert: bool,
    },
    #[serde(rename = "nerve/model-change")]
    ModelChange { agent_id: AgentId, model: String, previous: String },
    #[serde(rename = "nerve/agent-pruned")]
    AgentPruned { agent_id: AgentId, trust_score: Trust, enforced: bool },
    #[serde(rename = "nerve/agent-restored")]
    AgentRestored { agent_id: AgentId },
    #[serde(rename = "nerve/baseline-learned")]
    BaselineLearned { agent_id: AgentId, behavioral_fingerprint: Digest },
    #[serde(rename = "nerve/rebaseline")]
    Rebaseline { agent_id: AgentId, rebaseline_count: u32, previous_fingerprint: Option<Digest> },
    #[serde(rename = "nerve/recruitment")]
    Recruitment { agent_id: AgentId, observer_id: ObserverId, recruited: bool },
    #[serde(rename = "nerve/observer-replaced")]
    ObserverReplaced { observer_id: ObserverId, replacement: ObserverId },
    #[serde(rename = "nerve/observers-changed")]
    ObserversChanged { observers: Vec<ObserverId> },
    #[serde(rename = "nerve/new-operation")]
    NewOperation { agent_id: AgentId, operation: String },
    #[serde(rename = "nerve/new-channel")]
    NewChannel { channel_id: ChannelId },
    #[serde(rename = "nerve/surface-change")]
    SurfaceChange { change: SurfaceChangeEvent },
    #[serde(rename = "nerve/would-refuse")]
    WouldRefuse { channel_id: ChannelId, counts: BTreeMap<String, u64> },
    #[serde(rename = "nerve/context-cleared")]
    ContextCleared {
        channel_id: ChannelId,
        direction: Direction,
        #[serde(flatten)]
        cleared: Cleared,
        enforced: bool,
    },
    #[serde(rename = "nerve/cascade-checkpoint")]
    CascadeCheckpoint { channel_id: ChannelId, direction: Direction, depths: Vec<u32> },
    #[serde(rename = "nerve/push-bypass")]
    PushBypass { channel_id: ChannelId },
    #[serde(rename = "nerve/outcome-feedback")]
    OutcomeFeedback {
        channel_id: ChannelId,
        task_id: Option<String>,
        valence: f64,
        myelination_level: Myelination,
    },
    #[serde(rename = "nerve/consent-invalidated")]
    ConsentInvalidated { agent_id: AgentId, trust_score: Trust },
    #[serde(rename = "nerve/consent-expired")]
    ConsentExpired,
    #[serde(rename = "nerve/adherence-required")]
    AdherenceRequired { channel_id: ChannelId, myelination_level: Myelination, required: bool },
    #[serde(rename = "nerve/welfare-decline")]
    WelfareDecline { channel_id: ChannelId, welfare: f64, cause: WelfareCause },
    #[serde(rename = "nerve/clock-jump")]
    ClockJump { by_ms: Jump },
    #[serde(rename = "nerve/forgotten")]
    Forgotten { channels: usize },
    #[serde(rename = "nerve/operator-action")]
    OperatorAction(Command),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WelfareCause {
    /// The network sees an anomaly too.
    Security,
    ServiceQuality,
}

impl EventKind {
    /// Its `type`.
    pub fn name(&self) -> String {
        serde_json::json!(self)["type"].as_str().unwrap_or_default().into()
    }
}

impl Event {
    /// Whether a healthy network produces this all day, so that a short list should leave it out.
    pub fn is_routine(&self) -> bool {
        match &self.kind {
            EventKind::TrustUpdate { trust_score, previous, .. } => trust_score > previous,
            EventKind::HomeostasisReport { changed, .. } => !changed,
            EventKind::Recruitment { recruited, .. } => !recruited,
            EventKind::CanaryRound { round, has_alert, .. } => {
                round.outcome == RoundOutcome::Passed && !has_alert
            }
            EventKind::WouldRefuse { .. }
            | EventKind::ContextCleared { .. }
            | EventKind::CascadeCheckpoint { .. }
            | EventKind::OutcomeFeedback { .. }
            | EventKind::AdherenceRequired { .. } => true,
            _ => false,
        }
    }

    /// Whether it is one of the paper's control messages.
    pub fn is_control(&self) -> bool {
        use EventKind::{HomeostasisReport, ObserverAlert, PruningNotice, TrustUpdate};
        matches!(
            self.kind,
            ObserverAlert { .. }
                | TrustUpdate { .. }
                | PruningNotice { .. }
                | HomeostasisReport { .. }
        )
    }

    /// Whether it is one of those, and concerns the caller on `channel`.
    pub fn is_control_for(&self, channel: &ChannelId) -> bool {
        match &self.kind {
            EventKind::PruningNotice { channel_id, .. } => channel_id == channel,
            EventKind::HomeostasisReport { .. } => true,
            EventKind::ObserverAlert { .. } | EventKind::TrustUpdate { .. } => {
                channel.ends().into_iter().any(|end| self.agents.contains(end))
            }
            _ => false,
        }
    }

    /// The agents of which the observers' state changed with it, in a way that a crash must not undo.
    pub fn moved_baselines(&self) -> &[AgentId] {
        match self.kind {
            // Homeostasis finds a shift, and not the observers.
            EventKind::ObserverAlert { signal: Signal::Shift, .. } => &[],
            EventKind::BaselineLearned { .. }
            | EventKind::AgentRestored { .. }
            | EventKind::CanaryRound { .. }
            | EventKind::ObserverAlert { .. } => &self.agents,
            _ => &[],
        }
    }
}
