//! A new config, and shutting down, with calls under way.

use super::*;

#[test]
fn reloads_drop_no_call_and_a_bad_config_leaves_the_old_one() {
    let (old, new) = (Mock::agent(|_| "old".into()), Mock::agent(|_| "new".into()));
    let sandbox = Sandbox::with_config(&format!("[agents.pricing]\nurl = '{}'", old.url));
    let node = sandbox.serve();
    let (url, is_over) = (sandbox.url("pricing"), AtomicBool::new(false));
    let call = || send(message(&url, "hello")).outcome().to_owned();
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let (connection, mut replies) = (client(), std::collections::BTreeSet::new());
            while !is_over.load(Ordering::SeqCst) {
                let request =
                    connection.post(&url).json(&nerve::protocol::a2a::Version::V1.send("m", "hi"));
                replies.insert(send(request).outcome().to_owned());
            }
            replies
        });
        for [from, to] in [[&old, &new], [&new, &old]].repeat(5).into_iter().take(9) {
            reload(&sandbox, &node, |config| config.replace(&from.url, &to.url));
        }
        is_over.store(true, Ordering::SeqCst);
        assert!(load.join().unwrap().iter().all(|reply| reply == "old" || reply == "new"));
    });
    assert_eq!(call(), "new");

    let good = sandbox.read("nerve.toml");
    for (bad, cause) in [
        (good.replace("url", "uri"), "unknown key `uri`"),
        (good.replace(":0'", ":1'"), "cannot change"),
    ] {
        reload(&sandbox, &node, |_| bad.replace(&new.url, &old.url));
        assert!(sandbox.run("status").stderr.contains(cause));
        assert_eq!(call(), "new");
    }
    reload(&sandbox, &node, |_| good);
    assert!(sandbox.status()["unloaded"].is_null());
}

#[test]
fn an_agent_that_leaves_the_config_and_returns_keeps_its_baseline_and_its_isolation() {
    let (sandbox, _agent, _) = shop("");
    let node = sandbox.serve();
    call_until(&sandbox, "healthy");
    sandbox.run("agent isolate pricing").ok();
    let (url, before) = (sandbox.url("pricing"), sandbox.agent("pricing"));
    reload(&sandbox, &node, |config| config.replace("agents.pricing", "agents.other"));
    assert_eq!(send(message(&url, "hello")).outcome(), "UNKNOWN_AGENT");
    sandbox.run("agent show pricing").fails_with("no agent named");
    drop(node);

    let node = sandbox.serve();
    reload(&sandbox, &node, |config| config.replace("agents.other", "agents.pricing"));
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "CHANNEL_SEVERED");
    assert_eq!(
        sandbox.agent("pricing")["behavioral_fingerprint"],
        before["behavioral_fingerprint"]
    );
    assert_eq!(sandbox.channel("planner:pricing")["state"], "severed");
}

#[test]
fn a_stream_outlasts_a_reload_and_shutdown_waits_for_it_but_not_for_an_idle_one() {
    let ((agent, events), (server, notes)) = (Mock::streaming(), Mock::streaming());
    let config = format!(
        "node.drain = '1h'\n[agents.pricing]\nurl = '{}'\n[agents.tools]\nurl = '{}/mcp'",
        agent.url, server.url
    );
    let sandbox = Sandbox::with_config(&config);
    let mut node = sandbox.serve();
    let (mut work, mut idle) = (
        Stream::open(message(&sandbox.url("pricing"), "hello")),
        Stream::open(client().get(sandbox.url("tools"))),
    );
    reload(&sandbox, &node, |config| config + "[agents.more]");
    node.signal("TERM");
    assert!(idle.next().is_none());
    assert_eq!(
        ["/readyz", "/healthz"].map(|path| send(client().get(sandbox.api() + path)).status),
        [503, 200]
    );
    events.send("data: 1\n\n".into()).unwrap();
    assert_eq!(work.next().unwrap(), 1);
    drop(events);
    assert!(work.next().is_none());
    assert!(node.0.wait().unwrap().success());
    drop(notes);
}
