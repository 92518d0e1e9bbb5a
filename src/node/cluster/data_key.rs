//! The key that encrypts sketches and baselines on NATS (N-7), and its delivery to observers.
//!
//! Controllers and gateways derive the data key from the network's secret. An observer has no
//! secret, so it requests the key at start-up and keeps it in memory. The request and the response
//! are signed and carry ephemeral X25519 keys, so a replayed request discloses nothing.

use std::time::Instant;

use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use futures_util::StreamExt;
use tokio::time::interval;

use super::bus::{Bus, compress, decompress};
use super::connection::{PRESENCE, RETRY_EVERY};
use super::messages::{DataKeyRequest, DataKeyResponse, KEY_REQUESTS};
use crate::detect::Sketch;
use crate::network::{AgentId, to_hex};
use crate::node::home::Secret;
use crate::support::{Cipher, DecryptError};

const SKETCHES_ASSOCIATED_DATA: &[u8] = b"sketch batch";

#[derive(Clone)]
pub(super) struct DataKey {
    bytes: [u8; 32],
    cipher: Cipher,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PayloadError {
    #[error("{0}; its sender has a different `secret` file")]
    Decrypt(#[from] DecryptError),
    #[error("its content cannot be decoded")]
    Malformed,
}

impl DataKey {
    pub(super) fn derive(secret: &Secret) -> Self {
        Self::new(secret.derive_key("cluster data"))
    }

    fn new(bytes: [u8; 32]) -> Self {
        Self { bytes, cipher: Cipher::new(&bytes) }
    }

    /// Each sketch is paired with its `is_uncovered` flag, which `Sketch` does not serialize.
    pub(super) fn encrypt_sketches(&self, batch: &[(Sketch, bool)]) -> Vec<u8> {
        let plaintext = postcard::to_vec(&batch).expect("sketches are plain data");
        self.encrypt(SKETCHES_ASSOCIATED_DATA, &plaintext)
    }

    pub(super) fn decrypt_sketches(
        &self,
        envelope: &[u8],
    ) -> Result<Vec<(Sketch, bool)>, PayloadError> {
        let plaintext = self.decrypt(SKETCHES_ASSOCIATED_DATA, envelope)?;
        postcard::from_bytes(&plaintext).map_err(|_| PayloadError::Malformed)
    }

    pub(super) fn encrypt_baseline(&self, agent: &AgentId, state: &[u8]) -> Vec<u8> {
        self.encrypt(format!("baseline {agent}").as_bytes(), state)
    }

    pub(super) fn decrypt_baseline(
        &self,
        agent: &AgentId,
        envelope: &[u8],
    ) -> Result<Vec<u8>, PayloadError> {
        self.decrypt(format!("baseline {agent}").as_bytes(), envelope)
    }

    /// Compresses first, because ciphertext is incompressible.
    fn encrypt(&self, associated_data: &[u8], plaintext: &[u8]) -> Vec<u8> {
        self.cipher.encrypt(associated_data, &compress(plaintext))
    }

    fn decrypt(&self, associated_data: &[u8], envelope: &[u8]) -> Result<Vec<u8>, PayloadError> {
        decompress(&self.cipher.decrypt(associated_data, envelope)?).ok_or(PayloadError::Malformed)
    }

    /// Repeats the request until a controller responds.
    pub(super) async fn fetch(bus: &Bus) -> Self {
        let key_pair = EphemeralKeyPair::generate();
        let subject = format_response_subject(&key_pair.public_key);
        let mut responses = bus
            .client
            .subscribe(subject.clone())
            .await
            .expect("the subject is valid, and `bus` keeps the client open");
        let mut retries = interval(RETRY_EVERY);
        retries.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut warning_deadline = Some(Instant::now() + PRESENCE);
        loop {
            tokio::select! {
                Some(response) = responses.next() => {
                    let response = bus.unwrap::<DataKeyResponse>(&subject, &response.payload);
                    if let Some(key) = response.and_then(|letter| Self::from_response(&key_pair, &letter.message)) {
                        return key;
                    }
                }
                _ = retries.tick() => {
                    send_key_request(bus, key_pair.public_key).await;
                    if warning_deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                        tracing::warn!(
                            "no controller has sent the data key, so this observer is idle; start a \
                             controller of this version, and check `revoked` under [cluster]"
                        );
                    }
                }
            }
        }
    }

    /// Responds to observers. `Bus::unwrap` rejects every other role, and revoked members.
    pub(super) async fn serve_requests(&self, bus: &Bus) {
        let Ok(mut requests) = bus.client.subscribe(KEY_REQUESTS).await else { return };
        while let Some(request) = requests.next().await {
            if let Some(letter) = bus.unwrap::<DataKeyRequest>(KEY_REQUESTS, &request.payload)
                && let Some(response) = self.to_response(&letter.message.public_key)
            {
                let subject = format_response_subject(&letter.message.public_key);
                let parcel = bus.wrap(subject.clone(), &response);
                // The observer repeats its request if this fails.
                let _ = bus.client.publish(subject, parcel.bytes).await;
            }
        }
    }

    /// Returns None if `observer_key` is not a valid X25519 public key.
    fn to_response(&self, observer_key: &[u8; 32]) -> Option<DataKeyResponse> {
        let key_pair = EphemeralKeyPair::generate();
        let associated_data = [*observer_key, key_pair.public_key].concat();
        let envelope =
            key_pair.derive_shared_cipher(observer_key)?.encrypt(&associated_data, &self.bytes);
        Some(DataKeyResponse { public_key: key_pair.public_key, envelope })
    }

    fn from_response(key_pair: &EphemeralKeyPair, response: &DataKeyResponse) -> Option<Self> {
        let associated_data = [key_pair.public_key, response.public_key].concat();
        let cipher = key_pair.derive_shared_cipher(&response.public_key)?;
        let bytes = cipher.decrypt(&associated_data, &response.envelope).ok()?;
        bytes.try_into().ok().map(Self::new)
    }
}

async fn send_key_request(bus: &Bus, public_key: [u8; 32]) {
    if bus.is_connected() {
        let parcel = bus.wrap(KEY_REQUESTS.into(), &DataKeyRequest { public_key });
        // The caller retries.
        let _ = bus.client.publish(KEY_REQUESTS, parcel.bytes).await;
    }
}

/// A message's signature covers its subject, so this binds a response to its request.
fn format_response_subject(observer_key: &[u8; 32]) -> String {
    format!("{KEY_REQUESTS}.{}", to_hex(observer_key))
}

struct EphemeralKeyPair {
    private_key: PrivateKey,
    public_key: [u8; 32],
}

impl EphemeralKeyPair {
    fn generate() -> Self {
        let private_key =
            PrivateKey::generate(&X25519).expect("the system has a random number generator");
        let public_key = private_key.compute_public_key().expect("a generated key is valid");
        let public_key = public_key.as_ref().try_into().expect("an X25519 public key has 32 bytes");
        Self { private_key, public_key }
    }

    fn derive_shared_cipher(&self, peer_key: &[u8; 32]) -> Option<Cipher> {
        let derive_cipher = |shared_secret: &[u8]| {
            let mut key = [0; 32];
            Salt::new(HKDF_SHA256, &[])
                .extract(shared_secret)
                .expand(&[b"nerve data key delivery"], HKDF_SHA256)
                .and_then(|output| output.fill(&mut key))
                .expect("32 bytes is the output length of HKDF-SHA256");
            Ok(Cipher::new(&key))
        };
        agree(&self.private_key, UnparsedPublicKey::new(&X25519, peer_key), (), derive_cipher).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requester_decrypts_response() {
        let requester = EphemeralKeyPair::generate();
        let response = DataKey::new([7; 32]).to_response(&requester.public_key).unwrap();
        assert_eq!(DataKey::from_response(&requester, &response).unwrap().bytes, [7; 32]);
        assert!(DataKey::from_response(&EphemeralKeyPair::generate(), &response).is_none());
    }

    #[test]
    fn rejects_low_order_public_key() {
        assert!(DataKey::new([7; 32]).to_response(&[0; 32]).is_none());
    }
}
