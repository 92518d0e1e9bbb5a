//! All nine checks over whatever a reader was given, and what that shows to be covered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AuditedLog, Authentic, Policy, Reading, Rejection, Sightings, Step, SurfaceStatement};
use crate::network::{Digest, Timestamp, counted};

/// What came from one file, folder or site. Each part has the name of its place.
#[derive(Debug, Default)]
pub struct Bundle {
    pub name: String,
    pub documents: Vec<(String, Authentic)>,
    pub logs: Vec<(String, AuditedLog)>,
    /// What could not be authenticated or audited.
    pub rejected: Vec<(String, Rejection)>,
    /// One file may be a surface that came without its results. A folder or site must have them.
    pub is_one_file: bool,
}

impl Bundle {
    pub fn add_document(&mut self, name: String, outcome: Result<Authentic, Rejection>) {
        match outcome {
            Ok(document) => self.documents.push((name, document)),
            Err(rejection) => self.rejected.push((name, rejection)),
        }
    }

    pub fn add_log(&mut self, name: String, outcome: Result<AuditedLog, Rejection>) {
        match outcome {
            Ok(log) => self.logs.push((name, log)),
            Err(rejection) => self.rejected.push((name, rejection)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub valid: bool,
    /// The first check that failed.
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
    /// Empty unless the documents can be believed.
    pub regions: Vec<Reading>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub place: String,
    pub step: Step,
    /// Whether trusting another key might put it right.
    pub is_signer_unknown: bool,
    pub reason: String,
    pub remedy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub step: Step,
    pub outcome: Outcome,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

type Named<'a> = &'a (String, Authentic);
type Fault<'a> = (&'a str, Rejection);
type Checked<'a> = Result<(Outcome, String), Fault<'a>>;

impl Review {
    /// `memory` has what was seen of each prober before, and gets what is seen now.
    pub fn new(
        bundles: &[Bundle],
        policy: &Policy,
        memory: &mut BTreeMap<String, Sightings>,
        now: Timestamp,
    ) -> Self {
        let evidence = Evidence::new(bundles, policy, now);
        let regions = evidence.readings();
        let mut outcomes =
            BTreeMap::from_iter(evidence.own_checks().map(|(step, said)| (step, passed(said))));
        let rejected = bundles.iter().flat_map(|bundle| &bundle.rejected);
        let earliest = rejected.min_by_key(|(_, rejection)| rejection.step());
        match earliest {
            Some((place, rejection)) => {
                outcomes.retain(|step, _| *step < rejection.step() && !evidence.all.is_empty());
                outcomes.insert(rejection.step(), Err((place, rejection.clone())));
            }
            None => outcomes.extend([
                (Step::Freshness, evidence.freshness()),
                (Step::Policy, evidence.policy(&regions)),
                (Step::Sources, evidence.sources()),
                (Step::Audit, evidence.audit(memory)),
            ]),
        }
        // That a policy is unmet matters less than that the evidence is false.
        let faults = outcomes.values().filter_map(|outcome| outcome.as_ref().err());
        let fault = faults.min_by_key(|(_, rejection)| rejection.step() == Step::Policy);
        let is_believed = fault.is_none_or(|(_, rejection)| rejection.step() == Step::Policy);
        let refusal = fault.map(|(place, rejection)| Refusal {
            place: (*place).into(),
            step: rejection.step(),
            is_signer_unknown: matches!(rejection, Rejection::UnknownSigner(..)),
            reason: rejection.to_string(),
            remedy: rejection.remedy().into(),
        });
        let check = |step| {
            let (outcome, detail) = match outcomes.remove(&step) {
                Some(Ok(said)) => said,
                Some(Err((_, rejection))) => (Outcome::Failed, rejection.to_string()),
                None => (Outcome::Skipped, "not reached".into()),
            };
            Check { step, outcome, detail }
        };
        Self {
            valid: refusal.is_none(),
            refusal,
            regions: if is_believed { regions } else { Vec::new() },
            checks: Step::ALL.map(check).into(),
        }
    }
}

fn passed<'a>(detail: impl ToString) -> Checked<'a> {
    Ok((Outcome::Passed, detail.to_string()))
}

fn skipped<'a>(detail: impl ToString) -> Checked<'a> {
    Ok((Outcome::Skipped, detail.to_string()))
}

struct Evidence<'a> {
    bundles: &'a [Bundle],
    policy: &'a Policy,
    now: Timestamp,
    all: HashMap<Digest, Named<'a>>,
    /// The newest on each topic from each prober, for the agent in question. The rest is history.
    current: Vec<Named<'a>>,
}

impl<'a> Evidence<'a> {
    fn new(bundles: &'a [Bundle], policy: &'a Policy, now: Timestamp) -> Self {
        let documents = || bundles.iter().flat_map(|bundle| &bundle.documents);
        let mut newest = BTreeMap::<_, Named<'a>>::new();
        for named @ (_, document) in documents().filter(|(_, own)| concerns(policy, own)) {
            let Some(topic) = document.statement().topic() else { continue };
            let known = newest.entry((topic, document.statement().prober())).or_insert(named);
            *known = std::cmp::max_by_key(*known, named, |(_, own)| own.index());
        }
        let all = documents().map(|named| (named.1.digest(), named)).collect();
        Self { bundles, policy, now, all, current: newest.into_values().collect() }
    }

    fn surfaces(&self) -> impl Iterator<Item = (&'a str, &'a SurfaceStatement)> {
        self.current
            .iter()
            .filter_map(|(name, document)| Some((name.as_str(), document.surface()?)))
    }

    fn readings(&self) -> Vec<Reading> {
        let results = self.current.iter().filter_map(|(_, document)| {
            Some(Reading::new(document.result()?, document.digest(), self.now))
        });
        let key = |own: &Reading| (own.agent_id.clone(), own.region_id.clone(), own.prober.clone());
        let mut readings = BTreeMap::from_iter(results.map(|reading| (key(&reading), reading)));
        for (_, signed) in self.surfaces() {
            let unbacked =
                signed.sources.iter().filter(|(_, digest)| !self.all.contains_key(digest));
            for reading in
                unbacked.map(|(region, _)| Reading::on_its_word(signed, region, self.now))
            {
                readings.entry(key(&reading)).or_insert(reading);
            }
        }
        readings.into_values().collect()
    }

    /// What each document has passed by itself.
    fn own_checks(&self) -> impl Iterator<Item = (Step, String)> {
        let documents = || self.all.values().map(|(_, document)| document);
        let probers = BTreeSet::from_iter(documents().map(|own| own.statement().prober()));
        let results = documents().filter(|own| own.result().is_some()).count();
        [
            (Step::Format, format!("{} well formed", counted(self.all.len(), "document"))),
            (Step::Signature, format!("by trusted keys of {}", Vec::from_iter(probers).join(", "))),
            (Step::Plan, "each statement agrees with itself and its plan".into()),
            (
                Step::Verdict,
                format!("replaying the stopping rule confirms {}", counted(results, "result")),
            ),
            (
                Step::Inclusion,
                "each is in its prober's log, and each run was announced first".into(),
            ),
        ]
        .into_iter()
    }

    /// Each region goes stale by itself, and that only uncovers it. But a source with nothing
    /// fresh in it is rejected.
    fn freshness(&self) -> Checked<'a> {
        for bundle in self.bundles {
            let documents = bundle.documents.iter().filter(|(_, own)| concerns(self.policy, own));
            let (mut expired, mut has_fresh) = (None, false);
            for (name, document) in documents {
                match document.check_fresh(self.now) {
                    Ok(()) => has_fresh = true,
                    Err(Rejection::Expired(at)) => expired = expired.max(Some((at, name))),
                    Err(other) => return Err((name, other)),
                }
            }
            if let Some((at, name)) = expired.filter(|_| !has_fresh) {
                return Err((name, Rejection::Expired(at)));
            }
        }
        let ends = self.current.iter().filter_map(|(_, own)| own.statement().expires_at());
        let (fresh, stale): (Vec<_>, Vec<_>) = ends.partition(|end| self.now <= end.time());
        match (fresh.iter().min(), stale.len()) {
            (None, _) => passed("nothing in it expires"),
            (Some(end), 0) => passed(format!("fresh until {end}")),
            (Some(end), stale) => {
                passed(format!("{stale} expired and cover nothing; the rest are fresh until {end}"))
            }
        }
    }

    fn policy(&self, readings: &[Reading]) -> Checked<'a> {
        for Bundle { name, documents, .. } in self.bundles {
            if let Some(wanted) = self.policy.agent.clone()
                && !documents.iter().any(|(_, own)| concerns(self.policy, own))
            {
                let found = documents.iter().find_map(|(_, own)| own.statement().topic());
                return Err((
                    name,
                    match found {
                        Some((found, _)) => Rejection::OtherAgent { found: found.clone(), wanted },
                        None => Rejection::NothingAbout(wanted),
                    },
                ));
            }
        }
        let place = if let [only] = self.bundles { &only.name } else { "" };
        self.policy.check(readings).map_err(|rejection| (place, rejection))?;
        match self.policy.demands() {
            none if none.is_empty() => {
                skipped("none was given; see --agent, --battery and --require")
            }
            demands => passed(demands.join("; ")),
        }
    }

