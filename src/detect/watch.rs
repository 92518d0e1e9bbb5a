//! The sequential test on one agent in one role: on its replies, or on its requests.

use serde::{Deserialize, Serialize};

use super::Method;
use super::callers::CallerAttribution;
use super::canary::LiveStructure;
use super::feature::Feature;
use super::kinds::{Kind, Kinds};
use super::model::Role;
use super::overall::Overall;
use super::sketch::Sketch;
use super::stratum::Alarm;
use super::track::{SIGN, STRONG_SIGN, Track, Way};
use crate::network::{Case, Jump, Lean, Leans, Signal, Timestamp, Trend, false_alarm_limit};

/// A case lapses when its kind of work has not come up in this many exchanges.
const LAPSE_AFTER: u64 = 3000;
/// The bound on false alarms is only approximate, and is furthest off for the rarest. So a limit
/// above this is raised again in proportion, which costs so busy an agent only moments.
const BUSY: f32 = 1e5;
/// A feature with less evidence than this has not moved, and cannot speak for the blend.
const STIR: f32 = 10.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Watch {
    pub(super) role: Role,
    pub(super) kinds: Kinds,
    pub(super) overall: Overall,
    /// The same for uncovered work, whose evidence must not count towards drift (N-16).
    #[serde(skip)]
    pub(super) aside: Option<Box<Overall>>,
    pub(super) first_at: Timestamp,
    pub(super) exchanges: u64,
    pub(super) replies: u64,
    /// The count of exchanges at the last scan.
    pub(super) scanned: u64,
    pub(super) limit: f32,
    pub(super) is_learned: bool,
    pub(super) new_operations: Vec<String>,
    pub(super) callers: CallerAttribution,
}

/// A case, and whether it showed in this cycle.
pub(super) struct Finding {
    pub(super) case: Case,
    pub(super) live: bool,
}

impl Watch {
    pub(super) fn new(role: Role, first_at: Timestamp) -> Self {
        Self {
            role,
            kinds: Kinds::default(),
            overall: Overall::default(),
            aside: None,
            first_at,
            exchanges: 0,
            replies: 0,
            scanned: 0,
            limit: 0.0,
            is_learned: false,
            new_operations: Vec::new(),
            callers: CallerAttribution::default(),
        }
    }

    /// Whether a case was opened or confirmed.
    pub(super) fn observe(&mut self, sketch: &Sketch, method: Method) -> bool {
        let placed = self.kinds.place(sketch, self.role, [self.exchanges, self.replies], method);
        if self.exchanges == self.scanned {
            self.overall.forget_peak();
        }
        self.exchanges += 1;
        self.replies += u64::from(!sketch.sample.failed || self.role == Role::Caller);
        let Some((index, is_new)) = placed else { return false };
        if is_new && self.is_learned && self.role == Role::Callee {
            let namesakes =
                |name: &&str| self.kinds.0.iter().filter(|kind| kind.name() == Some(name)).count();
            self.new_operations.extend(
                self.kinds.0[index].name().filter(|name| namesakes(name) == 1).map(Into::into),
            );
        }
        let kind = &mut self.kinds.0[index];
        kind.last_seen = self.exchanges;
        if self.role == Role::Callee {
            kind.follow_surface(sketch);
        }
        let overall = if kind.scope.is_uncovered {
            self.aside.get_or_insert_default()
        } else {
            &mut self.overall
        };
        let at_least = f64::from(method.false_alarm_exchanges);
        let limit = false_alarm_limit(at_least, self.exchanges, sketch.at - self.first_at) as f32;
        self.limit = limit * (limit / BUSY).clamp(1.0, 1e4);
        let Some(stratum) = kind.stratum_mut() else {
            self.kinds.learn(index, &sketch.sample, self.role, self.replies, method);
            self.is_learned |= self.kinds.0[index].stratum().is_some();
            self.attribute_reply(sketch, None);
            return false;
        };
        let alarms = stratum.observe(sketch.at, &sketch.sample, self.limit, overall);
        let has_news = kind.monitor_reply(sketch.at, &sketch.sample);
        let has_news = alarms.iter().fold(has_news, |news, alarm| self.sound(index, alarm) | news);
        let lean = self.kinds.0[index].get_latest_lean().filter(|_| sketch.sample.answer.is_some());
        self.attribute_reply(sketch, lean);
        has_news
    }

