//! Searches bytes for the numbers of live traffic, in the encodings of sketches and baselines.

use std::collections::HashSet;

/// Ciphertext contains a given four bytes by chance. In 1 MB, one of the 120 encodings matches
/// with probability 0.03, and more than three match with probability below 1e-7.
pub(crate) const MAX_CHANCE_MATCHES: usize = 3;

/// The salaries in the replies of the agent `hr` in `stores/5.sql.gz`.
pub(crate) fn list_salaries() -> Vec<u32> {
    (0..60).map(|index| 41_017 + 2_311 * index).collect()
}

/// Counts the salaries that occur in `bytes` as an f32, directly or on the detector's asinh scale.
pub(crate) fn count_salaries(bytes: &[u8]) -> usize {
    let windows: HashSet<&[u8]> = bytes.windows(4).collect();
    let is_present = |salary: &u32| {
        let value = *salary as f32;
        let encodings = [value, (value * 20.0).ln()];
        encodings.iter().any(|encoding| windows.contains(&encoding.to_le_bytes()[..]))
    };
    list_salaries().into_iter().filter(is_present).count()
}
