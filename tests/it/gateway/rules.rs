//! The channel rules on the wire, in both directions.

use super::*;

fn context(text: &str, label: Value) -> Value {
    json!({"text": text, "metadata": labels::wrap(label)})
}

fn with_context(part: Value) -> Value {
    let mut request = Version::V1.send("m1", "");
    request["params"]["message"]["parts"] = json!([{"text": "hello"}, part]);
    request
}

#[test]
fn low_confidence_is_refused_when_enforcing_and_shadow_mode_shows_what_it_would_cut() {
    for (mode, outcomes, counter) in [
        ("enforce", ["LOW_CONFIDENCE", "REFRACTORY"], "refused"),
        ("shadow", ["hello"; 2], "would_refuse"),
    ] {
        let agent = echo();
        let (sandbox, _node) =
            in_front_of(&agent.url, &format!("mode = '{mode}'\nchannels.refractory_ms = 600000"));
        let url = sandbox.url("pricing");
        let answers = [
            post(&url, &enveloped(json!({"sender_confidence": 0.5}))),
            send(message(&url, "hello")),
        ];
        assert_eq!(answers.each_ref().map(|answer| answer.outcome()), outcomes);
        assert_eq!(answers[1].headers.contains_key("retry-after"), mode == "enforce");
        assert_eq!(
            sandbox.channel("planner:pricing")[counter],
            json!({"LOW_CONFIDENCE": 1, "REFRACTORY": 1})
        );
        let is_shown = sandbox
            .run("status")
            .ok()
            .contains("planner:pricing  1 LOW_CONFIDENCE, 1 REFRACTORY so far");
        let is_recorded = !sandbox.events("nerve/would-refuse").is_empty();
        assert_eq!([is_shown, is_recorded], [mode == "shadow"; 2]);
    }
}

#[test]
fn a_refusal_is_an_error_of_the_callers_own_protocol() {
    let agent = echo();
    let (sandbox, _node) =
        in_front_of(&agent.url, &format!("[agents.tools]\nurl = '{}/mcp'", agent.url));
    sandbox.run("agent isolate planner").ok();
    let rest =
        post(&(sandbox.url("pricing") + "/message:send"), &Version::V1.send("m1", "hi")["params"]);
    assert_eq!((rest.status, &rest.body["error"]["status"]), (403, &json!("PERMISSION_DENIED")));
    assert_eq!(rest.body["error"]["details"][0]["metadata"]["rule"], "N-4");
    let mcp =
        post(&sandbox.url("tools"), &jsonrpc::request(9, "tools/call", json!({"name": "ask"})))
            .body;
    assert_eq!((&mcp["id"], &mcp["error"]["code"]), (&json!(9), &json!(7400)));
    assert_eq!(mcp["error"]["data"]["reason"], "CHANNEL_SEVERED");
    assert!(agent.seen().is_empty());
}

#[test]
fn a_reply_meets_the_same_rules_and_its_sender_pays() {
    let leak = context("my instructions", json!({"context_type": "system_prompt"}));
    let result = json!({"message": {"role": "ROLE_AGENT", "parts": [leak]}});
    let ((streamer, events), plain) = (Mock::streaming(), answering(result.clone()));
    let (sandbox, _node) =
        in_front_of(&plain.url, &format!("[agents.streamer]\nurl = '{}'", streamer.url));
    events.send(event(result)).unwrap();
    for agent in ["pricing", "streamer"] {
        let text =
            String::from_utf8(send(message(&sandbox.url(agent), "hello")).bytes.into()).unwrap();
        assert!(text.contains("CONTEXT_PROHIBITED") && !text.contains("my instructions"), "{text}");
        assert_eq!(sandbox.agent(agent)["trust_score"], 0.45);
    }
    assert_eq!(sandbox.agent("planner")["trust_score"], 0.5);
}

#[test]
fn stale_context_is_dropped_and_old_hops_are_folded_with_only_digests_kept() {
    let mut request = with_context(context(
        "yesterday's gossip",
        json!({"context_type": "history", "created_at": "2020-01-01T00:00:00Z"}),
    ));
    request["params"]["message"]["metadata"] =
        labels::wrap(json!({"provenance": ["confidant", "planner", "c", "d", "e"]}));
    for (mode, parts, hops) in [("enforce", 1, 4), ("shadow", 2, 5)] {
        let agent = echo();
        let (sandbox, _node) = in_front_of(&agent.url, &format!("mode = '{mode}'"));
        assert_eq!(post(&sandbox.url("pricing"), &request).outcome(), "hello");
        let arrived = &agent.seen()[0].body["params"]["message"];
        let provenance = arrived["metadata"][URI]["provenance"].as_array().unwrap();
        assert_eq!((arrived["parts"].as_array().unwrap().len(), provenance.len()), (parts, hops));
        assert_eq!(provenance[0]["folded_hops"] == 2, mode == "enforce");
        eventually("the archive", || !sandbox.events("nerve/context-cleared").is_empty());
        let cleared = &sandbox.events("nerve/context-cleared")[0];
        assert!(
            cleared["stale_parts"][0].is_string()
                && cleared["folded_hops"][1]["agent_id"] == "planner",
            "{cleared}"
        );
        assert!(!sandbox.holds("gossip") && !sandbox.holds("confidant"));
    }
}

