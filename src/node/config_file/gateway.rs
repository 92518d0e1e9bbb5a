//! `[gateway]` and `[routes]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use toml::Spanned;
use url::Url;

use super::{Agents, Checker, Located, table};
use crate::gateway::GatewaySettings;
use crate::network::AgentId;
use crate::node::GatewayConfig;
use crate::support::{Result, http as web};

const MAX_BODY_BYTES: u32 = 64 << 20;
const REPLY_TIMEOUT: Duration = Duration::from_secs(15 * 60);

table!(GatewayTable {
    listen: Located<String>,
    anonymous: bool,
    public_url: Located<String>,
    tls_cert: Located<PathBuf>,
    tls_key: Located<PathBuf>,
    max_body_bytes: Located<u32>,
    reply_timeout: Located<String>,
    webhooks: Vec<Spanned<String>>,
    require_extension: bool,
    hold_tools: bool,
    mcp_uri_key: bool,
});
table!(RouteTable { agents: Vec<Spanned<String>> });

impl Checker<'_> {
    pub(super) fn gateway(
        &self,
        table: GatewayTable,
        routes: BTreeMap<Spanned<String>, RouteTable>,
        agents: &Agents,
    ) -> Result<GatewayConfig> {
        let tls = self.tls(table.tls_cert, table.tls_key)?;
        let route = |(name, table): (Spanned<String>, RouteTable)| {
            Ok((name.get_ref().clone(), self.members(&name, &table, agents)?))
        };
        let settings = GatewaySettings {
            public_url: table.public_url.map(|text| self.base_url(&text)).transpose()?,
            max_body_bytes: self.count(table.max_body_bytes, MAX_BODY_BYTES, 1024..=1 << 30)?
                as usize,
            reply_timeout: self.duration(table.reply_timeout, REPLY_TIMEOUT)?,
            webhooks: table
                .webhooks
                .iter()
                .map(|text| self.base_url(text))
                .collect::<Result<_>>()?,
            mcp_uri_key: table.mcp_uri_key,
            routes: routes.into_iter().map(route).collect::<Result<_>>()?,
        };
        let listen = self.address(table.listen, 7410)?;
        Ok(GatewayConfig { listen, anonymous: table.anonymous, tls, settings })
    }

    /// A URL that others are made by adding to.
    pub(super) fn base_url(&self, text: &Spanned<String>) -> Result<Url> {
        let url = web::parse_url(text.get_ref()).or_else(|p| self.fail(text, p.cause, p.remedy))?;
        if url.as_str() == url.origin().ascii_serialization() + url.path() {
            return Ok(url);
        }
        let remedy = format!("write it as \"{}\"", web::redacted(&url));
        self.fail(text, "this URL must have no user, query or fragment", remedy)
    }

    fn members(
        &self,
        name: &Spanned<String>,
        table: &RouteTable,
        agents: &Agents,
    ) -> Result<Vec<AgentId>> {
        self.name(name, "a route")?;
        let mut members: Vec<AgentId> = Vec::new();
        for member in &table.agents {
            let Some((id, agent)) = agents.get_key_value(member.get_ref().as_str()) else {
                return self.unknown_agent(member, "route", member.get_ref(), agents);
            };
            let unlike = members.first().filter(|first| agents[*first].protocol != agent.protocol);
            if agent.url.is_none() {
                return self.fail(
                    member,
                    format!("the gateway does not relay {id}"),
                    "give it the `url` of an A2A agent or MCP server, or take it off the route",
                );
            } else if let Some(first) = unlike {
                return self.fail(
                    member,
                    format!("{id} and {first} speak different protocols"),
                    "give each protocol a route of its own",
                );
            } else if members.contains(id) {
                return self.fail(member, format!("{id} is on this route twice"), "name it once");
            }
            members.push(id.clone());
        }
        if members.is_empty() {
            return self.fail(
                name,
                format!("the route {name} has no agents"),
                "add `agents = [\"NAME\", \"OTHER\"]`",
            );
        }
        Ok(members)
    }
}
