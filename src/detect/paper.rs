//! The fixed thresholds of NERVE section 3.1, tried at every scan. It is here to be compared with.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Method;
use super::sketch::{Grams, Sample, Sketch};
use super::watch::Finding;
use crate::network::{Case, Evidence, Jump, Signal, Timestamp};

/// Current activation is over this many cycles, which is the paper's hour.
const WINDOW: u32 = 60;
/// The current fingerprint is over this many replies.
const RECENT: usize = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PaperWatch<S = Arc<Sample>> {
    first_at: Timestamp,
    /// Set once the baseline is complete.
    learned_at: Option<Timestamp>,
    baseline: Activation,
    /// The sum of the baseline's replies, each a unit vector over the grams.
    embedding: Vec<f32>,
    this_cycle: Activation,
    cycles: VecDeque<(Timestamp, Activation)>,
    recent: VecDeque<S>,
    cases: BTreeMap<Signal, Breach>,
}

/// A case as baselines store it. That format has no field names, so this layout is fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Breach {
    signal: Signal,
    alarms: u32,
    material: bool,
    excuse: Option<String>,
    evidence: Evidence,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Activation {
    messages: u32,
    latency: Moments,
    entropy: Moments,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments([f64; 3]);

impl Moments {
    fn of(value: Option<f32>) -> Self {
        Self(value.map(f64::from).map_or([0.0; 3], |value| [1.0, value, value * value]))
    }

    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }

    fn mean(self) -> f64 {
        self.0[1] / self.0[0]
    }

    /// How many standard errors the mean of `now` is from this one.
    fn deviation_of(self, now: Self) -> f64 {
        let variance = (self.0[2] / self.0[0] - self.mean().powi(2)).max(1e-4);
        (now.mean() - self.mean()).abs() / (variance / now.0[0]).sqrt()
    }
}

impl Activation {
    fn plus(self, other: Self) -> Self {
        let (latency, entropy) =
            (self.latency.plus(other.latency), self.entropy.plus(other.entropy));
        Self { messages: self.messages + other.messages, latency, entropy }
    }
}

impl<S> PaperWatch<S> {
    pub(super) fn map_samples<T>(self, convert: impl Fn(S) -> T) -> PaperWatch<T> {
        let Self { first_at, learned_at, baseline, embedding, this_cycle, cycles, recent, cases } =
            self;
        let recent = recent.into_iter().map(convert).collect();
        PaperWatch { first_at, learned_at, baseline, embedding, this_cycle, cycles, recent, cases }
    }
}

impl PaperWatch {
    pub(super) fn new(first_at: Timestamp) -> Self {
        Self {
            first_at,
            learned_at: None,
            baseline: Activation::default(),
            embedding: vec![0.0; Grams::SIZE],
            this_cycle: Activation::default(),
            cycles: VecDeque::new(),
            recent: VecDeque::new(),
            cases: BTreeMap::new(),
        }
    }

    pub(super) fn observe(&mut self, Sketch { at, sample, .. }: &Sketch, method: Method) {
        let entropy = Moments::of(sample.answer.as_ref().map(|answer| answer.prose.entropy));
        let one = Activation { messages: 1, latency: Moments::of(sample.latency_ms), entropy };
        self.this_cycle = self.this_cycle.plus(one);
        if sample.answer.is_some() {
            self.recent.push_front(sample.clone());
            self.recent.truncate(RECENT);
        }
        if self.learned_at.is_none() {
            self.baseline = self.baseline.plus(one);
            embed(sample, &mut self.embedding);
            self.learned_at = (self.baseline.messages >= method.baseline_exchanges).then_some(*at);
        }
    }

