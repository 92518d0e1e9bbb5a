//! `nerve surface import`: another prober's results, into an agent's surface.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::json;

use super::context::{Context, Reason};
use super::{Outcome, output, verify};
use crate::attest::{Authentic, Document, Policy};
use crate::network::{Action, AgentId};
use crate::node::{Config, Notary, Publisher};
use crate::site::{Gatherer, Place};
use crate::support::{Problem, Result, clock, lock};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Its name, which must also be its name in the results
    agent: AgentId,
    /// A document, a folder of them, or a site, from a prober whose keys are in keys/
    #[arg(value_name = "FILE|DIR|URL")]
    source: PathBuf,
    /// Where that prober reaches the agent [default: where this one does]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    #[command(flatten)]
    reason: Reason,
}

pub(super) async fn run(args: Args, config: &Config, context: &Context) -> Result<Outcome> {
    let (home, Args { agent, source, endpoint, reason }) = (context.home()?, args);
    let (keys, notary) = (verify::trusted_keys(None, context)?, Notary::open(&home, config)?);
    let (last_battery, last_endpoint) = notary.known_of(&agent)?;
    let declared = config.settings.agents.get(&agent).and_then(|own| own.battery.as_ref());
    // Two probers may well give one name to different agents.
    let configured = config.target(agent.as_str()).ok().map(|target| target.address.public());
    let policy = Policy {
        endpoint: endpoint.as_deref().map(verify::endpoint).or(configured).or(last_endpoint),
        battery: declared.map(|battery| battery.digest).or(last_battery),
        agent: Some(agent.clone()),
        ..Policy::default()
    };

    let (written, now) = (Mutex::new(HashMap::new()), clock::now());
    let keep = |authentic: &Authentic, document: Document| {
        lock(&written)
            .extend(authentic.result().map(|own| (authentic.digest(), (own.clone(), document))));
    };
    let gatherer = Gatherer { keys: &keys, agent: Some(&agent), now, keep: Some(&keep) };
    let bundles = [gatherer.gather(&Place::new(&source)?).await?];
    let review = verify::review(&bundles, &policy, now, context)?;
    if !review.valid {
        return Ok(verify::report(&review, &bundles, context));
    }
    let usable = review.regions.iter().filter(|own| !own.stale && own.prober != notary.prober());
    let offered = Vec::from_iter(
        usable.filter_map(|own| lock(&written).remove(&own.terms.as_ref()?.statement)),
    );
    if offered.is_empty() {
        let cause = "it holds no fresh result from another prober";
        return Err(Problem::new(cause, "name that prober's site, or its result files")
            .at(&bundles[0].name));
    }
    let command = reason.command(Action::ImportResults { names: vec![agent.clone()] })?;
    let regions = notary.import(&agent, offered).await?;
    home.note(&command)?;
    context.show(&json!({"agent_id": agent, "imported": regions}), || match &regions[..] {
        [] => output::line(format_args!(
            "Nothing there is newer than what the surface of {agent} has."
        )),
        _ => output::line(format_args!(
            "The surface of {agent} now has these results for {}.",
            regions.join(", ")
        )),
    });
    Publisher::refresh(&home, config).map(|()| Outcome::Done)
}
