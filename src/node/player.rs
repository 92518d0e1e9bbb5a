//! A recording that a console can pause, step and speed up. It gives the events of a plain replay.

use std::iter::Peekable;
use std::time::{Duration, Instant};

use super::Replay;
use super::scene::{Records, Stage};
use crate::api::{Playback, Scene, SceneQuery, Steer};
use crate::gateway::Report;
use crate::network::{EventKind, Settings, Timestamp};
use crate::store::Store;
use crate::support::Result;

const SPEEDS: [u32; 7] = [1, 10, 60, 300, 1800, 10_000, 100_000];
const FIRST_SPEED: usize = 2;
/// It plays for no longer than this between two scenes, so that keys are still answered.
const TURN: Duration = Duration::from_millis(100);

type Tape = Box<dyn Iterator<Item = (Timestamp, Report)> + Send>;

pub struct Player {
    replay: Replay,
    tape: Peekable<Tape>,
    store: Store,
    speed: usize,
    motion: Motion,
    exchanges: u64,
    sketches_leak: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Motion {
    Playing,
    Paused,
    Until(Timestamp),
    UntilAlert,
    Ended,
}

impl Player {
    /// None if the tape is empty.
    pub fn new(tape: Tape, settings: Settings, sketches_leak: bool) -> Result<Option<Self>> {
        let mut tape = tape.peekable();
        let Some((start, _)) = tape.peek() else { return Ok(None) };
        let (replay, store) = (Replay::new(*start, settings, None), Store::in_memory()?);
        Ok(Some(Self {
            replay,
            tape,
            store,
            speed: FIRST_SPEED,
            motion: Motion::Playing,
            exchanges: 0,
            sketches_leak,
        }))
    }

    pub fn steer(&mut self, steer: Steer) {
        match (steer, self.motion) {
            (Steer::Faster, _) => self.speed = (self.speed + 1).min(SPEEDS.len() - 1),
            (Steer::Slower, _) => self.speed = self.speed.saturating_sub(1),
            (_, Motion::Ended) => {}
            (Steer::PauseOrPlay, Motion::Paused) => self.motion = Motion::Playing,
            (Steer::PauseOrPlay, _) => self.motion = Motion::Paused,
            (Steer::Step, Motion::Until(at)) => {
                self.motion = Motion::Until(at + self.replay.network().settings().cycle)
            }
            (Steer::Step, _) => self.motion = Motion::Until(self.replay.cycle_ends_at()),
            (Steer::NextAlert, _) => self.motion = Motion::UntilAlert,
        }
    }

    /// Lets `elapsed` of real time pass.
    pub fn play(&mut self, elapsed: Duration) -> Result<()> {
        let goal = match self.motion {
            Motion::Paused | Motion::Ended => return Ok(()),
            Motion::Playing => self.replay.now() + elapsed * SPEEDS[self.speed],
            Motion::Until(at) => at,
            Motion::UntilAlert => Timestamp::default() + Duration::MAX,
        };
        let (started, motion, mut events) = (Instant::now(), self.motion, Vec::new());
        while self.motion == motion && started.elapsed() < TURN {
            let has_arrived = !self.advance(goal);
            let news = self.replay.take_events();
            let has_alerted =
                news.iter().any(|event| matches!(event.kind, EventKind::ObserverAlert { .. }));
            events.extend(news);
            match self.motion {
                Motion::Playing if has_arrived => break,
                Motion::Until(_) if has_arrived => self.motion = Motion::Paused,
                Motion::UntilAlert if has_alerted => self.motion = Motion::Paused,
                _ => {}
            }
        }
        self.store.add_events(&events)
    }

    /// Plays one exchange, or else waits until `goal`. Whether there may be more to play by then.
    fn advance(&mut self, goal: Timestamp) -> bool {
        let replay = &mut self.replay;
        if let Some((at, report)) =
            self.tape.next_if(|(at, _)| *at <= goal || replay.is_across_gap(*at))
        {
            replay.feed(at, report);
            self.exchanges += 1;
            return true;
        }
        match self.tape.peek() {
            Some(_) => replay.wait_until(goal),
            None => {
                replay.finish();
                self.motion = Motion::Ended;
            }
        }
        false
    }

    pub fn scene(&self, query: &SceneQuery) -> Scene {
        let (network, now) = (self.replay.network(), self.replay.now());
        let stage = Stage { network, store: &self.store, now, sketches_leak: self.sketches_leak };
        let mut scene = stage.scene(query, Records::default());
        scene.summary.playback = Some(Playback {
            speed: SPEEDS[self.speed],
            paused: self.motion == Motion::Paused,
            ended: self.motion == Motion::Ended,
            exchanges: self.exchanges,
        });
        scene
    }
}
