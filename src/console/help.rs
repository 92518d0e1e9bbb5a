//! What `?` says: this screen, the keys that work on it, the words, and the other keys.

use super::keys::{self, BINDINGS, Binding};
use super::model::Model;
use crate::api::{Place, Tab, View};

const GLOSSARY: [(&str, &str); 18] = [
    ("baseline", "what an agent did at first; frozen until you renew it"),
    ("drift", "a lasting change from the baseline in what an agent says"),
    ("evidence", "builds as replies lean one way; at 1 it sets off an alarm"),
    ("corroborated", "shown by a canary, probe, replica, declaration or you"),
    ("canary", "a recorded request that nerve sends again as a check"),
    ("trust", "rises with each clean cycle; falls with corroborated drift"),
    ("slowed", "limited to half its usual rate (attenuated)"),
    ("held", "blocked by an operator, for review (quarantined)"),
    ("cut, isolated", "a channel, or an agent, that carries nothing (severed)"),
    ("strength", "a channel's record of good outcomes (myelination)"),
    ("health", "stable, stressed, critical or recovery (homeostasis)"),
    ("observer", "judges agents; it takes two to move trust (microglia)"),
    ("skill", "a kind of task that is probed (capability region)"),
    ("weak spot", "a skill that an agent lacks; not an alarm (jaggedness)"),
    ("battery", "the tasks that a probe asks, known by their hash"),
    ("attestation", "a signed result that anyone can check"),
    ("shadow mode", "reports, and blocks only what you isolate"),
    ("advisory", "based on ingested traffic alone, and so not enforced"),
];

pub(super) enum Entry {
    Heading(&'static str),
    Text(String),
    Key(&'static Binding),
    Word(&'static str, &'static str),
}

pub(super) fn entries(model: &Model) -> Vec<Entry> {
    let (screen, now) = (model.screen(), Vec::from_iter(keys::available(model)));
    let is_other =
        |own: &&Binding| own.verb.exists_in(model) && now.iter().all(|live| live.verb != own.verb);
    let fields = screen.page().filter(|page| !page.fields.is_empty());
    let mut entries = vec![Entry::Text(purpose(&screen.place).into())];
    entries.extend(
        fields.map(|page| Entry::Text(format!("Its fields are {}.", page.fields.join(", ")))),
    );
    entries.push(Entry::Heading("Keys here"));
    entries.extend(now.iter().copied().map(Entry::Key));
    entries.push(Entry::Heading("Glossary"));
    entries.extend(GLOSSARY.map(|(word, meaning)| Entry::Word(word, meaning)));
    entries.push(Entry::Heading("Keys elsewhere"));
    entries.extend(BINDINGS.iter().filter(is_other).map(Entry::Key));
    entries
}

/// How many entries show at once, between the header, the footer and its own frame.
pub(super) fn rows(height: u16) -> usize {
    usize::from(height).saturating_sub(4).max(1)
}

fn purpose(place: &Place) -> &'static str {
    match place {
        Place::View(View::Overview) => "The network's health, and then what is worst.",
        Place::View(View::Agents) => "Every agent. A full drift bar is an alarm.",
        Place::View(View::Channels) => {
            "Each caller's path to an agent, with its rules and refusals."
        }
        Place::View(View::Alerts) => {
            "What is firing, folded by cause; then silences and what has resolved."
        }
        Place::View(View::Surfaces) => {
            "What each agent has been measured to do. A weak spot is not an alarm."
        }
        Place::View(View::Probes) => "The latest runs, each set against the one before it.",
        Place::View(View::Attestations) => "Who signed what, and whether it verifies.",
        Place::View(View::Observers) => {
            "Who watches the agents, and whether the papers' rules hold."
        }
        Place::Agent(_, Tab::Why) => "The verdict on this agent, and then the proof.",
        Place::Agent(_, Tab::Channels) => "The channels into this agent and out of it.",
        Place::Agent(_, Tab::Surface) => "What this agent has been measured to do.",
        Place::Agent(_, Tab::History) => {
            "Each change in this agent, with its cause or its operator."
        }
        Place::Samples(..) => "Exchanges to look up in the agent's own logs. nerve keeps no text.",
        Place::Topology(_) => "Who calls this agent, and whom it calls.",
        Place::Group(_) => "Alerts that share a cause.",
        Place::Run(_) => "One run task by task. No answer is kept apart from a wrong one.",
    }
}
