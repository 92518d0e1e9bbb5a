//! A file or folder, on this machine or on the web.

use std::fmt;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use tokio::time::timeout;
use url::Url;

use super::layout::PAGE;
use crate::support::{Problem, Result, file_problem, files, http as web};

const SILENCE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub enum Place {
    Path(PathBuf),
    Url(Url, reqwest::Client),
}

impl Place {
    pub fn new(name: &Path) -> Result<Self> {
        match name.to_str().filter(|text| text.contains("://")).map(web::parse_url).transpose()? {
            Some(url) => Ok(Self::Url(url.clone(), web::client(&url)?)),
            None => name.metadata().map(|_| Self::Path(name.into())).map_err(file_problem(name)),
        }
    }

    #[must_use]
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Path(folder) => Self::Path(folder.join(path)),
            Self::Url(url, client) => {
                Self::Url(web::join(url, &format!("/{path}")), client.clone())
            }
        }
    }

    /// A page stands for its folder.
    #[must_use]
    pub fn without_page(&self) -> Self {
        if self.name() == PAGE { self.parent() } else { self.clone() }
    }

    pub(super) fn parent(&self) -> Self {
        match self {
            Self::Path(path) if path.file_name().is_none() => Self::Path(path.join("..")),
            Self::Path(path) => Self::Path(files::folder_of(path).into()),
            Self::Url(url, client) => {
                let mut parent = url.clone();
                parent.set_path(
                    url.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default().0,
                );
                Self::Url(parent, client.clone())
            }
        }
    }

    /// The last part of its path.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Path(path) => {
                let path = if path.file_name().is_some() {
                    path
                } else {
                    &path.canonicalize().unwrap_or_default()
                };
                path.file_name().unwrap_or_default().to_string_lossy().into()
            }
            Self::Url(url, _) => {
                url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().into()
            }
        }
    }

    /// On the web only its name can tell.
    pub fn is_folder(&self) -> bool {
        match self {
            Self::Path(path) => path.is_dir(),
            Self::Url(..) => {
                ![".json", ".jsonl", ".jwks"].iter().any(|end| self.name().ends_with(end))
            }
        }
    }

    pub fn missing(&self) -> Problem {
        Problem::new("there is no such file", "check the path or address").at(self)
    }

    /// None if it is not there. It stops a little past `limit`, which is enough to refuse it.
    pub async fn read(&self, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let take = |chunk: &[u8]| {
            bytes.extend(chunk);
            if bytes.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let is_there = self.stream(take).await?;
        // Some Windows tools put a byte order mark before whatever they save.
        bytes.drain(..if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
        Ok(is_there.then_some(bytes))
    }

    /// False if it is not there.
    pub(super) async fn stream(
        &self,
        mut take: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<bool> {
        match self {
            Self::Path(path) => {
                let file = match File::open(path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                    opened => opened.map_err(file_problem(path))?,
                };
                let mut chunk = Vec::with_capacity(1 << 14);
                while (&file)
                    .take(CHUNK_BYTES)
                    .read_to_end(&mut chunk)
                    .map_err(file_problem(path))?
                    > 0
                    && take(&chunk).is_continue()
                {
                    chunk.clear();
                }
            }
            Self::Url(url, client) => {
                let mut response = self.within_time(client.get(url.clone()).send()).await?;
                match response.status() {
                    // Object stores answer 403 for a file that they do not have.
                    StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => return Ok(false),
                    status if status.is_success() => {}
                    status => {
                        let remedy =
                            "check the address; nerve follows no redirect, so give the final one";
                        return Err(Problem::new(format!("it answers {status}"), remedy).at(self));
                    }
                }
                while let Some(chunk) = self.within_time(response.chunk()).await?
                    && take(&chunk).is_continue()
                {}
            }
        }
        Ok(true)
    }

    async fn within_time<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let cause = match timeout(SILENCE, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => web::root_cause(&error.without_url()),
            Err(_) => "it has been silent for 30 seconds".into(),
        };
        Err(Problem::new(cause, "check the address, and that its server is up").at(self))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(out),
            Self::Url(url, _) => out.write_str(&web::redacted(url)),
        }
    }
}
