//! Holds spans until their trace makes sense. Children are exported before their parents, and the
//! two ends of a call by different processes.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::Span;
use super::calls::{Gap, Trace};
use crate::detect::{Reported, Sketcher};
use crate::network::Timestamp;

/// Exporters send every five seconds by default.
const PEER_WAIT: Duration = Duration::from_secs(6);
const CALLER_WAIT: Duration = Duration::from_secs(60);
/// What has been told is remembered for this long, against an export that is sent again, and
/// for longer if its root is still to come.
const ENDED_KEPT: Duration = Duration::from_secs(30);
const OPEN_KEPT: Duration = Duration::from_secs(600);
/// Past these, traces are judged as they stand.
const MAX_HELD_BYTES: usize = 64 << 20;
const MAX_TRACE_SPANS: usize = 2000;

type TraceId = [u8; 16];

#[derive(Debug, Default)]
pub struct Traces {
    held: HashMap<TraceId, Held>,
    /// Those that have calls to tell, and those that are only remembered, by when they are due.
    waiting: BTreeSet<(Timestamp, TraceId)>,
    resting: BTreeSet<(Timestamp, TraceId)>,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Held {
    trace: Trace,
    due: Timestamp,
    /// When the oldest span that has not been told arrived. A busy trace must not wait for ever.
    since: Option<Timestamp>,
    bytes: usize,
}

impl Traces {
    /// Takes one export, and gives the exchanges that are due by `now`, in the order of their ends.
    pub fn advance(
        &mut self,
        now: Timestamp,
        spans: Vec<Span>,
        sketcher: &Sketcher,
    ) -> Vec<Reported> {
        let (mut sketches, mut touched) = (Vec::new(), BTreeSet::new());
        for span in spans {
            let held = self.held.entry(span.trace).or_default();
            if held.trace.spans.len() >= MAX_TRACE_SPANS {
                sketches.extend(std::mem::take(&mut held.trace).release(sketcher));
            }
            if touched.insert(span.trace) {
                self.waiting.remove(&(held.due, span.trace));
                self.resting.remove(&(held.due, span.trace));
            }
            held.trace.spans.entry(span.id).or_insert(span);
        }
        for id in touched {
            let held = self.held.get_mut(&id).expect("it was just added to");
            let since = *held.since.get_or_insert(now);
            held.due = match held.trace.gap() {
                None => now,
                Some(Gap::Peer) => (now + PEER_WAIT).min(since + CALLER_WAIT),
                Some(Gap::Caller) => since + CALLER_WAIT,
            };
            held.reweigh(&mut self.bytes);
            self.waiting.insert((held.due, id));
        }
        loop {
            let is_due = |(due, _): &(Timestamp, _)| *due <= now || self.bytes > MAX_HELD_BYTES;
            if let Some((_, id)) = self.resting.first().copied().filter(is_due) {
                self.resting.pop_first();
                self.bytes -= self.held.remove(&id).map_or(0, |held| held.bytes);
            } else if let Some((_, id)) = self.waiting.first().copied().filter(is_due) {
                self.waiting.pop_first();
                let held = self.held.get_mut(&id).expect("what waits is held");
                sketches.extend(held.trace.release(sketcher));
                held.reweigh(&mut self.bytes);
                held.due = now + if held.trace.has_ended() { ENDED_KEPT } else { OPEN_KEPT };
                held.since = None;
                self.resting.insert((held.due, id));
            } else {
                break;
            }
        }
        sketches.sort_by_key(|sketch| sketch.at);
        sketches.into_iter().map(|sketch| Reported { sketch, valence: None }).collect()
    }

    /// All that is still held, since nothing more will come.
    pub fn finish(&mut self, sketcher: &Sketcher) -> Vec<Reported> {
        self.advance(Timestamp::from_millis(i64::MAX), Vec::new(), sketcher)
    }
}

impl Held {
    fn reweigh(&mut self, total: &mut usize) {
        let bytes = self.trace.spans.values().map(Span::weight).sum();
        *total = *total + bytes - std::mem::replace(&mut self.bytes, bytes);
    }
}
