//! What a reader asks of results that are genuine. One may well use an easy battery.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counts, Rejection, ResultStatement, SurfaceStatement, Verdict};
use crate::network::{AgentId, Digest, Share, Timestamp, WholeSecond};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub agent: Option<AgentId>,
    pub endpoint: Option<String>,
    pub battery: Option<Digest>,
    /// Regions that must be covered, or `all`.
    pub require: Vec<String>,
    pub min_threshold: Option<Share>,
    pub max_margin: Option<Share>,
    /// How many probers must find each required region covered. With none named, all are required.
    pub min_probers: Option<usize>,
}

/// What one prober says of one region of one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    pub agent_id: AgentId,
    pub region_id: String,
    pub prober: String,
    /// Passed, and still fresh.
    pub covered: bool,
    pub stale: bool,
    pub passed: usize,
    pub tasks: usize,
    pub expires_at: WholeSecond,
    pub battery_digest: Digest,
    /// None when a surface came without the result behind it.
    #[serde(flatten)]
    pub terms: Option<Terms>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub verdict: Verdict,
    pub endpoint: String,
    pub threshold: Share,
    pub margin: Share,
    /// The digest of the result's statement.
    pub statement: Digest,
}

impl Reading {
    pub fn new(statement: &ResultStatement, digest: Digest, now: Timestamp) -> Self {
        let ResultStatement { plan, result, expires_at, .. } = statement;
        let (counts @ Counts { passed, .. }, stale) = (statement.counts(), now > expires_at.time());
        Self {
            agent_id: plan.agent.id.clone(),
            region_id: plan.region_id.clone(),
            prober: statement.prober.clone(),
            covered: result.covered && !stale,
            stale,
            passed,
            tasks: counts.tasks(),
            expires_at: *expires_at,
            battery_digest: plan.battery.digest,
            terms: Some(Terms {
                verdict: statement.verdict,
                endpoint: plan.agent.endpoint.clone(),
                threshold: plan.rule.threshold,
                margin: plan.rule.margin,
                statement: digest,
            }),
        }
    }

    /// What a surface says of one of its regions, with nothing to back it.
    pub(super) fn on_its_word(signed: &SurfaceStatement, region: &str, now: Timestamp) -> Self {
        let (surface, result) = (&signed.surface, &signed.surface.regions[region]);
        Self {
            agent_id: surface.agent_id.clone(),
            region_id: region.into(),
            prober: signed.prober.clone(),
            covered: surface.covers(region, now),
            stale: now > surface.stale_at(result),
            passed: result.passed(),
            tasks: result.task_results.len(),
            expires_at: surface.stale_at(result).into(),
            battery_digest: signed.battery_digest,
            terms: None,
        }
    }

    /// In a word or two.
    pub fn standing(&self) -> &'static str {
        match self.terms.as_ref().map(|terms| terms.verdict) {
            _ if self.covered => "covered",
            _ if self.stale => "stale",
            Some(Verdict::Unavailable) => "outage",
            _ => "not covered",
        }
    }
}

impl Policy {
    pub const ALL: &str = "all";

    /// What it asks for, in words.
    pub(super) fn demands(&self) -> Vec<String> {
        let covered =
            (!self.require.is_empty()).then(|| format!("{} covered", self.require.join(", ")));
        [
            self.agent.as_ref().map(|id| format!("agent {id}")),
            self.endpoint.as_ref().map(|url| format!("endpoint {url}")),
            self.battery.map(|digest| format!("battery {}", digest.short())),
            self.min_threshold.map(|least| format!("threshold {least} or more")),
            self.max_margin.map(|most| format!("margin {most} or less")),
            covered,
            self.min_probers.map(|least| format!("agreed by {least} or more probers")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub(super) fn check(&self, readings: &[Reading]) -> Result<(), Rejection> {
        if readings.is_empty() && !self.demands().is_empty() {
            return Err(Rejection::Unmet("it holds no result".into()));
        }
        readings.iter().try_for_each(|reading| self.check_terms(reading))?;
        let wants_all = self.require.iter().any(|region| region == Self::ALL)
            || (self.require.is_empty() && self.min_probers.is_some());
        let mut by_agent = BTreeMap::<_, BTreeMap<&str, Vec<&Reading>>>::new();
        for reading in readings {
            let named = self.require.iter().filter(|region| *region != Self::ALL);
            let required = || named.map(|region| (region.as_str(), Vec::new())).collect();
            let regions = by_agent.entry(&reading.agent_id).or_insert_with(required);
            if wants_all || regions.contains_key(&*reading.region_id) {
                regions.entry(&reading.region_id).or_default().push(reading);
            }
        }
        by_agent.iter().try_for_each(|(agent, regions)| {
            regions.iter().try_for_each(|(region, found)| self.check_covered(agent, region, found))
        })
    }

    fn check_terms(&self, reading: &Reading) -> Result<(), Rejection> {
        let Reading { region_id: region, battery_digest: found, .. } = reading;
        if let Some(wanted) = self.battery.filter(|wanted| wanted != found) {
            return Err(Rejection::OtherBattery { found: *found, wanted });
        }
        let needs_terms =
            || !Self { agent: None, battery: None, ..self.clone() }.demands().is_empty();
        let Some(Terms { endpoint, threshold, margin, .. }) = &reading.terms else {
            let cause = format!(
                "the result behind \"{region}\" is not at hand, and only that shows how it was measured"
            );
            return if needs_terms() { Err(Rejection::Unmet(cause)) } else { Ok(()) };
        };
        if let Some(wanted) = self.endpoint.as_ref().filter(|wanted| *wanted != endpoint) {
            return Err(Rejection::OtherEndpoint {
                found: endpoint.clone(),
                wanted: wanted.clone(),
            });
        }
        // A region that the reader has no use for may be as easy as it likes.
        let matters = self.require.is_empty()
            || self.require.iter().any(|own| own == region || own == Self::ALL);
        let low = self.min_threshold.filter(|least| threshold < least).map(|least| {
            format!("\"{region}\" was held to a threshold of {threshold}, below your {least}")
        });
        let wide = self.max_margin.filter(|most| margin > most).map(|most| {
            format!("\"{region}\" was tested with a margin of {margin}, above your {most}")
        });
        low.or(wide).filter(|_| matters).map_or(Ok(()), |cause| Err(Rejection::Unmet(cause)))
    }

    /// It counts probers, and only those that measured the same thing.
    fn check_covered(
        &self,
        agent: &AgentId,
        region: &str,
        found: &[&Reading],
    ) -> Result<(), Rejection> {
        let mut probers = BTreeMap::<_, BTreeSet<&str>>::new();
        for reading in found.iter().filter(|reading| reading.covered) {
            let measured =
                (reading.terms.as_ref().map(|terms| &terms.endpoint), reading.battery_digest);
            probers.entry(measured).or_default().insert(&reading.prober);
        }
        let (agreed, needed) =
            (probers.values().map(BTreeSet::len).max(), self.min_probers.unwrap_or(1));
        Err(Rejection::Unmet(match (agreed, found.first()) {
            (Some(agreed), _) if agreed >= needed => return Ok(()),
            (Some(agreed), _) => format!(
                "\"{region}\" of {agent} is covered for {agreed} of the {needed} probers that must agree on one endpoint and battery"
            ),
            (None, Some(reading)) if reading.stale => {
                format!("the result for \"{region}\" of {agent} expired at {}", reading.expires_at)
            }
            (None, Some(_)) => format!("{agent} does not cover \"{region}\""),
            (None, None) => format!("{agent} has no result for \"{region}\""),
        }))
    }
}
