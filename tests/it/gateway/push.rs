//! A2A push notifications.

use super::*;

/// Sets up a webhook with an agent that answers with what it was given.
fn subscribe(sandbox: &Sandbox, webhook: &str) -> Value {
    let params = json!({"taskId": "t1", "url": webhook, "token": "theirs"});
    post(&sandbox.url("pricing"), &jsonrpc::request(1, "CreateTaskPushNotificationConfig", params))
        .body
}

fn keeper() -> Mock {
    Mock::start(|seen| {
        Json(jsonrpc::success(&seen.body["id"], seen.body["params"].clone())).into_response()
    })
}

#[test]
fn a_push_to_a_listed_webhook_is_relayed_under_the_channels_rules() {
    let (agent, hook) = (keeper(), Mock::start(|_| StatusCode::ACCEPTED.into_response()));
    let (sandbox, _node) =
        in_front_of(&agent.url, &format!("gateway.webhooks = ['{}/hooks']", hook.url));
    let webhook = format!("{}/hooks/7?key=k", hook.url);
    assert_eq!(subscribe(&sandbox, &webhook)["result"]["url"], webhook);
    let given = agent.seen()[0].body["params"]["url"].as_str().unwrap().to_owned();
    assert!(given.starts_with(&(sandbox.gateway() + "/push/")), "{given}");

    let update = json!({"task": task("t1", "COMPLETED")});
    assert_eq!(
        send(client().post(&given).header("X-A2A-Notification-Token", "theirs").json(&update))
            .status,
        202
    );
    let arrived = &hook.seen()[0];
    assert_eq!((arrived.uri.as_str(), &arrived.body), ("/hooks/7?key=k", &update));
    assert_eq!(arrived.headers["x-a2a-notification-token"], "theirs");

    let mut leak = update.clone();
    leak["task"]["metadata"] = labels::wrap(json!({"context_type": "principal_pii"}));
    assert_eq!(post(&given, &leak).outcome(), "CONTEXT_PROHIBITED");
    assert_eq!(post(&given.replace("/push/", "/push/AAAA"), &update).status, 404);
    sandbox.run("agent isolate pricing").ok();
    assert_eq!(post(&given, &update).outcome(), "CHANNEL_SEVERED");
    assert_eq!(
        (hook.seen().len(), &sandbox.channel("planner:pricing")["push_bypass"]),
        (1, &json!(false))
    );
}

#[test]
fn any_other_webhook_is_left_alone_and_the_channel_says_that_it_is_bypassed() {
    let (agent, hook) = (keeper(), echo());
    let (sandbox, _node) =
        in_front_of(&agent.url, &format!("gateway.webhooks = ['{}/hooks']", hook.url));
    for path in ["/hooksmith", "/hooks/../admin", "/hooks/%2e%2e%2fadmin"] {
        let webhook = format!("{}{path}", hook.url);
        subscribe(&sandbox, &webhook);
        assert_eq!(agent.seen().pop().unwrap().body["params"]["url"], webhook);
    }
    assert!(sandbox.run("channel list").ok().contains("push notifications bypass the gateway"));
    assert_eq!(sandbox.events("nerve/push-bypass").len(), 1);
}
