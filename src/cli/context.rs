//! The options that every command takes, and what follows from them.

use std::path::{Path, PathBuf};

use url::Url;

use super::output;
use crate::api::{Author, Client};
use crate::network::{Action, Command, Focus, parse_duration};
use crate::node::{Config, Home, MAX_WORKERS};
use crate::support::{Problem, Result, TOKEN_VARIABLE, TomlFile, http as web, variable};

const DEFAULT_CONFIG: &str = "nerve.toml";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub(super) struct Context {
    /// The config file [default: ./nerve.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The state folder [default: $NERVE_HOME, else .nerve beside the config, else your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) home: Option<PathBuf>,
    /// The control API of the node to use; its token comes from $NERVE_TOKEN or the state folder
    #[arg(long, global = true, value_name = "URL")]
    pub(super) node: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl Context {
    pub(super) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG))
    }

    /// A config that was named must exist, and the default one need not.
    pub(super) fn has_config(&self) -> bool {
        self.config.is_some() || self.config_path().exists()
    }

    /// The state folder, if the user has named one.
    pub(super) fn named_home(&self) -> Option<PathBuf> {
        self.home.clone().or_else(|| variable("NERVE_HOME").map(Into::into))
    }

    pub(super) fn config(&self) -> Result<Config> {
        if !self.config_path().exists() {
            let cause = format!("{}: there is no such config", self.config_path().display());
            let remedy =
                "`nerve init NAME=URL` writes one for your agents, and `nerve demo` needs none";
            return Err(Problem::new(cause, remedy));
        }
        Config::load(self.config_path())
    }

    /// A config that is wrong says so when it is loaded.
    pub(super) fn workers(&self) -> Option<usize> {
        let file: toml::Table = TomlFile::read(self.config_path()).ok()?.parse("").ok()?;
        let count = file.get("node")?.get("workers")?.as_integer()?;
        count.try_into().ok().filter(|count| (1..=MAX_WORKERS as usize).contains(count))
    }

    pub(super) fn config_or_default(&self) -> Result<Config> {
        if self.has_config() { self.config() } else { Ok(Config::default()) }
    }

    pub(super) fn home(&self) -> Result<Home> {
        let beside_config =
            || self.has_config().then(|| self.config_path().with_file_name(".nerve"));
        let folder = self
            .named_home()
            .or_else(beside_config)
            .or_else(|| Some(dirs::data_local_dir()?.join("nerve")));
        folder.map(Home::new).ok_or_else(|| {
            Problem::new("there is no folder to keep state in", "name one with --home")
        })
    }

    /// A client for the node, which need not be running.
    pub(super) fn client(&self) -> Result<Client> {
        let home = self.home()?;
        let url = match (&self.node, home.addresses()) {
            (Some(url), _) => web::parse_url(url)?,
            (None, Some([api, _])) => local_url(api)?,
            (None, None) => local_url(self.config_or_default()?.node.listen)?,
        };
        let token = variable(TOKEN_VARIABLE)
            .map_or_else(|| home.existing_api_token(), |token| Ok(Some(token)))?;
        client(url, token.unwrap_or_default())
    }

    /// Only JSON shows every channel.
    pub(super) fn focus(&self) -> Focus {
        Focus { agent: None, brief: !self.json }
    }

    /// Has the node carry out an order, and prints what came of it.
    pub(super) async fn order(&self, action: Action, why: Reason) -> Result<()> {
        let receipt = self.client()?.command(action, why.reason).await?;
        let news = receipt.events.iter().filter(|event| !event.is_routine());
        self.show(&receipt, || news.for_each(|event| output::line(&event.summary)));
        receipt.require_saved()
    }

    /// Prints `value` as JSON if that was asked for, and otherwise calls `plain`.
    pub(super) fn show(&self, value: &impl serde::Serialize, plain: impl FnOnce()) {
        if self.json { output::json(value) } else { plain() }
    }
}

pub(super) fn local_url(address: std::net::SocketAddr) -> Result<Url> {
    web::parse_url(&format!("http://{address}"))
}

pub(super) fn client(url: Url, token: String) -> Result<Client> {
    Client::new(url, token, operator())
}

fn operator() -> Option<String> {
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable)
}

#[derive(Clone, clap::Args)]
pub(super) struct Reason {
    /// Why, for the audit history
    #[arg(long, value_name = "TEXT")]
    pub(super) reason: Option<String>,
}

impl Reason {
    /// The entry for what the operator does without the node.
    pub(super) fn command(&self, action: Action) -> Result<Command> {
        Author { by: operator(), reason: self.reason.clone() }.command(action)
    }
}

/// A time such as `2h`, in seconds.
pub(super) fn seconds(span: &str) -> Result<u64> {
    let unreadable =
        || Problem::new(format!("`{span}` is not a time"), "write it as 90s, 30m, 2h or 1d");
    Ok(parse_duration(span).ok_or_else(unreadable)?.as_secs())
}
