//! One observer's state for one agent, kept apart by where the traffic came from. Ingested traffic
//! is anybody's word, so it must not shape the baseline or the vote on gateway traffic.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use super::Method;
use super::dossier::Dossier;
use super::sketch::Sketch;
use crate::network::{Baseline, Case, RoundReport, Scan, Timestamp};

/// Postcard stores no field names. A change to this type, or to any inside it, needs a new envelope
/// version and a frozen copy of the old layout in `migration`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct AgentDetector {
    relayed: Dossier,
    ingested: Option<Box<Dossier>>,
    has_relayed_traffic: bool,
    /// Whether `relayed` was migrated from a layout that did not tell the sources apart.
    is_migrated: bool,
}

/// Why stored bytes are not a baseline.
pub type Unreadable = postcard::DeserializerError<postcard::UnexpectedEnd, Infallible>;

impl AgentDetector {
    pub(super) fn from_migrated(dossier: Dossier) -> Self {
        Self { relayed: dossier, is_migrated: true, ..Self::default() }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("a baseline is plain data")
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        postcard::from_bytes(bytes)
    }

    /// The state that `sketch` belongs to.
    pub(super) fn select_source(&mut self, sketch: &Sketch) -> &mut Dossier {
        if !sketch.is_ingested {
            self.has_relayed_traffic = true;
            return &mut self.relayed;
        }
        self.ingested.get_or_insert_with(|| match (self.is_migrated, self.has_relayed_traffic) {
            (false, _) => Box::default(),
            (true, true) => self.relayed.handed_over().into(),
            (true, false) => {
                let copy = self.relayed.clone();
                self.relayed.drop_evidence();
                copy.into()
            }
        })
    }

    /// Each with whether it is the ingested one. The one that votes comes first.
    fn list_sources(&self) -> impl Iterator<Item = (&Dossier, bool)> {
        let mut sources =
            [Some((&self.relayed, false)), self.ingested.as_deref().map(|dossier| (dossier, true))];
        if !self.has_relayed_traffic {
            sources.reverse();
        }
        sources.into_iter().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Dossier> {
        [&mut self.relayed].into_iter().chain(self.ingested.as_deref_mut())
    }

    pub(super) fn get_baseline(&self) -> Baseline {
        let mut baselines = self.list_sources().map(|(dossier, _)| dossier.baseline());
        baselines
            .find(|baseline| *baseline != Baseline::NeverCalled)
            .unwrap_or(Baseline::NeverCalled)
    }

    pub(super) fn get_drift(&self) -> f64 {
        self.list_sources().map(|(dossier, _)| dossier.drift()).fold(0.0, f64::max)
    }

    pub(super) fn list_cases(&self, method: Method) -> Vec<Case> {
        let cases = self.list_sources().flat_map(|(dossier, ingested)| {
            dossier.cases(method).into_iter().map(move |case| Case { ingested, ..case })
        });
        cases.collect()
    }

    /// The latest of nerve's own rounds, or else of those that were reported.
    pub(super) fn get_round_report(&self, includes_digests: bool) -> Option<RoundReport> {
        self.list_sources().find_map(|(dossier, ingested)| {
            let mut report = dossier.get_round_report(includes_digests)?;
            report.round.ingested = ingested;
            Some(report)
        })
    }

    pub(super) fn has_unscanned(&self) -> bool {
        self.list_sources().any(|(dossier, _)| dossier.has_unscanned())
    }

    pub(super) fn has_overdue_round(&self, now: Timestamp, method: Method) -> bool {
        self.list_sources().any(|(dossier, _)| dossier.has_overdue_round(now, method))
    }

    /// Ends a cycle. An agent with gateway traffic is voted on by that traffic alone.
    pub(super) fn scan(&mut self, now: Timestamp, method: Method) -> (Scan, Vec<Case>) {
        let (mut scan, mut cases) = self.relayed.scan(now, method);
        if let Some(ingested) = &mut self.ingested {
            let (ingested_scan, ingested_cases) = ingested.scan(now, method);
            cases.extend(ingested_cases.into_iter().map(|case| Case { ingested: true, ..case }));
            if !self.has_relayed_traffic {
                scan = ingested_scan;
            }
        }
        (scan, cases)
    }

    /// The baselines alone, for another observer to judge by.
    pub(super) fn copy_baselines(&self) -> Self {
        let ingested = self.ingested.as_ref().map(|dossier| dossier.handed_over().into());
        Self { relayed: self.relayed.handed_over(), ingested, ..*self }
    }
}
