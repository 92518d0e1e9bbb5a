//! One probe of one agent, from checking the target to signing its surface.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::config::DEFAULT_CADENCE_HOURS;
use super::keeper::{Measured, Transcript};
use super::surfaces::{SignedSurface, surface_of};
use super::{Keeper, Notary};
use crate::attest::{BatteryRef, Counts, Plan, RuleName, Seed};
use crate::network::{CapabilitySurface, Digest, UncoveredPolicy, WholeSecond};
use crate::prober::{Battery, Judge, Limits, Origin, Region, Runner, Target, TargetSpec, Task};
use crate::protocol::claims::Claim;
use crate::support::{Problem, Result, new_uuid, random};

/// For the prober's own work in a run.
const SLACK: Duration = Duration::from_secs(600);

pub struct ProbeJob {
    pub target: TargetSpec,
    /// Where the judge is served, if the battery has one.
    pub judge: Option<TargetSpec>,
    pub battery: Arc<Battery>,
    /// Empty for all of the battery's.
    pub regions: Vec<String>,
    pub rule: RuleName,
    pub limits: Limits,
    pub origin: Origin,
    /// Who asked for it through the prober service.
    pub client: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub plan: &'a Plan,
    pub counts: Counts,
}

pub struct ProbeReport {
    pub battery_digest: Digest,
    /// In the battery's order.
    pub runs: Vec<Measured>,
    pub surface: CapabilitySurface,
    /// The digests of the surface's sources, and then its own. Empty for a trial.
    pub signed: Vec<Digest>,
    pub claims: Vec<Claim>,
    /// Whether a changed battery had more regions run than were asked for.
    pub was_widened: bool,
    /// Why the probe ended early. What it had measured by then is signed all the same.
    pub halted: Option<Problem>,
}

/// A region with its plan and tasks, ready to run.
struct Prepared<'a>(&'a Region, Plan, Vec<Task>);

/// What all the runs of a probe share.
struct Shared<'a, P> {
    keeper: Keeper<'a>,
    /// When it is cancelled, each open run is closed as aborted.
    stop: &'a CancellationToken,
    progress: P,
}

impl ProbeJob {
    /// `claim` is the right to probe the agent, if the caller has it already.
    pub async fn run(
        &self,
        keeper: Keeper<'_>,
        claim: Option<File>,
        stop: &CancellationToken,
        progress: impl Fn(Progress<'_>),
    ) -> Result<ProbeReport> {
        self.battery.select(&self.regions)?;
        self.battery.check_finished()?;
        let judge = unless(stop, self.connect_judge()).await?;
        let target = unless(stop, Target::connect(&self.target)).await?;
        let report = async {
            let _claim = match (claim, keeper.notary()) {
                (None, Some(notary)) => Some(unless(stop, notary.claim(&target.id)).await?),
                (claim, _) => claim,
            };
            self.measure(&target, judge.as_ref(), Shared { keeper, stop, progress }).await
        };
        let report = report.await;
        target.close().await;
        report
    }

    /// Takes those of the regions whose longest runs fit in `left` calls, since a run that has been
    /// announced must be finished. The answer is what it reserves, or else the least that would do.
    pub(super) fn fit(&mut self, regions: &[String], left: usize) -> Result<Result<usize, usize>> {
        let (mut reserved, mut least) = (0, usize::MAX);
        for region in self.battery.select(regions)? {
            let longest = region.rule(self.rule)?.0.max_tasks;
            least = least.min(longest);
            if reserved + longest <= left {
                reserved += longest;
                self.regions.push(region.id.clone());
            }
        }
        self.limits.retries = (left - reserved).min(reserved / 2);
        Ok(if reserved == 0 { Err(least) } else { Ok(reserved + self.limits.retries) })
    }

    async fn connect_judge(&self) -> Result<Option<Judge>> {
        let Some(brief) = &self.battery.judge else { return Ok(None) };
        let endpoint = self.judge.as_ref().ok_or_else(|| {
            let cause = format!(
                "the battery is graded by the model `{}`, and no address serves it",
                brief.model
            );
            Problem::new(cause, "add --judge URL, or set `url` under [prober.judge]")
        })?;
        Judge::connect(endpoint, brief).await.map(Some)
    }

    async fn measure(
        &self,
        target: &Target,
        judge: Option<&Judge>,
        shared: Shared<'_, impl Fn(Progress<'_>)>,
    ) -> Result<ProbeReport> {
        let (keeper, notary, digest) =
            (shared.keeper, shared.keeper.notary(), self.battery.digest());
        let (battery, was_widened) = match notary {
            Some(notary) => {
                (notary.battery_ref(&target.id, digest)?, self.must_widen(notary, target, digest)?)
            }
            None => (BatteryRef { digest, version: 1 }, false),
        };
        let regions = self.battery.select(if was_widened { &[] } else { &self.regions })?;
        let prepare = |region| self.prepare(region, target, battery, notary);
        let prepared = regions.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let claims = target.claims();
        if notary.is_some() {
            let store = keeper.store();
            store.note_probe((&target.id, &claims), (digest, || self.battery.outline()))?;
            // A client cannot decide what this prober's site shows.
            if self.client.is_none() {
                let public = self.battery.is_public.then(|| self.battery.canonical());
                store.mark_battery(digest, public.as_deref())?;
            }
        }

        let runner = Runner::new(target, judge, self.limits, prepared.len());
        // Every task may take its full deadline, so nothing that the agent does makes a run late.
        let allowed = runner.longest(prepared.iter().map(|region| region.2.len()).sum()) + SLACK;
        let run_at = keeper.open(
            prepared.iter().map(|region| region.1.clone()).collect(),
            (self.origin, &self.client),
            allowed,
        )?;
        let (mut runs, mut halted) = (Vec::new(), None);
        for outcome in
            join_all(prepared.iter().map(|region| shared.run(&runner, region, run_at))).await
        {
            match outcome {
                Ok(run) => runs.push(run),
                Err(problem) => halted = halted.or(Some(problem)),
            }
        }
        let halted = halted.or(runner.halted());
        let Some(newest) = runs.last().map(|run| &run.statement) else {
            return Err(halted.expect("a battery has a region, and it has not ended well"));
        };
        let all = Vec::from_iter(self.battery.regions.iter().map(|region| region.id.as_str()));
        let SignedSurface { surface, digests: signed } = match notary {
            Some(notary) => notary.sign_surface(&all, newest)?,
            None => {
                let results = Vec::from_iter(runs.iter().map(|run| run.statement.clone()));
                let surface = surface_of(newest, &results, UncoveredPolicy::default());
                SignedSurface { surface, digests: Vec::new() }
            }
        };
        Ok(ProbeReport {
            battery_digest: digest,
            runs,
            surface,
            signed,
            claims,
            was_widened,
            halted,
        })
    }

