//! Metrics for Prometheus. Every label's values come from nerve or from the config, and none from
//! traffic, so the number of series is bounded.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::answer::Refused;
use super::{Api, Member};
use crate::api::Trouble;
use crate::network::{AgentState, Census, ChannelState, HomeostasisState, ProcessRole, Severity};
use crate::node::cluster::Cluster;
use crate::node::engine::Engine;
use crate::node::shared::Shared;

pub(super) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The readings of one scrape.
pub(super) struct Readings(Registry);

impl Readings {
    /// With what every process has.
    fn new(shared: &Shared, cluster: Option<&Cluster>) -> Self {
        let mut troubles = shared.troubles().clone();
        let mut own = Self(Registry::with_prefix("nerve"));
        own.gauges("build", "The running version", "version", [(env!("CARGO_PKG_VERSION"), 1.0)]);
        let standing =
            Trouble::ALL.map(|kind| (kind.name(), f64::from(troubles.slot(kind).is_some())));
        own.gauges("trouble", "1 while the status tells of this trouble", "kind", standing);
        let lost = [("overload", troubles.dropped_observations), ("limit", troubles.turned_away)];
        own.counters("unobserved", "Exchanges that did not reach the observers", "cause", lost);
        cluster.inspect(|cluster| own.add_cluster(cluster));
        own
    }

    fn add_cluster(&mut self, Cluster { bus, presence, .. }: &Cluster) {
        let (role, processes) = (bus.pass().role, presence.processes());
        self.gauges(
            "lag_seconds",
            "How long its oldest work has waited",
            "role",
            [(role, presence.lag().as_secs_f64())],
        );
        let rejected = [(role, bus.rejected.load(Ordering::Relaxed))];
        self.counters(
            "rejected_messages",
            "Messages on the bus that no member may send",
            "role",
            rejected,
        );
        if role == ProcessRole::Controller {
            self.gauges(
                "leading",
                "1 while it holds the lease",
                "role",
                [(role, f64::from(presence.is_leading()))],
            );
            let running = |role| {
                (
                    role,
                    processes.iter().filter(|own| own.role == role && !own.is_lost).count() as f64,
                )
            };
            let roles =
                [role, ProcessRole::Gateway, ProcessRole::Observer, ProcessRole::Homeostasis];
            self.gauges("processes", "Those that are running", "role", roles.map(running));
        }
    }

    fn gauges<K: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, f64)>,
    ) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (key, value) in values {
            family.get_or_create(&vec![(label, key.to_string())]).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters<K: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, u64)>,
    ) {
        let family = Family::<Labels, Counter>::default();
        for (key, value) in values {
            family.get_or_create(&vec![(label, key.to_string())]).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn add(&mut self, census: Census) {
        use AgentState::{
            Affected, Attenuated, Caller, Changing, Drifting, Healthy, Learning, Severed, Suspect,
        };
        use HomeostasisState::{Critical, Recovery, Stable, Stressed};
        let states = [Stable, Stressed, Critical, Recovery]
            .map(|own| (own, f64::from(own == census.health)));
        self.gauges("homeostasis", "1 for the network's present state", "state", states);
        let states =
            [Caller, Healthy, Learning, Changing, Affected, Suspect, Drifting, Attenuated, Severed];
        self.gauges("agents", "Agents in each state", "state", zeroed(states, &census.agents));
        let states = [
            ChannelState::Active,
            ChannelState::Attenuated,
            ChannelState::Quarantined,
            ChannelState::Severed,
        ];
        self.gauges(
            "channels",
            "Channels in each state",
            "state",
            zeroed(states, &census.channels),
        );
        let severities = [Severity::Notice, Severity::Warning, Severity::Critical];
        self.gauges(
            "alerts",
            "Alerts that are firing and not silenced",
            "severity",
            zeroed(severities, &census.alerts),
        );
        self.gauges("agent_trust", "The trust of each agent in the config", "agent", census.trust);
        let outcomes = [("ok", census.exchanges - census.failures), ("failed", census.failures)];
        self.counters("exchanges", "Exchanges that were observed", "outcome", outcomes);
        self.counters("refusals", "Messages that a gateway refused", "code", census.refusals);
        let waiting = census.pages_waiting.into_iter().map(|(name, count)| (name, count as f64));
        self.gauges("pages_waiting", "Alerts that a receiver has yet to take", "receiver", waiting);
        self.counters(
            "pages_lost",
            "Alerts that were never sent",
            "cause",
            [("limit", census.pages_lost)],
        );
    }
}

/// A series that comes and goes is hard to alert on.
fn zeroed<K: Ord, const N: usize>(keys: [K; N], counts: &BTreeMap<K, u64>) -> [(K, f64); N] {
    keys.map(|key| {
        let count = counts.get(&key).copied().unwrap_or(0);
        (key, count as f64)
    })
}

impl IntoResponse for Readings {
    fn into_response(self) -> Response {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.0)
            .expect("a string takes any text");
        ([(header::CONTENT_TYPE, MEDIA_TYPE)], text).into_response()
    }
}

pub(super) async fn of_node(State(api): State<Api>) -> Result<Readings, Refused> {
    let read = |engine: &mut Engine| {
        Ok((engine.view().map(|(network, now)| network.census(now))?, engine.last_cycle))
    };
    let (census, cycle) = api.engine.ask(read).await?;
    let mut readings = Readings::new(&api.shared, api.cluster.as_ref());
    readings.add(census);
    if api.cluster.is_none() {
        let stages = ["decide", "save"].into_iter().zip(cycle.map(|took| took.as_secs_f64()));
        readings.gauges(
            "cycle_seconds",
            "How long the end of the last cycle took",
            "stage",
            stages,
        );
    }
    Ok(readings)
}

pub(super) async fn of_member(State(member): State<Member>) -> Readings {
    Readings::new(&member.shared, Some(&member.cluster))
}
