//! Tokens, TLS and the API's own description.

use super::*;

const TOKENS: &str =
    "[tokens]\nwall.role = 'read'\ncollector.role = 'ingest'\nnight.role = 'operate'";

fn description(sandbox: &Sandbox) -> Value {
    send(sandbox.request(Method::GET, "/v1/openapi.json")).body
}

fn operations(description: &Value) -> impl Iterator<Item = (Method, &String, &Value)> {
    description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, own)| (method.to_uppercase().parse().unwrap(), path, own))
    })
}

#[test]
fn only_health_answers_without_a_token_and_each_token_has_only_its_role() {
    let sandbox = Sandbox::with_config(TOKENS);
    let _node = sandbox.serve();
    let tokens = [("wall", "read"), ("collector", "ingest"), ("night", "operate")]
        .map(|(name, role)| (role, sandbox.run(&format!("token {name}")).ok()));
    let (description, caller) = (description(&sandbox), sandbox.run("agent token planner").ok());
    let mut open = Vec::new();
    for (method, path, operation) in operations(&description) {
        let status = |token: &str| {
            let request = client().request(method.clone(), sandbox.api() + path).bearer_auth(token);
            RUNTIME.block_on(async { request.send().await }).unwrap().status().as_u16()
        };
        let Some(needed) = operation["security"][0]["token"][0].as_str() else {
            open.push((path.as_str(), status("")));
            continue;
        };
        assert_eq!([status(""), status(&caller)], [401; 2], "{path}");
        for (role, token) in &tokens {
            assert_eq!(
                ![401, 403].contains(&status(token)),
                [needed, "operate"].contains(role),
                "{role} {path}"
            );
        }
    }
    assert_eq!(open, [("/healthz", 200), ("/readyz", 200)]);
    for path in ["/", "/v1/openapi.json", "/v1/commands", "/v1/service/orders"] {
        assert_eq!(send(client().get(sandbox.api() + path)).status, 401, "{path}");
    }
}

#[test]
fn the_audit_history_names_the_token_and_a_new_revision_ends_the_old_one() {
    let sandbox = Sandbox::with_config(TOKENS);
    let node = sandbox.serve();
    let [wall, night] = ["wall", "night"].map(|name| sandbox.run(&format!("token {name}")).ok());
    sandbox.run_in(&[("NERVE_TOKEN", &wall)], "agent isolate planner").fails_with("may only read");
    sandbox.run_in(&[("NERVE_TOKEN", &night)], "agent isolate planner").ok();
    sandbox.run("agent restore planner").ok();
    let names =
        Vec::from_iter(sandbox.events("nerve/operator-action").iter().map(|own| own["by"].clone()));
    assert_eq!(names, ["night", "tester"]);

    reload(&sandbox, &node, |config| {
        config.replace("night.role", "night.revision = 1\nnight.role")
    });
    sandbox.run_in(&[("NERVE_TOKEN", &night)], "status").fails_with("does not know this token");
    sandbox.run_in(&[("NERVE_TOKEN", &sandbox.run("token night").ok())], "status").ok();
    sandbox.run("token day").fails_with("no token named `day`");
}

#[test]
fn what_the_api_answers_fits_its_description() {
    let (sandbox, _agent, price) = shop("");
    let _node = sandbox.serve();
    call_until(&sandbox, "healthy");
    price.store(140, Ordering::SeqCst);
    call_until(&sandbox, "severed");
    sandbox.run("probe pricing --battery basics").ok();
    let (description, mut checked) = (description(&sandbox), 0);
    for (method, path, operation) in
        operations(&description).filter(|own| !own.1.contains("events/"))
    {
        let body = match path.as_str() {
            "/v1/commands" => {
                json!({"action": "restore-agent", "names": ["pricing"], "rebaseline": false})
            }
            _ => json!({"agent_id": "pricing"}),
        };
        let got = send(sandbox.request(method, path).json(&body));
        let response = &operation["responses"][if got.status == 200 { "200" } else { "default" }];
        let Some(schema) = response["content"]["application/json"].get("schema") else { continue };
        let whole = json!({"allOf": [schema], "components": description["components"]});
        jsonschema::validate(&whole, &got.body).unwrap_or_else(|error| panic!("{path}: {error}"));
        checked += usize::from(got.status == 200);
    }
    assert!(checked >= 8, "{checked}");
}

#[test]
fn with_tls_the_api_takes_a_new_certificate_on_reload_and_local_commands_still_work() {
    let sandbox = Sandbox::with_config("node.tls_cert = 'cert.pem'\nnode.tls_key = 'key.pem'");
    let certify = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        sandbox.write("cert.pem", &made.cert.pem());
        sandbox.write("key.pem", &made.signing_key.serialize_pem());
    };
    certify();
    let node = sandbox.serve();
    let log = sandbox.read("node.log");
    let url = log.split_whitespace().find(|word| word.starts_with("https://")).unwrap();
    let remote =
        || sandbox.run_in(&[("SSL_CERT_FILE", "cert.pem")], &format!("status --node {url}"));
    assert_eq!([remote().code, sandbox.run("status").code], [0; 2]);
    certify();
    remote().fails_with("no node answers");
    reload(&sandbox, &node, |config| config);
    remote().ok();
}

#[test]
fn behind_a_proxy_that_ends_tls_any_host_name_is_served() {
    let sandbox = Sandbox::with_config("node.tls_in_front = true");
    let _node = sandbox.serve();
    assert_eq!(
        send(sandbox.request(Method::GET, "/v1/status").header("host", "nerve.test")).status,
        200
    );
}
