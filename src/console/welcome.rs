//! The first run without a config: to the demo, or to a first agent.

use std::pin::pin;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use futures_util::StreamExt;
use futures_util::future::{Fuse, FutureExt};

use super::field::Field;
use super::model::Look;
use super::terminal::Terminal;
use super::view;
use crate::support::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Demo,
    /// There is a config now.
    Console,
    Quit,
}

pub(super) enum Step {
    /// With whether the second choice is selected.
    Menu(bool),
    Form(Box<Form>),
    /// With the agent's address at the gateway, and whether that has been copied.
    Added(String, bool),
}

#[derive(Default)]
pub(super) struct Form {
    /// The name and the URL.
    pub(super) fields: [Field; 2],
    pub(super) focus: usize,
    pub(super) is_asking: bool,
    pub(super) problem: Option<Problem>,
}

enum Request {
    Leave(Choice),
    Add([String; 2]),
    Copy(String),
}

/// `add` writes a config for an agent's name and URL, and gives its address at the gateway.
pub async fn welcome(
    look: Look,
    add: impl AsyncFn(&str, &str) -> Result<String>,
    stop: impl Future<Output = ()>,
) -> Result<Choice> {
    let (mut terminal, mut step) =
        (Terminal::open(Look { mouse: false, ..look })?, Step::Menu(false));
    let ask = async |[name, url]: [String; 2]| add(&name, &url).await;
    let (mut stop, mut asking) = (pin!(stop), pin!(Fuse::terminated()));
    while terminal.draw(|frame| view::welcome(&step, look, frame)).is_ok() {
        tokio::select! {
            event = terminal.input.next() => match (event.and_then(Result::ok), &mut step) {
                (Some(Event::Key(key)), _) if key.kind != KeyEventKind::Release => match step.press(key) {
                    Some(Request::Leave(choice)) => return Ok(choice),
                    Some(Request::Add(agent)) => asking.set(ask(agent).fuse()),
                    Some(Request::Copy(url)) => step = Step::Added(url.clone(), terminal.copy(&url).is_ok()),
                    None => {}
                },
                (Some(Event::Paste(text)), Step::Form(form)) => form.fields[form.focus].paste(&text),
                (Some(_), _) => {}
                (None, _) => break,
            },
            outcome = &mut asking => match (outcome, &mut step) {
                (Ok(url), _) => step = Step::Added(url, false),
                (Err(problem), Step::Form(form)) => (form.problem, form.is_asking) = (Some(problem), false),
                (Err(_), _) => {}
            },
            () = &mut stop => break,
        }
    }
    Ok(Choice::Quit)
}

impl Step {
    fn press(&mut self, key: KeyEvent) -> Option<Request> {
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        if key.modifiers.contains(KeyModifiers::CONTROL) && key.code == Char('c') {
            return Some(Request::Leave(Choice::Quit));
        }
        match (&mut *self, key.code) {
            (Self::Menu(_) | Self::Added(..), Char('q') | Esc) => {
                return Some(Request::Leave(Choice::Quit));
            }
            (Self::Menu(false), Enter) | (Self::Menu(_), Char('d')) => {
                return Some(Request::Leave(Choice::Demo));
            }
            (Self::Menu(true), Enter) | (Self::Menu(_), Char('a')) => {
                *self = Self::Form(Box::default())
            }
            (Self::Menu(is_second), Up | Down | Tab | Char('j' | 'k')) => *is_second ^= true,
            (Self::Added(..), Enter) => return Some(Request::Leave(Choice::Console)),
            (Self::Added(url, _), Char('c')) => return Some(Request::Copy(url.clone())),
            (Self::Form(form), _) if form.is_asking => {}
            (Self::Form(_), Esc) => *self = Self::Menu(true),
            (Self::Form(form), Enter) if form.focus == 1 => {
                (form.is_asking, form.problem) = (true, None);
                return Some(Request::Add(form.fields.each_ref().map(|own| own.text().into())));
            }
            (Self::Form(form), Enter | Tab | BackTab | Up | Down) => form.focus = 1 - form.focus,
            (Self::Form(form), _) => form.fields[form.focus].press(key),
            _ => {}
        }
        None
    }
}
