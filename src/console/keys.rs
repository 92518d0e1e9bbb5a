//! The one table behind key dispatch, the footer, the help, the palette and read-only mode.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};

use super::model::Model;
use crate::api::{self, Item, Place, Row, View};
use crate::network::{AgentState, Alert, ChannelState, Corroboration, HomeostasisState};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    GoTo,
    Across,
    Sideways,
    Move,
    Open,
    Back,
    Worst,
    Topology,
    Unfold,
    Filter,
    Palette,
    Sort,
    Reverse,
    Mark,
    Range,
    Zoom,
    Pause,
    Copy,
    Export,
    Verify,
    Acknowledge,
    Confirm,
    Dismiss,
    Silence,
    Unsilence,
    Probe,
    Isolate,
    Hold,
    Cut,
    Restore,
    Rebaseline,
    ExpectChange,
    StepDown,
    Publish,
    Drift,
    Attacks,
    Play,
    Step,
    NextAlert,
    Speed,
    Help,
    Quit,
}

pub(super) struct Binding {
    pub(super) verb: Verb,
    /// None for what only the palette offers.
    pub(super) keys: &'static [KeyCode],
    /// The keys as they are shown.
    pub(super) name: &'static str,
    pub(super) hint: &'static str,
    /// A footer that is full drops the highest first. [`UNLISTED`] is never in it.
    pub(super) spare: u8,
    pub(super) help: &'static str,
}

pub(super) const UNLISTED: u8 = u8::MAX;
const VIEW_KEYS: &[KeyCode] =
    &[Char('1'), Char('2'), Char('3'), Char('4'), Char('5'), Char('6'), Char('7'), Char('8')];
const MOVE_KEYS: &[KeyCode] =
    &[Up, Down, Char('k'), Char('j'), PageUp, PageDown, Home, End, Char('g'), Char('G')];

macro_rules! bindings {
    ($($verb:ident $keys:expr, $name:literal $hint:literal $spare:expr, $help:literal;)+) => {
        &[$(Binding { verb: Verb::$verb, keys: $keys, name: $name, hint: $hint, spare: $spare, help: $help }),+]
    };
}

pub(super) const BINDINGS: &[Binding] = bindings! {
    GoTo VIEW_KEYS, "1-8" "" UNLISTED, "go to a view";
    Move MOVE_KEYS, "↑↓ j k g G" "" UNLISTED, "move, or jump to an end; PgUp and PgDn turn a page";
    Sideways &[Left, Right, Char('h'), Char('l')], "←→ h l" "" UNLISTED, "as tab; in the heat map, choose a skill";
    Open &[Enter], "enter" "open" 1, "open the selected row: its evidence, samples or run";
    Back &[Esc], "esc" "back" 2, "shrink the pane, unmark, clear the filter, or go back";
    Play &[Char('p')], "p" "pause" 1, "pause the recording, or play it";
    Step &[Char('.')], "." "step" 1, "play to the end of this cycle";
    NextAlert &[Char('n')], "n" "next alert" 1, "play to the next alert";
    Speed &[Char('<'), Char('>')], "< >" "speed" 1, "play slower or faster";
    Acknowledge &[Char('a')], "a" "ack" 3, "take ownership of an alert, until it resolves or worsens";
    Confirm &[Char('C')], "C" "confirm" 1, "corroborate an alert: the agent changed, so it loses trust";
    Dismiss &[Char('D')], "D" "dismiss" 1, "resolve an alert as harmless, and stop warning of it";
    Silence &[Char('m')], "m" "silence" 3, "silence an alert for a time; enforcement goes on";
    Unsilence &[Char('m')], "m" "unsilence" 3, "end a silence";
    Unfold &[Char('f')], "f" "unfold" 3, "list the alerts that share this cause";
    Verify &[Char('v')], "v" "verify" 1, "check an attestation, and audit the whole log";
    Publish &[Char('P')], "P" "publish" 1, "write the signed results as a site";
    Probe &[Char('r')], "r" "probe" 2, "run an agent's battery and sign the result";
    Isolate &[Char('i')], "i" "isolate" 2, "block all of an agent's channels";
    Hold &[Char('i')], "i" "hold" 2, "block a channel for review (quarantine)";
    Cut &[Char('x')], "x" "cut" 2, "block a channel (sever)";
    Restore &[Char('u')], "u" "restore" 2, "undo an isolation, a hold or a cut";
    Rebaseline &[Char('b')], "b" "baseline" 2, "accept what an agent does now as normal";
    ExpectChange &[], ":" "expect change" UNLISTED, "announce an agent's update, so that it costs no trust";
    StepDown &[], ":" "step down" UNLISTED, "end a network-wide crisis without waiting";
    Attacks &[Char('A')], "A" "attacks" 4, "start or stop one of the demo's attacks";
    Drift &[Char('d')], "d" "start drift" 4, "start the demo's price drift";
    Across &[Tab, BackTab], "tab" "pane" 4, "go to the next pane, tab or view";
    Worst &[Char('w')], "w" "worst alert" 5, "open the evidence for the worst alert";
    Filter &[Char('/')], "/" "filter" 5, "filter as you type: text, !text, state:cut, trust:<0.5";
    Topology &[Char('t')], "t" "topology" 6, "show an agent's callers and callees";
    Pause &[Char('p')], "p" "pause" 7, "pause the display, or let it run; enforcement goes on";
    Export &[Char('e')], "e" "export" 7, "write this list, or an agent's evidence, to a JSON file";
    Sort &[Char('s')], "s" "sort" 8, "sort by the next column";
    Reverse &[Char('S')], "S" "reverse" UNLISTED, "reverse the order";
    Mark &[Char(' ')], "space" "mark" 9, "mark a row, to act on several";
    Zoom &[Char('z')], "z" "enlarge" 8, "enlarge the detail, and then the list";
    Range &[Char('-'), Char('+'), Char('=')], "+ -" "time" 9, "lengthen or shorten the time that charts cover";
    Copy &[Char('c')], "c" "copy" 9, "copy the row's full id, through the terminal (OSC 52)";
    Palette &[Char(':')], ":" "more" 1, "go to any view or agent, or do any action, by name";
    Help &[Char('?')], "?" "help" 0, "show this help";
    Quit &[Char('q')], "q" "quit" 0, "quit; so does ctrl-c";
};

