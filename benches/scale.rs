//! A large network through the real binary: every agent has one operation, five callees and full
//! baselines. docs/performance.md has the figures.
//!
//! `cargo bench --bench scale [-- [prose] [cluster] AGENTS...]`. Texts are from a template, or with
//! `prose` are free. A cluster needs `nats-server` on the path.

mod common;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use common::{NERVE, Running, command, nerve, prose, serve, serve_by, usage};
use futures_util::{StreamExt, stream};

const CALLEES: usize = 5;
/// Agents call others of their own group, and one group learns at a time.
const GROUP: usize = 50;
/// Enough for the baselines of each agent's replies and of its calls on each channel.
const ROUNDS: usize = 44;
const CYCLE: Duration = Duration::from_secs(5);

struct Node {
    process: Running,
    api: String,
    token: String,
    http: reqwest::Client,
    /// Requests and replies to draw from.
    texts: [Vec<String>; 2],
}

fn is_asked(word: &str) -> bool {
    std::env::args().any(|own| own == word)
}

fn text(bytes: usize) -> String {
    const ITEMS: [&str; 8] = ["lamp", "desk", "chair", "shelf", "rug", "clock", "vase", "stool"];
    let item = fastrand::usize(..ITEMS.len());
    let (name, count, cents) =
        (ITEMS[item], fastrand::u8(1..6), 2000 * (item + 1) + fastrand::usize(..300));
    match bytes {
        _ if is_asked("prose") => prose(bytes),
        ..100 => format!(
            "Please quote a price for {count} of the {name}, delivered to our usual address."
        ),
        _ => format!(
            "Thank you for asking. The {name} costs ${}.{:02} each, and we have {} in stock. Delivery takes {count} working days.",
            cents / 100,
            cents % 100,
            fastrand::u8(20..90)
        ),
    }
}

impl Node {
    fn start(folder: &Path, cycle: &str) -> Self {
        // Trust then rises in two cycles, with an event for each agent, and stays at 1 after that.
        Self::of(
            folder,
            serve(folder, &format!("observe.cycle = '{cycle}'\ntrust.trust_score = 0.98")),
        )
    }

    fn of(folder: &Path, (process, [api, _]): (Running, [String; 2])) -> Self {
        let token =
            std::fs::read_to_string(folder.join(".nerve/token")).expect("a token").trim().into();
        let http = nerve::support::http::client(&api.parse().expect("a URL")).expect("a client");
        let texts = [80, 300].map(|bytes| (0..997).map(|_| text(bytes)).collect());
        Self { process, api, token, http, texts }
    }

    /// Each channel of each group carries this many exchanges.
    async fn carry(&self, agents: usize, rounds: usize) {
        let batch = |first: usize| {
            let at = nerve::support::clock::now();
            let line = |number: usize| {
                let (own, hop) = (number % GROUP, 1 + number / GROUP % CALLEES);
                let [input, output] =
                    self.texts.each_ref().map(|all| &all[fastrand::usize(..all.len())]);
                let (source, target, latency) =
                    (first + own, first + (own + hop) % GROUP, fastrand::u8(150..));
                format!(
                    r#"{{"at":"{at}","source":"agent-{source}","target":"agent-{target}","operation":"quote","latency_ms":{latency},"input":"{input}","output":"{output}"}}"#
                ) + "\n"
            };
            let body = String::from_iter((0..GROUP * CALLEES * rounds).map(line));
            self.report(body.into())
        };
        stream::iter((0..agents).step_by(GROUP).map(batch)).buffered(2).count().await;
    }

    async fn report(&self, lines: bytes::Bytes) {
        let url = format!("{}/v1/observations", self.api);
        loop {
            let request = self.http.post(&url).bearer_auth(&self.token).body(lines.clone());
            let answer = request.send().await.expect("an answer");
            match answer.status().as_u16() {
                200 => return,
                429 | 503 => tokio::time::sleep(Duration::from_millis(200)).await,
                status => panic!("{status}: {:?}", answer.text().await),
            }
        }
    }

    async fn metric(&self, name: &str) -> f64 {
        let answer =
            self.http.get(format!("{}/metrics", self.api)).bearer_auth(&self.token).send().await;
        let text = answer.expect("an answer").text().await.expect("text");
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
            .expect("the metric")
    }

    fn stop(mut self) {
        let kill = std::process::Command::new("kill").arg(self.process.0.id().to_string()).status();
        assert!(kill.is_ok() && self.process.0.wait().expect("it ends").success());
    }
}

