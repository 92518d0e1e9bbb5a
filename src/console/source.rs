//! Where scenes come from, and where commands go.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::export;
use super::update::{Command, Msg};
use crate::api::{Client, Scene, SceneQuery, Steer};
use crate::network::{Action, counted};
use crate::support::{Problem, Result, lock, off_thread};

const POLL_EVERY: Duration = Duration::from_millis(500);
const PLAY_EVERY: Duration = Duration::from_millis(100);
/// A scene that is slow to make is asked for less often: it takes the node a fifth of its time.
const REST: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(2);
const MAX_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Source {
    /// It is called again after each failure, since a node that restarts may have moved.
    Node(Arc<dyn Fn() -> Result<Client> + Send + Sync>),
    Recording(Arc<Mutex<dyn Recording>>),
}

pub trait Recording: Send {
    /// Plays on first, for the time that has passed.
    fn scene(&mut self, query: &SceneQuery) -> Result<Scene>;

    fn steer(&mut self, steer: Steer);
}

impl Source {
    pub(super) async fn scene(&self, query: SceneQuery) -> Result<Scene> {
        self.scene_over(&mut None, query).await
    }

    /// Keeps its connection in `client` for as long as that works.
    async fn scene_over(&self, client: &mut Option<Client>, query: SceneQuery) -> Result<Scene> {
        match self.clone() {
            Self::Recording(recording) => off_thread(move || lock(&recording).scene(&query)).await,
            Self::Node(_) => {
                let connected = match client.clone() {
                    Some(connected) => connected,
                    None => self.client().await?,
                };
                let scene = connected.scene(&query).await;
                *client = scene.is_ok().then_some(connected);
                scene
            }
        }
    }

    async fn client(&self) -> Result<Client> {
        match self.clone() {
            Self::Node(connect) => off_thread(move || connect()).await,
            Self::Recording(_) => {
                Err(Problem::new("a recording cannot be changed", "attach to a node"))
            }
        }
    }

    /// Sends the scene for the latest query: at once when that changes, and then now and again.
    pub(super) async fn follow(
        self,
        mut queries: watch::Receiver<SceneQuery>,
        send: mpsc::Sender<Msg>,
    ) {
        let (mut client, mut retry) = (None, POLL_EVERY);
        loop {
            let (query, started) = (queries.borrow_and_update().clone(), Instant::now());
            let mut later = queries.clone();
            let answer = tokio::select! {
                answer = self.scene_over(&mut client, query.clone()) => answer,
                Ok(()) = async { later.wait_for(|new| new.place != query.place).await.map(drop) } => continue,
            };
            let (message, rest) = match answer {
                Ok(scene) => {
                    retry = POLL_EVERY;
                    let rest = match scene.summary.playback {
                        Some(playback) if !playback.paused && !playback.ended => PLAY_EVERY,
                        _ => (started.elapsed() * REST).clamp(POLL_EVERY, MAX_REST),
                    };
                    (Msg::Scene(Box::new((query, scene))), rest)
                }
                Err(problem) => {
                    retry = (retry * 2).min(MAX_RETRY);
                    (Msg::Lost(problem, retry), retry)
                }
            };
            if send.send(message).await.is_err() {
                return;
            }
            if let Ok(Err(_)) = tokio::time::timeout(rest, queries.changed()).await {
                return;
            }
        }
    }

    /// Success is shown only once the node has confirmed it.
    pub(super) async fn carry_out(self, command: Command) -> Result<Msg> {
        let done = match (command, self.clone()) {
            (Command::Orders(actions, reason), _) => {
                order(&self.client().await?, actions, reason).await?
            }
            (Command::Publish(reason), _) => {
                format!("Published in {}", self.client().await?.publish(reason).await?.folder)
            }
            (Command::AskDisclosure, _) => {
                return self.client().await?.disclosure().await.map(Msg::Disclosed);
            }
            (Command::Verify(agent), _) => {
                return Ok(Msg::Verified(agent.clone(), self.client().await?.verify(agent).await?));
            }
            (Command::Export(query), _) => {
                format!("Wrote {}", export::write(&self, *query).await?.display())
            }
            (Command::Steer(steer), Self::Recording(recording)) => {
                let steered = move || {
                    lock(&recording).steer(steer);
                    Ok(Msg::Tick)
                };
                return off_thread(steered).await;
            }
            _ => return Ok(Msg::Tick),
        };
        Ok(Msg::Done(Ok(done)))
    }
}

async fn order(client: &Client, actions: Vec<Action>, reason: Option<String>) -> Result<String> {
    for (done, action) in actions.iter().enumerate() {
        let outcome = match action {
            Action::Probe { names } => futures_util::future::join_all(
                names.iter().map(|id| client.probe(id.clone(), reason.clone())),
            )
            .await
            .into_iter()
            .collect(),
            _ => client
                .command(action.clone(), reason.clone())
                .await
                .and_then(|own| own.require_saved()),
        };
        outcome.map_err(|problem| match done {
            0 => problem,
            _ => problem.at(format!("only {done} of {} were done", actions.len())),
        })?;
    }
    Ok(match &actions[..] {
        [action @ Action::Probe { .. }] => format!("Done: {action}. View 6 shows the runs."),
        [action] => format!("Done: {action}."),
        _ => format!("Done, for {}.", counted(actions.len(), "channel")),
    })
}
