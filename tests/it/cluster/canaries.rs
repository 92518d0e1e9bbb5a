//! Canaries in a cluster: a gateway records them, and the active controller sends them.

use super::Cluster;
use crate::canaries::has_corroborated_alert;
use crate::sandbox::eventually;

#[test]
fn changed_agent_is_severed() {
    let mut cluster = Cluster::new();
    let [pricing, search, stock] = cluster.shops.agents.each_ref().map(|(mock, _)| &mock.url);
    cluster.shops.config = format!(
        "observe = {{ cycle = '500ms', baseline_exchanges = 40 }}
         agents.pricing = {{ url = '{pricing}', behavior = 'deterministic', canaries = ['*'] }}
         agents.search.url = '{search}'
         agents.stock.url = '{stock}'"
    );
    cluster.members.insert("c1", (cluster.folder("c1"), None));
    cluster.token = cluster.of("c1").run("agent token planner").ok();
    for id in ["c1", "c2", "g1", "o1", "o2"] {
        cluster.start(id);
    }
    cluster.wait_for_cover("c1", 2);
    cluster.wait_for_gateways();

    // Live requests all have the message id `m1`.
    let count_canary_calls = || {
        let requests = cluster.shops.agents[0].0.seen().into_iter();
        requests
            .filter(|seen| seen.body["method"] == "SendMessage" && seen.body["id"] != "m1")
            .count()
    };
    eventually("the reference call", || {
        cluster.call("g1", "pricing");
        count_canary_calls() > 0
    });
    cluster.drive("c1", "healthy");
    assert_eq!(count_canary_calls(), 1, "the standby must send nothing");

    cluster.shops.set_price(140);
    cluster.drive("c1", "severed");
    cluster.wait_for("pricing", "CHANNEL_SEVERED");
    assert!(has_corroborated_alert(cluster.of("c1"), "pricing", "canaries"));
    for (id, (sandbox, _)) in &cluster.members {
        assert!(!sandbox.holds("zebracrossing"), "{id}");
    }
}
