//! Everything that one observer knows of one agent from one source of traffic, and its vote.

use serde::{Deserialize, Serialize};

use super::Method;
use super::callees::Callees;
use super::canary::{CanaryMonitor, LiveContrast, LiveStructure, RoundContext};
use super::feature::compress;
use super::model::Role;
use super::pace::Pace;
use super::paper::PaperWatch;
use super::sketch::{Sample, Sketch};
use super::watch::{Finding, Watch};
use crate::network::{
    Baseline, Behavior, Case, Detector, Digest, Jump, RoundReport, Scan, Timestamp, Vote,
    fingerprint,
};

/// An observer that was handed a baseline calls nobody healthy until it has seen this many
/// exchanges for itself.
const PROBATION: u64 = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Dossier {
    pub(super) replies: Option<Box<(Watch, Pace)>>,
    pub(super) requests: Option<Box<(Watch, Pace, Callees)>>,
    pub(super) paper: Option<Box<PaperWatch>>,
    /// Sums over the baseline's replies, and their count. The means are the embedding behind the
    /// fingerprint.
    pub(super) moments: ([f64; 5], u32),
    pub(super) fingerprint: Option<Digest>,
    /// Exchanges since the last scan.
    pub(super) unscanned: u64,
    pub(super) probation: u64,
    pub(super) canaries: Option<Box<CanaryMonitor>>,
    /// Present if the agent has work that takes the paired test.
    pub(super) contrast: Option<Box<LiveContrast>>,
}

impl Dossier {
    /// Passes the canary monitor, with what live traffic has shown, to `update`.
    pub(super) fn update_canaries(
        &mut self,
        get_behavior: &dyn Fn(Option<&str>) -> Behavior,
        update: impl FnOnce(&mut CanaryMonitor, &RoundContext<'_>) -> bool,
    ) -> bool {
        let watch = self.replies.as_ref().map(|replies| &replies.0);
        let context = RoundContext {
            get_behavior,
            structure: watch.map_or(LiveStructure(Vec::new()), Watch::get_live_structure),
            contrast: self.contrast.as_deref(),
            has_live_case: watch.is_some_and(Watch::has_content_case),
        };
        update(self.canaries.get_or_insert_default(), &context)
    }

    /// For a live reply of work that takes the paired test.
    pub(super) fn update_contrast(&mut self, sketch: &Sketch, method: Method) {
        let contrast = self.contrast.get_or_insert_default();
        contrast.observe(sketch, method.baseline_exchanges, self.canaries.is_some());
    }

    pub(super) fn has_overdue_round(&self, now: Timestamp, method: Method) -> bool {
        self.canaries.as_ref().is_some_and(|monitor| monitor.is_round_overdue(now, method.cycle))
    }

    pub(super) fn get_round_report(&self, includes_digests: bool) -> Option<RoundReport> {
        self.canaries.as_ref()?.get_report(includes_digests)
    }

    /// Whether there is news that should not wait for the next scan.
    pub(super) fn observe(&mut self, role: Role, sketch: &Sketch, method: Method) -> bool {
        self.unscanned += 1;
        self.probation = self.probation.saturating_sub(1);
        let at = sketch.at;
        let news = match (role, method.detector) {
            (Role::Caller, Detector::Paper) => return false,
            // It has one fingerprint, so uncovered work must stay out of it (N-16).
            (Role::Callee, Detector::Paper) if sketch.is_uncovered => return false,
            (Role::Caller, Detector::Sequential) => {
                let new = || Box::new((Watch::new(role, at), Pace::new(at), Callees::default()));
                let (watch, pace, callees) = &mut **self.requests.get_or_insert_with(new);
                return watch.observe(sketch, method)
                    | pace.observe(at, !watch.is_learned(), method)
                    | callees.observe(at, &sketch.channel.target, watch.limit(), method);
            }
            (Role::Callee, Detector::Paper) => {
                self.paper
                    .get_or_insert_with(|| Box::new(PaperWatch::new(at)))
                    .observe(sketch, method);
                false
            }
            (Role::Callee, Detector::Sequential) => {
                let new = || Box::new((Watch::new(role, at), Pace::new(at)));
                let (watch, pace) = &mut **self.replies.get_or_insert_with(new);
                watch.observe(sketch, method) | pace.observe(at, !watch.is_learned(), method)
            }
        };
        if self.fingerprint.is_some() || sketch.sample.failed {
            return news;
        }
        self.embed(&sketch.sample);
        // An agent whose work is spread so thin that nothing is tested yet is still learning.
        if self.tests_replies(method) {
            let (sums, count) = self.moments;
            self.fingerprint = fingerprint(&sums.map(|sum| sum / f64::from(count))).ok();
        }
        self.fingerprint.is_some()
    }

    fn embed(&mut self, sample: &Sample) {
        let answer = sample.answer.as_ref();
        let length = compress(answer.map_or(0, |answer| answer.length) as f32);
        // A fingerprint is public, and numbers could be found from it by trying them. So it takes the
        // keyed digest of the reply in their place (N-7).
        let digest = sample.get_shape().map_or(0, |shape| shape.digest);
        let number_count = answer.map_or(0, |answer| answer.numbers.len());
        let terms = [
            length,
            length * length,
            number_count as f32,
            (digest >> 16) as f32,
            (digest & 0xffff) as f32,
        ];
        self.moments.0.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(term));
        self.moments.1 = self.moments.1.saturating_add(1);
    }

