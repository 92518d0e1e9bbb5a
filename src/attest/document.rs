//! A statement with its signatures and its proof of being in the log.

use base64ct::{Base64, Base64UrlUnpadded as Base64Url, Encoding};
use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::canonical::Json;
use super::keys::{Role, is_signed_by, thumbprint};
use super::merkle::Hash;
use super::{Checkpoint, Identity, Rejection, Statement, TrustedKeys};

pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;
pub(super) const MAX_SIGNATURES: usize = 8;
const TYP: &str = "nerve-statement+jws";

/// The statement stays as it was parsed: what is verified is never a re-serialised struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub statement: Json,
    pub signatures: Vec<Signature>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogProof>,
}

/// A detached JWS, built as A2A builds the signature of a card.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    protected: String,
    signature: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogProof {
    pub checkpoint: Checkpoint,
    pub index: u64,
    #[serde(with = "audit_path")]
    pub proof: Vec<Hash>,
    /// Only with results and aborts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub announcement: Option<AnnouncementProof>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnnouncementProof {
    pub statement: Json,
    pub index: u64,
    #[serde(with = "audit_path")]
    pub proof: Vec<Hash>,
}

impl Identity {
    /// `leaf` is the canonical form of a statement.
    pub fn sign(&self, leaf: &[u8]) -> Vec<Signature> {
        let sign = |key: SigningKey| {
            let header = header("EdDSA", &thumbprint(&key.verifying_key()));
            let protected = Base64Url::encode_string(header.to_string().as_bytes());
            let signature = key.sign(&signing_input(&protected, leaf)).to_bytes();
            Signature { protected, signature: Base64Url::encode_string(&signature) }
        };
        self.signers(Role::Statement).map(sign).collect()
    }
}

fn header(alg: &str, kid: &str) -> Value {
    json!({"alg": alg, "kid": kid, "typ": TYP})
}

fn signing_input(protected: &str, leaf: &[u8]) -> Vec<u8> {
    format!("{protected}.{}", Base64Url::encode_string(leaf)).into_bytes()
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(Rejection::Malformed("it is over the limit of 4 MiB".into()));
        }
        // Serde would take a list in place of an object, and any other verifier would not.
        let json = Json::parse(bytes)?;
        let (log, signatures) = (&json.value()["log"], json.value()["signatures"].as_array());
        let mut parts = [json.value(), log, &log["announcement"]]
            .into_iter()
            .chain(signatures.into_iter().flatten());
        if parts.any(Value::is_array) {
            return Err(Rejection::Malformed("it has a list in place of an object".into()));
        }
        Ok(json.read()?)
    }

    /// Signatures by unknown keys are skipped.
    pub(super) fn check_signatures(
        &self,
        statement: &Statement,
        leaf: &[u8],
        keys: &TrustedKeys,
    ) -> Result<(), Rejection> {
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(Rejection::Malformed("it has more than 8 signatures".into()));
        }
        let headers = self.signatures.iter().map(|signature| {
            let header = Base64Url::decode_vec(&signature.protected)
                .map_err(|_| Rejection::Malformed("a header is not canonical base64url".into()))?;
            Ok((Json::parse(&header)?, signature))
        });
        let headers = headers.collect::<Result<Vec<_>, Rejection>>()?;
        keys.vouch((statement.prober(), Role::Statement), statement.issued_at(), |public, key| {
            let is_good = |(header, Signature { protected, signature }): &(Json, &Signature)| {
                // RFC 9864 renames the algorithm, and libraries are divided between the two names.
                let is_as = |alg| *header.value() == self::header(alg, &public.kid);
                ["EdDSA", "Ed25519"].into_iter().any(is_as)
                    && Base64Url::decode_vec(signature).is_ok_and(|signature| {
                        is_signed_by(key, &signing_input(protected, leaf), &signature)
                    })
            };
            let own = headers.iter().filter(|(header, _)| header.value()["kid"] == public.kid);
            own.map(is_good).min()
        })
    }

    /// As a file.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a document is plain JSON") + "\n"
    }
}

/// Hashes in standard base64, from the leaf upwards.
mod audit_path {
    use serde::{Deserializer, Serializer, de};

    use super::{Base64, Deserialize, Encoding, Hash};

    pub(super) fn serialize<S: Serializer>(path: &[Hash], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(path.iter().map(|hash| Base64::encode_string(hash)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Hash>, D::Error> {
        let decode = |text: &String| Base64::decode_vec(text).ok()?.try_into().ok();
        let path: Option<_> = Vec::<String>::deserialize(input)?.iter().map(decode).collect();
        path.ok_or_else(|| de::Error::custom("a proof is a list of 32-byte hashes in base64"))
    }
}