    fn attribute_reply(&mut self, sketch: &Sketch, lean: Option<f32>) {
        if self.role == Role::Callee {
            self.callers.observe(sketch, self.exchanges, lean);
        }
    }

    fn sound(&mut self, index: usize, &Alarm { feature, way, overall }: &Alarm) -> bool {
        // Evidence from everywhere goes to the kind of work that has shown most of it.
        let is_uncovered = self.kinds.0[index].scope.is_uncovered;
        let own =
            self.tracks(is_uncovered).filter(|(_, track)| overall && track.feature() == feature);
        let standing = |track: &Track| if track.open_way() == Some(way) { SIGN } else { 1.0 };
        let strongest = strongest(own, |track| track.evidence(way) * standing(track));
        let index = strongest.map_or(index, |(index, _)| index);

        self.aside
            .as_deref_mut()
            .filter(|_| is_uncovered)
            .unwrap_or(&mut self.overall)
            .reset(feature, way);
        if !self.alarm(index, feature, way) {
            return false;
        }
        if let Some((index, feature, way)) = self.best_witness(feature, is_uncovered) {
            self.alarm(index, feature, way);
        }
        true
    }

    /// The feature that is first to alarm is often not the one that tells an operator most: a
    /// comma count shows a new model, but its wording shows how much has changed. So the best of
    /// the related features shares the alarm, if it has good evidence of its own.
    fn best_witness(&self, alarmed: Feature, is_uncovered: bool) -> Option<(usize, Feature, Way)> {
        let related = |feature: Feature| match alarmed {
            Feature::Blend => feature.is_content(),
            _ => alarmed.is_content() && feature.signal() == alarmed.signal(),
        };
        let related = || self.tracks(is_uncovered).filter(|(_, track)| related(track.feature()));
        let telling = related().filter(|(_, track)| {
            let (way, evidence) = track.leading();
            evidence >= if track.open_way().is_some() { STRONG_SIGN } else { SIGN }
                && track.looks_material(way)
        });
        let evidence = |track: &Track| track.leading().1;
        let any = || {
            let stirred = |track: &Track| track.open_way().is_none() && evidence(track) >= STIR;
            strongest(related().filter(|(_, t)| alarmed == Feature::Blend && stirred(t)), evidence)
        };
        let (index, track) = strongest(telling, evidence).or_else(any)?;
        Some((index, track.feature(), track.leading().0))
    }

    fn alarm(&mut self, index: usize, feature: Feature, way: Way) -> bool {
        self.kinds.0[index].stratum_mut().is_some_and(|stratum| stratum.alarm(feature, way))
    }

    /// Those of the uncovered kinds of work, or of all the others.
    fn tracks(&self, is_uncovered: bool) -> impl Iterator<Item = (usize, &Track)> {
        self.kinds
            .learned()
            .filter(move |(index, _)| self.kinds.0[*index].scope.is_uncovered == is_uncovered)
            .flat_map(|(index, stratum)| stratum.tracks().iter().map(move |t| (index, t)))
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for kind in self.kinds.0.iter().filter(|kind| kind.has_case()) {
            for (mut case, leaning) in kind.list_cases() {
                if case.is_lasting_change() {
                    case.sole_caller =
                        self.callers.find_sole_caller(kind.name(), self.exchanges).cloned();
                }
                case.region = kind.scope.region.as_deref().map(Into::into);
                case.uncovered = kind.scope.is_uncovered && case.signal.is_content();
                case.evidence.operation = kind.name().map(Into::into).or(case.region.clone());
                case.evidence.callee = kind.callee.clone();
                findings.push(Finding { case, live: leaning && kind.last_seen > self.scanned });
            }
        }
        findings
    }

