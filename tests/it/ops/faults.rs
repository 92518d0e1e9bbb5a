//! Crashes, a full disk and a clock that jumps.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use nerve::api::{Client, EventQuery};
use nerve::network::Action;

use super::*;

/// `NERVE_KILLS` sets how many.
#[test]
fn kills_at_random_moments_under_load_lose_nothing_acknowledged_and_let_nothing_through() {
    let kills = std::env::var("NERVE_KILLS").map_or(10, |count| count.parse().unwrap());
    let (open, cut) = (Mock::agent(str::to_owned), Mock::agent(str::to_owned));
    let agents = format!(
        "[agents.open]\nurl = '{}'\nbattery = 'basics'\n[agents.cut]\nurl = '{}'\n[agents.idle]",
        open.url, cut.url
    );
    let sandbox =
        Sandbox::with_config(&format!("observe.cycle = '100ms'\nprober.daily_calls = 0\n{agents}"));
    let node = sandbox.serve();
    sandbox.run("agent isolate cut").ok();
    // The ports stay from here on, so that the load is knocking while each node starts.
    let [api, gateway] = [sandbox.api(), sandbox.gateway()].map(|url| url.replace("http://", ""));
    sandbox.write(
        "nerve.toml",
        &sandbox.read("nerve.toml").replacen("127.0.0.1:0", &api, 1).replacen(
            "127.0.0.1:0",
            &gateway,
            1,
        ),
    );
    let control = Client::new(
        sandbox.api().parse().unwrap(),
        sandbox.read(".nerve/token").trim().into(),
        None,
    )
    .unwrap();
    let (is_over, orders, events, results) = (
        AtomicBool::new(false),
        Mutex::new(Vec::new()),
        Mutex::new(BTreeMap::new()),
        Mutex::new(Vec::new()),
    );
    let repeat = |work: &dyn Fn(u64)| {
        for round in (0..).take_while(|_| !is_over.load(Ordering::SeqCst)) {
            work(round);
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    std::thread::scope(|scope| {
        for url in ["open", "cut"].map(|name| sandbox.url(name)) {
            scope.spawn(move || {
                repeat(&|_| drop(RUNTIME.block_on(async { message(&url, "hello").send().await })))
            });
        }
        scope.spawn(|| {
            repeat(&|round| {
                let order = control.command(
                    Action::Rebaseline { names: vec!["idle".parse().unwrap()] },
                    Some(round.to_string()),
                );
                if RUNTIME.block_on(order).is_ok_and(|receipt| receipt.unsaved.is_none()) {
                    orders.lock().unwrap().push(json!(round.to_string()));
                }
            })
        });
        scope.spawn(|| {
            repeat(&|_| {
                let page =
                    RUNTIME.block_on(control.events(EventQuery { after: None, limit: Some(20) }));
                for stored in page.unwrap_or_default() {
                    events.lock().unwrap().entry(stored.id).or_insert(json!(stored));
                }
            })
        });
        scope.spawn(|| {
            repeat(&|_| {
                let ran = sandbox.run(&format!("probe open --json --node {}", sandbox.api()));
                if ran.code == 0 {
                    results.lock().unwrap().extend(
                        ran.json()["results"]
                            .as_array()
                            .unwrap()
                            .iter()
                            .map(|own| own["id"].clone()),
                    );
                }
            })
        });
        let mut rng = fastrand::Rng::with_seed(8);
        eventually("a first result", || !results.lock().unwrap().is_empty());
        drop(node);
        for _ in 0..kills {
            let _node = Process(sandbox.command("serve").stderr(Stdio::null()).spawn().unwrap());
            std::thread::sleep(Duration::from_millis(rng.u64(..900)));
        }
        is_over.store(true, Ordering::SeqCst);
    });

    let _node = sandbox.serve();
    let stored = sandbox.run("events --json").ok();
    let stored = stored.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let stored = BTreeMap::from_iter(stored.map(|event| (event["id"].as_u64().unwrap(), event)));
    let reasons =
        std::collections::HashSet::<_>::from_iter(stored.values().map(|event| &event["reason"]));
    let (orders, events, results) =
        (orders.into_inner().unwrap(), events.into_inner().unwrap(), results.into_inner().unwrap());
    println!(
        "{kills} kills: {} orders, {} events, {} results, {} calls",
        orders.len(),
        events.len(),
        results.len(),
        open.seen().len()
    );
    assert!(!orders.is_empty() && orders.iter().all(|order| reasons.contains(order)));
    assert!(events.iter().all(|(id, event)| stored.get(id) == Some(event)));
    assert_eq!(sandbox.agent("idle")["rebaseline_count"], sandbox.events("nerve/rebaseline").len());
    sandbox.run("publish site").ok();
    let log = sandbox.read("site/log.jsonl");
    assert!(results.iter().all(|run| log.matches(run.as_str().unwrap()).count() >= 2));
    sandbox.run("verify site").ok();
    assert!(cut.seen().is_empty());
}

/// A limit on the size of files fails every write to the store, as a full disk does.
#[test]
fn with_no_room_to_write_it_says_so_enforces_pages_and_recovers() {
    let hook = Mock::start(|_| ().into_response());
    let (sandbox, _agent, price) =
        shop(&format!("notify.oncall = {{ url = '{}', format = 'alertmanager' }}", hook.url));
    let mut serve = Command::new("sh");
    serve
        .args(["-c", "trap '' XFSZ; exec \"$0\" serve --home .nerve", NERVE])
        .current_dir(sandbox.path(""));
    let node = sandbox.serve_by(serve);
    let limit = |size: &str| {
        Ran::of(
            Command::new("prlimit")
                .args([format!("--pid={}", node.0.id()), format!("--fsize={size}:")]),
        )
        .ok()
    };
    call_until(&sandbox, "healthy");
    limit("0");
    price.store(140, Ordering::SeqCst);
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
    assert!(sandbox.run("status").stderr.contains("enforcing, but not saving"));
    eventually("the page", || {
        hook.seen().iter().any(|seen| seen.body["groupLabels"]["alertname"] == "nerve_pruned")
    });

    limit("unlimited");
    eventually("the save", || sandbox.status()["unsaved"].is_null());
    drop(node);
    let _node = sandbox.serve();
    assert_eq!(sandbox.agent("pricing")["state"], "severed");
    assert_eq!(sandbox.events("nerve/agent-pruned").len(), 1);
}

#[test]
fn a_clock_that_jumps_either_way_is_reported_and_neither_ends_a_plan_nor_shields_an_agent() {
    let (sandbox, _agent, price) = shop("");
    let set_clock = |offset| {
        sandbox.write("next", offset);
        std::fs::rename(sandbox.path("next"), sandbox.path("offset")).unwrap();
    };
    set_clock("+0");
    let mut serve = sandbox.command("serve");
    serve.env("LD_PRELOAD", debian("libfaketime", "lib/*/faketime/libfaketimeMT.so.1"));
    serve.envs([
        ("FAKETIME_TIMESTAMP_FILE", "offset"),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ]);
    let node = sandbox.serve_by(serve);
    call_until(&sandbox, "healthy");
    sandbox.run("agent expect-change planner --for 2h").ok();

    set_clock("+400d");
    eventually("the warning", || sandbox.run("status").stderr.contains("jumped forward by"));
    price.store(140, Ordering::SeqCst);
    let url = sandbox.url("pricing");
    eventually("a loss of trust", || {
        send(message(&url, &format!("price of {MARKER}")));
        sandbox.status()["agents"][1]["state"] != "healthy"
            && sandbox.read("node.log").contains("drift, corroborated by")
    });

    set_clock("-1d");
    eventually("the warning", || sandbox.run("status").stderr.contains("jumped back by"));
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
    assert_eq!(sandbox.agent("planner")["state"], "changing");
    assert_eq!(sandbox.events("nerve/clock-jump").len(), 2);
    assert_eq!(node.terminate(), Some(0));
}
