//! What happens to the reply when the same request comes again. That tells data that always moves
//! from a constant that has begun to, and a change in the replies from one in the mix of requests.

use serde::{Deserialize, Serialize};

use super::sketch::Sample;
use crate::network::{Case, Evidence, Jump, Signal, Timestamp};

const MAX_REQUESTS: usize = 64;
/// Until a request has come twice, only this many are kept.
const UNREPEATED_REQUESTS: usize = 32;
/// The first numbers of a reply that are followed. The slot after them holds its length.
const NUMBER_SLOTS: usize = 7;
const SLOTS: usize = NUMBER_SLOTS + 1;
/// Steps to a unit on the scale of `compress`, so that one step is about 0.1%.
const STEPS: f32 = 800.0;
/// The anchor of a request is renewed after this many of its replies.
const ANCHOR_INTERVAL: u8 = 8;
/// Replies move over time if they are this many times as far from the anchor as from the
/// previous reply. For independent noise the ratio is 1.
const MIN_RATIO: f32 = 1.5;
const MIN_MOVES: u32 = 3;
const MIN_REPEATS: u32 = 20;
/// Movement that begins after the baseline is usual once it has lasted this many exchanges.
const SETTLING_EXCHANGES: u32 = 100;
/// A jump is a step of over 3%, and of this many times the largest step before it.
const MIN_JUMP: u16 = 24;
/// The largest step says little until there have been this many.
const MIN_STEPS: u8 = 12;
const JUMP_FACTOR: f32 = 2.5;
const JUMP_WINDOW_EXCHANGES: u32 = 40;
/// A jump stays a case for this many exchanges.
const JUMP_CASE_EXCHANGES: u32 = 200;
/// The requests that must have kept their replies for new requests to explain a change.
const MIN_UNCHANGED: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RepeatTracker {
    requests: Vec<TrackedRequest>,
    exchange_count: u32,
    repeat_count: u32,
    /// For numbers, and for text with its figures masked.
    movements: [Movement; 2],
    largest_steps: [u16; SLOTS],
    /// The steps that each slot has made, up to `MIN_STEPS`.
    step_counts: [u8; SLOTS],
    /// A jump that only one request has made so far.
    pending_jump: Option<ValueJump>,
    last_jump: Option<ValueJump>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct TrackedRequest {
    request: u32,
    first_at: Timestamp,
    last_at: Timestamp,
    first_digest: u32,
    last_digest: u32,
    /// When its numbers first changed.
    moved_at: Option<Timestamp>,
    repeat_count: u8,
    previous: ReplyValues,
    anchor: ReplyValues,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct ReplyValues {
    masked_digest: u32,
    slots: [i16; SLOTS],
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Movement {
    /// Sums of the distances to the previous reply and to the anchor.
    near: f32,
    far: f32,
    move_count: u32,
    /// The `exchange_count` at which the replies were first found to move.
    found_at: Option<u32>,
    usual_since: Option<Timestamp>,
    is_from_baseline: bool,
}

/// A step of one slot that is far larger than any before it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct ValueJump {
    at: Timestamp,
    exchange: u32,
    request: u32,
    slot: u8,
    step: i32,
}

impl ReplyValues {
    fn read(sample: &Sample) -> Option<Self> {
        let (answer, shape) = (sample.answer.as_ref()?, sample.get_shape()?);
        let mut slots = [0; SLOTS];
        let numbers = answer.numbers.iter().filter(|number| !number.echoed);
        for (slot, number) in slots[..NUMBER_SLOTS].iter_mut().zip(numbers) {
            *slot = (number.value * STEPS) as i16;
        }
        slots[NUMBER_SLOTS] = (super::feature::compress(answer.length as f32) * STEPS) as i16;
        Some(Self { masked_digest: shape.masked_digest, slots })
    }

    /// In numbers, and in text. The root keeps one noisy slot from hiding the others.
    fn measure_distances(&self, other: &Self) -> [f32; 2] {
        let pairs = self.slots[..NUMBER_SLOTS].iter().zip(other.slots);
        let numbers = pairs.map(|(one, other)| f32::from(one.abs_diff(other)).sqrt()).sum::<f32>();
        [numbers * numbers, f32::from(self.masked_digest != other.masked_digest)]
    }
}

impl RepeatTracker {
    /// Returns whether it completes a jump.
    pub(super) fn observe(&mut self, at: Timestamp, sample: &Sample, is_baseline: bool) -> bool {
        let (Some(values), Some(shape)) = (ReplyValues::read(sample), sample.get_shape()) else {
            return false;
        };
        self.exchange_count = self.exchange_count.saturating_add(1);
        let request = sample.ask.digest;
        let Some(tracked) = self.requests.iter_mut().find(|known| known.request == request) else {
            self.insert(TrackedRequest {
                request,
                first_at: at,
                last_at: at,
                first_digest: shape.digest,
                last_digest: shape.digest,
                moved_at: None,
                repeat_count: 0,
                previous: values,
                anchor: values,
            });
            return false;
        };
        let TrackedRequest { previous, anchor, .. } = *tracked;
        (tracked.last_at, tracked.last_digest, tracked.previous) = (at, shape.digest, values);
        if values.slots[..NUMBER_SLOTS] != previous.slots[..NUMBER_SLOTS] {
            tracked.moved_at.get_or_insert(at);
        }
        tracked.repeat_count = tracked.repeat_count % ANCHOR_INTERVAL + 1;
        if tracked.repeat_count == ANCHOR_INTERVAL {
            tracked.anchor = previous;
        }
        self.repeat_count = self.repeat_count.saturating_add(1);
        let distances =
            values.measure_distances(&previous).into_iter().zip(values.measure_distances(&anchor));
        for (movement, (near, far)) in self.movements.iter_mut().zip(distances) {
            (movement.near, movement.far) = (movement.near + near, movement.far + far);
            movement.move_count += u32::from(near > 0.0);
            if movement.usual_since.is_none() && self.repeat_count >= MIN_REPEATS {
                movement.review(at, self.exchange_count, is_baseline);
            }
        }
        self.record_steps(at, request, [previous, values], is_baseline)
    }

    /// Takes whatever movement the baseline has shown as usual.
    pub(super) fn end_baseline(&mut self) {
        for movement in self.movements.iter_mut().filter(|movement| movement.found_at.is_some()) {
            (movement.usual_since, movement.is_from_baseline) = (Some(Timestamp::default()), true);
        }
    }

    fn insert(&mut self, tracked: TrackedRequest) {
        let capacity = if self.repeat_count == 0 { UNREPEATED_REQUESTS } else { MAX_REQUESTS };
        if self.requests.len() < capacity {
            return self.requests.push(tracked);
        }
        // A quarter of the table is for requests that have not come again, so that new ones can enter.
        let repeated_count = self.requests.iter().filter(|known| known.repeat_count > 0).count();
        let protects_repeated = repeated_count * 4 < capacity * 3;
        let requests = self.requests.iter_mut();
        let victim = requests
            .min_by_key(|known| (protects_repeated && known.repeat_count > 0, known.last_at));
        victim.into_iter().for_each(|victim| *victim = tracked);
    }

    /// A jump counts once a second request has made it too. Returns whether one just has.
    fn record_steps(
        &mut self,
        at: Timestamp,
        request: u32,
        [previous, values]: [ReplyValues; 2],
        is_baseline: bool,
    ) -> bool {
        let exchange = self.exchange_count;
        if let Some(lapsed) =
            self.pending_jump.take_if(|jump| exchange - jump.exchange > JUMP_WINDOW_EXCHANGES)
        {
            self.widen_steps(lapsed);
        }
        let mut has_jumped = false;
        for slot in 0..SLOTS {
            let (before, now) = (previous.slots[slot], values.slots[slot]);
            // A slot that is 0 holds no number.
            if before == now || before == 0 || now == 0 {
                continue;
            }
            let jump = ValueJump {
                at,
                exchange,
                request,
                slot: slot as u8,
                step: i32::from(now) - i32::from(before),
            };
            let size = now.abs_diff(before);
            let is_large = !is_baseline
                && self.step_counts[slot] == MIN_STEPS
                && size >= MIN_JUMP
                && f32::from(size) >= JUMP_FACTOR * f32::from(self.largest_steps[slot]);
            self.step_counts[slot] = MIN_STEPS.min(self.step_counts[slot] + 1);
            if is_large && self.requests.len() > 1 && self.pending_jump.is_none() {
                self.pending_jump = Some(jump);
                continue;
            }
            let is_same = |first: &mut ValueJump| {
                first.slot == jump.slot
                    && first.step.signum() == jump.step.signum()
                    && first.request != request
            };
            if is_large
                && let Some(first) = self
                    .pending_jump
                    .take_if(is_same)
                    .or((self.requests.len() == 1).then_some(jump))
            {
                (self.last_jump, has_jumped) = (Some(ValueJump { at: first.at, ..jump }), true);
            }
            self.widen_steps(jump);
        }
        has_jumped
    }

    fn widen_steps(&mut self, jump: ValueJump) {
        let largest = &mut self.largest_steps[usize::from(jump.slot)];
        *largest = (jump.step.unsigned_abs() as u16).max(*largest);
    }

    pub(super) fn has_recent_jump(&self) -> bool {
        self.last_jump
            .is_some_and(|jump| self.exchange_count - jump.exchange <= JUMP_CASE_EXCHANGES)
    }

    /// For a number that always moves, whose ranks cannot tell a jump from its usual course.
    pub(super) fn get_jump_case(&self) -> Option<Case> {
        let jump = self
            .last_jump
            .filter(|jump| self.has_recent_jump() && usize::from(jump.slot) < NUMBER_SLOTS)?;
        let percent = ((jump.step as f32 / STEPS).exp() * 100.0).min(10_000.0).round();
        let evidence = Evidence {
            detail: Some("that is far more than any earlier step".into()),
            baseline_exchanges: self.repeat_count,
            ..Evidence::new(
                "a number for the same request",
                [100.0, percent.into()],
                Evidence::RELATIVE_UNIT,
                jump.at,
            )
        };
        self.movements[0].usual_since.map(|_| Case::new(Signal::Numbers, 1, true, evidence))
    }

    /// Whether replies already moved in `signal` before `onset`, and have made no jump since.
    pub(super) fn is_volatile(&self, signal: Signal, onset: Timestamp) -> bool {
        let [numbers, text] =
            self.movements.map(|movement| movement.usual_since.is_some_and(|since| since <= onset));
        let has_moved = match signal {
            Signal::Numbers => numbers,
            Signal::Length | Signal::Wording => text,
            _ => false,
        };
        has_moved && self.last_jump.is_none_or(|jump| jump.at < onset)
    }

    /// Whether the requests that have come both before and after `onset` kept their replies.
    pub(super) fn has_unchanged_replies(&self, onset: Timestamp) -> bool {
        let spanning =
            self.requests.iter().filter(|known| known.first_at < onset && known.last_at >= onset);
        let (mut count, mut changed_count) = (0, 0);
        for known in spanning {
            count += 1;
            changed_count += usize::from(known.first_digest != known.last_digest);
        }
        count - changed_count >= MIN_UNCHANGED && changed_count * 8 <= count
    }

    /// Whether numbers that were constant for their requests until `onset` have moved since.
    pub(super) fn has_moved_constants(&self, onset: Timestamp) -> bool {
        let moves = || self.requests.iter().filter_map(|known| known.moved_at);
        let earlier_count = moves().filter(|at| *at < onset).count();
        let later_count = moves().count() - earlier_count;
        self.repeat_count >= MIN_REPEATS
            && later_count >= self.requests.len().min(4)
            && later_count >= 3 * earlier_count
    }

    /// Whether `request` had been answered before `onset`.
    pub(super) fn has_seen(&self, request: u32, onset: Timestamp) -> bool {
        self.requests.iter().any(|known| known.request == request && known.first_at < onset)
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(
            self.requests.iter_mut().flat_map(|known| [&mut known.first_at, &mut known.last_at]),
        );
        jump.carry(self.movements.iter_mut().filter_map(|movement| movement.usual_since.as_mut()));
        jump.carry(self.requests.iter_mut().filter_map(|known| known.moved_at.as_mut()));
        jump.carry(self.last_jump.iter_mut().map(|last| &mut last.at));
    }

    /// Forgets movement that began after the baseline, since that may have been the change itself.
    pub(super) fn drop_evidence(&mut self) {
        let later = self.movements.iter_mut().filter(|movement| !movement.is_from_baseline);
        later.for_each(|movement| *movement = Movement::default());
        (self.pending_jump, self.last_jump) = (None, None);
    }
}

impl Movement {
    fn review(&mut self, at: Timestamp, exchange_count: u32, is_baseline: bool) {
        if self.move_count < MIN_MOVES || self.far < MIN_RATIO * self.near {
            self.found_at = None;
            return;
        }
        let found_at = *self.found_at.get_or_insert(exchange_count);
        if !is_baseline && exchange_count - found_at >= SETTLING_EXCHANGES {
            self.usual_since = Some(at);
        }
    }
}
