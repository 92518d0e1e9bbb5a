//! The file of the prober's private keys, and the record of how far its log has been made known.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Home, ProberConfig};
use crate::attest::{Checkpoint, Identity};
use crate::network::WholeSecond;
use crate::site::Folder;
use crate::store::Store;
use crate::support::{Problem, Result, clock, files, random};

const RECORD: &str = "published.json";

pub struct Keyring {
    home: Home,
    path: PathBuf,
    /// The name from the config, which only new keys can take.
    wanted: Option<String>,
    publish_dir: Option<PathBuf>,
}

/// It is kept apart from the store, so that it shows a store that has gone back in time.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    checkpoint: Option<Checkpoint>,
    sites: BTreeSet<PathBuf>,
}

impl Keyring {
    pub fn new(home: &Home, config: &ProberConfig) -> Self {
        Self {
            home: home.clone(),
            path: config.key_file.clone().unwrap_or_else(|| home.key_file()),
            wanted: config.id.clone(),
            publish_dir: config.publish_dir.clone(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// None until something has made them.
    pub fn existing(&self) -> Result<Option<Identity>> {
        let Some(bytes) = files::read_if_present(&self.path)? else { return Ok(None) };
        // A CI job's copy is often made readable by all. A read-only mount cannot be helped.
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            if self.path.metadata().is_ok_and(|own| own.permissions().mode() & 0o077 != 0) {
                let _ = std::fs::set_permissions(&self.path, PermissionsExt::from_mode(0o600));
            }
        }
        // The parser's message could quote a key.
        let mut identity: Identity = serde_json::from_slice(&bytes).map_err(|_| {
            let remedy = "restore it from a copy, or delete it to have a new one made";
            self.problem("this file is damaged, or is not a prober's key file", remedy)
        })?;
        identity.age(clock::now().into());
        Ok(Some(identity))
    }

    /// They are made on first use.
    pub fn identity(&self) -> Result<Identity> {
        let identity = match self.existing()? {
            Some(identity) => identity,
            None => self.create()?,
        };
        match self.wanted.as_ref().filter(|wanted| *wanted != identity.prober()) {
            None => Ok(identity),
            Some(wanted) => Err(self.problem(
                format!("these keys belong to the prober {}, not {wanted}", identity.prober()),
                "put `[prober] id` back, or give the new prober its own --home",
            )),
        }
    }

    fn create(&self) -> Result<Identity> {
        if self.path != self.home.key_file() && self.home.store()?.has_signed()? {
            let remedy = format!(
                "put the keys that signed it there; by default they are in {}",
                self.home.key_file().display()
            );
            return Err(
                self.problem("there is no such key file, and the state folder has a log", remedy)
            );
        }
        files::create_private(&self.path, &to_text(&self.fresh()))?;
        self.existing()?.ok_or_else(|| self.problem("it went as it was made", "try again"))
    }

    fn fresh(&self) -> Identity {
        Identity::new(self.wanted.as_deref(), random(), random())
    }

    /// The old keys go on signing for so many hours.
    pub fn rotate(&self, overlap_hours: u32) -> Result<Identity> {
        let _turn = self.home.take_turn("keys")?;
        let (mut identity, now) = (self.identity()?, WholeSecond::from(clock::now()));
        identity.rotate([random(), random()], now.plus_hours(overlap_hours));
        files::replace(&self.path, &to_text(&identity)).map(|()| identity)
    }

    /// None if the key is not one of these. Without its log key a prober must start a new log.
    pub fn revoke(&self, kid: &str) -> Result<Option<Identity>> {
        let _turn = self.home.take_turn("keys")?;
        let is_own = |own: &Identity| own.public_keys().keys.iter().any(|key| key.kid == kid);
        let Some(mut identity) = self.existing()?.filter(is_own) else { return Ok(None) };
        if !identity.vouches_for_log(kid) {
            identity.revoke(kid, random());
        } else if self
            .wanted
            .as_ref()
            .is_some_and(|name| name == identity.prober() || identity.was_named(name))
        {
            let cause = "revoking the log key ends this log, and a new log needs a new name";
            return Err(Problem::new(cause, "change `id` under [prober], and run this again"));
        } else {
            identity.start_over(self.fresh());
        }
        files::replace(&self.path, &to_text(&identity)).map(|()| Some(identity))
    }

    /// Signing on from an earlier state, as after restoring a backup, would fork the log.
    pub(super) fn check_not_behind(
        &self,
        identity: &Identity,
        store: &Store,
        site: Option<&Path>,
    ) -> Result<()> {
        let records =
            self.record_files().into_iter().map(|path| read_record(&path)).collect::<Vec<_>>();
        let sites = records
            .iter()
            .flat_map(|record| &record.sites)
            .chain(&self.publish_dir)
            .map(PathBuf::as_path);
        let published = sites.chain(site).filter_map(|site| Folder::checkpoint(site).ok()?);
        let known = records.iter().filter_map(|record| record.checkpoint.clone()).chain(published);
        for checkpoint in known.filter(|known| known.prober == identity.prober()) {
            if !store.has_reached(&checkpoint)? {
                let cause = format!(
                    "the log is behind, or differs from, a checkpoint of {} entries that {} has published",
                    checkpoint.head.size, checkpoint.prober
                );
                let remedy = "restore the newest state folder; if that is lost, `nerve key revoke` the log key to start a new log";
                return Err(Problem::new(cause, remedy));
            }
        }
        Ok(())
    }

    /// For a checkpoint that is about to leave this machine.
    pub(super) fn record(&self, checkpoint: &Checkpoint, site: Option<&Path>) -> Result<()> {
        let _turn = self.home.take_turn("record")?;
        for (place, path) in self.record_files().iter().enumerate() {
            let old = read_record(path);
            let is_later = |known: &Checkpoint| {
                known.prober == checkpoint.prober && known.head.size > checkpoint.head.size
            };
            let mut new = old.clone();
            new.checkpoint = new.checkpoint.filter(is_later).or(Some(checkpoint.clone()));
            new.sites.retain(|site| site.exists());
            new.sites.extend(
                site.and_then(|site| std::path::absolute(site).ok())
                    .filter(|site| site.to_str().is_some()),
            );
            let written = if new == old { Ok(()) } else { files::replace(path, &to_text(&new)) };
            // The key file may be on a read-only mount.
            written.or_else(|problem| if place == 0 { Err(problem) } else { Ok(()) })?;
        }
        Ok(())
    }

    /// A key file of its own has one beside it, which outlasts the state folder.
    fn record_files(&self) -> Vec<PathBuf> {
        let beside =
            (self.path != self.home.key_file()).then(|| self.path.with_added_extension(RECORD));
        [self.home.folder().join(RECORD)].into_iter().chain(beside).collect()
    }

    fn problem(&self, cause: impl ToString, remedy: impl ToString) -> Problem {
        Problem::new(cause, remedy).at(self.path.display())
    }
}

fn read_record(path: &Path) -> Record {
    std::fs::read(path)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("keys and checkpoints are plain data")
}
