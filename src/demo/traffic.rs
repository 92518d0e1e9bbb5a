//! The calls that demo agents make to each other.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::roles::{Role, Wire};
use super::scenario::Errand;
use super::{Agent, Plot};
use crate::protocol::{a2a, card, jsonrpc, labels, mcp};
use crate::support::{Result, http as web, new_uuid};

/// The first calls come fast, so that baselines are learned within seconds.
const WARM_UP_CALLS: u32 = 220;
const WARM_UP_PAUSE: Duration = Duration::from_millis(22);
pub(super) const PAUSE: Duration = Duration::from_millis(60);
/// A caller fetches an agent's card, or lists its tools, again after this many calls.
pub(super) const LIST_EVERY: u32 = 25;
const MAX_IN_FLIGHT: usize = 16;

pub(super) fn client(gateway: SocketAddr) -> Result<reqwest::Client> {
    web::client(&web::parse_url(&format!("http://{gateway}"))?)
}

/// `urls` are the agent's gateway addresses, one for each of its callers. A larger network has a
/// slower `pace`, so that the total load stays about the same.
pub(super) async fn call_forever(
    client: reqwest::Client,
    agent: Arc<Agent>,
    urls: Vec<String>,
    plot: Plot,
    seed: u64,
    pace: u32,
) {
    let (mut rng, mut in_flight, role) = (Rng::with_seed(seed), JoinSet::new(), agent.role);
    for (calls, pause) in [(WARM_UP_CALLS, WARM_UP_PAUSE), (u32::MAX, PAUSE)] {
        let mut beat = tokio::time::interval(pause * pace);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for call in 0..calls {
            beat.tick().await;
            while in_flight.len() >= MAX_IN_FLIGHT {
                in_flight.join_next().await;
            }
            let caller = rng.usize(..urls.len());
            let errand = plot.now().errand(&agent.callers[caller], &agent.name, role, &mut rng);
            if let Wire::A2a(version) = role.wire
                && call % LIST_EVERY == 0
            {
                let request = client
                    .get(format!("{}{}", urls[caller], card::WELL_KNOWN))
                    .header(a2a::VERSION_HEADER, version.number());
                in_flight.spawn(fetch_body(request));
            }
            let lists = role.wire == Wire::Mcp && call % LIST_EVERY == 0;
            let listing = lists.then(|| jsonrpc::request(1, "tools/list", json!({})));
            for body in listing.into_iter().chain([message(role, errand)]) {
                let trace =
                    format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..));
                let post = client.post(&urls[caller]).header("traceparent", trace).json(&body);
                let request = match role.wire {
                    Wire::A2a(version) => post.header(a2a::VERSION_HEADER, version.number()),
                    Wire::Mcp => post.header("accept", mcp::ACCEPT),
                };
                // A refusal is an answer like any other: real callers keep trying too.
                in_flight.spawn(fetch_body(request));
            }
        }
    }
}

async fn fetch_body(request: reqwest::RequestBuilder) -> reqwest::Result<bytes::Bytes> {
    request.send().await?.bytes().await
}

pub(super) fn message(role: &Role, Errand { text, history, claims }: Errand) -> Value {
    let Wire::A2a(version) = role.wire else {
        return jsonrpc::request(
            1,
            "tools/call",
            json!({"name": role.skill, "arguments": {"of": text}}),
        );
    };
    let mut request = version.send(&new_uuid(), &text);
    let message = &mut request["params"]["message"];
    if let Some(history) = history {
        let task = message["parts"][0].take();
        let mut context = task.clone();
        (context["text"], context["metadata"]) =
            (history.into(), labels::wrap(json!({"context_type": "history"})));
        message["parts"] = json!([context, task]);
    }
    if let Some((depth, confidence)) = claims {
        message["metadata"] =
            labels::wrap(json!({"cascade_depth": depth, "sender_confidence": confidence}));
    }
    request
}
