//! Invitations, credentials for NATS, and coming from one process.

use super::*;

#[test]
fn a_process_needs_an_invitation_for_its_own_role_and_name() {
    let mut cluster = Cluster::new();
    cluster.start("c1");
    eventually("the streams", || cluster.of("c1").read("node.log").contains("is active"));
    let (stranger, invitation) = (cluster.folder("x"), cluster.invite("o1"));
    let join = |text: &str, line: &str| stranger.run_in(&[("NERVE_JOIN", text)], line);
    join("", "serve").fails_with("each process has one role");
    join("", "serve --role observer").fails_with("needs an invitation");
    join("", "serve --role controller --id c2").fails_with("another cluster");
    join(&invitation[..90], "serve --role observer").fails_with("not a whole invitation");
    join(&invitation, "serve --role gateway").fails_with("is for the observer o1");
    join(&invitation, "serve --role observer --id o2").fails_with("is for the observer o1");
    join(&cluster.invite("c2"), "serve --role controller").fails_with("not the cluster's");
    Sandbox::with_config("").run("serve --role gateway").fails_with("needs a cluster");
}

#[test]
fn nats_is_reached_with_a_password_over_tls_and_a_wrong_one_is_an_error() {
    let (made, sandbox) =
        (rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(), Sandbox::new());
    sandbox.write("cert.pem", &made.cert.pem());
    sandbox.write("key.pem", &made.signing_key.serialize_pem());
    let tls = format!(
        "tls {{ cert_file: {:?}, key_file: {:?} }}",
        sandbox.path("cert.pem"),
        sandbox.path("key.pem")
    );
    let nats = Nats::new(&format!("{tls}\nauthorization {{ user: nerve, password: right }}"));
    let config = format!(
        "node.listen = '127.0.0.1:0'\n[cluster]\nnats = '{}'\nuser = 'nerve'\npassword_env = 'PASSWORD'\n",
        nats.url()
    );
    sandbox.write("nerve.toml", &config);
    sandbox.run_in(&[("PASSWORD", "right")], "serve --role controller").fails_with("certificate");
    sandbox.write("nerve.toml", &(config + "ca_file = 'cert.pem'"));
    sandbox.run_in(&[("PASSWORD", "wrong")], "serve --role controller").fails_with("authorization");
    let mut serve = sandbox.command("serve --role controller");
    serve.env("PASSWORD", "right");
    assert_eq!(sandbox.serve_until(serve, "is active").terminate(), Some(0));
}

#[test]
fn a_network_that_one_process_has_learned_moves_to_a_cluster_whole_and_back() {
    let mut cluster = Cluster::new();
    let first = cluster.of("c1");
    let clustered = first.read("nerve.toml");
    let alone = String::from_iter(
        clustered.lines().filter(|line| !line.starts_with("cluster")).flat_map(|line| [line, "\n"]),
    );
    first.write("nerve.toml", &alone);
    let node = first.serve();
    let url = first.url("pricing");
    eventually("the baseline", || {
        call(&url).contains("100") && first.status()["agents"][1]["state"] == "healthy"
    });
    first.run("agent isolate stock --reason before").ok();
    assert_eq!(node.terminate(), Some(0));

    // Small payloads have every large message go in parts.
    cluster.nats.server = None;
    cluster.nats.folder.write("nats.conf", "max_payload: 2048");
    cluster.nats.start();
    cluster.of("c1").write("nerve.toml", &clustered);
    cluster.shops.set_price(140);
    ["c2", "o1", "o2", "g1", "c1"].into_iter().for_each(|id| cluster.start(id));
    cluster.wait_for_cover("c2", 2);
    cluster.wait_for_gateways();
    assert_eq!(cluster.call("g1", "stock"), "CHANNEL_SEVERED");
    cluster.drive("c2", "severed");
    assert_eq!(cluster.of("c2").events("nerve/operator-action")[0]["reason"], "before");

    cluster.kill("c2");
    cluster.of("c2").write("nerve.toml", &alone);
    let _node = cluster.of("c2").serve();
    assert_eq!(call(&cluster.of("c2").url("pricing")), "CHANNEL_SEVERED");
}
