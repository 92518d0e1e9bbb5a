//! Signing an agent's surface, from this prober's results and those imported from others.

use std::collections::BTreeMap;

use super::Notary;
use crate::attest::{Document, ResultStatement, Statement, SurfaceStatement};
use crate::network::{AgentId, CapabilitySurface, Digest, UncoveredPolicy, WholeSecond};
use crate::support::{Problem, Result, clock, new_uuid};

/// A surface that has been logged.
pub(super) struct SignedSurface {
    pub(super) surface: CapabilitySurface,
    /// Those of its sources, and then its own.
    pub(super) digests: Vec<Digest>,
}

/// What the results in one surface must have in common.
fn terms(ResultStatement { plan, .. }: &ResultStatement) -> (Digest, u32, u32) {
    (plan.battery.digest, plan.battery.version, plan.cadence_hours)
}

impl Notary {
    /// Signs the agent's surface again if its policy is no longer the one in the config (CS-1).
    pub(super) fn declare_policy(&self, agent: &AgentId) -> Result<()> {
        let outdated = self.latest_surface(agent)?.filter(|(_, last)| {
            self.policies.get(agent).is_some_and(|policy| *policy != last.surface.uncovered_policy)
        });
        let Some((_, SurfaceStatement { sources, .. })) = outdated else { return Ok(()) };
        let regions: Vec<&str> = sources.keys().map(String::as_str).collect();
        match sources
            .values()
            .next()
            .map(|digest| self.store.statement(*digest))
            .transpose()?
            .flatten()
        {
            Some(Statement::Result(result)) => self.sign_surface(&regions, &result).map(drop),
            _ => Ok(()),
        }
    }

    /// Signs the surface made of the latest result for each region that `newest` can be compared with.
    pub(super) fn sign_surface(
        &self,
        regions: &[&str],
        newest: &ResultStatement,
    ) -> Result<SignedSurface> {
        let agent = &newest.plan.agent.id;
        let (mut results, mut sources) = (Vec::new(), BTreeMap::new());
        for region in regions {
            if let Some((digest, result)) =
                self.newest_of_all(agent, region, newest.plan.battery.digest)?
                && terms(&result) == terms(newest)
            {
                sources.insert(String::from(*region), digest);
                results.push(result);
            }
        }
        let previous = self.latest_surface(agent)?;
        let before = previous.as_ref().map(|(_, statement)| &statement.surface);
        // A probe that is run without the config must not change the policy.
        let policy = self.policies.get(agent).copied().or(before.map(|last| last.uncovered_policy));
        let surface = surface_of(newest, &results, policy.unwrap_or_default());
        let issued_at = results
            .iter()
            .map(|result| result.issued_at)
            .fold(clock::now().into(), WholeSecond::max);
        let mut digests = Vec::from_iter(sources.values().copied());
        let statement = Statement::Surface(SurfaceStatement {
            prober: self.prober().into(),
            issued_at,
            expires_at: issued_at.plus_hours(newest.plan.cadence_hours),
            events: surface.changes_since(before, issued_at, new_uuid),
            surface: surface.clone(),
            battery_digest: newest.plan.battery.digest,
            sources,
            previous: previous.as_ref().map(|(digest, _)| *digest),
        });
        digests.push(self.store.append(&self.identity, &statement, None)?);
        Ok(SignedSurface { surface, digests })
    }

    /// Of this battery, whoever measured it. In a tie this prober's own wins.
    fn newest_of_all(
        &self,
        agent: &AgentId,
        region: &str,
        battery: Digest,
    ) -> Result<Option<(Digest, ResultStatement)>> {
        let both = [self.store.latest_import(agent, region)?, self.latest_result(agent, region)?];
        let alike =
            both.into_iter().flatten().filter(|(_, own)| own.plan.battery.digest == battery);
        Ok(alike.max_by_key(|(_, own)| own.result.run_at))
    }

    /// Takes verified results of one agent and battery into its surface, where they are newer than
    /// what it has. Returns their regions.
    pub async fn import(
        &self,
        agent: &AgentId,
        mut offered: Vec<(ResultStatement, Document)>,
    ) -> Result<Vec<String>> {
        let _claim = self.claim(agent).await?;
        offered.sort_by_key(|(own, _)| own.result.run_at);
        let mut newer = BTreeMap::new();
        for (statement, document) in offered {
            let ResultStatement { plan, result, .. } = &statement;
            let known = self.newest_of_all(agent, &plan.region_id, plan.battery.digest)?;
            if known.is_none_or(|(_, known)| known.result.run_at < result.run_at) {
                newer.insert(plan.region_id.clone(), (statement, document));
            }
        }
        let (imported, newer): (Vec<_>, Vec<_>) = newer.into_iter().unzip();
        let Some((first, _)) = newer.first() else { return Ok(imported) };

        let (last, now) = (self.latest_surface(agent)?.map(|(_, last)| last), clock::now());
        let kept = last
            .iter()
            .flat_map(|last| &last.surface.regions)
            .filter(|(region, _)| !imported.contains(region));
        let clash =
            last.as_ref().and_then(|SurfaceStatement { surface, battery_digest, .. }| {
                let is_needed = kept.clone().any(|(_, result)| now <= surface.stale_at(result));
                is_needed.then_some((
                    *battery_digest,
                    surface.battery_version,
                    surface.refresh_cadence_hours,
                ))
            });
        if let Some(other) =
            newer.iter().map(|(own, _)| terms(own)).chain(clash).find(|own| *own != terms(first))
        {
            let [theirs, ours] = [terms(first), other].map(|(digest, version, hours)| {
                format!("battery {} version {version}, every {hours} hours", digest.short())
            });
            let remedy = "import one prober's results for every region, or have it use the same `cadence_hours`";
            return Err(Problem::new(
                format!("one surface cannot hold both {theirs} and {ours}"),
                remedy,
            ));
        }
        self.store.import(&newer)?;
        let regions = Vec::from_iter(
            imported.iter().chain(kept.map(|(region, _)| region)).map(String::as_str),
        );
        self.sign_surface(&regions, first)?;
        Ok(imported)
    }

    /// The battery of the agent's surface and the address at which this prober last measured it.
    pub fn known_of(&self, agent: &AgentId) -> Result<(Option<Digest>, Option<String>)> {
        let battery = self.latest_surface(agent)?.map(|(_, last)| last.battery_digest);
        Ok((battery, self.store.latest_plan(self.prober(), agent)?.map(|plan| plan.agent.endpoint)))
    }
}

/// The surface that `results` make up, of which `newest` is one.
pub(super) fn surface_of(
    newest: &ResultStatement,
    results: &[ResultStatement],
    uncovered_policy: UncoveredPolicy,
) -> CapabilitySurface {
    let results = results.iter().map(|statement| &statement.result);
    CapabilitySurface {
        agent_id: newest.result.agent_id.clone(),
        regions: results.clone().map(|result| (result.region_id.clone(), result.clone())).collect(),
        uncovered_policy,
        refresh_cadence_hours: newest.plan.cadence_hours,
        battery_version: newest.plan.battery.version,
        last_full_refresh_at: results
            .map(|result| result.run_at)
            .fold(newest.result.run_at, WholeSecond::min),
    }
}
