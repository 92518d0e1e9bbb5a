//! Connections to agents and webhooks, kept open between calls. `hyper_util`'s client does the
//! same for any address, and pays for that by parsing and hashing one in every call.

use std::collections::{HashMap, VecDeque};
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::rt::{Read, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use tower_service::Service;
use url::{Position, Url};

use crate::support::{Problem, Result, http as web, lock};

/// Under the five seconds of common servers, so that no request is sent as its connection closes.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(30);

/// It can reach only the origins that it was made with.
pub(super) struct Client {
    connector: HttpsConnector<HttpConnector>,
    pools: Arc<HashMap<String, Arc<Pool>>>,
}

/// A path and query at the origin of a configured URL.
pub(super) struct Target<'a> {
    pub(super) base: &'a Url,
    pub(super) path: Uri,
}

pub(super) enum Unanswered {
    NotSent(Box<dyn Error + Send + Sync>),
    BrokeOff(hyper::Error),
}

type Sender = SendRequest<Full<Bytes>>;

struct Pool {
    origin: Uri,
    host: HeaderValue,
    /// Each with when it fell idle, oldest first.
    idle: Mutex<VecDeque<(Instant, Sender)>>,
}

impl Client {
    pub(super) fn new<'a>(urls: impl Iterator<Item = &'a Url> + Clone) -> Result<Self> {
        let connector = connector(urls.clone().any(|url| url.scheme() == "https"))?;
        let pools =
            urls.map(|url| Ok((url[..Position::BeforePath].into(), Pool::new(url)?.into())));
        let pools: Arc<HashMap<_, Arc<Pool>>> = Arc::new(pools.collect::<Result<_>>()?);
        let kept = Arc::downgrade(&pools);
        tokio::spawn(async move {
            while kept.upgrade().map(|pools| pools.values().for_each(|own| own.sweep())).is_some() {
                tokio::time::sleep(IDLE_CONNECTION).await;
            }
        });
        Ok(Self { connector, pools })
    }

    pub(super) async fn send(
        &self,
        base: &Url,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, Unanswered> {
        let pool = &self.pools[&base[..Position::BeforePath]];
        request.headers_mut().insert(header::HOST, pool.host.clone());
        loop {
            let (mut sender, is_reused) = match pool.take() {
                Some(sender) => (sender, true),
                None => (Box::pin(self.connect(pool)).await.map_err(Unanswered::NotSent)?, false),
            };
            let mut error = match sender.try_send_request(request).await {
                Ok(response) => {
                    pool.keep(sender);
                    return Ok(response);
                }
                Err(error) => error,
            };
            // A request comes back only if none of it was written.
            request = match error.take_message() {
                Some(request) if is_reused => request,
                Some(_) => return Err(Unanswered::NotSent(error.into_error().into())),
                None => return Err(Unanswered::BrokeOff(error.into_error())),
            };
        }
    }

    async fn connect(&self, pool: &Pool) -> Result<Sender, Box<dyn Error + Send + Sync>> {
        // Apart, so that a plain connection does not pay for the size of one with TLS.
        Ok(match self.connector.clone().call(pool.origin.clone()).await? {
            MaybeHttpsStream::Http(plain) => drive(plain).await?,
            secure => drive(secure).await?,
        })
    }
}

async fn drive(stream: impl Read + Write + Unpin + Send + 'static) -> hyper::Result<Sender> {
    let (mut sender, connection) = handshake(stream).await?;
    tokio::spawn(connection);
    sender.ready().await?;
    Ok(sender)
}

impl Pool {
    fn new(url: &Url) -> Result<Self> {
        let (origin, host) =
            (url.origin().ascii_serialization(), &url[Position::BeforeHost..Position::AfterPort]);
        let (Ok(uri), Ok(host)) = (origin.parse(), host.parse()) else {
            return Err(Problem::new(
                format!("`{origin}` cannot be called"),
                "check its host name",
            ));
        };
        Ok(Self { origin: uri, host, idle: Mutex::default() })
    }

    fn take(&self) -> Option<Sender> {
        let (since, sender) = lock(&self.idle).pop_back()?;
        (since.elapsed() < IDLE_CONNECTION).then_some(sender)
    }

    /// As soon as its reply has been read to the end.
    fn keep(self: &Arc<Self>, mut sender: Sender) {
        if sender.is_ready() {
            return lock(&self.idle).push_back((Instant::now(), sender));
        }
        let pool = self.clone();
        tokio::spawn(async move { sender.ready().await.map(|()| pool.keep(sender)) });
    }

    fn sweep(&self) {
        lock(&self.idle).retain(|(since, _)| since.elapsed() < IDLE_CONNECTION);
    }
}

fn connector(needs_tls: bool) -> Result<HttpsConnector<HttpConnector>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // A stream may be silent for hours, so only this shows that the agent's host has gone.
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE / 3));
    tcp.set_keepalive_retries(Some(3));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    // A machine with no CA certificates can still relay plain HTTP.
    let tls = if needs_tls {
        HttpsConnectorBuilder::new()
            .with_provider_and_platform_verifier(provider)
            .map_err(|error| web::tls_problem(&error))?
    } else {
        let trusts_nobody = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| web::tls_problem(&error))?
            .with_root_certificates(rustls::RootCertStore::empty());
        HttpsConnectorBuilder::new().with_tls_config(trusts_nobody.with_no_client_auth())
    };
    Ok(tls.https_or_http().enable_http1().wrap_connector(tcp))
}
