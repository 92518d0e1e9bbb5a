//! The `[prober]` table.

use std::path::PathBuf;

use serde_json::{Map, Value};
use toml::Spanned;

use super::{Checker, Located, table};
use crate::attest::MAX_CADENCE_HOURS;
use crate::node::config::DEFAULT_CADENCE_HOURS;
use crate::node::{Config, ProberConfig};
use crate::prober::{Address, Auth, Limits, TargetSpec};
use crate::support::Result;

pub(super) const DEFAULT_DAILY_CALLS: u32 = 10_000;

table!(ProberTable {
    id: Located<String>,
    cadence_hours: Located<u32>,
    daily_calls: Option<u32>,
    concurrency: Located<u32>,
    timeout: Located<String>,
    judge: Option<JudgeTable>,
    key_file: Located<PathBuf>,
    publish_dir: Option<PathBuf>,
    public_listen: Located<String>,
    public_url: Located<String>,
});

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JudgeTable {
    url: Spanned<String>,
    #[serde(default)]
    sampling: Map<String, Value>,
    #[serde(default)]
    auth: Auth,
}

impl Checker<'_> {
    pub(super) fn prober(&self, table: ProberTable) -> Result<ProberConfig> {
        let usual = Limits::default();
        let judge = table.judge.map(|JudgeTable { url, sampling, auth }| -> Result<_> {
            let url =
                Config::agent_url(url.get_ref()).or_else(|p| self.fail(&url, p.cause, p.remedy))?;
            Ok(TargetSpec {
                sampling,
                auth: self.auth(&auth),
                ..TargetSpec::new(Address::Url(url))
            })
        });
        let limits = Limits {
            concurrency: self.count(
                table.concurrency,
                usual.concurrency as u32,
                1..=Limits::MAX_CONCURRENCY,
            )? as usize,
            task_deadline: self
                .duration(table.timeout, usual.task_deadline)?
                .min(Limits::MAX_DEADLINE),
            ..usual
        };
        Ok(ProberConfig {
            id: table.id.map(|id| self.prober_id(id)).transpose()?,
            cadence_hours: self.count(
                table.cadence_hours,
                DEFAULT_CADENCE_HOURS,
                1..=MAX_CADENCE_HOURS,
            )?,
            daily_calls: table.daily_calls.unwrap_or(DEFAULT_DAILY_CALLS) as usize,
            limits,
            judge: judge.transpose()?,
            key_file: table.key_file.map(|path| self.key_file(&path)).transpose()?,
            publish_dir: table.publish_dir.map(|path| self.folder.join(path)),
            public_listen: table
                .public_listen
                .map(|text| self.address(Some(text), 7412))
                .transpose()?,
            public_url: table.public_url.map(|text| self.base_url(&text)).transpose()?,
        })
    }

    fn key_file(&self, name: &Spanned<PathBuf>) -> Result<PathBuf> {
        let path = self.folder.join(name.get_ref());
        if name.get_ref().strip_prefix(".").unwrap_or(name.get_ref()).starts_with("keys") {
            return self.fail(
                name,
                "`keys` is for public keys, which get shared",
                "keep private keys elsewhere",
            );
        }
        Ok(path)
    }

    fn prober_id(&self, id: Spanned<String>) -> Result<String> {
        // It is the name on a signed note, which allows neither space nor plus.
        let text = id.get_ref();
        if text.is_empty()
            || text.contains("://")
            || text.chars().any(|c| !c.is_ascii_graphic() || c == '+')
        {
            return self.fail(
                &id,
                format!("`{id}` is not a URL without a scheme"),
                "write it as \"example.com/prober\"",
            );
        }
        Ok(id.into_inner())
    }
}
