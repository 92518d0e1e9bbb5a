//! A paired permutation test that needs no direction: whether the differences between present and
//! reference replies resemble each other more than they would with random signs.

use super::paired::FEATURE_COUNT;

/// With none of this many permutations as extreme as the data, the p-value is 0.00005.
const PERMUTATIONS: usize = 20_000;
/// Each pair takes one bit of a random word.
const MAX_PAIRS: usize = u64::BITS as usize;
const SEED: u64 = 0x6e65_7276;

/// Each pair holds the features of a reference reply and of a present reply.
pub(super) fn has_common_direction(pairs: &[[&[u16]; 2]]) -> bool {
    let differences = Vec::from_iter(pairs.iter().take(MAX_PAIRS).map(compute_difference));
    let count = differences.len();
    let mut similarities = vec![vec![0.0_f32; count]; count];
    for (row, first) in differences.iter().enumerate() {
        for (column, second) in differences[..row].iter().enumerate() {
            let product =
                first.nonzero.iter().map(|index| first.values[*index] * second.values[*index]);
            similarities[row][column] = product.sum();
        }
    }
    let compute_statistic = |flips: u64| {
        let signs: [f32; MAX_PAIRS] =
            std::array::from_fn(|index| if flips >> index & 1 == 1 { -1.0 } else { 1.0 });
        let rows = similarities.iter().enumerate().map(|(row, values)| {
            signs[row]
                * values[..row].iter().zip(&signs).map(|(value, sign)| value * sign).sum::<f32>()
        });
        rows.sum::<f32>()
    };
    let (observed, mut rng) = (compute_statistic(0), fastrand::Rng::with_seed(SEED));
    // Under no change this stops after a few permutations.
    (0..PERMUTATIONS).all(|_| compute_statistic(rng.u64(..)) < observed)
}

/// A unit vector, unless the replies have the same features.
struct Difference {
    values: Vec<f32>,
    nonzero: Vec<usize>,
}

fn compute_difference([reference, present]: &[&[u16]; 2]) -> Difference {
    let mut values = vec![0.0; FEATURE_COUNT];
    present.iter().for_each(|feature| values[usize::from(*feature)] += 1.0);
    reference.iter().for_each(|feature| values[usize::from(*feature)] -= 1.0);
    let nonzero = Vec::from_iter((0..FEATURE_COUNT).filter(|index| values[*index] != 0.0));
    let norm = (nonzero.len() as f32).sqrt();
    nonzero.iter().for_each(|index| values[*index] /= norm);
    Difference { values, nonzero }
}
