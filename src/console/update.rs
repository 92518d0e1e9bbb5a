//! What each message does to the model, and what the shell must then do.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::dialog::{Decision, Dialog};
use super::field::Field;
use super::keys::{self, Verb};
use super::model::{Lost, Mode, Model, Pause, Setting, Target};
use super::navigation::Destination;
use super::palette::{Palette, Pick};
use super::screen::{self, MAX_MARKS, Zoom};
use super::{export, help, proposal};
use crate::api::{Disclosure, Item, Place, Row, Scene, SceneQuery, Steer, Tab, View};
use crate::attest::Review;
use crate::network::{Action, AgentId, Timestamp};
use crate::support::{Problem, Result};

pub(super) enum Msg {
    Key(KeyEvent),
    Paste(String),
    Click(Target),
    /// The terminal's new height.
    Resize(u16),
    Scene(Box<(SceneQuery, Scene)>),
    /// With the time until the next try.
    Lost(Problem, Duration),
    Verified(AgentId, Review),
    /// What publishing would disclose, for the operator to confirm.
    Disclosed(Disclosure),
    /// The node's answer to a command.
    Done(Result<String>),
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Command {
    /// With the reason.
    Orders(Vec<Action>, Option<String>),
    Publish(Option<String>),
    AskDisclosure,
    Verify(AgentId),
    Export(Box<SceneQuery>),
    Copy(String),
    Attack(Option<usize>),
    Steer(Steer),
    Quit,
}

pub(super) fn update(model: &mut Model, now: Timestamp, message: Msg) -> Option<Command> {
    model.now = now;
    model.notice.take_if(|notice| now >= notice.until);
    let is_browsing = matches!(model.mode, Mode::Browse);
    match message {
        // Windows reports releases too, which would double each key.
        Msg::Key(key) if key.kind != KeyEventKind::Release => return press(model, key),
        // Pasted text only ever goes into a text field, and never acts as keys.
        Msg::Paste(text) => edit(model, |field| field.paste(&text)),
        Msg::Click(target) if is_browsing => click(model, target),
        Msg::Resize(height) => model.height = height,
        Msg::Scene(answer) => absorb(model, answer.0, answer.1),
        Msg::Lost(problem, wait) => {
            model.lost = Some(Lost { problem, retry_at: now + wait });
        }
        Msg::Verified(agent, review) => {
            model.notify(match &review.refusal {
                Some(refusal) => Err(format!("{agent}: {}.", refusal.reason)),
                None => Ok(format!("{agent}: it verifies, and the log audits clean.")),
            });
            model.audits.insert(agent, (review, now));
        }
        Msg::Disclosed(disclosure) if is_browsing => {
            model.mode = Mode::Confirm(Dialog::publish(model, &disclosure).into());
        }
        Msg::Done(outcome) => model.notify(outcome.map_err(|own| own.with_remedy())),
        Msg::Key(_) | Msg::Click(_) | Msg::Disclosed(_) | Msg::Tick => {}
    }
    None
}

fn absorb(model: &mut Model, query: SceneQuery, scene: Scene) {
    let network = &scene.summary.network;
    model.has_learned |= network.watched > 0 && network.learning == 0;
    (model.summary, model.heard_at, model.lost) = (Some(scene.summary.clone()), model.now, None);
    let mut pinned = scene.pinned.iter().filter_map(Row::agent);
    model.victim =
        model.attack().and_then(|own| pinned.find(|agent| agent.agent_id == own.subject)).cloned();
    match &mut model.mode {
        Mode::Confirm(dialog) => screen::refresh(&mut dialog.current, &query, &scene),
        Mode::Palette(palette) => palette.names.clone_from(&scene.names),
        _ => {}
    }
    // A full check speaks only for the documents that it saw.
    for row in scene.pages.iter().flat_map(|page| &page.rows) {
        if let Item::Attestation(new) = &row.item {
            let mut before = model.screen().page().into_iter().flat_map(|page| &page.rows);
            if !before.any(|old| old.item == row.item) {
                model.audits.remove(&new.agent_id);
            }
        }
    }
    let is_paused = model.paused.is_some();
    model.screen_mut().absorb(query, scene, is_paused);
}

fn click(model: &mut Model, target: Target) {
    match target {
        Target::View(view) => model.go_to(view),
        Target::Tab(tab) => model.show_tab(tab),
        Target::Row { pane, index } => {
            model.screen_mut().focus_pane(pane);
            model.screen_mut().select(index);
        }
    }
}

/// Changes the text field that has the focus, if one does.
fn edit(model: &mut Model, change: impl FnOnce(&mut Field)) {
    match &mut model.mode {
        Mode::Filter(field) => {
            change(field);
            let (text, screen) = (field.text().to_owned(), model.screen_mut());
            if std::mem::replace(&mut screen.arrangement.filter, text) != screen.arrangement.filter
            {
                screen.go_to_top();
            }
        }
        Mode::Palette(palette) => {
            change(&mut palette.field);
            palette.cursor = 0;
        }
        Mode::Confirm(dialog) => drop(dialog.field().map(change)),
        Mode::Browse | Mode::Help(_) => {}
    }
}

fn press(model: &mut Model, key: KeyEvent) -> Option<Command> {
    if key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char('c') {
        return Some(Command::Quit);
    }
    let is_plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    match (std::mem::replace(&mut model.mode, Mode::Browse), key.code) {
        (Mode::Confirm(dialog), _) => return answer(model, dialog, key),
        (Mode::Browse, code) | (Mode::Help(_), code @ KeyCode::Char('q')) => {
            let binding =
                keys::available(model).find(|own| is_plain && own.keys.contains(&code))?;
            return act(model, binding.verb, code);
        }
        (Mode::Help(first), code) => {
            let last = help::entries(model).len().saturating_sub(help::rows(model.height));
            model.mode = stride(model, code)
                .map_or(Mode::Browse, |by| Mode::Help(first.saturating_add_signed(by).min(last)));
        }
        (Mode::Filter(_), KeyCode::Esc) => model.screen_mut().arrangement.filter.clear(),
        (Mode::Filter(_), KeyCode::Enter) | (Mode::Palette(_), KeyCode::Esc) => {}
        (Mode::Filter(_), code @ (KeyCode::Up | KeyCode::Down)) => {
            return act(model, Verb::Move, code);
        }
        (Mode::Palette(palette), KeyCode::Enter | KeyCode::Tab | KeyCode::Up | KeyCode::Down) => {
            return choose(model, palette, key.code);
        }
        (mode, _) => {
            model.mode = mode;
            edit(model, |field| field.press(key));
        }
    }
    None
}

/// How far a key moves, if it is one that does.
fn stride(model: &Model, key: KeyCode) -> Option<isize> {
    let page = (model.height as isize / 2).max(1);
    Some(match key {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown => page,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

fn choose(model: &mut Model, mut palette: Palette, key: KeyCode) -> Option<Command> {
    let entries = palette.entries(model);
    let last = entries.len().saturating_sub(1);
    match (key, entries.into_iter().nth(palette.cursor.min(last))) {
        (KeyCode::Enter, Some(entry)) => {
            match entry.pick {
                Pick::View(view) => model.go_to(view),
                Pick::Agent(id) => model.open(Destination::new(Place::Agent(id, Tab::Why), "")),
                Pick::Verb(verb) => return act(model, verb, key),
                Pick::Attack(chosen) => return stage(model, chosen),
            }
            return None;
        }
        (KeyCode::Tab, Some(entry)) => {
            (palette.field, palette.cursor) = (Field::holding(&entry.label), 0)
        }
        _ => {
            palette.cursor =
                palette.cursor.saturating_add_signed(stride(model, key).unwrap_or(0)).min(last)
        }
    }
    model.mode = Mode::Palette(palette);
    None
}

fn stage(model: &mut Model, chosen: Option<usize>) -> Option<Command> {
    let Setting::Demo { running, .. } = &mut model.setting else { return None };
    (*running, model.victim, model.notice) = (chosen, None, None);
    Some(Command::Attack(chosen))
}

fn act(model: &mut Model, verb: Verb, key: KeyCode) -> Option<Command> {
    let is_backwards =
        matches!(key, KeyCode::BackTab | KeyCode::Left | KeyCode::Char('h' | '-' | '<'));
    let (by, index) = (if is_backwards { -1 } else { 1 }, model.screen().index);
    if verb.is_action() || matches!(verb, Verb::Open | Verb::Topology | Verb::Unfold) {
        // What the operator acts on stays selected, wherever that moves it in the order.
        model.screen_mut().select(index);
    }
    match verb {
        Verb::GoTo => model.go_to(View::ALL[key.as_char()?.to_digit(10)? as usize - 1]),
        Verb::Across => model.step_across(by),
        Verb::Sideways => model.step_sideways(by),
        Verb::Move => match stride(model, key)? {
            isize::MIN => model.screen_mut().go_to_top(),
            by => model.screen_mut().select(index.saturating_add_signed(by)),
        },
        Verb::Open => model.open(model.destination()?),
        Verb::Topology => model.open(model.topology()?),
        Verb::Worst => {
            model.open(Destination::evidence(model.summary.as_ref()?.network.worst.as_ref()?))
        }
        Verb::Unfold => model
            .open(Destination::new(Place::Group(model.screen().row()?.alerts()?.key.clone()), "")),
        Verb::Back => model.go_back(),
        Verb::Filter => {
            model.mode = Mode::Filter(Field::holding(&model.screen().arrangement.filter))
        }
        Verb::Palette | Verb::Attacks => {
            model.mode = Mode::Palette(Palette {
                is_attack_menu: verb == Verb::Attacks,
                ..Palette::default()
            });
        }
        Verb::Sort => {
            let screen = model.screen_mut();
            let (fields, sort) = (&screen.page()?.fields, screen.arrangement.sort.as_ref());
            let next = fields.iter().position(|field| Some(field) == sort).map_or(0, |at| at + 1);
            screen.arrangement.sort = fields.get(next).cloned();
        }
        Verb::Reverse => model.screen_mut().arrangement.reversed ^= true,
        Verb::Mark => mark(model)?,
        Verb::Range => model.widen_range(by),
        Verb::Zoom => {
            let zoom = &mut model.screen_mut().zoom;
            *zoom = [Zoom::Detail, Zoom::List, Zoom::None][*zoom as usize];
        }
        Verb::Pause => {
            let summary = model.summary.as_ref()?;
            let pause = Pause { at: summary.network.at, last_event: summary.last_event };
            (model.paused, model.notice) = (model.paused.xor(Some(pause)), None);
        }
        Verb::Help => model.mode = Mode::Help(0),
        _ => return command(model, verb, is_backwards),
    }
    None
}

fn mark(model: &mut Model) -> Option<()> {
    let screen = model.screen_mut();
    let row = screen.row()?.clone();
    match screen.marks.iter().position(|own| own.id == row.id) {
        Some(at) => drop(screen.marks.remove(at)),
        None if screen.marks.len() < MAX_MARKS => screen.marks.push(row),
        None => {
            model.notify(Err(format!(
                "At most {MAX_MARKS} rows can be marked; the commands take more."
            )));
            return None;
        }
    }
    screen.select(screen.index + 1);
    Some(())
}

/// For the verbs that reach outside the console.
fn command(model: &mut Model, verb: Verb, is_backwards: bool) -> Option<Command> {
    let targets = |model: &Model| proposal::targets(verb, model, model.subjects());
    Some(match verb {
        Verb::Copy => Command::Copy(export::full_id(model.screen().row()?)),
        Verb::Export => Command::Export(model.query().into()),
        Verb::Verify => match &model.screen().row()?.item {
            Item::Attestation(own) => Command::Verify(own.agent_id.clone()),
            _ => return None,
        },
        Verb::Publish => Command::AskDisclosure,
        Verb::Play => Command::Steer(Steer::PauseOrPlay),
        Verb::Step => Command::Steer(Steer::Step),
        Verb::NextAlert => Command::Steer(Steer::NextAlert),
        Verb::Speed => Command::Steer(if is_backwards { Steer::Slower } else { Steer::Faster }),
        Verb::Drift => {
            return stage(model, model.attacks().iter().position(|own| own.name == "price-drift"));
        }
        Verb::Acknowledge => {
            let orders = proposal::orders(verb, &targets(model), 0);
            model.screen_mut().marks.clear();
            Command::Orders(orders, None)
        }
        Verb::Quit if !matches!(model.setting, Setting::OwnsNode) => Command::Quit,
        _ => {
            model.mode = Mode::Confirm(Dialog::open(verb, model, targets(model)).into());
            return None;
        }
    })
}

fn answer(model: &mut Model, mut dialog: Box<Dialog>, key: KeyEvent) -> Option<Command> {
    match dialog.press(key) {
        Decision::Cancelled => {}
        Decision::Pending => model.mode = Mode::Confirm(dialog),
        Decision::Confirmed if dialog.verb.is_action() && !model.can_act() => {
            dialog.complaint =
                Some("There is no contact with the node. Try again when it is back.");
            model.mode = Mode::Confirm(dialog);
        }
        Decision::Confirmed if dialog.is_as_opened() => {
            model.screen_mut().marks.clear();
            return Some(dialog.command());
        }
        Decision::Confirmed => match dialog.reopened(model) {
            Some(again) => model.mode = Mode::Confirm(again.into()),
            None => model.notify(Err("Nothing was done: that no longer applies.".into())),
        },
    }
    None
}