    /// A threshold that is passed at two scans running is a confirmed case.
    pub(super) fn end_cycle(&mut self, now: Timestamp, method: Method) {
        let (latest, window) = (std::mem::take(&mut self.this_cycle), method.cycle * WINDOW);
        if latest.messages == 0 {
            return;
        }
        self.cycles.retain(|(ended, _)| now - *ended < window);
        self.cycles.push_back((now, latest));
        let Some(learned_at) = self.learned_at else { return };
        let before = std::mem::take(&mut self.cases);
        for (signal, feature, values, unit) in self.breaches(now, learned_at, window, method) {
            let standing = before.get(&signal);
            let since = standing.map_or(now, |case| case.evidence.since);
            let evidence = Evidence {
                baseline_exchanges: self.baseline.messages,
                ..Evidence::new(feature, values, unit, since)
            };
            let alarms = standing.map_or(1, |case| case.alarms.saturating_add(1));
            self.cases.entry(signal).or_insert(Breach {
                signal,
                alarms,
                material: true,
                excuse: None,
                evidence,
            });
        }
    }

    fn breaches(
        &self,
        now: Timestamp,
        learned_at: Timestamp,
        window: Duration,
        Method { thresholds: limits, cycle, .. }: Method,
    ) -> Vec<(Signal, &'static str, [f64; 2], &'static str)> {
        let (then, current) =
            (self.baseline, self.cycles.iter().fold(Activation::default(), |all, c| all.plus(c.1)));
        let minutes = |span: Duration| span.max(cycle).as_secs_f64() / 60.0;
        let watched = minutes(window.min(now - self.first_at));
        let rates = [
            f64::from(then.messages) / minutes(learned_at - self.first_at),
            f64::from(current.messages) / watched,
        ];
        let rate_deviation = (rates[1] - rates[0]).abs() * (watched / rates[0]).sqrt();
        let latencies = [then.latency.mean(), current.latency.mean()];
        let entropies = [then.entropy.mean(), current.entropy.mean()];
        let (distance, sigmas) = (self.cosine_distance(), limits.activation_deviation);
        let tests = [
            (
                distance > limits.fingerprint_drift,
                Signal::Fingerprint,
                "cosine distance from the baseline",
                [0.0, distance],
                "",
            ),
            (rate_deviation > sigmas, Signal::Activation, "message rate", rates, " a minute"),
            (
                then.latency.deviation_of(current.latency) > sigmas,
                Signal::Activation,
                "latency",
                latencies,
                " ms",
            ),
            (
                then.entropy.deviation_of(current.entropy) > sigmas,
                Signal::Activation,
                "output entropy",
                entropies,
                " bits",
            ),
            (
                rates[1] > rates[0] * limits.message_rate_anomaly,
                Signal::Rate,
                "message rate",
                rates,
                " a minute",
            ),
            (
                latencies[1] > latencies[0] * limits.latency_anomaly,
                Signal::Latency,
                "latency",
                latencies,
                " ms",
            ),
        ];
        let passed = tests.into_iter().filter(|test| test.0);
        passed.map(|(_, signal, feature, values, unit)| (signal, feature, values, unit)).collect()
    }

    fn cosine_distance(&self) -> f64 {
        let mut current = vec![0.0; Grams::SIZE];
        self.recent.iter().for_each(|sample| embed(sample, &mut current));
        let dot =
            |a: &[f32], b: &[f32]| f64::from(a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>());
        let baseline = &self.embedding;
        1.0 - dot(&current, baseline) / (dot(&current, &current) * dot(baseline, baseline)).sqrt()
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        let case = |Breach { signal, alarms, material, evidence, .. }| {
            Case::new(signal, alarms, material, evidence)
        };
        self.cases.values().cloned().map(move |breach| Finding { case: case(breach), live: true })
    }

    pub(super) fn is_learned(&self) -> bool {
        self.learned_at.is_some()
    }

    pub(super) fn follow_clock(&mut self, jump: Jump) {
        jump.carry(self.learned_at.iter_mut().chain([&mut self.first_at]));
        jump.carry(self.cycles.iter_mut().map(|(at, _)| at));
    }

    pub(super) fn drop_evidence(&mut self) {
        (self.cycles, self.recent, self.cases) = Default::default();
    }
}

fn embed(sample: &Sample, sum: &mut [f32]) {
    let grams = sample.answer.as_ref().map_or(&[][..], |answer| &answer.prose.grams);
    let length = (grams.len() as f32).sqrt().recip();
    grams.iter().for_each(|gram| sum[usize::from(*gram)] += length);
}
