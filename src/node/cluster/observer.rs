//! The observer role: a task for each seat that the docket gives this process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

use super::Cluster;
use super::data_key::{DataKey, PayloadError};
use super::messages::{BASELINES, INPUTS, Saved, TRAFFIC, Traffic, Word};
use super::seat::Seat;
use super::tail::{Tail, Watch};
use crate::network::{
    AgentId, Assessment, Digest, Docket, Epoch, ObserverId, RESERVE, partition, to_hex,
};
use crate::store::Position;
use crate::support::clock;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
const SAVES_AT_ONCE: usize = 16;
/// Past this many unsent batches, seats stop reading.
const MAX_WAITING: usize = 256;

type Verdicts = mpsc::Sender<Vec<(Assessment, Epoch)>>;

pub(super) fn baseline_key([partition, place]: [usize; 2], agent: &AgentId) -> String {
    format!("{partition}.{place}.{}", to_hex(&Digest::of(agent.as_str()).bytes()[..16]))
}

impl Cluster {
    pub(super) async fn observe(self) {
        let (verdicts, waiting) = mpsc::channel(MAX_WAITING);
        tokio::join!(self.hold_seats(verdicts), self.send_verdicts(waiting));
    }

    /// One sender for all seats, since serials must reach the stream in order.
    async fn send_verdicts(&self, mut waiting: mpsc::Receiver<Vec<(Assessment, Epoch)>>) {
        let mut batches = Vec::new();
        while waiting.recv_many(&mut batches, MAX_WAITING).await > 0 {
            // A batch may hold one vote of an agent, and the next batch its next.
            let (mut word, mut voted) = (Vec::new(), BTreeSet::new());
            for (assessment, epoch) in batches.drain(..).flatten() {
                if assessment.scan.is_some() && !voted.insert(assessment.agent.clone()) {
                    self.say(Word::Assessed(std::mem::take(&mut word))).await;
                    voted = [assessment.agent.clone()].into();
                }
                word.push((assessment, epoch));
            }
            self.say(Word::Assessed(word)).await;
        }
    }

    pub(super) async fn say(&self, word: Word) {
        self.bus.deliver(self.bus.parcel(INPUTS, self.bus.token(), &word)).await;
    }

    async fn hold_seats(&self, verdicts: Verdicts) {
        let data_key = DataKey::fetch(&self.bus).await;
        let (mut dockets, latest) = (Watch::<Docket>::new(&self.bus), watch::Sender::default());
        let mut held = BTreeMap::new();
        loop {
            let docket = Arc::new(dockets.next().await);
            let disputed = BTreeSet::from_iter(docket.disputed.iter().map(partition));
            let own = docket.seats.iter().enumerate().filter_map(|(partition, seats)| {
                let place = seats.iter().position(|id| *id == self.bus.pass().id)?;
                (place != RESERVE || disputed.contains(&partition)).then_some([partition, place])
            });
            let own = BTreeSet::from_iter(own);
            latest.send_replace(docket);
            held.retain(|seat, _| own.contains(seat));
            for seat in own {
                let sit = || {
                    tokio::spawn(self.clone().sit(
                        seat,
                        latest.subscribe(),
                        verdicts.clone(),
                        data_key.clone(),
                    ))
                };
                held.entry(seat).or_insert_with(|| AbortOnDropHandle::new(sit()));
            }
        }
    }

    /// Gives the position of the mark, if there is one under this key.
    async fn inherit(&self, seat: &mut Seat, key: &str, is_own: bool) -> Option<Position> {
        let (mut saved, mut mark) =
            (Tail::<Saved>::new(&self.bus, BASELINES, Some(key), Position::default()), None);
        while let Some(letter) = saved.next_stored().await {
            let sender = letter.from.id.clone();
            match seat.inherit(letter, is_own, &self.bus.shared.config().settings) {
                Ok(position) => mark = position.or(mark),
                Err(error) => self.report_rejected_payload("baseline", &sender, &error),
            }
        }
        mark
    }

    /// Logs only when the rejection count is a power of two, because a sender with the wrong
    /// secret fails on every batch.
    fn report_rejected_payload(&self, kind: &str, sender: &ObserverId, error: &PayloadError) {
        let rejected_count = self.bus.rejected.fetch_add(1, Ordering::Relaxed) + 1;
        if rejected_count.is_power_of_two() {
            tracing::error!(rejected_count, "a {kind} from {sender} is rejected: {error}");
        }
    }

