//! The console's loop. Drawing never waits on the node.

use std::pin::pin;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, MouseButton, MouseEventKind};
use futures_util::StreamExt;
use ratatui::layout::Position;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::model::{Look, Model, Setting, Targets};
use super::source::Source;
use super::terminal::Terminal;
use super::update::{Command, Msg, update};
use super::view::view;
use crate::support::{Result, clock};

/// Whatever comes within this time of a frame shares the next.
const BATCH: Duration = Duration::from_millis(5);
const TICK: Duration = Duration::from_secs(1);

/// Runs until the operator quits, the terminal goes, or `stop` completes. `stage` starts the
/// demo's attack of that index, or stops it.
pub async fn run(
    source: Source,
    setting: Setting,
    look: Look,
    stage: impl Fn(Option<usize>),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (mut terminal, mut model) =
        (Terminal::open(look)?, Model::new(setting, look, clock::now()));
    model.height = terminal.height();
    let ((send, mut inbox), (queries, wanted)) = (mpsc::channel(16), watch::channel(model.query()));
    let (mut tasks, mut targets, mut stop) = (JoinSet::new(), Targets::new(), pin!(stop));
    tasks.spawn(source.clone().follow(wanted, send.clone()));
    let (mut drawn_at, mut due) = (Instant::now(), Instant::now());
    loop {
        if Instant::now() >= due {
            // Drawing fails once the terminal has hung up, which is an ordinary way to end.
            if terminal.draw(|frame| targets = view(&model, frame)).is_err() {
                return Ok(());
            }
            (drawn_at, due) = (Instant::now(), Instant::now() + TICK);
        }
        let message = tokio::select! {
            event = terminal.input.next() => match event.and_then(Result::ok).map(|event| read(event, &targets)) {
                Some(Some(message)) => message,
                Some(None) => continue,
                None => return Ok(()),
            },
            Some(message) = inbox.recv() => message,
            Some(_) = tasks.join_next() => continue,
            () = sleep_until(due) => Msg::Tick,
            () = &mut stop => return Ok(()),
        };
        due = due.min(drawn_at + BATCH);
        match update(&mut model, clock::now(), message) {
            None => {}
            Some(Command::Quit) => return Ok(()),
            Some(Command::Attack(chosen)) => stage(chosen),
            Some(Command::Copy(text)) => {
                let sent = terminal
                    .copy(&text)
                    .map(|()| format!("Sent to the terminal's clipboard: {text}"));
                model.notify(sent.map_err(|error| error.to_string()));
            }
            Some(command) => {
                let (source, send, queries) = (source.clone(), send.clone(), queries.clone());
                tasks.spawn(async move {
                    let outcome = source.carry_out(command).await;
                    let _ =
                        send.send(outcome.unwrap_or_else(|problem| Msg::Done(Err(problem)))).await;
                    queries.send_modify(|_| {});
                });
            }
        }
        queries.send_if_modified(|old| model.cannot_wait(std::mem::replace(old, model.query())));
    }
}

fn read(event: Event, targets: &Targets) -> Option<Msg> {
    Some(match event {
        Event::Key(key) => Msg::Key(key),
        Event::Paste(text) => Msg::Paste(text),
        Event::Resize(_, height) => Msg::Resize(height),
        Event::Mouse(mouse) => match mouse.kind {
            MouseEventKind::ScrollUp => Msg::Key(KeyCode::Up.into()),
            MouseEventKind::ScrollDown => Msg::Key(KeyCode::Down.into()),
            MouseEventKind::Down(MouseButton::Left) => {
                let at = Position::new(mouse.column, mouse.row);
                Msg::Click(targets.iter().find(|(area, _)| area.contains(at))?.1)
            }
            _ => return None,
        },
        Event::FocusGained | Event::FocusLost => return None,
    })
}
