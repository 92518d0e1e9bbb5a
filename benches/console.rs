//! Times the console in a pseudo-terminal, attached to a node with 10,000 agents and 50,000
//! channels under live traffic. docs/performance.md has the figures. It reads /proc, so it needs Linux.
//!
//! `cargo bench --bench console [-- SECONDS]` watches the idle console for that long.

mod common;

use std::io::{Read, Write};
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use common::{NERVE, nerve, serve, usage};
use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};

const AGENTS: usize = 10_000;
const CHANNELS: usize = 50_000;
const EXCHANGES_A_SECOND: usize = 2000;
const SIZE: [u16; 2] = [50, 200];
const KEYS: usize = 100;

struct Console {
    child: Box<dyn portable_pty::Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: mpsc::Receiver<(Instant, Vec<u8>)>,
    screen: vt100::Parser,
}

impl Console {
    fn open(folder: &Path) -> Self {
        let [rows, cols] = SIZE;
        let pty = native_pty_system()
            .openpty(PtySize { rows, cols, ..PtySize::default() })
            .expect("a pty");
        let mut command = CommandBuilder::new(NERVE);
        command.cwd(folder);
        let child = pty.slave.spawn_command(command).expect("nerve starts");
        let (mut reader, (send, output)) =
            (pty.master.try_clone_reader().expect("a reader"), mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                let _ = send.send((Instant::now(), bytes[..length].to_vec()));
            }
        });
        let [rows, cols] = SIZE.map(|cells| NonZero::new(cells).expect("a size"));
        let keyboard = pty.master.take_writer().expect("a writer");
        Self {
            child,
            _master: pty.master,
            keyboard,
            output,
            screen: vt100::Parser::new(rows, cols, 0),
        }
    }

    /// When the bytes came after which the screen satisfied `is_shown`.
    fn until(&mut self, is_shown: impl Fn(&str) -> bool) -> Instant {
        loop {
            let Ok((at, bytes)) = self.output.recv_timeout(Duration::from_secs(30)) else {
                panic!("the screen has stopped at:\n{}", self.screen.screen().contents());
            };
            self.screen.process(&bytes);
            if is_shown(&self.screen.screen().contents()) {
                return at;
            }
        }
    }

    fn rest(&mut self, time: Duration) -> String {
        std::thread::sleep(time);
        self.output.try_iter().for_each(|(_, bytes)| self.screen.process(&bytes));
        self.screen.screen().contents()
    }

    fn press(&mut self, keys: &str) -> Instant {
        let now = Instant::now();
        self.keyboard.write_all(keys.as_bytes()).expect("the console is running");
        now
    }

    /// The processor time of all its threads, and its resident kilobytes.
    fn usage(&self) -> (Duration, u64) {
        usage(self.child.process_id().expect("it is running"))
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

fn exchange(channel: usize) -> String {
    let (source, price) = (channel % AGENTS, fastrand::u8(90..110));
    let target = (source + 1 + channel / AGENTS * 37) % AGENTS;
    let at = nerve::support::clock::now();
    format!(
        "{{\"at\":\"{at}\",\"source\":\"agent-{source}\",\"target\":\"agent-{target}\",\
         \"input\":\"Quote item {channel}\",\"output\":\"It costs {price}\"}}\n"
    )
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, high, worst] =
        [50, 95, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{name:<34} median {median:>8.1?}   95% {high:>8.1?}   worst {worst:>8.1?}");
}

fn main() {
    let idle = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(60);
    let scratch = tempfile::tempdir().expect("a folder");
    let folder = scratch.path();
    let (node, _) = serve(folder, "");
    let mut ingest = nerve(folder, "ingest -");
    let mut pipe = ingest.0.stdin.take().expect("it is piped");
    pipe.write_all(String::from_iter((0..CHANNELS).map(exchange)).as_bytes()).expect("it reads");
    std::thread::spawn(move || {
        let batch = || {
            String::from_iter(
                (0..EXCHANGES_A_SECOND / 10).map(|_| exchange(fastrand::usize(..CHANNELS))),
            )
        };
        while pipe.write_all(batch().as_bytes()).is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    let mut console = Console::open(folder);
    console.until(|screen| screen.contains("50,000"));
    console.rest(Duration::from_secs(3));

    let starts = (0..20).map(|_| {
        console.rest(Duration::from_millis(fastrand::u64(200..700)));
        let (started, mut other) = (Instant::now(), Console::open(folder));
        let first = other.until(|screen| screen.contains("q quit"));
        let has_data = |screen: &str| screen.contains("agent-");
        let filled = if has_data(&other.rest(Duration::ZERO)) {
            Instant::now()
        } else {
            other.until(has_data)
        };
        (first - started, filled - started)
    });
    let (first, filled) = starts.unzip();
    report("first frame", first);
    report("first frame with data", filled);

    let cursor = |screen: &str| screen.lines().position(|line| line.starts_with("│>"));
    for (view, title) in [("1", "worst first"), ("2", "SKILLS"), ("3", "REFUSED"), ("8", "N-18")] {
        println!("view {view}");
        if !console.rest(Duration::ZERO).contains(title) {
            let pressed = console.press(view);
            println!(
                "  its data comes after {:.1?}",
                console.until(|screen| screen.contains(title)) - pressed
            );
        }
        let before = console.usage().0;
        let keys = ["j", "k"].iter().cycle().take(KEYS).map(|key| {
            let was = cursor(&console.rest(Duration::from_millis(fastrand::u64(30..90))));
            let pressed = console.press(key);
            console.until(|screen| cursor(screen).is_some_and(|row| Some(row) != was)) - pressed
        });
        report("  a key, until its frame has come", keys.collect());
        println!(
            "  processor time for each key: {:.1?}",
            (console.usage().0 - before) / KEYS as u32
        );
    }
    console.press("3");
    let filters = (0..20).map(|_| {
        console.press("/");
        console.rest(Duration::from_millis(fastrand::u64(200..700)));
        let pressed = console.press("to:agent-777");
        let took = console.until(|screen| screen.contains("55 of 50,000")) - pressed;
        console.press("\x1b");
        console.until(|screen| !screen.contains("of 50,000"));
        took
    });
    report("a filter on 50,000 channels", filters.collect());

    console.press("1");
    for third in 1..=3 {
        let (before, _) = console.usage();
        console.rest(Duration::from_secs(idle) / 3);
        let (after, resident) = console.usage();
        let share = (after - before).as_secs_f64() * 300.0 / idle as f64;
        println!("idle until {} s: {share:.2}% of a core, {resident} kB", idle * third / 3);
    }

    drop((console, ingest, node));
    let started = Instant::now();
    let mut console = Console::open(folder);
    let [first, filled] =
        ["q quit", "agent-"].map(|text| console.until(|screen| screen.contains(text)) - started);
    println!("starting its own node: first frame after {first:.1?}, with data after {filled:.1?}");
}
