//! Keeps the node's site current whichever process signs, links cards to it, and serves it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::json;
use tokio_util::io::ReaderStream;
use url::Url;

use super::shared::Shared;
use super::{Keyring, Publisher};
use crate::api::Trouble;
use crate::attest::KeySet;
use crate::gateway::Board;
use crate::network::AgentId;
use crate::site::layout;
use crate::store::Store;
use crate::support::{Result, http as web};

const BEAT: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(5);
/// It rests for this many times as long as it worked, since a large site is slow to write.
const REST: u32 = 9;

pub(super) struct Showcase {
    pub(super) shared: Arc<Shared>,
    pub(super) board: Arc<Board>,
    /// Where the node itself serves the site.
    pub(super) own_url: Option<Url>,
}

/// All that changes a site while a node runs.
type Version = Option<(u64, KeySet)>;

impl Showcase {
    pub(super) async fn run(self) {
        let prober = &self.shared.config().prober;
        if !prober.keeps_site() && prober.public_url.is_none() {
            return self.board.post_attestations(Default::default());
        }
        let mut state = (Arc::new(self), None, None);
        loop {
            let started = Instant::now();
            let step = tokio::task::spawn_blocking(move || {
                let (this, store, version) = &mut state;
                let trouble = this.update(store, version).err();

                let rest = if trouble.is_some() { RETRY } else { BEAT };
                this.shared.report(Trouble::Unpublished, trouble);
                (state, rest)
            });
            let Ok((next, rest)) = step.await else { return };
            state = next;
            tokio::time::sleep(rest.max(started.elapsed() * REST)).await;
        }
    }

    fn update(&self, store: &mut Option<Store>, shown: &mut Version) -> Result<()> {
        let (home, config) = (&self.shared.home, &*self.shared.config());
        let Some(identity) = Keyring::new(home, &config.prober).existing()? else { return Ok(()) };
        let store = match store {
            Some(store) => store,
            None => store.insert(home.store()?),
        };
        let head = store.head(identity.prober())?;
        let version = Some((head.size, identity.public_keys()));
        if version == *shown {
            return Ok(());
        }
        if config.prober.keeps_site()
            && let Some(publisher) =
                Publisher::open(home, config, &Publisher::usual_root(home, config))?
        {
            publisher.publish()?;
        }
        if let Some(site) = config.prober.public_url.as_ref().or(self.own_url.as_ref()) {
            let link = |agent: AgentId| {
                let at = |path: &str| web::join(site, &format!("/{path}"));
                let (surface, page) = (at(&layout::surface(&agent)), at(&layout::page(&agent)));
                let link = json!({"prober": identity.prober(), "agent_id": agent, "site": at(""), "surface": surface, "page": page});
                (agent, link)
            };
            let current = store.current(&identity.checkpoint(head), None)?.into_iter();
            let signed = current.filter_map(|(agent, current)| current.surface.map(|_| agent));
            self.board.post_attestations(signed.map(link).collect());
        }
        *shown = version;
        Ok(())
    }
}

/// Read-only, and only the files that a site has.
pub(super) fn router(root: PathBuf) -> Router {
    Router::new().fallback(get(serve_file)).with_state(Arc::new(root))
}

async fn serve_file(State(root): State<Arc<PathBuf>>, uri: Uri) -> Response {
    let asked = uri.path().strip_prefix('/').unwrap_or_default();
    let path =
        if uri.path().ends_with('/') { format!("{asked}{}", layout::PAGE) } else { asked.into() };
    let file = match layout::media_type(&path) {
        Some(kind) => tokio::fs::File::open(root.join(&path)).await.ok().map(|file| (kind, file)),
        None => None,
    };
    let Some((kind, file)) = file else {
        return (StatusCode::NOT_FOUND, "Not found\n").into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-cache"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))).into_response()
}
