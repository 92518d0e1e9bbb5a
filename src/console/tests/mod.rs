//! The console against the node's own scenes, with no terminal and no network between them.

mod actions;
mod corroboration;
mod incident;
mod lists;
mod screens;

use crossterm::event::KeyCode;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::json;

use super::model::{Look, Model, Setting};
use super::update::{Command, Msg, update};
use super::view::view;
use crate::api::{Scene, SceneQuery};
use crate::detect::Sketcher;
use crate::gateway::Report;
use crate::network::{self, Action, AgentId, Behavior, Input, Timestamp};
use crate::node::{Pipeline, Stage};
use crate::store::Store;

const LOOK: Look = Look { read_only: false, ascii: false, colour: true, mouse: false };
const ESC: &str = "\x1b";

struct Desk {
    model: Model,
    pipeline: Pipeline,
    store: Store,
    now: Timestamp,
}

fn names<const N: usize>(names: [&str; N]) -> Vec<AgentId> {
    names.map(|name| name.parse().unwrap()).into()
}

impl Desk {
    fn new() -> Self {
        Self::with_behavior(Behavior::Stationary)
    }

    fn with_behavior(behavior: Behavior) -> Self {
        let ((pipeline, now), store) = (incident::incident(behavior), Store::in_memory().unwrap());
        let mut desk = Self { model: Self::unconnected(LOOK, now), pipeline, store, now };
        desk.sync();
        desk
    }

    fn unconnected(look: Look, now: Timestamp) -> Model {
        Model::new(Setting::Attached { address: "http://127.0.0.1:7411".into() }, look, now)
    }

    /// Another console on the same node.
    fn reopen(&mut self, look: Look) -> &mut Self {
        self.model = Self::unconnected(look, self.now);
        self.sync()
    }

    fn answer(&mut self) -> Msg {
        self.store.add_events(&self.pipeline.take_events()).unwrap();
        let (query, now) = (self.model.query(), self.now);
        let stage = Stage {
            network: self.pipeline.network(),
            store: &self.store,
            now,
            sketches_leak: false,
        };
        let scene = stage.scene(&query, incident::records(&query, now));
        Msg::Scene(
            serde_json::from_value::<(SceneQuery, Scene)>(json!((query, scene))).unwrap().into(),
        )
    }

    fn sync(&mut self) -> &mut Self {
        let answer = self.answer();
        self.tell(answer);
        self
    }

    fn tell(&mut self, message: Msg) -> Option<Command> {
        update(&mut self.model, self.now, message)
    }

    fn key(&mut self, key: char) -> Option<Command> {
        let code = match key {
            '\r' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            key => KeyCode::Char(key),
        };
        self.tell(Msg::Key(code.into()))
    }

    /// Gives the last key's command. The node carries out orders, and answers after each key.
    fn press(&mut self, keys: &str) -> Option<Command> {
        keys.chars().fold(None, |_, key| {
            let command = self.key(key);
            if let Some(Command::Orders(actions, reason)) = &command {
                actions.iter().for_each(|action| self.order(action.clone(), reason.clone()));
            }
            self.sync();
            command
        })
    }

    fn order(&mut self, action: Action, reason: Option<String>) {
        if !matches!(action, Action::Probe { .. }) {
            let command = network::Command { action, by: "on-call".into(), reason };
            self.pipeline.submit(self.now, Input::Command(command)).unwrap();
        }
    }

    /// A first call on each of these channels.
    fn connect(&mut self, channels: impl IntoIterator<Item = [String; 2]>) -> &mut Self {
        for [source, target] in channels {
            let line = json!({"at": self.now, "source": source, "target": target}).to_string();
            let reported = crate::ingest::read(line.as_bytes(), &Sketcher::new(&[0; 16])).unwrap();
            self.pipeline.record(self.now, Report::Exchange(reported.sketch));
        }
        self.pipeline.flush(self.now);
        self.sync()
    }

    fn draw(&self, width: u16, height: u16) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| drop(view(&self.model, frame))).unwrap();
        terminal.backend().clone()
    }

    fn text(&self) -> String {
        self.draw(120, 40).to_string()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.text().contains(text), "no {text:?} in\n{}", self.text());
        self
    }

    #[track_caller]
    fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.text().contains(text), "{text:?} in\n{}", self.text());
        self
    }

    fn after(&mut self, keys: &str) -> &mut Self {
        self.press(keys);
        self
    }
}
