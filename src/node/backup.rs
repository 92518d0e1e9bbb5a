//! A copy of the state folder that is itself one, made while a node runs or not.

use std::fs;
use std::path::Path;

use super::Home;
use super::home::{CLUSTER_KEY, PROBER_KEY, SECRET, STORE, TOKEN};
use crate::support::{Problem, Result, file_problem, files};

/// Beside the store. The site and the locks are made again.
const KEPT: [&str; 6] = [SECRET, TOKEN, CLUSTER_KEY, PROBER_KEY, "published.json", "checkpoints"];

impl Home {
    /// The folder appears whole or not at all, and is its owner's alone.
    pub fn back_up(&self, to: &Path) -> Result<()> {
        if !self.folder().join(STORE).exists() {
            let problem =
                Problem::new("there is no store here", "name the node's folder with --home");
            return Err(problem.at(self.folder().display()));
        }
        if to.exists() && !to.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            let problem = Problem::new("this is already in use", "name a new or empty folder");
            return Err(problem.at(to.display()));
        }
        files::make_private_folder_for(to)?;
        let outer = tempfile::tempdir_in(files::folder_of(to)).map_err(file_problem(to))?;
        let draft = outer.path().join("draft");
        files::make_private_folder_for(&draft.join(STORE))?;
        // These go first: a record of what was published must never be ahead of the log.
        for name in KEPT.into_iter().filter(|name| self.folder().join(name).exists()) {
            copy(&self.folder().join(name), &draft.join(name)).map_err(file_problem(to))?;
        }
        self.store()?.copy_to(&draft.join(STORE))?;
        let synced = fs::File::open(draft.join(STORE)).and_then(|store| store.sync_all());
        synced.and_then(|()| fs::rename(&draft, to)).map_err(file_problem(to))
    }
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).and_then(|_| fs::File::open(to)?.sync_all());
    }
    fs::create_dir(to)?;
    from.read_dir()?
        .try_for_each(|entry| entry.and_then(|own| copy(&own.path(), &to.join(own.file_name()))))
}
