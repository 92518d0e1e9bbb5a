//! The part of a node that decides: the engine, the control API, the prober and the notifier.

use std::sync::Arc;

use tokio::task::JoinSet;
use url::Url;

use super::call_budget::CallBudget;
use super::canary_sender::CanarySender;
use super::cluster::Cluster;
use super::engine::{self, Engine};
use super::home::Secret;
use super::listeners::{Certificates, OUTSIDE_CONNECTIONS, listen};
use super::notify::Notifier;
use super::probes::Probes;
use super::scheduler::Scheduler;
use super::server::{Api, Intake, Service};
use super::shared::Shared;
use super::showcase::{self, Showcase};
use super::{Config, Home, Keyring, Notary, Publisher, Tamper};
use crate::api::Trouble;
use crate::gateway::Outbox;
use crate::support::listen::serve;
use crate::support::{Problem, Result, http as web};

pub(super) struct Control {
    pub(super) api: Api,
    pub(super) engine: engine::Handle,
    secret: Secret,
    site_url: Option<Url>,
    /// Those that start again with each config.
    tasks: JoinSet<()>,
}

impl Control {
    pub(super) fn load(
        shared: &Arc<Shared>,
        outbox: &Arc<Outbox>,
        tamper: Option<Tamper>,
        cluster: Option<Cluster>,
    ) -> Result<Self> {
        let (secret, probes) = (shared.home.secret()?, Arc::new(Probes::new(shared.clone())));
        let engine = Engine::load(shared.clone(), outbox.clone(), tamper, cluster.clone())?;
        let (board, engine) = (engine.board(), engine.spawn());
        let api = Api {
            shared: shared.clone(),
            witness: secret.witness(),
            report_cipher: secret.derive_report_cipher(),
            canary_cipher: secret.derive_canary_cipher(),
            board,
            engine: engine.requests(),
            intake: Intake::new(secret.sketcher_for(&shared.config()), engine.requests()),
            service: Service::new(probes.clone(), secret.clone()),
            probes,
            cluster,
        };
        Ok(Self { api, engine, secret, site_url: None, tasks: JoinSet::new() })
    }

    /// Gives what it serves beside the control API, each with where.
    pub(super) async fn start(
        &mut self,
        tasks: &mut JoinSet<()>,
        certificates: &Certificates,
    ) -> Result<Vec<(&'static str, String)>> {
        let (api, config, mut serves) = (&self.api, self.api.shared.config(), Vec::new());
        let notifier = Notifier::new(&config)?;
        if let Some(address) = config.prober.public_listen {
            let (listener, address) = listen(address, "`public_listen` under [prober]").await?;
            let site = showcase::router(Publisher::usual_root(&api.shared.home, &config));
            tasks.spawn(serve(listener, None, OUTSIDE_CONNECTIONS, site));
            self.site_url = web::parse_url(&web::origin(address, false))
                .ok()
                .filter(|_| !address.ip().is_unspecified());
            serves.push(("site", address.to_string()));
        }
        if let Some(address) = config.service.listen {
            let (listener, address) = listen(address, "`listen` under [service]").await?;
            tasks.spawn(serve(
                listener,
                certificates.service.clone(),
                OUTSIDE_CONNECTIONS,
                api.service(),
            ));
            serves.push(("prober service", address.to_string()));
        }
        self.follow_config(notifier);
        let Api { shared, probes, engine, .. } = self.api.clone();
        let budget = CallBudget::default();
        tasks.spawn(Scheduler::new(probes, engine.clone(), budget.clone()).run());
        tasks.spawn(CanarySender::new(shared, engine, budget, &self.secret).run());
        tasks.spawn(self.api.intake.clone().run());
        Ok(serves)
    }

    /// Takes up the config that is shared now.
    pub(super) async fn reconfigure(&mut self, notifier: Notifier) -> Result<()> {
        let config = self.api.shared.config();
        self.api.intake.sketcher.store(self.secret.sketcher_for(&config).into());
        self.api.engine.run(move |engine| engine.reconfigure(config.settings.clone())).await?;
        self.follow_config(notifier);
        Ok(())
    }

    fn follow_config(&mut self, notifier: Notifier) {
        let Api { shared, board, engine, .. } = self.api.clone();
        put_log_in_order(&shared.home, &shared.config());
        self.tasks = JoinSet::new();
        self.tasks.spawn(notifier.run(shared.clone(), engine));
        self.tasks.spawn(Showcase { shared, board, own_url: self.site_url.clone() }.run());
    }

    /// Ends all but the engine, and hands that what was still held.
    pub(super) async fn close(&mut self) -> Result<()> {
        self.tasks.abort_all();
        let Api { shared, probes, intake, .. } = &self.api;
        probes.stop().await;
        // Otherwise the site would show the runs that were just aborted as open, and then overdue.
        shared
            .report(Trouble::Unpublished, Publisher::refresh(&shared.home, &shared.config()).err());
        intake.finish().await
    }
}

/// Closes the runs that a crash left open, and signs any policy that has changed. An agent that is
/// being probed just now gets its policy with that probe's surface, or the next.
fn put_log_in_order(home: &Home, config: &Config) {
    let attempt = || {
        if Keyring::new(home, &config.prober).existing()?.is_none() {
            return Ok(());
        }
        let notary = Notary::open(home, config)?;
        notary.close_dead_runs()?;
        config.agents.iter().filter(|(_, agent)| agent.battery.is_some()).try_for_each(|(id, _)| {
            notary.try_claim(id)?.map_or(Ok(()), |_claim| notary.declare_policy(id))
        })
    };
    // A prober that cannot sign is no reason to keep the gateway down.
    if let Err::<(), Problem>(problem) = attempt() {
        tracing::error!(%problem, "the prober cannot sign");
    }
}
