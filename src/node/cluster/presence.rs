//! Each member says twice a second that it is there, and controllers keep the roll.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use super::bus::{Bus, Letter};
use super::connection::PRESENCE;
use super::messages::{HEARTBEATS, Heartbeat};
use crate::api::Trouble;
use crate::network::{ObserverId, Process, ProcessRole};
use crate::support::{Problem, lock, random};

pub(super) const BEAT: Duration = Duration::from_millis(500);
/// A process that fell silent stays on the roll for this long.
const LOST_SHOWN: Duration = Duration::from_secs(3600);
/// A cluster may be without an active controller for this long before anyone says so.
const TAKEOVER: Duration = Duration::from_secs(10);

pub(in crate::node) struct Presence {
    bus: Arc<Bus>,
    run: u64,
    /// The longest wait that any of its work has had since the last heartbeat, and in that one.
    lags: [AtomicU64; 2],
    pub(super) is_leading: AtomicBool,
    roll: Mutex<BTreeMap<ObserverId, Heard>>,
}

/// The serial of a member's last heartbeat, when that came, and the member unless it has left.
type Heard = (u64, Instant, Option<Process>);

impl Presence {
    pub(super) fn new(bus: Arc<Bus>) -> Arc<Self> {
        let (lags, is_leading, roll) = Default::default();
        Arc::new(Self { bus, run: u32::from_le_bytes(random()).into(), lags, is_leading, roll })
    }

    pub(in crate::node) fn is_leading(&self) -> bool {
        self.is_leading.load(Ordering::Relaxed)
    }

    pub(super) fn note_lag(&self, lag: Duration) {
        self.lags[0].fetch_max(lag.as_millis() as u64, Ordering::Relaxed);
    }

    pub(in crate::node) fn lag(&self) -> Duration {
        Duration::from_millis(self.lags[1].load(Ordering::Relaxed))
    }

    /// By role, and then by id.
    pub(in crate::node) fn processes(&self) -> Vec<Process> {
        let roll = lock(&self.roll);
        let heard = roll.values().filter(|(_, at, _)| at.elapsed() < LOST_SHOWN);
        let mut all = Vec::from_iter(heard.filter_map(|(_, at, process)| {
            let is_lost = at.elapsed() > PRESENCE;
            process.clone().map(|own| Process {
                is_lost,
                is_leading: own.is_leading && !is_lost,
                ..own
            })
        }));
        all.sort_by_key(|process| process.role);
        all
    }

    pub(super) async fn speak(&self, is_leaving: bool) {
        let (pass, config) = (self.bus.pass(), self.bus.shared.config());
        let lag_ms = self.lags[0].swap(0, Ordering::Relaxed);
        self.lags[1].store(lag_ms, Ordering::Relaxed);
        let process = Process {
            id: pass.id.clone(),
            role: pass.role,
            host: config.cluster.iter().map(|own| own.host.as_str()).collect(),
            lag_ms,
            is_leading: self.is_leading(),
            is_lost: false,
            run: self.run,
        };
        if self.bus.is_connected() {
            let parcel = self.bus.wrap(HEARTBEATS.into(), &Heartbeat { process, is_leaving });
            // The next one follows in any case.
            let _ = self.bus.client.publish(HEARTBEATS, parcel.bytes).await;
        }
    }

    pub(super) async fn run(self: Arc<Self>) {
        let speaking = async {
            let mut led_at = Instant::now();
            loop {
                self.speak(false).await;
                if !self.bus.is_connected() || self.processes().iter().any(|own| own.is_leading) {
                    led_at = Instant::now();
                }
                let remedy = "start one with `nerve serve --role controller`, or read the log of the one that runs";
                let leaderless = (led_at.elapsed() > TAKEOVER)
                    .then(|| Problem::new("no controller is active", remedy));
                self.bus.shared.report(
                    Trouble::Disconnected,
                    self.bus.require_connection().err().or(leaderless),
                );
                tokio::time::sleep(BEAT).await;
            }
        };
        tokio::join!(speaking, self.listen());
    }

    async fn listen(&self) {
        let Ok(mut beats) = self.bus.client.subscribe(HEARTBEATS).await else { return };
        while let Some(beat) = beats.next().await {
            let Some(Letter { from, serial, message }) =
                self.bus.unwrap::<Heartbeat>(HEARTBEATS, &beat.payload)
            else {
                continue;
            };
            let mut roll = lock(&self.roll);
            let is_wanted = [self.bus.pass().role, from.role].contains(&ProcessRole::Controller);
            if is_wanted
                && from.id == message.process.id
                && roll.get(&from.id).is_none_or(|(last, ..)| serial > *last)
            {
                roll.insert(
                    from.id,
                    (serial, Instant::now(), (!message.is_leaving).then_some(message.process)),
                );
            }
        }
    }
}
