//! Taking connections: TLS, and the limits on a client that is slow to speak or to listen.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Problem, Result};

/// For a TLS handshake, and for a request's head.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave what it is sent unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub type Connection = Pin<Box<TimeoutStream<TcpStream>>>;

#[derive(Clone)]
pub struct Tls(Arc<ArcSwap<rustls::ServerConfig>>);

impl Tls {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let unreadable = |path: &Path, what: &str, error: &dyn std::fmt::Display| {
            Problem::new(
                format!("cannot read {what}: {error}"),
                "name a PEM file that nerve may read",
            )
            .at(path.display())
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unreadable(certificate, "a certificate", &error))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| unreadable(key, "a private key", &error))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions();
        let config = builder
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        let mut config = config.map_err(|error| {
            let remedy =
                "give `tls_cert` the chain with its leaf first, and `tls_key` the key of that leaf";
            Problem::new(format!("cannot serve TLS: {error}"), remedy).at(certificate.display())
        })?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(ArcSwap::from_pointee(config).into()))
    }

    /// New connections get the other's certificate.
    pub fn renew(&self, other: &Self) {
        self.0.store(other.0.load_full());
    }

    pub async fn secure(&self, stream: Connection) -> Option<TlsStream<Connection>> {
        timeout(HEAD_TIMEOUT, TlsAcceptor::from(self.0.load_full()).accept(stream)).await.ok()?.ok()
    }
}

pub async fn accept(listener: &TcpListener) -> Connection {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Otherwise small stream events are held back to be sent together.
                let _ = stream.set_nodelay(true);
                let mut stream = TimeoutStream::new(stream);
                stream.set_write_timeout(Some(WRITE_TIMEOUT));
                return Box::pin(stream);
            }
            Err(error) => {
                // Most likely out of file descriptors, which passes as connections close.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Past `connections`, new ones wait, so that they cannot use up the files that the gateway needs.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, connections: usize, router: Router) {
    let places = Arc::new(Semaphore::new(connections));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, tls, router) = (accept(&listener).await, tls.clone(), router.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, router).await,
                Some(tls) => {
                    if let Some(stream) = tls.secure(stream).await {
                        converse(stream, router).await;
                    }
                }
            }
            drop(place);
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    // A client that breaks off is its own affair.
    let _ = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}
