//! The `:` palette, which completes views, agents and actions, and the demo's menu of attacks.

use super::field::Field;
use super::keys::{self, Verb};
use super::model::Model;
use crate::api::View;
use crate::network::AgentId;

#[derive(Debug, Default)]
pub(super) struct Palette {
    pub(super) field: Field,
    pub(super) cursor: usize,
    pub(super) is_attack_menu: bool,
    /// The node's latest completions.
    pub(super) names: Vec<AgentId>,
}

pub(super) struct Entry {
    pub(super) label: String,
    pub(super) note: String,
    pub(super) pick: Pick,
}

pub(super) enum Pick {
    View(View),
    Agent(AgentId),
    Verb(Verb),
    /// None stops the one that is running.
    Attack(Option<usize>),
}

impl Palette {
    /// What the node is asked to complete.
    pub(super) fn name(&self) -> Option<String> {
        Some(self.field.text().to_owned()).filter(|text| !text.is_empty() && !self.is_attack_menu)
    }

    /// An exact match comes first, and then those that begin with the text.
    pub(super) fn entries(&self, model: &Model) -> Vec<Entry> {
        let text = self.field.text().to_lowercase();
        let rank = |entry: &Entry| {
            let label = entry.label.to_lowercase();
            label.find(&text).map(|at| (label != text, at > 0))
        };
        let mut entries = if self.is_attack_menu { attacks(model) } else { self.commands(model) };
        entries.retain(|entry| rank(entry).is_some());
        entries.sort_by_key(rank);
        entries
    }

    fn commands(&self, model: &Model) -> Vec<Entry> {
        let is_whole = |own: &&keys::Binding| {
            own.keys.len() < 2 && !matches!(own.verb, Verb::Open | Verb::Back | Verb::Palette)
        };
        let actions = keys::available(model).filter(is_whole).map(|own| Entry {
            label: own.hint_in(model).into(),
            note: own.help.into(),
            pick: Pick::Verb(own.verb),
        });
        let views = View::ALL.map(|view| Entry {
            label: format!("{view:?}").to_lowercase(),
            note: format!("view {}", view as usize + 1),
            pick: Pick::View(view),
        });
        let agents = self.names.iter().map(|id| Entry {
            label: id.to_string(),
            note: "agent".into(),
            pick: Pick::Agent(id.clone()),
        });
        views.into_iter().chain(actions).chain(agents).collect()
    }
}

fn attacks(model: &Model) -> Vec<Entry> {
    let stop = model.attack().map(|own| Entry {
        label: "stop".into(),
        note: format!("End the {}", own.name),
        pick: Pick::Attack(None),
    });
    let starts = model.attacks().iter().enumerate().map(|(index, own)| Entry {
        label: own.name.clone(),
        note: own.summary.clone(),
        pick: Pick::Attack(Some(index)),
    });
    stop.into_iter().chain(starts).collect()
}
