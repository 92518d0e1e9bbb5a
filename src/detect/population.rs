//! The callers and request templates that a baseline was learned from. It says nothing about any
//! others, such as a second tenant or a product among sums, so those get a baseline of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::feature::{Feature, Readings};
use super::model::{Model, Role};
use super::sketch::{Ask, Sample};

/// With more distinct values than this, or more than `MAX_SINGLETON_SHARE` of them seen only once,
/// a new value is ordinary and the population is open.
const MAX_VALUES: usize = 32;
const MAX_SINGLETON_SHARE: f32 = 0.03;
const MIN_COHORT_SIZE: usize = 5;
/// Cohorts whose means are this many standard deviations apart do not share a baseline.
const MIN_EFFECT_SIZE: f32 = 2.0;
/// The caller and the template of a request.
const DIMENSIONS: [fn(&Ask) -> Option<u32>; 2] = [|ask| ask.caller, |ask| ask.template];

/// For each of [`DIMENSIONS`], the values that belong to it, or None if any does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Population([Option<Vec<u32>>; 2]);

impl Population {
    /// Leaves out the cohorts whose replies are unlike those of the largest, since a shift in the mix
    /// would otherwise look like a change in the agent.
    pub(super) fn learn(samples: &[Arc<Sample>]) -> Self {
        let mut measured = None;
        Self(DIMENSIONS.map(|get_value| {
            let mut cohorts: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
            for (index, sample) in samples.iter().enumerate() {
                cohorts.entry(get_value(&sample.ask)?).or_default().push(index);
            }
            let singleton_count = cohorts.values().filter(|members| members.len() == 1).count();
            if cohorts.len() > MAX_VALUES
                || singleton_count as f32 > MAX_SINGLETON_SHARE * samples.len() as f32
            {
                return None;
            }
            let largest = cohorts.values().max_by_key(|members| members.len())?.clone();
            cohorts.retain(|_, members| {
                *members == largest || {
                    let (model, readings) =
                        measured.get_or_insert_with(|| Model::learn(Role::Callee, samples));
                    let differs =
                        |feature| differs_in(feature, model, readings, [&largest, members]);
                    !differs(Feature::Numbers) && !differs(Feature::Length)
                }
            });
            Some(cohorts.into_keys().collect())
        }))
    }

    pub(super) fn includes(&self, ask: &Ask) -> bool {
        self.0.iter().zip(DIMENSIONS).all(|(values, get_value)| {
            values
                .as_ref()
                .zip(get_value(ask))
                .is_none_or(|(values, value)| values.contains(&value))
        })
    }
}

/// `cohorts` hold indexes into `readings`.
fn differs_in(
    feature: Feature,
    model: &Model,
    readings: &[Readings],
    cohorts: [&[usize]; 2],
) -> bool {
    let moments = cohorts.map(|members| {
        let scores = members.iter().filter_map(|index| Some(readings[*index].get(feature)?.score));
        let scores = Vec::from_iter(scores);
        let mean = scores.iter().sum::<f32>() / scores.len() as f32;
        let variance =
            scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / scores.len() as f32;
        (scores.len() >= MIN_COHORT_SIZE).then_some((mean, variance))
    });
    let [Some((first, first_variance)), Some((second, second_variance))] = moments else {
        return false;
    };
    let [before, after] =
        [first, second].map(|mean| feature.in_own_units(model.level(feature) + mean));
    (first - second).abs()
        >= MIN_EFFECT_SIZE * f32::midpoint(first_variance, second_variance).sqrt()
        && feature.is_material(before, after)
}