    /// A change in what the agent is asked, in any kind of work.
    pub(super) fn changed_request(&self, signal: Signal) -> Option<&'static str> {
        self.kinds.learned().find_map(|(_, stratum)| stratum.changed_request(signal))
    }

    pub(super) fn drift(&self) -> f32 {
        if self.is_learned { self.overall.progress(self.limit) } else { 0.0 }
    }

    pub(super) fn has_content_case(&self) -> bool {
        self.kinds.0.iter().any(Kind::has_content_case)
    }

    pub(super) fn get_live_structure(&self) -> LiveStructure<'_> {
        let detectors =
            self.kinds.0.iter().filter_map(|kind| Some((kind.name(), kind.get_structure()?)));
        LiveStructure(detectors.collect())
    }

    pub(super) fn is_learned(&self) -> bool {
        self.is_learned
    }

    pub(super) fn limit(&self) -> f32 {
        self.limit
    }

    pub(super) fn take_new_operations(&mut self) -> Vec<String> {
        std::mem::take(&mut self.new_operations)
    }

    /// Its part in the network's test for a shared shift, if it has had any in this cycle.
    pub(super) fn take_leans(&mut self, now: Timestamp) -> Option<Leans> {
        if !self.is_learned
            || self.exchanges == self.scanned
            || self.changed_request(Signal::Wording).is_some()
        {
            return None;
        }
        let counts = |index: usize| !self.kinds.0[index].scope.is_uncovered;
        let strata =
            || self.kinds.learned().filter(|(index, stratum)| stratum.has_case() && counts(*index));
        let mut leans = self.overall.take_leans(|feature, way| {
            let mut tracks = strata().flat_map(|(_, stratum)| stratum.tracks());
            tracks.any(|track| track.feature() == feature && track.open_way() == Some(way))
        });
        // Data that always moves says nothing about a shift in the agents.
        for (trend, lean) in Trend::ALL.into_iter().zip(&mut leans) {
            let signal = match trend {
                Trend::HigherNumbers | Trend::LowerNumbers => Signal::Numbers,
                _ => Signal::Wording,
            };
            if self.kinds.0.iter().any(|kind| kind.is_volatile(signal, now)) {
                *lean = Lean { winnings: [1.0; 2], evidence: 0.0 };
            }
        }
        // A whole fleet gets a new build string at once, and that is no shift.
        let wording = &mut leans[Trend::NewWording as usize].evidence;
        let own = self.tracks(false).filter(|(_, track)| track.feature() == Feature::Wording);
        let standing =
            |track: &Track| track.open_way().map_or(track.evidence(Way::Up), |_| f32::MAX);
        if *wording >= SIGN
            && strongest(own, standing).is_none_or(|(_, track)| !track.is_beyond_stamps())
        {
            *wording = 0.0;
        }
        Some(leans)
    }

    pub(super) fn end_cycle(&mut self) {
        self.scanned = self.exchanges;
        let lapsed =
            self.kinds.0.iter_mut().filter(|kind| self.exchanges - kind.last_seen > LAPSE_AFTER);
        lapsed.filter(|kind| kind.has_case()).for_each(Kind::drop_evidence);
        if !self.has_content_case() {
            self.callers.drop_evidence();
        }
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry([&mut self.first_at]);
        self.kinds.0.iter_mut().for_each(|kind| kind.follow_clock(jump));
    }

    pub(super) fn drop_evidence(&mut self) {
        (self.overall, self.aside) = Default::default();
        self.kinds.0.iter_mut().for_each(Kind::drop_evidence);
        self.callers.drop_evidence();
    }
}

fn strongest<'a>(
    tracks: impl Iterator<Item = (usize, &'a Track)>,
    evidence: impl Fn(&Track) -> f32,
) -> Option<(usize, &'a Track)> {
    tracks.max_by(|(_, a), (_, b)| evidence(a).total_cmp(&evidence(b)))
}
