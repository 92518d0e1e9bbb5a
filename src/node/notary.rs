//! Keeps the prober's log true: every run is announced before it starts and closed exactly once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::{Config, Home, Keeper, Keyring};
use crate::attest::canonical::Json;
use crate::attest::{
    Announcement, BatteryRef, Checkpoint, Document, Identity, Plan, ResultStatement, Statement,
    SurfaceStatement,
};
use crate::network::{AgentId, Digest, UncoveredPolicy};
use crate::prober::RunRecord;
use crate::store::{Closing, Store};
use crate::support::{Result, clock};

const CLAIM_RETRY: Duration = Duration::from_millis(100);

pub struct Notary {
    pub(super) home: Home,
    pub(super) store: Store,
    pub(super) keyring: Keyring,
    pub(super) identity: Identity,
    pub(super) cadence_hours: u32,
    pub(super) policies: BTreeMap<AgentId, UncoveredPolicy>,
}

impl Notary {
    pub fn open(home: &Home, config: &Config) -> Result<Self> {
        let keyring = Keyring::new(home, &config.prober);
        let (identity, store) = (keyring.identity()?, home.store()?);
        keyring.check_not_behind(&identity, &store, None)?;
        Ok(Self {
            home: home.clone(),
            store,
            keyring,
            identity,
            cadence_hours: config.prober.cadence_hours,
            policies: config
                .settings
                .agents
                .iter()
                .map(|(id, own)| (id.clone(), own.uncovered_policy))
                .collect(),
        })
    }

    pub fn prober(&self) -> &str {
        self.identity.prober()
    }

    /// The log as it is now, signed. It is noted as made known before anyone can have it.
    pub(super) fn checkpoint(&self, site: Option<&Path>) -> Result<Checkpoint> {
        let checkpoint = self.identity.checkpoint(self.store.head(self.prober())?);
        self.keyring.record(&checkpoint, site).map(|()| checkpoint)
    }

    /// These statements, as anyone can verify them.
    pub fn documents(&self, digests: &[Digest]) -> Result<Vec<Document>> {
        self.store.documents(&self.checkpoint(None)?, digests)
    }

    /// Waits for any other probe of this agent, since each plan builds on the result before it.
    pub(super) async fn claim(&self, agent: &AgentId) -> Result<File> {
        loop {
            match self.try_claim(agent)? {
                Some(claim) => return Ok(claim),
                None => tokio::time::sleep(CLAIM_RETRY).await,
            }
        }
    }

    /// None while another probe has the agent.
    pub(super) fn try_claim(&self, agent: &AgentId) -> Result<Option<File>> {
        let Some(claim) = self.home.claim_for_probe(agent)? else { return Ok(None) };
        self.abort_open_runs(agent)?;
        self.close_dead_runs().map(|()| Some(claim))
    }

    /// A run whose agent nobody has claimed was left open by a process that died.
    pub(super) fn close_dead_runs(&self) -> Result<()> {
        let open = self.store.open_runs(self.prober())?;
        BTreeSet::from_iter(open.into_iter().map(|plan| plan.agent.id)).iter().try_for_each(
            |agent| {
                self.home
                    .claim_for_probe(agent)?
                    .map_or(Ok(()), |_claim| self.abort_open_runs(agent))
            },
        )
    }

    /// Only under the agent's claim, since its owner may have closed them in the meantime.
    fn abort_open_runs(&self, agent: &AgentId) -> Result<()> {
        let mut open =
            self.store.open_runs(self.prober())?.into_iter().filter(|plan| plan.agent.id == *agent);
        open.try_for_each(|plan| {
            Keeper::Log(self).abort(&plan, "the prober stopped before the run ended")
        })
    }

    /// The version rises whenever an agent is probed with other questions than last time (N-17).
    pub(super) fn battery_ref(&self, agent: &AgentId, digest: Digest) -> Result<BatteryRef> {
        let last = self.store.latest_plan(self.prober(), agent)?.map(|plan| plan.battery);
        let version = last.map_or(1, |last| last.version + u32::from(last.digest != digest));
        Ok(BatteryRef { digest, version })
    }

    /// Fills in what the log knows of this agent and region.
    pub(super) fn link(&self, plan: &mut Plan) -> Result<()> {
        if let Some((digest, last)) = self.latest_result(&plan.agent.id, &plan.region_id)? {
            plan.previous = Some(digest);
            plan.incumbent = last.confers_incumbency(plan.battery.digest, clock::now());
        }
        Ok(())
    }

    /// Returns once the plans and their announcements are on disk.
    pub(super) fn announce(&self, runs: Vec<RunRecord>, allowed: Duration) -> Result<()> {
        let announced = |run: RunRecord| {
            let announcement = Announcement {
                prober: self.prober().into(),
                issued_at: run.started_at,
                run_id: run.plan.run_id.clone(),
                commitment: Json::of(&run.plan).expect("a plan's numbers are small").digest(),
                close_by: (run.started_at.time() + allowed).into(),
            };
            (run, Statement::Announcement(announcement))
        };
        self.store.announce(&self.identity, &Vec::from_iter(runs.into_iter().map(announced)))
    }

    /// Returns the statement's digest.
    pub(super) fn close(&self, statement: &Statement, closing: &Closing<'_>) -> Result<Digest> {
        self.store.append(&self.identity, statement, Some(closing))
    }

    /// With its digest.
    pub(super) fn latest_surface(
        &self,
        agent: &AgentId,
    ) -> Result<Option<(Digest, SurfaceStatement)>> {
        self.store.latest_surface(self.prober(), agent)
    }

    pub(super) fn latest_result(
        &self,
        agent: &AgentId,
        region: &str,
    ) -> Result<Option<(Digest, ResultStatement)>> {
        self.store.latest_result(self.prober(), agent, region)
    }
}