    fn tests_replies(&self, method: Method) -> bool {
        match method.detector {
            Detector::Paper => self.paper.as_ref().is_some_and(|paper| paper.is_learned()),
            Detector::Sequential => {
                self.replies.as_ref().is_some_and(|replies| replies.0.is_learned())
            }
        }
    }

    pub(super) fn baseline(&self) -> Baseline {
        match self.fingerprint {
            Some(fingerprint) => Baseline::Learned { fingerprint },
            None if self.replies.is_none() && self.paper.is_none() => Baseline::NeverCalled,
            None => Baseline::Learning { seen: self.moments.1 },
        }
    }

    fn findings(&self, method: Method) -> Vec<Finding> {
        let plain = |case| Finding { case, live: true };
        let canary_case = self.canaries.as_ref().and_then(|monitor| monitor.get_case());
        let mut findings = Vec::from_iter(canary_case.map(plain));
        if method.detector == Detector::Paper {
            findings.extend(self.paper.iter().flat_map(|paper| paper.findings()));
            return findings;
        }
        if let Some((watch, pace)) = self.replies.as_deref() {
            findings.extend(watch.findings());
            findings.extend(pace.case("rate of calls received", method).map(plain));
        }
        if let Some((watch, pace, callees)) = self.requests.as_deref() {
            for mut finding in watch.findings() {
                // An agent that passes on what it is sent is not where that grew.
                let received =
                    self.replies.as_ref().and_then(|r| r.0.changed_request(finding.case.signal));
                finding.case.excuse =
                    received.map(|what| format!("the {what} that it receives changed too"));
                findings.push(finding);
            }
            findings.extend(callees.cases().into_iter().map(plain));
            findings.extend(pace.case("rate of calls made", method).map(plain));
        }
        findings
    }

    pub(super) fn cases(&self, method: Method) -> Vec<Case> {
        self.findings(method).into_iter().map(|finding| finding.case).collect()
    }

    pub(super) fn drift(&self) -> f64 {
        let watches = self.replies.iter().map(|r| &r.0).chain(self.requests.iter().map(|r| &r.0));
        watches.map(Watch::drift).fold(0.0, f32::max).into()
    }

    pub(super) fn take_new_operations(&mut self) -> Vec<String> {
        self.replies.as_mut().map(|replies| replies.0.take_new_operations()).unwrap_or_default()
    }

    pub(super) fn has_unscanned(&self) -> bool {
        self.unscanned > 0
    }

    /// Ends a cycle: the exchanges in it, this observer's vote on them, and the cases behind that.
    pub(super) fn scan(&mut self, now: Timestamp, method: Method) -> (Scan, Vec<Case>) {
        self.paper.iter_mut().for_each(|paper| paper.end_cycle(now, method));
        self.paces_mut().for_each(|pace| pace.end_cycle(now, method));
        let findings = self.findings(method);
        let suspected = |Finding { case, .. }: &Finding| {
            case.material && case.signal.is_content() && !case.uncovered
        };
        let judged = match self.baseline() {
            Baseline::NeverCalled => self.requests.as_ref().is_some_and(|r| r.0.is_learned()),
            _ => self.tests_replies(method),
        };
        let vote =
            if findings.iter().any(|finding| finding.live && finding.case.is_lasting_change()) {
                Vote::Drifting
            } else if !judged || self.probation > 0 || findings.iter().any(suspected) {
                Vote::Undecided
            } else {
                Vote::Healthy
            };
        let leans = self.replies.as_mut().and_then(|replies| replies.0.take_leans(now));
        self.watches_mut().for_each(Watch::end_cycle);
        let scan = Scan { exchanges: std::mem::take(&mut self.unscanned), vote, leans };
        (scan, findings.into_iter().map(|finding| finding.case).collect())
    }

    /// The baselines alone, for another observer to judge by.
    pub(super) fn handed_over(&self) -> Self {
        let mut copy = Self { probation: PROBATION, ..self.clone() };
        copy.drop_evidence();
        copy
    }

    pub(super) fn drop_evidence(&mut self) {
        self.watches_mut().for_each(Watch::drop_evidence);
        self.requests.iter_mut().for_each(|requests| requests.2.drop_evidence());
        self.paper.iter_mut().for_each(|paper| paper.drop_evidence());
        self.canaries.iter_mut().for_each(|monitor| monitor.drop_evidence());
        self.contrast.iter_mut().for_each(|contrast| contrast.drop_evidence());
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        self.watches_mut().for_each(|watch| watch.follow_clock(jump));
        self.paces_mut().for_each(|pace| pace.follow_clock(jump));
        self.paper.iter_mut().for_each(|paper| paper.follow_clock(jump));
        self.canaries.iter_mut().for_each(|monitor| monitor.follow_clock(jump));
    }

    fn paces_mut(&mut self) -> impl Iterator<Item = &mut Pace> {
        self.replies.iter_mut().map(|r| &mut r.1).chain(self.requests.iter_mut().map(|r| &mut r.1))
    }

    fn watches_mut(&mut self) -> impl Iterator<Item = &mut Watch> {
        self.replies.iter_mut().map(|r| &mut r.0).chain(self.requests.iter_mut().map(|r| &mut r.0))
    }
}
