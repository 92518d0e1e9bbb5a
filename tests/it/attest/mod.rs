//! Publishing, verifying as a stranger, keys, imports and the prober service.

mod crashes;
mod imports;
mod keys;
mod rejections;
mod service;
mod site;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use axum::response::IntoResponse;
use http::StatusCode;
use serde_json::{Value, json};

use crate::mock::{Mock, client, send};
use crate::probe::with_echo_battery;
use crate::sandbox::{Process, Ran, Sandbox, eventually, files, run_peer};

const PROBER: &str = "prober.example";

/// A prober whose agents `pricing` and `search` are both one echoing mock.
struct Prober {
    sandbox: Sandbox,
    agent: Mock,
}

impl std::ops::Deref for Prober {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Prober {
    fn new(settings: &str) -> Self {
        let agent = Mock::agent(str::to_owned);
        Self { sandbox: prober_of(&agent, PROBER, settings), agent }
    }

    /// It has probed `pricing` once, and published in `site`.
    fn published() -> Self {
        let prober = Self::new("");
        prober.run("probe pricing").ok();
        prober.run("publish site").ok();
        prober
    }
}

fn prober_of(agent: &Mock, id: &str, settings: &str) -> Sandbox {
    let agents = ["pricing", "search"]
        .map(|name| format!("[agents.{name}]\nurl = '{}'\nbattery = 'echo.toml'\n", agent.url));
    let config = format!("prober.id = '{id}'\nprober.daily_calls = 0\n{settings}\n");
    with_echo_battery(Sandbox::with_config(&(config + &agents.concat())))
}

/// Someone who has this prober's public keys and nothing else.
struct Reader(Sandbox);

impl Reader {
    fn of(prober: &Sandbox) -> Self {
        let reader = Sandbox::new();
        reader.write("keys.json", &prober.run("key export").ok());
        Self(reader)
    }

    fn verify(&self, source: impl AsRef<Path>, options: &str) -> Ran {
        let source = source.as_ref().to_str().unwrap();
        self.0.run_with(&format!("verify --keys keys.json {options}"), &[source])
    }

    /// The reason.
    #[track_caller]
    fn rejects(&self, source: impl AsRef<Path>, options: &str) -> String {
        let ran = self.verify(source, &format!("--json {options}"));
        assert_eq!(ran.code, 1, "{ran:?}");
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["reason"].as_str().unwrap().into()
    }
}

/// Trusts the keys of `other`, with the thumbprint from its owner.
fn trust(reader: &Sandbox, other: &Sandbox) {
    reader.write("offered.json", &other.run("key export").ok());
    let own = other.run("key show --json").json();
    reader
        .run_with("key trust offered.json --thumbprint", &[own["thumbprint"].as_str().unwrap()])
        .ok();
}

fn copy(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    for file in files(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        std::fs::copy(file, target).unwrap();
    }
}

/// A web server that knows nothing of nerve.
fn host(folder: PathBuf) -> Mock {
    Mock::start(move |seen| match std::fs::read(folder.join(&seen.uri[1..])) {
        Ok(bytes) => bytes.into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    })
}

fn contents(folder: &Path) -> Vec<(PathBuf, String)> {
    let read = |file: PathBuf| {
        (file.strip_prefix(folder).unwrap().into(), std::fs::read_to_string(&file).unwrap())
    };
    files(folder).into_iter().map(read).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    change(&mut document);
    std::fs::write(path, document.to_string()).unwrap();
}

/// The address that `serve` says this listener is on.
fn listener(sandbox: &Sandbox, name: &str) -> String {
    let log = sandbox.read("node.log");
    log.lines().find_map(|line| line.split_once(&format!("{name} on "))).unwrap().1.into()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in: {text}");
}
