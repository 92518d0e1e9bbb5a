//! The pipeline in recorded time. The same observations always give the same events.

use std::time::Duration;

use super::{Pipeline, Tamper};
use crate::gateway::Report;
use crate::network::{
    Command, CommandError, Event, Input, Network, Settings, SurfaceUpdate, Timestamp,
};

/// Logs are seldom in perfect order. A record that is further behind than this is taken for the
/// start of another recording, or for the return from one wrong time.
const DISORDER: Duration = Duration::from_secs(3600);
/// After this many cycles without traffic, the rest of the gap is skipped.
const IDLE_CYCLES: u32 = 10;

pub struct Replay {
    pipeline: Pipeline,
    now: Timestamp,
}

impl Replay {
    pub fn new(start: Timestamp, settings: Settings, tamper: Option<Tamper>) -> Self {
        Self { pipeline: Pipeline::new(start, settings, Vec::new(), tamper), now: start }
    }

    /// False if the network has no room for it.
    pub fn feed(&mut self, at: Timestamp, report: Report) -> bool {
        if self.now - at > DISORDER {
            self.now = at;
            self.pipeline.advance(at);
        }
        self.wait_until(at);
        self.pipeline.record(self.now, report)
    }

    /// Ends each cycle that is due by then, at its own time.
    pub fn wait_until(&mut self, at: Timestamp) {
        for idle in 0..=IDLE_CYCLES {
            match self.pipeline.cycle_ends_at() {
                due if due > at => break,
                due => self.pipeline.advance(if idle < IDLE_CYCLES { due } else { at }),
            };
        }
        self.now = self.now.max(at);
    }

    /// Whether the time until then would be skipped.
    pub(super) fn is_across_gap(&self, at: Timestamp) -> bool {
        at >= self.cycle_ends_at() + self.network().settings().cycle * (IDLE_CYCLES - 1)
    }

    pub(super) fn cycle_ends_at(&self) -> Timestamp {
        self.pipeline.cycle_ends_at()
    }

    /// Ends the cycle that is under way, so that its traffic is judged too.
    pub fn finish(&mut self) {
        self.wait_until(self.pipeline.cycle_ends_at());
    }

    pub fn command(&mut self, command: Command) -> Result<(), CommandError> {
        self.pipeline.submit(self.now, Input::Command(command)).map(drop)
    }

    pub fn surface(&mut self, update: SurfaceUpdate) {
        self.pipeline.surface(self.now, update);
    }

    /// What has happened since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.pipeline.take_events()
    }

    pub fn network(&self) -> &Network {
        self.pipeline.network()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }
}
