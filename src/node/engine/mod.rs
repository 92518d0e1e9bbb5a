//! The thread that owns the pipeline and the store. It commits, then publishes policy, then
//! acknowledges. A restriction applies even when the commit fails.

mod leader;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rayon::iter::{ParallelBridge, ParallelIterator};
use tokio::sync::oneshot;

use super::cluster::Cluster;
use super::pipeline::{PROBER_LOG, Timer};
use super::scene::{Records, Stage};
use super::shared::Shared;
use super::{Pipeline, Tamper};
use crate::api::{
    EventQuery, MAX_EVENTS_PER_PAGE, Receipt, Scene, SceneQuery, Status, StoredEvent, Trouble,
};
use crate::attest::{Statement, SurfaceStatement, Verdict};
use crate::gateway::{Board, Outbox, Report};
use crate::network::{Focus, Input, Jump, Network, Settings, SurfaceUpdate, Timestamp};
use crate::store::{Store, StoredBaseline};
use crate::support::clock::{self, LEAST_JUMP, Steady};
use crate::support::{Cipher, Problem, Result, printable};
use leader::Link;

/// Reports are collected on this beat, so that no request pays to wake the engine.
const BEAT: Duration = Duration::from_millis(50);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
const RETRY_SAVE_EVERY: Duration = Duration::from_secs(1);
/// How long the status tells of a jump of the clock.
const JUMP_SHOWN: Duration = Duration::from_secs(600);
const MAX_UNSAVED_EVENTS: usize = 100_000;

pub(super) struct Engine {
    shared: Arc<Shared>,
    pipeline: Pipeline,
    store: Store,
    baseline_cipher: Cipher,
    outbox: Arc<Outbox>,
    board: Arc<Board>,
    /// How many of the unsaved events are on the board, and the input that its postures are from.
    announced: usize,
    posted: u64,
    checkpoint: Timer,
    retry: Timer,
    clock: Steady,
    jumped_at: Option<Instant>,
    /// Whether the store may hold more than it is to keep.
    is_trimming: bool,
    unsaved: Option<Problem>,
    stopping: bool,
    /// How long the end of the last cycle took to decide, and then to save and publish.
    pub(super) last_cycle: [Duration; 2],
    /// Present in a cluster.
    link: Option<Link>,
    /// The sender under which surfaces from this store's log are counted.
    log: String,
}

type Job = Box<dyn FnOnce(&mut Engine) + Send>;

/// Runs work on the engine's thread.
#[derive(Clone)]
pub(super) struct Requests(mpsc::Sender<Job>);

pub(super) struct Handle {
    requests: Requests,
    thread: std::thread::JoinHandle<()>,
}

impl Engine {
    pub(super) fn load(
        shared: Arc<Shared>,
        outbox: Arc<Outbox>,
        tamper: Option<Tamper>,
        cluster: Option<Cluster>,
    ) -> Result<Self> {
        let (now, store, settings) =
            (clock::now(), shared.home.store()?, shared.config().settings.clone());
        let baseline_cipher = shared.home.secret()?.derive_cipher("stored baselines");
        store.migrate_baselines(&baseline_cipher)?;
        let mut pipeline = Pipeline::new(now, settings, store.records()?, tamper);
        if cluster.is_none() {
            resume(&mut pipeline, &store, baseline_cipher.clone())?;
        }
        let network = pipeline.network();
        let saved_at =
            network.trace().map(|trace| trace.computed_at).filter(|at| *at - now > LEAST_JUMP);
        let mut engine = Self {
            board: match cluster {
                Some(_) => Board::blank(),
                None => Board::new(network.policy().clone(), network.postures()),
            }
            .into(),
            log: cluster
                .iter()
                .filter(|own| !own.is_founder)
                .fold(PROBER_LOG.into(), |log, own| format!("{log}/{}", own.bus.pass().id)),
            link: cluster.map(Link::new),
            last_cycle: Default::default(),
            announced: 0,
            posted: pipeline.position(),
            pipeline,
            store,
            baseline_cipher,
            outbox,
            checkpoint: Timer::new(now, CHECKPOINT_EVERY),
            retry: Timer::new(now, RETRY_SAVE_EVERY),
            clock: Steady::default(),
            jumped_at: None,
            is_trimming: true,
            unsaved: None,
            stopping: false,
            shared,
        };
        saved_at
            .filter(|_| engine.link.is_none())
            .inspect(|at| engine.follow_clock(now, Jump::between(*at, now)));
        Ok(engine)
    }

