//! The addresses that a process serves on, and the certificates for them.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Router;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::config::NodeConfig;
use super::{Config, server};
use crate::support::listen::{Tls, serve};
use crate::support::{Problem, Result};

const API_CONNECTIONS: usize = 1024;
pub(super) const OUTSIDE_CONNECTIONS: usize = 128;

pub(super) struct Certificates {
    pub(super) node: Option<Tls>,
    pub(super) gateway: Option<Tls>,
    pub(super) service: Option<Tls>,
}

impl Certificates {
    pub(super) fn load(config: &Config) -> Result<Self> {
        let load = |files: &Option<[PathBuf; 2]>| {
            files.as_ref().map(|[certificate, key]| Tls::load(certificate, key)).transpose()
        };
        Ok(Self {
            node: load(&config.node.tls)?,
            gateway: load(&config.gateway.tls)?,
            service: load(&config.service.tls)?,
        })
    }

    pub(super) fn renew(&self, new: &Self) {
        let pairs =
            [(&self.node, &new.node), (&self.gateway, &new.gateway), (&self.service, &new.service)];
        pairs
            .into_iter()
            .filter_map(|(old, new)| old.as_ref().zip(new.as_ref()))
            .for_each(|(old, new)| old.renew(new));
    }
}

/// `key` is what sets the address in the config.
pub(super) async fn listen(address: SocketAddr, key: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|error| {
        let remedy = format!("stop what is using it, or set {key} in the config");
        Problem::new(format!("cannot listen on {address}: {error}"), remedy)
    })
}

/// Gives the address that it serves on, and the one for commands on this machine. They differ
/// under TLS, since a certificate is seldom made out to 127.0.0.1.
pub(super) async fn serve_api(
    tasks: &mut JoinSet<()>,
    config: &NodeConfig,
    tls: &Option<Tls>,
    router: Router,
) -> Result<[SocketAddr; 2]> {
    const KEY: &str = "`listen` under [node]";
    let ((listener, address), local) =
        (listen(config.listen, KEY).await?, server::for_loopback(router.clone()));
    let is_plain = tls.is_none() && !config.tls_in_front;
    tasks.spawn(serve(
        listener,
        tls.clone(),
        API_CONNECTIONS,
        if is_plain { local.clone() } else { router },
    ));
    if tls.is_none() {
        return Ok([address; 2]);
    }
    let (listener, own) = listen(([127, 0, 0, 1], 0).into(), KEY).await?;
    tasks.spawn(serve(listener, None, API_CONNECTIONS, local));
    Ok([address, own])
}
