//! Publishes the prober's site. The same log always gives the same bytes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Config, Home, Keyring, Notary};
use crate::api::Disclosure;
use crate::attest::{Checkpoint, Statement};
use crate::network::AgentId;
use crate::site::{Folder, Profile, layout};
use crate::store::Current;
use crate::support::{Problem, Result, files};

pub struct Publisher {
    notary: Notary,
    root: PathBuf,
}

impl Publisher {
    /// The node's own site, which is in the state folder unless the config names another place.
    pub(super) fn usual_root(home: &Home, config: &Config) -> PathBuf {
        config.prober.publish_dir.clone().unwrap_or_else(|| home.folder().join("site"))
    }

    /// None if nothing has been signed yet.
    pub fn open(home: &Home, config: &Config, root: &Path) -> Result<Option<Self>> {
        if Keyring::new(home, &config.prober).existing()?.is_none() {
            return Ok(None);
        }
        let notary = Notary::open(home, config)?;
        notary.keyring.check_not_behind(&notary.identity, &notary.store, Some(root))?;
        let other = Folder::checkpoint(root)?.map(|theirs| theirs.prober);
        if let Some(other) =
            other.filter(|name| name != notary.prober() && !notary.identity.was_named(name))
        {
            let problem = Problem::new(
                format!("this is the site of the prober {other}"),
                "publish into another folder",
            );
            return Err(problem.at(root.display()));
        }
        let is_inside = |secret: &Path| {
            root.canonicalize()
                .is_ok_and(|root| secret.canonicalize().is_ok_and(|own| own.starts_with(root)))
        };
        if is_inside(home.folder()) || is_inside(files::folder_of(notary.keyring.path())) {
            let cause =
                "it holds the state folder or the private keys, which a web host would serve too";
            return Err(Problem::new(cause, "publish into a folder of its own").at(root.display()));
        }
        notary.close_dead_runs()?;
        let declared = config.agents.values().filter_map(|agent| agent.battery.as_ref());
        for battery in BTreeMap::from_iter(declared.map(|own| (Arc::as_ptr(own), own))).values() {
            notary.store.mark_battery(
                battery.digest(),
                battery.is_public.then(|| battery.canonical()).as_deref(),
            )?;
        }
        let is_empty = notary.store.head(notary.prober())?.size == 0;
        Ok((!is_empty).then(|| Self { notary, root: root.into() }))
    }

    /// For after a change, if the config has a `publish_dir`.
    pub fn refresh(home: &Home, config: &Config) -> Result<()> {
        let Some(root) = &config.prober.publish_dir else { return Ok(()) };
        Self::open(home, config, root)?.map_or(Ok(()), |publisher| publisher.publish().map(drop))
    }

    pub fn nothing_signed() -> Problem {
        Problem::new(
            "this prober has signed nothing yet",
            "run `nerve probe` first, with the same --home",
        )
    }

    pub fn disclosure(&self) -> Result<Disclosure> {
        let (store, prober) = (&self.notary.store, self.notary.prober());
        let (public, private): (Vec<_>, Vec<_>) =
            store.batteries(prober)?.into_iter().partition(|(_, is_public)| *is_public);
        Ok(Disclosure {
            folder: self.root.display().to_string(),
            prober: prober.into(),
            entries: store.head(prober)?.size,
            endpoints: store.subjects(prober)?.into_iter().collect(),
            public_batteries: public.into_iter().map(|(digest, _)| digest).collect(),
            private_batteries: private.len(),
        })
    }

    pub fn publish(&self) -> Result<Checkpoint> {
        let Notary { home, store, identity, .. } = &self.notary;
        let _turn = home.take_turn("publish")?;
        let mut folder = Folder::open(&self.root)?;
        let checkpoint = self.notary.checkpoint(Some(&self.root))?;
        folder.write_log(|take| store.leaves(&checkpoint, take))?;
        folder.write(
            layout::KEYS,
            format!("{:#}\n", serde_json::json!(identity.public_keys())).as_bytes(),
        )?;
        let mut public = HashSet::new();
        for digest in store.batteries(identity.prober())?.into_keys() {
            if let Some(form) = store.public_battery(digest)? {
                folder.write(&layout::battery(digest), &form)?;
                public.insert(digest);
            }
        }
        let mut entries = Vec::new();
        for (agent, current) in store.current(&checkpoint, None)? {
            let profile = self.write_documents(&mut folder, &checkpoint, agent, &current)?;
            folder.write(
                &layout::page(&profile.agent),
                profile.page(identity.prober(), &public).as_bytes(),
            )?;
            entries.push(profile.entry());
        }
        folder.write(layout::PAGE, Profile::index(&checkpoint, entries).as_bytes())?;
        folder.commit(&checkpoint).map(|()| checkpoint)
    }

    fn write_documents(
        &self,
        folder: &mut Folder,
        checkpoint: &Checkpoint,
        agent: AgentId,
        current: &Current,
    ) -> Result<Profile> {
        let (digests, mut profile) =
            (current.digests(), Profile { agent, surface: None, results: Vec::new() });
        for (digest, document) in
            digests.iter().zip(self.notary.store.documents(checkpoint, &digests)?)
        {
            let is_surface = current.surface == Some(*digest);
            let path =
                if is_surface { layout::surface(&profile.agent) } else { layout::result(*digest) };
            folder.write(&path, document.to_line().as_bytes())?;
            match document.statement.read() {
                Ok(Statement::Surface(signed)) => profile.surface = Some(signed),
                Ok(Statement::Result(result)) if !current.replaced.contains(digest) => {
                    profile.results.push((*digest, *result));
                }
                _ => {}
            }
        }
        Ok(profile)
    }
}
