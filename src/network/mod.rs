//! The papers' primitives, and three of the four pure machines: [`Network`], [`Gate`] and
//! [`Homeostasis`]. Nothing here does I/O, reads a clock or draws a random number.

mod action;
mod agent;
mod alert;
mod assessment;
mod behavior;
mod canary;
mod case;
mod channel;
mod coverage;
mod definitions;
mod digest;
mod event;
mod fingerprint;
mod gate;
mod homeostasis;
mod ids;
mod input;
mod machine;
mod policy;
mod posture;
mod rate;
mod recent;
mod router;
mod rows;
mod rules;
#[cfg(test)]
pub(crate) mod samples;
mod seating;
mod series;
mod settings;
mod shift;
mod status;
mod surface;
mod time;
mod unit;
mod words;

pub use action::{Action, Command, CommandError};
pub use agent::{AgentNeuron, NeuralTrustEnvelope, NeuronType};
pub use alert::{Acknowledgement, Alert, AlertProbe, ProbeOutcome, Severity, Signal, Silence};
pub use assessment::{Assessment, Baseline, Evidence, ExchangeSample, Scan, Vote};
pub use behavior::{AgentBehavior, Behavior, Behaviors};
pub use canary::{
    CanaryBatch, CanaryCall, CanaryExample, CanaryId, CanaryOperations, CanaryProgress,
    CanaryReply, CanaryRound, Ciphertext, MAX_CANARIES, RecordedRequest, ReplyDigests,
    RoundFailure, RoundOutcome, RoundReport,
};
pub use case::{Case, Corroboration, Demotion};
pub use channel::{ChannelState, ChannelType, MAX_OPERATIONS, SynapticChannel};
pub use coverage::{Coverage, RegionOutline, SurfaceAnswer};
pub use definitions::{Listing, Page};
pub use digest::{Digest, from_hex, to_hex};
pub use event::{Event, EventKind, WelfareCause};
pub use fingerprint::{BadEmbedding, fingerprint};
pub use gate::{
    Claims, Clearance, Context, Direction, Echo, Gate, Passage, Permit, Refusal, context_ratio,
};
pub use homeostasis::{Homeostasis, HomeostasisState, HomeostasisTrace, Vitals};
pub use ids::{AgentId, BadId, ChannelId, ObserverId};
pub use input::{Cleared, Conduct, Feedback, Hop, Input, Message, SurfaceUpdate, Tally};
pub use machine::{Census, Finding, Network, Newcomers, ProbeOrder, Record, Roster, RuleVerdict};
pub use policy::Policy;
pub use posture::{Flag, Posture, Postures};
pub use recent::Recent;
pub use router::Router;
pub use rows::{
    AgentRow, AlertGroup, ChannelRow, Clue, Headlines, ObserverRow, ProcessRow, Profile, Stance,
    SurfaceRow,
};
pub(crate) use rules::table_of_rules;
pub use rules::{
    ChannelRules, ChannelSettings, ClearanceSchedule, GlymphaticPolicy, MemoryScope,
    PermeabilityPolicy, Ratio, RuleOverride, TASK_DATA,
};
pub use seating::{Docket, Epoch, PARTITIONS, Process, ProcessRole, RESERVE, Seats, partition};
pub use series::Series;
pub use settings::{
    Declared, DetectionThresholds, Detector, Limits, Mode, Settings, TrustSettings,
    false_alarm_limit,
};
pub use shift::{Lean, Leans, Pulse, SharedShift, Trend};
pub use status::{
    ActivationState, AgentState, AgentStatus, ChannelStatus, Focus, Learning, MicroglialObserver,
    NetworkStatus, ObserverView, RegionStatus, SurfaceStatus, counts,
};
pub use surface::{
    CapabilityRegion, CapabilitySurface, ProbeBattery, ProbeBatteryResult, SurfaceChangeEvent,
    SurfaceChangeKind, TaskResult, UncoveredPolicy,
};
pub use time::{Jump, Timestamp, WholeSecond, parse_duration, rough_duration};
pub use unit::{Myelination, OutOfRange, Share, Trust, tenths, two_highest};
pub use words::{counted, grouped};

/// Serialises a type as its `Display` text and reads it back through `FromStr`, so that
/// deserialising cannot skip the constructor.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string"})
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                struct Parser;
                impl serde::de::Visitor<'_> for Parser {
                    type Value = $type;

                    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        out.write_str("a string")
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                input.deserialize_str(Parser)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Displays a unit enum as the word that serde writes for it, so the two cannot disagree.
macro_rules! display_as_serde {
    ($($type:ty),+) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, out)
            }
        }
    )+};
}
pub(crate) use display_as_serde;
