//! Secrets reach the agent, and no output.

use super::*;

#[test]
fn an_older_agent_that_must_be_polled_is_probed_through_the_gateway_without_leaking_the_token() {
    let (_agent, url) = start_peer("a2a03-agent --style slow --delay 0.1");
    let sandbox = Sandbox::with_config(&format!("[agents.old]\nurl = '{url}'"));
    let _node = sandbox.serve();
    let probe = format!(
        "probe {} --battery basics --region arithmetic --concurrency 9 --out signed --json",
        sandbox.url("old")
    );
    assert_eq!(coverage(&sandbox.run(&probe).json()), [("arithmetic", true)]);
    assert!(!sandbox.holds(&sandbox.run("agent token planner").ok()));
}

#[test]
fn bad_credentials_log_nothing_before_a_run_and_end_a_signed_one_during_it() {
    let (sandbox, key) = (with_echo_battery(Sandbox::new()), "sk-0123456789");
    let rejection = move || {
        (
            StatusCode::UNAUTHORIZED,
            axum::Json(json!({"error": {"message": format!("bad key {key}")}})),
        )
    };
    let probe = |url: &str| {
        let line = format!("probe {url}/v1 --battery echo.toml --census --concurrency 1 --header");
        sandbox
            .run_with(&line, &[&format!("Authorization: Bearer {key}")])
            .fails_with("401 Unauthorized: bad key [redacted]")
    };
    probe(&Mock::start(move |_| rejection().into_response()).url);
    assert_eq!(verified_log(&sandbox), []);

    let chat = Mock::chat(
        move |prompt| if prompt < "task 3" { Ok(prompt.into()) } else { refusal(rejection()) },
    );
    assert!(probe(&chat.url).stdout.contains("unavailable"));
    assert_eq!(chat.seen().last().unwrap().body["messages"][0]["content"], "task 3");
    assert_eq!(types(&verified_log(&sandbox)), ["announcement", "result", "surface"]);
    assert!(!sandbox.holds(key));
}

#[test]
fn secrets_from_the_environment_reach_the_card_and_the_tasks_and_nothing_that_is_kept() {
    use nerve::protocol::{a2a::Version, card, jsonrpc};
    let (token, key) = ("tok/\"en-123456", "key-654321");
    let agent = Mock::start(move |seen| {
        let has = |name, value: &str| seen.headers.get(name).is_some_and(|own| own == value);
        if !has("authorization", &format!("Bearer {token}")) || !has("x-api-key", key) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let leak = Version::V1.answer("m", &format!("you sent {token} and {key}"));
        let is_card = seen.uri.ends_with(card::WELL_KNOWN);
        Json(if is_card {
            card::build(Version::V1, "a", "b", "http://a/")
        } else {
            jsonrpc::success(&seen.body["id"], leak)
        })
        .into_response()
    });
    let sandbox = with_echo_battery(Sandbox::with_config(&format!(
        "[agents.a]\nurl = '{}'\nbattery = 'echo.toml'\nauth = {{ bearer_env = 'TOKEN', headers_env = {{ X-Api-Key = 'KEY' }} }}",
        agent.url
    )));
    sandbox.run("probe a").fails_with("the variable TOKEN is not set");
    let ran = sandbox
        .run_in(&[("TOKEN", token), ("KEY", key)], "probe a --out signed --junit report.xml");
    let output = [ran.stderr.clone(), ran.ok(), sandbox.run("runs show a --json").ok()].concat();
    assert!(output.contains("you sent [redacted] and [redacted]"), "{output}");
    for secret in ["en-123456", key] {
        assert!(!output.contains(secret) && !sandbox.holds(secret), "{secret}");
    }
}

#[test]
fn client_credentials_open_an_official_server_and_one_token_serves_a_run() {
    let issuer = Mock::start(|seen| {
        // The client `nerve`, with the secret `s3cret-value`.
        let is_known = seen
            .headers
            .get("authorization")
            .is_some_and(|own| own == "Basic bmVydmU6czNjcmV0LXZhbHVl");
        if is_known {
            return Json(json!({"access_token": "granted", "expires_in": 3600})).into_response();
        }
        (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"}))).into_response()
    });
    let (_server, url) = start_peer(&format!("mcp-oauth-server {}", issuer.url));
    let sandbox = Sandbox::with_config(&format!(
        "[agents.a]\nurl = '{url}'\ntool = 'ask'\n[agents.a.auth.oauth]\n\
         token_url = '{}/token'\nclient_id = 'nerve'\nclient_secret_env = 'SECRET'\nscope = 'probe'",
        issuer.url
    ));
    let probe = |secret| {
        sandbox.run_in(&[("SECRET", secret)], "probe a --battery basics --region arithmetic --json")
    };
    assert_eq!(coverage(&probe("s3cret-value").json()), [("arithmetic", true)]);
    let forms = Vec::from_iter(issuer.seen().into_iter().map(|seen| seen.bytes));
    assert_eq!(forms, ["grant_type=client_credentials&scope=probe"]);
    probe("outdated").fails_with("gave no token: it answered 401 Unauthorized: invalid_client");
    assert!(!sandbox.holds("s3cret-value"));
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_named() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let sandbox = with_echo_battery(Sandbox::with_config(&format!(
        "gateway.tls_cert = 'cert.pem'\ngateway.tls_key = 'key.pem'\n[agents.a]\nurl = '{}'",
        Mock::agent(str::to_owned).url
    )));
    sandbox.write("cert.pem", &made.cert.pem());
    sandbox.write("key.pem", &made.signing_key.serialize_pem());
    let _node = sandbox.serve();
    let line = format!(
        "probe {} --battery echo.toml --require all",
        sandbox.url("a").replace("http:", "https:")
    );
    assert!(sandbox.run(&line).fails_with("certificate").stderr.contains("--ca-file"));
    sandbox.run(&format!("{line} --ca-file cert.pem")).ok();
}
