//! The engine of a controller. While it leads, the journal takes the place of the store as what
//! a commit waits for. Any failure ends the term, and the state is then read again from the copy,
//! so nothing that the journal lacks is ever acted on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Engine;
use crate::api::Receipt;
use crate::gateway::Report;
use crate::network::{Docket, Epoch, Event, Input, Newcomers, Policy, ProcessRole, Timestamp};
use crate::node::Pipeline;
use crate::node::cluster::{Cluster, Examination, Journal, Letter, Ruling, Word};
use crate::store::{Entry, Position, Progress};
use crate::support::{Problem, Result};

/// A new leader hears every member before it takes any for lost.
const ROLL_CALL: Duration = Duration::from_millis(1500);
/// The votes of a cycle have this long to come before homeostasis is asked.
const VOTING: Duration = Duration::from_secs(2);
const POSTURES_EVERY: Duration = Duration::from_secs(1);
/// The ruling is posted again this often, over any that a deposed controller left.
const RULING_EVERY: Duration = Duration::from_secs(5);
const MAX_CONTROL_EVENTS: usize = 4096;
/// How old a standby lets its view grow when nobody looks at it.
const VIEW_KEPT: Duration = Duration::from_secs(30);

pub(super) struct Link {
    cluster: Cluster,
    term: Option<Term>,
    /// The serial of the entry that the pipeline was loaded at, and when. None if it has gone its own way.
    loaded: Option<(i64, Instant)>,
    newcomers: Newcomers,
}

struct Term {
    journal: Journal,
    deposed: oneshot::Sender<Problem>,
    began: Instant,
    inputs: Position,
    /// What was last posted, and when.
    policy: (Arc<Policy>, Instant),
    docket: Docket,
    postures: (u64, Instant),
    pulse_due: Option<Instant>,
}

impl Link {
    pub(super) fn new(cluster: Cluster) -> Self {
        Self { cluster, term: None, loaded: None, newcomers: Newcomers::default() }
    }

    pub(super) fn is_leading(&self) -> bool {
        self.term.is_some()
    }
}

impl Engine {
    pub(in crate::node) fn progress(&self) -> Result<Progress> {
        self.store.progress()
    }

    pub(in crate::node) fn copy(&self, entry: &Entry, at: Position) -> Result<()> {
        self.store.follow(entry, at)
    }

