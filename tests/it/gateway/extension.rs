//! The NERVE extension on the wire.

use nerve::protocol::labels::KEY;

use super::*;

#[test]
fn a_served_card_declares_a_valid_posture_where_the_agents_own_has_none() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let url = sandbox.url("pricing");
    let declared = &send(client().get(format!("{url}{}", card::WELL_KNOWN))).body["capabilities"]["extensions"]
        [0];
    assert_eq!((&declared["uri"], &declared["required"]), (&json!(URI), &json!(false)));
    assert_eq!(declared["params"]["trust_score"], 0.5);
    let valid = sandbox.run(&format!("check {url}")).ok();
    assert!(
        valid.ends_with("/agents/pricing: a valid NERVE declaration") && !valid.contains("/as/"),
        "{valid}"
    );
    let absent = sandbox.run(&format!("check {}", agent.url));
    assert!(absent.code == 1 && absent.stdout.contains("does not declare"), "{absent:?}");
}

#[test]
fn the_envelope_is_the_gateways_word_and_goes_only_to_callers_that_know_it() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let url = sandbox.url("pricing");
    assert!(!send(message(&url, "hello")).body.to_string().contains(URI));
    assert_eq!(agent.seen()[0].body, Version::V1.send("m1", "hello"));

    let boastful = enveloped(json!({"sender_trust_score": 1, "sender_confidence": 0.9}));
    let got = send(client().post(&url).header("X-A2A-Extensions", URI).json(&boastful));
    let arrived = &agent.seen()[1].body["params"]["message"];
    let envelope = &arrived["metadata"][URI];
    assert_eq!([&envelope["sender_trust_score"], &envelope["sender_confidence"]], [0.5, 0.9]);
    assert_eq!(
        (&envelope["channel_state"], &arrived["extensions"]),
        (&json!("active"), &json!([URI]))
    );
    assert_eq!(got.body["result"]["message"]["metadata"][URI]["homeostasis_state"], "stable");
    assert_eq!(got.headers["a2a-extensions"], URI);
}

#[test]
fn a_required_extension_turns_away_callers_that_do_not_ask_for_it() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "gateway.require_extension = true");
    let url = sandbox.url("pricing");
    assert_eq!(send(message(&url, "hello")).body["error"]["code"], -32008);
    assert!(agent.seen().is_empty());
    assert_eq!(send(message(&url, "hello").header("A2A-Extensions", URI)).outcome(), "hello");
    let card = send(client().get(url + card::WELL_KNOWN)).body;
    assert_eq!(card["capabilities"]["extensions"][0]["required"], true);
}

#[test]
fn control_events_travel_inside_the_task_stream_of_a_caller_that_asks() {
    let (agent, events) = Mock::streaming();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let mut stream =
        Stream::open(message(&sandbox.url("pricing"), "hello").header("A2A-Extensions", URI));
    events.send(event(json!({"task": task("t7", "WORKING")}))).unwrap();
    stream.next().unwrap();
    sandbox.run("channel sever planner:pricing").ok();
    let rest: Vec<_> = stream.collect();
    let updates = rest.iter().map(|one| &one["result"]["statusUpdate"]);
    let notice =
        updates.clone().find(|one| one["metadata"][URI]["type"] == "nerve/pruning-notice").unwrap();
    assert_eq!(
        (&notice["taskId"], &notice["status"]["state"]),
        (&json!("t7"), &json!("TASK_STATE_WORKING"))
    );
    assert_eq!(notice["metadata"][URI]["affected_tasks"], json!(["t7"]));
    assert_eq!(rest.last().unwrap()["error"]["code"], 7400);
}

#[test]
fn an_mcp_session_that_declares_the_capability_gets_it_on_each_result() {
    let server = Mock::start(|seen| {
        let result = match seen.body["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
            }
            _ => json!({"content": [{"type": "text", "text": "42"}]}),
        };
        let session =
            seen.body["params"]["clientInfo"]["name"].as_str().unwrap_or("none").to_owned();
        ([("mcp-session-id", session)], Json(jsonrpc::success(&seen.body["id"], result)))
            .into_response()
    });
    let (sandbox, _node) = in_front_of(&format!("{}/mcp", server.url), "");
    let url = sandbox.url("pricing");
    for (name, capabilities) in
        [("aware", json!({"experimental": {URI: {}}})), ("plain", json!({}))]
    {
        let hello = jsonrpc::request(
            1,
            "initialize",
            json!({"clientInfo": {"name": name}, "capabilities": capabilities}),
        );
        assert_eq!(
            post(&url, &hello).body["result"]["capabilities"]["experimental"][URI]["trust_score"],
            0.5
        );
        let call =
            client().post(&url).json(&jsonrpc::request(2, "tools/call", json!({"name": "ask"})));
        let result = &send(call.header("mcp-session-id", name)).body["result"];
        assert_eq!(result["_meta"][KEY]["observer_flag"] == "none", name == "aware");
    }
    assert_eq!(sandbox.run(&format!("check {url} --json")).json()["protocol"], "mcp");
}