    async fn sit(
        self,
        at: [usize; 2],
        mut dockets: watch::Receiver<Arc<Docket>>,
        verdicts: Verdicts,
        data_key: DataKey,
    ) {
        let ([partition, place], mut config) = (at, self.bus.shared.config());
        let docket = dockets.borrow_and_update().clone();
        let mut seat =
            Seat::new(self.bus.pass().id.clone(), at, docket, &config.settings, data_key);
        let start = if place == RESERVE {
            self.take_up_disputes(&mut seat, partition).await;
            self.inherit(&mut seat, &format!("{partition}.0.mark"), false).await
        } else {
            let own = self.inherit(&mut seat, &format!("{partition}.{place}"), true).await;
            own.or(self.inherit(&mut seat, &format!("{partition}.{}", 1 - place), false).await)
        };
        let mut traffic = Tail::<Traffic>::new(
            &self.bus,
            TRAFFIC,
            Some(&partition.to_string()),
            start.unwrap_or_default(),
        );
        let (mut beat, mut is_live, mut saved) =
            (interval(PROGRESS_EVERY), false, (Instant::now(), None));
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // Seats that are catching up must not keep the heartbeat waiting.
            tokio::task::yield_now().await;
            is_live |= traffic.is_caught_up();
            // Streams that were lost have taken the checkpoints with them.
            if saved.1.take_if(|at: &mut Position| at.era != traffic.read().era).is_some() {
                seat.observer.mark_unsaved();
            }
            let (mut urgent, mut is_due) = (BTreeSet::new(), false);
            let assessments = tokio::select! {
                biased;
                Ok(()) = dockets.changed() => {
                    is_due = seat.follow(dockets.borrow_and_update().clone());
                    if place == RESERVE {
                        self.take_up_disputes(&mut seat, partition).await;
                    }
                    Vec::new()
                }
                _ = beat.tick() => {
                    let latest = self.bus.shared.config();
                    if !Arc::ptr_eq(&std::mem::replace(&mut config, latest), &config) {
                        seat.observer.reconfigure(&config.settings);
                    }
                    is_due = saved.0.elapsed() >= CHECKPOINT_EVERY.min(config.settings.cycle * 10) && saved.1 != Some(traffic.position());
                    // A save records the era of the stream, which is known once `is_live` is set.
                    is_due |= is_live && seat.mark_plaintext_unsaved();
                    seat.progress(clock::now())
                }
                letter = traffic.step() => {
                    self.presence.note_lag(traffic.lag);
                    let found = letter.and_then(|letter| {
                        let sender = letter.from.id.clone();
                        let outcome = seat.take(letter, traffic.read(), is_live);
                        outcome.inspect_err(|error| self.report_rejected_payload("sketch batch", &sender, error)).ok()
                    }).unwrap_or_default();
                    urgent.extend(found.iter().filter(|own| own.scan.is_none()).map(|own| own.agent.clone()));
                    found
                }
            };
            if !assessments.is_empty() && verdicts.send(seat.dated(assessments)).await.is_err() {
                return;
            }
            if place != RESERVE && (is_due || !urgent.is_empty()) {
                let agents = if is_due { seat.unsaved() } else { urgent };
                self.save(&mut seat, at, agents, traffic.read()).await;
                if is_due {
                    let key = format!("{partition}.{place}.mark");
                    self.bus
                        .deliver(self.bus.parcel(BASELINES, key, &seat.mark(traffic.position())))
                        .await;
                    saved = (Instant::now(), Some(traffic.position()));
                }
            }
        }
    }

    async fn take_up_disputes(&self, seat: &mut Seat, partition: usize) {
        for agent in seat.review_disputes() {
            for place in 0..RESERVE {
                self.inherit(seat, &baseline_key([partition, place], &agent), false).await;
            }
        }
    }

    async fn save(
        &self,
        seat: &mut Seat,
        at: [usize; 2],
        agents: BTreeSet<AgentId>,
        read: Position,
    ) {
        let parcel = |agent: AgentId| {
            Some(self.bus.parcel(BASELINES, baseline_key(at, &agent), &seat.save(&agent, read)?))
        };
        let parcels = stream::iter(agents.into_iter().filter_map(parcel));
        parcels.for_each_concurrent(SAVES_AT_ONCE, |parcel| self.bus.deliver(parcel)).await;
    }
}
