//! Structural change in live replies: JSON that stops parsing, a key that goes missing, or a new
//! opening or ending that different requests share. Data seldom causes these, and edits often do.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::sketch::{Affix, AffixTokens, Bits, Format, JsonKey, MIN_NEW_TOKENS, Sample, Shape};
use crate::network::{Case, Evidence, Jump, Signal, Timestamp};

/// The latest replies, which are compared with all those before them.
const WINDOW: usize = 32;
/// A schema needs this many replies, and so does each of its objects.
const MIN_REPLIES: u32 = 20;
/// The counts of earlier replies stop growing here, or they would follow a slow change.
const MAX_REPLIES: u32 = 1024;
const MAX_COUNTED: usize = 192;
/// A deviation that more than this share of earlier replies had is not new.
const MAX_USUAL_SHARE: f64 = 0.02;
/// Headlines and short answers have no final mark either.
const MAX_UNTERMINATED_SHARE: f64 = 0.12;
/// An affix that this share of the baseline has is part of the agent's template.
const TEMPLATE_SHARE: f64 = 0.2;
/// A new record or a run of one conversation gives replies a common affix for a while. So an affix is
/// reported only once it has lasted, or this share of the window has it.
const PERVASIVE_SHARE: f32 = 0.6;
/// A deviation must show for this many different requests, or for all if there are fewer.
const MIN_REQUESTS: usize = 6;
const SIGNIFICANCE: f64 = 1e-6;
/// A case gains an alarm each time that it has lasted this many more replies, and resolves after
/// twice as many without its deviation.
const ALARM_INTERVAL: u32 = 30;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StructureDetector {
    /// Replies behind `counts`.
    reply_count: u32,
    is_learned: bool,
    has_text: bool,
    schemas: Vec<ObjectSchema>,
    /// The replies that had each deviation, sorted by deviation.
    counts: Vec<(Deviation, u16)>,
    /// The tokens of the template's openings and endings.
    template_tokens: [AffixTokens; 2],
    window: VecDeque<RecentReply>,
    /// On the schema, the opening and the ending.
    cases: [Option<OpenCase>; 3],
}

