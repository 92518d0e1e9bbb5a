//! What each action would do to the rows that it is given: in words, and as orders.

use std::collections::HashSet;

use super::keys::Verb;
use super::model::Model;
use crate::api::{Item, Row, RowId};
use crate::network::{Action, Alert, Signal, counted, grouped};

/// The rows that `verb` fits. For an action on agents they are those agents, each once.
pub(super) fn targets(verb: Verb, model: &Model, rows: Vec<Row>) -> Vec<Row> {
    let is_triage = matches!(
        verb,
        Verb::Acknowledge | Verb::Confirm | Verb::Dismiss | Verb::Silence | Verb::Unsilence
    );
    let target = |row: Row| match row.agent() {
        Some(agent) if !is_triage && row.channel().is_none() => agent.clone().into(),
        _ => row,
    };
    let mut seen = HashSet::new();
    let fitting = rows.into_iter().filter(|row| verb.fits(model, row));
    fitting.map(target).filter(|row| seen.insert(row.id.clone())).collect()
}

/// All of a target that the operator's decision may have rested on.
pub(super) fn standing(row: &Row) -> String {
    match (&row.id, row.channel(), row.alerts()) {
        (RowId::Agent(_), ..) => row.agent().map_or("", |agent| agent.word()).into(),
        (_, Some(channel), _) => format!("{} {}", channel.word(), channel.held),
        (.., Some(group)) => format!("{:?} {}", group.ids, group.severity),
        _ => String::new(),
    }
}

/// As the operator would type it.
pub(super) fn name(row: &Row) -> String {
    match (&row.id, &row.item, row.alerts()) {
        (RowId::Agent(id), ..) => id.to_string(),
        (RowId::Channel(id), ..) => id.to_string(),
        (_, Item::Silence(own), _) => format!("the {} alert of {}", own.signal, own.subject()),
        (.., Some(group)) if group.ids.len() > 1 => {
            format!("{} alerts around {}", group.ids.len(), group.lead.subject())
        }
        (.., Some(group)) => format!("the {} alert of {}", group.lead.signal, group.lead.subject()),
        _ => String::new(),
    }
}

/// As [`name`], but a verdict names exactly the alerts that it applies to.
fn format_target(verb: Verb, row: &Row) -> String {
    let alerts = verb.list_verdict_alerts(row);
    let signals = Vec::from_iter(alerts.iter().map(|alert| alert.signal.to_string())).join(", ");
    match alerts[..] {
        [] => name(row),
        [alert] => format!("the {signals} alert of {}", alert.subject()),
        [alert, ..] => format!("the {signals} alerts of {}", alert.subject()),
    }
}

/// The consequences of `Confirm` or `Dismiss` for the alerts of `rows`, each stated once.
fn describe_verdict(verb: Verb, rows: &[Row]) -> String {
    let describe_alert = |alert: &Alert, is_enforced: bool| match (verb, alert.signal) {
        (Verb::Confirm, Signal::Shift) => {
            "The shared shift counts as corroborated, which makes the network stressed."
        }
        (Verb::Confirm, Signal::Cascade) => {
            "The cascade counts toward a critical network state. It costs no trust."
        }
        (Verb::Confirm, _) if is_enforced => {
            "This states that the agent itself has changed. The alert becomes critical, and the agent loses trust until it is slowed and then isolated."
        }
        (Verb::Confirm, _) => {
            "This states that the agent itself has changed. The alert becomes critical and costs trust, but no restriction is enforced on this agent."
        }
        (_, Signal::Definition) => {
            "Accepts the agent's present card and tools, and resolves the alert."
        }
        (_, Signal::Collusion | Signal::Shift) => {
            "Resolves the alert. A new finding raises another."
        }
        _ => {
            "Resolves the alert, and marks this feature of the operation as dynamic: a later change in it is only a notice, and costs no trust."
        }
    };
    let mut effects = Vec::new();
    for row in rows {
        let is_enforced = row.agent().is_none_or(|agent| agent.enforced);
        for alert in verb.list_verdict_alerts(row) {
            let effect = describe_alert(alert, is_enforced);
            if !effects.contains(&effect) {
                effects.push(effect);
            }
        }
    }
    effects.join(" ")
}

