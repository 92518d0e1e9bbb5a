//! One feature of one stratum, from its baseline through its alarms to the end of its case.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bets::{Bets, Lanes, Stretches, Wager};
use super::feature::{Feature, Reading};
use super::runs;
use super::scale::Scale;
use crate::network::{Case, Evidence, Jump, Timestamp};

const RECENT: usize = 30;
const LEANING: f32 = 0.2;
/// A further alarm confirms a case, if it comes this many exchanges after the first. A burst of
/// odd exchanges is over before then.
const CONFIRM_AFTER: u32 = 30;
const CONFIRM_WITHIN: u32 = 300;
/// A confirmed case resolves after this many exchanges with no sign of the change.
const FADE_AFTER: u32 = 60;
/// Healthy traffic gathers this much evidence now and then, and ten times as much seldom.
pub(super) const SIGN: f32 = 100.0;
pub(super) const STRONG_SIGN: f32 = 1000.0;
/// The size of a change is a mean over about this many exchanges.
const MEAN_OVER: f32 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Way {
    Up,
    Down,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Track {
    feature: Feature,
    /// Added to an amount to make it a quantity again. Only numbers, being residuals, need one.
    level: f32,
    baseline_mean: f32,
    baseline_size: u32,
    scale: Scale,
    temper: f32,
    up: Side,
    down: Lazy,
    /// The latest leans in hundredths, as a ring.
    leans: [i8; RECENT],
    next: u8,
    seen_at: Timestamp,
    case: Option<Box<OpenCase>>,
}

type Side = (Bets, Stretches);

/// A side that takes no room until it is bet on, as for most features it never is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Side", into = "Side")]
struct Lazy(Option<Box<Side>>);

impl From<Side> for Lazy {
    fn from(side: Side) -> Self {
        Self((side != Side::default()).then(|| side.into()))
    }
}

impl From<Lazy> for Side {
    fn from(lazy: Lazy) -> Self {
        lazy.0.as_deref().copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenCase {
    way: Way,
    alarms: u32,
    since: Timestamp,
    /// Exchanges since it was opened, and since the last sign of it.
    age: u32,
    calm: u32,
    /// The mean amount as of that sign, and how many exchanges stand behind it.
    mean: f32,
    weight: f32,
    /// A material case stays so until it has shrunk well below the limit, or it would flicker.
    was_material: bool,
}

/// What came of one reading.
pub(super) struct Settled {
    pub(super) wager: Wager,
    /// By [`Way`], for those that the feature is tested in.
    pub(super) payoffs: [Option<Lanes>; 2],
}

impl Track {
    /// Also gives the lean of each reading.
    pub(super) fn learn(feature: Feature, level: f32, readings: &[Reading]) -> (Self, Vec<f32>) {
        let scores: Vec<f32> = readings.iter().map(|reading| reading.score).collect();
        let (scale, leans) = Scale::learn(feature, &scores);
        let total = readings.iter().map(|reading| reading.amount).sum::<f32>();
        let track = Self {
            feature,
            level,
            // What a contrast finds changed is nothing, in the baseline.
            baseline_mean: if feature.is_contrast() {
                0.0
            } else {
                total / readings.len().max(1) as f32
            },
            baseline_size: readings.len() as u32,
            scale,
            temper: runs::temper_of_leans(&leans),
            up: Side::default(),
            down: Lazy::default(),
            leans: [0; RECENT],
            next: 0,
            seen_at: Timestamp::default(),
            case: None,
        };
        (track, leans)
    }

    pub(super) fn feature(&self) -> Feature {
        self.feature
    }

    pub(super) fn temper(&self) -> f32 {
        self.temper
    }

    pub(super) fn temper_to(&mut self, temper: f32) {
        self.temper = self.temper.min(temper);
    }

    /// Unless `may_fill`, the baseline stays as it is. None if the reading is no evidence either way.
    #[inline(always)]
    pub(super) fn observe(
        &mut self,
        at: Timestamp,
        reading: Reading,
        may_fill: bool,
    ) -> Option<Settled> {
        let (feature, was_ready) = (self.feature, self.scale.is_ready());
        let seconds =
            (at.millis() - std::mem::replace(&mut self.seen_at, at).millis()).max(0) as f32 / 1e3;
        // A baseline stops filling during a case, or it would learn the very change in question.
        let may_fill = !was_ready || (may_fill && self.case.is_none());
        let wager = self.scale.wager(feature, reading.score, may_fill, self.temper);
        if !was_ready {
            self.baseline_size += 1;
            if !feature.is_contrast() {
                self.baseline_mean +=
                    (reading.amount - self.baseline_mean) / self.baseline_size as f32;
            }
            return None;
        }
        self.leans[usize::from(self.next)] = (wager.draw.lean() * 100.0) as i8;
        self.next = (self.next + 1) % RECENT as u8;
        if self.case.is_some() {
            self.age_case(reading.amount);
        }
        if wager.draw.says_nothing() {
            return None;
        }
        let down = if feature.falls_matter() { Some(wager.reversed().payoffs()) } else { None };
        let payoffs = [Some(wager.payoffs()), down];
        for way in [Way::Up, Way::Down] {
            if let Some(payoffs) = &payoffs[way as usize] {
                let (bets, stretches) = self.side_mut(way);
                stretches.extend(bets, seconds, reading.amount);
                bets.settle(payoffs);
            }
        }
        Some(Settled { wager, payoffs })
    }

    #[inline(always)]
    fn side(&self, way: Way) -> Option<&Side> {
        if way == Way::Up { Some(&self.up) } else { self.down.0.as_deref() }
    }

    #[inline(always)]
    fn side_mut(&mut self, way: Way) -> &mut Side {
        if way == Way::Up { &mut self.up } else { self.down.0.get_or_insert_default() }
    }

    pub(super) fn evidence(&self, way: Way) -> f32 {
        self.side(way).map_or(0.0, |(bets, _)| bets.evidence())
    }

    /// The way with more evidence.
    pub(super) fn leading(&self) -> (Way, f32) {
        let [up, down] = [Way::Up, Way::Down].map(|way| (way, self.evidence(way)));
        if down.1 > up.1 { down } else { up }
    }

    /// Whether this opened or confirmed a case.
    pub(super) fn alarm(&mut self, way: Way) -> bool {
        let fresh = self.draft(way);
        self.side_mut(way).0 = Bets::default();
        let Some(case) = self.case.as_mut().filter(|case| case.way == way) else {
            self.case = Some(fresh.into());
            return true;
        };
        case.calm = 0;
        let counts = case.age >= CONFIRM_AFTER;
        case.alarms = case.alarms.saturating_add(counts.into());
        counts && case.alarms == 2
    }

    /// Whether an alarm now would open a material case.
    pub(super) fn looks_material(&self, way: Way) -> bool {
        self.sized(&self.draft(way)).2
    }

    fn draft(&self, way: Way) -> OpenCase {
        let (bets, stretches) = self.side(way).copied().unwrap_or_default();
        let stretch = stretches.likeliest(&bets);
        let ago = Duration::try_from_secs_f32(stretch.seconds).unwrap_or_default();
        let since = Timestamp::from_millis(self.seen_at.millis() - ago.as_millis() as i64);
        OpenCase {
            way,
            alarms: 1,
            since,
            age: 0,
            calm: 0,
            mean: stretch.mean,
            weight: stretch.exchanges,
            was_material: false,
        }
    }

    fn age_case(&mut self, amount: f32) {
        let Some(way) = self.open_way() else { return };
        let sign = self.is_leaning() || self.evidence(way) >= SIGN;
        // Not while its size rests on so few exchanges that it may be chance.
        let material =
            self.case.as_ref().is_some_and(|case| case.weight >= MEAN_OVER && self.sized(case).2);
        self.case.take_if(|case| {
            (case.age, case.calm, case.was_material) =
                (case.age.saturating_add(1), case.calm + 1, material);
            if sign {
                case.weight = (case.weight + 1.0).min(MEAN_OVER);
                case.mean += (amount - case.mean) / case.weight;
            }
            let confirmed = case.alarms >= 2;
            if sign && confirmed {
                case.calm = 0;
            }
            case.calm > if confirmed { FADE_AFTER } else { CONFIRM_WITHIN }
        });
    }

    /// The way of its case, if it has one.
    pub(super) fn open_way(&self) -> Option<Way> {
        self.case.as_ref().map(|case| case.way)
    }

    /// Whether the latest ranks still lean the way of its case.
    pub(super) fn is_leaning(&self) -> bool {
        self.open_way().is_some_and(|way| {
            let sum = self.leans.iter().map(|lean| i32::from(*lean)).sum::<i32>();
            let lean = sum as f32 / (100 * RECENT) as f32;
            (if way == Way::Up { lean } else { -lean }) >= LEANING
        })
    }

    /// How far the latest reading went the way of its case, from -1 to 1.
    pub(super) fn get_latest_lean(&self) -> Option<f32> {
        let lean = f32::from(self.leans[(usize::from(self.next) + RECENT - 1) % RECENT]) / 100.0;
        self.open_way().map(|way| if way == Way::Up { lean } else { -lean })
    }

    /// Whether it has moved materially, or is about to be found to have.
    pub(super) fn has_moved(&self) -> bool {
        let (way, evidence) = self.leading();
        match &self.case {
            Some(case) => (case.calm < FADE_AFTER || self.is_leaning()) && self.sized(case).2,
            None => evidence >= STRONG_SIGN && self.looks_material(way),
        }
    }

    /// Whether its wording has moved by more than a changed stamp could move it.
    pub(super) fn is_beyond_stamps(&self) -> bool {
        self.case.as_ref().map_or_else(|| self.draft(Way::Up).mean, |case| case.mean) >= 0.01
    }

    /// The baseline, the present value, and whether the difference is material.
    fn sized(&self, case: &OpenCase) -> (f64, f64, bool) {
        let [before, now] = [self.baseline_mean, case.mean]
            .map(|mean| self.feature.in_own_units(self.level + mean));
        // A contrast that has alarmed has found some change, however much the allowance for stamps took.
        let now = if self.feature.is_contrast() { now.max(0.1) } else { now };
        let leeway = if case.was_material { 1.5 } else { 1.0 };
        let that_way = (now > before) == (case.way == Way::Up);
        (
            before,
            now,
            that_way && self.feature.is_material(before, before + (now - before) * leeway),
        )
    }

    /// Its case, without the place where it happened.
    pub(super) fn case(&self) -> Option<Case> {
        let (case, signal) = (self.case.as_ref()?, self.feature.signal()?);
        // What is no more than a stamp is of no interest until it has lasted.
        if self.feature.is_contrast() && case.alarms < 2 && !self.is_beyond_stamps() {
            return None;
        }
        let ((baseline, now, material), (feature, unit)) =
            (self.sized(case), self.feature.name_and_unit());
        let (values, unit) = match self.feature.is_message_number() {
            true => ([100.0, to_percent(baseline, now)], Evidence::RELATIVE_UNIT),
            false => ([baseline, now], unit),
        };
        let evidence = Evidence {
            baseline_exchanges: self.baseline_size,
            ..Evidence::new(feature, values, unit, case.since)
        };
        Some(Case::new(signal, case.alarms, material, evidence))
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.case.iter_mut().map(|case| &mut case.since).chain([&mut self.seen_at]));
    }

    pub(super) fn drop_evidence(&mut self) {
        (self.up, self.down, self.leans, self.case) = Default::default();
    }
}

/// `now` in whole percent of `baseline`. The mean of a constant is that constant, so no mean of a
/// message's numbers may leave the observer (N-7).
fn to_percent(baseline: f64, now: f64) -> f64 {
    const MAX_CHANGE: f64 = 9999.0;
    let change = (now - baseline) / baseline.abs().max(f64::MIN_POSITIVE) * 100.0;
    100.0 + change.clamp(-MAX_CHANGE, MAX_CHANGE).round()
}
