//! Confirmations. Each states its target and effect, and is bound to the state that it opened on.

use crossterm::event::{KeyCode, KeyEvent};

use super::field::Field;
use super::keys::Verb;
use super::model::Model;
use super::proposal;
use super::update::Command;
use crate::api::{Disclosure, Row};
use crate::network::parse_duration;
use crate::support::is_printable;

/// Nobody can be asked to type a longer name, or one with escapes in it. They type the count.
const MAX_TYPED_NAME: usize = 64;

#[derive(Debug)]
pub(super) struct Dialog {
    pub(super) verb: Verb,
    /// Its targets as they were when it opened, and as they are now.
    pub(super) subjects: Vec<Row>,
    pub(super) current: Vec<Row>,
    pub(super) question: String,
    pub(super) effect: String,
    pub(super) fields: Vec<(Ask, Field)>,
    /// A field, or one of the two buttons that follow them.
    pub(super) focus: usize,
    pub(super) complaint: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ask {
    Reason {
        is_required: bool,
    },
    Span,
    /// What must be typed, as a pause for thought.
    Name(String),
    Count(String),
}

pub(super) enum Decision {
    Pending,
    Cancelled,
    Confirmed,
}

impl Dialog {
    pub(super) fn open(verb: Verb, model: &Model, subjects: Vec<Row>) -> Self {
        // These can let a compromised agent back in.
        let is_grave = matches!(verb, Verb::Restore | Verb::Rebaseline | Verb::ExpectChange);
        let challenge = match &subjects[..] {
            [only] if is_grave => {
                let name = proposal::name(only);
                let can_be_typed = name.len() <= MAX_TYPED_NAME
                    && is_printable(&name)
                    && name.is_ascii()
                    && name.trim() == name;
                Some(if can_be_typed { Ask::Name(name) } else { Ask::Count("1".into()) })
            }
            [] | [_] => None,
            several => Some(Ask::Count(several.len().to_string())),
        };
        let is_required =
            challenge.is_some() || matches!(verb, Verb::Silence | Verb::Confirm | Verb::Dismiss);
        let reason = (verb != Verb::Quit).then_some(Ask::Reason { is_required });
        let span = matches!(verb, Verb::Silence | Verb::ExpectChange).then_some(Ask::Span);
        let field = |ask| {
            let usual = Field::holding(if ask == Ask::Span { "2h" } else { "" });
            (ask, usual)
        };
        let fields = Vec::from_iter([reason, span, challenge].into_iter().flatten().map(field));
        let [question, effect] = proposal::describe(verb, model, &subjects);
        let focus = if is_required { 0 } else { fields.len() };
        Self {
            verb,
            current: subjects.clone(),
            subjects,
            question,
            effect,
            fields,
            focus,
            complaint: None,
        }
    }

    pub(super) fn publish(model: &Model, disclosure: &Disclosure) -> Self {
        Self {
            question: format!("Publish in {}?", disclosure.folder),
            effect: format!("This discloses {}.", disclosure.summary()),
            ..Self::open(Verb::Publish, model, Vec::new())
        }
    }

    pub(super) fn field(&mut self) -> Option<&mut Field> {
        self.fields.get_mut(self.focus).map(|(_, field)| field)
    }

    pub(super) fn is_on_cancel(&self) -> bool {
        self.focus == self.fields.len()
    }

    pub(super) fn is_on_confirm(&self) -> bool {
        self.focus > self.fields.len()
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Decision {
        let (stops, is_typing) = (self.fields.len() + 2, self.focus < self.fields.len());
        match key.code {
            KeyCode::Esc => return Decision::Cancelled,
            KeyCode::Enter if self.is_on_cancel() => return Decision::Cancelled,
            KeyCode::Char('n') if !is_typing => return Decision::Cancelled,
            KeyCode::Char('y') if !is_typing => return self.check(),
            KeyCode::Enter if self.focus + 1 >= self.fields.len() => return self.check(),
            KeyCode::Tab | KeyCode::Down | KeyCode::Enter => self.focus = (self.focus + 1) % stops,
            KeyCode::BackTab | KeyCode::Up => self.focus = (self.focus + stops - 1) % stops,
            KeyCode::Left if !is_typing => self.focus = stops - 2,
            KeyCode::Right if !is_typing => self.focus = stops - 1,
            _ => self.field().into_iter().for_each(|field| field.press(key)),
        }
        Decision::Pending
    }

    fn check(&mut self) -> Decision {
        let fault = |(ask, field): &(Ask, Field)| match (ask, field.text()) {
            (Ask::Reason { is_required: true }, "") => {
                Some("Give a reason, for the audit history.")
            }
            (Ask::Span, text) if parse_duration(text).is_none() => {
                Some("Give a time such as 30m, 2h or 1d.")
            }
            (Ask::Name(name), text) if name != text => Some("That is not the name."),
            (Ask::Count(count), text) if count != text => Some("That is not the count."),
            _ => None,
        };
        let Some((at, complaint)) =
            self.fields.iter().enumerate().find_map(|(at, own)| Some((at, fault(own)?)))
        else {
            return Decision::Confirmed;
        };
        (self.focus, self.complaint) = (at, Some(complaint));
        Decision::Pending
    }

    pub(super) fn is_as_opened(&self) -> bool {
        self.subjects.iter().map(proposal::standing).eq(self.current.iter().map(proposal::standing))
    }

    /// For its targets as they are now. The reason is kept, and the rest must be given again.
    pub(super) fn reopened(mut self, model: &Model) -> Option<Self> {
        let subjects = proposal::targets(self.verb, model, self.current);
        let mut again = (!subjects.is_empty()).then(|| Self::open(self.verb, model, subjects))?;
        again.fields[0].1 = self.fields.remove(0).1;
        again.complaint = Some("Its state changed while this was open. Confirm again.");
        Some(again)
    }

    pub(super) fn command(&self) -> Command {
        let reason =
            self.fields.first().map(|(_, field)| field.text()).filter(|text| !text.is_empty());
        let span = self.fields.iter().find(|(ask, _)| *ask == Ask::Span);
        let span = span.and_then(|(_, field)| parse_duration(field.text())).unwrap_or_default();
        match (self.verb, reason.map(String::from)) {
            (Verb::Quit, _) => Command::Quit,
            (Verb::Publish, reason) => Command::Publish(reason),
            (verb, reason) => {
                Command::Orders(proposal::orders(verb, &self.subjects, span.as_secs()), reason)
            }
        }
    }
}