    fn sources(&self) -> Checked<'a> {
        let lone = self.bundles.iter().filter(|bundle| bundle.is_one_file);
        let lone =
            BTreeSet::from_iter(lone.flat_map(|own| &own.documents).map(|(name, _)| name.as_str()));
        let (mut checked, mut absent) = (0, 0);
        for (name, signed) in self.surfaces() {
            for (region, digest) in &signed.sources {
                let fault = match self.all.get(digest) {
                    None if lone.contains(name) => {
                        absent += 1;
                        continue;
                    }
                    None => Some("is missing"),
                    Some((_, source)) => source_fault(signed, region, source),
                };
                if let Some(fault) = fault {
                    return Err((name, Rejection::Source { region: region.clone(), fault }));
                }
                checked += 1;
            }
        }
        match (checked, absent) {
            (0, 0) => skipped("there is no surface"),
            (_, 0) => passed(format!(
                "{} match the signed results behind them",
                counted(checked, "region")
            )),
            _ => {
                skipped(format!("the results behind {} are not at hand", counted(absent, "region")))
            }
        }
    }

    fn audit(&self, memory: &mut BTreeMap<String, Sightings>) -> Checked<'a> {
        let logs = Vec::from_iter(self.bundles.iter().flat_map(|bundle| &bundle.logs));
        let mut said = Vec::new();
        for (name, log) in &logs {
            let own =
                |(_, document): &&(String, Authentic)| document.statement().prober() == log.prober;
            let at = |name: &'a String| move |rejection| (name.as_str(), rejection);
            memory.entry(log.prober.clone()).or_default().witness_log(log).map_err(at(name))?;
            for (name, document) in
                self.bundles.iter().flat_map(|bundle| &bundle.documents).filter(own)
            {
                log.check_extends(document.checkpoint()).map_err(at(name))?;
            }
            log.check_none_overdue(self.now).map_err(at(name))?;
            for (name, document) in self.current.iter().copied().filter(own) {
                log.check_newest(document).map_err(at(name))?;
            }
            let (size, open) = (log.size(), log.open_runs());
            said.push(format!(
                "{size} entries of {}, with {} aborted and {open} under way",
                log.prober,
                counted(log.aborts, "run")
            ));
        }
        let mut unaudited = BTreeSet::new();
        for (name, document) in self.bundles.iter().flat_map(|bundle| &bundle.documents) {
            let prober = document.statement().prober();
            if logs.iter().all(|(_, log)| log.prober != prober || log.checkpoint.is_none()) {
                let seen = memory.entry(prober.into()).or_default();
                seen.witness(document.checkpoint())
                    .map_err(|rejection| (name.as_str(), rejection))?;
            }
            unaudited.extend(logs.iter().all(|(_, log)| log.prober != prober).then_some(prober));
        }
        let missing = Vec::from_iter(unaudited).join(", ");
        if missing.is_empty() {
            return passed(format!("nothing newer or overdue in {}", said.join("; ")));
        }
        said.push(format!("the log of {missing} is not at hand, so a newer result may exist"));
        skipped(said.join("; "))
    }
}

fn concerns(policy: &Policy, document: &Authentic) -> bool {
    let about = document.statement().topic().map(|(agent, _)| agent);
    policy.agent.is_none() || policy.agent.as_ref() == about
}

fn source_fault(
    signed: &SurfaceStatement,
    region: &str,
    source: &Authentic,
) -> Option<&'static str> {
    let Some(source) = source.result() else { return Some("is not a result") };
    if source.plan.battery.digest != signed.battery_digest {
        Some("is of another battery")
    } else if source.plan.cadence_hours != signed.surface.refresh_cadence_hours {
        Some("has another cadence")
    } else {
        (source.result != signed.surface.regions[region]).then_some("says something else")
    }
}
