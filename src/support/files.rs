//! Files that appear whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Result, file_problem};

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(file_problem(path)),
    }
}

/// Makes the folder that `path` is in, for its owner alone.
pub fn make_private_folder_for(path: &Path) -> Result<()> {
    let (mut builder, folder) = (fs::DirBuilder::new(), folder_of(path));
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(file_problem(folder))
}

/// With mode 0600. Of two processes that race, one wins, and the file is left as that one made it.
pub fn create_private(path: &Path, text: &str) -> Result<()> {
    match draft(path, text)?.persist_noclobber(path).map_err(|error| error.error) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(file_problem(path)(error)),
        _ => Ok(()),
    }
}

/// A file that exists keeps its mode, and a new one gets 0600.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let path = &path.canonicalize().unwrap_or(path.into());
    let draft = draft(path, text)?;
    let persist = || -> io::Result<_> {
        if let Ok(old) = path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft.persist(path)?)
    };
    persist().map(drop).map_err(file_problem(path))
}

fn draft(path: &Path, text: &str) -> Result<NamedTempFile> {
    make_private_folder_for(path)?;
    let write = |mut draft: NamedTempFile| {
        writeln!(draft, "{text}")?;
        draft.as_file().sync_all().map(|()| draft)
    };
    NamedTempFile::new_in(folder_of(path)).and_then(write).map_err(file_problem(path))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}
