//! Processes that die, and a NATS that goes away.

use super::*;

#[test]
fn killing_any_one_process_loses_no_decision_and_no_order_and_cover_comes_back() {
    let mut cluster = Cluster::whole();
    cluster.drive("c1", "healthy");
    let fingerprint = cluster.of("c1").agent("pricing")["behavioral_fingerprint"].clone();
    // It drifts from here on, so an observer that learned anew would find nothing wrong with it.
    cluster.shops.set_price(140);
    cluster.of("c1").run("agent isolate pricing").ok();
    for (round, id) in ["o1", "o2", "o3", "c1", "c2", "g1", "h1"].into_iter().enumerate() {
        let other = if id == "c1" { "c2" } else { "c1" };
        cluster
            .of(if role(id) == "controller" { id } else { other })
            .run(&format!("channel sever planner:stock --reason {round}"))
            .ok();
        cluster.kill(id);
        let killed = Instant::now();
        cluster.wait_for_cover(other, cluster.running("observer").count());
        println!("{id}: cover is whole after {:.1?}", killed.elapsed());
        cluster.wait_for("stock", "CHANNEL_SEVERED");
        cluster.of(other).run("channel restore planner:stock").ok();
        cluster.wait_for("stock", "100");
        if id == "h1" {
            eventually("N-8 to break", || cluster.verdicts(other)[2] == "broken");
        }
        cluster.start(id);
        cluster.wait_for_cover(other, 3);
        cluster.wait_for_gateways();
    }
    cluster.of("c2").run("agent restore pricing").ok();
    cluster.drive("c1", "drifting");
    cluster.kill("c1");
    cluster.drive("c2", "severed");
    cluster.start("c1");
    for id in ["c1", "c2"] {
        eventually("the copy", || cluster.of(id).events("nerve/agent-pruned").len() == 1);
        let orders = cluster.of(id).events("nerve/operator-action").into_iter();
        let reasons =
            orders.filter(|own| own["action"] == "sever-channel").map(|own| own["reason"].clone());
        assert_eq!(Vec::from_iter(reasons), ["0", "1", "2", "3", "4", "5", "6"]);
        assert_eq!(cluster.of(id).agent("pricing")["behavioral_fingerprint"], fingerprint);
    }
}

#[test]
fn without_nats_gateways_keep_their_policy_and_all_catch_up_when_it_returns() {
    let mut cluster = Cluster::whole();
    cluster.drive("c1", "healthy");
    cluster.of("c1").run("agent isolate stock").ok();
    eventually("the saved policy", || {
        cluster.of("g2").read(".nerve/policy.json").contains("stock")
    });
    let carried =
        |cluster: &Cluster| cluster.of("c2").channel("planner:search")["exchanges"].clone();
    let served = |cluster: &Cluster| cluster.shops.agents[1].0.seen().len();
    eventually("the tallies", || carried(&cluster) == served(&cluster));
    cluster.nats.server = None;

    eventually("the warning", || {
        cluster
            .of("c1")
            .run("status")
            .stderr
            .contains("keep their last policy: NATS cannot be reached")
    });
    eventually("N-1 to break", || cluster.verdicts("c1")[0] == "broken");
    cluster.of("c1").run("agent restore stock").fails_with("NATS");
    cluster.kill("g2");
    cluster.start("g2");
    cluster.wait_for_gateways();
    cluster.shops.set_price(140);
    for gateway in ["g1", "g2"].repeat(30) {
        assert_eq!(
            AGENTS.map(|agent| cluster.call(gateway, agent)),
            ["zebracrossing costs 140", "zebracrossing costs 100", "CHANNEL_SEVERED"]
        );
    }
    cluster.start("g3");
    assert_eq!(cluster.call("g3", "search"), "NO_POLICY");
    assert_eq!(send(client().get(cluster.of("g3").api() + "/readyz")).status, 503);

    cluster.nats.start();
    eventually("the alert", || !accused(cluster.of("c2")).is_empty());
    eventually("the tallies", || carried(&cluster) == served(&cluster));
    cluster.wait_for("stock", "CHANNEL_SEVERED");
    eventually("the warning to go", || cluster.of("c1").status()["disconnected"].is_null());
    cluster.drive("c1", "severed");
    assert_eq!(accused(cluster.of("c1")).len(), 1);
}

#[test]
fn a_controller_that_wakes_after_losing_the_lease_changes_nothing_and_a_lost_nats_is_filled_again()
{
    let mut cluster = Cluster::new();
    ["c1", "g1", "o1", "o2"].into_iter().for_each(|id| cluster.start(id));
    cluster.wait_for_cover("c1", 2);
    cluster.start("c2");
    let signal = |cluster: &Cluster, name| cluster.members["c1"].1.as_ref().unwrap().signal(name);
    signal(&cluster, "STOP");
    eventually("the takeover", || cluster.of("c2").run("agent isolate stock").code == 0);
    signal(&cluster, "CONT");
    eventually("an order through the old one", || {
        cluster.of("c1").run("agent isolate search").code == 0
    });
    ["stock", "search"].iter().for_each(|agent| cluster.wait_for(agent, "CHANNEL_SEVERED"));
    eventually("the copy", || cluster.of("c1").agent("search")["state"] == "severed");

    cluster.nats.server = None;
    std::fs::remove_dir_all(cluster.nats.folder.path("data")).unwrap();
    cluster.nats.start();
    eventually("a new journal", || cluster.of("c2").run("agent restore search").code == 0);
    cluster.wait_for("search", "100");
    assert_eq!(cluster.call("g1", "stock"), "CHANNEL_SEVERED");
    cluster.drive("c1", "healthy");
}