    /// Brings a standby's view up to its copy.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let Some(link) = self.link.as_mut().filter(|link| link.term.is_none()) else {
            return Ok(());
        };
        if link.loaded.map(|(serial, _)| serial) != Some(self.store.progress()?.serial) {
            let ((progress, records), now) = (self.store.copy()?, self.clock.read().0);
            self.pipeline =
                Pipeline::new(now, self.shared.config().settings.clone(), records, None);
            (link.loaded, link.newcomers) =
                (Some((progress.serial, Instant::now())), Newcomers::default());
        }
        self.pipeline.see(link.cluster.presence.processes());
        Ok(())
    }

    /// Gives the position from which the inputs are to be read.
    pub(in crate::node) fn lead(
        &mut self,
        mut journal: Journal,
        is_founder: bool,
        deposed: oneshot::Sender<Problem>,
    ) -> Result<Position> {
        let Progress { serial, inputs, .. } = self.store.progress()?;
        if journal.is_empty() && serial == 0 && !is_founder {
            return Err(Problem::new(
                "there is no journal yet",
                "start the first controller, which begins it",
            ));
        }
        self.resign();
        self.refresh()?;
        journal.serial = serial;
        if journal.is_empty() {
            self.bequeath_baselines(&journal)?;
        }
        let (is_empty, began) = (journal.is_empty(), Instant::now());
        let (policy, docket, postures) =
            ((Arc::default(), began), Docket::default(), (u64::MAX, began));
        let term =
            Term { journal, deposed, began, inputs, policy, docket, postures, pulse_due: None };
        self.link.as_mut().expect("only a controller leads").term = Some(term);
        // The first entry shuts out whoever led before.
        self.in_term(|engine, term| {
            if is_empty {
                engine.append_whole(term)?;
            }
            engine.append(term)
        })?;
        Ok(inputs)
    }

    /// A network that one process has watched until now need not be learned again.
    fn bequeath_baselines(&self, journal: &Journal) -> Result<()> {
        let (network, docket) = (self.network(), self.network().docket());
        let standing = network.roster().standing.map(crate::network::ObserverId::numbered);
        let mut stored = Vec::new();
        self.store.each_baseline(|baseline| stored.push(baseline))?;
        for baseline in stored {
            let rebaselines = baseline.epoch;
            let checkpoint = baseline.decrypt(&self.baseline_cipher)?;
            if let Some(place) = standing.iter().position(|id| *id == checkpoint.observer) {
                journal.bequeath(
                    place,
                    Epoch { rebaselines, ..docket.epoch(&checkpoint.agent) },
                    checkpoint,
                )?;
            }
        }
        self.store.drop_baselines()
    }

    pub(in crate::node) fn resign(&mut self) {
        if let Some(link) = &mut self.link {
            (link.term, link.loaded) = (None, None);
        }
    }

    /// Does work that only a leader may, and ends the term if it fails.
    fn in_term(&mut self, work: impl FnOnce(&mut Self, &mut Term) -> Result<()>) -> Result<()> {
        let standby =
            || Problem::new("this controller is not the active one", "try again in a few seconds");
        let mut term = self.link.as_mut().and_then(|link| link.term.take()).ok_or_else(standby)?;
        let outcome = work(self, &mut term);
        match (&outcome, &mut self.link) {
            (Ok(()), Some(link)) => link.term = Some(term),
            (Err(problem), _) => {
                self.resign();
                drop(term.deposed.send(problem.clone()));
            }
            _ => {}
        }
        outcome
    }

    pub(super) fn commit_to_journal(&mut self) -> Result<()> {
        self.in_term(Self::append)
    }

    fn append(&mut self, term: &mut Term) -> Result<()> {
        let (first, commit) = (term.journal.next_serial(), self.pipeline.unsaved(false));
        let events = Vec::from_iter((first..).zip(commit.events.iter().cloned()));
        let (serial, previous) = (first + events.len() as i64, term.journal.serial);
        let entry = Entry {
            serial,
            previous,
            inputs: term.inputs,
            is_whole: false,
            records: commit.records,
            events,
        };
        let at = term.journal.append(&entry)?;
        self.announced = 0;
        self.announce();
        self.pipeline.mark_saved(false);
        self.announced = 0;
        self.post(term, entry.events.iter().map(|(_, event)| event))?;
        // If the copy fails it is made again from the journal, and that reports it.
        let is_copied = self.store.follow(&entry, at).is_ok();
        if is_copied && term.journal.wants_whole() {
            self.append_whole(term)?;
        }
        Ok(())
    }

    /// Waits for another time if the copy is behind.
    fn append_whole(&mut self, term: &mut Term) -> Result<()> {
        let (progress, records) = self.store.copy()?;
        if progress.serial == term.journal.serial {
            let (serial, events) = (term.journal.next_serial(), self.store.events_to_share()?);
            let entry = Entry {
                serial,
                previous: progress.serial,
                inputs: progress.inputs,
                is_whole: true,
                records,
                events,
            };
            self.store.follow(&entry, term.journal.append(&entry)?)?;
        }
        Ok(())
    }

    fn post<'a>(&self, term: &mut Term, events: impl Iterator<Item = &'a Event>) -> Result<()> {
        let (policy, docket) = (self.network().policy().clone(), self.network().docket());
        let mut events = Vec::from_iter(events.filter(|event| event.is_control()));
        if events.len() > MAX_CONTROL_EVENTS {
            events.retain(|event| !event.is_routine());
        }
        let is_due = term.policy.1.elapsed() >= RULING_EVERY;
        if is_due || !events.is_empty() || !Arc::ptr_eq(&policy, &term.policy.0) {
            term.policy = (policy.clone(), Instant::now());
            term.journal.post_ruling(Ruling {
                policy,
                events: events.into_iter().take(MAX_CONTROL_EVENTS).cloned().collect(),
            })?;
        }
        if is_due || docket != term.docket {
            term.docket = docket.clone();
            term.journal.post_docket(docket)?;
        }
        Ok(())
    }

    pub(super) fn step_in_cluster(&mut self, now: Timestamp) {
        let Some(link) = &mut self.link else { return };
        if link.term.is_none() {
            if link.loaded.is_none_or(|(_, at)| at.elapsed() > VIEW_KEPT) {
                // A copy that cannot be read shows when it is next written to.
                let _ = self.refresh();
            }
            return;
        }
        let muster = self.pipeline.see(link.cluster.presence.processes());
        let cycle_ended = self.pipeline.advance(now);
        if cycle_ended {
            link.newcomers = Newcomers::default();
        }
        self.follow_log(now);
        // A failure ends the term, and whoever waits on that says why.
        let _ = self.in_term(|engine, term| {
            if let Some(present) = muster.filter(|_| term.began.elapsed() > ROLL_CALL) {
                engine.pipeline.tell(now, Input::Muster(present));
            }
            if term.pulse_due.take_if(|due| cycle_ended || *due <= Instant::now()).is_some() {
                engine.ask_homeostasis(now, term)?;
            }
            if cycle_ended {
                term.journal.end_cycle(now, engine.network().agent_ids())?;
                term.pulse_due =
                    Some(Instant::now() + VOTING.min(engine.network().settings().cycle / 2));
            }
            if cycle_ended || !engine.pipeline.events().is_empty() {
                engine.append(term)?;
            }
            let inputs = engine.network().inputs_taken();
            if term.postures.0 != inputs && term.postures.1 <= Instant::now() {
                let started = Instant::now();
                term.journal.post_postures(engine.network().postures())?;
                term.postures =
                    (inputs, Instant::now() + POSTURES_EVERY.max(started.elapsed() * 20));
            }
            Ok(())
        });
    }

    fn ask_homeostasis(&mut self, at: Timestamp, term: &Term) -> Result<()> {
        let monitor =
            self.network().running(ProcessRole::Homeostasis).next().map(|own| own.id.clone());
        let Some(monitor) = monitor else {
            self.pipeline.take_pulse(at);
            return Ok(());
        };
        let (vitals, last) = (self.pipeline.take_vitals(at), self.network().trace().cloned());
        term.journal.post_vitals(Examination { monitor, at, vitals, last })
    }

    /// Whatever comes of them is committed with `position`, so each counts once.
    pub(in crate::node) fn receive(&mut self, letters: Vec<Letter<Word>>, position: Position) {
        let now = self.now();
        let Some(term) = self.link.as_mut().and_then(|link| link.term.as_mut()) else { return };
        term.inputs = position;
        for Letter { from, serial, message } in letters {
            let (network, sender) = (self.pipeline.network(), format!("{}/{}", from.role, from.id));
            if serial <= network.position(&sender) {
                continue;
            }
            let input = match message {
                Word::Assessed(batch) => {
                    let valid = batch.into_iter().filter(|(own, epoch)| {
                        own.observer == from.id && network.is_current(own, *epoch)
                    });
                    Input::Assessments(valid.map(|(own, _)| own).collect())
                }
                Word::Traced(trace)
                    if network
                        .trace()
                        .is_some_and(|last| last.computed_at >= trace.computed_at) =>
                {
                    continue;
                }
                Word::Traced(trace) => Input::Trace(*trace),
                Word::Carried { mut tallies, listings, recorded, dropped } => {
                    let (mut troubles, mut newcomers) =
                        (self.shared.troubles(), Newcomers::default());
                    let refused =
                        tallies.extract_if(.., |id, _| !network.admits(id, &mut newcomers));
                    troubles.turned_away += refused.map(|(_, tally)| tally.exchanges).sum::<u64>();
                    troubles.dropped_observations +=
                        if from.role == ProcessRole::Gateway { dropped } else { 0 };
                    let admitted =
                        listings.into_iter().filter(|own| tallies.contains_key(&own.channel));
                    admitted.for_each(|listing| self.pipeline.tell(now, Input::Listing(listing)));
                    for request in recorded {
                        self.pipeline.tell(now, Input::CanaryRequest(request));
                    }
                    Input::Traffic(tallies)
                }
            };
            self.pipeline.receive(now, &sender, serial, input);
        }
    }

    /// An order from a standby. One that comes again is refused.
    pub(in crate::node) fn obey(
        &mut self,
        Letter { from, serial, message }: Letter<Input>,
    ) -> Result<Receipt> {
        let sender = format!("orders/{}", from.id);
        if serial <= self.network().position(&sender)
            || !matches!(message, Input::Command(_) | Input::Feedback(_))
        {
            return Err(Problem::new("this order has come before", "give it again"));
        }
        self.submit_as(Some((&sender, serial)), message)
    }

    /// Reported traffic goes the way of a gateway's, on any controller.
    pub(super) fn forward(&mut self, reports: Vec<Report>) -> Result<Vec<usize>> {
        let (Some(link), network) = (&mut self.link, self.pipeline.network()) else {
            return Ok(Vec::new());
        };
        let (admitted, refused): (Vec<_>, Vec<_>) = reports
            .into_iter()
            .enumerate()
            .partition(|(_, own)| network.admits(own.channel(), &mut link.newcomers));
        if !self.outbox.offer(admitted.into_iter().map(|(_, report)| report).collect()) {
            return Err(Problem::new("too many exchanges are waiting for NATS", "send them again"));
        }
        self.shared.troubles().turned_away += refused.len() as u64;
        Ok(refused.into_iter().map(|(place, _)| place).collect())
    }
}
