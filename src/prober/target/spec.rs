//! What the user says of an agent to probe. The rest is discovered.

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::Auth;
use crate::network::AgentId;
use crate::prober::Wrapper;
use crate::support::{Problem, Result, http as web};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TargetProtocol {
    A2a,
    Mcp,
    Openai,
    Http,
}

crate::network::display_as_serde!(TargetProtocol);

#[derive(Clone, Debug)]
pub enum Address {
    Url(Url),
    /// The command line of a stdio MCP server.
    Command(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct TargetSpec {
    pub address: Address,
    pub id: Option<AgentId>,
    pub protocol: Option<TargetProtocol>,
    pub auth: Auth,
    pub model: Option<String>,
    pub sampling: Map<String, Value>,
    pub tool: Option<String>,
    pub arguments: Option<Wrapper>,
    pub body: Option<Wrapper>,
    pub pointer: Option<String>,
}

impl Address {
    /// Without a URL's credentials or a command's arguments, which may hold secrets.
    pub fn public(&self) -> String {
        match self {
            Self::Url(url) => web::redacted(url),
            Self::Command(line) => {
                let program = line.first().and_then(|path| path.rsplit('/').next());
                format!("stdio:{}", program.unwrap_or_default())
            }
        }
    }
}

impl TargetSpec {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            id: None,
            protocol: None,
            auth: Auth::default(),
            model: None,
            sampling: Map::new(),
            tool: None,
            arguments: None,
            body: None,
            pointer: None,
        }
    }

    /// The protocol that was named, or that the other settings imply. A setting that belongs to
    /// another is an error, since it would be ignored.
    pub fn known_protocol(&self) -> Result<Option<TargetProtocol>> {
        use TargetProtocol::{Http, Mcp, Openai};
        if self.pointer.as_ref().is_some_and(|path| !path.is_empty() && !path.starts_with('/')) {
            return Err(Problem::new(
                "`pointer` is not a JSON pointer",
                "write it as /data/0/text",
            ));
        }
        let settings = [
            ("command", matches!(self.address, Address::Command(_)), Mcp),
            ("model", self.model.is_some(), Openai),
            ("sampling", !self.sampling.is_empty(), Openai),
            ("tool", self.tool.is_some(), Mcp),
            ("arguments", self.arguments.is_some(), Mcp),
            ("body", self.body.is_some(), Http),
            ("pointer", self.pointer.is_some(), Http),
        ];
        let mut given = settings.into_iter().filter(|(_, is_given, _)| *is_given);
        given.try_fold(self.protocol, |known, (key, _, own)| match known {
            Some(other) if other != own => Err(Problem::new(
                format!("`{key}` is for the protocol {own}, and this target's is {other}"),
                "leave it out, or change the protocol",
            )),
            _ => Ok(Some(own)),
        })
    }
}
