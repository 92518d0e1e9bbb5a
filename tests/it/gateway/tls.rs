//! TLS on either side, and in front.

use super::*;
use crate::sandbox::run_peer;

/// The outer gateway's agent is the inner one's TLS listener, so both ends are real.
#[test]
fn a_tls_listener_and_an_https_upstream_carry_an_official_client() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let agent = echo();
    let inner = Sandbox::with_config(&format!(
        "gateway.tls_cert = 'cert.pem'\ngateway.tls_key = 'key.pem'\n[agents.pricing]\nurl = '{}'",
        agent.url
    ));
    inner.write("cert.pem", &made.cert.pem());
    inner.write("key.pem", "not a key");
    inner.run("serve").fails_with("key.pem: cannot read a private key");
    inner.write("key.pem", &made.signing_key.serialize_pem());
    let _inner = inner.serve();

    let outer = Sandbox::with_config(&format!(
        "[agents.pricing]\nurl = '{}'",
        inner.url("pricing").replace("http:", "https:")
    ));
    let distrustful = outer.serve();
    assert_eq!(send(message(&outer.url("pricing"), "hello")).outcome(), "UPSTREAM_UNREACHABLE");
    drop(distrustful);
    let mut trusting = outer.command("serve");
    trusting.env("SSL_CERT_FILE", inner.path("cert.pem"));
    let _outer = outer.serve_by(trusting);
    assert_eq!(run_peer("a2a1-client", &[&outer.url("pricing"), "hello"]).ok(), "hello");
    assert_eq!(inner.channel("planner:pricing")["exchanges"], 1);
}

#[test]
fn behind_a_proxy_cards_show_the_public_url_once() {
    let agent = echo();
    let (sandbox, _node) =
        in_front_of(&agent.url, "gateway.public_url = 'https://agents.test/nerve'");
    let token = sandbox.run("agent token planner").ok();
    for kept in ["", "/nerve"] {
        let request =
            client().get(format!("{}{kept}/agents/pricing{}", sandbox.gateway(), card::WELL_KNOWN));
        let card = send(request.header("host", "agents.test").header("Nerve-Caller", &token)).body;
        assert_eq!(
            card["supportedInterfaces"][0]["url"],
            "https://agents.test/nerve/agents/pricing/"
        );
    }
}