/// The keys of the objects that have one parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ObjectSchema {
    parent: u32,
    object_count: u32,
    required: Vec<u32>,
    /// Every key name that it has had. Many more than `required` mean that the keys are data.
    seen: Bits<2>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Deviation {
    BrokenJson,
    NotJson,
    MissingKey(JsonKey),
    /// A text that stops without a final mark.
    Unterminated,
    Opening(u32),
    Ending(u32),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct RecentReply {
    at: Timestamp,
    request: u32,
    /// Of its schema, its opening and its ending.
    deviations: [Option<Deviation>; 3],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct OpenCase {
    deviation: Deviation,
    since: Timestamp,
    alarms: u32,
    /// Replies since it opened, and since the last one with its deviation.
    age: u32,
    calm_count: u32,
    /// The share of the window that had the deviation, as of that reply.
    share: f32,
    is_reported: bool,
}

impl Deviation {
    /// Whether data or requests seldom cause it, so that it is reported as soon as it is found.
    fn is_conclusive(self) -> bool {
        matches!(self, Self::BrokenJson | Self::NotJson | Self::MissingKey(_))
    }
}

/// A case, and what is known about it.
pub(super) struct StructureFinding {
    pub(super) case: Case,
    /// Whether the deviation is still frequent.
    pub(super) is_live: bool,
    /// If other requests could cause it, as by asking for a missing record: those that have it.
    pub(super) suspect_requests: Option<Vec<u32>>,
}

impl StructureDetector {
    /// Adds a baseline reply.
    pub(super) fn learn(&mut self, shape: &Shape) {
        self.reply_count += 1;
        if shape.is_unterminated {
            self.add_count(Deviation::Unterminated);
        }
        self.has_text |= matches!(shape.format, Format::Text | Format::BrokenJson);
        for keys in shape.keys.iter().flat_map(|keys| keys.chunk_by(|a, b| a.parent == b.parent)) {
            let (parent, names) = (keys[0].parent, Vec::from_iter(keys.iter().map(|key| key.name)));
            let index = self.schemas.iter().position(|schema| schema.parent == parent);
            if index.is_none() && self.schemas.len() < MAX_COUNTED {
                let (required, seen) = (names.clone(), Bits::default());
                self.schemas.push(ObjectSchema { parent, object_count: 0, required, seen });
            }
            let schema = self.schemas.iter_mut().find(|schema| schema.parent == parent);
            if let Some(schema) = schema {
                schema.object_count += 1;
                schema.required.retain(|name| names.contains(name));
                names.iter().for_each(|name| schema.seen.insert(*name as usize));
            }
        }
        let affixes = [
            (Deviation::Opening(shape.opening.hash), shape.opening),
            (Deviation::Ending(shape.ending.hash), shape.ending),
        ];
        for (index, (deviation, affix)) in affixes.into_iter().enumerate() {
            self.add_count(deviation);
            let count = self.get_count(deviation);
            if count >= 3 && f64::from(count) >= TEMPLATE_SHARE * f64::from(self.reply_count) {
                self.template_tokens[index].extend(&affix.tokens);
            }
        }
    }

    /// Tests a live reply, or learns from it while the baseline is too short. Returns whether a case
    /// was opened or confirmed.
    pub(super) fn observe(&mut self, at: Timestamp, sample: &Sample) -> bool {
        let Some(shape) = sample.get_shape() else { return false };
        if !self.is_learned {
            if self.reply_count < MIN_REPLIES {
                self.learn(shape);
                return false;
            }
            self.freeze_schemas();
        }
        let is_new = |affix: &Affix, index: usize| {
            affix.count_new_tokens(&self.template_tokens[index]) >= MIN_NEW_TOKENS
        };
        let deviations = [
            self.find_schema_deviation(shape),
            is_new(&shape.opening, 0).then_some(Deviation::Opening(shape.opening.hash)),
            is_new(&shape.ending, 1).then_some(Deviation::Ending(shape.ending.hash)),
        ];
        if self.window.len() == WINDOW {
            self.retire_oldest_reply();
        }
        self.window.push_back(RecentReply { at, request: sample.ask.digest, deviations });
        // Inside JSON an affix is a value, which a popular record gives to many replies.
        let is_json = shape.format == Format::Json;
        let mut has_news = false;
        for (slot, deviation) in deviations.into_iter().enumerate() {
            has_news |= self.update_case(slot, deviation, is_json);
        }
        has_news
    }

    fn freeze_schemas(&mut self) {
        self.is_learned = true;
        self.schemas.retain(|schema| {
            schema.object_count >= MIN_REPLIES
                && schema.seen.len() as usize <= 2 * schema.required.len() + 2
        });
    }

    fn find_schema_deviation(&self, shape: &Shape) -> Option<Deviation> {
        match shape.format {
            Format::BrokenJson if !self.has_text => return Some(Deviation::BrokenJson),
            Format::Text if !self.has_text => return Some(Deviation::NotJson),
            _ if shape.is_unterminated => return Some(Deviation::Unterminated),
            _ => {}
        }
        let missing = self.list_baseline_keys().filter(|key| shape.lacks(*key));
        missing.map(Deviation::MissingKey).find(|deviation| !self.is_usual(*deviation))
    }

    fn list_baseline_keys(&self) -> impl Iterator<Item = JsonKey> {
        self.schemas.iter().flat_map(|schema| {
            schema.required.iter().map(|name| JsonKey { parent: schema.parent, name: *name })
        })
    }

    /// Whether every reply has had `key`, apart from the latest and those of an open case.
    pub(super) fn requires_key(&self, key: JsonKey) -> bool {
        self.list_baseline_keys().any(|known| known == key)
            && self.get_count(Deviation::MissingKey(key)) == 0
    }

    fn retire_oldest_reply(&mut self) {
        let Some(oldest) = self.window.pop_front() else { return };
        if !self.has_open_case() && self.reply_count < MAX_REPLIES {
            self.reply_count += 1;
            oldest.deviations.into_iter().flatten().for_each(|deviation| self.add_count(deviation));
        }
    }

    fn add_count(&mut self, deviation: Deviation) {
        if self.counts.len() >= MAX_COUNTED {
            // Prose has a new affix in most replies, and those that have not recurred matter least.
            let least = self.counts.iter().map(|(_, count)| *count).min();
            self.counts.retain(|(_, count)| Some(*count) != least);
        }
        match self.counts.binary_search_by_key(&deviation, |(known, _)| *known) {
            Ok(index) => self.counts[index].1 = self.counts[index].1.saturating_add(1),
            Err(index) => self.counts.insert(index, (deviation, 1)),
        }
    }

    fn get_count(&self, deviation: Deviation) -> u16 {
        let found = self.counts.binary_search_by_key(&deviation, |(known, _)| *known);
        found.map_or(0, |index| self.counts[index].1)
    }

    fn is_usual(&self, deviation: Deviation) -> bool {
        let limit = if deviation == Deviation::Unterminated {
            MAX_UNTERMINATED_SHARE
        } else {
            MAX_USUAL_SHARE
        };
        f64::from(self.get_count(deviation)) > limit * f64::from(self.reply_count)
    }

    fn list_replies_with(&self, deviation: Deviation) -> impl Iterator<Item = &RecentReply> {
        self.window.iter().filter(move |reply| reply.deviations.contains(&Some(deviation)))
    }

    fn get_share(&self, deviation: Deviation) -> f32 {
        self.list_replies_with(deviation).count() as f32 / self.window.len() as f32
    }

    /// Bounds the probability that so many of the deviation's occurrences fall in the window, if
    /// all replies are exchangeable.
    fn is_significant(&self, deviation: Deviation) -> bool {
        if self.is_usual(deviation) {
            return false;
        }
        let recent_count = self.list_replies_with(deviation).count() as u32;
        let (earlier_count, window) =
            (f64::from(self.get_count(deviation)), self.window.len() as f64);
        let total = window + f64::from(self.reply_count);
        let probability = (0..recent_count).map(f64::from).fold(1.0, |product, index| {
            product * (window - index) / (total - index) * (earlier_count + index + 1.0)
                / (index + 1.0)
        });
        probability <= SIGNIFICANCE && {
            let requests = self.list_replies_with(deviation).map(|reply| reply.request);
            let all_requests = BTreeSet::from_iter(self.window.iter().map(|reply| reply.request));
            BTreeSet::from_iter(requests).len() >= all_requests.len().min(MIN_REQUESTS)
        }
    }

    /// `deviation` is the latest reply's, in `slot`. Returns whether a case was reported or confirmed.
    fn update_case(&mut self, slot: usize, deviation: Option<Deviation>, is_json: bool) -> bool {
        let share = deviation.map_or(0.0, |deviation| self.get_share(deviation));
        let mut current = self.cases[slot].map(|case| OpenCase {
            age: case.age + 1,
            calm_count: case.calm_count + 1,
            ..case
        });
        // A deviation that has become commoner than that of the open case takes its place.
        let rival = deviation.filter(|new| {
            current.is_none_or(|case| share > self.get_share(case.deviation))
                && self.is_significant(*new)
        });
        if let Some(deviation) = rival {
            current = self.list_replies_with(deviation).next().map(|first| OpenCase {
                deviation,
                since: first.at,
                alarms: 1,
                age: 0,
                calm_count: 0,
                share,
                is_reported: false,
            });
        }
        let mut has_news = false;
        if let Some(case) = current.as_mut().filter(|case| Some(case.deviation) == deviation) {
            (case.calm_count, case.share) = (0, share);
            let is_alarm =
                case.age >= ALARM_INTERVAL * case.alarms && self.is_significant(case.deviation);
            case.alarms += u32::from(is_alarm);
            let has_lasted = is_alarm && !is_json && case.deviation != Deviation::Unterminated;
            let is_due = case.deviation.is_conclusive() || has_lasted || share >= PERVASIVE_SHARE;
            has_news = (is_due && !case.is_reported) || (is_alarm && case.alarms == 2);
            case.is_reported |= is_due;
        }
        // What has come and gone by itself, such as a key that a sensor omits, can happen again.
        if let Some(resolved) = current.take_if(|case| case.calm_count > 2 * ALARM_INTERVAL) {
            self.add_count(resolved.deviation);
        }
        self.cases[slot] = current;
        has_news
    }

    fn list_reported_cases(&self) -> impl Iterator<Item = &OpenCase> {
        self.cases.iter().flatten().filter(|case| case.is_reported)
    }

    /// Its latest case. An appended text often has no final mark, and the suffix says more.
    pub(super) fn get_finding(&self) -> Option<StructureFinding> {
        let case = self.list_reported_cases().min_by_key(|case| {
            (std::cmp::Reverse(case.since), case.deviation == Deviation::Unterminated)
        })?;
        let feature = match case.deviation {
            Deviation::BrokenJson | Deviation::NotJson => {
                "share of replies that are not valid JSON"
            }
            Deviation::MissingKey(_) => "share of replies that lack a usual JSON key",
            Deviation::Unterminated => "share of replies that stop in mid-sentence",
            Deviation::Opening(_) => "share of replies with one new opening",
            Deviation::Ending(_) => "share of replies with one new ending",
        };
        let usual = f64::from(self.get_count(case.deviation)) / f64::from(self.reply_count);
        let values = [usual * 100.0, f64::from(case.share) * 100.0];
        let evidence = Evidence {
            baseline_exchanges: self.reply_count,
            ..Evidence::new(feature, values, "%", case.since)
        };
        let may_follow_requests =
            matches!(case.deviation, Deviation::NotJson | Deviation::MissingKey(_));
        let requests = self.list_replies_with(case.deviation).map(|reply| reply.request);
        Some(StructureFinding {
            case: Case::new(Signal::Structure, case.alarms, true, evidence),
            is_live: self.get_share(case.deviation) >= 0.1,
            suspect_requests: may_follow_requests.then(|| requests.collect()),
        })
    }

    /// Whether the latest reply has the deviation of a case. None without a case.
    pub(super) fn is_latest_deviant(&self) -> Option<bool> {
        self.list_reported_cases().map(|case| case.calm_count == 0).max()
    }

    pub(super) fn has_case(&self) -> bool {
        self.list_reported_cases().next().is_some()
    }

    fn has_open_case(&self) -> bool {
        self.cases.iter().any(Option::is_some)
    }

    pub(super) fn is_learned(&self) -> bool {
        self.is_learned
    }

    pub(super) fn is_always_json(&self) -> bool {
        !self.has_text && !self.is_usual(Deviation::NotJson)
    }

    pub(super) fn is_usual_ending(&self, ending: &Affix) -> bool {
        self.is_usual(Deviation::Ending(ending.hash))
    }

    /// Whether live replies have lately broken their schema too.
    pub(super) fn has_recent_schema_deviation(&self) -> bool {
        let latest = self.window.iter().rev().take(WINDOW / 4);
        latest.filter(|reply| reply.deviations[0].is_some_and(Deviation::is_conclusive)).count()
            >= 2
    }

    pub(super) fn has_recent_ending(&self, ending: &Affix) -> bool {
        self.list_replies_with(Deviation::Ending(ending.hash)).count() >= 2
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.cases.iter_mut().flatten().map(|case| &mut case.since));
        jump.carry(self.window.iter_mut().map(|reply| &mut reply.at));
    }

    pub(super) fn drop_evidence(&mut self) {
        (self.window, self.cases) = Default::default();
    }
}
