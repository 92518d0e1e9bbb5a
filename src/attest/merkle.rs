//! The RFC 6962 tree of a prober's log.
//!
//! Roots and proofs are built from stored hashes of complete subtrees, so an append costs the
//! logarithm of the log's size. Proofs are checked by `ct-merkle`, which shares no code with that.

use std::convert::Infallible;
use std::ops::Range;

use ct_merkle::{ConsistencyProof, InclusionProof, RootHash};
use sha2::Sha256;

use crate::network::Digest;

pub type Hash = [u8; 32];

/// The complete subtree over the `index`th run of 2^`level` leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subtree {
    pub level: u32,
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub size: u64,
    pub root: Hash,
}

/// A tree of `size` leaves, read through `stored`.
pub struct Tree<F> {
    pub size: u64,
    pub stored: F,
}

impl<E, F: Fn(Subtree) -> Result<Hash, E>> Tree<F> {
    /// The subtrees that one more leaf completes, for the caller to store.
    pub fn append(&self, leaf: &[u8]) -> Result<Vec<(Subtree, Hash)>, E> {
        self.append_hash(leaf_hash(leaf))
    }

    fn append_hash(&self, mut hash: Hash) -> Result<Vec<(Subtree, Hash)>, E> {
        let mut subtree = Subtree { level: 0, index: self.size };
        let mut completed = vec![(subtree, hash)];
        while subtree.index % 2 == 1 {
            hash = parent((self.stored)(Subtree { index: subtree.index - 1, ..subtree })?, hash);
            subtree = Subtree { level: subtree.level + 1, index: subtree.index / 2 };
            completed.push((subtree, hash));
        }
        Ok(completed)
    }

    pub fn head(&self) -> Result<Head, E> {
        Ok(Head { size: self.size, root: self.hash(0..self.size)? })
    }

    /// The audit path of the leaf at `index`, from the leaf upwards.
    pub fn prove_inclusion(&self, index: u64) -> Result<Vec<Hash>, E> {
        Ok(self.descend(index, |leaves| leaves.end - leaves.start <= 1)?.0)
    }

    /// The proof that this tree extends its own first `old_size` leaves, of which there must be some.
    pub fn prove_consistency(&self, old_size: u64) -> Result<Vec<Hash>, E> {
        let (mut path, last) = self.descend(old_size - 1, |leaves| leaves.end <= old_size)?;
        // A subtree that starts at 0 is the old root, which the verifier already has.
        if last.start > 0 {
            path.insert(0, self.hash(last)?);
        }
        Ok(path)
    }

    /// Walks down towards a leaf. Returns the siblings passed, lowest first, and where it stopped.
    fn descend(
        &self,
        leaf: u64,
        arrived: impl Fn(&Range<u64>) -> bool,
    ) -> Result<(Vec<Hash>, Range<u64>), E> {
        let (mut leaves, mut path) = (0..self.size, Vec::new());
        while !arrived(&leaves) {
            let (left, right) = halves(leaves);
            let (near, far) = if left.contains(&leaf) { (left, right) } else { (right, left) };
            path.insert(0, self.hash(far)?);
            leaves = near;
        }
        Ok((path, leaves))
    }

    fn hash(&self, leaves: Range<u64>) -> Result<Hash, E> {
        match leaves.end - leaves.start {
            0 => Ok(*Digest::of([]).bytes()),
            width if width.is_power_of_two() => {
                (self.stored)(Subtree { level: width.ilog2(), index: leaves.start / width })
            }
            _ => {
                let (left, right) = halves(leaves);
                Ok(parent(self.hash(left)?, self.hash(right)?))
            }
        }
    }
}

/// A tree in memory: the hashes of its complete subtrees, by level.
#[derive(Debug, Default)]
pub(super) struct Levels(Vec<Vec<Hash>>);

impl Levels {
    pub(super) fn size(&self) -> u64 {
        self.0.first().map_or(0, |leaves| leaves.len() as u64)
    }

    pub(super) fn push(&mut self, leaf_hash: Hash) {
        let Ok(completed) = self.tree(self.size()).append_hash(leaf_hash);
        self.0.resize_with(self.0.len().max(completed.len()), Vec::new);
        self.0.iter_mut().zip(completed).for_each(|(level, (_, hash))| level.push(hash));
    }

    /// As it was at this size. None if it has not come so far.
    pub(super) fn head(&self, size: u64) -> Option<Head> {
        (size <= self.size()).then(|| self.tree(size).head().ok())?
    }

    fn tree(&self, size: u64) -> Tree<impl Fn(Subtree) -> Result<Hash, Infallible>> {
        Tree { size, stored: |at: Subtree| Ok(self.0[at.level as usize][at.index as usize]) }
    }
}

pub(super) fn leaf_hash(leaf: &[u8]) -> Hash {
    *Digest::of([&[0], leaf].concat()).bytes()
}

fn halves(leaves: Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = leaves.start + (leaves.end - leaves.start).next_power_of_two() / 2;
    (leaves.start..middle, middle..leaves.end)
}

fn parent(left: Hash, right: Hash) -> Hash {
    *Digest::of([&[1][..], &left, &right].concat()).bytes()
}

impl Head {
    pub fn includes(&self, leaf: &[u8], index: u64, path: &[Hash]) -> bool {
        InclusionProof::try_from_bytes(path.concat())
            .is_ok_and(|proof| self.root_hash().verify_inclusion(&leaf, index, &proof).is_ok())
    }

    pub fn extends(&self, old: &Self, path: &[Hash]) -> bool {
        ConsistencyProof::try_from_bytes(path.concat()).is_ok_and(|proof| {
            self.root_hash().verify_consistency(&old.root_hash(), &proof).is_ok()
        })
    }

    fn root_hash(&self) -> RootHash<Sha256> {
        RootHash::new(self.root.into(), self.size)
    }
}
