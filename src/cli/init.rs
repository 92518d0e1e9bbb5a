//! `nerve init`: a first config, from what the agents say they are.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};
use url::Url;

use super::context::Context;
use super::output;
use crate::network::AgentId;
use crate::node::Config;
use crate::prober::{Address, Auth, Target, TargetProtocol, TargetSpec, introduction};
use crate::protocol::Protocol;
use crate::support::{Problem, Result, file_problem, is_printable};

pub(super) const CALLER: &str = "default";
const PREAMBLE: &str = r#"# In shadow mode nerve reports what it would block, and blocks only what you isolate.
# Change it to "enforce" once you trust its alerts.
mode = "shadow"

[node]
listen = "127.0.0.1:7411"

[gateway]
listen = "127.0.0.1:7410"

# An agent with no url only makes calls. Give each of your callers a table of its own,
# and the token that `nerve agent token NAME` prints.
[agents.default]
"#;
const A2A_CANARIES: &str = r#"# nerve can send recorded requests again to confirm a change, if every request is safe to repeat.
# canaries = ["*"]
"#;
const MCP_CANARIES_COMMENT: &str = "# nerve can repeat calls of these tools to confirm a change. The server says they are read-only.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// A name for each agent, and the URL of that A2A agent or MCP server
    #[arg(value_name = "NAME=URL", required = true)]
    agents: Vec<String>,
}

#[derive(serde::Serialize)]
pub(super) struct Added {
    agent_id: AgentId,
    protocol: Protocol,
    /// Where a client reaches it through the gateway.
    pub(super) url: String,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let pairs = args.agents.iter().map(|entry| {
        entry.split_once('=').filter(|(name, _)| !name.contains("://")).ok_or_else(|| {
            Problem::new(
                format!("`{entry}` has no name"),
                "write NAME=URL, such as pricing=http://127.0.0.1:9001",
            )
        })
    });
    let (agents, path) =
        (write(&pairs.collect::<Result<Vec<_>>>()?, context).await?, context.config_path());
    output::note(format_args!(
        "Wrote {} in shadow mode, which blocks only what you isolate.",
        path.display()
    ));
    output::note(
        "Start the gateway with `nerve` or `nerve serve`, and give your client these URLs:",
    );
    let row = |own: &Added| [own.agent_id.to_string(), own.protocol.to_string(), own.url.clone()];
    context.show(
        &json!({"config": path.to_string_lossy(), "caller": CALLER, "agents": agents}),
        || {
            output::table(["AGENT", "PROTOCOL", "URL"], agents.iter().map(row));
        },
    );
    Ok(())
}

/// Writes the config for these names and URLs.
pub(super) async fn write(agents: &[(&str, &str)], context: &Context) -> Result<Vec<Added>> {
    let path = context.config_path();
    if path.exists() {
        let problem = Problem::new(
            "this config exists already",
            "add agents to it by hand, or name another with --config",
        );
        return Err(problem.at(path.display()));
    }
    let (mut text, mut protocols) = (PREAMBLE.to_owned(), BTreeMap::new());
    for &(name, address) in agents {
        let (id, url) = (Config::agent_name(name)?, Config::agent_url(address)?);
        if name == CALLER || protocols.contains_key(&id) {
            return Err(Problem::new(
                format!("the name `{name}` is taken"),
                "give each agent its own, other than `default`",
            ));
        }
        let (protocol, _) = introduction(&url, &Auth::default()).await?;
        let key = if name.contains('.') { format!("\"{name}\"") } else { name.into() };
        text += &format!(
            "\n[agents.{key}]\nurl = {}\nprotocol = \"{protocol}\"\n",
            toml::Value::from(address)
        );
        text += &match protocol {
            Protocol::A2a => A2A_CANARIES.into(),
            Protocol::Mcp => format_mcp_canaries(&list_tools(&id, url).await),
        };
        protocols.insert(id, protocol);
    }
    std::fs::File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(file_problem(path))?;

    let config = context.config()?;
    let token = context.home()?.secret()?.caller_token(config.agent(CALLER)?.0);
    let gateway = config.gateway.url(config.gateway.listen);
    let added = |(agent_id, protocol)| Added {
        url: format!("{gateway}/as/{token}/agents/{agent_id}"),
        agent_id,
        protocol,
    };
    Ok(protocols.into_iter().map(added).collect())
}

/// Returns no tools if the server does not list them, since the config is valid without them.
async fn list_tools(id: &AgentId, url: Url) -> Vec<Value> {
    let spec = TargetSpec {
        id: Some(id.clone()),
        protocol: Some(TargetProtocol::Mcp),
        ..TargetSpec::new(Address::Url(url))
    };
    let Ok(target) = Target::connect(&spec).await else { return Vec::new() };
    let tools = target.tools().to_vec();
    target.close().await;
    tools
}

/// Returns a commented `canaries` key with the read-only `tools`, or nothing if there are none.
fn format_mcp_canaries(tools: &[Value]) -> String {
    let read_only = tools.iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true);
    // The server chooses the names. A line break would end the comment, and `*` would list all tools.
    let names = read_only
        .filter_map(|tool| tool["name"].as_str())
        .filter(|name| is_printable(name) && !name.contains('*'));
    // Without control characters, a JSON string is a TOML basic string.
    let quoted = Vec::from_iter(names.map(|name| Value::from(name).to_string()));
    if quoted.is_empty() {
        return String::new();
    }
    format!("{MCP_CANARIES_COMMENT}\n# canaries = [{}]\n", quoted.join(", "))
}
