//! One running node: it loads the store, drives the machines, and serves the gateway and the API.

mod anchors;
mod backup;
mod call_budget;
mod canary_codec;
mod canary_sender;
mod cluster;
mod cohort;
mod config;
mod config_file;
mod control;
mod engine;
mod home;
mod keeper;
mod keyring;
mod listeners;
mod notary;
mod notify;
mod outpost;
mod pipeline;
mod player;
mod probes;
mod probing;
mod publisher;
mod query;
mod records;
mod replay;
mod scene;
mod scheduler;
mod server;
mod shared;
mod showcase;
mod surfaces;
mod tallies;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::task::JoinSet;

pub use anchors::Anchors;
pub use call_budget::DAY;
pub use canary_codec::{BatchResults, CanaryCodec};
pub use cluster::Credential;
pub use cohort::{Tamper, lying_observer};
pub use config::{
    AgentConfig, ClientConfig, Config, GatewayConfig, Grant, MAX_WORKERS, ProberConfig, Role,
    ServiceConfig,
};
pub use home::Home;
pub use keeper::{Keeper, Measured};
pub use keyring::Keyring;
pub use notary::Notary;
pub use outpost::Outpost;
pub use pipeline::Pipeline;
pub use player::Player;
pub use probing::{ProbeJob, ProbeReport, Progress};
pub use publisher::Publisher;
pub use query::{latest_surface, query_surface};
pub use replay::Replay;
pub use scene::{Records, Stage};

use crate::api::Trouble;
use crate::gateway::{Board, Door, Outbox};
use crate::network::ProcessRole;
use crate::support::{Problem, Result, http as web, raise_file_limit};
use cluster::{Cluster, Duties};
use control::Control;
use home::Secret;
use listeners::{Certificates, listen, serve_api};
use notify::Notifier;
use server::Member;
use shared::Shared;

/// One process has every part. In a cluster it has those of its role.
pub struct Node {
    /// What it serves beside the gateway, each with where.
    pub serves: Vec<(&'static str, String)>,
    /// The control API for commands on this machine.
    pub api_address: SocketAddr,
    pub gateway_address: Option<SocketAddr>,
    shared: Arc<Shared>,
    board: Arc<Board>,
    outbox: Arc<Outbox>,
    certificates: Certificates,
    gateway: Option<(Arc<Door>, Secret)>,
    control: Option<Control>,
    duties: Option<Duties>,
    listeners: JoinSet<()>,
    /// Held for as long as the node runs.
    _claim: File,
}

/// Which node to start. The default is the whole of it.
#[derive(Default)]
pub struct Part {
    /// In a cluster.
    pub role: Option<ProcessRole>,
    pub id: Option<String>,
    pub tamper: Option<Tamper>,
}

impl Node {
    pub async fn start(
        config: Config,
        home: Home,
        Part { role, id, tamper }: Part,
    ) -> Result<Self> {
        let membership = match (role, config.cluster.clone()) {
            (Some(role), Some(cluster)) => Some((role, cluster)),
            (None, None) => None,
            (Some(_), None) => {
                return Err(Problem::new(
                    "a role needs a cluster",
                    "add `nats = URL` under [cluster], or leave --role out",
                ));
            }
            (None, Some(_)) => {
                let remedy =
                    "run `nerve serve --role ROLE`, as docs/cluster.md says, or remove [cluster]";
                return Err(Problem::new("in a cluster each process has one role", remedy));
            }
        };
        let (claim, certificates) = (home.claim_for_node()?, Certificates::load(&config)?);
        raise_file_limit();
        // An invitation brings secrets, which must be in place before any is made.
        let credential =
            role.map(|role| Credential::find(&home, role, id.as_deref())).transpose()?;
        let (shared, outbox) = (Shared::new(config, home)?, Arc::<Outbox>::default());
        let cluster = match membership.zip(credential) {
            Some(((_, config), credential)) => {
                Some(Cluster::join(shared.clone(), &config, credential).await?)
            }
            None => None,
        };
        let (config, has) = (shared.config(), |part| role.is_none_or(|role| role == part));
        // The saved policy is in force before anything listens, so a restart lets nothing through.
        let mut control = has(ProcessRole::Controller)
            .then(|| Control::load(&shared, &outbox, tamper, cluster.clone()))
            .transpose()?;
        let board =
            control.as_ref().map_or_else(|| Board::blank().into(), |own| own.api.board.clone());
        let duties = cluster.as_ref().map(|own| {
            own.start(&board, &outbox, control.as_ref().map(|own| own.api.engine.clone()))
        });

        let (mut listeners, mut serves) = (JoinSet::new(), Vec::new());
        let router = match (&mut control, cluster) {
            (Some(control), _) => {
                serves = control.start(&mut listeners, &certificates).await?;
                control.api.control()
            }
            (None, cluster) => Member {
                shared: shared.clone(),
                board: board.clone(),
                cluster: cluster.expect("it has a role"),
            }
            .router(),
        };
        let (mut gateway, mut gateway_address) = (None, None);
        if has(ProcessRole::Gateway) {
            let (secret, (listener, address)) = (
                shared.home.secret()?,
                listen(config.gateway.listen, "`listen` under [gateway]").await?,
            );
            let door =
                Door::new(secret.gateway(&config, &board, &outbox)?, certificates.gateway.clone());
            listeners.spawn(door.clone().serve(listener));
            (gateway, gateway_address) = (Some((door, secret)), Some(address));
        }
        let [address, api_address] =
            serve_api(&mut listeners, &config.node, &certificates.node, router).await?;
        let name = if control.is_some() { "control API" } else { "health and metrics" };
        serves.push((name, web::origin(address, certificates.node.is_some())));
        // A full disk is no reason to keep the gateway down.
        if let Err(problem) = shared
            .home
            .record_addresses(api_address, gateway_address.unwrap_or(config.gateway.listen))
        {
            tracing::error!(%problem, "commands may need --node to find this node");
        }
        Ok(Self {
            serves,
            api_address,
            gateway_address,
            shared,
            board,
            outbox,
            certificates,
            gateway,
            control,
            duties,
            listeners,
            _claim: claim,
        })
    }

