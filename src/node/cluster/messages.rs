//! What the members of a cluster send each other, where, and which role may send it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::Receipt;
use crate::network::{
    AgentId, Assessment, Docket, Epoch, Event, HomeostasisTrace, Input, Listing, ObserverId,
    Policy, Postures, Process, ProcessRole, RecordedRequest, Timestamp, Vitals,
};
use crate::node::tallies::Tallies;
use crate::store::Entry;
use crate::support::Problem;

/// A JetStream stream, or the one behind a key-value bucket, and how its subjects begin.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shelf {
    pub(super) stream: &'static str,
    pub(super) prefix: &'static str,
}

/// By partition and sender.
pub(super) const TRAFFIC: Shelf = Shelf { stream: "NERVE_TRAFFIC", prefix: "nerve.traffic" };
/// By sender.
pub(super) const INPUTS: Shelf = Shelf { stream: "NERVE_INPUTS", prefix: "nerve.inputs" };
pub(super) const JOURNAL: Shelf = Shelf { stream: "NERVE_JOURNAL", prefix: "nerve.journal" };
/// The keys `policy`, `postures`, `docket` and `vitals`.
pub(super) const BOARD: Shelf = Shelf { stream: "KV_nerve_board", prefix: "$KV.nerve_board" };
/// By partition, seat and agent.
pub(super) const BASELINES: Shelf =
    Shelf { stream: "KV_nerve_baselines", prefix: "$KV.nerve_baselines" };
pub(super) const LEASE: Shelf = Shelf { stream: "KV_nerve_lease", prefix: "$KV.nerve_lease" };
/// These are not stored.
pub(super) const HEARTBEATS: &str = "nerve.heartbeats";
pub(super) const ORDERS: &str = "nerve.orders";
pub(super) const KEY_REQUESTS: &str = "nerve.keys";

pub(super) trait Message: Serialize + DeserializeOwned + Send + 'static {
    /// JSON is for the types whose form depends on their fields' names.
    const IS_JSON: bool = true;

    fn may_come_from(&self, role: ProcessRole) -> bool {
        role == ProcessRole::Controller
    }
}

/// For the observers of one partition.
#[derive(Serialize, Deserialize)]
pub(super) enum Traffic {
    /// A batch from version 0.1.0, which is skipped. Postcard encodes a variant as its index, so
    /// the order of the variants is fixed.
    PlaintextSketches,
    /// It is in the stream, so that both observers vote on the same exchanges.
    CycleEnd(Timestamp),
    /// An envelope from `DataKey::encrypt_sketches`.
    Sketches(Vec<u8>),
}

impl Message for Traffic {
    const IS_JSON: bool = false;

    fn may_come_from(&self, role: ProcessRole) -> bool {
        role == ProcessRole::Controller
            || (role == ProcessRole::Gateway && !matches!(self, Self::CycleEnd(_)))
    }
}

/// For the active controller.
#[derive(Serialize, Deserialize)]
pub(in crate::node) enum Word {
    Carried {
        tallies: Tallies,
        listings: Vec<Listing>,
        #[serde(default)]
        recorded: Vec<RecordedRequest>,
        dropped: u64,
    },
    Assessed(Vec<(Assessment, Epoch)>),
    Traced(Box<HomeostasisTrace>),
}

impl Message for Word {
    fn may_come_from(&self, role: ProcessRole) -> bool {
        match self {
            Self::Carried { .. } => matches!(role, ProcessRole::Gateway | ProcessRole::Controller),
            Self::Assessed(_) => role == ProcessRole::Observer,
            Self::Traced(_) => role == ProcessRole::Homeostasis,
        }
    }
}

/// What the board holds under one key, with the serial of the commit that it is from.
#[derive(Serialize, Deserialize)]
pub(super) struct Posted<T> {
    pub(super) serial: i64,
    pub(super) value: T,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for Posted<T> {}

pub(super) trait Notice: Serialize + DeserializeOwned + Send + 'static {
    const KEY: &'static str;
}

#[derive(Serialize, Deserialize)]
pub(in crate::node) struct Ruling {
    pub(in crate::node) policy: Arc<Policy>,
    /// The control events that came with it, for streams that carry them.
    pub(in crate::node) events: Vec<Event>,
}

/// A cycle's readings, and the monitor that is to judge them.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct Examination {
    pub(in crate::node) monitor: ObserverId,
    pub(in crate::node) at: Timestamp,
    pub(in crate::node) vitals: Vitals,
    pub(in crate::node) last: Option<HomeostasisTrace>,
}

macro_rules! notices {
    ($($type:ty: $key:literal),+) => {$(impl Notice for $type { const KEY: &'static str = $key; })+};
}

notices!(Ruling: "policy", Postures: "postures", Docket: "docket", Examination: "vitals");

/// The last serial of each sender's sketches, and of its ends of cycles.
pub(super) type Serials = BTreeMap<(ObserverId, bool), u64>;

/// What a seat has saved. `sequence` is how far it had read the traffic.
#[derive(Serialize, Deserialize)]
pub(super) enum Saved {
    /// Written by version 0.1.0: `state` is plaintext, in the layout of store schema 5.
    PlaintextBaseline(SavedBaseline),
    /// Every baseline is saved this far.
    Mark { era: u64, sequence: u64, serials: Serials },
    /// `state` is an envelope from `DataKey::encrypt_baseline`.
    Baseline(SavedBaseline),
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedBaseline {
    pub(super) agent: AgentId,
    pub(super) epoch: Epoch,
    pub(super) era: u64,
    pub(super) sequence: u64,
    /// An empty plaintext means that the agent is to be learned anew.
    pub(super) state: Vec<u8>,
}

impl Message for Saved {
    const IS_JSON: bool = false;

    fn may_come_from(&self, role: ProcessRole) -> bool {
        matches!(role, ProcessRole::Observer | ProcessRole::Controller)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) process: Process,
    pub(super) is_leaving: bool,
}

impl Message for Heartbeat {
    fn may_come_from(&self, role: ProcessRole) -> bool {
        role == self.process.role
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct DataKeyRequest {
    /// The observer's ephemeral X25519 key.
    pub(super) public_key: [u8; 32],
}

impl Message for DataKeyRequest {
    fn may_come_from(&self, role: ProcessRole) -> bool {
        role == ProcessRole::Observer
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct DataKeyResponse {
    /// The controller's ephemeral X25519 key.
    pub(super) public_key: [u8; 32],
    /// The data key, encrypted with a key derived from the X25519 shared secret.
    pub(super) envelope: Vec<u8>,
}

impl Message for DataKeyResponse {}

impl Message for Entry {}
/// An order that a standby hands to the active controller, and the answer.
impl Message for Input {}
impl Message for Result<Receipt, Problem> {}
