//! Times `nerve publish` and `nerve verify` on sites that real probes have filled.
//! docs/performance.md has the figures.
//!
//! `cargo bench --bench verify [-- FOLDER]` keeps the largest site in FOLDER.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

const REGIONS: usize = 20;
const SIZES: [usize; 3] = [1, 50, 500];
const REPEATS: usize = 5;

fn nerve(folder: &Path, line: &str) -> Duration {
    let (mut command, started) = (Command::new(env!("CARGO_BIN_EXE_nerve")), Instant::now());
    command.args(line.split(' ')).args(["--home", "state"]).current_dir(folder);
    let output = command.output().expect("nerve starts");
    assert!(output.status.success(), "{line}: {output:?}");
    started.elapsed()
}

fn median(time: impl FnMut(usize) -> Duration) -> Duration {
    let mut times = Vec::from_iter((0..REPEATS).map(time));
    *times.select_nth_unstable(REPEATS / 2).1
}

async fn echo(Json(request): Json<Value>) -> Json<Value> {
    Json(json!({"choices": [{"message": request["messages"][0]}]}))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let models = async || Json(json!({"data": [{"id": "echo"}]}));
    let router = Router::new().route("/v1/chat/completions", post(echo)).fallback(models);
    tokio::spawn(axum::serve(listener, router).into_future());

    let scratch = tempfile::tempdir()?;
    let named = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let folder = named.map_or(scratch.path().into(), PathBuf::from);
    let region = |id| {
        let template = "prompt = '{{ n }}', expected = '{{ n }}', vars.n = { min = 0, max = 9999 }";
        format!("[[regions]]\nid = 'r{id}'\ntemplates = [{{ class = 'echo', {template} }}]\n")
    };
    let regions = String::from_iter((0..REGIONS).map(region));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("echo.toml"), format!("name = 'echo'\n{regions}"))?;

    println!("results\tpublish\trepublish\tverify all\tverify one agent");
    let mut agents = 0;
    for size in SIZES {
        for agent in std::mem::replace(&mut agents, size)..size {
            nerve(&folder, &format!("probe {url} --battery echo.toml --agent-id a{agent}"));
        }
        let first = median(|repeat| nerve(&folder, &format!("publish site-{size}-{repeat}")));
        let [again, all, one] = ["publish", "verify", "verify --agent a0"]
            .map(|command| median(|_| nerve(&folder, &format!("{command} site-{size}-0"))));
        println!("{}\t{first:.2?}\t{again:.2?}\t{all:.2?}\t{one:.2?}", size * REGIONS);
    }
    Ok(())
}
