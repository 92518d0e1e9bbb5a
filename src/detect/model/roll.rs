//! Which tokens have a row in a table. Most agents use few of those that there are, so rows for
//! just those keep a table small, and quick to weigh.

use serde::{Deserialize, Serialize};

/// For each 32 tokens: which are on the roll, and how many before them are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Roll(Box<[(u32, u16)]>);

impl Roll {
    /// With a bit for each token.
    pub(super) fn new(tokens: &[u64]) -> Self {
        let mut count = 0;
        let entry = |bits: u32| {
            let before = count;
            count += bits.count_ones() as u16;
            (bits, before)
        };
        Self(
            tokens.iter().flat_map(|bits| [*bits as u32, (bits >> 32) as u32]).map(entry).collect(),
        )
    }

    pub(super) fn size(&self) -> usize {
        self.0.len() * 32
    }

    pub(super) fn len(&self) -> usize {
        self.0.last().map_or(0, |(bits, before)| usize::from(*before) + bits.count_ones() as usize)
    }

    /// The token's row, or else where that would go. Rows are in the order of their tokens.
    #[inline(always)]
    pub(super) fn row(&self, token: usize) -> Result<usize, usize> {
        let ((bits, before), bit) = (self.0[token / 32], 1_u32 << (token % 32));
        let row = usize::from(before) + (bits & (bit - 1)).count_ones() as usize;
        if bits & bit == 0 { Err(row) } else { Ok(row) }
    }

    pub(super) fn add(&mut self, token: usize) {
        self.0[token / 32].0 |= 1 << (token % 32);
        self.0[token / 32 + 1..].iter_mut().for_each(|(_, before)| *before += 1);
    }
}
