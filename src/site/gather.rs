//! Collects the documents and logs in a file, folder or site, and authenticates each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use super::Place;
use super::layout::{self, AGENTS, CHECKPOINT, KEYS, LOG, RESULTS, SURFACE};
use crate::attest::{
    Audit, Authentic, Bundle, Checkpoint, Document, KeySet, MAX_DOCUMENT_BYTES, Rejection,
    Statement, TrustedKeys,
};
use crate::network::{AgentId, Digest, Timestamp};
use crate::support::{Problem, Result, file_problem};

/// As many as a browser opens to one host.
const FETCHES_AT_ONCE: usize = 6;
const DOCUMENTS_AT_ONCE: usize = 512;
const MAX_BATTERY_BYTES: usize = 256 << 20;
const MAX_FOLDER_DEPTH: u32 = 4;
/// A site that is republished while it is being read is read again.
const SITE_READS: usize = 5;

pub struct Gatherer<'a> {
    pub keys: &'a TrustedKeys,
    /// Of a site, only this agent's documents are fetched.
    pub agent: Option<&'a AgentId>,
    pub now: Timestamp,
    /// Gets each authentic document as it was written, for a caller that keeps them.
    pub keep: Option<Keep<'a>>,
}

type Keep<'a> = &'a (dyn Fn(&Authentic, Document) + Sync);

