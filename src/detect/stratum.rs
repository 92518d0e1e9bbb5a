//! One kind of work, once its baseline is learned. An exchange is compared only with its own
//! kind, so a shift in what callers ask for does not look like a change in the agent.
//!
//! It is never learned again but by an operator's order (AN-3): a baseline that rolled would
//! follow a slow attack.

use std::cmp::Reverse;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::blend::Blend;
use super::feature::{Feature, Reading, Readings};
use super::model::{Model, Role};
use super::overall::Overall;
use super::runs;
use super::sketch::Sample;
use super::track::{SIGN, Track, Way};
use crate::network::{Case, Jump, Signal, Timestamp};

/// One kind of work needs this many times the evidence that all of them need together.
const ALONE: f32 = 3.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stratum {
    model: Model,
    /// In the order of the features, so the blend comes last.
    tracks: Vec<Track>,
    blend: Blend,
    /// False if the baseline shows that the numbers in requests have no bearing on the replies.
    asked_numbers_matter: bool,
    /// Whether any track had a case after the last exchange, and whether one was about content.
    has_case: bool,
    content_has_case: bool,
}

/// A track whose evidence has reached its limit.
pub(super) struct Alarm {
    pub(super) feature: Feature,
    pub(super) way: Way,
    /// Whether that took the evidence of other strata too.
    pub(super) overall: bool,
}

impl Stratum {
    pub(super) fn learn(role: Role, samples: &[Arc<Sample>]) -> Self {
        let (model, readings) = Model::learn(role, samples);
        let (mut tracks, mut values) = (Vec::new(), Vec::new());
        let mut leans = vec![[None; Feature::ALL.len()]; readings.len()];
        for &feature in Feature::ALL {
            values.clear();
            values.extend(readings.iter().filter_map(|own| own.get(feature)));
            if !values.is_empty() || model.will_read(feature) {
                let (track, own_leans) = Track::learn(feature, model.level(feature), &values);
                let read =
                    leans.iter_mut().zip(&readings).filter(|(_, own)| own.get(feature).is_some());
                read.zip(own_leans)
                    .for_each(|((all, _), lean)| all[feature as usize] = Some((feature, lean)));
                tracks.push(track);
            }
        }
        let mut blend = Blend::default();
        if role == Role::Callee {
            let score = |exchange: &[Option<(Feature, f32)>; _]| {
                exchange.iter().flatten().for_each(|(feature, lean)| blend.add(*feature, *lean));
                blend.take_score().map(Reading::from)
            };
            let scores: Vec<_> = leans.iter().filter_map(score).collect();
            tracks.push(Track::learn(Feature::Blend, 0.0, &scores).0);
        }
        // Runs belong to the traffic, so what shows in three features is taken to be in the others.
        let mut tempers: Vec<f32> = tracks.iter().map(Track::temper).collect();
        tempers.sort_by(f32::total_cmp);
        let shared = tempers.get(2).copied().unwrap_or(1.0).min(runs::temper_of_replies(samples));
        let on_text = tracks
            .iter_mut()
            .filter(|track| ![Feature::Latency, Feature::Errors].contains(&track.feature()));
        on_text.for_each(|track| track.temper_to(shared));
        tracks.shrink_to_fit();
        let asked_numbers_matter = [Feature::Numbers, Feature::Length]
            .into_iter()
            .any(|feature| may_depend(&readings, Feature::AskedNumbers, feature));
        Self {
            model,
            tracks,
            blend,
            asked_numbers_matter,
            has_case: false,
            content_has_case: false,
        }
    }

    pub(super) fn observe(
        &mut self,
        at: Timestamp,
        sample: &Sample,
        limit: f32,
        overall: &mut Overall,
    ) -> Vec<Alarm> {
        let mut readings = self.model.read(sample, !self.content_has_case);
        dispatch!(Level::new(), _ => self.test(at, &mut readings, limit, overall))
    }

    /// Inlined, as what it calls is, so that it is compiled for each width of vectors.
    #[inline(always)]
    fn test(
        &mut self,
        at: Timestamp,
        readings: &mut Readings,
        limit: f32,
        overall: &mut Overall,
    ) -> Vec<Alarm> {
        let may_fill = !self.content_has_case;
        let mut alarms = Vec::new();
        for track in &mut self.tracks {
            let feature = track.feature();
            if feature == Feature::Blend {
                readings.set(feature, self.blend.take_score());
            }
            let Some(reading) = readings.get(feature) else { continue };
            let Some(settled) = track.observe(at, reading, may_fill) else { continue };
            self.blend.add(feature, settled.wager.draw.lean());
            let limit = feature.limit(limit);
            let (own, all) = (track.leading(), overall.settle(feature, &settled, track.open_way()));
            let overall = own.1 < limit * ALONE;
            if !overall || all.1 >= limit {
                alarms.push(Alarm { feature, way: if overall { all.0 } else { own.0 }, overall });
            }
        }
        if self.has_case {
            self.note_cases();
        }
        alarms
    }