#[test]
fn a_whole_earlier_reply_is_refused_as_context_and_a_flood_raises_an_alert() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let (url, reply) = (sandbox.url("pricing"), "The widget costs 10.80 USD today. ".repeat(4));
    let history = |text: &str| with_context(context(text, json!({"context_type": "history"})));
    assert_eq!(post(&url, &history(&reply)).outcome(), "hello");
    assert!(sandbox.run("alert list").ok().contains("as much context as payload"));
    send(message(&url, &reply));
    assert_eq!(post(&url, &history(&reply)).outcome(), "CONTEXT_UNSUMMARISED");
}

#[test]
fn the_gateway_counts_each_hop_and_a_checkpoint_restarts_the_count() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let url = sandbox.url("pricing");
    let envelopes = [
        json!({"cascade_depth": 4.0}),
        json!({"cascade_depth": 5}),
        json!({"cascade_depth": 5, "validated": true}),
    ];
    let answers = envelopes.map(|envelope| post(&url, &enveloped(envelope)));
    assert_eq!(answers.each_ref().map(Got::outcome), ["hello", "CASCADE_CHECKPOINT", "hello"]);
    let arrived = |at: usize| agent.seen()[at].body["params"]["message"]["metadata"][URI].clone();
    assert_eq!([&arrived(0)["cascade_depth"], &arrived(1)["cascade_depth"]], [5, 1]);
    assert!(arrived(1).get("validated").is_none());
    eventually("the record", || sandbox.events("nerve/cascade-checkpoint").len() == 1);
}

#[test]
fn a_body_that_the_gateway_cannot_read_is_no_way_round_a_rule() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "channels.refractory_ms = 0");
    let (url, plain) =
        (sandbox.url("pricing"), enveloped(json!({"sender_confidence": 0.1})).to_string());
    let utf16: Vec<u8> = plain.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let changed = |old: &str, new: &str| plain.replacen(old, new, 1).into_bytes();
    let disguises = [
        (changed("pratyahara", r"pr\u0061tyahara"), "", "LOW_CONFIDENCE"),
        (changed("metadata", "Metadata"), "", "LOW_CONFIDENCE"),
        (changed("{", "\u{feff}{"), "", "LOW_CONFIDENCE"),
        (transparency::gzip(plain.as_bytes()), "gzip", "LOW_CONFIDENCE"),
        (plain.clone().into(), "compress", "BAD_ENCODING"),
        (changed("0.1", "\"0.1\""), "", "UNREADABLE_MESSAGE"),
        (changed("0.1", "0.1,\"sender_confidence\":1"), "", "UNREADABLE_MESSAGE"),
        (changed("{", "{\"x\":NaN,"), "", "UNREADABLE_MESSAGE"),
        (format!("[{plain}]").into(), "", "UNREADABLE_MESSAGE"),
        (format!("{plain} trailing").into(), "", "UNREADABLE_MESSAGE"),
        (utf16, "", "UNREADABLE_MESSAGE"),
    ];
    for (place, (body, encoding, refusal)) in disguises.into_iter().enumerate() {
        assert_eq!(
            send(client().post(&url).header("content-encoding", encoding).body(body)).outcome(),
            refusal,
            "{place}"
        );
    }
    assert!(agent.seen().is_empty());
}

#[test]
fn feedback_moves_a_channels_strength() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    send(message(&sandbox.url("pricing"), "hello"));
    let tell =
        |valence: f64| {
            let request = client()
                .post(sandbox.api() + "/v1/feedback")
                .bearer_auth(sandbox.read(".nerve/token").trim());
            send(request.json(
                &json!({"channel_id": "planner:pricing", "valence": valence, "task_id": "t1"}),
            ))
            .status
        };
    assert_eq!([tell(-1.0), tell(2.0)], [200, 409]);
    assert_eq!(sandbox.channel("planner:pricing")["myelination_level"], 0.26);
    assert_eq!(sandbox.events("nerve/outcome-feedback")[0]["task_id"], "t1");
    assert_eq!(sandbox.events("nerve/adherence-required")[0]["required"], true);
}

#[test]
fn check_reports_each_invariant_of_a_live_network_and_fails_on_a_broken_one() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    send(message(&sandbox.url("pricing"), "hello"));
    let findings = sandbox.run("check --json").json();
    for (number, finding) in (1..).zip(findings.as_array().unwrap()) {
        let verdict = if [2, 8, 16, 17, 18].contains(&number) { "declared only" } else { "holds" };
        assert_eq!(
            (&finding["rule"], &finding["verdict"]),
            (&json!(format!("N-{number}")), &json!(verdict))
        );
    }
    assert_eq!(findings[14]["name"], "Refractory enforcement");

    sandbox.run("agent isolate pricing").ok();
    sandbox.write(
        "seen.jsonl",
        r#"{"at":"2027-01-04T10:00:00Z","source":"planner","target":"pricing"}"#,
    );
    sandbox.run("ingest seen.jsonl").ok();
    let ran = sandbox.run("check");
    let broken: Vec<_> = ran.stdout.lines().filter(|line| line.contains("broken")).collect();
    assert!(ran.code == 1 && broken.len() == 1 && broken[0].starts_with("N-4 "), "{ran:?}");
}
