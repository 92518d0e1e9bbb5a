//! The options that say what to probe and how to sign in to it.

use std::path::PathBuf;

use http::{HeaderName, HeaderValue};
use serde_json::Value;

use crate::network::AgentId;
use crate::node::Config;
use crate::prober::{Address, Auth, TargetProtocol, TargetSpec, Wrapper};
use crate::support::{Problem, Result, http as web};

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "The target")]
pub(super) struct TargetArgs {
    /// A configured agent, or the URL of an A2A agent, an MCP server or a chat endpoint (…/v1)
    #[arg(value_name = "AGENT|URL", help_heading = None)]
    pub(super) target: String,
    /// The command line of a stdio MCP server, which AGENT then only names
    #[arg(last = true, value_name = "COMMAND", help_heading = None)]
    command: Vec<String>,
    /// What it speaks [default: discovered]
    #[arg(long)]
    protocol: Option<TargetProtocol>,
    /// The name under which results are kept [default: the agent's name, or its URL]
    #[arg(long, value_name = "ID")]
    agent_id: Option<AgentId>,
    /// The chat model to ask [default: the endpoint's only one]
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// A setting for that model, such as temperature=0; may be repeated
    #[arg(long, value_name = "K=V", value_parser = setting)]
    sampling: Vec<(String, Value)>,
    /// The MCP tool to call, where a region names none
    #[arg(long, value_name = "T")]
    tool: Option<String>,
    /// Its arguments, such as '{"q": "{{ prompt }}"}' [default: the prompt, as its one text argument]
    #[arg(long, value_name = "JSON")]
    arguments: Option<Wrapper>,
    /// The body to POST over plain HTTP [default: '{"prompt": "{{ prompt }}"}']
    #[arg(long, value_name = "JSON")]
    body: Option<String>,
    /// Where the answer is in the reply, such as /data/0/text [default: the whole reply]
    #[arg(long, value_name = "POINTER")]
    pointer: Option<String>,
    #[command(flatten)]
    auth: AuthArgs,
}

#[derive(Default, PartialEq, clap::Args)]
pub(super) struct AuthArgs {
    /// Send the token in this environment variable as a bearer token
    #[arg(long, value_name = "VARIABLE")]
    bearer_env: Option<String>,
    /// Send a header whose value is in an environment variable; may be repeated
    #[arg(long, value_name = "K: VARIABLE")]
    header_env: Vec<String>,
    /// Send a header; may be repeated
    #[arg(long, value_name = "K: V")]
    header: Vec<String>,
    /// Also trust the certificate authority in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as temperature=0")?;
    Ok((key.trim().into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl TargetArgs {
    /// Whether it names an agent and says nothing else about it.
    pub(super) fn is_name_alone(&self) -> bool {
        *self == Self { target: self.target.clone(), ..Self::default() }
            && !self.target.contains([':', '/'])
    }

    /// An option wins over the same setting in the config.
    pub(super) fn spec(&self, config: &Config) -> Result<TargetSpec> {
        let known = match (self.target.contains([':', '/']), &self.command[..]) {
            (true, []) => TargetSpec::new(Address::Url(web::parse_url(&self.target)?)),
            (false, []) => config.target(&self.target)?,
            (_, line) => {
                let address = Address::Command(line.into());
                let known = config.target(&self.target).unwrap_or(TargetSpec::new(address.clone()));
                TargetSpec { address, id: Some(Config::agent_name(&self.target)?), ..known }
            }
        };
        // A body may hold a key, and clap would repeat it in its error.
        let body = self.body.as_deref().map(str::parse).transpose();
        let body =
            body.map_err(|cause| Problem::new(format!("--body: {cause}"), "see docs/probing.md"))?;
        Ok(TargetSpec {
            id: self.agent_id.clone().or(known.id),
            protocol: self.protocol.or(known.protocol),
            auth: self.auth.over(known.auth)?,
            model: self.model.clone().or(known.model),
            sampling: known.sampling.into_iter().chain(self.sampling.clone()).collect(),
            tool: self.tool.clone().or(known.tool),
            arguments: self.arguments.clone().or(known.arguments),
            body: body.or(known.body),
            pointer: self.pointer.clone().or(known.pointer),
            address: known.address,
        })
    }
}

impl AuthArgs {
    pub(super) fn over(&self, mut auth: Auth) -> Result<Auth> {
        // The text may hold a secret, so it is not repeated.
        let unreadable = || {
            Problem::new(
                "a header has no name or no value",
                "write it as 'Name: value', on one line",
            )
        };
        let pair = |text: &String| -> Option<(HeaderName, HeaderValue)> {
            let (name, value) = text.split_once(':')?;
            Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
        };
        for text in &self.header_env {
            let (name, variable) = text.split_once([':', '=']).ok_or_else(unreadable)?;
            auth.headers_env.insert(name.trim().into(), variable.trim().into());
        }
        auth.headers =
            self.header.iter().map(pair).collect::<Option<_>>().ok_or_else(unreadable)?;
        auth.bearer_env = self.bearer_env.clone().or(auth.bearer_env);
        auth.ca_file = self.ca_file.clone().or(auth.ca_file);
        Ok(auth)
    }
}
