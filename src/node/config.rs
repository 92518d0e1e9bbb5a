//! A config that has been checked, with its defaults filled in.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{ProbeJob, config_file};
use crate::detect::{Classifier, Classifiers};
use crate::gateway::GatewaySettings;
use crate::network::{AgentId, ObserverId, Settings, display_as_serde};
use crate::prober::{Battery, Limits, Origin, TargetSpec};
use crate::protocol::Protocol;
use crate::store::Retention;
use crate::support::{Problem, Result, TomlFile, http as web, nearest};

pub const MAX_WORKERS: u32 = 1024;
pub(super) const DEFAULT_CADENCE_HOURS: u32 = 24;

#[derive(Clone, Debug)]
pub struct Config {
    pub node: NodeConfig,
    pub receivers: BTreeMap<String, Receiver>,
    pub retention: Retention,
    pub cluster: Option<ClusterConfig>,
    pub gateway: GatewayConfig,
    pub settings: Settings,
    pub agents: BTreeMap<AgentId, AgentConfig>,
    pub prober: ProberConfig,
    pub service: ServiceConfig,
    /// The trust anchors, which are in a folder beside the config.
    pub keys: PathBuf,
}

#[derive(Clone, Debug)]
pub struct NodeConfig {
    pub listen: SocketAddr,
    /// The files of the certificate chain and of its key.
    pub tls: Option<[PathBuf; 2]>,
    pub tls_in_front: bool,
    /// How long calls that are under way may take when it shuts down.
    pub drain: Duration,
    pub workers: Option<usize>,
    pub tokens: BTreeMap<String, Grant>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterConfig {
    pub(super) servers: Vec<String>,
    pub(super) replicas: usize,
    /// The machine that this process runs on.
    pub(super) host: String,
    pub(super) revoked: Vec<ObserverId>,
    pub(super) credentials_file: Option<PathBuf>,
    pub(super) token_env: Option<String>,
    /// A user, and the variable that holds its password.
    pub(super) login: Option<(String, String)>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) tls: Option<[PathBuf; 2]>,
}

/// What a named token may do.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub role: Role,
    /// Raising it replaces the token.
    #[serde(default)]
    pub revision: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Ingest,
    /// Everything.
    Operate,
}

display_as_serde!(Role);

/// Where alerts are sent.
#[derive(Clone, Debug)]
pub struct Receiver {
    pub(super) url: Setting<Url>,
    pub(super) format: Format,
    pub(super) bearer_env: Option<String>,
}

/// A value, or the variable that holds it. Only a node needs that to be set.
#[derive(Clone, Debug)]
pub(super) enum Setting<T> {
    Given(T),
    In(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Alertmanager,
    Slack,
}

#[derive(Clone, Debug)]
pub struct GatewayConfig {
    pub listen: SocketAddr,
    pub anonymous: bool,
    /// The files of the certificate chain and of its key.
    pub tls: Option<[PathBuf; 2]>,
    pub settings: GatewaySettings,
}

impl GatewayConfig {
    /// The gateway's URL when it listens on `address`.
    pub fn url(&self, address: SocketAddr) -> String {
        web::origin(address, self.tls.is_some())
    }
}

#[derive(Clone, Debug)]
pub struct AgentConfig {
    /// Where the gateway relays its traffic to, if anywhere.
    pub url: Option<Url>,
    pub protocol: Protocol,
    pub requires_extension: bool,
    pub battery: Option<Arc<Battery>>,
    /// None for a caller only.
    pub(super) target: Option<TargetSpec>,
}

#[derive(Clone, Debug)]
pub struct ProberConfig {
    pub id: Option<String>,
    pub cadence_hours: u32,
    /// For the probes that the node starts by itself, over all agents.
    pub daily_calls: usize,
    pub limits: Limits,
    pub judge: Option<TargetSpec>,
    pub key_file: Option<PathBuf>,
    pub publish_dir: Option<PathBuf>,
    /// Where the node serves the site, and where readers find it.
    pub public_listen: Option<SocketAddr>,
    pub public_url: Option<Url>,
}

impl ProberConfig {
    pub(super) fn keeps_site(&self) -> bool {
        self.publish_dir.is_some() || self.public_listen.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct ServiceConfig {
    pub listen: Option<SocketAddr>,
    /// The files of the certificate chain and of its key.
    pub tls: Option<[PathBuf; 2]>,
    pub clients: BTreeMap<String, ClientConfig>,
}

#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub agents: Vec<AgentId>,
    /// The MCP tools that its batteries may name, beside each agent's own `tool`.
    pub tools: Vec<String>,
    pub daily_calls: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self::parse(&TomlFile::new("", ""), Path::new("")).expect("the defaults are valid")
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&TomlFile::read(path)?, path.parent().unwrap_or(Path::new("")))
    }

