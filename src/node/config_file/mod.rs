//! `nerve.toml` as it is written, and the checks that turn it into a [`Config`].

mod agents;
mod channels;
mod cluster;
mod gateway;
mod node;
mod prober;
mod service;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use super::{AgentConfig, Config, Grant};

use crate::network::{
    AgentId, Behavior, Behaviors, DetectionThresholds, Detector, Limits, Mode, ProbeBattery,
    Settings, TrustSettings, parse_duration,
};
use crate::prober::Battery;
use crate::store::Retention;
use crate::support::{Result, TomlFile, nearest};
use agents::AgentTable;
use channels::ChannelsTable;
use cluster::ClusterTable;
use gateway::{GatewayTable, RouteTable};
use node::{NodeTable, NotifyTable};
use prober::ProberTable;
use service::ServiceTable;

const GUIDE: &str = "docs/configuration.md lists each key and what it takes";

/// A table in which every key is optional and no other is allowed.
macro_rules! table {
    ($name:ident { $($key:ident: $type:ty),+ $(,)? }) => {
        #[derive(Default, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(in crate::node::config_file) struct $name {
            $(pub(in crate::node::config_file) $key: $type),+
        }
    };
}
use table;

type Located<T> = Option<Spanned<T>>;
type Agents = BTreeMap<AgentId, AgentConfig>;

table!(File {
    name: Option<String>,
    mode: Mode,
    node: NodeTable,
    gateway: GatewayTable,
    observe: ObserveTable,
    trust: Located<TrustSettings>,
    channels: ChannelsTable,
    agents: BTreeMap<Spanned<String>, AgentTable>,
    routes: BTreeMap<Spanned<String>, RouteTable>,
    prober: ProberTable,
    service: ServiceTable,
    tokens: BTreeMap<Spanned<String>, Grant>,
    notify: BTreeMap<Spanned<String>, NotifyTable>,
    limits: Limits,
    retention: Retention,
    cluster: Located<ClusterTable>,
});

table!(ObserveTable {
    cycle: Located<String>,
    detector: Detector,
    behavior: Behavior,
    baseline_exchanges: Located<u32>,
    false_alarm_exchanges: Located<u32>,
    activation_baseline_window: Located<String>,
    homeostasis_report: Located<String>,
    detection_thresholds: Located<DetectionThresholds>,
});

pub(super) fn parse(source: &TomlFile, folder: &Path) -> Result<Config> {
    let file: File = source.parse(GUIDE)?;
    let mut check = Checker { source, folder, batteries: HashMap::new() };
    let (mut agents, mut declared) = (BTreeMap::new(), BTreeMap::new());
    let mut behaviors = Behaviors { default: file.observe.behavior, agents: BTreeMap::new() };
    for (name, table) in file.agents {
        let behavior = table.resolve_behavior(behaviors.default);
        let (id, agent, own) = check.agent(&name, table, &file.gateway)?;
        behaviors.agents.insert(id.clone(), behavior);
        declared.insert(id.clone(), own);
        agents.insert(id, agent);
    }
    let prober = check.prober(file.prober)?;
    let (observe, defaults) = (file.observe, Settings::default());
    let gateway = check.gateway(file.gateway, file.routes, &agents)?;
    let settings = Settings {
        network_id: file.name.unwrap_or(defaults.network_id),
        mode: file.mode,
        cycle: check.duration(observe.cycle, defaults.cycle)?,
        usual_window: check.duration(observe.activation_baseline_window, defaults.usual_window)?,
        report_every: check.duration(observe.homeostasis_report, defaults.report_every)?,
        baseline_exchanges: check.count(
            observe.baseline_exchanges,
            defaults.baseline_exchanges,
            20..=10_000,
        )?,
        false_alarm_exchanges: check.count(
            observe.false_alarm_exchanges,
            defaults.false_alarm_exchanges,
            100..=u32::MAX,
        )?,
        detector: observe.detector,
        thresholds: check.thresholds(observe.detection_thresholds)?,
        trust: check.trust(file.trust)?,
        channels: Arc::new(check.channels(file.channels, &agents)?),
        agents: declared,
        behaviors: behaviors.into(),
        routes: gateway.settings.routes.values().cloned().collect(),
        cadence_hours: (prober.daily_calls > 0).then_some(prober.cadence_hours),
        limits: file.limits,
        is_cluster: file.cluster.is_some(),
        receivers: file
            .notify
            .iter()
            .map(|(name, own)| (name.get_ref().clone(), own.severity()))
            .collect(),
    };
    Ok(Config {
        node: check.node(file.node, file.tokens)?,
        receivers: file
            .notify
            .into_iter()
            .map(|(name, table)| check.receiver(&name, table))
            .collect::<Result<_>>()?,
        retention: file.retention,
        cluster: file.cluster.map(|table| check.cluster(table)).transpose()?,
        gateway,
        service: check.service(file.service, &agents)?,
        keys: folder.join("keys"),
        prober,
        settings,
        agents,
    })
}

struct Checker<'a> {
    source: &'a TomlFile,
    folder: &'a Path,
    /// Many agents may share one battery, which is then read once.
    batteries: HashMap<PathBuf, (Arc<Battery>, Arc<ProbeBattery>)>,
}

