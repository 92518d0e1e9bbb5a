//! The machines wired together in one process. Like them it does no I/O and reads no clock, so a
//! test can run it in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::cohort::{Cohort, Tamper};
use super::tallies::{Rest, Tallies, count};
use crate::detect::{Opened, Unreadable};
use crate::gateway::Report;
use crate::network::{
    Action, AgentId, Assessment, Command, CommandError, Event, EventKind, Homeostasis, Input, Jump,
    Message, Network, Newcomers, ObserverId, Process, Record, Settings, SurfaceUpdate, Timestamp,
    Vitals,
};
use crate::store::Commit;

/// Traffic reaches the network at least this often, so that screens follow it closely.
const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// How many agents' baselines, and how many records that only count traffic, one save takes along.
const CHECKPOINT_BATCH: usize = 50;
const COUNTS_BATCH: usize = 2000;
const LOCAL: &str = "node";
pub(super) const PROBER_LOG: &str = "prober-log";

pub struct Pipeline {
    network: Network,
    cohort: Cohort,
    homeostasis: Homeostasis,
    tallies: Tallies,
    newcomers: Newcomers,
    flush: Timer,
    cycle: Timer,
    /// What has happened since the last save.
    events: Vec<Event>,
    /// The agents that the present checkpoint has yet to save.
    backlog: BTreeSet<AgentId>,
    /// How many records have been waiting since the last cycle ended.
    counts_due: usize,
}

/// Fires once in each period.
pub(super) struct Timer {
    period: Duration,
    due: Timestamp,
}

impl Timer {
    pub(super) fn new(now: Timestamp, period: Duration) -> Self {
        Self { period, due: now + period }
    }

    /// Missed periods are not made up, and a clock that was set back does not stall it.
    pub(super) fn fires(&mut self, now: Timestamp) -> bool {
        let due = now >= self.due;
        if due && now < self.due + self.period {
            self.due = self.due + self.period;
        } else if due || self.due - now > self.period {
            self.due = now + self.period;
        }
        due
    }
}

impl Pipeline {
    pub fn new(
        now: Timestamp,
        settings: Settings,
        saved: Vec<Record>,
        tamper: Option<Tamper>,
    ) -> Self {
        let (flush, cycle) = (Timer::new(now, FLUSH_EVERY), Timer::new(now, settings.cycle));
        let (network, events) = Network::new(now, settings, saved);
        let homeostasis = Homeostasis::new(now, network.settings(), network.trace());
        let cohort = Cohort::new(&network, tamper);
        let (tallies, newcomers, backlog, counts_due) = Default::default();
        Self {
            network,
            cohort,
            homeostasis,
            tallies,
            newcomers,
            flush,
            cycle,
            events,
            backlog,
            counts_due,
        }
    }

