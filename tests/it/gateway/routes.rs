//! Routes find an open member, and a task or session stays with its agent.

use super::*;

/// Its tasks and sessions are named after it, and it knows no others.
fn member(name: &'static str) -> Mock {
    Mock::start(move |seen| {
        let answer =
            match (seen.body["method"].as_str().unwrap(), seen.body["params"]["id"].as_str()) {
                ("SendMessage", _) => json!({"task": task(name, "WORKING")}),
                (_, Some(id)) if id != name => {
                    return Json(jsonrpc::error(&seen.body["id"], -32001, "no such task"))
                        .into_response();
                }
                _ => task(name, "WORKING"),
            };
        ([("mcp-session-id", name)], Json(jsonrpc::success(&seen.body["id"], answer)))
            .into_response()
    })
}

fn route(urls: [&str; 2]) -> (Sandbox, Process) {
    in_front_of(
        urls[0],
        &format!(
            "routes.quotes.agents = ['pricing', 'spare']\n[agents.spare]\nurl = '{}'",
            urls[1]
        ),
    )
}

fn url(sandbox: &Sandbox) -> String {
    sandbox.url("quotes").replace("/agents/", "/routes/")
}

fn served_by(url: &str) -> Value {
    send(message(url, "hello")).body["result"]["task"]["id"].clone()
}

#[test]
fn a_severed_member_is_routed_around_but_its_task_goes_nowhere_else() {
    let (first, spare) = (member("first"), member("spare"));
    let (sandbox, _node) = route([&first.url, &spare.url]);
    let url = url(&sandbox);
    assert_eq!(served_by(&url), "first");
    sandbox.run("agent isolate pricing").ok();
    assert_eq!(served_by(&url), "spare");
    assert_eq!(post(&url, &Version::V1.get_task("first")).outcome(), "CHANNEL_SEVERED");
    assert_eq!([first.seen().len(), spare.seen().len()], [1, 1]);
    sandbox.run("agent isolate spare").ok();
    assert_eq!(send(message(&url, "hello")).outcome(), "CHANNEL_SEVERED");
}

#[test]
fn a_dead_member_is_routed_around_but_a_request_that_arrived_is_never_sent_again() {
    let ((_socket, dead), spare) = (dead_address(), member("spare"));
    let (sandbox, _node) = route([&dead, &spare.url]);
    assert_eq!(served_by(&url(&sandbox)), "spare");

    let broken =
        || axum::body::Body::from_stream(futures_util::stream::iter([Err::<String, _>("gone")]));
    let failing = [
        Mock::start(move |_| broken().into_response()),
        Mock::start(|_| StatusCode::SERVICE_UNAVAILABLE.into_response()),
    ];
    for first in failing {
        let (sandbox, _node) = route([&first.url, &spare.url]);
        assert!(send(message(&url(&sandbox), "hello")).status >= 502);
        assert_eq!([first.seen().len(), spare.seen().len()], [1, 1]);
    }
}

#[test]
fn a_task_from_before_a_restart_is_found_and_only_its_agent_is_told_to_cancel() {
    let (first, spare) = (member("first"), member("spare"));
    let (sandbox, _node) = route([&first.url, &spare.url]);
    let cancel = jsonrpc::request(1, "CancelTask", json!({"id": "spare"}));
    let got = send(client().post(url(&sandbox)).header("A2A-Version", "1.0").json(&cancel));
    assert_eq!(got.body["result"]["id"], "spare");
    let methods =
        |mock: &Mock| Value::from_iter(mock.seen().iter().map(|seen| seen.body["method"].clone()));
    assert_eq!(
        [methods(&first), methods(&spare)],
        [json!(["GetTask"]), json!(["GetTask", "CancelTask"])]
    );
}

#[test]
fn an_mcp_session_stays_with_its_server_across_a_restart_and_ends_with_it() {
    let (first, spare) = (member("first"), member("spare"));
    let (sandbox, node) = route([&format!("{}/mcp", first.url), &format!("{}/mcp", spare.url)]);
    sandbox.run("channel sever planner:pricing").ok();
    let session =
        post(&url(&sandbox), &nerve::protocol::mcp::initialize()).headers["mcp-session-id"].clone();
    sandbox.run("channel restore planner:pricing").ok();
    drop(node);
    let _node = sandbox.serve();
    let ping = || {
        send(
            client()
                .post(url(&sandbox))
                .header("mcp-session-id", &session)
                .json(&jsonrpc::request(1, "ping", json!({}))),
        )
    };
    assert_eq!(ping().status, 200);
    assert_eq!(spare.seen()[1].headers["mcp-session-id"], "spare");
    sandbox.run("agent isolate spare").ok();
    assert_eq!((ping().status, first.seen().len()), (404, 0));
}
