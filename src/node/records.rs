//! The prober's runs and attestations, as the console shows them.

use std::collections::BTreeMap;

use super::probes::Probes;
use super::scene::Records;
use super::{Anchors, Keyring, Publisher};
use crate::api::{
    AttestationRow, Page, Place, RunDetail, RunRow, SceneQuery, Standing, TaskLine, View, page,
};
use crate::attest::{
    Audit, Bundle, Checkpoint, Document, Policy, Review, Statement, TaskOutcome, TrustedKeys,
};
use crate::network::AgentId;
use crate::prober::{Answer, Comparison, RunRecord, Side};
use crate::store::Store;
use crate::support::{Problem, Result, clock, printable};

const MAX_RUNS: u32 = 200;
const MAX_TASKS: usize = 300;
const MAX_AGENTS: usize = 500;

impl Probes {
    /// Empty if the place shows nothing of the prober's.
    pub(super) fn records(&self, query: &SceneQuery) -> Records {
        let read = || {
            Ok(match &query.place {
                Place::View(View::Probes) => (page(&self.runs()?, query).0, None),
                Place::View(View::Attestations) => (page(&self.attestations()?, query).0, None),
                Place::Run(id) => {
                    let mut run = self.run(id)?;
                    (page(&std::mem::take(&mut run.tasks), query).0, Some(run))
                }
                _ => Default::default(),
            })
        };
        let failed = |problem| (Page { problem: Some(problem), ..Page::default() }, None);
        let (page, run) = read().unwrap_or_else(failed);
        Records { page, run }
    }

    /// Newest first.
    pub(super) fn runs(&self) -> Result<Vec<RunRow>> {
        let store = self.shared.home.store()?;
        store.runs(None, MAX_RUNS)?.into_iter().map(|run| self.row(&store, run)).collect()
    }

    fn row(&self, store: &Store, run: RunRecord) -> Result<RunRow> {
        let RunRecord { plan, origin, client, started_at, summary, .. } = run;
        let counts = summary.map(|own| own.counts).or(self.counts(&plan.run_id));
        let decision =
            summary.filter(|own| own.verdict.is_some()).and_then(|own| plan.decide(own.counts));
        let before = store.run_before(&plan)?.and_then(|before| before.summary);
        Ok(RunRow {
            is_new_battery: before.is_none() && store.ran_other_battery(&plan)?,
            before: before.map(|own| own.counts),
            run_id: plan.run_id,
            agent_id: plan.agent.id,
            region_id: plan.region_id,
            battery_digest: plan.battery.digest,
            by: client.unwrap_or(origin.to_string()),
            started_at,
            is_open: summary.is_none(),
            verdict: summary.and_then(|own| own.verdict),
            confidence: decision.map(|own| own.confidence),
            counts,
            max_tasks: plan.rule.max_tasks,
        })
    }

    /// Its tasks beside those of the run before it, regressions first.
    pub(super) fn run(&self, id: &str) -> Result<RunDetail> {
        let store = self.shared.home.store()?;
        let unknown = || {
            Problem::new("this prober has no such run", "`nerve runs list` shows those that it has")
        };
        let run = store
            .runs_named(id)?
            .into_iter()
            .find(|run| run.plan.run_id == id)
            .ok_or_else(unknown)?;
        let (answers, earlier) = (store.answers(id)?, store.run_before(&run.plan)?);
        let answers_before = earlier
            .as_ref()
            .map(|own| store.answers(&own.plan.run_id))
            .transpose()?
            .unwrap_or_default();
        let comparison =
            earlier.and_then(|own| own.summary).zip(run.summary).map(|(before, summary)| {
                Comparison::new(
                    Side { summary: before, answers: &answers_before },
                    Side { summary, answers: &answers },
                )
            });
        let worse = comparison.iter().flat_map(|own| &own.worse);
        let was = BTreeMap::from_iter(worse.map(|[then, now]| (&now.task_id, &then.text)));
        let mut counted = Vec::from_iter(
            answers
                .iter()
                .zip(1..)
                .filter_map(|(answer, number)| Some((answer, answer.outcome?, number))),
        );
        counted.sort_by_key(|(answer, outcome, _)| {
            (
                !was.contains_key(&answer.task_id),
                *outcome == TaskOutcome::Passed,
                *outcome != TaskOutcome::Failed,
            )
        });
        let line = |(answer, outcome, number): (&Answer, TaskOutcome, usize)| TaskLine {
            number,
            task_id: answer.task_id.clone(),
            outcome,
            prompt: printable(&answer.prompt),
            expected: printable(&answer.expected),
            reply: printable(&answer.text),
            reply_before: was.get(&answer.task_id).map(|text| printable(text)),
        };
        let tasks = counted.into_iter().take(MAX_TASKS).map(line).collect();
        Ok(RunDetail {
            run: self.row(&store, run)?,
            regression: comparison.and_then(|own| own.regression),
            tasks,
        })
    }

