//! A set of hashes in a fixed number of bits.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(serialize = "[u64; N]: Serialize", deserialize = "[u64; N]: Deserialize<'de>"))]
pub(in crate::detect) struct Bits<const N: usize>([u64; N]);

impl<const N: usize> Default for Bits<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Bits<N> {
    pub(in crate::detect) const SIZE: usize = N * 64;

    pub(in crate::detect) fn insert(&mut self, hash: usize) {
        self.insert_if(true, hash);
    }

    /// With no branch, which would be hard to predict.
    pub(in crate::detect) fn insert_if(&mut self, is_wanted: bool, hash: usize) {
        self.0[hash / 64 % N] |= u64::from(is_wanted) << (hash % 64);
    }

    pub(in crate::detect) fn contains(&self, hash: usize) -> bool {
        self.0[hash / 64 % N] >> (hash % 64) & 1 == 1
    }

    pub(in crate::detect) fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    #[inline(always)]
    pub(in crate::detect) fn shared_with(&self, other: &Self) -> u32 {
        self.0.iter().zip(&other.0).map(|(own, other)| (own & other).count_ones()).sum()
    }

    pub(in crate::detect) fn extend(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    /// The same set in fewer bits.
    pub(in crate::detect) fn folded<const M: usize>(&self) -> Bits<M> {
        let mut folded = Bits::<M>::default();
        self.0.iter().enumerate().for_each(|(index, word)| folded.0[index % M] |= word);
        folded
    }

    pub(in crate::detect) fn members(&self) -> Vec<u16> {
        let mut members = Vec::with_capacity(self.len() as usize);
        for (index, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                members.push((index as u32 * 64 + word.trailing_zeros()) as u16);
                word &= word - 1;
            }
        }
        members
    }
}
