//! How much of a text is made of tokens that the baseline seldom had.

use serde::{Deserialize, Serialize};

/// A token is rare if fewer than this share of the baseline's texts had it.
const RARE: f32 = 0.03;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Novelty {
    /// For each token, whether enough texts had it, and whether they would without any one of them.
    common: [Vec<u64>; 2],
}

impl Novelty {
    pub(super) fn learn<'a>(size: usize, texts: impl Iterator<Item = &'a [u16]>) -> Self {
        let (mut counts, mut all) = (vec![0_u32; size], 0.0);
        for tokens in texts {
            tokens.iter().for_each(|token| counts[usize::from(*token)] += 1);
            all += 1.0;
        }
        let enough = (all * RARE).ceil() as u32;
        let word = |counts: &[u32], least| {
            counts.iter().rfold(0, |bits, count| bits << 1 | u64::from(*count >= least))
        };
        Self {
            common: [enough, enough + 1]
                .map(|least| counts.chunks(64).map(|c| word(c, least)).collect()),
        }
    }

    pub(super) fn share(&self, tokens: &[u16], in_baseline: bool) -> f32 {
        let common = &self.common[usize::from(in_baseline)];
        let known = tokens
            .iter()
            .map(|token| common[usize::from(token / 64)] >> (token % 64) & 1)
            .sum::<u64>();
        1.0 - known as f32 / tokens.len().max(1) as f32
    }
}