async fn measure(agents: usize) {
    let scratch = tempfile::tempdir().expect("a folder");
    let (node, started) = (Node::start(scratch.path(), "60s"), Instant::now());
    node.carry(agents, ROUNDS).await;
    let (exchanges, (time, resident)) = (agents * CALLEES * ROUNDS, usage(node.process.0.id()));
    println!("{agents} agents, {} channels", agents * CALLEES);
    println!(
        "  learning: {:.1?}, {:.1?} of processor time an exchange, {} MB",
        started.elapsed(),
        time / exchanges as u32,
        resident / 1024
    );
    node.stop();
    let stored = scratch.path().join(".nerve/nerve.db").metadata().expect("a store").len();

    // The cycle grows with the network, so that every channel has traffic in each.
    let (cycle, started) = (CYCLE * agents.div_ceil(10_000) as u32, Instant::now());
    let node = Node::start(scratch.path(), &format!("{}s", cycle.as_secs()));
    let calm = node.metric(r#"nerve_agents{state="healthy"}"#).await;
    println!(
        "  restart: {:.2?} until it shows {calm} healthy agents; the store has {} MB",
        started.elapsed(),
        stored >> 20
    );
    let mut last = 0.0;
    for _ in 0..5 {
        node.carry(agents, 1).await;
        let before = last;
        while last == before {
            tokio::time::sleep(cycle / 10).await;
            last = node.metric(r#"nerve_cycle_seconds{stage="decide"}"#).await;
        }
        let (saving, resident) = (
            node.metric(r#"nerve_cycle_seconds{stage="save"}"#).await,
            usage(node.process.0.id()).1,
        );
        println!(
            "  a cycle: {:.0} ms to decide, {:.0} ms to save, {} MB",
            last * 1e3,
            saving * 1e3,
            resident / 1024
        );
    }
    for line in ["status", "status --json", "agent show agent-7", "check"] {
        let started = Instant::now();
        nerve(scratch.path(), line).0.wait().expect("it ends");
        println!("  nerve {line}: {:.0?}", started.elapsed());
    }
}

/// What each role costs while every channel carries one exchange a cycle.
async fn measure_cluster(agents: usize) {
    const MEMBERS: [&str; 5] = ["controller", "observer", "observer", "homeostasis", "gateway"];
    let (scratch, cycle) = (tempfile::tempdir().expect("a folder"), CYCLE * 4);
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|own| own.local_addr())
        .expect("a port")
        .port();
    let line = format!("-js -sd nats -a 127.0.0.1 -p {port}");
    let nats = Running(command("nats-server", scratch.path(), &line).spawn().expect("nats-server"));
    let config = format!(
        "trust.trust_score = 1\nobserve.cycle = '{}s'\ncluster.nats = 'nats://127.0.0.1:{port}'",
        cycle.as_secs()
    );
    let first = scratch.path().join("0");
    let start = |(number, role): (usize, &str)| {
        let folder = scratch.path().join(number.to_string());
        std::fs::create_dir(&folder).expect("a folder");
        let mut serve = command(NERVE, &folder, &format!("serve --role {role} --id p{number}"));
        if number > 0 {
            let mut invite =
                command(NERVE, &first, &format!("cluster invite p{number} --role {role}"));
            let credential = invite.stdout(Stdio::piped()).output().expect("a credential").stdout;
            serve.env("NERVE_JOIN", String::from_utf8_lossy(&credential).trim());
        }
        Node::of(&folder, serve_by(serve, &config))
    };
    let nodes = Vec::from_iter(MEMBERS.into_iter().enumerate().map(start));
    let processes =
        || nodes.iter().map(|own| &own.process).chain([&nats]).map(|own| usage(own.0.id()));
    let stream_bytes = || {
        let output = command("du", scratch.path(), "-sb nats/jetstream/$G/streams/NERVE_TRAFFIC")
            .stdout(Stdio::piped())
            .output();
        let text = String::from_utf8(output.expect("du").stdout).expect("text");
        text.split('\t').next().and_then(|size| size.parse::<usize>().ok()).expect("a size")
    };
    tokio::time::sleep(CYCLE).await;
    nodes[0].carry(agents, ROUNDS).await;
    tokio::time::sleep(cycle * 4).await;
    println!(
        "{agents} agents: {} bytes of traffic an exchange",
        stream_bytes() / (agents * CALLEES * ROUNDS)
    );
    let (before, started) = (Vec::from_iter(processes()), tokio::time::Instant::now());
    for count in 1..=3 {
        nodes[0].carry(agents, 1).await;
        tokio::time::sleep_until(started + cycle * count).await;
    }
    for ((role, before), (time, resident)) in
        MEMBERS.into_iter().chain(["nats-server"]).zip(before).zip(processes())
    {
        println!(
            "  {role}: {:.2?} of processor time a cycle, {} MB",
            (time - before.0) / 3,
            resident / 1024
        );
    }
    println!("  {} healthy agents", nodes[0].metric(r#"nerve_agents{state="healthy"}"#).await);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let sizes = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    for agents in if sizes.is_empty() { vec![1000, 10_000] } else { sizes } {
        match is_asked("cluster") {
            true => measure_cluster(agents).await,
            false => measure(agents).await,
        }
    }
}