    /// Gives the observers back their saved baselines, but for those that they have been told to
    /// relearn since. Each comes with its agent's count of re-baselinings.
    pub fn resume(&mut self, saved: Vec<(u32, Opened)>) -> Result<(), (AgentId, Unreadable)> {
        for (epoch, checkpoint) in saved {
            let agent = checkpoint.agent.clone();
            if self.network.rebaseline_count(&agent) == Some(epoch) {
                self.cohort.resume(checkpoint).map_err(|error| (agent, error))?;
            }
        }
        self.cohort.share_baselines(&self.network);
        Ok(())
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn reconfigure(&mut self, now: Timestamp, settings: Settings) {
        self.flush(now);
        self.cycle.due = self.cycle.due.min(now + settings.cycle);
        self.cycle.period = settings.cycle;
        self.homeostasis.reconfigure(&settings);
        self.cohort.each().for_each(|observer| observer.reconfigure(&settings));
        self.events.extend(self.network.reconfigure(now, settings));
    }

    pub fn follow_clock(&mut self, now: Timestamp, jump: Jump) {
        jump.carry([&mut self.cycle.due, &mut self.flush.due]);
        self.homeostasis.follow_clock(jump);
        self.cohort.each().for_each(|observer| observer.follow_clock(jump));
        self.tell(now, Input::ClockJump(jump));
    }

    /// False if it names a new agent or channel, and the network has no room for one.
    pub fn record(&mut self, now: Timestamp, report: Report) -> bool {
        let channel = report.channel();
        if !self.tallies.contains_key(channel) && !self.network.admits(channel, &mut self.newcomers)
        {
            return false;
        }
        match count(&mut self.tallies, now, self.network.policy(), report) {
            Rest::Sketch(sketch) => {
                let news = self.cohort.observe(&sketch);
                // A reference reply cannot be taken again, so it does not wait for a checkpoint.
                if sketch.is_canary() {
                    self.backlog.insert(sketch.channel.target);
                }
                self.assess(now, news);
            }
            Rest::Listing(listing) => self.tell(now, Input::Listing(listing)),
            Rest::Recorded(request) => self.tell(now, Input::CanaryRequest(request)),
            Rest::Nothing => {}
        }
        true
    }

    pub fn cycle_ends_at(&self) -> Timestamp {
        self.cycle.due
    }

    /// Does whatever has come due. Returns whether a cycle ended.
    pub fn advance(&mut self, now: Timestamp) -> bool {
        let cycle_ended = self.cycle.fires(now);
        let flush_is_due = self.flush.fires(now);
        if cycle_ended {
            self.tell_traffic(now);
            let scans = self.cohort.scan(now);
            self.assess(now, scans);
            // In a cluster the votes are still to come.
            if !self.network.settings().is_cluster {
                self.take_pulse(now);
            }
            self.counts_due = self.network.lagging();
        } else if flush_is_due {
            self.flush(now);
        }
        cycle_ended
    }

    /// Brings the network up to date with the traffic, without ending the cycle.
    pub fn flush(&mut self, now: Timestamp) {
        if !self.tallies.is_empty() {
            self.tell_traffic(now);
            let progress = self.cohort.progress(now);
            self.assess(now, progress);
        }
    }

    fn tell_traffic(&mut self, now: Timestamp) {
        let tallies = std::mem::take(&mut self.tallies);
        self.newcomers = Newcomers::default();
        self.tell(now, Input::Traffic(tallies));
    }

    fn assess(&mut self, now: Timestamp, assessments: Vec<Assessment>) {
        if !assessments.is_empty() {
            self.tell(now, Input::Assessments(assessments));
        }
    }

    /// The events that came of an operator's command, or of feedback.
    pub fn submit(&mut self, now: Timestamp, input: Input) -> Result<Vec<Event>, CommandError> {
        self.submit_as(now, None, input)
    }

    /// Without a sender and its sequence number, it is from this process.
    pub(super) fn submit_as(
        &mut self,
        now: Timestamp,
        sender: Option<(&str, u64)>,
        input: Input,
    ) -> Result<Vec<Event>, CommandError> {
        self.flush(now);
        let (first, (sender, sequence)) =
            (self.events.len(), sender.unwrap_or((LOCAL, self.position() + 1)));
        // A cluster's monitor hears of an order with the next cycle, but a step down cannot wait.
        let is_urgent = matches!(&input, Input::Command(own) if !self.network.settings().is_cluster || own.action == Action::StepDown);
        self.send(now, sender, sequence, input)?;
        if is_urgent {
            self.take_pulse(now);
        }
        Ok(self.events[first..].to_vec())
    }

    /// Counts the inputs that the network has taken from this process.
    pub fn position(&self) -> u64 {
        self.network.position(LOCAL)
    }

    /// The next from the prober's log.
    pub fn surface(&mut self, now: Timestamp, update: SurfaceUpdate) {
        self.receive(
            now,
            PROBER_LOG,
            self.network.position(PROBER_LOG) + 1,
            Input::Surface(update),
        );
    }

    /// For anything but a command or feedback.
    pub(super) fn receive(&mut self, now: Timestamp, sender: &str, sequence: u64, input: Input) {
        // It may have to stand in for the monitor that computed this.
        if let Input::Trace(trace) = &input
            && sender != LOCAL
        {
            self.homeostasis = Homeostasis::new(now, self.network.settings(), Some(trace));
        }
        self.send(now, sender, sequence, input).expect("only a command can be refused");
    }

    pub(super) fn see(&mut self, processes: Vec<Process>) -> Option<BTreeMap<ObserverId, u64>> {
        self.network.see(processes)
    }

    pub(super) fn take_vitals(&mut self, now: Timestamp) -> Vitals {
        self.network.take_vitals(now)
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// For a pipeline that is never saved.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Lines up every baseline that has changed. They are large, so each save takes only a few.
    pub fn begin_checkpoint(&mut self) {
        self.backlog.extend(self.cohort.unsaved().cloned());
    }

    pub fn is_checkpointing(&self) -> bool {
        !self.backlog.is_empty() || self.counts_due > 0
    }

    /// What has changed since [`Pipeline::mark_saved`]. Unless it is to be `whole`, it has only the
    /// baselines and counts that its events tell of, and the next few of the rest.
    pub fn unsaved(&self, whole: bool) -> Commit<'_> {
        let agents = self.baselines_due(whole);
        let checkpoints = agents.iter().flat_map(|agent| self.cohort.checkpoints(agent));
        let baselines = checkpoints.map(|checkpoint| {
            (self.network.rebaseline_count(&checkpoint.agent).unwrap_or(0), checkpoint)
        });
        Commit {
            records: self.network.unsaved(counts(whole)),
            events: &self.events,
            baselines: baselines.collect(),
            observers: self.has_new_observer().then(|| self.cohort.standing()),
        }
    }

    pub fn mark_saved(&mut self, whole: bool) {
        for agent in self.baselines_due(whole) {
            self.cohort.mark_saved(&agent);
            self.backlog.remove(&agent);
        }
        self.events.clear();
        self.network.mark_saved(counts(whole));
        self.counts_due = self.counts_due.saturating_sub(counts(whole));
    }

    fn has_new_observer(&self) -> bool {
        self.events.iter().any(|event| matches!(event.kind, EventKind::ObserverReplaced { .. }))
    }

    fn baselines_due(&self, whole: bool) -> BTreeSet<AgentId> {
        let all =
            (whole || self.has_new_observer()).then(|| self.cohort.unsaved()).into_iter().flatten();
        let told = self.events.iter().flat_map(Event::moved_baselines);
        all.chain(told).chain(self.backlog.iter().take(CHECKPOINT_BATCH)).cloned().collect()
    }

    /// Bounds what waits for a store that keeps failing. Operators' actions are never let go, and
    /// nor is a change of observer, which decides whose baselines are kept.
    pub fn shed_events(&mut self, keep: usize) {
        let mut excess = self.events.len().saturating_sub(keep);
        self.events.retain(|event| {
            let is_kept = matches!(
                event.kind,
                EventKind::OperatorAction(_) | EventKind::ObserverReplaced { .. }
            );
            let shed = excess > 0 && !is_kept;
            excess -= usize::from(shed);
            !shed
        });
    }

    pub(super) fn take_pulse(&mut self, now: Timestamp) {
        let trace = self.homeostasis.assess(now, &self.network.take_vitals(now));
        self.tell(now, Input::Trace(trace));
    }

    pub(super) fn tell(&mut self, now: Timestamp, input: Input) {
        self.receive(now, LOCAL, self.position() + 1, input);
    }

    fn send(
        &mut self,
        now: Timestamp,
        sender: &str,
        sequence: u64,
        input: Input,
    ) -> Result<(), CommandError> {
        let message = Message { sender: sender.into(), sequence, input };
        for event in self.network.apply(now, message)? {
            self.cohort.follow(&event.kind, &self.network);
            if let EventKind::OperatorAction(Command { action: Action::StepDown, .. }) = event.kind
            {
                self.homeostasis.step_down(now);
            }
            self.events.push(event);
        }
        Ok(())
    }
}

fn counts(whole: bool) -> usize {
    if whole { usize::MAX } else { COUNTS_BATCH }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_of_one_agent_saves_its_baselines_alone_and_a_checkpoint_goes_in_batches() {
        let (now, sketcher) = (Timestamp::default(), crate::detect::Sketcher::new(&[0; 16]));
        let settings = Settings { baseline_exchanges: 20, ..Settings::default() };
        let mut pipeline = Pipeline::new(now, settings, Vec::new(), None);
        for target in (0..300).chain([0; 40]) {
            let line = serde_json::json!({"at": now, "source": (target + 1).to_string(), "target": target.to_string(), "output": "ok"});
            pipeline.record(
                now,
                Report::Reported(
                    crate::ingest::read(line.to_string().as_bytes(), &sketcher).unwrap(),
                ),
            );
        }
        let save = |pipeline: &mut Pipeline| {
            let saved = pipeline.unsaved(false).baselines.len();
            pipeline.mark_saved(false);
            saved
        };
        assert_eq!(save(&mut pipeline), 2);
        pipeline.begin_checkpoint();
        let batches =
            std::iter::from_fn(|| pipeline.is_checkpointing().then(|| save(&mut pipeline)));
        assert_eq!(Vec::from_iter(batches), [2 * CHECKPOINT_BATCH; 300 / CHECKPOINT_BATCH]);
        assert!(pipeline.unsaved(true).baselines.is_empty());
    }

    #[test]
    fn a_timer_survives_a_clock_that_jumps_either_way() {
        let at = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        let mut timer = Timer::new(at(1000), Duration::from_secs(60));
        let fired = [1059, 1061, 1120, 9000, 9001, 500, 559, 560].map(|now| timer.fires(at(now)));
        assert_eq!(fired, [false, true, true, true, false, false, false, true]);
    }
}
