//! The terminal, which is given back on every way out, a panic included.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    EventStream,
};
use crossterm::execute;
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;

use super::model::Look;
use crate::support::{Problem, Result};

/// A whole frame goes out in one write, so that it does not tear.
const FRAME_BYTES: usize = 1 << 16;

pub fn require_terminal(instead: &str) -> Result<()> {
    match io::stdin().is_terminal() && io::stdout().is_terminal() {
        true => Ok(()),
        false => {
            Err(Problem::new("the console needs a terminal", format!("without one, use {instead}")))
        }
    }
}

pub(super) struct Terminal {
    /// Ratatui's own drop prints its failure to stderr, which aborts the process once the terminal
    /// has hung up. The node would then not be stopped in good order, so that drop never runs.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    pub(super) input: EventStream,
}

impl Terminal {
    pub(super) fn open(look: Look) -> Result<Self> {
        let open = || {
            drop(ratatui::try_init()?);
            let backend =
                CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
            let screen = ManuallyDrop::new(ratatui::Terminal::new(backend)?);
            let terminal = Self { screen, input: EventStream::new() };
            execute!(io::stdout(), EnableBracketedPaste)?;
            if look.mouse {
                execute!(io::stdout(), EnableMouseCapture)?;
            }
            Ok(terminal)
        };
        open().map_err(|error: io::Error| {
            let _ = ratatui::try_restore();
            Problem::new(format!("cannot draw on this terminal: {error}"), "use `nerve status`")
        })
    }

    pub(super) fn height(&self) -> u16 {
        self.screen.size().map_or(0, |size| size.height)
    }

    pub(super) fn draw(&mut self, paint: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.screen.draw(paint).map(drop)
    }

    /// By OSC 52, which also works over SSH.
    pub(super) fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, DisableMouseCapture);
        let _ = self.screen.show_cursor();
        let _ = ratatui::try_restore();
    }
}
