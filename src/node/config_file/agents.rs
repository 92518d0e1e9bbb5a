//! The `[agents.NAME]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};
use toml::Spanned;
use url::Url;

use super::gateway::GatewayTable;
use super::{Checker, Located, table};
use crate::network::{
    AgentBehavior, AgentId, Behavior, CanaryOperations, Declared, Mode, NeuronType, ProbeBattery,
    UncoveredPolicy,
};
use crate::node::{AgentConfig, Config};
use crate::prober::{Address, Auth, Battery, Grading, TargetProtocol, TargetSpec, Wrapper};
use crate::protocol::Protocol;
use crate::support::Result;

table!(AgentTable {
    url: Located<String>,
    command: Located<Vec<String>>,
    protocol: Option<TargetProtocol>,
    neuron_type: NeuronType,
    mode: Option<Mode>,
    require_extension: Option<bool>,
    hold_tools: Option<bool>,
    battery: Located<PathBuf>,
    probe_battery: Located<PathBuf>,
    uncovered_policy: Located<UncoveredPolicy>,
    model: Option<String>,
    sampling: Map<String, Value>,
    tool: Option<String>,
    arguments: Option<Wrapper>,
    body: Option<Wrapper>,
    pointer: Option<String>,
    auth: Auth,
    behavior: Option<Behavior>,
    operations: BTreeMap<String, OperationTable>,
    canaries: Located<OperationList>,
});

table!(OperationTable { behavior: Option<Behavior> });

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "`canaries` must be a list of operation names, or \"*\"")]
pub(super) enum OperationList {
    One(String),
    Many(Vec<String>),
}

impl AgentTable {
    /// `default` is the `behavior` under `[observe]`.
    pub(super) fn resolve_behavior(&self, default: Behavior) -> AgentBehavior {
        let operations = self.operations.iter();
        AgentBehavior {
            default: self.behavior.unwrap_or(default),
            operations: operations
                .filter_map(|(name, table)| Some((name.clone(), table.behavior?)))
                .collect(),
        }
    }
}

