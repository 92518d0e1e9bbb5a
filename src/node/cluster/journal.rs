//! What the active controller writes. An entry is stored only if the stream is where this
//! controller left it, so one that has lost the lease without knowing can change nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::runtime::Handle;

use super::bus::Bus;
use super::connection::trouble;
use super::data_key::DataKey;
use super::messages::{
    BASELINES, Examination, JOURNAL, Ruling, Saved, SavedBaseline, TRAFFIC, Traffic,
};
use super::observer::baseline_key;
use crate::detect::Checkpoint;
use crate::network::{AgentId, Docket, Epoch, Postures, Timestamp, partition};
use crate::store::{Entry, Position};
use crate::support::{Result, clock};

/// The whole state is written again once the entries since outweigh it this many times, or are
/// this many, and the stream is cut before the whole entry that came before.
const GROWTH: usize = 4;
const LEAST_BYTES: usize = 4 << 20;
const MAX_ENTRIES: usize = 5000;

/// For the engine's thread, which waits for each write.
pub(in crate::node) struct Journal {
    bus: Arc<Bus>,
    data_key: DataKey,
    runtime: Handle,
    end: Position,
    /// Of the last entry.
    pub(in crate::node) serial: i64,
    /// Where the last whole entry begins, and its size.
    whole: (u64, usize),
    /// The entries since, and their size.
    since: (usize, usize),
}

impl Journal {
    pub(super) fn new(bus: Arc<Bus>, data_key: DataKey, end: Position) -> Self {
        Self {
            bus,
            data_key,
            runtime: Handle::current(),
            end,
            serial: 0,
            whole: (0, 0),
            since: (0, 0),
        }
    }

    pub(in crate::node) fn is_empty(&self) -> bool {
        self.end.sequence == 0
    }

    pub(in crate::node) fn wants_whole(&self) -> bool {
        self.since.0 >= MAX_ENTRIES || self.since.1 > LEAST_BYTES.max(GROWTH * self.whole.1)
    }

    /// The first serial that is free. The clock keeps it rising even if every store is lost.
    pub(in crate::node) fn next_serial(&self) -> i64 {
        (self.serial + 1).max(clock::now().millis() * 1000)
    }

    pub(in crate::node) fn append(&mut self, entry: &Entry) -> Result<Position> {
        let (parcel, first) = (self.bus.parcel(JOURNAL, "entry", entry), self.end.sequence + 1);
        self.end.sequence =
            self.runtime.block_on(self.bus.store(&parcel, Some(self.end.sequence)))?;
        (self.serial, self.since) =
            (entry.serial, (self.since.0 + 1, self.since.1 + parcel.bytes.len()));
        if entry.is_whole {
            let (before, _) = std::mem::replace(&mut self.whole, (first, parcel.bytes.len()));
            self.since = (0, 0);
            if before > 0 {
                // If this fails, the next cut takes these entries too.
                let _ = self.runtime.block_on(self.cut(before));
            }
        }
        Ok(self.end)
    }

    async fn cut(&self, before: u64) -> Result<()> {
        let stream = self.bus.jetstream.get_stream(JOURNAL.stream).await.map_err(trouble)?;
        stream.purge().sequence(before).await.map(drop).map_err(trouble)
    }

    pub(in crate::node) fn post_ruling(&self, ruling: Ruling) -> Result<()> {
        self.runtime.block_on(self.bus.post(self.serial, ruling))
    }

    pub(in crate::node) fn post_docket(&self, docket: Docket) -> Result<()> {
        self.runtime.block_on(self.bus.post(self.serial, docket))
    }

    pub(in crate::node) fn post_postures(&self, postures: Postures) -> Result<()> {
        self.runtime.block_on(self.bus.post(self.serial, postures))
    }

    pub(in crate::node) fn post_vitals(&self, examination: Examination) -> Result<()> {
        self.runtime.block_on(self.bus.post(self.serial, examination))
    }

    /// In the partitions of these agents.
    pub(in crate::node) fn end_cycle<'a>(
        &self,
        now: Timestamp,
        agents: impl Iterator<Item = &'a AgentId>,
    ) -> Result<()> {
        let parcel = |own| {
            self.bus.parcel(
                TRAFFIC,
                format_args!("{own}.{}-clock", self.bus.token()),
                &Traffic::CycleEnd(now),
            )
        };
        let parcels =
            Vec::from_iter(BTreeSet::from_iter(agents.map(partition)).into_iter().map(parcel));
        self.runtime
            .block_on(try_join_all(parcels.iter().map(|own| self.bus.store(own, None))))
            .map(drop)
    }

    /// Gives a seat a baseline that one process has learned.
    pub(in crate::node) fn bequeath(
        &self,
        place: usize,
        epoch: Epoch,
        Checkpoint { agent, state, .. }: Checkpoint,
    ) -> Result<()> {
        let key = baseline_key([partition(&agent), place], &agent);
        let state = self.data_key.encrypt_baseline(&agent, &state);
        let parcel = self.bus.parcel(
            BASELINES,
            key,
            &Saved::Baseline(SavedBaseline { agent, epoch, era: 0, sequence: 0, state }),
        );
        self.runtime.block_on(self.bus.store(&parcel, None)).map(drop)
    }
}
