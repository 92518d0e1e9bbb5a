//! The head of a log as a C2SP signed note: origin, size and root.

use std::fmt;
use std::str::FromStr;

use base64ct::{Base64, Encoding};
use ed25519_dalek::{Signer, VerifyingKey};

use super::canonical::SAFE_INTEGER;
use super::merkle::{Hash, Head};
use super::{Identity, Rejection, Role, TrustedKeys};
use crate::network::{Digest, WholeSecond, serde_as_text};

const MAX_SIGNATURES: usize = 100;

/// Well formed, which says nothing of who signed it.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub prober: String,
    pub head: Head,
    /// Each signer's name, and its key hint followed by its signature.
    signatures: Vec<(String, Vec<u8>)>,
}

impl Identity {
    /// Only ever sign a head whose leaves are all on disk.
    pub fn checkpoint(&self, head: Head) -> Checkpoint {
        let unsigned = Checkpoint { prober: self.prober().into(), head, signatures: Vec::new() };
        let signatures = self.signers(Role::Log).map(|key| {
            let hint = key_hint(self.prober(), &key.verifying_key());
            let signature = key.sign(unsigned.text().as_bytes()).to_bytes();
            (self.prober().into(), [&hint[..], &signature].concat())
        });
        Checkpoint { signatures: signatures.collect(), ..unsigned }
    }
}

fn key_hint(name: &str, key: &VerifyingKey) -> [u8; 4] {
    let digest = Digest::of([name.as_bytes(), b"\n\x01", key.as_bytes()].concat());
    std::array::from_fn(|index| digest.bytes()[index])
}

impl Checkpoint {
    /// Whether its prober vouches for it, with a key that is good for what was issued at this time.
    /// Signatures by unknown keys are ignored, which leaves room for witnesses.
    pub fn check(&self, keys: &TrustedKeys, issued_at: WholeSecond) -> Result<(), Rejection> {
        let text = self.text();
        keys.vouch((&self.prober, Role::Log), issued_at, |_, key| {
            let hint = key_hint(&self.prober, key);
            (self.signatures.iter().filter(|(name, _)| *name == self.prober))
                .filter_map(|(_, blob)| blob.strip_prefix(&hint))
                .map(|signature| keys.recall(key, text.as_bytes(), signature))
                .min()
        })
    }

    fn text(&self) -> String {
        format!("{}\n{}\n{}\n", self.prober, self.head.size, Base64::encode_string(&self.head.root))
    }

    fn parse(note: &str) -> Option<Self> {
        if note.chars().any(|c| c < ' ' && c != '\n') {
            return None;
        }
        let (body, signatures) = note.strip_suffix('\n')?.rsplit_once("\n\n")?;
        let [origin, digits, root] = body.split('\n').collect::<Vec<_>>()[..] else { return None };
        let size =
            digits.parse().ok().filter(|n: &u64| *n <= SAFE_INTEGER && n.to_string() == digits)?;
        let root: Hash = Base64::decode_vec(root).ok()?.try_into().ok()?;
        let signature = |line: &str| {
            let (name, blob) = line.strip_prefix("\u{2014} ")?.split_once(' ')?;
            Some((name.into(), Base64::decode_vec(blob).ok()?))
        };
        let signatures: Vec<_> = signatures.split('\n').map(signature).collect::<Option<_>>()?;
        (signatures.len() <= MAX_SIGNATURES).then(|| Self {
            prober: origin.into(),
            head: Head { size, root },
            signatures,
        })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.text())?;
        self.signatures.iter().try_for_each(|(name, blob)| {
            writeln!(out, "\u{2014} {name} {}", Base64::encode_string(blob))
        })
    }
}

impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(note: &str) -> Result<Self, Self::Err> {
        Self::parse(note).ok_or("the checkpoint is malformed")
    }
}

serde_as_text!(Checkpoint);
