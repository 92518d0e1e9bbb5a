//! The roles as separate processes, on a real nats-server.

mod canaries;
mod encryption;
mod faults;
mod forgery;
mod joining;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use http::Method;
use serde_json::{Value, json};

use crate::mock::{Mock, RUNTIME, client, message, send};
use crate::sandbox::{Process, Sandbox, debian, eventually};

const WHOLE: [&str; 8] = ["c1", "c2", "g1", "g2", "o1", "o2", "o3", "h1"];
const AGENTS: [&str; 3] = ["pricing", "search", "stock"];

struct Nats {
    folder: Sandbox,
    port: String,
    server: Option<Process>,
}

impl Nats {
    fn new(config: &str) -> Self {
        let mut nats = Self { folder: Sandbox::new(), port: "-1".into(), server: None };
        nats.folder.write("nats.conf", config);
        nats.start();
        nats
    }

    fn start(&mut self) {
        let mut command = Command::new(debian("nats-server", "*bin/nats-server"));
        command.args([
            "-js",
            "-c",
            "nats.conf",
            "-sd",
            "data",
            "-a",
            "127.0.0.1",
            "-p",
            &self.port,
        ]);
        command.current_dir(self.folder.path(""));
        self.server = Some(self.folder.serve_until(command, "Server is ready"));
        let log = self.folder.read("node.log");
        self.port = log
            .split("client connections on 127.0.0.1:")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .into();
    }

    fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

/// Three agents whose prices the test sets, and the config that names them.
struct Shops {
    agents: [(Mock, Arc<AtomicU32>); 3],
    config: String,
}

impl Shops {
    fn new() -> Self {
        let agents = AGENTS.map(|_| {
            let price = Arc::new(AtomicU32::new(100));
            let now = price.clone();
            (
                Mock::agent(move |_| format!("zebracrossing costs {}", now.load(Ordering::SeqCst))),
                price,
            )
        });
        let table = |(name, (mock, _)): (&&str, &(Mock, _))| {
            format!("agents.{name}.url = '{}'\n", mock.url)
        };
        let tables = String::from_iter(AGENTS.iter().zip(&agents).map(table));
        Self {
            config: format!(
                "observe = {{ cycle = '500ms', baseline_exchanges = 40, behavior = 'stationary' }}\n{tables}"
            ),
            agents,
        }
    }

    fn set_price(&self, price: u32) {
        self.agents[0].1.store(price, Ordering::SeqCst);
    }
}

/// The first letter of a process's name gives its role.
struct Cluster {
    members: BTreeMap<&'static str, (Sandbox, Option<Process>)>,
    nats: Nats,
    shops: Shops,
    token: String,
    /// Two clusters at once would starve each other of processor time.
    _turn: MutexGuard<'static, ()>,
}

fn role(id: &str) -> &'static str {
    ["controller", "gateway", "observer", "homeostasis"]
        .into_iter()
        .find(|role| role[..1] == id[..1])
        .unwrap()
}

impl Cluster {
    /// With the folder of the first controller, and no process yet.
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cluster = Self {
            members: BTreeMap::new(),
            nats: Nats::new(""),
            shops: Shops::new(),
            token: String::new(),
            _turn,
        };
        cluster.members.insert("c1", (cluster.folder("c1"), None));
        cluster.token = cluster.of("c1").run("agent token planner").ok();
        cluster
    }

    fn whole() -> Self {
        let mut cluster = Self::new();
        WHOLE.into_iter().for_each(|id| cluster.start(id));
        cluster.wait_for_cover("c1", 3);
        cluster.wait_for_gateways();
        cluster
    }

    fn folder(&self, id: &str) -> Sandbox {
        let cluster = format!("cluster.nats = '{}'\ncluster.host = 'host-{id}'", self.nats.url());
        Sandbox::with_config(&format!("{cluster}\n{}", self.shops.config))
    }

    fn of(&self, id: &str) -> &Sandbox {
        &self.members[id].0
    }

    fn invite(&self, id: &str) -> String {
        self.of("c1").run(&format!("cluster invite {id} --role {}", role(id))).ok()
    }

    fn start(&mut self, id: &'static str) {
        if !self.members.contains_key(id) {
            self.members.insert(id, (self.folder(id), None));
        }
        let mut command = self.of(id).command(&format!("serve --role {} --id {id}", role(id)));
        command.envs((id != "c1").then(|| ("NERVE_JOIN", self.invite(id))));
        let process = self
            .of(id)
            .serve_until(command, if role(id) == "gateway" { "gateway on" } else { " on http" });
        self.members.get_mut(id).unwrap().1 = Some(process);
    }

    fn kill(&mut self, id: &str) {
        self.members.get_mut(id).unwrap().1 = None;
    }

    fn running(&self, wanted: &str) -> impl Iterator<Item = &'static str> {
        self.members
            .iter()
            .filter(move |(id, own)| role(id) == wanted && own.1.is_some())
            .map(|(id, _)| *id)
    }

    fn wait_for_gateways(&self) {
        let is_ready = |id| send(client().get(self.of(id).api() + "/readyz")).status == 200;
        eventually("the gateways' policy", || self.running("gateway").all(is_ready));
    }

    /// Until a live controller leads, this many observers have seats, and each agent has two of them.
    fn wait_for_cover(&self, controller: &str, count: usize) {
        let is_running = |role, id: &Value| self.running(role).any(|own| *id == own);
        eventually("whole cover", || {
            let status = self.of(controller).status();
            let list = |name: &str| status[name].as_array().unwrap().iter();
            list("processes")
                .any(|own| own["is_leading"] == true && is_running("controller", &own["id"]))
                && list("observers").len() == count
                && list("agents").all(|agent| {
                    let own = agent["envelope"]["evaluating_observers"].as_array().unwrap();
                    own[0] != own[1] && own.iter().all(|id| is_running("observer", id))
                })
        });
    }

    fn call(&self, gateway: &str, agent: &str) -> String {
        call(&format!("{}/as/{}/agents/{agent}", self.of(gateway).gateway(), self.token))
    }

    /// Calls every agent through every gateway until `pricing` is in this state.
    fn drive(&self, controller: &str, state: &str) {
        eventually(state, || {
            for gateway in self.running("gateway") {
                AGENTS.iter().for_each(|agent| drop(self.call(gateway, agent)));
            }
            self.of(controller).status()["agents"][1]["state"] == state
        });
    }

    fn wait_for(&self, agent: &str, outcome: &str) {
        eventually(outcome, || {
            self.running("gateway").all(|own| self.call(own, agent).contains(outcome))
        });
    }

    fn verdicts(&self, controller: &str) -> [Value; 3] {
        let findings = send(self.of(controller).request(Method::GET, "/v1/check")).body;
        [0, 1, 7].map(|place| findings[place]["verdict"].clone())
    }
}

