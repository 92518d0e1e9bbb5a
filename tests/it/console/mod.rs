//! The console in a pseudo-terminal, as an operator would use it.

mod demo;
mod node;
mod recording;
mod welcome;

use std::io::{Read, Write};
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::sandbox::{NERVE, Sandbox, eventually};

struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    screen: Arc<Mutex<vt100::Parser>>,
    /// Every byte that it has been sent.
    raw: Arc<Mutex<Vec<u8>>>,
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count).unwrap()
}

fn size(rows: u16, cols: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn nerve(sandbox: &Sandbox, args: &[&str]) -> CommandBuilder {
    let mut command = CommandBuilder::new(NERVE);
    command.args(args);
    command.cwd(sandbox.path(""));
    command.env("NERVE_HOME", sandbox.path(".nerve"));
    command.env("TMPDIR", sandbox.path(""));
    command.env("USER", "tester");
    command.env_remove("NO_COLOR");
    command
}

impl Terminal {
    fn open(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::run(nerve(sandbox, args))
    }

    fn run(command: CommandBuilder) -> Self {
        let pty = native_pty_system().openpty(size(40, 120)).unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        let screen = Arc::new(Mutex::new(vt100::Parser::new(cells(40), cells(120), 0)));
        let (mut output, parser) = (pty.master.try_clone_reader().unwrap(), screen.clone());
        let raw = Arc::new(Mutex::new(Vec::new()));
        let copy = raw.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                copy.lock().unwrap().extend(&bytes[..length]);
                parser.lock().unwrap().process(&bytes[..length]);
            }
        });
        Self { child, keyboard: pty.master.take_writer().unwrap(), master: pty.master, screen, raw }
    }

    fn text(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        eventually(text, || self.text().contains(text));
        self
    }

    fn was_sent(&self, text: &str) -> bool {
        memchr::memmem::find(&self.raw.lock().unwrap(), text.as_bytes()).is_some()
    }

    fn resize(&mut self, rows: u16, cols: u16) -> &mut Self {
        self.screen.lock().unwrap().screen_mut().set_size(cells(rows.max(1)), cells(cols.max(1)));
        self.master.resize(size(rows, cols)).unwrap();
        self
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn exits_cleanly(&mut self) {
        assert!(self.child.wait().unwrap().success());
        eventually("the terminal to be restored", || {
            let parser = self.screen.lock().unwrap();
            let screen = parser.screen();
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
            let _ = self.child.kill();
        }
    }
}
