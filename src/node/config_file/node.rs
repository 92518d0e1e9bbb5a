//! `[node]`, and how it meets the rest of an operations stack: `[tokens]` and `[notify]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use toml::Spanned;

use super::{Checker, Located, table};
use crate::network::Severity;
use crate::node::config::{Format, Grant, MAX_WORKERS, NodeConfig, Receiver, Setting};
use crate::support::{Result, http as web};

/// Under the 30 seconds that Kubernetes allows by default.
const DRAIN: Duration = Duration::from_secs(25);

table!(NodeTable {
    listen: Located<String>,
    tls_cert: Located<PathBuf>,
    tls_key: Located<PathBuf>,
    tls_in_front: bool,
    drain: Located<String>,
    workers: Located<u32>,
});
table!(NotifyTable {
    url: Located<String>,
    url_env: Option<String>,
    format: Option<Format>,
    severity: Option<Severity>,
    bearer_env: Option<String>,
});

impl NotifyTable {
    pub(super) fn severity(&self) -> Severity {
        self.severity.unwrap_or(Severity::Warning)
    }
}

impl Checker<'_> {
    pub(super) fn node(
        &self,
        table: NodeTable,
        tokens: BTreeMap<Spanned<String>, Grant>,
    ) -> Result<NodeConfig> {
        let (listen, tls) =
            (self.address(table.listen.clone(), 7411)?, self.tls(table.tls_cert, table.tls_key)?);
        let is_safe = listen.ip().is_loopback() || tls.is_some() || table.tls_in_front;
        if let Some(text) = table.listen.filter(|_| !is_safe) {
            return self.fail(
                &text,
                "off loopback the control API's tokens would travel in the clear",
                "add `tls_cert` and `tls_key`, or `tls_in_front = true` if a proxy ends TLS for it",
            );
        }
        let named = |(name, grant)| Ok((self.name(&name, "a token")?, grant));
        let workers =
            table.workers.map(|count| self.count(Some(count), 1, 1..=MAX_WORKERS)).transpose()?;
        Ok(NodeConfig {
            listen,
            tls,
            tls_in_front: table.tls_in_front,
            drain: self.duration(table.drain, DRAIN)?,
            workers: workers.map(|count| count as usize),
            tokens: tokens.into_iter().map(named).collect::<Result<_>>()?,
        })
    }

    pub(super) fn receiver(
        &self,
        name: &Spanned<String>,
        table: NotifyTable,
    ) -> Result<(String, Receiver)> {
        let url = match (table.url, table.url_env) {
            (Some(text), None) => Setting::Given(
                web::parse_url(text.get_ref()).or_else(|p| self.fail(&text, p.cause, p.remedy))?,
            ),
            (None, Some(variable)) => Setting::In(variable),
            _ => {
                let remedy = "give either a `url`, or in `url_env` the variable that holds it";
                return self.fail(name, format!("it is unclear where {name} is"), remedy);
            }
        };
        let Some(format) = table.format else {
            let remedy = "add `format = \"alertmanager\"` or `format = \"slack\"`";
            return self.fail(name, format!("it is unclear what {name} expects"), remedy);
        };
        Ok((self.name(name, "a receiver")?, Receiver { url, format, bearer_env: table.bearer_env }))
    }
}
