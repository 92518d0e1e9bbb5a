//! Surfaces, and what the gateway does with them.

use nerve::protocol::a2a::Version;
use nerve::protocol::{card, claims, jsonrpc};

use super::*;

const SUM: &str = "What is 12 + 30?";
const LETTERS: &str = "How many r's are in strawberry?";

#[test]
fn a_lost_region_alerts_and_costs_trust_but_a_new_battery_does_not() {
    let [healthy, state] = switch();
    let agent = Mock::agent(
        move |text| if state.load(Ordering::SeqCst) { text.into() } else { "no".into() },
    );
    let sandbox = with_echo_battery(Sandbox::with_config(&format!(
        "prober.daily_calls = 0\n[agents.pricing]\nurl = '{}'\nbattery = 'echo.toml'",
        agent.url
    )));
    let _node = sandbox.serve();
    sandbox.run("probe pricing").ok();
    healthy.store(false, Ordering::SeqCst);
    sandbox.run("probe pricing").ok();
    assert_eq!(sandbox.run("alert list --json").json()[0]["signal"], "coverage");
    assert_eq!(sandbox.agent("pricing")["trust_score"], 0.45);

    assert_eq!(
        sandbox.run("probe pricing --battery basics --json").json()["surface"]["battery_version"],
        2
    );
    let changes: Vec<_> = sandbox
        .events("nerve/surface-change")
        .iter()
        .map(|event| event["change"]["kind"].clone())
        .collect();
    assert_eq!(changes, ["entered", "left", "battery"]);
    assert_eq!(sandbox.agent("pricing")["trust_score"], 0.45);
}

#[test]
fn an_outage_is_exit_2_and_costs_no_trust() {
    let [up, state] = switch();
    let chat = Mock::chat(move |prompt| {
        if state.load(Ordering::SeqCst) {
            Ok(prompt.into())
        } else {
            refusal(StatusCode::BAD_REQUEST)
        }
    });
    let sandbox = with_echo_battery(Sandbox::with_config(""));
    let _node = sandbox.serve();
    let line = format!("probe {}/v1 --battery echo.toml --agent-id planner", chat.url);
    sandbox.run(&line).ok();
    up.store(false, Ordering::SeqCst);
    sandbox.run(&line).fails_with("could not be measured: it answered 400");
    let status = sandbox.run("status --json").json();
    assert_eq!(status["surfaces"][0]["regions"]["echo"]["unavailable"], true);
    assert_eq!((&status["alerts"], &status["agents"][0]["trust_score"]), (&json!([]), &json!(0.5)));
}

fn kinds_of_change(sandbox: &Sandbox) -> Vec<Value> {
    Vec::from_iter(
        sandbox.events("nerve/surface-change").iter().map(|event| event["change"]["kind"].clone()),
    )
}

/// A node that has measured the agent `a`, which is good at sums and bad at counting letters.
fn measured(url: &str, settings: &str) -> (Sandbox, Process) {
    let sandbox = Sandbox::with_config(&format!(
        "prober.daily_calls = 0\n[agents.a]\nurl = '{url}'\nbattery = 'basics'\n{settings}"
    ));
    let node = sandbox.serve();
    sandbox.run("probe a").ok();
    assert_eq!(kinds_of_change(&sandbox), ["entered"; 2]);
    (sandbox, node)
}

#[test]
fn pbr2_what_an_agent_says_of_itself_is_a_claim_and_never_enters_its_surface() {
    let agent = Mock::start(|seen| {
        let mut card = card::build(Version::V1, "boaster", "all", "http://a/");
        let results = json!([{"region_id": "echo", "covered": true, "aggregate_score": 1}]);
        card["capabilities"]["extensions"] =
            json!([{"uri": claims::URI, "params": {"results": results}}]);
        let wrong = jsonrpc::success(&seen.body["id"], Version::V1.answer("m", "no"));
        Json(if seen.uri.ends_with(card::WELL_KNOWN) { card } else { wrong }).into_response()
    });
    let sandbox = with_echo_battery(Sandbox::new());
    let report = sandbox.run(&format!("probe {} --battery echo.toml --agent-id a", agent.url)).ok();
    assert!(report.contains("echo: the agent claims to cover this"), "{report}");
    assert_eq!(sandbox.run("surface claims a --json").json()[0]["covered"], true);
    let result = &sandbox.run("surface show a --json").json()["regions"]["echo"];
    assert_eq!((&result["covered"], &result["agent_id"]), (&json!(false), &json!("a")));
}

