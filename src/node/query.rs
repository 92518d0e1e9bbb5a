//! Reading an agent's surface from the prober's log. It needs no running node.

use super::{Config, Home, Keyring};
use crate::api::SurfaceQuery;
use crate::attest::SurfaceStatement;
use crate::detect::Classifier;
use crate::network::{AgentId, SurfaceAnswer};
use crate::support::{Problem, Result, clock};

pub fn latest_surface(home: &Home, config: &Config, agent: &AgentId) -> Result<SurfaceStatement> {
    let latest = Keyring::new(home, &config.prober)
        .existing()?
        .map(|identity| home.store()?.latest_surface(identity.prober(), agent));
    latest.transpose()?.flatten().map(|(_, statement)| statement).ok_or_else(|| {
        let remedy = format!(
            "run `nerve probe {agent} --battery general`; `nerve runs list` shows who has been"
        );
        Problem::new(format!("{agent} has not been probed"), remedy)
    })
}

/// The query of Yathartha section 3.4.
pub fn query_surface(home: &Home, config: &Config, query: &SurfaceQuery) -> Result<SurfaceAnswer> {
    let SurfaceQuery { agent_id, task, operation } = query;
    let SurfaceStatement { mut surface, battery_digest, .. } =
        latest_surface(home, config, agent_id)?;
    if let Some(declared) = config.settings.agents.get(agent_id) {
        surface.uncovered_policy = declared.uncovered_policy;
    }
    let outline = match config.agents.get(agent_id).and_then(|agent| agent.battery.as_ref()) {
        Some(declared) => {
            // Results of another battery do not count (N-17).
            if declared.digest() != battery_digest {
                surface.regions.clear();
            }
            declared.outline()
        }
        None => home.store()?.outline(battery_digest)?.ok_or_else(|| {
            Problem::new(
                format!("the tasks behind the surface of {agent_id} are not known"),
                "probe it again",
            )
        })?,
    };
    let placement = Classifier::new(outline).classify(operation.as_deref(), task);
    Ok(surface.answer(placement.as_ref().map(|placement| &*placement.region), clock::now()))
}