    /// A changed battery forces a full baseline (N-17). The node's own probes come to every region
    /// anyway, as its cap on calls allows.
    fn must_widen(&self, notary: &Notary, target: &Target, digest: Digest) -> Result<bool> {
        let is_partial = self.battery.select(&self.regions)?.len() < self.battery.regions.len();
        Ok(is_partial
            && self.origin == Origin::Operator
            && notary
                .latest_surface(&target.id)?
                .is_some_and(|(_, last)| last.battery_digest != digest))
    }

    fn prepare<'a>(
        &self,
        region: &'a Region,
        target: &Target,
        battery: BatteryRef,
        notary: Option<&Notary>,
    ) -> Result<Prepared<'a>> {
        let ((rule, classes), seed) = (region.rule(self.rule)?, Seed(random()));
        let tasks = region.draw(rule.name, &seed, rule.max_tasks)?;
        let mut plan = Plan {
            run_id: new_uuid(),
            seed,
            agent: target.subject(region, &tasks)?,
            battery,
            region_id: region.id.clone(),
            classes,
            rule,
            cadence_hours: notary.map_or(DEFAULT_CADENCE_HOURS, |notary| notary.cadence_hours),
            previous: None,
            incumbent: false,
        };
        notary.map_or(Ok(()), |notary| notary.link(&mut plan))?;
        Ok(Prepared(region, plan, tasks))
    }
}

impl<P: Fn(Progress<'_>)> Shared<'_, P> {
    async fn run(
        &self,
        runner: &Runner<'_>,
        Prepared(region, plan, tasks): &Prepared<'_>,
        run_at: WholeSecond,
    ) -> Result<Measured> {
        let mut transcript = Transcript::new(self.keeper, plan);
        (self.progress)(Progress { plan, counts: Counts::default() });
        let running = runner.run(region, plan, tasks, |answer, counts| {
            (self.progress)(Progress { plan, counts });
            transcript.add(answer)
        });
        unless(self.stop, running)
            .await
            .and_then(|run| transcript.conclude(run_at, run))
            .inspect_err(|_| {
                // If this fails too, the next probe closes the run.
                let reason = "the prober was stopped, could not save, or lost its judge";
                let _ = transcript.keep().and_then(|()| self.keeper.abort(plan, reason));
            })
    }
}

async fn unless<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    let remedy = "run it again; an interrupted run counts for nothing";
    stop.run_until_cancelled(work)
        .await
        .unwrap_or_else(|| Err(Problem::new("the probe was interrupted", remedy)))
}