/// The bindings that would do something now.
pub(super) fn available(model: &Model) -> impl Iterator<Item = &'static Binding> {
    let subjects = model.subjects();
    BINDINGS.iter().filter(move |binding| binding.verb.applies(model, &subjects))
}

impl Binding {
    pub(super) fn spare_in(&self, model: &Model) -> u8 {
        let is_among_alerts =
            matches!(model.screen().place, Place::View(View::Alerts) | Place::Group(_));
        match self.verb {
            Verb::Acknowledge | Verb::Silence | Verb::Unsilence | Verb::Unfold
                if is_among_alerts =>
            {
                1
            }
            Verb::Quit if !model.trail.is_empty() => 5,
            Verb::Palette if !model.trail.is_empty() => 3,
            _ => self.spare,
        }
    }

    pub(super) fn hint_in(&self, model: &Model) -> &'static str {
        let playback = model.summary.as_ref().and_then(|summary| summary.playback);
        let particular = match (self.verb, &model.screen().place) {
            (Verb::Open, _) => model.destination().map(|own| own.hint),
            (Verb::Topology, _) => model.topology().map(|own| own.hint),
            (Verb::Back, _) => model.retreat().map(|own| own.hint()),
            (Verb::Pause, _) => model.paused.map(|_| "resume"),
            (Verb::Play, _) => playback.filter(|own| own.paused).map(|_| "play"),
            (Verb::Across, Place::Agent(..)) => Some("next tab"),
            (Verb::Across, place) if place.panes() == 1 => Some("next view"),
            _ => None,
        };
        particular.unwrap_or(self.hint)
    }
}

impl Verb {
    /// Whether a console in this setting ever offers it.
    pub(super) fn exists_in(self, model: &Model) -> bool {
        match self {
            Self::Play | Self::Step | Self::NextAlert | Self::Speed => model.is_replay(),
            Self::Pause | Self::Verify => !model.is_replay(),
            Self::Drift | Self::Attacks => !model.attacks().is_empty() && !model.look.read_only,
            _ => !self.is_action() || !(model.look.read_only || model.is_replay()),
        }
    }

    /// Whether it changes something on the node.
    pub(super) fn is_action(self) -> bool {
        use Verb::*;
        matches!(
            self,
            Acknowledge
                | Confirm
                | Dismiss
                | Silence
                | Unsilence
                | Probe
                | Isolate
                | Hold
                | Cut
                | Restore
                | Rebaseline
                | ExpectChange
                | StepDown
                | Publish
        )
    }

