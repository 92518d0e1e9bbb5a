//! Running the binary, and reading what it costs. That comes from /proc, so it needs Linux.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub(crate) const NERVE: &str = env!("CARGO_BIN_EXE_nerve");

pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) fn command(program: &str, folder: &Path, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(line.split(' ')).current_dir(folder).stdin(Stdio::piped());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub(crate) fn nerve(folder: &Path, line: &str) -> Running {
    Running(command(NERVE, folder, line).spawn().expect("nerve starts"))
}

/// A node with `more` in its config, once it listens, and the URLs of its API and its gateway.
pub(crate) fn serve(folder: &Path, more: &str) -> (Running, [String; 2]) {
    serve_by(command(NERVE, folder, "serve"), more)
}

pub(crate) fn serve_by(mut command: Command, more: &str) -> (Running, [String; 2]) {
    let folder = command.get_current_dir().expect("a folder").to_owned();
    let config = format!("node.listen = '127.0.0.1:0'\ngateway.listen = '127.0.0.1:0'\n{more}");
    std::fs::write(folder.join("nerve.toml"), config).expect("a config");
    let home = nerve::node::Home::new(folder.join(".nerve"));
    let (before, node) = (home.addresses(), Running(command.spawn().expect("nerve starts")));
    loop {
        match home.addresses().filter(|now| Some(*now) != before) {
            Some(addresses) => return (node, addresses.map(|address| format!("http://{address}"))),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// The processor time of a process's threads, and its resident kilobytes.
pub(crate) fn usage(process: u32) -> (Duration, u64) {
    let number = |path: &Path, at: usize| -> Option<u64> {
        std::fs::read_to_string(path).ok()?.split(' ').nth(at)?.parse().ok()
    };
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).expect("Linux").flatten();
    let nanos = threads.filter_map(|thread| number(&thread.path().join("schedstat"), 0)).sum();
    let pages = number(format!("/proc/{process}/statm").as_ref(), 1).expect("Linux");
    (Duration::from_nanos(nanos), pages * 4)
}

/// Sentences with a price in each, from 200 words of which a few are common.
pub(crate) fn prose(bytes: usize) -> String {
    let syllables = [
        "an", "ber", "co", "del", "es", "fi", "gra", "ho", "in", "ju", "ka", "lo", "mer", "no",
        "pa",
    ];
    let mut text = String::new();
    while text.len() < bytes {
        for _ in 0..fastrand::u8(6..14) {
            let rank = (200.0_f32.powf(fastrand::f32())) as usize;
            text.extend([syllables[rank % 15], syllables[rank / 15], " "]);
        }
        text += &format!("costs {}. ", fastrand::u8(90..110));
    }
    text
}
