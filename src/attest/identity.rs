//! A prober's name and private keys, and how they are replaced.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use super::document::MAX_SIGNATURES;
use super::keys::thumbprint;
use super::{KeySet, KeyStatus, PublicKey, Role};
use crate::network::WholeSecond;

type Secret = [u8; 32];

const ROLES: [Role; 2] = [Role::Statement, Role::Log];

/// It has no `Debug`, so that no log can print it.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    prober: String,
    statement_key: Secret,
    log_key: Secret,
    /// Newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<FormerKey>,
}

#[derive(Serialize, Deserialize)]
struct FormerKey {
    public: PublicKey,
    /// Kept only while it still signs beside its successor.
    secret: Option<Secret>,
}

impl Identity {
    /// Without a name it is named after its first key, under a domain that can never exist.
    pub fn new(prober: Option<&str>, statement_key: Secret, log_key: Secret) -> Self {
        let kid = || thumbprint(&SigningKey::from_bytes(&statement_key).verifying_key());
        let prober = prober.map_or_else(|| format!("nerve.invalid/{}", kid()), Into::into);
        Self { prober, statement_key, log_key, former: Vec::new() }
    }

    pub fn prober(&self) -> &str {
        &self.prober
    }

    /// Whether it went by this name before it started a new log.
    pub fn was_named(&self, prober: &str) -> bool {
        prober != self.prober && self.former.iter().any(|key| key.public.prober == prober)
    }

    /// The keys in use, and then those that readers must learn are not.
    pub fn public_keys(&self) -> KeySet {
        let former = self.former.iter().map(|key| key.public.clone());
        KeySet { keys: ROLES.map(|role| self.public_key(role)).into_iter().chain(former).collect() }
    }

    /// Replaces both keys. The old ones sign beside the new up to `not_after`, so that readers
    /// have time to update.
    pub fn rotate(&mut self, fresh: [Secret; 2], not_after: WholeSecond) {
        for (role, secret) in ROLES.into_iter().zip(fresh) {
            let old = self.replace(role, secret);
            (old.public.status, old.public.not_after) = (KeyStatus::Retired, Some(not_after));
        }
    }

    /// Forgets the secrets of the keys whose time has passed.
    pub fn age(&mut self, now: WholeSecond) {
        for key in self.former.iter_mut().filter(|key| key.public.check(now).is_err()) {
            key.secret = None;
        }
    }

    /// Whether revoking this key would void the log, which only a new name can start again.
    pub fn vouches_for_log(&self, kid: &str) -> bool {
        self.public_key(Role::Log).kid == kid
    }

    /// Revokes one key, and replaces it if it is the statement key in use.
    pub fn revoke(&mut self, kid: &str, fresh: Secret) {
        if self.public_key(Role::Statement).kid == kid {
            self.replace(Role::Statement, fresh);
        }
        self.former.iter_mut().filter(|key| key.public.kid == kid).for_each(FormerKey::revoke);
    }

    /// Revokes every key, and goes on under the name and keys of `successor`.
    pub fn start_over(&mut self, successor: Self) {
        self.replace(Role::Statement, successor.statement_key);
        self.replace(Role::Log, successor.log_key);
        self.former.iter_mut().for_each(FormerKey::revoke);
        self.prober = successor.prober;
    }

    /// The keys that sign in this role, newest first.
    pub(super) fn signers(&self, role: Role) -> impl Iterator<Item = SigningKey> {
        let former = self.former.iter().filter(move |key| key.public.role == role);
        let secrets = std::iter::once(self.secret(role)).chain(former.filter_map(|key| key.secret));
        secrets.take(MAX_SIGNATURES).map(|secret| SigningKey::from_bytes(&secret))
    }

    fn secret(&self, role: Role) -> Secret {
        if role == Role::Log { self.log_key } else { self.statement_key }
    }

    fn public_key(&self, role: Role) -> PublicKey {
        let key = SigningKey::from_bytes(&self.secret(role)).verifying_key();
        PublicKey::new(&key, &self.prober, role)
    }

    fn replace(&mut self, role: Role, fresh: Secret) -> &mut FormerKey {
        let old = FormerKey { public: self.public_key(role), secret: Some(self.secret(role)) };
        *if role == Role::Log { &mut self.log_key } else { &mut self.statement_key } = fresh;
        self.former.insert(0, old);
        &mut self.former[0]
    }
}

impl FormerKey {
    fn revoke(&mut self) {
        self.public.revoke();
        self.secret = None;
    }
}
