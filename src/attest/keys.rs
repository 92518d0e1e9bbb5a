//! Public keys, and those that a reader trusts.

use std::collections::{BTreeMap, HashSet};
use std::sync::RwLock;

use base64ct::{Base64UrlUnpadded as Base64Url, Encoding};
use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use super::Rejection;
use super::canonical::Json;
use crate::network::{Digest, WholeSecond, display_as_serde};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Statement,
    Log,
}

/// In falling order of trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyStatus {
    Active,
    /// Good for statements issued up to its `not_after`.
    Retired,
    /// Good for nothing that it ever signed, since a thief can backdate.
    Revoked,
}

display_as_serde!(Role, KeyStatus);

/// A JWK with one prober and one role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicKey {
    kty: String,
    crv: String,
    x: String,
    /// Its RFC 7638 thumbprint.
    pub kid: String,
    #[serde(rename = "use", default = "for_signatures")]
    purpose: String,
    #[serde(rename = "nerve_prober")]
    pub prober: String,
    #[serde(rename = "nerve_role")]
    pub role: Role,
    #[serde(rename = "nerve_status")]
    pub status: KeyStatus,
    #[serde(rename = "nerve_not_after", default, skip_serializing_if = "Option::is_none")]
    pub not_after: Option<WholeSecond>,
}

fn for_signatures() -> String {
    "sig".into()
}

impl PublicKey {
    pub(super) fn new(key: &VerifyingKey, prober: &str, role: Role) -> Self {
        Self {
            kty: "OKP".into(),
            crv: "Ed25519".into(),
            x: Base64Url::encode_string(key.as_bytes()),
            kid: thumbprint(key),
            purpose: for_signatures(),
            prober: prober.into(),
            role,
            status: KeyStatus::Active,
            not_after: None,
        }
    }

    /// Whether it may vouch for what was issued at this time.
    pub(super) fn check(&self, issued_at: WholeSecond) -> Result<(), Rejection> {
        match self.status {
            KeyStatus::Active => Ok(()),
            KeyStatus::Retired if self.not_after.is_some_and(|end| issued_at <= end) => Ok(()),
            KeyStatus::Retired => Err(Rejection::RetiredKey(self.kid.clone())),
            KeyStatus::Revoked => Err(Rejection::RevokedKey(self.kid.clone())),
        }
    }

    pub fn revoke(&mut self) {
        (self.status, self.not_after) = (KeyStatus::Revoked, None);
    }

    /// Takes the other's standing if that is worse. No news ever brings a key back.
    pub fn restrict(&mut self, other: &Self) {
        let ends_sooner = other.status == self.status && other.not_after < self.not_after;
        if other.status > self.status || ends_sooner {
            (self.status, self.not_after) = (other.status, other.not_after);
        }
    }

    fn verifying_key(&self) -> Result<VerifyingKey, BadKeys> {
        (Base64Url::decode_vec(&self.x).ok())
            .and_then(|bytes| VerifyingKey::try_from(&bytes[..]).ok())
            .filter(|key| !key.is_weak() && thumbprint(key) == self.kid)
            .ok_or_else(|| BadKeys::Unsound(self.kid.clone()))
    }
}

/// RFC 7638.
pub(super) fn thumbprint(key: &VerifyingKey) -> String {
    let x = Base64Url::encode_string(key.as_bytes());
    let members = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#);
    Base64Url::encode_string(Digest::of(members).bytes())
}

/// A JWKS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeySet {
    pub keys: Vec<PublicKey>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadKeys {
    #[error("not a set of public keys: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it holds a private key")]
    Private,
    #[error("key {0} is weak, or is not the key that its id names")]
    Unsound(String),
    #[error("key {0} is listed twice")]
    Duplicate(String),
}

