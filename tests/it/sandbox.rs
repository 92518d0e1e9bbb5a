//! A folder in which `nerve` runs, and the processes that a test starts.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) const NERVE: &str = env!("CARGO_BIN_EXE_nerve");

pub(crate) struct Sandbox(tempfile::TempDir);

/// Killed, without warning, when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Returns the exit code.
    pub(crate) fn terminate(mut self) -> Option<i32> {
        self.signal("TERM");
        self.0.wait().unwrap().code()
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout.trim().into()
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Exit 2, with a cause that holds `words`, and a remedy.
    #[track_caller]
    pub(crate) fn fails_with(self, words: &str) -> Self {
        assert_eq!(self.code, 2, "{self:?}");
        let (cause, _) = self.stderr.split_once("\nhint: ").unwrap_or_else(|| panic!("{self:?}"));
        assert!(cause.contains(words), "{self:?}");
        self
    }
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a config that has the caller `planner`, then `rest`, and leaves the ports to the system.
    pub(crate) fn with_config(rest: &str) -> Self {
        let sandbox = Self::new();
        let ports = "node.listen = '127.0.0.1:0'\ngateway.listen = '127.0.0.1:0'";
        sandbox.write("nerve.toml", &format!("{ports}\n{rest}\n[agents.planner]\n"));
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(NERVE);
        command.args(line.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env("NERVE_HOME", self.path(".nerve"))
            .env_remove("NERVE_TOKEN")
            .env("USER", "tester");
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub(crate) fn run_with(&self, line: &str, more: &[&str]) -> Ran {
        Ran::of(self.command(line).args(more))
    }

    pub(crate) fn run_in(&self, environment: &[(&str, &str)], line: &str) -> Ran {
        Ran::of(self.command(line).envs(environment.iter().copied()))
    }

    pub(crate) fn serve(&self) -> Process {
        self.serve_by(self.command("serve"))
    }

    pub(crate) fn serve_by(&self, command: Command) -> Process {
        self.serve_until(command, "gateway on")
    }

    /// `ready` is what its log says once it listens.
    pub(crate) fn serve_until(&self, mut command: Command, ready: &str) -> Process {
        let log = std::fs::File::create(self.path("node.log")).unwrap();
        let mut node = Process(command.stderr(log).spawn().unwrap());
        eventually("the node to listen", || {
            assert!(node.0.try_wait().unwrap().is_none(), "{}", self.read("node.log"));
            self.read("node.log").contains(ready)
        });
        node
    }

    pub(crate) fn api(&self) -> String {
        format!("http://{}", self.read(".nerve/node.addresses").lines().next().unwrap())
    }

    pub(crate) fn gateway(&self) -> String {
        format!("http://{}", self.read(".nerve/node.addresses").lines().nth(1).unwrap())
    }

    /// A request to the control API with the node's own token.
    pub(crate) fn request(&self, method: http::Method, path: &str) -> reqwest::RequestBuilder {
        crate::mock::client()
            .request(method, self.api() + path)
            .bearer_auth(self.read(".nerve/token").trim())
    }

    pub(crate) fn status(&self) -> Value {
        crate::mock::send(self.request(http::Method::GET, "/v1/status")).body
    }

    /// Where `planner` calls an agent.
    pub(crate) fn url(&self, agent: &str) -> String {
        format!("{}/as/{}/agents/{agent}", self.gateway(), self.run("agent token planner").ok())
    }

    pub(crate) fn agent(&self, name: &str) -> Value {
        self.run(&format!("agent show {name} --json")).json()
    }

    /// Null if there is no such channel.
    pub(crate) fn channel(&self, id: &str) -> Value {
        let channels = self.run("channel list --json").json();
        channels
            .as_array()
            .unwrap()
            .iter()
            .find(|channel| channel["channel_id"] == id)
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let lines = self.run("events --json").ok();
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"] == kind).collect()
    }

    /// Whether any file under the sandbox holds `text`.
    pub(crate) fn holds(&self, text: &str) -> bool {
        let holds = |path: &PathBuf| {
            memchr::memmem::find(&std::fs::read(path).unwrap(), text.as_bytes()).is_some()
        };
        files(self.0.path()).iter().any(holds)
    }
}

pub(crate) fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

pub(crate) fn run_peer(name: &str, args: &[&str]) -> Ran {
    Ran::of(Command::new(fixture("peers/run")).arg(name).args(args))
}

/// A file of a Debian package, which is fetched if it is not installed.
pub(crate) fn debian(package: &str, pattern: &str) -> String {
    let found = Ran::of(Command::new(fixture("peers/debian")).args([package, pattern])).ok();
    found.lines().next().unwrap().into()
}

/// A server on an official SDK, and its URL.
pub(crate) fn start_peer(line: &str) -> (Process, String) {
    let mut command = Command::new(fixture("peers/run"));
    let mut peer = Process(command.args(line.split(' ')).stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(peer.0.stdout.take().unwrap())
        .lines()
        .next()
        .expect("the peer did not start");
    (peer, url.unwrap())
}

/// The deadline only turns a hang into a failure. No test asserts on speed.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