fn call(url: &str) -> String {
    send(message(url, "price of zebracrossing")).outcome().into()
}

/// The agents that alerts on content name, each with the signal. Latency is left out, since
/// the tests share their machine.
fn accused(sandbox: &Sandbox) -> BTreeSet<String> {
    let alerts = sandbox.events("nerve/observer-alert").into_iter();
    let content =
        alerts.filter(|own| !["latency", "rate"].contains(&own["signal"].as_str().unwrap()));
    content.map(|own| format!("{} {}", own["agents"], own["signal"])).collect()
}

#[test]
fn a_drifting_agent_is_severed_at_both_gateways_and_is_the_one_that_a_single_process_names() {
    let cluster = Cluster::whole();
    eventually("N-1, N-2 and N-8", || cluster.verdicts("c2") == ["holds"; 3]);
    cluster.drive("c1", "healthy");
    cluster.shops.set_price(140);
    let (is_cut, mut cut_at) = (|own| cluster.call(own, "pricing") == "CHANNEL_SEVERED", None);
    eventually("the severance", || {
        AGENTS[1..].iter().for_each(|agent| drop(["g1", "g2"].map(|own| cluster.call(own, agent))));
        cut_at = Some(nerve::support::clock::now());
        ["g1", "g2"].map(is_cut) == [true; 2]
    });
    let decided: nerve::network::Timestamp =
        cluster.of("c1").events("nerve/agent-pruned")[0]["at"].as_str().unwrap().parse().unwrap();
    println!(
        "severed at both gateways {:?} after the decision",
        nerve::support::clock::now().min(cut_at.unwrap()) - decided
    );
    assert!(cluster.call("g2", "search").contains("100"));

    let (single, shops) = (Shops::new(), &cluster.shops);
    let alone = Sandbox::with_config(&single.config);
    let _node = alone.serve();
    let urls = AGENTS.map(|agent| alone.url(agent));
    for (price, state) in [(100, "healthy"), (140, "severed")] {
        single.set_price(price);
        eventually(state, || {
            urls.each_ref().map(|url| call(url)).len() == 3
                && alone.status()["agents"][1]["state"] == state
        });
    }
    assert_eq!(accused(cluster.of("c2")), accused(&alone));
    assert_eq!(accused(&alone), [r#"["pricing"] "numbers""#.to_owned()].into());

    // An order to the standby reaches the observers too.
    cluster.of("c2").run("agent restore pricing --rebaseline").ok();
    cluster.drive("c2", "healthy");
    shops.set_price(200);
    cluster.drive("c1", "severed");
    for (id, (sandbox, _)) in &cluster.members {
        let metrics = send(sandbox.request(Method::GET, "/metrics"));
        assert!(
            String::from_utf8_lossy(&metrics.bytes)
                .contains(&format!("nerve_lag_seconds{{role=\"{}\"}}", role(id)))
        );
        assert_eq!(
            ["/healthz", "/metrics"].map(|path| send(client().get(sandbox.api() + path)).status),
            [200, 401]
        );
        assert!(!sandbox.holds("zebracrossing"), "N-7");
    }
    assert!(
        forgery::stored(&cluster, "NERVE_TRAFFIC")
            .iter()
            .all(|(_, bytes)| !forgery::plain(bytes).contains("zebra"))
    );
}
