//! Exchanges that resemble their neighbours, as the turns of a conversation do, carry less
//! evidence each. A temper is the share of its evidence that one exchange is allowed.

use std::sync::Arc;

use super::scale::MIN_VALUES;
use super::sketch::{Bits, Sample};

const IN_CONVERSATION: f32 = 0.65;
/// Standard errors by which neighbours must be more alike than strangers.
const BEYOND_CHANCE: f32 = 4.0;

/// From one feature's `leans`, in the order that they arrived.
pub(super) fn temper_of_leans(leans: &[f32]) -> f32 {
    // After an outlier among the first values, every tie leans slightly the same way. That is no
    // run unless later values deviate as much as one outlier does.
    if leans.iter().skip(MIN_VALUES.into()).map(|lean| lean * lean).sum::<f32>() < 1.0 {
        return 1.0;
    }
    let product = |lag| leans.iter().zip(leans.iter().skip(lag)).map(|(a, b)| a * b).sum::<f32>();
    let correlation = (1..=4).map(product).sum::<f32>() / product(0).max(1e-9);
    let chance = 4.5 / (leans.len().max(1) as f32).sqrt();
    (1.0 + 6.0 * (correlation - chance)).max(1.0).recip()
}

/// From the words that replies share, which show a conversation where no one feature does.
pub(super) fn temper_of_replies(samples: &[Arc<Sample>]) -> f32 {
    let set = |sample: &Arc<Sample>| {
        let mut set = Bits::<16>::default();
        let grams = &sample.answer.as_ref()?.prose.grams;
        grams.iter().for_each(|gram| set.insert(usize::from(*gram)));
        Some((set, (set.len().max(1) as f32).sqrt()))
    };
    let replies: Vec<_> = samples.iter().filter_map(set).collect();
    let cosines = |lags: [usize; 2]| -> Vec<f32> {
        let pairs = lags.map(|lag| replies.iter().zip(replies.iter().cycle().skip(lag)));
        pairs
            .into_iter()
            .flatten()
            .map(|(a, b)| a.0.shared_with(&b.0) as f32 / (a.1 * b.1))
            .collect()
    };
    let (near, far) = (cosines([1, 2]), cosines([replies.len() / 4, replies.len() / 3]));
    let count = near.len().max(1) as f32;
    let [near_mean, far_mean] = [&near, &far].map(|all| all.iter().sum::<f32>() / count);
    let variance = far.iter().map(|cosine| (cosine - far_mean).powi(2)).sum::<f32>() / count;
    // Replies from one template hardly vary, and then the least difference would pass.
    let error = (variance.max(1e-3) / count).sqrt();
    if near_mean - far_mean > BEYOND_CHANCE * error { IN_CONVERSATION } else { 1.0 }
}
