//! Reaching NATS, and making the streams and buckets there.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::{self, Context, stream};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};
use tokio::sync::watch;

use super::messages::{BASELINES, BOARD, INPUTS, JOURNAL, LEASE, Shelf, TRAFFIC};
use crate::node::config::ClusterConfig;
use crate::support::{Problem, Result, file_problem, http as web, random, secret_in};

/// How long the lease, and a member's presence, outlast their last renewal.
pub(super) const PRESENCE: Duration = Duration::from_secs(4);
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const RETRY_EVERY: Duration = Duration::from_millis(250);
/// A successor replays from the last checkpoint, and this covers a long absence of all of them.
const TRAFFIC_KEPT: Duration = Duration::from_secs(3600);
const INPUTS_KEPT: Duration = Duration::from_secs(6 * 3600);

pub(super) fn trouble(error: impl std::fmt::Display) -> Problem {
    Problem::new(
        format!("NATS: {error}"),
        "check that nats-server runs with -js, and [cluster] in the config",
    )
}

/// A server that is away is waited for. One that turns this process down is an error.
/// The watch counts the times that the connection was made.
pub(super) async fn connect(
    config: &ClusterConfig,
    name: &str,
) -> Result<(Client, watch::Receiver<u64>)> {
    let (made, connections) = watch::channel(0);
    let (made, servers) =
        (Arc::new(made), Vec::from_iter(config.servers.iter().map(String::as_str)));
    let options = async || {
        let made = made.clone();
        let count = move |event| {
            made.send_if_modified(|count| {
                *count += u64::from(matches!(event, Event::Connected));
                matches!(event, Event::Connected)
            });
            std::future::ready(())
        };
        let options =
            ConnectOptions::new().name(name).ignore_discovered_servers().event_callback(count);
        let options = options.connection_timeout(TIMEOUT).ping_interval(PRESENCE / 2);
        secure(
            options.reconnect_delay_callback(|attempts| RETRY_EVERY * u32::from(attempts > 1)),
            config,
        )
        .await
    };
    let client = match options().await?.connect(&servers).await {
        Err(error)
            if matches!(
                error.kind(),
                ConnectErrorKind::Io | ConnectErrorKind::TimedOut | ConnectErrorKind::Dns
            ) && !web::root_cause(&error).contains("certificate") =>
        {
            options().await?.retry_on_initial_connect().connect(&servers).await
        }
        outcome => outcome,
    };
    let refused = |error| {
        Problem::new(
            format!("cannot join NATS: {error}"),
            "check the credentials and certificates under [cluster]",
        )
    };
    Ok((client.map_err(refused)?, connections))
}

async fn secure(mut options: ConnectOptions, config: &ClusterConfig) -> Result<ConnectOptions> {
    if let Some(path) = &config.credentials_file {
        options = options.credentials_file(path).await.map_err(file_problem(path))?;
    }
    if let Some(variable) = &config.token_env {
        options = options.token(secret_in(variable)?);
    }
    if let Some((user, variable)) = &config.login {
        options = options.user_and_password(user.clone(), secret_in(variable)?);
    }
    if let Some(path) = &config.ca_file {
        options = options.add_root_certificates(path.clone()).require_tls(true);
    }
    if let Some([certificate, key]) = config.tls.clone() {
        options = options.add_client_certificate(certificate, key).require_tls(true);
    }
    Ok(options)
}

/// Makes whatever is missing. Each says whose it is, and has an era of its own.
pub(super) async fn provide(jetstream: &Context, cluster: &str, replicas: usize) -> Result<()> {
    let ages = [(TRAFFIC, TRAFFIC_KEPT), (INPUTS, INPUTS_KEPT), (LEASE, PRESENCE)];
    for shelf in [JOURNAL, TRAFFIC, INPUTS, BOARD, BASELINES, LEASE] {
        if let Ok(stream) = jetstream.get_stream(shelf.stream).await {
            era(&stream, cluster)?;
            continue;
        }
        let description = format!("{cluster} {}", u32::from_le_bytes(random()));
        let max_age =
            ages.iter().find(|(own, _)| *own == shelf).map_or(Duration::ZERO, |(_, age)| *age);
        // A bucket is a stream of this form. `create_key_value` needs a newer server than Debian's.
        let is_bucket = shelf.bucket().is_some();
        let config = stream::Config {
            name: shelf.stream.into(),
            subjects: vec![format!("{}.>", shelf.prefix)],
            description: Some(description),
            max_age,
            max_messages_per_subject: if is_bucket { 1 } else { -1 },
            allow_rollup: is_bucket,
            num_replicas: replicas,
            ..Default::default()
        };
        jetstream.create_stream(config).await.map_err(trouble)?;
    }
    Ok(())
}

pub(super) fn era(stream: &jetstream::stream::Stream, cluster: &str) -> Result<u64> {
    let description = stream.cached_info().config.description.as_deref().unwrap_or_default();
    description.strip_prefix(cluster).and_then(|era| era.trim().parse().ok()).ok_or_else(|| {
        let remedy = "join that one with an invitation in NERVE_JOIN, or give this one a NATS account of its own";
        Problem::new("this NATS holds the streams of another cluster", remedy)
    })
}

impl Shelf {
    pub(super) fn bucket(self) -> Option<&'static str> {
        self.stream.strip_prefix("KV_")
    }
}