    /// Paths in the file are taken from `folder`.
    pub fn parse(file: &TomlFile, folder: &Path) -> Result<Self> {
        config_file::parse(file, folder)
    }

    /// The first key that differs, of those that a running node cannot change.
    pub(super) fn needs_restart(&self, new: &Self) -> Option<&'static str> {
        let connection = |own: &Self| {
            own.cluster.clone().map(|own| ClusterConfig {
                revoked: Vec::new(),
                host: String::new(),
                ..own
            })
        };
        if connection(self) != connection(new) {
            return Some("the way to NATS under [cluster]");
        }
        let [old, new] = [self, new].map(|Self { node, gateway, service, prober, .. }| {
            [
                (
                    "`listen` or TLS under [node]",
                    json!([node.listen, node.tls.is_some(), node.tls_in_front]),
                ),
                ("`workers`", json!(node.workers)),
                ("`listen` or TLS under [gateway]", json!([gateway.listen, gateway.tls.is_some()])),
                ("`listen` or TLS under [service]", json!([service.listen, service.tls.is_some()])),
                ("`public_listen`", json!(prober.public_listen)),
                ("`publish_dir`", json!(prober.publish_dir.as_deref().map(Path::to_string_lossy))),
            ]
        });
        old.into_iter().zip(new).find(|(old, new)| old != new).map(|((key, _), _)| key)
    }

    pub fn agent(&self, name: &str) -> Result<(&AgentId, &AgentConfig)> {
        self.agents.get_key_value(name).ok_or_else(|| {
            let remedy = match nearest(name, self.agents.keys().map(AgentId::as_str)) {
                Some(guess) => {
                    format!("did you mean `{guess}`? If not, add [agents.{name}] to the config")
                }
                None => {
                    format!("add [agents.{name}] to the config, or name the config with --config")
                }
            };
            Problem::new(format!("no agent named `{name}` is configured"), remedy)
        })
    }

    /// How the prober reaches a configured agent.
    pub fn target(&self, name: &str) -> Result<TargetSpec> {
        let (id, agent) = self.agent(name)?;
        agent.target.clone().ok_or_else(|| {
            let remedy = format!("give it a `url` or a `command` under [agents.{id}]");
            Problem::new(format!("{id} is a caller only"), remedy)
        })
    }

    /// Without a battery, it is the one that the config gives the agent.
    pub(super) fn job(&self, name: &str, battery: Option<Arc<Battery>>) -> Result<ProbeJob> {
        let (id, agent) = self.agent(name)?;
        let battery = battery.or(agent.battery.clone()).ok_or_else(|| {
            Problem::new(
                format!("{id} has no battery"),
                format!("set `battery` under [agents.{id}]"),
            )
        })?;
        Ok(ProbeJob {
            target: self.target(name)?,
            judge: self.prober.judge.clone(),
            rule: battery.rule,
            battery,
            regions: Vec::new(),
            limits: self.prober.limits,
            origin: Origin::Operator,
            client: None,
        })
    }

    /// For the wanted agents that have a battery. Those that share one share its classifier.
    pub fn classifiers(&self, is_wanted: impl Fn(&AgentId) -> bool) -> Classifiers {
        let mut made = HashMap::new();
        let classifier = |(id, agent): (&AgentId, &AgentConfig)| {
            let battery = agent.battery.as_ref().filter(|_| is_wanted(id))?;
            let new = || Arc::new(Classifier::new(battery.outline()));
            Some((id.clone(), made.entry(Arc::as_ptr(battery)).or_insert_with(new).clone()))
        };
        self.agents.iter().filter_map(classifier).collect()
    }

    /// A name that can stand in a URL's path and on a command line as it is.
    pub fn agent_name(name: &str) -> Result<AgentId> {
        let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let id = name.parse::<AgentId>().ok().filter(|id| plain && !id.is_anonymous());
        id.ok_or_else(|| {
            let remedy = "use letters, digits, `-`, `_` and `.`, and any name but `anonymous`";
            Problem::new(format!("`{name}` cannot be an agent's name"), remedy)
        })
    }

    pub fn agent_url(text: &str) -> Result<Url> {
        let url = web::parse_url(text)?;
        if url.username().is_empty() && url.password().is_none() {
            return Ok(url);
        }
        let remedy = "callers send their own Authorization; nerve's goes under [agents.NAME.auth]";
        Err(Problem::new("an agent's URL must not hold a user or password", remedy))
    }
}
