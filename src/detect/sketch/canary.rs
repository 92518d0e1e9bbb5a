//! What a canary's sketch holds beyond a live one, so that two replies can be compared exactly.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use super::bits::Bits;
use super::shape::Affix;
use super::tokens::Token;
use crate::network::CanaryId;

/// Every prefix up to this length is hashed, and longer ones at steps of under 1%.
const EXACT_PREFIX_BYTES: usize = 256;
/// A shorter cut may be a number that has lost its last digits.
const MIN_CUT_BYTES: usize = 8;
/// An earlier ending is searched for this many tokens before the end of a reply.
const SUFFIX_TOKENS: std::ops::Range<usize> = 4..128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::detect) struct CanarySample {
    pub(in crate::detect) id: CanaryId,
    pub(in crate::detect) repetition: u8,
    /// None if the call got no reply.
    pub(in crate::detect) text: Option<TextHashes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::detect) struct TextHashes {
    /// Of the whole text, or of the canonical form of JSON, whose keys may come in any order.
    pub(in crate::detect) digest: u32,
    byte_count: usize,
    prefixes: Vec<u16>,
    /// The hash of the ending that the text would have if it stopped at each of its last tokens.
    inner_endings: Vec<u32>,
    tokens: Bits<32>,
    last_token: Option<u32>,
}

impl TextHashes {
    /// `tokens` are those of the two ends of `text`.
    pub(super) fn read(text: &str, tokens: &[Token], hasher: &SipHasher13) -> Self {
        let parsed = serde_json::from_str::<Value>(text).ok();
        let sorted = parsed.map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        let (mut state, mut offset, mut prefixes) = (*hasher, 0, Vec::new());
        loop {
            let step = if offset < EXACT_PREFIX_BYTES { 1 } else { offset / 128 };
            let Some(bytes) = text.as_bytes().get(offset..offset + step) else { break };
            state.write(bytes);
            prefixes.push(state.finish() as u16);
            offset += step;
        }
        let ends = SUFFIX_TOKENS.filter_map(|count| tokens.len().checked_sub(count));
        let mut token_set = Bits::default();
        tokens.iter().for_each(|token| token_set.insert(token.hash as usize));
        Self {
            digest: hasher.hash(sorted.as_deref().unwrap_or(text).as_bytes()) as u32,
            byte_count: text.len(),
            prefixes,
            inner_endings: ends
                .map(|end| Affix::compute_hash(tokens[..end].iter().rev(), hasher))
                .collect(),
            tokens: token_set,
            last_token: tokens.last().map(|token| token.hash),
        }
    }

    /// Whether this text is `reference` with at least [`MIN_CUT_BYTES`] cut from its end.
    pub(in crate::detect) fn is_prefix_of(&self, reference: &Self) -> bool {
        self.byte_count + MIN_CUT_BYTES <= reference.byte_count
            && !self.prefixes.is_empty()
            && reference.prefixes.starts_with(&self.prefixes)
    }

    /// Whether it ends in a token that `reference` lacks, as a text that is cut inside a word does.
    pub(in crate::detect) fn ends_in_fragment_of(&self, reference: &Self) -> bool {
        self.last_token.is_some_and(|hash| !reference.tokens.contains(hash as usize))
    }

    /// Whether it goes on after a passage that has the hash `ending`.
    pub(in crate::detect) fn continues_after(&self, ending: &Affix) -> bool {
        self.inner_endings.contains(&ending.hash)
    }
}