    /// Whether this opened or confirmed a case.
    pub(super) fn alarm(&mut self, feature: Feature, way: Way) -> bool {
        let track = self.tracks.iter_mut().find(|track| track.feature() == feature);
        let news = track.is_some_and(|track| track.alarm(way));
        self.note_cases();
        news
    }

    fn note_cases(&mut self) {
        let open =
            || self.tracks.iter().filter(|track| track.open_way().is_some()).map(Track::feature);
        self.has_case = open().next().is_some();
        self.content_has_case = open().any(Feature::is_content);
    }

    pub(super) fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    pub(super) fn has_case(&self) -> bool {
        self.has_case
    }

    pub(super) fn content_has_case(&self) -> bool {
        self.content_has_case
    }

    /// How far the latest reply went the way of its cases on content, from -1 to 1.
    pub(super) fn get_latest_lean(&self) -> Option<f32> {
        let tracks = self
            .tracks
            .iter()
            .filter(|track| self.content_has_case && track.feature().is_content());
        let (sum, count) = tracks
            .filter_map(Track::get_latest_lean)
            .fold((0.0, 0.0), |(sum, count), lean| (sum + lean, count + 1.0));
        (count > 0.0).then(|| sum / count)
    }

    /// The gravest case for each signal, and whether its ranks still lean.
    pub(super) fn cases(&self) -> Vec<(Case, bool)> {
        let open = self.tracks.iter().filter_map(|track| {
            let mut case = track.case()?;
            case.evidence.detail = self
                .model
                .rising_tool(track.feature())
                .map(|tool| format!("most of all \"{tool}\""));
            Some((case, track.is_leaning()))
        });
        let mut cases: Vec<_> = open.collect();
        cases.sort_by_key(|(case, leaning)| {
            (case.signal, Reverse((case.is_lasting_change(), case.severity(), *leaning)))
        });
        cases.dedup_by_key(|(case, _)| case.signal);
        for (case, _) in &mut cases {
            case.excuse = self.find_excuse(case.signal);
        }
        cases
    }

    /// Whether its requests come in runs, or have lately given some sign of a change.
    pub(super) fn has_unsteady_requests(&self) -> bool {
        let mut asked = self.tracks.iter().filter(|track| track.feature().is_asked());
        asked.any(|track| {
            track.temper() < 1.0 || track.open_way().is_some() || track.leading().1 >= SIGN
        })
    }

    pub(super) fn find_excuse(&self, signal: Signal) -> Option<String> {
        self.changed_request(signal).map(|what| format!("the {what} changed too"))
    }

    /// A change in what the agent is asked that could account for one in this signal.
    pub(super) fn changed_request(&self, signal: Signal) -> Option<&'static str> {
        let bears = |feature: Feature| match feature {
            Feature::AskedNumbers => self.asked_numbers_matter,
            Feature::AskedLength => signal != Signal::Numbers,
            _ => feature.is_asked(),
        };
        // These come near the end, as the features do.
        let first =
            self.tracks.partition_point(|own| (own.feature() as u8) < Feature::AskedLength as u8);
        let mut moved =
            self.tracks[first..].iter().filter(|track| bears(track.feature()) && track.has_moved());
        moved.next().filter(|_| signal.is_content()).map(|track| track.feature().name_and_unit().0)
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        self.tracks.iter_mut().for_each(|track| track.follow_clock(jump));
    }

    pub(super) fn drop_evidence(&mut self) {
        self.tracks.iter_mut().for_each(Track::drop_evidence);
        self.model.drop_evidence();
        self.blend = Blend::default();
        self.note_cases();
    }
}

/// False only if `cause` varied over the baseline and `effect` did not follow it.
fn may_depend(readings: &[Readings], cause: Feature, effect: Feature) -> bool {
    let pairs: Vec<[f32; 2]> =
        readings.iter().filter_map(|r| Some([r.get(cause)?.score, r.get(effect)?.score])).collect();
    let count = pairs.len().max(1) as f32;
    let means = [0, 1].map(|i| pairs.iter().map(|pair| pair[i]).sum::<f32>() / count);
    let moment = |i: usize, j: usize| {
        pairs.iter().map(|pair| (pair[i] - means[i]) * (pair[j] - means[j])).sum::<f32>() / count
    };
    !pairs.is_empty()
        && (moment(0, 0) < 1e-4 || moment(0, 1).abs() > 0.25 * (moment(0, 0) * moment(1, 1)).sqrt())
}
