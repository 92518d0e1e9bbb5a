//! Who belongs to a cluster. Its root key signs a pass for each member, and a member signs each
//! message together with its topic, so NATS itself need not be trusted to tell who sent what.

use std::collections::HashSet;
use std::sync::Mutex;

use base64ct::{Base64UrlUnpadded, Encoding};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::network::{Digest, ObserverId, ProcessRole};
use crate::node::{Config, Home};
use crate::support::{JOIN_VARIABLE, Problem, Result, lock, random, variable};

const PREFIX: &str = "nerve1.";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::node) struct Pass {
    pub(in crate::node) id: ObserverId,
    pub(in crate::node) role: ProcessRole,
    key: [u8; 32],
    /// By the root key, over the rest.
    signature: Vec<u8>,
}

/// What `NERVE_JOIN` holds.
#[derive(Serialize, Deserialize)]
pub struct Credential {
    pub(in crate::node) pass: Pass,
    seed: [u8; 32],
    root: [u8; 32],
    /// Files of the first controller's state folder that this role needs, with their contents.
    files: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    pass: Pass,
    signature: &'a [u8],
    body: &'a [u8],
}

impl Pass {
    fn claim(&self) -> Vec<u8> {
        postcard::to_vec(&("nerve pass", &self.id, self.role, self.key))
            .expect("a pass is plain data")
    }
}

impl Credential {
    pub fn invite(home: &Home, id: &str, role: ProcessRole) -> Result<Self> {
        let id = Config::agent_name(id)
            .map_err(|p| Problem::new(format!("`{id}` cannot be a process's id"), p.remedy))?;
        let (root, seed) = (SigningKey::from_bytes(&home.cluster_key()?), random());
        let key = SigningKey::from_bytes(&seed).verifying_key().to_bytes();
        let mut pass = Pass {
            id: id.as_str().parse().expect("it is a name"),
            role,
            key,
            signature: Vec::new(),
        };
        pass.signature = root.sign(&pass.claim()).to_bytes().into();
        Ok(Self { pass, seed, root: root.verifying_key().to_bytes(), files: home.files_for(role)? })
    }

    /// That in `NERVE_JOIN`. Only the first controller, which has the root key, needs none.
    pub(in crate::node) fn find(
        home: &Home,
        role: ProcessRole,
        id: Option<&str>,
    ) -> Result<(Self, bool)> {
        let invite = format!(
            "`nerve cluster invite {} --role {role}` on the first controller prints it",
            id.unwrap_or("ID")
        );
        let Some(text) = variable(JOIN_VARIABLE) else {
            return match role {
                ProcessRole::Controller => {
                    Ok((Self::invite(home, id.unwrap_or("controller"), role)?, true))
                }
                _ => Err(Problem::new(
                    format!("this role needs an invitation in {JOIN_VARIABLE}"),
                    invite,
                )),
            };
        };
        let bytes =
            text.strip_prefix(PREFIX).and_then(|text| Base64UrlUnpadded::decode_vec(text).ok());
        let read = bytes.and_then(|bytes| postcard::from_bytes::<Self>(&bytes).ok());
        let own = read.ok_or_else(|| {
            Problem::new(format!("{JOIN_VARIABLE} is not a whole invitation"), &invite)
        })?;
        if own.pass.role != role || id.is_some_and(|id| id != own.pass.id.as_str()) {
            let cause = format!("the invitation is for the {} {}", own.pass.role, own.pass.id);
            return Err(Problem::new(cause, invite));
        }
        home.adopt(&own.files)?;
        Ok((own, false))
    }

    pub fn encode(&self) -> String {
        let bytes = postcard::to_vec(self).expect("a credential is plain data");
        format!("{PREFIX}{}", Base64UrlUnpadded::encode_string(&bytes))
    }
}

/// Signs this member's messages, and checks those of the others.
pub(super) struct Seal {
    pub(super) pass: Pass,
    key: SigningKey,
    root: [u8; 32],
    /// The passes that have been checked.
    known: Mutex<HashSet<Pass>>,
}

impl Seal {
    pub(super) fn new(Credential { pass, seed, root, .. }: Credential) -> Self {
        Self { pass, key: SigningKey::from_bytes(&seed), root, known: Mutex::default() }
    }

    /// Tells one cluster from another.
    pub(super) fn cluster(&self) -> String {
        Digest::of(self.root).short()
    }

    pub(super) fn close(&self, topic: &str, body: &[u8]) -> Vec<u8> {
        let signature = self.key.sign(&signed(topic, body)).to_bytes();
        postcard::to_vec(&Sealed { pass: self.pass.clone(), signature: &signature, body })
            .expect("it is plain data")
    }

    /// None unless a member sent just these bytes on just this topic.
    pub(super) fn open<'a>(&self, topic: &str, bytes: &'a [u8]) -> Option<(Pass, &'a [u8])> {
        let Sealed { pass, signature, body } = postcard::from_bytes(bytes).ok()?;
        if !lock(&self.known).contains(&pass) {
            verify(&self.root, &pass.claim(), &pass.signature)?;
            lock(&self.known).insert(pass.clone());
        }
        verify(&pass.key, &signed(topic, body), signature).map(|()| (pass, body))
    }
}

fn signed(topic: &str, body: &[u8]) -> Vec<u8> {
    [b"nerve message\0", topic.as_bytes(), b"\0", Digest::of(body).bytes()].concat()
}

fn verify(key: &[u8; 32], message: &[u8], signature: &[u8]) -> Option<()> {
    VerifyingKey::from_bytes(key)
        .ok()?
        .verify_strict(message, &Signature::from_slice(signature).ok()?)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_byte_other_topic_or_other_cluster_passes() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [ours, theirs] = folders.each_ref().map(|folder| {
            Seal::new(
                Credential::invite(&Home::new(folder.path().into()), "o1", ProcessRole::Observer)
                    .unwrap(),
            )
        });
        let sealed = ours.close("topic", b"body");
        assert_eq!(ours.open("topic", &sealed).unwrap().1, b"body");
        assert!(ours.open("other", &sealed).is_none() && theirs.open("topic", &sealed).is_none());
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert!(ours.open("topic", &changed).is_none(), "{place}");
        }
    }
}