impl Checker<'_> {
    fn fail<T, V>(
        &self,
        at: &Spanned<V>,
        cause: impl ToString,
        remedy: impl ToString,
    ) -> Result<T> {
        Err(self.source.problem(at.span(), cause, remedy))
    }

    fn address(&self, text: Located<String>, port: u16) -> Result<SocketAddr> {
        let Some(text) = text else { return Ok(([127, 0, 0, 1], port).into()) };
        match text.get_ref().replace("localhost:", "127.0.0.1:").parse::<SocketAddr>() {
            Ok(address) => Ok(address),
            Err(_) => self.fail(
                &text,
                format!("`{text}` is not an address and port"),
                format!("write it as \"127.0.0.1:{port}\""),
            ),
        }
    }

    /// `what` is whose name it is, such as "a route".
    fn name(&self, name: &Spanned<String>, what: &str) -> Result<String> {
        let checked = Config::agent_name(name.get_ref()).map(|_| name.get_ref().clone());
        checked.or_else(|p| self.fail(name, format!("`{name}` cannot be {what}'s name"), p.remedy))
    }

    fn tls(&self, cert: Located<PathBuf>, key: Located<PathBuf>) -> Result<Option<[PathBuf; 2]>> {
        match (cert, key) {
            (Some(cert), Some(key)) => {
                Ok(Some([cert, key].map(|path| self.folder.join(path.get_ref()))))
            }
            (Some(one), None) | (None, Some(one)) => {
                self.fail(&one, "TLS takes both `tls_cert` and `tls_key`", "add the other")
            }
            (None, None) => Ok(None),
        }
    }

    fn duration(&self, text: Located<String>, default: Duration) -> Result<Duration> {
        let Some(text) = text else { return Ok(default) };
        match parse_duration(text.get_ref()) {
            Some(duration) if duration >= Duration::from_millis(100) => Ok(duration),
            _ => self.fail(
                &text,
                format!("`{text}` is not a duration of 100ms or more"),
                "write it as \"60s\", \"5m\" or \"30d\"",
            ),
        }
    }

    fn count(
        &self,
        value: Located<u32>,
        default: u32,
        allowed: RangeInclusive<u32>,
    ) -> Result<u32> {
        match value {
            Some(value) if !allowed.contains(value.get_ref()) => {
                let remedy = format!(
                    "use {} to {}; the default is {default}",
                    allowed.start(),
                    allowed.end()
                );
                self.fail(&value, format!("{value} is out of range"), remedy)
            }
            value => Ok(value.map_or(default, Spanned::into_inner)),
        }
    }

    fn thresholds(&self, table: Located<DetectionThresholds>) -> Result<DetectionThresholds> {
        let Some(table) = table else { return Ok(DetectionThresholds::default()) };
        let limits = *table.get_ref();
        let ranges = [
            ("activation_deviation", limits.activation_deviation, 0.0, 1000.0),
            ("fingerprint_drift", limits.fingerprint_drift, 0.0, 1.0),
            ("latency_anomaly", limits.latency_anomaly, 1.0, 1000.0),
            ("message_rate_anomaly", limits.message_rate_anomaly, 1.0, 1000.0),
            ("trust_decay_rate", limits.trust_decay_rate, 0.0, 1.0),
            ("collusion_correlation", limits.collusion_correlation, 0.0, 1.0),
        ];
        match ranges.into_iter().find(|&(_, value, above, most)| !(value > above && value <= most))
        {
            Some((key, value, above, most)) => self.fail(
                &table,
                format!("{key} ({value}) is out of range"),
                format!("use more than {above}, and {most} at most"),
            ),
            None => Ok(limits),
        }
    }

    fn trust(&self, table: Located<TrustSettings>) -> Result<TrustSettings> {
        let Some(table) = table else { return Ok(TrustSettings::default()) };
        let trust = *table.get_ref();
        let (decay, gain) = (trust.decay_rate.get(), trust.reinforcement_rate.get());
        if decay <= gain || gain == 0.0 {
            let cause = format!(
                "decay_rate ({decay}) must be greater than reinforcement_rate ({gain}), and that above 0"
            );
            return self.fail(
                &table,
                cause,
                "trust has to fall faster than it rises (N-3); the defaults are 0.05 and 0.01",
            );
        }
        if trust.pruning_threshold > trust.attenuation_threshold
            || trust.attenuation_threshold > trust.trust_score
        {
            let cause =
                "pruning_threshold, attenuation_threshold and trust_score must rise in that order";
            return self.fail(
                &table,
                cause,
                "otherwise a new agent starts out restricted; the defaults are 0.2, 0.4 and 0.5",
            );
        }
        Ok(trust)
    }

    /// For a name that some other table refers to.
    fn unknown_agent<T, V>(
        &self,
        at: &Spanned<V>,
        what: &str,
        name: &str,
        agents: &Agents,
    ) -> Result<T> {
        let guess = nearest(name, agents.keys().map(AgentId::as_str));
        let remedy =
            guess.map_or("add the agent first".into(), |guess| format!("did you mean `{guess}`?"));
        self.fail(at, format!("this {what} names `{name}`, which is not an agent"), remedy)
    }
}