    pub(super) fn network(&self) -> &Network {
        self.pipeline.network()
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    /// False for a standby, which neither probes nor pages.
    pub(super) fn is_active(&self) -> bool {
        self.link.as_ref().is_none_or(Link::is_leading)
    }

    /// The network as it is now, for an operator.
    pub(super) fn view(&mut self) -> Result<(&Network, Timestamp)> {
        self.refresh()?;
        let now = self.now();
        self.pipeline.flush(now);
        Ok((self.network(), now))
    }

    fn now(&mut self) -> Timestamp {
        let (now, jump) = self.clock.read();
        jump.inspect(|jump| self.follow_clock(now, *jump));
        if self.jumped_at.take_if(|at| at.elapsed() > JUMP_SHOWN).is_some() {
            self.shared.report(Trouble::Clock, None);
        }
        now
    }

    fn follow_clock(&mut self, now: Timestamp, jump: Jump) {
        self.pipeline.follow_clock(now, jump);
        self.jumped_at = Some(Instant::now());
        let remedy = "check NTP; running waits have kept their length, and enforcing goes on";
        self.shared.report(Trouble::Clock, Some(Problem::new(jump, remedy)));
    }

    pub(super) fn reconfigure(&mut self, settings: Settings) {
        let now = self.now();
        self.pipeline.reconfigure(now, settings);
        self.posted = u64::MAX;
        self.save(false);
        self.publish();
    }

    pub(super) fn board(&self) -> Arc<Board> {
        self.board.clone()
    }

    pub(super) fn spawn(mut self) -> Handle {
        let (jobs, queue) = mpsc::channel::<Job>();
        let thread = std::thread::spawn(move || {
            while !self.stopping {
                let job = queue.recv_timeout(BEAT);
                self.step();
                match job {
                    Ok(job) => job(&mut self),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        Handle { requests: Requests(jobs), thread }
    }

    fn step(&mut self) {
        let now = self.now();
        if self.checkpoint.fires(now) {
            self.pipeline.begin_checkpoint();
            self.is_trimming = true;
        }
        if self.link.is_some() {
            self.step_in_cluster(now)
        } else {
            self.step_alone()
        }
        if self.is_trimming {
            // A store that fails shows when it is next saved to.
            self.is_trimming = self.store.trim(self.shared.config().retention).unwrap_or(false);
        }
    }

    fn step_alone(&mut self) {
        let (reports, dropped) = self.outbox.take();
        self.take(reports, dropped);
        let now = self.now();
        let started = Instant::now();
        let cycle_ended = self.pipeline.advance(now);
        let decided = started.elapsed();
        self.follow_log(now);
        let due = match self.unsaved {
            None => {
                cycle_ended
                    || self.pipeline.is_checkpointing()
                    || !self.pipeline.events().is_empty()
            }
            Some(_) => self.retry.fires(now),
        };
        if due {
            self.save(false);
        }
        self.publish();
        if cycle_ended {
            self.last_cycle = [decided, started.elapsed() - decided];
        }
    }

    /// Gives the places of the reports that the network has no room for.
    fn take(&mut self, reports: Vec<Report>, dropped: u64) -> Vec<usize> {
        let now = self.now();
        let refused = |(place, report)| (!self.pipeline.record(now, report)).then_some(place);
        let turned_away = Vec::from_iter(reports.into_iter().enumerate().filter_map(refused));
        let mut troubles = self.shared.troubles();
        troubles.dropped_observations = troubles.dropped_observations.saturating_add(dropped);
        troubles.turned_away += turned_away.len() as u64;
        turned_away
    }

    /// Takes in surfaces from the log, whichever process probed.
    fn follow_log(&mut self, now: Timestamp) {
        if let Err(problem) = self.read_log(now) {
            tracing::debug!(%problem, "cannot read the prober's log");
        }
    }

    fn read_log(&mut self, now: Timestamp) -> Result<()> {
        for (sequence, statement) in
            self.store.surfaces_after(self.network().position(&self.log))?
        {
            let SurfaceStatement { surface, battery_digest, prober, events, sources, .. } =
                statement;
            let mut unavailable = Vec::new();
            for (region, digest) in sources {
                if let Some(Statement::Result(result)) = self.store.statement(digest)?
                    && result.verdict == Verdict::Unavailable
                {
                    unavailable.push(region);
                }
            }
            let update =
                SurfaceUpdate { surface, battery_digest, prober, changes: events, unavailable };
            self.pipeline.receive(now, &self.log, sequence, Input::Surface(update));
        }
        Ok(())
    }

    fn save(&mut self, whole: bool) {
        if self.link.is_some() {
            // A failure ends the term, and whoever waits on that says why.
            return drop(self.commit_to_journal());
        }
        let outcome = self.store.commit(&self.pipeline.unsaved(whole), &self.baseline_cipher);
        self.announce();
        match outcome {
            Ok(()) => self.pipeline.mark_saved(whole),
            Err(_) => self.pipeline.shed_events(MAX_UNSAVED_EVENTS),
        }
        self.announced = self.pipeline.events().len();
        self.unsaved = outcome.err();
        self.shared.report(Trouble::Unsaved, self.unsaved.clone());
    }

    fn announce(&mut self) {
        let events = self.pipeline.events();
        for event in &events[self.announced..] {
            self.board.announce(event);
            if !event.is_routine() {
                let agents =
                    printable(&Vec::from_iter(event.agents.iter().map(|id| id.as_str())).join(" "));
                tracing::info!(event = event.kind.name(), agents, "{}", printable(&event.summary));
            }
        }
        self.announced = events.len();
    }

    /// Events go first, so that a stream can carry the notice of its own severance.
    fn publish(&mut self) {
        if self.link.is_some() {
            return;
        }
        self.announce();
        let (network, position) = (self.pipeline.network(), self.pipeline.position());
        if std::mem::replace(&mut self.posted, position) != position {
            self.board.post_postures(network.postures());
        }
        self.board.post_policy(network.policy());
    }

    /// For a command or feedback, whose sender waits to hear what came of it.
    pub(super) fn submit(&mut self, input: Input) -> Result<Receipt> {
        self.submit_as(None, input)
    }

    /// In a cluster an order that the journal lacks is not in force either.
    fn submit_as(&mut self, sender: Option<(&str, u64)>, input: Input) -> Result<Receipt> {
        let now = self.now();
        let events = match self.is_active() {
            true => self.pipeline.submit_as(now, sender, input)?,
            false => Vec::new(),
        };
        if self.link.is_some() {
            return self.commit_to_journal().map(|()| Receipt { events, unsaved: None });
        }
        self.save(false);
        self.publish();
        Ok(Receipt { events, unsaved: self.unsaved.clone() })
    }

    /// Unlike those in the outbox these are never dropped, since their sender can wait.
    pub(super) fn record(&mut self, reports: Vec<Report>, dropped: u64) -> Result<Vec<usize>> {
        if self.link.is_some() {
            self.shared.troubles().dropped_observations += dropped;
            return self.forward(reports);
        }
        let turned_away = self.take(reports, dropped);
        self.step();
        Ok(turned_away)
    }

    /// Without the probes, which the engine does not run.
    pub(super) fn status(&mut self, focus: &Focus) -> Result<Status> {
        let network = self.view().map(|(network, now)| network.status_of(now, focus))?;
        Ok(Status { network, probes: Vec::new(), troubles: self.shared.troubles().clone() })
    }

    /// Likewise.
    pub(super) fn scene(
        &mut self,
        query: &SceneQuery,
        records: Records,
        sketches_leak: bool,
    ) -> Result<Scene> {
        self.refresh()?;
        let (network, now) = (self.pipeline.network(), clock::now());
        let mut scene =
            Stage { network, store: &self.store, now, sketches_leak }.scene(query, records);
        scene.summary.troubles = self.shared.troubles().clone();
        Ok(scene)
    }

    pub(super) fn events(&self, query: EventQuery) -> Result<Vec<StoredEvent>> {
        let limit = query.limit.unwrap_or(u32::MAX).min(MAX_EVENTS_PER_PAGE);
        Ok(self
            .store
            .events(query.after, limit)?
            .into_iter()
            .map(|(id, event)| StoredEvent { id, event })
            .collect())
    }

    fn finish(&mut self) -> Result<()> {
        self.stopping = true;
        let now = self.now();
        self.pipeline.flush(now);
        self.save(true);
        self.unsaved.take().map_or(Ok(()), Err)
    }
}

/// Gives the observers their baselines, which other threads decrypt and decode as they are read.
fn resume(pipeline: &mut Pipeline, store: &Store, cipher: Cipher) -> Result<()> {
    let (sender, stored) = mpsc::sync_channel::<StoredBaseline>(256);
    let opened = std::thread::spawn(move || {
        let decode =
            |baseline: StoredBaseline| Ok((baseline.epoch, baseline.decrypt(&cipher)?.open()));
        stored.into_iter().par_bridge().map(decode).collect::<Result<_>>()
    });
    store.each_baseline(move |baseline| drop(sender.send(baseline)))?;
    // Relearning in silence could make drift the new normal, so this stops the node.
    pipeline.resume(opened.join().expect("decoding does not panic")?).map_err(|(agent, error)| {
        let cause = format!("the stored baseline of {agent} cannot be read: {error}");
        Problem::new(cause, "restore nerve.db in the state folder from a copy")
    })
}

impl Requests {
    /// False once the engine's thread has ended.
    pub(super) fn is_heard(&self) -> bool {
        self.0.send(Box::new(|_| ())).is_ok()
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T> {
        self.ask(|engine| Ok(work(engine))).await
    }

    /// For work that can fail.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // If the engine has gone the job is dropped, and `reply` with it.
        let _ = self.0.send(Box::new(move |engine| drop(reply.send(work(engine)))));
        answer.await.unwrap_or_else(|_| Err(Problem::new("the node is stopping", "start it again")))
    }
}

impl Handle {
    pub(super) fn requests(&self) -> Requests {
        self.requests.clone()
    }

    pub(super) async fn stop(self) -> Result<()> {
        let saved = self.requests.ask(Engine::finish).await;
        // The store must be closed before its folder can be removed or used again.
        let _ = tokio::task::spawn_blocking(move || self.thread.join()).await;
        saved
    }
}
