//! The public keys that a reader has chosen to trust: one file, or a folder of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Keyring;
use crate::attest::{BadKeys, KeySet, PublicKey, TrustedKeys};
use crate::site::layout;
use crate::support::{Problem, Result, file_problem, files, read_text};

pub struct Anchors(pub PathBuf);

impl Anchors {
    pub fn unusable(error: BadKeys) -> Problem {
        Problem::new(error, "a file of keys is what `nerve key export` prints")
    }

    pub fn load(&self) -> Result<TrustedKeys> {
        let mut keys = TrustedKeys::default();
        for path in self.files()? {
            let added = KeySet::parse(read(&path)?.as_bytes()).and_then(|set| keys.add(set));
            added.map_err(|error| Self::unusable(error).at(path.display()))?;
        }
        Ok(keys)
    }

    /// With this prober's own keys, if it has any.
    pub fn load_with(&self, own: &Keyring) -> Result<TrustedKeys> {
        let (mut keys, set) =
            (self.load()?, own.existing()?.map(|identity| identity.public_keys()));
        keys.add_own(set.unwrap_or_default())
            .map_err(|error| Self::unusable(error).at(own.path().display()))?;
        Ok(keys)
    }

    /// Where the key is listed, it takes this standing if that is worse. The rest of the file stays.
    pub fn restrict(&self, news: &PublicKey) -> Result<()> {
        self.files()?.iter().try_for_each(|path| {
            edit(path, |keys| {
                for listed in keys.iter_mut().filter(|key| key["kid"] == news.kid) {
                    let Ok(mut key) = serde_json::from_value::<PublicKey>(listed.clone()) else {
                        continue;
                    };
                    key.restrict(news);
                    *listed = json!(key);
                }
            })
        })
    }

    /// Into the file of this prober, which is returned.
    pub fn add(&self, prober: &str, new: &[&PublicKey]) -> Result<PathBuf> {
        let path = self.0.join(format!("{}.json", layout::slug(prober)));
        if !path.exists() {
            // Public keys are for anyone to read, so they get the usual mode.
            let created = std::fs::create_dir_all(&self.0)
                .and_then(|()| std::fs::write(&path, r#"{"keys":[]}"#));
            created.map_err(file_problem(&path))?;
        }
        edit(&path, |keys| keys.extend(new.iter().map(|key| json!(key)))).map(|()| path)
    }

    fn files(&self) -> Result<BTreeSet<PathBuf>> {
        if !self.0.is_dir() {
            return Ok(self.0.exists().then(|| self.0.clone()).into_iter().collect());
        }
        let paths =
            self.0.read_dir().map_err(file_problem(&self.0))?.flatten().map(|entry| entry.path());
        Ok(paths
            .filter(|path| path.extension().is_some_and(|end| end == "json" || end == "jwks"))
            .collect())
    }
}

fn read(path: &Path) -> Result<String> {
    Ok(read_text(path)?.trim_start_matches('\u{feff}').into())
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<Value>)) -> Result<()> {
    let parsed = serde_json::from_str::<Value>(&read(path)?);
    let old = parsed.map_err(|error| Anchors::unusable(error.into()).at(path.display()))?;
    let mut new = old.clone();
    new.get_mut("keys").and_then(Value::as_array_mut).map(change);
    if new == old { Ok(()) } else { files::replace(path, &format!("{new:#}")) }
}
