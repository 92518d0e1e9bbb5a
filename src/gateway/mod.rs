//! The proxy that callers talk to. It holds each message just long enough to check it, passes it
//! on with its bytes unchanged unless a rule says otherwise, and reports sketches. It reads the
//! current policy and waits on nothing else in the node.
//!
//! The [`Warden`] applies the rules to messages, whatever carries them. [`Gateway`] is the HTTP
//! around it, and [`Pipe`] the stdio.

mod address;
mod board;
mod body;
mod callers;
mod cards;
mod exchange;
mod failure;
mod headers;
mod listener;
mod oauth;
mod pool;
mod push;
mod recording;
mod relay;
mod reply;
mod report;
mod request;
mod routes;
mod stdio;
mod upstream;
mod warden;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use url::Url;

pub use board::Board;
pub use callers::Callers;
pub use listener::Door;
pub use push::Webhooks;
pub use recording::RecordingLimiter;
pub use report::{Incident, Outbox, Report};
pub use stdio::Pipe;
pub use upstream::Upstream;
pub use warden::Warden;

use crate::network::{AgentId, Digest, Recent};
use crate::support::Result;
use body::Budget;
use routes::Route;

/// What the config says of the gateway.
#[derive(Clone, Debug)]
pub struct GatewaySettings {
    /// Where callers reach it, if that is not where it listens.
    pub public_url: Option<Url>,
    pub max_body_bytes: usize,
    /// How long an agent may take to begin a stream, or to finish any other answer.
    pub reply_timeout: Duration,
    /// The addresses under which push notifications are relayed.
    pub webhooks: Vec<Url>,
    /// Whether MCP's `_meta` also gets the paper's key, which the MCP specification forbids.
    pub mcp_uri_key: bool,
    pub routes: BTreeMap<String, Vec<AgentId>>,
}

pub struct Gateway {
    settings: GatewaySettings,
    upstreams: HashMap<AgentId, Upstream>,
    routes: HashMap<String, Arc<Route>>,
    callers: Callers,
    webhooks: Webhooks,
    has_tls: bool,
    warden: Arc<Warden>,
    client: pool::Client,
    budget: Arc<Budget>,
    /// The MCP sessions whose client declared the NERVE extension.
    aware_sessions: Arc<Mutex<Recent<Digest, ()>>>,
    /// Where each agent last said that its OAuth metadata is.
    metadata_paths: Arc<Mutex<HashMap<AgentId, String>>>,
}

impl Gateway {
    pub fn new(
        settings: GatewaySettings,
        upstreams: HashMap<AgentId, Upstream>,
        callers: Callers,
        webhooks: Webhooks,
        has_tls: bool,
        warden: Warden,
    ) -> Result<Self> {
        let urls = upstreams.values().map(|upstream| &upstream.url).chain(&settings.webhooks);
        let route = |(name, members): (&String, &Vec<AgentId>)| {
            (name.clone(), Arc::new(Route::new(members.clone())))
        };
        Ok(Self {
            client: pool::Client::new(urls)?,
            routes: settings.routes.iter().map(route).collect(),
            budget: Arc::new(Budget::new(settings.max_body_bytes)),
            warden: Arc::new(warden),
            aware_sessions: Arc::default(),
            metadata_paths: Arc::default(),
            settings,
            upstreams,
            callers,
            webhooks,
            has_tls,
        })
    }

    /// Takes over what the gateway before it has learned of callers, tasks and sessions.
    fn inherit(&mut self, old: &Self) {
        self.warden = Arc::new(self.warden.continuing(&old.warden));
        self.aware_sessions = old.aware_sessions.clone();
        self.metadata_paths = old.metadata_paths.clone();
        if self.budget.limit == old.budget.limit {
            self.budget = old.budget.clone();
        }
        for (name, route) in &mut self.routes {
            if let Some(same) = old.routes.get(name).filter(|own| own.members() == route.members())
            {
                *route = same.clone();
            }
        }
    }
}