    /// All of the new config applies or none of it, and no connection is closed.
    pub async fn reload(&mut self, config: Result<Config>) {
        let outcome = async { self.apply(config?).await }.await;
        if outcome.is_ok() {
            tracing::info!("the config has been reloaded");
        }
        self.shared.report(Trouble::Unloaded, outcome.err());
    }

    async fn apply(&mut self, config: Config) -> Result<()> {
        if let Some(key) = self.shared.config().needs_restart(&config) {
            let cause = format!("{key} cannot change while the node runs");
            return Err(Problem::new(cause, "put it back, or restart the node"));
        }
        let certificates = Certificates::load(&config)?;
        let notifier = self.control.as_ref().map(|_| Notifier::new(&config)).transpose()?;
        let gateway = self
            .gateway
            .as_ref()
            .map(|(_, secret)| secret.gateway(&config, &self.board, &self.outbox))
            .transpose()?;
        self.shared.replace_config(config);
        self.certificates.renew(&certificates);
        // The policy goes first, so that an agent that returns severed is never reachable.
        if let Some((control, notifier)) = self.control.as_mut().zip(notifier) {
            control.reconfigure(notifier).await?;
        }
        self.gateway.iter().zip(gateway).for_each(|((door, _), new)| door.replace(new));
        Ok(())
    }

    /// Takes no new connection, and waits for the calls that are under way for as long as the
    /// config allows. The control API goes on answering.
    pub async fn drain(&self) {
        self.board.closing.cancel();
        if let Some((door, _)) = &self.gateway
            && tokio::time::timeout(self.shared.config().node.drain, door.drain()).await.is_err()
        {
            tracing::warn!("calls are still open after `drain`, and are cut");
        }
    }

    /// Stops listening, closes any open probe run, and saves.
    pub async fn stop(mut self) -> Result<()> {
        self.listeners.abort_all();
        let closed = OptionFuture::from(self.control.as_mut().map(Control::close)).await;
        OptionFuture::from(self.duties.map(Duties::end)).await;
        let saved = OptionFuture::from(self.control.map(|own| own.engine.stop())).await;
        saved.into_iter().chain(closed).collect()
    }
}
