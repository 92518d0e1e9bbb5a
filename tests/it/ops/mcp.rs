//! `nerve mcp`, through the official client.

use super::*;

#[test]
fn its_tools_read_the_node_and_verify_documents_in_both_styles_of_the_protocol() {
    let (sandbox, _agent, _) = shop("");
    let _node = sandbox.serve();
    sandbox.run("probe pricing --battery basics --out signed").ok();
    sandbox.run("agent isolate pricing").ok();
    let files = crate::sandbox::files(&sandbox.path("signed"));
    let documents = Vec::from_iter(files.iter().map(|path| std::fs::read_to_string(path).unwrap()));
    let calls = json!([
        ["status", {}],
        ["agent", {"agent_id": "nobody"}],
        ["surface_query", {"agent_id": "pricing", "task": "What is 12 + 30?"}],
        ["verify_agent", {"agent_id": "pricing"}],
        ["verify", {"documents": documents}],
        ["verify", {"documents": [documents[0].replace("pricing", "another")]}],
        ["check_invariants", {"rule": "n-4"}],
        ["check_declaration", {"document": {"name": "plain"}}],
    ]);
    for mode in ["legacy", "2026-07-28"] {
        let mut peer = Command::new(fixture("peers/run"));
        peer.args(["mcp-tools", mode, &calls.to_string(), NERVE, "mcp", "--home", ".nerve"]);
        let printed = Ran::of(peer.current_dir(sandbox.path(""))).ok();
        let lines = Vec::from_iter(
            printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
        let tools = lines[0]["tools"].as_array().unwrap();
        assert!(
            tools.len() == 7
                && tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true)
        );
        let answer = |place: usize| &lines[place]["structuredContent"];
        assert_eq!(answer(1)["agents"][0]["state"], "severed");
        assert_eq!((&lines[2]["isError"], &answer(3)["covered"]), (&json!(true), &json!(false)));
        assert_eq!(
            [4, 5, 6, 7, 8].map(|place| answer(place)["valid"].clone()),
            [true, true, false, true, false]
        );
    }
}

#[test]
fn tools_carry_next_step() {
    let (sandbox, _agent, price) = crate::node::configure_shop("", "");
    let _node = sandbox.serve();
    let command = format!("`nerve alert confirm {}`", crate::alerts::raise_alert(&sandbox, &price));
    let calls = json!([["status", {}], ["agent", {"agent_id": "pricing"}]]);
    let mut peer = Command::new(fixture("peers/run"));
    peer.args(["mcp-tools", "legacy", &calls.to_string(), NERVE, "mcp", "--home", ".nerve"]);
    let output = Ran::of(peer.current_dir(sandbox.path(""))).ok();
    let results = output.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap());
    let has_next_step = |result: Value| {
        let mut alerts = result["structuredContent"]["alerts"].as_array().unwrap().iter();
        alerts.any(|alert| alert["next_step"].as_str().is_some_and(|step| step.contains(&command)))
    };
    assert_eq!(Vec::from_iter(results.map(has_next_step)), [true; 2], "{output}");
}
