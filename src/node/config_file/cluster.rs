//! `[cluster]`.

use std::path::PathBuf;

use toml::Spanned;
use url::Url;

use super::{Checker, Located, table};
use crate::network::ObserverId;
use crate::node::config::ClusterConfig;
use crate::support::Result;

table!(ClusterTable {
    nats: Located<String>,
    replicas: Located<u32>,
    host: Option<String>,
    revoked: Vec<ObserverId>,
    credentials_file: Option<PathBuf>,
    token_env: Option<String>,
    user: Option<String>,
    password_env: Option<String>,
    ca_file: Option<PathBuf>,
    tls_cert: Located<PathBuf>,
    tls_key: Located<PathBuf>,
});

impl Checker<'_> {
    pub(super) fn cluster(&self, table: Spanned<ClusterTable>) -> Result<ClusterConfig> {
        let (whole, table) = (Spanned::new(table.span(), ()), table.into_inner());
        let Some(nats) = table.nats else {
            return self.fail(
                &whole,
                "[cluster] names no server",
                "add `nats = \"nats://127.0.0.1:4222\"`, or remove the table",
            );
        };
        let server = |text: &str| match Url::parse(text.trim()) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => self.fail(
                &nats,
                "the URL of NATS must not hold a secret",
                "use `user` and `password_env`, `token_env` or `credentials_file`",
            ),
            Ok(url) if matches!(url.scheme(), "nats" | "tls") && url.has_host() => Ok(url.into()),
            _ => self.fail(
                &nats,
                format!("`{text}` is not the URL of a NATS server"),
                "write it as \"nats://127.0.0.1:4222\", or with tls://",
            ),
        };
        if table.user.is_some() != table.password_env.is_some() {
            return self.fail(
                &whole,
                "a login takes both `user` and `password_env`",
                "add the other",
            );
        }
        Ok(ClusterConfig {
            servers: nats.get_ref().split(',').map(server).collect::<Result<_>>()?,
            replicas: self.count(table.replicas, 1, 1..=5)? as usize,
            host: table.host.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into()),
            revoked: table.revoked,
            credentials_file: table.credentials_file.map(|path| self.folder.join(path)),
            token_env: table.token_env,
            login: table.user.zip(table.password_env),
            ca_file: table.ca_file.map(|path| self.folder.join(path)),
            tls: self.tls(table.tls_cert, table.tls_key)?,
        })
    }
}