    fn applies(self, model: &Model, subjects: &[Row]) -> bool {
        let (screen, summary) = (model.screen(), model.summary.as_ref());
        let (row, has_rows) = (screen.row(), screen.page().is_some_and(|page| page.total > 0));
        let is_playable = || summary.and_then(|own| own.playback).is_some_and(|own| !own.ended);
        self.exists_in(model)
            && (!self.is_action() || model.can_act())
            && match self {
                Self::GoTo | Self::Palette | Self::Help | Self::Quit => true,
                Self::Across | Self::Sideways => {
                    !matches!(screen.place, Place::Samples(..) | Place::Group(_) | Place::Run(_))
                }
                Self::Move | Self::Copy | Self::Zoom => has_rows,
                // Also before the rows have come, or the words after it would be taken for keys.
                Self::Filter => (has_rows || screen.page().is_none()) && model.is_live(),
                Self::Sort | Self::Reverse | Self::Export => has_rows && model.is_live(),
                Self::Open => model.destination().is_some(),
                Self::Topology => model.topology().is_some(),
                Self::Back => model.retreat().is_some(),
                Self::Worst => summary.is_some_and(|own| own.network.worst.is_some()),
                Self::Unfold => row.and_then(Row::alerts).is_some_and(|group| group.ids.len() > 1),
                Self::Mark => model.can_act() && row.is_some_and(is_markable),
                Self::Range => matches!(
                    screen.place,
                    Place::View(View::Overview | View::Agents) | Place::Agent(_, api::Tab::Why)
                ),
                Self::Pause => summary.is_some(),
                Self::Play | Self::Step | Self::NextAlert | Self::Speed => is_playable(),
                Self::Attacks => model.has_learned,
                Self::Drift => model.has_learned && model.attack().is_none(),
                Self::Verify => {
                    model.is_live()
                        && matches!(row, Some(Row { item: Item::Attestation(own), .. }) if own.signer.is_some())
                }
                Self::Publish => {
                    has_rows && matches!(screen.place, Place::View(View::Attestations))
                }
                Self::StepDown => summary.is_some_and(|own| {
                    matches!(
                        own.network.homeostasis.homeostasis_state,
                        HomeostasisState::Critical | HomeostasisState::Recovery
                    )
                }),
                _ => subjects.iter().any(|row| self.fits(model, row)),
            }
    }

    /// The alerts of `row` that `Confirm` or `Dismiss` applies to; empty for any other verb. A group
    /// also holds the alerts of affected callers, which a verdict on its subject must not change.
    pub(super) fn list_verdict_alerts(self, row: &Row) -> Vec<&Alert> {
        let group = row.alerts().filter(|group| group.is_firing());
        let is_eligible = |alert: &&Alert| match self {
            Self::Confirm => {
                alert.signal.can_be_confirmed()
                    && alert.corroborated_by != Some(Corroboration::Operator)
            }
            Self::Dismiss => alert.signal.can_be_dismissed(),
            _ => false,
        };
        group
            .into_iter()
            .flat_map(|group| group.list_subject_alerts())
            .filter(is_eligible)
            .collect()
    }

    /// Whether this action would change anything about this row.
    pub(super) fn fits(self, model: &Model, row: &Row) -> bool {
        let alerts = row.alerts().filter(|group| group.is_firing());
        match (self, row.channel(), row.agent()) {
            (Self::Acknowledge, ..) => alerts.is_some_and(|group| group.owner.is_none()),
            (Self::Confirm | Self::Dismiss, ..) => !self.list_verdict_alerts(row).is_empty(),
            (Self::Silence, ..) => alerts.is_some_and(|group| group.silence.is_none()),
            (Self::Unsilence, ..) => {
                matches!(row.item, Item::Silence(_))
                    || alerts.is_some_and(|group| group.silence.is_some())
            }
            (Self::Hold, Some(channel), _) => !channel.held,
            (Self::Cut, Some(channel), _) => {
                !channel.held || channel.state != ChannelState::Severed
            }
            (Self::Restore, Some(channel), _) => channel.held,
            (Self::Probe, None, Some(agent)) => {
                let probe =
                    model.screen().scene().and_then(|scene| scene.probes.get(&agent.agent_id));
                agent.has_battery && !probe.is_some_and(|probe| probe.is_running())
            }
            (Self::Isolate, None, Some(agent)) => {
                agent.state != AgentState::Severed || !agent.enforced
            }
            (Self::Restore, None, Some(agent)) => {
                matches!(agent.state, AgentState::Severed | AgentState::Attenuated)
            }
            (Self::Rebaseline | Self::ExpectChange, None, Some(agent)) => {
                agent.drift.is_some() || agent.learning.is_some()
            }
            _ => false,
        }
    }
}

fn is_markable(row: &Row) -> bool {
    matches!(
        row.item,
        Item::Agent(_) | Item::Channel(_) | Item::Alerts(_) | Item::Silence(_) | Item::Surface(_)
    )
}
