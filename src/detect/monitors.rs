//! What is followed of one kind of work's replies beside the sequential test, and what that adds to
//! the test's cases.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::repeats::RepeatTracker;
use super::sketch::Sample;
use super::stratum::Stratum;
use super::structure::{StructureDetector, StructureFinding};
use crate::network::{Case, Evidence, Jump, Signal, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ReplyMonitors {
    pub(super) structure: StructureDetector,
    pub(super) repeats: RepeatTracker,
}

impl ReplyMonitors {
    pub(super) fn learn(&mut self, baseline: &[Arc<Sample>]) {
        for sample in baseline {
            sample.get_shape().inspect(|shape| self.structure.learn(shape));
            self.repeats.observe(Timestamp::default(), sample, true);
        }
        self.repeats.end_baseline();
    }

    /// Returns whether a case was opened or confirmed.
    pub(super) fn observe(&mut self, at: Timestamp, sample: &Sample) -> bool {
        self.repeats.observe(at, sample, false) | self.structure.observe(at, sample)
    }

    pub(super) fn has_case(&self) -> bool {
        self.structure.has_case() || self.repeats.has_recent_jump()
    }

    /// The cases of `stratum` and of the monitors, each with whether the latest replies still show it.
    pub(super) fn list_cases(&self, stratum: &Stratum) -> Vec<(Case, bool)> {
        let Self { structure, repeats } = self;
        let mut cases = stratum.cases();
        let is_statistical =
            |case: &Case| matches!(case.signal, Signal::Numbers | Signal::Length | Signal::Wording);
        for (case, _) in cases.iter_mut().filter(|(case, _)| is_statistical(case)) {
            let onset = case.evidence.since;
            let is_constant_moved =
                case.evidence.unit == Evidence::RELATIVE_UNIT && repeats.has_moved_constants(onset);
            case.volatile = repeats.is_volatile(case.signal, onset);
            case.material |= is_constant_moved;
            case.provisional =
                !is_constant_moved && !case.is_confirmed() && stratum.has_unsteady_requests();
            if case.excuse.is_none() && repeats.has_unchanged_replies(onset) {
                case.excuse = Some("requests that it has had before get the same replies".into());
            }
        }
        cases.extend(repeats.get_jump_case().map(|case| (case, false)));
        if let Some(StructureFinding { mut case, is_live, suspect_requests }) =
            structure.get_finding()
        {
            let is_known = |request: &u32| repeats.has_seen(*request, case.evidence.since);
            if suspect_requests.is_some_and(|requests| !requests.iter().any(is_known)) {
                case.excuse = stratum.find_excuse(case.signal);
            }
            cases.push((case, is_live));
        }
        cases
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        self.structure.follow_clock(jump);
        self.repeats.follow_clock(jump);
    }

    pub(super) fn drop_evidence(&mut self) {
        self.structure.drop_evidence();
        self.repeats.drop_evidence();
    }
}