/// The question, and the effect.
pub(super) fn describe(verb: Verb, model: &Model, rows: &[Row]) -> [String; 2] {
    let agents = || rows.iter().filter(|row| row.channel().is_none()).filter_map(Row::agent);
    let rate = rows
        .iter()
        .filter_map(Row::channel)
        .map(|own| own.rate)
        .chain(agents().map(|own| own.rate));
    let (rate, is_channel) = (grouped(rate.sum()), rows.iter().any(|row| row.channel().is_some()));
    let (start, effect) = match verb {
        Verb::Probe => ("Probe", "Sends the tasks of the agent's battery, a few dozen for each skill, and signs the result. Losing a skill costs trust.".into()),
        Verb::Isolate => {
            let channels = counted(agents().map(|own| own.channels).sum(), "channel");
            ("Isolate", format!("Blocks {channels} carrying {rate} messages a minute. Evidence is kept; u restores."))
        }
        Verb::Hold | Verb::Cut => {
            let start = if verb == Verb::Hold { "Hold" } else { "Cut" };
            (start, format!("Blocks {rate} messages a minute; u restores."))
        }
        Verb::Restore if is_channel => ("Restore", "Traffic flows again, unless an agent at either end is isolated.".into()),
        Verb::Restore => ("Restore", "Opens the agent's channels again, with low trust and the same baseline. If it still drifts it will be isolated again.".into()),
        Verb::Rebaseline => ("Learn a new baseline for", "Whatever the agent does next becomes normal, and it goes unwatched while that is learned. A new baseline can bless a compromised agent.".into()),
        Verb::ExpectChange => ("Expect a change in", "Until the time is up no change costs trust, and then a new baseline is learned. That can bless a compromised agent.".into()),
        Verb::Confirm => ("Confirm", describe_verdict(verb, rows)),
        Verb::Dismiss => ("Dismiss", describe_verdict(verb, rows)),
        Verb::Silence => ("Silence", "The same signal on the same subject calls for no attention until the time is up. It stays listed, and enforcement goes on.".into()),
        Verb::Unsilence => ("End the silence on", "It calls for attention again whenever it fires.".into()),
        Verb::StepDown => ("Step down the crisis", "Critical becomes recovery, and recovery becomes stable. If the cause is still there, the state comes back.".into()),
        _ => {
            let effect = "This console started the node, so the gateway stops with it and calls through it fail. `nerve serve` keeps a node running by itself.";
            return ["Quit?".into(), effect.into()];
        }
    };
    let network = model.summary.as_ref().map_or("", |own| &own.network.homeostasis.network_id);
    let noun = if is_channel {
        "channel"
    } else if rows.iter().all(|row| matches!(row.id, RowId::Agent(_))) {
        "agent"
    } else {
        "row"
    };
    match rows {
        [] => [format!("{start} on {network}?"), effect],
        [only] => [format!("{start} {} on {network}?", format_target(verb, only)), effect],
        _ => {
            let names =
                Vec::from_iter(rows.iter().take(4).map(|row| format_target(verb, row))).join(", ");
            let more = if rows.len() > 4 { " and more" } else { "" };
            [format!("{start} {} on {network}: {names}{more}?", counted(rows.len(), noun)), effect]
        }
    }
}

pub(super) fn orders(verb: Verb, rows: &[Row], seconds: u64) -> Vec<Action> {
    let channels =
        Vec::from_iter(rows.iter().filter_map(Row::channel).map(|own| own.channel_id.clone()));
    let each_channel = |order: fn(_) -> Action| channels.iter().cloned().map(order).collect();
    let names = Vec::from_iter(rows.iter().filter_map(Row::agent).map(|own| own.agent_id.clone()));
    let ids = |row: &Row| match &row.item {
        Item::Silence(silence) => vec![silence.id],
        _ => row.alerts().map(|group| group.ids.clone()).unwrap_or_default(),
    };
    let ids = rows.iter().flat_map(ids).collect();
    let verdict_alerts = rows.iter().flat_map(|row| verb.list_verdict_alerts(row));
    let verdict_ids = verdict_alerts.map(|alert| alert.id).collect();
    vec![match verb {
        Verb::Hold => return each_channel(|channel_id| Action::QuarantineChannel { channel_id }),
        Verb::Cut => return each_channel(|channel_id| Action::SeverChannel { channel_id }),
        Verb::Restore if !channels.is_empty() => {
            return each_channel(|channel_id| Action::RestoreChannel { channel_id });
        }
        Verb::Restore => Action::RestoreAgent { names, rebaseline: false },
        Verb::Probe => Action::Probe { names },
        Verb::Isolate => Action::IsolateAgent { names },
        Verb::Rebaseline => Action::Rebaseline { names },
        Verb::ExpectChange => Action::ExpectChange { names, seconds },
        Verb::Acknowledge => Action::AcknowledgeAlert { ids },
        Verb::Confirm => Action::ConfirmAlert { ids: verdict_ids },
        Verb::Dismiss => Action::DismissAlert { ids: verdict_ids },
        Verb::Silence => Action::SilenceAlert { ids, seconds },
        Verb::Unsilence => Action::EndSilence { ids },
        Verb::StepDown => Action::StepDown,
        _ => return Vec::new(),
    }]
}