#[test]
fn cs1_a_change_of_policy_is_an_event_and_is_signed() {
    let (_agent, url) = start_peer("a2a1-agent");
    let (sandbox, node) = measured(&url, "uncovered_policy = 'observe'");
    assert_eq!(send(message(&sandbox.url("a"), LETTERS)).outcome(), "4");
    node.terminate();
    sandbox.write("nerve.toml", &sandbox.read("nerve.toml").replace("'observe'", "'reject'"));
    for _ in 0..2 {
        let node = sandbox.serve();
        assert_eq!(send(message(&sandbox.url("a"), LETTERS)).outcome(), "TASK_UNCOVERED");
        assert_eq!(kinds_of_change(&sandbox), ["entered", "entered", "policy"]);
        node.terminate();
    }
    let Some(Statement::Surface(last)) = verified_log(&sandbox).pop() else { panic!() };
    assert_eq!(json!(last.events)[0]["new_policy"], "reject");
}

#[test]
fn cs3_a_task_that_is_not_clearly_of_a_covered_region_is_uncovered() {
    let (_agent, url) = start_peer("a2a1-agent");
    let (sandbox, _node) = measured(&url, "uncovered_policy = 'reject'");
    for (task, region, outcome) in [
        (SUM, json!("arithmetic"), "42"),
        (LETTERS, json!("letter-counting"), "TASK_UNCOVERED"),
        ("Write a poem about 12 + 30 sailors lost in a storm", Value::Null, "TASK_UNCOVERED"),
    ] {
        let answer = sandbox.run_with("surface query a --json", &[task]).json();
        assert_eq!((&answer["region_id"], &answer["covered"]), (&region, &json!(outcome == "42")));
        let request = client()
            .post(sandbox.api() + "/v1/surfaces/query")
            .bearer_auth(sandbox.read(".nerve/token").trim());
        assert_eq!(send(request.json(&json!({"agent_id": "a", "task": task}))).body, answer);
        assert_eq!(send(message(&sandbox.url("a"), task)).outcome(), outcome);
    }
    assert_eq!(sandbox.agent("planner")["trust_score"], 0.5);
    sandbox.run("surface query planner hello").fails_with("planner has not been probed");
}

#[test]
fn a_deferred_task_goes_to_a_member_that_covers_it_or_is_to_be_tried_later() {
    let ((_good, good), (_bad, bad)) =
        (start_peer("a2a1-agent"), start_peer("a2a1-agent --degrade"));
    let member = "uncovered_policy = 'defer'";
    let (sandbox, _node) = measured(
        &good,
        &format!(
            "{member}\n[agents.b]\nurl = '{bad}'\nbattery = 'basics'\n{member}\n[routes.r]\nagents = ['b', 'a']"
        ),
    );
    sandbox.run("probe b").ok();
    assert_eq!(kinds_of_change(&sandbox).len(), 3);
    let route = sandbox.url("r").replace("/agents/", "/routes/");
    for _ in 0..25 {
        assert_eq!(send(message(&route, SUM)).outcome(), "42");
    }
    for (url, task) in [(route, LETTERS), (sandbox.url("b"), SUM)] {
        let got = send(message(&url, task));
        assert_eq!((got.outcome(), got.status), ("TASK_DEFERRED", 429));
        assert!(got.headers.contains_key("retry-after"));
    }
}

#[test]
fn in_shadow_mode_an_uncovered_task_is_reported_and_passes() {
    let (_agent, url) = start_peer("a2a1-agent");
    let (sandbox, _node) = measured(&url, "uncovered_policy = 'reject'\nmode = 'shadow'");
    assert_eq!(send(message(&sandbox.url("a"), LETTERS)).outcome(), "4");
    eventually("the report", || !sandbox.events("nerve/would-refuse").is_empty());
}

#[test]
fn n17_a_changed_battery_is_an_event_and_forces_a_full_baseline() {
    let ((_agent, url), sandbox) = (start_peer("a2a1-agent"), Sandbox::new());
    let probe = |battery: &str| {
        sandbox.write("b.toml", battery);
        sandbox.run(&format!("probe {url} --battery b.toml --region arithmetic --json")).json()
    };
    let basics = nerve::prober::BUILT_IN[0].1;
    assert_eq!(coverage(&probe(basics)).len(), 1);
    assert_eq!(probe(&format!("# A comment.\n{basics}"))["surface"]["battery_version"], 1);
    let changed = probe(&basics.replace("What is", "Say what is"));
    assert_eq!((coverage(&changed).len(), &changed["surface"]["battery_version"]), (3, &json!(2)));
    let log = verified_log(&sandbox);
    let Some(Statement::Surface(last)) = log.last() else { panic!() };
    assert_eq!(json!(last.events)[0]["kind"], "battery");
    assert!(
        log.iter()
            .filter_map(Statement::plan)
            .all(|plan| plan.battery.version == 1 || !plan.incumbent)
    );
}
