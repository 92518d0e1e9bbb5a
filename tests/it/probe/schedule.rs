//! The probes that a node starts by itself.

use super::*;

fn runs_by(sandbox: &Sandbox, origin: &str) -> Vec<Value> {
    let runs = sandbox.run("runs list --json").json();
    let is_closed = |run: &&Value| run["origin"] == origin && run["verdict"] != "open";
    runs.as_array().unwrap().iter().filter(is_closed).cloned().collect()
}

#[test]
fn a_node_baselines_only_the_agents_that_declare_a_battery_and_again_when_that_changes() {
    let (declared, other) = (Mock::agent(str::to_owned), Mock::agent(str::to_owned));
    let sandbox = with_echo_battery(Sandbox::with_config(&format!(
        "[agents.a]\nurl = '{}'\nbattery = 'echo.toml'\n[agents.b]\nurl = '{}'",
        declared.url, other.url
    )));
    for version in [1, 2] {
        let node = sandbox.serve();
        eventually("the baseline", || {
            sandbox.run("status --json").json()["surfaces"][0]["battery_version"] == version
        });
        assert_eq!(
            sandbox.agent("a")["probe_battery"]["digest"],
            sandbox.run("battery hash echo.toml").ok()
        );
        node.terminate();
        sandbox.write("echo.toml", &sandbox.read("echo.toml").replace("task 7", "task 8"));
    }
    assert_eq!((runs_by(&sandbox, "schedule").len(), other.seen().len()), (2, 0));
}

#[test]
fn the_daily_cap_is_never_passed_and_the_operator_hears_what_it_holds_back() {
    let ((_agent, url), cap) = (start_peer("a2a1-agent"), 320);
    let sandbox = Sandbox::with_config(&format!(
        "prober.daily_calls = {cap}\n[agents.a]\nurl = '{url}'\nbattery = 'basics'"
    ));
    for _ in 0..2 {
        let node = sandbox.serve();
        eventually("the notice", || {
            sandbox.run("alert list").ok().contains("the daily cap leaves")
        });
        node.terminate();
    }
    let runs = runs_by(&sandbox, "schedule");
    assert_eq!((runs.len(), &runs[0]["region_id"]), (1, &json!("arithmetic")));
    assert!(runs[0]["calls"].as_u64().unwrap() <= cap);
}

#[test]
fn a_drift_alert_sets_off_a_probe_of_its_region_and_gets_the_outcome() {
    let [healthy, state] = switch();
    let agent = Mock::agent(move |text| {
        match state.load(Ordering::SeqCst) || !text.starts_with("Repeat") {
            true => text.rsplit(' ').next().unwrap().into(),
            false => "I am afraid that I cannot help with that request today".into(),
        }
    });
    let sandbox = Sandbox::with_config(&format!(
        "mode = 'shadow'\nobserve = {{ cycle = '1s', baseline_exchanges = 60 }}\n[agents.a]\nurl = '{}'\nbattery = 'b.toml'",
        agent.url
    ));
    let region = |(id, words)| {
        format!(
            "[[regions]]\nid = '{id}'\ntemplates = [{{ prompt = '{words} {{{{ w }}}}', expected = '{{{{ w }}}}', vars.w = ['red', 'blue'] }}]\n"
        )
    };
    let regions = [("repeat", "Repeat this colour"), ("copy", "Copy down one word")];
    sandbox.write("b.toml", &format!("name = 'b'\n{}", regions.map(region).concat()));
    let _node = sandbox.serve();
    eventually("the baseline", || sandbox.events("nerve/surface-change").len() == 2);
    let url = sandbox.url("a");
    let traffic_until = |kind: &str| {
        eventually(kind, || {
            for colour in ["red", "blue"].repeat(10) {
                send(message(&url, &format!("Repeat this colour {colour}")));
            }
            !sandbox.events(kind).is_empty()
        });
    };
    traffic_until("nerve/baseline-learned");
    healthy.store(false, Ordering::SeqCst);
    traffic_until("nerve/alert-probed");

    let runs = runs_by(&sandbox, "alert");
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run["region_id"])), ["repeat"]);
    let alerts = sandbox.run("alert list --json").json();
    let mut outcomes = alerts.as_array().unwrap().iter().map(|alert| &alert["probe"]["outcome"]);
    assert!(
        outcomes
            .any(|outcome| outcome["run_id"] == runs[0]["run_id"] && outcome["covered"] == false),
        "{alerts}"
    );
}