impl Gatherer<'_> {
    pub async fn gather(&self, place: &Place) -> Result<Bundle> {
        let mut bundle = Bundle { name: place.to_string(), ..Bundle::default() };
        let place = place.without_page();
        if !place.is_folder() {
            self.file(&place, &mut bundle).await?;
        } else if !self.site(&place, &mut bundle).await? {
            match &place {
                _ if place.parent().name() == AGENTS => {
                    self.file(&place.join(SURFACE), &mut bundle).await?
                }
                Place::Path(folder) => self.folder(folder, 0, &mut bundle).await?,
                Place::Url(..) => self.file(&place, &mut bundle).await?,
            }
        }
        if bundle.documents.is_empty() && bundle.rejected.is_empty() && bundle.logs.is_empty() {
            let remedy = "name what `nerve publish` or `nerve probe --out` wrote";
            return Err(Problem::new("there is no signed document here", remedy).at(place));
        }
        Ok(bundle)
    }

    /// Adds the log of a site, or a log by itself.
    pub async fn add_log(&self, place: &Place, bundle: &mut Bundle) -> Result<()> {
        let (site, log) = match place.is_folder() {
            true => (place.clone(), place.join(LOG)),
            false => (place.parent(), place.clone()),
        };
        self.log_beside(&site, &log, bundle).await?.then_some(()).ok_or_else(|| {
            Problem::new("there is no log of this prober here", "name its site, or its log.jsonl")
                .at(log)
        })
    }

    async fn file(&self, file: &Place, bundle: &mut Bundle) -> Result<()> {
        let bytes = file.read(MAX_DOCUMENT_BYTES).await?.ok_or_else(|| file.missing())?;
        self.admit(vec![(file.to_string(), Some(bytes))], bundle);
        let folder = file.parent();
        let (site, sources) = match folder {
            _ if folder.name() == RESULTS => (folder.parent(), Vec::new()),
            _ if folder.parent().name() == AGENTS => {
                let site = folder.parent().parent();
                let signed = bundle.documents.iter().filter_map(|(_, own)| own.surface());
                let agent = signed.map(|own| &own.surface.agent_id).find(|id| {
                    file.name() == SURFACE && layout::slug(id.as_str()) != folder.name()
                });
                let misplaced =
                    agent.map(|id| Rejection::Misplaced(format!("the surface of {id}")));
                bundle.rejected.extend(misplaced.map(|rejection| (file.to_string(), rejection)));
                let sources =
                    sources_in(bundle).into_iter().map(|own| site.join(&layout::result(own)));
                (site.clone(), sources.collect())
            }
            Place::Path(ref path) => (folder.clone(), written_beside(path, &sources_in(bundle))),
            Place::Url(..) => (folder, Vec::new()),
        };
        let is_in_site = self.log_beside(&site, &site.join(LOG), bundle).await?
            && bundle.logs.iter().any(|(_, log)| log.checkpoint.is_some());
        self.fetch(sources, bundle).await?;
        if !is_in_site {
            bundle.rejected.retain(|(_, rejection)| *rejection != Rejection::Withheld);
        }
        bundle.is_one_file = !is_in_site;
        Ok(())
    }

    /// Every JSON file in it is to be a document, but for public keys.
    async fn folder(&self, folder: &Path, depth: u32, bundle: &mut Bundle) -> Result<()> {
        let (folders, mut files): (Vec<_>, Vec<_>) =
            visible_in(folder)?.into_iter().partition(|path| path.is_dir());
        files.retain(|path| path.extension().is_some_and(|end| end == "json") && !is_key_set(path));
        self.fetch(files.into_iter().map(Place::Path).collect(), bundle).await?;
        let place = Place::Path(folder.into());
        self.log_beside(&place, &place.join(LOG), bundle).await?;
        for inner in folders.into_iter().filter(|_| depth < MAX_FOLDER_DEPTH) {
            if !self.site(&Place::Path(inner.clone()), bundle).await? {
                Box::pin(self.folder(&inner, depth + 1, bundle)).await?;
            }
        }
        Ok(())
    }

    /// False if there is no site here.
    async fn site(&self, site: &Place, bundle: &mut Bundle) -> Result<bool> {
        let Some(mut note) = read_note(site).await? else {
            // A host must not escape the audit by dropping the checkpoint.
            let is_site = matches!(site, Place::Path(path) if path.join(AGENTS).is_dir() && path.join(KEYS).exists());
            bundle
                .rejected
                .extend(is_site.then(|| (site.join(CHECKPOINT).to_string(), Rejection::Withheld)));
            return Ok(is_site);
        };
        for reads in 1.. {
            let mut part = Bundle::default();
            if !self.log(&site.join(LOG), note.clone(), &mut part).await? {
                part.rejected.push((site.join(LOG).to_string(), Rejection::Withheld));
            }
            self.current_documents(site, &mut part).await?;
            let is_ahead = |(_, document): &(_, Authentic)| {
                let mut own =
                    part.logs.iter().filter(|(_, log)| log.prober == document.statement().prober());
                own.any(|(_, log)| log.check_extends(document.checkpoint()).is_err())
            };
            let (is_ahead, before) = (part.documents.iter().any(is_ahead), note.clone());
            if is_ahead || !part.rejected.is_empty() {
                note = read_note(site).await?.unwrap_or(note);
            }
            if reads == SITE_READS || !(is_ahead || note != before) {
                bundle.documents.append(&mut part.documents);
                bundle.logs.append(&mut part.logs);
                bundle.rejected.append(&mut part.rejected);
                break;
            }
        }
        Ok(true)
    }

    /// The log says which documents there must be, so a host cannot leave one out.
    async fn current_documents(&self, site: &Place, part: &mut Bundle) -> Result<()> {
        let Some((_, log)) = part.logs.first() else { return Ok(()) };
        let agents =
            Vec::from_iter(log.agents().filter(|id| self.agent.is_none_or(|own| own == *id)));
        let mut results = BTreeSet::from_iter(agents.iter().flat_map(|id| log.late_results(id)));
        let surfaces = BTreeMap::from_iter(
            agents
                .into_iter()
                .filter(|id| log.has_surface(id))
                .map(|id| (id.clone(), site.join(&layout::surface(id)))),
        );
        self.fetch(surfaces.values().cloned().collect(), part).await?;
        results.append(&mut sources_in(part));
        let results = BTreeMap::from_iter(
            results.into_iter().map(|own| (own, site.join(&layout::result(own)))),
        );
        self.fetch(results.values().cloned().collect(), part).await?;

        for (name, document) in &part.documents {
            let (expected, found) = match document.statement().topic() {
                Some((agent, None)) => (surfaces.get(agent), format!("the surface of {agent}")),
                _ => (results.get(&document.digest()), "another statement".into()),
            };
            if expected.is_none_or(|place| place.to_string() != *name) {
                part.rejected.push((name.clone(), Rejection::Misplaced(found)));
            }
        }
        let batteries =
            part.documents.iter().filter_map(|(_, own)| Some(own.result()?.plan.battery.digest));
        for digest in BTreeSet::from_iter(batteries) {
            let file = site.join(&layout::battery(digest));
            if file.read(MAX_BATTERY_BYTES).await?.is_some_and(|bytes| Digest::of(bytes) != digest)
            {
                part.rejected.push((file.to_string(), Rejection::SwappedBattery));
            }
        }
        Ok(())
    }

    /// False unless it is the log of a prober whose documents are in the bundle.
    async fn log_beside(&self, site: &Place, log: &Place, bundle: &mut Bundle) -> Result<bool> {
        let probers =
            BTreeSet::from_iter(bundle.documents.iter().map(|(_, own)| own.statement().prober()));
        if probers.is_empty() {
            return Ok(false);
        }
        let start = log.read(0).await?.unwrap_or_default();
        let first = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let named = serde_json::from_slice::<Statement>(first).ok();
        let mut audit = match (read_note(site).await?, named) {
            (Some(Ok(note)), _) if probers.contains(&*note.prober) => {
                let is_there = self.log(log, Ok(note), bundle).await?;
                bundle.rejected.extend((!is_there).then(|| (log.to_string(), Rejection::Withheld)));
                return Ok(true);
            }
            (_, Some(first)) if probers.contains(first.prober()) => {
                Audit::new(first.prober().into(), None)
            }
            _ => return Ok(false),
        };
        let fed = feed(log, &mut audit).await?;
        self.conclude(log, fed.unwrap_or(Ok(())).map(|()| audit), bundle);
        Ok(true)
    }

    /// False if the log is not there.
    async fn log(
        &self,
        log: &Place,
        note: Result<Checkpoint, Rejection>,
        bundle: &mut Bundle,
    ) -> Result<bool> {
        // A stranger's log is not worth its download.
        let audit = match note
            .and_then(|note| note.check(self.keys, Timestamp::default().into()).map(|()| note))
        {
            Ok(note) => {
                let mut audit = Audit::new(note.prober.clone(), Some(note));
                let Some(fed) = feed(log, &mut audit).await? else { return Ok(false) };
                fed.map(|()| audit)
            }
            Err(rejection) => Err(rejection),
        };
        self.conclude(log, audit, bundle);
        Ok(true)
    }

    fn conclude(&self, log: &Place, audit: Result<Audit, Rejection>, bundle: &mut Bundle) {
        bundle.add_log(log.to_string(), audit.and_then(|audit| audit.finish(self.keys)));
    }

    async fn fetch(&self, files: Vec<Place>, bundle: &mut Bundle) -> Result<()> {
        for batch in files.chunks(DOCUMENTS_AT_ONCE) {
            let read = async |file: &Place| {
                Ok::<_, Problem>((file.to_string(), file.read(MAX_DOCUMENT_BYTES).await?))
            };
            self.admit(
                stream::iter(batch).map(read).buffered(FETCHES_AT_ONCE).try_collect().await?,
                bundle,
            );
        }
        Ok(())
    }

    fn admit(&self, files: Vec<(String, Option<Vec<u8>>)>, bundle: &mut Bundle) {
        let authenticate = |bytes: Option<Vec<u8>>| {
            let document = Document::parse(&bytes.ok_or((Rejection::Withheld, false))?)
                .map_err(|own| (own, false))?;
            match document.authenticate(self.keys) {
                Ok(authentic) => {
                    self.keep.inspect(|keep| keep(&authentic, document));
                    Ok(authentic)
                }
                Err(rejection) => {
                    let expiry = document
                        .statement
                        .read::<Statement>()
                        .ok()
                        .and_then(|own| own.expires_at());
                    Err((rejection, expiry.is_some_and(|at| at.time() < self.now)))
                }
            }
        };
        let outcomes = files.into_par_iter().map(|(name, bytes)| (name, authenticate(bytes)));
        for (name, outcome) in outcomes.collect::<Vec<_>>() {
            match outcome {
                // An agent that is no longer probed must not spoil its prober's site for ever.
                Err((Rejection::RevokedKey(_), true)) if !bundle.logs.is_empty() => {}
                outcome => bundle.add_document(name, outcome.map_err(|(rejection, _)| rejection)),
            }
        }
    }
}

