//! The roles as separate processes, over NATS JetStream. They drive the same machines as one
//! process does. JetStream orders and keeps the messages, and its lease picks the controller.
//! docs/cluster.md describes the whole.

mod bus;
mod connection;
mod controller;
mod credential;
mod data_key;
mod journal;
mod messages;
mod observer;
mod presence;
mod seat;
mod tail;
mod uplink;

use std::sync::Arc;

use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(super) use bus::Letter;
pub use credential::Credential;
pub(super) use journal::Journal;
pub(super) use messages::{Examination, Ruling, Word};

use super::config::ClusterConfig;
use super::engine::Requests;
use super::shared::Shared;
use crate::gateway::{Board, Outbox};
use crate::network::{Homeostasis, ProcessRole};
use crate::support::Result;
use bus::Bus;
use data_key::DataKey;
use presence::Presence;
use tail::Watch;

/// This process as a member.
#[derive(Clone)]
pub(super) struct Cluster {
    pub(super) bus: Arc<Bus>,
    pub(super) presence: Arc<Presence>,
    /// Whether it made the root key, and so may begin a journal from its own store.
    pub(super) is_founder: bool,
    /// Present for the roles that have the secret.
    data_key: Option<DataKey>,
}

/// The tasks of its role.
pub(super) struct Duties {
    cluster: Cluster,
    tasks: JoinSet<()>,
    /// Those that have something to finish, and what tells them to.
    closers: Vec<JoinHandle<()>>,
    finish: CancellationToken,
}

impl Cluster {
    pub(super) async fn join(
        shared: Arc<Shared>,
        config: &ClusterConfig,
        (credential, is_founder): (Credential, bool),
    ) -> Result<Self> {
        let has_secret =
            matches!(credential.pass.role, ProcessRole::Controller | ProcessRole::Gateway);
        let data_key =
            if has_secret { Some(DataKey::derive(&shared.home.secret()?)) } else { None };
        let bus = Bus::connect(shared, config, credential).await?;
        Ok(Self { presence: Presence::new(bus.clone()), bus, is_founder, data_key })
    }

    fn get_data_key(&self) -> &DataKey {
        self.data_key.as_ref().expect("a controller or gateway derives the data key in `join`")
    }

    fn is_controller(&self) -> bool {
        self.bus.pass().role == ProcessRole::Controller
    }

    /// Only a controller has an engine. It takes reports and follows policy as a gateway does.
    pub(super) fn start(
        &self,
        board: &Arc<Board>,
        outbox: &Arc<Outbox>,
        engine: Option<Requests>,
    ) -> Duties {
        let (mut tasks, mut closers, finish) =
            (JoinSet::new(), Vec::new(), CancellationToken::new());
        tasks.spawn(self.presence.clone().run());
        match self.bus.pass().role {
            ProcessRole::Observer => drop(tasks.spawn(self.clone().observe())),
            ProcessRole::Homeostasis => drop(tasks.spawn(self.clone().monitor())),
            ProcessRole::Gateway | ProcessRole::Controller => {
                tasks.spawn(self.clone().follow_policy(board.clone()));
                tasks.spawn(self.clone().follow_postures(board.clone()));
                closers.push(tokio::spawn(self.clone().send_reports(
                    outbox.clone(),
                    board.clone(),
                    finish.clone(),
                )));
            }
        }
        closers.extend(
            engine.map(|engine| tokio::spawn(self.clone().control(engine, finish.clone()))),
        );
        Duties { cluster: self.clone(), tasks, closers, finish }
    }

    /// The homeostasis role. It keeps only its evidence of a shared shift from cycle to cycle.
    async fn monitor(self) {
        let (mut examinations, mut kept) = (Watch::<Examination>::new(&self.bus), None);
        loop {
            let Examination { monitor, at, vitals, last } = examinations.next().await;
            if monitor != self.bus.pass().id {
                kept = None;
                continue;
            }
            let config = self.bus.shared.config();
            let homeostasis =
                kept.get_or_insert_with(|| Homeostasis::new(at, &config.settings, last.as_ref()));
            homeostasis.reconfigure(&config.settings);
            last.inspect(|last| homeostasis.adopt(last));
            self.say(Word::Traced(homeostasis.assess(at, &vitals).into())).await;
        }
    }
}

impl Duties {
    /// Says that it is leaving, so that the others need not wait to find out.
    pub(super) async fn end(mut self) {
        self.finish.cancel();
        self.tasks.shutdown().await;
        let farewell = async {
            futures_util::future::join_all(self.closers).await;
            self.cluster.presence.speak(true).await;
            self.cluster.bus.client.flush().await
        };
        // If NATS is away there is nobody to tell.
        let _ = timeout(connection::TIMEOUT, farewell).await;
    }
}