impl Checker<'_> {
    pub(super) fn agent(
        &mut self,
        name: &Spanned<String>,
        table: AgentTable,
        gateway: &GatewayTable,
    ) -> Result<(AgentId, AgentConfig, Declared)> {
        let id =
            Config::agent_name(name.get_ref()).or_else(|p| self.fail(name, p.cause, p.remedy))?;
        let target = self.target(&id, &table)?;
        let known = target.as_ref().map(TargetSpec::known_protocol).transpose();
        let known =
            known.or_else(|p| self.fail(name, p.cause, p.remedy))?.flatten().or(table.protocol);
        let url = match target.as_ref().map(|target| &target.address) {
            Some(Address::Url(url)) => Some(url.clone()),
            _ => None,
        };
        // Reading MCP as A2A would leave a server silently unwatched.
        let usual_for_mcp =
            url.as_ref().is_some_and(|url| url.path().trim_end_matches('/').ends_with("/mcp"));
        let is_mcp = known.map_or(usual_for_mcp, |known| known == TargetProtocol::Mcp);
        let protocol = if is_mcp { Protocol::Mcp } else { Protocol::A2a };
        let url =
            url.filter(|_| !matches!(known, Some(TargetProtocol::Openai | TargetProtocol::Http)));
        if is_mcp && table.require_extension == Some(true) {
            let cause = format!("{id} is an MCP server, and only A2A has required extensions");
            return self.fail(name, cause, "remove `require_extension`");
        }
        let requires_extension =
            !is_mcp && table.require_extension.unwrap_or(gateway.require_extension);

        let canaries = self.check_canaries(&id, &table.canaries, target.is_some())?;
        let (battery, declaration) = match (table.battery, table.probe_battery) {
            (Some(_), Some(path)) => {
                return self.fail(
                    &path,
                    "`probe_battery` is another name for `battery`",
                    "keep one",
                );
            }
            (Some(path), _) | (_, Some(path)) if target.is_none() => {
                return self.fail(
                    &path,
                    format!("{id} cannot be probed"),
                    "give it a `url` or a `command`",
                );
            }
            (path, other) => path.or(other).map(|path| self.battery(path)).transpose()?.unzip(),
        };
        let uncovered_policy = match table.uncovered_policy {
            Some(policy) if battery.is_none() && *policy.get_ref() != UncoveredPolicy::Observe => {
                let cause = format!("{id} has no battery, so it would cover no task at all");
                return self.fail(
                    &policy,
                    cause,
                    "give it a `battery`, or remove `uncovered_policy`",
                );
            }
            policy => policy.map(Spanned::into_inner).unwrap_or_default(),
        };
        let declared = Declared {
            neuron_type: table.neuron_type,
            mode: table.mode,
            callable: target.is_some(),
            host: url.as_ref().and_then(Url::host_str).map(Into::into),
            battery: declaration,
            uncovered_policy,
            holds_tools: table.hold_tools.unwrap_or(gateway.hold_tools),
            canaries,
        };
        Ok((id, AgentConfig { url, protocol, requires_extension, battery, target }, declared))
    }

    fn check_canaries(
        &self,
        id: &AgentId,
        list: &Located<OperationList>,
        is_callable: bool,
    ) -> Result<CanaryOperations> {
        let Some(list) = list else { return Ok(CanaryOperations::default()) };
        let names = match list.get_ref() {
            OperationList::One(name) => vec![name.clone()],
            OperationList::Many(names) => names.clone(),
        };
        if !names.is_empty() && !is_callable {
            let cause = format!("nerve has no address to send the canaries of {id} to");
            return self.fail(list, cause, "give it a `url` or a `command`, or remove `canaries`");
        }
        if let Some(pattern) = names.iter().find(|name| name.contains('*') && *name != "*") {
            let cause = format!("`{pattern}` is a pattern, and `canaries` takes whole names");
            return self.fail(list, cause, "list each operation that is safe to send again");
        }
        Ok(CanaryOperations(names))
    }

    fn target(&self, id: &AgentId, table: &AgentTable) -> Result<Option<TargetSpec>> {
        let address = match (&table.url, &table.command) {
            (None, None) => return Ok(None),
            (Some(text), None) => Address::Url(
                Config::agent_url(text.get_ref())
                    .or_else(|p| self.fail(text, p.cause, p.remedy))?,
            ),
            (None, Some(line)) if !line.get_ref().is_empty() => {
                Address::Command(line.get_ref().clone())
            }
            (_, Some(line)) => {
                let remedy = "give either a `url`, or `command = [\"PROGRAM\", \"ARGUMENT\"]`";
                return self.fail(line, format!("it is unclear where {id} is"), remedy);
            }
        };
        Ok(Some(TargetSpec {
            address,
            id: Some(id.clone()),
            protocol: table.protocol,
            auth: self.auth(&table.auth),
            model: table.model.clone(),
            sampling: table.sampling.clone(),
            tool: table.tool.clone(),
            arguments: table.arguments.clone(),
            body: table.body.clone(),
            pointer: table.pointer.clone(),
        }))
    }

    pub(super) fn auth(&self, auth: &Auth) -> Auth {
        Auth { ca_file: auth.ca_file.as_ref().map(|path| self.folder.join(path)), ..auth.clone() }
    }

    fn battery(&mut self, path: Spanned<PathBuf>) -> Result<(Arc<Battery>, Arc<ProbeBattery>)> {
        if let Some(known) = self.batteries.get(path.get_ref()) {
            return Ok(known.clone());
        }
        let battery = Battery::open(path.get_ref(), self.folder, &Grading::default())
            .or_else(|p| self.fail(&path, p.cause, p.remedy))?;
        let declaration = battery.declaration().into();
        Ok(self.batteries.entry(path.into_inner()).or_insert((battery.into(), declaration)).clone())
    }
}