async fn read_note(site: &Place) -> Result<Option<Result<Checkpoint, Rejection>>> {
    let parse = |bytes: Vec<u8>| {
        let note = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        note.parse().map_err(Rejection::Log)
    };
    Ok(site.join(CHECKPOINT).read(MAX_DOCUMENT_BYTES).await?.map(parse))
}

/// None if the log is not there.
async fn feed(log: &Place, audit: &mut Audit) -> Result<Option<Result<(), Rejection>>> {
    let mut fed = Ok(());
    let take = |chunk: &[u8]| {
        fed = audit.feed(chunk);
        if fed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    Ok(log.stream(take).await?.then_some(fed))
}

fn sources_in(bundle: &Bundle) -> BTreeSet<Digest> {
    let surfaces = bundle.documents.iter().filter_map(|(_, document)| document.surface());
    surfaces.flat_map(|signed| signed.sources.values().copied()).collect()
}

/// `nerve probe --out` ends each file's name with the start of its digest.
fn written_beside(folder: &Path, sources: &BTreeSet<Digest>) -> Vec<Place> {
    let endings = Vec::from_iter(sources.iter().map(|digest| format!("-{}.json", digest.short())));
    let all =
        if sources.is_empty() { BTreeSet::new() } else { visible_in(folder).unwrap_or_default() };
    let is_source =
        |path: &PathBuf| endings.iter().any(|end| path.to_string_lossy().ends_with(end));
    all.into_iter().filter(is_source).map(Place::Path).collect()
}

fn visible_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let entries = folder.read_dir().map_err(file_problem(folder))?.flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(visible.map(|entry| entry.path()).collect())
}

fn is_key_set(path: &Path) -> bool {
    let is_small = path.metadata().is_ok_and(|own| own.len() < 1 << 16);
    is_small
        && std::fs::read(path).is_ok_and(|bytes| {
            memchr::memmem::find(&bytes, b"\"nerve_role\"").is_some()
                && KeySet::parse(&bytes).is_ok()
        })
}
