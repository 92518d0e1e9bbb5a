//! `[service]` and its clients.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Spanned;

use super::prober::DEFAULT_DAILY_CALLS;
use super::{Agents, Checker, Located, table};
use crate::node::{ClientConfig, ServiceConfig};
use crate::support::Result;

table!(ServiceTable {
    listen: Located<String>,
    tls_cert: Located<PathBuf>,
    tls_key: Located<PathBuf>,
    clients: BTreeMap<Spanned<String>, ClientTable>,
});
table!(ClientTable { agents: Vec<Spanned<String>>, tools: Vec<String>, daily_calls: Option<u32> });

impl Checker<'_> {
    pub(super) fn service(&self, table: ServiceTable, agents: &Agents) -> Result<ServiceConfig> {
        let tls = self.tls(table.tls_cert, table.tls_key)?;
        let listen = table.listen.map(|text| match self.address(Some(text.clone()), 7413)? {
            address if address.ip().is_loopback() || tls.is_some() => Ok(address),
            _ => self.fail(
                &text,
                "off loopback the clients' tokens would travel in the clear",
                "add `tls_cert` and `tls_key`, or listen on loopback behind a proxy that has TLS",
            ),
        });
        let client = |(name, table): (Spanned<String>, ClientTable)| {
            Ok((name.get_ref().clone(), self.client(&name, table, agents)?))
        };
        let (listen, clients) =
            (listen.transpose()?, table.clients.into_iter().map(client).collect::<Result<_>>()?);
        Ok(ServiceConfig { listen, tls, clients })
    }

    fn client(
        &self,
        name: &Spanned<String>,
        table: ClientTable,
        agents: &Agents,
    ) -> Result<ClientConfig> {
        self.name(name, "a client")?;
        let listed = |agent: &Spanned<String>| match agents.get_key_value(agent.get_ref().as_str())
        {
            Some((id, own)) if own.target.is_some() => Ok(id.clone()),
            Some((id, _)) => {
                self.fail(agent, format!("{id} cannot be probed"), "give it a `url` or a `command`")
            }
            None => self.unknown_agent(agent, "client", agent.get_ref(), agents),
        };
        if table.agents.is_empty() {
            return self.fail(
                name,
                format!("the client {name} may probe no agent"),
                "add `agents = [\"NAME\"]`",
            );
        }
        Ok(ClientConfig {
            agents: table.agents.iter().map(listed).collect::<Result<_>>()?,
            tools: table.tools,
            daily_calls: table.daily_calls.unwrap_or(DEFAULT_DAILY_CALLS) as usize,
        })
    }
}