    /// Each agent's surface, each imported result in it, and what the agent says of itself.
    pub(super) fn attestations(&self) -> Result<Vec<AttestationRow>> {
        let Some((store, checkpoint, keys)) = self.open_log()? else { return Ok(Vec::new()) };
        let mut rows = Vec::new();
        for (agent, current) in store.current(&checkpoint, None)?.into_iter().take(MAX_AGENTS) {
            let documents = store.documents(&checkpoint, &current.digests())?;
            for (document, statement) in documents
                .iter()
                .rev()
                .filter_map(|own| Some((own, own.statement.read::<Statement>().ok()?)))
            {
                let region_id = statement.topic().and_then(|(_, region)| region).map(String::from);
                if region_id.is_some() && statement.prober() == checkpoint.prober {
                    continue;
                }
                let all =
                    if region_id.is_some() { std::slice::from_ref(document) } else { &documents };
                let review = self.judge(&agent, authenticated(&agent, all, &keys));
                rows.push(AttestationRow {
                    agent_id: agent.clone(),
                    region_id,
                    signer: Some(statement.prober().into()),
                    issued_at: Some(statement.issued_at()),
                    standing: Standing::of(&review),
                    review: Some(review),
                });
            }
            if !store.claims(&agent)?.is_empty() {
                rows.push(AttestationRow::self_reported(agent));
            }
        }
        Ok(rows)
    }

    /// All nine checks of an agent's current documents, with the audit of this prober's whole log.
    pub(super) fn verify(&self, agent: &AgentId) -> Result<Review> {
        let (store, checkpoint, keys) = self.open_log()?.ok_or_else(Publisher::nothing_signed)?;
        let current = store.current(&checkpoint, Some(agent))?.remove(agent).unwrap_or_default();
        let mut bundle =
            authenticated(agent, &store.documents(&checkpoint, &current.digests())?, &keys);
        let (mut audit, mut fed) =
            (Audit::new(checkpoint.prober.clone(), Some(checkpoint.clone())), Ok(()));
        store.leaves(&checkpoint, &mut |leaf| {
            fed = fed.clone().and_then(|()| audit.feed(leaf)).and_then(|()| audit.feed(b"\n"));
        })?;
        bundle.add_log("the log".into(), fed.and_then(|()| audit.finish(&keys)));
        Ok(self.judge(agent, bundle))
    }

    fn judge(&self, agent: &AgentId, bundle: Bundle) -> Review {
        let config = self.shared.config();
        let declared = config.settings.agents.get(agent).and_then(|own| own.battery.as_ref());
        let policy = Policy {
            agent: Some(agent.clone()),
            battery: declared.map(|own| own.digest),
            ..Policy::default()
        };
        Review::new(&[bundle], &policy, &mut BTreeMap::new(), clock::now())
    }

    /// The checkpoint stays in this process, so it is not recorded as published.
    fn open_log(&self) -> Result<Option<(Store, Checkpoint, TrustedKeys)>> {
        let keyring = Keyring::new(&self.shared.home, &self.shared.config().prober);
        let Some(identity) = keyring.existing()? else { return Ok(None) };
        let (store, keys) = (
            self.shared.home.store()?,
            Anchors(self.shared.config().keys.clone()).load_with(&keyring)?,
        );
        let checkpoint = identity.checkpoint(store.head(identity.prober())?);
        Ok(Some((store, checkpoint, keys)))
    }
}

fn authenticated(agent: &AgentId, documents: &[Document], keys: &TrustedKeys) -> Bundle {
    let mut bundle = Bundle { name: agent.to_string(), ..Bundle::default() };
    documents
        .iter()
        .for_each(|document| bundle.add_document(agent.to_string(), document.authenticate(keys)));
    bundle
}
