//! Writes a site in place, so that it verifies at every moment and other files in it are kept.
//!
//! Each file appears whole. The log goes first, then what it calls for, then the checkpoint that
//! makes readers call for it, and only then is anything removed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::layout::{self, AGENTS, BATTERIES, CHECKPOINT, LOG, PAGE, RESULTS, SURFACE};
use crate::attest::{Checkpoint, Statement};
use crate::support::{Problem, Result, file_problem, files};

/// It has one name, so that crashes leave no more than one behind.
const DRAFT: &str = ".nerve-draft";

pub struct Folder {
    root: PathBuf,
    written: HashSet<String>,
}

impl Folder {
    /// The checkpoint of the site that is there, if one is.
    pub fn checkpoint(root: &Path) -> Result<Option<Checkpoint>> {
        let note = files::read_if_present(&root.join(CHECKPOINT))?;
        Ok(note.and_then(|note| String::from_utf8(note).ok()?.parse().ok()))
    }

    /// It is refused if a file that is not from a site would be overwritten.
    pub fn open(root: &Path) -> Result<Self> {
        let is_site = Self::checkpoint(root)?.is_some() || starts_as_a_log(&root.join(LOG));
        let names = [CHECKPOINT, LOG, layout::KEYS, PAGE, AGENTS, RESULTS, BATTERIES];
        match names.iter().find(|name| !is_site && root.join(name).exists()) {
            Some(name) => {
                let cause = format!("it has its own `{name}`, which a site would replace");
                Err(Problem::new(cause, "publish into a new folder").at(root.display()))
            }
            None => Ok(Self { root: root.into(), written: HashSet::new() }),
        }
    }

    /// `write` gets a function that takes each leaf in turn.
    pub fn write_log(
        &mut self,
        write: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<()>,
    ) -> Result<()> {
        let (mut out, mut written) = (BufWriter::with_capacity(1 << 20, self.draft()?), Ok(()));
        write(&mut |leaf| {
            if written.is_ok() {
                written = out.write_all(leaf).and_then(|()| out.write_all(b"\n"));
            }
        })?;
        self.place(LOG, written.and_then(|()| out.flush()).and_then(|()| out.get_ref().sync_all()))
    }

    pub fn write(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        self.written.insert(path.into());
        if fs::read(self.root.join(path)).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        self.place(path, self.draft()?.write_all(bytes))
    }

    /// Also removes the results and batteries that were not written this time.
    pub fn commit(self, checkpoint: &Checkpoint) -> Result<()> {
        let mut draft = self.draft()?;
        self.place(CHECKPOINT, write!(draft, "{checkpoint}").and_then(|()| draft.sync_all()))?;
        let inside = |folder: &'static str| {
            let entries = self.root.join(folder).read_dir().into_iter().flatten().flatten();
            entries.map(move |entry| format!("{folder}/{}", entry.file_name().to_string_lossy()))
        };
        let of_agents =
            inside(AGENTS).flat_map(|agent| [PAGE, SURFACE].map(|file| format!("{agent}/{file}")));
        let all = inside(RESULTS).chain(inside(BATTERIES)).chain(of_agents);
        let outdated =
            all.filter(|path| layout::media_type(path).is_some() && !self.written.contains(path));
        for path in outdated.map(|path| self.root.join(path)).filter(|path| path.exists()) {
            fs::remove_file(&path).map_err(file_problem(&path))?;
        }
        Ok(())
    }

    fn draft(&self) -> Result<File> {
        let create = || File::create(self.root.join(DRAFT));
        create()
            .or_else(|_| fs::create_dir_all(&self.root).and_then(|()| create()))
            .map_err(file_problem(&self.root))
    }

    fn place(&self, path: &str, drafted: io::Result<()>) -> Result<()> {
        let path = self.root.join(path);
        let rename = || fs::rename(self.root.join(DRAFT), &path);
        let make_room = |_| fs::create_dir_all(files::folder_of(&path)).and_then(|()| rename());
        drafted.and_then(|()| rename().or_else(make_room)).map_err(file_problem(&path))
    }
}

/// A first publication that was cut short has a log and no checkpoint.
fn starts_as_a_log(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let mut entries =
        serde_json::Deserializer::from_reader(io::BufReader::new(file)).into_iter::<Statement>();
    entries.next().is_some_and(|first| first.is_ok())
}
