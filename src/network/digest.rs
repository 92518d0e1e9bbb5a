//! SHA-256 digests in the one form that the papers and the attestations use.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use super::serde_as_text;

/// Written as `sha256:` and 64 lowercase hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("a digest is `sha256:` and 64 lowercase hex digits")]
pub struct BadDigest;

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Enough digits to tell digests apart on a screen.
    pub fn short(&self) -> String {
        to_hex(&self.0[..4])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "sha256:{}", to_hex(&self.0))
    }
}

impl FromStr for Digest {
    type Err = BadDigest;

    fn from_str(text: &str) -> Result<Self, BadDigest> {
        text.strip_prefix("sha256:").and_then(from_hex).map(Self).ok_or(BadDigest)
    }
}

serde_as_text!(Digest);

pub fn to_hex(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(bytes)
}

/// Exactly `N` bytes from lowercase hex.
pub fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    base16ct::lower::decode_vec(text).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_canonical_spelling_parses() {
        let good = Digest::of("x").to_string();
        assert_eq!(good.parse::<Digest>().unwrap(), Digest::of("x"));
        let upper = format!("sha256:{}", good[7..].to_uppercase());
        for bad in [&upper, &good[7..], &good[..70], &format!("{good}00")] {
            assert!(bad.parse::<Digest>().is_err(), "{bad}");
        }
    }
}
