//! Alerts on their way out.

use super::*;

/// Answers 503 until the switch is set. Gives what it has taken.
fn receiver() -> (Mock, Arc<AtomicBool>, impl Fn() -> Vec<Value>) {
    let (is_up, taken) =
        (Arc::new(AtomicBool::new(false)), Arc::new(std::sync::Mutex::new(Vec::new())));
    let (switch, log) = (is_up.clone(), taken.clone());
    let mock = Mock::start(move |seen| match switch.load(Ordering::SeqCst) {
        true => {
            log.lock().unwrap().push(seen.body.clone());
            StatusCode::OK.into_response()
        }
        false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    });
    (mock, is_up, move || taken.lock().unwrap().clone())
}

#[test]
fn alerts_wait_out_a_dead_webhook_and_a_crash_and_then_arrive_in_order() {
    let (hook, is_up, taken) = receiver();
    let (sandbox, _agent, price) = shop(&format!(
        "notify.oncall = {{ url = '{}', format = 'alertmanager', bearer_env = 'USER' }}",
        hook.url
    ));
    let node = sandbox.serve();
    call_until(&sandbox, "healthy");
    price.store(140, Ordering::SeqCst);
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
    eventually("the warning", || {
        sandbox.run("status").stderr.contains("waiting to be sent: oncall answers 503")
    });
    assert!(metrics(&sandbox).contains(r#"nerve_trouble{kind="undelivered"} 1"#));
    sandbox.run("agent restore pricing --rebaseline").ok();
    drop(node);

    let _node = sandbox.serve();
    is_up.store(true, Ordering::SeqCst);
    eventually("the outbox to empty", || {
        metrics(&sandbox).contains(r#"nerve_pages_waiting{receiver="oncall"} 0"#)
    });
    eventually("the warning to go", || sandbox.status()["undelivered"].is_null());
    let pages = taken();
    let story = |name: &str| {
        let own = pages.iter().filter(|page| page["groupLabels"]["alertname"] == name);
        Vec::from_iter(own.map(|page| {
            format!("{} {}", page["status"], page["alerts"][0]["labels"]["severity"])
                .replace('"', "")
        }))
    };
    assert_eq!(story("nerve_numbers"), ["firing warning", "firing critical", "resolved critical"]);
    assert_eq!(story("nerve_pruned"), ["firing critical", "resolved critical"]);
    assert_eq!(
        (&pages[0]["version"], &pages[0]["commonLabels"]["agent"]),
        (&json!("4"), &json!("pricing"))
    );
    assert_eq!(hook.seen()[0].headers["authorization"], "Bearer tester");
    assert!(!format!("{pages:?}").contains(MARKER));
}

#[test]
fn slack_gets_names_as_plain_text_and_its_secret_url_is_never_shown() {
    let (hook, is_up, taken) = receiver();
    let sandbox = Sandbox::with_config("notify.chat = { url_env = 'HOOK', format = 'slack' }");
    sandbox.run("serve").fails_with("[notify.chat]: the variable HOOK is not set");
    let mut serve = sandbox.command("serve");
    serve.env("HOOK", format!("{}/services/hush", hook.url));
    let _node = sandbox.serve_by(serve);
    let flood = json!({"at": "2027-01-04T10:00:00Z", "source": "<!channel>", "target": "b", "context_ratio": 50});
    send(sandbox.request(Method::POST, "/v1/observations").json(&flood));
    eventually("the warning", || !sandbox.status()["undelivered"].is_null());
    assert!(!sandbox.status().to_string().contains("hush"));
    is_up.store(true, Ordering::SeqCst);
    eventually("the message", || !taken().is_empty());
    assert!(
        taken()[0]["text"]
            .as_str()
            .unwrap()
            .starts_with("[WARNING] default, alert 1: &lt;!channel&gt;: it sent b")
    );
    assert!(!sandbox.holds("hush"));
}