impl KeySet {
    /// Keys of other types are skipped.
    pub fn parse(jwks: &[u8]) -> Result<Self, BadKeys> {
        let json = Json::parse(jwks)?;
        if json.value().get("statement_key").is_some() {
            return Err(BadKeys::Private);
        }
        let mut set = Self::default();
        for key in json.member("keys").read::<Vec<Json>>()? {
            if key.value().get("d").is_some() {
                return Err(BadKeys::Private);
            }
            if key.value()["kty"] == "OKP" && key.value()["crv"] == "Ed25519" {
                set.keys.push(key.read()?);
            }
        }
        TrustedKeys::default().add(set.clone()).map(|()| set)
    }

    /// One value to compare for the whole set. A key's own id would vouch neither for the keys
    /// beside it nor for its prober and role.
    pub fn thumbprint(&self) -> String {
        let by_id = BTreeMap::from_iter(self.keys.iter().map(|key| (&key.kid, key)));
        Base64Url::encode_string(Json::of(&by_id).expect("keys are text").digest().bytes())
    }
}

/// Trust anchors, by key id. A key is never taken from the document that it is to verify.
#[derive(Debug, Default)]
pub struct TrustedKeys {
    keys: BTreeMap<String, (PublicKey, VerifyingKey)>,
    /// The digests of checkpoint signatures found good, since a site's documents all share one.
    proven: RwLock<HashSet<Digest>>,
}

impl TrustedKeys {
    pub fn add(&mut self, set: KeySet) -> Result<(), BadKeys> {
        for public in set.keys {
            let (kid, key) = (public.kid.clone(), public.verifying_key()?);
            if self.keys.insert(kid.clone(), (public, key)).is_some() {
                return Err(BadKeys::Duplicate(kid));
            }
        }
        Ok(())
    }

    /// Trusts a prober's own keys, as far as both it and any anchor do.
    pub fn add_own(&mut self, own: KeySet) -> Result<(), BadKeys> {
        own.keys.into_iter().try_for_each(|key| match self.keys.get_mut(&key.kid) {
            Some((known, _)) => {
                known.restrict(&key);
                Ok(())
            }
            None => self.add(KeySet { keys: vec![key] }),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn get(&self, kid: &str) -> Option<&PublicKey> {
        self.keys.get(kid).map(|(public, _)| public)
    }

    pub fn iter(&self) -> impl Iterator<Item = &PublicKey> {
        self.keys.values().map(|(public, _)| public)
    }

    /// One good signature is needed, and no bad one from a usable key. `signed` says whether a key
    /// claims to have signed, and if so whether that is true.
    pub(super) fn vouch(
        &self,
        (prober, role): (&str, Role),
        issued_at: WholeSecond,
        signed: impl Fn(&PublicKey, &VerifyingKey) -> Option<bool>,
    ) -> Result<(), Rejection> {
        let mut outcome = Err(Rejection::UnknownSigner(prober.into(), role));
        let own = self.keys.values().filter(|(key, _)| key.prober == prober && key.role == role);
        for (public, key) in own {
            match (signed(public, key), public.check(issued_at)) {
                (Some(false), Ok(())) => {
                    return Err(Rejection::BadSignature(public.kid.clone(), role));
                }
                (Some(_), standing) => outcome = outcome.or(standing),
                (None, _) => {}
            }
        }
        outcome
    }

    /// As [`is_signed_by`], for a message that is likely to come again.
    pub(super) fn recall(&self, key: &VerifyingKey, message: &[u8], signature: &[u8]) -> bool {
        let claim = Digest::of([key.as_bytes(), Digest::of(message).bytes(), signature].concat());
        if self.proven.read().is_ok_and(|proven| proven.contains(&claim)) {
            return true;
        }
        let is_good = is_signed_by(key, message, signature);
        if is_good && let Ok(mut proven) = self.proven.write() {
            proven.insert(claim);
        }
        is_good
    }
}

pub(super) fn is_signed_by(key: &VerifyingKey, message: &[u8], signature: &[u8]) -> bool {
    ed25519_dalek::Signature::from_slice(signature)
        .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok())
}
