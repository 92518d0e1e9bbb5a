//! One line of typed text.

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use crate::support::is_unprintable;

/// Enough for the longest channel id, and within what the node takes as a reason or a filter.
const MAX_BYTES: usize = 1600;

#[derive(Clone, Debug, Default)]
pub(super) struct Field(pub(super) Input);

impl Field {
    pub(super) fn holding(text: &str) -> Self {
        Self(text.into())
    }

    pub(super) fn text(&self) -> &str {
        self.0.value().trim()
    }

    pub(super) fn press(&mut self, key: KeyEvent) {
        if !matches!(key.code, KeyCode::Char(c) if !self.takes(c)) {
            self.0.handle_event(&Event::Key(key));
        }
    }

    pub(super) fn paste(&mut self, text: &str) {
        for c in text.chars().take(MAX_BYTES) {
            if self.takes(c) {
                self.0.handle(InputRequest::InsertChar(c));
            }
        }
    }

    fn takes(&self, c: char) -> bool {
        !is_unprintable(c) && self.0.value().len() < MAX_BYTES
    }
}
