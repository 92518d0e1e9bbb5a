//! The direction in which an agent's live replies have moved, as a weight for each feature.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::paired::{FEATURE_COUNT, ReplyFeatures};
use crate::detect::sketch::Sketch;

const BASELINE_REPLIES: usize = 200;
/// A short window follows a sudden change, and a long one a slight change.
const WINDOWS: [usize; 3] = [25, 50, 100];
/// A feature gets a weight if its frequency has moved by this many standard errors.
const MIN_DEVIATIONS: f32 = 2.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::detect) struct LiveContrast {
    /// For each feature, the baseline replies that have it.
    baseline_counts: Vec<u8>,
    /// The identities of the baseline replies.
    baseline_members: Vec<u32>,
    /// Newest first.
    recent: VecDeque<ReplyFeatures>,
}

impl Default for LiveContrast {
    fn default() -> Self {
        Self {
            baseline_counts: vec![0; FEATURE_COUNT],
            baseline_members: Vec::new(),
            recent: VecDeque::new(),
        }
    }
}

impl LiveContrast {
    /// The latest replies are large, so they are kept only if `has_canaries`.
    pub(in crate::detect) fn observe(
        &mut self,
        sketch: &Sketch,
        baseline_exchanges: u32,
        has_canaries: bool,
    ) {
        let is_baseline =
            self.baseline_members.len() < BASELINE_REPLIES.min(baseline_exchanges as usize);
        if !is_baseline && !has_canaries {
            return;
        }
        let Some(reply) = ReplyFeatures::read(&sketch.sample, sketch.sample.ask.canary_id) else {
            return;
        };
        if is_baseline {
            reply
                .features
                .iter()
                .for_each(|feature| self.baseline_counts[usize::from(*feature)] += 1);
            self.baseline_members.push(reply.identity);
        } else {
            self.recent.push_front(reply);
            self.recent.truncate(WINDOWS[WINDOWS.len() - 1]);
        }
    }

    /// Log odds ratios of recent against baseline replies. The test is valid only if the weights do
    /// not depend on the replies that it compares, so one live copy of each of those is left out.
    pub(super) fn learn_weights<'a>(
        &self,
        compared: impl Iterator<Item = &'a ReplyFeatures>,
    ) -> Vec<f32> {
        let (mut counts, mut members) =
            (self.baseline_counts.clone(), self.baseline_members.clone());
        let mut recent = Vec::from_iter(&self.recent);
        for reply in compared {
            if let Some(index) = members.iter().position(|member| *member == reply.identity) {
                members.swap_remove(index);
                for feature in reply.features.iter().map(|feature| usize::from(*feature)) {
                    counts[feature] = counts[feature].saturating_sub(1);
                }
            } else if let Some(index) =
                recent.iter().position(|live| live.identity == reply.identity)
            {
                recent.remove(index);
            }
        }
        let mut weights = vec![0.0; FEATURE_COUNT];
        for window in WINDOWS.map(|size| &recent[..size.min(recent.len())]) {
            let mut recent_counts = vec![0_u8; FEATURE_COUNT];
            for feature in window.iter().flat_map(|reply| &reply.features) {
                recent_counts[usize::from(*feature)] += 1;
            }
            let (old_total, new_total) = (members.len() as f32, window.len() as f32);
            for ((weight, old), new) in weights.iter_mut().zip(&counts).zip(recent_counts) {
                let (old, new) = (f32::from(*old), f32::from(new));
                let pooled = (old + new) / (old_total + new_total);
                let variance = pooled * (1.0 - pooled) * (old_total.recip() + new_total.recip());
                if old + new >= 4.0
                    && (new / new_total - old / old_total).powi(2)
                        > MIN_DEVIATIONS.powi(2) * variance
                {
                    // The prior is the pooled frequency, so that a small window favors no feature.
                    let odds = |count: f32, total: f32| {
                        (count + 2.0 * pooled) / (total - count + 2.0 * (1.0 - pooled))
                    };
                    *weight += (odds(new, new_total) / odds(old, old_total)).ln();
                }
            }
        }
        weights
    }

    pub(in crate::detect) fn drop_evidence(&mut self) {
        self.recent.clear();
    }
}
