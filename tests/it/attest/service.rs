//! The prober as a service for clients.

use super::*;

const SETTINGS: &str = "service.listen = '127.0.0.1:0'
service.clients.acme = { agents = ['pricing'], daily_calls = 330 }
service.clients.rival = { agents = ['pricing'] }";

struct Service {
    prober: Prober,
    url: String,
    _node: Process,
}

impl Service {
    fn start() -> Self {
        let prober = Prober::new(SETTINGS);
        let _node = prober.serve();
        Self { url: format!("http://{}", listener(&prober, "prober service")), prober, _node }
    }

    fn token(&self, name: &str) -> String {
        self.prober.run(&format!("client token {name}")).ok()
    }

    fn post(&self, path: &str, body: Value) -> crate::mock::Got {
        let request = client().post(format!("{}/v1/service/{path}", self.url));
        send(request.bearer_auth(self.token("acme")).json(&body))
    }

    fn register(&self, battery: &str) -> crate::mock::Got {
        self.post("batteries", json!({"battery": "b.toml", "files": {"b.toml": battery}}))
    }
}

#[test]
fn a_client_gets_a_signed_result_of_its_own_battery_within_its_quota() {
    let (service, customer) = (Service::start(), with_echo_battery(Sandbox::new()));
    customer.write("echo.toml", &customer.read("echo.toml").replace("task ", "own "));
    let line = format!("probe pricing --battery echo.toml --out signed --node {}", service.url);
    let order = |token: &str| customer.run_in(&[("NERVE_TOKEN", token)], &line);
    order("guess").fails_with("does not know this token");
    order(&service.token("acme")).ok();
    let said = Reader::of(&service.prober).verify(customer.path("signed"), "--require all").ok();
    assert_says(&said, r#"pricing#acme covers "echo""#);
    service.prober.run("surface show pricing").fails_with("pricing");

    let asked = || service.prober.agent.seen().iter().filter(|seen| !seen.body.is_null()).count();
    let usage = service.prober.run("client list --json").json();
    assert!((26..=asked() as u64 + 4).contains(&usage[0]["calls"].as_u64().unwrap()), "{usage}");
    assert_eq!((&usage[0]["runs"], &usage[1]["calls"]), (&json!(1), &json!(0)));
    eventually("the quota to run out", || order(&service.token("acme")).code != 0);
    order(&service.token("acme")).fails_with("calls left of your 330 a day");
    order(&service.token("rival")).ok();
}

#[test]
fn a_client_chooses_no_address_command_file_or_tool() {
    let (service, bait) = (Service::start(), Mock::agent(str::to_owned));
    for (order, status) in [
        (json!({"agent_id": "search"}), 403),
        (json!({"agent_id": bait.url}), 403),
        (json!({"agent_id": "pricing", "url": bait.url}), 400),
        (json!({"agent_id": "pricing", "command": ["true"]}), 400),
    ] {
        assert_eq!(service.post("orders", order.clone()).status, status, "{order}");
    }
    let (region, task) =
        ("name = 'b'\n[[regions]]\nid = 'r'\n", "[[regions.tasks]]\nprompt = 'a'\nexpected = 'a'");
    service.prober.write("tasks.csv", "prompt,expected\na,a\n");
    let on_the_node = service.prober.path("tasks.csv");
    let with_file = service.register(&format!("{region}tasks_file = '{}'", on_the_node.display()));
    assert_says(with_file.body["cause"].as_str().unwrap(), "no such file was sent");
    let named = service.post("batteries", json!({"battery": on_the_node}));
    assert_eq!(named.status, 400);

    let with_tool = service.register(&format!("{region}tool = 'delete'\n{task}")).body;
    let order =
        service.post("orders", json!({"agent_id": "pricing", "battery": with_tool["digest"]}));
    assert_says(order.body["cause"].as_str().unwrap(), "may not call the tool");
    assert!(bait.seen().is_empty() && service.prober.agent.seen().is_empty());
}

#[test]
fn a_client_sees_only_its_own_orders_and_nothing_of_the_control_api() {
    let service = Service::start();
    let id = service.post("orders", json!({"agent_id": "pricing"})).body["id"].clone();
    let get = |url: &str, name| send(client().get(url).bearer_auth(service.token(name)));
    let order = format!("{}/v1/service/orders/{}", service.url, id.as_str().unwrap());
    eventually("the documents", || get(&order, "acme").body["documents"][1].is_object());
    assert_eq!(get(&order, "rival").status, 404);
    assert_eq!(get(&format!("{}/v1/status", service.url), "acme").status, 404);
    assert_eq!(get(&format!("{}/v1/status", service.prober.api()), "acme").status, 401);
}

#[test]
fn it_is_served_over_tls() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let prober =
        Prober::new(&format!("{SETTINGS}\nservice.tls_cert = 'c.pem'\nservice.tls_key = 'k.pem'"));
    prober.write("c.pem", &made.cert.pem());
    prober.write("k.pem", &made.signing_key.serialize_pem());
    let (_node, token, ca) =
        (prober.serve(), prober.run("client token acme").ok(), prober.path("c.pem"));
    let line = format!(
        "probe pricing --require all --node https://{}",
        listener(&prober, "prober service")
    );
    let environment = [("NERVE_TOKEN", &*token), ("SSL_CERT_FILE", ca.to_str().unwrap())];
    Sandbox::new().run_in(&environment, &line).ok();
}
