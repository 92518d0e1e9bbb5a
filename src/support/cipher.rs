//! Authenticated encryption of data that is stored or sent.
//!
//! An envelope is a version byte, a random 96-bit nonce, and the AES-256-GCM-SIV ciphertext with
//! its tag. GCM-SIV is nonce-misuse resistant: a nonce collision reveals only whether the two
//! plaintexts are equal, so one key can encrypt a high volume of messages with random nonces.

use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64ct::{Base64, Encoding};

use super::random;
use crate::network::Ciphertext;

/// Versions 0 and 1 are not used, because plaintext baselines of store schema 5 start with them.
const ENVELOPE_VERSION: u8 = 2;

/// Encrypts and decrypts envelopes with one key. Clones share the key.
#[derive(Clone)]
pub struct Cipher(Arc<LessSafeKey>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecryptError {
    #[error("envelope version is {0}, expected {ENVELOPE_VERSION}")]
    UnknownVersion(u8),
    /// The key or the associated data differs, or the envelope is truncated or modified.
    #[error("envelope authentication failed")]
    AuthenticationFailed,
}

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        let key = UnboundKey::new(&AES_256_GCM_SIV, key).expect("AES-256 takes a 32-byte key");
        Self(Arc::new(LessSafeKey::new(key)))
    }

    /// `associated_data` is authenticated but not included; `decrypt` needs the same value.
    pub fn encrypt(&self, associated_data: &[u8], plaintext: &[u8]) -> Vec<u8> {
        let nonce = random::<NONCE_LEN>();
        let mut envelope =
            Vec::with_capacity(1 + NONCE_LEN + plaintext.len() + AES_256_GCM_SIV.tag_len());
        envelope.push(ENVELOPE_VERSION);
        envelope.extend_from_slice(&nonce);
        envelope.extend_from_slice(plaintext);
        let tag = self
            .0
            .seal_in_place_separate_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(associated_data),
                &mut envelope[1 + NONCE_LEN..],
            )
            .expect("the plaintext is below the 64 GiB limit of AES-GCM-SIV");
        envelope.extend_from_slice(tag.as_ref());
        envelope
    }

    pub fn decrypt(
        &self,
        associated_data: &[u8],
        envelope: &[u8],
    ) -> Result<Vec<u8>, DecryptError> {
        let (&version, body) = envelope.split_first().ok_or(DecryptError::AuthenticationFailed)?;
        if version != ENVELOPE_VERSION {
            return Err(DecryptError::UnknownVersion(version));
        }
        let (nonce, ciphertext) =
            body.split_first_chunk().ok_or(DecryptError::AuthenticationFailed)?;
        let mut buffer = ciphertext.to_vec();
        let plaintext_length = self
            .0
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::from(associated_data),
                &mut buffer,
            )
            .map_err(|_| DecryptError::AuthenticationFailed)?
            .len();
        buffer.truncate(plaintext_length);
        Ok(buffer)
    }

    /// For a text that is stored inside JSON.
    pub fn encrypt_text(&self, text: &str) -> Ciphertext {
        Ciphertext(Base64::encode_string(&self.encrypt(&[], text.as_bytes())))
    }

    pub fn decrypt_text(&self, ciphertext: &Ciphertext) -> Result<String, DecryptError> {
        let envelope =
            Base64::decode_vec(&ciphertext.0).map_err(|_| DecryptError::AuthenticationFailed)?;
        String::from_utf8(self.decrypt(&[], &envelope)?)
            .map_err(|_| DecryptError::AuthenticationFailed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: [u8; 32] = [7; 32];

    #[test]
    fn round_trips() {
        let cipher = Cipher::new(&KEY);
        for plaintext in [&b""[..], b"salary"] {
            assert_eq!(
                cipher.decrypt(b"hr", &cipher.encrypt(b"hr", plaintext)).unwrap(),
                plaintext
            );
        }
    }

    #[test]
    fn nonces_differ() {
        let cipher = Cipher::new(&KEY);
        assert_ne!(cipher.encrypt(b"hr", b"salary"), cipher.encrypt(b"hr", b"salary"));
    }

    #[test]
    fn rejects_other_key() {
        let envelope = Cipher::new(&KEY).encrypt(b"hr", b"salary");
        assert_eq!(
            Cipher::new(&[8; 32]).decrypt(b"hr", &envelope),
            Err(DecryptError::AuthenticationFailed)
        );
    }

    #[test]
    fn rejects_other_associated_data() {
        let cipher = Cipher::new(&KEY);
        let envelope = cipher.encrypt(b"hr", b"salary");
        assert_eq!(cipher.decrypt(b"pricing", &envelope), Err(DecryptError::AuthenticationFailed));
    }

    #[test]
    fn rejects_truncation() {
        let cipher = Cipher::new(&KEY);
        let envelope = cipher.encrypt(b"hr", b"salary");
        for length in 0..envelope.len() {
            assert_eq!(
                cipher.decrypt(b"hr", &envelope[..length]),
                Err(DecryptError::AuthenticationFailed)
            );
        }
    }

    #[test]
    fn rejects_unknown_version() {
        let cipher = Cipher::new(&KEY);
        let mut envelope = cipher.encrypt(b"hr", b"salary");
        envelope[0] = 3;
        assert_eq!(cipher.decrypt(b"hr", &envelope), Err(DecryptError::UnknownVersion(3)));
    }
}
